"""The sweeping solver: improve one gate at a time, from its environment.

With the other gates fixed, the overlap is <E, G> + rest, for the gate's matrix G and environment E.
A few Gauss-Newton steps on that small problem maximise it. They need only the gate's own write
functions, so every gate is served alike. Nesterov's momentum, from sweep to sweep, carries the
descent through the long valleys in which plain sweeps crawl.
"""

from tnvm.fit.descent import DESCENT, copy, record
from tnvm.fit.least_squares import SYSTEM, resize
from tnvm.fit.problem import OVERLAPS, cost_at, port
from tnvm.vm.interpreter import execute, run
from tnvm.vm.jit import entry, inlined
from tnvm.vm.kernels.environment import inner_product
from tnvm.vm.kernels.write import VISIT
from tnvm.vm.numbers import absolute, sqrt
from tnvm.vm.pointers import DOUBLES, FLOATS, VOID, Struct, StructType, call, cast, local, shift

SWEEP = StructType("Sweep", system=SYSTEM, trial=DOUBLES, swept=DOUBLES, saved=DOUBLES)

_LOCAL_STEPS = 4
_SMALL_STEP = 0.05  # after one this short, the gate is as good as at its optimum
_DAMPING = 1e-3


@entry(VOID, DESCENT)
def sweep(descent: Struct) -> None:
    own, problem, machine = cast(descent.solver, SWEEP), descent.problem, descent.problem.machine
    count, trial, swept = machine.code.num_params, own.trial, own.swept
    copy(trial, descent.x, count)
    cost, streak = cost_at(problem, trial), 0
    while record(descent, cost):
        bra, target = port(problem, problem.residual, trial), port(problem, problem.target, trial)
        copy(bra[0], target[0], problem.size)
        copy(bra[1], target[1], problem.size)
        run(machine, machine.code.derivative)
        while machine.stopped.table and not machine.halted:
            _improve(machine.stopped, own, problem)
            run(machine, shift(machine.stopped, 1))
        momentum = max(streak - 2, 0) / (streak + 1)
        for p in range(count):
            trial[p], swept[p] = trial[p] + momentum * (trial[p] - swept[p]), trial[p]
        cost, streak = cost_at(problem, trial), streak + 1
        if momentum and not cost < descent.cost:
            copy(trial, swept, count)
            cost, streak = cost_at(problem, trial), 1
        if machine.halted or not cost < descent.cost:
            return
        copy(descent.x, trial, count)


@inlined
def _improve(visit: Struct, own: Struct, problem: Struct) -> None:
    """Move one gate's parameters, and keep the problem's overlap up to date."""
    gate, system, x, machine = cast(visit.table, VISIT), own.system, own.trial, problem.machine
    size, overlap = gate.dim * gate.dim, shift(cast(problem.measures, x), OVERLAPS)
    matrix, environment = port(problem, visit.out, x), port(problem, visit.left, x)
    places, step = shift(machine.code.parameters, visit.parameters), cast(system.step, FLOATS)
    execute(machine, visit, gate.kernel, gate.table, 0, 0, 0)
    real, imag = inner_product(matrix, environment, size)
    rest_real, rest_imag, damping = overlap[0] - real, overlap[1] - imag, local(step, 1)
    damping[0] = _DAMPING
    for _ in range(_LOCAL_STEPS):
        square = overlap[0] * overlap[0] + overlap[1] * overlap[1]
        _linearize(visit, own, problem, rest_real * rest_real + rest_imag * rest_imag)
        call(system.solve, system, damping)
        is_small = True
        for k in range(gate.count):
            own.saved[k] = x[places[gate.parameters[k]]]
            x[places[gate.parameters[k]]] += step[k]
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
            x[places[gate.parameters[k]]] = own.saved[k]
        execute(machine, visit, gate.kernel, gate.table, 0, 0, 0)
        damping[0] = 10 * damping[0] + 0.05


@inlined
def _linearize(visit: Struct, own: Struct, problem: Struct, rest_square: float) -> None:
    """The gate's own metric with the global phase removed, and the slope of the overlap's size."""
    gate, system, x = cast(visit.table, VISIT), own.system, own.trial
    resize(system, gate.count)
    size, count, stride = gate.dim * gate.dim, gate.count, system.stride
    matrix, environment = port(problem, visit.out, x), port(problem, visit.left, x)
    gram, phases = cast(system.gram, FLOATS), cast(system.step, FLOATS)
    idle, overlap = gate.span - gate.dim, shift(cast(problem.measures, x), OVERLAPS)
    square = inner_product(environment, environment, size)[0] + (
        rest_square / idle if idle else 0.0
    )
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
