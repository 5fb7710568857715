"""Worker threads for a fit, each with its own `Refiner`."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from tnvm.fit.multistart.refinement import Refiner
from tnvm.fit.solvers.choice import Goal, workspace_for
from tnvm.runtime.pool import WorkerPool

T = TypeVar("T")


class RefinerThreads:
    def __init__(self, threads: int, goal: Goal, seconds_left: Callable[[], float]) -> None:
        self._pool, self._local = WorkerPool(threads, None, seconds_left), threading.local()
        self._goal, self._refiners, self.is_halted = goal, list[Refiner](), False

    def start(self, task: Callable[[Refiner], T]) -> Future[T]:
        return self._pool.submit(self._work, task)

    def outcome(self, future: Future[T]) -> T:
        """The task's result. Once the time is up, every descent is cut short."""
        if not self._pool.ends_in_time(future):
            self._halt()
        return future.result()

    def close(self, wait: bool) -> None:
        """Without `wait`, as after Ctrl-C, the workspaces may be in use and are not reused."""
        self._halt()
        self._pool.close(wait)
        for refiner in self._refiners if wait else ():
            refiner.halt(False)
            refiner.release_auxiliaries()
            refiner.main.release()

    def _halt(self) -> None:
        self.is_halted = True
        for refiner in self._refiners:
            refiner.halt(True)

    def _work(self, task: Callable[[Refiner], T]) -> T:
        if not hasattr(self._local, "refiner"):
            self._local.refiner = Refiner(self._goal, workspace_for(self._goal).load())
            self._refiners.append(self._local.refiner)
        if self.is_halted:
            self._local.refiner.halt(True)
        return task(self._local.refiner)
