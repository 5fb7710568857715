"""Barriers: marks between operations, and how they keep their places when those change."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tnvm.circuit.operation import Operation


class Barrier(NamedTuple):
    position: int  # the number of operations before it
    wires: tuple[int, ...]


def interleaved(
    operations: Iterable[Operation], barriers: Iterable[Barrier]
) -> Iterator[Operation | Barrier]:
    remaining, done = iter(operations), 0
    for barrier in barriers:
        yield from itertools.islice(remaining, barrier.position - done)
        yield barrier
        done = barrier.position
    yield from remaining


def without_positions(barriers: Iterable[Barrier], removed: Iterable[int]) -> list[Barrier]:
    """Once the operations at those positions are gone."""
    gone = sorted(removed)
    return [Barrier(p - bisect.bisect_left(gone, p), wires) for p, wires in barriers]


def make_room(barriers: list[Barrier], start: int, count: int, inner: Sequence[Barrier]) -> None:
    """For `count` more operations after any barrier at `start`, which bring their `inner` ones."""
    cut = bisect.bisect_right(barriers, start, key=lambda barrier: barrier.position)
    barriers[cut:] = [
        *(Barrier(start + position, wires) for position, wires in inner),
        *(Barrier(position + count, wires) for position, wires in barriers[cut:]),
    ]
