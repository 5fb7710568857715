"""Tangent: a gate's rows of the Jacobian, as real float32 products.

With A = g^H dg and W = (1 - i) A V, the packed matrix Re + Im of V^H A V is the real product
Re(V)^T Re(W) + Im(V)^T Im(W), over only those rows of V that the gate touches.

A gate on a whole qubit needs half of that. Its A is i w w^H plus a multiple of the identity, which
V^H ... V leaves as it is, so the product runs over the D/2 rows of w^H V.
"""

import math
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
    header = [op.site.dim, op.side, width, len(touched), len(op.written), op.pitch]
    scratch = len(touched) * width + len(op.rows) * (op.site.dim**2 + 1)
    return Encoding(table_of(header, touched, [*op.written.values()], [*op.written]), scratch)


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
    stride = dim * dim + 1  # each parameter's weights, and then what the diagonal is off by
    weights = (small, shift(small, count * stride))
    for p in range(count):  # all first, so that their long chains of scalar work overlap
        own, partial = shift(weights, p * stride), shift(jet, (1 + rows[count + p]) * dim * dim)
        if is_qubit:
            _rank_one(own, jet, partial)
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
            _multiply((work, shift(work, plane)), narrow, own, dim, height, width)
        row = shift(cast(out[0], FLOATS), rows[p] * table[5])
        for j in range(0, side, FLOAT_LANES):
            for i in range(0, side, TILE_ROWS):
                tile = transposed_product(shift(left, i), shift(right, j), width, depth)
                for k in range(TILE_ROWS):
                    if i + k == side:
                        break
                    store(row, (i + k) * side + j, tile[k], side - j, accumulate)
        mean = own[0][dim * dim]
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
def _entry(gate: Planes, partial: Planes, dim: int, a: int, b: int) -> tuple[float, float]:
    """Of g^H dg."""
    real = imag = 0.0
    for k in range(dim):
        i, j = k * dim + a, k * dim + b
        real += gate[0][i] * partial[0][j] + gate[1][i] * partial[1][j]
        imag += gate[0][i] * partial[1][j] - gate[1][i] * partial[0][j]
    return real, imag


@inlined
def _generator(out: Planes, gate: Planes, partial: Planes, dim: int, share: float) -> None:
    """Write (1 - i) A, and then the mean of the packed diagonal."""
    trace = 0.0
    for a in range(dim):
        for b in range(dim):
            real, imag = _entry(gate, partial, dim, a, b)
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
def _rank_one(out: Planes, gate: Planes, partial: Planes) -> None:
    """With A = i H, write the larger row of H - (its least eigenvalue), and (1 + i) / its pivot."""
    tilt = (_entry(gate, partial, 2, 0, 0)[1] - _entry(gate, partial, 2, 1, 1)[1]) / 2
    minus_imag, real = _entry(gate, partial, 2, 0, 1)
    radius = math.sqrt(tilt * tilt + real * real + minus_imag * minus_imag)
    pivot, main = radius + abs(tilt), int(tilt < 0)
    out[0][main], out[1][main] = pivot, 0.0
    out[0][1 - main], out[1][1 - main] = real, minus_imag if main else -minus_imag
    out[0][2] = out[1][2] = 1 / (pivot + 1e-30)
    out[0][4] = radius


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
