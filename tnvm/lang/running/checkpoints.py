"""Stop a run where a round of a while loop starts, and take it up again from there.

Runs that reach equal checkpoints have the same future, so it is simulated once.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tnvm.lang import program as ir
from tnvm.lang.running.interpreter import Interpreter
from tnvm.lang.running.simulation import Simulation, Snapshot

_SAME_STATE = 1e-14  # in norm; a difference that is overlooked adds up over the rounds


class Stop(NamedTuple):
    """A while loop that measures."""

    loop: ir.While
    around: frozenset[int]  # the ids of the instructions that hold it, and its own
    stale: frozenset[ir.Slot]  # each round writes these before it reads them


def stops_of(block: ir.Block, around: frozenset[int] = frozenset()) -> dict[int, Stop]:
    """The while loops in a block that measure, by their ids."""
    stops: dict[int, Stop] = {}
    for instruction in block:
        path = around | {id(instruction)}
        for inner in ir.blocks_of(instruction).values():
            stops |= stops_of(inner, path)
        if isinstance(instruction, ir.While):
            inside = list(ir.walk(*instruction.test, *instruction.body))
            if any(isinstance(nested, ir.Measure) for nested in inside):
                stale = frozenset(slot for nested in inside for slot in _written_by(nested))
                stops[id(instruction)] = Stop(instruction, path, stale)
    return stops


def _written_by(instruction: ir.Instruction) -> list[ir.Slot]:
    counter = [instruction.counter] if isinstance(instruction, ir.Loop) else []
    carried = [carry.slot for carry in getattr(instruction, "carries", ())]
    return [*ir.outputs_of(instruction), *counter, *carried]


class Checkpoint:
    """A paused run. Two are equal if their states differ only by a phase and by rounding.

    Their `repeats` may differ: shots that meet go on with the count of the first of them.
    """

    def __init__(self, stop: Stop, slots: list[Any], snapshot: Snapshot, repeats: int) -> None:
        self.stop, self.snapshot, self.repeats = stop, snapshot, repeats
        self.slots = tuple([0 if k in stop.stale else value for k, value in enumerate(slots)])
        ramp = np.sqrt(np.linspace(1, 2, snapshot.amplitudes.size))
        fingerprint = round(abs(complex(snapshot.amplitudes @ ramp)), 8)
        self._key = id(stop.loop), self.slots, snapshot.wires, fingerprint
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Checkpoint) or self._key != other._key:
            return False
        first, second = self.snapshot.amplitudes, other.snapshot.amplitudes
        phase = np.exp(1j * np.angle(np.vdot(second, first)))
        return bool(np.linalg.norm(first - phase * second) < _SAME_STATE)


class _StoppedError(Exception):
    """A run has reached a checkpoint."""


class ResumableInterpreter(Interpreter):
    """Runs from one checkpoint, or from the beginning, to the next one that `may_stop` allows."""

    backend: Simulation

    def __init__(
        self,
        slots: list[Any],
        backend: Simulation,
        max_repeats: int,
        stops: dict[int, Stop],
        may_stop: Callable[[], bool],
    ) -> None:
        super().__init__(slots, backend, max_repeats)
        self.num_steps = 0
        self._stops, self._may_stop = stops, may_stop
        self._sought: Checkpoint | None = None
        self._resumed: dict[int, ir.Instruction] = {}  # the original, by the id of its copy

    def follow(self, block: ir.Block, start: Checkpoint | None) -> Stop | None:
        """Run, and return the loop at which it stopped, or None at the end of the program."""
        if start:
            self.slots[:], self._sought = start.slots, start
            self.backend.restore(start.snapshot)
        try:
            self.run(block)
        except _StoppedError as stopped:
            return stopped.args[0]
        return None

    def execute(self, instruction: ir.Instruction) -> None:
        self.num_steps += 1
        if not self._sought:
            super().execute(instruction)
        elif id(instruction) in self._sought.stop.around:
            resumed = _from_this_round(instruction)
            self._resumed[id(resumed)] = instruction
            try:
                super().execute(resumed)
            finally:
                del self._resumed[id(resumed)]

    def start_round(self, loop: ir.While) -> None:
        stop = self._stops.get(id(self._resumed.get(id(loop), loop)))
        if self._sought:
            if stop is self._sought.stop:
                self.repeats, self._sought = self._sought.repeats, None
        elif stop and self._may_stop():
            raise _StoppedError(stop)
        super().start_round(loop)


def _from_this_round(instruction: ir.Instruction) -> ir.Instruction:
    """A loop that starts with the counter and the carried values that it has now."""
    if not isinstance(instruction, ir.Loop | ir.While):
        return instruction
    carries = tuple([carry._replace(initial=carry.slot) for carry in instruction.carries])
    if isinstance(instruction, ir.While):
        return replace(instruction, carries=carries)
    return replace(instruction, start=instruction.counter, carries=carries)  # never backwards
