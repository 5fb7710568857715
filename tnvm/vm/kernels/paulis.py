"""Paulis and PauliMean: strings that flip the same bits are one pass, with one diagonal.

Up to a sign, that diagonal depends only on the bits where their Zs differ. Each value of those bits
is a segment, whose vector of entries stays in registers. A segment of zeros is left out, as are
most of a molecule's.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tnvm.bytecode.sums import PauliMean, Paulis, Sparse, diagonal
from tnvm.support.checks import Array
from tnvm.vm.jit import inlined
from tnvm.vm.kernels import sparse
from tnvm.vm.numbers import FLOAT_LANES, Numbers, least, number, parity
from tnvm.vm.pointers import INT, INTS, Planes, Struct, StructType, cast, local, shift
from tnvm.vm.shuffles import SHUFFLED, lane_order, reordered
from tnvm.vm.simd import add, conjugate, load, scale, store, times, total, width, zero
from tnvm.vm.words import Encoding, kernel

_MOST_BITS, _SEGMENTS_FOR_A_STRING = 12, 64  # in one pass: they bound the tables
_CANCELLED = 1e-15  # of the sum of the weights
_ORDER = FLOAT_LANES // 2  # the fields that one order of the lanes takes

# Its vectors start at `start` with any of the `free` bits set. Flips within a vector are an order.
SEGMENT = StructType("Segment", start=INT, free=INT, flip=INT, signs=INT, order=INT)
SUM = StructType("PauliSum", size=INT, count=INT, segments=SEGMENT, entries=INT, orders=INTS)


def encode(op: Paulis, numbers: Numbers) -> Encoding:
    if numbers.has_lanes:
        return sparse.encode(Sparse(op.matrix()), numbers)
    return Encoding(_product, _table(op, numbers, is_halved=False))


def encode_mean(op: PauliMean, numbers: Numbers) -> Encoding:
    return Encoding(_mean, _table(op, numbers, is_halved=True))


def _table(op: Paulis, numbers: Numbers, is_halved: bool) -> Struct:
    """The kernel's table. If `is_halved`, of two rows that a flip exchanges, one counts twice."""
    wide, lanes = numbers.width, np.arange(numbers.width)
    high, records, entries = (op.size - 1) & -wide, [SEGMENT.empty(0)], [np.empty((0, wide))]
    for flip, all_signs, all_weights in op.groups():
        half = 1 << (flip & high).bit_length() >> 1 if is_halved else 0
        for fixed, signs, weights in _passes(all_signs, all_weights, high):
            starts = _subsets(fixed & ~half)
            common = int(signs[0]) & high & ~fixed
            values = diagonal(starts[:, None] + lanes, signs, weights) * (2 if half else 1)
            is_kept = np.abs(values).max(axis=1) > _CANCELLED * np.abs(weights).sum()
            records.append(part := SEGMENT.empty(int(is_kept.sum())))
            part["start"], part["free"] = starts[is_kept], high & ~fixed & ~half
            part["flip"], part["signs"], part["order"] = flip & high, common, flip & ~high
            entries.append(values[is_kept])
    joined = np.concatenate(entries)
    return SUM.new(
        size=op.size,
        count=len(joined),
        segments=np.concatenate(records),
        entries=np.stack([joined.real, joined.imag], axis=1).astype(numbers.real),
        orders=lane_order((lanes[:, None] ^ lanes).ravel(), numbers),
    )


def _passes(signs: Array, weights: Array, high: int) -> Iterator[tuple[int, Array, Array]]:
    """Sets of strings whose Zs differ in few of the `high` bits, each with those bits."""
    while len(signs):
        differences, fixed = (signs ^ signs[0]) & high, 0
        while not (is_taken := (rest := differences & ~fixed) == 0).all():
            nearest = int(rest[~is_taken][np.bitwise_count(rest[~is_taken]).argmin()])
            bits, taken = (fixed | nearest).bit_count(), np.count_nonzero(rest & ~nearest == 0)
            if bits > _MOST_BITS or 1 << bits > _SEGMENTS_FOR_A_STRING * taken:
                break
            fixed |= nearest
        yield fixed, signs[is_taken], weights[is_taken]
        signs, weights = signs[~is_taken], weights[~is_taken]


def _subsets(mask: int) -> Array:
    subsets = np.zeros(1, np.int64)
    for bit in (1 << k for k in range(mask.bit_length()) if mask >> k & 1):
        subsets = np.concatenate([subsets, subsets | bit])
    return subsets


@inlined
def _entries(table: Struct, place: int, like: Planes) -> Any:
    real = shift(cast(table.entries, like[0]), 2 * place * width(like))
    return load((real, shift(real, width(like))), 0, width(like))


@kernel(SUM, SHUFFLED)
def _product(
    table: Struct, out: Planes, state: Planes, _: Planes, instruction: Struct, _m: Struct
) -> None:
    count, ones = least(table.size, width(out)), local(out[0], 2)
    ones[0], ones[1] = 1.0, -1.0
    for j in range(0, 0 if instruction.accumulate else table.size, width(out)):
        store(out, j, zero(out), count, False)
    for place in range(table.count):
        segment, entries, row = shift(table.segments, place), _entries(table, place, out), 0
        start, free, flip, signs = segment.start, segment.free, segment.flip, segment.signs
        order = shift(table.orders, segment.order * _ORDER)
        while True:
            value = times(entries, reordered(load(state, (start | row) ^ flip, count), order))
            store(out, start | row, scale(value, ones[parity(row & signs)]), count, True)
            row = (row - free) & free
            if not row:
                break


@kernel(SUM, SHUFFLED)
def _mean(
    table: Struct, out: Planes, state: Planes, _: Planes, instruction: Struct, _m: Struct
) -> None:
    count, ones, mean = least(table.size, width(out)), local(out[0], 2), 0.0
    ones[0], ones[1] = 1.0, -1.0
    for place in range(table.count):
        segment, sums, row = shift(table.segments, place), zero(out), 0
        start, free, flip, signs = segment.start, segment.free, segment.flip, segment.signs
        order = shift(table.orders, segment.order * _ORDER)
        while True:
            moved = reordered(load(state, (start | row) ^ flip, count), order)
            value = times(conjugate(load(state, start | row, count)), moved)
            sums = add(sums, scale(value, ones[parity(row & signs)]))
            row = (row - free) & free
            if not row:
                break
        mean += total(times(_entries(table, place, out), sums))[0]
    if not instruction.accumulate:
        out[0][0], out[1][0] = 0.0, 0.0
    out[0][0] += number(out[0], mean)
