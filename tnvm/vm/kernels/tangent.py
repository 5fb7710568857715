"""Tangent: a gate's rows of the Jacobian, as real float32 products.

With A = g^H dg and W = (1 - i) A V, the packed matrix Re + Im of V^H A V is the real product
Re(V)^T Re(W) + Im(V)^T Im(W), over only those rows of V that the gate touches.
"""

from typing import Any

import numpy as np

from tnvm.bytecode.ops import Tangent
from tnvm.vm.jit import FLOATS, Planes, Pointer, cast, compiled, inlined, shift
from tnvm.vm.kernels.generators import generator_entry, generator_table, rank_one
from tnvm.vm.kernels.tables import Encoding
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
    width = -(-op.side // _PADDING) * _PADDING
    table = generator_table(op, width, op.pitch)
    return Encoding(table, int(table[3]) * width + len(op.rows) * (op.site.dim**2 + 1))


@compiled
def kernel(
    table: Pointer, out: Planes, jet: Planes, before: Planes, accumulate: bool, scratch: Pointer
) -> None:
    dim, side, width, height, count = table[0], table[1], table[2], table[3], table[4]
    touched, rows, plane = shift(table, 6), shift(table, 6 + height), height * width
    floats, is_qubit = cast(scratch, FLOATS), dim == 2 and height == side
    narrow, work, small = (
        (floats, shift(floats, plane)),
        shift(floats, 2 * plane),
        shift(floats, 4 * plane),
    )
    tiled = side - side % TILE_ROWS if side % TILE_ROWS < 3 else side  # the rest go one by one
    stride = dim * dim + 1  # each parameter's weights, and then what the diagonal is off by
    weights = (small, shift(small, count * stride))
    for p in range(count):  # all first, so that their long chains of scalar work overlap
        own, partial = shift(weights, p * stride), shift(jet, rows[count + p] * dim * dim)
        if is_qubit:
            scale, _, radius = rank_one(own, jet, partial)
            own[0][2], own[1][2], own[0][4] = scale, scale, radius
        elif dim == 2:
            _generator(own, jet, partial, 2, height / (2 * side))
        else:
            _generator(own, jet, partial, dim, height / (dim * side))
    for j in range(0, side, FLOAT_LANES):
        for r in range(height):
            store(
                narrow,
                r * width + j,
                load_as_floats(before, touched[r] + j, side - j),
                FLOAT_LANES,
                False,
            )
    for p in range(count):
        own = shift(weights, p * stride)
        if is_qubit:
            left, right, depth = work, shift(work, plane), height
            _project(left, right, narrow, own, height, width)
        else:
            left, right, depth = floats, work, 2 * height
            if dim == 2:
                _multiply((work, shift(work, plane)), narrow, own, 2, height, width)
            else:
                _multiply((work, shift(work, plane)), narrow, own, dim, height, width)
        row = shift(cast(out[0], FLOATS), rows[p] * table[5])
        for j in range(0, side, FLOAT_LANES):
            for i in range(tiled, side):
                line = transposed_product(
                    zeros(row, 1), shift(left, i), shift(right, j), width, depth
                )
                store(row, i * side + j, line[0], side - j, accumulate)
            for i in range(0, tiled, TILE_ROWS):
                tile = transposed_product(
                    zeros(row, TILE_ROWS), shift(left, i), shift(right, j), width, depth
                )
                for k in range(TILE_ROWS):
                    if i + k == side:
                        break
                    store(row, (i + k) * side + j, tile[k], side - j, accumulate)
        mean = own[0][dim * dim]
        for i in range(side):
            row[i * side + i] -= mean


@inlined
def transposed_product(tile: Any, left: Pointer, right: Pointer, pitch: int, height: int) -> Any:
    """A tile of left^T right, for two real matrices of one pitch."""
    k = 0
    while k != height * pitch:
        tile = add_scaled(tile, left, k, 1, load(right, k, FLOAT_LANES))
        k += pitch
    return tile


@inlined
def _generator(out: Planes, gate: Planes, partial: Planes, dim: int, share: float) -> None:
    """Write (1 - i) A, and then the mean of the packed diagonal."""
    trace = 0.0
    for a in range(dim):
        for b in range(dim):
            real, imag = generator_entry(gate, partial, dim, a, b)
            out[0][a * dim + b], out[1][a * dim + b] = real + imag, imag - real
            trace += imag if a == b else 0.0
    out[0][dim * dim] = trace * share


@inlined
def _multiply(out: Planes, rows: Planes, matrix: Planes, dim: int, height: int, width: int) -> None:
    for j in range(0, width, FLOAT_LANES):
        first = 0
        while first < height:
            for a in range(dim):
                value = zero(out)
                for b in range(dim):
                    value = fma(
                        splat(matrix, a * dim + b),
                        load(rows, (first + b) * width + j, FLOAT_LANES),
                        value,
                    )
                store(out, (first + a) * width + j, value, FLOAT_LANES, False)
            first += dim


@inlined
def _project(
    left: Pointer, right: Pointer, rows: Planes, weights: Planes, height: int, width: int
) -> None:
    half, upper, lower, turn = (
        height // 2 * width,
        splat(weights, 0),
        splat(weights, 1),
        splat(weights, 2),
    )
    for j in range(0, width, FLOAT_LANES):
        for r in range(height // 2):
            at = r * width + j
            value = fma(upper, load(rows, at + r * width, FLOAT_LANES), zero(rows))
            value = fma(lower, load(rows, at + (r + 1) * width, FLOAT_LANES), value)
            store((left, shift(left, half)), at, value, FLOAT_LANES, False)
            store((right, shift(right, half)), at, fma(turn, value, zero(rows)), FLOAT_LANES, False)
