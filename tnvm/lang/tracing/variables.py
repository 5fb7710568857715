"""The quantum types. Wire k of a variable holds its k-th least significant digit."""

import copy
from typing import Any, Self

import numpy as np

from tnvm.circuit.gates.library import library_gate
from tnvm.circuit.gates.qudits import shift
from tnvm.errors import InvalidTypeError, InvalidValueError, OutOfRangeError
from tnvm.lang.program import Allocate, Branch, Loop, Release, WireSpan
from tnvm.lang.tracing.loops import q_fori_loop
from tnvm.lang.tracing.registers import Allocation, Qubit, Register, place_gate
from tnvm.lang.tracing.trace import current_trace
from tnvm.lang.tracing.values import (
    Integer,
    Real,
    Traced,
    Value,
    as_integer,
    as_number,
    check,
    compute,
    converted,
    kind_of,
    slot_of,
)
from tnvm.support.checks import MAX_WIRES, as_int, show

_MAX_RADIX = 1024
_MAX_EXPONENT = 900
_DOES_NOT_FIT = "{} does not fit in this variable of {} wires; make it larger, or signed"


class QuantumVariable(Register):
    """`size` fresh wires in |0>. Measuring it gives an integer."""

    def __init__(self, size: Integer, *, radix: int = 2, name: str | None = None) -> None:
        trace = current_trace(type(self).__name__)
        radix = as_int(radix, "radix", 2, _MAX_RADIX)
        count = as_integer(size, "a variable's size")
        check((count >= 0) & (count <= MAX_WIRES), f"a size is 0 to {MAX_WIRES:,}, not {{}}", count)
        span = WireSpan(trace.new_slot(), slot_of(0), slot_of(count), radix)
        trace.emit(Allocate(span))
        trace.frame.scope.variables[span.variable] = span
        super().__init__(Allocation(span, trace.frame.scope), 0, count)
        self.name = name

    def encode(self, value: Real | str) -> None:
        """Take a fresh variable to `value`; `variable[:] = value` does the same.

        The value is an integer, or a string with the digit of each wire, wire 0 first.
        """
        if isinstance(value, str):
            check(self.size == len(value), "a string of {} digits needs as many wires", len(value))
            for position, digit in enumerate(digits_of(value)):
                check(digit < self.radix, "the digit {} is too large for these wires", digit)
                _advance(self._at(position), digit)
            return
        value = as_number(value, "a value to encode")
        number = converted(value, int)
        check(number == value, "{} is not an integer; use a QuantumFloat", value)
        self._write(number, value)

    def __setitem__(self, key: slice, value: Real | str) -> None:
        if not isinstance(key, slice) or any(
            b is not None for b in (key.start, key.stop, key.step)
        ):
            raise InvalidValueError("a value goes into a whole variable: variable[:] = value")
        self.encode(value)

    def duplicate(self) -> Self:
        """A fresh variable of the same type and size, in |0>."""
        fresh = copy.copy(self)
        QuantumVariable.__init__(fresh, self.size, radix=self.radix)
        return fresh

    def delete(self, verify: bool = False) -> None:
        """Free the wires, which resets them. With `verify`, they must be in |0> already.

        That is always so inside `invert`, `control` on qubits or a conjugating function.
        """
        self._allocation.require_live()
        trace, span = current_trace(), self._allocation.span
        if span.variable < trace.frame.first_slot:
            raise InvalidValueError(
                "a variable cannot be deleted inside a loop or `with` block that it was made "
                "outside of; delete it after the block"
            )
        del self._allocation.scope.variables[span.variable]
        trace.emit(Release(span, as_flag(verify, "verify") or bool(trace.frame.unitary_within)))

    def _write(self, number: Value, shown: Value, is_signed: bool = False) -> None:
        def write_digit(position: Value, rest: Value) -> Value:
            _advance(self._at(position), rest % self.radix)
            return rest // self.radix

        self._allocation.require_live()
        rest = q_fori_loop(0, self.size, write_digit, number)
        if is_signed:
            rest = (number >> (self.size - 1)) + (number < 0)
        check(rest == 0, _DOES_NOT_FIT, shown, self.size)


class QuantumBool(QuantumVariable):
    """One qubit. Measuring it gives a bool."""

    def __init__(self, *, name: str | None = None) -> None:
        super().__init__(1, name=name)

    def flip(self) -> Self:
        place_gate(library_gate("X"), [self[0]])
        return self

    def _decode(self, outcome: Value) -> Value:
        return compute("bool", outcome)


class QuantumFloat(QuantumVariable):
    """A fixed-point number: qubit k weighs 2^(k + exponent). Measuring it gives a float.

    A signed one has a sign qubit on top of its `size`, and is in two's complement.
    """

    def __init__(
        self, size: Integer, exponent: Integer = 0, *, signed: bool = False, name: str | None = None
    ) -> None:
        current_trace("QuantumFloat")
        self.signed = as_flag(signed, "signed")
        self.msize = as_integer(size, "a variable's size")
        self.exponent = as_integer(exponent, "an exponent")
        limit = f"an exponent is -{_MAX_EXPONENT} to {_MAX_EXPONENT}, not {{}}"
        check(abs(self.exponent) <= _MAX_EXPONENT, limit, self.exponent)
        if signed:
            check(self.msize >= 0, "a size cannot be {}", self.msize)
        super().__init__(self.msize + 1 if signed else self.msize, name=name)

    def encode(self, value: Real | str, rounding: bool = False) -> None:
        """Take a fresh variable to `value`, or with `rounding` to the nearest that it can hold."""
        value = steps = as_number(value, "a value to encode")
        if kind_of(value) is float or isinstance(self.exponent, Traced) or self.exponent:
            exact = value / compute("exp2", self.exponent)
            steps = compute("rint", exact) if as_flag(rounding, "rounding") else exact
            message = "{} is not a multiple of 2^{}; lower the exponent, or pass rounding=True"
            check(converted(steps, int) == steps, message, value, self.exponent)
        self._write(converted(steps, int), value, self.signed)

    def sign(self) -> Qubit:
        """The qubit that is 1 in negative numbers."""
        if not self.signed:
            raise InvalidValueError("this QuantumFloat has no sign qubit; make it with signed=True")
        return self._at(self.msize)

    def significant(self, k: Integer) -> Qubit:
        """The qubit that weighs 2^k."""
        k = as_integer(k, "k")
        position = k - self.exponent
        is_there = (position >= 0) & (position < self.msize)
        check(is_there, "no qubit of this QuantumFloat weighs 2^{}", k, error=OutOfRangeError)
        return self._at(position)

    def _decode(self, outcome: Value) -> Value:
        if self.signed:
            sign = outcome & compute("lshift", 1, self.msize)
            outcome = outcome - sign - sign
        return outcome * compute("exp2", self.exponent)


def digits_of(text: str) -> list[int]:
    if not (text.isascii() and text.isdecimal()):
        raise InvalidValueError(f"{show(text)} must be a string of digits, one for each wire")
    return list(map(int, text))


def as_flag(value: Any, what: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InvalidTypeError(f"{what} must be a plain True or False, not {show(value)}")
    return bool(value)


def _advance(wire: Qubit, levels: Value) -> None:
    """Raise a wire by some levels, which are fewer than its radix."""
    trace = current_trace()
    with trace.nested("an encoding") as step:
        place_gate(library_gate("X") if wire.radix == 2 else shift(wire.radix), [wire])
    if wire.radix == 2:
        trace.emit(Branch(slot_of(converted(levels, bool)), step.block))
    else:
        trace.emit(Loop(trace.new_slot(), slot_of(0), slot_of(levels), step.block))
