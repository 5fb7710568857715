"""The classical operators: those of Python, on 64-bit integers and finite floats."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tnvm.errors import InvalidTypeError, InvalidValueError, OutOfRangeError, TnvmError
from tnvm.lang.program import Kind, Number

INT_LIMIT = 1 << 63
KINDS: tuple[Kind, ...] = (bool, int, float)  # each converts to those after it


class Operator(NamedTuple):
    meaning: Callable[..., Any]
    least: Kind  # narrower operands are converted to this kind
    most: Kind  # wider ones are refused
    result: Kind | None = None  # None: the kind of the operands


def _index(position: int, size: int) -> int:
    if not -size <= position < size:
        raise OutOfRangeError(f"index {position} is out of range for a size of {size}")
    return position % size


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, float):
        return math.pow(base, exponent)
    if exponent < 0:
        raise InvalidValueError(
            f"the integer {base} has no power {exponent}; write {base}.0 ** k, which is a float"
        )
    return base ** min(exponent, 64 + exponent % 2)  # enough to overflow, without the wait


def _in_python(names: str, least: Kind, most: Kind, result: Kind | None = None) -> dict[str, Any]:
    return {
        name.rstrip("_"): Operator(getattr(operator, name), least, most, result)
        for name in names.split()
    }


FUNCTIONS = "sqrt exp log sin cos tan asin acos atan".split()
OPERATORS: dict[str, Operator] = {
    **_in_python("add sub mul floordiv mod neg abs", int, float),
    **_in_python("truediv", float, float),
    **_in_python("and_ or_ xor", bool, int),
    **_in_python("rshift", int, int),
    **_in_python("eq ne lt le gt ge", int, float, bool),
    **{name: Operator(getattr(math, name), float, float) for name in FUNCTIONS},
    "lshift": Operator(lambda value, places: value << min(places, 64), int, int),
    "pow": Operator(_power, int, float),
    "exp2": Operator(lambda exponent: math.ldexp(1.0, exponent), int, int, float),
    "min": Operator(min, int, float),
    "max": Operator(max, int, float),
    "floor": Operator(lambda value: float(math.floor(value)), float, float),
    "rint": Operator(lambda value: round(value, 0), float, float),
    "index": Operator(_index, int, int),
    **{kind.__name__: Operator(kind, bool, float, kind) for kind in KINDS},
}


_NEUTRAL = {"add": 0, "sub": 0, "lshift": 0, "rshift": 0, "mul": 1, "truediv": 1}


def unchanged_operand(name: str, operands: Sequence[Any]) -> Any:
    """The operand that is the result, as in `x + 0` and `1 * x`, or else None."""
    if name in _NEUTRAL:
        for kept in (0, 1) if name in ("add", "mul") else (0,):
            other = operands[1 - kept]
            if isinstance(other, int | float) and other == _NEUTRAL[name]:
                return operands[kept]
    return None


def widest(*kinds: Kind) -> Kind:
    return max(kinds, key=KINDS.index)


def operand_kind(name: str, kinds: Sequence[Kind]) -> Kind:
    """The one kind in which an operator takes operands of these kinds."""
    _, least, most, _ = OPERATORS[name]
    kind = widest(least, *kinds)
    if widest(kind, most) is not most:
        raise InvalidTypeError(f"'{name}' takes integers, not floats; convert with .astype(int)")
    return kind


def evaluate(name: str, operands: Sequence[Number]) -> Number:
    try:
        value: Number = OPERATORS[name].meaning(*operands)
        if math.isfinite(value) if type(value) is float else -INT_LIMIT <= value < INT_LIMIT:
            return value
        reason = f"it does not fit in a 64-bit {type(value).__name__}"
    except TnvmError:
        raise
    except (ArithmeticError, ValueError) as error:
        reason = str(error)
    raise InvalidValueError(f"{name}({', '.join(map(str, operands))}) has no value: {reason}")
