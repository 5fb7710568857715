"""The budget of a search, and the checks of the options that fits and searches share."""

import math
import os
from typing import Any, NamedTuple

import numpy as np

from tnvm.errors import InvalidTypeError
from tnvm.runtime.pool import as_executor
from tnvm.runtime.progress import as_progress
from tnvm.support.checks import as_choice, as_float, as_int, as_threads, show

OBJECTIVES = ("count", "depth")
_PRIME = (1 << 63) - 25  # so that every bit of a larger seed counts


class Budget(NamedTuple):
    tries: float
    timeout: float = math.inf
    threads: int = 1
    executor: Any = None
    progress: bool | None = False

    def with_default(self, tries: int) -> "Budget":
        """This budget, limited to `tries` if it has neither tries nor a timeout."""
        return self._replace(tries=tries) if self.tries == self.timeout == math.inf else self


def as_budget(
    tries: Any, timeout: Any, threads: Any, executor: Any, progress: Any, callback: Any
) -> Budget:
    most = math.inf if tries is None else min(as_int(tries, "tries", 1), 1 << 53)
    check_callback(callback)
    as_executor(executor)
    return Budget(most, as_timeout(timeout), as_threads(threads), executor, as_progress(progress))


def as_timeout(timeout: Any) -> float:
    """The timeout in seconds; infinity for None."""
    is_endless = timeout is None or (isinstance(timeout, float) and timeout == math.inf)
    return math.inf if is_endless else as_float(timeout, "timeout", 0)


def is_by_depth(objective: Any) -> bool:
    return as_choice(objective, "objective", OBJECTIVES) == "depth"


def check_callback(callback: Any) -> None:
    if callback is not None and not callable(callback):
        raise InvalidTypeError(f"callback must be a function of one result, not {show(callback)}")


def as_key(seed: Any) -> int:
    """The 63 bits from which every start's random numbers follow."""
    if type(seed) is int and 0 <= seed < _PRIME:
        return seed
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(1 << 63))
    if seed is None:
        return int.from_bytes(os.urandom(8)) >> 1
    return as_int(seed, "seed", 0) % _PRIME
