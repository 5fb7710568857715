"""Where a rewrite is accepted: it must be no worse, within the hardware's gates, and right."""

import math
from collections.abc import Iterable

from tnvm.errors import OutOfReachError
from tnvm.synthesis.job import DEFAULT_ERROR
from tnvm.transpiler.cost import Cost
from tnvm.transpiler.ir.steps import Block, Step
from tnvm.transpiler.passes.base import Context, Rewriter
from tnvm.transpiler.passes.finish import emitter_for
from tnvm.transpiler.validate.compare import Rewrite, validated


def accepted_rewrites(
    rewrite: Rewriter, blocks: list[Block], context: Context
) -> list[Rewrite | None]:
    """Run a pass, and keep what passes the checks. The caller must still afford their errors."""
    cost, pairs = context.cost, dict[int, tuple[Block, list[Step]]]()
    for row, (block, steps) in enumerate(zip(blocks, rewrite(blocks, context), strict=True)):
        if steps is None or not all(map(cost.basis.runs, steps)):
            continue
        if is_no_worse(steps, block.steps, block.wires, cost):
            pairs[row] = block, steps
    measured = zip(pairs, validated([*pairs.values()], cost.basis.radices), strict=True)
    found = {row: rewrite for row, rewrite in measured if is_right(rewrite, context)}
    return [*map(found.get, range(len(blocks)))]


def is_right(rewrite: Rewrite, context: Context) -> bool:
    """Whether the validator found it as near to its block as the pass was allowed to go."""
    return rewrite.error <= context.allowance + DEFAULT_ERROR


def is_no_worse(new: list[Step], old: list[Step], wires: Iterable[int], cost: Cost) -> bool:
    """By the objective, and then by entanglers and non-Clifford rotations."""
    return cost.score(new)[:3] <= cost.score(old)[:3] and is_writable(new, old, wires, cost)


def is_writable(new: list[Step], old: list[Step], wires: Iterable[int], cost: Cost) -> bool:
    """In gates such as Clifford+T, which cannot make everything, T gates may not grow either."""
    if cost.basis.can_write_anything(wires):
        return True
    return (count := _non_clifford(new, cost)) < math.inf and count <= _non_clifford(old, cost)


def _non_clifford(steps: list[Step], cost: Cost) -> float:
    try:
        return cost.score(emitter_for(steps, cost, tries_both=True).steps).non_clifford
    except OutOfReachError:
        return math.inf
