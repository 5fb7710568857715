"""Kron: the Kronecker product."""

from tnvm.bytecode.ops import Kron
from tnvm.vm.numbers import Numbers
from tnvm.vm.pointers import INT, Planes, Struct, StructType, shift
from tnvm.vm.simd import fma, load, splat, store, width, zero
from tnvm.vm.words import Encoding, kernel

KRON = StructType("Kron", left_rows=INT, left_columns=INT, rows=INT, columns=INT)


def encode(op: Kron, numbers: Numbers) -> Encoding:
    return Encoding(_kron, KRON.new(**dict(zip(KRON.fields, op.left + op.right, strict=True))))


@kernel(KRON)
def _kron(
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
