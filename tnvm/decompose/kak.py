"""The KAK decomposition of two-qubit matrices, and their circuits with the fewest CX.

See Vatan and Williams, arXiv:quant-ph/0308006.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from tnvm.decompose.euler import PAULIS, u3_angles, u3_phase
from tnvm.support.checks import Array

Layer = tuple[Array, Array]  # a matrix on each of the two qubits
Elementary = tuple[tuple[int, ...], tuple[float, ...]]  # wires, and the angles of U3 or none for CX

_NEGLIGIBLE, _DIAGONAL = 1e-13, 1e-15
_X, _Y, _Z = PAULIS
_I, CX = np.eye(2), np.eye(4, dtype=complex)[[0, 1, 3, 2]]
_H, _S = (_X + _Z) / math.sqrt(2), np.diag([1, 1j])
_CYCLE = (_I - 1j * (_X + _Y + _Z)) / 2  # by conjugation, X -> Y -> Z -> X
_CYCLES = np.array([_I, _CYCLE, _CYCLE @ _CYCLE])
_FLIPS = np.array([[[x @ y @ z for z in (_I, _Z)] for y in (_I, _Y)] for x in (_I, _X)])
# In this basis, products of one-qubit gates are real, and XX, YY and ZZ are diagonal.
_MAGIC = np.array([[1, 1j, 0, 0], [0, 0, 1j, 1], [0, 0, 1j, -1], [1, -1j, 0, 0]]) / math.sqrt(2)
_SIGNS = np.array([(_MAGIC.conj().T @ np.kron(p, p) @ _MAGIC).diagonal().real for p in PAULIS])


def u3_and_cx(matrix: Array) -> tuple[list[Elementary], float]:
    """On one or two qubits, with the phase that they lack."""
    if len(matrix) == 2:
        return [((0,), angles := u3_angles(matrix))], u3_phase(matrix, angles)
    ((layers, phase),), steps = layers_and_phases(matrix[None]), list[Elementary]()
    for layer in layers:
        for wire, local in enumerate(layer):
            steps.append(((wire,), angles := u3_angles(local)))
            phase += u3_phase(local, angles)
        steps.append(((0, 1), ()))
    return steps[:-1], phase


def weyl_point(matrix: Array) -> Array:
    """The sizes of the weights of XX, YY and ZZ, largest first. Local gates do not change them."""
    (weights,) = _cartan(matrix[None])[1]
    return np.sort(np.abs(weights - np.round(weights / (math.pi / 2)) * math.pi / 2))[::-1]


class Kak(NamedTuple):
    """A stack of matrices, each as after @ exp(i (a XX + b YY + c ZZ)) @ before, up to phase."""

    before: Array  # a stack for each qubit
    weights: Array  # rows (a, b, c), within pi/4 of 0. A single one is c, and else b is the least
    after: Array
    cx_counts: Array

    @property
    def rotation_counts(self) -> Array:
        """How many gates like RZZ each matrix takes."""
        return np.asarray((np.abs(self.weights) > 1e-13).sum(1))

    def layers(self, rows: Array) -> list[Layer]:
        """For rows that need equally many CX(0, 1), the stacks that go between those."""
        layers = _interaction(self.cx_counts[rows[0]], *self.weights[rows].T)
        layers[0] = layers[0][0] @ self.before[0, rows], layers[0][1] @ self.before[1, rows]
        layers[-1] = self.after[0, rows] @ layers[-1][0], self.after[1, rows] @ layers[-1][1]
        return layers


def kak(matrices: Array, negligible: float = _NEGLIGIBLE) -> Kak:
    before, weights, after = _cartan(matrices)
    quarters = np.round(weights / (math.pi / 2))  # each of these is a product of one-qubit gates
    weights -= quarters * math.pi / 2
    sizes = np.abs(weights)
    is_single = (sizes > negligible).sum(1) == 1
    cycles = np.where(is_single, 2 - sizes.argmax(1), 1 - sizes.argmin(1)) % 3
    weights = np.take_along_axis(weights, (np.arange(3) - cycles[:, None]) % 3, 1)
    cycle, flip = _CYCLES[cycles], _FLIPS[*(quarters.T % 2).astype(int)]
    (has_xx, has_yy, has_zz), zz = np.abs(weights.T) > negligible, np.abs(weights[:, 2])
    is_like_cx = np.abs(zz - math.pi / 4) <= negligible
    counts = np.where(has_yy, 3, np.where(has_xx, 2, has_zz * (2 - is_like_cx)))
    return Kak(
        cycle @ factorize(before), weights, factorize(after) @ flip @ cycle.conj().mT, counts
    )


def layers_between_cx(matrix: Array, negligible: float = _NEGLIGIBLE) -> list[Layer]:
    """One to four layers, in the order applied. CX(0, 1) goes between each and the next."""
    layers = kak(matrix[None], negligible).layers(np.zeros(1, int))
    return [(first.reshape(2, 2), second.reshape(2, 2)) for first, second in layers]


def layers_and_phases(
    matrices: Array, negligible: float = _NEGLIGIBLE
) -> list[tuple[Array, float]]:
    """The same for each of a stack, with the phase that its circuit lacks."""
    decomposed, found = kak(matrices, negligible), dict[int, tuple[Array, float]]()
    for count in set(decomposed.cx_counts.tolist()):
        rows = np.flatnonzero(decomposed.cx_counts == count)
        layers, product = np.empty((len(rows), count + 1, 2, 2, 2), complex), CX
        for number, (first, second) in enumerate(decomposed.layers(rows)):
            layers[:, number, 0], layers[:, number, 1] = first, second
            local = np.einsum("gab,gcd->gacbd", *layers[:, number].swapaxes(0, 1))
            product = local.reshape(-1, 4, 4) @ (CX @ product)
        phases = np.angle((product.conj() * matrices[rows]).sum((1, 2))).tolist()
        found |= zip(rows.tolist(), zip(layers, phases, strict=True), strict=True)
    return [found[row] for row in range(len(matrices))]


def _cartan(matrices: Array) -> tuple[Array, Array, Array]:
    """Each as after @ exp(i (a XX + b YY + c ZZ)) @ before, with the outer two local."""
    roots = np.linalg.det(matrices).astype(complex) ** 0.25
    special = _MAGIC.conj().T @ matrices @ _MAGIC / roots[:, None, None]
    basis, values = _real_eigenvectors(special.mT @ special)
    basis[:, :, 0] *= np.sign(np.linalg.det(basis))[:, None]
    phases = np.angle(values) / 2
    phases[:, 0] -= phases.sum(1)  # by a multiple of pi, so that the determinants are 1
    rotation = special @ basis * np.exp(-1j * phases)[:, None]
    before, after = (_MAGIC @ real @ _MAGIC.conj().T for real in (basis.mT, rotation))
    return before, phases @ _SIGNS.T / 4, after


def _real_eigenvectors(symmetric: Array) -> tuple[Array, Array]:
    """Of unitaries, with the eigenvalues. A generic mix of real and imaginary parts has them."""
    bases, values = np.empty(symmetric.shape), np.empty(symmetric.shape[:2], complex)
    errors = np.full(len(symmetric), math.inf)
    for mix in range(8):
        (rows,) = np.nonzero(errors > _DIAGONAL)
        if not len(rows):
            break
        basis = np.linalg.eigh((symmetric[rows] * cmath.exp(1j * mix)).real)[1]
        diagonal = basis.mT @ symmetric[rows] @ basis
        error = np.abs(diagonal * (1 - np.eye(4))).max((1, 2))
        is_better = error < errors[rows]
        rows, diagonal = rows[is_better], diagonal[is_better].diagonal(0, 1, 2)
        bases[rows], values[rows], errors[rows] = basis[is_better], diagonal, error[is_better]
    return bases, values


def _interaction(count: int, a: Array, b: Array, c: Array) -> list[Layer]:
    """The layers of exp(i (a XX + b YY + c ZZ)). CX turns those into X0, -X0 Z1 and Z1."""
    x, z = _exponentials(_X, a), _exponentials(_Z, c)
    if count == 3:
        return [(_I, _S.conj()), (_exponentials(_X, -b) @ _S, _H @ _S), (x, z @ _H), (_I, _I)]
    if count == 2:
        return [(_I, _I), (x, z), (_I, _I)]
    return [(_I, _H), (z, z @ _H)] if count else [(_I, _I)]


def _exponentials(pauli: Array, weights: Array) -> Array:
    return np.multiply.outer(np.cos(weights), _I) + np.multiply.outer(np.sin(weights), 1j * pauli)


def factorize(products: Array) -> Array:
    """The first factors of Kronecker products, and the second ones."""
    outer = products.reshape(-1, 2, 2, 2, 2).swapaxes(2, 3).reshape(-1, 4, 4)  # of rank 1
    longest = outer[np.arange(len(outer)), np.vecdot(outer, outer).real.argmax(1)]
    first = np.vecdot(longest[:, None], outer)
    factors = np.array([first, np.vecdot(first[:, None], outer.mT)])
    sizes = np.sqrt(np.vecdot(factors, factors).real / 2)
    return np.reshape(factors / sizes[..., None], (2, -1, 2, 2))
