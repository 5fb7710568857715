"""The work on stretches, as it goes to a thread or another process."""

import pickle
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from tnvm.runtime import clock
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.steps import Body, Step
from tnvm.vm.blas import one_blas_thread

T = TypeVar("T")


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
    seconds: float | None = None  # if given, it makes more tries or fewer, to take so long


def levelled(
    tasks: list[tuple[int, Task]], workers: int, microseconds: float
) -> list[tuple[int, Task]]:
    """In an order, and each with a time, such that the workers end together."""
    loads, dealt = [0] * workers, list[tuple[int, int, int, Task]]()
    for place, task in sorted(tasks, key=lambda pair: -pair[1].tries):
        worker = loads.index(start := min(loads))
        loads[worker] += task.tries
        dealt.append((start, worker, place, task))
    timed = list[tuple[int, Task]]()
    for _, worker, place, task in sorted(dealt, key=lambda own: own[0] / loads[own[1]]):
        tries = task.tries * max(loads) // loads[worker]
        timed.append((place, task._replace(tries=tries, seconds=tries * microseconds / 1e6)))
    return timed


class _Parcel(list[T]):
    """It travels as one string of bytes. Dask would send each small matrix as a message."""

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (pickle.dumps(list(self)),)


class Errand:
    is_short = False

    def __init__(self, tasks: list[Task], seconds: float) -> None:
        self._tasks, self._seconds, self._begun = tasks, seconds, 0.0
        self.on_halt: Callable[[], None] | None = None  # for work that does not look at the clock

    def __call__(self) -> list[Outcome]:
        self._begun = clock.now()
        with one_blas_thread():
            return _Parcel(
                task.run(task, self) if self.has_time() else Outcome(None, 0)
                for task in self._tasks
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return Errand, (_Parcel(self._tasks), self._seconds)

    def has_time(self) -> bool:
        return clock.now() - self._begun < self._seconds

    def halt(self) -> None:
        self._seconds = 0.0
        if on_halt := self.on_halt:
            on_halt()
