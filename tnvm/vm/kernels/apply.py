"""Apply: a small matrix on some axes of a tensor, through a table of row offsets."""

from typing import Any

import numpy as np

from tnvm.bytecode.ops import Apply
from tnvm.vm.jit import Planes, Pointer, compiled, inlined, shift
from tnvm.vm.kernels.matmul import product_tile
from tnvm.vm.kernels.tables import Encoding, read_site, site_table, table_of
from tnvm.vm.simd import FLOAT_LANES, add_scaled, fma, lanes, load, splat, store, zero, zeros

_PAIR, _TRIPLE, _QUARTET, _DIAGONAL, _PERMUTATION, _DENSE = range(6)
_IN_REGISTERS = {2: _PAIR, 3: _TRIPLE, 4: _QUARTET}


def encode(op: Apply, dtype: np.dtype[Any]) -> Encoding:
    dim = op.site.dim
    if op.sources is None or dim == 2:  # two rows are bound by memory, however sparse
        case = _IN_REGISTERS.get(dim, _DENSE)
    else:
        case = _DIAGONAL if op.sources == tuple(range(dim)) else _PERMUTATION
    return Encoding(table_of([case], site_table(op.site), op.sources or ()), dim * FLOAT_LANES)


@inlined
def kernel(
    table: Pointer, out: Planes, matrix: Planes, source: Planes, accumulate: bool, scratch: Pointer
) -> None:
    case, site = table[0], shift(table, 1)
    if case == _PAIR:
        _in_registers(zeros(out, 2), site, out, matrix, source, accumulate)
    elif case == _QUARTET:
        _in_registers(zeros(out, 4), site, out, matrix, source, accumulate)
    elif case == _TRIPLE:
        _in_registers(zeros(out, 3), site, out, matrix, source, accumulate)
    else:
        _any_size(case, site, out, matrix, source, accumulate, scratch)


@inlined
def _in_registers(
    empty: Any, site: Pointer, out: Planes, matrix: Planes, source: Planes, accumulate: bool
) -> None:
    _, rows, num_groups, groups, num_runs, spacing, run = read_site(site)
    dim = len(empty)
    for group in range(num_groups):
        for k in range(num_runs):
            at, count = groups[group] + k * spacing, run
            while True:
                tile = empty
                for b in range(dim):
                    tile = add_scaled(tile, matrix, b, dim, load(source, at + rows[b], count))
                for a in range(dim):
                    store(out, at + rows[a], tile[a], count, accumulate)
                at, count = at + lanes(out), count - lanes(out)
                if count <= 0:
                    break


@compiled
def _any_size(
    case: int,
    site: Pointer,
    out: Planes,
    matrix: Planes,
    source: Planes,
    accumulate: bool,
    scratch: Pointer,
) -> None:
    dim, rows, num_groups, groups, num_runs, spacing, run = read_site(site)
    sources, width = shift(groups, num_groups), lanes(out)
    staged = (scratch, shift(scratch, dim * width))  # a copy of the rows, since out may be source
    for group in range(num_groups):
        for k in range(num_runs):
            for j in range(0, run, width):
                at, count = groups[group] + k * spacing + j, run - j
                if case == _DIAGONAL:
                    for a in range(dim):
                        value = load(source, at + rows[a], count)
                        value = fma(splat(matrix, a * dim + a), value, zero(out))
                        store(out, at + rows[a], value, count, accumulate)
                    continue
                for b in range(dim):
                    store(staged, b * width, load(source, at + rows[b], count), width, False)
                if case == _PERMUTATION:
                    for a in range(dim):
                        value = load(staged, sources[a] * width, width)
                        value = fma(splat(matrix, a * dim + sources[a]), value, zero(out))
                        store(out, at + rows[a], value, count, accumulate)
                    continue
                for a in range(0, dim - 3, 4):
                    tile = product_tile(
                        zeros(out, 4), shift(matrix, a * dim), dim, staged, width, width
                    )
                    for i in range(4):
                        store(out, at + rows[a + i], tile[i], count, accumulate)
                for a in range(dim - dim % 4, dim):
                    row = product_tile(
                        zeros(out, 1), shift(matrix, a * dim), dim, staged, width, width
                    )
                    store(out, at + rows[a], row[0], count, accumulate)
