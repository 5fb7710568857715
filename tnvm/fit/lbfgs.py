"""L-BFGS with backtracking, on reverse-mode gradients.

It minimises -log(1 - cost). That is the cost near a solution, and far from one, where the overlap
of a wide circuit is tiny, it keeps the slopes of order one.
"""

import math

from tnvm.fit.descent import DESCENT, copy, dot, record
from tnvm.fit.problem import MAGNITUDE, cost_at, gradient_here
from tnvm.vm.jit import compiled, entry, inlined
from tnvm.vm.pointers import DOUBLES, VOID, Pointer, Struct, StructType, cast, shift
from tnvm.vm.simd import broadcast, fma, load, store, width

MEMORY = 32  # steps
_SUFFICIENT = 1e-4  # of the decrease that the slope promises
_HALVINGS = 30

LBFGS = StructType(
    "LimitedMemoryBFGS",
    trial=DOUBLES,
    gradient=DOUBLES,
    direction=DOUBLES,
    moves=DOUBLES,  # a ring of recent steps,
    changes=DOUBLES,  # the change of the gradient over each,
    curvatures=DOUBLES,  # and the product of the two
    weights=DOUBLES,
)


@entry(VOID, DESCENT)
def lbfgs(descent: Struct) -> None:
    own, problem, x = cast(descent.solver, LBFGS), descent.problem, descent.x
    count, measures = problem.machine.code.num_params, cast(problem.measures, x)
    gradient, direction, trial = own.gradient, own.direction, own.trial
    cost, stored, scale = cost_at(problem, x), 0, 1.0
    while record(descent, cost):
        slot = stored % MEMORY
        move, change = shift(own.moves, slot * count), shift(own.changes, slot * count)
        fresh, overlap = gradient_here(problem, x), max(measures[MAGNITUDE], 1e-12)
        for p in range(count):
            slope = fresh[p] / overlap
            change[p], gradient[p] = slope - gradient[p], slope
        if descent.steps > 0:
            own.curvatures[slot], square = dot(move, change, count), dot(change, change, count)
            if own.curvatures[slot] > 1e-8 * square:
                stored, scale = stored + 1, own.curvatures[slot] / square
        _two_loops(own, count, stored, scale)
        slope, height = dot(direction, gradient, count), -math.log1p(-min(cost, 1 - 1e-16))
        length = min(1.0, math.pi / math.sqrt(dot(direction, direction, count)))
        for _ in range(_HALVINGS):
            copy(trial, x, count)
            _add_scaled(trial, -length, direction, count)
            cost = cost_at(problem, trial)
            if cost < 1 and -math.log1p(-cost) <= height - _SUFFICIENT * length * slope:
                break
            length /= 2
        if problem.machine.halted or not cost < descent.cost:
            return
        move = shift(own.moves, stored % MEMORY * count)
        for p in range(count):
            move[p], x[p] = trial[p] - x[p], trial[p]


@inlined
def _two_loops(own: Struct, count: int, stored: int, scale: float) -> None:
    """direction = (the estimate of the inverse Hessian) @ gradient."""
    direction, oldest = own.direction, max(stored - MEMORY + 1, 0)
    copy(direction, own.gradient, count)
    for number in range(stored - 1, oldest - 1, -1):
        slot = number % MEMORY
        own.weights[slot] = (
            dot(shift(own.moves, slot * count), direction, count) / own.curvatures[slot]
        )
        _add_scaled(direction, -own.weights[slot], shift(own.changes, slot * count), count)
    _add_scaled(direction, scale - 1, direction, count)
    for number in range(oldest, stored):
        slot = number % MEMORY
        back = dot(shift(own.changes, slot * count), direction, count) / own.curvatures[slot]
        _add_scaled(direction, own.weights[slot] - back, shift(own.moves, slot * count), count)


@compiled
def _add_scaled(total: Pointer, factor: float, vector: Pointer, count: int) -> None:
    weight = broadcast(total, factor, 0.0)
    for j in range(0, count, width(total)):
        value = fma(weight, load(vector, j, count - j), load(total, j, count - j))
        store(total, j, value, count - j, False)
