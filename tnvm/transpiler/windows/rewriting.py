"""Resynthesise random windows of a table on the VM, in compiled code, for any gates and radices.

A window is first tried with fewer entanglers. If that fails, it gives way to another circuit of the
same size, or now and then a larger one, which opens new windows.
"""

from tnvm.synthesis.job import LEAST_ERROR
from tnvm.synthesis.output import ROUNDING
from tnvm.synthesis.search.moves import WALKER
from tnvm.transpiler.windows.table import (
    ANGLES,
    KIND,
    MASK,
    TABLE,
    WIDTH,
    WIRES,
    copy,
    depth_of,
    read_window,
    row_at,
    write_spare,
)
from tnvm.vm.jit import compiled, entry, inlined
from tnvm.vm.pointers import (
    DOUBLE,
    DOUBLES,
    INT,
    INTS,
    VOID,
    Pointer,
    Struct,
    StructType,
    call,
    cast,
    shift,
)
from tnvm.vm.randomness import uniform

# What the windows of some radices share. `key` is the sum of their wires' weights.
SHAPE = StructType("Shape", key=INT, walk=WALKER, num_pieces=INT, pieces=INTS)
REWRITER = StructType(
    "Rewriter",
    advance=INT,  # code
    set_target_from=INT,
    compare=INT,
    table=TABLE,
    marks=INTS,
    shapes=INTS,
    num_shapes=INT,
    weights=INTS,
    by_radix=INTS,  # the wires
    partners=INTS,  # for each entangler and wire, a mask of the wires that may follow it
    error=DOUBLE,
    allowance=DOUBLE,  # as in a `Context`
    negligible=DOUBLE,
    best=DOUBLES,
    best_length=INT,
    best_depth=INT,
    has_gained=INT,
    best_error=DOUBLE,
    is_by_depth=INT,
    slack=INT,  # the rows that it may have beyond the best
    tries=INT,
    key=INT,
    stream=INT,
    draws=INT,
)
LONGEST = 14  # entanglers in a window
_WIDE, _SINGLE, _UPHILL = 0.35, 0.8, 0.07  # the shares of four wires, of cuts by one, and of growth
_CUTS, _SIDESTEPS = 3, 2  # further descents
_FAR = 30  # an angle beyond this has lost digits
_BEFORE, _INSIDE, _AFTER = range(3)


@entry(VOID, REWRITER, INT, for_python=True)
def rewrite(state: Struct, tries: int) -> None:
    table = state.table
    if not state.tries:
        state.best_depth = depth_of(table, table.rows, table.length)
    while state.tries < tries and table.length > table.num_wires:
        address, spent = _choose(state), 0
        if address:
            shape = cast(address, SHAPE)
            walk, before = shape.walk, shape.walk.tries
            _load(state, shape)
            call(state.set_target_from, walk.editor, walk.current)
            if _is_cut(state, walk) or _is_sidestepped(state, shape):
                _replace(state, shape)
            spent = walk.tries - before
        state.tries += spent or 1


@inlined
def _is_cut(state: Struct, walk: Struct) -> bool:
    size, left = walk.current.length - 1, state.allowance - state.error
    walk.editor.max_error = left if left > LEAST_ERROR else LEAST_ERROR
    removed = 1 if _draw(state) < _SINGLE else 2 + int(3 * _draw(state) * _draw(state))
    call(state.advance, walk, removed if removed < size else size, 0, 1)
    call(state.advance, walk, -1, 0, _CUTS if removed < size else 0)
    return walk.current.is_fit != 0


@inlined
def _is_sidestepped(state: Struct, shape: Struct) -> bool:
    walk = shape.walk
    if state.error - state.best_error > state.negligible:
        return False
    walk.editor.max_error = LEAST_ERROR
    _load(state, shape)
    if _draw(state) < _UPHILL and state.table.length < state.best_length + state.slack:
        call(state.advance, walk, 0, 1, 1)
    call(state.advance, walk, -1, 0, _SIDESTEPS)
    return walk.current.is_fit != 0


@inlined
def _choose(state: Struct) -> int:
    """Make a random window. Returns the address of its shape, or 0 if there is none."""
    table = state.table
    start = end = table.num_wires + int(_draw(state) * (table.length - table.num_wires))
    widest, room = 3 + (_draw(state) < _WIDE), 2 + int(_draw(state) * (LONGEST - 1))
    mask, closed, shape, size = int(row_at(table, table.rows, start)[MASK]), 0, 0, 0
    while end < table.length and size < room and mask & ~closed:
        touched, state.marks[end] = int(row_at(table, table.rows, end)[MASK]), _BEFORE
        if touched & (mask | closed):
            wider = (
                0 if touched & closed else _shape_of(state, mask | touched, widest if size else 4)
            )
            if wider:
                mask, shape, size, state.marks[end] = mask | touched, wider, size + 1, _INSIDE
            else:
                closed, state.marks[end] = closed | touched, _AFTER
        end += 1
    if shape:
        _gather(state, start, end, mask)
    return shape


@inlined
def _gather(state: Struct, start: int, end: int, mask: int) -> None:
    table, place = state.table, start
    for mark in range(_AFTER + 1):
        first = place
        for k in range(start, end):
            if state.marks[k] == mark:
                copy(row_at(table, table.spare, place), row_at(table, table.rows, k), table.stride)
                place += 1
        if mark == _INSIDE:
            table.first, table.stop = first, place
    size, table.width = (end - start) * table.stride, 0
    copy(row_at(table, table.rows, start), row_at(table, table.spare, start), size)
    for k in range(table.num_wires):
        if mask >> state.by_radix[k] & 1:
            table.wires[table.width] = state.by_radix[k]
            table.width += 1


@compiled
def _shape_of(state: Struct, mask: int, widest: int) -> int:
    key = width = 0
    for wire in range(state.table.num_wires):
        key, width = key + state.weights[wire] * (mask >> wire & 1), width + (mask >> wire & 1)
    for k in range(state.num_shapes if width <= widest else 0):
        if cast(state.shapes[k], SHAPE).key == key:
            return state.shapes[k]
    return 0


@compiled
def _load(state: Struct, shape: Struct) -> None:
    """Make the window the walk's ansatz, and its menu the pieces that may go on these wires."""
    walk = shape.walk
    read_window(state.table, walk.current, shape.pieces, shape.num_pieces)
    walk.menu_length = 0
    for piece in range(1, shape.num_pieces):
        if _is_allowed(state, shift(shape.pieces, piece * ANGLES)):
            walk.menu[walk.menu_length] = piece
            walk.menu_length += 1


@inlined
def _is_allowed(state: Struct, piece: Pointer) -> bool:
    wires, is_allowed = state.table.wires, True
    partners = shift(state.partners, piece[KIND] * state.table.num_wires)
    for k in range(piece[WIDTH]):
        for j in range(k):
            a, b = wires[piece[WIRES + j]], wires[piece[WIRES + k]]
            is_allowed &= partners[a] >> b & 1 != 0
    return is_allowed


@inlined
def _replace(state: Struct, shape: Struct) -> None:
    table, ansatz, editor = state.table, shape.walk.current, shape.walk.editor
    for k in range(ansatz.num_params):
        if abs(ansatz.x[k]) > _FAR:
            return
    length = write_spare(table, ansatz, shape.pieces)
    depth = depth_of(table, table.spare, length)
    deeper, longer = depth - state.best_depth, length - state.best_length
    if state.is_by_depth and deeper > 1:
        return
    call(state.compare, editor, ansatz)
    table.rows, table.spare, table.length = table.spare, table.rows, length
    state.error += editor.error + 3 * ROUNDING * (ansatz.length + table.stop - table.first)
    if (deeper or longer if state.is_by_depth else longer or deeper) < 0:
        state.best_length, state.best_depth = length, depth
        state.has_gained, state.best_error = True, state.error
        copy(state.best, table.rows, length * table.stride)


@compiled
def _draw(state: Struct) -> float:
    state.draws += 1
    return uniform(state.key, state.stream, state.draws)
