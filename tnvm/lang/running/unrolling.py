"""Write a program out as a `Circuit`. What depends on measurements becomes `when=` conditions."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.gates.channel import Channel, builtin_channel
from tnvm.circuit.gates.gate import Gate
from tnvm.errors import InvalidValueError, ResourceError
from tnvm.lang import program as ir
from tnvm.lang.derived import controlled
from tnvm.lang.running.interpreter import Backend, Digits, Interpreter, Wire, number_of

MAX_CASES = 4096
MAX_OPERATIONS = 2_000_000


def circuit_of(program: ir.TracedProgram, arguments: list[ir.Number], max_repeats: int) -> Circuit:
    recorder = _Recorder()
    _Unroller(program.slots(arguments), recorder, max_repeats).run(program.body)
    if not recorder.places:
        raise InvalidValueError("this function makes no wires, so it has no circuit")
    circuit = Circuit([radix for radix, _ in recorder.places], recorder.dits)
    for gate, wires, angles, when, dit in recorder.operations:
        circuit.append(gate, [recorder.places[wire] for wire in wires], angles, when=when, dit=dit)
    return circuit


class _Recorder(Backend):
    def __init__(self) -> None:
        self.places: dict[Wire, int] = {}
        self.dits: list[int] = []
        self.when: dict[int, int] = {}
        self.operations: list[tuple[Any, ...]] = []
        self._released: set[Wire] = set()  # and not known to be in |0>

    def allocate(self, wires: list[Wire]) -> None:
        for wire in wires:
            self.places.setdefault(wire, len(self.places))
            if wire in self._released:
                self._add(builtin_channel("reset", wire[0]), [wire])
        if not self.when:
            self._released.difference_update(wires)

    def apply(self, gate: Gate, wires: list[Wire], angles: list[float], levels: Digits) -> None:
        radices = tuple([radix for radix, _ in wires[: len(levels)]])
        self._add(controlled(gate, radices, levels), wires, angles)

    def measure(self, wires: list[Wire]) -> Digits:
        """Record the measurements, and return the dits that hold their outcomes."""
        first = len(self.dits)
        for wire in wires:
            self._add(builtin_channel("measure", wire[0]), [wire], dit=len(self.dits))
            self.dits.append(wire[0])
        return tuple(range(first, len(self.dits)))

    def reset(self, wires: list[Wire]) -> None:
        for wire in wires:
            self._add(builtin_channel("reset", wire[0]), [wire])

    def release(self, wires: list[Wire], verify: bool) -> None:
        if not verify:
            self._released.update(wires)

    def _add(
        self, gate: Gate | Channel, wires: list[Wire], angles: Any = (), dit: int | None = None
    ) -> None:
        if len(self.operations) == MAX_OPERATIONS:
            raise ResourceError(
                f"the circuit has more than the limit of {MAX_OPERATIONS:,} operations; "
                "count_ops and to_qir do not write them all out"
            )
        self.operations.append((gate, wires, angles, self.when, dit))


class _Cases(NamedTuple):
    """A value for each combination of some dits. Without `values`, it is too much to tabulate."""

    keys: Digits = ()
    values: Mapping[Digits, Any] | None = None  # numbers, or cases of further dits
    dits: frozenset[int] = frozenset()  # the keys, and those further dits

    def at(self, when: Mapping[int, int]) -> Any:
        value: Any = self
        while isinstance(value, _Cases) and value.values is not None:
            value = value.values[tuple([when[dit] for dit in value.keys])]
        return value


def _cases(keys: Digits, values: Mapping[Digits, Any]) -> _Cases:
    inner = [value for value in values.values() if isinstance(value, _Cases)]
    if any(cases.values is None for cases in inner):
        return _Cases()
    return _Cases(keys, values, frozenset(keys).union(*[cases.dits for cases in inner]))


class _Unroller(Interpreter):
    backend: _Recorder

    def execute(self, instruction: ir.Instruction) -> None:
        inputs = ir.inputs_of(instruction)
        pending = {s: self.slots[s] for s in inputs if isinstance(self.slots[s], _Cases)}
        if not pending:
            return super().execute(instruction)
        try:
            self._execute_by_cases(instruction, pending)
        except InvalidValueError:
            if any(isinstance(inner, ir.Quantum | ir.Check) for inner in ir.walk(instruction)):
                raise
            for slot in ir.outputs_of(instruction):  # it matters only if a gate comes to need it
                self.slots[slot] = _Cases()

    def outcome(self, wires: list[Wire]) -> Any:
        dits = self.backend.measure(wires)
        if math.prod(radix for radix, _ in wires) > MAX_CASES:
            return _Cases()
        return _cases(dits, {digits: number_of(digits, wires) for digits in self._all(dits)})

    def goes_on(self, loop: ir.While) -> bool:
        if isinstance(self.slots[loop.condition], _Cases):
            raise InvalidValueError(
                "a circuit cannot hold a while loop that a measurement ends; "
                "use to_qir, or a jrange loop of fixed length with control inside it"
            )
        return super().goes_on(loop)

    def _execute_by_cases(self, instruction: ir.Instruction, pending: dict[int, _Cases]) -> None:
        outer = self.backend.when
        dits = tuple(sorted({dit for cases in pending.values() for dit in cases.dits} - set(outer)))
        count = math.prod(self.backend.dits[dit] for dit in (*outer, *dits))
        if count > MAX_CASES or any(cases.values is None for cases in pending.values()):
            raise InvalidValueError(
                "a circuit cannot hold this feedback: it needs a value that is undefined for some "
                f"outcomes, or depends on more than {MAX_CASES:,} combinations of them; use to_qir"
            )
        outputs: dict[ir.Slot, dict[Digits, Any]] = {s: {} for s in ir.outputs_of(instruction)}
        try:
            for digits in self._all(dits):
                self.backend.when = outer | dict(zip(dits, digits, strict=True))
                for slot, cases in pending.items():
                    self.slots[slot] = cases.at(self.backend.when)
                super().execute(instruction)
                for slot, values in outputs.items():
                    values[digits] = self.slots[slot]
        finally:
            self.backend.when = outer
            for slot, cases in pending.items():
                self.slots[slot] = cases
        for slot, values in outputs.items():
            self.slots[slot] = _cases(dits, values)

    def _all(self, dits: Digits) -> "itertools.product[Digits]":
        return itertools.product(*[range(self.backend.dits[dit]) for dit in dits])
