"""Whether there is provably nothing to gain, so that an optimisation can end at once."""

import itertools
import math

from tnvm.synthesis.lower_bounds import lower_bound
from tnvm.synthesis.optimizer.matrices import product_of
from tnvm.synthesis.optimizer.plan import MAX_WINDOW, Plan
from tnvm.synthesis.optimizer.steps import FENCE, Step, count_of, is_plain
from tnvm.synthesis.optimizer.stretches import Stretch, cut

_LONGEST, _MOST = 4, 64  # entanglers: no proof reaches further in a stretch; and in all


def is_minimal(plan: Plan, steps: list[Step], max_error: float) -> bool:
    """Each stretch between the fences must be, with the fences as late or as early as can be."""
    if (count := count_of(steps)) > _MOST or any(map(_is_beyond_windows, steps)):
        return False
    kinds, lengths = range(len(plan.entanglers)), itertools.repeat(_MOST)
    return not count or all(
        _is_proven(plan.within(part.wires), part.steps, max_error)
        for is_backwards in (False, True)
        for part in cut(steps, kinds, 2 * _MOST, lengths, is_backwards)
        if isinstance(part, Stretch) and count_of(part.steps)
    )


def _is_beyond_windows(step: Step) -> bool:
    return step.kind == FENCE and len(step.wires) > 1 and is_plain(step.value)


def _is_proven(plan: Plan, steps: list[Step], max_error: float) -> bool:
    count, may_be_shallower = count_of(steps), plan.is_by_depth and len(plan.radices) > 3
    if count > _LONGEST or math.prod(plan.radices) > MAX_WINDOW or may_be_shallower:
        return False
    return lower_bound(plan.job(product_of(plan, steps), 0, max_error)) >= count
