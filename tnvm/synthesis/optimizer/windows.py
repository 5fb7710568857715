"""Resynthesise random windows of a stretch on the VM, in compiled code, for any gates and radices.

A window is first tried with one entangler fewer. If that fails, it gives way to another circuit of
the same size, or now and then a larger one, which opens new windows.
"""

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from tnvm.fit.editing import aim_at, compare, lent_editor
from tnvm.synthesis.job import LEAST_ERROR
from tnvm.synthesis.optimizer.plan import MAX_WINDOW, Plan
from tnvm.synthesis.optimizer.rows import Row, rows_of, steps_in
from tnvm.synthesis.optimizer.steps import ROUNDING, Body, Step
from tnvm.synthesis.walk import WALK, Walker, advance
from tnvm.vm.jit import compiled, entry, inlined
from tnvm.vm.numbers import COMPLEX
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
    ints,
    shift,
)
from tnvm.vm.randomness import uniform

# A row is its kind, its number of wires, their mask, up to 4 wires, and then its angles.
KIND, WIDTH, MASK, WIRES, ANGLES = 0, 1, 2, 3, 7
_LONGEST = 24
SHAPE = StructType("Shape", key=INT, walk=WALK, num_pieces=INT, pieces=INTS)  # pieces as rows
WINDOWS = StructType(
    "Windows",
    advance=INT,
    aim_at=INT,
    compare=INT,
    shapes=INTS,
    num_shapes=INT,
    num_wires=INT,
    by_radix=INTS,
    weights=INTS,
    spans=INTS,
    reach=INTS,
    arguments=INTS,
    stride=INT,
    rows=DOUBLES,
    spare=DOUBLES,
    best=DOUBLES,
    length=INT,
    most=INT,
    best_length=INT,
    best_depth=INT,
    best_phase=DOUBLE,
    best_error=DOUBLE,
    is_by_depth=INT,
    phase=DOUBLE,
    error=DOUBLE,
    allowance=DOUBLE,
    exact=DOUBLE,
    first=INT,
    stop=INT,
    width=INT,
    wires=INTS,
    places=INTS,
    marks=INTS,
    levels=INTS,
    wide=DOUBLE,
    single=DOUBLE,
    uphill=DOUBLE,
    sideways=DOUBLE,
    longest=INT,
    cuts=INT,
    tries=INT,
    key=INT,
    stream=INT,
    draws=INT,
)
TUNE = dict(single=0.8, wide=0.15, uphill=0.07, sideways=1.0, longest=9, cuts=3)


class Windows:
    """It may spend `allowance` of error on fewer entanglers, and `exact` on other moves."""

    def __init__(
        self, plan: Plan, steps: list[Step], stream: int, allowance: float, exact: float, loans: contextlib.ExitStack
    ) -> None:
        self._plan, (rows, self._charges) = plan, rows_of(plan, steps)
        radices, wires = plan.radices, range(len(plan.radices))
        self._weights = {radix: 8**k for k, radix in enumerate(sorted(set(radices)))}
        self._walkers = list[Walker]()
        shapes = [self._shape(own, stream, loans) for own in _shapes(plan)]
        arguments = [gate.num_params for gate in plan.entanglers]
        stride = ANGLES + max([len(x) for *_, x in rows] + [size for w in self._walkers for size in w.job.sizes[1:]])
        most = len(rows) + 2 + len(rows) // 16
        table = np.zeros((most + 1, stride))
        for line, (kind, on, x) in zip(table, rows, strict=False):
            line[: WIRES + len(on)] = kind, len(on), sum([1 << wire for wire in on]), *on
            line[ANGLES : ANGLES + len(x)] = x
        self.state = WINDOWS.new(
            advance=advance[COMPLEX].address,
            aim_at=aim_at[COMPLEX].address,
            compare=compare[COMPLEX].address,
            shapes=ints([shape.address for shape in shapes]),
            num_shapes=len(shapes),
            num_wires=len(radices),
            by_radix=np.argsort(radices, kind="stable"),
            weights=ints([self._weights[radix] for radix in radices]),
            spans=ints(radices) ** 2 - 1,
            reach=ints([sum([plan.allows((a, b)) << b for b in wires]) for a in wires]),
            arguments=ints([0, *arguments]),
            stride=stride,
            rows=table,
            spare=table.copy(),
            best=table.copy(),
            length=len(rows),
            most=most,
            best_length=len(rows),
            best_depth=-1,
            is_by_depth=plan.is_by_depth,
            allowance=allowance,
            exact=exact,
            wires=np.zeros(4, np.int64),
            places=np.zeros(len(radices), np.int64),
            marks=np.zeros(most + 1, np.int64),
            levels=np.zeros(len(radices), np.int64),
            key=plan.key,
            stream=stream,
            **TUNE,
        )
        self._shapes = shapes

    def run(self, tries: int) -> None:
        """Until it has made this many in all."""
        _run[COMPLEX].call(self.state.address, tries)

    def best(self) -> Body:
        state, plan, rows = self.state, self._plan, list[Row]()
        for line in state.held["best"][: state.best_length].tolist():
            kind, wires = int(line[KIND]), tuple(map(int, line[WIRES : WIRES + int(line[WIDTH])]))
            rows.append(Row(kind, wires, line[ANGLES:]))
        return self._charges.via(Body(steps_in(plan, rows), state.best_phase, state.best_error))

    def _shape(self, radices: tuple[int, ...], stream: int, loans: contextlib.ExitStack) -> Struct:
        job = self._plan.job_on(radices)
        pieces, room = job.pieces[: job.real.stop], (2 + _LONGEST, job.num_params(1 + _LONGEST))
        editor = loans.enter_context(lent_editor(job.aim.target(), LEAST_ERROR, pieces, *room))
        self._walkers.append(walker := Walker(job, editor))
        walker.begin(stream << 8 | len(self._walkers), 1 << 62, 1, 0.04)
        walker.stand(job.opening, [])
        walker.state.temperature = 0.3
        table = np.zeros((job.real.stop, ANGLES), np.int64)
        for line, (gate, wires) in zip(table[1:], job.blocks, strict=True):
            line[: WIRES + len(wires)] = self._plan.kinds[gate], len(wires), 0, *wires
        key = sum([self._weights[radix] for radix in radices])
        return SHAPE.new(key=key, walk=walker.state, num_pieces=len(table), pieces=table)


def _shapes(plan: Plan) -> Iterator[tuple[int, ...]]:
    """The radices that a window may have."""
    have = Counter(plan.radices)
    for width in (2, 3, 4):
        for radices in itertools.combinations_with_replacement(sorted(have), width):
            if Counter(radices) <= have and math.prod(radices) <= (2 * MAX_WINDOW if width == 2 else MAX_WINDOW):
                yield radices


@entry(VOID, WINDOWS, INT, for_python=True)
def _run(s: Struct, tries: int) -> None:
    if s.best_depth < 0:
        s.best_depth = _depth(s, s.rows, s.length)
    while s.tries < tries and s.length > s.num_wires:
        s.tries += 1
        address = _choose(s)
        if address:
            shape = cast(address, SHAPE)
            walk, before = shape.walk, shape.walk.tries
            _load(s, shape)
            call(s.aim_at, walk.editor, walk.current)
            if _found(s, shape):
                _replace(s, shape)
            s.tries += walk.tries - before - (walk.tries > before)


@inlined
def _found(s: Struct, shape: Struct) -> bool:
    walk, size = shape.walk, s.stop - s.first
    walk.editor.max_error = s.allowance - s.error if s.allowance - s.error > LEAST_ERROR else LEAST_ERROR
    removed = 1 if _draw(s) < s.single else 2 + int(_draw(s) * _draw(s) * 3)
    removed = removed if removed < size else size
    call(s.advance, walk, removed, 0, 1)
    call(s.advance, walk, -1, 0, s.cuts if size > removed else 0)
    if walk.current.is_fit or s.error > s.exact or _draw(s) > s.sideways:
        return walk.current.is_fit != 0
    walk.editor.max_error = LEAST_ERROR
    _load(s, shape)
    if _draw(s) < s.uphill and s.length < s.best_length + (s.most - s.best_length) and s.length < s.best_length + 2 + s.best_length // 20:
        call(s.advance, walk, 0, 1, 1)
    call(s.advance, walk, -1, 0, 2)
    return walk.current.is_fit != 0


@inlined
def _choose(s: Struct) -> int:
    """Bring the rows of a random window together. Returns the address of its shape, or 0."""
    start = s.num_wires + int(_draw(s) * (s.length - s.num_wires))
    widest, room = 3 + (_draw(s) < s.wide), 2 + int(_draw(s) * (s.longest - 1))
    mask, closed, shape, end, size = int(_row(s, s.rows, start)[MASK]), 0, 0, start, 0
    while end < s.length and size < room and mask & ~closed:
        own, s.marks[end] = int(_row(s, s.rows, end)[MASK]), 0
        if own & (mask | closed):
            wider = 0 if own & closed else _shape_of(s, mask | own, widest if size else 4)
            if wider:
                mask, shape, size, s.marks[end] = mask | own, wider, size + 1, 1
            else:
                closed, s.marks[end] = closed | own, 2
        end += 1
    place = start
    for mark in range(3):
        s.first, s.stop = (place, place + size) if mark == 1 else (s.first, s.stop)
        for k in range(start, end):
            if s.marks[k] == mark:
                _copy(_row(s, s.spare, place), _row(s, s.rows, k), s.stride)
                place += 1
    _copy(_row(s, s.rows, start), _row(s, s.spare, start), (end - start) * s.stride)
    s.width = 0
    for k in range(s.num_wires):
        if mask >> s.by_radix[k] & 1:
            s.wires[s.width], s.places[s.by_radix[k]] = s.by_radix[k], s.width
            s.width += 1
    return shape


@compiled
def _shape_of(s: Struct, mask: int, widest: int) -> int:
    key = width = 0
    for wire in range(s.num_wires):
        key, width = key + s.weights[wire] * (mask >> wire & 1), width + (mask >> wire & 1)
    for k in range(s.num_shapes if width <= widest else 0):
        if cast(s.shapes[k], SHAPE).key == key:
            return s.shapes[k]
    return 0


@compiled
def _load(s: Struct, shape: Struct) -> None:
    """Make the window the walk's current draft, and list the pieces that may go on its wires."""
    walk, draft, count = shape.walk, shape.walk.current, 0
    for k in range(s.width):
        _copy(shift(draft.x, count), _opening(s, s.rows, s.wires[k]), s.spans[s.wires[k]])
        count += s.spans[s.wires[k]]
    for place in range(s.first, s.stop):
        row = _row(s, s.rows, place)
        for piece in range(1, shape.num_pieces):
            own = shift(shape.pieces, piece * ANGLES)
            is_same = own[KIND] == row[KIND]
            for k in range(own[WIDTH]):
                is_same &= s.wires[own[WIRES + k]] == row[WIRES + k]
            if is_same:
                draft.pieces[1 + place - s.first], size = piece, _offset(s, row, -1) - ANGLES
                _copy(shift(draft.x, count), shift(row, ANGLES), size)
                count += size
    draft.length, draft.num_params, draft.cost, draft.is_fit = 1 + s.stop - s.first, count, math.inf, 0
    walk.menu_length = 0
    for piece in range(1, shape.num_pieces):
        if _is_allowed(s, shift(shape.pieces, piece * ANGLES)):
            walk.menu[walk.menu_length] = piece
            walk.menu_length += 1


@inlined
def _is_allowed(s: Struct, piece: Pointer) -> bool:
    is_allowed = True
    for k in range(piece[WIDTH]):
        for j in range(k):
            a, b = s.wires[piece[WIRES + j]], s.wires[piece[WIRES + k]]
            is_allowed &= (s.reach[a] >> b | (s.reach[b] >> a) * (piece[WIDTH] > 2)) & 1 != 0
    return is_allowed


@inlined
def _replace(s: Struct, shape: Struct) -> None:
    draft, editor, rows, count = shape.walk.current, shape.walk.editor, s.spare, 0
    call(s.compare, editor, draft)
    length = s.length + draft.length - 1 - (s.stop - s.first)
    _copy(rows, s.rows, s.first * s.stride)
    _copy(_row(s, rows, s.first + draft.length - 1), _row(s, s.rows, s.stop), (s.length - s.stop) * s.stride)
    for k in range(s.width):
        _copy(_opening(s, rows, s.wires[k]), shift(draft.x, count), s.spans[s.wires[k]])
        count += s.spans[s.wires[k]]
    for position in range(1, draft.length):
        piece, row, mask = shift(shape.pieces, draft.pieces[position] * ANGLES), _row(s, rows, s.first + position - 1), 0
        for k in range(piece[WIDTH]):
            row[WIRES + k], mask = s.wires[piece[WIRES + k]], mask | 1 << s.wires[piece[WIRES + k]]
        row[KIND], row[WIDTH], row[MASK] = piece[KIND], piece[WIDTH], mask
        size = _offset(s, row, -1) - ANGLES
        _copy(shift(row, ANGLES), shift(draft.x, count), size)
        count += size
    depth, largest = _depth(s, rows, length), 0.0
    for k in range(count):
        largest = abs(draft.x[k]) if abs(draft.x[k]) > largest else largest
    if largest > 30 or (s.is_by_depth and depth > s.best_depth + (length > s.length)):
        return
    s.rows, s.spare, s.length = rows, s.rows, length
    s.phase += editor.phase
    s.phase -= math.tau * ((s.phase > math.pi) - (s.phase < -math.pi))
    s.error += editor.error + 3 * ROUNDING * (draft.length + s.stop - s.first)
    is_shorter, is_shallower = length < s.best_length, depth < s.best_depth
    if (is_shallower or (is_shorter and depth == s.best_depth)) if s.is_by_depth else (is_shorter or (is_shallower and length == s.best_length)):
        s.best_length, s.best_depth, s.best_phase, s.best_error = length, depth, s.phase, s.error
        _copy(s.best, rows, length * s.stride)


@compiled
def _opening(s: Struct, rows: Pointer, wire: int) -> Pointer:
    """The angles of the general gate that leads into the window."""
    place = s.first - 1
    while not int(_row(s, rows, place)[MASK]) >> wire & 1:
        place -= 1
    return shift(_row(s, rows, place), _offset(s, _row(s, rows, place), wire))


@compiled
def _offset(s: Struct, row: Pointer, wire: int) -> int:
    """Where a row's angles for a wire start; or where all end, if it is not on that wire."""
    offset = ANGLES + s.arguments[1 + int(row[KIND])]
    for k in range(int(row[WIDTH])):
        if row[WIRES + k] == wire:
            break
        offset += s.spans[int(row[WIRES + k])]
    return offset


@compiled
def _depth(s: Struct, rows: Pointer, length: int) -> int:
    depth = 0
    for place in range(length):
        row, level = _row(s, rows, place), 0
        for k in range(int(row[WIDTH]) if place >= s.num_wires else 0):
            level = s.levels[int(row[WIRES + k])] + 1 if s.levels[int(row[WIRES + k])] >= level else level
        for k in range(int(row[WIDTH])):
            s.levels[int(row[WIRES + k])] = level
        depth = level if level > depth else depth
    return depth


@inlined
def _row(s: Struct, rows: Pointer, place: int) -> Pointer:
    return shift(rows, place * s.stride)


@compiled
def _copy(destination: Pointer, source: Pointer, count: int) -> None:
    for k in range(count):
        destination[k] = source[k]


@compiled
def _draw(s: Struct) -> float:
    s.draws += 1
    return uniform(s.key, s.stream, s.draws)
