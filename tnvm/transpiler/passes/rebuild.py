"""Rebuild a block from its meaning: its rotations and its Clifford tableau. See `greedy`."""

import itertools
import random

import numpy as np

from tnvm.runtime import clock
from tnvm.transpiler.ir.steps import Block, Step, count_entanglers
from tnvm.transpiler.passes.anneal import is_in_a_network
from tnvm.transpiler.passes.base import Context, Pass, SearchPass, blockwise
from tnvm.transpiler.pauli_network.greedy import BUILDER, FAR, WINDOW, build
from tnvm.transpiler.pauli_network.network import Node, PauliNetwork
from tnvm.transpiler.pauli_network.tableau import WIDEST
from tnvm.vm.numbers import COMPLEX
from tnvm.vm.pointers import ints, point

import os
P = lambda name, default: float(os.environ.get(name, default))
_WORK = 10_000  # of the compiled code, in a try
_EXPLORING = 0.3  # the share of the tries in which every build starts afresh
_GAIN = 0.8  # of the count. A smaller gain is not worth the loss of the block's structure


def rebuild(block: Block, context: Context) -> list[Step] | None:
    return rebuilt(block, context, int(_GAIN * count_entanglers(block.steps)))


def rebuilt(block: Block, context: Context, limit: int) -> list[Step] | None:
    """With fewer than `limit` entanglers, or None. The block need not keep to the coupling."""
    begun, basis = clock.now(), context.cost.basis
    if not all(basis.local(wire).has_cliffords for wire in block.wires):
        return None
    search = _Rebuilder(network := PauliNetwork(block, reduces=True), context, limit)
    context.spend(search.run, begun)
    return None if search.nodes is None else network.steps(search.nodes)


class _Rebuilder:
    """Builds with random settings. Later ones keep more and more of the start of the best."""

    def __init__(self, network: PauliNetwork, context: Context, limit: int) -> None:
        self._random, self._limit = random.Random(hash((context.key, context.stream))), limit
        self.nodes: list[Node] | None = None
        wires, images = network.wires, network.tableau.images
        labels = [images[wire][axis][0] for wire in wires for axis in "XYZ"]
        labels += [pauli[0] for pauli, _ in network.rotations]
        joined = ints([*context.cost.neighbours(wires, ()), *[0] * (32 - len(wires))]).reshape(4, 1, 8)
        bits = np.arange(256)[:, None] >> np.arange(8) & 1
        self._builder = BUILDER.new(
            num_wires=len(wires),
            spread=np.bitwise_or.reduce(bits * joined, 2),
            labels=ints(labels),
            num_rotations=len(network.rotations),
            rows=np.zeros((len(labels), 5), np.int64),
            active=np.zeros(3 * len(wires) + WINDOW + 1, np.int64),
            frame=np.zeros(2 * len(wires), np.int64),
            may_permute=context.free_ends.issuperset(wires),
            supports=_SUPPORTS,
            gates=np.zeros(limit + 1, np.int64),
            nodes=np.zeros((limit + len(labels), 4), np.int64),
        )
        self._gates, self._settings = np.zeros(limit + 1, np.int64), self._random_settings()

    def run(self, tries: int, last: int) -> None:
        builder, draw = self._builder, self._random.random
        while builder.work < tries * _WORK:
            progress = (builder.work / (last * _WORK) - _EXPLORING) / (1 - _EXPLORING)
            kept = 0 if self.nodes is None else int(max(progress, 0) * self._limit)
            settings = self._random_settings()
            if kept:
                settings = [a if draw() < 0.7 else b for a, b in zip(self._settings, settings, strict=True)]
            power, decay, builder.clifford_weight, builder.noise, lookahead = settings
            builder.lookahead, builder.key = int(lookahead), self._random.getrandbits(62)
            curve = (np.arange(FAR + 1.0) + 1) ** power / power
            point(builder, curve=curve, decay=(np.arange(WINDOW) + 1.0) ** -decay)
            builder.held["gates"][:] = self._gates
            builder.work += _WORK
            if build[COMPLEX].call(builder.address, kept, self._limit):
                self._limit, self._settings = builder.count, settings
                self._gates = builder.held["gates"].copy()
                self.nodes = builder.held["nodes"][: builder.num_nodes].tolist()

    def _random_settings(self) -> list[float]:
        uniform = self._random.uniform
        return [
            uniform(P("P0", 0.1), P("P1", 1)),  # below 1, cheap rows count for more
            uniform(P("D0", 0.2), P("D1", 1.5)),
            10 ** uniform(P("C0", -2), P("C1", 0)),
            10 ** uniform(P("N0", -2), P("N1", 0)),
            WINDOW * 2 ** uniform(P("L0", -3), 0),
        ]


def _support_after(p: int, q: int, u: int, v: int) -> int:
    """Of an operator with the axes u and v, after the entangler with the axes p and q."""
    return bool(u ^ p * (v not in (0, q))) | bool(v ^ q * (u not in (0, p))) << 1


_GATES, _OPERATORS = [(1, 2, 3)] * 2, [range(4)] * 2
_SUPPORTS = ints([*itertools.starmap(_support_after, itertools.product(*_GATES, *_OPERATORS))])
REBUILD = SearchPass(
    Pass(blockwise(rebuild), is_in_a_network, WIDEST),
    length=8000,
    share=0.3,
    suits=lambda block: count_entanglers(block.steps) > 8,
)
