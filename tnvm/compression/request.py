"""What a compression was asked for, its clock and bar, and its results."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.sequences import count_and_depth
from tnvm.compression.output import circuit_of
from tnvm.compression.result import Compression
from tnvm.mps.evolution import Unitary
from tnvm.runtime import clock
from tnvm.runtime.budget import Budget
from tnvm.runtime.progress import Progress
from tnvm.runtime.status import Status

_SPARE = 2  # the parameters of the deepest brickwork, over those of any target


class Request:
    def __init__(
        self,
        radices: tuple[int, ...],
        is_operator: bool,
        depth: int,
        goal: float | None,
        gates: list[Gate],
        budget: Budget,
        callback: Callable[[Compression], Any] | None,
    ) -> None:
        self.radices, self.is_operator, self.depth, self.goal = radices, is_operator, depth, goal
        self.threads, self.callback, self.bar = (
            budget.threads,
            callback,
            Progress(budget.progress, None, "step"),
        )
        self._gates, self._timeout, self._begun, self._steps = gates, budget.timeout, clock.now(), 0
        self.has_staircases = not is_operator and 1 < len(radices) <= 2 * depth
        # A deeper brickwork would have no more to give.
        freedom = 2 * math.prod(radices) ** (1 + is_operator)
        gain = max((len(radices) - 1) * (min(radices) ** 2 - 1) ** 2 // 2, 1)  # of a layer
        self.layers = min(depth, _SPARE * freedom // gain + len(radices)) if radices[2:] else 1

    @property
    def seconds(self) -> float:
        return clock.now() - self._begun

    def has_time(self, note: str, *values: Any) -> bool:
        """It also counts a step on the bar."""
        self._steps += 1
        self.bar.update(self._steps, note, *values)
        return self.seconds < self._timeout

    def result(
        self,
        unitaries: Sequence[Unitary],
        phase: float,
        truncation: float,
        history: list[tuple[float, float]],
        stop: Status | None,
    ) -> Compression:
        """`stop` is None if the search came to an end of its own."""
        infidelity = history[-1][1]
        success = self.goal is None or infidelity <= self.goal
        status = stop or Status.STALLED
        if success and (self.goal is not None or stop is None):
            status = Status.CONVERGED
        depth = count_and_depth(wires for wires, _ in unitaries if wires[1:])[1]
        make = functools.partial(
            circuit_of, unitaries, self.radices, phase, self.is_operator, self._gates
        )
        return Compression(infidelity, truncation, depth, status, success, history.copy(), make)
