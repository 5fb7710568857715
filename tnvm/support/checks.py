"""Turn users' arguments into plain values, or refuse them in the users' own terms."""

import itertools
import math
import numbers
import operator
import reprlib
import sys
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tnvm.errors import InvalidTypeError, InvalidValueError, OutOfRangeError
from tnvm.support.host import MAX_THREADS, default_threads, require_memory

Array = NDArray[Any]
Seed = int | np.random.Generator | None
Integers = int | Iterable[int]  # one wire, dit or radix, or several

MAX_WIRES = 100_000
MAX_RADIX = 1 << 16
_MAX_ITEMS = 2 * MAX_WIRES  # taken from an iterable, which may be endless
FLOAT64 = np.dtype(np.float64)
COMPLEX64 = np.dtype(np.complex64)
COMPLEX128 = np.dtype(np.complex128)


def show(value: object) -> str:
    """A short form of any value, for a message."""
    if isinstance(value, int) and value.bit_length() > 100:
        return f"about {'-' * (value < 0)}10^{math.log10(abs(value)):.0f}"
    try:
        return reprlib.repr(value)
    except ValueError:  # it holds an integer too long to print
        return f"a {type(value).__name__}"


def as_int(value: Any, what: str, least: int | None = None, most: int | None = None) -> int:
    if type(value) is not int and isinstance(value, bool | np.bool_):
        raise InvalidTypeError(f"{what} must be an integer, not {value}")
    try:
        number = operator.index(value)
    except TypeError:
        raise InvalidTypeError(f"{what} must be an integer, not {show(value)}") from None
    if least is not None and number < least:
        raise InvalidValueError(f"{what} must be at least {least}, not {show(number)}")
    if most is not None and number > most:
        raise InvalidValueError(f"{what} must be at most {most:,}, not {show(number)}")
    return number


def as_float(value: Any, what: str, least: float | None = None) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if type(value) is not float and not isinstance(value, numbers.Real):
        raise InvalidTypeError(f"{what} must be a real number, not {show(value)}")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise InvalidValueError(f"{what} must be finite, not NaN or infinity; got {show(value)}")
    if least is not None and number < least:
        raise InvalidValueError(f"{what} must be at least {least}, not {number}")
    return number


def as_flag(value: Any, what: str) -> bool:
    if not isinstance(value, int | np.bool_):
        raise InvalidTypeError(f"{what} must be True or False, not {show(value)}")
    return bool(value)


def as_text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise InvalidTypeError(f"{what} must be text, not {show(value)}")
    return str(value)


def as_label(value: Any) -> str | None:
    return None if value is None else as_text(value, "a label")


def as_items(values: Any) -> tuple[Any, ...]:
    """The items of an ordered collection; anything else counts as one item."""
    if isinstance(values, tuple | list):
        return tuple(values)
    if isinstance(values, Set | Mapping):
        raise InvalidTypeError(f"order matters here: pass a list, not a {type(values).__name__}")
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return (values,)
    _refuse_masked(values, "a list of values")
    if getattr(values, "ndim", None) == 0:
        return (values,)
    items = tuple(itertools.islice(values, _MAX_ITEMS + 1))
    if len(items) > _MAX_ITEMS:
        raise InvalidValueError(
            f"a {type(values).__name__} of over {_MAX_ITEMS:,} items is too long"
        )
    return items


def as_radices(value: Any, what: str = "wire", least: int = 1) -> tuple[int, ...]:
    """A count of two-level wires, or one radix for each wire."""
    if isinstance(value, str) or not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0:
        return (2,) * as_int(value, f"the number of {what}s", least, MAX_WIRES)
    items = as_items(value)
    as_int(len(items), f"the number of {what}s", least, MAX_WIRES)
    return tuple([as_int(radix, f"a {what}'s radix", 2, MAX_RADIX) for radix in items])


def as_index(value: Any, count: int, what: str) -> int:
    index = value if type(value) is int else as_int(value, f"a {what}")
    if not 0 <= index < count:
        valid = f"use 0 to {count - 1}" if count else f"there are none; see Circuit's {what}s="
        raise OutOfRangeError(f"{what} {show(index)} is out of range: {valid}")
    return index


def as_wires(value: Any, count: int) -> tuple[int, ...]:
    """One wire or several distinct ones, among `count`."""
    wires = (value,) if type(value) is int else value if type(value) is tuple else as_items(value)
    for wire in wires:
        if type(wire) is not int or not 0 <= wire < count:
            wires = tuple([as_index(item, count, "wire") for item in wires])
            break
    if len(wires) > 1 and len(set(wires)) != len(wires):
        raise InvalidValueError(f"wires {show(wires)} repeat a wire; each may appear once")
    return wires


def refuse_qiskit(value: object, what: str) -> None:
    if type(value).__module__.partition(".")[0] == "qiskit":
        raise InvalidTypeError(
            f"{what} is a Qiskit {type(value).__name__}, whose wire order is the reverse of "
            "tnvm's; convert it with tnvm.interop.qiskit.from_qiskit"
        )


def as_array(value: Any, what: str, dtype: np.dtype[Any] = COMPLEX128) -> Array:
    """A finite, C-ordered array of `dtype`. It may be `value` itself, so do not write to it."""
    array = value if type(value) is np.ndarray else _convert(value, what)
    flags = array.flags
    if array.dtype != dtype or not (flags.c_contiguous and flags.aligned):
        require_memory(array.size * dtype.itemsize, f"a copy of {what}")
        array = _cast(array, what, dtype)
    # One product is several times quicker than isfinite().all(), which decides if it overflows.
    is_finite = array.size < 4096 and np.vdot(array, array).real < math.inf
    if not (is_finite or np.isfinite(array).all()):
        raise InvalidValueError(f"{what} must be finite, but has NaN or infinity")
    return array


def _is_masked(value: Any) -> bool:
    # The module is slow to import.
    return "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray)


def _refuse_masked(value: Any, what: str) -> None:
    if _is_masked(value) and np.ma.is_masked(value):
        raise InvalidValueError(f"{what} has masked entries; fill them first")


def _convert(value: Any, what: str) -> Array:
    refuse_qiskit(value, what)
    if isinstance(value, list | tuple) and value:
        refuse_qiskit(value[0], f"an item of {what}")
    _refuse_masked(value, what)
    try:
        return np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    except (ValueError, TypeError, OverflowError, MemoryError) as error:
        raise InvalidValueError(f"{what} must be a regular array of numbers: {error}") from None


def _cast(array: Array, what: str, dtype: np.dtype[Any]) -> Array:
    if array.dtype.kind == "O" and not any(
        item is None or isinstance(item, str | bytes) for item in array.flat
    ):
        try:
            array = array.astype(COMPLEX128)
        except (TypeError, ValueError, OverflowError):
            pass
    if array.dtype.kind not in "biufc":
        raise InvalidTypeError(f"{what} must hold numbers, not {show(array.ravel()[:4].tolist())}")
    if array.dtype.kind == "c" and dtype.kind != "c":
        if np.any(array.imag):
            raise InvalidValueError(f"{what} must be real, but has complex entries")
        array = array.real
    with np.errstate(over="ignore"):
        return array.astype(dtype, order="C")


def as_parameters(x: Any, count: int, *, batch: bool = False, what: str = "x") -> Array:
    """Parameter values of shape (count,), or (B, count) where a batch is allowed."""
    if type(x) is np.ndarray and x.dtype is FLOAT64 and x.strides == (8,) and len(x) == count:
        if math.isfinite(np.vdot(x, x)):
            return x
    array = as_array(x, f"{what}, the vector of parameters,", FLOAT64)
    if array.shape[-1:] != (count,) or array.ndim > 1 + batch:
        shapes = f"({count},) or (B, {count})" if batch else f"({count},)"
        raise InvalidValueError(
            f"there are {count} free parameters, so {what} must have shape {shapes}, "
            f"not {array.shape}"
        )
    return array


def as_output(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """An array that compiled code may fill."""
    if not isinstance(out, np.ndarray) or _is_masked(out):
        raise InvalidTypeError(f"out must be a NumPy array, not {show(out)}")
    if out.shape != shape or out.dtype != dtype:
        raise InvalidValueError(
            f"out must have shape {shape} and dtype {dtype}, not {out.shape} and {out.dtype}"
        )
    if not out.flags.carray:
        raise InvalidValueError("out must be writable, aligned and C-contiguous; use numpy.empty")
    return out


def as_precision(dtype: Any) -> np.dtype[Any]:
    try:
        precision = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        raise InvalidTypeError(
            f"dtype must be complex128 or complex64, not {show(dtype)}"
        ) from None
    if precision not in (COMPLEX128, COMPLEX64):
        raise InvalidValueError(f"dtype must be complex128 or complex64, not {precision}")
    return COMPLEX128 if precision == COMPLEX128 else COMPLEX64


def as_memory_limit(limit: Any) -> int | None:
    if isinstance(limit, float) and limit.is_integer():
        limit = int(limit)
    return None if limit is None else as_int(limit, "memory_limit, in bytes,", 0)


def as_threads(threads: Any) -> int:
    return default_threads() if threads is None else as_int(threads, "threads", 1, MAX_THREADS)


def as_choice(value: Any, what: str, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise InvalidValueError(f"{what} must be one of {listed}, not {show(value)}")
    return value


def as_generator(seed: Any) -> np.random.Generator:
    if isinstance(seed, np.random.Generator):
        return seed
    return np.random.default_rng(None if seed is None else as_int(seed, "seed", 0))
