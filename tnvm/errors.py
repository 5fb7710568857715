"""The exception types. Each is a `TnvmError` and also the matching builtin."""

from typing import Any


class TnvmError(Exception):
    """The base of every refusal that tnvm makes."""


class InvalidValueError(TnvmError, ValueError):
    """An argument has the right type and a value that cannot be used."""


class UndefinedError(InvalidValueError):
    """A result is NaN or infinite at the parameters given."""


class InvalidTypeError(TnvmError, TypeError):
    """An argument has the wrong type."""


class OutOfRangeError(InvalidValueError, IndexError):
    """A wire, dit or position does not exist."""


class ParseError(InvalidValueError):
    """Text cannot be read. `line` and `column` count from 1, and are None where unknown."""

    def __init__(self, message: str, line: int | None = None, column: int | None = None) -> None:
        self.message, self.line, self.column = message, line, column
        place = f"line {line}" if column is None else f"line {line}, column {column}"
        super().__init__(message if line is None else f"{place}: {message}")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.message, self.line, self.column)


class BytecodeError(InvalidValueError):
    """The verifier refused a program."""


class ResourceError(TnvmError, MemoryError):
    """A job is too big. `needed` and `limit` are in bytes, where memory is what ran short."""

    def __init__(self, message: str, needed: int | None = None, limit: int | None = None) -> None:
        super().__init__(message)
        self.needed, self.limit = needed, limit

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.needed, self.limit)


class FileError(TnvmError, OSError):
    """A file cannot be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A file or its folder does not exist."""


class MissingExtraError(TnvmError, ImportError):
    """A feature needs an optional package that is not installed."""


class DeviceError(TnvmError, RuntimeError):
    """A device is missing, or cannot do what was asked of it."""


class WorkerError(TnvmError, RuntimeError):
    """An executor refused a task, or lost it twice."""


class OutOfReachError(InvalidValueError):
    """The gates at hand cannot make the target."""
