"""Put programs on the machine: by an embedding, by a route, or by rebuilding them there."""

import itertools
from collections import Counter

import numpy as np

from tnvm.circuit.coupling import Edge
from tnvm.circuit.operation import Operation
from tnvm.errors import OutOfReachError
from tnvm.support.checks import Array
from tnvm.transpiler.cost import Cost
from tnvm.transpiler.ir.angles import NOISE
from tnvm.transpiler.ir.conversion import opaque_of
from tnvm.transpiler.ir.layouts import placed, without_end_swaps
from tnvm.transpiler.ir.steps import (
    Pinned,
    Program,
    Step,
    Swap,
    is_entangler,
    is_measurement,
    moved,
    swap_steps,
)
from tnvm.transpiler.passes.finish import with_conditions_translated
from tnvm.transpiler.passes.split import swap_step
from tnvm.transpiler.passes.translate import Translator
from tnvm.transpiler.routing.embedding import best_embedding
from tnvm.transpiler.routing.graph import CouplingGraph
from tnvm.transpiler.routing.routable import Routable
from tnvm.transpiler.routing.router import Route
from tnvm.transpiler.validate.compare import Rewrite

_EMBEDDING_EFFORT = 10  # for a perfect one, over that for a better copy


class Mapper:
    """`cost` is the machine's, and `fixed` is the initial layout, if the user gave one."""

    def __init__(self, cost: Cost, fixed: Edge | None) -> None:
        self.cost, self.fixed, self.graph = cost, fixed, CouplingGraph(cost)
        self._translator = Translator(cost.basis, NOISE)

    def embedded(self, routable: Routable) -> tuple[Edge, Program] | None:
        """A layout that needs no swaps, if there is one, and the program there."""
        pairs, layout = routable.pairs, self.fixed
        if layout is None:
            costs = self._place_costs(routable.program.steps, routable.radices)
            layout = best_embedding(self.graph, pairs, costs, _EMBEDDING_EFFORT)
        if layout is None or not all(self.graph.weights[layout[a], layout[b]] for a, b in pairs):
            return None
        program = routable.routed(layout, routable.in_order(), self.graph.size)
        return layout, self.translated(program)

    def routed(self, routable: Routable, route: Route) -> Program:
        events = route.events.tolist()
        return self.translated(routable.routed(route.initial, events, self.graph.size))

    def line(self, routable: Routable) -> Edge | None:
        """A layout along the best path of the machine, with the wires in the order of first use."""
        width, costs = len(routable.radices), self._place_costs([], routable.radices)
        order = [*dict.fromkeys([*itertools.chain(*routable.pairs), *range(width)])]
        return best_embedding(self.graph, dict.fromkeys(itertools.pairwise(order), 1), costs)

    def rebuilt(self, tail: Program, layout: Edge, rewrite: Rewrite) -> Program:
        """From what `find_network` gives, and the rest of the program."""
        program = placed(tail, layout, self.graph.size)
        program = program.rewritten(rewrite.new + program.steps, [rewrite.phase], rewrite.error)
        return self.translated(without_end_swaps(program))

    def on_best_copy(self, program: Program) -> Program | None:
        """The same steps on other wires of the machine, if any seem better."""
        assert program.layouts
        if self.fixed or not self.cost.basis.hardware.errors:
            return None
        used = sorted({wire for step in program.steps for wire in step.wires})
        steps = moved(program.steps, dict(zip(used, range(len(used)), strict=True)))
        pairs = Counter([step.wires for step in steps if is_entangler(step)])
        costs = self._place_costs(steps, self.cost.basis.radices_of(used))
        if (places := best_embedding(self.graph, pairs, costs)) in (None, tuple(used)):
            return None
        wires, radices = dict(zip(used, places or (), strict=True)), self.cost.basis.radices
        left, free = (
            sorted({*range(len(radices))} - {*taken}, key=radices.__getitem__)
            for taken in (wires.keys(), wires.values())
        )
        wires.update(zip(left, free, strict=True))
        layout = tuple([wires[wire] for wire in sorted(wires)])
        try:
            return self.translated(placed(program, layout, len(layout)))
        except OutOfReachError:  # those wires have other gates
            return None

    def refusal(self) -> OutOfReachError:
        """For a circuit that no route serves."""
        cause = "initial_layout" if self.fixed else "each layout that was tried"
        return OutOfReachError(
            f"{cause} leaves two wires of a gate where no swaps can bring them to one edge; add "
            "edges to the coupling, or give another initial_layout. Only wires of one radix swap"
        )

    def _place_costs(self, steps: list[Step], radices: Edge) -> Array:
        """For each wire and place: its measurements, and one local gate."""
        graph, measurements = self.graph, np.zeros(len(radices), np.int64)
        np.add.at(measurements, [step.wires[0] for step in steps if is_measurement(step)], 1)
        costs = np.outer(measurements, graph.readout) + graph.local
        return np.where(np.array(radices)[:, None] == graph.radices, costs, -1)

    def translated(self, program: Program) -> Program:
        """With only entanglers and pinned gates that the machine has where they stand."""
        steps, hardware = list[Step](), self.cost.basis.hardware
        radices = hardware.radices
        for step in program.steps:
            if type(step) is Swap:
                on = step.wires
                steps += swap_steps(on) if radices[on[0]] == 2 else [swap_step(on, hardware)]
            elif type(step) is Pinned and not step.may_translate and _is_off(step, self.cost):
                assert isinstance(step.instruction, Operation)
                steps.append(opaque_of(step.instruction, program.symbols))
            else:
                steps.append(step)
        program = self._translator.translate(program._replace(steps=steps))
        return with_conditions_translated(program, self._translator, self.cost)


def _is_off(step: Pinned, cost: Cost) -> bool:
    """Whether it is a gate that the machine does not have on these wires."""
    held = step.instruction
    return isinstance(held, Operation) and not cost.basis.hardware.allows(*held[:3])
