"""Remove the entanglers that are nearest to the identity, as in the approximate QFT.

This is Qiskit's `RemoveIdentityEquivalent`, with a budget of error for the whole circuit.
"""

import numpy as np

from tnvm.transpiler.ir.matrices import products
from tnvm.transpiler.ir.steps import Block, Opaque, Rotation, Step, is_numeric
from tnvm.transpiler.passes.base import Context, Pass

_SMALL = 0.5  # radians; a gate with no smaller angle is not looked at


def remove_small_entanglers(blocks: list[Block], context: Context) -> list[list[Step] | None]:
    matrices = products(blocks, (2, 2))
    phases = np.exp(1j * np.angle(np.trace(matrices, axis1=1, axis2=2)))
    distances = np.linalg.norm(matrices - phases[:, None, None] * np.eye(4), 2, axis=(1, 2))
    return [[] if is_removed else None for is_removed in context.affords(distances)]


def _is_small(step: Step) -> bool:
    if len(step.wires) == 1 or not is_numeric(step):
        return False
    if type(step) is Rotation:
        return abs(float(step.angle)) < _SMALL
    if type(step) is not Opaque or step.gate.radices != (2, 2):
        return False
    return any(abs(float(angle)) < _SMALL for angle in step.angles)


REMOVE_SMALL_ENTANGLERS = Pass(remove_small_entanglers, _is_small, width=2)
