"""Simulated annealing of a Pauli network: each sweep tries a move on every entangler.

A wide network melts at a heat that hardly stirs a narrow one. So a thermostat holds the count a
little above the best so far, and lowers that margin to nothing as the tries run out.
"""

import itertools
import random

import numpy as np

from tnvm.transpiler.ir.steps import Step
from tnvm.transpiler.passes.base import Context
from tnvm.transpiler.pauli_network.moves import move
from tnvm.transpiler.pauli_network.network import PauliNetwork
from tnvm.transpiler.pauli_network.sweep import NODE, SWEEP, begin, cross, new_sweep, turn_round
from tnvm.transpiler.pauli_network.tableau import WIDEST
from tnvm.vm.jit import compiled, entry
from tnvm.vm.numbers import COMPLEX
from tnvm.vm.pointers import DOUBLE, INT, INTS, VOID, Struct, StructType, copy_words, ints, shift
from tnvm.vm.randomness import uniform

ANNEALER = StructType(
    "Annealer",
    sweep=SWEEP,
    most=INT,  # entanglers that there is room for
    best=NODE,
    best_frame=INTS,  # at its start
    best_length=INT,
    best_count=INT,
    best_weight=INT,
    best_depth=INT,
    weights=INTS,  # of an entangler on each pair of wires
    is_by_count=INT,
    is_by_depth=INT,
    levels=INTS,
    heat=DOUBLE,
    margin=DOUBLE,  # at first, as a share of the best count
    visits=INT,  # to nodes, so far
    key=INT,
    stream=INT,
    draws=INT,
)
_VISITS = 400  # take as long as a descent, and count as a try
_MARGINS = 0.05, 0.32
_FIRST_HEAT, _LEAST_HEAT, _MOST_HEAT = 0.04, 0.005, 0.5
_QUENCH = 0.05  # the last share of the tries, which have no heat


class Annealer:
    def __init__(self, network: PauliNetwork, context: Context) -> None:
        wires, cost, key, stream = network.wires, context.cost, context.key, context.stream
        used = {(wires[a], wires[b]) for a, b, _, _ in network.nodes if b >= 0}
        joined, room = cost.neighbours(wires, used), len(network.nodes) + 16
        weights = np.zeros((len(wires), len(wires)), np.int64)
        for (j, a), (k, b) in itertools.permutations(enumerate(wires), 2):
            weights[j, k] = (joined[j] >> k | joined[k] >> j) & 1 and cost.weight((a, b))
        has_cliffords = all(cost.basis.local(wire).has_cliffords for wire in wires)
        sweep = new_sweep(network, joined, room + 1, has_cliffords)
        sweep.free_ahead, sweep.free_behind = [
            sum([1 << k for k, wire in enumerate(wires) if wire in free])
            for free in (context.free_ends, context.free_starts)
        ]
        self._network, (low, high) = network, _MARGINS
        self._state = ANNEALER.new(
            sweep=sweep,
            most=sweep.count + room,
            best=sweep.held["ahead"].copy(),
            best_frame=sweep.held["frame"].copy(),
            best_length=sweep.num_ahead,
            best_count=sweep.count,
            weights=weights,
            is_by_count=cost.objective == "count",
            is_by_depth=cost.objective == "depth",
            levels=ints(joined),
            heat=_FIRST_HEAT,
            margin=low * (high / low) ** random.Random(hash((key, stream))).random(),
            key=key,
            stream=stream,
        )

    def run(self, tries: int, last: int) -> None:
        """Until it has made this many in all. It cools towards the `last`."""
        _anneal[COMPLEX].call(self._state.address, tries * _VISITS, last * _VISITS)

    def best(self) -> list[Step]:
        """The latest of those that are as good as any."""
        nodes = self._state.held["best"][: self._state.best_length]
        labels = self._state.held["best_frame"][:, 0].tolist()
        sources = [(label.bit_length() - 1) % WIDEST for label in labels]
        return self._network.steps(nodes[::-1].tolist(), sources)


@entry(VOID, ANNEALER, INT, INT, for_python=True)
def _anneal(state: Struct, visits: int, max_visits: int) -> None:
    sweep = state.sweep
    if not state.visits:
        state.best_weight, state.best_depth = _weight_and_depth(state)
    while state.visits < visits and sweep.count:
        left = 1 - _QUENCH - state.visits / max_visits
        is_hot = sweep.count > state.best_count + (state.margin * state.best_count + 1) * left
        heat = state.heat * (0.99 if is_hot else 1.01)
        if _LEAST_HEAT <= heat <= _MOST_HEAT:
            state.heat = heat
        for _ in range(2):
            _sweep(state, state.heat if left > 0 else 0.0)
        state.visits += sweep.num_ahead + sweep.count
        if not state.is_by_count or sweep.count <= state.best_count:
            _keep_unless_worse(state)


@compiled
def _sweep(state: Struct, heat: float) -> None:
    sweep = state.sweep
    begin(sweep)
    while sweep.num_ahead:
        if shift(sweep.ahead, sweep.num_ahead - 1).b >= 0:
            state.draws += 1
            luck = uniform(state.key, state.stream, state.draws)
            move(sweep, luck, heat if sweep.count < state.most else 0.0)
        if sweep.num_ahead:
            cross(sweep)
    turn_round(sweep)


@compiled
def _keep_unless_worse(state: Struct) -> None:
    sweep = state.sweep
    weight, depth = _weight_and_depth(state)
    deeper, heavier = depth - state.best_depth, weight - state.best_weight
    if (deeper or heavier if state.is_by_depth else heavier or deeper) <= 0:
        state.best_count, state.best_length = sweep.count, sweep.num_ahead
        state.best_weight, state.best_depth = weight, depth
        copy_words(state.best, sweep.ahead, 4 * sweep.num_ahead)
        copy_words(state.best_frame, sweep.frame, 2 * sweep.num_wires)


@compiled
def _weight_and_depth(state: Struct) -> tuple[int, int]:
    sweep, levels, weight, depth = state.sweep, state.levels, 0, 0
    for wire in range(sweep.num_wires):
        levels[wire] = 0
    for place in range(sweep.num_ahead):
        a, b = shift(sweep.ahead, place).a, shift(sweep.ahead, place).b
        if b >= 0:
            weight += state.weights[a * sweep.num_wires + b]
            levels[a] = levels[b] = 1 + (levels[a] if levels[a] > levels[b] else levels[b])
            depth = levels[a] if levels[a] > depth else depth
    return weight, depth
