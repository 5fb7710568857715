"""Go through a program without a state, to learn what holds whatever its measurements give."""

import contextlib
from collections import Counter
from typing import Any

from tnvm.circuit.gates.gate import Gate
from tnvm.errors import InvalidValueError
from tnvm.lang import program as ir
from tnvm.lang.derived import controlled
from tnvm.lang.running.interpreter import Digits, Interpreter, Machine, Wire

_UNKNOWN = object()


class Tally(Machine):
    """Takes note of what passes through to another machine."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.counts: Counter[str] = Counter()
        self.touched: set[Wire] = set()
        self.measured: dict[Wire, None] = {}
        self.width = 0

    def allocate(self, wires: list[Wire]) -> None:
        self.width = max(self.width, wires[-1][1] + 1 if wires else 0)

    def apply(self, gate: Gate, wires: list[Wire], angles: list[float], levels: Digits) -> None:
        radices = tuple([radix for radix, _ in wires[: len(levels)]])
        self.counts[controlled(gate, radices, levels).name] += 1
        self.touched.update(wires)
        self.machine.apply(gate, wires, angles, levels)

    def measure(self, wires: list[Wire]) -> Digits:
        self.counts.update(["measure"] * len(wires))
        self.measured.update(dict.fromkeys(wires))
        return self.machine.measure(wires)

    def reset(self, wires: list[Wire]) -> None:
        self.counts.update(["reset"] * len(wires))
        self.machine.reset(wires)

    def release(self, wires: list[Wire], verify: bool) -> None:
        self.machine.release(wires, verify)


class Survey(Interpreter):
    """Measured values are unknown, so every way that they could lead is taken once.

    It raises the errors that every run would meet.

    Attributes:
        doubtful: the ids of the instructions that may fail in some runs.
        has_feedback: whether quantum instructions depend on measurements.
        misses_wires: whether the tally lacks some wires of gates or measurements.
        misses_sizes: whether it lacks some variables.
    """

    def __init__(self, slots: list[Any], max_repeats: int) -> None:
        self.tally = Tally(Machine())
        super().__init__(slots, self.tally, max_repeats)
        self.doubtful: set[int] = set()
        self.has_feedback = self.misses_wires = self.misses_sizes = False

    def execute(self, instruction: ir.Instruction) -> None:
        if _UNKNOWN not in self.read(ir.inputs_of(instruction)):
            try:
                return super().execute(instruction)
            except InvalidValueError:
                self.doubtful.add(id(instruction))
                raise
        self._explore(instruction)
        self._forget(*ir.outputs_of(instruction))

    def outcome(self, wires: list[Wire]) -> Any:
        self.machine.measure(wires)
        return _UNKNOWN

    def goes_on(self, loop: ir.While) -> bool:
        if self.slots[loop.condition] is not _UNKNOWN:
            return super().goes_on(loop)
        self._explore(loop)
        return False

    def _explore(self, instruction: ir.Instruction) -> None:
        self.doubtful.add(id(instruction))
        self.has_feedback |= ir.is_quantum(instruction)
        self.misses_wires |= isinstance(instruction, ir.Quantum)
        self.misses_sizes |= isinstance(instruction, ir.Allocate)
        match instruction:
            case ir.Loop(counter, _, _, body, carries):
                self._forget(counter, *[carry.slot for carry in carries])
                blocks = [body]
            case ir.While(test, _, body, carries):
                self._forget(*[carry.slot for carry in carries])
                blocks = [body, test] if carries else [body]
            case _:
                blocks = list(ir.blocks_of(instruction).values())
        for block in blocks:
            with contextlib.suppress(InvalidValueError):  # a run may never come this way
                self.run(block)

    def _forget(self, *slots: ir.Slot) -> None:
        for slot in slots:
            self.slots[slot] = _UNKNOWN
