"""A gate's generators A = g^H dg, as the Tangent and Partial kernels use them.

On a whole qubit, A is i w w^H plus a multiple of the identity. Between two unitaries that multiple
needs no product, so the rest runs over the D/2 rows of w^H V: half the work.
"""

import math

import numpy as np

from tnvm.bytecode.ops import Partial, Tangent
from tnvm.support.checks import Array
from tnvm.vm.jit import Planes, inlined
from tnvm.vm.kernels.tables import offsets, other_axes, site_rows, table_of


def generator_table(op: Partial | Tangent, width: int, pitch: int) -> Array:
    """A header; the rows of V that the gate touches; each result's row; its place in the jet."""
    touched = np.add.outer(offsets(other_axes(op.site)[:-1]), site_rows(op.site)).ravel()
    header = [op.site.dim, op.side, width, len(touched), len(op.written), pitch]
    return table_of(header, touched, [*op.written.values()], [k + 1 for k in op.written])


@inlined
def generator_entry(gate: Planes, partial: Planes, dim: int, a: int, b: int) -> tuple[float, float]:
    real = imag = 0.0
    for k in range(dim):
        i, j = k * dim + a, k * dim + b
        real += gate[0][i] * partial[0][j] + gate[1][i] * partial[1][j]
        imag += gate[0][i] * partial[1][j] - gate[1][i] * partial[0][j]
    return real, imag


@inlined
def rank_one(out: Planes, gate: Planes, partial: Planes) -> tuple[float, float, float]:
    """Write a row r such that A = i (r^H r * scale + mean - radius), and return those three."""
    top, bottom = (
        generator_entry(gate, partial, 2, 0, 0)[1],
        generator_entry(gate, partial, 2, 1, 1)[1],
    )
    minus_imag, real = generator_entry(gate, partial, 2, 0, 1)
    tilt = (top - bottom) / 2
    radius = math.sqrt(tilt * tilt + real * real + minus_imag * minus_imag)
    pivot, main = radius + abs(tilt), int(tilt < 0)
    out[0][main], out[1][main] = pivot, 0.0
    out[0][1 - main], out[1][1 - main] = real, minus_imag if main else -minus_imag
    return 1 / (pivot + 1e-30), (top + bottom) / 2, radius
