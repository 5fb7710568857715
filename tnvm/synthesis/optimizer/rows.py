"""Steps in the form that drafts have: a general gate on each wire, and one after each entangler."""

import itertools
import operator
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.qudits import general_gate
from tnvm.decompose.euler import general_angles
from tnvm.fit.editing import Ansatz
from tnvm.synthesis.gateset import Block
from tnvm.synthesis.job import Job
from tnvm.synthesis.optimizer.matrices import compared, matrix_of
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.steps import LOCAL, Body, Builder, Step
from tnvm.synthesis.output import ROUNDING
from tnvm.synthesis.parametrization import parametrization_of


class Row(NamedTuple):
    """An entangler, or the start of a wire. Its angles, as knobs, come before each wire's."""

    kind: int
    wires: Edge
    x: list[float]


def rows_of(plan: Plan, steps: list[Step]) -> tuple[list[Row], Body]:
    """The starts of the wires come first. The body has no steps, only the phase and the error."""
    rows, charges = list[Row](), Builder()
    following = [np.eye(radix, dtype=complex) for radix in plan.radices]

    def add(kind: int, wires: Edge, x: list[float]) -> None:
        for wire in wires:
            matrix, radix = following[wire], plan.radices[wire]
            x += (angles := general_angles(matrix))
            charges.charge(*compared(matrix_of(general_gate((radix,)), angles), matrix))
            following[wire] = np.eye(radix, dtype=complex)
        rows.append(Row(kind, wires, x))

    for kind, wires, value in reversed(steps):
        if kind == LOCAL:
            following[wires[0]] = following[wires[0]] @ value
            charges.error += ROUNDING
        else:
            add(
                kind,
                wires,
                np.divide(value, parametrization_of(plan.entanglers[kind]).units).tolist(),
            )
    for wire in reversed(range(len(plan.radices))):
        add(LOCAL, (wire,), [])
    return rows[::-1], charges.body()


def steps_in(plan: Plan, rows: Iterable[Row]) -> list[Step]:
    steps = list[Step]()
    for kind, wires, x in rows:
        first = 0
        if kind != LOCAL:
            units = parametrization_of(plan.entanglers[kind]).units
            steps.append(Step(kind, wires, tuple(map(operator.mul, x, units))))
            first = len(units)
        for wire in wires:
            gate = general_gate((plan.radices[wire],))
            angles, first = x[first : first + gate.num_params], first + gate.num_params
            steps.append(Step(LOCAL, (wire,), matrix_of(gate, angles)))
    return steps


def ansatz_of(plan: Plan, job: Job, rows: list[Row]) -> Ansatz:
    blocks = [Block(plan.entanglers[kind], wires) for kind, wires, _ in rows if kind != LOCAL]
    pieces = [0, *[1 + job.blocks.index(block) for block in blocks]]
    return Ansatz(pieces, [angle for row in rows for angle in row.x], 0.0, True)


def rows_in(plan: Plan, job: Job, ansatz: Ansatz) -> list[Row]:
    x = iter(ansatz.x)
    rows = [
        Row(LOCAL, (k,), [*itertools.islice(x, g.num_params)]) for k, g in enumerate(job.general)
    ]
    for piece in ansatz.pieces[1:]:
        gate, wires = job.blocks[piece - 1]
        rows.append(Row(plan.kinds[gate], wires, [*itertools.islice(x, job.sizes[piece])]))
    return rows
