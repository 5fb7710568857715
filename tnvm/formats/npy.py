"""Read an array of numbers from NumPy's .npy format."""

import tokenize

import numpy as np

from tnvm.errors import ParseError
from tnvm.formats.paths import FilePath, as_path, file_errors
from tnvm.support.checks import Array
from tnvm.support.host import require_memory

# What NumPy raises for a damaged header, which it reads as a Python literal.
_DAMAGE = ValueError, TypeError, OverflowError, SyntaxError, RecursionError, tokenize.TokenError


def load_array(path: FilePath) -> Array:
    """Mapping the file checks its size before anything is allocated, and never unpickles."""
    file = as_path(path)
    with file_errors("read", file):
        try:
            with np.errstate(over="ignore"):
                mapped = np.lib.format.open_memmap(file, "r")
        except _DAMAGE as error:
            raise ParseError(
                f"{file} is not a whole array of numbers from numpy.save: {error}"
            ) from None
    if mapped.dtype.kind not in "biufc":
        raise ParseError(f"{file} must hold numbers, not {mapped.dtype}")
    require_memory(16 * mapped.size, f"the array in {file}")
    return np.array(mapped, np.complex128)
