"""Take nested tuples, lists, dicts and arrays apart into numbers, and put them together again."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.lang.tracing.arrays import array_of, require_few
from tnvm.lang.tracing.values import Value, as_number, is_number
from tnvm.support.checks import Array, show

MAX_DEPTH = 32
# Hashable: None for a number, a `Fixed`, (ndarray, shape), or (container type, dict keys, parts).
Structure = Any


class Fixed:
    """Something other than a number. It is part of the structure, and is compared by identity."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and self.value is other.value


class FixedByValue(Fixed):
    __slots__ = ()

    def __init__(self, value: Any) -> None:
        self.value = value
        try:
            hash(value)
        except TypeError:
            raise InvalidTypeError(
                f"an argument is a number, a real array, a tuple, list or dict of arguments, or "
                f"something hashable; bind {show(value)} with functools.partial instead"
            ) from None

    def __hash__(self) -> int:
        return hash(self.value)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, FixedByValue) or type(self.value) is not type(other.value):
            return False
        return self.value is other.value or (self.value == other.value) is True


def flatten(
    tree: Any, what: str, other: Callable[[Any], Any] = Fixed
) -> tuple[Structure, list[Value]]:
    """A tree's structure and its numbers. `other` makes a number or a `Fixed` of the rest."""
    numbers: list[Value] = []
    visits = itertools.count()

    def visit(node: Any, depth: int) -> Structure:
        kind = type(node)
        if kind is int or kind is float:
            numbers.append(as_number(node, what))
            return None
        require_few(next(visits) + len(numbers))
        if depth > MAX_DEPTH:
            raise InvalidValueError(f"{what} is nested more than the limit of {MAX_DEPTH} deep")
        if kind is tuple or kind is list or (isinstance(node, tuple) and hasattr(kind, "_make")):
            require_few(len(node))
            return kind, (), tuple([visit(item, depth + 1) for item in node])
        if isinstance(node, dict):
            return dict, tuple(node), tuple([visit(item, depth + 1) for item in node.values()])
        if not is_number(node):
            if hasattr(kind, "__array__") and not isinstance(node, np.generic):
                return visit_array(np.asanyarray(node))
            node = node if isinstance(node, Fixed) else other(node)
            if isinstance(node, Fixed):
                return node
        numbers.append(as_number(node, what))
        return None

    def visit_array(array: Array) -> Structure:
        require_few(array.size + len(numbers))
        numbers.extend([as_number(item, f"an entry of {what}") for item in array.ravel().tolist()])
        return (np.ndarray, array.shape) if array.ndim else None

    return visit(tree, 0), numbers


def unflatten(structure: Structure, numbers: Sequence[Value], arrays: Any = array_of) -> Any:
    """The inverse of `flatten`. `arrays(values, shape)` makes each array."""
    return _build(structure, iter(numbers), arrays, hashable=False)


def numeric_array(values: list[Value], shape: tuple[int, ...]) -> Array:
    return np.array(values).reshape(shape)


def as_key(structure: Structure, numbers: Sequence[Value]) -> Any:
    """Like `unflatten`, with tuples for lists and arrays, and tuples of items for dicts."""
    return _build(structure, iter(numbers), _nested_tuples, hashable=True)


def _nested_tuples(values: list[Value], shape: tuple[int, ...]) -> tuple[Any, ...]:
    if len(shape) == 1:
        return tuple(values)
    step = math.prod(shape[1:])
    return tuple(_nested_tuples(values[k * step :][:step], shape[1:]) for k in range(shape[0]))


def _build(structure: Any, numbers: Iterator[Value], arrays: Any, hashable: bool) -> Any:
    if structure is None:
        return next(numbers)
    if isinstance(structure, Fixed):
        return structure.value
    if structure[0] is np.ndarray:
        return arrays(list(itertools.islice(numbers, math.prod(structure[1]))), structure[1])
    kind, keys, parts = structure
    items = [_build(part, numbers, arrays, hashable) for part in parts]
    if kind is dict:
        return (tuple if hashable else dict)(zip(keys, items, strict=True))
    if kind is list and not hashable:
        return items
    return getattr(kind, "_make", tuple)(items)
