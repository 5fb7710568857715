"""A stage of a state's plan as instructions. A run of diagonal gates is one pass over the tile."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tnvm.bytecode.ops import Apply, intern
from tnvm.bytecode.program import Ref
from tnvm.bytecode.sites import Site
from tnvm.compiler.builder import Builder
from tnvm.compiler.chains import apply_steps
from tnvm.compiler.fusion import ChainStep, cost_per_element, is_diagonal
from tnvm.compiler.staging import Stage
from tnvm.expr.tensor import Constant
from tnvm.support.recent import remembered

_FUSED_COST = 2.5  # of the one pass, in the model of `fusion`


def apply_stage(builder: Builder, stage: Stage, radices: tuple[int, ...], tile: Ref) -> Ref:
    """Emit a stage. A diagonal run is multiplied out on the active wires, then scales the rows."""
    shape, axes = stage.layout(radices)
    rows, columns = math.prod(shape[:-1]), shape[-1]
    for others, run in [(stage.items, [])] if builder.is_taping else _runs(stage.items):
        apart = sum([cost_per_element(step, radices) for step in run])
        is_fused = apart * (1 - 2 / columns) > _FUSED_COST
        tile = apply_steps(
            builder, others if is_fused else others + run, radices, tile, shape, axes
        )
        if is_fused:
            diagonal = builder.copy(builder.tensor(_ones(rows)), rows)
            apply_steps(builder, run, radices, diagonal, shape[:-1], axes)
            scaling = intern(Apply, intern(Site, (columns,), (), None), None)
            builder.emit(scaling, tile, diagonal, tile, loops=((rows, columns, 1, columns),))
    return tile


def _runs(steps: Sequence[ChainStep]) -> Iterator[tuple[list[ChainStep], list[ChainStep]]]:
    """Reorder the steps into pairs of (other steps, diagonal steps) with the same product."""
    before, run, after = list[ChainStep](), list[ChainStep](), list[ChainStep]()
    held, blocked = set[int](), set[int]()  # the wires of the last two
    for step in steps:
        if is_diagonal(step):
            if not blocked.isdisjoint(step.wires):
                yield before, run
                before, run, after, held, blocked = after, [], [], set(), set()
            run.append(step)
            held.update(step.wires)
        elif held.isdisjoint(step.wires) and blocked.isdisjoint(step.wires):
            before.append(step)
        else:
            after.append(step)
            blocked.update(step.wires)
    yield before, run
    yield after, []


@remembered
def _ones(count: int) -> Constant:
    return Constant(np.ones(count))
