"""The input of an optimisation: its translation to the IR, and the way back to a circuit."""

import math
from collections.abc import Iterable
from typing import Any

from tnvm.circuit.circuit import Circuit
from tnvm.errors import OutOfReachError
from tnvm.runtime import clock
from tnvm.support.host import no_collection
from tnvm.synthesis.output import FinalCircuit
from tnvm.transpiler.cost import Cost, Score
from tnvm.transpiler.ir.angles import NOISE
from tnvm.transpiler.ir.conversion import output_of, program_of, without_inverse_pairs
from tnvm.transpiler.ir.steps import Opaque, Pinned, Program
from tnvm.transpiler.passes.finish import (
    emitted,
    name_what_is_not_exact,
    with_conditions_translated,
)
from tnvm.transpiler.passes.translate import Translator

_LEAST_PATIENCE = 1.0  # seconds for syntheses, so that timeout=0 still translates small qudits
_MOST_SNAPPED = 1e-7  # the distance from an exact angle


class Source:
    """`program` has one `Opaque` or `Pinned` step for each of the circuit's instructions."""

    def __init__(self, circuit: Circuit, cost: Cost, max_error: float) -> None:
        self.circuit, self.cost, self.max_error = circuit.copy(), cost, max_error
        self.program = program_of(circuit, cost.basis.hardware)

    def translated(self, timeout: float) -> Program:
        deadline = clock.now() + max(timeout, _LEAST_PATIENCE)
        return translated(self.program, self.cost, self.max_error, deadline)

    @no_collection()
    def best_output(self, programs: Iterable[Program]) -> FinalCircuit:
        """The best by the cost of the emitted gates. The input competes, if it is allowed."""
        cost, candidates = self.cost, list[tuple[Score, Program | None]]()
        if self._is_allowed():
            candidates.append((cost.score(self.program.steps), None))
        for program in programs:
            try:
                program = emitted(program, self.circuit, cost)
            except OutOfReachError:
                if candidates:
                    continue
                name_what_is_not_exact(self.program, Translator(cost.basis), cost)
                raise
            candidates.append((cost.score(program.steps), program))
        for _, chosen in sorted(candidates, key=lambda candidate: candidate[0]):
            if chosen is None:
                return FinalCircuit(self.circuit.copy(), 0.0, None)
            if (output := output_of(chosen, self.circuit, self.max_error)).error <= self.max_error:
                break
        return output

    @no_collection()
    def output_on(self, cost: Cost, program: Program) -> FinalCircuit:
        """For a program that has been put on a machine."""
        try:
            program = emitted(program, self.circuit, cost)
        except OutOfReachError:
            name_what_is_not_exact(self.program, Translator(self.cost.basis), self.cost)
            raise
        return output_of(program, self.circuit, self.max_error, cost.basis.radices)

    def _is_allowed(self) -> bool:
        hardware, calls = self.cost.basis.hardware, set[tuple[Any, ...]]()
        for step in self.program.steps:
            if type(step) is Opaque:
                calls.add((step.gate, step.wires, step.angles if hardware.bounds else ()))
            elif type(step) is Pinned and step.may_translate:
                calls.add(step.instruction[:3])
        return all(hardware.allows(*call) for call in calls)


@no_collection()
def translated(
    source: Program, cost: Cost, max_error: float, deadline: float = math.inf
) -> Program:
    """Angles that were rounded from exact ones become exact, if `max_error` allows."""
    source = without_inverse_pairs(source, cost.basis.is_native)
    for tolerance in min(max_error / (4 * len(source.steps) + 1), _MOST_SNAPPED), 0.0:
        translator = Translator(cost.basis, max(tolerance, NOISE), deadline)
        program = with_conditions_translated(translator.translate(source), translator, cost)
        if program.error <= max_error / 4 or tolerance <= NOISE:
            break
    return program
