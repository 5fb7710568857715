"""The best copy of a circuit's graph in the machine's, as in Qiskit's `VF2Layout`.

It is a depth-first search for a subgraph, with branch and bound on the weights of the gates.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from tnvm.circuit.coupling import Edge
from tnvm.support.checks import Array
from tnvm.transpiler.routing.graph import CouplingGraph
from tnvm.vm.jit import entry, inlined
from tnvm.vm.numbers import COMPLEX
from tnvm.vm.pointers import INT, INTS, Struct, StructType, ints

_EMBEDDING = StructType(
    "Embedding",
    size=INT,  # of the machine
    weights=INTS,
    firsts=INTS,  # where each place's `neighbours` start. After them come all the places
    neighbours=INTS,
    num_wires=INT,  # they are numbered in the order of the search
    starts=INTS,  # where each wire's `earlier` partners start
    earlier=INTS,
    counts=INTS,  # of the entanglers with each of those
    place_costs=INTS,  # for each wire and place; or -1, if it cannot be there
    bounds=INTS,  # an estimate of the least that each wire and those after it cost
    places=INTS,
    cursors=INTS,
    totals=INTS,
    is_taken=INTS,
    best=INTS,
    least=INT,
)
_NEVER = 1 << 62
_STEPS = 300_000


def best_embedding(
    graph: CouplingGraph, pairs: Mapping[Edge, int], place_costs: Array, effort: int = 1
) -> Edge | None:
    """The place for each wire, such that each pair is on an edge; or None, if none was found.

    `pairs` counts the entanglers. `place_costs` has a row for each wire, with -1 where it cannot
    be.
    """
    from scipy.optimize import linear_sum_assignment

    partners = [Counter[int]() for _ in place_costs]
    for (a, b), count in pairs.items():
        partners[a][b] += count
        partners[b][a] += count
    degrees = np.count_nonzero(graph.weights, axis=1)
    place_costs = np.where(ints([*map(len, partners)])[:, None] > degrees, -1, place_costs)
    order, layout = _search_order(partners), np.full(len(partners), -1)
    if (place_costs < 0).all(1).any():
        return None
    if order:
        if (places := _searched(graph, order, partners, place_costs[order], effort)) is None:
            return None
        layout[order] = places
    (alone,), free = np.nonzero(layout < 0), np.setdiff1d(range(graph.size), layout)
    costs = place_costs[np.ix_(alone, free)]
    layout[alone] = free[linear_sum_assignment(np.where(costs < 0, np.inf, costs))[1]]
    return tuple(layout.tolist())


def _search_order(partners: list[Counter[int]]) -> list[int]:
    """Next comes the wire with the most partners before it, as in VF2++."""
    ranks = {u: (0, len(others), others.total()) for u, others in enumerate(partners) if others}
    order = list[int]()
    while ranks:
        order.append(wire := max(ranks, key=ranks.__getitem__))
        del ranks[wire]
        for other in partners[wire].keys() & ranks.keys():
            ranks[other] = (ranks[other][0] + 1, *ranks[other][1:])
    return order


def _searched(
    graph: CouplingGraph, order: list[int], partners: list[Counter[int]], costs: Array, effort: int
) -> Array | None:
    number = {wire: k for k, wire in enumerate(order)}
    earlier = [[u for u in partners[wire] if number[u] < number[wire]] for wire in order]
    counts = [[partners[wire][u] for u in us] for wire, us in zip(order, earlier, strict=True)]
    sources, targets = np.nonzero(graph.weights)
    by_weight = np.lexsort((graph.weights[sources, targets], sources))
    good = int(np.quantile(graph.weights[sources, targets], 0.2))
    cheapest = np.where(costs < 0, _NEVER, costs).min(1) + good * ints([*map(sum, counts)])
    state = _EMBEDDING.new(
        size=graph.size,
        weights=graph.weights,
        firsts=np.append(
            np.searchsorted(sources, range(graph.size + 1)), len(sources) + graph.size
        ),
        neighbours=np.append(targets[by_weight], range(graph.size)),
        num_wires=len(order),
        starts=np.cumsum([0, *map(len, earlier)]),
        earlier=ints([number[u] for us in earlier for u in us]),
        counts=ints([count for row in counts for count in row]),
        place_costs=costs,
        bounds=np.append(np.cumsum(cheapest[::-1])[::-1], 0),
        is_taken=np.zeros(graph.size, np.int64),
        least=_NEVER,
        **{
            name: np.zeros(len(order) + 1, np.int64)
            for name in "places cursors totals best".split()
        },
    )
    roots = np.flatnonzero(costs[0] >= 0).tolist()
    for root in roots:
        _search[COMPLEX].call(state.address, root, effort * _STEPS // len(roots) + 20 * len(order))
    return state.held["best"][:-1] if state.least < _NEVER else None


@entry(INT, _EMBEDDING, INT, INT, for_python=True)
def _search(state: Struct, root: int, steps: int) -> int:
    """With the first wire at `root`. Returns the steps that are left."""
    places, cursors, totals, is_taken = state.places, state.cursors, state.totals, state.is_taken
    for place in range(state.size):
        is_taken[place] = place == root
    wire, places[0], totals[1], cursors[1] = 1, root, state.place_costs[root], 0
    while wire and steps:
        steps -= 1
        is_attached = state.starts[wire] < state.starts[wire + 1]
        anchor = places[state.earlier[state.starts[wire]]] if is_attached else state.size
        if state.firsts[anchor] + cursors[wire] == state.firsts[anchor + 1]:
            wire -= 1
            is_taken[places[wire]] = False
            continue
        places[wire] = state.neighbours[state.firsts[anchor] + cursors[wire]]
        cursors[wire] += 1
        cost = _cost(state, wire)
        if cost < 0 or totals[wire] + cost + state.bounds[wire + 1] >= state.least:
            continue
        if wire + 1 == state.num_wires:
            state.least = totals[wire] + cost
            for k in range(state.num_wires):
                state.best[k] = places[k]
        else:
            is_taken[places[wire]] = True
            wire += 1
            totals[wire], cursors[wire] = totals[wire - 1] + cost, 0
    return steps


@inlined
def _cost(state: Struct, wire: int) -> int:
    """Of a wire at its place, with its entanglers to earlier wires; or -1 if it cannot be."""
    place = state.places[wire]
    cost = state.place_costs[wire * state.size + place]
    if cost < 0 or state.is_taken[place]:
        return -1
    for k in range(state.starts[wire], state.starts[wire + 1]):
        weight = state.weights[place * state.size + state.places[state.earlier[k]]]
        if not weight:
            return -1
        cost += state.counts[k] * weight
    return cost
