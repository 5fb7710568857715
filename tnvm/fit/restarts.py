"""Restarts, in compiled code: where each start begins, and what is kept of its end.

Most starts redraw only a window of neighbouring parameters of an anchor, a good point that
earlier starts have found. Start i sees the anchor as it was after start i - lag(i), so that
several can run at once and still give the result of a serial search.
"""

import math

import numpy as np

from tnvm.fit.descent import DESCENT, copy
from tnvm.vm.denormals import flush_denormals, restore_mode
from tnvm.vm.jit import entry, inlined
from tnvm.vm.numbers import absolute, least
from tnvm.vm.pointers import DOUBLE, DOUBLES, INT, INTS, Pointer, Struct, StructType, call, shift
from tnvm.vm.words import CODE

MAX_LAG = 32
RING = 2 * MAX_LAG
_NUDGE = 1e-3
_NARROWEST, _WIDEST = 15, 33  # windows, in parameters
_TOLERATED = 1.3  # an end this much worse than the anchor replaces it, so the search can wander
_FIRST_FRESH = 6  # starts; easy problems are solved sooner without an anchor
_PATIENCE = 100  # fruitless starts, after which a new run begins

SEARCH = StructType(
    "Search",
    code=CODE,
    seed=INT,
    has_x0=INT,  # if so, `best` holds it until the first start has ended
    best=DOUBLES,
    best_cost=DOUBLE,
    best_start=INT,
    ends=DOUBLES,  # rings over recent starts: where each ended,
    end_costs=DOUBLES,
    was_fresh=INTS,  # whether it drew all its parameters,
    anchors=DOUBLES,  # the anchor after it,
    anchor_costs=DOUBLES,
    records=DOUBLES,  # the least cost of its run so far,
    fruitless=INTS,  # and how many starts in a row had not lowered that
)

ATTEMPT, SETTLE, BOTH, POLISH = 1, 2, 3, 4


def lag(start: int) -> int:
    return min(2 + start // 8, MAX_LAG)


@inlined
def _lag(start: int) -> int:
    return least(2 + start // 8, MAX_LAG)


@entry(INT, SEARCH, DESCENT, INT, INT, INT, INT, for_python=True)
def advance(
    search: Struct, descent: Struct, action: int, start: int, stop: int, budget: int
) -> int:
    """Take starts until one succeeds or `budget` words of the log are used; returns that count.

    The log, at `descent.costs`, gets each descent's number of costs and then those costs.
    """
    log, used, count = descent.costs, 0, search.code.num_params
    for number in range(start, stop):
        slot = number % RING
        end = shift(search.ends, slot * count)
        if action != SETTLE:
            if action == POLISH or (number == 0 and search.has_x0):
                copy(end, search.best, count)
                descent.to_beat = 0.0
            else:
                descent.to_beat = 2 * _draw(search, number, end)
            descent.x, descent.costs = end, shift(log, used + 1)
            _descend(descent)
            if not descent.cost >= 0:  # roots and logarithms are more often defined above zero
                for k in range(count):
                    end[k] = absolute(end[k])
                _descend(descent)
            if descent.steps == 0 and descent.cost > 1 - 1e-9:  # the cost has no slope at 1
                for k in range(count):
                    end[k] += _NUDGE * _uniform(search.seed, number, k)
                _descend(descent)
            search.end_costs[slot] = descent.cost if descent.cost >= 0 else math.inf
            log[used] = descent.steps + 1
            descent.costs, used = log, used + descent.steps + 2
        if action != ATTEMPT:
            _settle(search, number, action == POLISH)
            if search.best_cost <= descent.tol or used >= budget:
                break
    return used


@inlined
def _descend(descent: Struct) -> None:
    descent.cost, descent.steps = math.inf, -1
    mode = flush_denormals()  # near a sparse target, float32 products of zeros underflow
    call(descent.descend, descent)
    restore_mode(mode)


@inlined
def _uniform(seed: int, number: int, draw: int) -> float:
    """SplitMix64's output function on a counter, so that each start has a stream of its own."""
    state = np.uint64(seed)
    for counter in (number, draw):
        state += np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return (state >> np.uint64(11)) / 2.0**53


@inlined
def _draw(search: Struct, number: int, x: Pointer) -> float:
    """Choose where a start begins, and return the cost of the anchor that it builds on, or 0."""
    count, seen = search.code.num_params, number - _lag(number)
    is_fresh = (
        number < _FIRST_FRESH or count <= _NARROWEST or search.fruitless[seen % RING] >= _PATIENCE
    )
    search.was_fresh[number % RING] = is_fresh
    first, last = 0, count
    if not is_fresh:
        copy(x, shift(search.anchors, seen % RING * count), count)
        width = _NARROWEST + (_WIDEST - _NARROWEST) * _uniform(search.seed, number, count)
        # A window may overhang the ends a little, or they would seldom be redrawn.
        start = (count - 0.8 * width) * _uniform(search.seed, number, count + 1) - 0.1 * width
        first, last = -least(-int(start), 0), least(int(start + width), count)
    for k in range(first, last):
        x[search.code.order[k]] = math.pi * (2 * _uniform(search.seed, number, k) - 1)
    return 0.0 if is_fresh else search.anchor_costs[seen % RING]


@inlined
def _settle(search: Struct, number: int, is_polish: bool) -> None:
    count, slot, before = search.code.num_params, number % RING, (number - 1) % RING
    end, cost = shift(search.ends, slot * count), search.end_costs[slot]
    if cost < search.best_cost or number == 0:
        copy(search.best, end, count)
        search.best_cost = cost
        search.best_start = search.best_start if is_polish else number
    anchor, held = shift(search.anchors, before * count), search.anchor_costs[before]
    record = search.records[before]
    if number == 0 or (search.was_fresh[slot] and search.fruitless[before] >= _PATIENCE):
        anchor, held, record = end, math.inf, math.inf
    search.fruitless[slot] = 0 if cost < 0.97 * record else search.fruitless[before] + 1
    search.records[slot] = cost if cost < record else record
    if cost < _TOLERATED * held:
        anchor, held = end, cost
    copy(shift(search.anchors, slot * count), anchor, count)
    search.anchor_costs[slot] = held
