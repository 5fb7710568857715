"""Hadamard: the elementwise product."""

from typing import Any

import numpy as np

from tnvm.bytecode.ops import Hadamard
from tnvm.vm.jit import Planes, Pointer, inlined
from tnvm.vm.kernels.tables import Encoding, table_of
from tnvm.vm.simd import fma, lanes, load, store, zero


def encode(op: Hadamard, dtype: np.dtype[Any]) -> Encoding:
    return Encoding(table_of([op.size]))


@inlined
def kernel(table: Pointer, out: Planes, left: Planes, right: Planes, accumulate: bool) -> None:
    for j in range(0, table[0], lanes(out)):
        count = table[0] - j
        value = fma(load(left, j, count), load(right, j, count), zero(out))
        store(out, j, value, count, accumulate)
