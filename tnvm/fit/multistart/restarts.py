"""Restarts, in compiled code: where each start begins, and what is kept of its end.

This is iterated local search (basin hopping). Most starts redraw only a window of neighbouring
parameters of an anchor, a good point that earlier starts have found. A start sees the anchor as it
was some starts before, so that several can run at once and still give the serial result.

The first starts are made one by one. Where lanes serve, the later ones come in packs.
"""

import math

import numpy as np

from tnvm.fit.multistart.packs import PACK, PACKED, screen, take_over
from tnvm.fit.problem import OVERLAPS, confine, confined
from tnvm.fit.result import COST, COUNT, HEAD, ITERATIONS, PHASE, STARTS
from tnvm.fit.solvers.descent import DESCENT, begin, copy, descend
from tnvm.support.checks import Array
from tnvm.vm.denormals import flush_denormals, restore_mode
from tnvm.vm.jit import compiled, entry, inlined
from tnvm.vm.numbers import COMPLEX, absolute, least
from tnvm.vm.pointers import (
    DOUBLE,
    DOUBLES,
    INT,
    VOID,
    Pointer,
    Struct,
    StructType,
    address_of,
    call,
    cast,
    copy_record,
    shift,
)
from tnvm.vm.randomness import uniform
from tnvm.vm.words import CODE

NEAR = 1e-5  # the cost below which a descent that stalls goes on in double precision
SLICE_FLOPS = 400_000_000  # about 10 ms: how long compiled code may keep Python waiting
LONGEST_FLOPS = 10 * SLICE_FLOPS  # a descent that takes more is made again on a worker thread,
_FEWEST_STEPS = 4  # and all are, if a slice would have fewer steps than this
LOG_BUDGET = 4096  # costs that one compiled call may log before it returns
_QUICK_STARTS, _QUICK_FLOPS = 6, 5_000_000  # with steps this short, a new start is tried first
MOST_PACKED = 96  # parameters; the Jacobians of more would not fit the cache together
FIRST_PACKED = 64  # the start from which packs are used
_MAX_LAG = 32
_NUDGE = 1e-3
_NARROWEST, _WIDEST = 15, 33  # windows, in parameters
_ROOMY = 30  # with fewer parameters than this, windows shrink in proportion;
_FEW = 8  # and with this many, every start draws them all
_SMALL_EVERY, _FIRST_SMALL = 32, 8  # such starts lie near zero, as a Trotter step's solution does,
_SMALLEST, _SMALL = 0.01, 0.3  # within about these shares of the usual interval
_LENIENCE = 0.25  # with a start that is nearly as good as the anchor
_FIRST_THOROUGH, _THOROUGH = 32, 0.05  # and with any late one, where steps are cheap
_TOLERATED = 1.3  # an end this much worse than the anchor replaces it, so the search can wander
_FIRST_FRESH = 6  # starts; easy problems are solved sooner without an anchor
_PATIENCE = 100  # fruitless starts, after which the anchor is dropped
_RETURN = 6  # with few parameters, what a start counts for that only comes back to the anchor

START = StructType(
    "Start",
    end=DOUBLES,  # where it begins, and then where it ended
    end_cost=DOUBLE,  # or with a penalty its merit, as are all the costs below
    was_fresh=INT,  # whether it had no anchor, which frees the starts after it of the old one
    anchor=DOUBLES,  # after it
    anchor_cost=DOUBLE,
    record=DOUBLE,  # the least cost since an anchor was last dropped,
    fruitless=INT,  # and how many starts in a row had not lowered that
)
MULTISTART = StructType(
    "Multistart",
    advance=INT,  # the code of that entry
    code=CODE,
    seed=INT,
    has_x0=INT,  # if so, `best` holds it until the first start has ended
    has_packs=INT,
    has_spans=INT,
    spans=DOUBLES,  # how far from zero each parameter may be drawn, if not 2 pi
    enough=DOUBLE,  # the cost that ends the search
    near=DOUBLE,  # a start that ends between that and this is left for Python to refine,
    first_refined=INT,  # from this one on
    budget=INT,  # words of the log for each call on the caller's thread; 0 if workers must run
    committed=INT,  # starts
    best=DOUBLES,
    best_cost=DOUBLE,
    best_start=INT,
    ring=START,  # the recent ones
    ring_size=INT,
)

HAS_X0, HAS_SPANS, HAS_PENALTY, HAS_CALLBACK, HAS_THREADS = 1, 2, 4, 8, 16  # the flags of `reset`
ATTEMPT, COMMIT, BOTH = range(3)  # what `advance` does with each start
ALONE, FINISH = 3, 4  # an attempt that joins no pack; and both, for a descent that has begun


def ring_size(has_packs: bool) -> int:
    """How many starts are kept: those that may be running, and those that they look back to."""
    return 2 * _MAX_LAG * (1 + has_packs)


def new_multistart(code: Struct, best: Array, has_packs: bool) -> Struct:
    size = ring_size(has_packs)
    points, ring = np.empty((2, size, len(best))), START.array([{}] * size)
    rows = np.arange(2 * size).reshape(2, size)
    ring["end"], ring["anchor"] = address_of(points) + rows * best.nbytes
    shared = MULTISTART.new(
        advance=advance[COMPLEX].address,
        code=code,
        spans=np.empty(len(best)),
        best=best,
        ring=ring,
        ring_size=size,
    )
    shared.held["points"] = points
    return shared


def end_of(shared: Struct, number: int, count: int) -> tuple[Array, Array]:
    """Views of where a recent start ended, and of its cost there."""
    slot = number % shared.ring_size
    costs = shared.held["ring"]["end_cost"].view(float)
    return shared.held["points"][0, slot, :count], costs[slot:]


def last_seen(number: int, has_packs: bool) -> int:
    """The latest start whose outcome this one may build on."""
    if has_packs and number >= FIRST_PACKED:
        number -= number % PACKED
        return number - (number // 4 if number < 8 * _MAX_LAG else 2 * _MAX_LAG)
    return number - (2 + number // 8 if number < 8 * (_MAX_LAG - 2) else _MAX_LAG)


_last_seen = inlined(last_seen)


@entry(INT, MULTISTART, DESCENT, PACK, INT, INT, INT, INT, for_python=True)
def advance(
    shared: Struct, descent: Struct, pack: Struct, action: int, start: int, stop: int, budget: int
) -> int:
    """Take starts until one succeeds or `budget` words of the log are used; returns that count.

    The log, at `descent.costs`, gets each descent's number of costs and then those costs.
    """
    log, used, commits = descent.costs, 0, action != ATTEMPT and action != ALONE
    mode = flush_denormals()  # near a sparse target, float32 products of zeros underflow
    for number in range(start, stop):
        if action != COMMIT:
            descent.costs = shift(log, used + 1)
            if action <= BOTH and shared.has_packs and number >= FIRST_PACKED:
                call(pack.begin, shared, descent, pack, number, stop)
            elif action != FINISH:
                begin_start(shared, descent, number)
            if descent.stalled < descent.patience:
                _attempt(shared, descent, number)
            if descent.is_capped and descent.steps >= descent.max_steps:
                break
            _start(shared, number).end_cost = descent.cost if descent.cost >= 0 else math.inf
            log[used] = descent.steps + 1
            used += descent.steps + 2
            is_near = shared.enough < descent.cost <= shared.near
            if commits and is_near and number >= shared.first_refined:
                break
        if commits:
            _commit(shared, number)
            if shared.best_cost <= shared.enough or used >= budget:
                break
    restore_mode(mode)
    descent.costs = log
    return used


@inlined
def reset(
    shared: Struct, descent: Struct, seed: int, tol: float, starts: int, flops: int, flags: int
) -> None:
    """Get ready for a new search, whose steps take `flops`. It caps the descent's length."""
    shared.seed, shared.best_cost, shared.committed, shared.has_packs = seed, math.inf, 0, False
    shared.has_x0, shared.has_spans = flags & HAS_X0, flags & HAS_SPANS
    shared.enough = -1.0 if flags & HAS_PENALTY else tol
    shared.near = descent.tol if descent.tol > NEAR else NEAR
    is_quick = flops < _QUICK_FLOPS and shared.near == NEAR and not flags & (HAS_X0 | HAS_PENALTY)
    shared.first_refined = least(_QUICK_STARTS, starts >> 2) if is_quick else 0
    steps = SLICE_FLOPS // flops
    if flags & HAS_THREADS or steps < _FEWEST_STEPS:
        shared.budget = 0
    else:
        shared.budget = 1 if flags & HAS_CALLBACK else least(steps, LOG_BUDGET)
        if LONGEST_FLOPS // flops < descent.max_steps:
            descent.max_steps, descent.is_capped = LONGEST_FLOPS // flops, True


@inlined
def write_record(record: Pointer, shared: Struct, problem: Struct, log: Pointer, used: int) -> int:
    """A `Result`'s record, just after a success with one branch. Returns its length."""
    overlap, count = shift(cast(problem.measures, record), OVERLAPS), shared.code.num_params
    record[COST], record[PHASE] = shared.best_cost, -math.atan2(overlap[1], overlap[0])
    record[STARTS], record[ITERATIONS] = shared.committed, used - 2 * shared.committed
    record[COUNT] = count
    copy(shift(record, HEAD), shared.best, count)
    copy(shift(record, HEAD + count), log, used)
    return HEAD + count + used


@inlined
def _start(shared: Struct, number: int) -> Struct:
    return shift(shared.ring, number & (shared.ring_size - 1))


@compiled
def begin_start(shared: Struct, descent: Struct, number: int) -> None:
    """Choose where a start begins."""
    start, count = _start(shared, number), shared.code.num_params
    descent.x, descent.to_beat = start.end, 0.0
    begin(descent)
    if number == 0 and shared.has_x0:
        copy(start.end, shared.best, count)
        return
    seen, first, last = _start(shared, _last_seen(number, shared.has_packs != 0)), 0, count
    is_early, is_small = number < _FIRST_FRESH, number % _SMALL_EVERY == _FIRST_SMALL
    start.was_fresh = is_early or count <= _FEW or seen.fruitless >= _PATIENCE
    descent.to_beat, descent.lenience = 0.0 if is_early else 2 * seen.anchor_cost, _LENIENCE
    if number >= _FIRST_THOROUGH and count <= _ROOMY:
        descent.to_beat, descent.lenience = math.inf, _THOROUGH
    if not (start.was_fresh or is_small):
        copy(start.end, seen.anchor, count)
        window = _NARROWEST + (_WIDEST - _NARROWEST) * uniform(shared.seed, number, count)
        window *= count / _ROOMY if count < _ROOMY else 1.0
        # A window may overhang the ends a little, or they would seldom be redrawn.
        edge = (count - 0.8 * window) * uniform(shared.seed, number, count + 1) - 0.1 * window
        first, last = int(edge) if edge > 0 else 0, least(int(edge + window), count)
    chance, problem = uniform(shared.seed, number, count + 2), descent.problem
    for k in range(first, last):
        parameter, radius = shared.code.order[k], math.pi
        if is_small:
            radius *= _SMALLEST + chance * chance * _SMALL
        elif chance > 0.5 and not is_early:  # what is like an angle may have a period of 4 pi
            most = shared.spans[parameter] / math.pi if shared.has_spans else 2.0
            radius *= math.exp((2 * chance - 1) * math.log(most))
        low, high = -radius, radius
        if problem.is_limited:  # move the interval inside the bounds, or take all of them
            low = confined(problem, parameter, confined(problem, parameter, radius) - 2 * radius)
            high = confined(problem, parameter, low + 2 * radius)
            if chance > 0.5 and problem.high[parameter] - problem.low[parameter] < math.inf:
                low, high = problem.low[parameter], problem.high[parameter]
        start.end[parameter] = low + (high - low) * uniform(shared.seed, number, k)
    confine(problem, start.end)


@compiled
def _attempt(shared: Struct, descent: Struct, number: int) -> None:
    descend(descent)
    is_undefined = not descent.cost >= 0  # roots and logarithms are more often defined above zero
    for k in range(shared.code.num_params if is_undefined else 0):
        descent.x[k] = absolute(descent.x[k])
    if is_undefined:
        confine(descent.problem, descent.x)
        begin(descent)
        descend(descent)
    if descent.steps == 0 and descent.cost > 1 - 1e-9:  # the cost has no slope at 1
        for k in range(shared.code.num_params):
            descent.x[k] += _NUDGE * (2 * uniform(shared.seed, number, k) - 1)
        confine(descent.problem, descent.x)
        begin(descent)
        descend(descent)


@entry(VOID, MULTISTART, DESCENT, PACK, INT, INT)
def begin_in_pack(shared: Struct, descent: Struct, pack: Struct, number: int, stop: int) -> None:
    """A pack's first start screens them all. Each then goes on from where its lane left it."""
    place = number % PACKED
    if place == 0:
        count = least(PACKED, stop - number)
        for k in range(count):
            copy_record(shift(pack.descents, k), descent)
            begin_start(shared, shift(pack.descents, k), number + k)
        screen(pack, count)
    take_over(descent, shift(pack.descents, place))


@inlined
def _commit(shared: Struct, number: int) -> None:
    """Update the best point and the anchor from a finished start."""
    start, before = _start(shared, number), _start(shared, number - 1)
    cost, count, shared.committed = start.end_cost, shared.code.num_params, number + 1
    if cost < shared.best_cost or number == 0:
        copy(shared.best, start.end, count)
        shared.best_cost, shared.best_start = cost, number
    anchor, held, record = before.anchor, before.anchor_cost, before.record
    if number == 0 or (start.was_fresh and before.fruitless >= _PATIENCE):
        anchor, held, record = start.end, math.inf, math.inf
    waste = _RETURN if count <= _ROOMY and absolute(cost - held) < 0.02 * cost else 1
    start.fruitless = 0 if number == 0 or cost < 0.97 * record else before.fruitless + waste
    start.record = cost if cost < record else record
    if cost < _TOLERATED * held:
        anchor, held = start.end, cost
    copy(start.anchor, anchor, count)
    start.anchor_cost = held
