"""L-BFGS with a backtracking (Armijo) line search, on reverse-mode gradients.

It minimises -log(1 - cost). That is the cost near a solution, and far from one, where the overlap
of a wide circuit is tiny, it keeps the slopes of order one.

An L1 penalty adds force * |x| to that, as in orthant-wise L-BFGS (OWL-QN): zero acts as a bound
until the slope exceeds the force.
"""

import math

from tnvm.fit.problem import MAGNITUDE, confined, cost_at, gradient_here, is_held
from tnvm.fit.solvers.descent import DESCENT, add_multiple, copy, dot, record
from tnvm.vm.jit import compiled, entry, inlined
from tnvm.vm.numbers import absolute
from tnvm.vm.pointers import DOUBLES, VOID, Pointer, Struct, StructType, cast, shift

MEMORY = 32  # steps
_SUFFICIENT = 1e-4  # of the decrease that the slope promises
_HALVINGS = 30

LBFGS = StructType(
    "LimitedMemoryBFGS",
    trial=DOUBLES,
    gradient=DOUBLES,
    pseudo_gradient=DOUBLES,  # the same with the penalty, and zero against a bound
    direction=DOUBLES,
    moves=DOUBLES,  # a ring of recent steps,
    changes=DOUBLES,  # the change of the gradient over each,
    curvatures=DOUBLES,  # and the product of the two
    weights=DOUBLES,
)


@entry(VOID, DESCENT)
def lbfgs(descent: Struct) -> None:
    state, problem, x = cast(descent.solver, LBFGS), descent.problem, descent.x
    count, measures = problem.machine.code.num_params, cast(problem.measures, x)
    gradient, direction, trial = state.gradient, state.direction, state.trial
    pseudo_gradient = state.pseudo_gradient if problem.is_limited else gradient
    cost, stored, scale = _penalized_cost(problem, x), 0, 1.0
    while record(descent, cost):
        slot = stored % MEMORY
        move, change = shift(state.moves, slot * count), shift(state.changes, slot * count)
        fresh, overlap = gradient_here(problem, x), max(measures[MAGNITUDE], 1e-12)
        for p in range(count):
            slope = fresh[p] / overlap
            change[p], gradient[p] = slope - gradient[p], slope
        for p in range(count if problem.is_limited else 0):
            pseudo_gradient[p] = _pseudo_gradient(problem, p, x[p], gradient[p])
            change[p] = change[p] if pseudo_gradient[p] != 0 else 0.0
        if descent.steps > 0:
            state.curvatures[slot], square = dot(move, change, count), dot(change, change, count)
            if state.curvatures[slot] > 1e-8 * square:
                stored, scale = stored + 1, state.curvatures[slot] / square
        copy(direction, pseudo_gradient, count)
        _two_loop_recursion(state, count, stored, scale)
        for p in range(count if problem.is_limited else 0):
            if pseudo_gradient[p] * direction[p] <= 0 and _is_on_boundary(problem, p, x[p]):
                direction[p] = 0.0
        slope, height = dot(direction, pseudo_gradient, count), -math.log1p(-min(cost, 1 - 1e-16))
        length = min(1.0, math.pi / math.sqrt(dot(direction, direction, count)))
        for _ in range(_HALVINGS):
            copy(trial, x, count)
            add_multiple(trial, -length, direction, count)
            for p in range(count if problem.is_limited else 0):
                has_crossed = problem.forces[p] > 0 and x[p] * trial[p] < 0
                trial[p] = confined(problem, p, 0.0 if has_crossed else trial[p])
            cost = _penalized_cost(problem, trial)
            if problem.machine.halted:
                return
            if cost < 1 and -math.log1p(-cost) <= height - _SUFFICIENT * length * slope:
                break
            length /= 2
        if not cost < descent.cost:
            return
        move = shift(state.moves, stored % MEMORY * count)
        for p in range(count):
            move[p], x[p] = trial[p] - x[p], trial[p]


@compiled
def _penalized_cost(problem: Struct, x: Pointer) -> float:
    """The cost whose -log(1 - cost) includes the penalty."""
    cost, load = cost_at(problem, x), 0.0
    for p in range(problem.machine.code.num_params if problem.is_limited else 0):
        load += problem.forces[p] * absolute(x[p])
    return cost - (1 - cost) * math.expm1(-load) if load else cost


@inlined
def _pseudo_gradient(problem: Struct, p: int, value: float, slope: float) -> float:
    force = problem.forces[p]
    if value == 0 and absolute(slope) <= force:
        return 0.0
    slope += force if value > 0 or (value == 0 and slope < 0) else -force
    return 0.0 if is_held(problem, p, value, -slope) else slope


@inlined
def _is_on_boundary(problem: Struct, p: int, value: float) -> bool:
    return not problem.low[p] < value < problem.high[p] or (value == 0 and problem.forces[p] > 0)


@inlined
def _two_loop_recursion(state: Struct, count: int, stored: int, scale: float) -> None:
    """Multiply `direction` by the estimate of the inverse Hessian."""
    direction, oldest = state.direction, max(stored - MEMORY + 1, 0)
    for number in range(stored - 1, oldest - 1, -1):
        slot = number % MEMORY
        state.weights[slot] = (
            dot(shift(state.moves, slot * count), direction, count) / state.curvatures[slot]
        )
        add_multiple(direction, -state.weights[slot], shift(state.changes, slot * count), count)
    add_multiple(direction, scale - 1, direction, count)
    for number in range(oldest, stored):
        slot = number % MEMORY
        back = dot(shift(state.changes, slot * count), direction, count) / state.curvatures[slot]
        add_multiple(direction, state.weights[slot] - back, shift(state.moves, slot * count), count)
