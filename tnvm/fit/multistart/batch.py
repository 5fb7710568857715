"""Many small unitaries for one template, in one compiled call. Each lane has a problem of its own.

A lane makes the starts that the first call of a single fit would, and takes the next problem when
one succeeds. Python gets a problem only if it needs more than that. No lane affects another, so a
result does not depend on which problems share its batch.
"""

import math
from collections.abc import Generator, Sequence

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.fit.multistart.driver import Multistart
from tnvm.fit.multistart.first_call import first_slice
from tnvm.fit.multistart.packs import IDLE, PACK, enter_lane, take_over
from tnvm.fit.multistart.refinement import NEAR
from tnvm.fit.multistart.restarts import FINISH, MULTISTART, begin_start, reset
from tnvm.fit.options import Options
from tnvm.fit.problem import OVERLAPS, load_target, port, write_adjoint
from tnvm.fit.result import Result
from tnvm.fit.solvers.choice import Goal, workspace_for
from tnvm.fit.solvers.descent import DESCENT, copy
from tnvm.fit.targets import is_unitary
from tnvm.runtime.status import Status
from tnvm.support.checks import Array
from tnvm.vm.denormals import flush_denormals, restore_mode
from tnvm.vm.jit import entry, inlined
from tnvm.vm.numbers import COMPLEX, FLOAT_LANES
from tnvm.vm.pointers import (
    DOUBLES,
    FLOATS,
    INT,
    INTS,
    Pointer,
    Struct,
    StructType,
    address_of,
    ask,
    call,
    cast,
    copy_record,
    shift,
)

LANE = StructType(
    "Lane",
    multistart=MULTISTART,
    problem=INT,  # its number, or IDLE
    has_begun=INT,  # whether a start is under way, or has stopped and is not yet committed
    can_go_on=INT,
    log=DOUBLES,
    used=INT,
)
BATCH = StructType(
    "BatchOfFits",
    pack=PACK,
    descent=DESCENT,  # in double precision
    lanes=LANE,
    count=INT,
    taken=INT,
    targets=DOUBLES,
    seeds=INTS,
    first_refined=INT,  # as `first_slice` gives them
    stop=INT,
    budget=INT,
    has_callback=INT,  # if so, Python sees every start
    # Of each problem that was fitted: its parameters, and its cost, phase and starts.
    params=DOUBLES,
    summaries=DOUBLES,
    log=DOUBLES,  # theirs, one after another,
    spans=INTS,  # from and to these places
    used=INT,
)
_PAUSED, _DONE = -1, -2
_SUMMARY = 3


def fit_batch(
    goal: Goal, templates: Sequence[Circuit], targets: Array, seeds: Array, options: Options
) -> Generator[list[tuple[int, Result]], None, None]:
    """Yield numbered results, every few milliseconds. A target that is not unitary gets none.

    The templates all have the structure of `goal`, and lanes must suit it.
    """
    workspace, count = workspace_for(goal).load(), len(targets)
    first_refined, stop, budget = first_slice(workspace, options._replace(threads=1))
    pack = workspace.load_pack()
    assert pack
    pack.held["running"][:] = IDLE
    room = budget + workspace.pool.solver.max_steps + 2
    searches, logs = workspace.lane_multistarts, np.empty((FLOAT_LANES, room))
    lanes = LANE.array(
        {"multistart": search.address, "problem": IDLE, "log": address_of(log)}
        for search, log in zip(searches, logs, strict=True)
    )
    batch = BATCH.new(
        pack=pack,
        descent=workspace.descent,
        lanes=lanes,
        count=count,
        targets=targets,
        seeds=seeds,
        has_callback=options.callback is not None,
        first_refined=first_refined,
        stop=stop,
        budget=budget,
        params=np.empty((count, goal.target.graph.num_params)),
        summaries=np.zeros((count, _SUMMARY)),
        log=np.empty((FLOAT_LANES + 1) * room),
        spans=np.zeros((count, 2), np.int64),
    )
    while (lane := _advance[COMPLEX].call(batch.address)) != _DONE:
        if lane != _PAUSED:
            _, number, _, can_go_on, _, used = lanes[lane].item()
            own = goal._replace(target=goal.target._replace(outputs=targets[number]))
            parts = options.begun_now(), workspace_for(own).load(), searches[lane]
            search, log = Multistart(own, templates[number], *parts), logs[lane, :used].copy()
            if result := search.report(log) if can_go_on else search.run(log):
                lanes["problem"][lane] = IDLE
                yield [(number, result)]
        yield _collected(batch, templates, len(targets[0]))
    yield _collected(batch, templates, len(targets[0]))
    workspace.release()


def _collected(batch: Struct, templates: Sequence[Circuit], side: int) -> list[tuple[int, Result]]:
    """The results that compiled code has finished since the last time."""
    if not batch.used:
        return []
    spans, log = batch.held["spans"], batch.held["log"][: batch.used].copy()
    numbers = np.flatnonzero(spans[:, 1])
    rows = batch.held["params"][numbers], batch.held["summaries"][numbers].tolist()
    results = []
    for number, x, (cost, phase, starts), (first, last) in zip(
        numbers.tolist(), *rows, spans[numbers].tolist(), strict=True
    ):
        work = int(starts), last - first - 2 * int(starts), "lm"
        result = Result(
            x, cost, phase, Status.CONVERGED, *work, templates[number], log[first:last], side
        )
        results.append((number, result))
    spans[numbers], batch.used = 0, 0
    return results


@entry(INT, BATCH, for_python=True)
def _advance(batch: Struct) -> int:
    """Returns a lane whose problem Python must see, or else _PAUSED or _DONE."""
    mode = flush_denormals()
    outcome = _run(batch)
    restore_mode(mode)
    return outcome


@inlined
def _run(batch: Struct) -> int:
    pack = batch.pack
    for _ in range(1 + batch.budget // FLOAT_LANES):
        is_busy = False
        for k in range(FLOAT_LANES):
            lane = shift(batch.lanes, k)
            if pack.running[k] == IDLE:
                if lane.has_begun and not _finish_start(batch, lane, shift(pack.descents, k)):
                    return k
                while lane.problem == IDLE and batch.taken < batch.count:
                    _take_problem(batch, lane, k)
                if lane.problem != IDLE:
                    copy_record(shift(pack.descents, k), batch.descent)
                    begin_start(lane.multistart, shift(pack.descents, k), lane.multistart.committed)
                    enter_lane(pack, k, k)
                    lane.has_begun = True
            is_busy |= lane.problem != IDLE
        if not is_busy:
            return _DONE
        call(pack.step, pack, pack.x)
        if batch.used > batch.budget:  # the log has room for one more problem of each lane
            break
    return _PAUSED


@inlined
def _target(batch: Struct, number: int) -> Pointer:
    return shift(batch.targets, 2 * number * batch.descent.problem.size)


@inlined
def _take_problem(batch: Struct, lane: Struct, place: int) -> None:
    number, problem, tol = batch.taken, batch.pack.problem, batch.descent.tol
    batch.taken += 1
    if is_unitary(_target(batch, number), int(problem.norm)):
        inputs = shift(port(problem, problem.inputs, cast(batch.pack.x, FLOATS)), place)
        write_adjoint(inputs, FLOAT_LANES, _target(batch, number), int(problem.norm))
        near = tol if tol > NEAR else NEAR
        reset(lane.multistart, batch.seeds[number], tol, near, batch.first_refined)
        lane.problem, lane.used = number, 0


@inlined
def _finish_start(batch: Struct, lane: Struct, packed: Struct) -> bool:
    """Finish a lane's start in double precision. False if Python must now see its problem."""
    descent, shared, target = batch.descent, lane.multistart, _target(batch, lane.problem)
    number, log, lane.has_begun = shared.committed, descent.costs, False
    load_target(descent.problem, target, target, target)
    descent.costs = shift(lane.log, lane.used + 1)
    take_over(descent, packed)
    descent.costs = shift(lane.log, lane.used)
    lane.used += ask(shared.advance, shared, descent, 0, FINISH, number, number + 1, 0)
    descent.costs = log
    is_fit = shared.best_cost <= shared.enough
    has_room = number + 1 < batch.stop and lane.used < batch.budget
    lane.can_go_on = shared.committed > number and has_room and not is_fit
    if is_fit and not batch.has_callback:
        _keep_result(batch, lane)
    return (is_fit or lane.can_go_on != 0) and not batch.has_callback


@inlined
def _keep_result(batch: Struct, lane: Struct) -> None:
    """The last evaluation was at the best point."""
    shared, number, count = lane.multistart, lane.problem, lane.multistart.code.num_params
    overlap = shift(cast(batch.descent.problem.measures, DOUBLES), OVERLAPS)
    summary = shift(batch.summaries, _SUMMARY * number)
    summary[0], summary[2] = shared.best_cost, shared.committed
    summary[1] = -math.atan2(overlap[1], overlap[0])
    copy(shift(batch.params, number * count), shared.best, count)
    copy(shift(batch.log, batch.used), lane.log, lane.used)
    batch.spans[2 * number], batch.spans[2 * number + 1] = batch.used, batch.used + lane.used
    batch.used, lane.problem = batch.used + lane.used, IDLE
