"""The search: it holds the budget and the best circuit so far, and decides when to stop."""

import contextlib
import functools
from collections.abc import Callable

from tnvm.fit.editing import Ansatz
from tnvm.runtime import clock
from tnvm.runtime.budget import Budget
from tnvm.runtime.pool import WorkerPool
from tnvm.runtime.progress import Progress
from tnvm.runtime.status import Status
from tnvm.synthesis.anytime import Anytime, Callback
from tnvm.synthesis.job import Job
from tnvm.synthesis.lower_bounds import lower_bound
from tnvm.synthesis.output import FinalCircuit, output_of
from tnvm.synthesis.result import Synthesis
from tnvm.synthesis.search.batches import AttemptRunner
from tnvm.synthesis.search.moves import walker_for
from tnvm.synthesis.search.schedule import attempts_after
from tnvm.synthesis.search.two_qubits import closed_forms
from tnvm.synthesis.simplify.simplify import seconds_to_simplify, simplified

_SIMPLIFYING_TRIES = 64  # the least descents for fewer local gates
_RESERVE = 0.2  # the most of a timeout that is kept back to simplify


class StructureSearch(Anytime[Synthesis]):
    def __init__(self, job: Job, budget: Budget, begun: float) -> None:
        super().__init__(budget, job.target.max_error, begun)
        self._job, self._lower_bound, self._tries, self._attempts = job, lower_bound(job), 0, 0
        self._keep(job.empty_ansatz)  # the nearest miss, until there is a fit

    def _improve(self, pool: WorkerPool, bar: Progress, callback: Callback) -> Status:
        with walker_for(self._job) as walker:
            runner = AttemptRunner(self._job, walker, pool)
            while (found := self._next_fit(runner, bar)) is not None:
                self._keep(found)
                self._note(len(found.pieces) - 1)
                status = Status.CONVERGED if self._is_minimal() else Status.STOPPED
                wants_to_stop = callback and callback(self._result(status, self._output))
                if wants_to_stop or status is Status.CONVERGED:
                    return status
        return Status.TIMED_OUT if self._tries < self._budget.tries else Status.OUT_OF_STARTS

    def _next_fit(self, runner: AttemptRunner, bar: Progress) -> Ansatz | None:
        """A better circuit, or None once the budget is spent."""
        best = self._best if self._best.is_fit else None
        for ansatz in () if best else closed_forms(self._job):
            if (ansatz := runner.walker.editor.fit(ansatz.pieces, ansatz.x)).is_fit:
                return ansatz
        if best and self._seconds_for_workers() <= 0:
            return None
        left = self._budget.tries - self._tries
        outcomes = runner.outcomes(
            attempts_after(self._job, best, self._lower_bound, self._attempts, left)
        )
        with contextlib.closing(outcomes), contextlib.suppress(TimeoutError):
            for ansatz, tries, attempts in outcomes:
                self._tries, self._attempts = self._tries + tries, self._attempts + attempts
                if ansatz.is_fit:
                    return ansatz
                if not best and ansatz.cost < self._best.cost:
                    self._keep(ansatz)
                note = "{} entanglers" if best else "no fit yet"
                bar.update(self._tries, note, len(self._best.pieces) - 1)
                if self._seconds_for_workers() <= 0:
                    break
        return None

    def _keep(self, ansatz: Ansatz) -> None:
        self._best = ansatz
        self._output = functools.cache(functools.partial(self._simplified, ansatz))

    def _simplified(self, ansatz: Ansatz, tries: int = 0) -> FinalCircuit:
        operations = simplified(self._job, ansatz, tries, self._has_time)
        return output_of(self._job.target, operations)

    def _has_time(self) -> bool:
        return clock.now() < self._deadline

    def _is_minimal(self) -> bool:
        job, pieces = self._job, self._best.pieces
        is_shallowest = (job.depth(pieces) - 1) * job.width < max(self._lower_bound, 1)
        return len(pieces) - 1 <= self._lower_bound and (is_shallowest or not job.is_by_depth)

    def _seconds_for_workers(self) -> float:
        kept = min(seconds_to_simplify(self._job, self._best), _RESERVE * self._budget.timeout)
        return self._deadline - kept - clock.now()

    def _final(self, status: Status) -> Synthesis:
        tries = _SIMPLIFYING_TRIES + self._tries // 16
        output = self._output() if status is Status.STOPPED else self._simplified(self._best, tries)
        return self._result(status, output)._finished()

    def _result(
        self, status: Status, output: FinalCircuit | Callable[[], FinalCircuit]
    ) -> Synthesis:
        return self._synthesis(len(self._best.pieces) - 1, status, self._tries, output)
