"""From steps to operations in the gates that were asked for, with few local gates."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.operation import Operation
from tnvm.decompose.euler import nearest_euler, rotation
from tnvm.runtime import clock
from tnvm.support.checks import Array
from tnvm.synthesis.optimizer.forms import form_of
from tnvm.synthesis.optimizer.local import EIGHTH, QUARTER, Y, Z
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.speller import Call, Speller
from tnvm.synthesis.optimizer.steps import CZ, FENCE, LOCAL, Body, Builder, Step
from tnvm.synthesis.output import ROUNDING

_IDENTITY, _X, _Z = np.eye(2, dtype=complex), np.array([[0, 1], [1, 0j]]), np.diag([1, -1 + 0j])
# What a local gate may be left with, so that the rest of it passes CZ.
_REMAINDERS = [rotation(Z, k * QUARTER) @ flip for flip in (_IDENTITY, _X) for k in range(4)]

_NEAR = 1e-13

Angles = tuple[float, float, float]  # Euler's
Way = tuple[Gate, int, tuple[int, ...]]  # a gate like CX, 1 or -1 for its direction, and remainders


class _Leg(NamedTuple):
    """One wire's local gates before an entangler, and what is left for after it."""

    calls: list[Call]
    flips: bool  # whether that holds an X, which CZ turns into XZ
    leaving: tuple[Array, Array]  # without and with a Z from the other wire
    error: float


def operations_of(plan: Plan, body: Body, allowance: float, deadline: float = math.inf) -> Body:
    """Local gates may be off by `allowance` in all."""
    return Writer(plan, allowance / (2 * len(body.steps) + 1)).written(body, deadline)


class Writer(Builder):
    """Each wire holds back its local gate, and passes on what it can through the next entangler."""

    def __init__(self, plan: Plan, tolerance: float) -> None:
        super().__init__()
        self._plan, self._tolerance, self._pending = plan, tolerance, dict[int, Array]()
        self._spellers: dict[int, Speller] = {}
        self._way = functools.cache(self._find_way)
        self._cheapest = functools.cache(self._find_cheapest)
        self._weights = functools.cache(self._find_weights)
        self._leg = functools.lru_cache(4096)(self._find_leg)

    def written(self, body: Body, deadline: float = math.inf) -> Body:
        """Every step is a fence then."""
        for step in clock.until(deadline, body.steps):
            self._add(step)
        self._flush(tuple(self._pending))
        return body.via(self.taken())

    def _add(self, step: Step) -> None:
        kind, wires, value = step
        if kind == LOCAL:
            earlier = self._pending.get(wires[0])
            self._pending[wires[0]] = value if earlier is None else value @ earlier
            self.error += ROUNDING
        elif kind == CZ and self._plan.like_cx:
            self._add_cz(wires)
        else:
            self._flush(wires)
            kept = value if kind == FENCE else Operation(self._plan.entanglers[kind], wires, value)
            self.steps.append(Step(FENCE, wires, kept))

    def _flush(self, wires: tuple[int, ...]) -> None:
        for wire in wires:
            if (matrix := self._pending.pop(wire, None)) is not None:
                spelling = self.speller(len(matrix))(matrix)
                self._write(wire, spelling.calls)
                self.charge(spelling.phase, spelling.error)

    def _write(self, wire: int, calls: list[Call]) -> None:
        on = (wire,)
        self.steps += [Step(FENCE, on, Operation(gate, on, x)) for gate, x in calls]

    def speller(self, radix: int) -> Speller:
        if radix not in self._spellers:
            gates = tuple([gate for gate in self._plan.local if gate.radices == (radix,)])
            self._spellers[radix] = Speller(gates, radix, self._plan.is_own, self._tolerance)
        return self._spellers[radix]

    def _add_cz(self, wires: Edge) -> None:
        """As the gate like CX, either way round, that needs the fewest local gates before it."""
        arriving = [self._angles(self._pending.get(wire, _IDENTITY)) for wire in wires]
        directions = self._plan.allows(wires), self._plan.allows(wires[::-1])
        gate, step, remainders = self._way(*map(_kind_of, arriving), directions)
        on, form = wires[::step], form_of(gate)
        first, second = map(self._leg, (gate, gate), (0, 1), arriving[::step], remainders)
        for wire, own, other in (on[0], first, second), (on[1], second, first):
            self._write(wire, own.calls)
            self._pending[wire] = own.leaving[other.flips]
        self.steps.append(Step(FENCE, on, Operation(gate, on)))
        phase = math.pi * (first.flips and second.flips) - form.phase
        self.charge(phase, first.error + second.error + form.error)

    def _angles(self, matrix: Array) -> Angles:
        """Without their rounding, so that they recur. The phase and the error are charged."""
        phase, error, angles = nearest_euler(matrix, _NEAR)
        for k, angle in enumerate(angles):
            if abs(rest := math.remainder(angle, EIGHTH)) < _NEAR:
                angles[k], error = round(angle / EIGHTH) * EIGHTH, error + abs(rest) / 2
        self.charge(phase, error + ROUNDING)
        return angles[0], angles[1], angles[2]

    def _find_way(self, first: Angles, second: Angles, directions: tuple[bool, bool]) -> Way:
        ways = list[tuple[float, Way]]()
        for gate, step in itertools.product(
            self._plan.like_cx, itertools.compress((1, -1), directions)
        ):
            weights, remainders = zip(
                *map(self._cheapest, (gate, gate), (0, 1), (first, second)[::step]), strict=True
            )
            ways.append((sum(weights), (gate, step, remainders)))
        return min(ways, key=lambda pair: pair[0])[1]

    def _find_cheapest(self, gate: Gate, place: int, angles: Angles) -> tuple[float, int]:
        """The weight of a remainder, and which. Of equals, it is the one that passes on least."""
        passed = [k // 4 + abs(math.remainder(angles[2] - k * QUARTER, math.tau)) for k in range(8)]
        weights = self._weights(gate, place, *angles[:2])
        return min([(weights[k] + passed[k] / 1000, k) for k in range(8)])

    def _find_weights(self, gate: Gate, place: int, first: float, tilt: float) -> list[float]:
        """Of each remainder. The last turn always passes, so it does not matter."""
        speller, undo = self.speller(2), form_of(gate).before[place].conj().T
        start = rotation(Y, tilt) @ rotation(Z, first)
        return [speller.weight(speller(undo @ own @ start).calls) for own in _REMAINDERS]

    def _find_leg(self, gate: Gate, place: int, angles: Angles, remainder: int) -> _Leg:
        form, (first, tilt, last) = form_of(gate), angles
        before, after, start = (
            form.before[place],
            form.after[place].conj().T,
            rotation(Y, tilt) @ rotation(Z, first),
        )
        spelling = self.speller(2)(before.conj().T @ _REMAINDERS[remainder] @ start)
        passing = rotation(Z, last) @ start @ (before @ spelling.matrix).conj().T
        is_kept = _X.real == (flips := remainder >= 4)  # only rounding is in the other entries
        error, passing = np.abs(passing[~is_kept]).max() + 4 * ROUNDING, passing * is_kept
        return _Leg(spelling.calls, flips, (passing @ after, passing @ _Z @ after), float(error))


def _kind_of(angles: Angles) -> Angles:
    """Odd angles all count as alike when a way is chosen."""
    first, tilt, last = [
        1.0 if abs(math.remainder(angle, EIGHTH)) > _NEAR else angle for angle in angles
    ]
    return first, tilt, last
