"""Check that a matrix has orthonormal columns, and mend it if only rounding is in the way."""

import math

import numpy as np

from tnvm.errors import InvalidValueError
from tnvm.support.checks import Array
from tnvm.support.host import require_memory
from tnvm.support.recent import remembered

EXACT = 1e-13  # the largest entry of M^H M - I that is taken for floating-point error
ROUNDED = 1e-4  # the largest that is taken for rounding, where a small error may be a mistake
_SMALL = 64


def isometry_error(matrix: Array) -> float:
    """The largest entry of M^H M - I."""
    columns = matrix.shape[1]
    require_memory(3 * matrix.nbytes, "checking this matrix")
    with np.errstate(all="ignore"):
        gram = matrix.conj().T @ matrix
        gram -= _identity(columns) if columns <= _SMALL else np.eye(columns)
        return float(np.abs(gram).max())


def rounding_limit(rows: int) -> float:
    """The most that rounding to 3 decimals can put in M^H M - I, or in the norm of a state."""
    return min(1.5e-3 * math.sqrt(rows), 0.05)


def nearest_isometry(matrix: Array, complaint: str, limit: float) -> Array:
    """`matrix`, or its nearest isometry if it was rounded. `complaint` begins the refusal."""
    # A small matrix of the right norm cannot overflow, and one more product bounds its error.
    if max(matrix.shape) <= _SMALL and abs(np.vdot(matrix, matrix).real - matrix.shape[1]) < 1:
        gap = matrix.conj().T.dot(matrix) - _identity(matrix.shape[1])
        if np.vdot(gap, gap).real <= EXACT**2:
            return matrix
    error = isometry_error(matrix)
    if error <= EXACT:
        return matrix
    if not error <= limit:
        raise InvalidValueError(
            f"{complaint}: it is off by {error:.2g}, and only rounding up to {limit:.2g} is mended"
        )
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return np.asarray(left @ right)


@remembered
def _identity(side: int) -> Array:
    return np.eye(side, dtype=complex)
