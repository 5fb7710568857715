"""Any qubit gate as one-qubit steps with controls. Phases are kept, as they show under control."""

import cmath
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tnvm.bytecode.arguments import parameters_of
from tnvm.circuit.gates.factors import digits_of
from tnvm.circuit.gates.gate import Gate, factors_of
from tnvm.circuit.gates.library import global_phase_gate, library_gate
from tnvm.circuit.gates.recognition import Parts, parts_of
from tnvm.decompose.euler import PAULIS, two_level_turns, u3_angles, u3_phase
from tnvm.decompose.kak import u3_and_cx
from tnvm.errors import OutOfReachError
from tnvm.expr.cache import adjoint
from tnvm.expr.tensor import AnyTensor, Symbolic
from tnvm.support.checks import Array
from tnvm.vm.vm import refuse_undefined

MAX_TURNS = 4096  # of two levels, for one gate
_NEGLIGIBLE = 1e-14


class Angle(NamedTuple):
    """`scale` times one of the gate's parameters, or else just `scale`."""

    scale: float
    parameter: int | None = None

    def times(self, factor: float) -> "Angle":
        return self._replace(scale=self.scale * factor)


class Step(NamedTuple):
    name: str  # x, y, z, or with an angle: rx, ry, rz, p, phase
    wire: int
    angle: Angle | None = None
    controls: tuple[tuple[int, int], ...] = ()  # each wire, and the level on which it is active
    is_undone: bool = False  # a later step undoes it, so it needs no further controls

    def angles(self, values: Sequence[Any]) -> list[Any]:
        """One or none, from the values of the gate's parameters."""
        scale, parameter = self.angle or (None, None)
        return [] if scale is None else [scale if parameter is None else scale * values[parameter]]


Steps = list[Step]


def needs_numbers(gate: Gate) -> bool:
    """Whether a gate can be lowered only once the values of its parameters are known."""
    return any(
        isinstance(factor.tensor, Symbolic)
        and not _recipe(factor.tensor, parts_of(factor, gate.radices))
        for factor in factors_of(gate)
    )


def lower(gate: Gate, values: Sequence[Any]) -> Steps:
    """Steps on the gate's own wires. `values` are looked at only if it `needs_numbers`."""
    if gate == global_phase_gate(2):
        return [Step("phase", 0, Angle(1.0, 0))]
    steps = []
    for factor in factors_of(gate):
        parts, positions = parts_of(factor, gate.radices), parameters_of(factor.arguments)
        if recipe := _recipe(factor.tensor, parts):
            own = recipe(*[Angle(1.0, position) for position in positions])
        else:
            numbers = [values[position] for position in positions]
            if not all(isinstance(number, float) for number in numbers):
                raise OutOfReachError(
                    "it can be rewritten only at known angles; build it from library gates"
                )
            own = _from_matrix(factor.tensor.evaluate(numbers), parts)
        steps += _under(tuple(parts.controls.items()), own)
    return steps


def _under(controls: tuple[tuple[int, int], ...], steps: Steps) -> Steps:
    return [s if s.is_undone else s._replace(controls=controls + s.controls) for s in steps]


def _inverse(steps: Steps) -> Steps:
    return [s._replace(angle=s.angle and s.angle.times(-1)) for s in reversed(steps)]


def _between(outer: Steps, inner: Steps) -> Steps:
    outer = [step._replace(is_undone=True) for step in outer]
    return outer + inner + _inverse(outer)


def _cx(control: int, target: int) -> Step:
    return Step("x", target, controls=((control, 1),))


def _on_levels(levels: Sequence[int], wires: Sequence[int], gates: Sequence[Any]) -> Steps:
    """One-qubit gates on two levels of some wires, or on one level that plays the part of 1."""
    zero, one = (digits_of(levels[k], dict.fromkeys(wires, 2)) for k in (0, -1))
    *others, pivot = [wire for wire in wires if zero[wire] != one[wire]] or wires[-1:]
    # Bring the two levels to differ in the pivot alone, with the first where that is 0.
    outer = [Step("x", pivot)] * (1 - one[pivot]) + [_cx(pivot, wire) for wire in others]
    controls = tuple((wire, bit) for wire, bit in reversed(zero.items()) if wire != pivot)
    return _between(outer, [Step(name, pivot, angle, controls) for name, angle in gates])


def _u3(theta: Angle, phi: Angle, lam: Angle) -> list[tuple[str, Angle]]:
    return [("p", lam), ("ry", theta), ("p", phi)]


def _r(theta: Angle, phi: Angle) -> list[tuple[str, Angle]]:
    return [("rz", phi.times(-1)), ("rx", theta), ("rz", phi)]


_ON_LEVELS: dict[str, Callable[..., Any]] = {
    "P": lambda lam: [("p", lam)],
    "RX": lambda theta: [("rx", theta)],
    "RY": lambda theta: [("ry", theta)],
    "RZ": lambda theta: [("rz", theta)],
    "R": _r,
    "U2": lambda phi, lam: _u3(Angle(math.pi / 2), phi, lam),
    "U3": _u3,
    "CU": lambda theta, phi, lam, gamma: [*_u3(theta, phi, lam), ("phase", gamma)],
    "XX_PLUS_YY": lambda theta, beta: _r(theta, beta.times(-1)),
    "XX_MINUS_YY": _r,
    "PHASED_XZ": lambda x, z, axis: [
        *_r(x.times(math.pi), axis.times(math.pi)),
        ("p", z.times(math.pi)),
        ("phase", x.times(math.pi / 2)),
    ],
    "GPI": lambda phi: [("p", phi.times(-1)), ("x", None), ("p", phi)],
    "GPI2": lambda phi: _r(Angle(math.pi / 2), phi),
}
_TO_Z = {"X": [("ry", -math.pi / 2)], "Y": [("rx", math.pi / 2)], "Z": []}


def _pair_rotation(paulis: str, wires: Sequence[int], theta: Angle) -> Steps:
    turns = [
        Step(name, wire, Angle(angle))
        for pauli, wire in zip(paulis, wires, strict=True)
        for name, angle in _TO_Z[pauli]
    ]
    return _between([*turns, _cx(*wires)], [Step("rz", wires[1], theta)])


def _fsim(wires: Sequence[int], theta: Angle, phi: Angle) -> Steps:
    swap = _on_levels((1, 2), wires, [("rx", theta.times(2))])
    return swap + _on_levels((3,), wires, [("p", phi.times(-1))])


def _ms(wires: Sequence[int], first: Angle, second: Angle, theta: Angle) -> Steps:
    turns = [Step("rz", wires[0], first.times(-1)), Step("rz", wires[1], second.times(-1))]
    return _between(turns, _pair_rotation("XX", wires, theta))


_ON_PAIRS: dict[str, Callable[..., Steps]] = {
    **{f"R{pair}": functools.partial(_pair_rotation, pair) for pair in ("XX", "YY", "ZZ", "ZX")},
    "FSIM": _fsim,
    "MS": _ms,
}


@functools.cache
def _names() -> dict[AnyTensor, str]:
    return {factors_of(library_gate(name))[0].tensor: name for name in (*_ON_LEVELS, *_ON_PAIRS)}


def _recipe(tensor: AnyTensor, parts: Parts) -> Callable[..., Steps] | None:
    """The steps of a library matrix or its inverse, as a function of angles that may be unknown."""
    if not isinstance(tensor, Symbolic):
        return None
    name = _names().get(tensor) or _names().get(adjoint(tensor))
    direction = list if tensor in _names() else _inverse
    if name in _ON_LEVELS:
        return lambda *angles: direction(
            _on_levels(parts.levels, parts.targets, _ON_LEVELS[name](*angles))
        )
    if name and parts[2:] == parts_of(factors_of(library_gate(name))[0], (2, 2))[2:]:
        return lambda *angles: direction(_ON_PAIRS[name](parts.targets, *angles))
    return None


def _from_matrix(block: Array, parts: Parts) -> Steps:
    if not np.isfinite(block).all():
        refuse_undefined()
    if len(parts.targets) == 1:
        return _on_levels((0, 1), parts.targets, _one_qubit(parts.embed(block)))
    if len(parts.targets) == 2 and len(block) > 2:
        gates, phase = u3_and_cx(parts.embed(block))
        steps = [Step("phase", parts.targets[0], Angle(phase))]
        for wires, angles in gates:
            turns = _needed(_u3(*map(Angle, angles))) if angles else []
            steps += [Step(name, parts.targets[wires[0]], angle) for name, angle in turns]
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
        own = _one_qubit(turn) if rows[1:] else [("p", Angle(cmath.phase(complex(turn))))]
        steps += _on_levels([parts.levels[row] for row in rows], parts.targets, own)
    return steps


def _one_qubit(matrix: Array) -> list[tuple[str, Angle | None]]:
    for name, pauli in zip("xyz", PAULIS, strict=True):
        if np.abs(matrix - pauli).max() < _NEGLIGIBLE:
            return [(name, None)]
    angles = u3_angles(matrix)
    return _needed([*_u3(*map(Angle, angles)), ("phase", Angle(u3_phase(matrix, angles)))])


def _needed(gates: list[tuple[str, Angle]]) -> list[tuple[str, Angle | None]]:
    return [(name, angle) for name, angle in gates if abs(angle.scale) > _NEGLIGIBLE]
