"""Take typed values out of a JSON document, and say where in it a mistake lies."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.support.checks import as_float, as_index, as_int, show

T = TypeVar("T")


def as_record(value: Any, required: Sequence[str], optional: Sequence[str] = ()) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InvalidValueError(f"expected an object with {', '.join(required)}, not {show(value)}")
    for key in value:
        if key not in required and key not in optional:
            raise InvalidValueError(
                f"unknown key {show(key)}; the keys are {', '.join((*required, *optional))}"
            )
    for key in required:
        if key not in value:
            raise InvalidValueError(f"the key {key!r} is missing")
    return value


def as_list(record: dict[str, Any], key: str, length: int | None = None) -> list[Any]:
    """The list under a key. An absent one is empty."""
    value = record.get(key, [])
    if not isinstance(value, list):
        raise InvalidValueError(f"{key} must be a list, not {show(value)}")
    if length is not None and len(value) != length:
        raise InvalidValueError(f"{key} must have {length} items, not {len(value)}")
    return value


def as_pairs(record: dict[str, Any], key: str) -> dict[int, Any] | None:
    """A condition, or None for none."""
    condition: dict[int, Any] = {}
    for pair in as_list(record, key):
        if not isinstance(pair, list) or len(pair) != 2 or as_int(pair[0], "a dit") in condition:
            raise InvalidValueError(f"{key} must list pairs [dit, value], with each dit once")
        condition[pair[0]] = pair[1]
    return condition or None


def as_number(value: Any, what: str) -> float:
    if isinstance(value, bool):
        raise InvalidValueError(f"{what} must be a number, not {value}")
    return as_float(value, what)


def pick(items: Sequence[T], position: Any, what: str) -> T:
    return items[as_index(position, len(items), what)]


def each(record: dict[str, Any], key: str, convert: Callable[[Any], T]) -> list[T]:
    """The converted items of a list. An error is prefixed with the position of its item."""
    items, results = as_list(record, key), []
    try:
        for item in items:
            results.append(convert(item))
    except (InvalidValueError, InvalidTypeError) as error:
        raise InvalidValueError(f"{key}[{len(results)}]: {error}") from None
    return results
