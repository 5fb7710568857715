"""Sets of wires as bits, and their Steiner trees in a coupling graph, in compiled code."""

from collections.abc import Sequence

import numpy as np

from tnvm.vm.jit import compiled, inlined
from tnvm.vm.pointers import INT, INTS, Struct, StructType, count_bits, ints, local

BIT_GRAPH = StructType(
    "BitGraph",
    spread=INTS,  # for each byte of a set of wires and its value, their neighbours
    alive=INT,  # the wires that a tree may use
    work=INT,
)
MAX_WIRES = 62
FAR = 255  # the cost of wires that no tree joins


def bit_graph(neighbours: Sequence[int]) -> Struct:
    """From a mask for each wire."""
    masks = ints([*neighbours, *[0] * (-len(neighbours) % 8)]).reshape(-1, 1, 8)
    bits = np.arange(256)[:, None] >> np.arange(8) & 1
    return BIT_GRAPH.new(spread=np.bitwise_or.reduce(bits * masks, 2))


@compiled
def steiner_cost(graph: Struct, support: int, root: int) -> int:
    """The entanglers that bring a Pauli operator to one wire, which is the `root` if there is one.

    Each edge of a tree takes one, and so does each of its wires outside the support.
    """
    wanted = support | root
    cost, layers = count_bits(wanted) - 1 + (wanted != support), local(graph.spread, 64)
    tree = flood(graph, wanted & -wanted, wanted)
    while wanted & ~tree:
        depth, layers[0], reached = 0, tree, tree
        while not layers[depth] & wanted & ~tree:
            layers[depth + 1] = neighbours_of(graph, layers[depth]) & graph.alive & ~reached
            depth += 1
            reached |= layers[depth]
            if not layers[depth]:
                return FAR
        found = layers[depth] & wanted
        step = found & -found
        for k in range(depth - 1, 0, -1):
            found = neighbours_of(graph, step) & layers[k]
            step = found & -found
            tree |= step
        wanted |= tree
        cost += 2 * (depth - 1)
        tree = flood(graph, tree, wanted)
    return cost


@inlined
def flood(graph: Struct, start: int, within: int) -> int:
    """The wires that are connected to the first ones, by those `within`."""
    reached, front = start, start
    while front:
        front = neighbours_of(graph, front) & within & ~reached
        reached |= front
    return reached


@inlined
def neighbours_of(graph: Struct, wires: int) -> int:
    found, offset, rest = 0, 0, wires
    while rest:
        found |= graph.spread[offset + (rest & 255)]
        offset, rest = offset + 256, rest >> 8
    graph.work += 1 + (offset >> 9)
    return found
