"""The moves of the search, in compiled code. Each edits an ansatz, and a descent follows it.

A move keeps every angle but those next to the change, which it draws again.
"""

import contextlib
import math
import random
from collections.abc import Iterator, Sequence

import numpy as np

from tnvm.fit.editing import (
    ANSATZ,
    EDITOR,
    Ansatz,
    Editor,
    assign,
    borrow_editor,
    first_parameter,
    insert,
    read,
    remove,
    size_of,
    write,
)
from tnvm.synthesis.job import Job, SynthesisTarget
from tnvm.vm.jit import compiled, entry, inlined
from tnvm.vm.numbers import COMPLEX
from tnvm.vm.pointers import DOUBLE, INT, INTS, VOID, Struct, StructType, call, ints
from tnvm.vm.randomness import uniform

WALKER = StructType(
    "Walker",
    editor=EDITOR,
    origin=ANSATZ,  # what each try of `resize` begins from
    current=ANSATZ,
    trial=ANSATZ,
    nearest=ANSATZ,  # of least cost so far
    num_wires=INT,
    menu=INTS,  # the pieces that a move may add
    menu_length=INT,
    focus=INT,  # if not 0, the position at which blocks are removed and added
    offsets=INTS,  # for each piece and wire: where its general gate's parameters start, or -1
    spans=INTS,  # for each wire: how many those are
    levels=INTS,
    max_depth=INT,
    temperature=DOUBLE,  # of the logarithm of the cost
    key=INT,
    stream=INT,
    draws=INT,
    tries=INT,
    max_tries=INT,
)
# The steps in a row that may gain too little, and how little that is.
QUICK_STALL, SLOW_STALL = (1, 0.04), (4, 0.02)
# Of the moves, the shares up to: a new block nearby, and one anywhere. The rest redraw all angles.
_NEAR, _FAR = 0.55, 0.96
_TEMPERATURE, _LEAST_LACKING = 0.9, 4
_EDITS = 32  # that may be drawn for one try, until one keeps to the depth


class Walker:
    """One thread's random walk over structures. `current` is its present ansatz."""

    def __init__(self, job: Job, editor: Editor) -> None:
        self.job, self.editor, num_wires = job, editor, len(job.target.radices)
        offsets = np.full((len(job.pieces), num_wires), -1)
        for row, piece in zip(offsets, job.pieces, strict=True):
            first = 0
            for part, wires in piece:
                if len(wires) == 1:
                    row[wires[0]] = first
                first += part.num_arguments
        buffers = {name: self.editor.new_ansatz() for name in ("origin", "trial", "nearest")}
        self.current = self.editor.new_ansatz()
        self.state = WALKER.new(
            editor=self.editor.state,
            current=self.current,
            num_wires=num_wires,
            menu=np.zeros(len(job.pieces), np.int64),
            offsets=offsets,
            spans=ints([gate.num_params for gate in job.general]),
            levels=np.zeros(num_wires, np.int64),
            key=job.key,
            **buffers,
        )

    @property
    def tries(self) -> int:
        return self.state.tries

    @property
    def has_tries(self) -> bool:
        return self.state.tries < self.state.max_tries and not self.editor.is_halted

    @property
    def size(self) -> int:
        return self.current.length - 1

    @property
    def is_fit(self) -> bool:
        return bool(self.current.is_fit)

    def begin(self, stream: int, max_tries: int, patience: int, least_gain: float) -> None:
        """Every draw from here on follows from the key and the `stream`."""
        state, descent = self.state, self.editor.descent
        state.stream, state.draws, state.tries, state.max_tries = stream, 0, 0, max_tries
        descent.patience, descent.least_gain = patience, least_gain

    def reset(self, ansatz: Ansatz, menu: Sequence[int], max_depth: int | None = None) -> None:
        """Go on from an ansatz, with moves that add only the pieces of the `menu`."""
        state = self.state
        state.held["menu"][: len(menu)], state.menu_length = menu, len(menu)
        state.max_depth = self.editor.max_length if max_depth is None else max_depth
        write(self.current, ansatz.pieces, ansatz.x)
        self.current.cost = state.held["nearest"].cost = math.inf
        self.current.is_fit = False

    @contextlib.contextmanager
    def with_target(self, target: SynthesisTarget) -> Iterator[None]:
        """Fit to another target of the same shape, within the context."""
        self._set_target(target)
        yield
        self._set_target(self.job.target)

    def _set_target(self, target: SynthesisTarget) -> None:
        patience = self.editor.descent.patience
        self.editor.set_target(target.for_fit(), target.max_error)
        self.editor.descent.patience = patience

    def draw(self) -> float:
        """A number from 0 to 1."""
        self.state.draws += 1
        return random.Random(hash((self.job.key, self.state.stream, self.state.draws))).random()

    def replace(self, position: int, added: int, tries: int) -> None:
        """Put `added` blocks in the place of one, and keep the best of `tries` descents."""
        self.state.focus = position
        self.resize(1, added, tries)
        self.state.focus = 0

    def restart(self, tries: int) -> None:
        """Draw all the angles again, and keep the best of `tries` descents."""
        advance[COMPLEX].call(self.state.address, 0, 0, tries)

    def resize(self, removed: int, added: int, tries: int) -> None:
        """Remove and add blocks at random, and keep the best of `tries` descents."""
        advance[COMPLEX].call(self.state.address, removed, added, tries)

    def metropolis(self, tries: int, heat: float = 1.0) -> None:
        """Move blocks at a fixed size, accepting by the Metropolis rule on the cost's logarithm."""
        # The more parameters an ansatz lacks, the closer together are the costs of its minima.
        lacking = self.job.gain * max(self.job.counting_bound - self.size, 0)
        self.state.temperature = heat * _TEMPERATURE / math.sqrt(_LEAST_LACKING + lacking)
        advance[COMPLEX].call(self.state.address, -1, 0, tries)

    def best(self) -> Ansatz:
        """The fit, or else the nearest miss since the last reset."""
        nearest = self.state.held["nearest"]
        return read(self.current if self.is_fit or nearest.cost == math.inf else nearest)


@contextlib.contextmanager
def walker_for(job: Job) -> Iterator[Walker]:
    room = 1 + job.longest, job.num_params(job.longest)
    with borrow_editor(job.target.for_fit(), job.target.max_error, job.pieces, *room) as editor:
        yield Walker(job, editor)


@entry(VOID, WALKER, INT, INT, INT, for_python=True)
def advance(walk: Struct, removed: int, added: int, tries: int) -> None:
    """Edit and descend up to `tries` times, until a fit. `removed` < 0 makes Metropolis moves."""
    editor, current, trial, is_metropolis = walk.editor, walk.current, walk.trial, removed < 0
    assign(walk.origin, current)
    to_beat = current.cost if is_metropolis else math.inf
    for _ in range(tries):
        is_halted = editor.main.descent.problem.machine.halted
        if current.is_fit or is_halted or walk.tries == walk.max_tries:
            return
        walk.tries += 1
        if _edit(walk, current if is_metropolis else walk.origin, removed, added):
            call(editor.refit, editor, trial)
            if trial.cost < walk.nearest.cost:
                assign(walk.nearest, trial)
            threshold = (1 - _draw(walk)) ** -walk.temperature if is_metropolis else 1.0
            if trial.is_fit or trial.cost < to_beat * threshold:
                assign(current, trial)
                to_beat = trial.cost


@compiled
def _edit(walk: Struct, source: Struct, removed: int, added: int) -> bool:
    """Make the trial. False if no edit was found that keeps to the depth."""
    for _ in range(_EDITS):
        assign(walk.trial, source)
        if removed < 0:
            _move(walk)
        elif removed == added == 0:
            _redraw(walk, 0, walk.trial.num_params)
        for _ in range(removed):
            _remove_block(walk, _some_block(walk))
        while removed > 0 and _depth(walk) > walk.max_depth:
            _remove_block(walk, _some_block(walk))
        for _ in range(added):
            _add_block(walk, _some_place(walk), _some_piece(walk))
        if _depth(walk) <= walk.max_depth:
            return True
    return False


@inlined
def _move(walk: Struct) -> None:
    length, position, kind = walk.trial.length, _some_block(walk), _draw(walk)
    if length == 1 or kind >= _FAR:
        _redraw(walk, 0, walk.trial.num_params)
        return
    _remove_block(walk, position)
    place = position + _below(walk, 3) - 1 if kind < _NEAR else _some_place(walk)
    place = 1 if place < 1 else length - 1 if place >= length else place
    _add_block(walk, place, _some_piece(walk))


@compiled
def _add_block(walk: Struct, position: int, piece: int) -> None:
    if insert(walk.editor, walk.trial, position, piece):
        first = first_parameter(walk.editor, walk.trial, position)
        _redraw(walk, first, first + size_of(walk.editor, piece))
        _redraw_before(walk, position)


@compiled
def _remove_block(walk: Struct, position: int) -> None:
    _redraw_before(walk, position)
    remove(walk.editor, walk.trial, position)


@compiled
def _redraw_before(walk: Struct, position: int) -> None:
    """Redraw the angles of the general gates that lead into a block."""
    trial = walk.trial
    for wire in range(walk.num_wires):
        if _offset(walk, position, wire) >= 0:
            earlier = position - 1
            while _offset(walk, earlier, wire) < 0:
                earlier -= 1
            first = first_parameter(walk.editor, trial, earlier) + _offset(walk, earlier, wire)
            _redraw(walk, first, first + walk.spans[wire])


@compiled
def _redraw(walk: Struct, first: int, stop: int) -> None:
    for k in range(first, stop):
        walk.trial.x[k] = math.pi * (2 * _draw(walk) - 1)


@compiled
def _depth(walk: Struct) -> int:
    levels, depth = walk.levels, 0
    for wire in range(walk.num_wires):
        levels[wire] = 0
    for position in range(1, walk.trial.length):
        level = 0
        for wire in range(walk.num_wires):
            if _offset(walk, position, wire) >= 0 and levels[wire] >= level:
                level = levels[wire] + 1
        for wire in range(walk.num_wires):
            if _offset(walk, position, wire) >= 0:
                levels[wire] = level
        depth = level if level > depth else depth
    return depth


@inlined
def _offset(walk: Struct, position: int, wire: int) -> int:
    return walk.offsets[walk.trial.pieces[position] * walk.num_wires + wire]


@inlined
def _some_block(walk: Struct) -> int:
    return walk.focus or 1 + _below(walk, walk.trial.length - 1)


@inlined
def _some_place(walk: Struct) -> int:
    return walk.focus or 1 + _below(walk, walk.trial.length)


@inlined
def _some_piece(walk: Struct) -> int:
    return walk.menu[_below(walk, walk.menu_length)]


@inlined
def _below(walk: Struct, count: int) -> int:
    return int(_draw(walk) * count)


@compiled
def _draw(walk: Struct) -> float:
    walk.draws += 1
    return uniform(walk.key, walk.stream, walk.draws)
