"""Noisy energies and shots, beside PennyLane's `default.mixed` and Qiskit Aer.

Goals: 30x `default.mixed` up to 6 qubits, and 3x the faster peer beyond; a gradient for at most 5
values; and shots at least as fast as Aer's.
"""

import time

import numpy as np
import pennylane as qml
from qiskit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, amplitude_damping_error, depolarizing_error

import tnvm
from bench.peers import agree, chain_terms, check_slope, pennylane_observable, pennylane_operations
from bench.timing import in_turn
from tnvm import channels, gates
from tnvm.interop.qiskit import to_qiskit

LAYERS, P, SHOTS = 3, 0.01, 1024
_SLOW = 2  # seconds; a call to `default.mixed` that takes longer is made only once
AFTER = {"RY": channels.depolarizing(), "RZ": channels.amplitude_damping}


def run(quick: bool = False) -> list[dict]:
    widths = (4, 7) if quick else range(4, 11)
    rows = [_energy(width) for width in widths] + [_noisy_shots(width) for width in widths[::2]]
    return rows + [_dynamic_shots(*size) for size in ((4, 4), (4, 40), (8, 8), (8, 40), (12, 4))]


def _ansatz(width: int) -> tnvm.Circuit:
    circuit = tnvm.Circuit(width, dits=width)
    for _ in range(LAYERS):
        for wire in range(width):
            circuit.append(gates.RY, wire)
            circuit.append(gates.RZ, wire)
        for wire in range(width - 1):
            circuit.append(gates.CX, (wire, wire + 1))
    return circuit


def _with_noise(circuit: tnvm.Circuit) -> tnvm.Circuit:
    noisy = tnvm.Circuit(circuit.radices, circuit.dits)
    for operation in circuit:
        noisy.append(operation)
        if isinstance(operation.gate, tnvm.Gate):
            for wire in operation.wires:
                noisy.append(AFTER.get(operation.gate.name, AFTER["RY"]), wire, [P])
    return noisy


def _aer(**options) -> AerSimulator:
    model, error = NoiseModel(), depolarizing_error(P, 1)
    model.add_all_qubit_quantum_error(error, "ry")
    model.add_all_qubit_quantum_error(amplitude_damping_error(P), "rz")
    model.add_all_qubit_quantum_error(error.tensor(error), "cx")
    return AerSimulator(noise_model=model, max_parallel_threads=1, **options)


def _energy(width: int) -> dict:
    circuit, terms = _ansatz(width), chain_terms(width)
    x = np.random.default_rng(width).normal(size=circuit.num_params)
    ours = tnvm.Expectation(noisy := _with_noise(circuit), tnvm.Observable(terms), threads=1)
    observable = pennylane_observable(terms)

    @qml.qnode(qml.device("default.mixed", wires=width), diff_method=None)
    def mixed(angles):
        pennylane_operations(noisy, angles)
        return qml.expval(observable)

    simulator = _aer(method="density_matrix")
    operator = SparsePauliOp.from_sparse_list([(p, on, w) for w, p, on in terms], width)

    def prepared(angles):
        bound = to_qiskit(circuit, angles)
        bound.save_expectation_value(operator, range(width))
        return lambda: simulator.run(bound, shots=1).result().data()["expectation_value"]

    began = time.perf_counter()
    expected, by_mixed = mixed(x), time.perf_counter() - began
    agree(ours(x), expected, (aer := prepared(x))())
    check_slope(ours.value_and_grad(x)[1], lambda angles: prepared(angles)(), x)
    actions = [lambda: ours(x), lambda: ours.value_and_grad(x), aer]
    actions += [lambda: mixed(x)] * (by_mixed < _SLOW)
    value, gradient, by_aer, by_mixed = (*in_turn(*actions, rounds=5, span=0.1), by_mixed)[:4]
    row = {"noisy energy, qubits": width, "channels": len(noisy) - len(circuit), "ms": 1e3 * value}
    ratios = {"x default.mixed": by_mixed / value, "x Aer": by_aer / value}
    return row | ratios | {"gradient / value": gradient / value}


def _noisy_shots(width: int) -> dict:
    circuit = _ansatz(width)
    for wire in range(width):
        circuit.measure(wire, wire)
    x = np.random.default_rng(width).normal(size=circuit.num_params)
    return _shots(
        f"noise on {width} qubits", _with_noise(circuit), x, to_qiskit(circuit, x), _aer()
    )


def _dynamic_shots(width: int, rounds: int) -> dict:
    """Each round is a layer, a measurement, and a gate on its condition."""
    circuit = tnvm.Circuit(width, dits=rounds + width)
    for turn in range(rounds):
        circuit.append(tnvm.templates.layers(width, 1, local=gates.RY), range(width))
        circuit.measure(turn % width, turn)
        circuit.append(gates.X, (turn + 1) % width, when={turn: 1})
    for wire in range(width):
        circuit.measure(wire, rounds + wire)
    x, peer = (
        np.random.default_rng(0).normal(size=circuit.num_params),
        AerSimulator(max_parallel_threads=1),
    )
    return _shots(
        f"{rounds} measurements on {width} qubits", circuit, x, to_qiskit(circuit, x), peer
    )


def _shots(name: str, circuit: tnvm.Circuit, x, bound: QuantumCircuit, peer: AerSimulator) -> dict:
    simulator = tnvm.Simulator(circuit.radices, seed=0, threads=1)

    def ours():
        return simulator.counts(circuit, SHOTS, x)

    def theirs():
        return peer.run(bound, shots=SHOTS, seed_simulator=0).result().get_counts()

    ones = sum(count * np.array(dits) for dits, count in ours().items())
    peers = sum(count * np.array([*map(int, bits[::-1])]) for bits, count in theirs().items())
    agree(ones / SHOTS, peers / SHOTS, within=0.1)
    own, other = in_turn(ours, theirs, rounds=5, span=0.1)
    return {f"{SHOTS:,} shots": name, "ms": 1e3 * own, "x Aer": other / own}
