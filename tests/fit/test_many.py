"""`instantiate_many` on problems that share a template, and so run in lanes."""

import itertools
import pickle
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracle
import processes
import pytest
from numpy.testing import assert_allclose

import tnvm
from tnvm import Status, gates, instantiate_many
from tnvm.fit import many


@pytest.fixture
def batches(monkeypatch):
    """The number of problems in each batch that has run in lanes."""
    sizes, fit_batch = [], many.fit_batch
    monkeypatch.setattr(many, "fit_batch", lambda *a: sizes.append(len(a[2])) or fit_batch(*a))
    return sizes


def planted(circuit, count, rng):
    points = rng.uniform(-np.pi, np.pi, (count, circuit.num_params))
    return [(circuit, target) for target in circuit.unitary(points)]


def summary(result):
    history = [costs.tolist() for costs in result.history]
    return result.status, result.params.tolist(), result.phase, history


@pytest.mark.parametrize(
    ("circuit", "tol"),
    [
        (oracle.line(2, 3), 1e-12),
        (oracle.line(2, 3), 1e-22),
        (oracle.line(3, 6), 1e-4),
        (tnvm.templates.blocks(3, 3, entangler=gates.ISWAP), 1e-12),
        (tnvm.templates.blocks([2, 3], 1), 1e-12),
    ],
)
def test_each_result_fits_its_own_target(circuit, tol, rng, batches):
    problems = planted(circuit, 70, rng)
    results = instantiate_many(problems, seed=0, tol=tol)
    assert batches == [70]
    for (_, target), result in zip(problems, results, strict=True):
        value = np.exp(1j * result.phase) * oracle.unitary(circuit, result.params)
        assert result.success and result.cost <= tol
        cost = np.linalg.norm(value - target) ** 2 / (2 * len(target))
        assert cost == pytest.approx(result.cost, rel=1e-3, abs=1e-25)
        assert len(result.history) == result.starts
        assert result.iterations == sum(len(costs) - 1 for costs in result.history)
        assert_allclose(result.circuit.unitary(), value * np.exp(-1j * result.phase), atol=1e-13)


def test_a_result_depends_on_neither_the_workers_nor_the_other_problems(rng, batches):
    problems = planted(oracle.line(3, 7), 150, rng)
    problems[5] = problems[5][0], oracle.haar(8, rng)
    expected = [*map(summary, instantiate_many(problems, seed=3, starts=140))]
    assert expected[5][0] is Status.OUT_OF_STARTS and len(expected[5][3]) == 140
    with ThreadPoolExecutor(3) as pool:
        for more in {"threads": 2}, {"threads": 16}, {"executor": pool}:
            assert [
                *map(summary, instantiate_many(problems, seed=3, starts=140, **more))
            ] == expected
    assert [*map(summary, instantiate_many(problems[:70], seed=3, starts=140))] == expected[:70]
    assert len(set(batches)) > 2


def test_equal_templates_share_a_batch_and_each_keeps_its_own_circuit(rng, batches):
    problems = [planted(oracle.line(2, 2 + k % 2), 1, rng)[0] for k in range(140)]
    for number, (circuit, _) in enumerate(problems):
        circuit.name = str(number)
    results = pickle.loads(pickle.dumps(instantiate_many(problems, seed=0)))
    assert batches == [70, 70]
    for number, ((_, target), result) in enumerate(zip(problems, results, strict=True)):
        assert result.circuit.name == str(number)
        assert oracle.cost(target, result.circuit.unitary()) < 1e-11


def test_odd_targets_among_a_batch_are_treated_as_in_a_single_fit(rng, batches):
    circuit = oracle.line(2, 3)
    problems, haar = planted(circuit, 80, rng), oracle.haar(4, rng)
    good = [haar.round(5), np.asfortranarray(haar), np.eye(4)[::-1], haar.tolist(), haar[:, 0]]
    bad = [np.full((4, 4), np.nan), 2 * haar, np.zeros((4, 4)), np.eye(8), haar.astype(str)]
    problems[30:30] = [(circuit, target) for target in good + bad]
    results = instantiate_many(problems, seed=0)
    assert batches and [k for k, r in enumerate(results) if not r.success] == [*range(35, 40)]
    assert all(isinstance(result.error, tnvm.TnvmError) for result in results[35:40])
    for target, result in zip(good[:4], results[30:], strict=False):
        assert oracle.cost(np.array(target), result.circuit.unitary()) < 1e-5


def test_a_near_miss_in_a_lane_is_finished_by_gauss_newton(rng):
    circuit = oracle.line(2, 3)
    targets = circuit.unitary(1e-4 * rng.normal(size=(64, circuit.num_params)))
    results = instantiate_many([(circuit, t) for t in targets], seed=0, tol=1e-20, starts=8)
    assert all(result.success for result in results)


def test_a_callback_sees_every_start_and_can_stop_a_problem(rng, batches):
    problems, seen = planted(oracle.line(3, 5), 64, rng), []
    expected = instantiate_many(problems, seed=0)
    watched = instantiate_many(problems, seed=0, callback=seen.append)
    assert [*map(summary, watched)] == [*map(summary, expected)]
    assert len(seen) == sum(result.starts for result in expected) > 64
    stopped = instantiate_many(problems, seed=0, callback=lambda _: True)
    assert [(r.starts, r.success) for r in stopped] == [(1, r.starts == 1) for r in expected]
    assert batches == [64] * 3


def test_a_timeout_ends_each_problem_of_a_batch(rng, batches):
    problems = [(oracle.line(2, 1), oracle.haar(4, rng)) for _ in range(64)]
    results = instantiate_many(problems, starts=10**12, timeout=0.002)
    assert batches and {result.status for result in results} == {Status.TIMED_OUT}
    assert results[9].cost == pytest.approx(
        oracle.cost(problems[9][1], results[9].circuit.unitary())
    )


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_ends_an_endless_batch_and_keeps_what_was_finished():
    program = """
        import os, signal, threading, numpy, tnvm
        circuit = tnvm.templates.blocks(2, 1)
        easy, endless = (circuit, tnvm.gates.CZ.matrix()), (circuit, tnvm.gates.SWAP.matrix())
        tnvm.instantiate_many([easy] * 64 + [endless])
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for threads in 1, 2:
            threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                problems = [easy] * 20 + [endless] + [easy] * 229
                tnvm.instantiate_many(problems, starts=10**12, threads=threads)
            except KeyboardInterrupt as interrupt:
                print(interrupt.results[0].success, interrupt.results[20], len(interrupt.results))
    """
    assert processes.run(program)[0].split() == ["True", "None", "250"] * 2


def test_an_edit_of_a_circuit_does_not_reach_its_batch(rng, monkeypatch):
    monkeypatch.setattr(many, "_MOST_IN_LANES", 64)
    problems = [planted(oracle.line(2, 3), 1, rng)[0] for _ in range(70)]
    results = instantiate_many(problems, callback=lambda _: problems[-1][0].append(gates.T, 0))
    assert oracle.cost(problems[-1][1], results[-1].circuit.unitary()) < 1e-11


def test_a_refusal_in_a_callback_stays_in_its_slot(rng):
    calls = itertools.count()

    def callback(_):
        if next(calls) == 5:
            raise tnvm.errors.InvalidValueError("the fifth")

    results = instantiate_many(planted(oracle.line(2, 3), 80, rng), callback=callback)
    assert [str(result.error) for result in results if not result.success] == ["the fifth"]


def test_a_timeout_counts_the_time_of_a_callback(rng):
    problems = [(oracle.line(2, 1), oracle.haar(4, rng))] * 64
    results = instantiate_many(problems, timeout=0.001, callback=lambda _: time.sleep(0.002))
    assert {(result.status, result.starts) for result in results} == {(Status.TIMED_OUT, 1)}
