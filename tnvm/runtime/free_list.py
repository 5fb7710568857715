"""A free list: it reuses memory that only one thread may work in at a time."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class FreeList(Generic[T]):
    """No lock is held, so threads and forks never wait. Unless lazy, it makes one item at once."""

    nbytes = 0  # of one item, where a cache holds the list

    def __init__(self, make: Callable[[], T], is_lazy: bool = False) -> None:
        self._make, self._idle = make, [] if is_lazy else [make()]
        self.give_back = self._idle.append

    def take(self) -> T:
        """An idle item, or else a new one."""
        try:
            return self._idle.pop()
        except IndexError:
            return self._make()
