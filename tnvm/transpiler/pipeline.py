"""The pipeline of `optimize`, and the passes that it runs."""

from collections.abc import Iterator

from tnvm.circuit.circuit import Circuit
from tnvm.runtime import clock
from tnvm.runtime.budget import Budget
from tnvm.synthesis.anytime import Callback
from tnvm.synthesis.result import Synthesis
from tnvm.transpiler.cost import Cost
from tnvm.transpiler.machine.basis import Basis
from tnvm.transpiler.passes.anneal import ANNEAL
from tnvm.transpiler.passes.approximate import REMOVE_SMALL_ENTANGLERS
from tnvm.transpiler.passes.base import Pass, Passes, SearchPass
from tnvm.transpiler.passes.cancel import CANCEL_ENTANGLERS
from tnvm.transpiler.passes.consolidate import (
    COLLECT_ROTATIONS,
    CONSOLIDATE_ONE_QUBIT,
    CONSOLIDATE_TWO_QUBITS,
    EXPAND_ROTATIONS,
)
from tnvm.transpiler.passes.merge_rotations import MERGE_ROTATIONS
from tnvm.transpiler.passes.rebuild import REBUILD
from tnvm.transpiler.passes.resynthesize import fitting_passes
from tnvm.transpiler.scheduling.scheduler import Scheduler
from tnvm.transpiler.search import Optimization
from tnvm.transpiler.source import Source


def run_pipeline(
    circuit: Circuit, cost: Cost, max_error: float, key: int, budget: Budget, callback: Callback
) -> Synthesis:
    begun = clock.now()
    source = Source(circuit, cost, max_error)  # as steps
    program = source.translated(budget.timeout)  # with only the hardware's entanglers
    scheduler = Scheduler(program, PASSES, cost, max_error, key)
    optimization = Optimization(source, scheduler, budget, begun)
    with optimization.keeping_the_result():
        scheduler.run_cheap_passes()
    return optimization.run(callback)  # runs the search passes, and emits the best program


def cheap_passes(basis: Basis) -> Iterator[Pass]:
    """Each takes linear time, and runs once over the whole circuit, before the search."""
    yield MERGE_ROTATIONS
    if basis.has_rzz and basis.hardware.errors:
        yield EXPAND_ROTATIONS
    yield CANCEL_ENTANGLERS
    yield CONSOLIDATE_ONE_QUBIT
    yield CONSOLIDATE_TWO_QUBITS
    if basis.has_rzz:
        yield COLLECT_ROTATIONS
        yield MERGE_ROTATIONS
    yield REMOVE_SMALL_ENTANGLERS


def search_passes(basis: Basis, number: int, has_stalled: bool) -> Iterator[SearchPass]:
    """Those of one round. A refit gives up all structure, so it waits until the others stall."""
    if number in (0, 4):  # it starts afresh, so it gains little from being repeated
        yield REBUILD
    yield ANNEAL
    yield from fitting_passes(basis, widest_refit=(5 if number > 3 else 4) if has_stalled else 0)


def racing_passes(basis: Basis, number: int, has_stalled: bool) -> Iterator[SearchPass]:
    """For `transpile`. The first rounds rank many candidates, and fits take long to set up."""
    yield ANNEAL
    if number >= 2 or not basis.has_cx:
        yield from fitting_passes(basis, widest_refit=4 * has_stalled)


PASSES, RACING_PASSES = Passes(cheap_passes, search_passes), Passes(cheap_passes, racing_passes)
