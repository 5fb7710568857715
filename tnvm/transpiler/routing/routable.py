"""A program that is ready for the router, and the steps that a route makes of it."""

import functools
from collections import Counter
from collections.abc import Iterable

import numpy as np

from tnvm.circuit.coupling import Edge
from tnvm.transpiler.ir.layouts import relaid, with_spares, without_end_swaps
from tnvm.transpiler.ir.steps import Block, Program, Step, Swap, is_measurement, moved
from tnvm.transpiler.machine.basis import Basis
from tnvm.transpiler.passes.anneal import is_in_a_network
from tnvm.transpiler.pauli_network.steiner import MAX_WIRES
from tnvm.transpiler.routing.forms import NodeForms
from tnvm.transpiler.routing.nodes import interactions_of, split_tail
from tnvm.transpiler.routing.router import RoutingProblem
from tnvm.transpiler.validate.order import is_routing_of

Events = Iterable[Iterable[int]]  # as in a `Route`


class Routable:
    """`basis` is the machine's, and `radices` are those of the program's wires."""

    def __init__(self, program: Program, radices: Edge, basis: Basis, fixed: Edge | None) -> None:
        self.program, self.radices, self._fixed = program, radices, fixed
        self._interactions = interactions_of(program.steps, len(radices))
        self.forms = NodeForms(self._interactions.nodes, basis)

    @functools.cached_property
    def pairs(self) -> Counter[Edge]:
        """The entanglers on each pair of wires."""
        counts = Counter[Edge]()
        for node, cost in zip(self._interactions.nodes, self.forms.costs, strict=True):
            if self._interactions.classical not in node.wires:
                counts[node.wires] += cost
        return counts

    @functools.cached_property
    def problem(self) -> RoutingProblem:
        measured = {step.wires[0] for step in self._interactions.tail if is_measurement(step)}
        is_measured = [wire in measured for wire in range(len(self.radices))]
        return RoutingProblem(
            self._interactions, self.forms, self.radices, is_measured, self._fixed
        )

    def in_order(self, mirrors: bool = False) -> Events:
        """With no swaps, or with just those that make their nodes shorter."""
        return enumerate(mirrors & (np.array(self.forms.mirror_costs) < 0))

    def routed(self, layout: Edge, events: Events, width: int, lowers: bool = True) -> Program:
        """On `width` wires, perhaps with a `Swap`. If it `lowers`, nodes get their best forms."""
        initial = with_spares(layout, width)
        parts, final = self._parts(initial, events)
        routed = [step for *_, steps in parts for step in steps]
        if not is_routing_of(routed, self.program.steps, initial, final):
            raise AssertionError("the router changed the circuit")
        chosen = {
            k: (number, is_mirrored)
            for k, (number, is_mirrored, _, steps) in enumerate(parts)
            if number >= 0 and (is_mirrored or (lowers and steps))
        }
        rewrites = dict(zip(chosen, self.forms.rewrites(chosen.values()), strict=True))
        steps, phases, error = list[Step](), list[float](), 0.0
        for k, (*_, wires, plain) in enumerate(parts):
            if (rewrite := rewrites.get(k)) is None:
                steps += plain
                continue
            steps += moved(rewrite.new, wires)
            phases.append(rewrite.phase)
            error += rewrite.error
        return without_end_swaps(
            relaid(self.program.rewritten(steps, phases, error), initial, final)
        )

    @functools.cached_property
    def network(self) -> tuple[Block, Program] | None:
        """The steps up to its last entangler, if they are a Pauli network; and the rest."""
        wires = tuple(range(len(self.radices)))
        if len(wires) > MAX_WIRES or set(self.radices) != {2}:
            return None
        program = self.routed(wires, self.in_order(), len(wires))
        body, tail = split_tail(program.steps)
        is_network = all(map(is_in_a_network, body))
        return (Block(wires, body), program._replace(steps=tail)) if is_network else None

    def _parts(
        self, initial: Edge, events: Events
    ) -> tuple[list[tuple[int, bool, Edge, list[Step]]], Edge]:
        """Each has a node's number or -1, whether it is mirrored, its places and its steps.

        The final layout comes with them.
        """
        nodes, groups, tail = self._interactions
        places, holders = [*initial, -1], np.argsort(initial).tolist()
        group_of = {(w, k): g for w, on_wire in enumerate(groups) for g in on_wire for k in g.nodes}
        parts, latest = list[tuple[int, bool, Edge, list[Step]]](), dict[int, object]()
        for number, other in events:
            if number < 0:
                p, q = ~number, other
                parts.append((-1, False, (p, q), [Swap((p, q))]))
            else:
                wires, steps = nodes[number]
                for wire in wires:
                    if latest.get(wire) is not (group := group_of[wire, number]):
                        latest[wire] = group
                        parts.append((-1, False, (), moved(group.local, places)))
                p, q = places[wires[0]], places[wires[1]]
                swaps = [Swap((p, q))] if other else []
                parts.append((number, bool(other), (p, q), [*moved(steps, places), *swaps]))
            if number < 0 or other:
                holders[p], holders[q] = holders[q], holders[p]
                places[holders[p]], places[holders[q]] = p, q
        return [*parts, (-1, False, (), moved(tail, places))], tuple(places[:-1])
