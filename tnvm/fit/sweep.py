"""The sweeping solver: improve one gate at a time, from its environment.

With the other gates fixed, the overlap is <E, G> + rest, for the gate's matrix G and environment E.
A few Gauss-Newton steps on that small problem maximise it. They need only the gate's own write
functions, so every gate is served alike. Nesterov's momentum, from sweep to sweep, carries the
descent through the long valleys in which plain sweeps crawl.
"""

import math

from tnvm.fit.descent import DESCEND, DESCENT, copy, record
from tnvm.fit.least_squares import SYSTEM, solve
from tnvm.fit.problem import cost_at, port
from tnvm.vm.interpreter import run
from tnvm.vm.jit import (
    DOUBLES,
    INT,
    INTS,
    Struct,
    StructType,
    cast,
    entry,
    inlined,
    shift,
)
from tnvm.vm.kernels.environment import inner_product

GATE = StructType(
    "SweptGate",
    approach=INT,  # sections: up to its environment, and its jet
    write=INT,
    environment=INT,  # ports
    jet=INT,
    dim=INT,  # of its matrix
    span=INT,  # of its wires
    num_params=INT,
    params=INTS,
)
SWEEP = StructType(
    "Sweep", num_gates=INT, gates=INTS, system=SYSTEM, trial=DOUBLES, swept=DOUBLES, saved=DOUBLES
)

_LOCAL_STEPS = 4
_SMALL_STEP = 0.05  # after one this short, the gate is as good as at its optimum
_DAMPING = 1e-3


@entry(DESCEND)
def sweep(address: int) -> None:
    descent = cast(address, DESCENT)
    own, problem = cast(descent.solver, SWEEP), descent.problem
    count, trial, swept = problem.num_params, own.trial, own.swept
    copy(trial, descent.x, count)
    cost, streak = cost_at(problem, trial), 0
    while record(descent, cost):
        bra, target = port(problem, problem.residual), port(problem, problem.target)
        copy(bra[0], target[0], problem.size)
        copy(bra[1], target[1], problem.size)
        for k in range(own.num_gates):
            gate = cast(own.gates[k], GATE)
            run(problem.machine, gate.approach)
            _improve(gate, own, problem)
        momentum = max(streak - 2, 0) / (streak + 1)
        for p in range(count):
            trial[p], swept[p] = trial[p] + momentum * (trial[p] - swept[p]), trial[p]
        cost, streak = cost_at(problem, trial), streak + 1
        if momentum and not cost < descent.cost:
            copy(trial, swept, count)
            cost, streak = cost_at(problem, trial), 1
        if problem.machine.halted or not cost < descent.cost:
            return
        copy(descent.x, trial, count)


@inlined
def _improve(gate: Struct, own: Struct, problem: Struct) -> None:
    """Move one gate's parameters, and keep `problem.overlaps` up to date."""
    system, x, size, overlap = own.system, own.trial, gate.dim**2, problem.overlaps
    matrix, environment = port(problem, gate.jet), port(problem, gate.environment)
    run(problem.machine, gate.write)
    real, imag = inner_product(matrix, environment, size)
    rest_real, rest_imag = overlap[0] - real, overlap[1] - imag
    damping = _DAMPING
    for _ in range(_LOCAL_STEPS):
        square = overlap[0] ** 2 + overlap[1] ** 2
        _linearize(gate, system, problem, rest_real**2 + rest_imag**2)
        if not solve(system, damping):
            return
        longest = 0.0
        for k in range(gate.num_params):
            own.saved[k] = x[gate.params[k]]
            x[gate.params[k]] += system.step[k]
            longest = max(longest, abs(system.step[k]))
        run(problem.machine, gate.write)
        real, imag = inner_product(matrix, environment, size)
        real, imag = real + rest_real, imag + rest_imag
        if real**2 + imag**2 >= square * (1 - 1e-14):
            overlap[0], overlap[1] = real, imag
            if longest < _SMALL_STEP:
                return
            continue
        for k in range(gate.num_params):
            x[gate.params[k]] = own.saved[k]
        run(problem.machine, gate.write)
        damping = 10 * damping + 0.05


@inlined
def _linearize(gate: Struct, system: Struct, problem: Struct, rest_square: float) -> None:
    """The gate's own metric with the global phase removed, and the slope of the overlap's size."""
    size, count, stride = gate.dim**2, gate.num_params, system.stride
    matrix, environment = port(problem, gate.jet), port(problem, gate.environment)
    idle = gate.span - gate.dim
    square = inner_product(environment, environment, size)[0] + (
        rest_square / idle if idle else 0.0
    )
    real, imag = problem.overlaps[0], problem.overlaps[1]
    # Against the curvature that the overlap would have at its best, a step never overshoots.
    weight = math.sqrt(gate.span / (square * (real**2 + imag**2)))
    system.rows = count
    for p in range(count):
        partial = shift(matrix, (p + 1) * size)
        system.step[p] = inner_product(partial, matrix, size)[1]
        for q in range(p + 1):
            metric = inner_product(partial, shift(matrix, (q + 1) * size), size)[0]
            system.gram[q * stride + p] = metric - system.step[p] * system.step[q] / gate.span
        along, across = inner_product(partial, environment, size)
        system.gram[p * stride + count] = weight * (along * real + across * imag)
