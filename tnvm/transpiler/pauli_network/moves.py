"""Exact moves on the entangler at the cursor of a sweep, in compiled code. Each is a few XORs.

g(p, q) is an entangler with the labels p and q, on the wires a and b. Two nodes commute if they
have the same label on each wire that they share. Places count down from the top, along the sweep.
"""

from tnvm.transpiler.pauli_network.sweep import other_label, set_node
from tnvm.transpiler.pauli_network.tableau import WIDEST
from tnvm.vm.jit import compiled, inlined
from tnvm.vm.pointers import Struct, copy_record, shift

_SLIDE, _MIRROR = 0.2, 0.3  # the shares of those moves, where they have rivals
_NOWHERE = 63  # a wire
_XS = (1 << WIDEST) - 1


@inlined
def move(sweep: Struct, luck: float, heat: float) -> None:
    """`luck` is a random number below 1. A move that adds a gate is made with the chance `heat`."""
    top, bits = sweep.num_ahead - 1, int(luck * 2.0**50)
    gate = shift(sweep.ahead, top)
    if bits & 1:
        set_node(gate, gate.b, gate.a, gate.q, gate.p)
    a, b, p, q = gate.a, gate.b, gate.p, gate.q
    if luck > 1 - heat and sweep.may_mix:
        _split(sweep, gate, other_label(sweep, b, q) ^ q * (bits >> 1 & 1))
        return
    stop = _stop(sweep, top - 1, -1, -1, a, b, p, q)
    u = v = 0
    if stop >= 0:
        u, v = _label_on(shift(sweep.ahead, stop), a), _label_on(shift(sweep.ahead, stop), b)
    if u and v and (u == p or v == q):
        if _can_merge(sweep, u, v, p, q):
            _remove(sweep, top)
            _merge(sweep, stop, a, b, p, q)
    elif u and v:
        is_mirrored = luck < _MIRROR and _mirror(sweep, stop, a, b, u ^ q, v ^ p)
        if not is_mirrored and sweep.may_mix:
            _remove(sweep, top)  # the pair is like iSWAP, and this is another way to write it
            set_node(shift(sweep.ahead, stop), a, b, u, v ^ u ^ q)
            _insert(sweep, stop + 1, a, b, p ^ u ^ q, q)
    elif luck < _SLIDE:
        _remove(sweep, top)
        _insert(sweep, stop + 1, a, b, p, q)
    else:
        _exchange(sweep, stop, a, b, p, q, (bits >> 2 & 0xFFFFF) < heat * 0x100000)


@inlined
def _split(sweep: Struct, gate: Struct, v: int) -> None:
    """g(p, q) = g(p, v) g(p, p + q + v)"""
    gate.q ^= gate.p ^ v
    _insert(sweep, sweep.num_ahead, gate.a, gate.b, gate.p, v)


@compiled
def _merge(sweep: Struct, place: int, a: int, b: int, p: int, q: int) -> None:
    """Put g(p, q) into a gate on its wires that shares a label: the reverse of a split."""
    node = shift(sweep.ahead, place)
    u, v = _label_on(node, a), _label_on(node, b)
    if u == p and v == q:
        _remove(sweep, place)
    elif u == p:
        set_node(node, a, b, p, p ^ q ^ v)
    else:
        set_node(node, a, b, p ^ q ^ u, q)


@inlined
def _exchange(sweep: Struct, stop: int, a: int, b: int, p: int, q: int, may_grow: bool) -> None:
    """g(p, q) g(u, r) = g(q, r) g(u + q, r) g(p + r, q), with the next gate on a, which goes to c.

    It adds no gate if the first or the last of the three merges with another.
    """
    top, place = sweep.num_ahead - 1, stop
    while place >= 0 and not _blocks(sweep, shift(sweep.ahead, place), a, p):
        place -= 1
    if place < 0:
        return
    node = shift(sweep.ahead, place)
    c, u = node.a + node.b - a, _label_on(node, a)
    r = node.p ^ node.q ^ u
    if node.b < 0 or not _is_allowed(sweep, b, c, q):
        return
    meeting = _stop(sweep, place + 1, 1, top, a, c, u, r)  # the two meet just beyond this place
    if meeting <= stop:
        return
    node.a = node.b = _NOWHERE
    first = _partner(sweep, meeting - 1, -1, -1, b, c, q, r)
    first = first if first >= 0 else _partner(sweep, meeting, 1, top, b, c, q, r)
    last = -1 if first >= 0 else _partner(sweep, meeting - 1, -1, -1, a, b, p ^ r, q)
    if first < 0 and last < 0 and not may_grow:
        set_node(node, a, c, u, r)
        return
    _remove(sweep, top)
    _remove(sweep, place)
    _insert(sweep, meeting - 1, a, c, u ^ q, r)
    if first < 0:
        _insert(sweep, meeting, b, c, q, r)
    if last >= 0:
        _merge(sweep, last - (last > place), a, b, p ^ r, q)
    else:
        _insert(sweep, meeting - 1, a, b, p ^ r, q)
    if first >= 0:
        _merge(sweep, first + 1 if first >= meeting else first - (first > place), b, c, q, r)


@compiled
def _mirror(sweep: Struct, second: int, a: int, b: int, p: int, q: int) -> bool:
    """The top gate and the `second` are g(p, q) and a swap.

    The swap joins the next gate on both wires. If there is none, it may leave through the end.
    """
    gate, place = shift(sweep.ahead, sweep.num_ahead - 1), second - 1
    if not sweep.joined[a] >> b & sweep.joined[b] >> a & 1:
        return False
    xa, za, xb, zb = q, p ^ gate.q, p, q ^ gate.p  # two labels of each wire, as they go along
    while place >= 0:
        node = shift(sweep.ahead, place)
        u, v = _label_on(node, a), _label_on(node, b)
        if u and v:
            break
        if node.b >= 0 and (u or v):
            shared, other = (a, b) if u else (b, a)
            if not _is_allowed(sweep, other, node.a + node.b - shared, u or v):
                return False
            if u:
                xa, za = u, (za if xa == u else xa) ^ node.p ^ node.q ^ u
            else:
                xb, zb = v, (zb if xb == v else xb) ^ node.p ^ node.q ^ v
        place -= 1
    if place < 0 and not sweep.free_ahead >> a & sweep.free_ahead >> b & 1:
        return False
    for k in range(place + 1, second):
        node = shift(sweep.ahead, k)
        node.a = a + b - node.a if node.a == a or node.a == b else node.a
        node.b = a + b - node.b if node.b == a or node.b == b else node.b
    _remove(sweep, sweep.num_ahead - 1)
    set_node(shift(sweep.ahead, second), a, b, p, q)
    if place < 0:
        return True
    node = shift(sweep.ahead, place)
    u, v = _label_on(node, a), _label_on(node, b)
    xa, xb = za if xa == u else xa, zb if xb == v else xb
    xa, xb = xa if xa < xa ^ u else xa ^ u, xb if xb < xb ^ v else xb ^ v  # these do not mix
    set_node(node, b, a, u ^ xb, v ^ xa)
    _insert(sweep, place + 1, b, a, xa, xb)
    return True


@inlined
def _label_on(node: Struct, wire: int) -> int:
    """0 if it is not on that wire."""
    return node.p * (node.a == wire) + node.q * (node.b == wire)


@inlined
def _is_pending(sweep: Struct, node: Struct) -> bool:
    """False for a rotation that has found an earlier place."""
    return node.b >= 0 or sweep.waiting[~node.b] >= 0


@inlined
def _blocks(sweep: Struct, node: Struct, wire: int, label: int) -> bool:
    other = _label_on(node, wire)
    return (other != 0) & (other != label) and _is_pending(sweep, node)


@inlined
def _stop(sweep: Struct, place: int, step: int, end: int, a: int, b: int, p: int, q: int) -> int:
    """The first place on the way with a node that g(p, q) cannot pass, or one on both its wires."""
    while place != end:
        node = shift(sweep.ahead, place)
        u, v = _label_on(node, a), _label_on(node, b)
        if (u != 0) & ((u != p) | (v != 0)) | (v != 0) & (v != q) and _is_pending(sweep, node):
            break
        place += step
    return place


@inlined
def _partner(sweep: Struct, place: int, step: int, end: int, a: int, b: int, p: int, q: int) -> int:
    """The place on the way of a gate that g(p, q) can merge with, or -1."""
    place = _stop(sweep, place, step, end, a, b, p, q)
    if place == end:
        return -1
    u, v = _label_on(shift(sweep.ahead, place), a), _label_on(shift(sweep.ahead, place), b)
    return place if (u != 0) & (v != 0) & _can_merge(sweep, u, v, p, q) else -1


@inlined
def _can_merge(sweep: Struct, u: int, v: int, p: int, q: int) -> bool:
    return (u == p) | (v == q) if sweep.may_mix else (u == p) & (v == q)


@inlined
def _is_allowed(sweep: Struct, a: int, b: int, p: int) -> int:
    """Whether a gate with the label p on wire a may join a and b. A control has only Zs."""
    return (sweep.joined[b] >> a if p & _XS else sweep.joined[a] >> b) & 1


@compiled
def _remove(sweep: Struct, place: int) -> None:
    sweep.num_ahead -= 1
    sweep.count -= 1
    for k in range(place, sweep.num_ahead):
        copy_record(shift(sweep.ahead, k), shift(sweep.ahead, k + 1))


@compiled
def _insert(sweep: Struct, place: int, a: int, b: int, p: int, q: int) -> None:
    for k in range(sweep.num_ahead, place, -1):
        copy_record(shift(sweep.ahead, k), shift(sweep.ahead, k - 1))
    set_node(shift(sweep.ahead, place), a, b, p, q)
    sweep.num_ahead += 1
    sweep.count += 1
