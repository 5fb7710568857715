"""The options of a fit, checked."""

import functools
import math
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.fit.choice import METHODS
from tnvm.fit.freedom import FREEDOMS
from tnvm.fit.progress import as_progress
from tnvm.fit.result import Result
from tnvm.support.checks import as_choice, as_float, as_int, as_memory_limit, as_threads, show

DEFAULT_STARTS = 256
_MAX_STARTS = 1 << 62

Callback = Callable[[Result], Any]


class Options(NamedTuple):
    starts: int
    tol: float
    method: str
    threads: int
    timeout: float
    progress: bool | None
    memory_limit: int | None
    up_to: str


def as_options(*given: Any, **named: Any) -> Options:
    """Small fits come by the thousand, with the same options, so those are checked just once."""
    try:
        return _checked(*given, **named)
    except TypeError:  # it may only be that one of them has no hash
        return _checked.__wrapped__(*given, **named)


@functools.lru_cache(8, typed=True)
def _checked(
    starts: Any = None,
    tol: Any = 0.0,
    method: Any = "auto",
    threads: Any = 1,
    timeout: Any = None,
    progress: Any = None,
    memory_limit: Any = None,
    up_to: Any = "phase",
) -> Options:
    is_endless = timeout is None or (isinstance(timeout, float) and timeout == math.inf)
    return Options(
        DEFAULT_STARTS if starts is None else min(as_int(starts, "starts", 1), _MAX_STARTS),
        as_float(tol, "tol", 0),
        as_choice(method, "method", METHODS),
        as_threads(threads),
        math.inf if is_endless else as_float(timeout, "timeout", 0),
        progress if progress is None else as_progress(progress),
        memory_limit if memory_limit is None else as_memory_limit(memory_limit),
        as_choice(up_to, "up_to", FREEDOMS),
    )


def check_callback(callback: Any) -> None:
    if callback is not None and not callable(callback):
        raise InvalidTypeError(f"callback must be a function of one result, not {show(callback)}")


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


def as_key(seed: Any) -> int:
    """The 63 bits from which every start's random numbers follow."""
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(1 << 63))
    if seed is None:
        return int.from_bytes(os.urandom(8)) >> 1
    return as_int(seed, "seed", 0) % ((1 << 63) - 25)  # a prime, so that every bit counts
