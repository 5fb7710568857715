"""What the process remembers between calls. All of its caches share one budget of memory.

Each cache is two dicts, the current generation and the one before. When the current ones together
fill half the budget, they all grow old, and what was old is dropped. So a hit is one look-up in a
dict, with no lock and no reordering, which a fit of a few microseconds a gate could not afford.

Threads and forks need no lock either, since each step is one operation on a dict. At worst a race
makes a value twice, or forgets it early. So nothing may rely on a value's identity.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")
BUDGET = 128 << 20  # bytes
_ENTRY = 1024  # what a small key and its value are taken to weigh
_TUPLE = 56  # an empty one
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
        """The cached value, or else `make()`: for a value that needs more than its key."""
        value: Any = self.get(key, self)
        if value is self:
            value = self._old.pop(key, self)
            value = self._keep(key, make() if value is self else value)
        return value  # type: ignore[no-any-return]

    def clear(self) -> None:
        super().clear()
        self._old = {}

    def _keep(self, key: Hashable, value: T) -> T:
        weight = _ENTRY + footprint(key) + footprint(value)
        if weight > BUDGET // 4:
            return value
        if Cache.young_bytes + weight > BUDGET // 2:
            Cache.young_bytes = 0
            for cache in Cache.every:
                young = cache.copy()
                cache.clear()
                cache._old = young
        Cache.young_bytes += weight
        return self.setdefault(key, value)  # of threads that raced, the first one's


def footprint(thing: Any) -> int:
    """An estimate of the bytes that an object holds. A large one reports them as `nbytes`, or as
    `_nbytes` if its class is public. One that is there many times counts once."""
    total, seen, waiting = 0, set(), [(thing, 0)]
    for item, depth in waiting:
        if type(item) is int or id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(size := getattr(item, "nbytes", None) or getattr(item, "_nbytes", None), int):
            total += size
        elif isinstance(item, (str, bytes)):
            total += len(item)
        elif isinstance(item, (tuple, list)):
            total += _TUPLE + 8 * len(item)
            if depth < _DEEPEST:
                waiting += [(inner, depth + 1) for inner in item]
    return total


def remembered(function: Callable[..., T]) -> Callable[..., T]:
    """Keep a pure function's results, by its positional arguments."""
    cache = Cache(lambda arguments: function(*arguments))
    return functools.wraps(function)(lambda *arguments: cache[arguments])


recent: Cache[Any] = Cache()  # the plans of whole circuits
