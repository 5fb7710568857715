"""An entangler that has no closed form in the hardware's gates is translated by synthesis."""

import numpy as np

from tnvm.circuit.coupling import Edge
from tnvm.errors import OutOfReachError
from tnvm.runtime import clock
from tnvm.runtime.budget import Budget
from tnvm.runtime.status import Status
from tnvm.support.checks import Array
from tnvm.support.recent import recent
from tnvm.synthesis.job import MAX_PARAMS, Job
from tnvm.synthesis.reachability import check_reachable
from tnvm.synthesis.search.driver import StructureSearch
from tnvm.transpiler.ir.angles import Symbols
from tnvm.transpiler.ir.conversion import opaque_of
from tnvm.transpiler.ir.steps import Step, moved
from tnvm.transpiler.machine.basis import Basis

_TRIES = (40, 400, 4000)


def synthesized(basis: Basis, wires: Edge, matrix: Array, deadline: float) -> list[Step]:
    """General local gates and the hardware's entanglers, all opaque."""
    if len(matrix) ** 2 > 4 * MAX_PARAMS:
        radices = basis.radices_of(wires)
        raise OutOfReachError(f"wires of radices {radices} are too large; add it to the gate set")
    job = basis.job(wires, matrix := np.ascontiguousarray(matrix, complex), key=0)
    # With its deadline in the key, a circuit that was found in haste serves no later call.
    key = "synthesized", job.target.radices, job.blocks, deadline, matrix.tobytes()
    return moved(recent.fetch(key, lambda: _searched(job, deadline)), wires)


def _searched(job: Job, deadline: float) -> list[Step]:
    try:
        check_reachable(job)
    except OutOfReachError:
        example = "cx" if job.target.radices == (2, 2) else "csum"
        raise OutOfReachError(
            f"the gate set has no entangler for two wires of radices {job.target.radices} that the "
            f"coupling allows; pass one with {example}"
        ) from None
    for tries in _TRIES:
        begun = clock.now()
        found = StructureSearch(job, Budget(tries, max(deadline - begun, 0)), begun).run(None)
        if found.success:
            return [opaque_of(operation, Symbols()) for operation in found.circuit]
        if found.status is Status.TIMED_OUT:
            raise OutOfReachError(
                "the timeout ended its synthesis; give a longer one, or add it to the gate set"
            )
    raise OutOfReachError(
        "no circuit was found for it; add it, or a stronger gate, to the gate set"
    )
