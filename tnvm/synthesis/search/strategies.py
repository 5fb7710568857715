"""The ways in which one run looks for a circuit that is better than the best so far."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tnvm.fit.editing import Ansatz
from tnvm.synthesis.job import Job
from tnvm.synthesis.search.moves import HASTY, PATIENT, Walker

NOTHING = Ansatz([], [])
_STEP_TRIES = 4  # for each size of a climb
_SOFT_MISSES, _MISSES = 2, 3  # the cuts in a row that may fail, in a dive
_HARDEST = 4  # the most entanglers for one soft gate


class Attempt(NamedTuple):
    way: Callable[[Walker, "Attempt"], Ansatz]
    size: int  # the most entanglers of what it looks for
    max_depth: int
    tries: int
    start: Ansatz = NOTHING
    reach: int = 0  # the size that a dive may grow to
    number: int = 0

    def is_met_by(self, job: Job, ansatz: Ansatz) -> bool:
        is_short = ansatz.is_fit and count(ansatz) <= self.size
        return is_short and job.depth(ansatz.pieces) <= self.max_depth


class Outcome(NamedTuple):
    ansatz: Ansatz  # the fit, or else the nearest miss
    tries: int
    runs: int


def count(ansatz: Ansatz) -> int:
    """Its entanglers."""
    return len(ansatz.pieces) - 1


def carry_out(walker: Walker, runs: Sequence[Attempt]) -> Outcome:
    """Make runs in turn, until one finds what it looks for."""
    nearest, tries = NOTHING, 0
    for done, run in enumerate(runs, 1):
        walker.begin(run.number, run.tries, *(PATIENT if run.way is fill else HASTY))
        while walker.has_tries:
            ansatz = run.way(walker, run)
            if run.is_met_by(walker.job, ansatz):
                return Outcome(ansatz, tries + walker.tries, done)
            nearest = ansatz if ansatz.cost < nearest.cost and not ansatz.is_fit else nearest
        tries += walker.tries
    return Outcome(nearest, tries, len(runs))


def fill(walker: Walker, run: Attempt) -> Ansatz:
    """Fit a regular pattern, which is best for a generic target."""
    walker.stand(run.start, walker.job.real, run.max_depth)
    walker.restart(1)
    walker.wander(run.tries)
    return walker.best()


def climb(walker: Walker, run: Attempt) -> Ansatz:
    """Grow from nothing, each time by the block that helps most."""
    walker.stand(walker.job.opening, walker.job.real, run.max_depth)
    walker.restart(1)
    return _regrown(walker, run)


def flatten(walker: Walker, run: Attempt) -> Ansatz:
    """Take blocks from the best circuit until it is shallow enough, and add others."""
    walker.stand(run.start, walker.job.real, run.max_depth)
    walker.resize(max(count(run.start) - run.size, 1), 0, max(min(run.size, run.tries // 8), 1))
    return _regrown(walker, run)


def cut(walker: Walker, run: Attempt) -> Ansatz:
    """Take from the best circuit the block that it misses least."""
    is_done = functools.partial(run.is_met_by, walker.job)
    return _whittled(walker, run.start, walker.job.real, is_done, run.tries, run.max_depth)


def dive(walker: Walker, run: Attempt) -> Ansatz:
    """Grow until the target fits, even past the best count, and cut from there."""
    is_done = functools.partial(run.is_met_by, walker.job)
    grown = _grown(walker, run, walker.job.real, run.tries)
    return _whittled(walker, grown, walker.job.real, is_done, _MISSES)


def soft_dive(walker: Walker, run: Attempt) -> Ansatz:
    """A dive in soft gates, which real ones then replace."""
    return _softly(walker, run, walker.job.real, functools.partial(run.is_met_by, walker.job))


def mirrored_dive(walker: Walker, run: Attempt) -> Ansatz:
    """A soft dive in mirrors, for one guess at the order in which real gates leave the wires."""
    job = walker.job
    order = job.orders[int((len(job.orders) + 1) ** walker.draw() ** 3) - 1]  # mostly the first

    def is_done(ansatz: Ansatz) -> bool:
        return run.is_met_by(job, ansatz) and _unmirrored(job, ansatz)[1] == order

    with walker.aimed_at(job.aim.reordered(order)):
        ansatz = _softly(walker, run, job.mirrored, is_done)
    return _unmirrored(job, ansatz)[0] if is_done(ansatz) else NOTHING


def _softly(walker: Walker, run: Attempt, hard: range, is_done: Callable[[Ansatz], bool]) -> Ansatz:
    soft = walker.job.soft
    grown = _grown(walker, run, soft, run.tries // 2)
    ansatz = _whittled(walker, grown, soft, lambda _: False, _SOFT_MISSES)
    if not ansatz.is_fit:
        return NOTHING
    return _whittled(walker, _hardened(walker, ansatz, hard), hard, is_done, _MISSES)


def _sizes(first: int, last: int) -> list[int]:
    sizes = [first]
    while sizes[-1] < last:
        sizes.append(min(sizes[-1] + 1 + sizes[-1] // 16, last))
    return sizes


def _regrown(walker: Walker, run: Attempt) -> Ansatz:
    sizes = _sizes(walker.size, run.size)
    for before, after in itertools.pairwise(sizes):
        walker.resize(0, after - before, max(run.tries // (4 * len(sizes)), _STEP_TRIES))
    walker.wander(run.tries)
    return walker.best()


def _grown(walker: Walker, run: Attempt, menu: range, wandering: int) -> Ansatz:
    walker.stand(walker.job.opening, menu)
    walker.restart(1)
    for before, after in itertools.pairwise(_sizes(0, run.reach)):
        walker.resize(0, after - before, _STEP_TRIES)
        walker.wander(_STEP_TRIES)
    walker.wander(wandering)
    return walker.best()


def _whittled(
    walker: Walker,
    ansatz: Ansatz,
    menu: range,
    is_done: Callable[[Ansatz], bool],
    patience: int,
    max_depth: int | None = None,
) -> Ansatz:
    """Cut a fit again and again. After a miss, step aside to another of the same size."""
    misses = 0
    while ansatz.is_fit and misses < patience and walker.has_tries and not is_done(ansatz):
        if not (size := count(ansatz)):
            break
        walker.stand(ansatz, menu, max_depth)
        walker.resize(1, 0, (size + 1) // 2)
        walker.wander(2 * size)
        misses = 0 if walker.is_fit else misses + 1
        walker.resize(0, 1, size)
        walker.wander(4 * size)
        ansatz = walker.best() if walker.is_fit else ansatz
    return ansatz


def _hardened(walker: Walker, ansatz: Ansatz, hard: range) -> Ansatz:
    """Each soft gate gives way to as few hard ones as still fit."""
    blocks = walker.job.all_blocks
    for position in range(count(ansatz), 0, -1):
        edge = set(blocks[ansatz.pieces[position] - 1].wires)
        menu = [piece for piece in hard if set(blocks[piece - 1].wires) == edge]
        for added in range(1, _HARDEST + 1):
            walker.stand(ansatz, menu)
            walker.replace(position, added, _STEP_TRIES * added)
            if walker.is_fit:
                break
        else:
            return NOTHING
        ansatz = walker.best()
    return ansatz


def _unmirrored(job: Job, ansatz: Ansatz) -> tuple[Ansatz, tuple[int, ...]]:
    """The same circuit in real gates, and the wire on which it leaves each of the mirrors'."""
    order, pieces = list(range(len(job.aim.radices))), [0]
    angles, span = iter(ansatz.x), job.general[0].num_params
    x = [*itertools.islice(angles, job.sizes[0])]
    for piece in ansatz.pieces[1:]:
        gate, (a, b) = job.blocks[job.mirrored.index(piece)]
        pieces.append(job.real[job.blocks.index((gate, (order[a], order[b])))])
        order[a], order[b] = order[b], order[a]
        first, second = [*itertools.islice(angles, span)], [*itertools.islice(angles, span)]
        x += second + first
    return ansatz._replace(pieces=pieces, x=x), tuple(order)
