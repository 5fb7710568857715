"""Fill: zeros, or an identity."""

from typing import Any

import numpy as np

from tnvm.bytecode.ops import Fill
from tnvm.vm.jit import Planes, Pointer, inlined
from tnvm.vm.kernels.tables import Encoding, table_of
from tnvm.vm.simd import lanes, store, zero


def encode(op: Fill, dtype: np.dtype[Any]) -> Encoding:
    ones = min(op.rows, op.columns) if op.identity else 0
    return Encoding(table_of([op.sizes[0], ones, op.columns + 1]))


@inlined
def kernel(table: Pointer, out: Planes) -> None:
    size, ones, spacing = table[0], table[1], table[2]
    for j in range(0, size, lanes(out)):
        store(out, j, zero(out), size - j, False)
    for k in range(ones):
        out[0][k * spacing] = 1
