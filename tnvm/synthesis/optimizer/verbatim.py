"""The input in the gate set, gate by gate: the quickest result, for when the time is short."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from tnvm.circuit.barriers import Barrier, interleaved
from tnvm.circuit.channel import Channel
from tnvm.circuit.circuit import Circuit
from tnvm.circuit.coupling import Edge
from tnvm.circuit.gate import Gate
from tnvm.circuit.operation import Operation
from tnvm.support.host import no_collection
from tnvm.synthesis.optimizer.finish import output_of
from tnvm.synthesis.optimizer.formulas import by_formula, pattern_of
from tnvm.synthesis.optimizer.output import Writer
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.steps import Body, Builder
from tnvm.synthesis.optimizer.translate import Translator
from tnvm.synthesis.output import Output


@no_collection()
def verbatim(plan: Plan, circuit: Circuit, allowance: float) -> Output:
    """A gate that recurs on wires that are joined alike is translated once."""
    share = allowance / len(circuit)
    translator, writer = Translator(plan), Writer(plan, share / 16)
    steps, charges = [*interleaved(circuit, circuit.barriers)], Builder()
    replaced = dict[int, Sequence[Operation]]()
    for uses in _alike(plan, steps):
        replaced |= by_formula(plan, uses, share, charges)
        known = dict[Hashable, tuple[Edge, Body]]()
        for position in itertools.filterfalse(replaced.__contains__, uses):
            _, wires, params, when, _ = use = uses[position]
            if (found := known.get(params)) is None:
                translator.add(use)
                found = known[params] = wires, writer.written(translator.taken())
            first, (parts, phase, error) = found
            replaced[position] = [
                Operation(own, tuple([wires[first.index(wire)] for wire in on]), x, when)
                for _, on, (own, _, x, _, _) in parts
            ]
            charges.charge(phase, error)
    steps = [part for k, step in enumerate(steps) for part in replaced.get(k, (step,))]
    return output_of(circuit, steps, charges.phase, charges.error, allowance)


def _alike(plan: Plan, steps: list[Operation | Barrier]) -> Iterable[dict[int, Operation]]:
    """The operations that need translating, by position, in groups that differ in odd angles."""

    @functools.cache
    def placing(gate: Gate | Channel, wires: Edge) -> Hashable:
        joined = tuple(map(plan.allows, itertools.permutations(wires, 2)))
        return None if plan.holds(gate, wires) else (gate, joined)

    groups = defaultdict[Hashable, dict[int, Operation]](dict)
    for position, step in enumerate(steps):
        if isinstance(step, Operation) and (key := placing(step.gate, step.wires)):
            groups[key, pattern_of(step.params), step.when][position] = step
    return groups.values()
