"""Many shots of a circuit with channels. Shots that have had the same outcomes share one state.

The states that have reached an operation are the rows of one array, so each operation is a few
calls however many they are. An array that would outgrow the cache goes on in parts.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.evaluation import trajectory
from tnvm.circuit.gates.channel import Channel, builtin_kind
from tnvm.circuit.operation import Operation
from tnvm.compiler.graph import Graph
from tnvm.devices.cpu import CpuState
from tnvm.devices.marginals import collapse, marginals
from tnvm.sim.sampling import split_rows
from tnvm.support.checks import Array

LARGEST_STATE = 1 << 20  # one is held for each halving of the shots
_ELEMENTS = 1 << 18  # in a batch
_NO_PARAMETERS = np.empty(0)


class ShotBatch(NamedTuple):
    states: Array
    dits: Array
    shots: Array


LazyBatch = Callable[[], ShotBatch]


class BatchRunner:
    """Runs shots in batches. It uses the plans and threads of `state`, and does not change it."""

    def __init__(
        self, state: CpuState, circuit: Circuit, x: Array, generator: np.random.Generator
    ) -> None:
        self._state, self._circuit, self._x, self._generator = state, circuit, x, generator
        self._operators = trajectory.operators_at(circuit, x)

    def batches(self, shots: int) -> Iterator[ShotBatch]:
        """The batches that reach the end of the circuit."""
        parts, state = trajectory.parts_of(self._circuit), self._state
        zero, dits = (
            np.eye(1, state.size, dtype=state.dtype),
            np.zeros((1, len(self._circuit.dits)), int),
        )
        waiting: list[tuple[int, LazyBatch]] = [
            (0, lambda: ShotBatch(zero, dits, np.array([shots])))
        ]
        while waiting:
            start, make = waiting.pop()
            batch = make()
            for position, part in enumerate(parts[start:], start + 1):
                holds = np.ones(len(batch.shots), bool)
                for dit, value in part.when.items():
                    holds &= batch.dits[:, dit] == value
                if not isinstance(part, Operation):
                    state.evolve_rows(part.graph, self._x, batch.states, np.flatnonzero(holds))
                elif holds.any():
                    *others, make = self._split(batch, part, holds)
                    waiting += [(position, other) for other in others]
                    batch = make()
            yield batch

    def _split(self, batch: ShotBatch, operation: Operation, holds: Array) -> list[LazyBatch]:
        """The batches after a channel, built on demand. That with the fewest shots is last."""
        weights = self._weights(batch.states, operation)
        weights[~holds] = np.eye(1, weights.shape[1])
        parents, outcomes, shots = split_rows(weights, batch.shots, self._generator)
        outcomes[~holds[parents]] = -1
        count = math.ceil(len(parents) / max(_ELEMENTS // self._state.size, 1))
        shares = np.array_split(np.arange(len(parents)), count)
        is_same = count == 1 and len(parents) == len(batch.shots)

        def make(share: Array) -> ShotBatch:
            rows = parents[share]
            states, dits = batch[:2] if is_same else (batch.states[rows], batch.dits[rows])
            made = ShotBatch(states, dits, shots[share])
            self._act(made, operation, outcomes[share])
            return made

        return [functools.partial(make, s) for s in sorted(shares, key=lambda s: -shots[s].sum())]

    def _weights(self, states: Array, operation: Operation) -> Array:
        radices, wires = self._state.radices, operation.wires
        if builtin_kind(operation.gate):
            return marginals(states, radices, wires)
        operators = self._operators(operation)
        if operators.fixed_weights is not None:
            return np.tile(operators.fixed_weights, (len(states), 1))
        if operators.diagonal_effects is not None:
            return np.asarray(marginals(states, radices, wires) @ operators.diagonal_effects.T)
        columns = []
        for outcome in range(len(operators.stack)):
            moved = states.copy()
            self._apply(operators.graph(outcome, radices, wires), moved, np.arange(len(moved)))
            columns.append(marginals(moved, radices, ()))
        return np.asarray(np.hstack(columns) * operators.largest)

    def _act(self, batch: ShotBatch, operation: Operation, outcomes: Array) -> None:
        """Apply each row's outcome of a channel. A row whose outcome is -1 is left alone."""
        assert isinstance(operation.gate, Channel)
        radices, wires, kind = self._state.radices, operation.wires, builtin_kind(operation.gate)
        seen = [outcome for outcome in np.unique(outcomes).tolist() if outcome >= 0]
        if kind:
            collapse(batch.states, radices, wires, outcomes)
            graphs = {
                k: trajectory.lowering_to_zero(radices, wires[0], k)
                for k in seen
                if k and kind in ("reset", "initialize")
            }
        else:
            operators = self._operators(operation)
            graphs = {
                k: operators.graph(k, radices, wires) for k in seen if not operators.is_idle[k]
            }
        for outcome, graph in graphs.items():
            self._apply(graph, batch.states, np.flatnonzero(outcomes == outcome))
        if not kind and operators.fixed_weights is None:
            collapse(batch.states, radices, (), np.minimum(outcomes, 0))
        if operation.dit is not None:
            batch.dits[outcomes >= 0, operation.dit] = outcomes[outcomes >= 0] * (
                kind != "initialize"
            )

    def _apply(self, graph: Graph, states: Array, rows: Array) -> None:
        self._state.evolve_rows(graph, _NO_PARAMETERS, states, rows)
