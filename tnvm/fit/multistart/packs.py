"""Levenberg-Marquardt on a pack of starts at once, each in a lane, in single precision.

Most starts of a long search lead nowhere, and float32 is enough to find that out. One that gets
near a solution is left unfinished, and the descent in double precision takes it on from there.
"""

import numpy as np

from tnvm.fit.problem import COST, PROBLEM, Problem, cost_at
from tnvm.fit.solvers.descent import DESCENT, record
from tnvm.fit.solvers.lm import LM, accepts, linearize, take_step
from tnvm.vm.jit import REALS, entry, inlined
from tnvm.vm.numbers import FLOAT_LANES, SINGLE_LANES
from tnvm.vm.pointers import (
    DOUBLES,
    FLOATS,
    INT,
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
_MAX_STEPS = 64
_NEAR = 1e-6  # the cost below which single precision is not trusted
_FEW = FLOAT_LANES // 4  # this many are quicker one by one
_IDLE = -1

PACK = StructType(
    "Pack",
    begin=INT,  # the code by which the restarts use it,
    screen=INT,  # and that of `screen`
    problem=PROBLEM,
    solver=LM,
    x=INT,  # a bundle for each parameter
    descents=DESCENT,  # one for each start
    costs=DOUBLES,
)


def new_pack(begin: int, problem: Problem, solver: Struct, max_params: int) -> Struct:
    return PACK.new(
        begin=begin,
        screen=screen[SINGLE_LANES].address,
        problem=problem.state,
        solver=solver,
        x=aligned_zeros(max_params * FLOAT_LANES, np.float32),
        descents=DESCENT.empty(PACKED),
        costs=np.empty(PACKED * (_MAX_STEPS + 1)),
    )


@entry(VOID, PACK, REALS, INT, numbers=(SINGLE_LANES,))
def screen(pack: Struct, x: Pointer, count: int) -> None:
    """Run the first `count` descents. Those whose `stalled` reaches `patience` are over."""
    problem, system, code = pack.problem, pack.solver.system, pack.problem.machine.code
    trial, step, dampings = cast(pack.solver.trial, x), cast(system.step, x), local(x, 1)
    points, trials = cast(x, FLOATS), cast(trial, FLOATS)
    costs = shift(cast(problem.measures, FLOATS), COST * FLOAT_LANES)
    running, begun = local(code.rows, FLOAT_LANES), 0
    for lane in range(FLOAT_LANES):
        running[lane] = _IDLE
    while True:
        busy = 0
        for lane in range(FLOAT_LANES):
            if running[lane] == _IDLE and begun < count:
                running[lane], begun = begun, begun + 1
                _begin(pack, running[lane], shift(points, lane))
            busy += running[lane] != _IDLE
        if busy <= _FEW:
            break
        cost_at(problem, x)
        for lane in range(FLOAT_LANES):
            descent = shift(pack.descents, running[lane] if running[lane] != _IDLE else 0)
            cast(dampings, FLOATS)[lane] = descent.damping * problem.norm
            if running[lane] != _IDLE and descent.steps < 0 and not record(descent, costs[lane]):
                running[lane] = _IDLE
        step_scale = linearize(pack.solver, problem, x)
        call(system.solve, system, dampings)
        take_step(trial, x, step_scale, step, code)
        cost_at(problem, trial)
        for lane in range(FLOAT_LANES):
            if running[lane] != _IDLE:
                descent = shift(pack.descents, running[lane])
                if not _judge(descent, costs[lane], shift(points, lane), shift(trials, lane)):
                    running[lane] = _IDLE


@inlined
def _begin(pack: Struct, number: int, point: Pointer) -> None:
    descent = shift(pack.descents, number)
    descent.tol, descent.max_steps = descent.tol if descent.tol > _NEAR else _NEAR, _MAX_STEPS
    descent.costs = shift(pack.costs, number * (_MAX_STEPS + 1))
    for k in range(pack.problem.machine.code.num_params):
        point[k * FLOAT_LANES] = descent.x[k]


@inlined
def _judge(descent: Struct, cost: float, point: Pointer, trial: Pointer) -> bool:
    """Take a lane's trial if it is better, and tell whether the lane goes on."""
    if not accepts(descent, cost):
        return descent.stalled < descent.patience
    for k in range(descent.problem.machine.code.num_params):
        descent.x[k] = point[k * FLOAT_LANES] = trial[k * FLOAT_LANES]
    return record(descent, cost)
