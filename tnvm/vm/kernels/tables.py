"""The parts that kernels' tables share: walks over axes, strips and sites."""

import math
from collections.abc import Sequence

import numpy as np

from tnvm.bytecode.sites import Site
from tnvm.support.checks import Array
from tnvm.vm.numbers import Numbers
from tnvm.vm.pointers import INT, INTS, Struct, StructType

Axis = tuple[int, int]  # an extent and a stride

FLAT = StructType("Flat", size=INT)
# The offsets of a long walk through memory are the sums of two short tables.
WALK = StructType("Walk", num_outer=INT, outer=INTS, num_inner=INT, inner=INTS)
# Evenly spaced vectors, each with `count` elements in use.
STRIP = StructType("Strip", start=INT, end=INT, spacing=INT, count=INT)
# The offset of each of a site's levels, and the rest of its tensor as strips.
SITE = StructType("Site", dim=INT, rows=INTS, num_strips=INT, strips=STRIP)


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


def walk_table(axes: Sequence[Axis]) -> Struct:
    outer, inner = halves(axes)
    return WALK.new(num_outer=len(outer), outer=outer, num_inner=len(inner), inner=inner)


def site_rows(site: Site) -> Array:
    """The offset of each of a site's levels."""
    axes = axes_of(site.shape)
    site_axes = [axes[axis] for axis in site.axes]
    if site.levels is None:
        return offsets(site_axes)
    levels, rows = np.array(site.levels), np.zeros(site.dim, np.int64)
    for extent, stride in reversed(site_axes):
        levels, digits = np.divmod(levels, extent)
        rows += digits * stride
    return rows


def other_axes(site: Site) -> list[Axis]:
    return [axis for k, axis in enumerate(axes_of(site.shape)) if k not in site.axes]


def site_table(site: Site, numbers: Numbers) -> Struct:
    width, parts = numbers.width, []
    outer, run = split_run(other_axes(site))
    for start, vectors, used in ((0, run // width, width), (run - run % width, 1, run % width)):
        if vectors and used:
            axes = [*outer, (vectors, width)]
            # Along the run if it is long, for the cache's sake, and else along the longest axis.
            extents = [extent for extent, _ in axes]
            count, spacing = axes.pop(-1 if vectors >= 8 else extents.index(max(extents)))
            starts = start + offsets(axes)
            part = STRIP.empty(len(starts))
            part["start"], part["end"] = starts, starts + count * spacing
            part["spacing"], part["count"] = spacing, used
            parts.append(part)
    strips = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return SITE.new(dim=site.dim, rows=site_rows(site), num_strips=len(strips), strips=strips)
