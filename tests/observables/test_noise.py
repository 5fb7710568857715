"""Channels, density matrices, their gradients, fits through them, and shots."""

import pickle

import numpy as np
import oracle
import pennylane as qml
import pytest
import sympy
from numpy.testing import assert_allclose
from scipy.stats import chisquare

import tnvm
from tnvm import Channel, Circuit, Expectation, Observable, Simulator, channels, gates
from tnvm.devices import mixed
from tnvm.sim import batches

DAMPING = "Damp(p) { [[[1, 0], [0, sqrt(1-p)]], [[0, sqrt(p)], [0, 0]]] }"
ONE_QUBIT = {
    channels.amplitude_damping: qml.AmplitudeDamping,
    channels.phase_damping: qml.PhaseDamping,
    channels.bit_flip: qml.BitFlip,
    channels.phase_flip: qml.PhaseFlip,
}


def noisy(width, layers, p=0.02):
    """With a channel after every gate."""
    circuit, kinds = Circuit(width), [channels.depolarizing(), *ONE_QUBIT]
    for layer in range(layers):
        for wire in range(width):
            circuit.append(gates.U3, wire)
            circuit.append(kinds[(layer + wire) % 5], wire, [p])
        for wire in range(width - 1):
            circuit.append(gates.CX, (wire, wire + 1))
            circuit.append(channels.depolarizing([2, 2]), (wire, wire + 1), [p])
    return circuit


def rho_of(circuit, x):
    return sum(oracle.density(circuit, x).values())


def check_energy(circuit, x, rng, step=1e-6):
    matrices = [oracle.hermitian(int(np.prod(circuit.radices)), rng) for _ in range(2)]
    f, direction = Expectation(circuit, matrices), rng.normal(size=len(x))
    at, before, after = (rho_of(circuit, x + k * step * direction) for k in (0, -1, 1))
    assert_allclose(circuit.density_matrix(x), at, atol=1e-13)
    values, jacobian = f.value_and_grad(x)
    assert_allclose([f.value(x), values], [[np.vdot(m, at).real for m in matrices]] * 2, atol=1e-11)
    slopes = [np.vdot(m, after - before).real / (2 * step) for m in matrices]
    assert_allclose(jacobian @ direction, slopes, atol=1e-6)
    return f


@pytest.mark.parametrize("channel", ONE_QUBIT, ids=lambda channel: channel.name)
def test_the_channels_are_pennylanes(channel):
    assert_allclose(channel().kraus(0.3), ONE_QUBIT[channel](0.3, 0).kraus_matrices(), atol=1e-6)


@pytest.mark.parametrize("radices", [(2,), (3,), (2, 2), (2, 3), (2, 2, 2)], ids=str)
def test_depolarizing_and_its_slope_at_zero(radices, rng):
    circuit, dim = oracle.random_circuit(rng, radices, 6), int(np.prod(radices))
    pure = circuit.density_matrix(x := oracle.angles(circuit, rng))
    circuit.append(channels.depolarizing(radices), range(len(radices)))
    assert_allclose(
        circuit.density_matrix([*x, 0.3]), 0.7 * pure + 0.3 * np.eye(dim) / dim, atol=1e-14
    )
    matrix = oracle.hermitian(dim, rng)
    for p in (0, 1):
        slope = Expectation(circuit, matrix).value_and_grad([*x, p])[1][-1]
        assert slope == pytest.approx(np.vdot(matrix, np.eye(dim) / dim - pure).real)


@pytest.mark.parametrize("width", [1, 2, 4, 6, 8])
@pytest.mark.parametrize("p", [0.02, "p", None])
def test_energies_and_gradients(width, p, rng):
    circuit = noisy(width, 1 + (width < 8), p)
    check_energy(circuit, rng.uniform(0.05, 0.6, circuit.num_params), rng)


def test_stages_are_run_again_where_memory_is_short(monkeypatch, rng):
    monkeypatch.setattr(mixed, "_KEPT_BYTES", 1 << 17)
    circuit = noisy(6, 6)
    check_energy(circuit, oracle.angles(circuit, rng), rng)


@pytest.mark.parametrize("seed", range(40))
def test_random_dynamic_circuits(seed):
    circuit = oracle.random_dynamic_circuit(rng := np.random.default_rng(seed))
    circuit += circuit
    check_energy(circuit, oracle.angles(circuit, rng), rng)


def test_few_branches_on_many_wires_make_no_density_matrix(rng):
    circuit = tnvm.templates.layers(16, 2, local=gates.RY)
    x, probability = oracle.angles(circuit, rng), 0.2
    pure = Expectation(circuit, "Z" * 16).value_and_grad(x)
    circuit.append(channels.bit_flip, 3, [probability])
    for found, expected in zip(Expectation(circuit, "Z" * 16).value_and_grad(x), pure, strict=True):
        assert_allclose(found, (1 - 2 * probability) * expected, atol=1e-13)


def test_a_hundred_rounds_of_teleportation():
    circuit = Circuit(3, dits=200)
    circuit.append(gates.RY, 0)
    for turn in range(100):
        a, b, c = (0, 1, 2)[:: 1 - 2 * (turn % 2)]
        for gate, wires in (gates.H, b), (gates.CX, (b, c)), (gates.CX, (a, b)), (gates.H, a):
            circuit.append(gate, wires)
        for dit, (wire, gate) in enumerate([(b, gates.X), (a, gates.Z)], 2 * turn):
            circuit.measure(wire, dit)
            circuit.append(gate, c, when={dit: 1})
            circuit.reset(wire)
    value, gradient = Expectation(circuit, "XII").value_and_grad([0.4])
    assert (value, *gradient) == pytest.approx((np.sin(0.4), np.cos(0.4)))


def test_ended_wires_are_traced_out(rng):
    circuit = noisy(3, 2)
    whole = rho_of(circuit, x := oracle.angles(circuit, rng))
    circuit.discard(1)
    expected = np.einsum("abcdbf->acdf", whole.reshape([2] * 6)).reshape(4, 4)
    assert_allclose(circuit.density_matrix([x, x]), [expected] * 2, atol=1e-14)
    for observable in "XY", Observable([(1, "YX", (2, 0))]):
        mean = np.vdot(oracle.pauli_matrix({"XY": 1}), expected).real
        assert Expectation(circuit, observable)(x) == pytest.approx(mean)


def test_the_hessian_and_batches(rng):
    circuit = noisy(2, 2, "p")
    f, points = Expectation(circuit, {"ZX": 1.0}), rng.uniform(0.1, 0.5, (9, circuit.num_params))
    expected = oracle.finite_differences(lambda at: f.value_and_grad(at)[1], points[0])
    assert_allclose(f.hessian(points[0]), expected, atol=1e-7)
    fixed = Expectation(noisy(2, 2), {"ZX": 1.0})
    each = [fixed.value_and_grad(x)[1] for x in points[:, 1:]]
    assert_allclose(fixed.value_and_grad(points[:, 1:])[1], each, atol=1e-14)


@pytest.mark.parametrize(
    "channel", [Channel.from_qgl(DAMPING), channels.depolarizing(), channels.bit_flip]
)
@pytest.mark.parametrize("p", [-0.01, 1.01])
def test_a_probability_outside_its_range_is_an_error_wherever_it_is_used(channel, p):
    circuit = Circuit(1, dits=1)
    circuit.append(gates.H, 0)
    circuit.append(channel, 0)
    circuit.measure(0, 0)
    for use in (
        channel.kraus,
        circuit.kraus,
        circuit.density_matrix,
        Expectation(circuit, "Z").value,
        Expectation(circuit, "Z").value_and_grad,
        lambda x: circuit.append(channel, 0, x),
        lambda x: circuit.bind(x).density_matrix(),
        lambda x: Simulator(1).run(circuit, x),
        lambda x: Simulator(1).counts(circuit, 100, x),
    ):
        with pytest.raises(tnvm.TnvmError, match=r"probability .* \[0, 1\]"):
            use([p])


def test_roots_do_not_excuse_a_channel_that_loses_probability():
    with pytest.raises(tnvm.TnvmError, match="not trace-preserving"):
        Channel.from_qgl(DAMPING.replace("sqrt(p)", "sqrt(p/2)"))


def test_channels_are_saved_and_pickled(tmp_path):
    circuit = noisy(5, 1, "p")
    circuit.append(Channel.from_qgl(DAMPING), 0, [0.1])
    tnvm.save(circuit, tmp_path / "noisy.json")
    assert tnvm.load(tmp_path / "noisy.json") == circuit == pickle.loads(pickle.dumps(circuit))


@pytest.mark.parametrize("kind", ["unitary", "state", "map"])
def test_the_cost_of_a_fit_is_that_of_the_branches(kind, rng):
    circuit, unitary = noisy(2, 2), oracle.haar(4, rng)
    inputs = {"unitary": np.eye(4), "state": np.eye(4, 1), "map": oracle.haar(4, rng)[:, :2]}[kind]
    target = {"unitary": unitary, "state": unitary[:, 0]}.get(
        kind, tnvm.StateMap(inputs, unitary @ inputs)
    )
    f, x = tnvm.Objective(circuit, target), oracle.angles(circuit, rng)
    overlaps = np.einsum("kab,bc,ac->k", circuit.kraus(x), inputs, (unitary @ inputs).conj())
    cost, gradient = f.value_and_grad(x)
    assert f._saved[0].unmixed
    assert cost == pytest.approx(1 - np.linalg.norm(overlaps) / inputs.shape[1])
    assert cost == pytest.approx(np.sum(f.residuals(x) ** 2))
    assert_allclose(gradient, oracle.finite_differences(f.value, x), atol=1e-8)


def test_a_fit_through_forty_channels(rng):
    template, target = noisy(3, 8, 1e-4), oracle.random_state(8, rng)
    result = tnvm.instantiate(template, target, starts=2, seed=0)
    fidelity = np.vdot(target, rho_of(template, result.params) @ target).real
    assert result.cost == pytest.approx(1 - np.sqrt(fidelity), abs=1e-12)
    assert (result.cost < 3e-3, result.correction.shape) == (True, (8, 8))


def test_free_probabilities_are_fitted_within_their_range():
    circuit = oracle.circuit_of(
        1, (gates.X, 0), (channels.bit_flip, 0), (gates.RY, 0), (channels.phase_flip, 0)
    )
    result = tnvm.instantiate(circuit, np.array([0.6, 0.8]), seed=0)
    assert result.success
    assert_allclose(result.circuit.density_matrix(), [[0.36, 0.48], [0.48, 0.64]], atol=1e-5)


def test_a_scaled_probability_and_its_bounds():
    circuit = oracle.circuit_of(1, (gates.U3, 0), (channels.bit_flip, 0, [sympy.Symbol("p") / 2]))
    assert tnvm.instantiate(circuit, gates.H, seed=0).success
    with pytest.raises(tnvm.TnvmError, match=r"must lie in \[0.0, 2.0\] for bit_flip"):
        tnvm.instantiate(circuit, gates.H, bounds={"p": (3, 4)})


@pytest.mark.parametrize("tol", [1e-12, 1e-24])
def test_the_phase_of_a_fit_with_many_branches(tol):
    circuit, target = Circuit(1, dits=1), gates.U3.matrix(1, 2, 3) * np.exp(0.7j)
    circuit.append(gates.U3, 0)
    for _ in range(14):
        circuit.measure(0, 0, when={0: 1})
    result = tnvm.instantiate(circuit, target, seed=0, tol=tol)
    made = np.exp(1j * result.phase) * result.circuit.kraus()[0]
    assert result.success and np.linalg.norm(made - target) < 4 * tol**0.5


def test_a_wide_channel_is_not_doubled():
    circuit = Circuit([128])
    circuit.measure(0)
    assert Expectation(circuit, np.eye(128)).value() == circuit.density_matrix().trace() == 1


def test_a_channel_is_not_called_with_its_probability():
    with pytest.raises(tnvm.TnvmError, match=r"append\(bit_flip, wires, \[p\]\)"):
        channels.bit_flip(0.1)
    with pytest.raises(tnvm.TnvmError, match="call it first"):
        Circuit(1).append(channels.depolarizing, 0)


def assert_drawn_from(counts, probabilities, shots):
    likely = [key for key, p in probabilities.items() if p * shots > 2]
    assert counts.total() == shots and all(probabilities.get(key, 0) > 1e-20 for key in counts)
    seen, expected = ([table[key] for key in likely] for table in (counts, probabilities))
    rest = max(1 - sum(expected), 1 / shots)
    expected = np.array([*expected, rest]) / (sum(expected) + rest) * shots
    assert chisquare([*seen, shots - sum(seen)], expected).pvalue > 1e-5


def measured(circuit):
    whole = Circuit(circuit.radices, dits=[*circuit.dits, *circuit.radices])
    whole.append(circuit, range(len(circuit.radices)))
    for wire in range(len(circuit.radices)):
        whole.measure(wire, len(circuit.dits) + wire)
    return whole


@pytest.mark.parametrize("seed", range(24))
def test_shots_follow_the_density_matrix(seed, monkeypatch):
    rng, shots = np.random.default_rng(seed), (30, 3000, 10**12)[seed % 3]
    monkeypatch.setattr(batches, "_ELEMENTS", 64 if seed % 2 else 1 << 18)
    circuit = noisy(3, 2, 0.1) if seed < 4 else oracle.random_dynamic_circuit(rng)
    if seed >= 4:
        stack = oracle.haar(6, rng)[:, :2].reshape(3, 2, 2)
        circuit.append(Channel.from_matrix(stack), 2, dit=0, when={1: 0})
        circuit.append(channels.depolarizing(), 0, [0.2])
    circuit = measured(circuit)
    x = oracle.angles(circuit, rng)
    probabilities = {dits: rho.trace().real for dits, rho in oracle.density(circuit, x).items()}
    simulator = Simulator(circuit.radices, seed=seed)
    assert_drawn_from(counts := simulator.counts(circuit, shots, x), probabilities, shots)
    assert simulator.probabilities().sum() == pytest.approx(1)
    assert counts == Simulator(circuit.radices, seed=seed).counts(circuit, shots, x)


def test_a_state_where_only_one_branch_is_possible():
    circuit = Circuit(2, dits=1)
    circuit.reset(0)
    circuit.append(gates.X, 0)
    assert circuit.state().tolist() == [0, 0, 1, 0]
    circuit.measure(0, 0, discard=True)
    circuit.append(gates.RY, 1, when={0: 1})
    assert_allclose(circuit.state([[0.6]]), [[np.cos(0.3), np.sin(0.3)]])
    circuit.measure(1)
    with pytest.raises(tnvm.TnvmError, match="a single possible branch"):
        circuit.state([0.6])


def test_measuring_a_wire_of_radix_1000():
    circuit = Circuit([1000], dits=[1000] * 2)
    circuit.append(gates.fourier(1000), 0)
    circuit.measure(0, 0)
    circuit.append(gates.shift(1000), 0)
    circuit.measure(0, 1)
    simulator = Simulator([1000], seed=0)
    outcomes = [*simulator.counts(circuit, 500), simulator.run(circuit)]
    assert len(outcomes) > 300 and all((first + 1) % 1000 == second for first, second in outcomes)


def test_too_large_a_density_matrix_is_refused():
    circuit = noisy(24, 1)
    with pytest.raises(tnvm.ResourceError, match="density matrix"):
        circuit.density_matrix(np.zeros(circuit.num_params))
    with pytest.raises(tnvm.ResourceError, match="density matrix"):
        Expectation(circuit, "Z" * 24)
    with pytest.raises(tnvm.ResourceError, match="a fit of this circuit's channels"):
        tnvm.instantiate(noisy(9, 2), np.eye(512))


DAMPING = "Damp(p) { [[[1, 0], [0, sqrt(1-p)]], [[0, sqrt(p)], [0, 0]]] }"


@pytest.mark.parametrize("p", [-0.2, 1.2])
@pytest.mark.parametrize("name", [*channels.__all__, DAMPING])
def test_a_free_probability_out_of_range_is_refused_everywhere(name, p):
    channel = tnvm.Channel.from_qgl(name) if name == DAMPING else getattr(channels, name)()
    circuit, idle = tnvm.Circuit(2, 1), tnvm.Circuit(2, 1)
    circuit.append(gates.H, 0)
    circuit.append(channel, 0, ["p"])
    idle.append(channel, 0, ["2*p"], when={0: 1})  # no result depends on it
    energy = tnvm.Expectation(circuit, "XI")
    assert np.isfinite(energy.value([[0], [1]])).all()
    for evaluate in [
        *(energy.value, energy.value_and_grad, energy.hessian, lambda x: energy([[0.5], x])),
        *(tnvm.Expectation(circuit, "IZ"), tnvm.Objective(circuit, np.eye(4))),
        *(circuit.density_matrix, circuit.kraus, circuit.bind, idle.density_matrix),
        lambda x: tnvm.Circuit(2, 1).append(circuit, (0, 1), x),
        lambda x: tnvm.Simulator(2).run(idle, x),
        lambda x: tnvm.Simulator(2).counts(circuit, 9, x),
    ]:
        with pytest.raises(tnvm.TnvmError, match="undefined"):
            evaluate([p])
