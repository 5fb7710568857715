"""What the benchmarks of optimizer loops share: PennyLane's side of a job, and the checks."""

import numpy as np
import pennylane as qml

import tnvm

_GATES = {"CX": qml.CNOT, "RZZ": qml.IsingZZ, "amplitude_damping": qml.AmplitudeDamping}


def chain_terms(width: int) -> list[tuple]:
    """A Heisenberg chain in a field."""
    pairs = [(1.0, 2 * letter, (k, k + 1)) for k in range(width - 1) for letter in "XYZ"]
    return pairs + [(0.5, "Z", (k,)) for k in range(width)]


def pennylane_observable(terms: list[tuple]):
    words = [
        qml.pauli.PauliWord(dict(zip(on, p, strict=True))).operation(wire_order=[0])
        for _, p, on in terms
    ]
    return qml.Hamiltonian([weight for weight, *_ in terms], words)


def pennylane_operations(circuit: tnvm.Circuit, x) -> None:
    """Queue them, with the free parameters taken from the last axis of `x`."""
    places = {parameter: k for k, parameter in enumerate(circuit.parameters)}
    for gate, wires, params, *_ in circuit:
        values = [x[..., places[value]] if value in places else value for value in params]
        if gate.name == "depolarizing":
            qml.DepolarizingChannel(0.75 * values[0], wires)
        else:
            (_GATES.get(gate.name) or getattr(qml, gate.name))(*values, wires=wires)


def agree(ours, *others, within: float = 1e-8) -> None:
    for other in others:
        np.testing.assert_allclose(ours, other, rtol=within, atol=within)


def check_slope(gradient, function, x) -> None:
    """Along a random direction, by central differences."""
    step = 1e-5 * np.random.default_rng(0).normal(size=len(x)) / np.sqrt(len(x))
    agree(2e5 * gradient @ step, 1e5 * (function(x + step) - function(x - step)), within=1e-6)
