"""Take the arbitrary angles out of fitted steps, a few entanglers at a time, as synthesis does."""

import itertools
from collections.abc import Callable

from tnvm.synthesis.optimizer.matrices import compared, product_of, steps_of
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.rows import ansatz_of, rows_of
from tnvm.synthesis.optimizer.steps import LOCAL, Body, Builder, Step, count_of, placed
from tnvm.synthesis.optimizer.stretches import Stretch, cut
from tnvm.synthesis.output import ROUNDING
from tnvm.synthesis.simplify.simplify import simplified

_WIDTH, _LENGTH, _RADIX = 3, 6, 3  # beyond these, it would take longer than the search


def tidied(
    plan: Plan, steps: list[Step], allowance: float, has_time: Callable[[], bool], tries: int = 0
) -> Body:
    """The local gates that end one stretch go into the next. `tries` is as for `simplified`."""
    done, pending = Builder(), dict[int, list[Step]]()
    for part in cut(steps, plan.narrow_kinds, _WIDTH, itertools.repeat(_LENGTH)):
        arriving = [step for wire in part.wires for step in pending.pop(wire, [])]
        if not isinstance(part, Stretch):
            done.steps += [*arriving, part]
            continue
        own = Body(placed(arriving, {wire: k for k, wire in enumerate(part.wires)}) + part.steps)
        if count_of(own.steps) and max(plan.radices_of(part.wires)) <= _RADIX and has_time():
            better = _cleaned(plan.within(part.wires), own.steps, tries, has_time)
            own = better if done.error + better.error <= allowance else own
        done.charge(own.phase, own.error)
        for step in placed(own.steps, part.wires):
            if step.kind == LOCAL:
                pending.setdefault(step.wires[0], []).append(step)
            else:
                done.steps += [
                    *[local for wire in step.wires for local in pending.pop(wire, [])],
                    step,
                ]
    done.steps += itertools.chain(*pending.values())
    return done.body()


def _cleaned(plan: Plan, steps: list[Step], tries: int, has_time: Callable[[], bool]) -> Body:
    job = plan.job(target := product_of(plan, steps), plan.key)
    steps = steps_of(
        plan, simplified(job, ansatz_of(plan, job, rows_of(plan, steps)[0]), tries, has_time)
    )
    phase, error = compared(product_of(plan, steps), target)
    return Body(steps, phase, error + 2 * ROUNDING * len(steps))
