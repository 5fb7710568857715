"""Multiply out each run of gates on one qubit or on two, and decompose it again.

These are Qiskit's `Optimize1qGatesDecomposition` and `ConsolidateBlocks`.
"""

import numpy as np

from tnvm.decompose.kak import kak
from tnvm.transpiler.ir.angles import EIGHTHS, NOISE
from tnvm.transpiler.ir.closed_forms import clifford_steps, kak_steps, one_qubit_steps
from tnvm.transpiler.ir.matrices import products
from tnvm.transpiler.ir.steps import (
    Block,
    Clifford,
    ControlledPauli,
    Rotation,
    Step,
    count_entanglers,
    is_numeric,
    is_pauli,
    moved,
    rotation_steps,
)
from tnvm.transpiler.passes.base import Context, Pass, blockwise
from tnvm.transpiler.pauli_network.tableau import WIDEST, Tableau

_LONG = 6  # entanglers, beyond which a run is decomposed even if that spoils its exact angles


def consolidate_one_qubit(blocks: list[Block], _: Context) -> list[list[Step] | None]:
    """Runs whose angles are all exact stay as they are."""
    found: list[list[Step] | None] = [None] * len(blocks)
    rows = [
        k
        for k, b in enumerate(blocks)
        if len(b.steps) > 2 and _count_rotations(b.steps) > (2, 1) and _count_rotations(b.steps)[1]
    ]
    matrices = products([blocks[row] for row in rows], (2,))
    for row, steps in zip(
        rows, one_qubit_steps(matrices, [blocks[row].wires for row in rows], NOISE), strict=True
    ):
        if _count_rotations(steps) < _count_rotations(blocks[row].steps):
            found[row] = steps
    return found


def consolidate_two_qubits(blocks: list[Block], context: Context) -> list[list[Step] | None]:
    """KAK gives arbitrary angles, which hinder the annealer, so it must not add rotations."""
    basis, found = context.cost.basis, dict[int, list[Step]]()
    blocks_and_counts = [(block, count_entanglers(block.steps)) for block in blocks]
    rows = [
        k
        for k, (b, count) in enumerate(blocks_and_counts)
        if count > 1 and basis.link(b.wires).controlled
    ]
    wires, old = (
        [blocks[row].wires for row in rows],
        np.array([blocks_and_counts[row][1] for row in rows]),
    )
    matrices = products([blocks[row] for row in rows], (2, 2))
    decomposed, has_rotations = (
        kak(matrices),
        np.array([bool(basis.link(on).rotations) for on in wires], bool),
    )
    new = np.where(has_rotations, (np.abs(decomposed.weights) > 1e-13).sum(1), decomposed.cx_counts)
    for by_rotations in False, True:
        (chosen,) = np.nonzero((new < old) & (has_rotations == by_rotations))
        for k, steps in kak_steps(decomposed, chosen, wires, by_rotations, 1e-13).items():
            rotations = _count_rotations(blocks[rows[k]].steps)[0]
            if (
                not rotations
                and (exact := clifford_steps(matrices[k].round(15).tobytes())) is not None
            ):
                steps = moved(exact, wires[k])
            if old[k] > _LONG or _count_rotations(steps)[0] <= rotations:
                found[rows[k]] = steps
    return [*map(found.get, range(len(blocks)))]


def collect_rotations(block: Block, context: Context) -> list[Step] | None:
    """Move the Clifford gates of a pair to the end, which makes CX RZ CX into RZZ."""
    if count_entanglers(block.steps) < 2 or not context.cost.basis.link(block.wires).rotations:
        return None
    tableau, steps, cliffords = Tableau(block.wires), list[Step](), list[Step]()
    for step in block.steps:
        if type(step) is Rotation:
            label, k = tableau.image(step.wires, step.axes)
            codes = [label >> j & 1 | label >> WIDEST + j - 1 & 2 for j in range(2)]
            wires = tuple([wire for wire, code in zip(block.wires, codes, strict=True) if code])
            axes = "".join([" XZY"[code] for code in codes if code])
            steps += rotation_steps(wires, axes, (1 - (k - axes.count("Y")) % 4) * step.angle)
            continue
        if type(step) is Clifford:
            tableau.apply_clifford(step.wires[0], step.element)
        elif type(step) is ControlledPauli:
            tableau.apply_controlled(step.wires, step.axes)
        cliffords.append(step)
    rest = clifford_steps(products([Block(block.wires, cliffords)], (2, 2)).tobytes())
    steps += moved(rest or [], block.wires)
    return (
        steps
        if rest is not None and count_entanglers(steps) < count_entanglers(block.steps)
        else None
    )


def _count_rotations(steps: list[Step]) -> tuple[int, int]:
    """All of them, and those whose angles are not exact."""
    angles = [step.angle for step in steps if type(step) is Rotation]
    return len(angles), sum([angle not in EIGHTHS for angle in angles])


def _is_numeric_pauli(step: Step) -> bool:
    return is_pauli(step) and is_numeric(step)


CONSOLIDATE_ONE_QUBIT = Pass(consolidate_one_qubit, _is_numeric_pauli, width=1)
CONSOLIDATE_TWO_QUBITS = Pass(consolidate_two_qubits, is_numeric, width=2)
COLLECT_ROTATIONS = Pass(blockwise(collect_rotations), is_pauli, width=2)
