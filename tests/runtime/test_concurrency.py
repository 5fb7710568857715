"""Threads, forks, spawned processes and clusters."""

import multiprocessing
import operator
import os
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import oracle
import processes
import pytest
from numpy.testing import assert_allclose

import tnvm
from tnvm import Status, instantiate_many


def jobs(rng):
    """Objects that are shared or sent, each with a function of it."""
    circuit = oracle.line(3, 4)
    target, x = circuit.unitary(oracle.angles(circuit, rng)), oracle.angles(circuit, rng)
    call = operator.methodcaller
    return [
        (circuit, call("unitary", x)),
        (circuit, call("state", x)),
        (tnvm.compile(circuit), call("vjp", x, target)),
        (tnvm.Objective(circuit, target), call("jacobian", x)),
        (tnvm.Expectation(circuit, {"XZY": 1}), call("value", x)),
        (tnvm.instantiate(circuit, target, seed=0), operator.attrgetter("params")),
    ]


def test_many_threads_share_one_of_each(rng):
    circuit = oracle.line(4, 5)
    points = rng.normal(size=(200, circuit.num_params))
    vm, f = tnvm.compile(circuit), tnvm.Objective(circuit, oracle.haar(16, rng))
    energy = tnvm.Expectation(circuit, {"XZYI": 1})

    def everything(x):
        fit = tnvm.instantiate(circuit, circuit.unitary(x), starts=2, seed=0)
        parts = vm.value_and_grad(x)[1], circuit.state(x), f.value_and_grad(x)[1], fit.params
        return np.concatenate([np.ravel(part) for part in (*parts, energy.value_and_grad(x)[1])])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            together = list(pool.map(everything, points))
    finally:
        sys.setswitchinterval(interval)
    assert np.array_equal(together, [everything(x) for x in points])


def test_pickles_work_in_a_spawned_process(rng):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for thing, function in jobs(rng):
            assert_allclose(pool.submit(function, thing).result(), function(thing), atol=1e-14)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_after_threads_have_run():
    processes.run("""
        import multiprocessing, numpy, oracle, tnvm
        wide, small = oracle.line(17, 3), oracle.line(3, 2)
        def work(_):
            simulator = tnvm.Simulator(17, threads=2)
            simulator.run(wide, numpy.ones(wide.num_params))
            fit = tnvm.instantiate(small, numpy.eye(8)[::-1], starts=9, seed=0, threads=2)
            return simulator.state()[5], fit.cost
        expected = work(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map_async(work, range(4)).get(120) == [expected] * 4
    """)


def problems(count):
    rng = np.random.default_rng(0)
    circuits = [oracle.line(2, 3), oracle.line(3, 4)]
    return [(c, c.unitary(oracle.angles(c, rng))) for c in circuits * (count // 2)]


def assert_same(results, expected):
    assert [result.status for result in results] == [result.status for result in expected]
    assert all(np.array_equal(a.params, b.params) for a, b in zip(results, expected, strict=True))


def test_order_is_kept_and_a_bad_problem_stays_in_its_slot():
    listed = problems(80)
    listed[3], listed[40] = (listed[3][0], np.eye(5)), "not a pair"
    listed[41] = listed[41][0], threading.Lock()  # it cannot even be sent
    serial = instantiate_many(iter(listed), seed=1, tol=1e-10)
    assert [k for k, result in enumerate(serial) if not result.success] == [3, 40, 41]
    assert (serial[3].status, type(serial[3].error)) == (
        Status.INVALID,
        tnvm.errors.InvalidValueError,
    )
    assert oracle.cost(listed[79][1], serial[79].circuit.unitary()) < 1e-9
    for pool in (
        ThreadPoolExecutor(3),
        ProcessPoolExecutor(2, multiprocessing.get_context("spawn")),
    ):
        with pool:
            assert_same(instantiate_many(listed, pool, seed=1, tol=1e-10), serial)
    assert instantiate_many([]) == []


@pytest.mark.parametrize("options", [{"stats": 3}, {"starts": 0}, {"executor": 2}, {"seed": -1}])
def test_bad_options_are_refused_before_any_work(options):
    with pytest.raises(tnvm.TnvmError, match=next(iter(options))):
        instantiate_many(problems(2), **options)


def test_a_thousand_problems_on_dask_with_a_worker_stopped_midway():
    from distributed import Client, LocalCluster

    listed = problems(1000)
    serial = instantiate_many(listed, seed=7)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        assert_same(instantiate_many(listed, client, seed=7), serial)
        victim = min(client.run(os.getpid).values())

        def die_midway(_):
            if os.getpid() == victim:
                tnvm.starts_seen = getattr(tnvm, "starts_seen", 0) + 1
                if tnvm.starts_seen == 100:
                    os._exit(1)

        assert_same(instantiate_many(listed, client, seed=7, callback=die_midway), serial)
        assert victim not in client.run(os.getpid).values()
