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
_SINGLE = 2.0**-22  # the error of a few float32 operations on a unit vector
_SAMPLE = 8192  # numbers that are inspected for their digits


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


def rounding_error(matrix: Array) -> float:
    """About how far, in spectral norm, rounding may have moved these inexact unit columns.

    That is one unit of the last decimal, from 3 to 12, for each nonzero number in a column, or
    float32's error. It is 0 if they show neither, as one-digit numbers such as 0.6 or 1e-4 do not.
    """
    parts = np.stack([matrix.real, matrix.imag]).reshape(2 * len(matrix), -1)
    sample = np.abs(parts[parts != 0])
    sample = sample[:: 1 + len(sample) // _SAMPLE]
    is_single = np.array_equal(sample, sample.astype(np.float32))
    least, most_nonzero = _SINGLE * is_single, np.count_nonzero(parts, axis=0).max()
    for decimals in range(3, 13):
        if np.allclose(sample, sample.round(decimals), rtol=least / 4, atol=1e-15):
            units = np.rint(sample * 10.0**decimals)
            is_rounded = np.any((units > 10) & (units % 10 != 0))
            return float(max(least, is_rounded * math.sqrt(most_nonzero) / 10**decimals))
    return least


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
    return polar_factor(matrix)


def polar_factor(matrices: Array) -> Array:
    """The nearest isometry to a matrix, or to each of a stack."""
    left, _, right = np.linalg.svd(matrices, full_matrices=False)
    return np.asarray(left @ right)


@remembered
def _identity(side: int) -> Array:
    return np.eye(side, dtype=complex)
