"""FRPR: copy a tensor with its axes permuted."""

from typing import Any

import numpy as np

from tnvm.bytecode.ops import FRPR
from tnvm.vm.jit import Planes, Pointer, compiled, shift
from tnvm.vm.kernels.tables import Encoding, axes_of, halves, split_run, table_of
from tnvm.vm.simd import conjugate, lanes, load, store


def encode(op: FRPR, dtype: np.dtype[Any]) -> Encoding:
    axes = axes_of(op.shape)
    walk, run = split_run([axes[axis] for axis in op.permutation])
    outer, inner = halves(walk)
    return Encoding(table_of([len(outer), len(inner), run, op.conjugate], outer, inner))


@compiled
def kernel(table: Pointer, out: Planes, source: Planes, accumulate: bool) -> None:
    num_outer, num_inner, run, conjugated = table[0], table[1], table[2], table[3]
    outer, inner = shift(table, 4), shift(table, 4 + num_outer)
    for i in range(num_outer):
        for j in range(num_inner):
            start = outer[i] + inner[j]
            if run == 1 and not accumulate:
                out[0][j] = source[0][start]
                out[1][j] = -source[1][start] if conjugated else source[1][start]
                continue
            for k in range(0, run, lanes(out)):
                value = load(source, start + k, run - k)
                value = conjugate(value) if conjugated else value
                store(out, j * run + k, value, run - k, accumulate)
        out = shift(out, num_inner * run)
