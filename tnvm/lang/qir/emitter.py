"""A program, with values for its arguments, as QIR: without loops, where that is possible."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from tnvm.decompose.controlled import needs_numbers
from tnvm.errors import DeviceError, InvalidValueError, ResourceError
from tnvm.lang import program as ir
from tnvm.lang.qir.builder import MAX_FLAT_SIZE, Module, NotFlatError, Operand, QirBuilder, is_known
from tnvm.lang.qir.gates import Controls, GateWriter
from tnvm.lang.qir.numbers import OperatorWriter
from tnvm.lang.running.analysis import StaticAnalysis
from tnvm.lang.running.interpreter import MAX_ROUNDS, NOT_ZERO, too_many_repeats, too_many_rounds

MAX_UNROLLED_ROUNDS = 10_000


def emit(
    program: ir.TracedProgram, arguments: list[ir.Number], max_repeats: int
) -> tuple[Module, int]:
    """The module, and how many of its qubits can be in superposition at most."""
    for instruction in ir.walk(*program.body):
        if isinstance(instruction, ir.Allocate) and instruction.span.radix != 2:
            raise DeviceError(
                f"QIR has only qubits, and this function makes wires of radix "
                f"{instruction.span.radix}; run it on 'cpu' or 'opencl'"
            )
    analysis = StaticAnalysis(program.slots(arguments), max_repeats)
    analysis.run(program.body)
    if analysis.misses_sizes:
        raise DeviceError(
            "QIR must state its number of qubits, and here a variable's size depends on a "
            "measurement; make it as large as it can get, and use a slice of it"
        )
    is_short = analysis.rounds + analysis.usage.counts.total() <= MAX_FLAT_SIZE
    try:
        module = _QirEmitter(program, arguments, analysis, is_flat=is_short).module()
    except NotFlatError:
        module = _QirEmitter(program, arguments, analysis, is_flat=False).module()
    return module, analysis.usage.width if analysis.misses_wires else len(analysis.usage.touched)


def _dead_code(program: ir.TracedProgram, may_fail: set[int]) -> set[int]:
    """The ids of checks that the analysis has settled, and of what is computed only for those."""
    instructions = list(ir.walk(*program.body))
    needed = set(program.results)
    for instruction in instructions:
        passed = getattr(instruction, "carries", ()) + getattr(instruction, "merges", ())
        needed.update(*passed, getattr(instruction, "table", ()))
        if isinstance(instruction, ir.While):
            needed.add(instruction.condition)

    def is_dead(instruction: ir.Instruction) -> bool:
        is_plain = isinstance(instruction, ir.Classical) and id(instruction) not in may_fail
        return is_plain and needed.isdisjoint(ir.outputs_of(instruction))

    known = -1
    while known < len(needed):  # inversion writes some slots twice, so one pass is not enough
        known = len(needed)
        for instruction in itertools.filterfalse(is_dead, reversed(instructions)):
            needed.update(ir.inputs_of(instruction))
    return set(map(id, filter(is_dead, instructions)))


class _QirEmitter:
    def __init__(
        self,
        program: ir.TracedProgram,
        arguments: list[ir.Number],
        analysis: StaticAnalysis,
        is_flat: bool,
    ) -> None:
        self._program, self.builder = program, QirBuilder(is_flat)
        self.gates = GateWriter(self.builder, analysis.usage.width)
        self._slots: list[Operand] = program.slots(arguments)
        self._plain = OperatorWriter(self.builder, False)
        self._checked = OperatorWriter(self.builder, True)
        self._may_fail, self._max_repeats = analysis.may_fail, analysis.max_repeats
        self._dead_code, self._unrolled = _dead_code(program, analysis.may_fail), 0

    def module(self) -> Module:
        results = self.block(self._program.body, self._program.results)
        return self.builder.finish(results, self.gates.num_qubits)

    def read(self, slots: Sequence[ir.Slot]) -> list[Operand]:
        return [self._slots[slot] for slot in slots]

    def block(self, block: ir.Block, results: Sequence[ir.Slot] = ()) -> list[Operand]:
        for instruction in block:
            if id(instruction) not in self._dead_code:
                self._write(ir.outputs_of(instruction), self._instruction(instruction) or ())
        return self.read(results)

    def _write(self, slots: Sequence[ir.Slot], values: Sequence[Operand]) -> None:
        for slot, value in zip(slots, values, strict=True):
            self._slots[slot] = value

    def _instruction(self, instruction: ir.Instruction) -> Sequence[Operand] | None:
        """Emit one instruction, and return the values of its outputs."""
        slots, builder = self._slots, self.builder
        match instruction:
            case ir.Compute(_, operator, operands):
                numbers = self._checked if id(instruction) in self._may_fail else self._plain
                return [numbers(operator, *self.read(operands))]
            case ir.Lookup(_, table, index):
                return [builder.pick(self.read(table), slots[index])]
            case ir.Check(condition, error, message, shown):
                builder.require(
                    slots[condition], lambda *v: error(message.format(*v)), *self.read(shown)
                )
            case ir.Allocate(_, after):
                return [
                    self._plain("add", slots[after.variable], slots[after.size]) if after else 0
                ]
            case ir.Apply(gate, targets, params, controls):
                active = [
                    Controls(self._qubit(s), slots[s.size], slots[state]) for s, state in controls
                ]
                self.gates.apply(gate, list(map(self._qubit, targets)), self.read(params), active)
            case ir.Measure(_, span):
                return self._measure(span)
            case ir.Release(span, True):
                builder.count(0, slots[span.size], functools.partial(self._require_zero, span))
            case ir.Release(span) | ir.Reset(span):
                builder.count(
                    0, slots[span.size], lambda k: builder.gate("reset", self._qubit(span, k))
                )
            case ir.Branch(condition, then, otherwise, merges):
                first = functools.partial(self.block, then, [merge.then for merge in merges])
                second = functools.partial(self.block, otherwise, [m.otherwise for m in merges])
                if merges:
                    return self._plain.fixed.branch(slots[condition], first, second)
                builder.branch(slots[condition], first, second if otherwise else None)
            case ir.Loop():
                return self._loop(instruction)
            case ir.While():
                return self._while(instruction)
        return None

    def _qubit(self, span: ir.WireSpan, position: Operand = 0) -> Operand:
        first = self._plain("add", self._slots[span.variable], self._slots[span.offset])
        return self._plain("add", first, position)

    def _measure(self, span: ir.WireSpan) -> Sequence[Operand]:
        def add_digit(k: Operand, total: Operand) -> list[Operand]:
            digit = self._plain("int", self.builder.measure(self._qubit(span, k)))
            return [self._plain("add", total, self._plain("lshift", digit, k))]

        return self.builder.count(0, self._slots[span.size], add_digit, [0])

    def _require_zero(self, span: ir.WireSpan, position: Operand) -> None:
        is_zero = self._plain("xor", self.builder.measure(self._qubit(span, position)), True)
        self.builder.require(is_zero, lambda: InvalidValueError(NOT_ZERO))

    def _loop(self, loop: ir.Loop) -> Sequence[Operand]:
        def step(counter: Operand, *values: Operand) -> list[Operand]:
            self._write([loop.counter, *[carry.slot for carry in loop.carries]], [counter, *values])
            return self.block(loop.body, [carry.next for carry in loop.carries])

        start, stop, *values = self.read(
            [loop.start, loop.stop, *[c.initial for c in loop.carries]]
        )
        gates = [inner.gate for inner in ir.walk(loop) if isinstance(inner, ir.Apply)]
        if not self.builder.is_flat and is_known(start, stop) and any(map(needs_numbers, gates)):
            self._unrolled += max(stop - start, 0)
            if self._unrolled > MAX_UNROLLED_ROUNDS:
                raise ResourceError(
                    "QIR unrolls loops that hold parametrised gates of your own, for up to "
                    f"{MAX_UNROLLED_ROUNDS:,} rounds; build those gates from library gates"
                )
            for counter in range(start, stop)[:: -1 if loop.backwards else 1]:
                values = step(counter, *values)
            return values
        is_measured = id(loop) in self._may_fail
        if is_measured:
            length = self._checked("sub", stop, start)
            self.builder.require(self._plain("le", length, MAX_ROUNDS), too_many_rounds)
        return self.builder.count(start, stop, step, values, loop.backwards, is_measured)

    def _while(self, loop: ir.While) -> Sequence[Operand]:
        def test(_: Operand, *values: Operand) -> Operand:
            self._write([carry.slot for carry in loop.carries], values)
            return self.block(loop.test, [loop.condition])[0]

        def step(repeats: Operand, *_: Operand) -> list[Any]:
            failure = functools.partial(too_many_repeats, self._max_repeats)
            self.builder.require(self._plain("lt", repeats, self._max_repeats), failure)
            following = self.block(loop.body, [carry.next for carry in loop.carries])
            return [self._plain("add", repeats, 1), *following]

        initial = self.read([carry.initial for carry in loop.carries])
        return self.builder.repeat([0, *initial], test, step, is_measured=True)[1:]
