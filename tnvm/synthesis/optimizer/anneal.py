"""Simulated annealing of a Pauli network: each sweep tries a move on every entangler.

A wide network melts at a heat that hardly stirs a narrow one. So a thermostat holds the count a
little above the best so far, and lowers that margin to nothing as the tries run out.
"""

import random

from tnvm.synthesis.optimizer.moves import move
from tnvm.synthesis.optimizer.network import Network
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.steps import Body
from tnvm.synthesis.optimizer.sweep import NODE, SWEEP, begin, cross, new_sweep, turn_round
from tnvm.vm.jit import compiled, entry
from tnvm.vm.numbers import COMPLEX
from tnvm.vm.pointers import DOUBLE, INT, INTS, VOID, Struct, StructType, copy_record, ints, shift
from tnvm.vm.randomness import uniform

ANNEALER = StructType(
    "Annealer",
    sweep=SWEEP,
    most=INT,  # entanglers that there is room for
    best=NODE,
    best_length=INT,
    best_count=INT,
    best_depth=INT,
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
    def __init__(self, plan: Plan, network: Network, stream: int) -> None:
        wires, room = range(len(plan.radices)), len(network.nodes) + 16
        joined = [sum([plan.joins(a, b) << b for b in wires]) for a in wires]
        sweep = new_sweep(network, joined, room + 1, plan.can_change_basis)
        self._network, (low, high) = network, _MARGINS
        self._state = ANNEALER.new(
            sweep=sweep,
            most=sweep.count + room,
            best=sweep.held["ahead"].copy(),
            best_length=sweep.num_ahead,
            best_count=sweep.count,
            is_by_depth=plan.is_by_depth,
            levels=ints(joined),
            heat=_FIRST_HEAT,
            margin=low * (high / low) ** random.Random(hash((plan.key, stream))).random(),
            key=plan.key,
            stream=stream,
        )

    def run(self, tries: int, last: int) -> None:
        """Until it has made this many in all. It cools towards the `last`."""
        _anneal[COMPLEX].call(self._state.address, tries * _VISITS, last * _VISITS)

    def best(self) -> Body:
        """The latest of those that are as good as any."""
        return self._network.body(
            self._state.held["best"][: self._state.best_length][::-1].tolist()
        )


@entry(VOID, ANNEALER, INT, INT, for_python=True)
def _anneal(state: Struct, visits: int, max_visits: int) -> None:
    sweep = state.sweep
    if not state.visits:
        state.best_depth = _depth(state)
    while state.visits < visits and sweep.count:
        left = 1 - _QUENCH - state.visits / max_visits
        is_hot = sweep.count > state.best_count + (state.margin * state.best_count + 1) * left
        heat = state.heat * (0.99 if is_hot else 1.01)
        state.heat = (
            _MOST_HEAT if heat > _MOST_HEAT else _LEAST_HEAT if heat < _LEAST_HEAT else heat
        )
        for _ in range(2):
            _sweep(state, state.heat if left > 0 else 0.0)
        state.visits += sweep.num_ahead + sweep.count
        if state.is_by_depth or sweep.count <= state.best_count:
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
    sweep, depth = state.sweep, _depth(state)
    deeper, longer = depth - state.best_depth, sweep.count - state.best_count
    if (deeper or longer if state.is_by_depth else longer or deeper) <= 0:
        state.best_count, state.best_depth, state.best_length = sweep.count, depth, sweep.num_ahead
        for place in range(sweep.num_ahead):
            copy_record(shift(state.best, place), shift(sweep.ahead, place))


@compiled
def _depth(state: Struct) -> int:
    sweep, levels, depth = state.sweep, state.levels, 0
    for wire in range(sweep.num_wires):
        levels[wire] = 0
    for place in range(sweep.num_ahead):
        a, b = shift(sweep.ahead, place).a, shift(sweep.ahead, place).b
        if b >= 0:
            levels[a] = levels[b] = 1 + (levels[a] if levels[a] > levels[b] else levels[b])
            depth = levels[a] if levels[a] > depth else depth
    return depth
