"""The work on stretches, as it goes to a thread or another process."""

from collections.abc import Callable
from typing import NamedTuple

from tnvm.support import clock
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.steps import Body, Step
from tnvm.vm.blas import one_blas_thread


class Outcome(NamedTuple):
    body: Body | None  # another for the stretch, which is no worse
    tries: int


class Task(NamedTuple):
    run: Callable[["Task", "Errand"], Outcome]
    plan: Plan
    steps: list[Step]
    tries: int
    stream: int
    allowance: float  # the error that it may spend on fewer entanglers,
    exact: float  # and on anything else


class Errand:
    is_short = False

    def __init__(self, tasks: list[Task], seconds: float) -> None:
        self._tasks, self._seconds, self._begun = tasks, seconds, 0.0
        self.on_halt: Callable[[], None] | None = None  # for work that does not look at the clock

    def __call__(self) -> list[Outcome]:
        self._begun = clock.now()
        with one_blas_thread():
            return [
                task.run(task, self) if self.has_time() else Outcome(None, 0)
                for task in self._tasks
            ]

    def __reduce__(self) -> tuple[object, ...]:
        return Errand, (self._tasks, self._seconds)

    def has_time(self) -> bool:
        return clock.now() - self._begun < self._seconds

    def halt(self) -> None:
        self._seconds = 0.0
        if on_halt := self.on_halt:
            on_halt()
