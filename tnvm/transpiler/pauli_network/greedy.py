"""Build a Pauli network anew on a graph, one greedy entangler at a time, in compiled code.

Each *row* is a Pauli operator that must be brought to a single wire: first the rotations, and then
the X, Y and Z of each wire of the final Clifford gate. A row costs what its Steiner tree takes to
clear. Of the entanglers that help the cheapest row, the one that is best for all rows is taken. On
any pair of wires this is like Rustiq (Goubault de Brugière and Martiel, arXiv:2404.03280), and the
greedy Clifford synthesis of Bravyi, Shaydulin, Hu and Maslov (arXiv:2105.02291).

An axis has a bit for X and a bit for Z.
"""

from tnvm.transpiler.pauli_network.steiner import BIT_GRAPH, FAR, flood, neighbours_of, steiner_cost
from tnvm.transpiler.pauli_network.sweep import NODE, set_node
from tnvm.vm.jit import compiled, entry, inlined
from tnvm.vm.pointers import (
    DOUBLE,
    DOUBLES,
    INT,
    INTS,
    Pointer,
    Struct,
    StructType,
    cast,
    count_bits,
    local,
    shift,
)
from tnvm.vm.randomness import uniform

ROW = StructType(
    "PauliRow",
    xs=INT,
    zs=INT,
    root=INT,  # a bit for the wire on which it must end, if any
    blockers=INT,  # the rotations that must come before it; or 1 for a wire that is finished
    priority=INT,  # if it is a target
    weight=DOUBLE,
    cost=INT,  # or -1 if that is not known,
    known=INT,  # and the wires for which `toggled` is
)
# A state is one array: these numbers, the `active` rows by number, and then all the rows.
ALIVE, NUM_ACTIVE, NEXT_ROW, PLACED, GATES, ACTIVE = range(6)
BUILDER = StructType(
    "NetworkBuilder",
    graph=BIT_GRAPH,
    num_wires=INT,
    num_rows=INT,  # three for each wire, and then the rotations
    rows=ROW,
    active=INTS,
    num_active=INT,
    next_row=INT,
    toggled=INTS,  # each row's cost if a wire entered or left its support
    targets=INTS,
    may_permute=INT,
    supports=INTS,  # after each of 9 gates, of each of 16 operators on its wires: 1, 2 or 3
    curve=DOUBLES,  # what each cost counts for
    by_blockers=DOUBLES,  # factors of a rotation's weight,
    by_order=DOUBLES,
    patience=DOUBLE,  # and what its place in the order adds to its cost, as a target
    clifford_weight=DOUBLE,
    noise=DOUBLE,
    key=INT,
    count=INT,  # of the entanglers
    placed=INT,  # rotations and wires
    nodes=NODE,  # that were added, with axes in the place of labels
    num_nodes=INT,
    clifford_left=INT,  # the costs of the wires' rows together
)
WINDOW = 200  # the rotations that are looked at


@entry(INT, BUILDER, INTS, INT, INT, INT, for_python=True)
def advance(builder: Struct, state: Pointer, goal: int, limit: int, key: int) -> int:
    """Until `goal` rotations and wires are placed. Returns 0 if that takes `limit` entanglers."""
    _load(builder, state)
    target, builder.key = -1, key
    _place_rotations(builder)
    while builder.placed < goal:
        if builder.num_active > 3 * builder.num_wires:
            gate = _gate_for_rotations(builder)
        else:
            target = _cheapest_target(builder) if target < 0 else target
            if _has_finished(builder, target):
                target = -1
                continue
            gate = _gate_for_clifford(builder, target)
        if gate < 0 or builder.count + 1 >= limit:
            return 0
        _apply(builder, gate)
        _place_rotations(builder)
    _store(builder, state)
    return 1


@inlined
def _load(builder: Struct, state: Pointer) -> None:
    builder.graph.alive, builder.num_active = state[ALIVE], state[NUM_ACTIVE]
    builder.next_row, builder.placed, builder.count = state[NEXT_ROW], state[PLACED], state[GATES]
    builder.active, builder.num_nodes = shift(state, ACTIVE), 0
    builder.rows = cast(shift(builder.active, 3 * builder.num_wires + WINDOW), ROW)
    for k in range(builder.num_active):
        row = shift(builder.rows, builder.active[k])
        row.known, row.weight = 0, builder.clifford_weight


@inlined
def _store(builder: Struct, state: Pointer) -> None:
    state[ALIVE], state[NUM_ACTIVE] = builder.graph.alive, builder.num_active
    state[NEXT_ROW], state[PLACED], state[GATES] = builder.next_row, builder.placed, builder.count
    builder.clifford_left = 0
    for k in range(3 * builder.num_wires):
        row = shift(builder.rows, k)
        builder.clifford_left += 0 if row.blockers else _cost(builder, row)


@inlined
def _place_rotations(builder: Struct) -> None:
    """Each that is on one wire, and commutes with all that are still before it."""
    active, first = builder.active, 3 * builder.num_wires
    k = first
    while k < builder.num_active or (k < first + WINDOW and builder.next_row < builder.num_rows):
        if k == builder.num_active:
            _admit(builder)
        row = shift(builder.rows, active[k])
        if row.blockers or count_bits(row.xs | row.zs) > 1:
            k += 1
            continue
        wire, node = count_bits((row.xs | row.zs) - 1), shift(builder.nodes, builder.num_nodes)
        set_node(node, wire, ~(active[k] - first), _axis(row, wire), 0)
        builder.num_nodes, builder.num_active = builder.num_nodes + 1, builder.num_active - 1
        builder.placed += 1
        for j in range(k, builder.num_active):
            active[j] = active[j + 1]
            later = shift(builder.rows, active[j])
            later.blockers -= _anticommute(row, later)
    builder.graph.work += k


@inlined
def _admit(builder: Struct) -> None:
    row = shift(builder.rows, builder.next_row)
    row.cost = -1
    for k in range(3 * builder.num_wires, builder.num_active):
        row.blockers += _anticommute(row, shift(builder.rows, builder.active[k]))
    builder.active[builder.num_active] = builder.next_row
    builder.num_active, builder.next_row = builder.num_active + 1, builder.next_row + 1


@inlined
def _gate_for_rotations(builder: Struct) -> int:
    least, first = FAR, 3 * builder.num_wires
    for k in range(builder.num_active - first):
        row = shift(builder.rows, builder.active[first + k])
        row.weight, row.priority = builder.by_blockers[row.blockers] * builder.by_order[k], FAR
        if not row.blockers and k * builder.patience < least:
            row.priority = _cost(builder, row) + int(k * builder.patience)
        least = min(least, row.priority)
    for k in range(first, builder.num_active):
        row = shift(builder.rows, builder.active[k])
        row.priority = row.priority == least
    return _best_gate(builder, True)


@inlined
def _has_finished(builder: Struct, target: int) -> bool:
    """Whether a wire of the final Clifford gate is at its root, which then leaves the graph."""
    x, z = shift(builder.rows, 3 * target), shift(builder.rows, 3 * target + 2)
    if x.xs | x.zs | z.xs | z.zs != x.root:
        return False
    builder.graph.alive ^= x.root
    builder.placed += 1
    for k in range(3):
        shift(x, k).priority, shift(x, k).blockers = 0, 1
    return True


@inlined
def _cheapest_target(builder: Struct) -> int:
    """It also gets its root, which must leave the other wires connected."""
    graph, target, best_root, least = builder.graph, 0, 0, 1e9
    for wire in range(builder.num_wires):
        root = 1 << wire
        rest = graph.alive & ~root
        around = neighbours_of(graph, root) & rest
        if rest == graph.alive or around & ~flood(graph, around & -around, rest):
            continue
        for k in range(builder.num_wires):
            rows = shift(builder.rows, 3 * k)
            if rows.blockers or not (builder.may_permute or k == wire):
                continue
            cost = 2 * builder.noise * uniform(builder.key, builder.count, ~(64 * wire + k))
            for j in range(3):
                if cost < least:
                    cost += steiner_cost(graph, shift(rows, j).xs | shift(rows, j).zs, root)
            if cost < least:
                target, best_root, least = k, root, cost
    for k in range(3 * builder.num_wires):
        row = shift(builder.rows, k)
        row.weight, row.cost = 1.0 - row.blockers, -1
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
    graph, targets = builder.graph, builder.targets
    touched, num_targets, best, least = 0, 0, -1, 1e18
    for k in range(builder.num_active):
        row = shift(builder.rows, builder.active[k])
        if row.priority:
            targets[num_targets], touched = builder.active[k], touched | row.xs | row.zs
            num_targets += 1
    progress, changes = local(builder.curve, 64), local(builder.curve, 64)
    for a in range(builder.num_wires):
        partners = neighbours_of(graph, 1 << a) & graph.alive if touched >> a & 1 else 0
        partners &= ~(touched & (1 << a) - 1)
        while partners:
            b = count_bits((partners & -partners) - 1)
            partners &= partners - 1
            _tabulate(builder, a, b, targets, num_targets, progress, 1 + is_any_enough)
            is_tabulated = False
            for gate in range(9):
                if _total(builder, progress, gate) >= 0:
                    continue
                if not is_tabulated:
                    _tabulate(builder, a, b, builder.active, builder.num_active, changes, 0)
                    is_tabulated = True
                code = a << 24 | b << 16 | 1 + gate // 3 << 8 | 1 + gate % 3
                luck = uniform(builder.key, builder.count, code)
                change = _total(builder, changes, gate) + builder.noise * luck
                if change < least:
                    best, least = code, change
    return best


@compiled
def _tabulate(
    builder: Struct, a: int, b: int, numbers: Pointer, count: int, table: Pointer, mode: int
) -> None:
    """Sum the changes of some rows, by their operators on two wires and their support there after.

    The modes are 0 for weighted changes, 1 for those of targets, and 2 for just their gains.
    """
    for k in range(64):
        table[k] = 0.0
    pair = 1 << a | 1 << b
    for k in range(count):
        row = shift(builder.rows, numbers[k])
        support = (row.xs | row.zs) & pair
        if not support or not (mode or row.weight):
            continue
        now, sums = _cost(builder, row), shift(table, 16 * _axis(row, a) + 4 * _axis(row, b))
        for left in range(1, 4):
            toggled = support ^ ((left & 1) << a | left >> 1 << b)
            if toggled and toggled != pair:  # one gate cannot move it from one wire to the other
                cost = _toggled_cost(builder, numbers[k], toggled)
                if not mode:
                    sums[left] += row.weight * (builder.curve[cost] - builder.curve[now])
                elif cost < now or mode == 1:
                    sums[left] += row.priority * (cost - now)
        builder.graph.work += 4
    builder.graph.work += 40 + (count >> 1)


@inlined
def _total(builder: Struct, table: Pointer, gate: int) -> float:
    total = 0.0
    for operator in range(1, 16):
        total += table[4 * operator + builder.supports[16 * gate + operator]]
    return total


@compiled
def _apply(builder: Struct, gate: int) -> None:
    a, b, p, q = gate >> 24, gate >> 16 & 255, gate >> 8 & 255, gate & 255
    for k in range(builder.num_active + builder.num_rows - builder.next_row):
        later = k - builder.num_active
        row = shift(builder.rows, builder.active[k] if later < 0 else builder.next_row + later)
        support = row.xs | row.zs
        if support & (1 << a | 1 << b):
            u, v = _axis(row, a), _axis(row, b)
            on_a, on_b = p * ((v != 0) & (v != q)), q * ((u != 0) & (u != p))
            row.xs ^= (on_a & 1) << a | (on_b & 1) << b
            row.zs ^= on_a >> 1 << a | on_b >> 1 << b
            if row.xs | row.zs != support:
                row.cost = -1
    set_node(shift(builder.nodes, builder.num_nodes), a, b, p, q)
    builder.count, builder.num_nodes = builder.count + 1, builder.num_nodes + 1
    builder.graph.work += builder.num_active + builder.num_rows - builder.next_row


@inlined
def _cost(builder: Struct, row: Struct) -> int:
    if row.cost < 0:
        row.cost, row.known = steiner_cost(builder.graph, row.xs | row.zs, row.root), 0
    return row.cost


@inlined
def _toggled_cost(builder: Struct, number: int, bit: int) -> int:
    row, place = shift(builder.rows, number), number * builder.num_wires + count_bits(bit - 1)
    if not row.known & bit:
        builder.toggled[place] = steiner_cost(builder.graph, (row.xs | row.zs) ^ bit, row.root)
        row.known |= bit
    return builder.toggled[place]


@inlined
def _axis(row: Struct, wire: int) -> int:
    return row.xs >> wire & 1 | (row.zs >> wire & 1) << 1


@inlined
def _anticommute(first: Struct, second: Struct) -> int:
    return count_bits(first.xs & second.zs ^ first.zs & second.xs) & 1
