"""Take out each entangler that its inverse follows, even one that no window can hold."""

import collections
import functools

from tnvm.circuit.gates.gate import Gate
from tnvm.decompose.euler import unitarity_defect
from tnvm.decompose.multi_qubit import factors_at
from tnvm.support.recent import remembered
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.steps import CZ, FENCE, LOCAL, Body, Step, is_plain


def cancelled(plan: Plan, body: Body) -> Body:
    if all(step.kind == LOCAL or (step.kind == CZ and plan.like_cx) for step in body.steps):
        return body  # the annealer sees to these
    kept, stacks = dict[int, Step](), collections.defaultdict[int, list[int]](lambda: [-1])
    error, defect = body.error, functools.cache(_defect)
    for place, step in enumerate(body.steps):
        earlier = kept.get(latest := stacks[step.wires[0]][-1])
        is_adjacent = earlier and all(stacks[wire][-1] == latest for wire in step.wires)
        if earlier and is_adjacent and step[:2] == earlier[:2] and _undoes(plan, step, earlier):
            gate = step.value.gate if step.kind == FENCE else plan.entanglers[step.kind]
            error += defect(gate, step.value.params if step.kind == FENCE else ())
            del kept[latest]
            for wire in step.wires:
                stacks[wire].pop()
        else:
            kept[place] = step
            for wire in step.wires:
                stacks[wire].append(place)
    return Body(list(kept.values()), body.phase, error)


def _undoes(plan: Plan, later: Step, earlier: Step) -> bool:
    if later.kind == FENCE:
        first, second = earlier.value, later.value
        is_alike = is_plain(first) and is_plain(second) and first.params == second.params
        return is_alike and _is_inverse(first.gate, second.gate)
    gate = None if later.kind == LOCAL or later.value else plan.entanglers[later.kind]
    return gate is not None and _is_inverse(gate, gate)


def _defect(gate: Gate, angles: tuple[float, ...]) -> float:
    """With rounded constants, a gate and its dagger do not quite cancel."""
    return sum([unitarity_defect(own.tensor.evaluate(())) for own in factors_at(gate, angles)])


@remembered
def _is_inverse(first: Gate, second: Gate) -> bool:
    return first.dagger() == second
