"""Read and write the files that users name, with errors in their terms."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from tnvm.errors import FileError, InvalidTypeError, InvalidValueError, MissingFileError, ParseError
from tnvm.support.checks import show
from tnvm.support.files import check_replaceable, write_atomically
from tnvm.support.host import format_bytes, require_memory

FilePath = str | os.PathLike[str]
MAX_BYTES = 1 << 30  # more than the largest result of `optimize` takes
_CHUNK = 64 << 20
_FORMATS = {
    **dict.fromkeys(
        ".png .jpg .jpeg .gif .bmp .webp .tif .tiff .svg .pdf .eps".split(), "a picture"
    ),
    **dict.fromkeys(".npy .npz .mat .csv .tsv .xlsx .h5".split(), "an array"),
    **dict.fromkeys(".qasm .qasm2 .qasm3".split(), "OpenQASM"),
    ".json": "JSON",
    ".qpy": "Qiskit's QPY",
    ".py": "Python",
    ".ipynb": "a notebook",
}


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


def format_named(path: Path) -> str | None:
    return _FORMATS.get(path.suffix.lower())


def check_format(path: Path, written: str) -> None:
    """A file whose name claims another format may hold something else, which would be lost."""
    if (claimed := format_named(path)) not in (None, written):
        raise InvalidValueError(
            f"{show(path.name)} names {claimed}, and this writes {written}; name a .qasm file for "
            "qasm.dump, a .json file for tnvm.save, or an .svg file for Circuit.draw"
        )


def read_bytes(path: Path) -> bytes:
    with file_errors("read", path), open(path, "rb") as file:
        _check_size(os.fstat(file.fileno()).st_size)
        return read_stream(file)


def read_stream(file: BinaryIO) -> bytes:
    data = bytearray()
    while chunk := file.read(_CHUNK):
        data += chunk
        _check_size(len(data))
    return bytes(data)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ParseError(f"the file is larger than the limit of {format_bytes(MAX_BYTES)}")
    require_memory(4 * size, "reading this file")


def decoded(data: bytes) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32. Other bytes, as in a comment, give U+FFFD."""
    return data.decode(json.detect_encoding(data), "replace")


def write_text(path: Path, text: str) -> None:
    """Write a file that `read_bytes` will take. If that fails, the earlier file is intact."""
    data = text.encode()
    if len(data) > MAX_BYTES:
        raise InvalidValueError(
            f"this circuit needs a file of {format_bytes(len(data))}, and the limit is "
            f"{format_bytes(MAX_BYTES)}; write it in parts"
        )
    with file_errors("write", path):
        if _is_a_stream(path):
            path.write_bytes(data)
        else:
            write_atomically(path, data)


def check_writable(path: Path, size: int) -> None:
    """Refuse now if `write_text` could not write so many bytes."""
    with file_errors("write", path):
        if path.is_dir() or not _is_a_stream(path):
            check_replaceable(path, size)


def _is_a_stream(path: Path) -> bool:
    """A pipe or a device must not be replaced."""
    return path.exists() and not path.is_file()


@contextlib.contextmanager
def file_errors(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
        raise kind(f"cannot {verb} {str(path)!r}: {error.strerror or error}") from None
