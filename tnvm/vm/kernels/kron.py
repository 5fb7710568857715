"""Kron: the Kronecker product."""

import numpy as np

from tnvm.bytecode.ops import Kron
from tnvm.vm.numbers import Numbers, least
from tnvm.vm.pointers import INT, INTS, Planes, Struct, StructType, shift
from tnvm.vm.shuffles import SHUFFLED, lane_order, reordered
from tnvm.vm.simd import fma, load, splat, store, width, zero
from tnvm.vm.words import Encoding, kernel

KRON = StructType("Kron", left_rows=INT, left_columns=INT, rows=INT, columns=INT)
# A vector holds a row of the right operand `copies` times, each for its own element of the left.
NARROW = StructType("NarrowKron", **KRON.fields, copies=INT, left_order=INTS, right_order=INTS)


def encode(op: Kron, numbers: Numbers) -> Encoding:
    (left_rows, left_columns), (rows, columns) = op.left, op.right
    if left_columns == 1 or rows == 1:  # an outer product, which can have longer rows
        left_rows, left_columns, rows, columns = 1, op.sizes[1], 1, op.sizes[2]
    sides = dict(zip(KRON.fields, (left_rows, left_columns, rows, columns), strict=True))
    if (copies := numbers.width // columns) < 2:
        return Encoding(_wide, KRON.new(**sides))
    left, right = (lane_order(part, numbers) for part in np.divmod(range(numbers.width), columns))
    return Encoding(_narrow, NARROW.new(**sides, copies=copies, left_order=left, right_order=right))


@kernel(KRON)
def _wide(
    table: Struct, out: Planes, left: Planes, right: Planes, instruction: Struct, _: Struct
) -> None:
    columns, accumulate = table.columns, instruction.accumulate
    for i in range(table.left_rows):
        for k in range(table.rows):
            for j in range(table.left_columns):
                factor = splat(left, i * table.left_columns + j)
                for at in range(0, columns, width(out)):
                    value = fma(factor, load(right, k * columns + at, columns - at), zero(out))
                    store(out, at, value, columns - at, accumulate)
                out = shift(out, columns)


@kernel(NARROW, SHUFFLED)
def _narrow(
    table: Struct, out: Planes, left: Planes, right: Planes, instruction: Struct, _: Struct
) -> None:
    left_columns, columns, accumulate = table.left_columns, table.columns, instruction.accumulate
    copies, left_order = table.copies, table.left_order
    for _i in range(table.left_rows):
        for k in range(table.rows):
            row, j = reordered(load(right, k * columns, columns), table.right_order), 0
            while j < left_columns:
                count = least(copies, left_columns - j)
                factors = reordered(load(left, j, count), left_order)
                store(out, j * columns, fma(factors, row, zero(out)), count * columns, accumulate)
                j += copies
            out = shift(out, left_columns * columns)
        left = shift(left, left_columns)
