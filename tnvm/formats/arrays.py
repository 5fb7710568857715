"""Read one array of numbers from a file, with NumPy's and SciPy's own loaders."""

import faulthandler
import io
import math
import re
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tnvm.errors import ParseError, TnvmError
from tnvm.support.checks import Array, show
from tnvm.support.host import require_memory
from tnvm.support.paths import FilePath, as_path, decoded, file_errors, read_bytes

# What the loaders raise for a damaged file. NumPy reads a header as a Python literal.
_DAMAGE = (
    *(ValueError, TypeError, OverflowError, SyntaxError, RecursionError, tokenize.TokenError),
    *(EOFError, IndexError, KeyError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error),
)
# A spreadsheet's errors are no comments, and its note of the delimiter is one.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])[^\r\n]*|\Asep=.")
_SPACED_SIGN = re.compile(r"(?<=[0-9.]) ([-+]) (?=[-+0-9.e]{1,40}j)")  # as in 1 + 2j
_DECIMAL_COMMA = re.compile("(?<=[0-9]),(?=[0-9])")
_QUOTED_DECIMAL = re.compile(r'"[-+(]*[0-9]+,[0-9]')
_FRACTION, _TWO_COMMAS = re.compile(",(?:[2-9]|[0-9]{2})"), re.compile(",[0-9]+j?,")
_IN_BRACKETS = re.compile(r"\([0-9.]+\)")


def load_array(path: FilePath) -> Array:
    """The file's extension, one of `ARRAY_FILES`, tells its format. Nothing is ever unpickled."""
    file = as_path(path)
    load, writer = _LOADERS[file.suffix.lower()]
    with file_errors("read", file):
        return _checked(lambda: load(file), str(file), writer)


def array_in(data: bytes, name: str) -> Array:
    """Read an array from the bytes of a .npy file, or of a table of numbers."""
    if data.startswith(np.lib.format.MAGIC_PREFIX):
        return _checked(lambda: np.load(io.BytesIO(data)), name, "numpy.save")
    if data.startswith((b"PK", b"MATLAB")):
        raise ParseError(f"{name} looks like a .npz or .mat file; name it, with that extension")
    return _checked(lambda: _from_table(decoded(data)), name, "numpy.savetxt")


def _checked(load: Callable[[], Any], name: str, writer: str) -> Array:
    try:
        with np.errstate(over="ignore"):
            array = np.asanyarray(load())
    except TnvmError:
        raise
    except _DAMAGE as error:
        reason = str(error).partition("; use `usecols`")[0]
        complaint = f"{name} is not a whole array of numbers from {writer}"
        raise ParseError(f"{complaint}: {reason}") from None
    if array.dtype.kind not in "biufc":
        raise ParseError(f"{name} must hold numbers, not {array.dtype}")
    require_memory(16 * array.size, f"the array in {name}")
    return np.array(array, np.complex128)


def _from_npy(file: Path) -> Array:
    """Read a .npy file by mapping it, which checks its size before anything is allocated."""
    return np.lib.format.open_memmap(file, "r")


def _from_npz(file: Path) -> Array:
    with zipfile.ZipFile(file) as archive:
        name = _only_name(archive.namelist(), file)
        require_memory(2 * archive.getinfo(name).file_size, f"the array in {file}")
        return np.asarray(np.load(io.BytesIO(archive.read(name))))


def _from_mat(file: Path) -> Array:
    """Read a .mat file in a subprocess, since one wrong byte can crash SciPy's reader."""
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    from scipy.io import loadmat, whosmat

    data = io.BytesIO(read_bytes(file))
    with ProcessPoolExecutor(1, initializer=faulthandler.disable) as process:

        def ask(read: Callable[[io.BytesIO], Any]) -> Any:
            try:
                return process.submit(read, data).result()
            except NotImplementedError:
                raise ParseError(f"{file} is in MATLAB's format 7.3; save it with '-v7'") from None
            except Exception as error:
                is_crash = isinstance(error, BrokenProcessPool)
                raise ValueError("it is damaged" if is_crash else error) from None

        shapes = {name: shape for name, shape, _ in ask(whosmat)}
        name = _only_name(shapes, file)
        require_memory(48 * math.prod(shapes[name]), f"the array in {file}")
        array = ask(loadmat)[name]
    if hasattr(array, "toarray"):
        array = array.tocsc()
        array.check_format(full_check=True)  # or a wrong index is written to
        array = array.toarray()
    return np.asarray(array.ravel() if np.shape(array)[:1] == (1,) else array)  # none is 1-D


def _from_table(text: str) -> Array:
    """Numbers between spaces, commas or semicolons. Complex ones end in j, or as in MATLAB in i."""
    text = _COMMENT.sub("", text.replace("−", "-"))
    if "\ufffd" in text or "\0" in text:
        raise ValueError("it is not text in UTF-8 or UTF-16; save it as UTF-8")
    if found := _IN_BRACKETS.search(text):
        raise ValueError(f"{found[0]} may mean a negative number; write it without brackets")
    text = _SPACED_SIGN.sub(r"\1", re.sub(r"(?<=[0-9.])i", "j", text))
    lines = [row for line in text.splitlines() if (row := line.rstrip(",; \t"))]
    if not lines:
        raise ValueError("it has no numbers")
    if _has_decimal_commas(lines):
        lines = [_DECIMAL_COMMA.sub(".", line) for line in lines]
    delimiter = next((mark for mark in ";," if mark in lines[0]), None)
    return np.loadtxt(lines, complex, None, delimiter, quotechar='"')


def _has_decimal_commas(lines: list[str]) -> bool:
    if ";" in lines[0]:
        return len(lines) > 1  # one line is MATLAB's 1,0;0,1
    text = "\n".join(lines)
    if "." in text:
        return False
    if _QUOTED_DECIMAL.search(text):
        return True
    # Without points, commas between numbers stand before 0, 1 or -1, as in 0,1 and 0,-1j.
    fields = text.split()
    is_between_digits = text.count(",") == len(_DECIMAL_COMMA.findall(text))
    has_columns = len(fields) > len(lines)
    return is_between_digits and bool(
        has_columns or (lines[1:] and _FRACTION.search(text) and not _TWO_COMMAS.search(text))
    )


def _only_name(names: Iterable[str], file: Path) -> str:
    if len(found := list(names)) != 1:
        raise ParseError(f"{file} must hold just one array, not {show(found)}; save it alone")
    return found[0]


_LOADERS: dict[str, tuple[Callable[[Path], Array], str]] = {
    ".npy": (_from_npy, "numpy.save"),
    ".npz": (_from_npz, "numpy.savez"),
    ".mat": (_from_mat, "MATLAB"),
}
ARRAY_FILES = tuple(_LOADERS)
