"""The search of `optimize` as it runs: its budget, its progress, and a result at any time."""

import contextlib
import functools
import math
from collections.abc import Generator

from tnvm.circuit.gates.library import library_gate
from tnvm.errors import OutOfReachError
from tnvm.runtime import clock
from tnvm.runtime.budget import Budget
from tnvm.runtime.pool import WorkerPool
from tnvm.runtime.progress import Progress
from tnvm.runtime.status import Status
from tnvm.synthesis.anytime import Anytime, Callback
from tnvm.synthesis.output import FinalCircuit
from tnvm.synthesis.result import Synthesis
from tnvm.transpiler.cost import Cost
from tnvm.transpiler.ir.steps import Program
from tnvm.transpiler.machine.basis import Basis
from tnvm.transpiler.machine.hardware import with_entangler
from tnvm.transpiler.passes.base import QUBIT_TRY
from tnvm.transpiler.passes.finish import emitted
from tnvm.transpiler.passes.resynthesize import fitting_rule, microseconds, simplify_angles
from tnvm.transpiler.scheduling.scheduler import Scheduler
from tnvm.transpiler.source import Source, translated

GRACE = 0.1  # seconds for a worker to hand in its work
_MOST_SIMPLIFIED = 1000  # entanglers
_SIMPLIFYING = 0.15  # the share of a timeout that is kept for that


def default_tries(entanglers: int, basis: Basis) -> int:
    """A few seconds' worth for a hundred entanglers."""
    tries = 24 * entanglers + min(1000 + 30 * entanglers**2, 60_000)
    return math.ceil(tries * QUBIT_TRY / microseconds(basis))


class Optimization(Anytime[Synthesis]):
    def __init__(self, source: Source, scheduler: Scheduler, budget: Budget, begun: float) -> None:
        super().__init__(budget, scheduler.max_error, begun)
        self._source, self._scheduler, self._cost = source, scheduler, scheduler.cost
        self._start, self._kept_back = scheduler.best, 0.0
        self._note(scheduler.score.entanglers)

    def run(self, callback: Callback) -> Synthesis:
        """The timeout counts from here."""
        scheduler, basis = self._scheduler, self._cost.basis
        self._start = scheduler.best
        if not basis.can_write_anything(scheduler.wires):
            self._source.best_output([self._start])  # a refusal must not wait for the search
        self._budget = self._budget.with_default(default_tries(scheduler.score.entanglers, basis))
        self._deadline = clock.now() + self._budget.timeout
        if self._needs_simplifying() and self._budget.timeout < math.inf:
            self._kept_back = _SIMPLIFYING * self._budget.timeout
        return super().run(callback)

    def _improve(self, pool: WorkerPool, bar: Progress, callback: Callback) -> Status:
        scheduler = self._scheduler
        with contextlib.closing(self._improvements(pool)) as improvements:
            for is_better in improvements:
                counts = self._history[0][1], scheduler.score.entanglers
                bar.update(scheduler.tries, "{:,} -> {:,} entanglers", *counts)
                if is_better:
                    self._note(scheduler.score.entanglers)
                    if callback and callback(self._result(Status.STOPPED)):
                        return Status.STOPPED
        if scheduler.is_minimal:
            return Status.CONVERGED
        is_late = scheduler.tries < self._budget.tries and scheduler.is_out_of_time
        return Status.TIMED_OUT if is_late else Status.OUT_OF_STARTS

    def _improvements(self, pool: WorkerPool) -> Generator[bool, None, None]:
        """After each batch of work, whether the best program is new."""
        scheduler, basis = self._scheduler, self._cost.basis
        yield scheduler.score.entanglers < self._history[0][1]  # by the cheap passes
        lacks_cx = {gate.radices for gate in basis.entanglers} == {(2, 2)} and not basis.has_cx
        if lacks_cx and self._seconds_left() > 0 and not scheduler.is_minimal:
            with contextlib.suppress(OutOfReachError):
                yield from self._search_with_cz(pool)
        yield from scheduler.search(self._budget, self._seconds_left, pool)

    def _search_with_cz(self, pool: WorkerPool) -> Generator[bool, None, None]:
        """The annealer needs a gate like CX, so half of the budget goes to the circuit in CZ."""
        scheduler, max_error = self._scheduler, self._max_error / 2
        basis = Basis(with_entangler(self._cost.basis.hardware, library_gate("CZ")))
        cost = Cost(basis, "depth" if self._cost.objective == "depth" else "count")
        in_cz = scheduler.like(translated(self._source.program, cost, max_error), cost, max_error)
        if in_cz.score.entanglers > self._history[0][1]:
            return
        in_cz.run_cheap_passes()
        kept = self._seconds_left() / 2 if self._budget.timeout < math.inf else 0
        budget = self._budget._replace(tries=self._budget.tries / 2)
        search = in_cz.search(budget, lambda: self._seconds_left() - kept, pool)
        try:
            with contextlib.closing(search):
                for _ in search:
                    scheduler.tries = in_cz.tries
                    yield False
        finally:  # Ctrl-C keeps it too
            program = emitted(in_cz.best, self._source.circuit, cost)
            back = scheduler.like(translated(program, self._cost, self._max_error))
            back.run_cheap_passes()
            is_better = scheduler.offer(back.best)
        yield is_better

    def _needs_simplifying(self) -> bool:
        """Without a gate like CX, the windows leave their angles as they were fitted."""
        return not self._cost.basis.has_cx and self._scheduler.score.entanglers <= _MOST_SIMPLIFIED

    def _seconds_left(self) -> float:
        return self._deadline - self._kept_back - clock.now()

    def _seconds_for_workers(self) -> float:
        return self._seconds_left() + GRACE

    def _note(self, entanglers: int) -> None:
        if not self._history or entanglers != self._history[-1][1]:
            super()._note(entanglers)

    def _result(self, status: Status) -> Synthesis:
        scheduler = self._scheduler
        output = functools.cache(functools.partial(self._output, scheduler.best))
        return self._synthesis(scheduler.score.entanglers, status, scheduler.tries, output)

    def _final(self, status: Status) -> Synthesis:
        if self._needs_simplifying() and self._scheduler.best is not self._start:
            self._scheduler.apply(fitting_rule(self._cost.basis, simplify_angles), self._deadline)
        self._note(self._scheduler.score.entanglers)
        return self._result(status)._finished()

    def _output(self, best: Program) -> FinalCircuit:
        """The start of the search competes if it ties, or if `best` may pass `max_error`."""
        if best is self._start:
            return self._source.best_output([best])
        start, end = (self._cost.score(program.steps).objective for program in (self._start, best))
        competes = start == end or best.error > self._max_error / 2
        return self._source.best_output([self._start, best] if competes else [best])
