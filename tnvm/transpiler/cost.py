"""`Cost`: which of two circuits is better."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.operation import Operation
from tnvm.circuit.sequences import count_and_depth
from tnvm.decompose.generators import PauliRotation, template_of
from tnvm.support.recent import remembered
from tnvm.transpiler.ir.angles import EIGHTHS, NOISE, QUARTER, Affine, Angle, Symbols
from tnvm.transpiler.ir.closed_forms import one_qubit_steps
from tnvm.transpiler.ir.conversion import opaque_of
from tnvm.transpiler.ir.matrices import constant_matrix, products
from tnvm.transpiler.ir.steps import (
    Block,
    Clifford,
    ControlledPauli,
    Opaque,
    Pinned,
    Rotation,
    Step,
    is_entangler,
)
from tnvm.transpiler.machine.basis import Basis

Objective = Literal["count", "depth", "error"]
OBJECTIVES = "count", "depth", "error"
_ERROR_UNIT = 1e-9  # errors are summed as integers, so that equal sums tie
_FAR_WORSE = 2  # times the weight
_NEAR_T = 1e-7  # files round their angles


class Score(NamedTuple):
    """Scores compare as tuples, so each field breaks the ties of those before it."""

    objective: int
    entanglers: int
    non_clifford: int  # rotations on one qubit
    angle: float  # of all entanglers together, where CX counts as pi/2
    gates: int  # in a circuit that has been emitted


class Cost(NamedTuple):
    basis: Basis
    objective: Objective

    def weight(self, wires: Edge, is_rotation: bool = False) -> int:
        """What one entangler of the IR on these wires adds to a count or an error."""
        if self.objective != "error":
            return 1
        link = self.basis.link(wires)
        return 1 + round(
            (link.rotation_error if is_rotation else link.controlled_error) / _ERROR_UNIT
        )

    def prefers_rotations(self, wires: Edge) -> bool:
        """Whether the pair has a gate like RZZ, which is no worse there than two gates like CX."""
        has_rotations = bool(self.basis.link(wires).rotations)
        return has_rotations and self.weight(wires, True) <= 2 * self.weight(wires)

    def neighbours(self, wires: Edge, used: Iterable[Edge]) -> list[int]:
        """For each wire, a mask of those that it may control, with the wires numbered from 0.

        It leaves out an edge that is far worse than any that is `used`.
        """
        basis, masks = self.basis, [0] * len(wires)
        limit = _FAR_WORSE * max(map(self.weight, used), default=math.inf)
        is_directed = not all(basis.local(wire).has_hadamard for wire in wires)
        for (j, a), (k, b) in itertools.permutations(enumerate(wires), 2):
            natives = basis.link((a, b)).controlled if basis.hardware.joins(a, b) else []
            if any(
                not is_directed or native.axes[:: native.direction][0] == "Z" for native in natives
            ):
                masks[j] |= (self.weight((a, b)) <= limit) << k
        return masks

    def score(self, steps: Iterable[Step]) -> Score:
        in_ir, placed = list[Step](), list[Opaque | Operation]()  # entanglers; any real gates
        entanglers, non_clifford, angle = list[Edge](), 0, 0.0
        for step in steps:
            if type(step) is Clifford:
                continue
            if type(step) is Rotation and len(step.wires) == 1:
                non_clifford += EIGHTHS.get(step.angle, 1) % 2
            elif type(step) is ControlledPauli or type(step) is Rotation:
                in_ir.append(step)
                entanglers.append(step.wires)
                angle += _size(step.angle, math.pi) if type(step) is Rotation else QUARTER
            elif type(step) is Opaque:
                placed.append(step)
                if len(step.wires) == 1:
                    non_clifford += count_non_clifford(step.gate, step.angles)
                else:
                    entanglers.append(step.wires)
                    angle += _pulse(step)
            elif type(step) is Pinned and isinstance(step.instruction, Operation):
                placed.append(step.instruction)
                entanglers += [step.wires] * is_entangler(step)
        objective = count_and_depth(entanglers)[1] if self.objective == "depth" else len(entanglers)
        if self.objective == "error":
            errors = [self.basis.hardware.error_of(call.gate, call.wires) for call in placed]
            objective = sum([self.weight(step.wires, type(step) is Rotation) for step in in_ir])
            objective += sum([round(error / _ERROR_UNIT) for error in errors])
        return Score(objective, len(entanglers), non_clifford, round(angle, 9), len(placed))


def count_non_clifford(gate: Gate, angles: Iterable[Angle]) -> int:
    """The rotations of a gate on one wire that are not Clifford gates."""
    if not gate.num_params:
        return _rotations_in(gate)
    return sum([type(x) is Affine or abs(math.remainder(x, QUARTER)) > NOISE for x in angles])


def count_rotations(circuit: Circuit) -> tuple[int, int]:
    """The T gates that the one-qubit gates amount to, and their other non-Clifford rotations."""
    symbols, t_gates, others = Symbols(), 0, 0
    local = [o for o in circuit if isinstance(o.gate, Gate) and o.gate.radices == (2,)]
    uses = Counter([opaque_of(operation, symbols)._replace(wires=(0,)) for operation in local])
    numeric = [step for step in uses if Affine not in map(type, step.angles)]
    matrices = products([Block((0,), [step]) for step in numeric], (2,))
    words = one_qubit_steps(matrices, [(0,)] * len(numeric), _NEAR_T)
    for step, word in zip(numeric, words, strict=True):
        are_exact = [part.angle in EIGHTHS for part in word if type(part) is Rotation]
        t_gates += uses[step] * sum(are_exact)
        others += uses.pop(step) * are_exact.count(False)
    others += sum([count * count_non_clifford(*step[1:]) for step, count in uses.items()])
    return t_gates, others


@remembered
def _rotations_in(gate: Gate) -> int:
    if gate.radices != (2,):
        return 0
    (steps,) = one_qubit_steps(constant_matrix(gate)[None], [(0,)], NOISE)
    return sum([type(step) is Rotation for step in steps])


def _pulse(step: Opaque) -> float:
    """The angle of an entangler, from its rotations on several wires if it has a template."""
    if not step.angles or len(step.wires) > 2 or not (template := template_of(step.gate)):
        return QUARTER
    rotations = [part for part in template if isinstance(part, PauliRotation) and part.wires[1:]]
    return sum([_size(step.angles[r.parameter] * r.scale, math.inf) for r in rotations])


def _size(angle: Angle, period: float) -> float:
    return QUARTER if isinstance(angle, Affine) else abs(math.remainder(angle, period))
