"""Anneal the Clifford entanglers of a block, between its rotations. See `pauli_network`."""

from tnvm.runtime import clock
from tnvm.transpiler.ir.steps import Block, ControlledPauli, Step, count_entanglers, is_pauli
from tnvm.transpiler.passes.base import Context, Pass, SearchPass, blockwise
from tnvm.transpiler.passes.merge_rotations import merge_rotations
from tnvm.transpiler.pauli_network.anneal import Annealer
from tnvm.transpiler.pauli_network.network import PauliNetwork
from tnvm.transpiler.pauli_network.tableau import WIDEST


def anneal(block: Block, context: Context) -> list[Step]:
    begun, basis = clock.now(), context.cost.basis
    merged = merge_rotations(block, context)
    has_cliffords = all(basis.local(wire).has_cliffords for wire in block.wires)
    network = PauliNetwork(block if merged is None else Block(block.wires, merged), has_cliffords)
    annealer = Annealer(network, context)
    context.spend(annealer.run, begun)
    return annealer.best()


def is_in_a_network(step: Step) -> bool:
    return type(step) is ControlledPauli or (is_pauli(step) and len(step.wires) == 1)


ANNEAL = SearchPass(
    Pass(blockwise(anneal), is_in_a_network, WIDEST),
    length=256,
    share=1.0,
    suits=lambda block: count_entanglers(block.steps) > 1,
)
