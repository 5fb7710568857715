"""Merge rotations about the same Pauli operator, however far apart: phase folding, for any axes.

The method is that of Zhang and Chen, arXiv:1903.12456. Merging is addition, so it serves free
parameters too.
"""

from tnvm.transpiler.ir.angles import Affine, can_add, snapped
from tnvm.transpiler.ir.steps import (
    Block,
    Clifford,
    ControlledPauli,
    Rotation,
    Step,
    is_pauli,
    rotation_steps,
)
from tnvm.transpiler.passes.base import Context, Pass, blockwise
from tnvm.transpiler.pauli_network.tableau import Tableau

_LOOK_BACK = 512  # rotations, so that the time stays linear


def merge_rotations(block: Block, context: Context) -> list[Step] | None:
    """A rotation takes in the last one with its label, if it commutes with all between."""
    tableau, steps, basis = Tableau(block.wires), list[Step | None](), context.cost.basis
    labels, earlier = list[int](), list[tuple[int, int]]()  # of each rotation; its k and position
    latest, has_merged = dict[int, list[int]](), False
    waiting = block.steps[::-1]
    while waiting:
        step = waiting.pop()
        if type(step) is Clifford:
            tableau.apply_clifford(step.wires[0], step.element)
        elif type(step) is ControlledPauli:
            tableau.apply_controlled(step.wires, step.axes)
        elif type(step) is Rotation:
            label, k = tableau.image(step.wires, step.axes)
            same = latest.setdefault(label, [])
            if same and _commutes(tableau.dual(label), labels, same[-1]):
                other_k, position = earlier[same[-1]]
                if can_add(step.angle, angle := steps[position].angle):  # type: ignore[union-attr]
                    steps[position], labels[same.pop()], has_merged = None, 0, True
                    while labels and not labels[-1]:
                        del labels[-1], earlier[-1]
                    angle = step.angle + (angle if k == other_k else -1 * angle)
                    # Without Clifford gates, S must stay where two T gates can make it.
                    if len(step.wires) > 1 or basis.local(step.wires[0]).has_cliffords:
                        waiting += reversed(rotation_steps(step.wires, step.axes, angle))
                    elif isinstance(angle, Affine) or (angle := snapped(angle)):
                        waiting.append(Rotation(step.wires, step.axes, angle))
                    continue
            same.append(len(labels))
            labels.append(label)
            earlier.append((k, len(steps)))
        steps.append(step)
    return [step for step in steps if step] if has_merged else None


def _commutes(dual: int, labels: list[int], first: int) -> bool:
    if len(labels) - first > _LOOK_BACK:
        return False
    return not any((label & dual).bit_count() & 1 for label in labels[first:])


MERGE_ROTATIONS = Pass(blockwise(merge_rotations), is_pauli)
