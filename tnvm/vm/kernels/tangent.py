"""Tangent: a gate's rows of the Jacobian, as real float32 products.

With A = g^H dg and W = (1 - i) A V, the packed matrix Re + Im of V^H A V is the real product
Re(V)^T Re(W) + Im(V)^T Im(W), over only those rows of V that the gate touches.
"""

from typing import Any

import numpy as np

from tnvm.bytecode.ops import Tangent
from tnvm.vm.jit import FLOATS, Planes, Pointer, cast, compiled, inlined, shift
from tnvm.vm.kernels.tables import Encoding, offsets, other_axes, site_rows, table_of
from tnvm.vm.simd import (
    FLOAT_LANES,
    add_scaled,
    fma,
    load,
    load_as_floats,
    splat,
    store,
    zero,
    zeros,
)

TILE_ROWS = 8
_PADDING = max(TILE_ROWS, FLOAT_LANES)


def encode(op: Tangent, dtype: np.dtype[Any]) -> Encoding:
    touched = np.add.outer(offsets(other_axes(op.site)[:-1]), site_rows(op.site)).ravel()
    width = -(-op.side // _PADDING) * _PADDING
    header = [op.site.dim, op.side, width, len(touched), len(op.rows), op.pitch]
    return Encoding(table_of(header, touched, op.rows), 2 * len(touched) * width + op.site.dim**2)


@compiled
def kernel(
    table: Pointer, out: Planes, jet: Planes, before: Planes, accumulate: bool, scratch: Pointer
) -> None:
    dim, side, width, height = table[0], table[1], table[2], table[3]
    touched, rows, plane = shift(table, 6), shift(table, 6 + height), height * width
    floats = cast(scratch, FLOATS)
    left, right = (
        (floats, shift(floats, plane)),
        (shift(floats, 2 * plane), shift(floats, 3 * plane)),
    )
    generator = (shift(floats, 4 * plane), shift(floats, 4 * plane + dim * dim))
    for r in range(height):
        for j in range(0, side, FLOAT_LANES):
            value = load_as_floats(before, touched[r] + j, side - j)
            store(left, r * width + j, value, FLOAT_LANES, False)
    for p in range(table[4]):
        mean = (
            _generator(generator, jet, shift(jet, (p + 1) * dim * dim), dim) * height / dim / side
        )
        for first in range(0, height, dim):
            for j in range(0, side, FLOAT_LANES):
                for a in range(dim):
                    value = zero(left)
                    for b in range(dim):
                        factor = splat(generator, a * dim + b)
                        value = fma(factor, load(left, (first + b) * width + j, FLOAT_LANES), value)
                    store(right, (first + a) * width + j, value, FLOAT_LANES, False)
        row = shift(cast(out[0], FLOATS), rows[p] * table[5])
        for j in range(0, side, FLOAT_LANES):
            for i in range(0, side, TILE_ROWS):
                tile = transposed_product(shift(left[0], i), shift(right[0], j), width, 2 * height)
                for k in range(TILE_ROWS):
                    if i + k < side:
                        store(row, (i + k) * side + j, tile[k], side - j, accumulate)
        for i in range(side):
            row[i * side + i] -= mean


@inlined
def transposed_product(left: Pointer, right: Pointer, pitch: int, height: int) -> Any:
    """A tile of left^T right, for two real matrices of one pitch."""
    tile = zeros(right, TILE_ROWS)
    for k in range(height):
        tile = add_scaled(tile, left, k * pitch, 1, load(right, k * pitch, FLOAT_LANES))
    return tile


@inlined
def _generator(out: Planes, gate: Planes, partial: Planes, dim: int) -> float:
    """Write (1 - i) g^H dg, and return the imaginary part of the trace of g^H dg."""
    trace = 0.0
    for a in range(dim):
        for b in range(dim):
            real = imag = 0.0
            for k in range(dim):
                i, j = k * dim + a, k * dim + b
                real += gate[0][i] * partial[0][j] + gate[1][i] * partial[1][j]
                imag += gate[0][i] * partial[1][j] - gate[1][i] * partial[0][j]
            out[0][a * dim + b], out[1][a * dim + b] = real + imag, imag - real
            trace += imag if a == b else 0.0
    return trace
