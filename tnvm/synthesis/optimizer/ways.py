"""The three ways to shorten a stretch, and which of them a round takes."""

import contextlib
import math
import random
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from tnvm.support import clock
from tnvm.synthesis.optimizer.anneal import VISITS, Annealer
from tnvm.synthesis.optimizer.errands import Errand, Outcome, Task
from tnvm.synthesis.optimizer.local import merged
from tnvm.synthesis.optimizer.matrices import compared, product_of
from tnvm.synthesis.optimizer.network import Network
from tnvm.synthesis.optimizer.paulis import WIDEST
from tnvm.synthesis.optimizer.plan import MAX_WINDOW, Plan
from tnvm.synthesis.optimizer.rows import rows_in, steps_in
from tnvm.synthesis.optimizer.steps import CZ, ROUNDING, Body, Step, count_of, sizes_of
from tnvm.synthesis.optimizer.tidy import tidied
from tnvm.synthesis.optimizer.windows import Windows
from tnvm.synthesis.runs import pattern
from tnvm.synthesis.ways import Run, fill
from tnvm.synthesis.workers import Batch

T = dict(excess=0.2, floor=0.005, wpow=0.0, hi=0.04, spread=2.0, split=1.0, slide=0.2, mirror=0.3, gadget=0.0, pair=0.0, slack=0, tidy=1, wshare=1.0, cap=10000, wcap=10000, cycles=1, wtie=0, junk=99, log=0, alen=256, wlen=128)
QUBIT_TRY = 40  # microseconds
_GLANCE = 0.01  # seconds between looks at the clock, at least


class Way(NamedTuple):
    run: Callable[[Task, Errand], Outcome]
    kinds: Collection[int]  # the entanglers that a stretch may hold
    width: int
    length: int
    share: float  # of the tries
    most: Callable[[Plan], int]
    suits: Callable[[Plan, list[Step]], bool]


def ways_for(plan: Plan, number: int) -> Iterator[Way]:
    kinds = range(len(plan.entanglers))
    if plan.like_cx:
        yield Way(annealed, [CZ], WIDEST, T["alen"], 1.0, lambda _: T["cap"], lambda _, steps: count_of(steps) > 1)
    share = T["wshare"] if plan.like_cx else 1
    yield Way(resynthesized, kinds, WIDEST, T["wlen"], share * QUBIT_TRY / microseconds(plan), lambda own: math.ceil(T["wcap"] * QUBIT_TRY / microseconds(own)), lambda *_: True)
    for width in (3, 4, 5):
        if number in (width - 1, width + 4) or (number % 8 == width and number > 8):
            yield Way(refitted, kinds, width, 2000, 1.0, lambda _: 1000, _is_past_the_floor)


def microseconds(plan: Plan) -> float:
    """About what a try takes on the widest windows that its most common radix has."""
    radix = plan.commonest_radix
    size = radix ** (6 if radix**3 <= MAX_WINDOW and len(plan.radices) > 2 else 4)
    params = 10 * (radix**2 - 1)
    return max(params * size * (0.008 + 6e-5 * params), QUBIT_TRY)


def annealed(task: Task, errand: Errand) -> Outcome:
    plan, wires = task.plan, range(len(task.plan.radices))
    body = merged(Body(task.steps))
    network = Network(body.steps, len(wires), min(task.exact / 8, 1e-11))
    joined = [sum([plan.joins(a, b) << b for b in wires]) for a in wires]
    luck = T["spread"] ** random.Random(task.stream).uniform(-1, 1)
    warmth = T["hi"] * luck * (10 / len(wires)) ** T["wpow"]
    annealer = Annealer(network, joined, plan.key, task.stream, warmth=warmth, excess=T["excess"] * luck, floor=T["floor"], max_visits=task.tries * VISITS, cycle=task.tries * VISITS // T["cycles"] + 1, is_by_depth=plan.is_by_depth, **{k: T[k] for k in ("split", "slide", "mirror", "gadget", "pair")})
    tries = _run(annealer, task.tries, errand)
    body = body.via(network.body(annealer.best()))
    if T["log"]:
        print("anneal", task.tries, count_of(task.steps), count_of(body.steps), "rot", len(network.rotations), f"{annealer.state.warmth:.3f} {body.error:.1e}")
    return Outcome(body, tries)


def resynthesized(task: Task, errand: Errand) -> Outcome:
    with contextlib.ExitStack() as loans:
        windows = Windows(task.plan, task.steps, task.stream, task.allowance, task.exact, loans)
        tries, body = _run(windows, task.tries, errand), windows.best()
    if T["log"]:
        print("windows", task.tries, count_of(task.steps), count_of(body.steps), f"{body.error:.1e}")
    before, after = (task.plan.ranked(*sizes_of(steps)) for steps in (task.steps, body.steps))
    if after[0] == before[0] and not T["wtie"]:
        return Outcome(None, tries)
    for k in range(T["tidy"] if task.plan.like_cx else 0):
        body = body.via(tidied(task.plan, body.steps, task.exact, errand.has_time, 6 - 3 * (k % 2)))
    return Outcome(body, tries)


def refitted(task: Task, errand: Errand) -> Outcome:
    """A narrow stretch, as the regular pattern that has enough parameters for anything."""
    plan = task.plan
    job = plan.job(target := product_of(plan, task.steps), plan.key)
    sizes = sorted({job.floor, job.floor + 1 + job.floor // 64, job.floor + 1 + job.floor // 8}, reverse=True)
    size = next((size for size in sizes if size < count_of(task.steps)), job.floor)
    batch = Batch(job, [Run(fill, size, size, 2, pattern(job, size, size), number=task.stream)])
    errand.on_halt = batch.halt
    if not (sketch := batch().sketch).is_fit:
        return Outcome(None, task.tries)
    steps = steps_in(plan, rows_in(plan, job, sketch))
    phase, error = compared(product_of(plan, steps), target)
    return Outcome(Body(steps, phase, error + ROUNDING * (len(steps) + len(task.steps))), task.tries)


def _is_past_the_floor(plan: Plan, steps: list[Step]) -> bool:
    if math.prod(plan.radices) > MAX_WINDOW or count_of(steps) < 8:
        return False
    job = plan.job_on(plan.radices)
    return 0 < job.floor < min(count_of(steps), job.longest * 7 // 8)


def _run(engine: Annealer | Windows, tries: int, errand: Errand) -> int:
    """The clock decides only how the tries are grouped, which changes no result."""
    done, step = 0, 1
    while done < tries and errand.has_time():
        begun, done = clock.now(), min(done + step, tries)
        engine.run(done)
        step *= 2 if clock.now() - begun < _GLANCE else 1
    return done
