"""Drive the restarts of a long fit: on this thread in short slices, or on worker threads."""

import cmath
import functools
import math
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.fit.misses import Miss
from tnvm.fit.mixed import likeliest_overlap
from tnvm.fit.multistart import restarts
from tnvm.fit.multistart.packs import PACKED
from tnvm.fit.multistart.refinement import NeedsWorkerThread, Refiner
from tnvm.fit.multistart.restarts import FIRST_PACKED, LONGEST_FLOPS, SLICE_FLOPS
from tnvm.fit.multistart.threads import RefinerThreads
from tnvm.fit.options import Options
from tnvm.fit.result import Result, descents_in, require_defined, result_of
from tnvm.fit.solvers.choice import Goal, fallback_workspace
from tnvm.fit.solvers.workspace import Workspace
from tnvm.runtime import clock
from tnvm.runtime.progress import Progress
from tnvm.runtime.status import Status
from tnvm.support.checks import Array
from tnvm.vm.pointers import Struct

_POLISH_GAIN = 1e-7  # the best start is not given up until its steps gain less than this
_MANY_STARTS, _LAST_STARTS = 128, 8  # of that many, "auto" leaves the last to another method


class Multistart:
    """A fit that its first compiled call has not finished, in a workspace that is loaded."""

    _bar: Progress | None = None
    _refiner: Refiner | None = None
    _late_method = ""

    def __init__(
        self, goal: Goal, template: Circuit, options: Options, workspace: Workspace, shared: Struct
    ) -> None:
        self.goal, self.template, self.options, self.workspace = goal, template, options, workspace
        self.shared, self.deadline = shared, options.deadline
        self.count = goal.target.graph.num_params
        self.best = shared.held["best"][: self.count]
        self.starts = self.main_starts = options.starts if self.count else 1
        if self.starts >= _MANY_STARTS and goal.method == "auto":
            self.main_starts -= _LAST_STARTS
        self.history, self.iterations = list[Array](), 0

    def run(self, log: Array) -> Result:
        """Go on from the starts in the log, to the end."""
        try:
            status = self._run_here(log) or self._run_on_threads()
        except KeyboardInterrupt as interrupt:
            if self.shared.best_cost < math.inf:
                interrupt.result = self.result(Status.STOPPED)  # type: ignore[attr-defined]
            raise
        finally:
            if self._bar:
                self._bar.close()
        result = self.result(status)
        require_defined(result.cost)
        if self._refiner:
            self._refiner.release_auxiliaries()
        self.workspace.release()
        return result

    def report(self, log: Array) -> Result | None:
        """Only show the callback the starts in the log. Returns the result if it stops the fit."""
        for costs in descents_in(log):
            self._record(costs)
        result = self.result(Status.STOPPED)
        self.workspace.release()
        return result if self.options.callback and self.options.callback(result) else None

    def result(self, status: Status) -> Result:
        """The best point so far."""
        target, problem = self.goal.target, self.workspace.problem
        x, freedom, domain = self.best.copy(), target.freedom, target.domain
        x = domain.wrapped(x) if domain else x
        cost, overlaps = problem.cost(x), problem.overlaps
        largest = overlaps.item(0 if len(overlaps) == 1 else np.abs(overlaps).argmax())
        if target.unmixed and cost >= 0:
            largest = likeliest_overlap(
                self.template, target.unmixed, x * domain.units if domain else x
            )
        is_fit = cost <= self.goal.tol
        if status is Status.CONVERGED and not is_fit:  # by the rounding of a wrapped parameter
            status = Status.OUT_OF_STARTS
        is_late = self._late_method and is_fit and self.shared.best_start >= self.main_starts
        return result_of(
            self.template,
            self._late_method if is_late else self.workspace.pool.solver.name,
            Status.CONVERGED if is_fit else status,
            x * domain.units if domain else x,
            cost,
            -cmath.phase(largest),
            self.history,
            self.iterations,
            freedom.correction(problem.state.held["alignment"]) if freedom else None,
            None if is_fit else Miss.of(target, x),
        )

    def _run_here(self, log: Array) -> Status | None:
        """Run on this thread. Returns None if workers must take over, as from a long descent."""
        workspace, budget = self.workspace, self.shared.budget
        try:
            while len(log):
                for costs in descents_in(log):
                    if self._needs_refining(len(self.history), costs):  # it was left uncommitted
                        costs = self._refined(self._caller_refiner(), len(self.history), costs)
                        self._commit(costs)
                    else:
                        self._record(costs)
                if status := self._reason_to_stop():
                    return status
                if not budget or (committed := len(self.history)) == self.main_starts:
                    break
                if committed == FIRST_PACKED:
                    self._consider_packs()
                log = workspace.advance(
                    self.shared, restarts.BOTH, committed, self._limit(committed), budget
                )
            if not budget or len(self.history) < self.main_starts:
                return None
            for number in range(self.main_starts, self.starts):
                self._commit(*self._attempt(range(number, number + 1), self._caller_refiner()))
                if status := self._reason_to_stop():
                    return status
            self._extend_best(self._polish(self._caller_refiner()))
        except NeedsWorkerThread:
            return None
        return Status.OUT_OF_STARTS

    def _run_on_threads(self) -> Status:
        """Workers descend, while this thread commits their results in order and keeps time."""
        if self.deadline < math.inf and self.workspace.loaded.work > SLICE_FLOPS:
            begun = clock.now()
            self.workspace.problem.cost(np.ones(self.count))
            self.deadline -= clock.now() - begun  # `result` will need as long
        workers = RefinerThreads(self.options.threads, self.goal, self._seconds_left)
        status = None
        try:
            for costs in self._outcomes(workers):
                self._commit(costs)
                if status := self._reason_to_stop():
                    return status
            self._extend_best(workers.outcome(workers.start(self._polish)))
            status = Status.TIMED_OUT if workers.is_halted else Status.OUT_OF_STARTS
            return status
        finally:
            workers.close(wait=status is not None)

    def _outcomes(self, workers: RefinerThreads) -> Iterator[Array]:
        """The costs of each start in turn. The caller commits one before it asks for the next."""
        submitted, pending = len(self.history), deque[Future[list[Array]]]()
        while (committed := len(self.history)) < self.starts:
            if committed == submitted == FIRST_PACKED:
                self._consider_packs()
            has_packs = bool(self.shared.has_packs)
            limit = self.starts if committed >= self.main_starts else self._limit(committed)
            while submitted < limit and restarts.last_seen(submitted, has_packs) < committed:
                length = PACKED if has_packs and submitted < self.main_starts else 1
                span = range(submitted, min(submitted + length, limit))
                pending.append(workers.start(functools.partial(self._attempt, span)))
                submitted = span.stop
            yield from workers.outcome(pending.popleft())

    def _caller_refiner(self) -> Refiner:
        self._refiner = refiner = self._refiner or Refiner(self.goal, self.workspace)
        is_in_a_pack = self.shared.has_packs and len(self.history) < self.main_starts
        refiner.most_flops = math.inf if is_in_a_pack else LONGEST_FLOPS
        return refiner

    def _limit(self, committed: int) -> int:
        """The start before which the chosen solver must stop, until packs have been considered."""
        return FIRST_PACKED if committed < FIRST_PACKED < self.main_starts else self.main_starts

    def _consider_packs(self) -> None:
        """Use packs if none of their descents can exceed the cap, since a pack cannot be paused."""
        flops = self.workspace.step_flops * self.workspace.pool.solver.max_steps
        self.shared.has_packs = flops <= LONGEST_FLOPS and bool(self.workspace.load_pack())

    def _attempt(self, span: range, refiner: Refiner) -> list[Array]:
        workspace = refiner.main
        if span.start >= self.main_starts:
            workspace = refiner.auxiliary(fallback_workspace) or workspace
            self._late_method = workspace.pool.solver.name
        elif self.shared.has_packs:
            workspace.load_pack()
        action = restarts.ATTEMPT if span.start < self.main_starts else restarts.ALONE
        log = workspace.advance(self.shared, action, span.start, span.stop, 0)
        if not (descents := [*descents_in(log)]):
            raise NeedsWorkerThread
        return [self._refined(refiner, *start) for start in zip(span, descents, strict=True)]

    def _refined(self, refiner: Refiner, number: int, costs: Array) -> Array:
        if len(costs) and self._needs_refining(number, costs):
            x, merit = restarts.end_of(self.shared, number, self.count)
            costs, merit[0] = refiner.refine(x, costs)
        return costs

    def _needs_refining(self, number: int, costs: Array) -> bool:
        shared = self.shared
        return bool(number >= shared.first_refined and shared.enough < costs[-1] <= shared.near)

    def _commit(self, costs: Array) -> None:
        number = len(self.history)
        self.workspace.advance(self.shared, restarts.COMMIT, number, number + 1, 0)
        self._record(costs)

    def _record(self, costs: Array) -> None:
        self.history.append(costs)
        self.iterations += max(len(costs) - 1, 0)

    def _reason_to_stop(self) -> Status | None:
        best, options = self.shared.best_cost, self.options
        wants_to_stop = options.callback and options.callback(self.result(Status.STOPPED))
        if best <= self.shared.enough:
            return Status.CONVERGED
        self._bar = self._bar or Progress(options.progress, options.starts, "start")
        note = "fitted" if best <= options.tol else "cost {:.2g}"
        self._bar.update(len(self.history), note, best)
        if wants_to_stop:
            return Status.STOPPED
        return Status.TIMED_OUT if self._seconds_left() <= 0 else None

    def _seconds_left(self) -> float:
        is_halted = self.options.is_halted
        return 0.0 if is_halted and is_halted() else self.deadline - clock.now()

    def _polish(self, refiner: Refiner) -> Array:
        """Starts are given up early, so take the best of them all the way down."""
        if self.shared.best_cost <= self.goal.tol:
            return np.empty(0)
        x, refiner.main.descent.least_gain = self.best.copy(), _POLISH_GAIN
        costs, _ = refiner.refine(x, refiner.resume(x))
        self.best[:] = x
        return costs[1:]

    def _extend_best(self, costs: Array) -> None:
        best, self.history = self.shared.best_start, self.history.copy()
        self.history[best] = np.concatenate([self.history[best], costs])
        self.iterations += len(costs)
