"""The options of a fit, checked."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tnvm.fit.freedom import FREEDOMS
from tnvm.fit.multistart.restarts import HAS_CALLBACK, HAS_THREADS
from tnvm.fit.result import Result
from tnvm.fit.solvers.choice import METHODS, Goal
from tnvm.fit.targets import Target
from tnvm.runtime import clock
from tnvm.runtime.budget import as_timeout
from tnvm.runtime.progress import as_progress
from tnvm.support.checks import as_choice, as_float, as_int, as_memory_limit, as_threads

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
    is_usual: bool  # on one thread, and up to a phase
    has_starts: bool  # whether the user gave them
    callback: Callback | None = None
    deadline: float = math.inf  # on the clock of timeouts
    is_halted: Callable[[], bool] | None = None  # whether another thread has asked it to end

    @property
    def flags(self) -> int:
        """As `restarts.reset` takes them."""
        return HAS_THREADS * (self.threads > 1) | HAS_CALLBACK * (self.callback is not None)

    def goal(self, target: Target) -> Goal:
        return Goal(target, self.method, self.tol, self.memory_limit)

    def begun_now(self) -> "Options":
        return self._replace(deadline=clock.now() + self.timeout)


def as_options(*given: Any, **named: Any) -> Options:
    """Check the options. The result is cached, since small fits come by the thousand."""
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
    return Options(
        DEFAULT_STARTS if starts is None else min(as_int(starts, "starts", 1), _MAX_STARTS),
        as_float(tol, "tol", 0),
        as_choice(method, "method", METHODS),
        count := as_threads(threads),
        as_timeout(timeout),
        as_progress(progress),
        as_memory_limit(memory_limit),
        as_choice(up_to, "up_to", FREEDOMS),
        count == 1 and up_to == "phase",
        starts is not None,
    )
