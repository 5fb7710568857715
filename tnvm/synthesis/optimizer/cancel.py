"""Take out each entangler that its inverse follows, even one that no window can hold."""

import collections

from tnvm.circuit.channel import Channel
from tnvm.circuit.gate import Gate
from tnvm.circuit.operation import Operation
from tnvm.support.recent import remembered
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.steps import CZ, FENCE, LOCAL, Body, Step


def cancelled(plan: Plan, body: Body) -> Body:
    if all(step.kind == LOCAL or (step.kind == CZ and plan.like_cx) for step in body.steps):
        return body  # the annealer sees to these
    kept, stacks = dict[int, Step](), collections.defaultdict[int, list[int]](lambda: [-1])
    for place, step in enumerate(body.steps):
        earlier = kept.get(latest := stacks[step.wires[0]][-1])
        is_adjacent = earlier and all(stacks[wire][-1] == latest for wire in step.wires)
        if earlier and is_adjacent and step[:2] == earlier[:2] and _undoes(plan, step, earlier):
            del kept[latest]
            for wire in step.wires:
                stacks[wire].pop()
        else:
            kept[place] = step
            for wire in step.wires:
                stacks[wire].append(place)
    return body._replace(steps=list(kept.values()))


def _undoes(plan: Plan, later: Step, earlier: Step) -> bool:
    if later.kind != FENCE:
        return (
            later.kind != LOCAL
            and not later.value
            and _is_inverse(gate := plan.entanglers[later.kind], gate)
        )
    first, second = earlier.value, later.value
    if not (isinstance(first, Operation) and isinstance(second, Operation)):
        return False
    is_plain = not second.when and all(isinstance(value, float) for value in second.params)
    return is_plain and first[1:] == second[1:] and _is_inverse(first.gate, second.gate)


@remembered
def _is_inverse(first: Gate | Channel, second: Gate | Channel) -> bool:
    return isinstance(first, Gate) and first.dagger() == second
