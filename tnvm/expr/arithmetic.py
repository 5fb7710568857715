"""Arithmetic on SymPy scalars and arrays of them, in bounded time whatever the operands.

SymPy is exact, so a few characters can ask it for hours of work. Here every scalar carries its size
and, if it is a constant, its value in floating point, which are checked before SymPy is called.
"""

import cmath
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import sympy

from tnvm.errors import InvalidValueError
from tnvm.expr import symbolic
from tnvm.support.checks import Array

MAX_STEPS = 100_000
MAX_NESTING = 12  # of functions and powers around a parameter
MAX_UNDER_ROOT = 500
MAX_DIGITS = 400
MAX_MATRIX_POWER = 1_000_000
_TERMS_IN_A_STEP = 20
_STEPS_IN_A_FUNCTION = 10
_MAX_EXACT_TERMS, _MAX_EXACT_BITS = 16, 128  # a larger constant becomes floating point
_TOO_LARGE = "a number's size is above the limit of 1.8e308"
_UNDEFINED = "this is undefined: it divides by zero, or is at a pole of its function"


@dataclass(frozen=True, slots=True)
class Scalar:
    expression: Any
    value: complex | None = None  # None if it depends on a parameter
    terms: int = 1
    nesting: int = 0


Operand = Scalar | Array  # an array holds scalars
ZERO, ONE, MINUS_ONE = (Scalar(sympy.Integer(k), k) for k in (0, 1, -1))


def _exact_exp(exponent: Any) -> Any:
    return sympy.exp(_inexact(exponent) if exponent.has(sympy.log) else exponent)


def _exact_power(base: Any, exponent: Any) -> Any:
    if not exponent.is_Integer and _breadth(base) > MAX_UNDER_ROOT:
        raise InvalidValueError(
            f"multiplied out, what is under this root is above the limit of {MAX_UNDER_ROOT} terms"
        )
    is_simple = exponent.is_Rational and exponent.q <= 2
    return symbolic.power(base, exponent if is_simple else _inexact(exponent))


def _breadth(expression: Any) -> int:
    """About how many terms SymPy makes as it looks for the branch that a root is on."""
    parts = [_breadth(part) for part in expression.args]
    if expression.is_Pow and expression.exp.is_Integer:
        terms = parts[0] ** min(max(abs(int(expression.exp)), 2), MAX_UNDER_ROOT.bit_length())
    elif expression.is_Mul or not parts:
        terms = math.prod(parts)
    else:
        terms = sum(parts) * (1 if expression.is_Add else 2)
    return int(min(terms, MAX_UNDER_ROOT + 1))


def _inexact(exponent: Any) -> Any:
    """SymPy would work out 12^(123456789/10^9) in integers of a hundred million digits."""
    return exponent.xreplace({n: sympy.Float(n) for n in exponent.atoms(sympy.Rational)})


# Each function in SymPy and in floating point.
FUNCTIONS: dict[str, tuple[Callable[[Any], Any], Callable[[complex], complex]]] = {
    "sqrt": (lambda z: _exact_power(z, sympy.S.Half), cmath.sqrt),
    "exp": (_exact_exp, cmath.exp),
    "ln": (sympy.log, cmath.log),
    "sin": (sympy.sin, cmath.sin),
    "cos": (sympy.cos, cmath.cos),
    "tan": (sympy.tan, cmath.tan),
    "sec": (sympy.sec, lambda z: 1 / cmath.cos(z)),
    "csc": (sympy.csc, lambda z: 1 / cmath.sin(z)),
    "cot": (sympy.cot, lambda z: 1 / cmath.tan(z)),
}


def number(text: str) -> Scalar:
    if len(text) > MAX_DIGITS:
        raise InvalidValueError(f"a number is longer than the limit of {MAX_DIGITS} digits")
    if math.isinf(value := float(text)):
        raise InvalidValueError(_TOO_LARGE)
    return _constant(sympy.Rational(Fraction(text)), value, 1) if value else ZERO


def shape(operand: Operand) -> tuple[int, ...]:
    return () if isinstance(operand, Scalar) else operand.shape


class Arithmetic:
    """The operations of one definition, which share a budget of steps."""

    def __init__(self) -> None:
        self._steps = 0.0

    def add(self, terms: Sequence[Operand]) -> Operand:
        if len(shapes := {shape(term) for term in terms} - {()}) > 1:
            raise InvalidValueError(f"arrays of shapes {sorted(shapes)} cannot be added")
        if not shapes:
            return self._sum(*terms)
        self._spend(len(terms) * math.prod(*shapes) / _TERMS_IN_A_STEP)
        sums = map(self._sum, *(array.flat for array in np.broadcast_arrays(*map(np.array, terms))))
        return np.array(list(sums)).reshape(*shapes)

    def multiply(self, left: Operand, right: Operand) -> Operand:
        """Two arrays give a matrix product, on each matrix of a stack."""
        if isinstance(left, Scalar):
            return self._each(lambda item: self._product(left, item), right)
        if isinstance(right, Scalar):
            return self._each(lambda item: self._product(item, right), left)
        if sorted((left.ndim, right.ndim)) not in ([2, 2], [2, 3]) or (
            left.shape[-1] != right.shape[-2]
        ):
            raise InvalidValueError(
                f"arrays of shapes {left.shape} and {right.shape} have no matrix product"
            )
        if left.ndim == 3:
            return np.array([self.multiply(matrix, right) for matrix in left])
        if right.ndim == 3:
            return np.array([self.multiply(left, matrix) for matrix in right])
        rows, columns = ([_nonzero(line) for line in lines] for lines in (left, right.T))
        self._spend(len(rows) * len(columns) / _TERMS_IN_A_STEP)
        shared = [[row.keys() & column.keys() for column in columns] for row in rows]
        self._spend(0, ahead=sum(len(places) for line in shared for places in line))
        return np.array(
            [
                [
                    self._sum(*[self._product(row[k], column[k]) for k in places])
                    for column, places in zip(columns, line, strict=True)
                ]
                for row, line in zip(rows, shared, strict=True)
            ]
        )

    def divide(self, left: Operand, right: Operand) -> Operand:
        """A scalar over an array is divided by each entry."""
        if shape(left) and shape(right):
            raise InvalidValueError("an array cannot be divided by an array")
        return self.multiply(left, self._each(lambda item: self.power(item, MINUS_ONE), right))

    def power(self, base: Operand, exponent: Operand) -> Any:
        if not isinstance(exponent, Scalar):
            raise InvalidValueError("an exponent must be a scalar; write e^M out as a matrix")
        if not isinstance(base, Scalar):
            return self._matrix_power(base, exponent.expression)
        if base.expression is sympy.E:
            return self.call("exp", exponent)
        return self._function(_exact_power, pow, base, exponent)

    def call(self, name: str, operand: Operand) -> Scalar:
        if not isinstance(operand, Scalar):
            raise InvalidValueError(f"{name} takes a scalar, not an array")
        return self._function(*FUNCTIONS[name], operand)

    def _matrix_power(self, matrix: Array, count: Any) -> Operand:
        if matrix.shape != (len(matrix),) * 2:
            raise InvalidValueError(f"only a square matrix has powers, not shape {matrix.shape}")
        if not (count.is_Integer and 0 <= count <= MAX_MATRIX_POWER):
            raise InvalidValueError(
                f"a matrix power must be an integer from 0 to the limit of {MAX_MATRIX_POWER:,}"
            )
        self._spend(matrix.size / _TERMS_IN_A_STEP)
        result: Operand = matrix if count else np.array([ZERO, ONE])[np.eye(len(matrix), dtype=int)]
        for bit in f"{int(count):b}"[1:]:
            result = self.multiply(result, result)
            if bit == "1":
                result = self.multiply(result, matrix)
        return result

    def _each(self, function: Callable[[Scalar], Scalar], operand: Operand) -> Operand:
        if isinstance(operand, Scalar):
            return function(operand)
        self._spend(operand.size / _TERMS_IN_A_STEP)
        return np.array([function(item) for item in operand.flat]).reshape(operand.shape)

    def _sum(self, *terms: Any) -> Scalar:
        kept = [term for term in terms if term is not ZERO]
        if len(kept) < 2:
            return kept[0] if kept else ZERO
        return self._apply(sympy.Add, lambda *values: sum(values), kept, len(kept) - 1)

    def _product(self, left: Scalar, right: Scalar) -> Scalar:
        if left is ZERO or right is ZERO:
            return ZERO
        steps = 1 + len(left.expression.args) // 2  # SymPy sorts a product anew for each factor
        return self._apply(operator.mul, operator.mul, (left, right), steps)

    def _function(self, exact: Any, rounded: Any, *operands: Scalar) -> Scalar:
        nesting = 1 + max(operand.nesting for operand in operands)
        if nesting > MAX_NESTING:
            raise InvalidValueError(
                f"functions, powers and divisors nest deeper than the limit of {MAX_NESTING}"
            )
        is_plain = all(operand.expression.is_Rational for operand in operands)
        result = self._apply(exact, rounded, operands, 1 if is_plain else _STEPS_IN_A_FUNCTION)
        if result.value is not None:
            return result
        _check_numbers(result.expression)
        return Scalar(result.expression, None, result.terms, nesting)

    def _apply(self, exact: Any, rounded: Any, operands: Sequence[Scalar], steps: int) -> Scalar:
        terms = 1 + sum(operand.terms for operand in operands)
        self._spend(steps + terms / _TERMS_IN_A_STEP)
        values = [operand.value for operand in operands]
        value = None if None in values else _finite(rounded, *values)
        expression = exact(*[operand.expression for operand in operands])
        if value is None and not expression.is_number:
            return Scalar(expression, None, terms, max(operand.nesting for operand in operands))
        _check_numbers(expression)
        if value is None or expression.is_Rational:
            value = _finite(complex, expression)
        return _constant(expression, value, terms if expression.args else 1)

    def _spend(self, steps: float, ahead: int = 0) -> None:
        self._steps += steps
        if self._steps + ahead > MAX_STEPS:
            raise InvalidValueError(
                f"working this out takes more than the limit of {MAX_STEPS:,} steps; "
                "define smaller gates, and multiply them with @"
            )


def _nonzero(line: Array) -> dict[int, Scalar]:
    return {place: item for place, item in enumerate(line) if item is not ZERO}


def _constant(expression: Any, value: complex, terms: int) -> Scalar:
    numbers = (expression,) if expression.is_Rational else expression.atoms(sympy.Rational)
    if terms > _MAX_EXACT_TERMS or any(max(abs(n.p), n.q) >> _MAX_EXACT_BITS for n in numbers):
        expression, terms = sympy.Float(value.real) + sympy.Float(value.imag) * sympy.I, 5
    return ZERO if expression is ZERO.expression else Scalar(expression, value, terms)


def _finite(function: Callable[..., complex], *operands: Any) -> complex:
    try:
        value = complex(function(*operands)) + 0j  # no -0.0, which would pick a branch cut's side
    except OverflowError:
        raise InvalidValueError(_TOO_LARGE) from None
    except (ZeroDivisionError, ValueError):
        raise InvalidValueError(_UNDEFINED) from None
    if not cmath.isfinite(value):
        raise InvalidValueError(_TOO_LARGE)
    return value


def _check_numbers(expression: Any) -> None:
    for atom in expression.atoms():
        if atom is sympy.zoo or atom is sympy.nan:
            raise InvalidValueError(_UNDEFINED)
        if atom.is_Number:
            _finite(float, atom)
