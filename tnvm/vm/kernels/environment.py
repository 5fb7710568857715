"""Environment: contract two tensors on all but a few axes, in tiles of 2 x 2 results."""

from typing import Any

import numpy as np

from tnvm.bytecode.ops import Environment
from tnvm.vm.jit import Planes, Pointer, compiled, inlined, shift
from tnvm.vm.kernels.tables import Encoding, read_site, read_strip, site_table, table_of
from tnvm.vm.simd import add_products, conjugate, fma, lanes, load, store_sums, total, zero, zeros


def encode(op: Environment, dtype: np.dtype[Any]) -> Encoding:
    flat_size = 0 if op.site.axes else op.site.size
    return Encoding(table_of([flat_size], site_table(op.site, dtype)), scratch=4)


@inlined
def kernel(
    table: Pointer, out: Planes, left: Planes, right: Planes, accumulate: bool, scratch: Pointer
) -> None:
    if table[0]:
        real, imag = inner_product(left, right, table[0])
        _put(out, 0, real, imag, accumulate)
    else:
        _tiled(shift(table, 1), out, left, right, accumulate, scratch)


@inlined
def inner_product(left: Planes, right: Planes, size: int) -> tuple[float, float]:
    """The real and imaginary parts of sum(left * conj(right))."""
    sums = zero(left)
    for j in range(0, size, lanes(left)):
        sums = fma(load(left, j, size - j), conjugate(load(right, j, size - j)), sums)
    return total(sums)


@inlined
def _put(out: Planes, index: int, real: float, imag: float, accumulate: bool) -> None:
    if accumulate:
        real, imag = real + out[0][index], imag + out[1][index]
    out[0][index], out[1][index] = real, imag


@compiled
def _tiled(
    site: Pointer, out: Planes, left: Planes, right: Planes, accumulate: bool, scratch: Pointer
) -> None:
    dim, rows, num_strips, strips = read_site(site)
    sums = (scratch, shift(scratch, 4))
    for a in range(0, dim, 2):
        # At an odd edge the last row is taken twice, and its second result is dropped.
        left_0, left_1 = shift(left, rows[a]), shift(left, rows[min(a + 1, dim - 1)])
        for b in range(0, dim, 2):
            right_0, right_1 = shift(right, rows[b]), shift(right, rows[min(b + 1, dim - 1)])
            upper = lower = zeros(out, 2)
            for strip in range(num_strips):
                at, end, spacing, count = read_strip(strips, strip)
                while at != end:
                    pair = conjugate(load(right_0, at, count)), conjugate(load(right_1, at, count))
                    upper = add_products(upper, pair, load(left_0, at, count))
                    lower = add_products(lower, pair, load(left_1, at, count))
                    at += spacing
            store_sums(sums, 0, upper + lower)
            for k in range(4):
                row, column = a + k // 2, b + k % 2
                if row < dim and column < dim:
                    _put(out, row * dim + column, sums[0][k], sums[1][k], accumulate)
