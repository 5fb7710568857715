"""Arrays of traced values, and NumPy's functions on them."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tnvm.errors import InvalidTypeError, InvalidValueError, OutOfRangeError, TnvmError
from tnvm.lang.arithmetic import widest
from tnvm.lang.program import Lookup
from tnvm.lang.tracing.trace import current_trace
from tnvm.lang.tracing.values import (
    Traced,
    Value,
    as_integer,
    as_number,
    compute,
    converted,
    kind_of,
    slot_of,
)
from tnvm.support.checks import Array, show

MAX_NUMBERS = 1_000_000
_MAX_DIMENSIONS = 32


class TracedArray(np.ndarray[Any, Any]):
    """A NumPy array of traced values and numbers, which also takes traced indices."""

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        axes = [axis for axis, index in enumerate(keys) if isinstance(index, Traced)]
        if not axes:
            with _translated_errors():
                return super().__getitem__(key)
        if len(keys) > self.ndim or not all(
            isinstance(index, Traced | slice | int | np.integer) for index in keys
        ):
            raise InvalidTypeError(
                f"a traced index goes with integers and slices, for up to {self.ndim} axes"
            )
        position = None
        for axis in axes:
            checked = compute("index", as_integer(keys[axis], "an index"), self.shape[axis])
            position = checked if position is None else position * self.shape[axis] + checked
        others = [index for index in keys if not isinstance(index, Traced)]
        last = np.moveaxis(self, axes, range(-len(axes), 0))[(*others, ...)]
        shape = last.shape[: -len(axes)]
        tables = last.reshape(math.prod(shape), math.prod(last.shape[-len(axes) :])).tolist()
        picked = [_pick(table, position) for table in tables]
        return array_of(picked, shape) if shape else picked[0]

    def __iter__(self) -> Any:
        return (self[k] for k in range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        return call_ufunc(ufunc, method, inputs, options)


def array(items: Sequence[Any] | Array) -> TracedArray:
    """An array that traced indices can pick from, of numbers or traced values, nested or not."""
    current_trace("array")
    return _as_array(items)


def _as_array(items: Any) -> TracedArray:
    level, shape = [items], list[int]()
    while level and all(_has_items(item) for item in level):
        shape.append(len(level[0]))
        if any(len(item) != shape[-1] for item in level) or len(shape) > _MAX_DIMENSIONS:
            raise InvalidValueError(f"array needs rows of equal length, not {show(items)}")
        require_few(math.prod(shape))
        level = [entry for item in level for entry in item]
    return array_of([as_number(item, "an entry of an array") for item in level], tuple(shape))


def _has_items(item: Any) -> bool:
    return isinstance(item, list | tuple | range) or (
        isinstance(item, np.ndarray) and item.ndim > 0
    )


def require_few(count: int) -> None:
    if count > MAX_NUMBERS:
        raise InvalidValueError(
            f"this is more than the limit of {MAX_NUMBERS:,} numbers for a traced function; "
            "pass only those that it needs"
        )


def array_of(values: Iterable[Value], shape: tuple[int, ...]) -> TracedArray:
    return np.fromiter(values, object).reshape(shape).view(TracedArray)


def _pick(table: list[Any], position: Value) -> Value:
    values = [as_number(value, "an entry of an array") for value in table] or [0]
    kind = widest(*map(kind_of, values))
    slots = tuple([slot_of(converted(value, kind)) for value in values])
    result = Traced(kind)
    current_trace().emit(Lookup(result.slot, slots, slot_of(position)))
    return result


@contextlib.contextmanager
def _translated_errors() -> Iterator[None]:
    """Raise NumPy's errors about indices and shapes as those of tnvm."""
    try:
        yield
    except TnvmError:
        raise
    except (IndexError, ValueError, TypeError, OverflowError) as error:
        kind = OutOfRangeError if isinstance(error, IndexError) else InvalidValueError
        raise kind(f"in a traced array: {error}") from None


def _logical(name: str) -> Callable[..., Value]:
    return lambda *values: compute(name, *[compute("bool", value) for value in values])


# fmt: off
_OPERATOR_OF_UFUNC = {
    "subtract": "sub", "multiply": "mul", "divide": "truediv", "floor_divide": "floordiv",
    "remainder": "mod", "power": "pow", "negative": "neg", "absolute": "abs",
    "minimum": "min", "maximum": "max", "left_shift": "lshift", "right_shift": "rshift",
    "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor",
    "equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le",
    "greater": "gt", "greater_equal": "ge", "arcsin": "asin", "arccos": "acos", "arctan": "atan",
} | {name: name for name in "add floor rint sqrt exp log sin cos tan".split()}
# fmt: on
_UFUNCS: dict[str, Callable[..., Value]] = {
    **{ufunc: functools.partial(compute, name) for ufunc, name in _OPERATOR_OF_UFUNC.items()},
    **{f"logical_{name}": _logical(name) for name in ("and", "or", "xor")},
    "logical_not": lambda value: compute("eq", value, 0),
    "invert": lambda value: compute("xor", value, True if kind_of(value) is bool else -1),
    "square": lambda value: compute("mul", value, value),
    "ceil": lambda value: -compute("floor", -value),
    "log2": lambda value: compute("log", value) / math.log(2),
    "exp2": lambda value: compute("pow", 2.0, value),
}


def call_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: Any) -> Any:
    """A NumPy function, entry by entry. In-place operators give a new array, as they do in JAX."""
    if ufunc is not np.matmul and ufunc.__name__ not in _UFUNCS:
        raise InvalidTypeError(
            f"numpy.{ufunc.__name__} cannot be traced; these can: {', '.join(sorted(_UFUNCS))}"
        )
    arrays: list[Array] = [_as_array(given).view(np.ndarray) for given in inputs]
    if ufunc is not np.matmul:
        ufunc = np.frompyfunc(_UFUNCS[ufunc.__name__], ufunc.nin, 1, identity=ufunc.identity)
    kept = {key: value for key, value in options.items() if key not in ("out", "dtype", "casting")}
    with _translated_errors():
        result = getattr(ufunc, method)(*arrays, **kept)
    return result.view(TracedArray) if isinstance(result, np.ndarray) else result
