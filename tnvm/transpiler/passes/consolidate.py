"""Multiply out each run of gates on one qubit or on two, and decompose it again.

These are Qiskit's `Optimize1qGatesDecomposition` and `ConsolidateBlocks`.
"""

import numpy as np

from tnvm.decompose.kak import Kak, kak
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
from tnvm.transpiler.passes.split import ladder
from tnvm.transpiler.pauli_network.tableau import WIDEST, Tableau

_LONG = 6  # entanglers, beyond which a run is decomposed even if that spoils its exact angles


def consolidate_one_qubit(blocks: list[Block], _: Context) -> list[list[Step] | None]:
    """Runs whose angles are all exact stay as they are."""
    counts = {k: _count_rotations(b.steps) for k, b in enumerate(blocks) if len(b.steps) > 2}
    rows = [row for row, count in counts.items() if count > (2, 1) and count[1]]
    chosen = [blocks[row] for row in rows]
    words = one_qubit_steps(products(chosen, (2,)), [block.wires for block in chosen], NOISE)
    found = {
        row: steps
        for row, steps in zip(rows, words, strict=True)
        if _count_rotations(steps) < counts[row]
    }
    return [*map(found.get, range(len(blocks)))]


def consolidate_two_qubits(blocks: list[Block], context: Context) -> list[list[Step] | None]:
    """KAK gives arbitrary angles, which hinder the annealer, so it must not add rotations."""
    link, found = context.cost.basis.link, dict[int, list[Step]]()
    counts = [count_entanglers(block.steps) for block in blocks]
    rows = [k for k, count in enumerate(counts) if count > 1 and link(blocks[k].wires).controlled]
    wires, old = [blocks[row].wires for row in rows], np.take(counts, np.array(rows, int))
    matrices = products([blocks[row] for row in rows], (2, 2))
    decomposed = _without_weakest(kak(matrices), context)
    has_rotations = np.array([*map(context.cost.prefers_rotations, wires)], bool)
    new = np.where(has_rotations, decomposed.rotation_counts, decomposed.cx_counts)
    for by_rotations in False, True:
        (chosen,) = np.nonzero((new < old) & (has_rotations == by_rotations))
        for k, steps in kak_steps(decomposed, chosen, wires, by_rotations, 1e-13).items():
            rotations = _count_rotations(blocks[rows[k]].steps)[0]
            if not rotations and (exact := clifford_steps(matrices[k])) is not None:
                steps = moved(exact, wires[k])
            if old[k] > _LONG or _count_rotations(steps)[0] <= rotations:
                found[rows[k]] = steps
    return [*map(found.get, range(len(blocks)))]


def _without_weakest(decomposed: Kak, context: Context) -> Kak:
    """Runs that barely entangle, such as CX RZ CX with a small angle, become local gates."""
    is_kept = ~context.affords(np.abs(decomposed.weights).sum(1))
    weights, counts = decomposed.weights * is_kept[:, None], decomposed.cx_counts * is_kept
    return decomposed._replace(weights=weights, cx_counts=counts)


def collect_rotations(block: Block, context: Context) -> list[Step] | None:
    """Move the Clifford gates of a pair to the end, which makes CX RZ CX into RZZ."""
    if count_entanglers(block.steps) < 2 or not context.cost.prefers_rotations(block.wires):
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
    rest = clifford_steps(products([Block(block.wires, cliffords)], (2, 2))[0])
    steps += moved(rest or [], block.wires)
    has_gained = count_entanglers(steps) < count_entanglers(block.steps)
    can_run = rest is not None and all(map(context.cost.basis.runs, steps))
    return steps if can_run and has_gained else None


def expand_rotations(block: Block, context: Context) -> list[Step] | None:
    """The reverse, where a gate like RZZ has more error than two gates like CX."""
    if len(block.wires) == 1 or context.cost.prefers_rotations(block.wires):
        return None
    steps = list[Step]()
    for step in block.steps:
        steps += ladder(*step, 1) if type(step) is Rotation else [step]
    return steps


def _count_rotations(steps: list[Step]) -> tuple[int, int]:
    """All of them, and those whose angles are not exact."""
    angles = [step.angle for step in steps if type(step) is Rotation]
    return len(angles), sum([angle not in EIGHTHS for angle in angles])


def _is_numeric_pauli(step: Step) -> bool:
    return is_pauli(step) and is_numeric(step)


CONSOLIDATE_ONE_QUBIT = Pass(consolidate_one_qubit, _is_numeric_pauli, width=1)
CONSOLIDATE_TWO_QUBITS = Pass(consolidate_two_qubits, is_numeric, width=2)
COLLECT_ROTATIONS = Pass(blockwise(collect_rotations), is_pauli, width=2)
EXPAND_ROTATIONS = Pass(blockwise(expand_rotations), is_pauli, width=2)
