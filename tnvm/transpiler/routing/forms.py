"""The shortest steps for a node, and for its mirror: the node followed by a swap.

A swap after CX costs one more entangler, and after a general gate on two qubits none.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from tnvm.decompose.kak import kak
from tnvm.support.checks import Array
from tnvm.support.recent import remembered
from tnvm.transpiler.ir.closed_forms import clifford_steps, kak_steps
from tnvm.transpiler.ir.matrices import products
from tnvm.transpiler.ir.steps import (
    Block,
    Clifford,
    ControlledPauli,
    Rotation,
    Step,
    Swap,
    count_entanglers,
    is_numeric,
    is_pauli,
    moved,
)
from tnvm.transpiler.machine.basis import Basis
from tnvm.transpiler.passes.split import ladder
from tnvm.transpiler.routing.graph import SWAP_COST
from tnvm.transpiler.routing.nodes import Node
from tnvm.transpiler.validate.compare import Rewrite, validated

_PAIR = 0, 1
_Run = tuple[Step, ...]  # on those wires; it ends in a `Swap` if it is a mirror


class NodeForms:
    """Equal nodes share their forms, each of which is made and validated when first needed."""

    def __init__(self, nodes: Sequence[Node], basis: Basis) -> None:
        self._has_rzz, self._rewrites = basis.has_rzz, dict[_Run, Rewrite]()
        self._runs = [_run_of(node) for node in nodes]
        distinct = [*dict.fromkeys(filter(None, self._runs))]
        distinct += [(*run, Swap(_PAIR)) for run in distinct]
        self._counts = {run: count_entanglers(self._by_structure(run)) for run in distinct}
        self._by_kak = set[_Run]()
        if basis.is_universal({wire for node in nodes if node.steps for wire in node.wires[:1]}):
            self._count_by_kak([run for run in distinct if self._may_gain_by_kak(run)])
        self.costs = [
            self._counts[run] if run else count_entanglers(node.steps)
            for run, node in zip(self._runs, nodes, strict=True)
        ]
        self.mirror_costs = [  # what a swap after it adds
            self._counts[*run, Swap(_PAIR)] - self._counts[run] if run else SWAP_COST
            for run in self._runs
        ]

    def rewrites(self, wanted: Iterable[tuple[int, bool]]) -> list[Rewrite | None]:
        """For nodes by number, and whether each is mirrored: their forms on the wires 0 and 1.

        It gives None for a node that has no other form than its own steps.
        """
        runs = [
            (run := self._runs[number]) and (*run, *[Swap(_PAIR)] * is_mirrored)
            for number, is_mirrored in wanted
        ]
        new = [run for run in dict.fromkeys(runs) if run and run not in self._rewrites]
        by_kak = [run for run in new if run in self._by_kak]
        rows, pairs = np.arange(len(by_kak)), [_PAIR] * len(by_kak)
        found = kak_steps(kak(_matrices(by_kak)), rows, pairs, self._has_rzz, 1e-13)
        forms = dict(zip(by_kak, found.values(), strict=True))
        forms |= {run: self._by_structure(run) for run in new if run not in forms}
        blocks = [(Block(_PAIR, [*run]), forms[run]) for run in new]
        self._rewrites.update(zip(new, validated(blocks, (2, 2)), strict=True))
        return [self._rewrites[run] if run else None for run in runs]

    def _by_structure(self, run: _Run) -> list[Step]:
        """It keeps every angle, and merges a swap with the Clifford gates before it."""
        steps = list[Step]()
        for step in run:
            steps += ladder(*step, 1) if type(step) is Rotation and not self._has_rzz else [step]
        if type(steps[-1]) is not Swap:
            return steps
        cliffords = list[Step]()
        while steps and type(steps[-1]) in (Swap, Clifford, ControlledPauli):
            cliffords.insert(0, steps.pop())
        return steps + _shortest(tuple(cliffords))

    def _may_gain_by_kak(self, run: _Run) -> bool:
        return self._counts[run] > 1 + (type(run[-1]) is Swap) and all(map(is_numeric, run))

    def _count_by_kak(self, runs: list[_Run]) -> None:
        found = kak(_matrices(runs))
        counts = found.rotation_counts if self._has_rzz else found.cx_counts
        for run, count in zip(runs, counts.tolist(), strict=True):
            if count < self._counts[run]:
                self._counts[run] = count
                self._by_kak.add(run)


def _run_of(node: Node) -> _Run:
    """Empty unless it has only Clifford gates and Pauli rotations."""
    if not all(map(is_pauli, node.steps)):
        return ()
    return tuple(moved(node.steps, dict(zip(node.wires, _PAIR, strict=True))))


def _matrices(runs: Sequence[_Run]) -> Array:
    return products([Block(_PAIR, [*run]) for run in runs], (2, 2))


@remembered
def _shortest(cliffords: _Run) -> list[Step]:
    steps = clifford_steps(_matrices([cliffords])[0])
    assert steps is not None
    return steps
