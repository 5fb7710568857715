"""Set up the search over a block's windows: its table, and a walker for each shape of window."""

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from tnvm.circuit.gates.gate import Gate
from tnvm.fit.editing import borrow_editor, compare, set_target_from
from tnvm.synthesis.job import LEAST_ERROR, Job
from tnvm.synthesis.search.moves import QUICK_STALL, Walker, advance
from tnvm.transpiler.ir.steps import Block, Step
from tnvm.transpiler.machine.basis import MAX_WINDOW, Basis
from tnvm.transpiler.passes.base import Context
from tnvm.transpiler.windows.rewriting import LONGEST, REWRITER, SHAPE, rewrite
from tnvm.transpiler.windows.rows import Row, rows_of, steps_in
from tnvm.transpiler.windows.table import ANGLES, KIND, TABLE, WIDTH, WIRES
from tnvm.vm.numbers import COMPLEX
from tnvm.vm.pointers import Struct, ints

_TEMPERATURE = 0.3


class WindowSearch:
    """Its editors are lent for as long as `loans` is open."""

    def __init__(self, block: Block, context: Context, loans: contextlib.ExitStack) -> None:
        self._basis, self._wires = basis, wires = context.cost.basis, block.wires
        rows, radices = rows_of(basis, block), basis.radices_of(wires)
        weights = {radix: 8**k for k, radix in enumerate(sorted(set(radices)))}
        self._walkers = [_walker(basis.job_on(shape), loans) for shape in _shapes(radices)]
        self._shapes = [_shape(basis, walker, weights) for walker in self._walkers]
        for number, walker in enumerate(self._walkers):
            walker.state.key = context.key
            walker.begin(~(context.stream << 16 | number), 1 << 62, *QUICK_STALL)
        slack, sizes = 2 + len(rows) // 20, [size for w in self._walkers for size in w.job.sizes]
        table = _table(basis, radices, rows, slack, max(sizes, default=0))
        self._state = REWRITER.new(
            advance=advance[COMPLEX].address,
            set_target_from=set_target_from[COMPLEX].address,
            compare=compare[COMPLEX].address,
            table=table,
            marks=np.zeros(len(table.held["rows"]), np.int64),
            shapes=ints([shape.address for shape in self._shapes]),
            num_shapes=len(self._shapes),
            weights=ints([weights[radix] for radix in radices]),
            by_radix=np.argsort(radices, kind="stable"),
            partners=ints([_partners(basis, gate, wires) for gate in basis.entanglers]),
            allowance=context.allowance,
            negligible=context.negligible,
            best=table.held["rows"].copy(),
            best_length=len(rows),
            is_by_depth=context.cost.objective == "depth",
            slack=slack,
            key=context.key,
            stream=context.stream,
        )

    def run(self, tries: int) -> None:
        """Until it has made this many in all."""
        rewrite[COMPLEX].call(self._state.address, tries)

    def best(self) -> list[Step] | None:
        """As opaque gates, or None if nothing was better than the block."""
        state, rows = self._state, list[Row]()
        for line in state.held["best"][: state.best_length * state.has_gained].tolist():
            wires = tuple(map(int, line[WIRES : WIRES + int(line[WIDTH])]))
            rows.append(Row(int(line[KIND]), wires, line[ANGLES:]))
        return steps_in(self._basis, self._wires, rows) if rows else None


def _partners(basis: Basis, gate: Gate, wires: tuple[int, ...]) -> list[int]:
    """For each wire, a mask of those that may follow it in the gate."""

    def is_allowed(a: int, b: int) -> bool:
        return basis.hardware.joins(a, b) and (len(gate.radices) > 2 or basis.allows(gate, (a, b)))

    return [sum([(a != b and is_allowed(a, b)) << k for k, b in enumerate(wires)]) for a in wires]


def _shapes(radices: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """The radices that a window may have."""
    have = Counter(radices)
    for width in (2, 3, 4):
        for shape in itertools.combinations_with_replacement(sorted(have), width):
            if Counter(shape) <= have and math.prod(shape) <= MAX_WINDOW:
                yield shape


def _walker(job: Job, loans: contextlib.ExitStack) -> Walker:
    pieces, room = job.pieces[: job.native.stop], (2 + LONGEST, job.num_params(1 + LONGEST))
    editor = loans.enter_context(borrow_editor(job.target.for_fit(), LEAST_ERROR, pieces, *room))
    walker = Walker(job, editor)
    walker.reset(job.empty_ansatz, [])
    walker.state.temperature = _TEMPERATURE
    return walker


def _shape(basis: Basis, walker: Walker, weights: dict[int, int]) -> Struct:
    job = walker.job
    pieces = np.zeros((job.native.stop, ANGLES), np.int64)
    for line, (gate, wires) in zip(pieces[1:], job.blocks, strict=True):
        line[: WIRES + len(wires)] = basis.entanglers.index(gate), len(wires), 0, *wires
    key = sum([weights[radix] for radix in job.target.radices])
    return SHAPE.new(key=key, walk=walker.state, num_pieces=len(pieces), pieces=pieces)


def _table(
    basis: Basis, radices: tuple[int, ...], rows: list[Row], slack: int, most_angles: int
) -> Struct:
    most_angles = max(most_angles, *[len(row.x) for row in rows])
    lines = np.zeros((len(rows) + slack + 1, ANGLES + most_angles))
    for line, (kind, wires, x) in zip(lines, rows, strict=False):
        line[: WIRES + len(wires)] = kind, len(wires), sum([1 << wire for wire in wires]), *wires
        line[ANGLES : ANGLES + len(x)] = x
    return TABLE.new(
        rows=lines,
        spare=lines.copy(),
        stride=lines.shape[1],
        length=len(rows),
        num_wires=len(radices),
        spans=ints(radices) ** 2 - 1,
        arguments=ints([0, *[gate.num_params for gate in basis.entanglers]]),
        levels=np.zeros(len(radices), np.int64),
        wires=np.zeros(4, np.int64),
    )
