"""Worker threads for a fit, each with a team of workspaces of its own."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from tnvm.fit.multistart.refinement import Team
from tnvm.fit.solvers.choice import Goal, workspace_for

T = TypeVar("T")
_POLL = 0.05  # seconds


class Crew:
    def __init__(self, threads: int, goal: Goal, seconds_left: Callable[[], float]) -> None:
        self._pool, self._own = ThreadPoolExecutor(threads, "tnvm"), threading.local()
        self._goal, self._seconds_left = goal, seconds_left
        self._teams: list[Team] = []
        self.is_halted = False

    def submit(self, task: Callable[[Team], T]) -> Future[T]:
        return self._pool.submit(self._work, task)

    def outcome(self, future: Future[T]) -> T:
        """Once the time is up, every descent is cut short."""
        while wait([future], min(_POLL, max(self._seconds_left(), 1e-3))).not_done:
            if self._seconds_left() <= 0:
                self._halt()
        return future.result()

    def disband(self, and_wait: bool) -> None:
        """Without the wait, as after Ctrl-C, the workers' memory is theirs until they notice."""
        self._halt()
        self._pool.shutdown(wait=and_wait, cancel_futures=True)
        for team in self._teams if and_wait else ():
            team.halt(False)
            team.give_back_helpers()
            team.main.pool.give_back(team.main)

    def _halt(self) -> None:
        self.is_halted = True
        for team in self._teams:
            team.halt(True)

    def _work(self, task: Callable[[Team], T]) -> T:
        if not hasattr(self._own, "team"):
            self._own.team = Team(self._goal, workspace_for(self._goal))
            self._teams.append(self._own.team)
        if self.is_halted:
            self._own.team.halt(True)
        return task(self._own.team)
