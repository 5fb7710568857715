"""The options that `synthesize` and `optimize` share."""

import math
from typing import Any, NamedTuple

from tnvm.fit.options import as_executor, as_options, check_callback
from tnvm.support.checks import as_choice, as_int

OBJECTIVES = ("count", "depth")


class Budget(NamedTuple):
    tries: float
    timeout: float = math.inf
    threads: int = 1
    executor: Any = None
    progress: bool | None = False

    def with_default(self, tries: int) -> "Budget":
        """Those tries, if it has no limit yet."""
        return self._replace(tries=tries) if self.tries == self.timeout == math.inf else self


def as_budget(
    tries: Any, timeout: Any, threads: Any, executor: Any, progress: Any, callback: Any
) -> Budget:
    options = as_options(threads=threads, timeout=timeout, progress=progress)
    most = math.inf if tries is None else min(as_int(tries, "tries", 1), 1 << 53)
    check_callback(callback)
    as_executor(executor)
    return Budget(most, options.timeout, options.threads, executor, options.progress)


def is_by_depth(objective: Any) -> bool:
    return as_choice(objective, "objective", OBJECTIVES) == "depth"
