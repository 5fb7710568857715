"""Where runs are made: on the caller's thread while they are short, and then on workers."""

import threading
from collections.abc import Generator, Iterator
from typing import Any

from tnvm.runtime.pool import WorkerPool
from tnvm.synthesis.job import Job
from tnvm.synthesis.search.moves import Walker, walker_for
from tnvm.synthesis.search.schedule import microseconds
from tnvm.synthesis.search.strategies import Attempt, Outcome, carry_out
from tnvm.vm.blas import one_blas_thread

_AT_HOME = 100_000  # microseconds of runs that the caller makes itself,
_SHORT = 30_000  # if each is shorter than this
_ERRAND = 100_000  # the least that is worth sending to a worker


class AttemptBatch:
    """Some runs: an errand for a worker, or for the caller if it brings its own walker."""

    def __init__(self, job: Job, runs: list[Attempt], home: Walker | None = None) -> None:
        self._job, self._runs, self._home, self.is_short = job, runs, home, home is not None
        self._walker: Walker | None = None
        self._is_halted, self._lock = False, threading.Lock()

    def __call__(self) -> Outcome:
        if self._home:
            return carry_out(self._home, self._runs)
        with one_blas_thread(), walker_for(self._job) as walker:
            with self._lock:
                self._walker = walker
            if self._is_halted:
                self.halt()
            try:
                return carry_out(walker, self._runs)
            finally:
                with self._lock:  # its editor must not be halted once it is given back
                    self._walker = None

    def __reduce__(self) -> tuple[Any, ...]:
        return AttemptBatch, (self._job, self._runs)

    def halt(self) -> None:
        with self._lock:
            self._is_halted = True
            if self._walker:
                self._walker.editor.halt()


class Workers:
    def __init__(self, job: Job, walker: Walker, pool: WorkerPool) -> None:
        self._job, self.walker, self._pool, self._at_home = job, walker, pool, 0.0

    def outcomes(self, runs: Iterator[Attempt]) -> Generator[Outcome, None, None]:
        return self._pool.outcomes(self._batches(runs))

    def _batches(self, runs: Iterator[Attempt]) -> Iterator[AttemptBatch]:
        batch, effort, is_home = list[Attempt](), 0.0, True
        for run in runs:
            effort += microseconds(self._job, run)
            if is_home := is_home and self._at_home < _AT_HOME and effort < _SHORT:
                self._at_home, effort = self._at_home + effort, 0.0
                yield AttemptBatch(self._job, [run], self.walker)
                continue
            batch.append(run)
            if effort >= _ERRAND:
                yield AttemptBatch(self._job, batch)
                batch, effort = [], 0.0
        if batch:
            yield AttemptBatch(self._job, batch)
