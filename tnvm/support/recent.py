"""A cache of recently used things, bounded by their memory."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import cachetools

T = TypeVar("T")
CAPACITY = 64 << 20  # bytes


class _Key:
    """Hashes a large structure once. An LRU look-up asks several times."""

    __slots__ = ("_hash", "_parts")

    def __init__(self, parts: Hashable) -> None:
        self._parts, self._hash = parts, hash(parts)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and self._parts == other._parts


class _Recent:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._lock = threading.Lock()
        self._items = cachetools.LRUCache[Hashable, Any](CAPACITY, lambda item: item.footprint)

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives, or gave for this key. It must have a `footprint` in bytes."""
        key = _Key(key)
        try:
            with self._lock:
                item = self._items[key]
        except KeyError:
            item = None
        if item is None:
            item = make()
            if item.footprint <= CAPACITY // 2:  # type: ignore[attr-defined]
                with self._lock:
                    self._items[key] = item
        return item


recent = _Recent()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=recent.clear)  # another thread may have held the lock
