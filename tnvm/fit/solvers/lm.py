"""Levenberg-Marquardt, with two sources of its linear model.

For a unitary target the value is U T^H, and the Tangent opcode packs the Jacobian in the frame that
moves with the circuit. For any other, the Jacobian comes from the value's derivatives.
"""

from tnvm.fit.problem import MAGNITUDE, OVERLAPS, PROBLEM, confine, cost_and_frame_at, is_held, port
from tnvm.fit.solvers.conjugate_gradients import LEAST_ORDER
from tnvm.fit.solvers.descent import DESCENT, clear, copy, dot, record
from tnvm.fit.solvers.least_squares import SYSTEM, resize
from tnvm.fit.solvers.tangents import pack_residual, pack_tangent
from tnvm.vm.interpreter import run
from tnvm.vm.jit import REALS, entry, inlined
from tnvm.vm.numbers import COMPLEX, SINGLE_LANES, sqrt
from tnvm.vm.pointers import (
    DOUBLES,
    FLOATS,
    INT,
    VOID,
    Pointer,
    Struct,
    StructType,
    ask,
    call,
    cast,
    local,
    shift,
)
from tnvm.vm.simd import as_floats

LM = StructType(
    "LevenbergMarquardt",
    complete=INT,  # the code that puts the Jacobian and the residual in the system
    hold=INT,  # and that for bounds
    system=SYSTEM,
    trial=INT,
)

_FAR = 0.03  # the cost above which a step may be rough
_RETRIES = 12
_SPEEDING_UP = 10  # near a solution, a step gains about this many times what the last one did
_DAMPING_UP, _DAMPING_DOWN = 4.0, 3.0  # factors, after a rejected and an accepted step
_LEAST_DAMPING = 1e-7  # where float32 cannot resolve so little, steps fail and it rises again


@entry(VOID, DESCENT)
def levenberg_marquardt(descent: Struct) -> None:
    lm, problem, x = cast(descent.solver, LM), descent.problem, descent.x
    system, code, trial = lm.system, problem.machine.code, cast(lm.trial, x)
    step, damping = cast(system.step, FLOATS), local(cast(system.step, FLOATS), 1)
    is_frame = has_jacobian = problem.has_adjoint != 0
    cost, is_rough = cost_and_frame_at(problem, x, is_frame), system.solve_roughly != 0
    while record(descent, cost):
        if not has_jacobian:
            run(problem.machine, code.derivative)
        step_scale, has_gram = linearize(lm, problem, x), False
        has_jacobian = is_frame and not _may_be_last(descent)
        while True:
            damping[0] = descent.damping * problem.norm
            if is_rough and descent.cost > _FAR and system.order >= LEAST_ORDER:
                is_rough = ask(system.solve_roughly, system, damping) != 0
            else:
                if not has_gram:
                    form_gram(system)
                call(system.solve, system, damping)
                has_gram = True
            take_step(trial, x, step_scale, step, code)
            confine(problem, trial)
            cost = cost_and_frame_at(problem, trial, has_jacobian)
            if problem.machine.halted or descent.stalled >= descent.patience:
                return
            if accepts(descent, cost):
                break
            if has_jacobian and (system.is_dual or not has_gram):  # the next try needs that of x
                cost_and_frame_at(problem, x, True)
                linearize(lm, problem, x)
            has_jacobian = False
        copy(x, trial, code.num_params)


@inlined
def _may_be_last(descent: Struct) -> bool:
    """Whether the descent is likely to end with the next step, which then needs no Jacobian."""
    before = descent.costs[descent.steps - (descent.steps > 0)]
    is_near = descent.cost * descent.cost < _SPEEDING_UP * descent.tol * before
    return is_near or (descent.stalled > 0 and descent.stalled + 1 >= descent.patience)


@inlined
def take_step(trial: Pointer, x: Pointer, step_scale: float, step: Pointer, code: Struct) -> None:
    for k in range(code.num_params):
        trial[k] = x[k] + step_scale * step[code.rows[k]] if code.rows[k] >= 0 else x[k]


@inlined
def accepts(descent: Struct, cost: float) -> bool:
    """Whether a step to this cost is taken. It sets the damping for the next."""
    if cost < descent.cost:
        eased = descent.damping / _DAMPING_DOWN
        descent.damping, descent.rejections = eased if eased > _LEAST_DAMPING else _LEAST_DAMPING, 0
        return True
    descent.damping *= _DAMPING_UP
    descent.rejections += 1
    if descent.rejections == _RETRIES:
        descent.stalled = descent.patience
    return False


@inlined
def linearize(lm: Struct, problem: Struct, x: Pointer) -> float:
    """Complete the system from the derivatives. Returns what to multiply its steps by."""
    system = lm.system
    resize(system, problem.machine.code.num_rows)
    call(lm.complete, lm, problem, x)
    if problem.is_limited:
        call(lm.hold, lm, problem, x)
    # The true curvature shrinks with the overlap, so far from a solution steps can be longer.
    step_scale = sqrt(problem.norm / cast(problem.measures, x)[MAGNITUDE])
    return sqrt(step_scale) if system.is_dual else step_scale


@inlined
def form_gram(system: Struct) -> None:
    call(system.form_dual_gram if system.is_dual else system.form_gram, system, system.jacobian)


@entry(VOID, LM, PROBLEM, REALS, numbers=(COMPLEX, SINGLE_LANES))
def complete_frame(lm: Struct, problem: Struct, x: Pointer) -> None:
    """The residual: the anti-Hermitian part of c M^H, as Re + Im, for the value M of phase c."""
    system, measures, side = lm.system, cast(problem.measures, x), int(problem.norm)
    (real, imag), jacobian = port(problem, problem.value, x), port(problem, problem.stack, x)[0]
    system.jacobian = cast(jacobian, INT)
    row = shift(as_floats(jacobian), system.rows * system.pitch)
    half = 0.5 / measures[MAGNITUDE]
    a, b = measures[OVERLAPS] * half, measures[OVERLAPS + 1] * half
    for i in range(side):
        for j in range(side):
            here, there = i * side + j, j * side + i
            row[here] = (a + b) * (real[there] - imag[here]) + (b - a) * (imag[there] + real[here])


@entry(VOID, LM, PROBLEM, DOUBLES)
def complete_tangents(lm: Struct, problem: Struct, x: Pointer) -> None:
    system, code, jacobian = lm.system, problem.machine.code, cast(lm.system.jacobian, FLOATS)
    for k in range(code.num_params):
        if code.rows[k] >= 0:
            pack_tangent(shift(jacobian, code.rows[k] * system.pitch), problem, k, x)
    pack_residual(shift(jacobian, system.rows * system.pitch), problem, x)


@entry(VOID, LM, PROBLEM, DOUBLES)
def hold_at_bounds(lm: Struct, problem: Struct, x: Pointer) -> None:
    """Take the parameters that press against a bound out of the model."""
    system, code, jacobian = lm.system, problem.machine.code, cast(lm.system.jacobian, FLOATS)
    residual = shift(jacobian, system.rows * system.pitch)
    for k in range(code.num_params):
        row = shift(jacobian, code.rows[k] * system.pitch)
        if code.rows[k] >= 0 and not problem.low[k] < x[k] < problem.high[k]:
            if is_held(problem, k, x[k], dot(row, residual, system.columns)):
                clear(row, system.columns)
