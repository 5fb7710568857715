"""`bounds`, `penalty` and `up_to`."""

import itertools
import pickle

import numpy as np
import oracle
import pytest
import sympy
from numpy.testing import assert_allclose
from oracle import circuit_of
from scipy.linalg import expm
from scipy.optimize import minimize

import tnvm
from tnvm import Status, gates, instantiate
from tnvm.templates import blocks

METHODS = ["auto", "lbfgs", "sweep"]
CX, CCX, ISWAP = (oracle.matrix(gate) for gate in (gates.CX, gates.CCX, gates.ISWAP))
g, t = sympy.symbols("g t")


def fitted(circuit, target, seed=0, **options):
    result = instantiate(circuit, target, seed=seed, **options)
    value = np.exp(1j * result.phase) * result.correction @ oracle.unitary(circuit, result.params)
    assert result.success
    assert "up_to" in options or np.array_equal(result.correction, np.eye(len(value)))
    assert_allclose(value[:, 0] if np.ndim(target) == 1 else value, target, atol=2e-5)
    return result


def with_angles(*angles, gate=gates.RZZ):
    circuit = blocks(2, 0)
    for angle in angles:
        circuit += circuit_of(2, (gate, (0, 1), [angle])) + blocks(2, 0)
    return circuit


def on_other_wires(matrix, radices, order):
    return matrix.reshape(*radices, -1).transpose(*order, len(order)).reshape(matrix.shape)


# Bounds


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("bounds", [(0, 2), (0, 2 * np.pi), (0, None), (None, 2), (-50, 50)])
def test_results_lie_within_their_bounds(bounds, method, rng):
    circuit, seen = blocks(2, 2), []
    target = oracle.unitary(circuit, rng.uniform(0, 2, circuit.num_params))
    options = {"bounds": bounds, "method": method, "callback": lambda r: seen.append(r.params)}
    points = np.array([fitted(circuit, target, **options).params, *seen])
    assert seen and np.array_equal(points, points.clip(*bounds))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("is_state", [False, True])
def test_the_best_point_on_the_boundary_is_scipys(method, is_state, rng):
    circuit, target = blocks(2, 1, local=gates.RY), oracle.haar(4, rng)
    target, bounds = target[:, 0] if is_state else target, [(0.1, 0.5)] * 4
    result = instantiate(circuit, target, 16, 0, bounds=bounds, method=method)
    columns = 0 if is_state else slice(None)
    best = min(
        minimize(
            lambda x: oracle.cost(target, oracle.unitary(circuit, x)[:, columns]), x0, bounds=bounds
        ).fun
        for x0 in rng.uniform(0.1, 0.5, (6, 4))
    )
    assert result.cost == pytest.approx(best, abs=1e-6)
    assert {0.1, 0.5} & set(result.params)


def test_a_bounded_angle_is_not_merged_with_its_neighbour():
    circuit = circuit_of(1, (gates.RZ, 0), (gates.RZ, 0))
    result = fitted(circuit, gates.RZ.matrix(2.0), bounds={0: (0, 0.1)}, starts=1, method="lm")
    assert 0 <= result.params[0] <= 0.1


def test_bounds_by_name_index_and_symbol_in_physical_units():
    circuit = with_angles(2e9 * t)
    for key in "t", t, 6, np.int64(6), circuit.parameters[6]:
        time = fitted(circuit, CX, bounds={key: (0, 1e-9)}).params[6]
        assert time == pytest.approx(np.pi / 4e9, rel=1e-5, abs=0)
    assert not instantiate(circuit, CX, bounds={"t": (0, 0.7e-9)}, seed=0).success
    x = fitted(with_angles(g * t), CX, bounds={"g": (1e7, 1e8), "t": (0, 2e-8)}).params
    assert x[6] * x[7] == pytest.approx(np.pi / 2, rel=1e-5)


@pytest.mark.parametrize("gate", [gates.CRX, gates.CP, gates.RZZ, gates.PHASED_XZ.kron(gates.I)])
@pytest.mark.parametrize("width", [1, 2, 4])
def test_only_whole_periods_are_wrapped(gate, width, rng):
    circuit, bounds = circuit_of(2, (gate, (0, 1))), (10, 10 + width * np.pi)
    for seed in range(8):
        target = oracle.unitary(circuit, rng.uniform(*bounds, circuit.num_params))
        x = fitted(circuit, target, seed, bounds=bounds).params
        assert np.array_equal(x, x.clip(*bounds))


@pytest.mark.parametrize("method", METHODS)
def test_equal_bounds_fix_a_parameter(method):
    bounds = [None] * 13
    bounds[6] = np.pi / 2, np.pi / 2
    assert fitted(with_angles(None), CX, bounds=bounds, method=method).params[6] == np.pi / 2


def test_bounds_too_far_out_for_double_precision_are_a_miss():
    result = instantiate(circuit_of(1, (gates.RZ, 0)), gates.T, bounds=(1e15, 2e15), seed=0)
    assert not result.success and 1e15 <= result.params[0] <= 2e15
    reached = oracle.matrix(gates.RZ, result.params)
    assert result.cost == pytest.approx(oracle.cost(oracle.matrix(gates.T), reached))


def test_small_rotations_within_bounds():
    target = expm(1e-5j * oracle.pauli_matrix({"XX": 1, "YY": 0.7, "ZZ": 0.3}))
    x = fitted(with_angles(*"abc"), target, bounds=dict.fromkeys("abc", (0, 0.1)), tol=1e-22).params
    assert np.all((x[[6, 13, 20]] >= 0) & (x[[6, 13, 20]] <= 0.1))


def test_the_terms_of_one_fit_do_not_reach_the_next(rng):
    circuit, target = blocks(2, 2), oracle.haar(4, rng)
    for method in "lm", "lbfgs", "sweep":
        before = instantiate(circuit, target, 5, 0, method=method)
        for terms in {"bounds": (0, 1)}, {"up_to": "diagonal"}, {"penalty": {0: 1}, "tol": 0.5}:
            instantiate(circuit, target, 5, 0, method=method, **terms)
            after = instantiate(circuit, target, 5, 0, method=method)
            assert np.array_equal(after.params, before.params)


# Penalties


@pytest.mark.parametrize("seed", range(10))
def test_the_shortest_interaction_that_gives_cx(seed):
    result = fitted(with_angles("a", "b"), CX, seed, penalty={"a": 1, "b": 1})
    assert np.abs(result.params[[6, 13]]).sum() == pytest.approx(np.pi / 2, rel=0.01)
    assert (result.starts, result.status) == (256, Status.CONVERGED)


@pytest.mark.parametrize("method", METHODS)
def test_the_cheaper_interaction_does_it_all(method):
    weights = np.zeros(20)
    weights[[6, 13]] = 3, 1
    x = fitted(with_angles("a", "b"), CX, penalty=weights, starts=16, method=method).params
    assert (x[6], abs(x[13])) == (0, pytest.approx(np.pi / 2, rel=1e-4))
    bounds = {"b": (0, 1)}
    x = fitted(with_angles("a", "b"), CX, penalty=weights, starts=32, bounds=bounds).params
    assert (abs(x[6]), x[13]) == pytest.approx((np.pi / 2 - 1, 1), rel=0.01)


def test_penalties_weigh_parameters_in_their_own_units():
    circuit = with_angles(1e9 * t, 3e9 * g)
    x = fitted(circuit, CX, penalty={"t": 1e-20, "g": 1e-20}, starts=16).params
    assert (x[6], abs(x[13])) == (0, pytest.approx(np.pi / 6e9, rel=1e-4, abs=0))


def test_three_interactions_add_up_to_the_canonical_angles():
    target = expm(0.1j * oracle.pauli_matrix({"XX": 1, "YY": 0.7, "ZZ": 0.3}))
    options = {"penalty": dict.fromkeys("abc", 1), "starts": 80}
    one, two = (fitted(with_angles(*"abc"), target, threads=n, **options) for n in (1, 2))
    assert np.abs(one.params[[6, 13, 20]]).sum() == pytest.approx(0.4, rel=1e-3)
    assert np.array_equal(one.params, two.params)


@pytest.mark.parametrize("tol", [1e-6, 1e-4, 1e-2])
def test_a_loose_tolerance_buys_a_shorter_interaction(tol):
    result = instantiate(with_angles("a"), CX, 8, 0, tol, penalty={"a": 1})
    assert result.success
    saved = np.pi / 2 - abs(result.params[6])
    assert saved == pytest.approx(2 * np.arccos(1 - tol), rel=0.06)


def test_a_penalty_never_buys_a_miss():
    circuit, options = with_angles("a"), {"penalty": {"a": 1e9}, "seed": 0}
    assert fitted(circuit, CX, **options).cost <= 1e-12
    result = instantiate(circuit, gates.SWAP, **options)
    assert (result.success, result.cost) == (False, pytest.approx(0.5))
    endless = instantiate(circuit, CX, 10**12, timeout=0.05, **options)
    assert endless.success == (endless.cost <= 1e-12) and endless.starts < 10**12


# Freer targets


@pytest.mark.parametrize("method", METHODS)
def test_toffoli_up_to_a_diagonal_takes_three_cx(method):
    circuit = blocks(3, 3, [(1, 2), (0, 2), (1, 2)])
    for seed in range(10):
        correction = fitted(circuit, CCX, seed, up_to="diagonal", method=method).correction
        assert_allclose(np.abs(correction), np.eye(8), atol=1e-12)
    assert not instantiate(circuit, CCX, seed=0).success


@pytest.mark.parametrize("method", METHODS)
def test_iswap_up_to_a_permutation_takes_one_cx(method):
    for seed in range(10):
        result = fitted(blocks(2, 1), ISWAP, seed, up_to="permutation", method=method)
        assert np.array_equal(result.correction, oracle.matrix(gates.SWAP))
    assert not instantiate(blocks(2, 1), ISWAP, seed=0).success


@pytest.mark.parametrize("radices", [(2, 2, 2), (2, 3, 2), (3, 2, 3), (2, 2, 2, 2)])
@pytest.mark.parametrize("columns", [slice(None), 0])
def test_every_order_of_equal_wires(radices, columns, rng):
    circuit = blocks(radices, len(radices) - 1)
    x = oracle.angles(circuit, rng)
    for order in itertools.permutations(range(len(radices))):
        target = on_other_wires(oracle.unitary(circuit, x), radices, order)[:, columns]
        result = instantiate(circuit, target, x0=x + 1e-3, starts=1, up_to="permutation")
        assert result.success == (tuple(radices[wire] for wire in order) == radices)
        if result.success:
            fitted(circuit, target, x0=x + 1e-3, starts=1, up_to="permutation")


@pytest.mark.parametrize("radices", [(2, 3), (2,) * 3, (2,) * 6])
@pytest.mark.parametrize("columns", [slice(None), 0])
def test_any_phases_may_follow(radices, columns, rng):
    circuit = blocks(radices, 2)
    value = oracle.unitary(circuit, oracle.angles(circuit, rng))
    target = np.exp(1j * rng.uniform(0, 7, (len(value), 1))) * value
    fitted(circuit, target[:, columns], up_to="diagonal", tol=1e-22)


def test_the_cost_up_to_a_diagonal_is_the_least(rng):
    circuit, target = blocks(2, 0), oracle.haar(4, rng)
    one, two = (instantiate(circuit, target, 70, 0, threads=n, up_to="diagonal") for n in (1, 2))
    rows = (oracle.unitary(circuit, one.params) * target.conj()).sum(axis=1)
    assert one.cost == pytest.approx(1 - np.abs(rows).sum() / 4)
    assert np.array_equal(pickle.loads(pickle.dumps(two)).correction, one.correction)


def test_all_three_together_in_many_problems():
    options = {
        "up_to": "permutation",
        "penalty": {"a": 1},
        "bounds": {"a": (0, None)},
        "starts": 16,
    }
    (result,) = tnvm.instantiate_many([(with_angles("a"), ISWAP)], seed=0, **options)
    assert result.success and result.params[6] == pytest.approx(np.pi / 2, rel=1e-4)
    assert np.array_equal(instantiate(blocks(2, 1), CX).correction, np.eye(4))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (1, 0)}, "1.0 is above 0.0"),
        ({"bounds": (0, 1, 2)}, "pair"),
        ({"bounds": 1}, "pair"),
        ({"bounds": "ab"}, "pair"),
        ({"bounds": (0, np.nan)}, "NaN"),
        ({"bounds": (np.inf, None)}, "finite"),
        ({"bounds": [(0, 1)] * 3}, "3 items, and there are 13"),
        ({"bounds": []}, "0 items"),
        ({"bounds": {"b": (0, 1)}}, "no parameter 'b'"),
        ({"bounds": {13: (0, 1)}}, "no parameter 13"),
        ({"bounds": {"a": (0, 1), 6: (0, 2)}}, "same parameter"),
        ({"bounds": {"a": 1}}, "pair"),
        ({"bounds": (0, 1), "x0": np.full(13, 2)}, r"x0\[0\] is outside"),
        ({"penalty": 1}, "13 free parameters"),
        ({"penalty": {"a": -1}}, "at least 0"),
        ({"penalty": {"a": np.inf}}, "finite"),
        ({"penalty": {True: 1}}, "integer"),
        ({"up_to": "local"}, "'diagonal'"),
        ({"up_to": None}, "'diagonal'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        instantiate(with_angles("a"), CX, **options)


def test_what_no_freedom_serves():
    with pytest.raises(ValueError, match="5,040"):
        instantiate(blocks(8, 1), np.eye(256), up_to="permutation")
    circuit = blocks(2, 1)
    circuit.measure(0)
    with pytest.raises(ValueError, match="one branch"):
        instantiate(circuit, CX, up_to="diagonal")
