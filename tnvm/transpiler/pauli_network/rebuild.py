"""The search over greedy builds of a Pauli network, with their settings and their graphs.

No estimate of what is left ranks two partial builds well, so it compares rollouts: it tries several
ways to go on for some rotations, keeps the start of the best, and repeats from there.
"""

import itertools
import math
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tnvm.support.checks import Array
from tnvm.transpiler.pauli_network.greedy import BUILDER, GATES, ROW, WINDOW, advance
from tnvm.transpiler.pauli_network.network import Node, PauliNetwork
from tnvm.transpiler.pauli_network.steiner import FAR, bit_graph
from tnvm.vm.numbers import COMPLEX
from tnvm.vm.pointers import ints, point

_WORK = 8000  # of the compiled code, in a try
_STAGES, _HORIZON = 20, 60  # the parts of a build; the rotations that a rollout places
_HEAD_START = 0.25  # of the limit
_NEGLIGIBLE = 0.01  # the weight of a row that is left out, to save time


class Settings(NamedTuple):
    """Each is from 0 to 1."""

    curvature: float  # how much more cheap rows count
    by_blockers: float  # how much less a rotation counts that must wait for others,
    by_order: float  # and one that came later
    patience: float  # how closely the targets follow the order of the input
    clifford_weight: float
    noise: float


CHEAPEST_FIRST = Settings(0.5, 0.45, 0.4, 0.4, 0.5, 0.3)
IN_ORDER = Settings(0.5, 0.4, 0.55, 0.9, 0.2, 0.2)


class Build(NamedTuple):
    entanglers: int
    nodes: list[Array]  # of each stage
    settings: Settings


class _Rollout(NamedTuple):
    score: float
    stages: list[tuple[Array, Array]]  # the state after each, and its nodes


class Rebuilder:
    """It builds on the graph that it was last given. `tries` counts its work."""

    def __init__(self, network: PauliNetwork, may_permute: bool, seed: int) -> None:
        self.random, self.tries, self._may_permute = random.Random(seed), 0.0, may_permute
        parts, images = network.tableau.parts, network.tableau.images.values()
        self._clifford = [parts(image[axis][0]) for image in images for axis in "XYZ"]
        self._rotations = [parts(pauli[0]) for pauli, _ in network.rotations]

    def use_graph(self, neighbours: Sequence[int], limit: int) -> None:
        """A mask for each wire; any beyond the network's are spare. No build reaches `limit`."""
        width, self._limit = len(neighbours), limit
        spare = [1 << wire for wire in range(len(self._clifford) // 3, width)]
        operators = self._clifford + [pair for b in spare for pair in ((b, 0), (b, b), (0, b))]
        rows = ROW.array([{}]).repeat(len(operators) + len(self._rotations))
        rows["xs"], rows["zs"], rows["cost"] = *ints(operators + self._rotations).T, -1
        rows["root"][: 3 * width] = 0 if self._may_permute else 1 << np.arange(3 * width) // 3
        head = [(1 << width) - 1, 3 * width, 3 * width, 0, 0]
        self._start = np.concatenate([head, range(3 * width + WINDOW), rows.view(np.int64)])
        self._total = len(self._rotations) + width
        self._builder = BUILDER.new(
            graph=bit_graph(neighbours),
            num_wires=width,
            num_rows=len(rows),
            toggled=np.empty(len(rows) * width, np.int64),
            targets=np.empty(3 * width + WINDOW, np.int64),
            may_permute=self._may_permute,
            supports=_SUPPORTS,
            nodes=np.empty((limit + len(rows), 4), np.int64),
        )
        self.tries += 4 + len(rows) / 100

    def varied(self, settings: Settings | None) -> Settings:
        """Mostly near to these, and otherwise anywhere."""
        draw = self.random
        if settings is None or draw.random() < 0.2:
            return Settings(*[draw.random() for _ in Settings._fields])
        return Settings(*[min(max(x + draw.gauss(0, 0.15), 0), 1) for x in settings])

    def build(self, settings: Settings, has_time: Callable[[], bool]) -> Build | None:
        """One greedy build."""
        found = self._rollout(self._start, self._goals(8), settings, self._limit, has_time)
        return found and Build(self._builder.count, [nodes for _, nodes in found.stages], settings)

    def refined(self, build: Build, tries: float, has_time: Callable[[], bool]) -> Build:
        """The better of a build and of what rollouts find with its settings, in so many tries."""
        goals, settings, begun = self._goals(_STAGES), build.settings, self.tries
        reach = max(_HORIZON * len(goals) // self._total, 2)
        shares = np.cumsum(np.sqrt(np.minimum(reach, range(len(goals), 0, -1))))
        state, best, nodes = self._start, _Rollout(0.0, []), list[Array]()
        for stage, share in enumerate(shares / shares[-1]):
            ahead, known = goals[stage : stage + reach], best.stages
            if len(known) < len(ahead):
                end = known[-1][0] if known else state
                more = self._rollout(end, ahead[len(known) :], settings, self._limit, lambda: True)
                best = (
                    _Rollout(more.score, known + more.stages) if more else _Rollout(math.inf, known)
                )
            while self.tries < begun + share * tries and has_time():
                is_whole = best.score < math.inf and ahead[-1] == self._total
                limit = int(best.stages[-1][0][GATES]) + 1 if is_whole else self._limit
                found = self._rollout(
                    state, ahead, varied := self.varied(settings), limit, has_time
                )
                if found and found.score <= best.score:
                    best, settings = found, varied
            if not best.stages:
                return build
            state, added = best.stages.pop(0)
            nodes.append(added)
        return min(build, Build(int(state[GATES]), nodes, settings), key=lambda b: b.entanglers)

    def _goals(self, stages: int) -> list[int]:
        return sorted({math.ceil(self._total * (k + 1) / stages) for k in range(stages)})

    def _rollout(
        self,
        state: Array,
        goals: list[int],
        settings: Settings,
        limit: int,
        has_time: Callable[[], bool],
    ) -> _Rollout | None:
        builder, graph, stages = self._builder, self._builder.held["graph"], []
        self._use(settings)
        for goal in goals:
            state, key = state.copy(), self.random.getrandbits(62)
            most = int(limit * min(_HEAD_START + 1.1 * goal / self._total, 1))  # or it is hopeless
            has_arrived = has_time() and advance[COMPLEX].call(
                builder.address, state, goal, most, key
            )
            self.tries, graph.work = self.tries + 0.2 + graph.work / _WORK, 0
            if not has_arrived:
                return None
            stages.append((state, builder.held["nodes"][: builder.num_nodes].copy()))
        # A rollout may place more than its goal, and leaves a Clifford gate to be undone.
        return _Rollout(builder.count - 2 * builder.placed + 0.1 * builder.clifford_left, stages)

    def _use(self, settings: Settings) -> None:
        builder, places, power = self._builder, np.arange(WINDOW), 1.05 - settings.curvature
        by_order = np.exp(-0.3 * settings.by_order**3 * places)
        point(
            builder,
            curve=(np.arange(FAR + 1.0) + 1) ** power / power,
            by_blockers=(places + 1.0) ** (-2 * settings.by_blockers),
            by_order=by_order * (by_order > _NEGLIGIBLE),
        )
        builder.patience = 4 * max(1.6 * settings.patience - 0.6, 0) ** 4
        weight = 10 ** (2.7 * (settings.clifford_weight - 1))
        builder.clifford_weight = weight * (weight > _NEGLIGIBLE)
        builder.noise = 10 ** (2 * settings.noise - 2.5)
        self.tries += 1


def nodes_of(build: Build) -> list[Node]:
    """They have axes in the place of labels."""
    return [*np.vstack(build.nodes).tolist()]


def _support_after(p: int, q: int, u: int, v: int) -> int:
    """Of an operator with the axes u and v, after the entangler with the axes p and q."""
    return bool(u ^ p * (v not in (0, q))) | bool(v ^ q * (u not in (0, p))) << 1


_GATES, _OPERATORS = [(1, 2, 3)] * 2, [range(4)] * 2
_SUPPORTS = ints([*itertools.starmap(_support_after, itertools.product(*_GATES, *_OPERATORS))])
