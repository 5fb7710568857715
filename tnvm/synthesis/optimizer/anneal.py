"""Simulated annealing of a Pauli network, in compiled code. Every move is exact, and a few XORs.

A cursor sweeps the nodes, forwards and backwards in turn, and tries a move on each entangler that
it meets. It places each rotation as early as it can, which for the next sweep is as late as it can.
So a rotation is in a move's way only if it has nowhere else to go.
"""

from collections.abc import Sequence

import numpy as np

from tnvm.synthesis.optimizer.network import Network, Node
from tnvm.synthesis.optimizer.paulis import WIDEST, crosses, swapped
from tnvm.vm.jit import compiled, entry, inlined
from tnvm.vm.numbers import COMPLEX
from tnvm.vm.pointers import (
    DOUBLE,
    INT,
    INTS,
    VOID,
    Struct,
    StructType,
    copy_record,
    ints,
    shift,
)
from tnvm.vm.randomness import uniform

NODE = StructType("Node", a=INT, b=INT, p=INT, q=INT)
ORDER = StructType("Order", waiting=INTS, firsts=INTS, followers=INTS)
ANNEALER = StructType(
    "Annealer",
    ahead=NODE,
    num_ahead=INT,
    behind=NODE,
    num_behind=INT,
    count=INT,
    most=INT,
    num_wires=INT,
    frame=INTS,
    joined=INTS,
    num_rotations=INT,
    order=ORDER,
    reverse=ORDER,
    waiting=INTS,
    slots=INTS,
    labels=INTS,
    ready=INTS,
    mask=INT,
    best=NODE,
    best_length=INT,
    best_count=INT,
    heat=DOUBLE,
    warmth=DOUBLE,
    excess=DOUBLE,
    floor=DOUBLE,
    visits=INT,
    max_visits=INT,
    cycle=INT,
    slack=INT,
    levels=INTS,
    best_depth=INT,
    is_by_depth=INT,
    split=DOUBLE,
    gadget=DOUBLE,
    pair=DOUBLE,
    slide=DOUBLE,
    mirror=DOUBLE,
    key=INT,
    stream=INT,
    draws=INT,
)
VISITS = 400
_GOLDEN = 0x1E3779B97F4A7C15


class Annealer:
    def __init__(self, network: Network, joined: Sequence[int], key: int, stream: int, **tune) -> None:
        labels = [axis[0] for axis, _ in network.rotations]
        count, num_wires = len(network.nodes) - len(labels), len(joined)
        most = 2 * count + 16
        table = [0] * (1 << (8 * len(labels) + 8).bit_length())
        slots = []
        for label in labels:
            slot = label * _GOLDEN >> 40 & len(table) - 1
            while table[slot] not in (0, label):
                slot = slot + 1 & len(table) - 1
            table[slot] = label
            slots.append(slot)
        stacks = {n: np.zeros((most + 4 + len(labels), 4), np.int64) for n in ("ahead", "behind", "best")}
        stacks["ahead"][: len(network.nodes)] = stacks["best"][: len(network.nodes)] = network.nodes[::-1]
        pairs = _precedences(labels)
        self.state = ANNEALER.new(
            **stacks,
            num_ahead=len(network.nodes),
            best_length=len(network.nodes),
            count=count,
            best_count=count,
            most=most,
            num_wires=num_wires,
            frame=ints([(1 << wire, 1 << WIDEST + wire) for wire in range(num_wires)]),
            joined=ints(joined),
            num_rotations=len(labels),
            order=_order(pairs, len(labels)),
            reverse=_order([pair[::-1] for pair in pairs], len(labels)),
            waiting=np.zeros(len(labels), np.int64),
            slots=ints(slots),
            labels=ints(table),
            ready=np.full(len(table), -1),
            mask=len(table) - 1,
            key=key,
            stream=stream,
            levels=np.zeros(num_wires, np.int64),
            best_depth=-1,
            **tune,
        )

    def run(self, tries: int) -> None:
        """Until it has made this many in all."""
        _anneal[COMPLEX].call(self.state.address, tries * VISITS)

    def best(self) -> list[Node]:
        return list(self.state.held["best"][: self.state.best_length][::-1].tolist())


def _precedences(labels: list[int]) -> list[tuple[int, int]]:
    """The pairs of rotations that must keep their order, without those that follow from others."""
    pairs, ancestors = [], list[int]()
    for later, label in enumerate(labels):
        mask, known = swapped(label), 0
        for earlier in reversed(range(later)):
            if not known >> earlier & 1 and ((labels[earlier] & mask).bit_count() % 2 or labels[earlier] == label):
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


@entry(VOID, ANNEALER, INT, for_python=True)
def _anneal(s: Struct, visits: int) -> None:
    if s.best_depth < 0:
        s.best_depth = _depth(s)
        if s.slack:
            s.best_count += s.slack
    while s.visits < visits and s.count:
        left = 0.95 - s.visits % s.cycle / s.cycle
        if s.excess:
            s.warmth *= 0.99 if s.count > s.best_count + (s.excess * s.best_count + 1) * left else 1.01
            s.warmth = 0.5 if s.warmth > 0.5 else s.floor if s.warmth < s.floor else s.warmth
            s.heat = s.warmth if left > 0 else 0.0
        else:
            s.heat = s.warmth * left
        _sweep(s)
        _sweep(s)
        s.visits += s.num_ahead + s.count
        if s.slack and s.visits < s.max_visits // 4:
            continue
        if s.is_by_depth or s.count <= s.best_count:
            deeper, longer = _depth(s) - s.best_depth, s.count - s.best_count
            if (deeper or longer if s.is_by_depth else longer or deeper) <= 0:
                s.best_count, s.best_depth, s.best_length = s.count, s.best_depth + deeper, s.num_ahead
                for j in range(s.num_ahead):
                    copy_record(shift(s.best, j), shift(s.ahead, j))


@compiled
def _depth(s: Struct) -> int:
    depth, levels = 0, s.levels
    for wire in range(s.num_wires):
        levels[wire] = 0
    for place in range(s.num_ahead):
        a, b = shift(s.ahead, place).a, shift(s.ahead, place).b
        if b >= 0:
            levels[a] = levels[b] = 1 + (levels[a] if levels[a] > levels[b] else levels[b])
            depth = levels[a] if levels[a] > depth else depth
    return depth


@compiled
def _sweep(s: Struct) -> None:
    for rotation in range(s.num_rotations):
        s.waiting[rotation] = s.order.waiting[rotation]
        if not s.waiting[rotation]:
            s.ready[s.slots[rotation]] = rotation
    for wire in range(s.num_wires):
        _place_all(s, wire)
    while s.num_ahead:
        if shift(s.ahead, s.num_ahead - 1).b >= 0:
            _move(s)
        if s.num_ahead:
            _cross(s)
    s.ahead, s.behind, s.num_ahead, s.num_behind = s.behind, s.ahead, s.num_behind, 0
    s.order, s.reverse = s.reverse, s.order


@inlined
def _cross(s: Struct) -> None:
    s.num_ahead -= 1
    node = shift(s.ahead, s.num_ahead)
    if node.b >= 0:
        copy_record(shift(s.behind, s.num_behind), node)
        s.num_behind += 1
        _turn(s, node.a, node.p, node.q)
        _turn(s, node.b, node.q, node.p)


@inlined
def _turn(s: Struct, wire: int, axis: int, partner: int) -> None:
    other = _other(s, wire, axis) ^ partner
    s.frame[2 * wire], s.frame[2 * wire + 1] = axis, other
    if (_ready(s, other) & _ready(s, other ^ axis)) >= 0:
        _place_all(s, wire)


@inlined
def _other(s: Struct, wire: int, axis: int) -> int:
    return s.frame[2 * wire + (s.frame[2 * wire] == axis)]


@inlined
def _ready(s: Struct, label: int) -> int:
    slot = label * _GOLDEN >> 40 & s.mask
    while (s.labels[slot] != 0) & (s.labels[slot] != label):
        slot = slot + 1 & s.mask
    return s.ready[slot]


@compiled
def _place_all(s: Struct, wire: int) -> None:
    label, other, misses, order = s.frame[2 * wire + 1], s.frame[2 * wire], 0, s.order
    while misses < 3:
        rotation = _ready(s, label)
        misses = misses + 1 if rotation < 0 else 0
        if rotation >= 0:
            s.ready[s.slots[rotation]] = s.waiting[rotation] = -1
            _set(shift(s.behind, s.num_behind), wire, ~rotation, label, 0)
            s.num_behind += 1
            for k in range(order.firsts[rotation], order.firsts[rotation + 1]):
                follower = order.followers[k]
                s.waiting[follower] -= 1
                if not s.waiting[follower]:
                    s.ready[s.slots[follower]] = follower
        label, other = other, label ^ other


@inlined
def _set(node: Struct, a: int, b: int, p: int, q: int) -> None:
    node.a, node.b, node.p, node.q = a, b, p, q


@inlined
def _draw(s: Struct) -> float:
    s.draws += 1
    return uniform(s.key, s.stream, s.draws)


@inlined
def _label_on(node: Struct, wire: int) -> int:
    return node.p * (node.a == wire) + node.q * (node.b == wire)


@inlined
def _clashes(s: Struct, node: Struct, wire: int, label: int) -> bool:
    if (node.a == wire) & (node.p != label) | (node.b == wire) & (node.q != label):
        return node.b >= 0 or s.waiting[~node.b] >= 0
    return False


@inlined
def _stop(s: Struct, place: int, step: int, end: int, a: int, b: int, p: int, q: int) -> int:
    """The first place with a node on both wires, or one that a gate cannot pass."""
    while place != end:
        node = shift(s.ahead, place)
        on_a, on_b = _label_on(node, a), _label_on(node, b)
        if (on_a != 0) & ((on_a != p) | (on_b != 0)) | (on_b != 0) & (on_b != q):
            if node.b >= 0 or s.waiting[~node.b] >= 0:
                break
        place += step
    return place


@inlined
def _partner(s: Struct, place: int, step: int, end: int, a: int, b: int, p: int, q: int) -> int:
    place = _stop(s, place, step, end, a, b, p, q)
    if place == end:
        return -1
    on_a, on_b = _label_on(shift(s.ahead, place), a), _label_on(shift(s.ahead, place), b)
    return place if (on_a != 0) & (on_b != 0) & ((on_a == p) | (on_b == q)) else -1


@compiled
def _remove(s: Struct, place: int) -> None:
    s.num_ahead -= 1
    s.count -= 1
    for k in range(place, s.num_ahead):
        copy_record(shift(s.ahead, k), shift(s.ahead, k + 1))


@compiled
def _insert(s: Struct, place: int, a: int, b: int, p: int, q: int) -> None:
    for k in range(s.num_ahead, place, -1):
        copy_record(shift(s.ahead, k), shift(s.ahead, k - 1))
    _set(shift(s.ahead, place), a, b, p, q)
    s.num_ahead += 1
    s.count += 1


@compiled
def _merge(s: Struct, place: int, a: int, b: int, p: int, q: int) -> None:
    node = shift(s.ahead, place)
    on_a, on_b = _label_on(node, a), _label_on(node, b)
    if on_a == p and on_b == q:
        _remove(s, place)
    elif on_a == p:
        _set(node, a, b, p, p ^ q ^ on_b)
    else:
        _set(node, a, b, p ^ q ^ on_a, q)


@inlined
def _move(s: Struct) -> None:
    top = s.num_ahead - 1
    gate, luck = shift(s.ahead, top), _draw(s)
    bits = int(luck * 2.0**50)
    if bits & 1:
        _set(gate, gate.b, gate.a, gate.q, gate.p)
    a, b, p, q = gate.a, gate.b, gate.p, gate.q
    heat = s.heat if s.count < s.most else 0.0
    luck -= heat * s.split
    if luck < 0:
        other = _other(s, b, q) ^ q * (bits >> 1 & 1)
        gate.q = p ^ q ^ other
        _insert(s, top + 1, a, b, p, other)
        return
    luck -= heat * s.gadget
    if luck < 0:
        _gadget(s)
        return
    luck -= heat * s.pair
    if luck < 0:
        c = int(_draw(s) * s.num_wires)
        if s.joined[a] >> c & 1:
            u, v = _some_label(s, a), _some_label(s, c)
            _insert(s, top + 1, a, c, u, v)
            _insert(s, top + 2, a, c, u, v)
        return
    stop = _stop(s, top - 1, -1, -1, a, b, p, q)
    if stop >= 0:
        node = shift(s.ahead, stop)
        on_a, on_b = _label_on(node, a), _label_on(node, b)
        if on_a and on_b:
            if on_a == p or on_b == q:
                _remove(s, top)
                _merge(s, stop, a, b, p, q)
            elif luck > s.mirror or not _mirror(s, stop, a, b, on_a ^ q, on_b ^ p):
                _remove(s, top)
                _set(node, a, b, on_a, on_b ^ on_a ^ q)
                _insert(s, stop + 1, a, b, p ^ on_a ^ q, q)
            return
    if luck < s.slide:
        _remove(s, top)
        _insert(s, stop + 1, a, b, p, q)
    else:
        _pass(s, stop, a, b, p, q, heat)


@inlined
def _some_label(s: Struct, wire: int) -> int:
    k = 1 + int(3 * _draw(s))
    return s.frame[2 * wire] * (k & 1) ^ s.frame[2 * wire + 1] * (k >> 1)


@inlined
def _pass(s: Struct, stop: int, a: int, b: int, p: int, q: int, heat: float) -> None:
    """g(p, q) g(u, r) = g(q, r) g(u + q, r) g(p + r, q)"""
    top, place = s.num_ahead - 1, stop
    while place >= 0 and not _clashes(s, shift(s.ahead, place), a, p):
        place -= 1
    if place < 0:
        return
    node = shift(s.ahead, place)
    c, u = node.a + node.b - a, _label_on(node, a)
    r = node.p ^ node.q ^ u
    if node.b < 0 or c == b or not s.joined[b] >> c & 1:
        return
    meeting = _stop(s, place + 1, 1, top, a, c, u, r)  # the gates meet just beyond this place
    if meeting <= stop:
        return
    node.a = node.b = 63  # out of the way of these searches
    third = _partner(s, meeting - 1, -1, -1, b, c, q, r)
    if third < 0:
        third = _partner(s, meeting, 1, top, b, c, q, r)
    second = -1 if third >= 0 else _partner(s, meeting - 1, -1, -1, a, b, p ^ r, q)
    if third < 0 and second < 0 and _draw(s) >= heat:
        _set(node, a, c, u, r)
        return
    _remove(s, top)
    _remove(s, place)
    if second >= 0:
        _insert(s, meeting - 1, a, c, u ^ q, r)
        _insert(s, meeting, b, c, q, r)
        _merge(s, second - (second > place), a, b, p ^ r, q)
        return
    _insert(s, meeting - 1, a, b, p ^ r, q)
    _insert(s, meeting, a, c, u ^ q, r)
    if third < 0:
        _insert(s, meeting + 1, b, c, q, r)
    else:
        _merge(s, third + 1 if third >= meeting else third - (third > place), b, c, q, r)


@compiled
def _mirror(s: Struct, second: int, a: int, b: int, p: int, q: int) -> bool:
    """Two gates are g(p, q) and a swap, which goes into the next gate on these wires."""
    top, place = s.num_ahead - 1, second - 1
    gate = shift(s.ahead, top)
    xa, za, xb, zb = q, p ^ gate.q, p, q ^ gate.p  # the frame after both
    while place >= 0:
        node = shift(s.ahead, place)
        on_a, on_b = _label_on(node, a), _label_on(node, b)
        if on_a and on_b:
            break
        if node.b >= 0 and on_a:
            if not s.joined[b] >> node.a + node.b - a & 1:
                return False
            xa, za = on_a, (za if xa == on_a else xa) ^ node.p ^ node.q ^ on_a
        elif node.b >= 0 and on_b:
            if not s.joined[a] >> node.a + node.b - b & 1:
                return False
            xb, zb = on_b, (zb if xb == on_b else xb) ^ node.p ^ node.q ^ on_b
        place -= 1
    if place < 0:
        return False
    for k in range(place + 1, second):
        node = shift(s.ahead, k)
        node.a = a + b - node.a if node.a == a or node.a == b else node.a
        node.b = a + b - node.b if node.b == a or node.b == b else node.b
    node = shift(s.ahead, place)
    on_a, on_b = _label_on(node, a), _label_on(node, b)
    u, v = za if xa == on_a else xa, zb if xb == on_b else xb
    _remove(s, top)
    _set(shift(s.ahead, second), a, b, p, q)
    _set(node, b, a, on_a ^ v, on_b ^ u)
    _insert(s, place + 1, b, a, u, v)
    return True


@compiled
def _gadget(s: Struct) -> None:
    """Two gates that cancel, and show a rotation between them."""
    start = int(_draw(s) * s.num_rotations)
    for k in range(s.num_rotations):
        rotation = (start + k) % s.num_rotations
        if s.waiting[rotation] == 0:
            label, a, b, p, q, weight = s.labels[s.slots[rotation]], 0, 0, 0, 0, 0
            for wire in range(s.num_wires):
                x, z = s.frame[2 * wire], s.frame[2 * wire + 1]
                own = x * (crosses(label, z) ^ crosses(z, label)) ^ z * (crosses(label, x) ^ crosses(x, label))
                if own:
                    a, b, p, q, weight = b, wire, q, own, weight + 1
            if weight == 2 and s.joined[a] >> b & 1:
                if _draw(s) < 0.5:
                    a, b, p, q = b, a, q, p
                axis = _other(s, a, p) ^ p * (_draw(s) < 0.5)
                _insert(s, s.num_ahead, a, b, axis, q)
                _insert(s, s.num_ahead, a, b, axis, q)
                return
