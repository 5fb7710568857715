"""One suite for every device."""

import math
import pickle
from collections import Counter

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chisquare

import tnvm
from tnvm import gates


def assert_counts_match(counts, probabilities):
    possible = {key: p for key, p in probabilities.items() if p > 1e-12}
    assert set(counts) <= set(possible)
    if len(possible) > 1:
        expected = np.array(list(possible.values())) / sum(possible.values()) * counts.total()
        assert chisquare([counts[key] for key in possible], expected).pvalue > 1e-4


@pytest.mark.parametrize(
    "radices",
    [[2], [3, 2], [2] * 7, [3, 2, 5, 2, 3], [2] * 12, [2] * 16, [3, 4, 3, 2] * 2 + [7, 2]],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.complex128, 1e-13), (np.complex64, 1e-5)])
def test_random_circuits(device, radices, dtype, tolerance, rng):
    circuit = oracle.random_circuit(rng, radices, 60)
    x, start = oracle.angles(circuit, rng), oracle.random_state(math.prod(radices), rng)
    sim = tnvm.Simulator(radices, device, dtype=dtype, threads=2)
    sim.reset(start)
    assert sim.run(circuit, x) == ()
    assert sim.state().dtype == dtype
    assert_allclose(sim.state(), oracle.applied(circuit, x, start), atol=tolerance)


def test_apply_with_controls(device, rng):
    radices = [2, 3, 2, 4]
    sim, state = tnvm.Simulator(radices, device), oracle.random_state(48, rng)
    sim.reset(state)
    sim.apply(gates.RY, 2, [0.7], controls=(3, 1), levels=(0, [0, 1]))
    sim.apply(gates.shift(3), 1, controls=0)
    expected = state.reshape(radices).copy()
    expected[:, :2, :, 0] = expected[:, :2, :, 0] @ oracle.matrix(gates.RY, [0.7]).T
    expected[1] = np.roll(expected[1], 1, axis=0)
    assert_allclose(sim.state(), expected.ravel(), atol=1e-14)


def test_more_controls_than_fit_a_tile(device, rng):
    sim, state = tnvm.Simulator(17, device), oracle.random_state(2**17, rng)
    sim.reset(state)
    sim.apply(gates.X, 15, controls=[*range(15), 16], levels=[0] + [1] * 15)
    sim.apply(gates.Z, 0, controls=range(1, 17))
    state[[2**16 - 1, 2**16 - 3]] = state[[2**16 - 3, 2**16 - 1]]
    state[-1] *= -1
    assert_allclose(sim.state(), state, atol=1e-15)


def test_marginals_and_collapse(device, rng):
    radices = [3, 2, 4, 2]
    sim, state = tnvm.Simulator(radices, device, seed=1), oracle.random_state(48, rng)
    sim.reset(state)
    weights = np.abs(state.reshape(radices)) ** 2
    assert_allclose(sim.probabilities(), weights.ravel())
    assert_allclose(sim.probabilities([2, 0]), weights.sum(axis=(1, 3)).T.ravel())
    c, a = sim.measure([2, 0])
    expected = np.zeros(radices, complex)
    expected[a, :, c] = state.reshape(radices)[a, :, c]
    assert_allclose(sim.state(), expected.ravel() / np.linalg.norm(expected), atol=1e-14)
    assert sim.measure()[::2] == (a, c)


@pytest.mark.parametrize("shots", [40, 20_000])
@pytest.mark.parametrize("qubits", [3, 18])
def test_sampling(device, qubits, shots):
    state = np.zeros(2**qubits)
    state[[1, 2**qubits // 2, 2**qubits - 2]] = np.sqrt([0.2, 0.3, 0.5])
    sim, twin = (tnvm.Simulator(qubits, device, seed=5) for _ in range(2))
    sim.reset(state)
    twin.reset(state)
    counts = sim.sample(shots, wires=range(qubits)[::-1])
    keys = {k: np.unravel_index(k, [2] * qubits)[::-1] for k in np.flatnonzero(state)}
    assert_counts_match(counts, {digits: state[k] ** 2 for k, digits in keys.items()})
    assert counts.total() == shots
    assert counts == twin.sample(shots, wires=range(qubits)[::-1])
    assert_allclose(sim.state(), state)


@pytest.mark.parametrize("qubits", [4, 9])
def test_expectation(device, qubits, rng):
    terms = {"".join(rng.choice(list("IIXYZ"), qubits)): rng.normal() for _ in range(12)}
    terms |= {
        "I" * qubits: 0.5,
        "Y" * qubits: 0.3,
        "X".ljust(qubits, "I"): 1,
        "ZY".ljust(qubits, "I"): 2,
    }
    sim, state = tnvm.Simulator(qubits, device), oracle.random_state(2**qubits, rng)
    sim.reset(state)
    matrix = oracle.pauli_matrix(terms)
    expected = np.vdot(state, matrix @ state).real
    assert sim.expectation(terms) == pytest.approx(expected, abs=1e-12)
    assert sim.expectation(matrix) == pytest.approx(expected, abs=1e-12)
    assert sim.expectation({}) == 0


@pytest.mark.parametrize("seed", range(8))
def test_dynamic_circuits(device, seed):
    rng = np.random.default_rng(seed)
    circuit = oracle.random_dynamic_circuit(rng)
    circuit.measure(0, 0)
    x = oracle.angles(circuit, rng)
    branches = [(operator[:, 0], dits) for operator, dits in oracle.branches(circuit, x)]
    probabilities = Counter()
    for state, dits in branches:
        probabilities[dits] += np.vdot(state, state).real
    sim = tnvm.Simulator(circuit.radices, device, seed=seed)
    assert_counts_match(counts := sim.counts(circuit, 100_000, x), probabilities)
    assert counts.total() == 100_000
    for _ in range(5):
        sim.reset()
        found, state = sim.run(circuit, x), sim.state()
        ends = [b / np.linalg.norm(b) for b, dits in branches if dits == found and b.any()]
        assert any(np.allclose(state, end) for end in ends)


def test_a_rare_outcome_is_drawn_in_single_precision():
    rare, circuit = 5e-7, tnvm.Circuit(1, dits=1)
    stack = [np.sqrt(1 - rare) * np.eye(2), np.sqrt(rare) * gates.X.matrix()]
    circuit.append(tnvm.Channel.from_matrix(stack), 0, dit=0)
    counts = tnvm.Simulator(1, seed=0, dtype=np.complex64).counts(circuit, 10**9)
    assert_counts_match(counts, {(0,): 1 - rare, (1,): rare})


def test_an_undefined_gate_leaves_the_state_alone(device):
    import sympy

    circuit = tnvm.Circuit(2)
    circuit.append(gates.H, 0)
    circuit.append(gates.RX, 1, [1 / sympy.Symbol("a")])
    sim = tnvm.Simulator(2, device)
    with pytest.raises(ValueError, match="undefined"):
        sim.run(circuit, [0.0])
    assert_allclose(sim.state(), [1, 0, 0, 0])


def test_pickling(device):
    sim = tnvm.Simulator(3, device, seed=3)
    sim.apply(gates.H, 1)
    twin = pickle.loads(pickle.dumps(sim))
    assert twin.sample(100) == sim.sample(100)


def test_final_measurements_cost_one_simulation(monkeypatch):
    from tnvm.devices.cpu import CpuState

    circuit = tnvm.Circuit(3, dits=3)
    for wire in range(3):
        circuit.append(gates.H, wire)
        circuit.measure(wire, wire)
    calls, evolve = [], CpuState.evolve
    monkeypatch.setattr(CpuState, "evolve", lambda *given: calls.append(evolve(*given)))
    assert tnvm.Simulator(3, seed=0).counts(circuit, 10**6).total() == 10**6
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda sim: sim.apply(gates.X, 1), "radices"),
        (lambda sim: sim.apply(gates.X, 0, controls=0), "repeat"),
        (lambda sim: sim.apply(gates.RX, 0), "parameters"),
        (lambda sim: sim.apply(gates.X, 0, controls=1, levels=3), "out of range"),
        (lambda sim: sim.reset([1, 0]), "shape"),
        (lambda sim: sim.reset(np.ones(6)), "norm"),
        (lambda sim: sim.run(tnvm.Circuit(2)), "radices"),
        (lambda sim: sim.sample(-1), "shots"),
        (lambda sim: sim.expectation({"ZZ": 1}), "radix 3"),
        (lambda sim: sim.expectation({"ZI": 1j}), "real"),
        (lambda sim: sim.expectation(np.triu(np.ones((6, 6)))), "Hermitian"),
    ],
)
def test_refusals(action, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        action(tnvm.Simulator([2, 3]))
