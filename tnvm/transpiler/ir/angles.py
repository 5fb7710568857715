"""An angle in the IR is a float, or `Affine` in free parameters.

A float is *exact* if it is a multiple of pi/4. Exact angles are always made by `snapped`, so one
look-up tells them from the others.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from tnvm.circuit.parameters import Expression, Parameter, Value, affine_form, formula_of
from tnvm.expr.tensor import Node, Symbolic
from tnvm.support.recent import remembered

QUARTER, EIGHTH = math.pi / 2, math.pi / 4  # of a circle
EIGHTHS: dict[object, int] = {k * EIGHTH: k for k in range(-4, 5)}
NOISE = 2e-14  # what rounding may leave on an exact angle
MAX_TERMS = 64  # in one angle, so that sums stay cheap


@dataclass(frozen=True, slots=True)
class Affine:
    """A constant plus multiples of symbols. Symbols are numbers, so it can go to any process."""

    terms: tuple[tuple[int, float], ...]
    constant: float = 0.0

    def __add__(self, other: "Angle") -> "Angle":
        if not isinstance(other, Affine):
            return Affine(self.terms, self.constant + other)
        terms = dict(self.terms)
        add_terms(terms, other, 1.0)
        return affine(terms.items(), self.constant + other.constant)

    __radd__ = __add__

    def __mul__(self, factor: float) -> "Affine":
        return Affine(tuple([(k, factor * c) for k, c in self.terms]), factor * self.constant)

    __rmul__ = __mul__

    def __float__(self) -> float:
        """Its value at one generic point, at which the validator compares circuits."""
        return self.constant + sum([c * math.sin(1 + (k + 1) ** 1.5) for k, c in self.terms])


Angle = float | Affine


def affine(terms: Iterable[tuple[int, float]], constant: float = 0.0) -> Angle:
    kept = sorted([term for term in terms if term[1]])
    return Affine(tuple(kept), constant) if kept else constant


def can_add(first: Angle, second: Angle) -> bool:
    if isinstance(first, Affine) and isinstance(second, Affine):
        return len({symbol for symbol, _ in first.terms + second.terms}) <= MAX_TERMS
    return True


def add_terms(total: dict[int, float], angle: Angle, factor: float) -> None:
    """Add a multiple of the symbolic part of an angle to a sum."""
    for symbol, coefficient in angle.terms if isinstance(angle, Affine) else ():
        total[symbol] = total.get(symbol, 0.0) + factor * coefficient


def snapped(angle: float, tolerance: float = NOISE) -> float:
    """The same rotation, up to sign, in (-pi, pi]. It is exact if it nearly was."""
    eighths = round(angle / EIGHTH)
    if abs(angle - eighths * EIGHTH) <= tolerance:
        return ((eighths + 3) % 8 - 3) * EIGHTH
    return math.remainder(angle, math.tau)


class Symbols:
    """Numbers for a circuit's parameters, and for those of its expressions that are not affine."""

    def __init__(self) -> None:
        self._numbers: dict[Parameter | Expression, int] = {}
        self._values: list[Parameter | Expression] = []

    def angle_of(self, value: Value) -> Angle:
        if not isinstance(value, Parameter | Expression):
            return value
        if isinstance(value, Expression) and (form := affine_form(formula_of(value)[0])):
            terms, constant = dict[int, float](), form[0]
            for slope, operand in zip(form[1], formula_of(value)[1], strict=True):
                add_terms(terms, angle := self.angle_of(operand), slope)
                constant += slope * (angle.constant if isinstance(angle, Affine) else angle)
            return affine(terms.items(), constant)
        return Affine(((self.number_of(value), 1.0),))

    def number_of(self, value: Parameter | Expression) -> int:
        if (number := self._numbers.setdefault(value, len(self._values))) == len(self._values):
            self._values.append(value)
        return number

    def value_of(self, angle: Angle) -> Value:
        if not isinstance(angle, Affine):
            return angle
        symbols, coefficients = zip(*angle.terms, strict=True)
        if coefficients == (1,) and not angle.constant:
            return self._values[symbols[0]]
        operands = tuple([self._values[symbol] for symbol in symbols])
        return Expression(_formula(coefficients, angle.constant), operands)


def in_chunks(terms: Mapping[int, float]) -> list[Affine]:
    """A long sum as several angles. Terms of zero stay."""
    items = sorted(terms.items())
    return [Affine(tuple(items[k : k + MAX_TERMS])) for k in range(0, len(items), MAX_TERMS)]


@remembered
def _formula(coefficients: tuple[float, ...], constant: float) -> Symbolic:
    nodes: list[Node] = [("float", constant)] * bool(constant)
    summands = [0] * len(nodes)
    for k, coefficient in enumerate(coefficients):
        nodes.append(("param", k))
        if coefficient != 1:
            nodes += [("float", coefficient), ("mul", len(nodes), len(nodes) - 1)]
        summands.append(len(nodes) - 1)
    nodes += [("add", *summands)] * (len(summands) > 1)
    return Symbolic(nodes, len(nodes) - 1, len(coefficients))
