"""Many small unitaries for one template, in one compiled call. Each lane has a problem of its own.

A lane makes the starts that the first call of a single fit would, and takes the next problem when
one succeeds. Python gets a problem only if it needs more than that. No lane affects another, so a
result does not depend on which problems share its batch.
"""

from collections.abc import Generator, Sequence

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.errors import TnvmError
from tnvm.fit.multistart.driver import Multistart
from tnvm.fit.multistart.packs import IDLE, PACK, enter_lane, take_over
from tnvm.fit.multistart.restarts import (
    FINISH,
    FIRST_PACKED,
    HAS_CALLBACK,
    LOG_BUDGET,
    MULTISTART,
    SLICE_FLOPS,
    begin_start,
    reset,
    write_record,
)
from tnvm.fit.options import Options
from tnvm.fit.problem import load_target, port, write_adjoint
from tnvm.fit.result import HEAD, Result, refusal
from tnvm.fit.solvers.choice import Goal, workspace_for
from tnvm.fit.solvers.descent import DESCENT
from tnvm.fit.targets import is_unitary
from tnvm.support.checks import Array
from tnvm.vm.denormals import flush_denormals, restore_mode
from tnvm.vm.jit import entry, inlined
from tnvm.vm.numbers import COMPLEX, FLOAT_LANES, least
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
    starts=INT,  # as `reset` takes them
    flops=INT,
    flags=INT,
    budget=INT,  # words of the log, for which a problem may keep its lane
    records=DOUBLES,  # of the problems that were fitted in this call, one after another
    used=INT,
    fitted=INTS,  # for each of those, its number and the end of its record
    num_fitted=INT,
)
_PAUSED, _DONE = -1, -2


def fit_batch(
    goal: Goal, templates: Sequence[Circuit], targets: Array, seeds: Array, options: Options
) -> Generator[list[tuple[int, Result]], None, None]:
    """Yield numbered results, every few milliseconds. A target that is not unitary gets none.

    The templates all have the structure of `goal`, and lanes must suit it.
    """
    workspace = workspace_for(goal).load()
    pack = workspace.load_pack()
    assert pack
    pack.held["running"][:] = IDLE
    room = LOG_BUDGET + workspace.pool.solver.max_steps + 2
    searches, logs = workspace.lane_multistarts, np.empty((FLOAT_LANES, room))
    lanes = LANE.array(
        {"multistart": search.address, "problem": IDLE, "log": address_of(log)}
        for search, log in zip(searches, logs, strict=True)
    )
    batch = BATCH.new(
        pack=pack,
        descent=workspace.descent,
        lanes=lanes,
        count=len(targets),
        targets=targets,
        seeds=seeds,
        starts=options.starts,
        flops=workspace.step_flops,
        budget=min(SLICE_FLOPS // workspace.step_flops, LOG_BUDGET),
        flags=options.flags & HAS_CALLBACK,
        records=np.empty(LOG_BUDGET + FLOAT_LANES * (HEAD + len(workspace.best) + room)),
        fitted=np.empty((len(targets), 2), np.int64),
    )
    lane = _PAUSED
    while lane != _DONE:
        lane = _advance[COMPLEX].call(batch.address)
        yield _collected(batch, templates)
        if lane >= 0:
            _, number, _, can_go_on, _, used = lanes[lane].item()
            own = goal._replace(target=goal.target._replace(outputs=targets[number]))
            other, log = workspace_for(own).load(), logs[lane, :used].copy()
            other.descent.max_steps = workspace.descent.max_steps
            other.descent.is_capped = workspace.descent.is_capped
            search = Multistart(own, templates[number], options.begun_now(), other, searches[lane])
            try:
                result = search.report(log) if can_go_on else search.run(log)
            except TnvmError as error:
                result = refusal(error)
            if result:
                lanes["problem"][lane] = IDLE
                yield [(number, result)]
    workspace.release()


def _collected(batch: Struct, templates: Sequence[Circuit]) -> list[tuple[int, Result]]:
    """The results that the last call has finished."""
    numbers, ends = batch.held["fitted"][: batch.num_fitted].T.tolist()
    records = batch.held["records"][: batch.used].copy()
    return [
        (number, Result(records[start:end], templates[number], "lm"))
        for number, start, end in zip(numbers, [0, *ends], ends, strict=False)
    ]


@entry(INT, BATCH, for_python=True)
def _advance(batch: Struct) -> int:
    """Returns a lane whose problem Python must see, or else _PAUSED or _DONE."""
    mode = flush_denormals()
    outcome = _run(batch)
    restore_mode(mode)
    return outcome


@inlined
def _run(batch: Struct) -> int:
    pack, batch.used, batch.num_fitted = batch.pack, 0, 0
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
        if batch.used > LOG_BUDGET:  # the records have room for one more problem of each lane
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
        seed = batch.seeds[number]
        reset(lane.multistart, batch.descent, seed, tol, batch.starts, batch.flops, batch.flags)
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
    has_room = number + 1 < least(batch.starts, FIRST_PACKED) and lane.used < batch.budget
    lane.can_go_on = shared.committed > number and has_room and not is_fit
    if batch.flags & HAS_CALLBACK:
        return False
    if is_fit:
        record = shift(batch.records, batch.used)
        batch.used += write_record(record, shared, descent.problem, lane.log, lane.used)
        fitted = shift(batch.fitted, 2 * batch.num_fitted)
        fitted[0], fitted[1], lane.problem = lane.problem, batch.used, IDLE
        batch.num_fitted += 1
    return is_fit or lane.can_go_on != 0
