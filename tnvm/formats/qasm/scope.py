"""The names that a text has declared, and the values of its expressions and operands."""

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tnvm.circuit import durations
from tnvm.circuit.durations import UNITS, Duration
from tnvm.errors import InvalidValueError
from tnvm.formats.qasm import formulas
from tnvm.formats.qasm.cost import Cost
from tnvm.formats.qasm.dialects import Dialect
from tnvm.formats.qasm.formulas import Bits, Term, combine, reads_bits
from tnvm.formats.qasm.macros import Macro
from tnvm.formats.qasm.syntax import (
    EvaluationError,
    IndexRange,
    Operand,
    Postfix,
    QasmError,
    StatementStream,
    Unsupported,
)
from tnvm.formats.qasm.types import AT_RUN_TIME, Type, as_width, converted, element, typed, unary
from tnvm.support.checks import MAX_WIRES, show

PI = dict.fromkeys(["pi", "π"], math.pi)
_CONSTANTS: dict[int, dict[str, float]] = {
    2: PI,
    3: PI
    | {"tau": math.tau, "τ": math.tau, "euler": math.e, "ℇ": math.e, "true": True, "false": False},
}
CONSTANT_NAMES = {*_CONSTANTS[3]}
_MICRO = {"µs": "us", "μs": "us"}  # the micro sign, and the Greek letter
_QISKITS_COUNTER = re.compile(r"_loop_i_[0-9]+")


class QasmRegister(NamedTuple):
    unit: str  # "qubit" or "bit"
    members: Sequence[int]
    is_single: bool = False  # declared without a size, so it pairs with any register


class QasmVariable(NamedTuple):
    type: Type
    value: Term | Duration | None  # None before it is given one
    depth: int | None = None  # how many run-time tests were around it; None if it cannot change
    is_counter: bool = False
    num_measured: int = 0  # the measurements before it got its value


class Scope:
    def __init__(self, dialect: Dialect, cost: Cost) -> None:
        self.version, self.source = dialect.version, StatementStream("", dialect.version)
        self._has_real_angles = dialect is not Dialect.VERSION_3  # integers divide as reals there
        self.names: dict[str, QasmRegister | QasmVariable] = {}
        self.defining: Macro | None = None
        self.num_physical = 0  # one more than the highest $k
        self.truncation: str | None = None  # the first quotient of integers in an angle
        self.measured: list[int] = []  # the dits written since a variable first copied any
        self._cost = cost
        self._hidden: list[dict[str, QasmRegister | QasmVariable | None]] = []  # by each open block

    def declare(self, at: int, meaning: QasmRegister | QasmVariable) -> None:
        name = self.source.tokens[at]
        if name in (self._hidden[-1] if self._hidden else self.names):
            raise QasmError(f"{show(name)} is declared twice", at)
        if self._hidden:
            self._hidden[-1][name] = self.names.get(name)
        self.names[name] = meaning

    @property
    def depth(self) -> int:
        return len(self._hidden)

    @contextlib.contextmanager
    def block(self) -> Iterator[None]:
        self._hidden.append({})
        yield
        for name, earlier in self._hidden.pop().items():
            del self.names[name]
            self.names |= {name: earlier} if earlier else {}

    # Operands

    def select(self, operand: Operand, unit: str) -> Sequence[int] | int:
        """One wire or dit, or several that a statement is repeated for."""
        at, selector = operand
        tokens = self.source.tokens
        register = self.names.get(name := tokens[at])
        if type(register) is not QasmRegister or register.unit != unit:
            if name[0] == "$" and unit == "qubit":
                return self._physical(at)
            keyword = unit if self.version == 3 else "qreg" if unit == "qubit" else "creg"
            raise QasmError(
                f"{show(name)} is not a register of {unit}s; declare it first, with {keyword}", at
            )
        members = register.members
        if selector is None:
            return members[0] if register.is_single else members
        if type(selector) is Postfix:
            return members[self._position(self.integer(selector), members, at)]
        if isinstance(selector, IndexRange):
            run = self.span(selector, members, at)
            return members[run.start : run.stop if run.stop >= 0 else None : run.step]
        assert isinstance(selector, list)
        return tuple([members[self._position(self.integer(k), members, at)] for k in selector])

    def span(self, span: IndexRange, members: Sequence[int] | None = None, at: int = 0) -> range:
        """The range of a loop, or of positions among a register's members, with both ends."""
        start, step, end = (None if part is None else self.integer(part) for part in span)
        if step == 0:
            raise QasmError("the step of a range cannot be 0", at)
        step = step or 1
        if members is not None:
            first, last = (0, -1) if step > 0 else (-1, 0)
            start = self._position(first if start is None else start, members, at)
            end = self._position(last if end is None else end, members, at)
        if start is None or end is None:
            raise QasmError("the range of a loop needs both ends, as in [0:3]")
        return range(start, end + (1 if step > 0 else -1), step)

    def _position(self, index: int, members: Sequence[int], at: int) -> int:
        if not -len(members) <= index < len(members):
            name = show(self.source.tokens[at])
            raise QasmError(
                f"index {show(index)} is out of range for {name}, of size {len(members)}", at
            )
        return index % len(members)

    def _physical(self, at: int) -> int:
        digits = self.source.tokens[at][1:]
        if len(digits) > 9 or int(digits) >= MAX_WIRES:
            raise QasmError(f"this qubit is beyond the limit of {MAX_WIRES:,}", at)
        self.num_physical = max(self.num_physical, int(digits) + 1)
        return int(digits)

    # Expressions

    def integer(self, program: Postfix) -> int:
        text = self.source.tokens[program[0].at]
        if len(program) == 1 and len(text) < 10 and text.isdigit():
            return int(text)
        value = self.value(program)
        if not isinstance(value, float | int):
            raise Unsupported(
                "an index, size or range that is known only at run time", program[0].at
            )
        if value != int(value):
            raise QasmError(f"this must be an integer, not {value:g}", program[0].at)
        return int(value)

    def angle(self, program: Postfix, is_exponent: bool = False) -> Term:
        kind, at, _ = program[0]
        try:
            if len(program) == 1 and kind == "number":
                if (plain := float(self.source.tokens[at])) < math.inf:
                    return plain
        except ValueError:  # such as 0x1f
            pass
        value = self.value(program, True, is_exponent)
        if isinstance(value, float | int):
            return formulas.real(value)
        if reads_bits(value):
            raise Unsupported(AT_RUN_TIME, at)
        return value

    def duration(self, program: Postfix) -> Duration:
        if not isinstance(value := self._evaluated(program, False, False), Duration):
            raise QasmError("this must be a duration, with a unit, as in 40ns", program[0].at)
        return value

    def value(self, program: Postfix, is_angle: bool = False, is_exponent: bool = False) -> Term:
        if isinstance(value := self._evaluated(program, is_angle, is_exponent), Duration):
            raise QasmError("this must be a number, not a duration", program[0].at)
        return value

    def _evaluated(self, program: Postfix, is_angle: bool, is_exponent: bool) -> Term | Duration:
        tokens, stack, at = self.source.tokens, list[Any](), 0
        is_real = is_angle and self.version == 2
        counted = list[int]()  # the places on the stack whose values depend on a loop's counter
        try:
            for kind, at, count in program:
                if kind == "number":
                    stack.append((formulas.real if is_real else formulas.literal)(tokens[at]))
                elif kind == "name":
                    if getattr(self.names.get(tokens[at]), "is_counter", False):
                        counted.append(len(stack))
                    stack.append(self._named(tokens[at], is_angle))
                elif kind == "duration":
                    stack.append(_duration(tokens[at - 1], tokens[at]))
                else:
                    start = len(stack) - count
                    if is_counted := bool(counted) and counted[-1] >= start:
                        counted = [*[place for place in counted if place < start], start]
                    if kind == "/" and is_angle and not self._has_real_angles:
                        self._check_quotient(stack[-2], stack[-1], is_counted or is_exponent)
                    stack[start:] = [self._apply(kind, tokens[at], stack[start:], is_angle)]
        except InvalidValueError as error:
            mistake = error if isinstance(error, QasmError) else EvaluationError(str(error))
            mistake.at = at
            raise mistake from None
        result: Term | Duration = stack[0]
        return result

    def _named(self, name: str, is_angle: bool) -> Any:
        is_local = self.defining and any(name in hidden for hidden in self._hidden)
        if self.defining and name in self.defining.params and not is_local:
            return name
        match None if is_angle and self.version == 2 else self.names.get(name):
            case None if name in _CONSTANTS[self.version] and (is_angle or self.version == 3):
                return _CONSTANTS[self.version][name]
            case QasmVariable(value=float() | int() as number, is_counter=is_counter):
                # Qiskit writes _loop_i_0/4 for a real quotient.
                is_real = is_angle and is_counter and _QISKITS_COUNTER.fullmatch(name)
                return formulas.real(number) if is_real else number
            case QasmVariable(value=Duration() as duration):
                return duration
            case QasmVariable(Type("duration" | "stretch"), None):
                raise Unsupported(f"the duration {show(name)}, which has no value; make it a const")
            case QasmVariable(value=None):
                raise QasmError(
                    f"{show(name)} has no number here: it got none, or one only in a branch"
                )
            case QasmVariable(value=value, num_measured=start) if is_local or not self.defining:
                assert not isinstance(value, Duration | None)
                if reads_bits(value) and self._has_changed(value, start):
                    raise QasmError(
                        f"{show(name)} copies bits that have changed; measure into others"
                    )
                return value
            case QasmRegister("bit", members) if not self.defining:
                return Bits(members if isinstance(members, range) else tuple(members))
        if is_angle or self.defining:
            raise QasmError(f"unknown name {show(name)} in an angle")
        raise QasmError(f"{show(name)} is not a register of bits, or a number; declare it first")

    def _apply(self, kind: str, text: str, operands: list[Any], is_angle: bool) -> Any:
        if Duration in map(type, operands):
            if kind == "unary" and text in "+-":
                return durations.combine("*", *operands, int(f"{text}1"))
            return durations.combine(text, *operands)
        if kind == "unary":
            kind, operands = unary(text, *operands)
        elif kind == "function":
            kind, count = formulas.FUNCTIONS.get(text, ("", None))
            if count is None:
                raise QasmError(
                    f"unknown function {show(text)}; use {', '.join(formulas.FUNCTIONS)}"
                )
            if count != len(operands):
                raise QasmError(f"{text} takes {count} values, not {len(operands)}")
        elif kind == "cast":
            return converted(operands[-1], Type(text, *map(as_width, operands[:-1])))
        elif kind == "element":
            return element(self._named(text, False), operands)
        if self.version == 2:
            return combine(kind, *operands)
        if kind == "/" and isinstance(operands[0], int) and isinstance(operands[1], int):
            kind = "/" if is_angle and self._has_real_angles else "//"
        return typed(kind, *operands)

    def _check_quotient(self, a: Any, b: Any, is_disputed: bool) -> None:
        """Flag an inexact quotient of integers, which Qiskit and old libraries read as a real."""
        if not (isinstance(a, int) and isinstance(b, int) and b and a % b):
            return
        quotient = f"{show(int(a))}/{show(int(b))} is {show(combine('//', a, b))}"
        if is_disputed:
            raise QasmError(
                f"by the specification {quotient}, and other readers take a fraction here; write "
                "one number with a point, as in i/2.0, or keep the quotient in an int first"
            )
        self.truncation = self.truncation or quotient

    def _has_changed(self, value: Term, num_measured: int) -> bool:
        since = self.measured[num_measured:]
        self._cost.add(0, formulas.size(value) * (1 + len(since)))
        read = [bits.dits for bits in formulas.unknowns(value) if isinstance(bits, Bits)]
        return any(dit in dits for dits in read for dit in since)


def _duration(number: str, unit: str) -> Duration:
    if _MICRO.get(unit, unit) not in UNITS:
        raise QasmError(f"unexpected {show(unit)} after a number; is a '*' missing?")
    return Duration(formulas.real(formulas.literal(number)), _MICRO.get(unit, unit))
