"""A default fit finds what its template can reach: at any scale, and near degenerate targets."""

import numpy as np
import oracle
import pytest
import sympy
from oracle import circuit_of
from scipy.linalg import expm

import tnvm
from bench.planted import FAMILIES, distance, planted
from tnvm import Gate, Status, gates, instantiate
from tnvm.compiler.fragments import FRAME, Scheme
from tnvm.expr import native
from tnvm.fit import scales
from tnvm.fit.multistart import driver, restarts
from tnvm.fit.solvers import kinds
from tnvm.linking import linked
from tnvm.runtime import clock
from tnvm.templates import blocks

a, b, g, t = sympy.symbols("a b g t")
H, CX, SWAP = (oracle.matrix(gate) for gate in (gates.H, gates.CX, gates.SWAP))
TURN = sympy.Matrix([[sympy.cos(t), -sympy.sin(t)], [sympy.sin(t), sympy.cos(t)]])
K = oracle.pauli_matrix({"XX": 1, "YY": 0.7, "ZZ": 0.3})


def assert_solved(circuit, target, seeds=range(10), tol=1e-12, **options):
    for seed in seeds:
        result = instantiate(circuit, target, seed=seed, tol=tol, **options)
        value = oracle.unitary(circuit, result.params)
        assert result.success and result.explanation == ""
        assert distance(target, value[:, 0] if target.ndim == 1 else value) <= 1.01 * tol


def around(gate, params):
    return blocks(2, 1, entangler=circuit_of(2, (gate, (0, 1), params)))


@pytest.mark.parametrize(
    "steps", [[(gates.U3, 0, [a, b, -b]), (gates.RZ, 0)], [(gates.RZ, 0), (gates.U3, 0, [a, b, a])]]
)
def test_a_parameter_used_twice_in_a_gate(steps):
    assert_solved(circuit_of(1, *steps), H, method="lm")


@pytest.mark.parametrize("method", ["auto", "lm", "lbfgs", "sweep"])
def test_a_weak_parameter_before_a_strong_one(method):
    weak = Gate.from_qgl("Weak(t) { [[1,0],[0,e^(i*0.0001*t)]] }")
    assert_solved(circuit_of(1, (weak, 0), (gates.U3, 0)), H, method=method)


@pytest.mark.parametrize(
    ("between", "values"),
    [
        (Gate.from_sympy(TURN.subs(t, 1e-9 * t), [t]), [1e9]),
        (Gate.from_sympy(TURN.subs(t, abs(t - 9) + t - 9), [t]), [9.4]),
        (gates.RY.bind(2e-8), []),
    ],
    ids=["weak", "idle near zero", "nearly the identity"],
)
def test_a_gate_that_only_seems_to_commute_frees_no_angle(between, values):
    circuit = circuit_of(1, (gates.RZ, 0), (between, 0, values), (gates.RZ, 0))
    target = oracle.unitary(circuit, [1.0, 2.0])
    assert_solved(circuit, target, tol=1e-22, x0=[1.2, 1.7], starts=1, method="lm")
    assert linked(circuit._graph(), Scheme(FRAME, (2,), 2)).code.num_rows == 2


@pytest.mark.parametrize("tol", [1e-12, 1e-22])
@pytest.mark.parametrize("before", [np.eye(4), SWAP], ids=["identity", "swap"])
@pytest.mark.parametrize("exponent", range(1, 10))
def test_small_rotations(exponent, before, tol):
    assert_solved(blocks(2, 3), before @ expm(1j * 10.0**-exponent * K), tol=tol)


def test_small_rotations_with_parameters_to_spare_and_as_states():
    turn = expm(1e-6j * K)
    assert_solved(blocks(2, 6), turn, tol=1e-22)
    assert_solved(blocks(2, 1), turn[:, 0], tol=1e-22)
    assert_solved(blocks(2, 3), turn, tol=1e-22, threads=2)


@pytest.mark.parametrize("qubits", [4, 7])
def test_a_trotter_step(qubits, rng):
    step = tnvm.Circuit(qubits)
    for wire in range(qubits - 1):
        step.append(gates.RZZ, (wire, wire + 1), [1e-4 * rng.normal()])
        step.append(gates.RX, wire, [1e-4 * rng.normal()])
    template = blocks(qubits, qubits - 1, entangler=gates.RZZ)
    assert_solved(template, oracle.unitary(step, []), range(2), tol=1e-20)


@pytest.mark.parametrize("scale", [0.003, *10.0 ** np.arange(-9, 10)])
def test_a_parameter_in_any_units(scale):
    assert_solved(around(gates.RZZ, [scale * t]), CX)


@pytest.mark.parametrize("method", ["auto", "lbfgs", "sweep"])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
@pytest.mark.parametrize("angle", [t, g * t, t**2, sympy.sqrt(t), 1 / t, g / t], ids=str)
def test_units_are_found_in_any_expression(angle, scale, method):
    assert_solved(around(gates.RZZ, [scale * angle]), CX, range(3), method=method)


def test_a_fixed_coupling_sets_the_units_of_a_time():
    pulse = Gate.from_sympy(sympy.diag(1, 1, 1, sympy.exp(sympy.I * g * t)), [g, t])
    for circuit in around(pulse, [3e8, None]), around(pulse.bind(3e8, None), None):
        assert_solved(circuit, CX)
        first = instantiate(circuit, CX, seed=0)
        again = instantiate(circuit, CX, x0=first.params, starts=1)
        assert (again.iterations, again.params.tolist()) == (0, first.params.tolist())


@pytest.mark.parametrize("scale", [1e-9, 1, 1e3, 1e9])
@pytest.mark.parametrize("line", [1 / (1 + t**2), sympy.exp(-(t**2))], ids=str)
def test_a_narrow_resonance_is_found_from_its_bounds_or_x0(line, scale):
    angle = sympy.pi * line.subs(t, (g - 5 * scale) / (0.01 * scale))
    circuit, target = circuit_of(1, (gates.RX, 0, [angle])), gates.RX.matrix(2)
    assert_solved(circuit, target, range(3), bounds=(4.9 * scale, 5.1 * scale))
    assert_solved(circuit, target, [0], x0=[4.99 * scale], starts=1)


def test_couplings_of_one_size_are_probed_once(monkeypatch):
    probes, probed = [], scales._probed
    monkeypatch.setattr(scales, "_probed", lambda *given: probes.append(1) or probed(*given))
    steps = [(gates.RX, 0, [(1.1 + k / 300) * g * t]) for k in range(200)]
    assert_solved(circuit_of(1, *steps), gates.RX.matrix(1), [0])
    assert 0 < len(probes) <= 4


def test_the_choice_for_one_structure_is_not_kept_for_another(rng):
    free, shared = blocks(4, 3), blocks(4, 2)
    for wire in range(3):
        shared.append(gates.RX, wire, [f"a{wire}"])
        shared.append(gates.RY, wire + 1, [f"a{wire}"])
    shared.append(gates.U3, 0)
    inputs = np.array([oracle.random_state(16, rng) for _ in range(101)]).T
    target = tnvm.StateMap(inputs, inputs)
    assert free.num_params == shared.num_params
    assert [instantiate(c, target, 1).method for c in (free, shared)] == ["sweep", "lbfgs"]


def test_units_in_a_circuit_with_branches():
    circuit = tnvm.Circuit(2)
    circuit.initialize(1)
    circuit.append(gates.RX, 0, [1e-8 * t])
    circuit.discard(1)
    result = instantiate(circuit, gates.RX.matrix(1.0), seed=0, tol=1e-22)
    assert result.success and np.cos(1e-8 * result.params[0] - 1) == pytest.approx(1)


def test_other_coefficients_compile_nothing():
    def fit(coupling):
        return instantiate(around(gates.RZZ, [coupling * g * t]), CX, seed=0, starts=6)

    fit(0.37)
    instantiate(blocks(2, 3), expm(1e-4j * K), seed=0)  # the kernels for double precision
    compiled = len(native._loaded)
    assert all(fit(coupling).success for coupling in np.geomspace(1e-6, 1e6, 50))
    assert len(native._loaded) == compiled


@pytest.mark.parametrize("family", FAMILIES)
def test_planted_targets(family):
    """Those with many parameters can have many local minima, so they start near the solution."""
    for number in range(25):
        circuit, x, target = planted(family, number)
        x0 = None if len(x) <= 16 else x * (1 + 0.01 * np.cos(np.arange(len(x))))
        assert_solved(circuit, target, [number], [1e-12, 1e-22][number % 2], x0=x0)


def test_a_general_gate_behind_a_control_needs_a_phase():
    target = gates.CRZ.matrix(1)
    result = instantiate(circuit_of(2, (gates.unitary([2]).controlled(), (0, 1))), target, seed=0)
    assert not result.success
    phase = Gate.from_qgl("Phase(a) { e^(i*a) * [[1, 0], [0, 1]] }")
    for gate in gates.CU, (phase @ gates.unitary([2])).controlled():
        assert_solved(circuit_of(2, (gate, (0, 1))), target)


@pytest.mark.parametrize(
    ("gate", "params"),
    [
        (gates.RY.controlled([3], [[0, 2]]), None),
        (gates.U3.controlled([3], [[0, 2]]), None),
        (gates.RXX.power(3), None),
        (gates.RX.kron(gates.RY), ["a", "a"]),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_sweeps_take_a_parameter_that_one_gate_uses_twice(gate, params, rng):
    alone = circuit_of(gate.radices, (gate, (0, 1), params))
    for circuit in alone, blocks(gate.radices, 1, entangler=alone):
        target = oracle.unitary(circuit, oracle.angles(circuit, rng))
        assert_solved(circuit, target, method="sweep")


@pytest.mark.parametrize("threads", [1, 2])
def test_auto_tries_another_method_before_it_gives_up(threads, monkeypatch):
    monkeypatch.setattr(kinds.UnitaryLM, "least_gain", 100.0)  # it gives up every start
    monkeypatch.setattr(driver, "_POLISH_GAIN", 100.0)
    circuit, target, options = blocks(2, 0), np.kron(H, H), {"seed": 0, "threads": threads}
    result = instantiate(circuit, target, **options)
    assert (result.success, result.method, result.starts) == (True, "lbfgs", 249)
    assert instantiate(circuit, target, method="lm", **options).starts == 256


@pytest.mark.parametrize("has_room", [True, False])
def test_auto_sweeps_a_wide_and_shallow_state(has_room, rng, monkeypatch):
    if not has_room:
        monkeypatch.setattr(
            "tnvm.fit.multistart.refinement.workspace_after_sweeps", lambda goal: None
        )
    circuit = blocks(10, 9)
    target = circuit.state(oracle.angles(circuit, rng))
    result = instantiate(circuit, target, seed=0)
    value = oracle.applied(circuit, result.params, np.eye(1024, 1, dtype=complex))[:, 0]
    assert (result.success, result.method) == (True, "sweep")
    assert distance(target, value) <= 1.01e-12
    assert instantiate(blocks(10, 90), target, timeout=0).method == "lbfgs"


def test_descents_in_double_precision_give_the_same_on_any_threads():
    circuit, target = blocks(2, 2), expm(1e-4j * K)  # out of reach, but only just
    first, *others = [instantiate(circuit, target, 100, 0, threads=n) for n in (1, 2, 3)]
    assert first.starts == 100 > restarts.FIRST_PACKED
    assert first.cost == pytest.approx(0.3e-4**2 / 2, rel=1e-3, abs=0)
    for other in others:
        assert np.array_equal(other.params, first.params)
        np.testing.assert_equal(other.history, first.history)


@pytest.mark.parametrize("decimals", [3, 4])
def test_targets_rounded_to_a_few_decimals(decimals, rng):
    for target in [oracle.haar(8, rng) for _ in range(10)] + [np.fft.ifft(np.eye(8), norm="ortho")]:
        left, _, right = np.linalg.svd(target.round(decimals))
        result = instantiate(blocks(3, 16), target.round(decimals), seed=0)
        assert distance(left @ right, result.circuit.unitary()) <= 1.01e-12
        assert instantiate(blocks(3, 4), target[:, 0].round(decimals), seed=0).success
        np.testing.assert_allclose(Gate.from_matrix(target.round(decimals)).matrix(), left @ right)


def test_the_limit_on_rounding_grows_with_the_dimension():
    uniform = np.full(512, 512**-0.5).round(3)
    assert instantiate(blocks(9, 0), uniform, seed=0).success
    with pytest.raises(ValueError, match="norm 1"):
        instantiate(blocks(1, 0), [np.linalg.norm(uniform), 0])


def test_a_gate_on_other_radices_is_refused():
    circuit, target = blocks([2, 3], 6), gates.X.controlled([3])
    with pytest.raises(tnvm.TnvmError, match=r"\(3, 2\).*\(2, 3\)"):
        instantiate(circuit, target)
    assert instantiate(circuit, Gate.from_matrix(target.matrix(), [6]), seed=0).success
    assert instantiate(circuit_of([4], (gates.unitary([4]), 0)), gates.CX, seed=0).success
    with pytest.raises(tnvm.TnvmError, match=r"\(4, 2\).*\(2, 4\)"):
        instantiate(blocks([2, 4], 1), gates.X.controlled([4]))


@pytest.mark.parametrize("method", ["auto", "lm"])
def test_a_timeout_ends_a_deep_fit_within_its_first_start(method, rng):
    circuit, target = blocks(6, 400), oracle.haar(64, rng)
    result = instantiate(circuit, target, timeout=0.1, method=method, seed=0)
    assert (result.status, result.starts) == (Status.TIMED_OUT, 1)
    assert "still falling" in result.explanation  # so it did not run to its end first
    assert result.cost == pytest.approx(oracle.cost(target, circuit.unitary(result.params)))


def test_the_clock_of_timeouts_stands_while_code_compiles(monkeypatch):
    moment = [100.0]
    monkeypatch.setattr(clock, "_state", (0.0, np.inf))
    monkeypatch.setattr(clock.time, "monotonic", lambda: moment[0])
    with clock.stopped():
        moment[0] += 5
        assert clock.now() == 100
    moment[0] += 1
    assert clock.now() == 101


@pytest.mark.parametrize(
    ("circuit", "target", "options", "said", "unsaid"),
    [
        (blocks(2, 2), SWAP, {}, ["14 of the 15 needed", "about the same cost"], "falling"),
        (blocks(2, 0), CX, {"up_to": "diagonal"}, ["6 of the 12 needed"], "at most"),
        (blocks(3, 1), np.eye(8)[[0, 7]].sum(0) / 2**0.5, {}, ["of the 14 needed"], "falling"),
        (blocks(3, 9), oracle.haar(8, 1), {}, ["45 of the 63", "many different"], "same cost"),
        (blocks(8, 30), np.eye(256), {"timeout": 0}, ["at most 204 of", "more time"], "same"),
        (blocks(3, 14), oracle.haar(8, 1), {"timeout": 0, "tol": 0}, ["raise tol"], "few"),
        (blocks(2, 3), SWAP, {"bounds": (0, 0.1)}, ["at a bound"], "too few"),
        (
            blocks(2, 0),
            np.kron(oracle.haar(2, 2), oracle.haar(2, 1)).round(3),
            {},
            ["round"],
            "few",
        ),
        (blocks(3, 0), blocks(3, 0).state(np.arange(1, 10)).round(4), {}, ["round"], "few"),
        (circuit_of(1, (gates.RX, 0)), gates.T, {"x0": [0], "starts": 1}, ["few starts"], "fall"),
        (circuit_of(1, (gates.RX, 0, [1e-9 / t])), H, {}, ["1 of the 3"], "falling"),
        (circuit_of(1, (gates.X, 0)), H, {}, ["no free parameters"], "starts"),
    ],
)
def test_a_miss_explains_itself(circuit, target, options, said, unsaid):
    result = instantiate(circuit, target, seed=0, **options)
    assert not result.success and result.explanation in repr(result)
    assert all(words in result.explanation for words in said), result.explanation
    assert unsaid not in result.explanation


def test_a_miss_says_when_costs_were_still_falling(rng, monkeypatch):
    monkeypatch.setattr(kinds.LimitedMemoryBFGS, "max_steps", 5)
    result = instantiate(blocks(3, 16), oracle.haar(8, rng), 2, seed=0, method="lbfgs")
    assert result.explanation.startswith("The cost was still falling")
