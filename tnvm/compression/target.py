"""The source of a compression as a matrix product, as fine as the fit needs it."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tnvm.compression import continuation
from tnvm.compression.ansatz import Wires
from tnvm.errors import ResourceError
from tnvm.mps.canonical import CanonicalForm, Truncation
from tnvm.mps.evolution import SHARE, Unitary, cutoff_for, evolved
from tnvm.support.checks import Array

ROUGH = 2e-3  # the cutoff of a target that serves only to find a start
_FIRST_GOAL, _FINER, _NEARER = 1e-5, 1e-5, 0.03  # unasked; and the factors of a refinement


class Route(NamedTuple):
    """How a brickwork follows a circuit: it takes the first gates, and fits part after part."""

    placed: dict[int, Array]
    parts: list[continuation.Part]
    stages: list[list[Unitary]]  # all of the gates, by part

    @classmethod
    def of(
        cls, unitaries: list[Unitary], radices: Sequence[int], slots: Sequence[Wires]
    ) -> "Route":
        placed, rest = continuation.placed(unitaries, slots)
        first, *others = parts = continuation.parts_of(rest, radices)
        opening = [Unitary(slots[number], placed[number]) for number in sorted(placed)]
        return cls(placed, parts, [opening + first.unitaries, *[part.unitaries for part in others]])


class Target:
    """A given matrix product. With a `route`, `earlier` has one for each part but the last."""

    def __init__(
        self, form: CanonicalForm, route: Route | None = None, earlier: Sequence[CanonicalForm] = ()
    ) -> None:
        self.form, self.route, self.earlier = form, route, earlier
        self.radices, self.is_operator = form.radices, form.is_operator

    @classmethod
    def along(cls, form: CanonicalForm, route: Route, has_time: Callable[[], bool]) -> "Target":
        """For one that was made from a circuit."""
        stages, rough = route.stages[:-1], Truncation(ROUGH / 10, max(map(len, form.sites)))
        return cls(form, route, evolved(form.radices, form.is_operator, stages, rough, has_time))

    def infidelity(self, cost: float) -> float:
        """From -ln of the fidelity. What the target has lost counts as not matched."""
        return abs(math.expm1(-cost - self.form.loss))

    def refine_for(self, cost: float) -> bool:
        """Build it anew if a fit is far better than it was built for. Returns whether it did."""
        return False

    def refine_to_reach(self, cost: float, goal: float) -> bool:
        """The same, if its truncation may be all that keeps a stalled fit from its goal."""
        return False


class CircuitTarget(Target):
    """Built for the infidelity `goal`."""

    def __init__(
        self,
        radices: tuple[int, ...],
        is_operator: bool,
        route: Route,
        goal: float | None,
        has_time: Callable[[], bool],
    ) -> None:
        self._goal, self._stages = _FIRST_GOAL if goal is None else goal, route.stages
        self._cutoff = cutoff_for(radices, is_operator, route.stages, self._goal)
        *earlier, form = evolved(
            radices, is_operator, route.stages, Truncation(self._cutoff), has_time
        )
        super().__init__(form.as_estimate(), route, earlier)
        self._has_time = has_time

    def refine_for(self, cost: float) -> bool:
        return (
            3 * cost < self._goal and self.form.loss > SHARE * cost and self._refine(cost * _FINER)
        )

    def refine_to_reach(self, cost: float, goal: float) -> bool:
        return -math.expm1(-cost) - self.form.loss <= goal and self._refine(self._goal * _NEARER)

    def _refine(self, goal: float) -> bool:
        parts = self.radices, self.is_operator, self._stages
        if (cutoff := cutoff_for(*parts, goal)) >= self._cutoff:
            return False
        self._goal, self._cutoff = goal, cutoff
        try:
            form = evolved(*parts, Truncation(cutoff), self._has_time)[-1].as_estimate()
        except ResourceError:  # the infidelity then stays at what this one allows
            self._cutoff = 0.0
            return False
        is_finer = form.loss < self.form.loss  # unless the time ran out
        self.form = form if is_finer else self.form
        return is_finer
