"""The opcode table."""

from tnvm.bytecode import ops, sums

OPCODES: tuple[type[ops.Op], ...] = (
    ops.Write,
    ops.Read,
    ops.Fill,
    ops.FRPR,
    ops.Matmul,
    ops.Kron,
    ops.Hadamard,
    ops.Trace,
    ops.Apply,
    ops.Environment,
    ops.Partial,
    ops.Tangent,
    ops.Visit,
    sums.Sparse,
    sums.Paulis,
    sums.PauliMean,
)
