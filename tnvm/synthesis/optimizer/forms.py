"""Every gate like CX is CZ between local gates, so the search holds CZ in the place of them all."""

import math
from typing import NamedTuple

import numpy as np

from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import library_gate
from tnvm.decompose.euler import nearest_euler, rotation
from tnvm.decompose.kak import layers_between_cx
from tnvm.support.checks import Array
from tnvm.support.recent import remembered
from tnvm.synthesis.optimizer.matrices import compared
from tnvm.synthesis.optimizer.steps import CZ, LOCAL, Body, Step
from tnvm.synthesis.output import ROUNDING
from tnvm.synthesis.simplify.simple_angles import wrapped


class Form(NamedTuple):
    """A gate is e^(i phase) after @ CZ @ before, within the error. Each has a matrix for a wire."""

    before: list[Array]
    after: list[Array]
    phase: float
    error: float


@remembered
def form_of(gate: Gate) -> Form:
    (first, second), before, after = layers_between_cx(gate.matrix(), 1e-9), [], []
    changes = np.eye(2), library_gate("H").matrix()  # from CX to CZ
    for early, late, change in zip(first, second, changes, strict=True):
        start, tilt, end = _angles(change @ early)  # the last turn about Z goes through CZ
        before.append(rotation(1, tilt) @ rotation(2, start))
        start, tilt, end = _angles(late @ change @ rotation(2, end))
        after.append(rotation(2, end) @ rotation(1, tilt) @ rotation(2, start))
    made = np.kron(*after) @ library_gate("CZ").matrix() @ np.kron(*before)
    phase, error = compared(made, gate.matrix())
    return Form(before, after, phase, error + ROUNDING)


def _angles(matrix: Array) -> list[float]:
    return [wrapped(angle, math.tau, math.tau) for angle in nearest_euler(matrix)[2]]


@remembered
def as_cz(gate: Gate) -> Body:
    """On the wires 0 and 1."""
    before, after, phase, error = form_of(gate)
    first, last = (
        [Step(LOCAL, (wire,), own) for wire, own in enumerate(side) if (own != np.eye(2)).any()]
        for side in (before, after)
    )
    return Body([*first, Step(CZ, (0, 1)), *last], phase, error)
