"""Take a state along one branch of a circuit: unitary segments, with channels between them."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from tnvm.circuit.contents import Contents, derived, indices_of
from tnvm.circuit.evaluation import lowering
from tnvm.circuit.gates.channel import Channel, builtin_kind
from tnvm.circuit.gates.factors import EXCHANGE
from tnvm.circuit.operation import ALWAYS, Operation
from tnvm.circuit.parameters import Parameter, Value, substitute
from tnvm.compiler.graph import Factor, Graph
from tnvm.compiler.observables import Hermitian, Matrix, constant_factor
from tnvm.devices.state import State
from tnvm.expr.tensor import Constant
from tnvm.support.checks import Array
from tnvm.support.recent import remembered

Choose = Callable[[Array], int]  # picks an outcome, given the probability of each
_NO_PARAMETERS = np.empty(0)
_ROUNDING = 8  # machine epsilons, below which a probability may be a cancelled zero
_EXACT = 1e-14


class UnitarySegment(NamedTuple):
    when: Mapping[int, int]
    graph: Graph


class KrausOperators:
    """A channel's Kraus operators at fixed values. One that ends its wires leaves them in |0>."""

    def __init__(self, stack: Array) -> None:
        side = stack.shape[2]
        self.stack = np.zeros((len(stack), side, side), complex)
        self.stack[:, : stack.shape[1]] = stack
        self.effects = self.stack.conj().transpose(0, 2, 1) @ self.stack
        self.largest = np.linalg.norm(self.stack, 2, axis=(1, 2)) ** 2  # bounds each probability
        self.nbytes, diagonals = 2 * self.stack.nbytes, self.effects.diagonal(0, 1, 2).real

        def are_diagonal(matrices: Array, diagonals: Array, scales: Array) -> Array:
            gaps = np.abs(matrices - diagonals[..., None] * np.eye(side)).max(axis=(1, 2))
            return np.asarray(gaps <= _EXACT * scales)

        # Most noise does not look at the state, or only at the probabilities of its levels.
        is_mixture = are_diagonal(self.effects, self.largest[:, None], self.largest).all()
        self.fixed_weights = self.largest if is_mixture else None
        is_diagonal = are_diagonal(self.effects, diagonals, self.largest).all()
        self.diagonal_effects = diagonals if is_diagonal else None
        norms = np.sqrt(self.largest)
        self.is_idle = are_diagonal(self.stack, norms[:, None], norms)

    def graph(self, outcome: int, radices: tuple[int, ...], wires: tuple[int, ...]) -> Graph:
        """The graph of one Kraus operator, scaled to a norm of 1."""
        return _graph(self, outcome, radices, wires)


@remembered
def _graph(
    operators: KrausOperators, outcome: int, radices: tuple[int, ...], wires: tuple[int, ...]
) -> Graph:
    matrix = operators.stack[outcome] / math.sqrt(operators.largest[outcome] or 1)
    return Graph.of_chain(radices, [constant_factor(matrix, wires)], 0)


@remembered
def _operators(channel: Channel, values: tuple[Value, ...]) -> KrausOperators:
    return KrausOperators(channel.kraus(values))


def operators_at(circuit: Contents, x: Array) -> Callable[[Operation], KrausOperators]:
    """A function from a channel operation of the circuit to its Kraus operators at `x`."""

    @functools.cache
    def values() -> dict[Parameter, Value]:
        return dict(zip(circuit.parameters, x.tolist(), strict=True))

    return lambda o: _operators(o.gate, tuple([substitute(v, values()) for v in o.params]))


def follow(state: State, circuit: Contents, x: Array, choose: Choose) -> list[int]:
    """Run a circuit on a state, and return its dits."""
    dits, operators_of = [0] * len(circuit.dits), operators_at(circuit, x)
    for part in parts_of(circuit):
        if part.when is not ALWAYS and any(dits[dit] != value for dit, value in part.when.items()):
            continue
        if isinstance(part, UnitarySegment):
            state.evolve(part.graph, x)
            continue
        kind = builtin_kind(part.gate)
        if kind:
            outcome = _measure(state, part.wires[0], choose, resets=kind in ("reset", "initialize"))
        else:
            outcome = apply_channel(state, operators_of(part), part.wires, choose)
        if part.dit is not None:
            dits[part.dit] = 0 if kind == "initialize" else outcome
    return dits


def apply_channel(
    state: State, operators: KrausOperators, wires: tuple[int, ...], choose: Choose
) -> int:
    if operators.fixed_weights is not None:
        if not operators.is_idle[outcome := choose(operators.fixed_weights)]:
            state.evolve(operators.graph(outcome, state.radices, wires), _NO_PARAMETERS)
        return outcome
    effects = [Hermitian(state.radices, [Matrix(wires, Constant(e))]) for e in operators.effects]
    weights = np.array([state.expectation(effect) for effect in effects])
    weights[weights < _ROUNDING * np.finfo(state.dtype).eps * operators.largest] = 0
    outcome = choose(weights)
    factor = constant_factor(operators.stack[outcome] / math.sqrt(weights[outcome]), wires)
    state.evolve(Graph.of_chain(state.radices, [factor], 0), _NO_PARAMETERS)
    return outcome


def _measure(state: State, wire: int, choose: Choose, resets: bool) -> int:
    outcome = choose(state.probabilities((wire,)))
    state.collapse((wire,), (outcome,))
    if resets and outcome:
        state.evolve(lowering_to_zero(state.radices, wire, outcome), _NO_PARAMETERS)
    return outcome


@remembered
def lowering_to_zero(radices: tuple[int, ...], wire: int, level: int) -> Graph:
    return Graph.of_chain(radices, [Factor(EXCHANGE, (), (wire,), (0, level))], 0)


def parts_of(circuit: Contents) -> list[UnitarySegment | Operation]:
    return derived(circuit, "segments", lambda: _parts(circuit))


def _parts(circuit: Contents) -> list[UnitarySegment | Operation]:
    radices, indices = circuit.radices, indices_of(circuit)
    parts: list[UnitarySegment | Operation] = []
    phase = circuit.global_phase
    for (is_channel, when), run in itertools.groupby(
        circuit, lambda o: (type(o.gate) is Channel, o.when)
    ):
        if is_channel:
            parts += run
            continue
        operations = [operation._replace(when=ALWAYS) for operation in run]
        segment_phase, phase = (0.0, phase) if when else (phase, 0.0)
        graph = lowering.unitary_graph(radices, operations, indices, segment_phase)
        parts.append(UnitarySegment(when, graph))
    if phase:
        parts.append(UnitarySegment(ALWAYS, lowering.unitary_graph(radices, (), indices, phase)))
    return parts
