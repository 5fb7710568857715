"""Call a Python function on traced arguments, and make a `TracedProgram` of what it did."""

from collections.abc import Callable
from typing import Any

from tnvm.errors import InvalidTypeError
from tnvm.lang.placement import place_variables
from tnvm.lang.program import Kind, TracedProgram
from tnvm.lang.tracing.operations import measure
from tnvm.lang.tracing.registers import Register
from tnvm.lang.tracing.trace import new_trace
from tnvm.lang.tracing.trees import Fixed, Structure, flatten, unflatten
from tnvm.lang.tracing.values import Traced, slot_of
from tnvm.support.checks import show


def record(
    function: Callable[..., Any], structure: Structure, kinds: tuple[Kind, ...]
) -> tuple[TracedProgram, Structure]:
    """The program for `(*args, kwargs)`, and the structure of what it returns."""
    with new_trace() as trace:
        *args, kwargs = unflatten(structure, [Traced(kind) for kind in kinds])
        try:
            returned = function(*args, **kwargs)
        except TypeError as error:
            if error.__traceback__ and not error.__traceback__.tb_next:  # it never started
                raise InvalidTypeError(str(error)) from None
            raise
        returns, numbers = flatten(returned, "a result", _as_result)
        results = tuple(map(slot_of, numbers))
    body = place_variables(trace.frame.block)
    name = str(getattr(function, "__name__", "function"))
    program = TracedProgram(name, kinds, tuple(trace.constants), trace.num_slots, body, results)
    return program, returns


def _as_result(value: Any) -> Any:
    if isinstance(value, Register):
        return measure(value)
    if value is None or isinstance(value, str):
        return Fixed(value)
    raise InvalidTypeError(
        "a traced function returns numbers, quantum variables, text or None, in tuples, lists, "
        f"dicts and arrays; it cannot return {show(value)}"
    )
