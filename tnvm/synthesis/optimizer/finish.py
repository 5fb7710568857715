"""From the best steps to the circuit that is handed back, unless the input was as good."""

import cmath
import functools
import itertools
import math
from collections.abc import Callable

from tnvm.circuit.circuit import Circuit, with_operations
from tnvm.circuit.directives import separated
from tnvm.circuit.operation import Operation
from tnvm.circuit.sequences import entangling
from tnvm.runtime import clock
from tnvm.synthesis.job import DEFAULT_ERROR
from tnvm.synthesis.optimizer.output import operations_of
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.steps import Body, Pinned, count_of
from tnvm.synthesis.optimizer.tidy import tidied
from tnvm.synthesis.output import ROUNDING, Output, snapped_phase

_MARGIN = 1.5  # on the time that writing the input took
_MOST_TIDIED, _REWORKING = 1000, 48  # entanglers; descents for each few of them


class Finisher:
    """It writes the input at once, which refuses bad local gates and tells the `seconds` needed."""

    def __init__(
        self, plan: Plan, circuit: Circuit, body: Body, max_error: float, deadline: float
    ) -> None:
        self._plan, self._circuit, self._body, self._max_error = plan, circuit, body, max_error
        operations_of(plan, Body(body.steps[:8]), 0.0)  # its tables are made only once
        begun = clock.now()
        self.first = self._written(body, deadline)
        self._fallbacks, self.seconds = [self.first], _MARGIN * (clock.now() - begun)
        if all(itertools.starmap(plan.holds, {operation[:2] for operation in circuit})):
            self._fallbacks.insert(0, Output(circuit.copy(), 0.0, None))

    def later(self, body: Body, has_time: Callable[[], bool]) -> Callable[[], Output]:
        """`has_time` says whether there is time to tidy the body, and to write it once more."""
        return functools.cache(functools.partial(self._best, body, has_time))

    def _best(self, body: Body, has_time: Callable[[], bool]) -> Output:
        outputs, plan = self._fallbacks.copy(), self._plan
        if body is not self._body:
            outputs.append(self._written(body))
        are_like_cx = all(step.kind < bool(plan.like_cx) for step in body.steps)
        if not are_like_cx and count_of(body.steps) <= _MOST_TIDIED and has_time():
            tidy = tidied(plan, body.steps, self._room(body) / 2, has_time, _REWORKING)
            outputs.append(self._written(body.via(tidy)))
        return min(outputs, key=self._score) if outputs[1:] else outputs[0]

    def _room(self, body: Body) -> float:
        """For what no gate is gained by."""
        return min(self._max_error - body.error, DEFAULT_ERROR)

    def _score(self, output: Output) -> tuple[float, ...]:
        sizes = self._plan.ranked(*entangling(output.circuit))
        return output.error > self._max_error, *sizes, len(output.circuit)

    def _written(self, body: Body, deadline: float = math.inf) -> Output:
        steps, phase, error = operations_of(self._plan, body, self._room(body) / 2, deadline)
        held = [step.value for step in steps]
        return output_of(self._circuit, held, phase, error, self._max_error)


def output_of(
    source: Circuit, steps: list[Operation | Pinned], phase: float, error: float, max_error: float
) -> Output:
    """The source, with steps that are within `error` of its own once they have this `phase`."""
    instructions = [step.instruction if isinstance(step, Pinned) else step for step in steps]
    circuit = with_operations(source, *separated(instructions))
    phase += cmath.phase(cmath.exp(1j * circuit.global_phase))  # exact, however large it is
    error += 4 * ROUNDING
    circuit.global_phase = snapped_phase(phase, min(error, max_error - error, 1e-11))
    error += abs(math.remainder(circuit.global_phase - phase, math.tau))
    return Output(circuit, error, None)
