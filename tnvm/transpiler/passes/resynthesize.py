"""Numerical resynthesis: fit windows of a block with fewer entanglers, as BQSKit and GUOQ do."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator

from tnvm.runtime import clock
from tnvm.synthesis.job import Job
from tnvm.synthesis.search.batches import AttemptBatch
from tnvm.synthesis.search.schedule import layered_template
from tnvm.synthesis.search.strategies import Attempt, fit_template
from tnvm.synthesis.simplify.simplify import simplified
from tnvm.transpiler.ir.angles import Symbols
from tnvm.transpiler.ir.conversion import opaque_of
from tnvm.transpiler.ir.matrices import product
from tnvm.transpiler.ir.steps import Block, Opaque, Step, count_entanglers, is_numeric, moved
from tnvm.transpiler.machine.basis import MAX_WINDOW, Basis
from tnvm.transpiler.passes.base import (
    QUBIT_TRY,
    BlockRewriter,
    Context,
    Pass,
    SearchPass,
    blockwise,
)
from tnvm.transpiler.passes.translate import Translator
from tnvm.transpiler.scheduling.partition import partition
from tnvm.transpiler.validate.compare import MAX_DENSE
from tnvm.transpiler.windows.rows import ansatz_of, rows_in, rows_of, steps_in
from tnvm.transpiler.windows.search import WindowSearch

_WIDEST, _LONGEST = 6, 128  # wires and entanglers of a block, which the validator multiplies out
_SIMPLIFIED = 3, 6  # the same for what is simplified at once
_MOST_LEVELS = 3  # beyond this, simplifying would take longer than the search
_NEGLIGIBLE = 1e-11  # what an angle from a fit may be off by


def fit_windows(block: Block, context: Context) -> list[Step] | None:
    """Fits leave arbitrary angles, so a block that has gained nothing stays as it was."""
    begun, cost = clock.now(), context.cost
    with contextlib.ExitStack() as loans:
        search = WindowSearch(block, context, loans)
        context.spend(lambda done, _: search.run(done), begun)
        steps = search.best()
    if steps is None:
        return None
    if cost.basis.has_cx and count_entanglers(steps) == count_entanglers(block.steps):
        return None
    needs_simple_angles = cost.basis.has_cx or not cost.basis.is_universal(block.wires)
    return _in_ir(_with_simple_angles(steps, context) if needs_simple_angles else steps, context)


def refit(block: Block, context: Context) -> list[Step] | None:
    """A narrow block as a regular pattern that has enough parameters for any unitary."""
    basis, is_by_depth = context.cost.basis, context.cost.objective == "depth"
    job = basis.job(block.wires, product(block, basis.radices), context.key, is_by_depth)
    for size in _sizes(job, block):
        template = layered_template(job, size, size)
        attempt = Attempt(fit_template, size, size, 2, template, number=context.stream)
        context.on_halt = (batch := AttemptBatch(job, [attempt])).halt
        if context.has_time() and (ansatz := batch().ansatz).is_fit:
            return _in_ir(steps_in(basis, block.wires, rows_in(basis, job, ansatz)), context)
    return None


def simplify_angles(block: Block, context: Context) -> list[Step] | None:
    """Fewer local gates and simple angles, for a block that came from fits."""
    if not context.has_time() or not count_entanglers(block.steps):
        return None
    steps = steps_in(context.cost.basis, block.wires, rows_of(context.cost.basis, block))
    return _in_ir(_with_simple_angles(steps, context, tries=48), context)


def fitting_passes(basis: Basis, widest_refit: int) -> Iterator[SearchPass]:
    if basis.entanglers:
        share = 0.5 if basis.has_cx else 1.0
        yield SearchPass(fitting_rule(basis, fit_windows), _LONGEST, share, microseconds(basis))

    def is_too_long(block: Block) -> bool:
        radices = basis.radices_of(block.wires)
        if math.prod(radices) > MAX_WINDOW or count_entanglers(block.steps) < 8:
            return False
        return basis.is_universal(block.wires) and bool(_sizes(basis.job_on(radices), block))

    for width in range(3, widest_refit + 1):
        rule = fitting_rule(basis, refit)._replace(width=width)
        yield SearchPass(rule, 2000, 0.1, suits=is_too_long, can_pace=False)


def fitting_rule(basis: Basis, rewrite: BlockRewriter) -> Pass:
    def takes(step: Step) -> bool:
        is_known = type(step) is not Opaque or len(step.wires) == 1 or step.gate in basis.entanglers
        return is_known and is_numeric(step)

    width = min(int(math.log(MAX_DENSE, _radix(basis))), _WIDEST)
    return Pass(blockwise(rewrite), takes, max(width, 2))


def microseconds(basis: Basis) -> float:
    """About what a descent takes on the largest windows."""
    if (radix := _radix(basis)) == 2:
        return QUBIT_TRY
    size, params = min(math.prod(sorted(basis.radices)[-3:]), MAX_WINDOW) ** 2, 8 * (radix**2 - 1)
    return params * size * (0.008 + 6e-5 * params)


def _radix(basis: Basis) -> int:
    return max([radix for gate in basis.entanglers for radix in gate.radices], default=2)


def _sizes(job: Job, block: Block) -> list[int]:
    """Counts to try. With just enough parameters, a long fit is slow and often fails."""
    least, most = job.counting_bound, min(count_entanglers(block.steps) - 1, job.longest)
    sizes = {least + least // 64, least + 1 + least // 32, least + 2 + least // 8}
    return sorted(size for size in sizes if least and size <= most)


def _with_simple_angles(steps: list[Step], context: Context, tries: int = 0) -> list[Step]:
    """As in synthesis, a few entanglers at a time. The last local gates of each go to the next."""
    basis, done, pending = context.cost.basis, list[Step](), dict[int, list[Step]]()
    for part in partition(steps, lambda _: True, _SIMPLIFIED[0], itertools.repeat(_SIMPLIFIED[1])):
        held = [step for wire in part.wires for step in pending.pop(wire, [])]
        held += part.steps if isinstance(part, Block) else [part]
        is_small = isinstance(part, Block) and max(basis.radices_of(part.wires)) <= _MOST_LEVELS
        if is_small and count_entanglers(held) and context.has_time():
            block = Block(part.wires, held)
            job = basis.job(block.wires, product(block, basis.radices), context.key)
            ansatz = ansatz_of(basis, job, rows_of(basis, block))
            found = simplified(job, ansatz, tries, context.has_time)
            held = moved([opaque_of(operation, Symbols()) for operation in found], block.wires)
        for step in held:
            if len(step.wires) == 1:
                pending.setdefault(step.wires[0], []).append(step)
            else:
                done += [*[local for wire in step.wires for local in pending.pop(wire, [])], step]
    return [*done, *itertools.chain(*pending.values())]


def _in_ir(steps: Iterable[Step], context: Context) -> list[Step]:
    tolerance = min(context.negligible / 8, _NEGLIGIBLE)
    return Translator(context.cost.basis, tolerance).joined([*steps])
