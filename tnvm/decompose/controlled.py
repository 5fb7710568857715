"""Any qubit gate as one-qubit steps with controls. Phases are kept, as they show under control."""

import cmath
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tnvm.bytecode.arguments import parameters_of
from tnvm.circuit.gates.factors import digits_of
from tnvm.circuit.gates.gate import Gate, factors_of
from tnvm.circuit.gates.library import global_phase_gate
from tnvm.circuit.gates.recognition import Parts, parts_of
from tnvm.decompose.euler import PAULIS, two_level_turns, u3_angles, u3_phase
from tnvm.decompose.generators import ConstantGate, Template, tensor_template
from tnvm.decompose.kak import u3_and_cx
from tnvm.errors import OutOfReachError
from tnvm.expr.tensor import AnyTensor, Symbolic
from tnvm.support.checks import Array
from tnvm.vm.vm import refuse_undefined

MAX_TURNS = 4096  # of two levels, for one gate
_NEGLIGIBLE = 1e-14
_TO_Z = {"X": ("ry", -math.pi / 2), "Y": ("rx", math.pi / 2)}


class Multiple(NamedTuple):
    """`scale` times one of the gate's parameters, or else just `scale`."""

    scale: float
    parameter: int | None = None

    def times(self, factor: float) -> "Multiple":
        return self._replace(scale=self.scale * factor)


class ElementaryGate(NamedTuple):
    name: str  # x, y, z, or with an angle: rx, ry, rz, p, phase
    wire: int
    angle: Multiple | None = None
    controls: tuple[tuple[int, int], ...] = ()  # each wire, and the level on which it is active
    is_undone: bool = False  # a later step undoes it, so it needs no further controls

    def angles(self, values: Sequence[Any]) -> list[Any]:
        """One or none, from the values of the gate's parameters."""
        scale, parameter = self.angle or (None, None)
        return [] if scale is None else [scale if parameter is None else scale * values[parameter]]


Decomposition = list[ElementaryGate]
_Named = list[tuple[str, Multiple | None]]  # gates on one qubit


def needs_numbers(gate: Gate) -> bool:
    """Whether a gate can be lowered only once the values of its parameters are known."""
    return any(
        isinstance(factor.tensor, Symbolic)
        and _template(factor.tensor, parts_of(factor, gate.radices)) is None
        for factor in factors_of(gate)
    )


def lower(gate: Gate, values: Sequence[Any]) -> Decomposition:
    """Decomposition on the gate's own wires. `values` are looked at only if it `needs_numbers`."""
    if gate == global_phase_gate(2):
        return [ElementaryGate("phase", 0, Multiple(1.0, 0))]
    steps = []
    for factor in factors_of(gate):
        parts, positions = parts_of(factor, gate.radices), parameters_of(factor.arguments)
        if (template := _template(factor.tensor, parts)) is not None:
            lowered = _from_template(template, parts, positions)
        else:
            numbers = [values[position] for position in positions]
            if not all(isinstance(number, float) for number in numbers):
                raise OutOfReachError(
                    "it can be rewritten only at known angles; build it from library gates"
                )
            lowered = _from_matrix(factor.tensor.evaluate(numbers), parts)
        steps += _under(tuple(parts.controls.items()), lowered)
    return steps


def _under(controls: tuple[tuple[int, int], ...], steps: Decomposition) -> Decomposition:
    return [s if s.is_undone else s._replace(controls=controls + s.controls) for s in steps]


def _inverse(steps: Decomposition) -> Decomposition:
    return [s._replace(angle=s.angle and s.angle.times(-1)) for s in reversed(steps)]


def _between(outer: Decomposition, inner: Decomposition) -> Decomposition:
    outer = [step._replace(is_undone=True) for step in outer]
    return outer + inner + _inverse(outer)


def _cx(control: int, target: int) -> ElementaryGate:
    return ElementaryGate("x", target, controls=((control, 1),))


def _on_levels(levels: Sequence[int], wires: Sequence[int], gates: _Named) -> Decomposition:
    """One-qubit gates on two levels of some wires, or on one level that plays the part of 1."""
    zero, one = (digits_of(levels[k], dict.fromkeys(wires, 2)) for k in (0, -1))
    *others, pivot = [wire for wire in wires if zero[wire] != one[wire]] or wires[-1:]
    # Bring the two levels to differ in the pivot alone, with the first where that is 0.
    outer = [ElementaryGate("x", pivot)] * (1 - one[pivot]) + [_cx(pivot, wire) for wire in others]
    controls = tuple((wire, bit) for wire, bit in reversed(zero.items()) if wire != pivot)
    return _between(outer, [ElementaryGate(name, pivot, angle, controls) for name, angle in gates])


def _u3(theta: Multiple, phi: Multiple, lam: Multiple) -> list[tuple[str, Multiple]]:
    return [("p", lam), ("ry", theta), ("p", phi)]


def _template(tensor: AnyTensor, parts: Parts) -> Template | None:
    """A matrix on one level or two counts as one on a qubit, whose level 1 is the last."""
    if not isinstance(tensor, Symbolic):
        return None
    if len(parts.levels) <= 2:
        return tensor_template(tensor, (0, 1)[-len(parts.levels) :], 1)
    return tensor_template(tensor, parts.levels, len(parts.targets))


def _from_template(template: Template, parts: Parts, positions: Sequence[int]) -> Decomposition:
    if len(parts.levels) <= 2:
        return _on_levels(parts.levels, parts.targets, _one_qubit_rotations(template, positions))
    steps = Decomposition()
    for part in template:
        if isinstance(part, ConstantGate):
            steps += _from_matrix(part.gate.matrix(), parts._replace(levels=(*range(parts.dim),)))
            continue
        angle = Multiple(part.scale, positions[part.parameter])
        if wires := [parts.targets[k] for k in part.wires]:
            steps += _pauli_rotation(part.axes, wires, angle)
        else:
            steps.append(ElementaryGate("phase", parts.targets[0], angle.times(-0.5)))
    return steps


def _one_qubit_rotations(template: Template, positions: Sequence[int]) -> _Named:
    gates = _Named()
    for part in template:
        if isinstance(part, ConstantGate):
            gates += _one_qubit(part.gate.matrix())
            continue
        angle = Multiple(part.scale, positions[part.parameter])
        if not part.axes:
            gates.append(("phase", angle.times(-0.5)))
        elif part.axes == "Z" and gates[-1:] == [("phase", angle.times(0.5))]:
            gates[-1] = "p", angle
        else:
            gates.append((f"r{part.axes.lower()}", angle))
    return gates


def _pauli_rotation(axes: str, wires: Sequence[int], angle: Multiple) -> Decomposition:
    if len(wires) == 1:
        return [ElementaryGate(f"r{axes.lower()}", wires[0], angle)]
    changes = [
        ElementaryGate(_TO_Z[axis][0], wire, Multiple(_TO_Z[axis][1]))
        for axis, wire in zip(axes, wires, strict=True)
        if axis != "Z"
    ]
    parities = [_cx(wire, wires[-1]) for wire in wires[:-1]]
    return _between(changes + parities, [ElementaryGate("rz", wires[-1], angle)])


def _from_matrix(block: Array, parts: Parts) -> Decomposition:
    if not np.isfinite(block).all():
        refuse_undefined()
    if len(parts.targets) == 1:
        return _on_levels((0, 1), parts.targets, _one_qubit(parts.embed(block)))
    if len(parts.targets) == 2 and len(block) > 2:
        gates, phase = u3_and_cx(parts.embed(block))
        steps = [ElementaryGate("phase", parts.targets[0], Multiple(phase))]
        for wires, angles in gates:
            turns = _needed(_u3(*map(Multiple, angles))) if angles else []
            steps += [ElementaryGate(name, parts.targets[wires[0]], angle) for name, angle in turns]
            steps += [_cx(*parts.targets)] * (not angles)
        return steps
    every = two_level_turns(block, lambda size: size > _NEGLIGIBLE)
    pieces = (
        [([0, 1], block)]
        if len(block) == 2
        else [*itertools.islice(every, MAX_TURNS + len(block) + 1)]
    )
    if sum([len(rows) - 1 for rows, _ in pieces]) > MAX_TURNS:
        raise OutOfReachError(
            f"it is dense on {len(parts.targets)} qubits, which is too large to rewrite; "
            "build it from smaller gates"
        )
    steps = []
    for rows, turn in pieces:
        named = _one_qubit(turn) if rows[1:] else _needed([("p", Multiple(cmath.phase(turn)))])
        steps += _on_levels([parts.levels[row] for row in rows], parts.targets, named)
    return steps


def _one_qubit(matrix: Array) -> _Named:
    for name, pauli in zip("xyz", PAULIS, strict=True):
        if np.abs(matrix - pauli).max() < _NEGLIGIBLE:
            return [(name, None)]
    angles = u3_angles(matrix)
    return _needed([*_u3(*map(Multiple, angles)), ("phase", Multiple(u3_phase(matrix, angles)))])


def _needed(gates: list[tuple[str, Multiple]]) -> _Named:
    return [(name, angle) for name, angle in gates if abs(angle.scale) > _NEGLIGIBLE]
