"""Rebuild a block from its meaning: its rotations and its Clifford tableau. See `greedy`."""

from tnvm.transpiler.ir.steps import Block, Step, count_entanglers
from tnvm.transpiler.passes.anneal import is_in_a_network
from tnvm.transpiler.passes.base import Context, Pass, SearchPass, blockwise
from tnvm.transpiler.pauli_network.network import PauliNetwork
from tnvm.transpiler.pauli_network.rebuild import (
    CHEAPEST_FIRST,
    IN_ORDER,
    Build,
    Rebuilder,
    nodes_of,
)
from tnvm.transpiler.pauli_network.steiner import MAX_WIRES

_EXPLORING = 0.2  # the share of the tries for whole builds
_HOPEFUL = 1.15  # the most entanglers in one of those, over the block's, for rollouts to follow


def rebuild(block: Block, context: Context) -> list[Step] | None:
    cost, count, tries = context.cost, count_entanglers(block.steps), context.tries
    if not all(cost.basis.local(wire).has_cliffords for wire in block.wires):
        return None
    network, seed = PauliNetwork(block, reduces=True), hash((context.key, context.stream))
    rebuilder = Rebuilder(network, context.free_ends.issuperset(block.wires), seed)
    used = {step.wires for step in block.steps if step.wires[1:]}
    rebuilder.use_graph(cost.neighbours(block.wires, used), int(_HOPEFUL * count) + 1)
    best: Build | None = None
    firsts = [IN_ORDER, CHEAPEST_FIRST]
    while len(firsts) > 1 or (rebuilder.tries < _EXPLORING * tries and context.has_time()):
        settings = firsts.pop() if firsts else rebuilder.varied(best and best.settings)
        found = rebuilder.build(settings, context.has_time)
        if found and (best is None or found.entanglers < best.entanglers):
            best = found
    if best:
        best = rebuilder.refined(best, tries - rebuilder.tries, context.has_time)
    context.tries = min(int(rebuilder.tries), tries)
    return (
        network.steps(nodes_of(best), has_axes=True) if best and best.entanglers < count else None
    )


REBUILD = SearchPass(
    Pass(blockwise(rebuild), is_in_a_network, MAX_WIRES),
    length=8000,
    share=0.3,
    suits=lambda block: count_entanglers(block.steps) > 8,
    max_wires=MAX_WIRES,  # parts cut from a wider circuit take long, and seldom gain
    can_pace=False,
)
