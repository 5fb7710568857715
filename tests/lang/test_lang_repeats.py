"""Means and samples of loops that measurements end, against closed forms."""

import math

import numpy as np
import pytest
from lang_support import assert_distribution, device_named
from numpy.testing import assert_allclose

import tnvm
from tnvm import gates
from tnvm.lang import (
    RUS,
    QuantumBool,
    QuantumVariable,
    apply,
    control,
    cx,
    h,
    measure,
    q_cond,
    q_fori_loop,
    q_while_loop,
    qjit,
    reset,
    ry,
    x,
)


def tilted(chance, qubit=None):
    qubit = QuantumBool() if qubit is None else qubit
    ry(2 * np.arcsin(np.sqrt(chance)), qubit)
    return qubit


def coin(chance):
    return measure(tilted(chance))


def die(size):
    number = QuantumVariable(size)
    h(number)
    return measure(number)


@RUS
def below(limit, size):
    value = die(size)
    return value < limit, value


def tries(is_done):
    return q_while_loop(
        lambda state: ~state[0], lambda state: (is_done(), state[1] + 1), (False, 0)
    )[1]


@pytest.mark.parametrize("device", ["cpu", "opencl", "lightning"])
def test_a_trial_that_fails_in_many_ways(device):
    @qjit(device=device_named(device))
    def function():
        kept = tilted(0.3)
        value = below(3, 5)
        tilted(0.3, kept)
        return value, kept

    assert_allclose(function.expectation(), [1, 4 * 0.3 * 0.7], atol=1e-12)


@pytest.mark.parametrize("chance", [1e-2, 1e-4, 1e-7])
def test_rare_success(chance):
    def trial():
        value = die(1)
        return coin(chance * (1 + 2 * value)), value

    assert qjit(RUS(trial), max_repeats=10**9).expectation() == pytest.approx(0.75, abs=1e-7)


def test_nested_loops():
    @RUS
    def outer(chance):
        total = below(2, 3) + below(3, 2)
        return (total > 1) & coin(chance), total

    assert qjit(outer).expectation(1e-3) == pytest.approx(7 / 3, abs=1e-10)
    assert_distribution(qjit(outer, seed=0).sample(0.9, shots=3000), {2: 2 / 3, 3: 1 / 3})


def test_loops_inside_counted_loops_branches_and_bodies():
    def add(k, total):
        return total + q_cond(coin(0.25), lambda: k * below(3, 2), lambda: 10)

    counted = qjit(lambda: q_fori_loop(1, 4, add, 0), seed=0)
    in_body = qjit(lambda: tries(lambda: below(3, 2) == 0), seed=0)
    for function, mean in [(counted, 6 / 4 + 22.5), (in_body, 3)]:
        assert function.expectation() == pytest.approx(mean, abs=1e-10)
        assert function.expectation(shots=10**6) == pytest.approx(mean, abs=0.05)


def test_counted_tries():
    assert qjit(lambda: tries(lambda: die(3) == 0)).expectation() == pytest.approx(8, abs=1e-10)


def test_a_failure_that_changes_the_state():
    """The tries are odd with probability 1 / (2 - p), and each flips the qubit."""

    @qjit
    def function(chance):
        qubit, qutrit = QuantumBool(), QuantumVariable(1, radix=3)
        RUS(lambda: (x(qubit), apply(gates.shift(3), qutrit), coin(chance))[2])()
        return qubit, measure(qutrit) == 1

    assert_allclose(function.expectation(1e-3), [1 / 1.999, 1e-3 / (1 - 0.999**3)], atol=1e-10)


def test_a_failure_that_tells_about_the_state():
    """Success comes in the end whatever the qubit holds, though sooner where it is 1."""

    @qjit
    def function():
        qubit = tilted(0.3)

        @RUS
        def trial():
            flag = tilted(0.1)
            with control(qubit):
                tilted(0.1, flag)
            return measure(flag)

        trial()
        return qubit

    assert function.expectation() == pytest.approx(0.3, abs=1e-10)


def test_a_trial_that_discards_entangled_wires():
    @qjit
    def function():
        qubit = QuantumBool()
        h(qubit)
        RUS(lambda: (cx(qubit, QuantumBool()), coin(1e-3))[1])()
        h(qubit)
        return qubit

    assert function.expectation() == pytest.approx(0.5, abs=1e-10)


def flips_for_ever():
    qubit = QuantumBool()
    RUS(lambda: (h(qubit), coin(0.0))[1])()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (RUS(lambda: coin(1e-7)), "max_repeats"),
        (RUS(lambda: coin(1e-20)), "max_repeats"),
        (flips_for_ever, "max_repeats"),
        (lambda: q_cond(coin(1e-6), flips_for_ever, lambda: None), "max_repeats"),
        (lambda: tries(lambda: coin(1e-4)), "shots="),
        (lambda: below(1, 15), "shots="),
        (lambda: 2.0 ** tries(lambda: coin(0.5)), "numpy.minimum"),
    ],
)
def test_what_has_no_exact_mean_is_refused(function, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        qjit(function).expectation()


def test_no_limit_lets_rounding_decide_a_mean():
    with pytest.raises(tnvm.ResourceError, match="make success likelier"):
        qjit(RUS(lambda: coin(1e-12)), max_repeats=10**15).expectation()


def test_shots_share_their_rounds():
    mean = qjit(lambda: tries(lambda: die(3) == 0), seed=0).expectation(shots=10**12)
    assert mean == pytest.approx(8, abs=5 * math.sqrt(56e-12))


def test_shots_keep_to_max_repeats():
    def function():
        return q_while_loop(lambda k: k < 5, lambda k: k + 1 + below(1, 0) + coin(0.0), 0)

    assert qjit(function, max_repeats=5).sample(shots=9) == {5: 9}
    with pytest.raises(tnvm.ResourceError, match="max_repeats"):
        qjit(function, max_repeats=4).sample(shots=9)


def random_loop(seed):
    """Three rounds at most, on qubits that it shares with the code around it."""
    rng = np.random.default_rng(seed)
    qubits, angles = [QuantumBool() for _ in range(3)], rng.uniform(0, 3, (3, 2))
    order = [qubits[k] for k in rng.permutation(3)]

    def step(state):
        scratch = QuantumBool()
        for qubit, (first, second) in zip(order, angles, strict=True):
            ry(first + second * state[1], qubit)
        cx(order[0], scratch)
        cx(order[1], order[2])
        outcome = measure(order[seed % 3])
        if seed % 2:
            reset(order[1])
        return outcome, state[1] + 1

    h(qubits[2])
    rounds = q_while_loop(lambda state: ~state[0] & (state[1] < 3), step, (False, 0))[1]
    h(qubits)
    return rounds, *qubits


@pytest.mark.parametrize("seed", range(6))
def test_checkpoints_change_no_mean(seed, monkeypatch):
    function = qjit(lambda: random_loop(seed))
    resumed = function.expectation()
    monkeypatch.setattr("tnvm.lang.running.branches.stops_of", lambda _: {})
    assert_allclose(resumed, function.expectation(), atol=1e-12)
