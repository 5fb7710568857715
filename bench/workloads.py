"""The circuits that are benchmarked, and the same circuits in the peers."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

import tnvm
from tnvm import gates

# Each gate's name in tnvm and in BQSKit.
_BQSKIT = {
    "U3": "U3",
    "RZ": "RZ",
    "SX": "SqrtX",
    "CX": "CNOT",
    "CZ": "CZ",
    "RXX": "RXX",
    "ISWAP": "ISwap",
}


class Workload(NamedTuple):
    """A general gate on each wire; then for each pair an entangler, and a general gate on both."""

    name: str
    wires: int
    pairs: tuple[tuple[int, int], ...]
    radix: int = 2
    targets: int = 0  # how many make its ratio stable
    fixed_target: np.ndarray | None = None
    local: tuple[str, ...] = ("U3",)  # on qubits
    entangler: str = "CX"

    @property
    def solved_for_bqskit(self) -> float:
        """The cost that counts as its success. With iSWAP, most of its descents stop short."""
        return 1e-3 if self.entangler == "ISWAP" else 1e-8

    def layout(self) -> list[tuple[int, ...]]:
        singles = [(wire,) for wire in range(self.wires)]
        return singles + [wires for a, b in self.pairs for wires in ((a, b), (a,), (b,))]

    def named_gates(self) -> list[tuple[str, tuple[int, ...]]]:
        names = {1: self.local, 2: (self.entangler,)}
        return [(name, wires) for wires in self.layout() for name in names[len(wires)]]

    def circuit(self) -> tnvm.Circuit:
        named = {name: getattr(gates, name) for name in (*self.local, self.entangler)}
        if self.radix > 2:
            named = {"U3": gates.unitary([self.radix]), "CX": gates.csum(self.radix)}
        circuit = tnvm.Circuit([self.radix] * self.wires)
        for name, wires in self.named_gates():
            circuit.append(named[name], wires)
        return circuit

    def bqskit(self, numbered: bool = False):
        """If `numbered`, each parameter holds our index of it."""
        from bqskit import Circuit
        from bqskit.ir import gates as theirs

        names = _BQSKIT if self.radix == 2 else {"U3": "U8", "CX": "CSUM"}
        named = {name: getattr(theirs, f"{other}Gate")() for name, other in names.items()}
        circuit = Circuit(self.wires, [self.radix] * self.wires)
        numbers = itertools.count(0, int(numbered))
        for name, wires in self.named_gates():
            circuit.append_gate(
                named[name], wires, [next(numbers) for _ in range(named[name].num_params)]
            )
        return circuit

    def bqskit_order(self) -> np.ndarray:
        """Our index of each of BQSKit's parameters, which follow its cycles."""
        return self.bqskit(numbered=True).params.astype(int)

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
            matrix = _matrix(gate, params).reshape([self.radix] * 2 * count)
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


def _matrix(gate: tnvm.Gate, values: tuple) -> np.ndarray:
    """By plain Python, and not by the VM. Each factor of these gates is on all of their wires."""
    matrix = np.eye(math.prod(gate.radices), dtype=complex)
    for tensor, positions, _, levels in gate._factors:
        rows = list(levels or range(len(matrix)))
        matrix[rows] = tensor.evaluate([values[k] for k in positions]) @ matrix[rows]
    return matrix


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


def other_gates(label: str, local: tuple[str, ...], entangler: str) -> list[Workload]:
    ring = Workload(f"{label}, ring 3x5", 3, ((0, 1), (1, 2), (2, 0), (0, 1), (1, 2)), targets=40)
    star = Workload(f"{label}, star 4x6", 4, ((0, 1), (0, 2), (0, 3)) * 2, targets=20)
    return [workload._replace(local=local, entangler=entangler) for workload in (ring, star)]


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
GATE_SETS = (
    *other_gates("RZ SX CZ", ("RZ", "SX", "RZ", "SX", "RZ"), "CZ"),
    *other_gates("U3 RXX", ("U3",), "RXX"),
    *other_gates("U3 iSWAP", ("U3",), "ISWAP"),
)
EVALUATION = (line(2, 3), line(3, 4), line(3, 8), line(3, 20), line(4, 6), line(5, 8))
HARD = (line(3, 11), line(4, 12), line(4, 15))
WIDE = (line(6, 10), line(8, 14), line(10, 18))
