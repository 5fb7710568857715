"""The clock of timeouts. It stands still while machine code is compiled or loaded."""

import contextlib
import math
import time
from collections.abc import Iterator

_state = 0.0, math.inf  # the seconds left out so far, and since when it has stood


def now() -> float:
    """Seconds on a monotonic clock, without those spent compiling."""
    left_out, stopped_at = _state
    return min(time.monotonic(), stopped_at) - left_out


@contextlib.contextmanager
def stopped() -> Iterator[None]:
    """Stop the clock. Call it only under the compiler's lock."""
    global _state
    left_out, stopped_at = _state = _state[0], time.monotonic()
    try:
        yield
    finally:
        _state = left_out + time.monotonic() - stopped_at, math.inf
