"""Build a Pauli network anew on a graph, one greedy entangler at a time, in compiled code.

Each *row* is a Pauli operator that must be brought to a single wire: first the rotations, and then
the X, Y and Z of each wire of the final Clifford gate. A row costs what its Steiner tree takes to
clear. Of the entanglers that help the cheapest row, the one that is best for all rows is taken. On
any pair of wires this is like Rustiq (Goubault de Brugière and Martiel, arXiv:2404.03280), and the
greedy Clifford synthesis of Bravyi, Shaydulin, Hu and Maslov (arXiv:2105.02291).
"""

from tnvm.transpiler.pauli_network.sweep import NODE, set_node
from tnvm.transpiler.pauli_network.tableau import WIDEST
from tnvm.vm.jit import compiled, entry, inlined
from tnvm.vm.pointers import DOUBLE, DOUBLES, INT, INTS, Pointer, Struct, StructType, local, shift
from tnvm.vm.randomness import uniform

# `root` has a bit for the wire on which it must end, if any. A row with a `priority` is a target.
ROW = StructType("PauliRow", label=INT, root=INT, blockers=INT, priority=INT, weight=DOUBLE)
BUILDER = StructType(
    "NetworkBuilder",
    num_wires=INT,
    spread=INTS,  # for each byte of a set of wires and its value, their neighbours
    alive=INT,  # the wires that are not finished
    labels=INTS,  # of the rows at the start
    num_rotations=INT,
    rows=ROW,
    active=INTS,  # the rows that count, by number: three for each wire, and then some rotations
    num_active=INT,
    next_rotation=INT,
    frame=INTS,  # the labels of each wire's X and Z
    may_permute=INT,
    supports=INTS,  # after each of 9 gates, of each of 16 operators on its wires: 1, 2 or 3
    curve=DOUBLES,  # what each cost counts for
    decay=DOUBLES,  # the weight of a rotation, by the number that must come before it
    lookahead=INT,  # the rotations that count
    clifford_weight=DOUBLE,
    noise=DOUBLE,
    key=INT,
    gates=INTS,  # so far, each with a byte for its two wires and their axes
    count=INT,
    nodes=NODE,
    num_nodes=INT,
    work=INT,
)
WINDOW, FAR = 160, 255  # the rotations that may be placed; the cost of a row that is cut in two
_WIRES = (1 << WIDEST) - 1


@entry(INT, BUILDER, INT, INT, for_python=True)
def build(builder: Struct, kept: int, limit: int) -> int:
    """Start with the first `kept` of `gates`. Returns whether it took fewer than `limit`."""
    _start(builder)
    target = -1
    while builder.count < limit:
        _place_rotations(builder)
        if builder.count < kept:
            _apply(builder, builder.gates[builder.count])
            continue
        if builder.next_rotation < builder.num_rotations or builder.num_active > 3 * builder.num_wires:
            gate = _gate_for_rotations(builder)
        else:
            target = _unfinished_target(builder, target)
            if target < 0:
                return 1
            gate = _gate_for_clifford(builder, target)
        if gate < 0:
            break
        _apply(builder, gate)
    return 0


@inlined
def _start(builder: Struct) -> None:
    width = builder.num_wires
    for k in range(3 * width + builder.num_rotations):
        row = shift(builder.rows, k)
        row.label, row.priority, row.blockers = builder.labels[k], 0, 0
        row.root = 0 if builder.may_permute or k >= 3 * width else 1 << k // 3
        row.weight = builder.clifford_weight
    for k in range(3 * width):
        builder.active[k] = k
    for wire in range(width):
        builder.frame[2 * wire], builder.frame[2 * wire + 1] = 1 << wire, 1 << WIDEST + wire
    builder.alive, builder.num_active = (1 << width) - 1, 3 * width
    builder.next_rotation = builder.count = builder.num_nodes = 0


@inlined
def _place_rotations(builder: Struct) -> None:
    """Each that is on one wire, and commutes with all that are still before it."""
    active, first = builder.active, 3 * builder.num_wires
    k = first
    while k < builder.num_active or (k < first + WINDOW and builder.next_rotation < builder.num_rotations):
        if k == builder.num_active:
            active[k], row = first + builder.next_rotation, shift(builder.rows, first + builder.next_rotation)
            for j in range(first, k):
                row.blockers += _anticommute(row.label, shift(builder.rows, active[j]).label)
            builder.num_active, builder.next_rotation = k + 1, builder.next_rotation + 1
        row = shift(builder.rows, active[k])
        support = _support(row.label)
        if row.blockers or support & support - 1:
            k += 1
            continue
        node = shift(builder.nodes, builder.num_nodes)
        set_node(node, _count(support - 1), ~(active[k] - first), builder.labels[active[k]], 0)
        builder.num_nodes, builder.num_active = builder.num_nodes + 1, builder.num_active - 1
        for j in range(k, builder.num_active):
            active[j] = active[j + 1]
            later = shift(builder.rows, active[j])
            later.blockers -= _anticommute(row.label, later.label)
    builder.work += k >> 2


@inlined
def _gate_for_rotations(builder: Struct) -> int:
    least, first = FAR, 3 * builder.num_wires
    for k in range(first, builder.num_active):
        row = shift(builder.rows, builder.active[k])
        row.weight = builder.decay[row.blockers] if k < first + builder.lookahead else 0.0
        row.priority = FAR if row.blockers or not row.weight else _row_cost(builder, row)
        least = min(least, row.priority)
    for k in range(first, builder.num_active):
        row = shift(builder.rows, builder.active[k])
        row.priority = row.priority == least
    return _best_gate(builder, True)


@inlined
def _unfinished_target(builder: Struct, target: int) -> int:
    """The wire of the final Clifford gate to work on, or -1 once all are finished."""
    while builder.alive:
        if target < 0:
            target = _cheapest_target(builder)
        rows = shift(builder.rows, 3 * target)
        if _support(rows.label | shift(rows, 1).label) != rows.root:
            return target
        builder.alive ^= rows.root
        for k in range(3):
            shift(rows, k).priority, shift(rows, k).weight, shift(rows, k).blockers = 0, 0.0, 1
        target = -1
    return -1


@inlined
def _cheapest_target(builder: Struct) -> int:
    """It also gets its root, which must leave the other wires connected."""
    target, best_root, least = 0, 0, 1e9
    for wire in range(builder.num_wires):
        root = 1 << wire
        rest = builder.alive & ~root
        around = _neighbours(builder, root) & rest
        if rest == builder.alive or around & ~_flood(builder, around & -around, rest):
            continue
        for k in range(builder.num_wires):
            rows = shift(builder.rows, 3 * k)
            if rows.blockers or not (builder.may_permute or k == wire):
                continue
            cost = 2 * builder.noise * uniform(builder.key, builder.count, ~(32 * wire + k))
            for j in range(3):
                cost += _cost(builder, _support(shift(rows, j).label), root)
            if cost < least:
                target, best_root, least = k, root, cost
    for k in range(3 * builder.num_wires):
        row = shift(builder.rows, k)
        row.weight = 1.0 - row.blockers
        if k // 3 == target:
            row.root, row.priority = best_root, 1
    return target


@inlined
def _gate_for_clifford(builder: Struct, target: int) -> int:
    """If no gate helps its three rows together, it clears X and then Y, which always works."""
    gate, rows = _best_gate(builder, False), shift(builder.rows, 3 * target)
    if gate < 0:
        rows.priority, shift(rows, 2).priority = 64, 0
        gate = _best_gate(builder, False)
    return gate


@compiled
def _best_gate(builder: Struct, is_any_enough: bool) -> int:
    """Of those that lower the cost of any target, or else of all together; or -1."""
    touched, best, least = 0, -1, 1e18
    for k in range(builder.num_active):
        row = shift(builder.rows, builder.active[k])
        touched |= _support(row.label) if row.priority else 0
    progress, changes = local(builder.curve, 64), local(builder.curve, 64)
    for a in range(builder.num_wires):
        partners = _neighbours(builder, 1 << a) & builder.alive if touched >> a & 1 else 0
        for b in range(builder.num_wires):
            if not partners >> b & 1 or (b < a and touched >> b & 1):
                continue
            _tabulate(builder, a, b, progress, True, is_any_enough)
            is_tabulated = False
            for gate in range(9):
                if _total(builder, progress, gate) >= 0:
                    continue
                if not is_tabulated:
                    _tabulate(builder, a, b, changes, False, False)
                    is_tabulated = True
                code = a << 24 | b << 16 | 1 + gate // 3 << 8 | 1 + gate % 3
                luck = uniform(builder.key, builder.count, code)
                change = _total(builder, changes, gate) + builder.noise * luck
                if change < least:
                    best, least = code, change
    return best


@compiled
def _tabulate(builder: Struct, a: int, b: int, table: Pointer, of_targets: bool, only_gains: bool) -> None:
    """Sum the rows' changes, by their operators on two wires and by their support there after a gate."""
    for k in range(64):
        table[k] = 0.0
    for k in range(builder.num_active):
        row = shift(builder.rows, builder.active[k])
        operator = _axis(row.label, a) << 2 | _axis(row.label, b)
        if not operator or not (row.priority if of_targets else row.weight):
            continue
        support, now = _support(row.label), _row_cost(builder, row)
        for left in range(1, 4):
            changed = support & ~(1 << a | 1 << b) | (left & 1) << a | left >> 1 << b
            # One gate cannot move an operator from one wire to the other.
            if changed == support or not changed & support & (1 << a | 1 << b):
                continue
            cost = _cost(builder, changed, row.root)
            if not of_targets:
                table[4 * operator + left] += row.weight * (builder.curve[cost] - builder.curve[now])
            elif cost < now or not only_gains:
                table[4 * operator + left] += row.priority * (cost - now)
    builder.work += 16 + (builder.num_active >> 2)


@inlined
def _total(builder: Struct, table: Pointer, gate: int) -> float:
    total = 0.0
    for operator in range(1, 16):
        total += table[4 * operator + builder.supports[16 * gate + operator]]
    return total


@compiled
def _apply(builder: Struct, gate: int) -> None:
    a, b, p, q, frame = gate >> 24, gate >> 16 & 255, gate >> 8 & 255, gate & 255, builder.frame
    on_a, on_b = (p & 1 | p >> 1 << WIDEST) << a, (q & 1 | q >> 1 << WIDEST) << b
    for k in range(3 * builder.num_wires + builder.num_rotations):
        row = shift(builder.rows, k)
        u, v = _axis(row.label, a), _axis(row.label, b)
        row.label ^= on_b * ((u != 0) & (u != p)) ^ on_a * ((v != 0) & (v != q))
    first = frame[2 * a] * (p & 1) ^ frame[2 * a + 1] * (p >> 1)
    second = frame[2 * b] * (q & 1) ^ frame[2 * b + 1] * (q >> 1)
    for k in range(2):
        frame[2 * a + k] ^= second * (p != k + 1)
        frame[2 * b + k] ^= first * (q != k + 1)
    set_node(shift(builder.nodes, builder.num_nodes), a, b, first, second)
    builder.gates[builder.count] = gate
    builder.count, builder.num_nodes = builder.count + 1, builder.num_nodes + 1
    builder.work += builder.num_rotations >> 2


@inlined
def _row_cost(builder: Struct, row: Struct) -> int:
    return _cost(builder, _support(row.label), row.root)


@compiled
def _cost(builder: Struct, support: int, root: int) -> int:
    """One gate for each edge of a Steiner tree, and one for each of its wires outside the support."""
    wanted = support | root
    cost, layers = _count(wanted) - 1 + (wanted != support), local(builder.labels, 32)
    tree = _flood(builder, wanted & -wanted, wanted)
    while wanted & ~tree:
        depth, layers[0] = 0, tree
        while not layers[depth] & wanted & ~tree:
            layers[depth + 1] = layers[depth] | _neighbours(builder, layers[depth]) & builder.alive
            if layers[depth + 1] == layers[depth]:
                return FAR
            depth += 1
        found = layers[depth] & wanted & ~tree
        step = found & -found
        for k in range(depth - 1, 0, -1):
            found = _neighbours(builder, step) & layers[k]
            step = found & -found
            wanted |= step
        cost += 2 * (depth - 1)
        tree = _flood(builder, tree, wanted)
        builder.work += 2 * depth
    return cost


@inlined
def _flood(builder: Struct, start: int, within: int) -> int:
    earlier, reached = 0, start
    while reached != earlier:
        earlier, reached = reached, reached | _neighbours(builder, reached) & within
        builder.work += 2
    return reached


@inlined
def _neighbours(builder: Struct, wires: int) -> int:
    spread = builder.spread
    low = spread[wires & 255] | spread[256 + (wires >> 8 & 255)]
    return low | spread[512 + (wires >> 16 & 255)] | spread[768 + (wires >> 24)]


@inlined
def _axis(label: int, wire: int) -> int:
    """A bit for X and a bit for Z."""
    return label >> wire & 1 | label >> WIDEST + wire - 1 & 2


@inlined
def _support(label: int) -> int:
    return (label | label >> WIDEST) & _WIRES


@inlined
def _anticommute(first: int, second: int) -> int:
    return _count((first & second >> WIDEST ^ first >> WIDEST & second) & _WIRES) & 1


@inlined
def _count(bits: int) -> int:
    bits -= bits >> 1 & 0x55555555
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333)
    return (bits + (bits >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24 & 255
