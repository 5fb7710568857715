"""Trotter circuits of spin chains, for the tables and the tests of wide fits."""

import numpy as np
from scipy.linalg import expm

import tnvm

X, Y, Z = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
RAISE = np.diag([2**0.5] * 2, 1)
SPIN_1 = (RAISE + RAISE.T) / 2, (RAISE - RAISE.T) / 2j, np.diag([1.0, 0, -1])


def _field(operator):
    return np.kron(operator, np.eye(len(operator))) + np.kron(np.eye(len(operator)), operator)


def _xxz(x, y, z, anisotropy):
    return np.kron(x, x) + np.kron(y, y) + anisotropy * np.kron(z, z)


# The term of one bond, from a source of random numbers.
MODELS = {
    "xxz": lambda rng: _xxz(X, Y, Z, 0.5) / 4,
    "ising": lambda rng: np.kron(Z, Z) + _field(0.375 * X + 0.3 * Z),
    "disordered xxz": lambda rng: (
        rng.uniform(0.7, 1.3) * _xxz(X, Y, Z, 1) / 4 + _field(Z) * rng.uniform(-0.25, 0.25)
    ),
    "disordered ising": lambda rng: (
        rng.uniform(0.5, 1.5) * np.kron(Z, Z) + _field(rng.uniform(0, 0.75) * X + 0.3 * Z)
    ),
    "xyz": lambda rng: (np.kron(X, X) + 0.6 * np.kron(Y, Y) - 0.3 * np.kron(Z, Z) + _field(X)) / 2,
    "spin 1": lambda rng: _xxz(*SPIN_1, 1) / 2,
}


def trotter(model: str, wires: int, time: float, steps: int = 32, neel: bool = False):
    """The second-order product formula, in 2 * steps + 1 layers; with `neel`, after |0101...>."""
    rng = np.random.default_rng(0)
    terms = [MODELS[model](rng) for _ in range(wires - 1)]
    radix = round(len(terms[0]) ** 0.5)
    circuit = tnvm.Circuit([radix] * wires)
    for wire in range(1, wires, 2) if neel else ():
        circuit.append(tnvm.Gate.from_matrix(np.eye(radix)[::-1], [radix]), wire)
    gates = {
        share: [
            tnvm.Gate.from_matrix(expm(-1j * share * time / steps * term), [radix] * 2)
            for term in terms
        ]
        for share in (0.5, 1)
    }
    for layer in range(2 * steps + 1):
        for wire in range(layer % 2, wires - 1, 2):
            circuit.append(gates[1 if layer % (2 * steps) else 0.5][wire], (wire, wire + 1))
    return circuit
