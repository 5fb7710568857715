"""From the IR to the hardware's own gates, with few local ones.

Each wire holds back its local steps until an entangler comes. It then writes the lightest word that
brings the entangler's axis to that of a native gate, and passes the rest on through that gate.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnvm.circuit.coupling import Edge
from tnvm.decompose.euler import nearest_euler
from tnvm.transpiler.ir.angles import EIGHTH, EIGHTHS, NOISE, Affine, Angle, can_add, snapped
from tnvm.transpiler.ir.clifford import AXES, ELEMENTS, INVERSE, PRODUCT, PULLBACK, ROTATION, TAKING
from tnvm.transpiler.ir.matrices import clifford_matrices, product
from tnvm.transpiler.ir.steps import (
    Block,
    Clifford,
    ControlledPauli,
    Opaque,
    Pinned,
    Program,
    Rotation,
    Step,
    free_phase_of,
    rotation_steps,
)
from tnvm.transpiler.machine.basis import Basis, NativeControlled, NativeRotation
from tnvm.transpiler.machine.local_basis import Call, LocalBasis, Slot
from tnvm.transpiler.validate.compare import validated

_MOST_HELD, _LONGEST_RUN, _CHUNK = 32, 4, 3  # steps; rotations in a word; and in each of several


_FLIP = 0.005  # the weight of turning an axis round, which leaves a Pauli gate on the other wire
_Native = NativeControlled | NativeRotation


class _Run(NamedTuple):
    """The steps of one qubit: rotations, as `LocalBasis` takes them, and then a Clifford gate."""

    axes: str
    angles: list[Angle]
    frame: int


class _Choice(NamedTuple):
    weight: float
    calls: tuple[Call, ...] | None  # None if it takes a fit
    residual: int  # the Clifford gate that is still to be applied,
    keeps_last: bool  # and whether the last rotation is too


class Emitter:
    """If `is_lazy` it passes on all that it can, and otherwise as little as it can.

    It raises `OutOfReachError` where a wire's gates cannot make what the wire holds.
    """

    def __init__(self, basis: Basis, steps: list[Step], is_lazy: bool) -> None:
        self._basis, self._is_lazy, self._held = basis, is_lazy, defaultdict[int, list[Step]](list)
        self.steps, self._rewrites = list[Step](), list[tuple[Block, list[Step]]]()
        for step in steps:
            if type(step) is Pinned or (type(step) is Opaque and step.wires[1:]):
                self._flush(step.wires)
                self.steps.append(step)
            elif type(step) is ControlledPauli or (type(step) is Rotation and step.wires[1:]):
                self._entangle(step)
            else:
                (held := self._held[step.wires[0]]).append(step)
                if len(held) > _MOST_HELD and basis.radices[step.wires[0]] == 2:
                    self._shorten(step.wires)
        self._flush(tuple(self._held))

    def program(self, source: Program) -> Program:
        """The source with the written steps, each few of which the validator has checked."""
        rewrites = validated(self._rewrites, self._basis.radices)
        error = sum([rewrite.error for rewrite in rewrites])
        program = source.rewritten(self.steps, [rewrite.phase for rewrite in rewrites], error)
        return program.with_free_phase(free_phase_of(self.steps, -1), was_compared=True)

    def _write(self, wires: Edge, old: list[Step], written: list[Step], rest: list[Step]) -> None:
        self.steps += written
        self._rewrites.append((Block(wires, old), written + rest))

    def _flush(self, wires: Edge) -> None:
        for wire in wires:
            if not (held := self._held.pop(wire, None)):
                continue
            if self._basis.radices[wire] == 2:
                self._write((wire,), held, self._leg((wire,), _run_of(held), "", "")[0], [])
            else:
                self._write((wire,), held, self._qudit(held), [])

    def _shorten(self, on: Edge) -> None:
        held, written = self._held[on[0]], list[Step]()
        self._held[on[0]] = rest = _steps_of(on, self._shortened(on, _run_of(held), "Z", written))
        self._write(on, held, written, rest)

    def _entangle(self, step: ControlledPauli | Rotation) -> None:
        link, held = self._basis.link(step.wires), [self._held.pop(wire, []) for wire in step.wires]
        runs = [*map(_run_of, held)]
        natives: Sequence[_Native] = link.rotations if type(step) is Rotation else link.controlled
        native = natives[0]
        if natives[1:]:
            native = min(natives, key=lambda native: self._weight(step, runs, native))
        if native.direction < 0:
            step, runs = step._replace(wires=step.wires[::-1], axes=step.axes[::-1]), runs[::-1]
        wires, axes = step.wires, step.axes
        angle, leaves_paulis = self._shortest_pulse(step)
        written, first, rest_a = self._leg(wires[:1], runs[0], axes[0], native.axes[0])
        signs = [PULLBACK[first][axes[0]][1], 0]
        if type(native) is NativeRotation and native.sign:
            signs[1] = native.sign * signs[0] * (1 if float(angle) > 0 else -1)
        more, second, rest_b = self._leg(wires[1:], runs[1], axes[1], native.axes[1], signs[1])
        signs[1] = PULLBACK[second][axes[1]][1]
        if isinstance(native, NativeControlled):
            angles: list[Angle] = [*native.angles]
            has_pauli, after = [signs[1] < 0, signs[0] < 0], native.after
        else:
            angles = [0.0] * native.gate.num_params
            angles[native.parameter] = angle * (signs[0] * signs[1] / native.scale)
            has_pauli, after = [leaves_paulis] * 2, (0, 0)
        for k, (residual, rest) in enumerate([(first, rest_a), (second, rest_b)]):
            pauli = ROTATION[native.axes[k]][2 * has_pauli[k]]
            if element := PRODUCT[PRODUCT[residual][pauli]][INVERSE[after[k]]]:
                rest.insert(0, Clifford(wires[k : k + 1], element))
            self._held[wires[k]] = rest
        written += *more, Opaque(wires, native.gate, tuple(angles))
        self._write(wires, [*held[0], *held[1], step], written, rest_a + rest_b)

    def _shortest_pulse(self, step: ControlledPauli | Rotation) -> tuple[Angle, bool]:
        """The angle, and whether it was brought within pi/2, which leaves two Pauli gates."""
        angle = step.angle if type(step) is Rotation else 0.0
        if isinstance(angle, Affine) or abs(angle) <= math.pi / 2:
            return angle, False
        if not all(self._basis.local(wire).has_cliffords for wire in step.wires):
            return angle, False
        return snapped(angle - math.pi), True

    def _weight(self, step: ControlledPauli | Rotation, runs: list[_Run], native: _Native) -> float:
        """Of the local gates that this native gate would need before it."""
        weight, targets = 0.0, native.axes[:: native.direction]
        for wire, run, axis, target in zip(step.wires, runs, step.axes, targets, strict=True):
            local, last = self._basis.local(wire), run.axes[-_CHUNK:]
            weight += _choose(local, last, run.frame, axis, target, 0, self._is_lazy).weight
        return weight

    def _leg(
        self, on: Edge, run: _Run, axis: str, target: str, sign: int = 0
    ) -> tuple[list[Step], int, list[Step]]:
        """The gates to write, a Clifford gate that takes `target` to `axis`, and any rotation about
        that axis, which together make the run. With no axis, the gates make it alone."""
        local, written = self._basis.local(on[0]), list[Step]()
        if len(run.axes) > _CHUNK:
            run = self._shortened(on, run, axis or "Z", written)
        choice = _choose(local, run.axes, run.frame, axis, target, sign, self._is_lazy)
        if run.axes[1:] and self._may_multiply(local, run):
            frame = TAKING["Z", axis or "Z"]
            general = _choose(local, "ZYZ", frame, axis, target, sign, self._is_lazy)
            if choice.weight > general.weight + 0.5 or choice.calls is None:
                run = self._by_euler_angles(on, run, axis or "Z")
                choice = _choose(local, run.axes, run.frame, axis, target, sign, self._is_lazy)
        calls, kept = choice.calls, list[Step]()
        if choice.keeps_last:
            kept = [Rotation(on, axis, PULLBACK[run.frame][axis][1] * run.angles[-1])]
            run = _Run(run.axes[:-1], run.angles[:-1], run.frame)
        if (calls is None or len(calls) > local.longest) and Affine not in map(type, run.angles):
            rest = run._replace(frame=PRODUCT[INVERSE[choice.residual]][run.frame])
            matrix = product(Block(on, _steps_of(on, rest)), self._basis.radices)
            calls = local.fitted(matrix) or calls
        return written + self._filled(on, calls, run.angles), choice.residual, kept

    def _may_multiply(self, local: LocalBasis, run: _Run) -> bool:
        """Exact angles stay exact, unless one gate takes any run, or gates have errors."""
        if run.axes.islower() and not (local.has_general_gate or self._basis.hardware.errors):
            return False
        return local.is_universal and Affine not in map(type, run.angles)

    def _by_euler_angles(self, on: Edge, run: _Run, last_axis: str) -> _Run:
        matrices, change = clifford_matrices(), TAKING["Z", last_axis]
        (a, b), (c, d) = matrices[PRODUCT[INVERSE[change]][run.frame]].tolist()
        for axis, angle in zip(run.axes.upper()[::-1], run.angles[::-1], strict=True):
            (p, q), (r, s) = _rotation(axis, angle)
            a, b, c, d = a * p + b * r, a * q + b * s, c * p + d * r, c * q + d * s
        angles = nearest_euler(np.array([[a, b], [c, d]]), NOISE)[2]
        steps = itertools.chain(*map(rotation_steps, [on] * 3, "ZYZ", angles))
        return _run_of([*steps, Clifford(on, change)])

    def _shortened(self, on: Edge, run: _Run, last_axis: str, written: list[Step]) -> _Run:
        """A run that one word can make. Any rotations before it are added to `written`."""
        local = self._basis.local(on[0])
        if len(run.axes) > _CHUNK and self._may_multiply(local, run):
            return self._by_euler_angles(on, run, last_axis)
        while len(run.axes) > _LONGEST_RUN:
            words = [(word, k) for k, word in enumerate(local.words(run.axes[:_CHUNK])) if word]
            word, frame = min(words, key=lambda pair: pair[0].weight, default=(None, 0))
            written += self._filled(on, word and word.calls, run.angles)
            rest = _steps_of(on, _Run(run.axes[_CHUNK:], run.angles[_CHUNK:], run.frame))
            run = _run_of([Clifford(on, INVERSE[frame]), *rest])
        return run

    def _qudit(self, held: list[Step]) -> list[Step]:
        on, hardware = held[0].wires, self._basis.hardware
        is_allowed = all(type(s) is Opaque and hardware.allows(s.gate, on, s.angles) for s in held)
        matrix = product(Block(on, held), self._basis.radices)
        if np.abs(matrix - matrix[0, 0] * np.eye(len(matrix))).max() < 1e-12:
            return []
        calls = None if is_allowed and len(held) == 1 else self._basis.local(on[0]).fitted(matrix)
        if is_allowed and (calls is None or len(calls) >= len(held)):
            return held
        return self._filled(on, calls, [])

    def _filled(self, on: Edge, calls: tuple[Call, ...] | None, angles: list[Angle]) -> list[Step]:
        if calls is None:
            raise self._basis.local(on[0]).refusal()
        return filled(on, calls, angles)


def filled(on: Edge, calls: tuple[Call, ...], angles: list[Angle]) -> list[Step]:
    """The gates of a word, with a run's angles in its slots."""
    return [Opaque(on, gate, tuple([_value(x, angles) for x in params])) for gate, params in calls]


def _value(slot: float | Slot, angles: list[Angle]) -> Angle:
    if not isinstance(slot, Slot):
        return slot
    angle = slot.sign * angles[slot.rotation] + slot.offset
    return angle * (1 / slot.scale) if isinstance(angle, Affine) else snapped(angle) / slot.scale


def _rotation(axis: str, angle: Angle) -> list[list[complex]]:
    c, s = math.cos(float(angle) / 2), math.sin(float(angle) / 2)
    x, y, z = [s * (axis == other) for other in AXES]
    return [[c - 1j * z, -1j * x - y], [-1j * x + y, c + 1j * z]]


def _run_of(steps: list[Step]) -> _Run:
    """The Clifford gates go to the end, and rotations that then meet merge."""
    axes, angles, frame = "", list[Angle](), 0
    for step in steps:
        if type(step) is Clifford:
            frame = PRODUCT[step.element][frame]
            continue
        assert type(step) is Rotation
        axis, sign = PULLBACK[frame][step.axes]
        angle = step.angle if sign > 0 else -1 * step.angle
        if axes[-1:].upper() == axis and can_add(angle, angles[-1]):
            axes, angle = axes[:-1], angle + angles.pop()
            angle = angle if isinstance(angle, Affine) else snapped(angle)
        if (eighths := EIGHTHS.get(angle)) is not None:
            frame = PRODUCT[frame][ROTATION[axis][eighths // 2]]
            axis, angle = axis.lower() * (eighths % 2), EIGHTH
        if axis:
            axes += axis
            angles.append(angle)
    return _Run(axes, angles, frame)


def _steps_of(on: Edge, run: _Run) -> list[Step]:
    rotations = [Rotation(on, a, x) for a, x in zip(run.axes.upper(), run.angles, strict=True)]
    return [*rotations, Clifford(on, run.frame)]


@functools.lru_cache(1 << 14)
def _choose(
    local: LocalBasis, run: str, frame: int, axis: str, target: str, sign: int, is_lazy: bool
) -> _Choice:
    """Of the residuals that take `target` to `axis`, with any `sign`, that of the lightest word."""
    passing, options = 0.01 if is_lazy else 1000.0, list[_Choice]()
    wanted = (target, sign or 1), (target, sign or -1)
    residuals = [k for k in ELEMENTS if PULLBACK[k][axis] in wanted] if axis else [0]
    may_keep = bool(axis and run) and PULLBACK[frame][axis][0] == run[-1].upper()
    for keeps_last in (False, True)[: 1 + may_keep]:
        words = local.words(run[: len(run) - keeps_last])
        for residual in residuals:
            word, later = words[PRODUCT[INVERSE[residual]][frame]], local.words("")[residual]
            weight = passing * (keeps_last + (min(later.weight, 20) if later else 40))
            weight += _FLIP * bool(axis and PULLBACK[residual][axis][1] < 0)
            weight += word.weight if word else 1e6 - keeps_last
            options.append(_Choice(weight, word and word.calls, residual, keeps_last))
    return min(options, key=lambda choice: choice.weight)
