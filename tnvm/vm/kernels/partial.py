"""Partial: a unitary's derivatives by one gate's parameters, each as one product L^H (A V)."""

from typing import Any

import numpy as np

from tnvm.bytecode.ops import Partial
from tnvm.vm.jit import Planes, Pointer, compiled, inlined, shift
from tnvm.vm.kernels.generators import generator_entry, generator_table, rank_one
from tnvm.vm.kernels.tables import Encoding
from tnvm.vm.simd import (
    FLOAT_LANES,
    add_products,
    add_scaled,
    conjugate,
    fma,
    lanes,
    load,
    splat,
    store,
    zero,
    zeros,
)

_ROUNDING = 1e-15


def encode(op: Partial, dtype: np.dtype[Any]) -> Encoding:
    width = -(-op.side // FLOAT_LANES) * FLOAT_LANES
    table = generator_table(op, width, op.site.size)
    return Encoding(table, 2 * int(table[3]) * width + len(op.rows) * (op.site.dim**2 + 1))


@compiled
def kernel(
    table: Pointer, out: Planes, jet: Planes, frames: Planes, accumulate: bool, scratch: Pointer
) -> None:
    dim, side, width, height, count, size = (
        table[0],
        table[1],
        table[2],
        table[3],
        table[4],
        table[5],
    )
    touched, rows, plane, last = (
        shift(table, 6),
        shift(table, 6 + height),
        height * width,
        dim * dim,
    )
    left, right = (
        (scratch, shift(scratch, plane)),
        (shift(scratch, 2 * plane), shift(scratch, 3 * plane)),
    )
    small, is_qubit = shift(scratch, 4 * plane), dim == 2 and height == side
    weights = (small, shift(small, count * (last + 1)))  # each parameter's, then its share of U
    for p in range(count):  # all first, so that their long chains of scalar work overlap
        own, partial = shift(weights, p * (last + 1)), shift(jet, rows[count + p] * last)
        if is_qubit:
            scale, mean, radius = rank_one(own, jet, partial)
            shifted = abs(mean - radius) > _ROUNDING * radius  # a phase gate needs no shift
            own[0][2], own[1][2], own[0][4], own[1][4] = 0.0, scale, 0.0, (mean - radius) * shifted
            continue
        for a in range(dim):
            for b in range(dim):
                own[0][a * dim + b], own[1][a * dim + b] = generator_entry(jet, partial, dim, a, b)
        own[0][last] = own[1][last] = 0.0
    before, after = shift(frames, size), shift(frames, 2 * size)
    for p in range(count):
        own = shift(weights, p * (last + 1))
        for j in range(0, side, lanes(out)):
            panels = shift(left, j), shift(right, j), shift(after, j), shift(before, j)
            if is_qubit:
                _project(panels, own, touched, height, width, side - j)
            else:
                _multiply(panels, own, touched, dim, height, width, side - j)
        result, share = shift(out, rows[p] * size), splat(own, last)
        has_share = own[1][last] != 0
        for i in range(0, side, 4):
            for j in range(0, side, lanes(out)):
                at, used, lowest = i * side + j, side - j, side - 1 - i
                tile = zeros(out, 4)
                if has_share:
                    rows_of_u = (
                        load(frames, at, used),
                        load(frames, at + min(1, lowest) * side, used),
                        load(frames, at + min(2, lowest) * side, used),
                        load(frames, at + min(3, lowest) * side, used),
                    )
                    tile = add_products(tile, rows_of_u, share)
                k, end = 0, width * (height >> is_qubit)
                while k != end:
                    tile = add_scaled(tile, left, k + i, 1, load(right, k + j, lanes(out)))
                    k += width
                for row in range(4):
                    if row <= lowest:
                        store(result, at + row * side, tile[row], used, accumulate)


@inlined
def _project(
    panels: Any, weights: Planes, touched: Pointer, height: int, width: int, used: int
) -> None:
    left, right, after, before = panels
    upper, lower, turn, nothing = (
        splat(weights, 0),
        splat(weights, 1),
        splat(weights, 2),
        zero(left),
    )
    for r in range(height >> 1):
        top, bottom = touched[2 * r], touched[2 * r + 1]
        value = fma(lower, load(after, bottom, used), fma(upper, load(after, top, used), nothing))
        store(left, r * width, conjugate(value), lanes(left), False)
        value = fma(lower, load(before, bottom, used), fma(upper, load(before, top, used), nothing))
        store(right, r * width, fma(turn, value, nothing), lanes(left), False)


@inlined
def _multiply(
    panels: Any, generator: Planes, touched: Pointer, dim: int, height: int, width: int, used: int
) -> None:
    left, right, after, before = panels
    first = 0
    while first < height:
        for a in range(dim):
            value = zero(left)
            for b in range(dim):
                value = fma(
                    splat(generator, a * dim + b), load(before, touched[first + b], used), value
                )
            store(right, (first + a) * width, value, lanes(left), False)
            store(
                left,
                (first + a) * width,
                conjugate(load(after, touched[first + a], used)),
                lanes(left),
                False,
            )
        first += dim
