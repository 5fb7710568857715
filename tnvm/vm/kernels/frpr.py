"""FRPR: copy a tensor with its axes permuted.

Long runs move as they are. Otherwise the lanes change places in registers: all at once in a tensor
of two vectors, and a square at a time in a larger one. What fits no square is gathered.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tnvm.bytecode.ops import FRPR
from tnvm.support.checks import Array
from tnvm.vm.jit import inlined
from tnvm.vm.kernels.tables import FLAT, WALK, Axis, axes_of, merged, offsets, split_run, walk_table
from tnvm.vm.numbers import Numbers, number
from tnvm.vm.pointers import INT, INTS, Planes, Pointer, Struct, StructType, point, shift
from tnvm.vm.shuffles import (
    SHUFFLED,
    exchanged,
    gather,
    lane_order,
    load_square,
    memcpy,
    reordered,
    shuffled,
)
from tnvm.vm.simd import conjugate, load, scale, store, width
from tnvm.vm.words import Encoding, kernel

_LONG = 256  # vectors: a copy that outgrows the first cache is quicker by memcpy
_GATHERS_PER_SQUARE = 3  # they take about as long

MOVE = StructType("Move", walk=WALK, run=INT, conjugate=INT)
SHUFFLE = StructType("Shuffle", size=INT, order=INTS, conjugate=INT)
GATHER = StructType("Gather", walk=WALK, conjugate=INT)
# A block's rows are contiguous in the source, and its columns are in the output.
TRANSPOSE = StructType(
    "Transpose",
    sources=WALK,  # where each block is read,
    outs=WALK,  # and where it is written
    num_rows=INT,
    rows=INTS,
    num_columns=INT,
    columns=INTS,
    bits=INT,  # of row and lane to exchange,
    reorders=INT,  # and whether the lanes are then still out of order
    order=INTS,
    conjugate=INT,
)


class Digit(NamedTuple):
    """A prime factor of an axis, with its stride in each tensor."""

    extent: int
    source: int
    out: int


class TransposeBlock(NamedTuple):
    """A block to transpose: the digits that number its rows and columns, from the innermost out."""

    rows: list[Digit]
    columns: list[Digit]
    staying: list[Digit]  # bits that number the lanes of both tensors
    order: Array  # of the lanes, after the exchange


def encode(op: FRPR, numbers: Numbers) -> Encoding:
    source_axes, wide = axes_of(op.shape), numbers.width
    axes = [source_axes[axis] for axis in op.permutation]
    walk, run = split_run(axes)
    if not walk and not op.conjugate:
        return Encoding(_copy, FLAT.new(size=run))
    if run < wide and wide > 2:  # two lanes are gathered faster than they are shuffled
        if op.sizes[0] <= 2 * wide:
            order = lane_order(offsets(axes), numbers)
            table = SHUFFLE.new(size=op.sizes[0], order=order, conjugate=op.conjugate)
            return Encoding(_shuffle, table)
        digits = _digits(axes)
        if block := _block_of_bits(digits, wide) or _block_of_ends(digits, wide):
            return Encoding(_transpose, _transpose_table(op, digits, block, numbers))
    if 2 * run <= wide:
        return Encoding(_gather, GATHER.new(walk=gather_walk(axes, wide), conjugate=op.conjugate))
    return Encoding(_move, MOVE.new(walk=walk_table(walk), run=run, conjugate=op.conjugate))


def gather_walk(axes: Sequence[Axis], wide: int) -> Struct:
    """A walk whose inner offsets can be read a vector at a time."""
    walk = walk_table(_in_source(_digits(axes)))
    point(walk, inner=_padded(walk.held["inner"], wide))
    return walk


def _digits(axes: Sequence[Axis]) -> list[Digit]:
    """The prime factors of the axes, innermost first. Small primes lead, so bits fill the lanes."""
    digits, out = [], 1
    for extent, source in reversed(merged(axes)):
        for prime in _primes(extent):
            digits.append(Digit(prime, source, out))
            source, out = source * prime, out * prime
    return digits


def _primes(product: int) -> Iterator[int]:
    prime = 2
    while prime * prime <= product:
        if product % prime:
            prime += 1
        else:
            product //= prime
            yield prime
    yield product


def _in_source(digits: Sequence[Digit]) -> list[Axis]:
    return [(digit.extent, digit.source) for digit in reversed(digits)]


def _in_out(digits: Sequence[Digit]) -> list[Axis]:
    return [(digit.extent, digit.out) for digit in reversed(digits)]


def _size(digits: Iterable[Digit]) -> int:
    return math.prod(digit.extent for digit in digits)


def _padded(places: Array, wide: int) -> Array:
    return np.resize(places, len(places) + -len(places) % wide)


def _block_of_bits(digits: list[Digit], wide: int) -> TransposeBlock | None:
    """One full square, if the lanes of both tensors are numbered by bits. They may share some."""
    read = sorted((d for d in digits if d.source < wide), key=lambda d: d.source)
    written = [d for d in digits if d.out < wide]
    entering = [d for d in written if d not in read]
    spare = [d for d in digits if d.extent == 2 and d not in read + written]
    if any(d.extent > 2 for d in read + written) or len(entering + spare) < len(read):
        return None
    # A bit that leaves the lanes changes places with one that enters. Beside one that stays, any
    # other bit may number the rows.
    rows, columns, lanes, staying = [], [], [], [d for d in read if d in written]
    for digit in read:
        stays = digit in staying
        row = (spare if stays else entering).pop(0)
        rows.append(row)
        columns.append(row if stays else digit)
        lanes.append(digit if stays else row)
    return TransposeBlock(rows, columns, staying, np.argsort(offsets(_in_out(lanes))))


def _block_of_ends(digits: list[Digit], wide: int) -> TransposeBlock | None:
    """A block of the output's last digits by the source's, if its squares are full enough."""
    rows: list[Digit] = []
    columns: list[Digit] = []
    growing = [(rows, iter(digits)), (columns, iter(sorted(digits, key=lambda d: d.source)))]
    while growing:
        growing.sort(key=lambda pair: _size(pair[0]))
        side, rest = growing[0]
        digit = next(rest, None)
        # From four vectors on, a ragged last one costs little.
        if not digit or digit in rows + columns or _size(side) >= 4 * wide:
            del growing[0]
        else:
            side.append(digit)
    squares = math.prod(-(-_size(side) // wide) for side in (rows, columns))
    is_worthwhile = _size(rows + columns) >= _GATHERS_PER_SQUARE * wide * squares
    return TransposeBlock(rows, columns, [], np.arange(wide)) if is_worthwhile else None


def _transpose_table(
    op: FRPR, digits: list[Digit], block: TransposeBlock, numbers: Numbers
) -> Struct:
    # Short strides of either tensor go innermost, which blocks the walk for a cache of any size.
    rest = [d for d in digits if d not in block.rows + block.columns + block.staying]
    rest.sort(key=lambda d: min(d.source, d.out))
    return TRANSPOSE.new(
        sources=walk_table(_in_source(rest)),
        outs=walk_table(_in_out(rest)),
        num_rows=_size(block.rows),
        rows=_padded(offsets(_in_source(block.rows)), numbers.width),
        num_columns=_size(block.columns),
        columns=offsets(_in_out(block.columns)),
        bits=numbers.width - 1 - sum(digit.source for digit in block.staying),
        reorders=block.order.tolist() != sorted(block.order),
        order=lane_order(block.order, numbers),
        conjugate=op.conjugate,
    )


@kernel(FLAT)
def _copy(
    table: Struct, out: Planes, source: Planes, _: Planes, instruction: Struct, _m: Struct
) -> None:
    size, accumulate, j = table.size, instruction.accumulate, 0
    if size >= _LONG * width(out) and not accumulate:
        memcpy(out, source, size)
        return
    while j < size:
        store(out, j, load(source, j, size - j), size - j, accumulate)
        j += width(out)


@kernel(MOVE)
def _move(
    table: Struct, out: Planes, source: Planes, _: Planes, instruction: Struct, _m: Struct
) -> None:
    walk, run, conjugated = table.walk, table.run, table.conjugate
    inner, num_inner, accumulate = walk.inner, walk.num_inner, instruction.accumulate
    for i in range(walk.num_outer):
        corner = shift(source, walk.outer[i])
        for j in range(num_inner):
            start = inner[j]
            if width(out) == 1 and run == 1:  # with lanes, small adjoints come this way
                value = load(corner, start, 1)
                store(out, j, conjugate(value) if conjugated else value, 1, accumulate)
                continue
            for k in range(0, run, width(out)):
                value = load(corner, start + k, run - k)
                value = conjugate(value) if conjugated else value
                store(out, j * run + k, value, run - k, accumulate)
        out = shift(out, num_inner * run)


@kernel(SHUFFLE, SHUFFLED)
def _shuffle(
    table: Struct, out: Planes, source: Planes, _: Planes, instruction: Struct, _m: Struct
) -> None:
    size, order, wide, accumulate = table.size, table.order, width(out), instruction.accumulate
    low = load(source, 0, size)
    high = load(source, wide, size - wide) if size > wide else low
    if table.conjugate:
        low, high = conjugate(low), conjugate(high)
    store(out, 0, shuffled(low, high, order, 0), size, accumulate)
    if size > wide:
        store(out, wide, shuffled(low, high, order, 1), size - wide, accumulate)


@kernel(TRANSPOSE, SHUFFLED)
def _transpose(
    table: Struct, out: Planes, source: Planes, _: Planes, instruction: Struct, _m: Struct
) -> None:
    sources, outs, accumulate = table.sources, table.outs, instruction.accumulate
    sign = number(out[0], 1 - 2 * table.conjugate)
    for i in range(outs.num_outer):
        into, start = shift(out, outs.outer[i]), shift(source, sources.outer[i])
        for j in range(outs.num_inner):
            _block(
                table, shift(into, outs.inner[j]), shift(start, sources.inner[j]), sign, accumulate
            )


@inlined
def _block(table: Struct, out: Planes, source: Planes, sign: float, accumulate: int) -> None:
    row = column = 0
    while column < table.num_columns:
        # A plane at a time, since a square of both would not fit the registers.
        _square(table, out[0], source[0], row, column, number(out[0], 1), accumulate)
        _square(table, out[1], source[1], row, column, sign, accumulate)
        row += width(out)
        if row >= table.num_rows:
            row, column = 0, column + width(out)


@inlined
def _square(
    table: Struct,
    out: Pointer,
    source: Pointer,
    row: int,
    column: int,
    sign: float,
    accumulate: int,
) -> None:
    num_rows, num_columns = table.num_rows - row, table.num_columns - column
    square = load_square(shift(source, column), shift(table.rows, row), num_columns)
    square = exchanged(square, table.bits)
    if table.reorders:
        square = reordered(square, table.order)
    out, columns = shift(out, row), shift(table.columns, column)
    for k in range(len(square)):
        if k < num_columns:
            store(out, columns[k], scale(square[k], sign), num_rows, accumulate)


@kernel(GATHER, SHUFFLED)
def _gather(
    table: Struct, out: Planes, source: Planes, _: Planes, instruction: Struct, _m: Struct
) -> None:
    walk, conjugated, accumulate = table.walk, table.conjugate, instruction.accumulate
    inner, size = walk.inner, walk.num_inner
    for i in range(walk.num_outer):
        corner = shift(source, walk.outer[i])
        for j in range(0, size, width(out)):
            value = gather(corner, shift(inner, j))
            store(out, j, conjugate(value) if conjugated else value, size - j, accumulate)
        out = shift(out, size)
