"""Whether there is provably nothing to gain, so that an optimisation can end at once."""

import itertools
import math

from tnvm.synthesis.lower_bounds import lower_bound
from tnvm.transpiler.cost import Cost
from tnvm.transpiler.ir.matrices import product
from tnvm.transpiler.ir.steps import Block, Opaque, Pinned, Step, count_entanglers, is_entangler
from tnvm.transpiler.machine.basis import MAX_WINDOW
from tnvm.transpiler.scheduling.partition import partition

_LONGEST, _MOST = 4, 64  # entanglers: no lower bound is higher in a block; and in all


def is_minimal(steps: list[Step], cost: Cost, max_error: float) -> bool:
    """Each block between the pinned steps must be, with those as late or as early as can be."""
    entanglers = [*itertools.islice(filter(is_entangler, steps), _MOST + 1)]
    if len(entanglers) > _MOST or any(_is_unknown(step, cost) for step in entanglers):
        return False
    return not entanglers or all(
        _meets_its_bound(part, cost, max_error)
        for is_backwards in (False, True)
        for part in partition(steps, lambda s: type(s) is not Pinned, 2 * _MOST, None, is_backwards)
        if isinstance(part, Block) and count_entanglers(part.steps)
    )


def _is_unknown(step: Step, cost: Cost) -> bool:
    """Whether it is a gate that the lower bounds do not allow for."""
    if type(step) is Pinned:
        return not step.instruction.when
    return type(step) is Opaque and step.gate not in cost.basis.entanglers


def _meets_its_bound(block: Block, cost: Cost, max_error: float) -> bool:
    """With free parameters, the bound at any one point holds for the whole."""
    basis, count = cost.basis, count_entanglers(block.steps)
    # On more wires than these, the same count may have less depth or less error.
    widest = {"depth": 3, "error": 2}.get(cost.objective, math.inf)
    is_wide = math.prod(basis.radices_of(block.wires)) > MAX_WINDOW
    if count > _LONGEST or is_wide or len(block.wires) > widest:
        return False
    job = basis.job(block.wires, product(block, basis.radices), 0, max_error=max_error)
    return bool(job.blocks) and lower_bound(job) >= count
