"""`instantiate` for a matrix product: L-BFGS on -ln of the fidelity, from a few starts."""

import contextlib
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from tnvm.circuit.circuit import Circuit, snapshot
from tnvm.errors import InvalidValueError
from tnvm.fit.domain import domain_of
from tnvm.fit.options import Options
from tnvm.fit.result import Result, require_defined, result_of
from tnvm.fit.solvers.kinds import LimitedMemoryBFGS
from tnvm.fit.wide.lbfgs import lbfgs, until_stalled
from tnvm.fit.wide.template import TemplateOverlap, plan_of
from tnvm.mps.canonical import CanonicalForm
from tnvm.runtime import clock
from tnvm.runtime.progress import Progress
from tnvm.runtime.status import Status
from tnvm.support.checks import Array
from tnvm.vm.blas import one_blas_thread

_WORK, _MOST_STARTS = 2_000_000, 32  # unasked, as many starts as overlaps fit in this work
_NEAR, _NUDGE = 0.1, 1e-3  # how far a start lies from the last, in angles


class _Point(NamedTuple):
    x: Array
    cost: float = math.inf  # -ln of the fidelity
    phase: float = 0.0


class WideMiss(NamedTuple):
    truncation: float
    bond: int
    had_x0: bool

    def sentences(self, circuit: Circuit, cost: float, history: Any, was_cut: bool) -> list[str]:
        if cost <= self.truncation and not was_cut:
            return [
                f"The target lost a weight of {self.truncation:.2g} at bonds of up to {self.bond}, "
                "which explains this cost; build it with a larger max_bond or a smaller cutoff, or "
                "raise tol."
            ]
        if not circuit.num_params:
            return ["The circuit has no free parameters."]
        if was_cut:
            return ["The descent had not ended; more time may help."]
        advice = "more layers" if self.had_x0 else "an x0 near the target, more layers"
        return [f"The descent stopped gaining; {advice} or tnvm.compress may do better."]


class WideFit:
    def __init__(
        self,
        circuit: Circuit,
        target: CanonicalForm,
        options: Options,
        x0: Array | None,
        bounds: Any,
    ) -> None:
        self._template, self._options, self._x0 = snapshot(circuit), options, x0
        self._domain = domain = domain_of(circuit, bounds, None, x0)
        self._limits = None if domain.limits is None else np.array(domain.limits[:2])
        plan = plan_of(domain.circuit, target.is_operator)
        self._overlap = TemplateOverlap(plan, target, self._limits, options.memory_limit)
        affordable = min(max(_WORK // plan.layout.work(target), 1), _MOST_STARTS)
        self._starts = options.starts if options.has_starts else affordable
        self._floor = target.loss
        self._miss = WideMiss(
            -math.expm1(-target.loss), max(map(len, target.sites)), x0 is not None
        )
        self._best, self._history = _Point(np.empty(0), math.nan), list[list[float]]()

    def run(self, key: int) -> Result:
        bar, rng = Progress(self._options.progress, None, "step"), np.random.default_rng(key)
        try:
            with contextlib.closing(bar), one_blas_thread():
                status = self._search(rng, bar)
        except KeyboardInterrupt as interrupt:
            if self._best.cost >= 0:
                interrupt.result = self._result(Status.STOPPED)  # type: ignore[attr-defined]
            raise
        require_defined(self._best.cost)
        return self._result(status)

    def _search(self, rng: np.random.Generator, bar: Progress) -> Status:
        options, steps = self._options, 0
        for number in range(self._starts if self._template.num_params else 1):
            self._history.append(costs := [])
            descent = until_stalled(lbfgs(self._overlap, self._start(number, rng)))
            for x, cost in itertools.islice(descent, LimitedMemoryBFGS.max_steps):
                costs.append(_as_cost(cost))
                if cost < self._best.cost or math.isnan(self._best.cost):
                    self._best = _Point(x, cost, -self._overlap.phase)
                bar.update(steps := steps + 1, "cost {:.2g}", _as_cost(self._best.cost))
                if costs[-1] <= options.tol or self._is_late():
                    break
            wants_to_stop = (
                options.callback
                and self._best.cost >= 0
                and options.callback(self._result(Status.STOPPED))
            )
            if _as_cost(self._best.cost) <= options.tol:
                return Status.CONVERGED
            if wants_to_stop or self._is_late():
                return Status.STOPPED if wants_to_stop else Status.TIMED_OUT
            if self._best.cost <= 1.01 * self._floor:  # no start can do better
                break
        return Status.OUT_OF_STARTS

    def _start(self, number: int, rng: np.random.Generator) -> Array:
        """x0, or small angles; and then in turn points near the best, and random ones."""
        units, spans = self._domain.units, self._domain.spans
        if number or self._x0 is None:
            is_near = number % 2 == 0 and self._best.cost < math.inf
            centre, reach = self._best.x if is_near else 0, _NEAR if is_near or not number else 1
            return self._inside(centre + reach * rng.uniform(-spans, spans))
        x, overlap = self._inside(self._x0 / units), self._overlap
        cost = overlap.cost(x)
        # With no overlap, or on a saddle such as all angles at 0, there is no slope to follow.
        is_stuck = cost == math.inf or (
            cost > 1e-6 and np.abs(overlap.gradient(x)).max(initial=0) < 1e-12
        )
        return self._inside(x + _NUDGE * rng.uniform(-spans, spans)) if is_stuck else x

    def _inside(self, x: Array) -> Array:
        return x if self._limits is None else x.clip(*self._limits)

    def _is_late(self) -> bool:
        is_halted = self._options.is_halted
        return bool(is_halted and is_halted()) or clock.now() >= self._options.deadline

    def _result(self, status: Status) -> Result:
        (x, cost, phase), domain = self._best, self._domain
        if not np.array_equal(wrapped := domain.wrapped(x), x):  # a period may turn the phase
            cost, phase = self._overlap.cost(wrapped), -self._overlap.phase
        history, is_fit = [*map(np.array, self._history)], _as_cost(cost) <= self._options.tol
        if status is Status.CONVERGED and not is_fit:  # by the rounding of a wrapped parameter
            status = Status.OUT_OF_STARTS
        return result_of(
            self._template,
            "lbfgs",
            Status.CONVERGED if is_fit else status,
            wrapped * domain.units,
            _as_cost(cost),
            phase,
            history,
            sum(map(len, history)) - len(history),
            miss=None if is_fit else self._miss,
        )


def check_options(options: Options, penalty: Any) -> None:
    unsupported = {
        "penalty": penalty is not None,
        f"up_to={options.up_to!r}": options.up_to != "phase",
        f"method={options.method!r}": options.method not in ("auto", "lbfgs"),
    }
    if name := next(filter(unsupported.get, unsupported), None):
        raise InvalidValueError(
            f"{name} needs a dense target, and this one is a matrix product; leave it out, or on "
            "few wires pass the target's to_array() or unitary()"
        )


def _as_cost(logarithm: float) -> float:
    """From -ln of the fidelity to 1 - |overlap|."""
    return -math.expm1(-logarithm / 2)
