"""What the subcommands share: exit statuses, notes and lists of numbers."""

import enum
import sys


class Status(enum.IntEnum):
    SUCCESS = 0
    MISS = 1
    BAD_INPUT = 2
    BUG = 70
    INTERRUPTED = 130  # this and the next are what a shell reports for the signal
    CLOSED_PIPE = 141


def say(message: str) -> None:
    print(f"tnvm: {message}", file=sys.stderr)


def integers(text: str) -> list[int]:
    return [int(item) for item in text.split(",")]


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
