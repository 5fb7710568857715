"""The worker pool: it runs tasks on threads or on the user's executor.

The caller only waits, so it sees a timeout or Ctrl-C in the middle of any descent.
"""

import collections
import functools
import math
import os
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from typing import Any, Protocol, TypeVar

from tnvm.errors import InvalidTypeError, InvalidValueError, TnvmError, WorkerError
from tnvm.support.checks import show
from tnvm.support.host import MAX_THREADS

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
_POLL = 0.05  # seconds


class WorkerTask(Protocol[T_co]):
    @property
    def is_short(self) -> bool:
        """Whether the calling thread runs it. Short tasks must come before all others."""

    def __call__(self) -> T_co: ...

    def halt(self) -> None:
        """Ask it to end early. A copy in another process runs to its end."""


class WorkerPool:
    """Threads of its own, or else `executor` alone. `width` is how many tasks run at once.

    For an executor that is Dask's `nthreads()`, else `threads` if above 1, else the CPU count.
    """

    def __init__(
        self,
        threads: int,
        executor: Any = None,
        seconds_left: Callable[[], float] = lambda: math.inf,
    ) -> None:
        self.has_threads, self._seconds_left, self.width = executor is None, seconds_left, threads
        if executor is None:
            self._executor: Any = ThreadPoolExecutor(threads, "tnvm")
            return
        self._executor = as_executor(executor)
        if hasattr(executor, "nthreads"):
            self.width = max(sum(executor.nthreads().values()), 1)
        elif threads == 1:
            self.width = os.cpu_count() or 1

    def outcomes(self, tasks: Iterable[WorkerTask[T]], queued: int = 1) -> Generator[T, None, None]:
        """Yield each task's result in order, with up to `queued` tasks waiting for a worker.

        Closing it halts the tasks in flight. It raises `TimeoutError` if one outlasts the time.
        """
        most = self.width + queued * (self.width > 1 or not self.has_threads)
        ahead = collections.deque[tuple[WorkerTask[T], Future[T]]]()
        try:
            for task in tasks:
                if task.is_short:
                    yield task()
                    continue
                ahead.append((task, self.submit(task)))
                while ahead and not self._has_room([future for _, future in ahead], most):
                    yield self._outcome(*ahead[0])
                    ahead.popleft()
            for task, future in ahead:
                yield self._outcome(task, future)
        finally:
            for task, future in ahead:
                task.halt()
                future.cancel()

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """Start one call. If the executor refuses it, the future holds that error."""
        try:
            return self._executor.submit(function, *arguments)
        except Exception as error:  # it is broken or shut down, or the call does not pickle
            refused = Future[T]()
            refused.set_exception(error)
            return refused

    def ends_in_time(self, future: Future[T]) -> bool:
        """Wait until the future is done, or the time is up. Returns whether it is done."""
        while not future.done() and (seconds := self._seconds_left()) > 0:
            wait([future], min(_POLL, seconds))
        return future.done()

    def close(self, wait: bool = False) -> None:
        """Stop the pool's threads. An executor stays open."""
        if self.has_threads:
            self._executor.shutdown(wait=wait, cancel_futures=True)

    def _has_room(self, futures: list[Future[T]], most: int) -> bool:
        """Wait until fewer than `most` run. False if the first ends, or time is up, before that."""
        while not futures[0].done():
            if len(running := [future for future in futures if not future.done()]) < most:
                return True
            if self._seconds_left() <= 0:
                break
            wait(running, min(_POLL, self._seconds_left()), FIRST_COMPLETED)
        return False

    def _outcome(self, task: WorkerTask[T], future: Future[T], is_retry: bool = False) -> T:
        if not self.ends_in_time(future):
            task.halt()
            if wait([future], _POLL).not_done:
                raise TimeoutError
        error = CancelledError() if future.cancelled() else future.exception()
        if error is None or self.has_threads or isinstance(error, TnvmError):
            return future.result()
        if self._seconds_left() <= 0:
            raise TimeoutError from error
        if not is_retry:
            return self._outcome(task, self.submit(task), is_retry=True)
        raise WorkerError(
            f"the executor failed twice to run a task, with {error!r}; pass a running executor "
            "whose workers can import tnvm and have enough memory, or pass threads instead"
        ) from error


@functools.cache
def _process_pool() -> WorkerPool:
    """For calls too short to start threads of their own. It adds one only when none is idle."""
    return WorkerPool(MAX_THREADS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process_pool.cache_clear)  # threads do not survive a fork


def parallel_for(work: Callable[[int, int], T], count: int, threads: int) -> list[T]:
    """Call `work(start, stop)`, which releases the GIL, on one part of `range(count)` a thread."""
    threads = min(threads, count)
    if threads <= 1:
        return [work(0, count)]
    edges = [count * share // threads for share in range(threads + 1)]
    others = [_process_pool().submit(work, edges[k], edges[k + 1]) for k in range(1, threads)]
    try:
        first = work(edges[0], edges[1])
    finally:
        wait(others)
    return [first, *(future.result() for future in others)]


def as_executor(executor: Any) -> Any:
    """Check an executor, and give a Dask `Client` the interface of `concurrent.futures`."""
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise InvalidTypeError(
            f"executor must be an Executor or a Dask Client, not {show(executor)}"
        )
    is_dask = hasattr(executor, "get_executor")
    if is_dask and executor.status in ("closing", "closed"):
        raise InvalidValueError("this Dask Client is closed; start a new one, or pass no executor")
    # Work with a timeout is not a pure function.
    return executor.get_executor(pure=False) if is_dask else executor
