"""What `synthesize` and `optimize` share as they run: the clock, the workers, the bar, Ctrl-C."""

import abc
import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from tnvm.errors import WorkerError
from tnvm.runtime import clock
from tnvm.runtime.budget import Budget
from tnvm.runtime.pool import WorkerPool
from tnvm.runtime.progress import Progress
from tnvm.runtime.status import Status
from tnvm.synthesis.output import FinalCircuit
from tnvm.synthesis.result import Synthesis

R = TypeVar("R", bound=Synthesis)
Callback = Callable[[Any], Any] | None
_AFTER_CTRL_C = 0.5  # seconds for the clean-up


class Anytime(abc.ABC, Generic[R]):
    """A search that has a result whenever it is stopped."""

    def __init__(self, budget: Budget, max_error: float, begun: float) -> None:
        self._budget, self._max_error, self._begun = budget, max_error, begun
        self._deadline, self._history = begun + budget.timeout, list[tuple[float, int]]()

    def run(self, callback: Callback) -> R:
        tries, _, threads, executor, progress = self._budget
        bar = Progress(progress, int(tries) if tries < math.inf else None, "try")
        with self.keeping_the_result():
            pool = WorkerPool(threads, executor, self._seconds_for_workers)
            with contextlib.closing(bar), contextlib.closing(pool):
                status = self._improve(pool, bar, callback)
            return self._final(status)

    @contextlib.contextmanager
    def keeping_the_result(self) -> Iterator[None]:
        """On Ctrl-C, or if an executor fails, the exception has the best so far as `.result`."""
        try:
            yield
        except (KeyboardInterrupt, WorkerError) as interrupt:
            self._deadline = min(self._deadline, clock.now() + _AFTER_CTRL_C)
            interrupt.result = self._final(Status.STOPPED)  # type: ignore[union-attr]
            raise

    @abc.abstractmethod
    def _improve(self, pool: WorkerPool, bar: Progress, callback: Callback) -> Status: ...

    @abc.abstractmethod
    def _final(self, status: Status) -> R: ...

    @abc.abstractmethod
    def _seconds_for_workers(self) -> float: ...

    def _note(self, entanglers: int) -> None:
        self._history.append((clock.now() - self._begun, entanglers))

    def _synthesis(
        self,
        entanglers: int,
        status: Status,
        tries: int,
        output: FinalCircuit | Callable[[], FinalCircuit],
    ) -> Synthesis:
        history, seconds = self._history.copy(), clock.now() - self._begun
        return Synthesis(entanglers, status, tries, history, self._max_error, seconds, output)
