"""The search of `compress`: a descent from each start, of which the best is kept."""

import functools
import itertools
import math
from collections.abc import Generator, Iterator

import numpy as np

from tnvm.compression import gauss_newton
from tnvm.compression.ansatz import Ansatz, Fit
from tnvm.compression.request import Request
from tnvm.compression.result import Compression
from tnvm.compression.starts import SHAKE, Candidate, Starts
from tnvm.compression.target import Target
from tnvm.fit.wide.lbfgs import Descent, lbfgs, until_stalled
from tnvm.runtime.status import Status
from tnvm.support.checks import Array

_ROUNDING = 1e-15  # for each wire: the cost that it explains
# A descent is dropped if, at the rate of its last steps, it would stay this far behind the best.
_LAP, _LAPS, _BEHIND = 40, 4, 4
_OPENING_STEPS = 10  # of L-BFGS, before Gauss-Newton
_NEARLY = 1.2  # times the goal, where even slow gains are worth having


class Search:
    def __init__(self, request: Request, target: Target, first: Ansatz | None, key: int) -> None:
        self._request, self._target, self._rng = request, target, np.random.default_rng(key)
        self._starts, self._metric = (
            Starts(request, target, first, self._rng),
            functools.cache(gauss_newton.Metric),
        )
        self._best: Candidate | None = None
        self._history = list[tuple[float, float]]()

    def run(self) -> Compression:
        request = self._request
        try:
            for found in self._steps():
                is_better = self._offer(found)
                infidelity = self._history[-1][1]
                if (
                    is_better
                    and request.callback
                    and request.callback(self._result(Status.STOPPED))
                ):
                    return self._result(Status.STOPPED)
                is_exact = found.cost + self._target.form.loss <= _ROUNDING * len(request.radices)
                if is_exact or infidelity <= (request.goal or 0):
                    break
                if not request.has_time("infidelity {:.3g}", infidelity):
                    return self._result(Status.TIMED_OUT)
            return self._result(None)
        except KeyboardInterrupt as interrupt:
            if not self._best and (latest := self._starts.latest):
                fit = Fit(latest.ansatz, self._target.form)
                self._offer(latest._replace(cost=fit.cost(latest.point), phase=fit.phase))
            if self._best:
                interrupt.result = self._result(Status.STOPPED)  # type: ignore[attr-defined]
            raise

    def _steps(self) -> Iterator[Candidate]:
        """Every point of every descent. One goes on afresh whenever the target is made finer."""
        for start in self._starts:
            self._starts.latest = start
            while (yield from self._descend(start)):
                self._starts.latest = start = self._starts.reached
                self._best = None

    def _descend(self, start: Candidate) -> Generator[Candidate, None, bool]:
        """Until it stalls or falls behind. Returns whether it ended by refining the target."""
        target, fit = self._target, Fit(start.ansatz, self._target.form)
        to_beat, lap = self._best.cost if self._best else math.inf, math.inf
        for number, (point, cost) in enumerate(self._descent(fit, start.point)):
            self._starts.reached = Candidate(start.ansatz, point, cost, fit.phase)
            yield self._starts.reached
            if number % _LAP == 0:
                if cost * (cost / lap) ** _LAPS > _BEHIND * to_beat:
                    return False
                lap = cost or math.inf
            if cost <= to_beat and target.refine_for(cost):
                return True
        goal = self._request.goal
        return goal is not None and cost <= to_beat and target.refine_to_reach(cost, goal)

    def _descent(self, fit: Fit, point: Array) -> Descent:
        request = self._request
        if fit.cost(point) == math.inf:
            point = fit.ansatz.shaken(point, SHAKE, self._rng)
        if gauss_newton.suits(fit, request.layers):
            yield from itertools.islice(lbfgs(fit, point), _OPENING_STEPS)
            metric = self._metric(fit.ansatz, request.layers, request.threads)
            steps = gauss_newton.gauss_newton(fit, metric, self._starts.reached.point)
            yield from until_stalled(steps, window=3, gain=0.05)
            point = self._starts.reached.point
        yield from until_stalled(lbfgs(fit, point), patient_below=_NEARLY * (request.goal or 0))

    def _offer(self, found: Candidate) -> bool:
        """Keep it if it is the best so far."""
        if self._best and not found.cost < self._best.cost:
            return False
        infidelity = self._target.infidelity(found.cost)
        while self._history and self._history[-1][1] < infidelity:  # by a coarser target
            self._history.pop()
        self._history.append((self._request.seconds, infidelity))
        self._best = found
        return True

    def _result(self, stop: Status | None) -> Compression:
        assert self._best
        (ansatz, point, _, phase), truncation = self._best, self._target.form.truncation
        return self._request.result(
            ansatz.unitaries(point), -phase, truncation, self._history, stop
        )
