"""A search pass on one block, as work for a thread or another process."""

import pickle
from typing import Any, NamedTuple, TypeVar

from tnvm.runtime import clock
from tnvm.transpiler.ir.steps import Block
from tnvm.transpiler.passes.base import Context, Rewriter
from tnvm.transpiler.scheduling.accept import accepted_rewrites
from tnvm.transpiler.validate.compare import Rewrite
from tnvm.vm.blas import one_blas_thread

T = TypeVar("T")
Outcome = tuple[Rewrite | None, int]  # and the tries that were made


class Task(NamedTuple):
    place: int  # of its block among the parts of the circuit
    block: Block
    context: Context


class TaskBatch:
    """Enough tasks to be worth sending to a worker, which has `seconds` for them."""

    is_short = False

    def __init__(self, rewrite: Rewriter, tasks: list[Task], seconds: float) -> None:
        self._rewrite, self._tasks, self._seconds = rewrite, tasks, seconds

    def __call__(self) -> list[Outcome]:
        deadline, outcomes = clock.now() + self._seconds, _Pickled[Outcome]()
        with one_blas_thread():
            for _, block, context in self._tasks:
                context.deadline = min(context.deadline, deadline)
                if context.has_time():
                    (rewrite,) = accepted_rewrites(self._rewrite, [block], context)
                    outcomes.append((rewrite, context.tries))
                else:
                    outcomes.append((None, 0))
        return outcomes

    def __reduce__(self) -> tuple[Any, ...]:
        return TaskBatch, (self._rewrite, _Pickled(self._tasks), self._seconds)

    def halt(self) -> None:
        for task in self._tasks:
            task.context.deadline = 0.0
            if on_halt := task.context.on_halt:
                on_halt()


def balance(tasks: list[Task], workers: int, microseconds: float) -> list[Task]:
    """In an order, and each with a time, such that the workers end together."""
    loads, dealt = [0] * workers, list[tuple[int, int, Task]]()
    for task in sorted(tasks, key=lambda task: -task.context.tries):
        worker = loads.index(start := min(loads))
        loads[worker] += task.context.tries
        dealt.append((start, worker, task))
    for _, worker, (_, _, context) in dealt:
        context.tries = context.tries * max(loads) // loads[worker]
        context.seconds = context.tries * microseconds / 1e6
    return [task for *_, task in sorted(dealt, key=lambda deal: deal[0] / loads[deal[1]])]


class _Pickled(list[T]):
    """It travels as one string of bytes. Dask would look into each of its many small objects."""

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (pickle.dumps(list(self)),)
