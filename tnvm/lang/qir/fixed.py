"""Floats as integers times a power of two, where that is exact. Hardware often has no floats.

A float is still computed as a double too. `QirBuilder.finish` drops whichever form goes unused.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from tnvm.lang.arithmetic import INT_LIMIT, OPERATORS
from tnvm.lang.qir.builder import Operand, QirBuilder, Scaled, is_known, kind_of

_EXACT = 1 << 53  # doubles hold every integer up to here
_EXPONENTS = range(-1000, 960)  # within which no 64-bit integer overflows or underflows
_MONOTONE = "add sub mul neg min max".split()
_COMPARISONS = "eq ne lt le gt ge".split()


class FixedPoint:
    """Keeps the builder's `ranges` and `scaled`. `integers` is an unchecked `OperatorWriter`."""

    def __init__(self, builder: QirBuilder, integers: Callable[..., Operand]) -> None:
        self._builder, self._integers = builder, integers

    def bounds(self, name: str, operands: Sequence[Operand]) -> tuple[int, int] | None:
        """The least and the greatest result of an operator, if it surely gives a 64-bit int."""
        if kind_of(operands[0]) is not int:
            return (0, 1) if name == "int" and kind_of(operands[0]) is bool else None
        ranges = list(map(self._builder.range_of, operands))
        low, high = ranges[-1]
        is_shift = name in ("lshift", "rshift") and 0 <= low <= high < 64
        if name in _MONOTONE or is_shift or (name == "floordiv" and low > 0):
            ends = [OPERATORS[name].meaning(*corner) for corner in itertools.product(*ranges)]
        elif name in ("and", "or", "xor"):
            every = [end for limits in ranges for end in limits]
            size = 1 << max(max(end, ~end) for end in every).bit_length()
            ends = [-size if min(every) < 0 else 0, size - 1]
        elif name == "abs":
            ends = [0, max(-low, high)]
        elif name == "mod" and low > 0:
            ends = [0, high - 1]
        else:
            return None
        return (min(ends), max(ends)) if -INT_LIMIT <= min(ends) <= max(ends) < INT_LIMIT else None

    def compute(self, name: str, operands: Sequence[Operand]) -> Scaled | Operand | None:
        """An operator's result without a double, or else None. It is `Scaled` if it is a float."""
        if name == "float" and kind_of(operands[0]) is not float:
            return Scaled(self._integers("int", operands[0]), 0)
        if name in _COMPARISONS and kind_of(operands[0]) is float:
            return self._compare(name, operands)
        numbers = [scaled for scaled in map(self._builder.scaled_of, operands) if scaled]
        if len(numbers) < len(operands):
            return None
        result = self._scale(name, *numbers)
        if result is None and all(self._is_exact(number) for number in numbers):
            result = (self._binary if numbers[1:] else self._unary)(name, *numbers)
            if isinstance(result, Scaled) and not self._is_exact(result):
                return None
        return None if isinstance(result, Scaled) and result.exponent not in _EXPONENTS else result

    def branch(self, condition: Operand, *sides: Callable[[], list[Operand]]) -> list[Operand]:
        """`QirBuilder.branch` for two sides that give values, which stay scaled if both are."""
        builder, found = self._builder, list[list[Scaled | None]]()

        def with_integers(side: Callable[[], list[Operand]]) -> list[Operand]:
            values = side()
            found.append(list(map(builder.scaled_of, values)))
            return [*values, *[scaled.integer if scaled else 0 for scaled in found[-1]]]

        first, second = sides
        both = builder.branch(
            condition, lambda: with_integers(first), lambda: with_integers(second)
        )
        values, integers = both[: len(found[0])], both[len(found[0]) :]
        for value, integer, a, b in zip(values, integers, found[0], found[-1], strict=True):
            if a and b and not is_known(condition):
                exponent, gap = min(a.exponent, b.exponent), a.exponent - b.exponent
                is_coarser = self._integers("xor", condition, gap < 0)
                shift = self._integers("mul", self._integers("int", is_coarser), abs(gap))
                if self.bounds("lshift", [integer, shift]):
                    shifted = Scaled(self._integers("lshift", integer, shift), exponent)
                    builder.scaled[value] = shifted
        return list(values)

    def _is_exact(self, number: Scaled) -> bool:
        return max(map(abs, self._builder.range_of(number.integer))) <= _EXACT

    def _scale(self, name: str, a: Scaled, b: Scaled | None = None) -> Scaled | None:
        """Multiply or divide by a power of two, which changes only the exponent; or else None."""
        if name == "mul" and b and is_known(a.integer):
            a, b = b, a
        if name in ("mul", "truediv") and b and is_known(b.integer) and b.integer == 1:
            return Scaled(a.integer, a.exponent + (b.exponent if name == "mul" else -b.exponent))
        return None

    def _unary(self, name: str, a: Scaled) -> Scaled | Operand | None:
        n, (integer, exponent) = self._integers, a
        if name in ("neg", "abs"):
            return Scaled(n(name, integer), exponent)
        if name == "bool":
            return n(name, integer)
        places = min(-exponent, 63)
        if name == "floor":
            return a if exponent >= 0 else Scaled(n("rshift", integer, places), 0)
        if name == "int" and exponent >= 0:
            return self._at(a, 0)
        if name == "int":  # towards zero
            up = n("mul", n("int", n("lt", integer, 0)), (1 << places) - 1)
            return n("rshift", n("add", integer, up), places)
        return None

    def _binary(self, name: str, a: Scaled, b: Scaled) -> Scaled | None:
        if name == "pow" and is_known(b.integer) and b == (1, 1):
            name, b = "mul", a
        exponent, integers = a.exponent + b.exponent, [a.integer, b.integer]
        if name != "mul":
            exponent = min(a.exponent, b.exponent)
            integers = [self._at(a, exponent), self._at(b, exponent)]
        if None in integers or not self.bounds(name, integers):
            return None
        return Scaled(self._integers(name, *integers), 0 if name == "floordiv" else exponent)

    def _compare(self, name: str, operands: Sequence[Operand]) -> Operand | None:
        numbers = [self._builder.scaled_of(value) for value in operands if not is_known(value)]
        if not all(numbers):
            return None
        exponent = min(number.exponent for number in numbers if number) - 1

        def integer(value: Operand) -> Operand | None:
            if not is_known(value):
                return self._at(self._builder.scaled[value], exponent)
            steps = Fraction(value) / Fraction(2) ** (exponent + 1)
            # Between two values that the other side can have, halfway is as good as anywhere.
            return max(-2 * _EXACT, min(math.floor(steps) + math.ceil(steps), 2 * _EXACT))

        integers = list(map(integer, operands))
        return None if None in integers else self._integers(name, *integers)

    def _at(self, number: Scaled, exponent: int) -> Operand | None:
        """The integer for an exponent that is no greater, if a double still holds it."""
        shift = [number.integer, number.exponent - exponent]
        bounds = self.bounds("lshift", shift)
        is_exact = bounds and max(map(abs, bounds)) <= _EXACT
        return self._integers("lshift", *shift) if is_exact else None
