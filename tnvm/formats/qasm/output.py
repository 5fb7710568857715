"""`CircuitBuilder`: the operations read so far, and the classical conditions in force."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import Any

from tnvm.circuit import conditions
from tnvm.circuit.conditions import Cases
from tnvm.circuit.directives import Directive, Kind
from tnvm.circuit.durations import Duration, as_duration, checked
from tnvm.circuit.gates.channel import Channel
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import global_phase_gate
from tnvm.circuit.operation import ALWAYS, Condition, Operation
from tnvm.circuit.parameters import Value
from tnvm.formats.qasm import formulas
from tnvm.formats.qasm.cost import Cost
from tnvm.formats.qasm.formulas import Bits, Formula, Term
from tnvm.formats.qasm.macros import Call, Marker, expand
from tnvm.formats.qasm.syntax import QasmError, Unsupported
from tnvm.support.checks import MAX_WIRES

_UNCONDITIONAL: list[Mapping[int, int]] = [ALWAYS]


class CircuitBuilder:
    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.directives: list[Directive] = []  # a barrier, delay or pragma on no wires is on all
        self.phases: list[float] = []
        self.cost = Cost()
        self.cases = _UNCONDITIONAL  # with none, operations are checked and left out
        self.tests: list[Bits] = []  # all that the open tests read
        self._overwritten: int | None = None  # one of those dits
        self._known: dict[tuple[Term, bool], Cases] = {}
        self._conditions: dict[tuple[Term, bool], list[Mapping[int, int]]] = {}

    def add(
        self,
        gate: Gate | Channel,
        wires: tuple[int, ...],
        params: tuple[Value, ...] = (),
        dit: int | None = None,
    ) -> None:
        if self.cases is _UNCONDITIONAL:
            self.operations.append(Operation(gate, wires, params, ALWAYS, dit))
            return
        for when in self._each_case():
            self.operations.append(Operation(gate, wires, params, when, dit))
            if dit is not None and self._reads(dit):
                self._overwritten = dit

    def apply(self, call: Call) -> None:
        is_always = self.cases is _UNCONDITIONAL
        for callee, wires, angles, *_ in expand(call, self.cost, is_always) if self.cases else ():
            params = tuple([a if type(a) is float else self._free(a) for a in angles])
            if isinstance(callee, Gate):
                self.add(callee, wires, params)
            elif callee is Marker.BARRIER:
                self.mark("barrier", wires)
            elif callee is Marker.DELAY or isinstance(callee, Duration):
                self.delay(
                    callee if isinstance(callee, Duration) else as_duration(params[0], "dt"), wires
                )
            elif is_always and isinstance(params[0], float):
                self.phases.append(math.remainder(params[0], math.tau))
            else:
                self.add(global_phase_gate(2), (0,), params)

    def mark(self, kind: Kind, wires: tuple[int, ...], *details: Any) -> None:
        self.directives.append(Directive(kind, len(self.operations), wires, *details))

    def delay(self, duration: Duration, wires: tuple[int, ...]) -> None:
        for when in self._each_case():
            self.mark("delay", wires, checked(duration), None, (), when)

    def _each_case(self) -> Iterator[Mapping[int, int]]:
        self.cost.add(max(len(self.cases) - 1, 0), 0)
        for when in self.cases:
            if self._overwritten is not None:
                raise QasmError(
                    "a measurement changes a bit while it is tested, and more follows, which is "
                    "ambiguous in a Circuit; measure into another bit, or last"
                )
            yield when

    def _free(self, angle: Term) -> Value:
        self.cost.add(0, formulas.size(angle))
        return formulas.as_parameter(angle)

    # Tests

    @contextlib.contextmanager
    def testing(self, subject: Term, at: int) -> Iterator[None]:
        """Note the bits that `subject` reads, for the whole of the statement that tests it."""
        unknowns = {*formulas.unknowns(subject)}
        read = [unknown for unknown in unknowns if isinstance(unknown, Bits)]
        if len(read) < len(unknowns):
            raise Unsupported("a test of a parameter; only bits can be tested", at)
        self.cost.add(0, formulas.size(subject) + sum([len(bits.dits) for bits in read]))
        outer, self.tests = self.tests, [*self.tests, *read]
        yield
        self.tests = outer
        if self._overwritten is not None and not self._reads(self._overwritten):
            self._overwritten = None

    @contextlib.contextmanager
    def where(self, test: Term, holds: bool) -> Iterator[None]:
        outer = self.cases
        if outer is not _UNCONDITIONAL:
            self.cases = self._kept(self._both([*map(dict, outer)], self._cases(test, holds)))
        else:
            if (test, holds) not in self._conditions:
                self._conditions[test, holds] = self._kept(self._cases(test, holds))
            self.cases = self._conditions[test, holds]
        yield
        self.cases = outer

    def _reads(self, dit: int) -> bool:
        return any(dit in bits.dits for bits in self.tests)

    def _kept(self, cases: Cases) -> list[Mapping[int, int]]:
        return [Condition(case) if case else ALWAYS for case in cases]

    def _both(self, first: Cases, second: Cases) -> Cases:
        size = len(second) * sum(map(len, first)) + len(first) * sum(map(len, second))
        self.cost.add(0, 2 * size + len(first) * len(second))
        cases = conditions.both(first, second)
        self.cost.add_memory(sum(map(len, cases)))
        return cases

    def _cases(self, test: Term, holds: bool) -> Cases:
        if (test, holds) not in self._known:
            self._known[test, holds] = self._find_cases(test, holds)
        return self._known[test, holds]

    def _find_cases(self, test: Term, holds: bool) -> Cases:
        """The cases of a test. Usual forms stay small, and others are tried on every value."""
        match test:
            case Bits():
                return self._equal(test, 0, not holds)
            case Formula("==" | "!=" as sign, (Bits(_, False) as bits, other)) if isinstance(
                other, int
            ):
                return self._equal(bits, other, holds == (sign == "=="))
            case Formula("!", (inner,)) | Formula("==", (inner, 0)):
                return self._cases(inner, not holds)
            case Formula("!=", (inner, 0)):
                return self._cases(inner, holds)
            case Formula("&&" | "||" as sign, (first, second)):
                is_either = holds == (sign == "||")
                undecided = self._cases(first, holds != is_either)
                decided = self._cases(first, holds) if is_either else []
                return decided + self._both(undecided, self._cases(second, holds))
        read: set[Any] = {*formulas.unknowns(test)}
        dits = dict.fromkeys(sorted({dit for bits in read for dit in bits.dits}), 2)
        self.cost.add(0, formulas.size(test) * 5 << min(len(dits), 12))

        def is_wanted(held: dict[int, int]) -> bool:
            return bool(formulas.evaluate(test, {b: _value_of(b, held) for b in read})) == holds

        return conditions.cases_where(is_wanted, dits)

    def _equal(self, bits: Bits, number: int, holds: bool) -> Cases:
        size = len(bits.dits)
        self.cost.add_memory(size if holds else size * (size + 1) // 2)
        cases = conditions.cases_equal(bits.dits, _BITS, number)
        return cases if holds else conditions.otherwise(cases, _BITS)


_BITS = bytes([2]) * MAX_WIRES  # the radix of every dit


def _value_of(bits: Bits, held: Mapping[int, int]) -> int:
    number = sum([held[dit] << place for place, dit in enumerate(bits.dits)])
    return number - (bits.is_signed and held[bits.dits[-1]] << len(bits.dits))
