"""A qubit circuit as a Pauli network: Clifford entanglers, and rotations about Pauli operators.

Each axis is labelled with the Pauli operator that it is at the start of the circuit. Local Clifford
gates then drop out, and rotations with one label merge, however far apart they are.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tnvm.decompose.euler import rotation
from tnvm.synthesis.optimizer.local import QUARTER, X, Y, Z, turns_of
from tnvm.synthesis.optimizer.paulis import WIDEST, Pauli, eighths_of, swapped, times
from tnvm.synthesis.optimizer.steps import CZ, LOCAL, Body, Step
from tnvm.synthesis.output import ROUNDING

_IDENTITY = np.eye(2, dtype=complex)

# An entangler is two wires and their labels; a rotation is a wire, ~its number, its label and 0.
Node = Sequence[int]


class Rotation(NamedTuple):
    axis: Pauli
    angle: float


class _Frame:
    """What X and Z on each wire are at the start, after the quarter turns so far."""

    def __init__(self, num_wires: int) -> None:
        self.wires = [[(1 << wire, 0), (1 << WIDEST + wire, 0)] for wire in range(num_wires)]
        self.turns, self.eighths = list[Pauli](), 0

    def pauli(self, wire: int, axis: int) -> Pauli:
        x, z = self.wires[wire]
        return x if axis == X else z if axis == Z else times(x, z, 1)

    def axis_of(self, wire: int, label: int) -> int:
        x, z = self.wires[wire]
        return X if label == x[0] else Z if label == z[0] else Y

    def turn(self, wire: int, axis: int, count: int) -> None:
        """By exp(i pi P / 4), `count` times."""
        own, pauli = self.wires[wire], self.pauli(wire, axis)
        pauli = pauli if count > 0 else _negated(pauli)
        for _ in range(abs(count)):
            self.turns.append(pauli)
            own[:] = [old if old[0] == pauli[0] else times(old, pauli, 1) for old in own]

    def entangle(self, a: int, b: int) -> None:
        """CZ is these three turns, and an eighth of a circle in phase."""
        first, second = self.wires[a], self.wires[b]
        self.turns += [times(first[1], second[1]), _negated(first[1]), _negated(second[1])]
        first[0], second[0] = times(first[0], second[1]), times(second[0], first[1])
        self.eighths += 1


def _negated(pauli: Pauli) -> Pauli:
    return pauli[0], pauli[1] ^ 2


class Network:
    """An angle within `negligible` of a Clifford one is taken as that, and adds to the error."""

    def __init__(self, steps: Iterable[Step], num_wires: int, negligible: float) -> None:
        self._frame, self._negligible = _Frame(num_wires), negligible
        self._phase = self._error = 0.0
        self._nodes: list[Node] = []
        self._rotations: dict[int, Rotation] = {}  # by their places among the nodes
        self._latest: dict[int, int] = {}  # the place of the last rotation with each label
        for kind, wires, matrix in steps:
            if kind == LOCAL:
                turns, phase, error = turns_of(
                    matrix, self._earlier(self._frame.pauli(wires[0], Z))[1], negligible
                )
                self._phase = math.remainder(self._phase + phase, math.tau)
                self._error += error
                for axis, angle in turns:
                    self._rotate(wires[0], axis, angle)
            else:
                self._nodes.append((*wires, *[self._frame.pauli(wire, Z)[0] for wire in wires]))
                self._frame.entangle(*wires)
        self.rotations = list(self._rotations.values())
        numbers = {~place: ~number for number, place in enumerate(self._rotations)}
        kept = [node for node in self._nodes if node[1] >= 0 or node[1] in numbers]
        self.nodes: list[Node] = [(a, numbers.get(b, b), p, q) for a, b, p, q in kept]

    def _rotate(self, wire: int, axis: int, angle: float) -> None:
        if not angle:
            return
        pauli = self._frame.pauli(wire, axis)
        if abs(math.remainder(angle, QUARTER)) > self._negligible:
            place, earlier = self._earlier(pauli)
            angle += earlier
            self._rotations.pop(place, None)
        quarters = round(angle / QUARTER)
        self._frame.turn(wire, axis, -quarters)
        rest, place = angle - quarters * QUARTER, len(self._nodes)
        if abs(rest) <= self._negligible:
            self._error += abs(rest) / 2
        else:
            self._rotations[place], self._latest[pauli[0]] = Rotation(pauli, rest), place
            self._nodes.append((wire, ~place, pauli[0], 0))

    def _earlier(self, pauli: Pauli) -> tuple[int, float]:
        """The place and the angle of a rotation about it that can come here; or -1 and 0."""
        if (place := self._latest.get(pauli[0])) in self._rotations:
            mask = swapped(pauli[0])
            for own, ((label, k), angle) in reversed(self._rotations.items()):
                if own == place:
                    return own, angle if k == pauli[1] else -angle
                if (label & mask).bit_count() % 2:
                    break
        return -1, 0.0

    def body(self, nodes: Iterable[Node]) -> Body:
        """The circuit of other nodes, which must end on the same labels for each wire."""
        goal = self._frame
        frame, steps = _Frame(len(goal.wires)), list[Step]()
        pending = [_IDENTITY] * len(goal.wires)

        def turn(wire: int, axis: int, count: int) -> None:
            frame.turn(wire, axis, count)
            pending[wire] = rotation(axis, -count * QUARTER) @ pending[wire]

        def bring_to_z(wire: int, label: int) -> None:
            if (axis := frame.axis_of(wire, label)) != Z:
                turn(wire, X + Y - axis, 1)

        for a, b, p, q in nodes:
            if b < 0:
                (pauli, angle), axis = self.rotations[~b], frame.axis_of(a, p)
                sign = 1 if frame.pauli(a, axis) == pauli else -1
                steps.append(Step(LOCAL, (a,), rotation(axis, sign * angle) @ pending[a]))
                pending[a] = _IDENTITY
                continue
            for wire, label in (a, p), (b, q):
                bring_to_z(wire, label)
                steps.append(Step(LOCAL, (wire,), pending[wire]))
                pending[wire] = _IDENTITY
            steps.append(Step(CZ, (a, b)))
            frame.entangle(a, b)
        for wire, (x, z) in enumerate(goal.wires):
            bring_to_z(wire, z[0])
            turn(wire, X, 0 if frame.pauli(wire, Z) == z else 2)
            turn(wire, Z, 0 if frame.axis_of(wire, x[0]) == X else 1)
            turn(wire, Z, 0 if frame.pauli(wire, X) == x else 2)
            steps.append(Step(LOCAL, (wire,), pending[wire]))
        assert frame.wires == goal.wires
        between = [*map(_negated, frame.turns), *goal.turns[::-1]]
        eighths = (eighths_of(between, len(pending)) + goal.eighths - frame.eighths) % 8
        error = self._error + ROUNDING * (len(steps) + len(self.rotations))
        return Body(steps, self._phase + eighths * math.pi / 4, error)
