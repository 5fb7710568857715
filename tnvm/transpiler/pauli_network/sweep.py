"""A cursor that sweeps a Pauli network, forwards and backwards in turn, in compiled code.

It places each rotation as early as it can, which for the next sweep is as late as it can. So a
rotation is in a move's way only if it has nowhere else to go.
"""

from collections.abc import Sequence

import numpy as np

from tnvm.transpiler.pauli_network.network import PauliNetwork
from tnvm.transpiler.pauli_network.tableau import WIDEST, Tableau
from tnvm.vm.jit import compiled, inlined
from tnvm.vm.pointers import INT, INTS, Struct, StructType, copy_record, ints, shift

NODE = StructType("Node", a=INT, b=INT, p=INT, q=INT)
ORDER = StructType(
    "Order",
    waiting=INTS,  # for each rotation, how many must come before it
    firsts=INTS,  # where its `followers` start
    followers=INTS,
)
SWEEP = StructType(
    "NetworkSweep",
    ahead=NODE,  # two stacks, with the cursor between their tops
    num_ahead=INT,
    behind=NODE,
    num_behind=INT,
    count=INT,  # of the entanglers
    num_wires=INT,
    frame=INTS,  # two of each wire's three labels at the cursor; the third is their sum
    joined=INTS,  # for each wire, a mask of the targets that it may control
    free_ahead=INT,  # masks of the wires whose swaps may leave through either end
    free_behind=INT,
    may_mix=INT,  # whether a move may need S gates, which mix Xs and Zs in a label
    num_rotations=INT,
    order=ORDER,
    reverse=ORDER,
    waiting=INTS,  # as in the order, so far; or -1 once it is placed
    slots=INTS,  # each rotation's in a hash table of
    labels=INTS,
    ready=INTS,  # the rotation with that label that may come next, or -1
    mask=INT,
)
_SCATTER = 0x1E3779B97F4A7C15


def new_sweep(network: PauliNetwork, joined: Sequence[int], room: int, may_mix: bool) -> Struct:
    """With `room` for more entanglers."""
    labels, nodes = [axis[0] for axis, _ in network.rotations], network.nodes
    table, slots = [0] * (1 << (8 * len(labels) + 8).bit_length()), list[int]()
    for label in labels:
        slot = label * _SCATTER >> 40 & len(table) - 1
        while table[slot] not in (0, label):
            slot = slot + 1 & len(table) - 1
        table[slot] = label
        slots.append(slot)
    ahead = ints([*nodes[::-1], *[(0, 0, 0, 0)] * room])
    pairs = _precedences(labels, network.tableau)
    return SWEEP.new(
        ahead=ahead,
        num_ahead=len(nodes),
        behind=ahead.copy(),
        count=len(nodes) - len(labels),
        num_wires=len(joined),
        frame=ints([(1 << wire, 1 << WIDEST + wire) for wire in range(len(joined))]),
        joined=ints(joined),
        may_mix=may_mix,
        num_rotations=len(labels),
        order=_order(pairs, len(labels)),
        reverse=_order([pair[::-1] for pair in pairs], len(labels)),
        waiting=np.zeros(len(labels), np.int64),
        slots=ints(slots),
        labels=ints(table),
        ready=np.full(len(table), -1),
        mask=len(table) - 1,
    )


def _precedences(labels: list[int], tableau: Tableau) -> list[tuple[int, int]]:
    """The pairs of rotations that must keep their order, without those that follow from others."""
    pairs, ancestors = [], list[int]()
    for later, label in enumerate(labels):
        mask, known = tableau.dual(label), 0
        for earlier in reversed(range(later)):
            is_bound = (labels[earlier] & mask).bit_count() % 2 or labels[earlier] == label
            if is_bound and not known >> earlier & 1:
                pairs.append((earlier, later))
                known |= ancestors[earlier] | 1 << earlier
        ancestors.append(known)
    return pairs


def _order(pairs: list[tuple[int, int]], count: int) -> Struct:
    first, second = ints(sorted(pairs)).reshape(-1, 2).T
    return ORDER.new(
        waiting=np.bincount(second, minlength=count),
        firsts=np.searchsorted(first, np.arange(count + 1)),
        followers=second.copy(),
    )


@inlined
def begin(sweep: Struct) -> None:
    for rotation in range(sweep.num_rotations):
        sweep.waiting[rotation] = sweep.order.waiting[rotation]
        if not sweep.waiting[rotation]:
            sweep.ready[sweep.slots[rotation]] = rotation
    for wire in range(sweep.num_wires):
        _place_rotations(sweep, wire)


@inlined
def cross(sweep: Struct) -> None:
    """Move the cursor past one node. If that is a rotation, it has been placed by now."""
    sweep.num_ahead -= 1
    node = shift(sweep.ahead, sweep.num_ahead)
    if node.b >= 0:
        copy_record(shift(sweep.behind, sweep.num_behind), node)
        sweep.num_behind += 1
        _relabel(sweep, node.a, node.p, node.q)
        _relabel(sweep, node.b, node.q, node.p)


@inlined
def turn_round(sweep: Struct) -> None:
    sweep.ahead, sweep.behind = sweep.behind, sweep.ahead
    sweep.num_ahead, sweep.num_behind = sweep.num_behind, 0
    sweep.order, sweep.reverse = sweep.reverse, sweep.order
    sweep.free_ahead, sweep.free_behind = sweep.free_behind, sweep.free_ahead


@inlined
def other_label(sweep: Struct, wire: int, label: int) -> int:
    """One of the two others that a wire has at the cursor."""
    return sweep.frame[2 * wire + (sweep.frame[2 * wire] == label)]


@inlined
def set_node(node: Struct, a: int, b: int, p: int, q: int) -> None:
    node.a, node.b, node.p, node.q = a, b, p, q


@inlined
def _relabel(sweep: Struct, wire: int, axis: int, partner: int) -> None:
    """An entangler adds its label on the other wire to the two here that are not its own."""
    other = other_label(sweep, wire, axis) ^ partner
    sweep.frame[2 * wire], sweep.frame[2 * wire + 1] = axis, other
    if (_ready(sweep, other) & _ready(sweep, other ^ axis)) >= 0:
        _place_rotations(sweep, wire)


@inlined
def _ready(sweep: Struct, label: int) -> int:
    slot = label * _SCATTER >> 40 & sweep.mask
    while (sweep.labels[slot] != 0) & (sweep.labels[slot] != label):
        slot = slot + 1 & sweep.mask
    return sweep.ready[slot]


@compiled
def _place_rotations(sweep: Struct, wire: int) -> None:
    """Each one may make another ready, so go round the wire's labels until all three miss."""
    label, other, misses, order = sweep.frame[2 * wire + 1], sweep.frame[2 * wire], 0, sweep.order
    while misses < 3:
        rotation = _ready(sweep, label)
        misses = misses + 1 if rotation < 0 else 0
        if rotation >= 0:
            sweep.ready[sweep.slots[rotation]] = sweep.waiting[rotation] = -1
            set_node(shift(sweep.behind, sweep.num_behind), wire, ~rotation, label, 0)
            sweep.num_behind += 1
            for k in range(order.firsts[rotation], order.firsts[rotation + 1]):
                follower = order.followers[k]
                sweep.waiting[follower] -= 1
                if not sweep.waiting[follower]:
                    sweep.ready[sweep.slots[follower]] = follower
        label, other = other, label ^ other
