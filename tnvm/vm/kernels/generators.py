"""A gate's generators A = g^H dg, as the Tangent and Partial kernels use them.

On a whole qubit, A is i w w^H plus a multiple of the identity. Between two unitaries that multiple
needs no product, so the rest runs over the D/2 rows of w^H V: half the work.
"""

from typing import Any

import numpy as np

from tnvm.bytecode.ops import Partial, Tangent
from tnvm.vm.jit import inlined
from tnvm.vm.kernels.tables import offsets, other_axes, site_rows
from tnvm.vm.numbers import absolute, if_negative, number, sqrt
from tnvm.vm.pointers import INT, INTS, Planes, Struct, StructType, ints
from tnvm.vm.simd import fma, times

GENERATORS = StructType(
    "Generators",
    dim=INT,  # of the gate's matrix
    side=INT,  # of the unitary
    height=INT,  # how many of its rows the gate touches,
    touched=INTS,  # and where they start, in groups of `dim`
    count=INT,  # the results that are wanted,
    parameters=INTS,  # the number of each,
    layers=INTS,  # and where its derivative starts in the jet
    pitch=INT,  # of the rows in the scratch
)


def generator_table(op: Partial | Tangent, pitch: int) -> Struct:
    touched = np.add.outer(offsets(other_axes(op.site)[:-1]), site_rows(op.site)).ravel()
    return GENERATORS.new(
        dim=op.site.dim,
        side=op.side,
        height=len(touched),
        touched=touched,
        count=len(op.written),
        parameters=ints([*op.written.values()]),
        layers=ints([(k + 1) * op.site.dim**2 for k in op.written]),
        pitch=pitch,
    )


@inlined
def parameter_of(gate: Struct, k: int, instruction: Struct, machine: Struct) -> int:
    """The place in x of the parameter of the k-th result."""
    return machine.code.parameters[instruction.parameters + gate.parameters[k]]


@inlined
def generator_entry(gate: Planes, partial: Planes, dim: int, a: int, b: int) -> tuple[float, float]:
    real = imag = number(gate[0], 0.0)
    for k in range(dim):
        i, j = k * dim + a, k * dim + b
        real += gate[0][i] * partial[0][j] + gate[1][i] * partial[1][j]
        imag += gate[0][i] * partial[1][j] - gate[1][i] * partial[0][j]
    return real, imag


@inlined
def rank_one(row: Planes, gate: Planes, partial: Planes) -> tuple[float, float, float]:
    """Write a row r such that A = i (r^H r * scale + mean - radius), and return those three."""
    top = generator_entry(gate, partial, 2, 0, 0)[1]
    bottom = generator_entry(gate, partial, 2, 1, 1)[1]
    minus_imag, real = generator_entry(gate, partial, 2, 0, 1)
    tilt = (top - bottom) * 0.5
    radius = sqrt(tilt * tilt + real * real + minus_imag * minus_imag)
    pivot = radius + absolute(tilt)  # on the side where nothing cancels
    row[0][0], row[1][0] = if_negative(tilt, real, pivot), if_negative(tilt, minus_imag, 0.0)
    row[0][1], row[1][1] = if_negative(tilt, pivot, real), if_negative(tilt, 0.0, -minus_imag)
    return 1.0 / (pivot + 1e-30), (top + bottom) * 0.5, radius


@inlined
def combined(weights: tuple[Any, Any], vectors: tuple[Any, Any]) -> Any:
    return fma(weights[1], vectors[1], times(weights[0], vectors[0]))
