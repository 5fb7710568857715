"""The schedule of a search: a series of attempts, in which each strategy has a share of the time.

The series follows from the best circuit alone, and an attempt that fails spends all its tries. So
attempts can be made ahead of their turn, on any worker, and the result is still that of one thread.
"""

import bisect
import heapq
import itertools
from collections.abc import Iterable, Iterator

from tnvm.fit.editing import Ansatz
from tnvm.synthesis.job import Job
from tnvm.synthesis.search import strategies
from tnvm.synthesis.search.strategies import Attempt

Stream = tuple[float, Iterable[Attempt]]  # a share of the time, and the attempts that take it

_LONGEST_ATTEMPT, _FIRST_ATTEMPT = 4_000_000, 500_000  # microseconds
# The tries for each block of an attempt.
_QUICK_TRIES, _FIRST_TRIES, _TRIES = 5, 10, 16
_RELAXED_TRIES, _PRUNING_TRIES, _LONG_TRIES = 40, 70, 250
_FEW_STRUCTURES, _SHORT_TRIES = 256, 400  # of one size, and the most tries that they get at a time
_SHORT_SHARE, _SHORT_ROUNDS = 3, 6  # over that of all other streams; the attempts at each size
_LOW_BOUND = 16  # up to this counting bound, growing to just below it finds any shorter circuit
_DEEPEST = 0.7  # of that bound: longer circuits come near anything, so their costs tell little
_SLOWDOWN = 16  # how much longer a template's descent takes
_RELAXED, _MIRRORED = strategies.grow_and_prune_relaxed, strategies.grow_and_prune_mirrored


def attempts_after(
    job: Job, best: Ansatz | None, least: int, first: int, tries: float
) -> Iterator[Attempt]:
    """Yield the attempts to improve on `best`, numbered from `first`, until `tries` are spent.

    `least` is the lower bound on the entanglers. After a success, the caller asks for a new series.
    """
    attempts = _first_attempts(job, least) if best is None else _later_attempts(job, best, least)
    for number, attempt in enumerate(attempts, first):
        if tries <= 0:
            return
        attempt = attempt._replace(number=number, tries=int(min(attempt.tries, tries)))
        tries -= attempt.tries
        yield attempt


def microseconds(job: Job, attempt: Attempt) -> float:
    """An estimate of the time that an attempt takes if it fails."""
    size = attempt.peak or attempt.size
    if attempt.strategy in (_RELAXED, _MIRRORED):  # most of its tries are at smaller sizes
        size = 2 * size // 3
    each = job.target.microseconds(job.num_params(size))
    return attempt.tries * each * (_SLOWDOWN if attempt.strategy is strategies.fit_template else 1)


def _first_attempts(job: Job, least: int) -> Iterator[Attempt]:
    """Before any fit: a quick attempt for a simple target, then longer ones and templates."""
    if not least:
        yield Attempt(strategies.fit_template, 0, 0, 2, job.empty_ansatz)
    quick = Attempt(strategies.grow_and_prune, job.longest, job.longest, _FIRST_TRIES)
    peak = max(min(job.counting_bound, 5 * len(job.target.radices)), least)
    yield _with_peak(job, quick, peak, _FIRST_ATTEMPT)
    yield from _for_structure(job, job.longest, job.longest)
    if job.counting_bound > _LOW_BOUND and not job.looks_random:  # it may fit well below that bound
        yield _with_peak(job, quick, int(_DEEPEST * job.counting_bound), 2 * _FIRST_ATTEMPT)
    streams = _pruning_streams(job, job.longest, job.longest, least, job.longest)
    if job.counting_bound <= job.longest:
        streams.append(
            (_template_share(job), _longer_templates(job, max(job.counting_bound, least)))
        )
    yield from _interleaved(job, streams)


def _later_attempts(job: Job, best: Ansatz, least: int) -> Iterator[Attempt]:
    """After a fit: attempts at fewer entanglers, and at less depth."""
    count, depth, bound = strategies.count(best), job.depth(best.pieces), job.counting_bound
    shorter = count - 1, depth if job.is_by_depth else count
    shallower = min((depth - 1) * job.width, job.longest if job.is_by_depth else count), depth - 1
    goals = [shallower, shorter] if job.is_by_depth else [shorter, shallower]
    if not job.is_by_depth and shallower[0] < count:
        goals.pop()
    goals = [goal for goal in goals if goal[0] >= least]
    is_generic, streams = count >= bound, list[Stream]()  # then the best says little
    for share, (size, max_depth) in zip((1, 0.1), goals, strict=False):
        strategy = strategies.prune if max_depth >= depth else strategies.reduce_depth
        attempt = Attempt(strategy, size, max_depth, _TRIES * max(size, 1), best)
        streams.append((share / 2 if is_generic else share, _with_doubling(attempt)))
        sizes, weight = {size}, share
        if is_generic and bound <= _LOW_BOUND:
            sizes, weight = {size, size - 1}, 6 * share
        elif is_generic:
            sizes = {size, size * 2 // 3}
        elif job.has_rigid_entanglers:
            sizes = {size, size - 1}
        for goal_size in sorted({max(each, least) for each in sizes}):
            growth = attempt._replace(strategy=strategies.grow, size=goal_size)
            streams.append((weight / len(sizes), _with_doubling(growth)))
        if size >= bound:
            streams.append((share * _template_share(job), _shorter_templates(job, size, max_depth)))
    deepest = round(_DEEPEST * bound)
    if bound <= _LOW_BOUND and least <= deepest <= goals[0][0] + 1:
        size = min(deepest, goals[0][0])
        long_growth = Attempt(strategies.grow, size, goals[0][1], _LONG_TRIES * size)
        streams.append((8 if is_generic else 2, itertools.repeat(long_growth)))
    lowest = least if is_generic else 3 * count // 4
    if not is_generic and shorter in goals:  # a new best is often one removal from a better
        yield Attempt(strategies.prune, *shorter, _QUICK_TRIES * count, best)
    if is_generic:
        yield from _for_structure(job, *goals[0])
    streams += _pruning_streams(job, *goals[0], lowest, 2 * count)
    share = _SHORT_SHARE * sum([share for share, _ in streams])
    streams.append((share, short_attempts(job, least, *goals[0])))
    yield from _interleaved(job, streams)


def short_attempts(job: Job, least: int, most: int, max_depth: int) -> Iterator[Attempt]:
    """Each size below `most` that has few structures, in turn: iterative deepening, repeated.

    Rigid entanglers need it, since a circuit of four is seldom within reach of any circuit of five.
    """
    if job.has_rigid_entanglers and job.counting_bound <= _LOW_BOUND:
        edges, below = len({frozenset(b.wires) for b in job.blocks}), min(most, job.counting_bound)
        sizes = [size for size in range(max(least, 1), below) if edges**size <= _FEW_STRUCTURES]
        for size in _SHORT_ROUNDS * sizes:
            tries = min(4 * edges**size, _SHORT_TRIES) + _TRIES * size
            yield Attempt(strategies.explore, size, max_depth, tries)


def _for_structure(job: Job, size: int, max_depth: int) -> Iterator[Attempt]:
    """One relaxed attempt, if the target may need far fewer entanglers than a generic one."""
    if (
        job.relaxed
        and not job.mirrored
        and job.counting_bound > _LOW_BOUND
        and not job.looks_random
    ):
        attempt = Attempt(_RELAXED, size, max_depth, _RELAXED_TRIES)
        yield _with_peak(job, attempt, 5 * len(job.target.radices), 2 * _FIRST_ATTEMPT)


def _interleaved(job: Job, streams: list[Stream]) -> Iterator[Attempt]:
    """The attempts in the order in which they would be half done, if all streams ran at once."""

    def timed(share: float, attempts: Iterable[Attempt]) -> Iterator[tuple[float, Attempt]]:
        end = 0.0
        for attempt in attempts:
            affordable = int(_LONGEST_ATTEMPT / microseconds(job, attempt._replace(tries=1)))
            attempt = attempt._replace(tries=max(min(attempt.tries, affordable), 1))
            half = microseconds(job, attempt) / share / 2
            yield end + half, attempt
            end += 2 * half

    merged = heapq.merge(*itertools.starmap(timed, streams), key=lambda pair: pair[0])
    return (attempt for _, attempt in merged)


def _with_doubling(attempt: Attempt) -> Iterator[Attempt]:
    """Repeat an attempt for ever. Each doubling of its tries comes half as often."""
    for turn in itertools.count(2):
        yield attempt._replace(tries=attempt.tries * ((half := turn // 2) & -half))


def _pruning_streams(
    job: Job, size: int, max_depth: int, lowest: int, highest: int
) -> list[Stream]:
    """Streams that share their time among several peak sizes, since the true count is unknown."""
    kinds = [(1.0, Attempt(strategies.grow_and_prune, size, max_depth, _PRUNING_TRIES))]
    if job.relaxed:
        strategy, share = (_MIRRORED, 1.0) if job.mirrored else (_RELAXED, 3.0)
        kinds.append((share, Attempt(strategy, size, max_depth, _RELAXED_TRIES)))
    if job.relaxed or size < job.longest:  # else there is no best, and entanglers may be weak
        highest = min(highest, int(_DEEPEST * job.counting_bound))
    whole, streams = 0.5 if job.counting_bound <= _LOW_BOUND else 2.5, list[Stream]()
    for share, kind in kinds:
        share *= whole / sum([weight for weight, _ in kinds])
        attempts = [_with_peak(job, kind, highest, _LONGEST_ATTEMPT)]
        while (peak := attempts[-1].peak * 2 // 3) >= max(lowest, 2 * len(job.target.radices)):
            attempts.append(_with_peak(job, kind, peak, _LONGEST_ATTEMPT))
        streams += [(share / len(attempts), _with_doubling(attempt)) for attempt in attempts]
    return streams


def _with_peak(job: Job, attempt: Attempt, most: int, time: float) -> Attempt:
    """The attempt with the highest peak that fits in `time` microseconds, and tries per block."""

    def up_to(peak: int) -> Attempt:
        return attempt._replace(peak=peak, tries=attempt.tries * peak)

    peaks = range(2, min(most, job.longest) + 1)
    return up_to(1 + bisect.bisect(peaks, time, key=lambda k: microseconds(job, up_to(k))))


def _template_share(job: Job) -> float:
    return 16 if job.counting_bound <= _LOW_BOUND or job.looks_random else 1


def _longer_templates(job: Job, size: int) -> Iterator[Attempt]:
    for tries in itertools.count(3):
        size = min(size + 1 + size // 10, job.longest)
        yield Attempt(strategies.fit_template, size, size, tries, layered_template(job, size, size))


def _shorter_templates(job: Job, most: int, max_depth: int) -> Iterator[Attempt]:
    spare = most - job.counting_bound
    sizes = 3 * [job.counting_bound + spare // 8, job.counting_bound + (spare + 1) // 2]
    for tries, size in enumerate(sizes, 3):
        yield Attempt(
            strategies.fit_template, size, max_depth, tries, layered_template(job, size, max_depth)
        )


def layered_template(job: Job, size: int, max_depth: int) -> Ansatz:
    """A layered template: each edge's strongest entangler in turn, in layers that act at once."""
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
    return Ansatz(pieces, [0.0] * sum([job.sizes[piece] for piece in pieces]))


def _strongest(job: Job) -> list[int]:
    by_edge: dict[frozenset[int], int] = {}
    for piece, block in sorted(enumerate(job.blocks, 1), key=lambda pair: -pair[1].gain):
        by_edge.setdefault(frozenset(block.wires), piece)
    return list(by_edge.values())
