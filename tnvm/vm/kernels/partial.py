"""Partial: a unitary's derivatives by one gate's parameters, each as one product L^H (A V)."""

from tnvm.bytecode.ops import Partial
from tnvm.vm.jit import inlined
from tnvm.vm.kernels.generators import (
    GENERATORS,
    combined,
    generator_entry,
    generator_table,
    parameter_of,
    rank_one,
)
from tnvm.vm.kernels.matmul import transposed_tile
from tnvm.vm.numbers import COMPLEX, FLOAT_LANES, SINGLE, Numbers, absolute
from tnvm.vm.pointers import Planes, Pointer, Struct, cast, shift
from tnvm.vm.simd import broadcast, conjugate, fma, load, splat, store, times, width, zero, zeros
from tnvm.vm.words import Encoding, kernel

_ROUNDING = 1e-15
_TILE_ROWS = 4
_ROW, _SCALE, _SHIFT, _QUBIT_WEIGHTS = 0, 2, 3, 4  # what is kept of a qubit's generator


def encode(op: Partial, numbers: Numbers) -> Encoding:
    table = generator_table(op, -(-op.side // FLOAT_LANES) * FLOAT_LANES)
    scratch = 2 * table.height * table.pitch + len(op.written) * op.site.dim**2
    return Encoding(_of_a_qubit if op.is_on_a_qubit else _of_any_gate, table, scratch)


@inlined
def _split_scratch(gate: Struct, scratch: Pointer) -> tuple[Planes, Planes, Planes]:
    """Room for the two factors of a product, and for the weights that make them."""
    plane, weights = gate.height * gate.pitch, shift(scratch, 4 * gate.height * gate.pitch)
    left = scratch, shift(scratch, plane)
    return left, shift(left, 2 * plane), (weights, shift(weights, gate.count * gate.dim * gate.dim))


@kernel(GENERATORS, (COMPLEX, SINGLE))
def _of_a_qubit(
    gate: Struct, out: Planes, jet: Planes, frames: Planes, instruction: Struct, machine: Struct
) -> None:
    side, pitch, touched, wide = gate.side, gate.pitch, gate.touched, width(out)
    left, right, weights = _split_scratch(gate, cast(machine.scratch, out[0]))
    before, after = shift(frames, side * side), shift(frames, 2 * side * side)
    for k in range(gate.count):  # all first, so that their long chains of scalar work overlap
        generator = shift(weights, k * _QUBIT_WEIGHTS)
        scale, mean, radius = rank_one(shift(generator, _ROW), jet, shift(jet, gate.layers[k]))
        is_shifted = absolute(mean - radius) > _ROUNDING * radius  # a phase gate is not
        generator[1][_SCALE], generator[1][_SHIFT] = scale, (mean - radius) * is_shifted
    for k in range(gate.count):
        generator = shift(weights, k * _QUBIT_WEIGHTS)
        mix = splat(generator, _ROW), splat(generator, _ROW + 1)
        factor = broadcast(out, 0.0, generator[1][_SCALE])
        for j in range(0, side, wide):
            for r in range(side >> 1):
                top, bottom, used = touched[2 * r] + j, touched[2 * r + 1] + j, side - j
                value = combined(mix, (load(after, top, used), load(after, bottom, used)))
                store(left, r * pitch + j, conjugate(value), wide, False)
                value = combined(mix, (load(before, top, used), load(before, bottom, used)))
                store(right, r * pitch + j, times(factor, value), wide, False)
        result = shift(out, parameter_of(gate, k, instruction, machine) * side * side)
        _product(gate, result, left, right, side >> 1, frames, generator[1][_SHIFT], instruction)


@kernel(GENERATORS, (COMPLEX, SINGLE))
def _of_any_gate(
    gate: Struct, out: Planes, jet: Planes, frames: Planes, instruction: Struct, machine: Struct
) -> None:
    dim, side, pitch, touched, wide = gate.dim, gate.side, gate.pitch, gate.touched, width(out)
    left, right, generator = _split_scratch(gate, cast(machine.scratch, out[0]))
    before, after = shift(frames, side * side), shift(frames, 2 * side * side)
    for j in range(0, side, wide):
        for r in range(gate.height):
            store(
                left, r * pitch + j, conjugate(load(after, touched[r] + j, side - j)), wide, False
            )
    for k in range(gate.count):
        partial = shift(jet, gate.layers[k])
        for a in range(dim):
            for b in range(dim):
                entry = generator_entry(jet, partial, dim, a, b)
                generator[0][a * dim + b], generator[1][a * dim + b] = entry
        for j in range(0, side, wide):
            for first in range(0, gate.height, dim):
                for a in range(dim):
                    value = zero(out)
                    for b in range(dim):
                        row = load(before, touched[first + b] + j, side - j)
                        value = fma(splat(generator, a * dim + b), row, value)
                    store(right, (first + a) * pitch + j, value, wide, False)
        result = shift(out, parameter_of(gate, k, instruction, machine) * side * side)
        _product(gate, result, left, right, gate.height, frames, 0.0, instruction)


@inlined
def _product(
    gate: Struct,
    out: Planes,
    left: Planes,
    right: Planes,
    depth: int,
    unitary: Planes,
    share: float,
    instruction: Struct,
) -> None:
    """out = left^T right + i share unitary."""
    side, pitch, accumulate = gate.side, gate.pitch, instruction.accumulate
    for i in range(0, side, _TILE_ROWS):
        for j in range(0, side, width(out)):
            empty = zeros(out, _TILE_ROWS)
            tile = transposed_tile(empty, shift(left, i), shift(right, j), pitch, depth)
            for row in range(_TILE_ROWS):
                if i + row < side:
                    at, value = (i + row) * side + j, tile[row]
                    if share != 0:
                        value = fma(broadcast(out, 0.0, share), load(unitary, at, side - j), value)
                    store(out, at, value, side - j, accumulate)
