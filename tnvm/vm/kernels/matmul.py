"""Matmul: register tiles of four rows, or BLAS for large products."""

from typing import Any

from tnvm.bytecode.ops import Matmul
from tnvm.vm import blas
from tnvm.vm.jit import inlined
from tnvm.vm.numbers import COMPLEX, SINGLE, Numbers
from tnvm.vm.pointers import INT, INTS, Planes, Struct, StructType, call, ints, local, shift
from tnvm.vm.simd import add_scaled, load, store, width, zeros
from tnvm.vm.words import Encoding, kernel

BLAS_SIDE = 96  # measured: from here on, four real BLAS products beat the tiles
SIDES = StructType("Sides", rows=INT, inner=INT, columns=INT)
# BLAS takes every number by address.
GEMM = StructType(
    "Gemm", routine=INT, planes=INT, untransposed=INTS, rows=INTS, inner=INTS, columns=INTS
)


def encode(op: Matmul, numbers: Numbers) -> Encoding:
    sides = {"rows": op.rows, "inner": op.inner, "columns": op.columns}
    is_tiled = numbers.has_lanes or min(sides.values()) < BLAS_SIDE or max(sides.values()) >> 31
    if is_tiled and not op.is_real:
        return Encoding(_tiled, SIDES.new(**sides))
    words = {name: ints([word]) for name, word in (sides | {"untransposed": ord("N")}).items()}
    routine = blas.routine("dgemm" if numbers == COMPLEX else "sgemm")
    return Encoding(_by_blas, GEMM.new(routine=routine, planes=2 - op.is_real, **words))


@kernel(SIDES)
def _tiled(
    sides: Struct, out: Planes, left: Planes, right: Planes, instruction: Struct, _: Struct
) -> None:
    rows, inner = sides.rows, sides.inner
    columns, accumulate = sides.columns, instruction.accumulate
    for j in range(0, columns, width(out)):
        count, panel = columns - j, shift(right, j)
        for i in range(0, rows - 3, 4):
            tile = product_tile(zeros(out, 4), shift(left, i * inner), inner, panel, columns, count)
            for k in range(4):
                store(out, (i + k) * columns + j, tile[k], count, accumulate)
        for i in range(rows & ~3, rows):
            row = product_tile(zeros(out, 1), shift(left, i * inner), inner, panel, columns, count)
            store(out, i * columns + j, row[0], count, accumulate)


@inlined
def product_tile(tile: Any, left: Planes, inner: int, panel: Planes, pitch: int, count: int) -> Any:
    """The first rows of `left` times a panel that is one vector wide."""
    for k in range(inner):
        tile = add_scaled(tile, left, k, inner, load(panel, k * pitch, count))
    return tile


@inlined
def transposed_tile(tile: Any, left: Planes, right: Planes, pitch: int, depth: int) -> Any:
    """Add a tile of left^T right, for two matrices of one pitch, real or complex."""
    k = 0
    while k != depth * pitch:
        tile = add_scaled(tile, left, k, 1, load(right, k, width(right)))
        k += pitch
    return tile


@kernel(GEMM, (COMPLEX, SINGLE))
def _by_blas(
    gemm: Struct, out: Planes, left: Planes, right: Planes, instruction: Struct, _: Struct
) -> None:
    # BLAS is column-major, so it forms out^T = right^T left^T.
    m, k, n, plain = gemm.rows, gemm.inner, gemm.columns, gemm.untransposed
    alpha, beta, routine = local(out[0], 1), local(out[0], 1), gemm.routine
    for j in range(m[0] * n[0] if gemm.planes == 1 and not instruction.accumulate else 0):
        out[1][j] = 0.0
    for a in range(gemm.planes):
        for b in range(gemm.planes):
            alpha[0], beta[0] = 1 - 2 * a * b, a | instruction.accumulate
            call(
                routine, plain, plain, n, m, k, alpha, right[b], n, left[a], k, beta, out[a ^ b], n
            )
