"""Environment: contract two tensors on all but a few axes, in tiles of 2 x 2 results."""

from tnvm.bytecode.ops import Environment
from tnvm.vm.jit import inlined
from tnvm.vm.kernels.tables import FLAT, SITE, site_table
from tnvm.vm.numbers import Numbers, least
from tnvm.vm.pointers import Planes, Struct, local, shift
from tnvm.vm.simd import add_products, conjugate, fma, load, store_sums, total, width, zero, zeros
from tnvm.vm.words import Encoding, kernel


def encode(op: Environment, numbers: Numbers) -> Encoding:
    if op.site.axes:
        return Encoding(_tiled, site_table(op.site, numbers))
    return Encoding(_flat, FLAT.new(size=op.site.size))


@inlined
def inner_product(left: Planes, right: Planes, size: int) -> tuple[float, float]:
    """The real and imaginary parts of sum(left * conj(right))."""
    sums = zero(left)
    for j in range(0, size, width(left)):
        sums = fma(load(left, j, size - j), conjugate(load(right, j, size - j)), sums)
    return total(sums)


@inlined
def _put(out: Planes, index: int, real: float, imag: float, accumulate: int) -> None:
    if accumulate:
        real, imag = real + out[0][index], imag + out[1][index]
    out[0][index], out[1][index] = real, imag


@kernel(FLAT)
def _flat(
    table: Struct, out: Planes, left: Planes, right: Planes, instruction: Struct, _: Struct
) -> None:
    real, imag = inner_product(left, right, table.size)
    _put(out, 0, real, imag, instruction.accumulate)


@kernel(SITE)
def _tiled(
    site: Struct, out: Planes, left: Planes, right: Planes, instruction: Struct, _: Struct
) -> None:
    dim, rows, sums = site.dim, site.rows, (local(out[0], 4), local(out[0], 4))
    for a in range(0, dim, 2):
        # At an odd edge the last row is taken twice, and its second result is dropped.
        left_0, left_1 = shift(left, rows[a]), shift(left, rows[least(a + 1, dim - 1)])
        for b in range(0, dim, 2):
            right_0, right_1 = shift(right, rows[b]), shift(right, rows[least(b + 1, dim - 1)])
            tile = zeros(out, 4)
            for number in range(site.num_strips):
                strip = shift(site.strips, number)
                at, count = strip.start, strip.count
                while at != strip.end:
                    pair = conjugate(load(right_0, at, count)), conjugate(load(right_1, at, count))
                    lefts = load(left_0, at, count), load(left_1, at, count)
                    tile = add_products(tile, lefts, pair)
                    at += strip.spacing
            store_sums(sums, 0, 0, 4, tile, False)
            for k in range(4):
                row, column = a + (k >> 1), b + (k & 1)
                if row < dim and column < dim:
                    _put(out, row * dim + column, sums[0][k], sums[1][k], instruction.accumulate)
