"""The input in the gate set, gate by gate: the quickest result, for when the time is short."""

import functools
import itertools
from collections.abc import Hashable

from tnvm.circuit.barriers import Barrier, interleaved
from tnvm.circuit.circuit import Circuit
from tnvm.circuit.operation import Operation
from tnvm.synthesis.optimizer.finish import output_of
from tnvm.synthesis.optimizer.output import Writer
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.steps import Body, Builder
from tnvm.synthesis.optimizer.translate import Translator
from tnvm.synthesis.output import Output


def verbatim(plan: Plan, circuit: Circuit, allowance: float) -> Output:
    """A gate that recurs on wires that are joined alike is translated once."""
    translator, writer = Translator(plan), Writer(plan, allowance / (16 * len(circuit)))
    is_in_place, charges = functools.cache(plan.holds), Builder()
    known, steps = dict[Hashable, tuple[tuple[int, ...], Body]](), list[Operation | Barrier]()
    for step in interleaved(circuit, circuit.barriers):
        if isinstance(step, Barrier) or is_in_place(step.gate, step.wires):
            steps.append(step)
            continue
        gate, wires, params, when, _ = step
        joined = plan.pairs and tuple(map(plan.allows, itertools.permutations(wires, 2)))
        if (found := known.get(key := (gate, params, when, joined))) is None:
            translator.add(step)
            found = known[key] = wires, writer.written(translator.taken())
        first, (parts, phase, error) = found
        for _, on, (own, _, x, _, _) in parts:
            steps.append(Operation(own, tuple([wires[first.index(w)] for w in on]), x, when))
        charges.charge(phase, error)
    return output_of(circuit, steps, charges.phase, charges.error, allowance)
