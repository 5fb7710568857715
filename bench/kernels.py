"""The main kernels' rates, as a share of a large zgemm on the same core."""

import numpy as np

from bench.timing import in_turn
from tnvm.bytecode.ops import Apply, Environment, Matmul, Op, Tangent
from tnvm.bytecode.sites import Site
from tnvm.compiler.builder import Builder
from tnvm.compiler.layout import lay_out
from tnvm.vm.machine import Executable, Machine

FIVE_QUBITS = (2, 2, 2, 2, 2, 32)
OPS = {
    "Apply, one qubit of a 32x32 unitary": Apply(Site(FIVE_QUBITS, (2,))),
    "Apply, two qubits of a 32x32 unitary": Apply(Site(FIVE_QUBITS, (2, 3))),
    "Apply, two qubits of an 8x8 unitary": Apply(Site((2, 2, 2, 8), (1, 2))),
    "Apply, two qubits of a state's tile": Apply(Site((32, 2, 2, 128), (1, 2))),
    "Environment, two qubits of a 32x32 unitary": Environment(Site(FIVE_QUBITS, (2, 3))),
    "Tangent (float32), U3 in a 32x32 unitary": Tangent(Site(FIVE_QUBITS, (2,)), (0, 1, 2), 1040),
    "Matmul 32x32": Matmul(32, 32, 32),
    "Matmul 256x256, by BLAS": Matmul(256, 256, 256),
}


def repeated(op: Op):
    """A function that runs `op` many times, and the flops of one call of it."""
    builder, repeats = Builder(0), max(1, 20_000_000 // op.flops)
    builder.begin("only")
    refs = [
        builder.expose(str(k), builder.buffer(size), (size,)) for k, size in enumerate(op.sizes)
    ]
    for _ in range(repeats):
        builder.emit(op, *(refs if type(op) is not Apply else (refs[0], refs[1], refs[0])))
    machine = Machine(Executable(lay_out(builder, np.dtype(complex))))
    return lambda: machine.run("only"), repeats * op.flops


def run(quick: bool = False) -> list[dict]:
    matrix = np.ones((768, 768), complex)
    cases = {"zgemm 768x768": (lambda: matrix @ matrix, 8 * 768**3)}
    cases |= {name: repeated(op) for name, op in OPS.items()}
    times = in_turn(*(action for action, _ in cases.values()), rounds=5 if quick else 15)
    rates = [flops / time / 1e9 for (_, flops), time in zip(cases.values(), times, strict=True)]
    return [
        {"kernel": name, "GFLOP/s": rate, "% of zgemm": 100 * rate / rates[0]}
        for name, rate in zip(cases, rates, strict=True)
    ]
