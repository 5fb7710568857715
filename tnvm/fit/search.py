"""Drive the compiled restarts: on this thread in short slices, or on worker threads."""

import cmath
import functools
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.errors import InvalidValueError
from tnvm.fit import restarts
from tnvm.fit.result import Result, Status
from tnvm.fit.targets import Target
from tnvm.fit.workspace import LOG_BUDGET, Workspace, Workspaces
from tnvm.support.checks import Array
from tnvm.vm.numbers import COMPLEX

_SLICE_FLOPS = 400_000_000  # about 10 ms: how long compiled code may keep Python waiting
_INLINE_FLOPS = 20 * _SLICE_FLOPS  # a descent that could take more runs on a worker thread
_POLL = 0.05  # seconds
_POLISH_GAIN = 1e-7  # the best start is not given up until its steps gain less than this


class Search:
    """One call of `instantiate`. `observe` is called between starts, and may stop the search."""

    def __init__(
        self,
        workspaces: Workspaces,
        target: Target,
        template: Circuit,
        tol: float,
        seed: int,
        x0: Array | None,
    ) -> None:
        self.workspaces, self.solver = workspaces, workspaces.solver
        self.target, self.template, self.tol = target, template, tol
        self.history: list[Array] = []
        self.iterations = 0
        self.lead = self._borrow()
        self.shared = self.lead.search
        self.shared.seed, self.shared.has_x0, self.shared.best_cost = seed, x0 is not None, math.inf
        if x0 is not None:
            self.lead.best[: len(x0)] = x0
        self._advance = restarts.advance[COMPLEX].call

    def run(
        self,
        starts: int,
        threads: int,
        deadline: float,
        observe: Callable[[], bool],
        every_start: bool,
    ) -> Result:
        self.step_flops = self.lead.step_flops
        is_small = self.step_flops * self.solver.max_steps <= _INLINE_FLOPS
        if is_small and threads == 1:
            status = self._run_here(starts, deadline, observe, every_start)
        else:
            status = self._run_on_threads(starts, threads, deadline, observe)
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
        phase = -cmath.phase(
            overlaps[0] if len(overlaps) == 1 else overlaps[np.abs(overlaps).argmax()]
        )
        status = Status.CONVERGED if cost <= self.tol else status
        counts = len(self.history), self.iterations
        return Result(
            params,
            cost,
            phase,
            status,
            *counts,
            self.solver.name,
            None,
            self.template,
            self.history,
        )

    def _run_here(
        self, starts: int, deadline: float, observe: Callable[[], bool], every_start: bool
    ) -> Status:
        budget = 1 if every_start else min(_SLICE_FLOPS // self.step_flops, LOG_BUDGET)
        while len(self.history) < starts:
            self._record(self._call(self.lead, restarts.BOTH, len(self.history), starts, budget))
            if status := self._reason_to_stop(deadline, observe):
                return status
        self._extend_best(self._polish(self.lead))
        return Status.OUT_OF_STARTS

    def _run_on_threads(
        self, starts: int, threads: int, deadline: float, observe: Callable[[], bool]
    ) -> Status:
        """Workers descend, while this thread settles their results in order and keeps time."""
        own, borrowed, halted = threading.local(), list[Workspace](), threading.Event()

        def on_worker(task: Callable[[Workspace], Array]) -> Array:
            if not hasattr(own, "workspace"):
                own.workspace = self._borrow()
                borrowed.append(own.workspace)
            if halted.is_set():
                own.workspace.problem.machine.state.halted = True
            return task(own.workspace)

        def halt() -> None:
            halted.set()
            for workspace in borrowed:
                workspace.problem.machine.state.halted = True

        def outcome(future: Future[Array]) -> Array:
            while wait([future], min(_POLL, max(deadline - time.monotonic(), 1e-3))).not_done:
                if time.monotonic() >= deadline:
                    halt()
            return future.result()

        pool, pending = ThreadPoolExecutor(threads, "tnvm"), deque[Future[Array]]()
        status = None
        try:
            while not status and (settled := len(self.history)) < starts:
                while (number := settled + len(pending)) < starts and len(pending) < restarts.lag(
                    number
                ):
                    pending.append(pool.submit(on_worker, functools.partial(self._attempt, number)))
                self._record(outcome(pending.popleft()))
                self._call(self.lead, restarts.SETTLE, settled, settled + 1, 1)
                status = self._reason_to_stop(deadline, observe)
            if not status:
                self._extend_best(outcome(pool.submit(on_worker, self._polish)))
                status = Status.TIMED_OUT if halted.is_set() else Status.OUT_OF_STARTS
        finally:  # after Ctrl-C, the workers' memory is theirs until they notice
            halt()
            pool.shutdown(wait=status is not None, cancel_futures=True)
        for workspace in borrowed:
            workspace.problem.machine.state.halted = False
            self.workspaces.give_back(workspace)
        return status

    def _reason_to_stop(self, deadline: float, observe: Callable[[], bool]) -> Status | None:
        wants_to_stop = observe()
        if self.shared.best_cost <= self.tol:
            return Status.CONVERGED
        if wants_to_stop:
            return Status.STOPPED
        return Status.TIMED_OUT if time.monotonic() >= deadline else None

    def _borrow(self) -> Workspace:
        workspace, solver = self.workspaces.take(self.target), self.solver
        descent = workspace.descent
        descent.tol, descent.least_gain, descent.patience = (
            self.tol,
            solver.least_gain,
            solver.patience,
        )
        return workspace

    def _call(self, workspace: Workspace, action: int, start: int, stop: int, budget: int) -> Array:
        used = self._advance(
            self.shared.address, workspace.descent.address, action, start, stop, budget
        )
        return workspace.log[:used].copy()

    def _attempt(self, number: int, workspace: Workspace) -> Array:
        return self._call(workspace, restarts.ATTEMPT, number, number + 1, 1)

    def _polish(self, workspace: Workspace) -> Array:
        """Starts are given up early, so take the best of them all the way down."""
        workspace.descent.least_gain = _POLISH_GAIN
        return self._call(workspace, restarts.POLISH, len(self.history), len(self.history) + 1, 1)

    def _record(self, log: Array) -> None:
        position = 0
        while position < len(log):
            count = int(log[position])
            self.history.append(log[position + 1 : position + 1 + count])
            self.iterations += max(count - 1, 0)
            position += 1 + count

    def _extend_best(self, log: Array) -> None:
        best, self.history = self.shared.best_start, self.history.copy()
        self.history[best] = np.concatenate([self.history[best], log[2:]])
        self.iterations += len(log[2:])
