"""Loops and branches whose control flow is decided at run time."""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.lang.arithmetic import widest
from tnvm.lang.program import Block, Branch, Carry, Kind, Loop, Merge, Slot, While
from tnvm.lang.tracing.trace import Frame, current_trace
from tnvm.lang.tracing.trees import Structure, flatten, unflatten
from tnvm.lang.tracing.values import (
    Integer,
    Real,
    Traced,
    Value,
    as_integer,
    as_number,
    compute,
    converted,
    is_number,
    kind_of,
    slot_of,
)
from tnvm.support.checks import show

_ROUND = "one round of a loop"


def jrange(*bounds: Integer) -> Iterator[Any]:
    """Like `range`, with bounds that may be traced. The loop is not unrolled.

    Its body is traced twice, and must do the same both times: only the counter may change from
    one round to the next. To carry a value along, use `q_fori_loop`.
    """
    current_trace("jrange")
    if not 1 <= len(bounds) <= 3:
        raise InvalidTypeError(f"jrange takes 1 to 3 integers, like range, not {len(bounds)}")
    values = [as_integer(bound, "a bound of jrange") for bound in bounds]
    if len(values) < 3:
        start, stop = [0, *values][-2:]
        return rounds(start, stop, lambda counter: counter)
    start, stop, step = values
    count = -compute("floordiv", start - stop, step)
    return rounds(0, count, lambda counter: start + counter * step)


def rounds(start: Value, stop: Value, item: Callable[[Traced], Any]) -> Iterator[Any]:
    """Let a Python `for` record its body as a loop, with `item(counter)` as its variable."""
    trace, caller = current_trace(), sys._getframe(1)
    bounds = slot_of(start), slot_of(stop)
    first_slot, was_repeating = trace.num_slots, trace.is_repeating
    traces: list[tuple[Block, dict[str, Any]]] = []
    for _ in range(1 if was_repeating else 2):  # so that nested loops cost no power of two
        trace.num_slots, trace.is_repeating = first_slot, was_repeating or bool(traces)
        try:
            with trace.nested(_ROUND) as frame:
                yield item(Traced(int))
        finally:
            trace.is_repeating = was_repeating
        # A Python number that the body counts up leaves no mark in the trace, so look for it.
        traces.append((frame.block, {k: _contents(value) for k, value in caller.f_locals.items()}))
    if traces[0] != traces[-1]:
        raise InvalidValueError(
            "the body of a jrange loop must do the same in every round, and this one changes a "
            "Python value as it goes; compute that from the counter, or carry it with q_fori_loop"
        )
    trace.emit(Loop(first_slot, *bounds, frame.block))


def _contents(value: Any, depth: int = 2) -> Any:
    """A copy of the numbers in a value, which == can compare."""
    if isinstance(value, np.ndarray):
        value = value.ravel().tolist() if value.dtype == object else value.tobytes()
    if isinstance(value, list | tuple | dict) and depth:
        items = value.values() if isinstance(value, dict) else value
        return [_contents(item, depth - 1) for item in items]
    if isinstance(value, Traced):
        return Traced, value.slot
    return value if isinstance(value, bytes) or (is_number(value) and value == value) else None


def q_fori_loop(lower: Integer, upper: Integer, body_fun: Callable[..., Any], init_val: Any) -> Any:
    """`for i in range(lower, upper): value = body_fun(i, value)`, starting from `init_val`."""
    trace = current_trace("q_fori_loop")
    bounds = [slot_of(as_integer(bound, "a bound of q_fori_loop")) for bound in (lower, upper)]
    require_callable(body_fun, "body_fun")
    carried = _Carried(init_val)
    while not carried.is_settled:
        with trace.nested(_ROUND) as body:
            counter = Traced(int)
            carried.leave(body_fun(counter, carried.enter()))
    carries, result = carried.finish()
    trace.emit(Loop(counter.slot, bounds[0], bounds[1], body.block, carries))
    return result


def q_while_loop(cond_fun: Callable[..., Any], body_fun: Callable[..., Any], init_val: Any) -> Any:
    """`while cond_fun(value): value = body_fun(value)`, starting from `init_val`."""
    trace = current_trace("q_while_loop")
    require_callable(cond_fun, "cond_fun")
    require_callable(body_fun, "body_fun")
    carried = _Carried(init_val)
    while not carried.is_settled:
        with trace.nested(_ROUND):
            value = carried.enter()
            with trace.nested("the condition of a loop") as test:
                condition = _condition(cond_fun(value), "what cond_fun returns")
            with trace.nested(_ROUND) as body:
                carried.leave(body_fun(value))
    carries, result = carried.finish()
    trace.emit(While(test.block, condition, body.block, carries))
    return result


def q_cond(
    pred: Real, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any
) -> Any:
    """`true_fun(*operands) if pred else false_fun(*operands)`."""
    trace = current_trace("q_cond")
    condition = _condition(pred, "the condition of q_cond")
    given = flatten(operands, "an operand of q_cond")  # each side gets lists of its own
    sides: list[tuple[Frame, Structure, list[Value]]] = []
    for function in (true_fun, false_fun):
        require_callable(function, "a branch of q_cond")
        with trace.nested("a branch of q_cond") as frame:
            sides.append((frame, *flatten(function(*unflatten(*given)), "what a branch returns")))
    (then, structure, first), (otherwise, other_structure, second) = sides
    _require_alike(structure, other_structure, "both branches of q_cond must return")
    kinds = [widest(kind_of(a), kind_of(b)) for a, b in zip(first, second, strict=True)]
    slots = [_converted_within(frame, numbers, kinds) for frame, _, numbers in sides]
    results = [Traced(kind) for kind in kinds]
    merges = tuple(map(Merge, map(slot_of, results), *slots))
    trace.emit(Branch(condition, then.block, otherwise.block, merges))
    return unflatten(structure, results)


def RUS(trial_function: Callable[..., Any]) -> Callable[..., Any]:
    """Repeat until success: call a function until the first thing that it returns is true.

    The decorated function returns the rest. The variables of a failed trial are deleted.
    """
    require_callable(trial_function, "what RUS decorates")

    @functools.wraps(trial_function)
    def repeat(*arguments: Any, **keywords: Any) -> Any:
        trace = current_trace("a function decorated with RUS")
        with trace.nested() as trial:
            returned = trial_function(*arguments, **keywords)
            success, *rest = returned if isinstance(returned, tuple) and returned else [returned]
            failure = slot_of(compute("eq", as_number(success, "the success of a trial"), 0))
        variables = trial.scope.variables
        with trace.nested() as clean_up:
            trace.release([span for slot, span in variables.items() if slot >= trial.first_slot])
        trace.emit(While(trial.block, failure, clean_up.block))
        return tuple(rest) if len(rest) > 1 else rest[0] if rest else None

    return repeat


class _Carried:
    """Loop-carried values. The body is traced again if it widens one, say to a float."""

    def __init__(self, initial: Any) -> None:
        self.structure, self.initial = flatten(initial, "init_val")
        self.kinds = [kind_of(value) for value in self.initial]
        self.is_settled = False

    def enter(self) -> Any:
        self.inside = [Traced(kind) for kind in self.kinds]
        return unflatten(self.structure, self.inside)

    def leave(self, returned: Any) -> None:
        structure, numbers = flatten(returned, "what body_fun returns")
        _require_alike(self.structure, structure, "init_val and the result of body_fun must be")
        kinds = list(map(widest, self.kinds, map(kind_of, numbers)))
        self.is_settled, self.kinds = kinds == self.kinds, kinds
        self.next = _converted_slots(numbers, kinds)

    def finish(self) -> tuple[tuple[Carry, ...], Any]:
        initial = _converted_slots(self.initial, self.kinds)
        results = [Traced(kind) for kind in self.kinds]
        inside = [value.slot for value in self.inside]
        carries = tuple(map(Carry, inside, initial, self.next, map(slot_of, results)))
        return carries, unflatten(self.structure, results)


def require_callable(function: Any, what: str) -> None:
    if not callable(function):
        raise InvalidTypeError(f"{what} must be a function, not {show(function)}")


def _condition(value: Any, what: str) -> Slot:
    return slot_of(converted(as_number(value, what), bool))


def _converted_slots(numbers: Sequence[Value], kinds: Sequence[Kind]) -> list[Slot]:
    return [slot_of(converted(number, kind)) for number, kind in zip(numbers, kinds, strict=True)]


def _converted_within(frame: Frame, numbers: Sequence[Value], kinds: Sequence[Kind]) -> list[Slot]:
    """Convert at the end of a block that is already closed."""
    frame.scope.is_open = True
    with current_trace().nested("a conversion") as extra:
        slots = _converted_slots(numbers, kinds)
    frame.scope.is_open = False
    frame.instructions += extra.instructions
    return slots


def _require_alike(first: Structure, second: Structure, rule: str) -> None:
    if first != second:
        raise InvalidTypeError(
            f"{rule} alike: the same nesting and array shapes, and the very same objects where "
            "they are not numbers; make quantum variables beforehand"
        )
