"""Static analysis: what holds for a program whatever its measurements give."""

import contextlib
from collections import Counter
from typing import Any

from tnvm.circuit.gates.gate import Gate
from tnvm.errors import InvalidValueError
from tnvm.lang import program as ir
from tnvm.lang.derived import controlled
from tnvm.lang.running.interpreter import Backend, Digits, Interpreter, Wire

_UNKNOWN = object()


class CountingBackend(Backend):
    """Counts the operations and wires that pass through to another backend."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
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
        self.backend.apply(gate, wires, angles, levels)

    def measure(self, wires: list[Wire]) -> Digits:
        self.counts.update(["measure"] * len(wires))
        self.measured.update(dict.fromkeys(wires))
        return self.backend.measure(wires)

    def reset(self, wires: list[Wire]) -> None:
        self.counts.update(["reset"] * len(wires))
        self.backend.reset(wires)

    def release(self, wires: list[Wire], verify: bool) -> None:
        self.backend.release(wires, verify)


class StaticAnalysis(Interpreter):
    """Interprets a program with measured values unknown, taking each possible branch once.

    It raises the errors that every run would meet.

    Attributes:
        may_fail: the ids of the instructions that may fail in some runs.
        has_feedback: whether quantum instructions depend on measurements.
        misses_wires: whether `usage` lacks some wires of gates or measurements.
        misses_sizes: whether it lacks some variables.
    """

    def __init__(self, slots: list[Any], max_repeats: int) -> None:
        self.usage = CountingBackend(Backend())
        super().__init__(slots, self.usage, max_repeats)
        self.may_fail: set[int] = set()
        self.has_feedback = self.misses_wires = self.misses_sizes = False

    def execute(self, instruction: ir.Instruction) -> None:
        if _UNKNOWN not in self.read(ir.inputs_of(instruction)):
            try:
                return super().execute(instruction)
            except InvalidValueError:
                self.may_fail.add(id(instruction))
                raise
        self._explore(instruction)
        self._forget(*ir.outputs_of(instruction))

    def outcome(self, wires: list[Wire]) -> Any:
        self.backend.measure(wires)
        return _UNKNOWN

    def goes_on(self, loop: ir.While) -> bool:
        if self.slots[loop.condition] is not _UNKNOWN:
            return super().goes_on(loop)
        self._explore(loop)
        return False

    def _explore(self, instruction: ir.Instruction) -> None:
        self.may_fail.add(id(instruction))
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
