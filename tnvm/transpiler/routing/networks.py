"""Rebuild a whole circuit on the machine, as a Pauli network, and search for its layout too."""

import itertools
from typing import NamedTuple

import numpy as np

from tnvm.circuit.coupling import Edge
from tnvm.transpiler.ir.steps import Block, Step, moved
from tnvm.transpiler.passes.base import Context
from tnvm.transpiler.pauli_network.network import PauliNetwork
from tnvm.transpiler.pauli_network.rebuild import (
    CHEAPEST_FIRST,
    IN_ORDER,
    Build,
    Rebuilder,
    Settings,
    nodes_of,
)
from tnvm.transpiler.pauli_network.steiner import MAX_WIRES
from tnvm.transpiler.routing.graph import CouplingGraph
from tnvm.transpiler.validate.compare import Rewrite, validated

import os
P = lambda name, default: float(os.environ.get(name, default))


class _Trial(NamedTuple):
    build: Build
    region: Edge  # the layout, and then any spare wires that connect it


def find_network(
    block: Block, graph: CouplingGraph, layouts: list[Edge], is_fixed: bool, limit: int, context: Context
) -> tuple[Edge, Rewrite] | None:
    """A layout near one of these, and the block's steps there, with fewer than `limit` entanglers.

    The block is on the wires 0, 1, ..., and its steps need not keep to any coupling.
    """
    width, tries, trials = len(block.wires), context.tries, list[_Trial]()
    rebuilder = Rebuilder(PauliNetwork(block, True), True, hash((context.key, context.stream)))

    made = []

    def attempt(layout: Edge, settings: Settings) -> None:
        if len(region := graph.connected(layout)) <= MAX_WIRES:
            most = min(limit, int(1.1 * trials[0].build.count) + 1) if trials else limit
            rebuilder.use_graph(graph.masks(region), most)
            if build := rebuilder.build(settings, context.has_time):
                trials.append(_Trial(build, region))
                trials.sort(key=lambda trial: trial.build.count)
        rebuilder.tries += 2
        made.append(1)

    draw, waiting = rebuilder.random, [(a, b) for b in (IN_ORDER, CHEAPEST_FIRST) for a in layouts]
    while rebuilder.tries < P("EXPL", 0.5) * tries and context.has_time():
        if len(made) > 3 and rebuilder.tries > P("COSTLY", 0.03) * tries * len(made):
            break
        if waiting:
            attempt(*waiting.pop(0))
        elif not trials:
            if rebuilder.tries > 0.1 * tries:
                break
            attempt(draw.choice(layouts), rebuilder.varied(None))
        else:
            build, region = trials[min(int(draw.expovariate(P("PICK", 0.7))), len(trials) - 1)]
            layout = _changed(region[:width], graph, rebuilder) if not is_fixed and draw.random() < P("MUT", 0.7) else region[:width]
            attempt(layout, rebuilder.varied(build.settings))
    if trials:
        build, region = trials[0]
        rebuilder.use_graph(graph.masks(region), 2 * build.count + 1)
        build = rebuilder.refined(build, tries - rebuilder.tries, context.has_time)
    context.tries = int(rebuilder.tries)
    if not trials:
        return None
    placed = Block(region, moved(block.steps, region))
    steps: list[Step] = PauliNetwork(placed, True).steps(nodes_of(build), has_axes=True)
    return region[:width], validated([(placed, steps)], context.cost.basis.radices)[0]


def _changed(layout: Edge, graph: CouplingGraph, rebuilder: Rebuilder) -> Edge:
    """One wire goes a step or a few along the graph, and changes places with any wire there."""
    draw, places = rebuilder.random, [*layout]
    start = place = draw.choice(layout)
    for _ in range(1 + int(draw.expovariate(0.7))):
        place = draw.choice(np.flatnonzero(graph.weights[place]).tolist())
    if place in layout:
        places[layout.index(place)] = start
    places[layout.index(start)] = place
    return tuple(places)
