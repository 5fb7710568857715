"""Take a state along one branch of a circuit: unitary stretches, with channels between them."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from tnvm.circuit import lowering
from tnvm.circuit.channel import Channel, builtin_kind
from tnvm.circuit.circuit import Circuit
from tnvm.circuit.observables import constant_factor
from tnvm.circuit.operation import ALWAYS, Operation
from tnvm.circuit.parameters import Parameter, Value, substitute
from tnvm.compiler.graph import Factor, Graph, Observable
from tnvm.devices.state import State
from tnvm.expr.tensor import Constant
from tnvm.support.checks import Array

Choose = Callable[[Array], int]  # picks an outcome, given the probability of each
_NO_PARAMETERS = np.empty(0)
_EXCHANGE = Constant([[0, 1], [1, 0]])
_ROUNDING = 8  # machine epsilons, below which a probability may be a cancelled zero


class _Stretch(NamedTuple):
    when: Mapping[int, int]
    graph: Graph


def follow(state: State, circuit: Circuit, x: Array, choose: Choose) -> list[int]:
    """Run a circuit on a state, and return its dits."""
    dits, values = [0] * len(circuit.dits), dict[Parameter, Value]()
    for part in circuit._derived("stretches", lambda: _parts(circuit)):
        if part.when is not ALWAYS and any(dits[dit] != value for dit, value in part.when.items()):
            continue
        if isinstance(part, _Stretch):
            state.evolve(part.graph, x)
            continue
        kind = builtin_kind(part.gate)
        if kind:
            outcome = _measure(state, part.wires[0], choose, resets=kind in ("reset", "initialize"))
        else:
            values = values or dict(zip(circuit.parameters, x.tolist(), strict=True))
            assert isinstance(part.gate, Channel)
            operators = part.gate.kraus([substitute(value, values) for value in part.params])
            outcome = apply_channel(state, operators, part.wires, choose)
        if part.dit is not None:
            dits[part.dit] = 0 if kind == "initialize" else outcome
    return dits


def apply_channel(state: State, operators: Array, wires: tuple[int, ...], choose: Choose) -> int:
    """Apply one of a stack of Kraus operators. One that ends its wires leaves them in |0>."""
    square = np.zeros((len(operators), *operators.shape[2:] * 2), complex)
    square[:, : operators.shape[1]] = operators
    effects = [constant_factor(operator.conj().T @ operator, wires) for operator in square]
    weights = np.array([state.expectation(Observable(state.radices, ((e,),))) for e in effects])
    largest = np.linalg.norm(square, 2, axis=(1, 2)) ** 2  # that each probability can be
    weights[weights < _ROUNDING * np.finfo(state.dtype).eps * largest] = 0
    outcome = choose(weights)
    factor = constant_factor(square[outcome] / math.sqrt(weights[outcome]), wires)
    state.evolve(Graph.of_chain(state.radices, [factor], 0), _NO_PARAMETERS)
    return outcome


def _measure(state: State, wire: int, choose: Choose, resets: bool) -> int:
    outcome = choose(state.probabilities((wire,)))
    state.collapse((wire,), (outcome,))
    if resets and outcome:
        exchange = Factor(_EXCHANGE, (), (wire,), (0, outcome))
        state.evolve(Graph.of_chain(state.radices, [exchange], 0), _NO_PARAMETERS)
    return outcome


def _parts(circuit: Circuit) -> list[_Stretch | Operation]:
    radices, indices = circuit.radices, circuit._indices()
    parts: list[_Stretch | Operation] = []
    phase = circuit.global_phase
    for (is_channel, when), run in itertools.groupby(
        circuit, lambda o: (type(o.gate) is Channel, o.when)
    ):
        if is_channel:
            parts += run
            continue
        operations = [operation._replace(when=ALWAYS) for operation in run]
        own_phase, phase = (0.0, phase) if when else (phase, 0.0)
        parts.append(
            _Stretch(when, lowering.unitary_graph(radices, operations, indices, own_phase))
        )
    if phase:
        parts.append(_Stretch(ALWAYS, lowering.unitary_graph(radices, (), indices, phase)))
    return parts
