"""Fill: zeros, or an identity. Also the loading of a program's data."""

from tnvm.bytecode.ops import Fill
from tnvm.support.checks import Array
from tnvm.vm.numbers import Numbers
from tnvm.vm.pointers import DOUBLES, INT, Planes, Struct, StructType
from tnvm.vm.simd import store, width, zero
from tnvm.vm.words import Encoding, kernel

FILL = StructType("Fill", size=INT, ones=INT, spacing=INT)
DATA = StructType("Data", size=INT, parts=DOUBLES)  # real and imaginary, in turn


def encode(op: Fill, numbers: Numbers) -> Encoding:
    ones = min(op.rows, op.columns) if op.identity else 0
    return Encoding(_fill, FILL.new(size=op.sizes[0], ones=ones, spacing=op.columns + 1))


def encode_data(array: Array) -> Encoding:
    parts = array.astype(complex, order="C", copy=False)
    return Encoding(_load, DATA.new(size=parts.size, parts=parts))


@kernel(FILL)
def _fill(table: Struct, out: Planes, _a: Planes, _b: Planes, _i: Struct, _m: Struct) -> None:
    size = table.size
    for j in range(0, size, width(out)):
        store(out, j, zero(out), size - j, False)
    for k in range(table.ones):
        out[0][k * table.spacing] = 1.0


@kernel(DATA)
def _load(table: Struct, out: Planes, _a: Planes, _b: Planes, _i: Struct, _m: Struct) -> None:
    for k in range(table.size):
        out[0][k], out[1][k] = table.parts[2 * k], table.parts[2 * k + 1]
