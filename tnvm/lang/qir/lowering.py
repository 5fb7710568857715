"""Any qubit gate as one-qubit steps with controls. Phases are kept, as they show under control."""

import cmath
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tnvm.bytecode.arguments import parameters_of
from tnvm.circuit.decompose import layers_between_cx, u3_angles
from tnvm.circuit.gate import Gate
from tnvm.errors import DeviceError
from tnvm.expr.cache import adjoint
from tnvm.expr.tensor import AnyTensor, Symbolic
from tnvm.lang.factors import Parts, bits_of, parts_of
from tnvm.lang.named import GLOBAL_PHASE, named_gate
from tnvm.support.checks import Array
from tnvm.vm.vm import refuse_undefined

MAX_ROTATIONS = 4096  # of two levels, for one gate
_NEGLIGIBLE = 1e-14
_PAULIS = {"x": [[0, 1], [1, 0]], "y": [[0, -1j], [1j, 0]], "z": [[1, 0], [0, -1]]}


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


Steps = list[Step]


def needs_numbers(gate: Gate) -> bool:
    """Whether a gate can be lowered only once the values of its parameters are known."""
    return any(
        isinstance(factor.tensor, Symbolic) and not _recipe(factor.tensor, parts_of(factor))
        for factor in gate._factors
    )


def lower(gate: Gate, values: Sequence[Any]) -> Steps:
    """Steps on the gate's own wires. `values` are looked at only if it `needs_numbers`."""
    steps = []
    for factor in gate._factors:
        parts, positions = parts_of(factor), parameters_of(factor.arguments)
        if recipe := _recipe(factor.tensor, parts):
            own = recipe(*[Angle(1.0, position) for position in positions])
        else:
            numbers = [values[position] for position in positions]
            if not all(isinstance(number, float) for number in numbers):
                raise DeviceError(
                    f"QIR has no gate {gate.name}, and it can be rewritten only at angles that do "
                    "not depend on measurements or on a while loop; build it from library gates"
                )
            own = _from_matrix(factor.tensor.evaluate(numbers), parts)
        steps += _under(parts.controls, own)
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
    zero, one = bits_of(levels[0], wires), bits_of(levels[-1], wires)
    *others, pivot = [wire for wire in wires if zero[wire] != one[wire]] or wires[-1:]
    # Bring the two levels to differ in the pivot alone, with the first where that is 0.
    outer = [Step("x", pivot)] * (1 - one[pivot]) + [_cx(pivot, wire) for wire in others]
    controls = tuple((wire, bit) for wire, bit in zero.items() if wire != pivot)
    return _between(outer, [Step(name, pivot, angle, controls) for name, angle in gates])


def _u3(theta: Angle, phi: Angle, lam: Angle) -> list[tuple[str, Angle]]:
    return [("p", lam), ("ry", theta), ("p", phi)]


def _r(theta: Angle, phi: Angle) -> list[tuple[str, Angle]]:
    return [("rz", phi.times(-1)), ("rx", theta), ("rz", phi)]


_ON_LEVELS: dict[str, Callable[..., Any]] = {
    GLOBAL_PHASE: lambda gamma: [("phase", gamma)],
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
    return {named_gate(name)._factors[0].tensor: name for name in (*_ON_LEVELS, *_ON_PAIRS)}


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
    if name and parts[1:] == (parts.targets[:2], parts_of(named_gate(name)._factors[0]).levels):
        return lambda *angles: direction(_ON_PAIRS[name](parts.targets, *angles))
    return None


def _from_matrix(block: Array, parts: Parts) -> Steps:
    if not np.isfinite(block).all():
        refuse_undefined()
    if len(parts.targets) == 1:
        return _on_levels((0, 1), parts.targets, _one_qubit(parts.embed(block)))
    if len(parts.targets) == 2 and len(block) > 2:
        return _two_qubits(parts.embed(block), parts.targets)
    return _by_rotations(block, parts)


def _one_qubit(matrix: Array) -> list[tuple[str, Angle | None]]:
    for name, pauli in _PAULIS.items():
        if np.abs(matrix - pauli).max() < _NEGLIGIBLE:
            return [(name, None)]
    angles = u3_angles(matrix)
    phase = cmath.phase(np.vdot(named_gate("U3")._factors[0].tensor.evaluate(angles), matrix))
    gates = [*_u3(*map(Angle, angles)), ("phase", Angle(phase))]
    return [(name, angle) for name, angle in gates if abs(angle.scale) > _NEGLIGIBLE]


def _two_qubits(matrix: Array, wires: tuple[int, ...]) -> Steps:
    steps, product = list[Step](), np.eye(4)
    for layer in layers_between_cx(matrix):
        product = np.kron(*layer) @ product
        for wire, own in zip(wires, layer, strict=True):
            steps += [Step(name, wire, angle) for name, angle in _one_qubit(own)]
        steps.append(_cx(*wires))
        product = product[[0, 1, 3, 2]]
    phase = cmath.phase(np.vdot(product[[0, 1, 3, 2]], matrix))
    return [*steps[:-1], Step("phase", wires[0], Angle(phase))]


def _by_rotations(block: Array, parts: Parts) -> Steps:
    """Clear the matrix below its diagonal, two levels at a time, and undo those rotations."""
    block, levels, rotations = block.astype(complex), parts.levels, list[Steps]()
    for column, row in itertools.combinations(range(len(block)), 2):
        pair = [column, row]
        top, bottom = block[pair, column]
        if len(block) == 2 or abs(bottom) > _NEGLIGIBLE:
            turn = np.array([[top, -bottom.conj()], [bottom, top.conj()]])
            turn = block.copy() if len(block) == 2 else turn / math.hypot(abs(top), abs(bottom))
            block[pair] = turn.conj().T @ block[pair]
            rotations.append(_on_levels([levels[k] for k in pair], parts.targets, _one_qubit(turn)))
        if len(rotations) > MAX_ROTATIONS:
            raise DeviceError(
                f"a dense gate on {len(parts.targets)} qubits is too large to rewrite for QIR; "
                "build it from smaller gates"
            )
    for level, phase in zip(levels, np.angle(block.diagonal()).tolist(), strict=True):
        if abs(phase) > _NEGLIGIBLE:
            rotations.append(_on_levels([level], parts.targets, [("p", Angle(phase))]))
    return [step for steps in reversed(rotations) for step in steps]
