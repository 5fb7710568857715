"""The intermediate representation: a circuit as a list of steps, up to a global phase.

On qubits, nearly everything becomes Clifford gates and Pauli rotations. Each step on several wires
is one gate of the hardware, so steps can be counted.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tnvm.circuit.coupling import Edge
from tnvm.circuit.directives import Instruction
from tnvm.circuit.gates.channel import builtin_kind
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.operation import Operation
from tnvm.decompose.generators import PauliRotation, template_of
from tnvm.transpiler.ir import clifford
from tnvm.transpiler.ir.angles import (
    EIGHTHS,
    NOISE,
    Affine,
    Angle,
    Symbols,
    add_terms,
    in_chunks,
    snapped,
)


class Clifford(NamedTuple):
    """A Clifford gate on one qubit, by its number in `clifford`."""

    wires: Edge
    element: int


class Rotation(NamedTuple):
    """exp(-i angle P / 2), where P has one of "XYZ" for each wire.

    It is on two wires only where the hardware has a gate like RZZ.
    """

    wires: Edge
    axes: str
    angle: Angle


class ControlledPauli(NamedTuple):
    """The gate that is -1 where both axes are -1. So "ZX" is CX, and "ZZ" is CZ."""

    wires: Edge
    axes: str


class Opaque(NamedTuple):
    """Any other small gate. Passes know it only by its matrix."""

    wires: Edge
    gate: Gate
    angles: tuple[Angle, ...] = ()


class Unitary(NamedTuple):
    """A matrix, as the bytes of a complex128 array. In a program it is on one qudit."""

    wires: Edge
    data: bytes


class Pinned(NamedTuple):
    """A directive, or an operation that stays as it is. Nothing crosses it on these wires."""

    wires: Edge
    instruction: Instruction
    may_translate: bool = False  # for a gate that is pinned only by its condition


class Swap(NamedTuple):
    """A swap that routing makes. It is free if it ends up in a layout, and otherwise translated."""

    wires: Edge


Step = Clifford | Rotation | ControlledPauli | Opaque | Unitary | Pinned | Swap


class Block(NamedTuple):
    """Steps that can be rewritten on their own, and the wires that they are on."""

    wires: Edge
    steps: list[Step]


class Layouts(NamedTuple):
    """Wire k of the input starts on `initial[k]` and ends on `final[k]`. Spare wires come last."""

    initial: Edge
    final: Edge
    is_fixed: bool  # whether the initial one must stay


class Program(NamedTuple):
    """The input is within `error` of the steps times a phase.

    Its angle is `phase`, plus each of `symbols` times its coefficient in `free_phase`.
    """

    steps: list[Step]
    phase: float
    error: float
    symbols: Symbols
    free_phase: Mapping[int, float]
    layouts: Layouts | None = None  # if its wires may change places

    def rewritten(self, steps: list[Step], phases: list[float], error: float) -> "Program":
        """With other steps, which lack these phases. The sum of many loses no digits."""
        circles = round((total := math.fsum(phases)) / math.tau)
        total = math.fsum([self.phase, *phases, *[math.copysign(math.tau, -total)] * abs(circles)])
        return self._replace(
            steps=steps, phase=math.remainder(total, math.tau), error=self.error + float(error)
        )

    def with_free_phase(self, terms: Mapping[int, float], was_compared: bool) -> "Program":
        """If the validator has seen these terms, `phase` holds their value at its point."""
        phases = [-float(angle) for angle in in_chunks(terms)] if was_compared else []
        total = {**self.free_phase, **{k: self.free_phase.get(k, 0) + c for k, c in terms.items()}}
        program = self.rewritten(self.steps, phases, 1e-15 * len(terms))
        return program._replace(free_phase=total)


def is_pauli(step: Step) -> bool:
    return type(step) in (Clifford, Rotation, ControlledPauli)


def is_numeric(step: Step) -> bool:
    """Whether it has a matrix."""
    return type(step) is not Pinned and type(step[-1]) is not Affine


def is_entangler(step: Step) -> bool:
    if type(step) is Pinned:
        return len(step.wires) > 1 and isinstance(getattr(step.instruction, "gate", None), Gate)
    return len(step.wires) > 1


def is_measurement(step: Step) -> bool:
    held = step.instruction if type(step) is Pinned else None
    return isinstance(held, Operation) and builtin_kind(held.gate) == "measure"


def count_entanglers(steps: Iterable[Step]) -> int:
    """In a block, which holds nothing pinned. A `Swap` there is on its way into a layout."""
    return sum([len(step.wires) > 1 and type(step) is not Swap for step in steps])


def moved(steps: Iterable[Step], wires: Sequence[int] | Mapping[int, int]) -> list[Step]:
    """With wire k of each step at `wires[k]`."""
    found = list[Step]()
    for step in steps:
        on = tuple([wires[k] for k in step.wires])
        if type(step) is Pinned:
            held = step.instruction._replace(
                wires=tuple([wires[k] for k in step.instruction.wires])
            )
            found.append(Pinned(on, held, step.may_translate))
        else:
            found.append(tuple.__new__(type(step), (on, *step[1:])))
    return found


def swap_steps(wires: Edge) -> list[Step]:
    """For two qubits."""
    return [ControlledPauli(wires, axes) for axes in ("ZX", "XZ", "ZX")]


def rotation_steps(wires: Edge, axes: str, angle: Angle, tolerance: float = NOISE) -> list[Step]:
    """A rotation, or Clifford gates if its angle is within the tolerance of a multiple of pi/2."""
    if isinstance(angle, Affine):
        return [Rotation(wires, axes, angle)]
    if (eighths := EIGHTHS.get(angle := snapped(angle, tolerance), 1)) % 2:
        return [Rotation(wires, axes, angle)]
    quarters = eighths // 2
    steps: list[Step] = [ControlledPauli(wires, axes)] if wires[1:] and quarters % 2 else []
    for wire, axis in zip(wires, axes, strict=True) if quarters else ():
        steps.append(Clifford((wire,), clifford.ROTATION[axis][quarters]))
    return steps


def free_phase_of(steps: Iterable[Step], sign: int) -> dict[int, float]:
    """The phase by which opaque gates such as P differ from their rotations, for each symbol."""
    terms = dict[int, float]()
    for step in steps:
        if type(step) is Opaque and Affine in map(type, step.angles):
            for part in template_of(step.gate) or ():
                if isinstance(part, PauliRotation) and not part.wires:
                    add_terms(terms, step.angles[part.parameter], -sign * part.scale / 2)
    return terms
