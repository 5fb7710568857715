"""Routing by beam search, in compiled code.

Each level of the beam runs one more node, after the swaps that bring its wires together. States are
ranked by their cost so far plus, as in SABRE (Li, Ding and Xie, arXiv:1809.02573), the distances
of the nodes that are soon to run. A swap costs what it adds to the node before it.
"""

from tnvm.transpiler.routing.graph import GRAPH, SWAP_COST
from tnvm.vm.jit import compiled, entry, inlined
from tnvm.vm.pointers import INT, INTS, VOID, Pointer, Struct, StructType, cast, copy_words, shift

# One end of a node, in the list of its wire. `before` is where its group starts in that list.
ITEM = StructType("Item", node=INT, wire=INT, before=INT, partner=INT, twin=INT, twin_before=INT)
ROUTER = StructType(
    "Router",
    graph=GRAPH,
    num_wires=INT,
    num_nodes=INT,
    items=ITEM,
    ends=INTS,  # of each wire's items, where a spare item stands
    costs=INTS,  # of each node, in entanglers,
    mirror_costs=INTS,  # and of a swap after it
    is_measured=INTS,
    keys=INTS,  # random, for hashes
    decay=INTS,  # the weight of a node's distance, by the nodes that must come before it
    depth_weight=INT,
    mass=INT,  # the sum of those weights, as `_lookahead` goes
    mean=INT,  # of the distances in the beam
    is_fixed=INT,  # whether swaps before a wire's first node cost as others do
    layout=INTS,
    given=INTS,  # events to start with
    num_given=INT,
    item_of=INTS,  # each node
    first_level=INT,  # after those
    width=INT,
    states=INTS,  # one to work on, and two beams
    stride=INT,
    level=INT,
    kept=INT,  # the states in the next beam so far,
    worst=INT,  # and the place of the worst
    history=INTS,  # for each level and state, its parent and its move
    ready=INTS,  # items and their distances
    work=INT,
    events=INTS,  # of a replay, in pairs: a node and whether it is mirrored, or ~place and place
    num_events=INT,
    event_of=INTS,  # each node
)
# A state is a head, then a record for each wire, and then one for each place.
HEAD = StructType(
    "RouteHead",
    score=INT,  # the cost so far
    swaps=INT,
    depth=INT,
    hash=INT,
    ahead=INT,  # the weighted distances of the next nodes,
    mass=INT,  # and their weights
    rank=INT,
)
WIRE = StructType("RouteWire", place=INT, done=INT, mask=INT)  # the mask is of its current group
PLACE = StructType("RoutePlace", wire=INT, last=INT, time=INT)  # `last` is a node, or one of these:
_OTHER, _NOTHING = -1, -2
ONE, LOOKAHEAD, MOST_READY = 256, 12, 4  # a weight of 1; the most nodes before one; the choices
_NEVER = 1 << 62


@entry(VOID, ROUTER, for_python=True)
def search(router: Struct) -> None:
    """Leave the best state as the one to work on, and its moves first in each level's history."""
    router.num_events = -1
    _start(router)
    _copy(router, _slot(router, router.first_level, 0), router.states)
    count = 1
    for level in range(router.first_level, router.num_nodes):
        router.level, router.kept = level, 0
        ahead = mass = 0
        for parent in range(count):
            head = cast(_slot(router, level, parent), HEAD)
            ahead, mass = ahead + head.ahead, mass + head.mass
        router.mean = ahead // (mass + 1)
        for parent in range(count):
            _expand(router, parent)
        count = router.kept
    best, least = 0, _NEVER
    for k in range(count):
        state = _slot(router, router.num_nodes, k)
        for u in range(router.num_wires):
            readout = router.graph.readout[_wire(state, u).place]
            cast(state, HEAD).score += ONE * readout * router.is_measured[u]
        if cast(state, HEAD).score < least:
            best, least = k, cast(state, HEAD).score
    _copy(router, router.states, _slot(router, router.num_nodes, best))
    for level in range(router.num_nodes - 1, router.first_level - 1, -1):
        row = shift(router.history, 2 * level * router.width)
        best, row[1] = row[2 * best], row[2 * best + 1]


@entry(VOID, ROUTER, for_python=True)
def replay(router: Struct) -> None:
    """Make the moves of the best state again, to list its `events`."""
    router.num_events = 0
    _start(router)
    for level in range(router.first_level, router.num_nodes):
        move = router.history[2 * level * router.width + 1]
        item = shift(router.items, move >> 32)
        _advance(router, item, (move >> 1 & 0x7FFFFFFF) - 1)
        if move & 1:
            _mirror(router, item)


@compiled
def _start(router: Struct) -> None:
    state, head = router.states, cast(router.states, HEAD)
    head.score = head.hash = head.depth = head.swaps = head.ahead = router.mass = 0
    for p in range(router.graph.size):
        place = _place(router, state, p)
        place.wire, place.last, place.time = -1, _OTHER if router.is_fixed else _NOTHING, 0
    for u in range(router.num_wires):
        wire = _wire(state, u)
        wire.place, wire.done, wire.mask = router.layout[u], router.ends[u - 1] + 1 if u else 0, 0
        _place(router, state, wire.place).wire = u
    for u in range(router.num_wires):
        head.ahead += _lookahead(router, u, router.graph.size - 1, _wire(state, u).place, -1)
    head.ahead, head.mass, router.first_level = head.ahead // 2, router.mass // 2, 0
    for k in range(router.num_given):
        first, second = router.given[2 * k], router.given[2 * k + 1]
        if first < 0:
            _swap(router, ~first, second, _swap_weight(router.graph, ~first, second))
            continue
        router.first_level += 1
        _advance(router, shift(router.items, router.item_of[first]), -1)
        if second:
            _mirror(router, shift(router.items, router.item_of[first]))


@inlined
def _expand(router: Struct, parent: int) -> None:
    """Nodes that can run at once do. Otherwise each first swap for a near node is a child."""
    graph, state, ready = router.graph, _slot(router, router.level, parent), router.ready
    count, nearest = _find_ready(router, state), shift(router.items, ready[0])
    for k in range(count):
        item = shift(router.items, ready[2 * k])
        if ready[2 * k + 1] > ready[1] + (SWAP_COST + 1) * graph.typical:
            break
        if ready[1] == -_NEVER:
            u, v = nearest.wire, nearest.partner
            if item.wire == u or item.wire == v or item.partner == u or item.partner == v:
                _branch(router, parent, ready[2 * k], -1)
            continue
        p, q = _wire(state, item.wire).place, _wire(state, item.partner).place
        for _ in range(2):
            for edge in range(graph.firsts[p], graph.firsts[p + 1]):
                if _is_closer(graph, edge, p, q):
                    _branch(router, parent, ready[2 * k], edge << 12 | p)
            p, q = q, p


@inlined
def _find_ready(router: Struct, state: Pointer) -> int:
    """List the nearest of the nodes that wait for no other. Returns their number."""
    graph, ready, count = router.graph, router.ready, 0
    for u in range(router.num_wires):
        wire = _wire(state, u)
        k = first = shift(router.items, wire.done).before
        while k < router.ends[u] and shift(router.items, k).before == first:
            item = shift(router.items, k)
            other = _wire(state, item.partner)
            if item.partner > u and item.twin_before <= other.done and ~wire.mask >> k - first & 1:
                pair = wire.place * graph.size + other.place
                distance = graph.distances[pair] if graph.weights[pair] < 0 else -_NEVER
                j = count
                while j and ready[2 * j - 1] > distance:
                    ready[2 * j], ready[2 * j + 1] = ready[2 * j - 2], ready[2 * j - 1]
                    j -= 1
                ready[2 * j], ready[2 * j + 1] = k, distance
                count += count < MOST_READY
            k += 1
    router.work += 2 * router.num_wires
    return count


@compiled
def _branch(router: Struct, parent: int, number: int, swap: int) -> None:
    item, move = shift(router.items, number), number << 32 | swap + 1 << 1
    _copy(router, router.states, _slot(router, router.level, parent))
    _advance(router, item, swap)
    _offer(router, parent, move)
    if router.mirror_costs[item.node] < SWAP_COST - 1:
        _mirror(router, item)
        _offer(router, parent, move | 1)


@compiled
def _offer(router: Struct, parent: int, move: int) -> None:
    """Put the state that was worked on into the next beam, if it is good enough and new."""
    head, level, slot = cast(router.states, HEAD), router.level + 1, router.kept
    # Less the mean, or a state would gain by putting off the nodes that make others ready.
    head.rank = head.score + head.ahead - router.mean * head.mass + (head.hash >> 32 & ONE - 1)
    if slot == router.width:
        slot = router.worst
        if head.rank >= cast(_slot(router, level, slot), HEAD).rank:
            return
    for k in range(router.kept):
        other = cast(_slot(router, level, k), HEAD)
        if other.hash == head.hash:
            if other.rank <= head.rank:
                return
            slot = k
    _copy(router, _slot(router, level, slot), router.states)
    record = shift(router.history, 2 * (router.level * router.width + slot))
    record[0], record[1] = parent, move
    router.kept += slot == router.kept
    most = -_NEVER
    for k in range(router.kept if router.kept == router.width else 0):
        rank = cast(_slot(router, level, k), HEAD).rank
        if rank > most:
            router.worst, most = k, rank
    router.work += router.kept


@compiled
def _advance(router: Struct, item: Struct, swap: int) -> None:
    """Make any first swap, given as an edge and its place, then the best ones, and run the node."""
    graph, state = router.graph, router.states
    first, second = _wire(state, item.wire), _wire(state, item.partner)
    while swap >= 0:
        _swap(router, swap & 0xFFF, graph.neighbours[swap >> 12], graph.swap_weights[swap >> 12])
        p, q, swap, least = first.place, second.place, -1, _NEVER
        for _ in range(2 if graph.weights[p * graph.size + q] < 0 else 0):
            for edge in range(graph.firsts[p], graph.firsts[p + 1]):
                if _is_closer(graph, edge, p, q):
                    change = _change(router, p, graph.neighbours[edge], graph.swap_weights[edge])
                    if change < least:
                        swap, least = edge << 12 | p, change
            p, q = q, p
    _run(router, item)


@inlined
def _run(router: Struct, item: Struct) -> None:
    graph, state, head = router.graph, router.states, cast(router.states, HEAD)
    u, v, cost = item.wire, item.partner, router.costs[item.node]
    p, q, nowhere = _wire(state, u).place, _wire(state, v).place, graph.size - 1
    router.mass = 0
    head.ahead -= _lookahead(router, u, nowhere, p, -1) + _lookahead(router, v, nowhere, q, u)
    router.mass = head.mass - router.mass
    _mark_done(router, _wire(state, u), shift(router.items, item.twin).twin)
    _mark_done(router, _wire(state, v), item.twin)
    head.ahead += _lookahead(router, u, nowhere, p, -1) + _lookahead(router, v, nowhere, q, u)
    head.mass = router.mass
    head.score += ONE * cost * (graph.weights[p * graph.size + q] - graph.typical)
    head.hash += router.keys[item.node]
    _occupy(router, p, q, cost, item.node)
    if router.num_events >= 0:
        router.event_of[item.node] = router.num_events
        _record(router, item.node, 0)


@inlined
def _mark_done(router: Struct, wire: Struct, number: int) -> None:
    first = shift(router.items, number).before
    wire.done += 1
    is_group_done = shift(router.items, wire.done).before != first
    wire.mask = 0 if is_group_done else wire.mask | 1 << number - first


@compiled
def _mirror(router: Struct, item: Struct) -> None:
    p, q = _wire(router.states, item.wire).place, _wire(router.states, item.partner).place
    _swap(router, p, q, router.graph.weights[p * router.graph.size + q])


@compiled
def _swap(router: Struct, p: int, q: int, weight: int) -> None:
    state, head, keys = router.states, cast(router.states, HEAD), router.keys
    first, second, cost = _place(router, state, p), _place(router, state, q), _cost(router, p, q)
    head.ahead += _change(router, p, q, weight) - ONE * weight * cost
    head.score += ONE * weight * cost
    head.swaps += 1
    if router.num_events >= 0 and first.last == second.last >= 0:
        router.events[2 * router.event_of[first.last] + 1] = 1
    elif router.num_events >= 0:
        _record(router, ~p, q)
    first.wire, second.wire = second.wire, first.wire
    if first.wire >= 0:
        _wire(state, first.wire).place = p
        head.hash += keys[first.wire] * (keys[p + router.num_wires] - keys[q + router.num_wires])
    if second.wire >= 0:
        _wire(state, second.wire).place = q
        head.hash += keys[second.wire] * (keys[q + router.num_wires] - keys[p + router.num_wires])
    if not first.last == second.last == _NOTHING:
        _occupy(router, p, q, cost, _OTHER)


@compiled
def _change(router: Struct, p: int, q: int, weight: int) -> int:
    """What a swap would add to the score."""
    u, v = _place(router, router.states, p).wire, _place(router, router.states, q).wire
    change = ONE * weight * _cost(router, p, q)
    if u >= 0:
        change += _lookahead(router, u, p, q, v)
    if v >= 0:
        change += _lookahead(router, v, q, p, u)
    return change


@inlined
def _cost(router: Struct, p: int, q: int) -> int:
    """Of a swap, in entanglers."""
    last = _place(router, router.states, p).last
    if last != _place(router, router.states, q).last or last == _OTHER:
        return SWAP_COST
    return 0 if last == _NOTHING else router.mirror_costs[last]


@compiled
def _lookahead(router: Struct, u: int, source: int, target: int, skipped: int) -> int:
    """How the weighted distances of a wire's next nodes change, if it moves between two places."""
    state, graph, total = router.states, router.graph, 0
    old, new = (
        shift(graph.distances, source * graph.size),
        shift(graph.distances, target * graph.size),
    )
    wire = _wire(state, u)
    k = first = shift(router.items, wire.done).before
    while k < router.ends[u]:
        item = shift(router.items, k)
        rank = item.before - wire.done
        if rank >= LOOKAHEAD:
            break
        if item.partner != skipped and (rank > 0 or ~wire.mask >> k - first & 1):
            other = _wire(state, item.partner)
            rank = max(rank, 0) + max(item.twin_before - other.done, 0)
            if rank < LOOKAHEAD:
                total += router.decay[rank] * (new[other.place] - old[other.place])
                router.mass += router.decay[rank]
        k += 1
    router.work += 4 + k - first
    return total


@inlined
def _occupy(router: Struct, p: int, q: int, duration: int, last: int) -> None:
    first, second = _place(router, router.states, p), _place(router, router.states, q)
    head, time = cast(router.states, HEAD), max(first.time, second.time) + duration
    first.last, first.time, second.last, second.time = last, time, last, time
    head.score += router.depth_weight * max(time - head.depth, 0)
    head.depth = max(time, head.depth)


@inlined
def _is_closer(graph: Struct, edge: int, p: int, q: int) -> bool:
    row, there = shift(graph.distances, q * graph.size), graph.neighbours[edge]
    return there != q and row[there] < row[p]


@inlined
def _swap_weight(graph: Struct, p: int, q: int) -> int:
    edge = graph.firsts[p]
    while graph.neighbours[edge] != q:
        edge += 1
    return graph.swap_weights[edge]


@inlined
def _record(router: Struct, first: int, second: int) -> None:
    router.events[2 * router.num_events], router.events[2 * router.num_events + 1] = first, second
    router.num_events += 1


@inlined
def _slot(router: Struct, level: int, number: int) -> Pointer:
    return shift(router.states, (1 + (level & 1) * router.width + number) * router.stride)


@inlined
def _wire(state: Pointer, u: int) -> Struct:
    return shift(cast(shift(cast(state, HEAD), 1), WIRE), u)


@inlined
def _place(router: Struct, state: Pointer, p: int) -> Struct:
    return shift(cast(_wire(state, router.num_wires), PLACE), p)


@inlined
def _copy(router: Struct, destination: Pointer, source: Pointer) -> None:
    copy_words(destination, source, router.stride)
    router.work += router.stride >> 4
