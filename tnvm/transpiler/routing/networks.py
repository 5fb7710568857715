"""Rebuild a whole circuit on the machine, as a Pauli network, and search for its layout too."""

import bisect
import random
from collections.abc import Iterator
from typing import NamedTuple

from tnvm.circuit.coupling import Edge
from tnvm.transpiler.ir.steps import Block, moved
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

_EXPLORING = 0.5  # the share of the tries for layouts
_GIVING_UP = 0.1  # the share after which it stops, if no build has come under the limit
_COSTLY = 0.03  # the share for one build, beyond which rollouts pay better than more layouts
_MOVING = 0.7  # the share of the builds that change the layout


class _Trial(NamedTuple):
    build: Build
    region: Edge  # the layout, and then any spare wires that connect it


def find_network(
    block: Block,
    graph: CouplingGraph,
    layouts: list[Edge],
    is_fixed: bool,
    limit: int,
    context: Context,
) -> tuple[Edge, Rewrite] | None:
    """A layout near one of these, and the block's steps there, with fewer than `limit` entanglers.

    The block is on the wires 0, 1, ..., and its steps need not keep to any coupling.
    """
    seed, tries = hash((context.key, context.stream)), context.tries
    rebuilder, best = Rebuilder(PauliNetwork(block, reduces=True), True, seed), list[_Trial]()
    proposals = _proposals(layouts, best, None if is_fixed else graph, rebuilder)
    for made, (layout, settings) in enumerate(proposals):
        share = rebuilder.tries / max(tries, 1)
        is_costly = made > 3 and share > _COSTLY * made
        is_spent = share > (_EXPLORING if best or made < 2 * len(layouts) else _GIVING_UP)
        if is_costly or is_spent or not context.has_time():
            break
        rebuilder.tries += 2
        if len(region := graph.connected(layout)) <= MAX_WIRES:
            most = min(limit, int(1.1 * best[0].build.entanglers) + 1) if best else limit
            rebuilder.use_graph(graph.masks(region), most)
            if build := rebuilder.build(settings, context.has_time):
                bisect.insort(best, _Trial(build, region), key=lambda trial: trial.build.entanglers)
    if not best:
        context.tries = int(rebuilder.tries)
        return None
    build, region = best[0]
    rebuilder.use_graph(graph.masks(region), 2 * build.entanglers + 1)
    build = rebuilder.refined(build, tries - rebuilder.tries, context.has_time)
    placed, context.tries = Block(region, moved(block.steps, region)), int(rebuilder.tries)
    steps = PauliNetwork(placed, reduces=True).steps(nodes_of(build), has_axes=True)
    return region[: len(block.wires)], validated([(placed, steps)], context.cost.basis.radices)[0]


def _proposals(
    layouts: list[Edge], best: list[_Trial], graph: CouplingGraph | None, rebuilder: Rebuilder
) -> Iterator[tuple[Edge, Settings]]:
    """The given layouts, and then variants of the best so far. Without a graph, no wire moves."""
    draw = rebuilder.random
    for settings in IN_ORDER, CHEAPEST_FIRST:
        yield from ((layout, settings) for layout in layouts)
    while not best:
        yield draw.choice(layouts), rebuilder.varied(None)
    while True:
        build, region = best[min(int(draw.expovariate(0.7)), len(best) - 1)]
        layout = region[: len(layouts[0])]
        if graph and draw.random() < _MOVING:
            layout = _with_one_moved(layout, graph, draw)
        yield layout, rebuilder.varied(build.settings)


def _with_one_moved(layout: Edge, graph: CouplingGraph, draw: random.Random) -> Edge:
    """One wire goes a step or a few along the graph, and changes places with any wire there."""
    start = end = draw.choice(layout)
    for _ in range(1 + int(draw.expovariate(0.7))):
        end = draw.choice(graph.neighbours[end] or [end])
    return tuple([end if place == start else start if place == end else place for place in layout])
