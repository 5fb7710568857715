"""A fit in one compiled call: the check of the target, its loading, and the first starts.

Nearly every small fit ends there. `driver.Multistart` goes on with one that does not.
"""

import cmath

from tnvm.circuit.circuit import Circuit
from tnvm.fit.multistart.driver import SLICES, Multistart, steps_in_a_slice
from tnvm.fit.multistart.refinement import NEAR
from tnvm.fit.multistart.restarts import BOTH, FIRST_PACKED, MULTISTART, reset
from tnvm.fit.options import Options
from tnvm.fit.problem import as_operands, load_target
from tnvm.fit.result import Result
from tnvm.fit.solvers.choice import Goal, workspace_for
from tnvm.fit.solvers.descent import DESCENT
from tnvm.fit.solvers.workspace import LOG_BUDGET, Workspace
from tnvm.fit.targets import is_unitary
from tnvm.runtime.status import Status
from tnvm.support.checks import Array
from tnvm.vm.interpreter import run
from tnvm.vm.jit import entry
from tnvm.vm.numbers import COMPLEX
from tnvm.vm.pointers import DOUBLE, DOUBLES, INT, Pointer, Struct, ask

_QUICK_STARTS, _QUICK_FLOPS = 6, 5_000_000  # with steps this short, a new start is tried first
_NOT_UNITARY = -1


def fit(
    goal: Goal, template: Circuit, options: Options, seed: int, x0: Array | None, is_checked: bool
) -> Result | None:
    """The result, or None if the target was not checked, and is not exactly unitary."""
    workspace, target = workspace_for(goal), goal.target
    shared, domain, count = workspace.multistart, target.domain, target.graph.num_params
    enough, (first_refined, stop, budget) = goal.tol, first_slice(workspace, options)
    if domain:
        shared.held["spans"][:count] = domain.spans
        if domain.weights is not None and count:  # every start is refined, for the least penalty
            enough, first_refined = -1.0, 0
    if x0 is not None:
        workspace.best[:count], first_refined = x0 / domain.units if domain else x0, 0
    used = _begin[COMPLEX].call(
        *(shared.address, workspace.descent.address, *as_operands(target.inputs, target.outputs)),
        *(is_checked, x0 is not None, domain is not None, seed, enough, first_refined),
        *(stop if count else min(stop, 1), 1 if options.callback else budget),
    )
    if used == _NOT_UNITARY:
        workspace.release()
        return None
    log, cost = workspace.log[:used].copy(), shared.best_cost
    is_plain = domain is target.freedom is options.callback is None and len(target.graph.shape) == 2
    if not (is_plain and cost <= enough and not target.unmixed):
        return Multistart(goal, template, options, workspace, shared).run(log)
    # The last evaluation was at the best point.
    phase, x = -cmath.phase(workspace.problem.overlaps.item(0)), workspace.best[:count].copy()
    starts, method, side = shared.committed, workspace.pool.solver.name, len(target.outputs)
    workspace.release()
    return Result(
        x, cost, phase, Status.CONVERGED, starts, used - 2 * starts, method, template, log, side
    )


def first_slice(workspace: Workspace, options: Options) -> tuple[int, int, int]:
    """The first start that may be refined; and the most starts and logged costs of the first call.

    It caps the length of a descent, since the caller's thread must answer Ctrl-C.
    """
    flops = workspace.step_flops
    is_quick = flops < _QUICK_FLOPS and workspace.descent.tol <= NEAR
    first_refined = min(_QUICK_STARTS, options.starts // 4) if is_quick else 0
    if not (steps := steps_in_a_slice(flops, options)):
        return first_refined, 0, 0
    workspace.cap_steps(steps * SLICES)
    return first_refined, min(options.starts, FIRST_PACKED), min(steps, LOG_BUDGET)


@entry(
    *(INT, MULTISTART, DESCENT, DOUBLES, DOUBLES, INT, INT, INT, INT, DOUBLE, INT, INT, INT),
    for_python=True,
)
def _begin(
    shared: Struct,
    descent: Struct,
    inputs: Pointer,
    outputs: Pointer,
    is_checked: int,
    has_x0: int,
    has_spans: int,
    seed: int,
    enough: float,
    first_refined: int,
    stop: int,
    budget: int,
) -> int:
    """Returns as `restarts.advance` does."""
    problem = descent.problem
    if not (is_checked or is_unitary(outputs, int(problem.norm))):
        return _NOT_UNITARY
    run(problem.machine, problem.machine.code.constant)
    load_target(problem, inputs, outputs, outputs)
    reset(shared, seed, enough, descent.tol if descent.tol > NEAR else NEAR, first_refined)
    shared.has_x0, shared.has_spans = has_x0, has_spans
    return ask(shared.advance, shared, descent, 0, BOTH, 0, stop, budget)
