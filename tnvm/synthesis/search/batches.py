"""Attempts run on the caller's thread while they are short, and then on workers, in batches."""

import threading
from collections.abc import Generator, Iterator
from typing import Any

from tnvm.runtime.pool import WorkerPool
from tnvm.synthesis.job import Job
from tnvm.synthesis.search.moves import Walker, walker_for
from tnvm.synthesis.search.schedule import microseconds
from tnvm.synthesis.search.strategies import Attempt, AttemptResult, run_attempts
from tnvm.vm.blas import one_blas_thread

_INLINE = 100_000  # microseconds of attempts that the caller makes itself,
_SHORT = 30_000  # if each is shorter than this
_LEAST_BATCH = 100_000  # the least that is worth sending to a worker


class AttemptBatch:
    """Some attempts: a task for a worker, or for the caller if `inline` is its walker."""

    def __init__(self, job: Job, attempts: list[Attempt], inline: Walker | None = None) -> None:
        self._job, self._attempts, self._inline = job, attempts, inline
        self.is_short = inline is not None
        self._walker: Walker | None = None
        self._is_halted, self._lock = False, threading.Lock()

    def __call__(self) -> AttemptResult:
        if self._inline:
            return run_attempts(self._inline, self._attempts)
        with one_blas_thread(), walker_for(self._job) as walker:
            with self._lock:
                self._walker = walker
            if self._is_halted:
                self.halt()
            try:
                return run_attempts(walker, self._attempts)
            finally:
                with self._lock:  # its editor must not be halted once it is given back
                    self._walker = None

    def __reduce__(self) -> tuple[Any, ...]:
        return AttemptBatch, (self._job, self._attempts)

    def halt(self) -> None:
        with self._lock:
            self._is_halted = True
            if self._walker:
                self._walker.editor.halt()


class AttemptRunner:
    def __init__(self, job: Job, walker: Walker, pool: WorkerPool) -> None:
        self._job, self.walker, self._pool, self._inline_time = job, walker, pool, 0.0

    def outcomes(self, attempts: Iterator[Attempt]) -> Generator[AttemptResult, None, None]:
        return self._pool.outcomes(self._batches(attempts))

    def _batches(self, attempts: Iterator[Attempt]) -> Iterator[AttemptBatch]:
        batch, estimate, is_inline = list[Attempt](), 0.0, True
        for attempt in attempts:
            estimate += microseconds(self._job, attempt)
            if is_inline := is_inline and self._inline_time < _INLINE and estimate < _SHORT:
                self._inline_time, estimate = self._inline_time + estimate, 0.0
                yield AttemptBatch(self._job, [attempt], self.walker)
                continue
            batch.append(attempt)
            if estimate >= _LEAST_BATCH:
                yield AttemptBatch(self._job, batch)
                batch, estimate = [], 0.0
        if batch:
            yield AttemptBatch(self._job, batch)
