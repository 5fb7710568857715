"""Gauss-Newton in double precision, for the descents that stall near a solution.

Near a degenerate target, such as a small rotation, the solutions lie at the end of a narrow, curved
valley. A Gram matrix cannot resolve its bottom, so steps come from a QR factorisation. And any step
along it climbs a wall, so every step is taken, uphill too: the damping follows the cost, and the
next few steps then come down further on.
"""

from tnvm.fit.problem import confine, cost_at, is_held
from tnvm.fit.solvers.descent import DESCENT, clear, copy, dot, record
from tnvm.fit.solvers.tangents import pack_residual, pack_tangent
from tnvm.vm.interpreter import run
from tnvm.vm.jit import entry, inlined
from tnvm.vm.numbers import sqrt
from tnvm.vm.pointers import DOUBLES, INT, INTS, VOID, Struct, StructType, call, cast, shift

# LAPACK takes every number by its address. Its integers are the low halves of these.
TRANSPOSE, ROWS, COLUMNS, ONE, PITCH, LENGTH, WORK_SIZE, INFO, NUM_NUMBERS = range(9)
GAUSS_NEWTON = StructType(
    "GaussNewton",
    gels=INT,  # LAPACK's least squares
    numbers=INTS,
    matrix=DOUBLES,
    vector=DOUBLES,  # the right-hand side, and then the step
    work=DOUBLES,
    trial=DOUBLES,
)
_DAMPING = 0.1  # times the squared residual; no step is then longer than 1.6
_HOPELESS = 0.97  # of the cost, if the linear model leaves this much


@entry(VOID, DESCENT)
def gauss_newton(descent: Struct) -> None:
    state, problem, x = cast(descent.solver, GAUSS_NEWTON), descent.problem, descent.x
    count, trial = problem.machine.code.num_params, state.trial
    copy(trial, x, count)
    least = cost = cost_at(problem, trial)
    while record(descent, least):
        run(problem.machine, problem.machine.code.derivative)
        if problem.machine.halted:
            return
        if _solve(state, problem, 2 * problem.norm * cost) > _HOPELESS and cost < 1.01 * least:
            return
        for k in range(count):
            trial[k] += state.vector[k]
        confine(problem, trial)
        cost = cost_at(problem, trial)
        if problem.machine.halted or not cost >= 0:
            return
        if cost < least:
            copy(x, trial, count)
            least = cost


@inlined
def _solve(state: Struct, problem: Struct, square: float) -> float:
    """Find the damped step, and return the share of the cost that the model says it leaves.

    It is the least squares of [J; d I], or with more parameters than residuals the shortest
    solution of [J, d I].
    """
    x, numbers, matrix, vector = state.trial, state.numbers, state.matrix, state.vector
    count, size = problem.machine.code.num_params, 2 * problem.branches * problem.size
    is_dual, length, damping = count > size, count + size, sqrt(_DAMPING * square)
    pitch, columns = (size, length) if is_dual else (length, count)
    clear(matrix, pitch * columns)
    clear(vector, length)
    pack_residual(vector, problem, x)
    for k in range(count):
        column = shift(matrix, k * pitch)
        pack_tangent(column, problem, k, x)
        if problem.is_limited and is_held(problem, k, x[k], dot(column, vector, size)):
            clear(column, size)
    for k in range(size if is_dual else count):
        matrix[(count + k) * pitch + k if is_dual else k * pitch + size + k] = damping
    whole = dot(vector, vector, size)
    numbers[ROWS] = numbers[PITCH] = pitch
    numbers[COLUMNS], numbers[LENGTH] = columns, length
    call(
        state.gels,
        shift(numbers, TRANSPOSE),
        shift(numbers, ROWS),
        shift(numbers, COLUMNS),
        shift(numbers, ONE),
        matrix,
        shift(numbers, PITCH),
        vector,
        shift(numbers, LENGTH),
        state.work,
        shift(numbers, WORK_SIZE),
        shift(numbers, INFO),
    )
    if is_dual:
        return damping * damping * dot(vector, vector, length) / whole
    return dot(shift(vector, count), shift(vector, count), size) / whole
