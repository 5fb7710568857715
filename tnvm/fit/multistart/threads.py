"""Worker threads for a fit, each with a team of workspaces of its own."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from tnvm.fit.multistart.refinement import Team
from tnvm.fit.solvers.choice import Goal, workspace_for
from tnvm.runtime.pool import WorkerPool

T = TypeVar("T")


class Crew:
    def __init__(self, threads: int, goal: Goal, seconds_left: Callable[[], float]) -> None:
        self._pool, self._local = WorkerPool(threads, None, seconds_left), threading.local()
        self._goal, self._teams, self.is_halted = goal, list[Team](), False

    def start(self, task: Callable[[Team], T]) -> Future[T]:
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
        for team in self._teams if wait else ():
            team.halt(False)
            team.release_helpers()
            team.main.release()

    def _halt(self) -> None:
        self.is_halted = True
        for team in self._teams:
            team.halt(True)

    def _work(self, task: Callable[[Team], T]) -> T:
        if not hasattr(self._local, "team"):
            self._local.team = Team(self._goal, workspace_for(self._goal))
            self._teams.append(self._local.team)
        if self.is_halted:
            self._local.team.halt(True)
        return task(self._local.team)
