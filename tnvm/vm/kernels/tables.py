"""What the kernels' tables are made of."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tnvm.bytecode.sites import Site
from tnvm.support.checks import Array
from tnvm.vm.jit import Pointer, inlined, shift
from tnvm.vm.simd import REGISTER_BITS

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


def site_table(site: Site, dtype: np.dtype[Any]) -> Array:
    """A site as its rows, and the rest of its tensor as strips of evenly spaced vectors.

    A strip is four words: its first offset, its end, its spacing, and the lanes that are in use.
    """
    width = REGISTER_BITS // (4 * dtype.itemsize)
    outer, run = split_run(other_axes(site))
    strips = []
    for start, vectors, used in ((0, run // width, width), (run - run % width, 1, run % width)):
        if vectors and used:
            axes = [*outer, (vectors, width)]
            # Along the run if it is long, for the cache's sake, and else along the longest axis.
            along = len(outer) if vectors >= 8 else int(np.argmax([extent for extent, _ in axes]))
            count, spacing = axes.pop(along)
            strips.append(
                offsets(axes)[:, None] * [1, 1, 0, 0]
                + [start, start + count * spacing, spacing, used]
            )
    return table_of([site.dim, sum(map(len, strips))], site_rows(site), *map(np.ravel, strips))


@inlined
def read_site(table: Pointer) -> tuple[int, Pointer, int, Pointer]:
    """The number of rows, the rows, the number of strips, and the strips."""
    return table[0], shift(table, 2), table[1], shift(table, 2 + table[0])


@inlined
def read_strip(strips: Pointer, number: int) -> tuple[int, int, int, int]:
    strip = shift(strips, 4 * number)
    return strip[0], strip[1], strip[2], strip[3]
