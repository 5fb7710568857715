"""`Traced`: a number that is known only at run time. Arithmetic on one records instructions."""

import numbers
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from tnvm.errors import InvalidTypeError, InvalidValueError, TnvmError
from tnvm.lang.arithmetic import INT_LIMIT, OPERATORS, evaluate, operand_kind, unchanged_operand
from tnvm.lang.program import Check, Compute, Kind, Number, Slot
from tnvm.lang.tracing.trace import current_trace
from tnvm.support.checks import as_float, as_int, show


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def method(self: "Traced", *others: Any) -> Any:
        if len(others) > 1:
            raise InvalidTypeError("pow with a modulus cannot be traced; use q_fori_loop and %")
        if others and isinstance(others[0], np.ndarray) and others[0].ndim:
            return NotImplemented  # NumPy then calls __array_ufunc__
        return compute(name, *others, self) if reflected else compute(name, self, *others)

    return method


def _refusal(remedy: str) -> Callable[..., NoReturn]:
    def method(self: "Traced", *_: Any, **__: Any) -> NoReturn:
        self.scope.require_open("traced value")
        raise InvalidTypeError(f"this {self.kind.__name__} is known only at run time, so {remedy}")

    return method


class Traced:
    """A bool, int or float that depends on an argument, a loop counter or a measurement."""

    __slots__ = ("kind", "scope", "slot")

    def __init__(self, kind: Kind) -> None:
        trace = current_trace()
        self.kind, self.slot, self.scope = kind, trace.new_slot(), trace.frame.scope

    def astype(self, kind: Any) -> Any:
        """The value as a `bool`, `int` or `float`."""
        try:
            return converted(self, _KIND_OF_DTYPE[np.dtype(kind).kind])
        except (KeyError, TypeError, SyntaxError):
            raise InvalidTypeError(f"astype takes bool, int or float, not {show(kind)}") from None

    def __repr__(self) -> str:
        return f"<traced {self.kind.__name__} v{self.slot}>"

    def __format__(self, _: str) -> str:
        return repr(self)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("truediv"), _operator("truediv", True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __lshift__, __rlshift__ = _operator("lshift"), _operator("lshift", True)
    __rshift__, __rrshift__ = _operator("rshift"), _operator("rshift", True)
    __and__ = __rand__ = _operator("and")
    __or__ = __ror__ = _operator("or")
    __xor__ = __rxor__ = _operator("xor")
    __neg__, __abs__ = _operator("neg"), _operator("abs")
    __eq__, __ne__ = _operator("eq"), _operator("ne")
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")

    def __pos__(self) -> Any:
        return self + 0

    def __invert__(self) -> Any:
        """Logical for a bool, as in NumPy."""
        return self ^ (True if self.kind is bool else -1)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __floor__(self) -> Any:
        return converted(compute("floor", self) if self.kind is float else self, int)

    def __ceil__(self) -> Any:
        return -(-self).__floor__()

    def __round__(self, digits: None = None) -> Any:
        if digits is not None:
            raise InvalidValueError("a traced value rounds only to an integer; scale it first")
        return converted(compute("rint", self) if self.kind is float else self, int)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        from tnvm.lang.tracing.arrays import call_ufunc

        return call_ufunc(ufunc, method, inputs, options)

    __bool__ = _refusal(
        "Python's if, while, and, or and not cannot test it; use `with control(value):` or q_cond "
        "to branch, q_while_loop to repeat, and & | ~ for logic"
    )
    __index__ = __array__ = __hash__ = _refusal(
        "Python and NumPy cannot count or index with it; use jrange for range, "
        "and array(items)[i] to pick from a list"
    )
    __int__ = __float__ = __complex__ = __trunc__ = _refusal(
        "it cannot become a Python number; use .astype(int) or .astype(float), "
        "and NumPy's functions in place of those of math"
    )
    __iter__ = __len__ = __getitem__ = _refusal("it has no items; read bit k as (value >> k) & 1")
    __reduce__ = _refusal("it cannot be copied or pickled")


Value = Any  # a Number or a Traced
Integer = int | np.integer[Any] | Traced
Real = float | np.floating[Any] | np.bool_ | Integer
_KIND_OF_DTYPE: dict[str, Kind] = {"b": bool, "i": int, "u": int, "f": float}


def is_number(value: Any) -> bool:
    return isinstance(value, Traced | numbers.Real | np.bool_)


def as_number(value: Any, what: str) -> Value:
    """A traced value that may be used here, or a plain bool, 64-bit int or finite float."""
    if type(value) is int and -INT_LIMIT <= value < INT_LIMIT:
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, Traced):
        value.scope.require_open("traced value")
        return value
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return as_int(int(value), what, -INT_LIMIT, INT_LIMIT - 1)
    return as_float(value, what)


def as_integer(value: Any, what: str) -> Value:
    """Like `as_number`, for an int. A bool counts as one only if it is traced."""
    if not isinstance(value, Traced):
        return as_int(value, what, -INT_LIMIT, INT_LIMIT - 1)
    if value.kind is float:
        raise InvalidTypeError(f"{what} must be an integer, not a float; use .astype(int)")
    return converted(as_number(value, what), int)


def kind_of(value: Value) -> Kind:
    return value.kind if isinstance(value, Traced) else type(value)


def slot_of(value: Value) -> Slot:
    if isinstance(value, Traced):
        value.scope.require_open("traced value")
        return value.slot
    return current_trace().constant(value)


def converted(value: Value, kind: Kind) -> Value:
    return value if kind_of(value) is kind else compute(kind.__name__, value)


def compute(name: str, *operands: Any) -> Value:
    """An operator's value: at once if its operands are known, and otherwise at run time."""
    values = [as_number(operand, f"an operand of '{name}'") for operand in operands]
    if name == "pow" and _is_float_two(values[0]) and kind_of(values[1]) is not float:
        return compute("exp2", values[1])  # exact, and needs no maths library in QIR
    kind = operand_kind(name, [kind_of(value) for value in values])
    values = [converted(value, kind) for value in values]
    if not any(isinstance(value, Traced) for value in values):
        return evaluate(name, values)
    if (unchanged := unchanged_operand(name, values)) is not None:
        return unchanged
    return compute_later(name, values, OPERATORS[name].result or kind)


def compute_later(name: str, values: list[Value], kind: Kind) -> Value:
    """Record an operator, unless a block that is still open has already computed the same."""
    trace, key = current_trace(), (name, tuple(map(slot_of, values)))
    for frame in trace.frames:
        if key in frame.computed:
            return frame.computed[key]
    result = trace.frame.computed[key] = Traced(kind)
    trace.emit(Compute(result.slot, *key))
    return result


def _is_float_two(value: Number | Traced) -> bool:
    return type(value) is float and value == 2


def check(
    condition: Value, message: str, *shown: Value, error: type[TnvmError] = InvalidValueError
) -> None:
    """Stop with a message if a run gets here and `condition` is false."""
    if condition is not True:
        slots = tuple(map(slot_of, shown))
        current_trace().emit(Check(slot_of(condition), error, message, slots))
