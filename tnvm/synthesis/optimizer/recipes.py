"""A matrix on a few wires as steps: in closed form on two qubits, and else by synthesis."""

import math

import numpy as np

from tnvm.circuit.gates.library import library_gate
from tnvm.decompose.euler import unitarity_defect
from tnvm.decompose.kak import CX, Layer, layers_between_cx
from tnvm.errors import OutOfReachError
from tnvm.runtime import clock
from tnvm.runtime.budget import Budget
from tnvm.runtime.status import Status
from tnvm.support.checks import Array
from tnvm.support.recent import recent
from tnvm.synthesis.job import MAX_PARAMS
from tnvm.synthesis.optimizer.forms import as_cz
from tnvm.synthesis.optimizer.local import merged
from tnvm.synthesis.optimizer.matrices import compared, product_of, steps_of
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.steps import LOCAL, Body, Step
from tnvm.synthesis.output import ROUNDING
from tnvm.synthesis.reachability import check_reach
from tnvm.synthesis.search.driver import StructureSearch

_TRIES = (40, 400, 4000)


def recipe_for(plan: Plan, matrix: Array) -> Body:
    """On all the wires of the plan."""
    key = (
        "recipe",
        plan.radices,
        plan.entanglers,
        plan.like_cx,
        plan.pairs,
        _deadline(plan),  # a recipe found in haste must not serve a later call
        matrix.astype(complex).tobytes(),
    )
    recipe: Body = recent.fetch(key, lambda: _measured(plan, matrix))
    return recipe


def _deadline(plan: Plan) -> float:
    """Qubits need only one small synthesis, that of CX, and it may come late in a long circuit."""
    return math.inf if plan.radices == (2, 2) else plan.deadline


def _measured(plan: Plan, matrix: Array) -> Body:
    is_cx = np.array_equal(matrix, CX)
    if plan.radices == (2, 2) and (plan.like_cx or not is_cx):
        steps = _by_cx(plan, matrix, is_cx)
    else:
        steps = _synthesized(plan, matrix)
    steps = merged(Body(steps)).steps
    phase, error = compared(product_of(plan, steps), matrix)
    error += sum([unitarity_defect(step.value) for step in steps if step.kind == LOCAL])
    return Body(steps, phase, error + ROUNDING * len(steps))


def _by_cx(plan: Plan, matrix: Array, is_cx: bool) -> list[Step]:
    if is_cx:
        return as_cz(library_gate("CX")).steps
    first, *others = layers_between_cx(matrix)
    steps = _layer(first)
    for layer in others:
        steps += recipe_for(plan, CX).steps + _layer(layer)
    return steps


def _layer(matrices: Layer) -> list[Step]:
    return [Step(LOCAL, (wire,), matrix) for wire, matrix in enumerate(matrices)]


def _synthesized(plan: Plan, matrix: Array) -> list[Step]:
    if len(matrix) ** 2 > 4 * MAX_PARAMS:
        raise OutOfReachError(
            f"wires of radices {plan.radices} are too large; add it to the gate set"
        )
    job = plan.job(np.ascontiguousarray(matrix, complex), key=0)
    try:
        check_reach(job)
    except OutOfReachError:
        raise OutOfReachError(
            f"the {'circuit' if plan.is_own else 'gate set'} has no entangler for two wires of "
            f"radices {plan.radices} that the coupling allows; pass a gate set with one, such as "
            + ("cx" if plan.radices == (2, 2) else "csum")
        ) from None
    for tries in _TRIES:
        begun = clock.now()
        found = StructureSearch(job, Budget(tries, max(_deadline(plan) - begun, 0)), begun).run(
            None
        )
        if found.success:
            return steps_of(plan, found.circuit)
        if found.status is Status.TIMED_OUT:
            raise OutOfReachError(
                "the timeout ended its synthesis; give a longer one, or add it to the gate set"
            )
    raise OutOfReachError(
        "no circuit was found for it; add it, or a stronger gate, to the gate set"
    )
