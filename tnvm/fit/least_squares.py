"""Damped least squares in float32: a Gram matrix, Cholesky and back-substitution.

The step only has to point downhill, since the cost is checked in float64, so half the digits and
twice the lanes serve. With fewer residuals than parameters, the smaller dual system is solved.
"""

import math

import numpy as np

from tnvm.support.checks import Array
from tnvm.vm import blas
from tnvm.vm.jit import (
    FLOATS,
    INT,
    INTS,
    Pointer,
    Struct,
    StructType,
    aligned_zeros,
    call,
    cast,
    compiled,
    inlined,
    shift,
)
from tnvm.vm.kernels.tangent import TILE_ROWS, transposed_product
from tnvm.vm.simd import (
    FLOAT_LANES,
    REGISTER_BITS,
    add_products,
    broadcast,
    fma,
    load,
    scale,
    store,
    store_sums,
    total,
    zero,
    zeros,
)

BLAS_ORDER = 512  # measured: from here on, LAPACK's blocking beats the kernels below
_LINE = 16  # floats in a cache line
_WIDE_TILE = REGISTER_BITS == 512  # which comes with 32 registers

SYSTEM = StructType(
    "System",
    jacobian=FLOATS,  # a row for each parameter, and then the right-hand side
    rows=INT,
    columns=INT,
    pitch=INT,
    is_dual=INT,
    gram=FLOATS,  # its upper triangle, with the right-hand side as one more column
    factor=FLOATS,
    stride=INT,  # of those two
    solution=FLOATS,
    step=FLOATS,
    syrk=INT,  # BLAS and LAPACK routines, or 0
    potrf=INT,
    words=INTS,  # their arguments
)


def padded(count: int) -> int:
    """A row length of whole cache lines, which does not put every row in the same cache set."""
    length = -(-count // _LINE) * _LINE
    return length + _LINE * (length % 256 == 0)


def padded_rows(rows: int) -> int:
    return -(-(rows + 1) // TILE_ROWS) * TILE_ROWS


def system_bytes(rows: int, columns: int, is_dual: bool) -> int:
    order = columns if is_dual else rows
    return 4 * (padded_rows(rows) * padded(columns) + 2 * padded_rows(order) * padded(order + 1))


def new_system(rows: int, columns: int, is_dual: bool, jacobian: Array | None = None) -> Struct:
    order = columns if is_dual else rows
    stride, uses_blas = padded(order + 1), order >= BLAS_ORDER
    if jacobian is None:
        jacobian = aligned_zeros(padded_rows(rows) * padded(columns), np.float32)
    return SYSTEM.new(
        jacobian=jacobian,
        rows=rows,
        columns=columns,
        pitch=padded(columns),
        is_dual=is_dual,
        gram=aligned_zeros(padded_rows(order) * stride, np.float32),
        factor=aligned_zeros(padded_rows(order) * stride, np.float32),
        stride=stride,
        solution=aligned_zeros(2 * stride, np.float32),
        step=np.zeros(rows, np.float32),
        syrk=blas.routine("ssyrk") if uses_blas else 0,
        potrf=blas.routine("spotrf") if uses_blas else 0,
        words=np.zeros(8, np.int64),
    )


@compiled
def form_gram(system: Struct) -> None:
    jacobian, pitch, gram, stride = system.jacobian, system.pitch, system.gram, system.stride
    rows, columns = system.rows, system.columns
    if system.syrk:
        _gram_by_blas(system)
    elif system.is_dual:
        for j in range(0, columns, FLOAT_LANES):
            for i in range(0, min(j + FLOAT_LANES, columns), TILE_ROWS):
                tile = transposed_product(
                    zeros(gram, TILE_ROWS), shift(jacobian, i), shift(jacobian, j), pitch, rows
                )
                for k in range(TILE_ROWS):
                    store(gram, (i + k) * stride + j, tile[k], FLOAT_LANES, False)
    else:
        for i in range(0, rows, 4 if _WIDE_TILE else 2):
            for j in range(i - i % 4, rows + 1, 4):
                _dot_products(system, i, j)
    for i in range(columns if system.is_dual else 0):
        gram[i * stride + columns] = jacobian[rows * pitch + i]


@inlined
def _dot_products(system: Struct, i: int, j: int) -> None:
    """Two or four rows from i on, with four rows from j on."""
    pitch, gram, stride = system.pitch, shift(system.gram, i * system.stride + j), system.stride
    a = b = c = d = zeros(gram, 4)
    for k in range(0, system.columns, FLOAT_LANES):
        left, right = shift(system.jacobian, i * pitch + k), shift(system.jacobian, j * pitch + k)
        four = (
            _whole(right, 0),
            _whole(right, pitch),
            _whole(right, 2 * pitch),
            _whole(right, 3 * pitch),
        )
        a, b = add_products(a, four, _whole(left, 0)), add_products(b, four, _whole(left, pitch))
        if _WIDE_TILE:
            c = add_products(c, four, _whole(left, 2 * pitch))
            d = add_products(d, four, _whole(left, 3 * pitch))
    store_sums(gram, 0, a)
    store_sums(gram, stride, b)
    if _WIDE_TILE:
        store_sums(gram, 2 * stride, c)
        store_sums(gram, 3 * stride, d)


@inlined
def _whole(memory: Pointer, index: int) -> Pointer:
    return load(memory, index, FLOAT_LANES)


@inlined
def _dot(a: Pointer, b: Pointer, start: int, stop: int) -> float:
    sums = zero(a)
    for j in range(start, stop, FLOAT_LANES):
        sums = fma(load(a, j, stop - j), load(b, j, stop - j), sums)
    return total(sums)


@compiled
def solve(system: Struct, damping: float) -> bool:
    """Fill `system.step`, after `form_gram`. False if rounding calls for more damping."""
    order = system.columns if system.is_dual else system.rows
    factor, stride, solution = system.factor, system.stride, system.solution
    reciprocals = shift(solution, stride)
    if system.potrf:
        if not _cholesky_by_lapack(system, order, damping, reciprocals):
            return False
    elif not _cholesky(system, order, np.float32(damping), reciprocals):
        return False
    # The newest few results are read as scalars, so that no vector load waits for their stores.
    for i in range(order - 1, -1, -1):
        row, near = shift(factor, i * stride), min(i + 4, order)
        value = row[order] - _dot(row, solution, near, order)
        j = near - 1
        while j > i:
            value -= row[j] * solution[j]
            j -= 1
        solution[i] = value * reciprocals[i]
    for p in range(system.rows):
        row = shift(system.jacobian, p * system.pitch)
        system.step[p] = _dot(row, solution, 0, order) if system.is_dual else solution[p]
    return True


@inlined
def _cholesky(system: Struct, order: int, damping: float, reciprocals: Pointer) -> bool:
    """The upper factor, a tile of rows at a time. Its last column is the forward substitution."""
    gram, factor, stride = system.gram, system.factor, system.stride
    minus_one = broadcast(factor, -1.0, 0.0)
    for first in range(0, order, TILE_ROWS):
        start = first - first % FLOAT_LANES
        for j in range(start, order + 1, FLOAT_LANES):
            tile = transposed_product(
                zeros(gram, TILE_ROWS), shift(factor, first), shift(factor, j), stride, first
            )
            for k in range(TILE_ROWS):
                at = (first + k) * stride + j
                store(factor, at, fma(minus_one, tile[k], _whole(gram, at)), FLOAT_LANES, False)
        last = min(first + TILE_ROWS, order)
        for i in range(first, last):
            row = shift(factor, i * stride)
            pivot = row[i] + damping
            if not pivot > 0:
                return False
            reciprocals[i], inverse = np.float32(1) / math.sqrt(pivot), np.float32(-1) / pivot
            for below in range(i + 1, last):
                weight, other = (
                    broadcast(row, row[below] * inverse, 0.0),
                    shift(factor, below * stride),
                )
                for j in range(start, order + 1, FLOAT_LANES):
                    store(
                        other, j, fma(weight, _whole(row, j), _whole(other, j)), FLOAT_LANES, False
                    )
            for j in range(start, order + 1, FLOAT_LANES):
                store(row, j, scale(_whole(row, j), reciprocals[i]), FLOAT_LANES, False)
    return True


# BLAS is column-major, so its lower triangle is the upper one here. It takes numbers by address.


@inlined
def _gram_by_blas(system: Struct) -> None:
    words, scalars = system.words, cast(shift(system.words, 6), FLOATS)
    words[0], words[1] = ord("L"), ord("N") if system.is_dual else ord("T")
    words[2] = system.columns if system.is_dual else system.rows + 1
    words[3] = system.rows if system.is_dual else system.columns
    words[4], words[5], scalars[0], scalars[1] = system.pitch, system.stride, 1, 0
    sizes = shift(words, 2)
    call(
        system.syrk,
        words,
        shift(words, 1),
        sizes,
        shift(sizes, 1),
        scalars,
        system.jacobian,
        shift(sizes, 2),
        shift(scalars, 1),
        system.gram,
        shift(sizes, 3),
    )


@inlined
def _cholesky_by_lapack(system: Struct, order: int, damping: float, reciprocals: Pointer) -> bool:
    words, factor, stride = system.words, system.factor, system.stride
    for i in range(order):
        for j in range(i * stride + i - i % FLOAT_LANES, (i + 1) * stride, FLOAT_LANES):
            store(factor, j, _whole(system.gram, j), FLOAT_LANES, False)
        factor[i * stride + i] += damping
    factor[order * stride + order] = 1e30  # so that the border is factored along with the rest
    words[0], words[1], words[2], words[3] = ord("L"), order + 1, stride, 0
    call(system.potrf, words, shift(words, 1), factor, shift(words, 2), shift(words, 3))
    for i in range(order):
        reciprocals[i] = 1 / factor[i * stride + i]
    return words[3] == 0
