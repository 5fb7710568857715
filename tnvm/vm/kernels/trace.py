"""Trace: sum the diagonals of pairs of axes."""

from typing import Any

import numpy as np

from tnvm.bytecode.ops import Trace
from tnvm.vm.jit import Planes, Pointer, compiled, shift
from tnvm.vm.kernels.tables import Encoding, axes_of, halves, offsets, split_run, table_of
from tnvm.vm.simd import add, lanes, load, store, zero


def encode(op: Trace, dtype: np.dtype[Any]) -> Encoding:
    axes = axes_of(op.shape)
    walk, run = split_run([axes[axis] for axis in op.order[: len(axes) - 2 * len(op.pairs)]])
    outer, inner = halves(walk)
    diagonal = offsets([(axes[a][0], axes[a][1] + axes[b][1]) for a, b in op.pairs])
    return Encoding(table_of([len(outer), len(inner), run, len(diagonal)], outer, inner, diagonal))


@compiled
def kernel(table: Pointer, out: Planes, source: Planes, accumulate: bool) -> None:
    num_outer, num_inner, run, num_diagonal = table[0], table[1], table[2], table[3]
    outer, inner = shift(table, 4), shift(table, 4 + num_outer)
    diagonal = shift(inner, num_inner)
    for i in range(num_outer):
        for j in range(num_inner):
            for at in range(0, run, lanes(out)):
                value = zero(out)
                for k in range(num_diagonal):
                    value = add(
                        value, load(source, outer[i] + inner[j] + diagonal[k] + at, run - at)
                    )
                store(out, at, value, run - at, accumulate)
            out = shift(out, run)
