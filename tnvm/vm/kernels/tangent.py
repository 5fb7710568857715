"""Tangent: a gate's rows of the Jacobian, as real float32 products.

With A = g^H dg and W = (1 - i) A V, the packed matrix Re + Im of V^H A V is the real product
Re(V)^T Re(W) + Im(V)^T Im(W), over only those rows of V that the gate touches.
"""

from typing import Any

import numpy as np

from tnvm.bytecode.ops import Tangent
from tnvm.vm.jit import Entry, inlined
from tnvm.vm.kernels.generators import (
    GENERATORS,
    generator_entry,
    generator_table,
    parameter_of,
)
from tnvm.vm.kernels.matmul import transposed_tile
from tnvm.vm.numbers import COMPLEX, FLOAT_LANES, SINGLE_LANES, Numbers, copysign, number, sqrt
from tnvm.vm.pointers import INT, Planes, Pointer, Struct, StructType, aligned_zeros, cast, shift
from tnvm.vm.simd import (
    as_floats,
    broadcast,
    fma,
    load,
    load_as,
    load_rows,
    splat,
    store,
    times,
    width,
    zero,
    zeros,
)
from tnvm.vm.words import Encoding, kernel

TANGENT = StructType(
    "Tangent",
    gate=GENERATORS,
    pitch=INT,  # of the Jacobian
    spike=INT,  # a one between zeros, from which any row of the identity can be read
)
_TILE_ROWS = 8
_ANY_SIDE = 0
_MIX, _SCALE, _DIAGONAL, _QUBIT_WEIGHTS = range(4)  # what is kept of a qubit's generator


def encode(op: Tangent, numbers: Numbers) -> Encoding:
    kernels = _OF_A_QUBIT if op.is_on_a_qubit else _OF_ANY_GATE
    wide = 1 if numbers.has_lanes else FLOAT_LANES
    tiled = op.side if op.side in kernels else -(-op.side // _TILE_ROWS) * _TILE_ROWS
    gate = generator_table(op, -(-tiled // wide) * wide)
    spike = aligned_zeros((2 * gate.pitch + wide) * numbers.lanes, np.float32)
    centre = spike[gate.pitch * numbers.lanes :]
    centre[: numbers.lanes] = 1
    scratch = 2 * gate.height * gate.pitch + len(op.written) * (op.site.dim**2 + 1)
    table = TANGENT.new(gate=gate, pitch=op.pitch, spike=centre)
    return Encoding(kernels.get(op.side, kernels[_ANY_SIDE]), table, scratch)


def _of_a_qubit(known_side: int) -> Entry:
    tile_rows = min(known_side or _TILE_ROWS, _TILE_ROWS)

    @kernel(TANGENT, (COMPLEX, SINGLE_LANES))
    def tangent(
        table: Struct,
        out: Planes,
        jet: Planes,
        before: Planes,
        instruction: Struct,
        machine: Struct,
    ) -> None:
        gate, jacobian = table.gate, as_floats(out[0])
        wide, (side, pitch) = width(jacobian), _sizes(gate, known_side, jacobian)
        rows, work, weights = _split_scratch(gate, cast(machine.scratch, jacobian), side * pitch)
        for k in range(gate.count):  # all first, so that their long chains of scalar work overlap
            _rank_one(shift(weights, k * _QUBIT_WEIGHTS), jet, shift(jet, gate.layers[k]))
        _narrow(rows, before, gate.touched, side, side, pitch)
        half = (side >> 1) * pitch
        left, right = (work[0], shift(work[0], half)), (work[1], shift(work[1], half))
        for k in range(gate.count):
            row = machine.code.rows[parameter_of(gate, k, instruction, machine)]
            if row < 0:
                continue
            generator = shift(weights, k * _QUBIT_WEIGHTS)
            mix, factor = splat(generator, _MIX), splat(generator, _SCALE)
            for j in range(0, side, wide):
                for r in range(side >> 1):
                    at = r * pitch + j
                    upper, lower = load_rows(rows, at + r * pitch, pitch, 2, wide)
                    value = fma(mix, lower, upper)
                    store(left, at, value, wide, False)
                    store(right, at, times(factor, value), wide, False)
            factors, result = (left[0], right[0], side, pitch), shift(jacobian, row * table.pitch)
            diagonal = generator[0][_DIAGONAL]
            _product(
                zeros(jacobian, tile_rows), result, side, factors, diagonal, table, instruction
            )

    return tangent


def _of_any_gate(known_side: int) -> Entry:
    tile_rows = known_side or _TILE_ROWS

    @kernel(TANGENT, (COMPLEX, SINGLE_LANES))
    def tangent(
        table: Struct,
        out: Planes,
        jet: Planes,
        before: Planes,
        instruction: Struct,
        machine: Struct,
    ) -> None:
        gate, jacobian = table.gate, as_floats(out[0])
        dim, height, (side, pitch) = gate.dim, gate.height, _sizes(gate, known_side, jacobian)
        rows, work, weights = _split_scratch(gate, cast(machine.scratch, jacobian), height * pitch)
        size, share = dim * dim, -height / (dim * side)
        for k in range(gate.count):
            generator, partial = shift(weights, k * (size + 1)), shift(jet, gate.layers[k])
            if dim == 2:
                generator[0][size] = share * _generator(generator, jet, partial, 2)
            else:
                generator[0][size] = share * _generator(generator, jet, partial, dim)
        _narrow(rows, before, gate.touched, height, side, pitch)
        for k in range(gate.count):
            row = machine.code.rows[parameter_of(gate, k, instruction, machine)]
            if row < 0:
                continue
            generator = shift(weights, k * (size + 1))
            if dim == 2:
                _multiply(work, generator, rows, 2, height, side, pitch)
            else:
                _multiply(work, generator, rows, dim, height, side, pitch)
            factors = (rows[0], work[0], 2 * height, pitch)
            result = shift(jacobian, row * table.pitch)
            diagonal = generator[0][size]
            _product(
                zeros(jacobian, tile_rows), result, side, factors, diagonal, table, instruction
            )

    return tangent


# Counting the iterations of a loop would be most of the work on the smallest registers.
_OF_A_QUBIT = {side: _of_a_qubit(side) for side in (4, 8, 16, _ANY_SIDE)}
_OF_ANY_GATE = {side: _of_any_gate(side) for side in (4, 8, 9, _ANY_SIDE)}


@inlined
def _sizes(gate: Struct, known_side: int, floats: Pointer) -> tuple[int, int]:
    """The side and the pitch."""
    if known_side == _ANY_SIDE:
        return gate.side, gate.pitch
    return known_side, (known_side + width(floats) - 1) & -width(floats)


@inlined
def _split_scratch(gate: Struct, scratch: Pointer, plane: int) -> tuple[Planes, Planes, Planes]:
    """Consecutive scratch planes: for V's rows, for what is made of them, and for the weights."""
    rows, weights = (scratch, shift(scratch, plane)), shift(scratch, 4 * plane)
    others = shift(weights, gate.count * (gate.dim * gate.dim + 1))
    return rows, shift(rows, 2 * plane), (weights, others)


@inlined
def _narrow(
    rows: Planes, before: Planes, touched: Pointer, height: int, side: int, pitch: int
) -> None:
    for j in range(0, side, width(rows)):
        for r in range(height):
            value = load_as(rows, before, touched[r] + j, side - j)
            store(rows, r * pitch + j, value, width(rows), False)


@inlined
def _rank_one(out: Planes, gate: Planes, partial: Planes) -> None:
    """Write A, less its trace, as i (r^H r * scale + diagonal) for a row r = (1, mix).

    Unlike `rank_one`, it lets the scale take either sign, which saves a branch.
    """
    like = out[0]
    top = generator_entry(gate, partial, 2, 0, 0)[1]
    tilt = number(like, (top - generator_entry(gate, partial, 2, 1, 1)[1]) * 0.5)
    entry = generator_entry(gate, partial, 2, 0, 1)
    real, imag = number(like, entry[1]), -number(like, entry[0])
    radius = copysign(sqrt(tilt * tilt + real * real + imag * imag + number(like, 1e-30)), tilt)
    scale = radius + tilt  # on the side where nothing cancels
    inverse = number(like, 1.0) / scale
    out[0][_MIX], out[1][_MIX] = real * inverse, imag * inverse
    out[0][_SCALE], out[1][_SCALE], out[0][_DIAGONAL] = scale, scale, -radius


@inlined
def _generator(out: Planes, gate: Planes, partial: Planes, dim: int) -> float:
    """Write (1 - i) A, and return the imaginary part of its trace."""
    trace = number(gate[0], 0.0)
    for a in range(dim):
        for b in range(dim):
            real, imag = generator_entry(gate, partial, dim, a, b)
            out[0][a * dim + b], out[1][a * dim + b] = real + imag, imag - real
            if a == b:
                trace += imag
    return trace


@inlined
def _multiply(
    out: Planes, matrix: Planes, rows: Planes, dim: int, height: int, side: int, pitch: int
) -> None:
    wide = width(out)
    for j in range(0, side, wide):
        at = j
        while at < height * pitch:
            for a in range(dim):
                value = zero(out)
                for b in range(dim):
                    value = fma(splat(matrix, a * dim + b), load(rows, at + b * pitch, wide), value)
                store(out, at + a * pitch, value, wide, False)
            at += dim * pitch


@inlined
def _product(
    empty: Any,
    out: Pointer,
    side: int,
    factors: tuple[Pointer, Pointer, int, int],
    diagonal: float,
    table: Struct,
    instruction: Struct,
) -> None:
    """out = left^T right, plus `diagonal` times the identity."""
    (left, right, depth, pitch), wide, accumulate = factors, width(out), instruction.accumulate
    spike, weight = cast(table.spike, out), broadcast(out, diagonal, 0.0)
    for i in range(0, side, len(empty)):
        # A masked store is slow, so a row's last vector goes first, with zeros over the next row.
        for j in range((side - 1) & -wide, -1, -wide):
            tile = transposed_tile(empty, shift(left, i), shift(right, j), pitch, depth)
            for row in range(len(empty)):
                if i + row < side:
                    at = (i + row) * side + j
                    value = fma(weight, load(spike, j - i - row, wide), tile[row])
                    store(out, at, value, side * side - at, accumulate)
