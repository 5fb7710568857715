"""Remove the entanglers that are nearest to the identity, as in the approximate QFT.

This is Qiskit's `RemoveIdentityEquivalent`, with a budget of error for the whole circuit.
"""

import numpy as np

from tnvm.transpiler.ir.matrices import product
from tnvm.transpiler.ir.steps import Block, Opaque, Rotation, Step, is_numeric
from tnvm.transpiler.passes.base import Context, Pass

_SMALL = 0.5  # radians; a gate with no smaller angle is not looked at


def remove_small_entanglers(blocks: list[Block], context: Context) -> list[list[Step] | None]:
    distances = [_distance(block, context) for block in blocks]
    order = np.argsort(distances)
    removed = {*order[np.cumsum(np.take(distances, order)) <= context.allowance].tolist()}
    return [[] if k in removed else None for k in range(len(blocks))]


def _distance(block: Block, context: Context) -> float:
    """From the identity, up to phase."""
    matrix = product(block, context.cost.basis.radices)
    identity = np.exp(1j * np.angle(matrix.trace())) * np.eye(len(matrix))
    return float(np.linalg.norm(matrix - identity, 2))


def _is_small(step: Step) -> bool:
    if len(step.wires) == 1 or not is_numeric(step):
        return False
    if type(step) is Rotation:
        return abs(float(step.angle)) < _SMALL
    return type(step) is Opaque and any(abs(float(angle)) < _SMALL for angle in step.angles)


REMOVE_SMALL_ENTANGLERS = Pass(remove_small_entanglers, _is_small, width=2)
