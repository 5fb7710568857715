"""Damped least squares in float32: a Gram matrix, Cholesky and back-substitution.

The step only has to point downhill, since the cost is checked in float64, so half the digits and
twice the lanes serve. With fewer residuals than parameters, the smaller dual system is solved.

Tiles overhang the edges of every matrix. What they find there reaches no entry that is used.
"""

import numpy as np

from tnvm.compiler.fragments import LINE, padded
from tnvm.vm.jit import REALS, entry, inlined
from tnvm.vm.kernels.matmul import transposed_tile
from tnvm.vm.numbers import MANY_REGISTERS, SINGLE, SINGLE_LANES, Numbers, least, number, sqrt
from tnvm.vm.pointers import (
    INT,
    VOID,
    Pointer,
    Struct,
    StructType,
    aligned_zeros,
    cast,
    local,
    shift,
    unrolled,
)
from tnvm.vm.simd import (
    add_products,
    broadcast,
    eliminated,
    fma,
    load,
    load_rows,
    scale,
    store,
    store_sums,
    width,
    zeros,
)
from tnvm.vm.words import MACHINE

TILE = 8  # rows
_TILE_ENTRIES = TILE * TILE
_DOT_ROWS = 4 if MANY_REGISTERS else 2  # against four others
_DOT_SUMS = 4 * _DOT_ROWS
_CHUNK = 1024  # of the rows that are summed at once, so that they stay in the cache
_DUAL_CHUNK = 128  # rows, for the same reason
_PRECISIONS = SINGLE, SINGLE_LANES

SYSTEM = StructType(
    "System",
    form_gram=INT,  # the code below: primal, then dual
    form_dual_gram=INT,
    solve=INT,
    solve_roughly=INT,  # or 0
    machine=MACHINE,  # once it is halted, they leave their work undone
    jacobian=INT,  # a row for each parameter, and then the right-hand side
    rows=INT,
    columns=INT,
    pitch=INT,
    line=INT,  # the elements in a cache line
    is_dual=INT,
    order=INT,
    gram=INT,  # its upper triangle, with the right-hand side as one more column
    factor=INT,
    stride=INT,  # of those two
    solution=INT,
    reciprocals=INT,  # of the factor's diagonal
    step=INT,
    work=INT,  # the vectors of `solve_roughly`
)


def _sizes(max_rows: int, order: int) -> dict[str, int]:
    square, line = (order + 2 * TILE) * (order + 3 * LINE), max_rows + 2 * LINE
    return {"gram": square, "factor": square, "solution": line, "reciprocals": line, "step": line}


def system_bytes(max_rows: int, columns: int) -> int:
    """The bytes of a system, without its Jacobian."""
    return 4 * sum(_sizes(max_rows, min(max_rows, columns)).values())


def new_system(machine: Struct, max_rows: int, columns: int, numbers: Numbers = SINGLE) -> Struct:
    """Allocate a system. With lanes it is never dual, since that product would wait for memory."""
    sizes = _sizes(max_rows, max_rows if numbers.has_lanes else min(max_rows, columns)).items()
    arrays = {name: aligned_zeros(size * numbers.lanes, np.float32) for name, size in sizes}
    pitch, line = padded(columns, numbers.has_lanes), padded(1, numbers.has_lanes)
    return SYSTEM.new(
        solve=solve[numbers].address,
        machine=machine,
        columns=columns,
        pitch=pitch,
        line=line,
        **arrays,
    )


@inlined
def resize(system: Struct, rows: int) -> None:
    system.rows, system.is_dual = rows, rows > system.columns and system.form_dual_gram != 0
    system.order = system.columns if system.is_dual else rows
    # As `padded`, with room for the right-hand side and for what a tile overhangs.
    system.stride = ((system.order + TILE + system.line - 1) & -system.line) | system.line


@entry(VOID, SYSTEM, REALS, numbers=_PRECISIONS)
def form_gram(system: Struct, jacobian: Pointer) -> None:
    """J J^T, with J times the right-hand side beside it."""
    gram, stride = cast(system.gram, jacobian), system.stride
    pitch, wide = system.pitch, width(jacobian)
    for start in range(0, system.columns, _CHUNK):
        stop = least(start + _CHUNK, system.columns)
        for i in range(0, system.rows, _DOT_ROWS):
            if system.machine.halted:
                return
            for j in range(i & ~3, system.rows + 1, 4):
                sums, k = zeros(gram, _DOT_SUMS), start
                while k < stop:
                    left = load_rows(jacobian, i * pitch + k, pitch, _DOT_ROWS, wide)
                    sums = add_products(
                        sums, left, load_rows(jacobian, j * pitch + k, pitch, 4, wide)
                    )
                    k += wide
                store_sums(gram, i * stride + j, stride, 4, sums, start > 0)


@entry(VOID, SYSTEM, REALS, numbers=(SINGLE,))
def form_dual_gram(system: Struct, jacobian: Pointer) -> None:
    """J^T J, with the right-hand side beside it."""
    gram, stride = cast(system.gram, jacobian), system.stride
    pitch, wide = system.pitch, width(jacobian)
    for start in range(0, system.rows, _DUAL_CHUNK):
        rows, depth = shift(jacobian, start * pitch), least(_DUAL_CHUNK, system.rows - start)
        for j in range(0, system.columns, wide):
            for i in range(
                0, 0 if system.machine.halted else least(j + wide, system.columns), TILE
            ):
                left, right = shift(rows, i), shift(rows, j)
                tile = transposed_tile(zeros(gram, TILE), left, right, pitch, depth)
                for k in range(TILE):
                    store(gram, (i + k) * stride + j, tile[k], wide, start > 0)
    for i in range(system.columns):
        gram[i * stride + system.columns] = jacobian[system.rows * pitch + i]


@entry(VOID, SYSTEM, REALS, numbers=_PRECISIONS)
def solve(system: Struct, damping: Pointer) -> None:
    """Fill `system.step` from the Gram matrix. Where rounding calls for more damping, it is NaN."""
    order, stride, factor = system.order, system.stride, cast(system.factor, damping)
    reciprocals, step = cast(system.reciprocals, damping), cast(system.step, damping)
    solution = cast(system.solution, damping) if system.is_dual else step
    _cholesky(system, factor, reciprocals, damping[0])
    known = local(factor, TILE)
    for first in range((order - 1) & -TILE, -1, -TILE):
        rows = shift(factor, first * stride)
        dots(known, rows, stride, solution, first + TILE, order)
        unrolled(TILE, _substitute, (rows, stride, known, reciprocals, solution, first, order))
    for first in range(0, system.rows if system.is_dual else 0, TILE):
        rows = shift(cast(system.jacobian, damping), first * system.pitch)
        dots(shift(step, first), rows, system.pitch, solution, 0, order)


@inlined
def _substitute(
    step: int,
    rows: Pointer,
    stride: int,
    known: Pointer,
    reciprocals: Pointer,
    solution: Pointer,
    first: int,
    order: int,
) -> None:
    """Solve for one row of a tile, from the last up, and add its share to those above it."""
    i = TILE - 1 - step
    if first + i < order:
        value = solution[first + i] = (rows[i * stride + order] - known[i]) * reciprocals[first + i]
        for above in range(i):
            known[above] += rows[above * stride + first + i] * value


@inlined
def dots(out: Pointer, rows: Pointer, pitch: int, vector: Pointer, start: int, stop: int) -> None:
    """The products of a tile of rows with a vector, over some of their entries."""
    sums, wide = zeros(out, TILE), width(out)
    while start + wide <= stop:
        tile = load_rows(rows, start, pitch, TILE, wide)
        sums, start = add_products(sums, tile, (load(vector, start, wide),)), start + wide
    if start < stop:
        tile = load_rows(rows, start, pitch, TILE, stop - start)
        sums = add_products(sums, tile, (load(vector, start, stop - start),))
    store_sums(out, 0, 0, TILE, sums, False)


@inlined
def _cholesky(system: Struct, factor: Pointer, reciprocals: Pointer, damping: float) -> None:
    """The upper factor, a tile of rows at a time. Its last column is the forward substitution."""
    gram, order, stride = cast(system.gram, factor), system.order, system.stride
    wide, minus_one, corner = width(gram), broadcast(gram, -1.0, 0.0), local(gram, _TILE_ENTRIES)
    for first in range(0, order, TILE):
        if system.machine.halted:
            return
        start, rows = first & -wide, shift(factor, first * stride)
        for j in range(start, order + 1, wide):
            left, right = shift(factor, first), shift(factor, j)
            tile = transposed_tile(zeros(gram, TILE), left, right, stride, first)
            for k in range(TILE):
                value = fma(minus_one, tile[k], load(gram, (first + k) * stride + j, wide))
                store(rows, k * stride + j, value, wide, False)
        # The corner is eliminated in scalars, which leaves the multiple of each row for the next.
        unrolled(TILE, _fetch, (corner, shift(rows, first), stride))
        unrolled(TILE, _eliminate, (corner, shift(reciprocals, first), damping))
        for j in range(start, order + 1, wide):
            tile = eliminated(load_rows(rows, j, stride, TILE, wide), corner)
            for k in range(TILE):
                store(rows, k * stride + j, scale(tile[k], reciprocals[first + k]), wide, False)


@inlined
def _fetch(i: int, corner: Pointer, rows: Pointer, stride: int) -> None:
    for j in range(i, TILE):
        corner[i * TILE + j] = rows[i * stride + j]


@inlined
def _eliminate(i: int, corner: Pointer, reciprocals: Pointer, damping: float) -> None:
    pivot = corner[i * TILE + i] + damping
    inverse = number(corner, -1.0) / pivot
    reciprocals[i] = sqrt(-inverse)
    for below in range(i + 1, TILE):
        weight = corner[below * TILE + i] = corner[i * TILE + below] * inverse
        for j in range(TILE):
            if j >= below:
                corner[below * TILE + j] += weight * corner[i * TILE + j]
