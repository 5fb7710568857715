"""Run a staged program over a state: copy each tile in, run the interpreter on it, copy it out."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types

from tnvm.bytecode.program import Program
from tnvm.compiler.staging import TILE, Stage
from tnvm.compiler.tiles import may_be_undefined
from tnvm.support.checks import Array
from tnvm.support.threads import in_shares
from tnvm.vm.interpreter import MACHINE, REALS, planes_at, run
from tnvm.vm.jit import (
    ARRAY,
    DOUBLES,
    INT,
    INTS,
    Entry,
    Planes,
    Pointer,
    address_of,
    cast,
    compiled,
    entry,
    shift,
)
from tnvm.vm.kernels.tables import axes_of, halves, table_of
from tnvm.vm.machine import Executable, Machine, Pool
from tnvm.vm.simd import add, lanes, load, load_interleaved, store, store_interleaved

# What happens to the state and to a second one, "other".
EVOLVE = 0  # the state is read and written
REWIND = 1  # both are read and written
MEASURE = 2  # the state is only read
ACCUMULATE = 3  # the state is read, and the tile of "other" is added to it
_READ, _WRITE, _ADD = range(3)
_TILES_FOR_A_THREAD = 2
_NO_SUMS = np.empty(0)


class TiledProgram:
    def __init__(self, program: Program, stages: Sequence[Stage], radices: tuple[int, ...]) -> None:
        executable = Executable(program)
        self.machines = Pool(lambda: Machine(executable))
        self.needs_check = "check" in program.sections and may_be_undefined(program)
        self._run_tiles = _DRIVERS[program.dtype].native.call
        tiles = [
            executable.offset_of(name if name in program.ports else "state")
            for name in ("state", "other")
        ]
        self._tables = [
            table_of([executable.sections[str(number)], *tiles], _walks(stage, radices))
            for number, stage in enumerate(stages)
        ]
        self._stages = np.array([address_of(table) for table in self._tables], np.int64)
        self.footprint = executable.footprint + sum(table.nbytes for table in self._tables)

    def run(self, mode: int, x: Array, state: Array, other: Array, threads: int) -> Array:
        """Run every stage, last to first for REWIND. Returns the real part of the port "sums"."""
        threads = max(min(threads, state.size // (TILE * _TILES_FOR_A_THREAD)), 1)
        machines = [self.machines.take() for _ in range(threads)]
        sums = [] if mode == EVOLVE else [machine.planes("sums")[0] for machine in machines]
        for partial in sums:
            partial.fill(0)

        def run_stages(start: int, stop: int, share: int, _: int) -> None:
            address = machines[share].state.address
            self._run_tiles(
                address, mode, x, state, other, self._stages, start, stop, share, threads
            )

        if state.size <= TILE:
            run_stages(0, len(self._stages), 0, 1)
        else:  # threads meet after each stage, and Ctrl-C is heard there
            for k in range(len(self._stages))[:: -1 if mode == REWIND else 1]:
                in_shares(functools.partial(run_stages, k, k + 1), threads, threads)
        total = sum(sums[1:], sums[0].astype(float)) if sums else _NO_SUMS
        for machine in machines:
            self.machines.give_back(machine)
        return total


def _walks(stage: Stage, radices: tuple[int, ...]) -> Array:
    """Where a stage's tiles start, and where each run of one lies in the state and in the tile."""
    in_state = axes_of(radices)
    tile_wires = stage.active + stage.passive
    in_tile = dict(zip(tile_wires, axes_of([radices[wire] for wire in tile_wires]), strict=True))
    wires, run_length = sorted(tile_wires), 1
    while wires and in_state[wires[-1]][1] == in_tile[wires[-1]][1] == run_length:
        run_length *= radices[wires.pop()]
    outside = [
        axis
        for wire, axis in enumerate(in_state)
        if wire not in in_tile and wire not in stage.fixed
    ]
    high, low = halves(outside)
    high += sum(in_state[wire][1] * level for wire, level in stage.fixed.items())
    outer, inner = halves([in_state[wire] for wire in wires])
    within = halves([in_tile[wire] for wire in wires])
    counts = [len(high), len(low), len(outer), len(inner), run_length]
    return table_of(counts[:2], high, low, counts[2:], outer, inner, *within)


@compiled
def _copy_tile(walk: Pointer, state: Pointer, tile: Planes, direction: int) -> None:
    num_outer, num_inner, length = walk[0], walk[1], walk[2]
    inner, tile_inner = shift(walk, 3 + num_outer), shift(walk, 3 + 2 * num_outer + num_inner)
    for i in range(num_outer):
        there, here = shift(state, 2 * walk[3 + i]), shift(tile, inner[num_inner + i])
        if length > 1:
            for j in range(num_inner):
                for k in range(0, length, lanes(state)):
                    at, at_tile, count = inner[j] + k, tile_inner[j] + k, length - k
                    if direction == _READ:
                        store(here, at_tile, load_interleaved(there, at, count), count, False)
                        continue
                    value = load(here, at_tile, count)
                    if direction == _ADD:
                        value = add(value, load_interleaved(there, at, count))
                    store_interleaved(there, at, value, count)
        elif direction == _READ:
            for j in range(num_inner):
                at, at_tile = 2 * inner[j], tile_inner[j]
                here[0][at_tile], here[1][at_tile] = there[at], there[at + 1]
        else:
            for j in range(num_inner):
                at, real, imag = 2 * inner[j], here[0][tile_inner[j]], here[1][tile_inner[j]]
                if direction == _ADD:
                    real, imag = real + there[at], imag + there[at + 1]
                there[at], there[at + 1] = real, imag


def _driver(reals: Any) -> Entry:
    @entry(types.void(INT, INT, ARRAY, ARRAY, ARRAY, ARRAY, INT, INT, INT, INT), variant=str(reals))
    def run_tiles(
        address: int,
        mode: int,
        x: Any,
        first: Any,
        second: Any,
        stages: Any,
        start: int,
        stop: int,
        share: int,
        shares: int,
    ) -> None:
        machine = cast(address, MACHINE)
        machine.x = cast(x, DOUBLES)
        for k in range(start, stop):
            table = cast(cast(stages, INTS)[start + stop - 1 - k if mode == REWIND else k], INTS)
            tile, other_tile = (
                planes_at(machine, table[1], reals),
                planes_at(machine, table[2], reals),
            )
            num_high, num_low = table[3], table[4]
            high, low = shift(table, 5), shift(table, 5 + num_high)
            walk, count = shift(low, num_low), num_high * num_low
            for number in range(count * share // shares, count * (share + 1) // shares):
                base = 2 * (high[number // num_low] + low[number % num_low])
                state, other = shift(cast(first, reals), base), shift(cast(second, reals), base)
                _copy_tile(walk, state, tile, np.intp(_READ))
                if mode == REWIND:
                    _copy_tile(walk, other, other_tile, np.intp(_READ))
                run(machine, table[0])
                if mode == EVOLVE or mode == REWIND:
                    _copy_tile(walk, state, tile, np.intp(_WRITE))
                if mode == REWIND or mode == ACCUMULATE:
                    _copy_tile(walk, other, other_tile, _WRITE if mode == REWIND else _ADD)

    return run_tiles


_DRIVERS = {dtype: _driver(reals) for dtype, reals in REALS.items()}
