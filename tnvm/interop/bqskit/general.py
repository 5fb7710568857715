"""Pauli and variable-unitary gates stand for any unitary, and so does `gates.unitary`."""

import itertools

import numpy as np

from tnvm.circuit.gates.qudits import givens
from tnvm.support.checks import Array


def parameters_for(matrix: Array) -> tuple[Array, float]:
    """The parameters at which `gates.unitary` is this matrix, and the phase that is left over."""
    dim = len(matrix)
    if dim == 2:  # U3
        phase = float(np.angle(matrix[0, 0]))
        phi = np.angle(matrix[1, 0]) - phase
        lam = np.angle(np.linalg.det(matrix)) - 2 * phase - phi
        return np.array([2 * np.arctan2(abs(matrix[1, 0]), abs(matrix[0, 0])), phi, lam]), phase
    # Undo the rotations from the last to the first. Each clears one entry above the diagonal.
    rest, angles = np.array(matrix, complex), list[float]()
    rotation = givens(2, 0, 1)
    for j, k in reversed(list(itertools.combinations(range(dim), 2))):
        above, on = rest[j, k], rest[k, k]
        pair = [2 * np.arctan2(abs(above), abs(on)), np.angle(on) - np.angle(above) - np.pi / 2]
        rest[[j, k]] = rotation.matrix(pair).conj().T @ rest[[j, k]]
        angles[:0] = pair
    first, *others = np.angle(rest.diagonal())
    return np.concatenate([np.subtract(others, first), angles]), float(first)
