"""A progress bar that costs nothing until a run has turned out to be long."""

import sys
import time
from typing import Any

from tnvm.errors import InvalidTypeError
from tnvm.support.checks import show

_DELAY = 1.0  # seconds


def as_progress(wanted: Any) -> bool | None:
    if wanted is not None and not isinstance(wanted, bool):
        raise InvalidTypeError(f"progress must be True, False or None, not {show(wanted)}")
    return wanted


class Progress:
    """`wanted` is True or False, or None for a bar on long runs at a terminal."""

    def __init__(self, wanted: Any, total: int | None, unit: str) -> None:
        self._wanted, self._total, self._unit = as_progress(wanted), total, unit
        self._due = time.monotonic() + (0 if wanted else _DELAY)
        self._bar: Any = None

    def update(self, done: int, note: str = "", *values: Any) -> None:
        if self._bar is None:
            if self._wanted is False or time.monotonic() < self._due:
                return
            from tqdm import tqdm

            hidden = not self._wanted and not (sys.stderr is not None and sys.stderr.isatty())
            self._bar = tqdm(
                total=self._total, initial=done, unit=self._unit, leave=False, disable=hidden
            )
        self._bar.set_postfix_str(note.format(*values), refresh=False)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
