"""A first layout by simulated annealing: wires that interact much and early go together."""

import math

from tnvm.transpiler.routing.graph import GRAPH
from tnvm.vm.jit import entry, inlined
from tnvm.vm.pointers import DOUBLE, DOUBLES, INT, INTS, VOID, Struct, StructType, shift
from tnvm.vm.randomness import uniform

LAYOUT_SEARCH = StructType(
    "LayoutSearch",
    graph=GRAPH,
    num_wires=INT,
    firsts=INTS,  # where each wire's `partners` start
    partners=INTS,
    strengths=DOUBLES,  # of each such pair
    is_measured=INTS,
    layout=INTS,
    holders=INTS,  # the wire at each place, or -1
    key=INT,
)
_COOLING = 100  # the first temperature over the last


@entry(VOID, LAYOUT_SEARCH, INT, DOUBLE, for_python=True)
def anneal_layout(state: Struct, moves: int, temperature: float) -> None:
    """A move takes a wire to any place, or more often to one beside a partner."""
    graph, layout, holders = state.graph, state.layout, state.holders
    factor = math.exp(-math.log(_COOLING) / moves)
    for move in range(moves):
        temperature *= factor
        bits = int(uniform(state.key, 0, move) * 2.0**52)
        u = (bits & 0xFFFFF) * state.num_wires >> 20
        p, q = layout[u], _destination(state, u, bits >> 20)
        if p == q or graph.radices[p] != graph.radices[q]:
            continue
        v = holders[q]
        change = _change(state, u, p, q, v) + (_change(state, v, q, p, u) if v >= 0 else 0.0)
        if change < 10 * temperature and change < -temperature * math.log(
            uniform(state.key, 1, move)
        ):
            layout[u], holders[p], holders[q] = q, v, u
            if v >= 0:
                layout[v] = p


@inlined
def _destination(state: Struct, u: int, bits: int) -> int:
    graph, degree = state.graph, state.firsts[u + 1] - state.firsts[u]
    if not (degree and bits >> 16 & 7):
        return (bits & 0xFFFF) * (graph.size - 1) >> 16
    partner = state.partners[state.firsts[u] + ((bits & 0xFFFF) * degree >> 16)]
    place = _neighbour(graph, state.layout[partner], bits >> 20 & 63)
    return _neighbour(graph, place, bits >> 26) if bits >> 19 & 1 else place


@inlined
def _neighbour(graph: Struct, place: int, bits: int) -> int:
    choices = graph.firsts[place + 1] - graph.firsts[place]
    return graph.neighbours[graph.firsts[place] + bits % choices] if choices else place


@inlined
def _change(state: Struct, u: int, source: int, target: int, skipped: int) -> float:
    graph = state.graph
    old, new = (
        shift(graph.distances, source * graph.size),
        shift(graph.distances, target * graph.size),
    )
    total = float(state.is_measured[u] * (graph.readout[target] - graph.readout[source]))
    total += graph.local[target] - graph.local[source]
    for k in range(state.firsts[u], state.firsts[u + 1]):
        if state.partners[k] != skipped:
            there = state.layout[state.partners[k]]
            total += state.strengths[k] * (new[there] - old[there])
    return total
