"""Read: parameters as the entries of a tensor."""

from tnvm.bytecode.ops import Read
from tnvm.vm.numbers import Numbers
from tnvm.vm.pointers import INT, Planes, Struct, StructType, shift
from tnvm.vm.simd import as_angles
from tnvm.vm.words import Encoding, kernel

READ = StructType("Read", first=INT, size=INT, is_complex=INT)


def encode(op: Read, numbers: Numbers) -> Encoding:
    return Encoding(_read, READ.new(first=op.first, size=op.size, is_complex=op.is_complex))


@kernel(READ)
def _read(table: Struct, out: Planes, _a: Planes, _b: Planes, _i: Struct, machine: Struct) -> None:
    x, (real, imag) = shift(as_angles(machine.x, out[0]), table.first), out
    if table.is_complex:
        for k in range(table.size):
            real[k], imag[k] = x[2 * k], x[2 * k + 1]
    else:
        for k in range(table.size):
            real[k], imag[k] = x[k], 0.0
