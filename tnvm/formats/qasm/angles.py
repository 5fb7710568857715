"""Angles in OpenQASM: numbers, or formulas of the parameters of a gate definition."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from tnvm.errors import InvalidValueError

MAX_DEPTH = 200
FUNCTIONS: dict[str, Callable[..., float]] = {
    **{name: getattr(math, name) for name in "sin cos tan asin acos atan exp sqrt".split()},
    "ln": math.log,
}
_OPERATORS: dict[str, Callable[..., float]] = {
    **FUNCTIONS,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": math.pow,
}


class Formula(NamedTuple):
    operator: str
    operands: tuple["Angle", ...]
    depth: int
    size: int


Angle = float | str | Formula  # text is the name of a parameter


def combine(symbol: str, *operands: Angle) -> Angle:
    """An operator or function on some angles. Numbers are worked out at once."""
    numbers = [operand for operand in operands if isinstance(operand, float)]
    if len(numbers) == len(operands):
        return _calculate(symbol, numbers)
    depth = 1 + max(o.depth if isinstance(o, Formula) else 0 for o in operands)
    if depth > MAX_DEPTH:
        raise InvalidValueError(f"this angle nests deeper than the limit of {MAX_DEPTH} operators")
    return Formula(symbol, operands, depth, 1 + sum(map(size, operands)))


def evaluate(angle: Angle, values: Mapping[str, float]) -> float:
    if isinstance(angle, Formula):
        return _calculate(angle.operator, [evaluate(part, values) for part in angle.operands])
    return values[angle] if isinstance(angle, str) else angle


def size(angle: Angle) -> int:
    return angle.size if isinstance(angle, Formula) else 1


def names(angle: Angle) -> Iterator[str]:
    if isinstance(angle, Formula):
        for operand in angle.operands:
            yield from names(operand)
    elif isinstance(angle, str):
        yield angle


def is_affine(angle: Angle) -> bool:
    match angle:
        case Formula("+" | "-", operands):
            return all(map(is_affine, operands))
        case Formula("*", (float(), varying)) | Formula("*" | "/", (varying, float())):
            return is_affine(varying)
    return not isinstance(angle, Formula)


def _calculate(symbol: str, numbers: list[float]) -> float:
    try:
        result = _OPERATORS[symbol](*numbers)
    except OverflowError:
        result = math.inf
    except ZeroDivisionError:
        raise InvalidValueError("an angle has a division by zero") from None
    except ValueError:
        shown = symbol.join(f"({number:g})" for number in numbers)
        raise InvalidValueError(
            f"{symbol if symbol in FUNCTIONS else ''}{shown} is not a real number"
        ) from None
    if math.isinf(result):
        raise InvalidValueError("a number's size is above the limit of 1.8e308")
    return result
