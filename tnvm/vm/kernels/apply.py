"""Apply: a small matrix on some axes of a tensor, through a table of row offsets."""

from typing import Any

from tnvm.bytecode.ops import Apply
from tnvm.vm.jit import Entry, inlined
from tnvm.vm.kernels.matmul import product_tile
from tnvm.vm.kernels.tables import SITE, site_table
from tnvm.vm.numbers import COMPLEX_LANES, SINGLE_LANES, Numbers
from tnvm.vm.pointers import INT, INTS, Planes, Struct, StructType, cast, ints, local, shift
from tnvm.vm.simd import add_scaled, load, splat, store, times, width, zeros
from tnvm.vm.words import Encoding, kernel

SPARSE = StructType("SparseApply", site=SITE, sources=INTS)
_MOST_ROWS = 4  # that stay in registers
_HELD = 9  # entries of a matrix that can stay there too


def encode(op: Apply, numbers: Numbers) -> Encoding:
    dim, site = op.site.dim, site_table(op.site, numbers)
    if numbers.has_lanes and op.sources and dim == 2:
        return Encoding(_sparse_pair, SPARSE.new(site=site, sources=ints(op.sources)))
    # Without lanes, two rows are bound by memory or by dispatch, however sparse.
    if dim in _IN_REGISTERS and (op.sources is None or dim <= 2):
        return Encoding(_IN_REGISTERS[dim], site, batched=_BATCHED[dim])
    if op.sources is None:
        return Encoding(_dense, site, dim * numbers.width)
    if op.sources == tuple(range(dim)):
        return Encoding(_diagonal, site)
    table = SPARSE.new(site=site, sources=ints(op.sources))
    return Encoding(_permutation, table, dim * numbers.width)


def _in_registers(dim: int) -> Entry:
    @kernel(SITE)
    def apply(
        site: Struct, out: Planes, matrix: Planes, source: Planes, _i: Struct, _m: Struct
    ) -> None:
        _by_tiles(zeros(out, dim), site, out, matrix, source, False)

    return apply


def _batched(dim: int) -> Entry:
    @kernel(SITE)
    def apply_batch(
        site: Struct, out: Planes, matrix: Planes, source: Planes, instruction: Struct, _: Struct
    ) -> None:
        loop = instruction.batch.loops
        for _iteration in range(instruction.iterations):
            _by_tiles(zeros(out, dim), site, out, matrix, source, instruction.accumulate)
            out, matrix = shift(out, loop.out), shift(matrix, loop.left)
            source = shift(source, loop.right)

    return apply_batch


_IN_REGISTERS = {dim: _in_registers(dim) for dim in range(1, _MOST_ROWS + 1)}
_BATCHED = {dim: _batched(dim) for dim in _IN_REGISTERS}


@inlined
def _by_tiles(
    empty: Any, site: Struct, out: Planes, matrix: Planes, source: Planes, accumulate: int
) -> None:
    # A store might overwrite anything, for all that LLVM knows, so what is read often is copied.
    dim, rows = len(empty), local(site.rows, _MOST_ROWS)
    for a in range(dim):
        rows[a] = site.rows[a]
    if dim < _MOST_ROWS:
        held = local(out[0], _HELD), local(out[0], _HELD)
        for k in range(dim * dim):
            held[0][k], held[1][k] = matrix[0][k], matrix[1][k]
        matrix = held
    strip, last = site.strips, shift(site.strips, site.num_strips)
    while cast(strip, INT) != cast(last, INT):
        at, end, spacing, count = strip.start, strip.end, strip.spacing, strip.count
        while at != end:
            tile = empty
            for b in range(dim):
                tile = add_scaled(tile, matrix, b, dim, load(source, at + rows[b], count))
            for a in range(dim):
                store(out, at + rows[a], tile[a], count, accumulate)
            at += spacing
        strip = shift(strip, 1)


@kernel(SITE)
def _diagonal(
    site: Struct, out: Planes, matrix: Planes, source: Planes, instruction: Struct, _: Struct
) -> None:
    accumulate = instruction.accumulate
    for number in range(site.num_strips):
        strip = shift(site.strips, number)
        for a in range(site.dim):
            factor, row = splat(matrix, a * site.dim + a), site.rows[a]
            at, end, spacing, count = strip.start + row, strip.end + row, strip.spacing, strip.count
            while at != end:
                store(out, at, times(factor, load(source, at, count)), count, accumulate)
                at += spacing


@kernel(SPARSE, (COMPLEX_LANES, SINGLE_LANES))
def _sparse_pair(
    table: Struct, out: Planes, matrix: Planes, source: Planes, instruction: Struct, _: Struct
) -> None:
    site, (first, second) = table.site, (table.sources[0], table.sources[1])
    accumulate = instruction.accumulate
    upper, lower = shift(source, site.rows[first]), shift(source, site.rows[second])
    top, bottom = shift(out, site.rows[0]), shift(out, site.rows[1])
    factors = splat(matrix, first), splat(matrix, 2 + second)
    for number in range(site.num_strips):
        strip = shift(site.strips, number)
        at, end, spacing = strip.start, strip.end, strip.spacing
        while at != end:
            pair = times(factors[0], load(upper, at, 1)), times(factors[1], load(lower, at, 1))
            store(top, at, pair[0], 1, accumulate)
            store(bottom, at, pair[1], 1, accumulate)
            at += spacing


@kernel(SPARSE)
def _permutation(
    table: Struct, out: Planes, matrix: Planes, source: Planes, instruction: Struct, machine: Struct
) -> None:
    site, sources, accumulate = table.site, table.sources, instruction.accumulate
    dim, rows, wide, scratch = site.dim, site.rows, width(out), cast(machine.scratch, out[0])
    staged = scratch, shift(scratch, dim * wide)  # since out may be source
    for number in range(site.num_strips):
        strip = shift(site.strips, number)
        at, end, spacing, count = strip.start, strip.end, strip.spacing, strip.count
        while at != end:
            for a in range(dim):
                row = load(source, at + rows[sources[a]], count)
                value = times(splat(matrix, a * dim + sources[a]), row)
                store(staged, a * wide, value, wide, False)
            for a in range(dim):
                store(out, at + rows[a], load(staged, a * wide, wide), count, accumulate)
            at += spacing


@kernel(SITE)
def _dense(
    site: Struct, out: Planes, matrix: Planes, source: Planes, instruction: Struct, machine: Struct
) -> None:
    dim, rows, wide, scratch = site.dim, site.rows, width(out), cast(machine.scratch, out[0])
    staged, accumulate = (scratch, shift(scratch, dim * wide)), instruction.accumulate
    for number in range(site.num_strips):
        strip = shift(site.strips, number)
        at, end, spacing, count = strip.start, strip.end, strip.spacing, strip.count
        while at != end:
            for b in range(dim):
                store(staged, b * wide, load(source, at + rows[b], count), wide, False)
            for a in range(0, dim - 3, 4):
                tile = product_tile(zeros(out, 4), shift(matrix, a * dim), dim, staged, wide, wide)
                for i in range(4):
                    store(out, at + rows[a + i], tile[i], count, accumulate)
            for a in range(dim & ~3, dim):
                row = product_tile(zeros(out, 1), shift(matrix, a * dim), dim, staged, wide, wide)
                store(out, at + rows[a], row[0], count, accumulate)
            at += spacing
