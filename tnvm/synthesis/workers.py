"""Where runs are made: on the caller's thread while they are short, and then on workers.

The caller then only waits, so it sees a timeout or Ctrl-C in the middle of any descent.
"""

import collections
import os
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from tnvm.fit.options import as_executor
from tnvm.synthesis.job import Job
from tnvm.synthesis.runs import microseconds
from tnvm.synthesis.walk import Walker, walker_for
from tnvm.synthesis.ways import Outcome, Run, carry_out
from tnvm.vm.blas import one_blas_thread

_AT_HOME = 100_000  # microseconds of runs that the caller makes itself,
_SHORT = 30_000  # if each is shorter than this
_ERRAND = 100_000  # the least that is worth sending to a worker
_POLL = 0.05  # seconds


class Errand:
    """Some runs for a worker."""

    def __init__(self, job: Job, runs: list[Run]) -> None:
        self._job, self._runs = job, runs
        self._walker: Walker | None = None
        self._is_halted, self._lock = False, threading.Lock()

    def __call__(self) -> Outcome:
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
        return Errand, (self._job, self._runs)

    def halt(self) -> None:
        """In another process it runs to its end, which is soon."""
        with self._lock:
            self._is_halted = True
            if self._walker:
                self._walker.editor.halt()


class Workers:
    def __init__(
        self,
        job: Job,
        walker: Walker,
        threads: int,
        executor: Any,
        seconds_left: Callable[[], float],
    ) -> None:
        self._job, self.walker, self._seconds_left = job, walker, seconds_left
        self._own, self._executor = ThreadPoolExecutor(threads, "tnvm"), as_executor(executor)
        self._ahead = _width(executor) + 1 if executor is not None else threads + (threads > 1)
        self._at_home = 0.0

    def outcomes(self, runs: Iterator[Run]) -> Generator[Outcome, None, None]:
        """In order. Closing it drops the runs that were begun ahead."""
        ahead = collections.deque[tuple[Errand, Future[Outcome]]]()
        batch, effort = list[Run](), 0.0
        try:
            for run in runs:
                effort += microseconds(self._job, run)
                if self._at_home < _AT_HOME and effort < _SHORT and not (batch or ahead):
                    self._at_home, effort = self._at_home + effort, 0.0
                    yield carry_out(self.walker, [run])
                    continue
                batch.append(run)
                if effort >= _ERRAND:
                    ahead.append(self._send(batch))
                    batch, effort = [], 0.0
                if len(ahead) == self._ahead:
                    yield self._outcome(*ahead[0])
                    ahead.popleft()
            ahead += [self._send(batch)] if batch else []
            for errand, future in ahead:
                yield self._outcome(errand, future)
        finally:
            for errand, future in ahead:
                errand.halt()
                future.cancel()

    def close(self) -> None:
        self._own.shutdown(wait=False, cancel_futures=True)

    def _send(self, runs: list[Run]) -> tuple[Errand, Future[Outcome]]:
        errand = Errand(self._job, runs)
        try:
            return errand, (self._executor or self._own).submit(errand)
        except Exception:  # it is broken, or shut down
            self._executor = None
            return errand, self._own.submit(errand)

    def _outcome(self, errand: Errand, future: Future[Outcome]) -> Outcome:
        self._wait(errand, future)
        if future.cancelled() or future.exception():  # if it was not a lost worker, it will recur
            self._wait(errand, future := self._own.submit(errand))
        return future.result()

    def _wait(self, errand: Errand, future: Future[Outcome]) -> None:
        while wait([future], min(_POLL, max(self._seconds_left(), 1e-3))).not_done:
            if self._seconds_left() <= 0:
                errand.halt()
                if wait([future], _POLL).not_done:
                    raise TimeoutError


def _width(executor: Any) -> int:
    """How many errands it runs at once."""
    if hasattr(executor, "nthreads"):
        return max(sum(executor.nthreads().values()), 1)
    return int(getattr(executor, "_max_workers", None) or os.cpu_count() or 1)
