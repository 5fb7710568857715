"""`synthesize`: from a unitary or a state to the shortest circuit."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import Any, Literal

import numpy as np

from tnvm.circuit.coupling import Coupling
from tnvm.circuit.gates.gate import Gate
from tnvm.fit.freedom import FREEDOMS
from tnvm.fit.targets import TargetLike
from tnvm.runtime import clock
from tnvm.runtime.budget import as_budget, as_key, is_by_depth
from tnvm.support.checks import Integers, as_choice
from tnvm.synthesis.gateset import as_gateset
from tnvm.synthesis.job import Job, as_synthesis_target
from tnvm.synthesis.reachability import check_reachable
from tnvm.synthesis.result import Synthesis
from tnvm.synthesis.search.driver import StructureSearch
from tnvm.synthesis.search.schedule import short_attempts
from tnvm.synthesis.simplify.words import words_of
from tnvm.vm.blas import one_blas_thread


def synthesize(
    target: TargetLike,
    radices: Integers | None = None,
    *,
    gateset: Iterable[Gate | str] | None = None,
    coupling: Coupling = "all",
    up_to: Literal["phase", "diagonal", "permutation"] = "phase",
    max_error: float | None = None,
    objective: Literal["count", "depth"] = "count",
    seed: int | np.random.Generator | None = None,
    tries: int | None = None,
    timeout: float | None = None,
    threads: int = 1,
    executor: Executor | None = None,
    progress: bool | None = None,
    callback: Callable[[Synthesis], Any] | None = None,
) -> Synthesis:
    """Search for the circuit with the fewest entanglers that makes a target.

    It finds a right circuit early, and improves it until the budget ends or it is proven minimal.
    If none is found, the result is the nearest miss, with `success` false. On Ctrl-C, the
    `KeyboardInterrupt` carries the best so far as `.result`.

    Args:
        target: a unitary, a state to make from |0...0>, a `StateMap`, a `Gate` or a `Circuit`.
        radices: by default the target's own. A power of two means qubits, and else one qudit.
        gateset: gates, or names as Qiskit spells them. The result holds these alone. The local
            ones must be able to make any unitary. By default a general local gate, and CX or CSUM.
        coupling: as for `templates.blocks`. Directions bind only in a directed graph.
        up_to: as for `instantiate`. See `Synthesis.correction`.
        max_error: the spectral norm that the difference may have. By default 1e-8. A rounded target
            stands for its nearest unitary or state, and gets what its decimals or float32 allow,
            and at least three times its distance from that.
        objective: the "count" of entanglers, or their "depth". The other breaks ties.
        seed: with no `timeout`, it fixes the result, whatever `threads` and `executor` are.
        tries: the budget in descents. With no `timeout` either, from 200 to 4,096 by size, and more
            on three qubits for an entangler that is unlike CX.
        timeout: the budget in seconds.
        executor: a `concurrent.futures` executor or a Dask `Client`, for long searches.
        progress: a bar; by default on long searches at a terminal.
        callback: gets each better result that is within `max_error`. A true value stops the search.

    >>> import tnvm
    >>> tnvm.synthesize(tnvm.gates.CCX, seed=0).entanglers
    6
    """
    begun = clock.now()
    budget = as_budget(tries, timeout, threads, executor, progress, callback)
    by_depth = is_by_depth(objective)
    with one_blas_thread():
        freedom = as_choice(up_to, "up_to", FREEDOMS)
        checked = as_synthesis_target(target, radices, freedom, max_error)
        gates = as_gateset(gateset, coupling, checked.radices)
        for radix, local in gates.local.items():
            words_of(local, radix)
        job = Job(checked, gates, by_depth, as_key(seed))
        check_reachable(job)
        budget = budget.with_default(_default_tries(job))
        return StructureSearch(job, budget, begun).run(callback)


def _default_tries(job: Job) -> int:
    """The default budget in descents. It grows with the target, until each descent is too slow.

    Rigid entanglers get more, which go to short circuits, whose descents are quick.
    """
    outputs, short = job.target.outputs, short_attempts(job, 0, job.longest, job.longest)
    tries = max(min(len(outputs) ** 3, 3_000_000 // outputs.size, 4096), 200)
    return tries + sum([attempt.tries for attempt in short])
