"""Basis translation: from any gates to the IR, with only entanglers that the hardware can run.

Each distinct gate is translated once, and those that go by their matrices go a stack at a time.
The validator then gives the phase and the error of each.
"""

import contextlib
import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.gate import Gate
from tnvm.decompose.generators import template_of
from tnvm.decompose.kak import CX, kak
from tnvm.errors import OutOfReachError, ResourceError
from tnvm.support.checks import Array, show
from tnvm.support.recent import remembered
from tnvm.synthesis.job import MAX_RADIX
from tnvm.synthesis.output import ROUNDING
from tnvm.transpiler.ir.angles import NOISE, Affine
from tnvm.transpiler.ir.clifford import INVERSE, TAKING
from tnvm.transpiler.ir.closed_forms import kak_steps, one_qubit_steps, structured_steps
from tnvm.transpiler.ir.conversion import instruction_of
from tnvm.transpiler.ir.matrices import matrices_of, products, unitary_step
from tnvm.transpiler.ir.steps import (
    Block,
    Clifford,
    ControlledPauli,
    Opaque,
    Pinned,
    Program,
    Rotation,
    Step,
    Unitary,
    free_phase_of,
    moved,
    rotation_steps,
)
from tnvm.transpiler.machine.basis import Basis, fits_a_window
from tnvm.transpiler.passes import split
from tnvm.transpiler.passes.synthesize import synthesized
from tnvm.transpiler.validate.compare import validated

MAX_STEPS = 5_000_000
_LARGE = 100.0  # an angle beyond this would lose digits in a template


class Translator:
    """An angle within `tolerance` of an exact one becomes that. Syntheses end at the `deadline`."""

    def __init__(self, basis: Basis, tolerance: float = NOISE, deadline: float = math.inf) -> None:
        self._basis, self._tolerance, self._deadline = basis, tolerance, deadline
        self._cx = functools.cache(self._find_cx)
        self._allows = functools.cache(basis.hardware.allows)
        self._fate = functools.cache(self._find_fate)
        self._pieces = functools.cache(split.split_by_matrix)
        self._sources: dict[Step, Gate] = {}  # the wide gate that each part came from

    def translate(self, program: Program) -> Program:
        """Steps that the hardware can run stay as they are."""
        parts, opened, error = list[tuple[Step, bool]](), list[Step](), 0.0
        for step in program.steps:
            fate = self._fate_of(step)
            if fate == "split":
                split_parts, lost = self._split(step)
                parts += [(part, True) for part in split_parts]
                error += lost
                _check_size(len(parts))
            elif fate == "pin":
                parts.append((Pinned(step.wires, instruction_of(step, program.symbols)), False))
            else:
                parts.append((step, fate == "open"))
            if fate in ("split", "open"):
                opened.append(step)
        distinct = [*dict.fromkeys([part for part, is_open in parts if is_open])]
        blocks = [Block(part.wires, [part]) for part in distinct]
        pairs = [*zip(blocks, self.steps_of(distinct), strict=True)]
        rewrites = dict(zip(distinct, validated(pairs, self._basis.radices), strict=True))
        steps, used = list[Step](), []
        for part, is_open in parts:
            if is_open:
                used.append(rewrite := rewrites[part])
                steps += rewrite.new
            else:
                steps.append(part)
        _check_size(len(steps))
        error += sum([rewrite.error for rewrite in used])
        program = program.rewritten(steps, [rewrite.phase for rewrite in used], error)
        for is_wide in False, True:  # the validator has seen only the parts of a wide gate
            terms = free_phase_of([step for step in opened if (len(step.wires) > 2) == is_wide], 1)
            program = program.with_free_phase(terms, was_compared=not is_wide)
        return program

    def joined(self, parts: Sequence[Step]) -> list[Step]:
        """The steps of them all, up to phase."""
        return [*itertools.chain.from_iterable(self.steps_of(parts))]

    def steps_of(self, parts: Sequence[Step]) -> list[list[Step]]:
        """For steps on one wire or two, or gates that the hardware has; up to phase."""
        found, undecided = list[list[Step]](), defaultdict[tuple[int, ...], list[int]](list)
        for part in parts:
            if (steps := self._without_matrix(part)) is None:
                undecided[self._basis.radices_of(part.wires)].append(len(found))
            found.append(steps or [])
        for radices, rows in undecided.items():
            chosen = [parts[row] for row in rows]
            matrices = products([Block(part.wires, [part]) for part in chosen], radices)
            for row, steps in zip(rows, self._by_matrices(chosen, matrices, radices), strict=True):
                found[row] = steps
        for row, part in enumerate(parts):
            if part.wires[1:]:
                with self._naming(part):
                    found[row] = [native for step in found[row] for native in self._on_link(step)]
        return found

    def _fate_of(self, step: Step) -> str:
        if type(step) is not Opaque:
            is_matrix = type(step) is Unitary and len(step.wires) > 1
            return "keep" if self._basis.runs(step) and not is_matrix else "open"
        wires, gate, angles = step
        bounded = angles if gate in self._basis.hardware.bounds else ()
        is_allowed = self._allows(gate, wires, bounded)
        return self._fate(gate, wires, is_allowed, tuple([type(x) is Affine for x in angles]))

    def _find_fate(self, gate: Gate, wires: Edge, is_allowed: bool, free: tuple[bool, ...]) -> str:
        """Whether to "keep" it opaque, "pin" it, "open" it into rotations, or "split" it first."""
        basis, is_free = self._basis, any(free)
        has_template = is_free and template_of(gate) is not None
        if len(wires) == 1 and gate.radices == (2,):
            local = basis.local(wires[0])
            is_open = (
                local.is_complete
                or gate in local.writable
                or (local.has_rotations and not is_allowed)
            )
            if (is_open and has_template) if is_free else (is_open or local.is_universal):
                return "open"
        elif is_allowed and basis.is_native(gate, wires, is_free):
            return "open"
        elif is_allowed and not is_free and fits_a_window(gate) and max(gate.radices) <= MAX_RADIX:
            return "keep"
        if is_allowed:
            return "pin"
        split.check_joined(Opaque(wires, gate), basis.hardware)
        if is_free and not (has_template and all(basis.local(w).has_rotations for w in wires)):
            raise OutOfReachError(
                f"{show(gate.name)} has free parameters that do not pass into the gate set and the "
                "coupling's direction; bind them first, or add it to the gate set"
            )
        if max(gate.radices) > MAX_RADIX:
            raise OutOfReachError(
                f"{show(gate.name)} is on a wire of over {MAX_RADIX} levels, the limit for "
                "translation; add it to the gate set, and its wires to the coupling"
            )
        return "split" if wires[2:] else "open"

    def _split(self, step: Step) -> tuple[list[Step], float]:
        assert type(step) is Opaque
        parts, error = list[Step](), 0.0
        with self._naming(step):
            if Affine not in map(type, step.angles):
                pieces, error = self._pieces(Opaque((), step.gate, step.angles))
                parts = moved(pieces, step.wires)
            else:
                for part in split.split_by_template(step, template_of(step.gate) or []):
                    inner, lost = self._split(part) if part.wires[2:] else ([part], 0.0)
                    parts += inner
                    error += lost + ROUNDING
            hardware = self._basis.hardware
            parts = [s for part in parts for s in split.on_joined_wires(part, step.wires, hardware)]
        self._sources |= dict.fromkeys(parts, step.gate)
        return parts, error

    def _without_matrix(self, part: Step) -> list[Step] | None:
        if type(part) is Rotation:
            return rotation_steps(*part, self._tolerance)
        if type(part) is not Opaque:
            return [part] if type(part) is ControlledPauli else None
        wires, gate, angles = part
        is_free, hardware = Affine in map(type, angles), self._basis.hardware
        if not (is_free or gate.radices == (2,) or self._basis.is_native(gate, wires)):
            if hardware.allows(gate, wires, angles):
                return [part]
            is_reversible = len(wires) == 2 and hardware.allows(gate, wires[::-1], angles)
            if is_reversible and _is_symmetric(part):
                return [Opaque(wires[::-1], gate, angles)]
        if not angles or (template := template_of(gate)) is None:
            return None
        is_large = any(abs(float(angle)) > _LARGE for angle in angles)
        if not is_free and (is_large or _count_entangling(gate) > 1):
            return None
        steps = list[Step]()
        for step in split.split_by_template(part, template):
            if type(step) is Rotation:
                steps += rotation_steps(*step, self._tolerance)
            else:
                steps += self.steps_of([step])[0]
        return steps

    def _by_matrices(
        self, parts: list[Step], matrices: Array, radices: tuple[int, ...]
    ) -> Iterable[list[Step]]:
        wires, tolerance = [part.wires for part in parts], self._tolerance
        if radices == (2,):
            return one_qubit_steps(matrices, wires, tolerance)
        if len(radices) == 1:
            return [[step] for step in map(unitary_step, wires, matrices)]
        if radices != (2, 2):
            return [*map(self._synthesized, parts, matrices)]
        found = dict[int, list[Step]]()
        simple_entries = np.isin((np.abs(matrices) ** 2).round(12), (0, 0.25)).sum((1, 2))
        for row in np.flatnonzero(simple_entries >= 8).tolist():
            if (steps := structured_steps(matrices[row], wires[row], tolerance)) is not None:
                found[row] = steps
        rest = [row for row in range(len(parts)) if row not in found]
        decomposed = kak(matrices[rest], max(tolerance / 2, 1e-13))
        on = [wires[row] for row in rest]
        has_rotations = np.array([bool(self._basis.link(pair).rotations) for pair in on], bool)
        for by_rotations in False, True:
            (rows,) = np.nonzero(has_rotations == by_rotations)
            for k, steps in kak_steps(decomposed, rows, on, by_rotations, tolerance).items():
                found[rest[k]] = steps
        return [found[row] for row in range(len(parts))]

    def _on_link(self, step: Step) -> list[Step]:
        """With only those rotations and controlled gates on two wires that the pair can run."""
        if not isinstance(step, Rotation | ControlledPauli) or self._basis.runs(step):
            return [step]
        if type(step) is Rotation:
            return [native for part in split.ladder(*step, 1) for native in self._on_link(part)]
        changes = [((step.wires[k],), TAKING[step.axes[k], "ZX"[k]]) for k in range(2)]
        return [
            *[Clifford(on, element) for on, element in changes if element],
            *self._cx(step.wires),
            *[Clifford(on, INVERSE[element]) for on, element in changes if element],
        ]

    def _find_cx(self, wires: Edge) -> list[Step]:
        return self.joined(synthesized(self._basis, wires, CX, math.inf))

    def _synthesized(self, part: Step, matrix: Array) -> list[Step]:
        with self._naming(part):
            return self.joined(synthesized(self._basis, part.wires, matrix, self._deadline))

    @contextlib.contextmanager
    def _naming(self, part: Step) -> Iterator[None]:
        try:
            yield
        except OutOfReachError as error:
            if gate := self._sources.get(part) or (part.gate if type(part) is Opaque else None):
                raise OutOfReachError(f"{show(gate.name)} cannot be translated: {error}") from None
            raise


@remembered
def _count_entangling(gate: Gate) -> int:
    return sum([len(part.wires) > 1 for part in template_of(gate) or ()])


def _is_symmetric(step: Opaque) -> bool:
    radix, other = step.gate.radices
    matrix = matrices_of([step]).reshape(radix, other, radix, other)
    return radix == other and np.array_equal(matrix, matrix.transpose(1, 0, 3, 2))


def _check_size(count: int) -> None:
    if count >= MAX_STEPS:
        raise ResourceError(
            f"in this gate set the circuit passes the limit of {MAX_STEPS:,} gates; optimize it in "
            "parts, or add its widest gates to the gate set"
        )
