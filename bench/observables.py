"""Long Pauli sums, QAOA, a classifier and light cones, beside PennyLane.

Goals: a sum's value at 2x lightning.qubit with a `SparseHamiltonian`, and its gradient at 10x the
adjoint method; QAOA at 3x; the classifier at 1x jitted JAX; and time linear in a chain's width.
"""

import itertools

import jax
import numpy as np
import pennylane as qml

import tnvm
from bench.peers import agree, chain_terms, pennylane_observable, pennylane_operations
from bench.timing import in_turn, seconds
from tnvm import gates

jax.config.update("jax_enable_x64", True)


def run(quick: bool = False) -> list[dict]:
    rows = _sum("random sum", _random_terms()) + ([] if quick else _sum("water", _water()))
    rows += [_qaoa(layers) for layers in (1, 4)] + [_classifier(layers) for layers in (2, 6)]
    return rows + [_chain(width) for width in (25, 50, 100, 200, 400)]


def _row(work: str, peer: str, ours, theirs) -> dict:
    agree(ours(), theirs())
    own, other = in_turn(ours, theirs, rounds=9, span=0.05)
    return {"work": work, "peer": peer, "ms": 1e3 * own, "peer's ms": 1e3 * other, "x": other / own}


def _ansatz(width: int, layers: int) -> tnvm.Circuit:
    circuit = tnvm.Circuit(width)
    for _ in range(layers):
        for wire, gate in itertools.product(range(width), (gates.RY, gates.RZ)):
            circuit.append(gate, wire)
        for wire in range(width - 1):
            circuit.append(gates.CX, (wire, wire + 1))
    return circuit


def _lightning(circuit: tnvm.Circuit, observable, method=None):
    @qml.qnode(qml.device("lightning.qubit", wires=len(circuit.radices)), diff_method=method)
    def energy(x):
        pennylane_operations(circuit, x)
        return qml.expval(observable)

    return energy


def _random_terms() -> list[tuple]:
    rng = np.random.default_rng(0)
    return [(rng.normal(), "".join(rng.choice([*"IXYZ"], 14)), range(14)) for _ in range(1000)]


def _water() -> list[tuple]:
    """In the STO-3G basis, by PennyLane's own Hartree-Fock."""
    places = np.array([[0, 0, 0], [0, 1.43, 1.11], [0, -1.43, 1.11]])
    hamiltonian, _ = qml.qchem.molecular_hamiltonian(qml.qchem.Molecule(["O", "H", "H"], places))
    words = hamiltonian.pauli_rep.items()
    return [(float(np.real(w)), "".join(word.values()), tuple(word)) for word, w in words]


def _sum(name: str, terms: list[tuple]) -> list[dict]:
    circuit, name = _ansatz(14, 3), f"{name}, {len(terms):,} terms"
    x = np.random.default_rng(1).normal(size=circuit.num_params)
    ours = tnvm.Expectation(circuit, tnvm.Observable(terms), threads=1)
    matrix = qml.SparseHamiltonian(pennylane_observable(terms).sparse_matrix(range(14)), range(14))
    value, gradient = _lightning(circuit, matrix), qml.grad(_lightning(circuit, matrix, "adjoint"))
    trained = qml.numpy.array(x)
    return [
        _row(f"{name}: value", "lightning", lambda: ours(x), lambda: value(x)),
        _row(
            f"{name}: gradient",
            "lightning",
            lambda: ours.value_and_grad(x)[1],
            lambda: gradient(trained),
        ),
    ]


def _qaoa(layers: int) -> dict:
    circuit, edges = (
        tnvm.templates.layers(16, 0, local=gates.H),
        [*itertools.combinations(range(16), 2)],
    )
    for layer in range(layers):
        for edge in edges:
            circuit.append(gates.RZZ, edge, [f"gamma{layer}"])
        for wire in range(16):
            circuit.append(gates.RX, wire, [f"beta{layer}"])
    terms, x = [(0.5, "ZZ", edge) for edge in edges], np.linspace(0.1, 0.8, 2 * layers)
    ours = tnvm.Expectation(circuit, tnvm.Observable(terms), threads=1)
    theirs = _lightning(circuit, pennylane_observable(terms))
    return _row(f"QAOA, depth {layers}: value", "lightning", lambda: ours(x), lambda: theirs(x))


def _classifier(layers: int) -> dict:
    """The mean squared error of four outputs, and its gradient in the weights."""
    circuit, rng = (
        tnvm.templates.layers(4, 0, local=gates.RX) + _ansatz(4, layers),
        np.random.default_rng(0),
    )
    (features, labels), weights = (
        rng.normal(size=(2, 256, 4)),
        rng.normal(size=circuit.num_params - 4),
    )
    outputs = tnvm.Expectation(
        circuit, [tnvm.Observable([(1, "Z", k)]) for k in range(4)], threads=1
    )

    def ours():
        x = np.hstack([features, np.tile(weights, (len(features), 1))])
        gaps = outputs(x) - labels
        return np.append(np.mean(gaps**2), outputs.vjp(x, 2 * gaps / gaps.size)[:, 4:].sum(axis=0))

    @qml.qnode(qml.device("default.qubit", wires=4), interface="jax")
    def model(own, angles):
        qml.AngleEmbedding(own, range(4))
        pennylane_operations(_ansatz(4, layers), angles)
        return [qml.expval(qml.Z(k)) for k in range(4)]

    @jax.jit
    @jax.value_and_grad
    def loss(angles, own):
        return jax.numpy.mean((jax.numpy.stack(model(own, angles), axis=1) - labels) ** 2)

    work = f"classifier, {layers} layers: loss and gradient"
    return _row(work, "JAX", ours, lambda: np.append(*loss(weights, features)))


def _chain(width: int) -> dict:
    """Three brick layers. The peer checks three terms, each on the wires of its light cone."""
    circuit, terms = tnvm.Circuit(width), chain_terms(width)
    for layer in range(3):
        for wire in range(layer % 2, width - 1, 2):
            circuit.append(_ansatz(2, 1), (wire, wire + 1))
    x, made = np.random.default_rng(0).normal(size=circuit.num_params), []
    for term in terms[30:33]:
        near = tnvm.Circuit(20)
        for operation in circuit.bind(x):
            if max(operation.wires) < 20:
                near.append(operation)
        expected = _lightning(near, pennylane_observable([term]))(x)
        agree(tnvm.Expectation(circuit, tnvm.Observable([term]))(x), expected)

    def first_call():
        made.append(tnvm.Expectation(circuit, tnvm.Observable(terms), threads=1))
        made[0].value_and_grad(x)

    first, (later,) = seconds(first_call), in_turn(lambda: made[0].value_and_grad(x))
    times = {"energy and gradient, ms": 1e3 * later, "us for a qubit": 1e6 * later / width}
    return {"brick circuit, qubits": width, "first call, ms": 1e3 * first} | times
