"""A search is a series of runs. Each looks for one circuit that is better than the best so far.

The series follows from that best alone, and a run that fails spends all its tries. So runs can be
made ahead of their turn, on any worker, and the result is still that of one thread.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tnvm.fit.editing import Sketch
from tnvm.synthesis.job import Job
from tnvm.synthesis.walk import Walker

_LONGEST_RUN = 500_000  # microseconds
_TRIES_FOR_A_BLOCK = 16
_FIRST_TRIES = 4  # for each size, in the first climb
_TIE_BREAK = 8  # one run in this many is for the other objective
# The steps in a row that may gain too little, and how little that is.
_HASTY, _PATIENT = (1, 0.035), (4, 0.02)


class Run(NamedTuple):
    way: Callable[[Walker, "Run"], None]
    size: int  # the most entanglers
    max_depth: int
    tries: int
    start: Sketch
    number: int = 0


class Outcome(NamedTuple):
    sketch: Sketch  # the fit, or else the nearest miss
    tries: int
    runs: int


def carry_out(walker: Walker, runs: Sequence[Run]) -> Outcome:
    """Make runs in turn, until one fits."""
    nearest, tries = Sketch([], []), 0
    for done, run in enumerate(runs, 1):
        descent = walker.editor.descent
        descent.patience, descent.least_gain = _PATIENT if run.way is _fill else _HASTY
        walker.begin(run.number, run.start, run.max_depth, run.tries)
        run.way(walker, run)
        walker.wander(run.tries)
        sketch, tries = walker.best(), tries + walker.state.tries
        if sketch.is_fit:
            return Outcome(sketch, tries, done)
        nearest = sketch if sketch.cost < nearest.cost else nearest
    return Outcome(nearest, tries, len(runs))


def _fill(walker: Walker, run: Run) -> None:
    """Fit a regular pattern, which is best for a generic target."""
    walker.restart(1)


def _climb(walker: Walker, run: Run) -> None:
    """Grow from nothing, each time by the block that helps most."""
    walker.restart(1)
    _grow(walker, run)


def _cut(walker: Walker, run: Run) -> None:
    """Take from the best circuit the block that it misses least."""
    count = len(run.start.pieces) - 1
    walker.resize(max(count - run.size, 1), 0, max(min(count, run.tries // 8), 1))
    _grow(walker, run)


def _grow(walker: Walker, run: Run) -> None:
    sizes = [walker.current.length - 1]
    while sizes[-1] < run.size:
        sizes.append(min(sizes[-1] + 1 + sizes[-1] // 16, run.size))
    for before, after in itertools.pairwise(sizes):
        walker.resize(0, after - before, max(run.tries // (4 * len(sizes)), _FIRST_TRIES))


def runs_after(
    job: Job, best: Sketch | None, least: int, first: int, tries: float
) -> Iterator[Run]:
    """Those that follow if all fail, numbered from `first`, until `tries` are spent."""
    runs = _first_runs(job, least) if best is None else _later_runs(job, best, least, first)
    for number, run in enumerate(runs, first):
        if tries <= 0:
            return
        affordable = max(int(_LONGEST_RUN / microseconds(job, run._replace(tries=1))), 1)
        run = run._replace(number=number, tries=int(min(run.tries, affordable, tries)))
        tries -= run.tries
        yield run


def microseconds(job: Job, run: Run) -> float:
    return (
        run.tries * job.aim.microseconds(job.num_params(run.size)) * (4 if run.way is _fill else 1)
    )


def _first_runs(job: Job, least: int) -> Iterator[Run]:
    """A quick climb, for a simple target. Then ever longer patterns, for a generic one."""
    if not least:
        yield Run(_fill, 0, 0, 2, _pattern(job, 0, 0))
    size = min(max(job.floor, least), 6 * len(job.aim.radices), job.longest)
    yield Run(_climb, size, size, 1 + _FIRST_TRIES * size, _pattern(job, 0, 0))
    size = max(job.floor, least)
    for idle in itertools.count():
        size += 1 + size // 10
        if job.floor <= job.longest:
            size = min(size, job.longest)
            yield Run(_fill, size, size, 3 + idle, _pattern(job, size, size))
        if idle or job.floor > job.longest:
            cap = min(max(_some_size(job, idle), least), job.longest)
            yield Run(_climb, cap, cap, _tries(cap, idle), _pattern(job, 0, 0))


def _later_runs(job: Job, best: Sketch, least: int, first: int) -> Iterator[Run]:
    count, depth = len(best.pieces) - 1, job.depth(best.pieces)
    shorter = count - 1, depth if job.is_by_depth else count
    shallower = min((depth - 1) * job.width, job.longest if job.is_by_depth else count), depth - 1
    goals = [goal for goal in (shorter, shallower) if goal[0] >= least]
    if job.is_by_depth:
        goals.reverse()
    elif shallower[0] < count:
        goals = goals[:1]
    for idle in itertools.count():
        size, max_depth = goals[-1 if idle % _TIE_BREAK == _TIE_BREAK - 1 else 0]
        tries = _tries(size, idle)
        if size >= job.floor and idle % 5 in (0, 2):
            size = job.floor if idle % 5 == 0 else (job.floor + size + 1) // 2
            yield Run(_fill, size, max_depth, 4 + idle, _pattern(job, size, max_depth))
        elif idle % 5 != 4 if size >= job.floor else idle % (4 if count == job.floor else 2) == 0:
            yield Run(_cut, size, max_depth, tries, best)
        else:
            size = min(size, max(_some_size(job, first + idle), least))
            yield Run(_climb, size, max_depth, _tries(size, idle), _pattern(job, 0, 0))


def _tries(size: int, idle: int) -> int:
    """Mostly few, and now and then many: each doubling comes half as often."""
    turn = 1 + idle // 4
    return _TRIES_FOR_A_BLOCK * max(size, 1) * (turn & -turn)


def _some_size(job: Job, number: int) -> int:
    """Mostly small, since those runs are cheap."""
    share = 1 - (number * 0.6180339887498949) % 1
    return int(3 * len(job.aim.radices) / math.sqrt(share))


def _pattern(job: Job, size: int, max_depth: int) -> Sketch:
    """The strongest entangler of each edge in turn, in layers that can act at once."""
    pieces, waiting, busy = [0], list[int](), set[int]()
    while len(pieces) <= size:
        waiting = waiting or _strongest(job)
        free = [piece for piece in waiting if busy.isdisjoint(job.blocks[piece - 1].wires)]
        if not free:
            busy.clear()
            continue
        waiting.remove(free[0])
        pieces.append(free[0])
        busy.update(job.blocks[free[0] - 1].wires)
    while max_depth < size and job.depth(pieces) > max_depth:
        pieces.pop()
    return Sketch(pieces, np.zeros(sum([job.sizes[piece] for piece in pieces])).tolist())


def _strongest(job: Job) -> list[int]:
    by_edge: dict[frozenset[int], int] = {}
    for piece, block in sorted(enumerate(job.blocks, 1), key=lambda pair: -pair[1].gain):
        by_edge.setdefault(frozenset(block.wires), piece)
    return list(by_edge.values())
