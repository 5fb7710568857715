"""A search is a series of runs, in which several ways each get their share of the time.

The series follows from the best circuit alone, and a run that fails spends all its tries. So runs
can be made ahead of their turn, on any worker, and the result is still that of one thread.
"""

import bisect
import heapq
import itertools
from collections.abc import Iterable, Iterator

from tnvm.fit.editing import Ansatz
from tnvm.synthesis.job import Job
from tnvm.synthesis.search import strategies as ways
from tnvm.synthesis.search.strategies import Attempt

Stream = tuple[float, Iterable[Attempt]]  # a share of the time, and the runs that take it

_LONGEST_RUN, _FIRST_RUN = 4_000_000, 500_000  # microseconds
# The tries for each block of a run.
_QUICK_TRIES, _FIRST_TRIES, _TRIES, _SOFT_TRIES, _DIVE_TRIES, _LONG_TRIES = 5, 10, 16, 40, 70, 250
_LOW_FLOOR = 16  # up to here, a climb to just below it can find any shorter circuit
_PATIENT = 16  # how much longer a descent of `fill` takes
_DEEPEST = 0.7  # of the floor: longer circuits come near anything, so their costs tell little


def runs_after(
    job: Job, best: Ansatz | None, least: int, first: int, tries: float
) -> Iterator[Attempt]:
    """Those that follow if all fail, numbered from `first`, until `tries` are spent."""
    runs = _first_runs(job, least) if best is None else _later_runs(job, best, least)
    for number, run in enumerate(runs, first):
        if tries <= 0:
            return
        run = run._replace(number=number, tries=int(min(run.tries, tries)))
        tries -= run.tries
        yield run


def microseconds(job: Job, run: Attempt) -> float:
    size = run.reach or run.size
    if run.way in (ways.soft_dive, ways.mirrored_dive):  # most of its tries are at smaller sizes
        size = 2 * size // 3
    each = job.aim.microseconds(job.num_params(size))
    return run.tries * each * (_PATIENT if run.way is ways.fill else 1)


def _first_runs(job: Job, least: int) -> Iterator[Attempt]:
    """A quick dive, for a simple target. Then others, and longer patterns for a generic one."""
    if not least:
        yield Attempt(ways.fill, 0, 0, 2, job.opening)
    quick = Attempt(ways.dive, job.longest, job.longest, _FIRST_TRIES)
    yield _with_reach(job, quick, max(min(job.floor, 5 * len(job.aim.radices)), least), _FIRST_RUN)
    yield from _for_structure(job, job.longest, job.longest)
    streams = _dives(job, job.longest, job.longest, least, job.longest)
    if job.floor <= job.longest:
        streams.append((_pattern_share(job), _longer_patterns(job, max(job.floor, least))))
    yield from _shared(job, streams)


def _later_runs(job: Job, best: Ansatz, least: int) -> Iterator[Attempt]:
    count, depth = ways.count(best), job.depth(best.pieces)
    shorter = count - 1, depth if job.is_by_depth else count
    shallower = min((depth - 1) * job.width, job.longest if job.is_by_depth else count), depth - 1
    goals = [shallower, shorter] if job.is_by_depth else [shorter, shallower]
    if not job.is_by_depth and shallower[0] < count:
        goals.pop()
    goals = [goal for goal in goals if goal[0] >= least]
    is_generic, streams = count >= job.floor, list[Stream]()  # then the best says little
    for share, (size, max_depth) in zip((1, 0.1), goals, strict=False):
        way = ways.cut if max_depth >= depth else ways.flatten
        run = Attempt(way, size, max_depth, _TRIES * max(size, 1), best)
        streams.append((share / 2 if is_generic else share, _again(run)))
        sizes, weight = {size}, share
        if is_generic and job.floor <= _LOW_FLOOR:
            sizes, weight = {size, size - 1}, 6 * share
        elif is_generic:
            sizes = {size, size * 2 // 3}
        for own in sorted({max(own, least) for own in sizes}):
            streams.append((weight / len(sizes), _again(run._replace(way=ways.climb, size=own))))
        if size >= job.floor:
            streams.append((share * _pattern_share(job), _shorter_patterns(job, size, max_depth)))
    deepest = round(_DEEPEST * job.floor)
    if job.floor <= _LOW_FLOOR and least <= deepest <= goals[0][0] + 1:
        size = min(deepest, goals[0][0])
        long_climb = Attempt(ways.climb, size, goals[0][1], _LONG_TRIES * size)
        streams.append((8 if is_generic else 2, itertools.repeat(long_climb)))
    lowest = least if is_generic else 3 * count // 4
    if not is_generic and shorter in goals:  # a new best is often one cut from a better
        yield Attempt(ways.cut, *shorter, _QUICK_TRIES * count, best)
    if is_generic:
        yield from _for_structure(job, *goals[0])
    yield from _shared(job, streams + _dives(job, *goals[0], lowest, 2 * count))


def _for_structure(job: Job, size: int, max_depth: int) -> Iterator[Attempt]:
    """Far below a high floor, one good dive gains more than any number of patterns."""
    if job.soft and not job.mirrored and job.floor > _LOW_FLOOR and not job.looks_random:
        dive = Attempt(ways.soft_dive, size, max_depth, _SOFT_TRIES)
        yield _with_reach(job, dive, 5 * len(job.aim.radices), 2 * _FIRST_RUN)


def _shared(job: Job, streams: list[Stream]) -> Iterator[Attempt]:
    """In the order in which they would be half done, if all streams ran at once."""

    def timed(share: float, runs: Iterable[Attempt]) -> Iterator[tuple[float, Attempt]]:
        end = 0.0
        for run in runs:
            affordable = int(_LONGEST_RUN / microseconds(job, run._replace(tries=1)))
            run = run._replace(tries=max(min(run.tries, affordable), 1))
            half = microseconds(job, run) / share / 2
            yield end + half, run
            end += 2 * half

    merged = heapq.merge(*itertools.starmap(timed, streams), key=lambda pair: pair[0])
    return (run for _, run in merged)


def _again(run: Attempt) -> Iterator[Attempt]:
    """Mostly short, and now and then long: each doubling comes half as often."""
    for turn in itertools.count(2):
        yield run._replace(tries=run.tries * ((half := turn // 2) & -half))


def _dives(job: Job, size: int, max_depth: int, lowest: int, highest: int) -> list[Stream]:
    """The true count is not known, so they share their time among several reaches."""
    kinds = [(1.0, Attempt(ways.dive, size, max_depth, _DIVE_TRIES))]
    if job.soft:
        way, share = (ways.mirrored_dive, 1.0) if job.mirrored else (ways.soft_dive, 3.0)
        kinds.append((share, Attempt(way, size, max_depth, _SOFT_TRIES)))
    if job.soft or size < job.longest:  # else there is no best, and entanglers may be weak
        highest = min(highest, int(_DEEPEST * job.floor))
    whole, streams = 0.5 if job.floor <= _LOW_FLOOR else 2.5, list[Stream]()
    for share, kind in kinds:
        share *= whole / sum([own for own, _ in kinds])
        runs = [_with_reach(job, kind, highest, _LONGEST_RUN)]
        while (reach := runs[-1].reach * 2 // 3) >= max(lowest, 2 * len(job.aim.radices)):
            runs.append(_with_reach(job, kind, reach, _LONGEST_RUN))
        streams += [(share / len(runs), _again(run)) for run in runs]
    return streams


def _with_reach(job: Job, dive: Attempt, most: int, time: float) -> Attempt:
    """The furthest that fits in the time. The dive's tries are those for each block."""

    def reaching(reach: int) -> Attempt:
        return dive._replace(reach=reach, tries=dive.tries * reach)

    reaches = range(2, min(most, job.longest) + 1)
    return reaching(1 + bisect.bisect(reaches, time, key=lambda r: microseconds(job, reaching(r))))


def _pattern_share(job: Job) -> float:
    return 16 if job.floor <= _LOW_FLOOR or job.looks_random else 1


def _longer_patterns(job: Job, size: int) -> Iterator[Attempt]:
    for tries in itertools.count(3):
        size = min(size + 1 + size // 10, job.longest)
        yield Attempt(ways.fill, size, size, tries, pattern(job, size, size))


def _shorter_patterns(job: Job, most: int, max_depth: int) -> Iterator[Attempt]:
    spare = most - job.floor
    sizes = 3 * [job.floor + spare // 8, job.floor + (spare + 1) // 2]
    for tries, size in enumerate(sizes, 3):
        yield Attempt(ways.fill, size, max_depth, tries, pattern(job, size, max_depth))


def pattern(job: Job, size: int, max_depth: int) -> Ansatz:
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
    return Ansatz(pieces, [0.0] * sum([job.sizes[piece] for piece in pieces]))


def _strongest(job: Job) -> list[int]:
    by_edge: dict[frozenset[int], int] = {}
    for piece, block in sorted(enumerate(job.blocks, 1), key=lambda pair: -pair[1].gain):
        by_edge.setdefault(frozenset(block.wires), piece)
    return list(by_edge.values())
