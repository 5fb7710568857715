"""Drive the compiled restarts: on this thread in short slices, or on worker threads."""

import cmath
import functools
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.errors import InvalidValueError
from tnvm.fit import restarts
from tnvm.fit.options import Callback, Options
from tnvm.fit.packs import PACKED
from tnvm.fit.progress import Progress
from tnvm.fit.result import Result, Status
from tnvm.fit.targets import Target
from tnvm.fit.workspace import LOG_BUDGET, Workspace
from tnvm.support.checks import Array

_SLICE_FLOPS = 400_000_000  # about 10 ms: how long compiled code may keep Python waiting
_SLICES = 10  # a descent that takes more is made again on a worker thread,
_FEWEST_STEPS = 4  # and all are, if a slice would have fewer steps than this
_POLL = 0.05  # seconds
_POLISH_GAIN = 1e-7  # the best start is not given up until its steps gain less than this


class Search:
    """One call of `instantiate`."""

    def __init__(
        self, lead: Workspace, target: Target, template: Circuit, options: Options
    ) -> None:
        self.lead, self.workspaces, self.target, self.template = lead, lead.pool, target, template
        self.options, self.shared, self.iterations = options, lead.search, 0
        self.history: list[Array] = []
        self._bar: Progress | None = None
        self._begun = time.monotonic()

    def run(self, seed: int, x0: Array | None, callback: Callback | None) -> Result:
        shared, options, self._callback = self.shared, self.options, callback
        shared.seed, shared.best_cost = seed, math.inf
        shared.has_x0, shared.has_packs = x0 is not None, False
        if x0 is not None:
            self.lead.best[: len(x0)] = x0
        starts = options.starts if self.target.graph.num_params else 1
        try:
            status = self._run_here(starts) or self._run_on_threads(starts)
        finally:
            if self._bar:
                self._bar.close()
        result = self.result(status)
        if not result.cost >= 0:
            raise InvalidValueError(
                "an expression of the circuit was undefined or complex at every start; "
                "pass an x0 at which it is real"
            )
        self.workspaces.give_back(self.lead)
        return result

    def result(self, status: Status) -> Result:
        """The best point so far."""
        params, problem = self.lead.best[: self.target.graph.num_params].copy(), self.lead.problem
        cost, overlaps = problem.cost(params), problem.overlaps
        largest = overlaps.item(0 if len(overlaps) == 1 else np.abs(overlaps).argmax())
        return Result(
            params,
            cost,
            -cmath.phase(largest),
            Status.CONVERGED if cost <= self.options.tol else status,
            len(self.history),
            self.iterations,
            self.workspaces.solver.name,
            None,
            self.template,
            self.history,
        )

    def _run_here(self, starts: int) -> Status | None:
        """Returns None if threads must take over, as they do from a descent that grows too long."""
        lead, steps = self.lead, _SLICE_FLOPS // self.lead.step_flops
        if self.options.threads > 1 or steps < _FEWEST_STEPS:
            return None
        lead.give_way_after(steps * _SLICES)
        budget = 1 if self._callback else min(steps, LOG_BUDGET)
        while (settled := len(self.history)) < starts:
            if settled == restarts.FIRST_PACKED:
                self._consider_packs()
            log = lead.advance(self.shared, restarts.BOTH, settled, self._limit(starts), budget)
            if not len(log):
                return None
            for costs in _descents(log):
                self._record(costs)
            if status := self._reason_to_stop():
                return status
        return Status.OUT_OF_STARTS if self._extend_best(self._polish(lead)) else None

    def _run_on_threads(self, starts: int) -> Status:
        """Workers descend, while this thread settles their results in order and keeps time."""
        borrow = functools.partial(self.workspaces.take, self.target, self.options.tol)
        crew, pending = _Crew(self.options.threads, borrow), deque[Future[Array]]()
        submitted, status = len(self.history), None
        try:
            while not status and (settled := len(self.history)) < starts:
                if settled == submitted == restarts.FIRST_PACKED:
                    self._consider_packs()
                limit, has_packs = self._limit(starts), bool(self.shared.has_packs)
                while submitted < limit and restarts.last_seen(submitted, has_packs) < settled:
                    span = range(submitted, min(submitted + (PACKED if has_packs else 1), starts))
                    pending.append(crew.submit(functools.partial(self._attempt, span)))
                    submitted = span.stop
                status = self._settle(crew.outcome(pending.popleft(), self._deadline))
            if not status:
                self._extend_best(crew.outcome(crew.submit(self._polish), self._deadline))
                status = Status.TIMED_OUT if crew.is_halted else Status.OUT_OF_STARTS
        finally:  # after Ctrl-C, the workers' memory is theirs until they notice
            crew.halt(and_wait=status is not None)
        for workspace in crew.workspaces:
            workspace.halt(False)
            self.workspaces.give_back(workspace)
        return status

    @property
    def _deadline(self) -> float:
        return self._begun + self.options.timeout

    def _limit(self, starts: int) -> int:
        """How far the starts may go before packs have been considered."""
        is_early = len(self.history) < restarts.FIRST_PACKED
        return min(starts, restarts.FIRST_PACKED) if is_early else starts

    def _consider_packs(self) -> None:
        """The search has turned out long. Compiling for lanes does not count against its time."""
        # A pack cannot be left half done, so none of its descents may have to give way.
        is_short = self.lead.step_flops * self.workspaces.solver.max_steps <= _SLICES * _SLICE_FLOPS
        begun, self.shared.has_packs = time.monotonic(), is_short and self.lead.load_pack()
        self._begun += time.monotonic() - begun

    def _attempt(self, span: range, workspace: Workspace) -> Array:
        if self.shared.has_packs:
            workspace.load_pack()
        return workspace.advance(self.shared, restarts.ATTEMPT, span.start, span.stop, 1)

    def _settle(self, log: Array) -> Status | None:
        for number, costs in enumerate(_descents(log), len(self.history)):
            self.lead.advance(self.shared, restarts.SETTLE, number, number + 1, 1)
            self._record(costs)
            if status := self._reason_to_stop():
                return status
        return None

    def _reason_to_stop(self) -> Status | None:
        best, options = self.shared.best_cost, self.options
        wants_to_stop = self._callback and self._callback(self.result(Status.STOPPED))
        if best <= options.tol:
            return Status.CONVERGED
        self._bar = self._bar or Progress(options.progress, options.starts, "start")
        self._bar.update(len(self.history), "cost {:.2g}", best)
        if wants_to_stop:
            return Status.STOPPED
        return Status.TIMED_OUT if time.monotonic() >= self._deadline else None

    def _polish(self, workspace: Workspace) -> Array:
        """Starts are given up early, so take the best of them all the way down."""
        workspace.descent.least_gain, number = _POLISH_GAIN, len(self.history)
        return workspace.advance(self.shared, restarts.POLISH, number, number + 1, 1)

    def _record(self, costs: Array) -> None:
        self.history.append(costs)
        self.iterations += max(len(costs) - 1, 0)

    def _extend_best(self, log: Array) -> bool:
        best, self.history = self.shared.best_start, self.history.copy()
        self.history[best] = np.concatenate([self.history[best], log[2:]])
        self.iterations += len(log[2:])
        return len(log) > 0


def _descents(log: Array) -> Iterator[Array]:
    position = 0
    while position < len(log):
        end = position + 1 + int(log.item(position))
        yield log[position + 1 : end]
        position = end


class _Crew:
    """Worker threads, each with a workspace of its own."""

    def __init__(self, threads: int, borrow: Callable[[], Workspace]) -> None:
        self._pool = ThreadPoolExecutor(threads, "tnvm")
        self._borrow, self._own = borrow, threading.local()
        self.workspaces: list[Workspace] = []
        self.is_halted = False

    def submit(self, task: Callable[[Workspace], Array]) -> Future[Array]:
        return self._pool.submit(self._work, task)

    def outcome(self, future: Future[Array], deadline: float) -> Array:
        while wait([future], min(_POLL, max(deadline - time.monotonic(), 1e-3))).not_done:
            if time.monotonic() >= deadline:
                self._halt_machines()
        return future.result()

    def halt(self, and_wait: bool) -> None:
        self._halt_machines()
        self._pool.shutdown(wait=and_wait, cancel_futures=True)

    def _halt_machines(self) -> None:
        self.is_halted = True
        for workspace in self.workspaces:
            workspace.halt(True)

    def _work(self, task: Callable[[Workspace], Array]) -> Array:
        if not hasattr(self._own, "workspace"):
            self._own.workspace = self._borrow()
            self.workspaces.append(self._own.workspace)
        if self.is_halted:
            self._own.workspace.halt(True)
        return task(self._own.workspace)
