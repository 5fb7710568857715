"""The search for a layout and a route. It deals in numbers only, so it can go to any worker.

As in SABRE, a route forwards ends in a good layout for a route backwards, and the reverse. Many
layouts get a narrow beam, and the best of them ever wider ones.
"""

import math
import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tnvm.circuit.coupling import Edge
from tnvm.support.checks import Array
from tnvm.transpiler.routing import beam
from tnvm.transpiler.routing.forms import NodeForms
from tnvm.transpiler.routing.graph import UNREACHABLE, CouplingGraph
from tnvm.transpiler.routing.layout import LAYOUT_SEARCH, anneal_layout
from tnvm.transpiler.routing.nodes import Interactions
from tnvm.vm.numbers import COMPLEX
from tnvm.vm.pointers import ints, point

_WORK = 14_000  # of the compiled code, in a try
_WIDEST_BEAM, _MOST_HISTORY = 256, 1 << 22  # states in a level, and in all levels
_EXPLORING = 0.25  # the share of the tries for new layouts
_REROUTINGS = 80  # about how often the best route is made again in part
_NO_EVENTS = np.empty((0, 2), np.int64)
_SELECTION = 4  # one in so many routes gets a beam that is so many times as wide


class Route(NamedTuple):
    """`events` are pairs: a node and whether it is mirrored, or ~p and q for a swap of places."""

    score: int
    initial: Edge
    final: Edge
    events: Array


class RoutingProblem:
    def __init__(
        self,
        interactions: Interactions,
        forms: NodeForms,
        radices: Edge,
        is_measured: list[bool],
        fixed: Edge | None,
    ) -> None:
        self.radices, self.is_measured, self.fixed = ints(radices), ints([*is_measured, 0]), fixed
        self.costs, self.mirror_costs = ints(forms.costs), ints(forms.mirror_costs)
        self.pairs = ints([node.wires for node in interactions.nodes]).reshape(-1, 2)
        groups = [[group.nodes for group in on_wire] for on_wire in interactions.groups]
        self.forwards = _items(groups)
        self.backwards = _items([on_wire[::-1] for on_wire in groups])
        levels, self.layers = [0] * len(groups), np.zeros(len(self.pairs))
        for number, (u, v) in enumerate(self.pairs.tolist()):
            self.layers[number] = levels[u] = levels[v] = 1 + max(levels[u], levels[v])

    def is_routable(self, graph: CouplingGraph, layout: Edge) -> bool:
        """Whether swaps can bring the wires of each node together."""
        pairs = self.pairs[self.pairs[:, 1] < len(self.radices)]
        return UNREACHABLE not in graph.distances[*np.take(layout, pairs).T]


class Router:
    """`tries` counts its work."""

    def __init__(
        self, problem: RoutingProblem, graph: CouplingGraph, is_by_depth: bool, seed: int
    ) -> None:
        self._problem, self._graph, self._random = problem, graph, random.Random(seed)
        self._rng = np.random.default_rng(abs(seed))
        self._depth_weight = 3 if is_by_depth else 0.03  # in entanglers
        self.tries, self._last_pass = 0.0, 1.0  # tries for a pass, for each state of its beam

    def search(self, tries: float, has_time: Callable[[], bool], hint: Edge | None) -> Route | None:
        """The best route in about so many tries. None if no layout joins the wires of each node."""
        routes, width, problem = list[Route](), 1, self._problem
        while not self.tries or (self.tries < _EXPLORING * tries and has_time()):
            layout = problem.fixed or (None if self.tries else hint) or self._annealed_layout()
            if problem.is_routable(self._graph, layout):
                routes.append(self._improved(self._route(layout, 1), 1))
            self.tries += 1
        widest = max(min(_WIDEST_BEAM, _MOST_HISTORY // (len(problem.pairs) + 1)), 1)
        while routes[1:] and has_time():
            routes.sort(key=lambda route: route.score)
            del routes[math.ceil(len(routes) / _SELECTION) :]
            width = self._affordable(min(_SELECTION * width, widest), tries, 8 * len(routes))
            routes = [self._improved(route, width) if has_time() else route for route in routes]
        best = min(routes, key=lambda route: route.score, default=None)
        width = self._affordable(widest, tries, _REROUTINGS)
        while best and self.tries < tries and has_time():
            best = min(self._rerouted(best, width), best, key=lambda route: route.score)
        return best

    def _affordable(self, width: int, tries: float, passes: int) -> int:
        return max(min(int((tries - self.tries) / passes / self._last_pass), width), 1)

    def _improved(self, route: Route, width: int) -> Route:
        if self._problem.fixed:
            return min(route, self._route(route.initial, width), key=lambda route: route.score)
        back = self._route(route.final, width, is_backwards=True)
        return min(route, back, self._route(back.initial, width), key=lambda route: route.score)

    def _rerouted(self, route: Route, width: int) -> Route:
        """Keep a random part at one end of a route, and route the rest again."""
        kept = int(len(route.events) * max(self._random.uniform(-0.2, 0.9), 0))
        if self._problem.fixed or self._random.random() < 0.5:
            return self._route(route.initial, width, given=route.events[:kept])
        return self._route(route.final, width, True, route.events[::-1][:kept].copy())

    def _route(
        self, layout: Edge, width: int, is_backwards: bool = False, given: Array = _NO_EVENTS
    ) -> Route:
        """One beam search, with random settings. Backwards, the `layout` is the final one."""
        problem, graph, count = self._problem, self._graph, len(self._problem.pairs)
        items, ends, item_of = problem.backwards if is_backwards else problem.forwards
        head = len(beam.HEAD.fields)
        stride = head + 3 * (len(ends) + graph.size + 1)
        weight = 0.15 * 6 ** self._random.random()
        decay = self._random.uniform(0.4, 0.9) ** np.arange(beam.LOOKAHEAD)
        router = beam.ROUTER.new(
            graph=graph.struct,
            num_wires=len(ends),
            num_nodes=count,
            items=items,
            ends=ends,
            costs=problem.costs,
            mirror_costs=problem.mirror_costs,
            is_measured=problem.is_measured * (not is_backwards),
            keys=self._rng.integers(1 << 63, size=count + stride),
            decay=ints(beam.ONE * weight * decay),
            depth_weight=int(beam.ONE * graph.typical * self._depth_weight),
            is_fixed=problem.fixed is not None,
            layout=ints([*layout, graph.size]),
            given=given,
            num_given=len(given),
            item_of=item_of,
            width=width,
            states=(states := np.empty((2 * width + 1) * stride, np.int64)),
            stride=stride,
            history=np.empty(2 * count * width, np.int64),
            ready=np.empty(2 * beam.MOST_READY + 2, np.int64),
            event_of=np.empty(count, np.int64),
        )
        beam.search[COMPLEX].call(router.address)
        (score, swaps), end = states[:2].tolist(), tuple(states[head::3][: len(layout)].tolist())
        point(router, events=(events := np.empty((count + swaps, 2), np.int64)))
        beam.replay[COMPLEX].call(router.address)
        self.tries += (tries := 3 + router.work / _WORK)
        self._last_pass, events = tries / (width + 1), events[: router.num_events]
        if not is_backwards:
            return Route(score, layout, end, events)
        readout = int(problem.is_measured[:-1] @ graph.readout[[*layout]])
        return Route(score + beam.ONE * readout, end, layout, events[::-1].copy())

    def _annealed_layout(self) -> Edge:
        from scipy.sparse import csr_array

        problem, graph, width = self._problem, self._graph, len(self._problem.radices)
        layout, holders = np.zeros(width, np.int64), np.full(graph.size, -1)
        for radix in set(problem.radices.tolist()):
            places = self._rng.permutation(np.flatnonzero(graph.radices == radix))
            layout[problem.radices == radix] = places[: np.count_nonzero(problem.radices == radix)]
        holders[layout] = range(width)
        # Later nodes count for less, since swaps will have changed the layout by then.
        horizon = 4 * (problem.layers.max(initial=1) + 1) ** self._random.random()
        strengths = np.exp(-problem.layers / horizon) + 0.4
        matrix = csr_array((strengths, tuple(problem.pairs.T)), (width + 1,) * 2)[:width, :width]
        matrix = (matrix + matrix.T).tocsr()
        state = LAYOUT_SEARCH.new(
            graph=graph.struct,
            num_wires=width,
            firsts=ints(matrix.indptr),
            partners=ints(matrix.indices),
            strengths=matrix.data,
            is_measured=problem.is_measured,
            layout=layout,
            holders=holders,
            key=self._random.getrandbits(62),
        )
        moves = width * (100 + 50 * min(width, 400))
        temperature = 5 * graph.typical * (matrix.sum() + 1e-3) / width
        anneal_layout[COMPLEX].call(state.address, moves, temperature)
        self.tries += 10 + moves * (20 + 2 * matrix.nnz / width) / _WORK
        return tuple(layout.tolist())


def _items(
    groups: list[list[list[int]]],
) -> tuple[Array, Array, Array]:
    """From the nodes in each group of each wire: the router's `items`, `ends` and `item_of`."""
    rows, ends = list[tuple[int, int, int]](), list[int]()
    for wire, on_wire in enumerate(groups):
        for nodes in on_wire:
            before = len(rows)
            rows += [(node, wire, before) for node in nodes]
        ends.append(len(rows))
        rows.append((-1, wire, len(rows)))
    items = np.pad(ints(rows), ((0, 0), (0, 3)))
    first, second = np.argsort(items[:, 0], kind="stable")[len(groups) :].reshape(-1, 2).T
    for ours, twins in (first, second), (second, first):
        items[ours, 3:] = np.column_stack([items[twins, 1], twins, items[twins, 2]])
    return items, ints(ends), first.copy()
