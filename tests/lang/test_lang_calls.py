"""Arguments and results of traced functions, and the methods that run them."""

import collections
import functools
import math
import sys

import numpy as np
import pytest
from lang_support import assert_distribution
from numpy.testing import assert_allclose

import tnvm
from tnvm import gates
from tnvm.devices.cpu import CpuState
from tnvm.lang import (
    QFT,
    RUS,
    QuantumBool,
    QuantumVariable,
    apply,
    array,
    control,
    cx,
    h,
    invert,
    jrange,
    mcx,
    measure,
    q_cond,
    q_fori_loop,
    q_while_loop,
    qjit,
    rx,
    ry,
    s,
    x,
    z,
)


def test_arrays_of_each_length_and_dtype():
    traces = []

    @qjit
    def total(values):
        traces.append(values.shape)
        return q_fori_loop(0, len(values), lambda k, so_far: so_far + values[k], 0)

    cases = [
        np.array([0.5, 1, 2]),
        np.arange(5.0) / 2,
        np.arange(5),
        np.arange(3),
        np.arange(5) * 2,
    ]
    for values in cases:
        assert repr(total(values)) == repr(values.sum().item())
    assert traces == [(3,), (5,), (5,), (3,)]


def test_arrays_work_as_in_numpy():
    def function(grid, i, j, array=np.array):
        angles = np.arccos(np.cos(grid)) * 2 - grid.T[0][:, None]
        picked = grid[i, j], grid[i][j], grid[:, j], grid[i, 1:], array([3, j, 0.5])[i]
        return *picked, angles, (grid @ grid[0]).mean(), np.float32(2) * i, np.ones(2) + j

    grid = np.arange(6.0).reshape(2, 3) / 3
    compiled = qjit(functools.partial(function, array=array))
    for got, expected in zip(compiled(grid, 1, -2), function(grid, 1, -2), strict=True):
        assert np.shape(got) == np.shape(expected)
        assert_allclose(got, expected, atol=1e-15)
    with pytest.raises(IndexError, match="index 3"):
        compiled(grid, 0, 3)


def test_a_branch_does_not_see_what_the_other_did_to_its_operands():
    def changed(items):
        items[0] = 5
        return items

    function = qjit(lambda flag: q_cond(flag, changed, lambda items: items, [1, 2.0]))
    assert (function(True), function(False)) == ([5, 2.0], [1, 2.0])


def test_nested_arguments_and_results():
    point = collections.namedtuple("point", "x y")

    @qjit
    def function(tree, *, name):
        return {name: [tree["a"][1] + 1, (tree["b"].y, None)], "flags": array([True, tree["b"].x])}

    tree = {"a": [1, 2.5], "b": point(False, 4)}
    result = function(tree, name="out")
    assert result["out"] == [3.5, (4, None)]
    assert result["flags"].dtype == bool and result["flags"].tolist() == [True, False]
    key = ("other", (3.5, (4, None))), ("flags", (True, False))
    assert function.sample(tree, name="other", shots=3) == {key: 3}


def test_each_kind_of_callable_runs_its_own_code():
    def encode(value, size=4):
        q = QuantumVariable(size)
        q[:] = value
        return q

    @functools.wraps(encode)
    def wrapper(value):
        return encode(value + 1)

    class Adder:
        __hash__ = None

        def __init__(self, amount):
            self.amount = amount

        def add(self, value):
            return encode(value + self.amount)

        __call__ = add
        decorated = qjit(add)

    assert qjit(encode)(3) == qjit(encode)(size=2, value=3) == qjit(encode)(value=3, size=2) == 3
    assert qjit(wrapper)(3) == 4
    assert [qjit(functools.partial(encode, value))() for value in (5, 6)] == [5, 6]
    assert [qjit(Adder(amount).add)(3) for amount in (1, 2)] == [4, 5]
    assert [Adder(amount).decorated(3) for amount in (1, 2, 3)] == [4, 5, 6]
    assert qjit(Adder(7))(3) == 10
    assert qjit(lambda value: Adder(1).decorated(measure(qjit(encode)(value))))(3) == 4


def test_other_arguments_are_part_of_the_signature():
    @qjit
    def function(gate, action):
        q = QuantumBool()
        apply(gate, q)
        action(q)
        return q

    assert [function(g, a) for g in (gates.X, gates.Z) for a in (x, z)] == [0, 1, 1, 0]


def test_globals_are_read_at_trace_time():
    setting = [1]
    function = qjit(lambda value: value + setting[0])
    assert function(1) == 2
    setting[0] = 10
    assert (function(1), function(1.0)) == (2, 11.0)


def test_expectations_are_exact():
    @qjit(seed=0)
    def function(theta):
        q = QuantumBool()

        def again(state):
            ry(theta, q)
            return measure(q), state[1] + 1

        tries = q_while_loop(lambda state: ~state[0], again, (False, 0))[1]
        ry(theta, q)
        return {"tries": tries, "z": array([1 - 2 * measure(q)])}

    mean = function.expectation(1.5)
    assert mean["tries"] == pytest.approx(1 / math.sin(0.75) ** 2, abs=1e-10)
    assert_allclose(mean["z"], [-math.cos(1.5)], atol=1e-12)
    assert function.expectation(1.5, shots=10**5)["tries"] == pytest.approx(mean["tries"], abs=0.03)


def test_discarded_wires_branch_only_where_they_are_entangled():
    @RUS
    def odd_number():
        number, copy = QuantumVariable(3), QuantumVariable(3)
        h(number)
        cx(number, copy)
        return measure(number[0]), copy

    @qjit
    def function(theta):
        kept, lost = QuantumBool(), QuantumBool()
        h(kept)
        with control(kept):
            ry(theta, lost)
        lost.delete()
        number = odd_number()
        h(kept)
        return number, kept

    assert_allclose(function.expectation(1.0), [4, (1 - math.cos(0.5)) / 2], atol=1e-12)


def test_an_exact_expectation_with_too_many_branches_is_refused(monkeypatch):
    @qjit
    def function():
        number = QuantumVariable(9)
        h(number)
        value = measure(number)
        h(number)
        return value >= 0

    monkeypatch.setattr("tnvm.lang.running.branches.MAX_EXACT_MEASUREMENTS", 300)
    with pytest.raises(tnvm.ResourceError, match="shots="):
        function.expectation()
    assert function.expectation(shots=10) == pytest.approx(1)


def test_new_angles_compile_nothing(monkeypatch):
    @qjit
    def function(angle):
        q = QuantumVariable(3)
        rx(angle, q)
        return measure(q[0]), measure(q[1:])

    function(0.1)
    built, evolved, evolve = [], [], CpuState.evolve
    monkeypatch.setattr(sys.modules[CpuState.__module__], "stage_steps", built.append)
    monkeypatch.setattr(CpuState, "evolve", lambda *a: (evolved.append(a), evolve(*a)))
    assert len(function.sample(1.5, shots=1000)) == 8
    assert (len(built), len(evolved)) == (0, 1)  # and final measurements need no branches


def test_circuit_holds_feedback():
    @qjit
    def function(theta):
        coins, out = QuantumVariable(2), QuantumVariable(2)
        ry(theta, coins)
        first, second = measure(coins[0]), measure(coins[1])
        with control(first ^ second):
            rx(theta * (1 + first), out[second])
        extra = q_cond(first, lambda: measure(out[0]), lambda: second)
        with control(extra):
            scratch = QuantumBool()
            x(scratch)
            cx(scratch, out[0])
        return out

    circuit = function.circuit(1.3)
    assert {len(op.when) for op in circuit} >= {0, 1, 2}
    found = collections.Counter()
    for dits, count in tnvm.Simulator(circuit.radices, seed=0).counts(circuit, 10**6).items():
        found[dits[-2] + 2 * dits[-1]] += count
    expected = {key: n / 10**12 for key, n in function.sample(1.3, shots=10**12).items()}
    assert_distribution(found, expected)


def test_circuit_is_refused_where_it_cannot_be():
    def coin():
        q = QuantumBool()
        h(q)
        return measure(q)

    with pytest.raises(ValueError, match="while loop"):
        qjit(RUS(coin)).circuit()
    with pytest.raises(ValueError, match="4,096 combinations"):
        qjit(lambda: rx(measure(QuantumVariable(13)), QuantumBool())).circuit()
    assert len(qjit(lambda: 1 / measure(QuantumVariable(13))).circuit()) == 13


def test_count_ops():
    @qjit
    def function(n):
        q = QuantumVariable(n)
        with invert():
            s(QFT(q)[0])
        mcx(q[:2], q[2])
        return measure(q[0])

    expected = {"H": 100, "CP": 4950, "SWAP": 50, "SDG": 1, "CCX": 1, "measure": 1}
    assert function.count_ops(100) == expected
    assert function.count_ops(4) == function.circuit(4).count_ops()

    @qjit
    def feedback(value):
        q = QuantumVariable(3)
        q[:] = value
        for _ in jrange(measure(q)):
            h(q[0])

    assert feedback.count_ops(5) == {"X": 2, "measure": 3, "H": 5}


def test_listing_keeps_loops():
    @qjit
    def function(n, angle):
        q = QuantumVariable(3)
        with invert():
            for k in jrange(n):
                with control(q[2], 0):
                    rx(angle, q[k % 2])
        return measure(q[0])

    text = function.listing(1000, 0.5)
    assert text == function.listing(2, 1.5) and len(text.splitlines()) < 16
    assert "in reversed(range(0, v0)):" in text and "where q2[2] is 0" in text
