"""`Cost`: which of two circuits is better."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.operation import Operation
from tnvm.circuit.sequences import count_and_depth
from tnvm.decompose.generators import PauliRotation, template_of
from tnvm.support.recent import remembered
from tnvm.transpiler.basis import Basis
from tnvm.transpiler.ir.angles import EIGHTHS, NOISE, QUARTER, Affine, Angle
from tnvm.transpiler.ir.closed_forms import one_qubit_steps
from tnvm.transpiler.ir.matrices import constant_matrix
from tnvm.transpiler.ir.steps import (
    Clifford,
    ControlledPauli,
    Opaque,
    Pinned,
    Rotation,
    Step,
    is_entangler,
)

Objective = Literal["count", "depth", "error"]
OBJECTIVES = "count", "depth", "error"
_ERROR_UNIT = 1e-9  # errors are summed as integers, so that equal sums tie


class Score(NamedTuple):
    """Scores compare as tuples, so each field breaks the ties of those before it."""

    objective: int
    entanglers: int
    non_clifford: int  # rotations on one qubit
    angle: float  # of all entanglers together, where CX counts as pi/2
    gates: int  # in a circuit that has been emitted
    depth: int  # of the entanglers


class Cost(NamedTuple):
    basis: Basis
    objective: Objective

    def weight(self, wires: Edge) -> int:
        """What one entangler of the IR on these wires adds to a count or an error."""
        if self.objective != "error":
            return 1
        return 1 + round(self.basis.link(wires).error / _ERROR_UNIT)

    def score(self, steps: Iterable[Step]) -> Score:
        entanglers, non_clifford, angle, placed = list[Edge](), 0, 0.0, list[Opaque | Operation]()
        in_ir = list[Edge]()
        for step in steps:
            if type(step) is Clifford:
                continue
            if type(step) is Rotation and len(step.wires) == 1:
                non_clifford += EIGHTHS.get(step.angle, 1) % 2  # type: ignore[arg-type]
                continue
            if is_entangler(step):
                entanglers.append(step.wires)
            if type(step) is ControlledPauli or type(step) is Rotation:
                in_ir.append(step.wires)
                angle += QUARTER if type(step) is ControlledPauli else _size(step.angle, math.pi)
            elif type(step) is Opaque:
                placed.append(step)
                if len(step.wires) == 1:
                    non_clifford += count_non_clifford(step.gate, step.angles)
                else:
                    angle += _pulse(step)
            elif type(step) is Pinned and isinstance(step.instruction, Operation):
                placed.append(step.instruction)
        count, depth = count_and_depth(entanglers)
        objective = depth if self.objective == "depth" else count
        if self.objective == "error":
            error_of = self.basis.hardware.error_of
            objective = sum(map(self.weight, in_ir))
            objective += sum(
                [round(error_of(gate.gate, gate.wires) / _ERROR_UNIT) for gate in placed]
            )
        return Score(objective, count, non_clifford, round(angle, 9), len(placed), depth)


def count_non_clifford(gate: Gate, angles: Iterable[Angle]) -> int:
    """The rotations of a gate on one wire that are not Clifford gates."""
    if not gate.num_params:
        return _rotations_in(gate)
    return sum([type(x) is Affine or abs(math.remainder(x, QUARTER)) > NOISE for x in angles])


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
