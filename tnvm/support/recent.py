"""What the process remembers between calls. All of its caches share one budget of memory.

Each cache is two dicts, the current generation and the one before. When the current ones together
fill half the budget, they all grow old, and what was old is dropped. So a hit is one look-up in a
dict, with no lock and no reordering, which a fit of a few microseconds a gate could not afford.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")
BUDGET = 128 << 20  # bytes
_ENTRY = 1024  # what a small key and its value are taken to weigh
_DEEPEST = 3  # tuples within tuples that are looked into


class Cache(dict[Any, T]):
    """`cache[key]` is what `make(key)` gives, or gave a while ago."""

    every: "list[Cache[Any]]" = []  # noqa: RUF012
    young_bytes = 0  # in all of them

    def __init__(self, make: Callable[[Any], T] | None = None) -> None:
        self._make = make
        self._old: dict[Any, T] = {}
        Cache.every.append(self)

    def __missing__(self, key: Hashable) -> T:
        assert self._make is not None
        return self.fetch(key, functools.partial(self._make, key))

    def fetch(self, key: Hashable, make: Callable[[], T]) -> T:
        """The same, for a value that needs more than its key."""
        value: Any = self.get(key, self)
        if value is self:
            value = self._old.pop(key, self)
            value = make() if value is self else value
            self._keep(key, value)
        return value  # type: ignore[no-any-return]

    def clear(self) -> None:
        super().clear()
        self._old = {}

    def _keep(self, key: Hashable, value: T) -> None:
        weight = _ENTRY + footprint(key) + footprint(value)
        if weight > BUDGET // 4:
            return
        if Cache.young_bytes + weight > BUDGET // 2:
            Cache.young_bytes = 0
            for cache in Cache.every:
                young = cache.copy()
                cache.clear()
                cache._old = young
        Cache.young_bytes += weight
        self[key] = value


def footprint(thing: Any, depth: int = 0) -> int:
    """Roughly the bytes that something holds. A large object says so itself, as `nbytes`."""
    if isinstance(size := getattr(thing, "nbytes", None), int):
        return size
    if isinstance(thing, str | bytes):
        return len(thing)
    if not isinstance(thing, tuple | list):
        return 0
    inside = sum([footprint(item, depth + 1) for item in thing]) if depth < _DEEPEST else 0
    return 8 * len(thing) + inside


def remembered(function: Callable[..., T]) -> Callable[..., T]:
    """Keep a pure function's results, by its positional arguments."""
    cache = Cache(lambda arguments: function(*arguments))
    return functools.wraps(function)(lambda *arguments: cache[arguments])


recent: Cache[Any] = Cache()  # the plans of whole circuits
