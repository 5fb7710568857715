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
    combined,
    generator_entry,
    generator_table,
    parameter_of,
    rank_one,
)
from tnvm.vm.numbers import COMPLEX, FLOAT_LANES, SINGLE_LANES, Numbers, number
from tnvm.vm.pointers import INT, Planes, Pointer, Struct, StructType, aligned_zeros, cast, shift
from tnvm.vm.simd import (
    add_scaled,
    as_floats,
    broadcast,
    fma,
    load,
    load_as_floats,
    splat,
    store,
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
_TILE_ROWS = 8, 9, 4
_ROW, _SCALE, _MEAN, _QUBIT_WEIGHTS = 0, 2, 3, 4  # what is kept of a qubit's generator


def encode(op: Tangent, numbers: Numbers) -> Encoding:
    tile_rows = min(_TILE_ROWS, key=lambda rows: -(-op.side // rows) * max(rows, 6))
    wide, tiled = 1 if numbers.has_lanes else FLOAT_LANES, -(-op.side // tile_rows) * tile_rows
    gate = generator_table(op, -(-tiled // wide) * wide)
    spike = aligned_zeros((2 * gate.pitch + wide) * numbers.lanes, np.float32)
    centre = spike[gate.pitch * numbers.lanes :]
    centre[: numbers.lanes] = 1
    scratch = 2 * gate.height * gate.pitch + len(op.written) * (op.site.dim**2 + 1)
    kernels = _OF_A_QUBIT if op.is_on_a_qubit else _OF_ANY_GATE
    return Encoding(
        kernels[tile_rows], TANGENT.new(gate=gate, pitch=op.pitch, spike=centre), scratch
    )


def _of_a_qubit(tile_rows: int) -> Entry:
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
        side, pitch, wide = gate.side, gate.pitch, width(jacobian)
        rows, work, weights = _divided(gate, cast(machine.scratch, jacobian))
        for k in range(gate.count):  # all first, so that their long chains of scalar work overlap
            own = shift(weights, k * _QUBIT_WEIGHTS)
            scale, _, radius = rank_one(shift(own, _ROW), jet, shift(jet, gate.layers[k]))
            own[0][_SCALE], own[1][_SCALE], own[0][_MEAN] = scale, scale, -radius
        _narrow(gate, rows, before)
        half = (side >> 1) * pitch
        left, right = (work[0], shift(work[0], half)), (work[1], shift(work[1], half))
        for k in range(gate.count):
            row = machine.code.rows[parameter_of(gate, k, instruction, machine)]
            if row < 0:
                continue
            own = shift(weights, k * _QUBIT_WEIGHTS)
            for j in range(0, side, wide):
                at = j
                while at < half:
                    top = 2 * at - j
                    value = combined(own, load(rows, top, wide), load(rows, top + pitch, wide))
                    store(left, at, value, wide, False)
                    store(right, at, fma(splat(own, _SCALE), value, zero(own)), wide, False)
                    at += pitch
            result, empty = shift(jacobian, row * table.pitch), zeros(jacobian, tile_rows)
            _product(empty, table, result, left[0], right[0], side, own[0][_MEAN], instruction)

    return tangent


def _of_any_gate(tile_rows: int) -> Entry:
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
        dim, size = gate.dim, gate.dim * gate.dim
        rows, work, weights = _divided(gate, cast(machine.scratch, jacobian))
        for k in range(gate.count):
            own, partial = shift(weights, k * (size + 1)), shift(jet, gate.layers[k])
            trace = (
                _generator(own, jet, partial, 2) if dim == 2 else _generator(own, jet, partial, dim)
            )
            own[0][size] = trace * (-gate.height / (dim * gate.side))
        _narrow(gate, rows, before)
        for k in range(gate.count):
            row = machine.code.rows[parameter_of(gate, k, instruction, machine)]
            if row < 0:
                continue
            own = shift(weights, k * (size + 1))
            if dim == 2:
                _multiply(gate, work, own, rows, 2)
            else:
                _multiply(gate, work, own, rows, dim)
            result, empty = shift(jacobian, row * table.pitch), zeros(jacobian, tile_rows)
            _product(
                empty, table, result, rows[0], work[0], 2 * gate.height, own[0][size], instruction
            )

    return tangent


_OF_A_QUBIT = {rows: _of_a_qubit(rows) for rows in _TILE_ROWS}
_OF_ANY_GATE = {rows: _of_any_gate(rows) for rows in _TILE_ROWS}


@inlined
def _divided(gate: Struct, scratch: Pointer) -> tuple[Planes, Planes, Planes]:
    """Room for V's rows, for what is made of them, and for the weights. Each plane follows on."""
    plane = gate.height * gate.pitch
    rows, weights = (scratch, shift(scratch, plane)), shift(scratch, 4 * plane)
    others = shift(weights, gate.count * (gate.dim * gate.dim + 1))
    return rows, shift(rows, 2 * plane), (weights, others)


@inlined
def _narrow(gate: Struct, rows: Planes, before: Planes) -> None:
    side, pitch, touched, wide = gate.side, gate.pitch, gate.touched, width(rows)
    for j in range(0, side, wide):
        for r in range(gate.height):
            store(
                rows, r * pitch + j, load_as_floats(before, touched[r] + j, side - j), wide, False
            )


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
def _multiply(gate: Struct, out: Planes, matrix: Planes, rows: Planes, dim: int) -> None:
    pitch, end, wide = gate.pitch, gate.height * gate.pitch, width(out)
    for j in range(0, gate.side, wide):
        at = j
        while at < end:
            for a in range(dim):
                value = zero(out)
                for b in range(dim):
                    value = fma(splat(matrix, a * dim + b), load(rows, at + b * pitch, wide), value)
                store(out, at + a * pitch, value, wide, False)
            at += dim * pitch


@inlined
def _product(
    empty: Any,
    table: Struct,
    out: Pointer,
    left: Pointer,
    right: Pointer,
    depth: int,
    diagonal: float,
    instruction: Struct,
) -> None:
    """out = left^T right, plus `diagonal` times the identity."""
    side, pitch, wide, accumulate = (
        table.gate.side,
        table.gate.pitch,
        width(out),
        instruction.accumulate,
    )
    spike, weight = cast(table.spike, out), broadcast(out, diagonal, 0.0)
    for i in range(0, side, len(empty)):
        for j in range(0, side, wide):
            tile, k = empty, 0
            while k != depth * pitch:
                tile = add_scaled(tile, left, k + i, 1, load(right, k + j, wide))
                k += pitch
            for row in range(len(empty)):
                if i + row < side:
                    value = fma(weight, load(spike, j - i - row, wide), tile[row])
                    store(out, (i + row) * side + j, value, side - j, accumulate)
