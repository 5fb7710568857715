"""The circuits that are benchmarked, and the same circuits in the peers."""

import functools
from typing import NamedTuple

import numpy as np

import tnvm
from tnvm import gates


class Workload(NamedTuple):
    """A general gate on each wire; then for each pair an entangler, and a general gate on both."""

    name: str
    wires: int
    pairs: tuple[tuple[int, int], ...]
    radix: int = 2
    targets: int = 0  # how many make its ratio stable
    fixed_target: np.ndarray | None = None

    def layout(self) -> list[tuple[int, ...]]:
        singles = [(wire,) for wire in range(self.wires)]
        return singles + [wires for a, b in self.pairs for wires in ((a, b), (a,), (b,))]

    def circuit(self) -> tnvm.Circuit:
        qubits = self.radix == 2
        local = gates.U3 if qubits else gates.unitary([self.radix])
        entangler = gates.CX if qubits else gates.csum(self.radix)
        circuit = tnvm.Circuit([self.radix] * self.wires)
        for wires in self.layout():
            circuit.append(local if len(wires) == 1 else entangler, wires)
        return circuit

    def bqskit(self):
        from bqskit import Circuit
        from bqskit.ir.gates import CNOTGate, CSUMGate, U3Gate, U8Gate

        local, entangler = (U3Gate(), CNOTGate()) if self.radix == 2 else (U8Gate(), CSUMGate())
        circuit = Circuit(self.wires, [self.radix] * self.wires)
        for wires in self.layout():
            circuit.append_gate(local if len(wires) == 1 else entangler, wires)
        return circuit

    def bqskit_order(self) -> np.ndarray:
        """Our index of each of BQSKit's parameters, which follow its cycles."""
        from bqskit import Circuit
        from bqskit.ir.gates import CNOTGate, U3Gate

        circuit, numbers = Circuit(self.wires), iter(range(1 << 30))
        for wires in self.layout():
            gate = U3Gate() if len(wires) == 1 else CNOTGate()
            circuit.append_gate(gate, wires, [next(numbers) for _ in range(gate.num_params)])
        return circuit.params.astype(int)

    def openqudit(self):
        from openqudit import expressions
        from openqudit.circuit import QuditCircuit

        local, entangler = _openqudit_gates(expressions, self.radix)
        circuit = QuditCircuit([self.radix] * self.wires)
        for wires in self.layout():
            circuit.append(local if len(wires) == 1 else entangler, wires)
        return circuit

    def independent_unitary(self, x: np.ndarray) -> np.ndarray:
        """The unitary, multiplied out by NumPy."""
        shape, dim = [self.radix] * self.wires, self.radix**self.wires
        value = np.eye(dim, dtype=complex).reshape(*shape, dim)
        for gate, wires, params, _, _ in self.circuit().bind(x):
            count = len(wires)
            matrix = gate.matrix(*params).reshape([self.radix] * 2 * count)
            product = np.tensordot(matrix, value, (range(count, 2 * count), wires))
            value = np.moveaxis(product, range(count), wires)
        return value.reshape(dim, dim)

    def target(self, rng: np.random.Generator) -> np.ndarray:
        """The template at parameters uniform in [-pi, pi)."""
        if self.fixed_target is not None:
            return self.fixed_target.copy()
        if (
            self.radix > 2
        ):  # the peers' general gates have determinant 1, and they fit the phase too
            theirs = self.bqskit()
            return theirs.get_unitary(rng.uniform(-np.pi, np.pi, theirs.num_params)).numpy
        circuit = self.circuit()
        return circuit.unitary(rng.uniform(-np.pi, np.pi, circuit.num_params))


@functools.cache
def _openqudit_gates(expressions, radix: int):
    if radix == 2:
        return expressions.U3Gate(), expressions.Controlled(expressions.XGate())
    csum = gates.csum(radix).matrix().real.astype(int).tolist()
    entangler = expressions.UnitaryExpression(f"CSUM<{radix}, {radix}>() {{ {csum} }}")
    return expressions.ParameterizedUnitary([radix]), entangler


def line(qubits: int, blocks: int, targets: int = 0) -> Workload:
    pairs = tuple((k % (qubits - 1), k % (qubits - 1) + 1) for k in range(blocks))
    return Workload(f"line {qubits}x{blocks}", qubits, pairs, targets=targets)


def cost(target: np.ndarray, unitary: np.ndarray) -> float:
    return 1 - abs(np.vdot(target, unitary)) / len(target)


TOFFOLI_PAIRS = ((1, 2), (0, 2), (1, 2), (0, 2), (0, 1), (0, 1))
INSTANTIATION = (
    line(2, 3, 200),
    line(3, 4, 60),
    line(3, 8, 30),
    line(3, 20, 40),
    line(4, 6, 30),
    line(4, 70, 5),
    line(5, 8, 12),
    Workload(
        "Toffoli", 3, TOFFOLI_PAIRS, 2, 60, np.eye(8, dtype=complex)[[0, 1, 2, 3, 4, 5, 7, 6]]
    ),
    Workload("2 qutrits x2", 2, ((0, 1),) * 2, 3, 40),
    Workload("2 qutrits x6", 2, ((0, 1),) * 6, 3, 30),
)
EVALUATION = (line(2, 3), line(3, 4), line(3, 8), line(3, 20), line(4, 6), line(5, 8))
HARD = (line(3, 11), line(4, 12), line(4, 15))
WIDE = (line(6, 10), line(8, 14), line(10, 18))
