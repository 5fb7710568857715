"""Set up the rewriting of a stretch's windows: its table, and a walker for each shape of window."""

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from tnvm.fit.editing import aim_at, compare, lent_editor
from tnvm.synthesis.job import LEAST_ERROR
from tnvm.synthesis.optimizer.errands import Task
from tnvm.synthesis.optimizer.plan import MAX_WINDOW, Plan
from tnvm.synthesis.optimizer.rewriting import LONGEST, REWRITER, SHAPE, rewrite
from tnvm.synthesis.optimizer.rows import Row, rows_of, steps_in
from tnvm.synthesis.optimizer.steps import Body
from tnvm.synthesis.optimizer.table import ANGLES, KIND, TABLE, WIDTH, WIRES
from tnvm.synthesis.search.moves import HASTY, Walker, advance
from tnvm.vm.numbers import COMPLEX
from tnvm.vm.pointers import Struct, ints

_TEMPERATURE = 0.3


class Windows:
    """Its editors are lent for as long as `loans` is open."""

    def __init__(self, task: Task, loans: contextlib.ExitStack) -> None:
        self._plan = plan = task.plan
        (rows, self._charges), wires = rows_of(plan, task.steps), range(len(plan.radices))
        weights = {radix: 8**k for k, radix in enumerate(sorted(set(plan.radices)))}
        self._walkers = [_walker(plan, radices, loans) for radices in _shapes(plan)]
        self._shapes = [_shape(plan, walker, weights) for walker in self._walkers]
        for number, walker in enumerate(self._walkers):
            walker.begin(~(task.stream << 16 | number), 1 << 62, *HASTY)
        slack, sizes = 2 + len(rows) // 20, [size for w in self._walkers for size in w.job.sizes]
        table = _table(plan, rows, slack, max(sizes, default=0))
        self._state = REWRITER.new(
            advance=advance[COMPLEX].address,
            aim_at=aim_at[COMPLEX].address,
            compare=compare[COMPLEX].address,
            table=table,
            marks=np.zeros(len(table.held["rows"]), np.int64),
            shapes=ints([shape.address for shape in self._shapes]),
            num_shapes=len(self._shapes),
            weights=ints([weights[radix] for radix in plan.radices]),
            by_radix=np.argsort(plan.radices, kind="stable"),
            reach=ints([sum([plan.allows((a, b)) << b for b in wires]) for a in wires]),
            allowance=task.allowance,
            exact=task.exact,
            best=table.held["rows"].copy(),
            best_length=len(rows),
            is_by_depth=plan.is_by_depth,
            slack=slack,
            key=plan.key,
            stream=task.stream,
        )

    def run(self, tries: int) -> None:
        """Until it has made this many in all."""
        rewrite[COMPLEX].call(self._state.address, tries)

    def best(self) -> Body:
        state, rows = self._state, list[Row]()
        for line in state.held["best"][: state.best_length].tolist():
            wires = tuple(map(int, line[WIRES : WIRES + int(line[WIDTH])]))
            rows.append(Row(int(line[KIND]), wires, line[ANGLES:]))
        return self._charges.via(
            Body(steps_in(self._plan, rows), state.best_phase, state.best_error)
        )


def _shapes(plan: Plan) -> Iterator[tuple[int, ...]]:
    """The radices that a window may have."""
    have = Counter(plan.radices)
    for width in (2, 3, 4):
        for radices in itertools.combinations_with_replacement(sorted(have), width):
            if Counter(radices) <= have and math.prod(radices) <= MAX_WINDOW:
                yield radices


def _walker(plan: Plan, radices: tuple[int, ...], loans: contextlib.ExitStack) -> Walker:
    job = plan.job_on(radices)
    pieces, room = job.pieces[: job.real.stop], (2 + LONGEST, job.num_params(1 + LONGEST))
    editor = loans.enter_context(lent_editor(job.aim.target(), LEAST_ERROR, pieces, *room))
    walker = Walker(job, editor)
    walker.stand(job.opening, [])
    walker.state.temperature = _TEMPERATURE
    return walker


def _shape(plan: Plan, walker: Walker, weights: dict[int, int]) -> Struct:
    job = walker.job
    pieces = np.zeros((job.real.stop, ANGLES), np.int64)
    for line, (gate, wires) in zip(pieces[1:], job.blocks, strict=True):
        line[: WIRES + len(wires)] = plan.kinds[gate], len(wires), 0, *wires
    key = sum([weights[radix] for radix in job.aim.radices])
    return SHAPE.new(key=key, walk=walker.state, num_pieces=len(pieces), pieces=pieces)


def _table(plan: Plan, rows: list[Row], slack: int, most_angles: int) -> Struct:
    lines = np.zeros(
        (len(rows) + slack + 1, ANGLES + max(most_angles, *[len(x) for *_, x in rows]))
    )
    for line, (kind, wires, x) in zip(lines, rows, strict=False):
        line[: WIRES + len(wires)] = kind, len(wires), sum([1 << wire for wire in wires]), *wires
        line[ANGLES : ANGLES + len(x)] = x
    return TABLE.new(
        rows=lines,
        spare=lines.copy(),
        stride=lines.shape[1],
        length=len(rows),
        num_wires=len(plan.radices),
        spans=ints(plan.radices) ** 2 - 1,
        arguments=ints([0, *[gate.num_params for gate in plan.entanglers]]),
        levels=np.zeros(len(plan.radices), np.int64),
        wires=np.zeros(4, np.int64),
    )
