"""Hadamard: the elementwise product."""

from tnvm.bytecode.ops import Hadamard
from tnvm.vm.kernels.tables import FLAT
from tnvm.vm.numbers import Numbers
from tnvm.vm.pointers import Planes, Struct
from tnvm.vm.simd import fma, load, store, width, zero
from tnvm.vm.words import Encoding, kernel


def encode(op: Hadamard, numbers: Numbers) -> Encoding:
    return Encoding(_hadamard, FLAT.new(size=op.size))


@kernel(FLAT)
def _hadamard(
    table: Struct, out: Planes, left: Planes, right: Planes, instruction: Struct, _: Struct
) -> None:
    size, accumulate = table.size, instruction.accumulate
    for j in range(0, size, width(out)):
        value = fma(load(left, j, size - j), load(right, j, size - j), zero(out))
        store(out, j, value, size - j, accumulate)
