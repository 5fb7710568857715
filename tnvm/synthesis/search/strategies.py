"""The strategies by which one attempt looks for a circuit that is better than the best so far.

Growing is bottom-up synthesis, as in QSearch; pruning deletes a gate and instantiates again.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tnvm.fit.editing import Ansatz
from tnvm.synthesis.job import Job
from tnvm.synthesis.search.moves import QUICK_STALL, SLOW_STALL, Walker

NOTHING = Ansatz([], [])
_STEP_TRIES = 4  # for each size, while an ansatz grows
_RELAXED_MISSES, _MISSES = 2, 3  # the removals in a row that may fail, while pruning
_EXPLORING_HEAT, _EXPLORING_STALL = 2.2, (1, 0.015)
_MOST_NATIVE = 4  # the most entanglers for one relaxed gate


class Attempt(NamedTuple):
    """One strategy with a goal and a number of tries: the unit of work for the workers."""

    strategy: Callable[[Walker, "Attempt"], Ansatz]
    size: int  # the most entanglers of what it looks for
    max_depth: int
    tries: int
    start: Ansatz = NOTHING
    peak: int = 0  # the size that it may grow to before it prunes
    number: int = 0

    def is_met_by(self, job: Job, ansatz: Ansatz) -> bool:
        is_short = ansatz.is_fit and count(ansatz) <= self.size
        return is_short and job.depth(ansatz.pieces) <= self.max_depth


class AttemptResult(NamedTuple):
    ansatz: Ansatz  # the fit, or else the nearest miss
    tries: int
    attempts: int


def count(ansatz: Ansatz) -> int:
    """The number of entanglers."""
    return len(ansatz.pieces) - 1


def run_attempts(walker: Walker, attempts: Sequence[Attempt]) -> AttemptResult:
    """Make attempts in turn, until one meets its goal."""
    nearest, tries = NOTHING, 0
    for done, attempt in enumerate(attempts, 1):
        walker.begin(attempt.number, attempt.tries, *_STALLS.get(attempt.strategy, QUICK_STALL))
        while walker.has_tries:
            ansatz = attempt.strategy(walker, attempt)
            if attempt.is_met_by(walker.job, ansatz):
                return AttemptResult(ansatz, tries + walker.tries, done)
            nearest = ansatz if ansatz.cost < nearest.cost and not ansatz.is_fit else nearest
        tries += walker.tries
    return AttemptResult(nearest, tries, len(attempts))


def fit_template(walker: Walker, attempt: Attempt) -> Ansatz:
    """Fit a layered template, which is best for a generic target."""
    walker.reset(attempt.start, walker.job.native, attempt.max_depth)
    walker.restart(1)
    walker.metropolis(attempt.tries)
    return walker.best()


def grow(walker: Walker, attempt: Attempt) -> Ansatz:
    """Grow from nothing, each time by the block that helps most."""
    walker.reset(walker.job.empty_ansatz, walker.job.native, attempt.max_depth)
    walker.restart(1)
    return _regrown(walker, attempt)


def explore(walker: Walker, attempt: Attempt) -> Ansatz:
    """`grow`, at a higher temperature: among few structures, the nearest misses mislead."""
    walker.reset(walker.job.empty_ansatz, walker.job.native, attempt.max_depth)
    walker.restart(1)
    return _regrown(walker, attempt, _EXPLORING_HEAT)


def reduce_depth(walker: Walker, attempt: Attempt) -> Ansatz:
    """Take blocks from the best circuit until it is shallow enough, and add others."""
    walker.reset(attempt.start, walker.job.native, attempt.max_depth)
    removed = max(count(attempt.start) - attempt.size, 1)
    walker.resize(removed, 0, max(min(attempt.size, attempt.tries // 8), 1))
    return _regrown(walker, attempt)


def prune(walker: Walker, attempt: Attempt) -> Ansatz:
    """Remove from the best circuit the block that it misses least."""
    is_done = functools.partial(attempt.is_met_by, walker.job)
    return _pruned(
        walker, attempt.start, walker.job.native, is_done, attempt.tries, attempt.max_depth
    )


def grow_and_prune(walker: Walker, attempt: Attempt) -> Ansatz:
    """Grow until the target fits, even past the best count, and prune from there."""
    is_done = functools.partial(attempt.is_met_by, walker.job)
    grown = _grown(walker, attempt, walker.job.native, attempt.tries)
    return _pruned(walker, grown, walker.job.native, is_done, _MISSES)


def grow_and_prune_relaxed(walker: Walker, attempt: Attempt) -> Ansatz:
    """Grow and prune in relaxed gates, and then replace them by native ones."""
    is_done = functools.partial(attempt.is_met_by, walker.job)
    return _via_relaxed(walker, attempt, walker.job.native, is_done)


def grow_and_prune_mirrored(walker: Walker, attempt: Attempt) -> Ansatz:
    """The same in mirror gates, for one guess at the permutation that native gates leave."""
    job = walker.job
    order = job.orders[int((len(job.orders) + 1) ** walker.draw() ** 3) - 1]  # mostly the first

    def is_done(ansatz: Ansatz) -> bool:
        return attempt.is_met_by(job, ansatz) and _unmirrored(job, ansatz)[1] == order

    with walker.with_target(job.target.reordered(order)):
        ansatz = _via_relaxed(walker, attempt, job.mirrored, is_done)
    return _unmirrored(job, ansatz)[0] if is_done(ansatz) else NOTHING


_STALLS: dict[Callable[..., Ansatz], tuple[int, float]] = {
    fit_template: SLOW_STALL,
    explore: _EXPLORING_STALL,
}


def _via_relaxed(
    walker: Walker, attempt: Attempt, native: range, is_done: Callable[[Ansatz], bool]
) -> Ansatz:
    relaxed = walker.job.relaxed
    grown = _grown(walker, attempt, relaxed, attempt.tries // 2)
    ansatz = _pruned(walker, grown, relaxed, lambda _: False, _RELAXED_MISSES)
    if not ansatz.is_fit:
        return NOTHING
    return _pruned(walker, _in_native_gates(walker, ansatz, native), native, is_done, _MISSES)


def _sizes(first: int, last: int) -> list[int]:
    sizes = [first]
    while sizes[-1] < last:
        sizes.append(min(sizes[-1] + 1 + sizes[-1] // 16, last))
    return sizes


def _regrown(walker: Walker, attempt: Attempt, heat: float = 1.0) -> Ansatz:
    sizes = _sizes(walker.size, attempt.size)
    for before, after in itertools.pairwise(sizes):
        walker.resize(0, after - before, max(attempt.tries // (4 * len(sizes)), _STEP_TRIES))
    walker.metropolis(attempt.tries, heat)
    return walker.best()


def _grown(walker: Walker, attempt: Attempt, menu: range, moves: int) -> Ansatz:
    walker.reset(walker.job.empty_ansatz, menu)
    walker.restart(1)
    for before, after in itertools.pairwise(_sizes(0, attempt.peak)):
        walker.resize(0, after - before, _STEP_TRIES)
        walker.metropolis(_STEP_TRIES)
    walker.metropolis(moves)
    return walker.best()


def _pruned(
    walker: Walker,
    ansatz: Ansatz,
    menu: range,
    is_done: Callable[[Ansatz], bool],
    patience: int,
    max_depth: int | None = None,
) -> Ansatz:
    """Remove blocks while it still fits. After a miss, move to another fit of the same size."""
    misses = 0
    while ansatz.is_fit and misses < patience and walker.has_tries and not is_done(ansatz):
        if not (size := count(ansatz)):
            break
        walker.reset(ansatz, menu, max_depth)
        walker.resize(1, 0, (size + 1) // 2)
        walker.metropolis(2 * size)
        misses = 0 if walker.is_fit else misses + 1
        walker.resize(0, 1, size)
        walker.metropolis(4 * size)
        ansatz = walker.best() if walker.is_fit else ansatz
    return ansatz


def _in_native_gates(walker: Walker, ansatz: Ansatz, native: range) -> Ansatz:
    """The ansatz with each relaxed gate replaced by as few of the `native` pieces as still fit."""
    blocks = walker.job.all_blocks
    for position in range(count(ansatz), 0, -1):
        edge = set(blocks[ansatz.pieces[position] - 1].wires)
        menu = [piece for piece in native if set(blocks[piece - 1].wires) == edge]
        for added in range(1, _MOST_NATIVE + 1):
            walker.reset(ansatz, menu)
            walker.replace(position, added, _STEP_TRIES * added)
            if walker.is_fit:
                break
        else:
            return NOTHING
        ansatz = walker.best()
    return ansatz


def _unmirrored(job: Job, ansatz: Ansatz) -> tuple[Ansatz, tuple[int, ...]]:
    """The same circuit in native gates, and the permutation of the wires that they leave."""
    order, pieces = list(range(len(job.target.radices))), [0]
    angles, span = iter(ansatz.x), job.general[0].num_params
    x = [*itertools.islice(angles, job.sizes[0])]
    for piece in ansatz.pieces[1:]:
        gate, (a, b) = job.blocks[job.mirrored.index(piece)]
        pieces.append(job.native[job.blocks.index((gate, (order[a], order[b])))])
        order[a], order[b] = order[b], order[a]
        first, second = [*itertools.islice(angles, span)], [*itertools.islice(angles, span)]
        x += second + first
    return ansatz._replace(pieces=pieces, x=x), tuple(order)
