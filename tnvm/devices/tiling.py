"""Run a staged program over a state: copy each tile in, run the interpreter on it, copy it out."""

import functools
from collections.abc import Sequence

import numpy as np

from tnvm.bytecode.program import Program
from tnvm.compiler.staging import TILE, Stage
from tnvm.compiler.tiles import may_be_undefined
from tnvm.runtime.free_list import FreeList
from tnvm.runtime.pool import parallel_for
from tnvm.support.checks import Array
from tnvm.vm.executable import Executable
from tnvm.vm.interpreter import planes_at, run
from tnvm.vm.jit import REALS, compiled, entry, inlined
from tnvm.vm.kernels.tables import WALK, axes_of, walk_table
from tnvm.vm.machine import Machine
from tnvm.vm.numbers import COMPLEX, SINGLE
from tnvm.vm.pointers import (
    DOUBLES,
    INT,
    INTS,
    VOID,
    Planes,
    Pointer,
    Struct,
    StructType,
    cast,
    ints,
    shift,
)
from tnvm.vm.simd import add, load, load_interleaved, store, store_interleaved, width
from tnvm.vm.words import INSTRUCTION, MACHINE

# What happens to the state and to a second one, "other".
EVOLVE = 0  # the state is read and written
REWIND = 1  # both are read and written
MEASURE = 2  # the state is only read
ACCUMULATE = 3  # the state is read, and the tile of "other" is added to it
REPLAY = 4  # the state is read, and "other" is read and written
_READ, _WRITE, _ADD = range(3)
_TILES_FOR_A_THREAD = 2
_NO_SUMS, _ONLY_ROW = np.empty(0), ints([0])

STAGE = StructType(
    "Stage",
    section=INSTRUCTION,
    tile=INT,  # ports
    other_tile=INT,
    first=INT,  # where the first tile starts in the state,
    tiles=WALK,  # and from there every tile
    in_state=WALK,  # where each run of a tile lies
    in_tile=WALK,
    run=INT,  # its length
)


class TiledProgram:
    def __init__(self, program: Program, stages: Sequence[Stage], radices: tuple[int, ...]) -> None:
        executable = Executable(program)
        self.machines = FreeList(lambda: Machine(executable))
        self.needs_check = "check" in program.sections and may_be_undefined(program)
        self._run_tiles = _run_tiles[executable.numbers].call
        tile = executable.places["state"]
        ports = {"tile": tile, "other_tile": executable.places.get("other", tile)}
        self._tables = [
            _stage_table(stage, radices, section=executable.section(str(number)), **ports)
            for number, stage in enumerate(stages)
        ]
        self._stages, self.num_stages = ints([table.address for table in self._tables]), len(stages)
        self.nbytes = executable.nbytes + sum(table.nbytes for table in self._tables)

    def run(
        self,
        mode: int,
        x: Array,
        state: Array,
        other: Array,
        threads: int,
        stages: range | None = None,
        rows: Array = _ONLY_ROW,
    ) -> Array:
        """Run some stages or all, last to first for REWIND, on a state or on some rows of states.

        Returns the real part of the port "sums".
        """
        size, stages = state.shape[-1], range(self.num_stages) if stages is None else stages
        threads = max(min(threads, size // (TILE * _TILES_FOR_A_THREAD)), 1)
        machines = [self.machines.take() for _ in range(threads)]
        sums = [] if mode == EVOLVE else [machine.planes("sums")[0] for machine in machines]
        for partial in sums:
            partial.fill(0)

        def run_stages(start: int, stop: int, share: int, _: int) -> None:
            where = machines[share].state.address, mode, x, state, other, rows, len(rows), size
            self._run_tiles(*where, self._stages, start, stop, share, threads)

        if size <= TILE:
            run_stages(stages.start, stages.stop, 0, 1)
        else:  # threads synchronise after each stage, where Ctrl-C gets through
            for k in stages[:: -1 if mode == REWIND else 1]:
                parallel_for(functools.partial(run_stages, k, k + 1), threads, threads)
        total = sum(sums[1:], sums[0].astype(float)) if sums else _NO_SUMS
        for machine in machines:
            self.machines.give_back(machine)
        return total


def _stage_table(stage: Stage, radices: tuple[int, ...], **fields: int) -> Struct:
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
    return STAGE.new(
        first=sum(in_state[wire][1] * level for wire, level in stage.fixed.items()),
        tiles=walk_table(outside),
        in_state=walk_table([in_state[wire] for wire in wires]),
        in_tile=walk_table([in_tile[wire] for wire in wires]),
        run=run_length,
        **fields,
    )


@compiled
def _copy_tile(stage: Struct, state: Pointer, tile: Planes, direction: int) -> None:
    inner, tile_inner = stage.in_state.inner, stage.in_tile.inner
    num_inner, length = stage.in_state.num_inner, stage.run
    for i in range(stage.in_state.num_outer):
        there, here = shift(state, 2 * stage.in_state.outer[i]), shift(tile, stage.in_tile.outer[i])
        if length > 1:
            for j in range(num_inner):
                for k in range(0, length, width(state)):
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


@entry(
    *(VOID, MACHINE, INT, DOUBLES, REALS, REALS, INTS, INT, INT, INTS, INT, INT, INT, INT),
    numbers=(COMPLEX, SINGLE),
    for_python=True,
)
def _run_tiles(
    machine: Struct,
    mode: int,
    x: Pointer,
    states: Pointer,
    others: Pointer,
    rows: Pointer,
    num_rows: int,
    size: int,
    stages: Pointer,
    start: int,
    stop: int,
    share: int,
    shares: int,
) -> None:
    machine.x = cast(x, INT)
    for row in range(num_rows):
        for k in range(start, stop):
            stage = cast(stages[start + stop - 1 - k if mode == REWIND else k], STAGE)
            tiles, count = stage.tiles, stage.tiles.num_outer * stage.tiles.num_inner
            for n in range(count * share // shares, count * (share + 1) // shares):
                corner = tiles.outer[n // tiles.num_inner] + tiles.inner[n % tiles.num_inner]
                at = 2 * (rows[row] * size + stage.first + corner)
                _run_tile(machine, mode, stage, shift(states, at), shift(others, at))


@inlined
def _run_tile(machine: Struct, mode: int, stage: Struct, state: Pointer, other: Pointer) -> None:
    tile, other_tile = (
        planes_at(machine, stage.tile, state),
        planes_at(machine, stage.other_tile, state),
    )
    goes_back = mode == REWIND or mode == REPLAY
    _copy_tile(stage, state, tile, _READ)
    if goes_back:
        _copy_tile(stage, other, other_tile, _READ)
    run(machine, stage.section)
    if mode == EVOLVE or mode == REWIND:
        _copy_tile(stage, state, tile, _WRITE)
    if goes_back or mode == ACCUMULATE:
        _copy_tile(stage, other, other_tile, _WRITE if goes_back else _ADD)
