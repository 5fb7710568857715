"""Levenberg-Marquardt, with three ways to get its linear model.

FRAME, for a unitary target: the value is U T^H, and the Tangent opcode packs the Jacobian.
FORWARD, for any target: the Jacobian comes from forward mode.
SKETCH, for wide unitaries: the gradient is exact, from reverse mode, and only the Gram matrix is
estimated, from the Jacobian on a few random states. The landscape stays that of the true cost.
"""

import math

from tnvm.fit.descent import DESCEND, DESCENT, copy, record
from tnvm.fit.least_squares import SYSTEM, form_gram, solve
from tnvm.fit.problem import cost_at, gradient_here, port
from tnvm.vm.interpreter import run
from tnvm.vm.jit import (
    DOUBLE,
    DOUBLES,
    INT,
    INTS,
    Planes,
    Pointer,
    Struct,
    StructType,
    cast,
    compiled,
    entry,
    inlined,
    shift,
)
from tnvm.vm.kernels.environment import inner_product
from tnvm.vm.simd import FLOAT_LANES, broadcast, fma, load_as_floats, scale, store

FRAME, FORWARD, SKETCH = range(3)

LM = StructType(
    "LevenbergMarquardt",
    model=INT,
    linearize=INT,  # the section "jacobian"
    system=SYSTEM,
    moved=INTS,  # the parameter of each row of the system
    trial=DOUBLES,
    base=INT,  # for forward mode: the value's offset, and the port table of its tangents
    tangents=INTS,
    unit=DOUBLE,  # the squared norm of that value, to which damping is relative
)

_RETRIES = 12
_FIRST_DAMPING, _DAMPING_FACTOR = 0.3, 4.0
_LEAST_DAMPING = 1e-5  # what a Gram matrix in float32 can resolve


@entry(DESCEND)
def levenberg_marquardt(address: int) -> None:
    descent = cast(address, DESCENT)
    lm, problem, x = cast(descent.solver, LM), descent.problem, descent.x
    system, trial = lm.system, lm.trial
    cost, damping = cost_at(problem, x), _FIRST_DAMPING
    copy(trial, x, problem.num_params)
    while record(descent, cost):
        # The true curvature shrinks with the overlap, so far from a solution steps can be longer.
        reach = 1.0 if system.is_dual else math.sqrt(problem.norm / problem.magnitude)
        _linearize(lm, problem)
        for _ in range(_RETRIES):
            if solve(system, damping * lm.unit):
                for row in range(system.rows):
                    trial[lm.moved[row]] = x[lm.moved[row]] + reach * system.step[row]
                cost = cost_at(problem, trial)
                if cost < descent.cost:
                    break
            damping *= _DAMPING_FACTOR
        if problem.machine.halted or not cost < descent.cost:
            return
        copy(x, trial, problem.num_params)
        damping = max(damping / _DAMPING_FACTOR, _LEAST_DAMPING)


@inlined
def _linearize(lm: Struct, problem: Struct) -> None:
    system = lm.system
    run(problem.machine, lm.linearize)
    right_side = shift(system.jacobian, system.rows * system.pitch)
    if lm.model == FRAME:
        _pack_frame_residual(problem, right_side)
    else:
        # The cost ignores each branch's part along the target, so the model must too.
        size = lm.tangents[1] // problem.branches
        along = port(problem, lm.base if lm.model == SKETCH else problem.target)
        for p in range(system.rows + (lm.model == FORWARD)):
            offset = lm.tangents[2 + lm.moved[p]] if p < system.rows else lm.base
            weight = 1.0 if p < system.rows else -problem.norm / max(problem.magnitude, 1e-12)
            for k in range(problem.branches if offset >= 0 else 0):
                row = shift(system.jacobian, p * system.pitch + 2 * k * size)
                pack_across(row, port(problem, offset + k * size), along, size, lm.unit, weight)
    form_gram(system)
    if lm.model == SKETCH:
        gradient = gradient_here(problem)
        for p in range(system.rows):
            system.gram[p * system.stride + system.rows] = (
                -gradient[lm.moved[p]] * lm.unit / problem.norm
            )


@inlined
def _pack_frame_residual(problem: Struct, row: Pointer) -> None:
    """The anti-Hermitian part of c M^H, as Re + Im, for the value M and its phase c."""
    (real, imag), side = port(problem, problem.value), int(problem.norm)
    a, b = (
        problem.overlaps[0] / (2 * problem.magnitude),
        problem.overlaps[1] / (2 * problem.magnitude),
    )
    for i in range(side):
        j = 0
        while j < side:
            here, there = i * side + j, j * side + i
            row[here] = (a + b) * (real[there] - imag[here]) + (b - a) * (imag[there] + real[here])
            j += 1


@compiled
def pack_across(
    row: Pointer, vector: Planes, along: Planes, size: int, norm: float, weight: float
) -> None:
    """Write `weight` times the part of `vector` that is across `along`: reals, then the rest."""
    real, imag = inner_product(vector, along, size)
    planes = (row, shift(row, size))
    share = broadcast(planes, -real / norm, -imag / norm)
    for j in range(0, size, FLOAT_LANES):
        count = size - j
        across = fma(share, load_as_floats(along, j, count), load_as_floats(vector, j, count))
        store(planes, j, scale(across, weight), count, False)
