"""Levenberg-Marquardt on several descents at once, each in a lane, in single precision.

Most starts lead nowhere, and float32 is enough to find that out. One that gets as near to a
solution as float32 allows is left unfinished, and a descent in double precision takes it on.
"""

import math

import numpy as np

from tnvm.fit.problem import COST, PROBLEM, Problem, cost_and_frame_at, cost_at
from tnvm.fit.solvers.descent import DESCENT, copy, record
from tnvm.fit.solvers.lm import LM, accepts, form_gram, linearize, take_step
from tnvm.vm.jit import REALS, compiled, entry, inlined
from tnvm.vm.numbers import FLOAT_LANES, SINGLE_LANES
from tnvm.vm.pointers import (
    DOUBLES,
    FLOATS,
    INT,
    INTS,
    VOID,
    Pointer,
    Struct,
    StructType,
    aligned_zeros,
    call,
    cast,
    local,
    shift,
)

PACKED = 32  # starts
IDLE = -1
_MAX_STEPS = 64
_NEAR = 1e-6  # the cost below which single precision is trusted only while each step
_QUICK = 0.25  # leaves less than this share of it
_FEW = FLOAT_LANES // 4  # this many are quicker one by one

PACK = StructType(
    "Pack",
    begin=INT,  # the code by which the restarts use it,
    step=INT,  # and that of `step_lanes`
    problem=PROBLEM,
    solver=LM,
    x=INT,  # a bundle for each parameter
    descents=DESCENT,  # one for each start
    running=INTS,  # which of them each lane has, or IDLE
    costs=DOUBLES,
)


def new_pack(begin: int, problem: Problem, solver: Struct, max_params: int) -> Struct:
    return PACK.new(
        begin=begin,
        step=step_lanes[SINGLE_LANES].address,
        problem=problem.state,
        solver=solver,
        x=aligned_zeros(max_params * FLOAT_LANES, np.float32),
        descents=DESCENT.empty(PACKED),
        running=np.full(FLOAT_LANES, IDLE),
        costs=np.empty(PACKED * (_MAX_STEPS + 1)),
    )


@inlined
def screen(pack: Struct, count: int) -> None:
    """Run the first `count` descents, until too few are left to fill the lanes."""
    begun = 0
    for lane in range(FLOAT_LANES):
        pack.running[lane] = IDLE
    while True:
        busy = 0
        for lane in range(FLOAT_LANES):
            if pack.running[lane] == IDLE and begun < count:
                enter_lane(pack, begun, lane)
                begun += 1
            busy += pack.running[lane] != IDLE
        if busy <= _FEW:
            break
        call(pack.step, pack, pack.x)


@inlined
def enter_lane(pack: Struct, number: int, lane: int) -> None:
    """Put one of the pack's descents, which has begun, in an idle lane."""
    descent, pack.running[lane] = shift(pack.descents, number), number
    descent.max_steps, descent.costs = _MAX_STEPS, shift(pack.costs, number * (_MAX_STEPS + 1))
    for k in range(pack.problem.machine.code.num_params):
        cast(pack.x, FLOATS)[k * FLOAT_LANES + lane] = descent.x[k]


@compiled
def take_over(descent: Struct, packed: Struct) -> None:
    """Make a descent in double precision go on from where one in a lane has stopped."""
    copy(descent.costs, packed.costs, packed.steps + 1)
    descent.x, descent.to_beat, descent.damping = packed.x, packed.to_beat, packed.damping
    descent.lenience = packed.lenience
    descent.cost, descent.steps, descent.stalled = packed.cost, packed.steps, packed.stalled
    is_over = packed.stalled >= packed.patience and packed.steps > 0
    if is_over or packed.cost <= packed.tol:  # only an exact cost may be compared with others
        descent.cost = descent.costs[packed.steps] = cost_at(descent.problem, packed.x)
    if is_over or descent.cost <= descent.tol:
        descent.stalled = descent.patience
    else:  # its last cost is taken again
        descent.cost, descent.steps = math.inf, packed.steps - (packed.steps >= 0)
        descent.stalled = descent.rejections = 0


@entry(VOID, PACK, REALS, numbers=(SINGLE_LANES,))
def step_lanes(pack: Struct, x: Pointer) -> None:
    """Try one step in each lane. A lane whose descent stops becomes idle."""
    problem, system, code = pack.problem, pack.solver.system, pack.problem.machine.code
    trial, step, dampings = cast(pack.solver.trial, x), cast(system.step, x), local(x, 1)
    points, trials, running = cast(x, FLOATS), cast(trial, FLOATS), pack.running
    costs = shift(cast(problem.measures, FLOATS), COST * FLOAT_LANES)
    cost_and_frame_at(problem, x, True)
    for lane in range(FLOAT_LANES):
        descent = shift(pack.descents, running[lane] if running[lane] != IDLE else 0)
        cast(dampings, FLOATS)[lane] = descent.damping * problem.norm
        if running[lane] != IDLE and descent.steps < 0 and not record(descent, costs[lane]):
            running[lane] = IDLE
    step_scale = linearize(pack.solver, problem, x)
    form_gram(system)
    call(system.solve, system, dampings)
    take_step(trial, x, step_scale, step, code)
    cost_at(problem, trial)
    for lane in range(FLOAT_LANES):
        if running[lane] != IDLE:
            descent = shift(pack.descents, running[lane])
            if not _judge(descent, costs[lane], shift(points, lane), shift(trials, lane)):
                running[lane] = IDLE


@inlined
def _judge(descent: Struct, cost: float, point: Pointer, trial: Pointer) -> bool:
    """Take a lane's trial if it is better, and tell whether the lane goes on."""
    if descent.cost < _NEAR and not cost < _QUICK * descent.cost:
        descent.stalled = 0
        return False
    if not accepts(descent, cost):
        return descent.stalled < descent.patience
    for k in range(descent.problem.machine.code.num_params):
        descent.x[k] = point[k * FLOAT_LANES] = trial[k * FLOAT_LANES]
    return record(descent, cost)
