"""Relaxed and mirror gates, which replace a constant entangler while a structure is sought.

A controlled gate such as CX is all or nothing. Its continuous relaxation is RZZ, which a descent
can turn up and down, as in CPFlow (arXiv:2205.01121). A gate such as iSWAP also exchanges its
wires, so each one that is added scrambles all that follow. Its mirror, the gate times SWAP, does
not, and is a controlled gate. On qudits neither pays.
"""

from collections.abc import Sequence

from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import library_gate
from tnvm.support.recent import remembered
from tnvm.synthesis.entanglement import rank_of
from tnvm.synthesis.gateset import EntanglerBlock


def relaxed_blocks(blocks: Sequence[EntanglerBlock]) -> list[EntanglerBlock]:
    """An RZZ for each edge, if all these blocks are controlled gates; else nothing."""
    if not all(map(_is_controlled, {block.gate for block in blocks})):
        return []
    by_edge = {frozenset(wires): EntanglerBlock(library_gate("RZZ"), wires) for _, wires in blocks}
    return list(by_edge.values())


def mirrored_blocks(
    blocks: Sequence[EntanglerBlock], radices: tuple[int, ...]
) -> list[EntanglerBlock]:
    """Each block's mirror, if all mirrors are controlled gates and all pairs are coupled."""
    gates, pairs = {block.gate for block in blocks}, len(radices) * (len(radices) - 1)
    if len(blocks) != len(gates) * pairs or not all(map(_has_mirror, gates)):
        return []
    return [EntanglerBlock(_mirror(gate), wires) for gate, wires in blocks]


def _is_constant_on_qubits(gate: Gate) -> bool:
    return gate.radices == (2, 2) and not gate.num_params


def _is_controlled(gate: Gate) -> bool:
    return _is_constant_on_qubits(gate) and rank_of(gate, (0,)) == 2


def _has_mirror(gate: Gate) -> bool:
    return _is_constant_on_qubits(gate) and _is_controlled(_mirror(gate))


@remembered
def _mirror(gate: Gate) -> Gate:
    return Gate.from_matrix(library_gate("SWAP").matrix() @ gate.matrix())
