"""A block as an ansatz has it: a general gate on each wire, and one after each entangler."""

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.library import library_gate
from tnvm.circuit.gates.qudits import general_gate
from tnvm.decompose.euler import general_angles
from tnvm.fit.editing import Ansatz
from tnvm.synthesis import gateset
from tnvm.synthesis.job import Job
from tnvm.synthesis.parametrization import parametrization_of
from tnvm.transpiler.ir.angles import QUARTER
from tnvm.transpiler.ir.clifford import INVERSE, ROTATION, TAKING
from tnvm.transpiler.ir.matrices import products
from tnvm.transpiler.ir.steps import Block, Clifford, ControlledPauli, Opaque, Rotation, Step
from tnvm.transpiler.machine.basis import Basis

START = -1  # the kind of a row that starts a wire


class Row(NamedTuple):
    """An entangler, by its place in `Basis.entanglers`. Its angles come before each wire's."""

    kind: int
    wires: Edge  # numbered from 0
    x: list[float]


def rows_of(basis: Basis, block: Block) -> list[Row]:
    """The starts of the wires come first."""
    rows = [Row(START, (k,), []) for k in range(len(block.wires))]
    runs = [(row, Block((wire,), [])) for row, wire in zip(rows, block.wires, strict=True)]
    latest = {run.wires[0]: run for _, run in runs}
    for step in itertools.chain.from_iterable(_opaque(basis, step) for step in block.steps):
        if len(step.wires) == 1:
            latest[step.wires[0]].steps.append(step)
            continue
        assert type(step) is Opaque
        x = [*map(operator.truediv, step.angles, parametrization_of(step.gate).units)]
        numbers = tuple(map(block.wires.index, step.wires))
        rows.append(Row(basis.entanglers.index(step.gate), numbers, x))
        for wire in step.wires:
            latest[wire] = Block((wire,), [])
            runs.append((rows[-1], latest[wire]))
    radices = [basis.radices[run.wires[0]] for _, run in runs]
    matrices = {}
    for radix in set(radices):
        alike = [run for _, run in runs if basis.radices[run.wires[0]] == radix]
        matrices[radix] = iter(products(alike, (radix,)))
    for (row, _), radix in zip(runs, radices, strict=True):
        row.x.extend(general_angles(next(matrices[radix])))
    return rows


def steps_in(basis: Basis, wires: Edge, rows: Iterable[Row]) -> list[Step]:
    """As opaque gates."""
    steps = list[Step]()
    for kind, numbers, x in rows:
        on, angles = tuple([wires[k] for k in numbers]), iter(x)
        if kind != START:
            units = parametrization_of(gate := basis.entanglers[kind]).units
            steps.append(Opaque(on, gate, tuple(map(operator.mul, units, angles))))
        for wire in on:
            gate = general_gate((basis.radices[wire],))
            steps.append(Opaque((wire,), gate, tuple(itertools.islice(angles, gate.num_params))))
    return steps


def ansatz_of(basis: Basis, job: Job, rows: list[Row]) -> Ansatz:
    blocks = [
        gateset.EntanglerBlock(basis.entanglers[kind], wires)
        for kind, wires, _ in rows
        if kind != START
    ]
    pieces = [0, *[1 + job.blocks.index(block) for block in blocks]]
    return Ansatz(pieces, [angle for row in rows for angle in row.x], 0.0, True)


def rows_in(basis: Basis, job: Job, ansatz: Ansatz) -> list[Row]:
    x = iter(ansatz.x)
    sizes = [gate.num_params for gate in job.general]
    rows = [Row(START, (k,), [*itertools.islice(x, size)]) for k, size in enumerate(sizes)]
    for piece in ansatz.pieces[1:]:
        gate, wires = job.blocks[piece - 1]
        angles = [*itertools.islice(x, job.sizes[piece])]
        rows.append(Row(basis.entanglers.index(gate), wires, angles))
    return rows


def _opaque(basis: Basis, step: Step) -> Iterator[Step]:
    """With one of `Basis.entanglers` for each entangler of the IR."""
    if len(step.wires) == 1 or not isinstance(step, ControlledPauli | Rotation):
        yield step
        return
    wires, axes, target, after = step.wires, step.axes, "ZZ", (0, 0)
    if isinstance(step, Rotation):
        gate = Opaque(wires, library_gate("RZZ"), (step.angle,))
    elif basis.has_cx:
        gate = Opaque(wires, library_gate("CZ"))
    elif basis.link(wires).rotations:
        gate, after = Opaque(wires, library_gate("RZZ"), (QUARTER,)), (ROTATION["Z"][1],) * 2
    else:
        native = basis.link(wires).controlled[0]
        wires, axes = wires[:: native.direction], axes[:: native.direction]
        gate, target, after = Opaque(wires, native.gate, native.angles), native.axes, native.after
    changes = [TAKING[pair] for pair in zip(axes, target, strict=True)]
    yield from (Clifford((wire,), k) for wire, k in zip(wires, changes, strict=True) if k)
    yield gate
    for wire, *undone in zip(wires, after, changes, strict=True):
        yield from (Clifford((wire,), INVERSE[element]) for element in undone if element)
