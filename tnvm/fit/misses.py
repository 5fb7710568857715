"""What is known of why a fit missed, in words."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.contents import channels_in, graph_of
from tnvm.errors import TnvmError
from tnvm.fit.targets import Target
from tnvm.pipeline import compile_graph
from tnvm.support.checks import Array
from tnvm.vm.vm import Level

_LARGEST_RANK = 1e9  # about the flops of a Jacobian's singular values
_LARGEST_KEPT = 1 << 14  # entries of a target whose rank is worked out
_SAME = 1.1  # the ratio of costs that count as one, since descents are given up early
_LEAST_COST = 1e-26
_FEW_STARTS = 4


class Miss(NamedTuple):
    """What a result must keep of its problem. The words are only worked out when asked for."""

    columns: int  # of the target
    inputs: Array | None  # if it has some, and they are few
    num_phases: int  # that the cost ignores
    rounding: float  # the cost that rounded entries may explain
    num_at_bounds: int
    x: Array  # the best point, in `units`
    units: Array

    @classmethod
    def of(cls, target: Target, x: Array) -> "Miss":
        freedom, limits = target.freedom, target.limits
        return cls(
            target.shape[-1],
            target.inputs if target.outputs.size <= _LARGEST_KEPT else None,
            len(target.outputs) if freedom and freedom.is_diagonal else 1,
            target.rounding**2 / 8,
            int(np.sum((x == limits.low) != (x == limits.high))) if limits else 0,
            x.copy(),
            target.domain.units if target.domain else np.ones(len(x)),
        )

    def sentences(
        self, circuit: Circuit, cost: float, history: Sequence[Array], was_cut: bool
    ) -> Iterator[str]:
        if cost <= _LEAST_COST:
            yield "The cost is as low as double precision allows; raise tol."
        elif cost <= self.rounding:
            yield "The target was rounded, and by enough to explain this cost; raise tol."
        elif not circuit.num_params:
            yield "The circuit has no free parameters."
        else:
            yield from self._about_parameters(circuit)
            if count := self.num_at_bounds:
                yield f"{count} of the parameters ended at a bound; wider bounds may help."
            yield _about_starts(cost, history, was_cut)

    def _about_parameters(self, circuit: Circuit) -> Iterator[str]:
        if channels_in(circuit):
            return
        dim, inputs = math.prod(circuit.radices), self.inputs
        columns = min(self.columns, dim) if inputs is None else int(np.linalg.matrix_rank(inputs))
        needed = 2 * dim * columns - columns**2 - self.num_phases
        rank = self._rank(circuit)
        if (count := circuit.num_params if rank is None else rank) < needed:
            yield (
                f"The circuit has too few independent parameters for a generic target: "
                f"{'at most ' * (rank is None)}{count:,} of the {needed:,} needed, so it reaches "
                "only special ones."
            )

    def _rank(self, circuit: Circuit) -> int | None:
        """The Jacobian's rank without the global phase, at a few points; None if too costly."""
        count, size = circuit.num_params, math.prod(circuit.radices) * self.columns
        if size > _LARGEST_KEPT or size * count * max(count, len(circuit)) > _LARGEST_RANK:
            return None
        anywhere, nearby = np.random.default_rng(0).uniform(0.2, 3, (2, count))
        ranks = []
        for x in anywhere, self.x + nearby / 4:
            with contextlib.suppress(TnvmError):  # it may be undefined there, or memory short
                vm = compile_graph(graph_of(circuit), Level.GRADIENT, inputs=self.inputs)
                value, partials = vm.value_and_grad(x * self.units)
                rows = np.vstack(
                    [1j * value.ravel(), partials.reshape(count, -1) * self.units[:, None]]
                )
                ranks.append(int(np.linalg.matrix_rank(rows.view(float))) - 1)
        return max(ranks, default=None)


def _about_starts(cost: float, history: Sequence[Array], was_cut: bool) -> str:
    ends = np.nan_to_num([costs[-1] if len(costs) else 1.0 for costs in history], nan=1.0)
    total, alike, best = len(ends), int(np.sum(ends <= _SAME * cost)), history[int(ends.argmin())]
    if total >= _FEW_STARTS and 2 * alike > total:
        which = f"All {total:,}" if alike == total else f"{alike:,} of the {total:,}"
        return f"{which} starts ended at about the same cost, so it is probably the least there is."
    is_descending = was_cut
    if len(best) > 1:
        is_descending = best[-2] - best[-1] > 1e-4 * min(best[-1], 1 - best[-1])
    is_late = total >= _FEW_STARTS and ends[: 2 * total // 3].min() > _SAME * cost
    remedy = "more time" if was_cut else "more starts"
    if is_descending or is_late:
        return f"The cost was still falling when the budget ended; {remedy} may help."
    if total < _FEW_STARTS:
        return f"With so few starts, this may be a local minimum; {remedy} may help."
    return f"The starts ended at many different costs, in local minima; {remedy} may find a lower."
