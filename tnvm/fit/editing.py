"""Edit a circuit, link it and descend, all from compiled code: the step of a structure search.

A piece is a few gates on given wires. An ansatz is a list of pieces, with all their parameters.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tnvm.compiler.graph import Placement, Structure
from tnvm.fit.domain import Limits
from tnvm.fit.multistart.restarts import NEAR
from tnvm.fit.problem import COST, cost_at, port
from tnvm.fit.solvers.choice import linking_pool, most_precise_params
from tnvm.fit.solvers.descent import DESCENT, copy, descend_from
from tnvm.fit.solvers.kinds import GaussNewton, Solver, TangentLM, UnitaryLM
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

ANSATZ = StructType(
    "Ansatz",
    length=INT,
    pieces=INTS,  # their places in the editor's list
    num_params=INT,
    x=DOUBLES,  # each gate's in turn
    cost=DOUBLE,
    is_fit=INT,
)
PIECE = StructType("Piece", length=INT, fragments=INTS, num_params=INT)
FITTER = StructType("Fitter", linker=LINKER, descent=DESCENT, pieces=PIECE, max_params=INT)
EDITOR = StructType(
    "Editor",
    link=INT,  # the linker's code
    refit=INT,  # that of `refit`
    main=FITTER,
    precise=FITTER,  # Gauss-Newton in double precision
    max_length=INT,
    max_error=DOUBLE,  # the spectral norm of what a fit may leave
    gram=DOUBLES,
    error=DOUBLE,  # what `compare` found
)


class Ansatz(NamedTuple):
    """A circuit under search, in plain values. Compiled code has the struct `ANSATZ`."""

    pieces: list[int]
    x: list[float]
    cost: float = math.inf
    is_fit: bool = False


class Editor:
    """One thread's solvers, for an ansatz of up to `max_length` pieces and `max_params` angles.

    Get one from `borrow_editor`.
    """

    def __init__(
        self, like: Target, pieces: Sequence[Piece], max_length: int, max_params: int
    ) -> None:
        self.max_length, self.max_params = max_length, max_params
        self.sizes = [sum(Placement(*gate).num_params for gate in piece) for piece in pieces]
        self._workspaces: list[Workspace] = []
        solver = TangentLM if like.columns or like.freedom else UnitaryLM
        self.state = EDITOR.new(
            link=link[COMPLEX].address,
            refit=refit[COMPLEX].address,
            main=self._fitter(like, pieces, solver, max_params),
            precise=self._fitter(
                like, pieces, GaussNewton, min(max_params, most_precise_params(like.shape))
            ),
            max_length=max_length,
            gram=np.empty(2 * like.shape[1] ** 2),
        )
        self.descent, self._ansatz = self._workspaces[0].descent, self.new_ansatz()
        self.is_halted, self._refit = False, refit[COMPLEX].call

    def set_target(self, target: Target, max_error: float) -> None:
        """Fit to `target` from now on. Its graph only gives the radices."""
        self.state.max_error = _MARGIN * max_error
        for workspace in self._workspaces:
            workspace.prepare(target, _CONVERGED).load()
            workspace.descent.patience = workspace.pool.solver.patience
            workspace.instance.take_over_linker()

    def limit(self, limits: Limits) -> None:
        """Bound the parameters, until the next `set_target`."""
        for workspace in self._workspaces:
            workspace.instance.limit(limits)

    def halt(self) -> None:
        """End any descent at once, now and from now on."""
        self.is_halted = True
        for workspace in self._workspaces:
            workspace.halt(True)

    def new_ansatz(self) -> Struct:
        pieces, x = np.zeros(self.max_length, np.int64), np.zeros(self.max_params)
        return ANSATZ.new(pieces=pieces, x=x, cost=math.inf)

    def fit(self, pieces: Sequence[int], x: Sequence[float]) -> Ansatz:
        """The ansatz after one descent from `x`."""
        write(self._ansatz, pieces, x)
        self._refit(self.state.address, self._ansatz.address)
        return read(self._ansatz)

    def _fitter(
        self, target: Target, pieces: Sequence[Piece], solver: type[Solver], max_params: int
    ) -> Struct:
        assert isinstance(target.graph.source, Structure)
        radices = target.graph.source.radices
        pool = linking_pool(solver, radices, target.columns, max_params, None)
        workspace = Workspace(pool)  # it is never given back, since its linker is taken over
        self._workspaces.append(workspace)
        linker, gates = workspace.instance.linker, self.max_length * max(map(len, pieces))
        assert linker is not None
        fragments = [fragments_of(linker.head, piece) for piece in pieces]
        linker.reserve_for([fragment for group in fragments for fragment in group], gates)
        workspace.problem.machine.make_room()
        addresses = [ints([fragment.address for fragment in group]) for group in fragments]
        records = PIECE.array(
            {"length": len(table), "fragments": address_of(table), "num_params": size}
            for table, size in zip(addresses, self.sizes, strict=True)
        )
        fitter = FITTER.new(
            linker=linker.state,
            descent=workspace.descent,
            pieces=records,
            max_params=max_params,
        )
        fitter.held.update(fragments=fragments, addresses=addresses)
        return fitter


@contextlib.contextmanager
def borrow_editor(
    target: Target, max_error: float, pieces: Sequence[Piece], max_length: int, max_params: int
) -> Iterator[Editor]:
    """An editor from a free list, since making one takes as long as a small search."""
    room = 1 << (max_length - 1).bit_length(), 1 << max(max_params - 1, 0).bit_length()
    pieces = tuple(pieces)
    key = target.graph.source, target.columns, target.freedom is None, pieces, room

    def new_list() -> FreeList[Editor]:
        editors = FreeList(lambda: Editor(target, pieces, *room))
        editors.nbytes = 200_000 + 8 * room[1] * (5 * target.outputs.size + room[1])  # an estimate
        return editors

    editors = _editors.fetch(key, new_list)
    editor = editors.take()
    editor.set_target(target, max_error)
    yield editor
    if not editor.is_halted:
        editors.give_back(editor)


_editors = Cache[FreeList[Editor]]()


def write(ansatz: Struct, pieces: Sequence[int], x: Sequence[float]) -> None:
    ansatz.held["pieces"][: len(pieces)], ansatz.held["x"][: len(x)] = pieces, x
    ansatz.length, ansatz.num_params = len(pieces), len(x)


def read(ansatz: Struct) -> Ansatz:
    pieces, x = ansatz.held["pieces"][: ansatz.length], ansatz.held["x"][: ansatz.num_params]
    return Ansatz(pieces.tolist(), x.tolist(), ansatz.cost, bool(ansatz.is_fit))


@inlined
def size_of(editor: Struct, piece: int) -> int:
    """The number of parameters of a piece."""
    return shift(editor.main.pieces, piece).num_params


@compiled
def first_parameter(editor: Struct, ansatz: Struct, position: int) -> int:
    """The index in x of the first parameter of the piece at `position`."""
    first = 0
    for k in range(position):
        first += size_of(editor, ansatz.pieces[k])
    return first


@compiled
def assign(ansatz: Struct, source: Struct) -> None:
    ansatz.length, ansatz.num_params = source.length, source.num_params
    ansatz.cost, ansatz.is_fit = source.cost, source.is_fit
    copy(ansatz.x, source.x, source.num_params)
    for k in range(source.length):
        ansatz.pieces[k] = source.pieces[k]


@compiled
def insert(editor: Struct, ansatz: Struct, position: int, piece: int) -> bool:
    """Put in a piece, with its parameters at zero. False if there is no room."""
    count, first = size_of(editor, piece), first_parameter(editor, ansatz, position)
    if ansatz.length == editor.max_length or ansatz.num_params + count > editor.main.max_params:
        return False
    for k in range(ansatz.length, position, -1):
        ansatz.pieces[k] = ansatz.pieces[k - 1]
    ansatz.pieces[position] = piece
    ansatz.length += 1
    ansatz.num_params += count
    for k in range(ansatz.num_params - 1, first - 1, -1):
        ansatz.x[k] = ansatz.x[k - count] if k >= first + count else 0.0
    return True


@compiled
def remove(editor: Struct, ansatz: Struct, position: int) -> None:
    count = size_of(editor, ansatz.pieces[position])
    ansatz.length -= 1
    ansatz.num_params -= count
    for k in range(position, ansatz.length):
        ansatz.pieces[k] = ansatz.pieces[k + 1]
    for k in range(first_parameter(editor, ansatz, position), ansatz.num_params):
        ansatz.x[k] = ansatz.x[k + count]


@entry(VOID, EDITOR, ANSATZ, for_python=True)
def refit(editor: Struct, ansatz: Struct) -> None:
    """Descend from the ansatz's x, and set its cost and whether it fits."""
    _descend(editor, editor.main, ansatz)
    is_near = not ansatz.is_fit and ansatz.cost <= NEAR
    if is_near and ansatz.num_params <= editor.precise.max_params:
        _descend(editor, editor.precise, ansatz)


@entry(VOID, EDITOR, ANSATZ)
def set_target_from(editor: Struct, ansatz: Struct) -> None:
    """Make the unitary of the ansatz the target."""
    problem, main = _evaluated(editor, ansatz), editor.main.descent.problem
    value, target = port(problem, problem.value, ansatz.x), port(problem, problem.target, ansatz.x)
    (real, imag), side = port(main, main.inputs, ansatz.x), int(problem.norm)
    for k in range(problem.size):
        mirrored = k % side * side + k // side  # the main fitter takes the adjoint
        target[0][k], target[1][k] = value[0][k], value[1][k]
        real[mirrored], imag[mirrored] = value[0][k], -value[1][k]


@entry(VOID, EDITOR, ANSATZ)
def compare(editor: Struct, ansatz: Struct) -> None:
    """For a fit of a unitary, set `editor.error`."""
    problem = _evaluated(editor, ansatz)
    measures = cast(problem.measures, ansatz.x)
    frobenius = math.sqrt(2 * problem.norm * measures[COST])
    editor.error = frobenius if frobenius < editor.max_error else editor.max_error


@inlined
def _evaluated(editor: Struct, ansatz: Struct) -> Struct:
    problem = editor.precise.descent.problem
    if _has_linked(editor, editor.precise, ansatz):
        cost_at(problem, ansatz.x)
    return problem


@compiled
def _descend(editor: Struct, fitter: Struct, ansatz: Struct) -> None:
    descent, ansatz.cost, ansatz.is_fit = fitter.descent, math.inf, False
    if _has_linked(editor, fitter, ansatz):
        descend_from(descent, ansatz.x)
        if descent.cost >= 0:
            ansatz.cost, ansatz.is_fit = descent.cost, _is_within(editor, descent)


@inlined
def _has_linked(editor: Struct, fitter: Struct, ansatz: Struct) -> bool:
    linker, machine, gates = fitter.linker, fitter.descent.problem.machine, 0
    for position in range(ansatz.length):
        piece = shift(fitter.pieces, ansatz.pieces[position])
        for k in range(piece.length):
            linker.fragments[gates + k] = piece.fragments[k]
        gates += piece.length
    linker.num_gates, linker.code.num_params = gates, ansatz.num_params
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
