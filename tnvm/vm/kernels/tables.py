"""What the kernels' tables are made of."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnvm.bytecode.ops import Site
from tnvm.support.checks import Array
from tnvm.vm.jit import Pointer, inlined, shift

Axis = tuple[int, int]  # an extent and a stride


class Encoding(NamedTuple):
    table: Array
    scratch: int = 0  # complex elements that the kernel may use for itself


def table_of(*parts: Sequence[int] | Array) -> Array:
    return np.concatenate([np.asarray(part, np.int64) for part in parts])


def axes_of(shape: Sequence[int]) -> list[Axis]:
    axes, stride = [], 1
    for extent in reversed(shape):
        axes.append((extent, stride))
        stride *= extent
    return axes[::-1]


def merged(axes: Sequence[Axis]) -> list[Axis]:
    """The same walk through memory, in as few axes as possible."""
    result: list[Axis] = []
    for extent, stride in axes:
        if result and result[-1][1] == extent * stride:
            result[-1] = (result[-1][0] * extent, stride)
        elif extent > 1:
            result.append((extent, stride))
    return result


def split_run(axes: Sequence[Axis]) -> tuple[list[Axis], int]:
    """The outer axes of a walk, and the length of the contiguous run inside them."""
    outer = merged(axes)
    run = outer.pop()[0] if outer and outer[-1][1] == 1 else 1
    return outer, run


def offsets(axes: Sequence[Axis]) -> Array:
    """The offset of every position on `axes`, in C order."""
    result = np.zeros(1, np.int64)
    for extent, stride in axes:
        result = np.add.outer(result, np.arange(extent) * stride).ravel()
    return result


def halves(axes: Sequence[Axis]) -> tuple[Array, Array]:
    """Two short tables, whose sums are the offsets of a long walk."""
    size, cut = math.prod(extent for extent, _ in axes), len(axes)
    while cut and math.prod(extent for extent, _ in axes[cut:]) ** 2 < max(size, 4096):
        cut -= 1
    return offsets(axes[:cut]), offsets(axes[cut:])


def site_rows(site: Site) -> Array:
    """The offset of each of a site's levels."""
    axes = axes_of(site.shape)
    own = [axes[axis] for axis in site.axes]
    if site.levels is None:
        return offsets(own)
    levels, rows = np.array(site.levels), np.zeros(site.dim, np.int64)
    for extent, stride in reversed(own):
        levels, digits = np.divmod(levels, extent)
        rows += digits * stride
    return rows


def other_axes(site: Site) -> list[Axis]:
    return [axis for k, axis in enumerate(axes_of(site.shape)) if k not in site.axes]


def site_table(site: Site) -> Array:
    """A site as rows, and the rest of its tensor as groups of evenly spaced contiguous runs."""
    outer, run = split_run(other_axes(site))
    longest = max(reversed(outer), default=(1, 0), key=lambda axis: axis[0])
    groups = offsets([axis for axis in outer if axis != longest])
    return table_of([site.dim, len(groups), *longest, run], site_rows(site), groups)


@inlined
def read_site(table: Pointer) -> tuple[int, Pointer, int, Pointer, int, int, int]:
    """dim, rows, number of groups, groups, runs in a group, their spacing, their length."""
    dim = table[0]
    return dim, shift(table, 5), table[1], shift(table, 5 + dim), table[2], table[3], table[4]
