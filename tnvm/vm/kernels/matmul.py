"""Matmul: register tiles of four rows, or BLAS for large products."""

from typing import Any

import numpy as np

from tnvm.bytecode.ops import Matmul
from tnvm.vm import blas
from tnvm.vm.jit import Planes, Pointer, call, compiled, inlined, shift
from tnvm.vm.kernels.tables import Encoding, table_of
from tnvm.vm.simd import add_scaled, lanes, load, store, zeros

BLAS_SIDE = 96  # measured: from here on, four real BLAS products beat the tiles


def encode(op: Matmul, dtype: np.dtype[Any]) -> Encoding:
    sides = [op.rows, op.inner, op.columns]
    if min(sides) < BLAS_SIDE or max(sides) >> 31:
        return Encoding(table_of([*sides, 0]))
    gemm = blas.routine("dgemm" if dtype == np.complex128 else "sgemm")
    return Encoding(table_of([*sides, gemm, ord("N")]), scratch=2)


@compiled
def kernel(
    table: Pointer, out: Planes, left: Planes, right: Planes, accumulate: bool, scratch: Pointer
) -> None:
    rows, inner, columns = table[0], table[1], table[2]
    if table[3]:
        _by_blas(table, out, left, right, accumulate, scratch)
        return
    for j in range(0, columns, lanes(out)):
        count, panel = columns - j, shift(right, j)
        for i in range(0, rows - 3, 4):
            tile = product_tile(zeros(out, 4), shift(left, i * inner), inner, panel, columns, count)
            for k in range(4):
                store(out, (i + k) * columns + j, tile[k], count, accumulate)
        for i in range(rows - rows % 4, rows):
            row = product_tile(zeros(out, 1), shift(left, i * inner), inner, panel, columns, count)
            store(out, i * columns + j, row[0], count, accumulate)


@inlined
def product_tile(tile: Any, left: Planes, inner: int, panel: Planes, pitch: int, count: int) -> Any:
    """The first rows of `left` times a panel that is one vector wide."""
    for k in range(inner):
        tile = add_scaled(tile, left, k, inner, load(panel, k * pitch, count))
    return tile


@inlined
def _by_blas(
    table: Pointer, out: Planes, left: Planes, right: Planes, accumulate: bool, scratch: Pointer
) -> None:
    # BLAS is column-major, so it forms out^T = right^T left^T. It takes every number by address.
    m, k, n, plain = table, shift(table, 1), shift(table, 2), shift(table, 4)
    alpha, beta = scratch, shift(scratch, 1)
    for a in range(2):
        for b in range(2):
            alpha[0], beta[0] = 1 - 2 * a * b, a or accumulate
            call(
                table[3], plain, plain, n, m, k, alpha, right[b], n, left[a], k, beta, out[a ^ b], n
            )
