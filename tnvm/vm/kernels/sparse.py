"""Sparse: a matrix in compressed rows, times a vector."""

from tnvm.bytecode.sums import Sparse
from tnvm.vm.numbers import Numbers, number
from tnvm.vm.pointers import DOUBLES, INT, INTS, Planes, Struct, StructType, ints
from tnvm.vm.words import Encoding, kernel

ROWS = StructType("CompressedRows", count=INT, starts=INTS, columns=INTS, entries=DOUBLES)


def encode(op: Sparse, numbers: Numbers) -> Encoding:
    matrix = op.matrix
    table = ROWS.new(
        count=op.sizes[0],
        starts=ints(matrix.indptr),
        columns=ints(matrix.indices),
        entries=matrix.data.astype(complex, order="C", copy=False),
    )
    return Encoding(_product, table)


@kernel(ROWS)
def _product(
    table: Struct, out: Planes, vector: Planes, _: Planes, instruction: Struct, _m: Struct
) -> None:
    starts, columns, entries = table.starts, table.columns, table.entries
    for row in range(table.count):
        real = imag = number(out[0], 0.0)
        for k in range(starts[row], starts[row + 1]):
            a, b = number(out[0], entries[2 * k]), number(out[0], entries[2 * k + 1])
            c, d = vector[0][columns[k]], vector[1][columns[k]]
            real, imag = real + (a * c - b * d), imag + (a * d + b * c)
        if instruction.accumulate:
            real, imag = real + out[0][row], imag + out[1][row]
        out[0][row], out[1][row] = real, imag
