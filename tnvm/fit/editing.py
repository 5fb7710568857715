"""Edit a circuit, link it and descend, all from compiled code: the step of a structure search.

A piece is a run of gates on given wires. A draft is a list of pieces, with all their parameters.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tnvm.compiler.graph import Placement, Structure
from tnvm.fit.domain import Limits
from tnvm.fit.multistart.refinement import NEAR
from tnvm.fit.problem import COST, OVERLAPS, cost_at, port
from tnvm.fit.solvers.choice import linking_workspaces, most_precise_params
from tnvm.fit.solvers.descent import DESCENT, copy, descend_from
from tnvm.fit.solvers.kinds import ByTangents, InTheFrame, Precise, Solver
from tnvm.fit.solvers.workspace import Workspace
from tnvm.fit.targets import Target
from tnvm.linking import fragments_of
from tnvm.runtime.free_list import FreeList
from tnvm.support.recent import Cache
from tnvm.vm.interpreter import run
from tnvm.vm.jit import compiled, entry, inlined
from tnvm.vm.link import LINKED, LINKER, link
from tnvm.vm.numbers import COMPLEX
from tnvm.vm.pointers import (
    DOUBLE,
    DOUBLES,
    INT,
    INTS,
    VOID,
    Struct,
    StructType,
    address_of,
    ask,
    cast,
    ints,
    shift,
)

Piece = tuple[Any, ...]  # of placements

_CONVERGED = 1e-27  # a descent goes on to this cost, however large an error is allowed
_MARGIN = 0.999  # of that error, which leaves room for rounding

DRAFT = StructType(
    "Draft",
    length=INT,
    pieces=INTS,  # their places in the editor's list
    num_params=INT,
    x=DOUBLES,  # each gate's in turn
    cost=DOUBLE,
    is_fit=INT,
)
PIECE = StructType("Piece", length=INT, fragments=INTS, num_params=INT)
FITTER = StructType(
    "Fitter", linker=LINKER, descent=DESCENT, pieces=PIECE, max_params=INT, inputs=INT
)
EDITOR = StructType(
    "Editor",
    link=INT,  # the linker's code
    refit=INT,  # and that below
    main=FITTER,
    finisher=FITTER,  # in double precision
    max_length=INT,
    max_error=DOUBLE,  # the spectral norm of what a fit may leave
    gram=DOUBLES,
    phase=DOUBLE,  # what `compare` found
    error=DOUBLE,
)


class Ansatz(NamedTuple):
    """A draft, as plain values."""

    pieces: list[int]
    x: list[float]
    cost: float = math.inf
    is_fit: bool = False


class Editor:
    """One thread's machines, for drafts of up to `max_length` pieces and `max_params` parameters.

    Get one from `lent_editor`.
    """

    def __init__(
        self, like: Target, pieces: Sequence[Piece], max_length: int, max_params: int
    ) -> None:
        self.max_length, self.max_params = max_length, max_params
        self.sizes = [sum(Placement(*gate).num_params for gate in piece) for piece in pieces]
        self._workspaces: list[Workspace] = []
        solver = ByTangents if like.columns or like.freedom else InTheFrame
        self.state = EDITOR.new(
            link=link[COMPLEX].address,
            refit=refit[COMPLEX].address,
            main=self._fitter(like, pieces, solver, max_params),
            finisher=self._fitter(
                like, pieces, Precise, min(max_params, most_precise_params(like.shape))
            ),
            max_length=max_length,
            gram=np.empty(2 * like.shape[1] ** 2),
        )
        self.descent, self._draft = self._workspaces[0].descent, self.new_draft()
        self.is_halted, self._refit = False, refit[COMPLEX].call

    def aim(self, target: Target, max_error: float) -> None:
        """Its graph has no gates, and only gives the radices."""
        self.state.max_error = _MARGIN * max_error
        for workspace in self._workspaces:
            assert workspace.bench.linker is not None
            workspace.load(target, _CONVERGED)
            workspace.descent.patience = workspace.pool.solver.patience
            workspace.bench.linker.take_over()

    def limit(self, limits: Limits) -> None:
        """They hold until the next `aim`."""
        for workspace in self._workspaces:
            workspace.bench.limit(limits)

    def halt(self) -> None:
        """End any descent at once, now and from now on."""
        self.is_halted = True
        for workspace in self._workspaces:
            workspace.halt(True)

    def new_draft(self) -> Struct:
        pieces, x = np.zeros(self.max_length, np.int64), np.zeros(self.max_params)
        return DRAFT.new(pieces=pieces, x=x, cost=math.inf)

    def fit(self, pieces: Sequence[int], x: Sequence[float]) -> Ansatz:
        """Descend from `x`."""
        write(self._draft, pieces, x)
        self._refit(self.state.address, self._draft.address)
        return read(self._draft)

    def _fitter(
        self, target: Target, pieces: Sequence[Piece], solver: type[Solver], max_params: int
    ) -> Struct:
        assert isinstance(target.graph.source, Structure)
        radices = target.graph.source.radices
        pool = linking_workspaces(solver, radices, target.columns, max_params, None)
        workspace = Workspace(pool)  # it is never given back, since its linker is taken over
        self._workspaces.append(workspace)
        linker, gates = workspace.bench.linker, self.max_length * max(map(len, pieces))
        assert linker is not None
        fragments = [fragments_of(linker.head, piece) for piece in pieces]
        linker.reserve_for([fragment for own in fragments for fragment in own], gates)
        workspace.problem.machine.make_room()
        addresses = [ints([fragment.address for fragment in own]) for own in fragments]
        records = PIECE.array(
            {"length": len(own), "fragments": address_of(own), "num_params": size}
            for own, size in zip(addresses, self.sizes, strict=True)
        )
        fitter = FITTER.new(
            linker=linker.state,
            descent=workspace.descent,
            pieces=records,
            max_params=max_params,
            inputs=workspace.loaded.places.get("inputs", 0),
        )
        fitter.held.update(fragments=fragments, addresses=addresses)
        return fitter


@contextlib.contextmanager
def lent_editor(
    target: Target, max_error: float, pieces: Sequence[Piece], max_length: int, max_params: int
) -> Iterator[Editor]:
    """It is kept for the next job like this one: making it takes as long as a small search."""
    room = 1 << (max_length - 1).bit_length(), 1 << max(max_params - 1, 0).bit_length()
    pieces = tuple(pieces)
    key = target.graph.source, target.columns, target.freedom is None, pieces, room

    def new_list() -> FreeList[Editor]:
        editors = FreeList(lambda: Editor(target, pieces, *room))
        editors.nbytes = 200_000 + 8 * room[1] * (5 * target.outputs.size + room[1])  # an estimate
        return editors

    editors = _editors.fetch(key, new_list)
    editor = editors.take()
    editor.aim(target, max_error)
    yield editor
    if not editor.is_halted:
        editors.give_back(editor)


_editors = Cache[FreeList[Editor]]()


def write(draft: Struct, pieces: Sequence[int], x: Sequence[float]) -> None:
    draft.held["pieces"][: len(pieces)], draft.held["x"][: len(x)] = pieces, x
    draft.length, draft.num_params = len(pieces), len(x)


def read(draft: Struct) -> Ansatz:
    pieces, x = draft.held["pieces"][: draft.length], draft.held["x"][: draft.num_params]
    return Ansatz(pieces.tolist(), x.tolist(), draft.cost, bool(draft.is_fit))


@inlined
def size_of(editor: Struct, piece: int) -> int:
    """Its number of parameters."""
    return shift(editor.main.pieces, piece).num_params


@compiled
def first_parameter(editor: Struct, draft: Struct, position: int) -> int:
    """Where in x those of the piece at `position` start."""
    first = 0
    for k in range(position):
        first += size_of(editor, draft.pieces[k])
    return first


@compiled
def assign(draft: Struct, source: Struct) -> None:
    draft.length, draft.num_params = source.length, source.num_params
    draft.cost, draft.is_fit = source.cost, source.is_fit
    copy(draft.x, source.x, source.num_params)
    for k in range(source.length):
        draft.pieces[k] = source.pieces[k]


@compiled
def insert(editor: Struct, draft: Struct, position: int, piece: int) -> bool:
    """Put in a piece, with its parameters at zero. False if there is no room."""
    count, first = size_of(editor, piece), first_parameter(editor, draft, position)
    if draft.length == editor.max_length or draft.num_params + count > editor.main.max_params:
        return False
    for k in range(draft.length, position, -1):
        draft.pieces[k] = draft.pieces[k - 1]
    draft.pieces[position] = piece
    draft.length += 1
    draft.num_params += count
    for k in range(draft.num_params - 1, first - 1, -1):
        draft.x[k] = draft.x[k - count] if k >= first + count else 0.0
    return True


@compiled
def remove(editor: Struct, draft: Struct, position: int) -> None:
    count = size_of(editor, draft.pieces[position])
    draft.length -= 1
    draft.num_params -= count
    for k in range(position, draft.length):
        draft.pieces[k] = draft.pieces[k + 1]
    for k in range(first_parameter(editor, draft, position), draft.num_params):
        draft.x[k] = draft.x[k + count]


@entry(VOID, EDITOR, DRAFT, for_python=True)
def refit(editor: Struct, draft: Struct) -> None:
    """Descend from the draft's x, and set its cost and whether it fits."""
    _descend(editor, editor.main, draft)
    is_near = not draft.is_fit and draft.cost <= NEAR
    if is_near and draft.num_params <= editor.finisher.max_params:
        _descend(editor, editor.finisher, draft)


@entry(VOID, EDITOR, DRAFT)
def aim_at(editor: Struct, draft: Struct) -> None:
    """Make the draft's own unitary the target."""
    problem, main = _evaluated(editor, draft), editor.main
    value, target = port(problem, problem.value, draft.x), port(problem, problem.target, draft.x)
    (real, imag), side = port(main.descent.problem, main.inputs, draft.x), int(problem.norm)
    for k in range(problem.size):
        mirrored = k % side * side + k // side  # that fitter takes the adjoint
        target[0][k], target[1][k] = value[0][k], value[1][k]
        real[mirrored], imag[mirrored] = value[0][k], -value[1][k]


@entry(VOID, EDITOR, DRAFT)
def compare(editor: Struct, draft: Struct) -> None:
    """For a fit of a unitary: set the phase that it lacks, and a bound on its error with that."""
    problem = _evaluated(editor, draft)
    measures = cast(problem.measures, draft.x)
    frobenius = math.sqrt(2 * problem.norm * measures[COST])
    editor.phase = -math.atan2(measures[OVERLAPS + 1], measures[OVERLAPS])
    editor.error = frobenius if frobenius < editor.max_error else editor.max_error


@inlined
def _evaluated(editor: Struct, draft: Struct) -> Struct:
    problem = editor.finisher.descent.problem
    if _has_linked(editor, editor.finisher, draft):
        cost_at(problem, draft.x)
    return problem


@compiled
def _descend(editor: Struct, fitter: Struct, draft: Struct) -> None:
    descent, draft.cost, draft.is_fit = fitter.descent, math.inf, False
    if _has_linked(editor, fitter, draft):
        descend_from(descent, draft.x)
        if descent.cost >= 0:
            draft.cost, draft.is_fit = descent.cost, _is_within(editor, descent)


@inlined
def _has_linked(editor: Struct, fitter: Struct, draft: Struct) -> bool:
    linker, machine, gates = fitter.linker, fitter.descent.problem.machine, 0
    for position in range(draft.length):
        piece = shift(fitter.pieces, draft.pieces[position])
        for k in range(piece.length):
            linker.fragments[gates + k] = piece.fragments[k]
        gates += piece.length
    linker.num_gates, linker.code.num_params = gates, draft.num_params
    if ask(editor.link, linker) != LINKED:
        return False
    run(machine, machine.code.constant)
    return True


@inlined
def _is_within(editor: Struct, descent: Struct) -> bool:
    """Whether the residual R has a small enough spectral norm: e^2 - R^H R is then positive."""
    problem, square, gram = descent.problem, editor.max_error * editor.max_error, editor.gram
    if not 2 * descent.cost <= square < 2 * descent.cost * problem.norm:
        return 2 * descent.cost <= square  # the Frobenius norm decides
    cost_at(problem, descent.x)
    (real, imag), side = port(problem, problem.residual, descent.x), int(problem.norm)
    for i in range(side):
        for j in range(i + 1):
            a, b = square if i == j else 0.0, 0.0
            for k in range(0, problem.size, side):
                a -= real[k + i] * real[k + j] + imag[k + i] * imag[k + j]
                b -= real[k + i] * imag[k + j] - imag[k + i] * real[k + j]
            here, there = shift(gram, 2 * i * side), shift(gram, 2 * j * side)
            for k in range(0, 2 * j, 2):  # Cholesky, with the squares of the pivots kept apart
                pivot = gram[2 * (k // 2) * side + k]
                a -= (here[k] * there[k] + here[k + 1] * there[k + 1]) / pivot
                b -= (here[k + 1] * there[k] - here[k] * there[k + 1]) / pivot
            here[2 * j], here[2 * j + 1] = a, b
        if not gram[2 * i * side + 2 * i] > 0:
            return False
    return not problem.machine.halted
