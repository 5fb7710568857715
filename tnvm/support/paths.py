"""Read and write the files that users name, with errors in their terms."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from tnvm.errors import FileError, InvalidTypeError, InvalidValueError, MissingFileError, ParseError
from tnvm.support.checks import show
from tnvm.support.files import write_atomically
from tnvm.support.host import format_bytes

FilePath = str | os.PathLike[str]
MAX_BYTES = 64 << 20


def as_path(path: Any) -> Path:
    try:
        name = os.fsdecode(os.fsencode(path))
    except UnicodeEncodeError:
        raise InvalidValueError(f"this system cannot spell the file name {path!a}") from None
    except TypeError:
        raise InvalidTypeError(f"a path must be text or a pathlib.Path, not {show(path)}") from None
    if not name or "\0" in name or "\n" in name:
        raise InvalidValueError(f"{show(name)} is not the name of a file")
    return Path(name)


def read_bytes(path: Path) -> bytes:
    with file_errors("read", path), open(path, "rb") as file:
        return read_stream(file)


def read_stream(file: BinaryIO) -> bytes:
    data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ParseError(f"the file is larger than the limit of {format_bytes(MAX_BYTES)}")
    return data


def write_text(path: Path, text: str) -> None:
    """Write a file that `read_bytes` will take. If that fails, the earlier file is intact."""
    data = text.encode()
    if len(data) > MAX_BYTES:
        raise InvalidValueError(
            f"this circuit needs a file of {format_bytes(len(data))}, and the limit is "
            f"{format_bytes(MAX_BYTES)}; write it in parts"
        )
    with file_errors("write", path):
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            path.write_bytes(data)
        else:
            write_atomically(path, data)


@contextlib.contextmanager
def file_errors(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
        raise kind(f"cannot {verb} {str(path)!r}: {error.strerror or error}") from None
