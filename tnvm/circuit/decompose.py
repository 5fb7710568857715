"""Small matrices in closed form: as U3 gates and the fewest CX, or two levels at a time."""

import cmath
import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from tnvm.errors import InvalidValueError
from tnvm.support.checks import Array

Layer = tuple[Array, Array]  # a matrix on each of the two qubits
Elementary = tuple[tuple[int, ...], tuple[float, ...]]  # wires, and the angles of U3 or none for CX

_NEGLIGIBLE = 1e-13
_I, CX = np.eye(2), np.eye(4, dtype=complex)[[0, 1, 3, 2]]
_X, _Y, _Z = PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_H, _S = (_X + _Z) / math.sqrt(2), np.diag([1, 1j])
_CYCLE = (_I - 1j * (_X + _Y + _Z)) / 2  # by conjugation, X -> Y -> Z -> X
# In this basis, products of one-qubit gates are real, and XX, YY and ZZ are diagonal.
_MAGIC = np.array([[1, 1j, 0, 0], [0, 0, 1j, 1], [0, 0, 1j, -1], [1, -1j, 0, 0]]) / math.sqrt(2)
_SIGNS = np.array([(_MAGIC.conj().T @ np.kron(p, p) @ _MAGIC).diagonal().real for p in PAULIS])


class OutOfReachError(InvalidValueError):
    """The gates at hand cannot make the target."""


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


def u3_and_cx(matrix: Array) -> tuple[list[Elementary], float]:
    """On one or two qubits, with the phase that they lack."""
    if len(matrix) == 2:
        return [((0,), angles := u3_angles(matrix))], u3_phase(matrix, angles)
    steps, phase, product = list[Elementary](), 0.0, np.eye(4)
    for layer in layers_between_cx(matrix):
        for wire, own in enumerate(layer):
            steps.append(((wire,), angles := u3_angles(own)))
            phase += u3_phase(own, angles)
        steps.append(((0, 1), ()))
        product = CX @ np.kron(*layer) @ product
    return steps[:-1], phase + cmath.phase(np.vdot(CX @ product, matrix))


def rotation(axis: int, angle: float) -> Array:
    """RX, RY or RZ, for the axis 0, 1 or 2."""
    c, s = math.cos(angle / 2), math.sin(angle / 2)
    if axis == 2:
        return np.array([[c - 1j * s, 0j], [0j, c + 1j * s]])
    return np.array([[c, -s], [s, c]] if axis else [[c, -1j * s], [-1j * s, c]], complex)


def weyl_point(matrix: Array) -> Array:
    """The sizes of the weights of XX, YY and ZZ, largest first. Local gates do not change them."""
    weights = _cartan(matrix)[1]
    return np.sort(np.abs(weights - np.round(weights / (math.pi / 2)) * math.pi / 2))[::-1]


def layers_between_cx(matrix: Array, negligible: float = _NEGLIGIBLE) -> list[Layer]:
    """One to four layers, in the order applied. CX(0, 1) goes between each and the next."""
    before, weights, after = _cartan(matrix)
    for axis, pauli in enumerate(PAULIS):  # a quarter turn is a product of one-qubit gates
        turns = round(weights[axis] / (math.pi / 2))
        weights[axis] -= turns * math.pi / 2
        after = after @ np.linalg.matrix_power(np.kron(pauli, pauli), turns % 2)
    cycle = np.kron(_CYCLE, _CYCLE)
    sizes = np.abs(weights)
    is_single = np.count_nonzero(sizes > negligible) == 1
    # Bring the only weight to ZZ, or else the smallest to YY.
    for _ in range((2 - sizes.argmax() if is_single else 1 - sizes.argmin()) % 3):
        before, weights, after = cycle @ before, np.roll(weights, 1), after @ cycle.conj().T
    layers = _interaction(weights, negligible)
    layers[0] = _factorize(np.kron(*layers[0]) @ before)
    layers[-1] = _factorize(after @ np.kron(*layers[-1]))
    return layers


def _cartan(matrix: Array) -> tuple[Array, Array, Array]:
    """`matrix` as after @ exp(i (a XX + b YY + c ZZ)) @ before, with the outer two local."""
    special = _MAGIC.conj().T @ matrix @ _MAGIC / complex(np.linalg.det(matrix)) ** 0.25
    square = special.T @ special
    # The real and imaginary parts share their eigenvectors, which a generic mix of them reveals.
    bases = [np.linalg.eigh((square * cmath.exp(1j * k)).real)[1] for k in range(8)]
    basis = min(bases, key=lambda b: np.abs(np.triu(b.T @ square @ b, 1)).max())
    basis[:, 0] *= np.sign(np.linalg.det(basis))
    phases = np.angle((basis.T @ square @ basis).diagonal()) / 2
    phases[0] -= phases.sum()  # by a multiple of pi, so that the determinants are 1
    rotation = special @ basis * np.exp(-1j * phases)
    before, after = (_MAGIC @ real @ _MAGIC.conj().T for real in (basis.T, rotation))
    return before, _SIGNS @ phases / 4, after


def _interaction(weights: Array, negligible: float) -> list[Layer]:
    """The layers of exp(i (a XX + b YY + c ZZ)). CX turns those into X0, -X0 Z1 and Z1."""
    a, b, c = weights
    if abs(b) > negligible:
        return [
            (_I, _S.conj()),
            (rotation(0, 2 * b) @ _S, _H @ _S),
            (rotation(0, -2 * a), rotation(2, -2 * c) @ _H),
            (_I, _I),
        ]
    if abs(a) <= negligible and abs(c) <= negligible:
        return [(_I, _I)]
    if abs(a) <= negligible and abs(abs(c) - math.pi / 4) <= negligible:
        return [(_I, _H), (rotation(2, -2 * c), rotation(2, -2 * c) @ _H)]
    return [(_I, _I), (rotation(0, -2 * a), rotation(2, -2 * c)), (_I, _I)]


def _factorize(product: Array) -> Layer:
    """The two factors of a Kronecker product."""
    left, _, right = np.linalg.svd(product.reshape(2, 2, 2, 2).swapaxes(1, 2).reshape(4, 4))
    return left[:, 0].reshape(2, 2) * math.sqrt(2), right[0].reshape(2, 2) * math.sqrt(2)
