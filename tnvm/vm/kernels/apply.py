"""Apply: a small matrix on some axes of a tensor, through a table of row offsets."""

from typing import Any

import numpy as np

from tnvm.bytecode.ops import Apply
from tnvm.vm.jit import Planes, Pointer, compiled, inlined, shift
from tnvm.vm.kernels.matmul import product_tile
from tnvm.vm.kernels.tables import Encoding, read_site, read_strip, site_table, table_of
from tnvm.vm.simd import FLOAT_LANES, add_scaled, fma, lanes, load, splat, store, zero, zeros

_PAIR, _TRIPLE, _QUARTET, _DIAGONAL, _PERMUTATION, _DENSE = range(6)
_IN_REGISTERS = {2: _PAIR, 3: _TRIPLE, 4: _QUARTET}


def encode(op: Apply, dtype: np.dtype[Any]) -> Encoding:
    dim = op.site.dim
    if op.sources is None or dim == 2:  # two rows are bound by memory, however sparse
        case = _IN_REGISTERS.get(dim, _DENSE)
    else:
        case = _DIAGONAL if op.sources == tuple(range(dim)) else _PERMUTATION
    return Encoding(
        table_of([case], site_table(op.site, dtype), op.sources or ()), dim * FLOAT_LANES
    )


@inlined
def kernel(
    table: Pointer, operands: Any, loop: Pointer, accumulate: bool, scratch: Pointer
) -> None:
    """Apply runs its innermost loop itself: a turn can take less time than reading the table."""
    case, site, out = table[0], shift(table, 1), operands[0]
    if case == _PAIR and not accumulate:
        _in_registers(zeros(out, 2), site, operands, loop, False)
    elif case == _QUARTET and not accumulate:
        _in_registers(zeros(out, 4), site, operands, loop, False)
    else:
        _other_cases(case, site, operands, loop, accumulate, scratch)


@compiled
def _other_cases(
    case: int, site: Pointer, operands: Any, loop: Pointer, accumulate: bool, scratch: Pointer
) -> None:
    out, matrix, source = operands
    if case == _PAIR:
        _in_registers(zeros(out, 2), site, operands, loop, accumulate)
    elif case == _TRIPLE:
        _in_registers(zeros(out, 3), site, operands, loop, accumulate)
    elif case == _QUARTET:
        _in_registers(zeros(out, 4), site, operands, loop, accumulate)
    else:
        for _ in range(loop[0]):
            _any_size(case, site, out, matrix, source, accumulate, scratch)
            out, matrix, source = (
                shift(out, loop[1]),
                shift(matrix, loop[2]),
                shift(source, loop[3]),
            )


@inlined
def _in_registers(
    empty: Any, site: Pointer, operands: Any, loop: Pointer, accumulate: bool
) -> None:
    (out, matrix, source), dim = operands, len(empty)
    _, table, num_strips, strips = read_site(site)
    # Stores might overwrite the table, for all that LLVM knows, so its words are read just once.
    rows = table[0], table[1], table[min(2, dim - 1)], table[dim - 1]
    turns, out_step, matrix_step, source_step = loop[0], loop[1], loop[2], loop[3]
    for _ in range(turns):
        for strip in range(num_strips):
            at, end, spacing, count = read_strip(strips, strip)
            while at != end:
                tile = empty
                for b in range(dim):
                    tile = add_scaled(tile, matrix, b, dim, load(source, at + rows[b], count))
                for a in range(dim):
                    store(out, at + rows[a], tile[a], count, accumulate)
                at += spacing
        out, matrix, source = (
            shift(out, out_step),
            shift(matrix, matrix_step),
            shift(source, source_step),
        )


@inlined
def _any_size(
    case: int,
    site: Pointer,
    out: Planes,
    matrix: Planes,
    source: Planes,
    accumulate: bool,
    scratch: Pointer,
) -> None:
    dim, rows, num_strips, strips = read_site(site)
    sources, width = shift(strips, 4 * num_strips), lanes(out)
    staged = (scratch, shift(scratch, dim * width))  # a copy of the rows, since out may be source
    tiled = dim - dim % 4 if case == _DENSE else 0
    for strip in range(num_strips):
        at, end, spacing, count = read_strip(strips, strip)
        while at != end:
            for b in range(0 if case == _DIAGONAL else dim):
                store(staged, b * width, load(source, at + rows[b], count), width, False)
            for a in range(0, tiled, 4):
                tile = product_tile(
                    zeros(out, 4), shift(matrix, a * dim), dim, staged, width, width
                )
                for i in range(4):
                    store(out, at + rows[a + i], tile[i], count, accumulate)
            for a in range(tiled, dim):
                row = shift(matrix, a * dim)
                if case == _DIAGONAL:
                    value = fma(splat(row, a), load(source, at + rows[a], count), zero(out))
                elif case == _PERMUTATION:
                    value = fma(
                        splat(row, sources[a]), load(staged, sources[a] * width, width), zero(out)
                    )
                else:
                    value = product_tile(zeros(out, 1), row, dim, staged, width, width)[0]
                store(out, at + rows[a], value, count, accumulate)
            at += spacing
