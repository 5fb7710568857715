"""Read: parameters as the entries of a tensor."""

from tnvm.bytecode.ops import Read
from tnvm.vm.numbers import COMPLEX, COMPLEX_LANES, SINGLE, SINGLE_LANES, Numbers
from tnvm.vm.pointers import INT, Planes, Struct, StructType, cast, shift
from tnvm.vm.simd import as_angles, load, load_interleaved, store, width, zero
from tnvm.vm.words import Encoding, kernel

READ = StructType("Read", first=INT, size=INT, is_complex=INT)


def encode(op: Read, numbers: Numbers) -> Encoding:
    table = READ.new(first=op.first, size=op.size, is_complex=op.is_complex)
    return Encoding(_by_vectors if numbers == COMPLEX else _read, table)


@kernel(READ, (SINGLE, COMPLEX_LANES, SINGLE_LANES))
def _read(table: Struct, out: Planes, _a: Planes, _b: Planes, _i: Struct, machine: Struct) -> None:
    x, (real, imag), size = shift(as_angles(machine.x, out[0]), table.first), out, table.size
    if table.is_complex:
        for k in range(size):
            real[k], imag[k] = x[2 * k], x[2 * k + 1]
    else:
        for k in range(size):
            real[k], imag[k] = x[k], 0.0


@kernel(READ, (COMPLEX,))
def _by_vectors(
    table: Struct, out: Planes, _a: Planes, _b: Planes, _i: Struct, machine: Struct
) -> None:
    x, size, is_complex = shift(cast(machine.x, out[0]), table.first), table.size, table.is_complex
    for j in range(0, size, width(out)):
        if is_complex:
            store(out, j, load_interleaved(x, j, size - j), size - j, False)
        else:
            store(out[0], j, load(x, j, size - j), size - j, False)
            store(out[1], j, zero(x), size - j, False)
