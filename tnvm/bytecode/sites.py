"""`Site`: the axes and levels on which a matrix acts. Also the opcodes' checks of shapes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tnvm.support.checks import Array


def are_counts(*values: Any) -> bool:
    return all(type(value) is int and value > 0 for value in values)


def are_distinct_below(values: Sequence[Any], bound: int) -> bool:
    in_range = all(type(value) is int and 0 <= value < bound for value in values)
    return in_range and len(set(values)) == len(values)


def dims(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "1"


@dataclass(frozen=True, eq=False)
class Site:
    """A matrix acts on the joint index of a tensor's `axes`, or only on `levels` of that index."""

    shape: tuple[int, ...]
    axes: tuple[int, ...]
    levels: tuple[int, ...] | None = None

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def span(self) -> int:
        """The number of values of the joint index."""
        return math.prod([self.shape[axis] for axis in self.axes])

    @cached_property
    def dim(self) -> int:
        """The side of the matrix."""
        return self.span if self.levels is None else len(self.levels)

    def is_valid(self) -> bool:
        return (
            are_counts(*self.shape)
            and are_distinct_below(self.axes, len(self.shape))
            and are_distinct_below(self.levels or (), self.span)
            and self.dim > 0
        )

    def positions(self) -> Array:
        """The flat positions that the matrix meets, one row for each of its levels."""
        flat = np.arange(self.size).reshape(self.shape)
        rows = np.moveaxis(flat, self.axes, range(len(self.axes))).reshape(self.span, -1)
        return rows if self.levels is None else rows[list(self.levels)]

    def __str__(self) -> str:
        levels = "" if self.levels is None else f" levels {list(self.levels)}"
        return f"{dims(self.shape)} axes {list(self.axes)}{levels}"
