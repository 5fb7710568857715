"""Kron: the Kronecker product."""

from typing import Any

import numpy as np

from tnvm.bytecode.ops import Kron
from tnvm.vm.jit import Planes, Pointer, compiled, shift
from tnvm.vm.kernels.tables import Encoding, table_of
from tnvm.vm.simd import fma, lanes, load, splat, store, zero


def encode(op: Kron, dtype: np.dtype[Any]) -> Encoding:
    return Encoding(table_of(op.left, op.right))


@compiled
def kernel(table: Pointer, out: Planes, left: Planes, right: Planes, accumulate: bool) -> None:
    left_rows, left_columns, rows, columns = table[0], table[1], table[2], table[3]
    for i in range(left_rows):
        for k in range(rows):
            for j in range(left_columns):
                factor = splat(left, i * left_columns + j)
                for at in range(0, columns, lanes(out)):
                    value = fma(factor, load(right, k * columns + at, columns - at), zero(out))
                    store(out, at, value, columns - at, accumulate)
                out = shift(out, columns)
