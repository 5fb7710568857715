"""What the subcommands share: exit statuses, signals, notes and lists of numbers."""

import contextlib
import enum
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any

STREAM = "-"  # standard input, or standard output


class Status(enum.IntEnum):
    SUCCESS = 0
    MISS = 1
    BAD_INPUT = 2
    BUG = 70
    INTERRUPTED = 130  # this and the next are what a shell reports for the signal
    CLOSED_PIPE = 141


@contextlib.contextmanager
def handling(signals: Sequence[int], handler: Any) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()  # no other gets signals
    earlier = {number: signal.signal(number, handler) for number in signals if is_main}
    try:
        yield
    finally:
        for number, restored in earlier.items():
            signal.signal(number, restored)


def say(message: str) -> None:
    print(f"tnvm: {message}", file=sys.stderr)


def integers(text: str) -> list[int]:
    return [int(item) for item in text.split(",")]


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
