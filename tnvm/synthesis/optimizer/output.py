"""From steps to operations in the gates that were asked for, with few local gates."""

import itertools
import math

import numpy as np

from tnvm.circuit.decompose import rotation, simple_euler_angles
from tnvm.circuit.gate import Gate
from tnvm.circuit.operation import Operation
from tnvm.support.checks import Array
from tnvm.synthesis.optimizer.forms import form_of
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.speller import Speller, Spelling
from tnvm.synthesis.optimizer.steps import CZ, FENCE, LOCAL, ROUNDING, Body, Builder, Step

_IDENTITY, _X, _Z = np.eye(2, dtype=complex), np.array([[0, 1], [1, 0j]]), np.diag([1, -1 + 0j])
# What a local gate may be left with, so that the rest of it passes CZ.
_REMAINDERS = [rotation(2, k * math.pi / 2) @ flip for flip in (_IDENTITY, _X) for k in range(4)]

Leg = tuple[Gate, int]  # a gate like CX, and one of its two places


def operations_of(plan: Plan, body: Body, allowance: float) -> Body:
    """Every step is a fence then. Local gates may be off by `allowance` in all."""
    writer = _Writer(plan, allowance / (2 * len(body.steps) + 1))
    for step in body.steps:
        writer.add(step)
    writer.flush(tuple(writer.pending))
    return body.via(writer.body())


class _Writer(Builder):
    """Each wire holds back its local gate, and passes on what it can through the next entangler."""

    def __init__(self, plan: Plan, tolerance: float) -> None:
        super().__init__()
        self._plan, self._tolerance, self.pending = plan, tolerance, dict[int, Array]()
        self._spellers: dict[int, Speller] = {}
        self._choices: dict[tuple[Leg, tuple[int, ...]], tuple[float, int]] = {}

    def add(self, step: Step) -> None:
        kind, wires, value = step
        if kind == LOCAL:
            earlier = self.pending.get(wires[0])
            self.pending[wires[0]] = value if earlier is None else value @ earlier
            self.error += ROUNDING
        elif kind == CZ and self._plan.like_cx:
            self._add_cz(wires)
        else:
            self.flush(wires)
            kept = value if kind == FENCE else Operation(self._plan.entanglers[kind], wires, value)
            self.steps.append(Step(FENCE, wires, kept))

    def flush(self, wires: tuple[int, ...]) -> None:
        for wire in wires:
            if (matrix := self.pending.pop(wire, None)) is not None:
                self._write(wire, spelling := self._speller(len(matrix))(matrix))
                self.charge(spelling.phase, spelling.error)

    def _write(self, wire: int, spelling: Spelling) -> None:
        on = (wire,)
        self.steps += [Step(FENCE, on, Operation(gate, on, x)) for gate, x in spelling.calls]

    def _speller(self, radix: int) -> Speller:
        if radix not in self._spellers:
            gates = tuple([gate for gate in self._plan.local if gate.radices == (radix,)])
            self._spellers[radix] = Speller(gates, radix, self._plan.is_own, self._tolerance)
        return self._spellers[radix]

    def _add_cz(self, wires: tuple[int, ...]) -> None:
        """As the gate like CX, either way round, that needs the fewest local gates before it."""
        arriving = {wire: self.pending.get(wire, _IDENTITY) for wire in wires}
        angles = {wire: simple_euler_angles(matrix) for wire, matrix in arriving.items()}
        ways = itertools.product(
            self._plan.like_cx, filter(self._plan.allows, (wires, wires[::-1]))
        )
        choices = {
            (g, on): [self._choice((g, k), angles[w]) for k, w in enumerate(on)] for g, on in ways
        }
        gate, on = min(choices, key=lambda way: choices[way][0][0] + choices[way][1][0])
        form, passing = form_of(gate), list[Array]()
        for place, (wire, (_, remainder)) in enumerate(zip(on, choices[gate, on], strict=True)):
            self._write(wire, spelling := self._spelled((gate, place), angles[wire], remainder))
            passing.append(
                self._monomial(arriving[wire] @ (form.before[place] @ spelling.matrix).conj().T)
            )
        self.steps.append(Step(FENCE, on, Operation(gate, on)))
        for wire, own, other, after in zip(on, passing, passing[::-1], form.after, strict=True):
            self.pending[wire] = (own if other[0, 0] else own @ _Z) @ after.conj().T  # X brings a Z
        is_negated = not passing[0][0, 0] and not passing[1][0, 0]
        self.charge(math.pi * is_negated - form.phase, form.error + 6 * ROUNDING)

    def _monomial(self, matrix: Array) -> Array:
        """Without the two entries that only rounding has left."""
        (a, b), (c, d) = matrix.tolist()
        is_diagonal = abs(a) > abs(b)
        self.error += max(abs(b), abs(c)) if is_diagonal else max(abs(a), abs(d))
        return np.array([[a, 0], [0, d]] if is_diagonal else [[0, b], [c, 0]])

    def _choice(self, leg: Leg, angles: tuple[float, float, float]) -> tuple[float, int]:
        """The weight of the cheapest remainder, and which. Odd angles all count as alike."""
        eighths = [angle / (math.pi / 4) for angle in angles]
        key = (
            leg,
            tuple([round(own) % 8 if abs(own - round(own)) < 1e-12 else -1 for own in eighths]),
        )
        if key not in self._choices:
            weights = [
                self._speller(2).weight(self._spelled(leg, angles, k).calls) for k in range(8)
            ]
            passed = [
                k // 4 + abs(math.remainder(angles[2] - k * math.pi / 2, math.tau))
                for k in range(8)
            ]
            self._choices[key] = min([(weights[k] + passed[k] / 1000, k) for k in range(8)])
        return self._choices[key]

    def _spelled(self, leg: Leg, angles: tuple[float, float, float], remainder: int) -> Spelling:
        before = form_of(leg[0]).before[leg[1]]
        kept = _REMAINDERS[remainder] @ rotation(1, angles[1]) @ rotation(2, angles[0])
        return self._speller(2)(before.conj().T @ kept)
