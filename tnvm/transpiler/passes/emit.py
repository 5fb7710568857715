"""From the IR to the hardware's own gates, with few local ones.

Each wire holds back its local steps until an entangler comes. It then writes the lightest word that
brings the entangler's axis to that of a native gate, and passes the rest on through that gate.
"""

import functools
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tnvm.circuit.coupling import Edge
from tnvm.decompose.euler import nearest_euler
from tnvm.transpiler.basis import Basis, NativeControlled, NativeRotation
from tnvm.transpiler.ir.angles import EIGHTH, EIGHTHS, NOISE, Affine, Angle, can_add, snapped
from tnvm.transpiler.ir.clifford import AXES, INVERSE, PRODUCT, PULLBACK, ROTATION, TAKING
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
from tnvm.transpiler.local_basis import Call, LocalBasis, Slot
from tnvm.transpiler.validate.compare import validated

_MOST_HELD, _LONGEST_RUN, _CHUNK = 32, 4, 3  # steps; rotations in a word; and in each of several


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
            elif step.wires[1:]:
                self._entangle(step)  # type: ignore[arg-type]
            else:
                (held := self._held[step.wires[0]]).append(step)
                if len(held) > _MOST_HELD and basis.radices[step.wires[0]] == 2:
                    self._shorten(step.wires)
        self._flush(tuple(self._held))

    def program(self, source: Program) -> Program:
        """The source with the written steps, each few of which the validator has checked."""
        rewrites = validated(self._rewrites, self._basis.radices)
        program = source.rewritten(
            self.steps, [r.phase for r in rewrites], sum([r.error for r in rewrites])
        )
        return program.with_free_phase(free_phase_of(self.steps, -1), was_compared=True)

    def _write(self, wires: Edge, old: list[Step], written: list[Step], rest: list[Step]) -> None:
        self.steps += written
        self._rewrites.append((Block(wires, old), written + rest))

    def _flush(self, wires: Edge) -> None:
        for wire in wires:
            if held := self._held.pop(wire, None):
                is_qubit = self._basis.radices[wire] == 2
                written = (
                    self._leg((wire,), _run_of(held), "", "")[0] if is_qubit else self._qudit(held)
                )
                self._write((wire,), held, written, [])

    def _shorten(self, on: Edge) -> None:
        held, written = self._held[on[0]], list[Step]()
        self._held[on[0]] = rest = _steps_of(on, self._shortened(on, _run_of(held), "Z", written))
        self._write(on, held, written, rest)

    def _entangle(self, step: ControlledPauli | Rotation) -> None:
        link, held = self._basis.link(step.wires), [self._held.pop(wire, []) for wire in step.wires]
        runs, natives = (
            [*map(_run_of, held)],
            link.rotations if type(step) is Rotation else link.controlled,
        )
        native = (
            natives[0]
            if len(natives) == 1
            else min(natives, key=lambda n: self._weight(step, runs, n))
        )  # type: ignore[arg-type]
        wires, axes, runs = (
            step.wires[:: native.direction],
            step.axes[:: native.direction],
            runs[:: native.direction],
        )
        angle, turns_over = (step.angle, False) if type(step) is Rotation else (0.0, False)
        if (
            type(angle) is float
            and abs(angle) > math.pi / 2
            and all(self._basis.local(w).has_cliffords for w in wires)
        ):
            angle, turns_over = (
                snapped(angle - math.pi),
                True,
            )  # a shorter pulse, and two Pauli gates
        written, first, rest_a = self._leg(wires[:1], runs[0], axes[0], native.axes[0])
        signs = [PULLBACK[first][axes[0]][1], 0]
        if type(native) is NativeRotation and native.sign:
            signs[1] = native.sign * signs[0] * (1 if float(angle) > 0 else -1)
        more, second, rest_b = self._leg(wires[1:], runs[1], axes[1], native.axes[1], signs[1])
        signs[1] = PULLBACK[second][axes[1]][1]
        if type(native) is NativeControlled:
            gate, has_pauli, after = (
                Opaque(wires, native.gate, native.angles),
                [s < 0 for s in signs[::-1]],
                native.after,
            )
        else:
            assert type(native) is NativeRotation
            angles: list[Angle] = [0.0] * native.gate.num_params
            angles[native.parameter] = angle * (signs[0] * signs[1] / native.scale)
            gate, has_pauli, after = (
                Opaque(wires, native.gate, tuple(angles)),
                [turns_over] * 2,
                (0, 0),
            )
        for k, (residual, rest) in enumerate([(first, rest_a), (second, rest_b)]):
            pauli = ROTATION[native.axes[k]][2 * has_pauli[k]]
            if element := PRODUCT[PRODUCT[residual][pauli]][INVERSE[after[k]]]:
                rest.insert(0, Clifford(wires[k : k + 1], element))
            self._held[wires[k]] = rest
        self._write(wires, [*held[0], *held[1], step], [*written, *more, gate], rest_a + rest_b)

    def _weight(
        self, step: Rotation, runs: list[_Run], native: NativeControlled | NativeRotation
    ) -> float:
        return sum(
            [
                _choose(
                    self._basis.local(wire),
                    run.axes[-_CHUNK:],
                    run.frame,
                    axis,
                    target,
                    0,
                    self._is_lazy,
                ).weight
                for wire, run, axis, target in zip(
                    step.wires, runs, step.axes, native.axes[:: native.direction], strict=True
                )
            ]
        )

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
            general = _choose(
                local, "ZYZ", TAKING["Z", axis or "Z"], axis, target, sign, self._is_lazy
            )
            if choice.weight > general.weight + 0.5 or choice.calls is None:
                run = self._by_euler_angles(on, run, axis or "Z")
                choice = _choose(local, run.axes, run.frame, axis, target, sign, self._is_lazy)
        calls, kept = choice.calls, list[Step]()
        if choice.keeps_last:
            kept = [Rotation(on, axis, PULLBACK[run.frame][axis][1] * run.angles[-1])]
            run = _Run(run.axes[:-1], run.angles[:-1], run.frame)
        if (calls is None or len(calls) > local.longest) and Affine not in map(type, run.angles):
            rest = run._replace(frame=PRODUCT[INVERSE[choice.residual]][run.frame])
            calls = (
                local.fitted(product(Block(on, _steps_of(on, rest)), self._basis.radices)) or calls
            )
        return written + self._filled(on, calls, run.angles), choice.residual, kept

    def _may_multiply(self, local: LocalBasis, run: _Run) -> bool:
        """Exact angles stay exact, unless one gate takes any run, or gates have errors."""
        is_exact = run.axes.islower() and not (
            local.has_general_gate or self._basis.hardware.errors
        )
        return not is_exact and local.is_universal and Affine not in map(type, run.angles)

    def _by_euler_angles(self, on: Edge, run: _Run, last_axis: str) -> _Run:
        matrices, change = clifford_matrices(), TAKING["Z", last_axis]
        (a, b), (c, d) = matrices[PRODUCT[INVERSE[change]][run.frame]].tolist()
        for axis, angle in zip(run.axes.upper()[::-1], run.angles[::-1], strict=True):
            (p, q), (r, s) = _rotation(AXES.index(axis), angle)
            a, b, c, d = a * p + b * r, a * q + b * s, c * p + d * r, c * q + d * s
        angles = nearest_euler(np.array([[a, b], [c, d]]), NOISE)[2]
        steps = [
            s for axis, x in zip("ZYZ", angles, strict=True) for s in rotation_steps(on, axis, x)
        ]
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
        return (
            held
            if is_allowed and (calls is None or len(calls) >= len(held))
            else self._filled(on, calls, [])
        )

    def _filled(self, on: Edge, calls: tuple[Call, ...] | None, angles: list[Angle]) -> list[Step]:
        if calls is None:
            raise self._basis.local(on[0]).refusal()
        return [
            Opaque(
                on,
                gate,
                params and tuple([_value(x, angles) if type(x) is Slot else x for x in params]),
            )  # type: ignore[misc]
            for gate, params in calls
        ]


def _value(slot: Slot, angles: list[Angle]) -> Angle:
    angle = slot.sign * angles[slot.rotation] + slot.offset
    return angle * (1 / slot.scale) if type(angle) is Affine else snapped(angle) / slot.scale  # type: ignore[arg-type]


def _rotation(axis: int, angle: Angle) -> list[list[complex]]:
    c, s = math.cos(float(angle) / 2), math.sin(float(angle) / 2)
    return [[[c, -1j * s], [-1j * s, c]], [[c, -s], [s, c]], [[c - 1j * s, 0], [0, c + 1j * s]]][
        axis
    ]  # type: ignore[return-value]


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
        if (eighths := EIGHTHS.get(angle)) is not None:  # type: ignore[arg-type]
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
    residuals = (
        [0]
        if not axis
        else [
            k
            for k, pullback in enumerate(PULLBACK)
            if pullback[axis] in ((target, sign or 1), (target, sign or -1))
        ]
    )
    may_keep = bool(axis and run) and PULLBACK[frame][axis][0] == run[-1].upper()
    for keeps_last in (False, True)[: 1 + may_keep]:
        words = local.words(run[: len(run) - keeps_last])
        for residual in residuals:
            word, later = words[PRODUCT[INVERSE[residual]][frame]], local.words("")[residual]
            weight = passing * (keeps_last + (min(later.weight, 20) if later else 40))
            weight += word.weight if word else 1e6 - keeps_last
            options.append(_Choice(weight, word and word.calls, residual, keeps_last))
    return min(options, key=lambda choice: choice.weight)
