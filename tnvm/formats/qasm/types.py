"""The classical types of OpenQASM 3: casts, widths, and what may be done to measured bits."""

import math
from typing import Any, NamedTuple

from tnvm.formats.qasm import formulas
from tnvm.formats.qasm.formulas import Bits, Formula, Term, combine, reads_bits
from tnvm.formats.qasm.syntax import QasmError, Unsupported
from tnvm.support.checks import MAX_WIRES, show

AT_RUN_TIME = "classical arithmetic at run time; measured bits can only be tested, in 'if'"
_BITWISE = {"&", "|", "^", "<<", ">>"}
_ON_BITS = {"==", "!=", "<", "<=", ">", ">=", "&&", "||", "!", *_BITWISE}


class Type(NamedTuple):
    name: str
    width: int | None = None


class Sized(int):
    """An integer of a declared type, which operators on bits keep."""

    type: Type


def as_width(value: Term) -> int:
    if not isinstance(value, float | int) or value != int(value) or not 0 < value <= MAX_WIRES:
        raise QasmError(f"the width of a type must be an integer from 1 to {MAX_WIRES:,}")
    return int(value)


def converted(value: Term, type_: Type) -> Term:
    """The value as a cast or a variable of this type holds it."""
    name, width = type_
    if name == "bool":
        return combine("!=", value, 0)
    if reads_bits(value):
        return _converted_bits(value, name, width or MAX_WIRES + 1)
    if not isinstance(value, float | int):
        if name in ("float", "angle"):
            return value
        raise Unsupported(f"a parameter made into {name}")
    if name == "float":
        return formulas.real(value)
    if name == "angle":
        angle, steps = formulas.real(value) % math.tau, 2 ** min(width or 64, 64)
        return (
            angle if steps > 1 << 52 else round(angle / math.tau * steps) % steps / steps * math.tau
        )
    size = 1 << (width or 64)
    lowest = -size // 2 if name == "int" else 0
    number = Sized((int(value) - lowest) % size + lowest)
    number.type = type_
    return number


def _converted_bits(value: Term, name: str, width: int) -> Term:
    is_wider = width > _width_of(value)
    if isinstance(value, Bits) and name == "int":
        return Bits(value.dits[:width], value.is_signed or not is_wider)
    if isinstance(value, Bits) and name == "uint" and not (value.is_signed and is_wider):
        return Bits(value.dits[:width])
    if name == "int" and is_wider:
        return value
    if name == "uint" and width <= MAX_WIRES:
        return combine("&", value, (1 << width) - 1)
    if name == "uint" and not any(
        isinstance(b, Bits) and b.is_signed for b in formulas.unknowns(value)
    ):
        return value
    raise Unsupported(AT_RUN_TIME)


def typed(sign: str, *operands: Any) -> Term:
    """`combine`, by the rules of version 3."""
    first, last, has_bits = operands[0], operands[-1], any(map(reads_bits, operands))
    if has_bits and sign not in _ON_BITS:
        raise Unsupported(AT_RUN_TIME)
    if sign == "^" and not all(isinstance(term, int) or reads_bits(term) for term in operands):
        raise QasmError("in OpenQASM 3, ^ is the XOR of integers; write a power as **")
    if sign in ("==", "!="):
        for bits, number in (first, last), (last, first):
            if isinstance(bits, Bits) and isinstance(number, float | int) and number == int(number):
                return combine(sign, *_unsigned(bits, int(number)))
    result = combine(sign, *operands)
    if sign == "<<" and reads_bits(first):
        return combine("&", result, (1 << _width_of(first)) - 1)
    is_sized = sign in _BITWISE and isinstance(first, Sized) and not has_bits
    return converted(result, first.type) if is_sized else result


def _unsigned(bits: Bits, number: int) -> tuple[Bits, int]:
    """The unsigned form of a comparison. A signed number may be given in either form."""
    size = len(bits.dits)
    is_negative = bits.is_signed and number < 0 and (~number).bit_length() < size
    return Bits(bits.dits), number + (is_negative << size)


def unary(sign: str, operand: Term) -> tuple[str, list[Term]]:
    """A unary operator, as a symbol and operands for `combine`."""
    if sign != "~":
        return sign, [operand] if sign == "!" else [0, operand]
    if isinstance(operand, bool):
        return "!", [operand]
    is_signed = isinstance(operand, int) or (isinstance(operand, Bits) and operand.is_signed)
    return "^", [operand, -1 if is_signed else (1 << _width_of(operand)) - 1]


def _width_of(term: Term) -> int:
    if isinstance(term, Formula) and term.operator in _BITWISE:
        widths = [_width_of(operand) for operand in term.operands if reads_bits(operand)]
        for operand in term.operands if term.operator in ("|", "^") else ():
            widths += [operand.bit_length()] if isinstance(operand, int) else []
        return max(widths, default=1)
    return len(term.dits) if isinstance(term, Bits) else 1


def element(whole: Term, ends: list[Any]) -> Term:
    """One bit of a register or an integer, or a run of them."""
    if not isinstance(whole, Bits | Sized) or not all(isinstance(end, int) for end in ends):
        raise QasmError("only bits and integers take an index, which must be a fixed integer")
    size = len(whole.dits) if isinstance(whole, Bits) else whole.type.width or 64
    for end in ends:
        if not -size <= end < size:
            raise QasmError(f"index {show(int(end))} is out of range for {size} bits")
    start, stop = ends[0] % size, ends[-1] % size + 1
    if start >= stop:
        raise QasmError("this range of bits is empty; write the lower index first")
    if isinstance(whole, Bits):
        return Bits(whole.dits[start:stop])
    return converted(whole >> start, Type("uint", stop - start))
