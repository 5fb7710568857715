"""How a search is run: budgets, callbacks, threads, executors, Ctrl-C and its displays."""

import multiprocessing
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import processes
import pytest

from bench.targets import QFT4, THREE_QUBITS, distance, haar
from tnvm import Status, synthesize
from tnvm.errors import WorkerError

TOFFOLI = THREE_QUBITS["Toffoli"].matrix


def long_search(**options):
    found = synthesize(QFT4.matrix, coupling="line", seed=5, tries=2500, **options)
    return found.circuit, found.tries, [count for _, count in found.history]


@pytest.fixture(scope="module")
def alone():
    return long_search()


def test_the_tries_are_spent_exactly():
    found = synthesize(TOFFOLI, seed=0, tries=333)
    assert (found.status, found.tries) == (Status.OUT_OF_STARTS, 333)
    assert synthesize(TOFFOLI, seed=0).tries == 512


def test_a_timeout_alone_lifts_the_limit_on_tries(monkeypatch):
    monkeypatch.setattr(sys.modules[synthesize.__module__], "_default_tries", lambda _: 1)
    assert synthesize(TOFFOLI, seed=0).tries == 1
    found = synthesize(TOFFOLI, seed=0, timeout=1.5)
    assert (found.status, found.success, found.tries > 1) == (Status.TIMED_OUT, True, True)


@pytest.mark.parametrize("budget", [{"tries": 3}, {"timeout": 0}])
def test_no_fit_gives_the_nearest_miss(budget):
    found = synthesize(target := haar(16, 0), seed=0, **budget)
    assert (found.success, found.history) == (False, [])
    assert 0.01 < distance(found, target) <= found.error <= distance(found, target) + 1e-9


def test_a_callback_gets_each_better_circuit():
    seen = []
    found = synthesize(TOFFOLI, coupling="line", seed=1, callback=seen.append)
    counts = [each.entanglers for each in seen]
    assert counts == [count for _, count in found.history] == sorted(counts, reverse=True)
    assert len(counts) > 1
    assert all(distance(each, TOFFOLI) <= 1e-8 for each in seen)
    stopped = synthesize(TOFFOLI, coupling="line", seed=1, callback=lambda _: True)
    assert (stopped.status, stopped.circuit) == (Status.STOPPED, seen[0].circuit)


def test_a_result_is_pickled_whole():
    seen = []
    synthesize(TOFFOLI, seed=0, up_to="diagonal", callback=seen.append)
    copy = pickle.loads(pickle.dumps(seen[0]))
    assert (copy.circuit, repr(copy)) == (seen[0].circuit, repr(seen[0]))
    assert np.array_equal(copy.correction, seen[0].correction)


def test_the_seed_fixes_the_result_on_any_workers(alone):
    assert long_search(threads=3) == alone
    spawned = ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))
    for pool in (ThreadPoolExecutor(2), spawned):
        with pool:
            assert long_search(executor=pool) == alone
    with pytest.raises(WorkerError, match="after shutdown"):
        long_search(executor=spawned)


def test_dask_with_a_worker_stopped_midway(alone):
    with processes.dask_with_a_victim() as (client, stop_one):
        assert long_search(executor=client, callback=stop_one) == alone
        assert any(client.run(lambda: "tnvm.synthesis.search.moves" in sys.modules).values())


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_carries_the_best_so_far():
    program = """
        import os, signal, threading, tnvm
        from bench.targets import C3X, distance
        signal.signal(signal.SIGINT, signal.default_int_handler)
        timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
        start_once = lambda _: None if timer.ident else timer.start()
        try:
            tnvm.synthesize(C3X.matrix, timeout=800, callback=start_once)
        except KeyboardInterrupt as interrupt:
            print(interrupt.result.status.value, distance(interrupt.result, C3X.matrix) < 1e-8)
        print(tnvm.synthesize(tnvm.gates.CCX, seed=0).entanglers)
    """
    assert processes.run(program)[0].split() == ["stopped", "True", "6"]


def test_the_bar_and_the_plot(capsys):
    found = synthesize(TOFFOLI, seed=1, progress=True)
    assert "/512" in capsys.readouterr().err
    (curve,) = found.plot().lines
    assert list(curve.get_ydata()) == [count for _, count in found.history] + [6]
    synthesize(TOFFOLI, seed=1)
    assert capsys.readouterr().err == ""
