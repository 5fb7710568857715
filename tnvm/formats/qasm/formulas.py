"""Values in OpenQASM: numbers, or formulas of what is not yet known."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from tnvm.circuit.parameters import Expression, Named, Value
from tnvm.errors import InvalidValueError
from tnvm.expr.tensor import Node, Symbolic

MAX_DEPTH, MAX_DIGITS, MAX_FREE_TERMS = 200, 4000, 10_000
_MAX_TERMS = 1_000_000
_MAX_BITS = math.ceil(MAX_DIGITS * math.log2(10))
_TOO_LONG = f"this integer is longer than the limit of {MAX_DIGITS:,} digits"
_TOO_LARGE = "a number's size is above the limit of 1.8e308"
_ANALYTIC = "sin cos tan asin acos atan exp log".split()
# The operator that each name calls, and how many values it takes.
FUNCTIONS = {
    **{name: (name, 1) for name in (*_ANALYTIC, "sqrt", "abs", "sign", "floor", "ceiling")},
    **{f"arc{name}": (f"a{name}", 1) for name in ("sin", "cos", "tan")},
    "ln": ("log", 1),
    "pow": ("**", 2),
    "mod": ("%", 2),
}


class Bits(NamedTuple):
    """The number that some dits encode, least significant first."""

    dits: tuple[int, ...] | range
    is_signed: bool = False


class Formula(NamedTuple):
    operator: str
    operands: tuple["Term", ...]
    depth: int
    size: int
    reads_bits: bool


Term = float | str | Named | Bits | Formula  # text is a parameter of a gate definition


def _whole(number: float) -> int:
    if number != int(number):
        raise InvalidValueError(f"{number:g} is no integer, as operators on bits need")
    return int(number)


def _power(base: float, exponent: float) -> float:
    if not (isinstance(base, int) and isinstance(exponent, int) and exponent >= 0):
        return math.pow(base, exponent)
    if exponent * (abs(base).bit_length() - 1) > _MAX_BITS:
        raise InvalidValueError(_TOO_LONG)
    return int(base**exponent)


def _quotient(a: int, b: int) -> int:
    """Integer division that rounds towards 0, as in C."""
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


def _remainder(a: float, b: float) -> float:
    return a - b * _quotient(a, b) if isinstance(a, int) and isinstance(b, int) else math.fmod(a, b)


OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in (*_ANALYTIC, "sqrt")},
    "abs": abs,
    "sign": lambda a: (a > 0) - (a < 0),
    "floor": lambda a: float(math.floor(a)),
    "ceiling": lambda a: float(math.ceil(a)),
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": _quotient,
    "%": _remainder,
    "**": _power,
    "<<": lambda a, b: _whole(a) << min(_whole(b), _MAX_BITS + 1),
    ">>": lambda a, b: _whole(a) >> _whole(b),
    "&": lambda a, b: _whole(a) & _whole(b),
    "|": lambda a, b: _whole(a) | _whole(b),
    "^": operator.xor,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "&&": lambda a, b: bool(a and b),
    "||": lambda a, b: bool(a or b),
    "!": operator.not_,
}


def literal(text: str) -> float:
    """The value of a literal. Integers and bit strings give an int."""
    is_bits, has_base = text[0] in "\"'", text[1:2].lower() in ("x", "o", "b")
    try:
        if not (is_bits or has_base or text.replace("_", "").isdigit()):
            return real(text)
        if len(text) > (_MAX_BITS if is_bits else MAX_DIGITS):
            raise InvalidValueError(_TOO_LONG)
        return int(text[1:-1], 2) if is_bits else int(text, 0 if has_base else 10)
    except InvalidValueError:
        raise
    except ValueError:
        raise InvalidValueError(f"{text[:40]} is neither a number nor a string of bits") from None


def real(number: str | float) -> float:
    try:
        if math.isfinite(result := float(number)):
            return result
    except OverflowError:
        pass
    raise InvalidValueError(_TOO_LARGE)


def combine(symbol: str, *operands: Term) -> Term:
    """An operator or function on some terms. Numbers are worked out at once."""
    for operand in operands:
        if not isinstance(operand, (float, int)):
            break
    else:
        return _calculate(symbol, operands)
    depth = 1 + max(o.depth if isinstance(o, Formula) else 0 for o in operands)
    if depth > MAX_DEPTH:
        raise InvalidValueError(f"this angle nests deeper than the limit of {MAX_DEPTH} operators")
    if (terms := 1 + sum(map(size, operands))) > _MAX_TERMS:
        raise InvalidValueError(f"this expands to more than the limit of {_MAX_TERMS:,} terms")
    return Formula(symbol, operands, depth, terms, any(map(reads_bits, operands)))


def evaluate(term: Term, values: Mapping[Any, Term]) -> Term:
    """The term with `values` substituted for its unknowns."""
    if isinstance(term, Formula):
        return combine(term.operator, *[evaluate(part, values) for part in term.operands])
    return term if isinstance(term, (float, int)) else values[term]


def size(term: Term) -> int:
    return term.size if isinstance(term, Formula) else 1


def reads_bits(term: Term) -> bool:
    return term.reads_bits if isinstance(term, Formula) else isinstance(term, Bits)


def unknowns(term: Term) -> Iterator[str | Named | Bits]:
    if isinstance(term, Formula):
        for operand in term.operands:
            yield from unknowns(operand)
    elif not isinstance(term, float | int):
        yield term


def is_affine(term: Term) -> bool:
    match term:
        case Formula("+" | "-", operands):
            return all(map(is_affine, operands))
        case Formula("*", (float() | int(), varying)) | Formula(
            "*" | "/", (varying, float() | int())
        ):
            return is_affine(varying)
    return not isinstance(term, Formula)


def as_parameter(angle: Term) -> Value:
    """A number, an input or a formula of inputs, as a circuit holds it."""
    if isinstance(angle, float | int | Named):
        return angle if isinstance(angle, Named) else real(angle)
    if size(angle) > MAX_FREE_TERMS:
        raise InvalidValueError(
            f"an angle of inputs has over the limit of {MAX_FREE_TERMS:,} terms"
        )
    nodes, inputs = list[Node](), dict[Named, int]()

    def node(*fields: Any) -> int:
        nodes.append(fields)
        return len(nodes) - 1

    def place(term: Term) -> int:
        match term:
            case Named():
                return node("param", inputs.setdefault(term, len(inputs)))
            case float() | int():
                is_small = term == int(term) and abs(term) < 1 << 53
                return node("ratio", int(term), 1) if is_small else node("float", real(term))
            case Formula("+" | "*" | "**" as sign, parts):
                return node({"+": "add", "*": "mul", "**": "pow"}[sign], *map(place, parts))
            case Formula("-", (a, b)):
                negated = node("mul", place(-1), place(b))
                return node("add", place(a), negated) if a != 0 else negated
            case Formula("/", (a, float() | int() as b)):
                return node("mul", place(a), place(combine("/", 1.0, b)))
            case Formula("/", (a, b)):
                return node("mul", place(a), node("pow", place(b), place(-1)))
            case Formula("sqrt", (a,)):
                return node("pow", place(a), node("ratio", 1, 2))
            case Formula(name, (a,)) if name in (*_ANALYTIC, "abs", "sign"):
                return node(name, place(a))
        assert isinstance(term, Formula)
        raise InvalidValueError(
            f"a Circuit cannot hold '{term.operator}' of an input, which has no derivative; "
            "make its result the input"
        )

    last = place(angle)
    return Expression(Symbolic(nodes, last, len(inputs)), tuple(inputs))


def _calculate(symbol: str, numbers: tuple[Any, ...]) -> float:
    try:
        result: float = OPERATORS[symbol](*numbers)
    except OverflowError:
        result = math.inf
    except ZeroDivisionError:
        raise InvalidValueError("this has a division by zero") from None
    except InvalidValueError:
        raise
    except ValueError:
        shown = symbol.join(f"({str(number)[:24]})" for number in numbers)
        raise InvalidValueError(
            f"{symbol * symbol.isalpha()}{shown} is not a real number"
        ) from None
    if isinstance(result, float):
        return real(result)
    if result.bit_length() > _MAX_BITS:
        raise InvalidValueError(_TOO_LONG)
    return result
