"""The input in the gate set, gate by gate: the quickest result, for when the time is short.

Operations that differ only in their wires, conditions and free parameters share a *model*, which
is translated once.
"""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.operation import Operation
from tnvm.circuit.parameters import Parameter, Value, substitute
from tnvm.errors import OutOfReachError
from tnvm.support.host import no_collection
from tnvm.synthesis.optimizer.columns import Parts
from tnvm.synthesis.optimizer.finish import output_of
from tnvm.synthesis.optimizer.output import Writer
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.stacks import Written, by_stacks
from tnvm.synthesis.optimizer.steps import Builder, Pinned, is_plain
from tnvm.synthesis.optimizer.translate import Translator, check_size, with_pins
from tnvm.synthesis.output import Output

_COMMON = 8  # recurring models that go to the writer, which spends fewer local gates than stacks

Uses = dict[int, Operation]  # by position


@no_collection()
def verbatim(plan: Plan, circuit: Circuit, allowance: float) -> Output:
    steps, charges = [*with_pins(plan, circuit)], Builder()
    groups = sorted(_alike(plan, steps), key=len, reverse=True)
    models = [_model_of(next(iter(uses.values()))) for uses in groups]
    # The writer gets no share of the allowance, since a wide gate may come to any number of parts.
    translator, writer, found = Translator(plan), Writer(plan, 0.0), dict[int, Written]()
    common = sum([len(uses) > 1 for uses in groups[:_COMMON]])
    with contextlib.suppress(OutOfReachError):  # the translator's refusal will name the gate
        found = by_stacks(plan, writer, dict(enumerate(models[common:], common)))
    replaced, size = dict[int, Parts](), 0
    for k, (model, uses) in enumerate(zip(models, groups, strict=True)):
        if k not in found:
            translator.add(model)
            fences, phase, error = writer.written(translator.taken())
            found[k] = Written([fence.value for fence in fences], phase, error)
        parts, phase, error = found[k]
        check_size(size := size + len(parts) * len(uses))
        known = dict[Operation, Parts]()
        for position, use in uses.items():
            if (own := parts if use is model else known.get(use)) is None:
                own = known[use] = _moved(parts, model, use)
            replaced[position] = own
            charges.charge(0.0 if use.when else phase, error)  # no branch can show its phase
    steps = [part for k, step in enumerate(steps) for part in replaced.get(k, (step,))]
    return output_of(circuit, steps, charges.phase, charges.error, allowance)


def _alike(plan: Plan, steps: list[Operation | Pinned]) -> Iterable[Uses]:
    """The operations that need translating, by their models."""

    @functools.cache
    def placing(gate: Gate, wires: Edge) -> Hashable:
        return None if plan.holds(gate, wires) else plan.joints(wires)

    groups = defaultdict[Hashable, Uses](dict)
    for position, step in enumerate(steps):
        if isinstance(step, Operation) and (joints := placing(step.gate, step.wires)) is not None:
            fixed = [value if type(value) is float else None for value in step.params]
            groups[step.gate, joints, *fixed][position] = step
    return groups.values()


def _model_of(use: Operation) -> Operation:
    if is_plain(use):
        return use
    params = [value if type(value) is float else Parameter() for value in use.params]
    return Operation(use.gate, use.wires, tuple(params))


def _moved(parts: Parts, model: Operation, use: Operation) -> Parts:
    wires, when = dict(zip(model.wires, use.wires, strict=True)), use.when
    places = {on: tuple([wires[wire] for wire in on]) for on in {part.wires for part in parts}}
    if model.params == use.params:
        return [Operation(gate, places[on], x, when) for gate, on, x, _, _ in parts]
    values: dict[Any, Value] = dict(zip(model.params, use.params, strict=True))
    return [
        Operation(gate, places[on], tuple([substitute(value, values) for value in x]), when)
        for gate, on, x, _, _ in parts
    ]
