"""Circuits and comparisons that the adapters' tests share."""

import numpy as np
import sympy

import tnvm
from tnvm import gates
from tnvm.circuit.gates.library import ROWS

CUSTOM = "Tilt(a, b) { [[cos(a), ~sin(a)*e^(i*b)], [sin(a), cos(a)*e^(i*b)]] }"


def close(actual, expected, atol=1e-9):
    np.testing.assert_allclose(actual, expected, atol=atol, rtol=0)


def finite_differences(function, x, step=1e-5):
    return np.array(
        [(function(x + d) - function(x - d)) / (2 * step) for d in step * np.eye(len(x))]
    )


def check_matrix_and_gradient(circuit, reference, seed=0):
    """`circuit` agrees with a function of x, and so do their derivatives."""
    x = np.random.default_rng(seed).uniform(-3, 3, circuit.num_params)
    value, gradient = tnvm.compile(circuit).value_and_grad(x)
    close(value, reference(x))
    if circuit.num_params:
        close(gradient, finite_differences(reference, x), 1e-6)


def haar(dim, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, dim, dim))
    return np.linalg.qr(real + 1j * imaginary)[0]


def single(gate):
    circuit = tnvm.Circuit(gate.radices)
    circuit.append(gate, range(len(gate.radices)))
    return circuit


def random_circuit(seed, radices=(2, 2, 2, 2), shared=True):
    """Library, custom, inverted and controlled gates, with every kind of parameter."""
    rng = np.random.default_rng(seed)
    pool = [getattr(gates, name) for name in ROWS]
    custom = [tnvm.Gate.from_qgl(CUSTOM), tnvm.Gate.from_matrix(haar(4, seed))]
    plain = [*custom, gates.RY, gates.U3, gates.T, gates.RY.dagger(), gates.ISWAP.dagger()]
    pool += 2 * [*plain, *(g.controlled(levels=[0]) for g in plain), gates.RZ.kron(gates.H)]
    pool += [gates.RY.controlled([2, 2], [1, 0]), custom[0].dagger(), gates.CU.controlled()]
    qutrit = [gates.unitary([3]), gates.shift(3), gates.fourier(3), gates.givens(3, 2, 0)]
    pool += 6 * [*qutrit, gates.csum(3), gates.RY.controlled([3], [[0, 2]])]
    pool += 6 * [gates.phase(3).controlled()]
    a, b = sympy.symbols("a b")
    circuit = tnvm.Circuit(radices)
    circuit.global_phase = rng.normal()
    while len(circuit) < 14:
        gate = pool[rng.integers(len(pool))]
        wires = rng.permutation(len(radices))[: len(gate.radices)].tolist()
        if tuple(radices[wire] for wire in wires) == gate.radices:
            kinds = [None, rng.normal(), *(["b", 2 * a - b / 3 + 1] if shared else [])]
            circuit.append(
                gate, wires, [kinds[k] for k in rng.integers(len(kinds), size=gate.num_params)]
            )
    return circuit


def wide_gates():
    """Gates of small parts, on more qubits than the writers put in one matrix."""
    rotation, dense = gates.pauli_rotation("XYZIZY"), tnvm.Gate.from_matrix(haar(4))
    return {
        "rotation": rotation,
        "one factor": gates.pauli_rotation("IZIIXI"),
        "inverse": rotation.dagger(),
        "constant": gates.pauli_rotation("XYZIZYX").bind(0.7),
        "controlled": rotation.controlled(levels=[0]),
        "phases": dense.kron(gates.CU).kron(gates.T).kron(gates.H).controlled(levels=[0]),
        "custom": tnvm.Gate.from_qgl(CUSTOM).kron(gates.pauli_rotation("XYZZY")),
    }


def values_by_name(circuit, x):
    return {p.name or f"x[{k}]": x[k] for k, p in enumerate(circuit.parameters)}


def records(circuit):
    """The probability of each tuple of dits that a run from |0...0> leaves."""
    branches = circuit.kraus()[:, :, 0]
    channels = [op for op in circuit if isinstance(op.gate, tnvm.Channel)]
    found = {}
    for outcomes, branch in zip(
        np.ndindex(*(op.gate.num_operators for op in channels)), branches, strict=True
    ):
        dits = [0] * len(circuit.dits)
        for op, outcome in zip(channels, outcomes, strict=True):
            if op.dit is not None and all(dits[k] == v for k, v in op.when.items()):
                dits[op.dit] = outcome
        if (weight := np.vdot(branch, branch).real) > 1e-12:
            found[tuple(dits)] = found.get(tuple(dits), 0) + weight
    return found
