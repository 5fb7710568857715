"""The three ways to shorten a stretch, and which of them a round takes."""

import contextlib
import math
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from tnvm.runtime import clock
from tnvm.synthesis.job import Job
from tnvm.synthesis.optimizer.anneal import Annealer
from tnvm.synthesis.optimizer.errands import Errand, Outcome, Task
from tnvm.synthesis.optimizer.local import merged
from tnvm.synthesis.optimizer.matrices import compared, product_of
from tnvm.synthesis.optimizer.network import Network
from tnvm.synthesis.optimizer.paulis import WIDEST
from tnvm.synthesis.optimizer.plan import MAX_WINDOW, Plan
from tnvm.synthesis.optimizer.rows import rows_in, steps_in
from tnvm.synthesis.optimizer.steps import CZ, Body, Step, count_of, sizes_of
from tnvm.synthesis.optimizer.tidy import tidied
from tnvm.synthesis.optimizer.windows import Windows
from tnvm.synthesis.output import ROUNDING
from tnvm.synthesis.search.batches import AttemptBatch
from tnvm.synthesis.search.schedule import pattern
from tnvm.synthesis.search.strategies import Attempt, fill

QUBIT_TRY = 40  # microseconds
_GLANCE = 0.02  # seconds between looks at the clock, at least
_LEEWAY = 3  # the factor by which the clock may change a task's tries
_NEGLIGIBLE = 1e-11  # what an angle from a fit may be off by


class Way(NamedTuple):
    run: Callable[[Task, Errand], Outcome]
    suits: Callable[[Plan, list[Step]], bool]
    kinds: Collection[int]  # the entanglers that a stretch may hold,
    width: int  # on at most so many wires,
    length: int  # and how many
    share: float  # of the time
    microseconds: float  # for a try
    can_pace: bool = True  # whether it heeds a task's `seconds`


def ways_for(plan: Plan, widest_refit: int) -> Iterator[Way]:
    kinds, share = plan.narrow_kinds, 0.5 if plan.like_cx else 1.0
    if plan.like_cx:
        yield Way(annealed, lambda _, steps: count_of(steps) > 1, [CZ], WIDEST, 256, 1.0, QUBIT_TRY)
    yield Way(resynthesized, lambda *_: True, kinds, WIDEST, 128, share, microseconds(plan))
    for width in range(3, widest_refit + 1):
        yield Way(refitted, _is_past_the_floor, kinds, width, 2000, 0.1, QUBIT_TRY, False)


def microseconds(plan: Plan) -> float:
    """About what a descent takes on the largest windows."""
    radices = [radix for kind in plan.narrow_kinds for radix in plan.entanglers[kind].radices]
    if (radix := max(radices, default=2)) == 2:
        return QUBIT_TRY
    size, params = min(math.prod(sorted(plan.radices)[-3:]), MAX_WINDOW) ** 2, 8 * (radix**2 - 1)
    return params * size * (0.008 + 6e-5 * params)


def annealed(task: Task, errand: Errand) -> Outcome:
    begun, plan, body = clock.now(), task.plan, merged(Body(task.steps))
    network = Network(body.steps, len(plan.radices), min(task.exact / 8, _NEGLIGIBLE))
    annealer = Annealer(plan, network, task.stream)
    tries = _run(annealer.run, task, errand, begun)
    return Outcome(body.via(annealer.best()), tries)


def resynthesized(task: Task, errand: Errand) -> Outcome:
    """Fits leave arbitrary angles, so a stretch that has gained nothing stays as it was."""
    begun, plan = clock.now(), task.plan
    with contextlib.ExitStack() as loans:
        windows = Windows(task, loans)
        tries = _run(lambda done, _: windows.run(done), task, errand, begun)
        body = windows.best()
    before, after = (plan.ranked(*sizes_of(steps)) for steps in (task.steps, body.steps))
    if after >= before or (plan.like_cx and after[0] == before[0]):
        return Outcome(None, tries)
    if plan.like_cx:
        body = body.via(tidied(plan, body.steps, task.exact, errand.has_time))
    return Outcome(body, tries)


def refitted(task: Task, errand: Errand) -> Outcome:
    """A narrow stretch, as a regular pattern that has enough parameters for anything."""
    plan = task.plan
    job = plan.job(target := product_of(plan, task.steps), plan.key)
    for size in _sizes(job, task.steps):
        batch = AttemptBatch(
            job, [Attempt(fill, size, size, 2, pattern(job, size, size), number=task.stream)]
        )
        errand.on_halt = batch.halt
        if errand.has_time() and (ansatz := batch().ansatz).is_fit:
            steps = steps_in(plan, rows_in(plan, job, ansatz))
            phase, error = compared(product_of(plan, steps), target)
            return Outcome(
                Body(steps, phase, error + ROUNDING * len(steps + task.steps)), task.tries
            )
    return Outcome(None, task.tries)


def _is_past_the_floor(plan: Plan, steps: list[Step]) -> bool:
    if math.prod(plan.radices) > MAX_WINDOW or count_of(steps) < 8:
        return False
    return bool(_sizes(plan.job_on(plan.radices), steps))


def _sizes(job: Job, steps: list[Step]) -> list[int]:
    """Just at a high floor, a fit takes long and often fails."""
    floor, most = job.floor, min(count_of(steps) - 1, job.longest)
    sizes = {floor + floor // 64, floor + 1 + floor // 32, floor + 2 + floor // 8}
    return sorted(size for size in sizes if floor and size <= most)


def _run(advance: Callable[[int, int], None], task: Task, errand: Errand, begun: float) -> int:
    """Unless the task has `seconds`, the clock only groups the tries, which changes no result."""
    done, step, tries, ready = 0, 1, task.tries, clock.now()
    while done < tries and errand.has_time():
        earlier, done = clock.now(), min(done + step, tries)
        advance(done, tries)
        step *= 2 if (now := clock.now()) - earlier < _GLANCE else 1
        if task.seconds and now > ready:
            in_time = done * (begun + task.seconds - ready) / (now - ready)
            tries = math.ceil(min(max(in_time, task.tries / _LEEWAY), task.tries * _LEEWAY))
    return done
