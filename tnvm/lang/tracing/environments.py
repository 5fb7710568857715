"""The `with` blocks: `invert`, `conjugate` and `control`."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.lang.program import Branch, QuantumControl
from tnvm.lang.tracing.inversion import inverse, undoing
from tnvm.lang.tracing.loops import require_callable
from tnvm.lang.tracing.registers import Register, require_apart
from tnvm.lang.tracing.trace import current_trace
from tnvm.lang.tracing.values import (
    Integer,
    Real,
    Value,
    as_integer,
    as_number,
    check,
    compute,
    converted,
    is_number,
    kind_of,
    slot_of,
)
from tnvm.lang.tracing.variables import as_flag, digits_of
from tnvm.support.checks import show

ControlState = Integer | str
_HIGHEST = -1  # in any radix, every digit of -1 is the highest
_INVERTED_QUBITS = (
    "control takes invert=True only for bools. For one qubit, write control(qubit, ctrl_state=0); "
    "for several, make flag = QuantumBool() and write "
    "`with conjugate(mcx)(qubits, flag), control(flag, ctrl_state=0):`"
)


@contextlib.contextmanager
def invert() -> Iterator[None]:
    """Apply the inverse of the block."""
    trace = current_trace("invert")
    with trace.nested(unitary_within="invert") as frame:
        yield
    trace.emit(*inverse(frame.block))


def conjugate(function: Callable[..., Any]) -> Callable[..., AbstractContextManager[Any]]:
    """`with conjugate(f)(*args) as result:` calls f, runs the block, and then undoes f.

    Under `control`, only the block is controlled.
    """
    require_callable(function, "what conjugate is given")

    @contextlib.contextmanager
    def conjugation(*arguments: Any, **keywords: Any) -> Iterator[Any]:
        trace = current_trace("conjugate")
        with trace.nested(controls=(), unitary_within="a function given to conjugate") as outer:
            result = function(*arguments, **keywords)
        with trace.nested() as inner:
            yield result
        trace.emit(*outer.block, *inner.block, *undoing(outer.block))

    return conjugation


@contextlib.contextmanager
def control(
    controls: Register | Real | Sequence[Register | Real],
    ctrl_state: ControlState = _HIGHEST,
    *,
    invert: bool = False,
) -> Iterator[None]:
    """Apply the block only where the controls are in `ctrl_state`: by default, all 1 or true.

    Args:
        controls: a qubit, a quantum variable, a bool such as a measured one, or a list of these.
            Without `ctrl_state`, any number but 0 is true.
        ctrl_state: an integer, which may be traced, whose least significant digit is for the first
            control; or a string of digits, the first for the first. Qudits default to their
            highest level.
        invert: apply the block where bools are not in `ctrl_state`. Qubits do not take it.
    """
    trace = current_trace("control")
    items: list[Any] = list(controls) if isinstance(controls, list | tuple) else [controls]
    has_state = not (type(ctrl_state) is int and ctrl_state == _HIGHEST)
    items = [item if isinstance(item, Register) else _as_bit(item, has_state) for item in items]
    registers, quantum, condition = list[Register](), list[QuantumControl](), None
    for item, state in zip(items, _states(items, ctrl_state), strict=True):
        if isinstance(item, Register):
            registers.append(item)
            quantum.append(QuantumControl(item._span(), slot_of(state)))
        else:
            holds = item if converted(state, bool) is True else compute("xor", item, state == 0)
            condition = holds if condition is None else condition & holds
    if as_flag(invert, "invert"):
        if registers:
            raise InvalidValueError(_INVERTED_QUBITS)
        condition = False if condition is None else compute("xor", condition, True)
    outer = trace.frame
    for first, second in itertools.chain(
        itertools.combinations(registers, 2), itertools.product(registers, outer.off_limits)
    ):
        require_apart(first, second, "wire {} of a variable is a control twice")
    with trace.nested(
        None if condition is None else "`with control` on a classical value",
        controls=(*outer.controls, *quantum),
        off_limits=(*outer.off_limits, *registers),
        unitary_within="control on qubits" if registers else outer.unitary_within,
    ) as frame:
        yield
    trace.emit(*(frame.block if condition is None else [Branch(slot_of(condition), frame.block)]))


def _as_bit(value: Any, has_state: bool) -> Value:
    if not is_number(value):
        raise InvalidTypeError(
            f"control takes qubits, quantum variables, bools or a list of them, not {show(value)}"
        )
    value = as_number(value, "a control")
    if has_state and kind_of(value) is not bool:
        message = "with ctrl_state, a number is 0 or 1, not {}; compare, as in control(value == 2)"
        check((value == 0) | (value == 1), message, value)
    return converted(value, bool)


def _states(items: list[Any], ctrl_state: Any) -> list[Value]:
    """Split `ctrl_state` into the part of each control."""
    shapes = [(item.radix, item.size) if isinstance(item, Register) else (2, 1) for item in items]
    if isinstance(ctrl_state, str):
        ctrl_state = state_of(ctrl_state, shapes)
    rest = state = as_integer(+ctrl_state if type(ctrl_state) is bool else ctrl_state, "ctrl_state")
    if type(state) is int and state == _HIGHEST:
        return [_HIGHEST] * len(items)
    states = []
    for radix, size in shapes:
        rest, digits = divmod(rest, compute("pow", radix, size))
        states.append(digits)
    check((rest == 0) | (rest == _HIGHEST), "ctrl_state {} is too large for the controls", state)
    return states


def state_of(text: str, shapes: list[tuple[int, Value]]) -> int:
    """The integer that a string of digits stands for, on controls of these radices and sizes."""
    digits, count = digits_of(text), sum(size for _, size in shapes)
    check(count == len(digits), "ctrl_state has {} digits, for {} controls", len(digits), count)
    if len({radix for radix, _ in shapes}) == 1:
        radices = [shapes[0][0]] * len(digits)  # so the sizes may be traced
    else:
        radices = [radix for radix, size in shapes for _ in range(size)]
    state = 0
    for digit, radix in reversed(list(zip(digits, radices, strict=False))):
        if digit >= radix:
            raise InvalidValueError(
                f"ctrl_state has the digit {digit}, for a wire of radix {radix}"
            )
        state = state * radix + digit
    return state
