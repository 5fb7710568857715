"""The worker pool, on executors that lose tasks."""

import math
import os
import threading
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor

import pytest

from tnvm.errors import ResourceError, WorkerError
from tnvm.runtime.pool import WorkerPool


class Task:
    is_short = False

    def __init__(self, function):
        self.function, self.halted = function, threading.Event()

    def __call__(self):
        return self.function()

    def halt(self):
        self.halted.set()


class Lossy:
    """It loses the first `losses` submissions of each task."""

    def __init__(self, losses, how):
        self.losses, self.how, self.seen = losses, how, []

    def submit(self, task):
        self.seen.append(task)
        future = Future()
        if self.seen.count(task) > self.losses:
            future.set_result(task())
        elif self.how == "refuses":
            raise BrokenExecutor("no workers")
        elif self.how == "cancels":
            future.cancel()
        else:
            future.set_exception(BrokenExecutor("no workers"))
        return future


@pytest.mark.parametrize("how", ["refuses", "cancels", "fails"])
def test_a_lost_task_goes_to_the_same_executor_once_more(how):
    executor, tasks = Lossy(1, how), [Task(lambda k=k: k) for k in range(5)]
    assert list(WorkerPool(1, executor).outcomes(tasks)) == [0, 1, 2, 3, 4]
    assert [executor.seen.count(task) for task in tasks] == [2] * 5


@pytest.mark.parametrize("how", ["refuses", "cancels", "fails"])
def test_a_task_that_is_lost_twice_is_an_error(how):
    ran, cause = [], "CancelledError" if how == "cancels" else "no workers"
    with pytest.raises(WorkerError, match=f"{cause}.*pass threads"):
        list(WorkerPool(1, Lossy(2, how)).outcomes([Task(lambda: ran.append(1))]))
    assert not ran


def test_a_task_that_refuses_its_job_keeps_its_own_error():
    def refuse():
        raise ResourceError("too large")

    with ThreadPoolExecutor(1) as executor:
        for pool in WorkerPool(1), WorkerPool(1, executor):
            with pytest.raises(ResourceError, match="too large"):
                list(pool.outcomes([Task(refuse)]))
            pool.close()
        assert executor.submit(math.sqrt, 4).result() == 2  # it stays open


def test_a_task_that_outlasts_the_time_is_halted():
    release, pool = threading.Event(), WorkerPool(1, None, lambda: 0.0)
    task = Task(release.wait)
    with pytest.raises(TimeoutError):
        list(pool.outcomes([task]))
    release.set()
    pool.close(wait=True)
    assert task.halted.is_set()


def test_the_width(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 7)
    executor = Lossy(0, "fails")
    assert [WorkerPool(*given).width for given in [(1,), (1, executor), (3, executor)]] == [1, 7, 3]
    executor.nthreads = lambda: {"a": 2, "b": 3}
    assert WorkerPool(3, executor).width == 5
