"""What the subcommands share: exit statuses, notes, and files told apart by their extension."""

import enum
import sys
from pathlib import Path

from tnvm import Circuit, ParseError, load, qasm
from tnvm.errors import InvalidValueError


class Status(enum.IntEnum):
    SUCCESS = 0
    MISS = 1
    BAD_INPUT = 2
    BUG = 70
    INTERRUPTED = 130  # this and the next are what a shell reports for the signal
    CLOSED_PIPE = 141


def say(message: str) -> None:
    print(f"tnvm: {message}", file=sys.stderr)


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def extension(path: str) -> str:
    return Path(path).suffix.lower()


def read_circuit(path: str) -> Circuit:
    if extension(path) in (".npy", ".npz"):
        raise InvalidValueError(f"{path}: expected a circuit, in OpenQASM 2 or as .json")
    try:
        return load(path) if extension(path) == ".json" else qasm.load(path)
    except ParseError as error:
        raise InvalidValueError(f"{path}: {error}") from None


def read_without_final_measurements(path: str) -> Circuit:
    circuit = read_circuit(path)
    body = circuit.without_final_measurements()
    if dropped := len(circuit) - len(body):
        say(f"{path}: dropped {count_of(dropped, 'final measurement')}")
    return body
