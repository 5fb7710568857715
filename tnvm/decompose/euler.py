"""Matrices on one wire: Euler angles on a qubit, and Givens rotations on a qudit."""

import cmath
import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from tnvm.support.checks import Array

_NEGLIGIBLE = 1e-13
PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def euler_angles(matrix: Array) -> tuple[float, float, float, float]:
    """A global phase, and the rotations about Z, Y and Z in the order applied."""
    (top, right), (bottom, corner) = matrix.tolist()
    root = cmath.sqrt(top * corner - right * bottom)
    total, difference = -cmath.phase(top / root), cmath.phase(bottom / root)
    tilt = 2 * math.atan2(abs(bottom), abs(top))
    return cmath.phase(root), total - difference, tilt, total + difference


def nearest_euler(
    matrix: Array, negligible: float = _NEGLIGIBLE
) -> tuple[float, float, list[float]]:
    """The phase, the error and the rotations. Near a tilt of 0 or pi, the first is taken as 0."""
    phase, first, tilt, last = euler_angles(matrix)
    if (off := min(tilt, math.pi - tilt)) > negligible:
        return phase, 0.0, [first, tilt, last]
    return phase, off / 2, [0.0, 0.0, last + first] if tilt < 1 else [0.0, math.pi, last - first]


def u3_angles(matrix: Array) -> tuple[float, float, float]:
    first, tilt, last = nearest_euler(matrix)[2]
    return (tilt, last, first) if tilt else (0.0, 0.0, math.remainder(last, math.tau))


def u3_phase(matrix: Array, angles: tuple[float, float, float]) -> float:
    """The global phase that the U3 of these angles lacks."""
    cosine, sine = math.cos(angles[0] / 2), math.sin(angles[0] / 2)
    return cmath.phase(matrix[0, 0] * cosine + matrix[1, 0] * cmath.rect(sine, -angles[1]))


def two_level_turns(
    matrix: Array, matters: Callable[[float], float]
) -> Iterator[tuple[list[int], Array]]:
    """Matrices on two levels, and then phases on one, in the order applied."""
    rest = matrix.conj().T.astype(complex)  # what is done to make this the identity is the matrix
    for j, k in itertools.combinations(range(len(rest)), 2):
        if matters(abs(rest[k, j])):
            top, bottom = rest[[j, k], j] / np.linalg.norm(rest[[j, k], j])
            turn = np.array([[top.conjugate(), bottom.conjugate()], [bottom, -top]])
            rest[[j, k]] = turn @ rest[[j, k]]
            yield [j, k], turn
    yield from (([k], z.conjugate()) for k, z in enumerate(rest.diagonal()) if matters(abs(z - 1)))


def rotation(axis: int, angle: float) -> Array:
    """RX, RY or RZ, for the axis 0, 1 or 2."""
    c, s = math.cos(angle / 2), math.sin(angle / 2)
    if axis == 2:
        return np.array([[c - 1j * s, 0j], [0j, c + 1j * s]])
    return np.array([[c, -s], [s, c]] if axis else [[c, -1j * s], [-1j * s, c]], complex)


def unitarity_defect(matrix: Array) -> float:
    """A bound on how far it is from being unitary, as a gate with rounded constants is."""
    defect = matrix.conj().T @ matrix - np.eye(len(matrix))
    return math.sqrt(np.vdot(defect, defect).real)


def general_angles(matrix: Array) -> list[float]:
    """Those with which the general gate of one wire is this unitary, up to a phase."""
    if len(matrix) == 2:
        return [*u3_angles(matrix)]
    rest, turns = matrix.astype(complex), dict[tuple[int, int], tuple[float, float]]()
    for j, k in itertools.combinations(range(len(rest)), 2):  # each clears one entry of row j
        kept, cleared = rest[j, j], rest[j, k]
        if abs(cleared) > 1e-15:
            theta, phi = (
                2 * math.atan2(abs(cleared), abs(kept)),
                np.angle(-1j * (kept or 1) / cleared),
            )
            turns[j, k], sine = (theta, phi), 1j * math.sin(theta / 2) * np.exp(1j * phi)
            undo = [[math.cos(theta / 2), -sine.conjugate()], [sine, math.cos(theta / 2)]]
            rest[:, [j, k]] = rest[:, [j, k]] @ undo
    phases = np.angle(rest.diagonal() / rest[0, 0])
    angles = [*phases[1:]]
    for j, k in itertools.combinations(range(len(rest)), 2):  # the phases go to the front
        theta, phi = turns.get((j, k), (0.0, 0.0))
        angles += theta, theta and phi + phases[k] - phases[j]
    return [*map(float, angles)]
