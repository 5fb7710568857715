"""One file for each opcode.

`encode(op, numbers)` picks a kernel for an op and fills that kernel's table, once. Kernels check no
bounds and allocate nothing; the verifier vouches for their operands.
"""

from collections.abc import Callable
from typing import Any

from tnvm.bytecode import ops, sums
from tnvm.vm.kernels import (
    apply,
    environment,
    fill,
    frpr,
    hadamard,
    kron,
    matmul,
    partial,
    paulis,
    read,
    sparse,
    tangent,
    trace,
    write,
)
from tnvm.vm.numbers import Numbers
from tnvm.vm.words import Encoding

ENCODERS: dict[type[ops.Op], Callable[[Any, Numbers], Encoding]] = {
    ops.Write: write.encode,
    ops.Read: read.encode,
    ops.Fill: fill.encode,
    ops.FRPR: frpr.encode,
    ops.Matmul: matmul.encode,
    ops.Kron: kron.encode,
    ops.Hadamard: hadamard.encode,
    ops.Trace: trace.encode,
    ops.Apply: apply.encode,
    ops.Environment: environment.encode,
    ops.Partial: partial.encode,
    ops.Tangent: tangent.encode,
    ops.Visit: write.encode_visit,
    sums.Sparse: sparse.encode,
    sums.Paulis: paulis.encode,
    sums.PauliMean: paulis.encode_mean,
}
