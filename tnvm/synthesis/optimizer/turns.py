"""The angles with which a run of qubit gates makes a matrix, in closed form.

The arithmetic takes plain numbers for one matrix, and arrays for many.
"""

import cmath
import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from tnvm.circuit.gates.gate import Gate
from tnvm.decompose.euler import euler_angles
from tnvm.support.checks import Array
from tnvm.support.recent import remembered
from tnvm.synthesis.optimizer.free import turners_of
from tnvm.synthesis.optimizer.matrices import matrix_of

Pattern = tuple[tuple[Gate, tuple[float | None, ...]], ...]  # None is an angle still to be found
Column = tuple[Any, Any]  # the first of a matrix with determinant 1, which tells the rest
Atan2 = Callable[[Any, Any], Any]


class Turns(NamedTuple):
    """Constants with a turn about Z between each two, in the order applied."""

    constants: list[Column]
    speeds: list[float]
    middle: tuple[float, float, complex]  # for three turns; see `_middle_of`

    def solved(self, column: Column, atan2: Atan2) -> tuple[list[Any], Any]:
        """The angles, and how far they leave it from the matrix."""
        if not self.speeds:
            top, bottom = _times(_inverse(self.constants[0]), column)
            return [], abs(bottom) + abs(top.imag)
        opening, *inner, closing = self.constants
        top, bottom = _times(_inverse(closing), _times(column, _inverse(opening)))
        if not inner:
            return [-2 * atan2(top.imag, top.real) / self.speeds[0]], abs(bottom)
        between, middle = inner[0], []
        if inner[1:]:  # only the middle turn changes the sizes of the entries
            least_top, least_bottom, offset = self.middle
            half = _root(abs(bottom) ** 2 - least_bottom) + 1j * _root(abs(top) ** 2 - least_top)
            half *= offset / abs(half)
            between = _times(inner[1], _times((half.conjugate(), 0), between))
            middle = [2 * atan2(half.imag, half.real)]
        above, below = between[0] * top.conjugate(), bottom * between[1].conjugate()
        total, difference = atan2(above.imag, above.real), atan2(below.imag, below.real)
        angles = total - difference, *middle, total + difference
        gap = abs(abs(top * between[1]) - abs(bottom * between[0]))
        return [angle / speed for angle, speed in zip(angles, self.speeds, strict=True)], gap


@remembered
def as_turns(pattern: Pattern) -> Turns | None:
    """On a qubit, if at most three angles are to be found, and each turns about one axis."""
    constants, speeds = [np.eye(2, dtype=complex)], list[float]()
    if sum([x.count(None) for _, x in pattern]) > 3:
        return None
    for gate, x in pattern:
        if None not in x:
            constants[-1] = matrix_of(gate, cast(tuple[float, ...], x)) @ constants[-1]
            continue
        turner = next((own for own in turners_of(gate) if x[own.place] is None), None)
        if turner is None or x.count(None) > 1:
            return None
        basis, at_zero = turner.basis[:, ::-1], matrix_of(gate, [angle or 0.0 for angle in x])
        constants[-1:] = basis.conj().T @ constants[-1], at_zero @ basis
        speeds.append(2 * turner.speed)
    middle = _middle_of(*constants[1:3]) if len(speeds) == 3 else (0, 0, 1)
    return Turns([column_of(matrix.tolist()) for matrix in constants], speeds, middle)


def _middle_of(early: Array, late: Array) -> tuple[float, float, complex]:
    """The least squares that a turn between two constants leaves in the column, and its origin."""
    (_, _, first, before), (_, after, second, _) = euler_angles(early), euler_angles(late)
    least = math.cos((first + second) / 2) ** 2, math.sin((first - second) / 2) ** 2
    return *least, cmath.exp(-0.5j * (before + after))


def column_of(rows: Any) -> Column:
    """Of a unitary, up to its phase."""
    (top, right), (bottom, corner) = rows
    root = (top * corner - right * bottom + 0j) ** 0.5
    return top / root, bottom / root


def _times(left: Column, right: Column) -> Column:
    (a, b), (c, d) = left, right
    return a * c - b.conjugate() * d, b * c + a.conjugate() * d


def _inverse(column: Column) -> Column:
    return column[0].conjugate(), -column[1]


def _root(square: Any) -> Any:
    """Just above zero, if that is negative."""
    return ((square + abs(square)) / 2 + 1e-300) ** 0.5
