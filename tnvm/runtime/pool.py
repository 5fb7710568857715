"""Run errands on threads or an executor, and hand back their outcomes in order.

The caller only waits, so it sees a timeout or Ctrl-C in the middle of any descent.
"""

import collections
import os
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, Protocol, TypeVar

from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.support.checks import show

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
_POLL = 0.05  # seconds


class Errand(Protocol[T_co]):
    @property
    def is_short(self) -> bool:
        """Then the caller runs it. None may follow one that is not."""

    def __call__(self) -> T_co: ...

    def halt(self) -> None:
        """In another process it runs to its end, which is soon."""


class WorkerPool:
    """`width` is how many errands it runs at once."""

    def __init__(self, threads: int, executor: Any, seconds_left: Callable[[], float]) -> None:
        self._own, self._executor = ThreadPoolExecutor(threads, "tnvm"), as_executor(executor)
        self.width = threads if executor is None else _width(executor)
        self._can_queue = self.width > 1 or executor is not None
        self._seconds_left = seconds_left

    def outcomes(self, errands: Iterable[Errand[T]], queued: int = 1) -> Generator[T, None, None]:
        """`queued` more may wait for a worker. Closing it drops those that were begun ahead."""
        most = self.width + queued * self._can_queue
        ahead = collections.deque[tuple[Errand[T], Future[T]]]()
        try:
            for errand in errands:
                if errand.is_short:
                    yield errand()
                    continue
                ahead.append((errand, self._send(errand)))
                while ahead and not self._has_room([future for _, future in ahead], most):
                    yield self._outcome(*ahead[0])
                    ahead.popleft()
            for errand, future in ahead:
                yield self._outcome(errand, future)
        finally:
            for errand, future in ahead:
                errand.halt()
                future.cancel()

    def close(self) -> None:
        self._own.shutdown(wait=False, cancel_futures=True)

    def _has_room(self, futures: list[Future[T]], most: int) -> bool:
        """It waits for room, unless the first is done or the time is up."""
        while not futures[0].done():
            if len(running := [future for future in futures if not future.done()]) < most:
                return True
            if self._seconds_left() <= 0:
                break
            wait(running, min(_POLL, self._seconds_left()), FIRST_COMPLETED)
        return False

    def _send(self, errand: Errand[T]) -> Future[T]:
        try:
            return (self._executor or self._own).submit(errand)
        except Exception:  # it is broken, or shut down
            self._executor = None
            return self._own.submit(errand)

    def _outcome(self, errand: Errand[T], future: Future[T]) -> T:
        self._wait(errand, future)
        if future.cancelled() or future.exception():  # if it was not a lost worker, it will recur
            self._wait(errand, future := self._own.submit(errand))
        return future.result()

    def _wait(self, errand: Errand[T], future: Future[T]) -> None:
        while wait([future], min(_POLL, max(self._seconds_left(), 1e-3))).not_done:
            if self._seconds_left() <= 0:
                errand.halt()
                if wait([future], _POLL).not_done:
                    raise TimeoutError


def _width(executor: Any) -> int:
    if hasattr(executor, "nthreads"):
        return max(sum(executor.nthreads().values()), 1)
    return int(getattr(executor, "_max_workers", None) or os.cpu_count() or 1)


def as_executor(executor: Any) -> Any:
    """None, or one with the interface of `concurrent.futures`."""
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise InvalidTypeError(
            f"executor must be an Executor or a Dask Client, not {show(executor)}"
        )
    is_dask = hasattr(executor, "get_executor")
    if is_dask and executor.status in ("closing", "closed"):
        raise InvalidValueError("this Dask Client is closed; start a new one, or pass no executor")
    # Work with a timeout is not a pure function.
    return executor.get_executor(pure=False) if is_dask else executor
