"""The sweeping solver: improve one gate at a time, from its environment, as QFactor does.

With the other gates fixed, the overlap is <E, G> + rest, for the gate's matrix G and environment E.
A few Gauss-Newton steps on that small problem maximise it. They need only the gate's own write
functions, so every gate is served alike. Nesterov's momentum, from sweep to sweep, carries the
descent through the long valleys in which plain sweeps crawl.

A parameter that several factors share cannot be moved for one of them alone. After each sweep, a
second pass adds up their slopes, and all such parameters take one step together.
"""

from tnvm.fit.problem import OVERLAPS, confine, confined, cost_at, is_held, port
from tnvm.fit.solvers.descent import DESCENT, clear, copy, record
from tnvm.fit.solvers.least_squares import SYSTEM, resize
from tnvm.vm.interpreter import execute, run
from tnvm.vm.jit import compiled, entry, inlined
from tnvm.vm.kernels.environment import inner_product
from tnvm.vm.kernels.write import VISIT
from tnvm.vm.numbers import absolute, sqrt
from tnvm.vm.pointers import (
    DOUBLES,
    FLOATS,
    INT,
    INTS,
    VOID,
    Planes,
    Struct,
    StructType,
    call,
    cast,
    local,
    shift,
)

SWEEP = StructType(
    "Sweep",
    system=SYSTEM,
    trial=DOUBLES,
    swept=DOUBLES,
    saved=DOUBLES,
    has_shared=INT,
    is_shared=INTS,  # for each parameter
    slopes=DOUBLES,
    curvatures=DOUBLES,
)

_LOCAL_STEPS = 4
_SMALL_STEP = 0.05  # after one this short, the gate is as good as at its optimum
_DAMPING = 1e-3
_HALVINGS = 12


@entry(VOID, DESCENT)
def sweep(descent: Struct) -> None:
    state, problem, machine = cast(descent.solver, SWEEP), descent.problem, descent.problem.machine
    count, trial, swept = machine.code.num_params, state.trial, state.swept
    copy(trial, descent.x, count)
    cost, streak = cost_at(problem, trial), 0
    while record(descent, cost):
        _visit_each(state, problem, False)
        if state.has_shared:
            _move_shared(state, problem)
        momentum = max(streak - 2, 0) / (streak + 1)
        for p in range(count):
            trial[p], swept[p] = trial[p] + momentum * (trial[p] - swept[p]), trial[p]
        confine(problem, trial)
        cost, streak = cost_at(problem, trial), streak + 1
        if momentum and not cost < descent.cost:
            copy(trial, swept, count)
            cost, streak = cost_at(problem, trial), 1
        if machine.halted or not cost < descent.cost:
            return
        copy(descent.x, trial, count)


@compiled
def _visit_each(state: Struct, problem: Struct, only_slopes: bool) -> None:
    """Improve each gate in turn, or only add up the shared slopes. Call it after `cost_at`."""
    machine, x = problem.machine, state.trial
    bra, target = port(problem, problem.residual, x), port(problem, problem.target, x)
    copy(bra[0], target[0], problem.size)
    copy(bra[1], target[1], problem.size)
    run(machine, machine.code.derivative)
    while machine.stopped.table and not machine.halted:
        _improve(machine.stopped, state, problem, only_slopes)
        run(machine, shift(machine.stopped, 1))


@inlined
def _move_shared(state: Struct, problem: Struct) -> None:
    count, x, length = problem.machine.code.num_params, state.trial, 1.0
    clear(state.slopes, count)
    clear(state.curvatures, count)
    before = cost_at(problem, x)
    _visit_each(state, problem, True)
    copy(state.saved, x, count)
    for _ in range(_HALVINGS):
        for p in range(count):
            step = state.slopes[p] / (state.curvatures[p] + _DAMPING) if state.is_shared[p] else 0.0
            x[p] = state.saved[p] + length * step
        confine(problem, x)
        if cost_at(problem, x) < before or problem.machine.halted:
            return
        length /= 2
    copy(x, state.saved, count)


@inlined
def _improve(visit: Struct, state: Struct, problem: Struct, only_slopes: bool) -> None:
    """Move one gate's parameters, and keep the problem's overlap up to date."""
    gate, system, x, machine = cast(visit.table, VISIT), state.system, state.trial, problem.machine
    size, overlap = gate.dim * gate.dim, shift(cast(problem.measures, x), OVERLAPS)
    matrix, environment = port(problem, visit.out, x), port(problem, visit.left, x)
    places, step = shift(machine.code.parameters, visit.parameters), cast(system.step, FLOATS)
    execute(machine, visit, gate.kernel, gate.table, 0, 0, 0)
    real, imag = inner_product(matrix, environment, size)
    rest_real, rest_imag, damping = overlap[0] - real, overlap[1] - imag, local(step, 1)
    damping[0] = _DAMPING
    for _ in range(_LOCAL_STEPS):
        square = overlap[0] * overlap[0] + overlap[1] * overlap[1]
        _linearize(visit, state, problem, rest_real * rest_real + rest_imag * rest_imag)
        for k in range(gate.count if state.has_shared or problem.is_limited else 0):
            _set_aside(state, problem, k, places[gate.parameters[k]], gate.span)
        if only_slopes:
            return
        call(system.solve, system, damping)
        is_small = True
        for k in range(gate.count):
            p = places[gate.parameters[k]]
            state.saved[k], moved = x[p], x[p] + step[k]
            x[p] = confined(problem, p, moved) if problem.is_limited else moved
            is_small &= absolute(step[k]) < _SMALL_STEP
        execute(machine, visit, gate.kernel, gate.table, 0, 0, 0)
        real, imag = inner_product(matrix, environment, size)
        real, imag = real + rest_real, imag + rest_imag
        if real * real + imag * imag >= square * (1 - 1e-14):
            overlap[0], overlap[1] = real, imag
            if is_small:
                return
            continue
        for k in range(gate.count):
            x[places[gate.parameters[k]]] = state.saved[k]
        execute(machine, visit, gate.kernel, gate.table, 0, 0, 0)
        damping[0] = 10 * damping[0] + 0.05


@inlined
def _set_aside(state: Struct, problem: Struct, k: int, parameter: int, span: int) -> None:
    """Take the k-th parameter out of a gate's system, if it is shared or held by a bound."""
    gram, stride, count = cast(state.system.gram, FLOATS), state.system.stride, state.system.rows
    slope = gram[k * stride + count]
    if state.has_shared and state.is_shared[parameter]:
        state.slopes[parameter] += slope / span
        state.curvatures[parameter] += gram[k * stride + k] / span
    elif not (problem.is_limited and is_held(problem, parameter, state.trial[parameter], slope)):
        return
    for j in range(count + 1):
        gram[j * stride + k if j < k else k * stride + j] = 0.0


@inlined
def _linearize(visit: Struct, state: Struct, problem: Struct, rest_square: float) -> None:
    """The gate's own metric with the global phase removed, and the slope of the overlap's size."""
    gate, system, x = cast(visit.table, VISIT), state.system, state.trial
    resize(system, gate.count)
    size, count, stride = gate.dim * gate.dim, gate.count, system.stride
    matrix, environment = port(problem, visit.out, x), port(problem, visit.left, x)
    gram, phases = cast(system.gram, FLOATS), cast(system.step, FLOATS)
    idle, overlap = gate.span - gate.dim, shift(cast(problem.measures, x), OVERLAPS)
    square = inner_product(environment, environment, size)[0] + (
        rest_square / idle if idle else 0.0
    )
    if gate.span == 2 and not idle:  # the best overlap is known exactly, and for a state is less
        square = square / 2 + _size_of_determinant(environment)
    real, imag = overlap[0], overlap[1]
    # Against the curvature that the overlap would have at its best, a step never overshoots.
    weight = sqrt(gate.span / (square * (real * real + imag * imag)))
    for p in range(count):
        partial = shift(matrix, (p + 1) * size)
        phases[p] = inner_product(partial, matrix, size)[1]
        for q in range(p + 1):
            metric = inner_product(partial, shift(matrix, (q + 1) * size), size)[0]
            gram[q * stride + p] = metric - phases[p] * phases[q] / gate.span
        along, across = inner_product(partial, environment, size)
        gram[p * stride + count] = weight * (along * real + across * imag)


@inlined
def _size_of_determinant(matrix: Planes) -> float:
    a, b = matrix
    real = a[0] * a[3] - b[0] * b[3] - a[1] * a[2] + b[1] * b[2]
    imag = a[0] * b[3] + b[0] * a[3] - a[1] * b[2] - b[1] * a[2]
    return sqrt(real * real + imag * imag)
