"""Targets for synthesis, and a check of its results that does not use the VM."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm
from scipy.stats import unitary_group

import tnvm
from tnvm import Gate, gates

PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
ENTANGLERS = {"CX": gates.CX, "iSWAP": gates.ISWAP, "RZZ": gates.RZZ, "CSUM": gates.csum(3)}
CORNERS = {
    "identity": np.eye(4),
    "CZ": np.diag([1, 1, 1, -1]),
    "iSWAP": np.eye(4)[[0, 2, 1, 3]] * [1, 1j, 1j, 1],
    "SWAP": np.eye(4)[[0, 2, 1, 3]],
}


class Known(NamedTuple):
    """A target, and the fewest CX that we found published for it."""

    matrix: np.ndarray
    on_any_pair: int
    on_a_line: int

    def best(self, coupling: str) -> int:
        return self.on_a_line if coupling == "line" else self.on_any_pair


def haar(dim: int, seed: int | np.random.Generator) -> np.ndarray:
    return unitary_group.rvs(dim, random_state=np.random.default_rng(seed))


def qft(qubits: int) -> np.ndarray:
    """With its final reversal of the wires."""
    return np.fft.ifft(np.eye(2**qubits), norm="ortho")


THREE_QUBITS = {
    "Toffoli": Known(np.eye(8)[[0, 1, 2, 3, 4, 5, 7, 6]], 6, 8),
    "Fredkin": Known(np.eye(8)[[0, 1, 2, 3, 4, 6, 5, 7]], 7, 8),
    "Peres": Known(np.eye(8)[[0, 1, 2, 3, 7, 6, 4, 5]], 5, 7),
    "QFT": Known(qft(3), 6, 7),
    "random": Known(haar(8, 1), 14, 14),
}
C3X = Known(np.eye(16)[[*range(14), 15, 14]], 14, 18)
QFT4 = Known(qft(4), 10, 13)


def planted(wires: int, count: int, entangler: Gate, seed: int) -> np.ndarray:
    """The unitary of `count` entanglers on random pairs, among random local gates."""
    rng, radix = np.random.default_rng([wires, count, seed]), entangler.radices[0]
    radices, unitary = (radix,) * wires, np.eye(radix**wires, dtype=complex)
    for wire in range(wires):
        unitary = _applied(haar(radix, rng), [wire], radices, unitary)
    for _ in range(count):
        gate = entangler.matrix(rng.uniform(-np.pi, np.pi, entangler.num_params))
        gate = np.kron(haar(radix, rng), haar(radix, rng)) @ gate
        unitary = _applied(gate, rng.permutation(wires)[:2].tolist(), radices, unitary)
    return unitary


def near_corners(distances: list[float], seed: int) -> list[np.ndarray]:
    """Two-qubit unitaries a hair away from each corner, bare and among random local gates."""
    rng, found = np.random.default_rng(seed), []
    for corner, distance, terms in itertools.product(CORNERS.values(), distances, (1, 2, 3)):
        weights = rng.normal(size=3) * rng.permutation([1] * terms + [0] * (3 - terms))
        hair = sum(w * np.kron(p, p) for w, p in zip(weights, PAULIS, strict=True))
        bare = corner @ expm(1j * distance * hair)
        before, after = (np.kron(haar(2, rng), haar(2, rng)) for _ in range(2))
        found += [bare, after @ bare @ before]
    return found


def simulated(circuit: tnvm.Circuit) -> np.ndarray:
    """By Qiskit, or for qudits by Cirq."""
    if set(circuit.radices) == {2}:
        from qiskit.quantum_info import Operator

        from tnvm.interop.qiskit import to_qiskit

        return Operator(to_qiskit(circuit)).reverse_qargs().data
    from tnvm.interop.cirq import to_cirq

    return to_cirq(circuit).unitary()


def distance(found: tnvm.Synthesis, target: np.ndarray | tnvm.StateMap) -> float:
    """In the spectral norm, with the global phase."""
    value = found.correction @ simulated(found.circuit)
    if isinstance(target, tnvm.StateMap):
        return float(np.linalg.norm(value @ target.inputs - target.outputs, 2))
    return float(np.linalg.norm((value[:, 0] if target.ndim == 1 else value) - target, 2))


def _applied(
    gate: np.ndarray, wires: list[int], radices: tuple[int, ...], unitary: np.ndarray
) -> np.ndarray:
    front = range(len(wires))
    split = np.moveaxis(unitary.reshape(*radices, -1), wires, front)
    product = (gate @ split.reshape(len(gate), -1)).reshape(split.shape)
    return np.moveaxis(product, front, wires).reshape(unitary.shape)
