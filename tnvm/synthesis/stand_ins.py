"""Gates that stand in for a constant entangler, while the search looks for a structure.

A controlled gate such as CX is all or nothing. Its *soft* stand-in is a diagonal gate with free
phases, which a descent can turn up and down. A gate such as iSWAP also exchanges its wires, so each
one that is added scrambles all that follow. Its *mirror* does not, and is a controlled gate.
"""

from collections.abc import Sequence

from tnvm.circuit.gate import Gate
from tnvm.circuit.library import library_gate
from tnvm.circuit.qudits import joint_phases, swap
from tnvm.support.recent import remembered
from tnvm.synthesis.entanglement import rank_of
from tnvm.synthesis.gateset import Block

_MAX_RADIX = 4  # beyond it a soft gate has too many phases to pay


def soft_blocks(blocks: Sequence[Block]) -> list[Block]:
    """One for each edge, if all of these are controlled gates."""
    if not all(map(_is_controlled, {block.gate for block in blocks})):
        return []
    by_edge = {frozenset(wires): Block(_soft(gate.radices), wires) for gate, wires in blocks}
    return list(by_edge.values())


def mirrored_blocks(blocks: Sequence[Block], radices: tuple[int, ...]) -> list[Block]:
    """One for each block, if all are swaps times controlled gates, and may go on any wires."""
    gates, pairs = {block.gate for block in blocks}, len(radices) * (len(radices) - 1)
    if len(blocks) != len(gates) * pairs or not all(map(_has_mirror, gates)):
        return []
    return [Block(_mirror(gate), wires) for gate, wires in blocks]


def _is_constant_on_two(gate: Gate) -> bool:
    return len(gate.radices) == 2 and max(gate.radices) <= _MAX_RADIX and not gate.num_params


def _is_controlled(gate: Gate) -> bool:
    return _is_constant_on_two(gate) and 1 < rank_of(gate, (0,)) <= min(gate.radices)


def _has_mirror(gate: Gate) -> bool:
    is_even = len(set(gate.radices)) == 1
    return is_even and _is_constant_on_two(gate) and _is_controlled(_mirror(gate))


@remembered
def _soft(radices: tuple[int, ...]) -> Gate:
    return library_gate("RZZ") if radices == (2, 2) else joint_phases(radices)


@remembered
def _mirror(gate: Gate) -> Gate:
    return Gate.from_matrix(swap(gate.radices[0]).matrix() @ gate.matrix(), gate.radices)
