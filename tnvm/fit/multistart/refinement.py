"""Refine a start after its first descent: in double precision, and for the least penalty."""

import math
from collections.abc import Callable

import numpy as np

from tnvm.fit.domain import Limits
from tnvm.fit.multistart.restarts import NEAR
from tnvm.fit.solvers.choice import (
    Goal,
    penalty_workspace,
    precise_workspace,
    workspace_after_sweeps,
)
from tnvm.fit.solvers.workspace import Workspace
from tnvm.support.checks import Array

_FORCES = 3e-2, 1e-2, 1e-3  # of a penalty, stage by stage, over the largest weighted parameter
_LOOSE, _TRIED_FORCES = 1e-9, 6  # a tol from which a penalty has something to gain
_FITTED = 1e-200  # times its penalty, the merit of a fit: so any is better than any miss

WorkspaceFactory = Callable[[Goal], Workspace | None]  # None if it has no use, or no room


class NeedsWorkerThread(Exception):
    """A descent is due that the calling thread should not make, since it must answer Ctrl-C."""


class Refiner:
    """The chosen solver's workspace, and others that are taken when a start needs them."""

    def __init__(self, goal: Goal, main: Workspace) -> None:
        self.goal, self.main, self.near = goal, main, max(main.descent.tol, NEAR)
        self.most_flops = math.inf  # in one descent of an auxiliary solver
        self._auxiliaries: dict[WorkspaceFactory, Workspace | None] = {}
        self._is_halted = False

    def refine(self, x: Array, costs: Array) -> tuple[Array, float]:
        """Refine `x`, the end of a descent, in place. Returns all its costs, and its merit."""
        costs, domain = self._converged(x, costs), self.goal.target.domain
        cost = costs[-1] if len(costs) and costs[-1] >= 0 else math.inf
        if cost > self.goal.tol or domain is None or domain.weights is None:
            return costs, cost
        x[:] = domain.wrapped(x)
        if improved := self._with_less_penalty(x):
            point, more = improved
            if domain.weights @ abs(point) < domain.weights @ abs(x):
                x[:], costs = point, np.concatenate([costs, more])
        return costs, _FITTED * (domain.weights @ abs(x))

    def resume(self, x: Array, limits: Limits | None = None) -> Array:
        """Descend from `x` in place, by the chosen solver. Returns the costs."""
        costs, descent = self.main.resume(x, limits), self.main.descent
        if descent.is_capped and descent.steps >= descent.max_steps:
            raise NeedsWorkerThread
        return costs

    def auxiliary(self, factory: WorkspaceFactory) -> Workspace | None:
        if factory not in self._auxiliaries:
            self._auxiliaries[factory] = factory(self.goal)
            if self._is_halted:
                self.halt(True)
        auxiliary = self._auxiliaries[factory]
        if auxiliary and auxiliary.step_flops * auxiliary.descent.max_steps > self.most_flops:
            raise NeedsWorkerThread
        return auxiliary

    def halt(self, is_halted: bool) -> None:
        self._is_halted = is_halted
        for workspace in filter(None, [self.main, *self._auxiliaries.values()]):
            workspace.halt(is_halted)

    def release_auxiliaries(self) -> None:
        for auxiliary in filter(None, self._auxiliaries.values()):
            auxiliary.release()

    def _converged(self, x: Array, costs: Array, limits: Limits | None = None) -> Array:
        """Hand a descent that is near from sweeps to another method, and on to Gauss-Newton."""
        is_swept = self.goal.method == "auto" and self.main.pool.solver.name == "sweep"
        if is_swept and self._is_near_miss(costs, self.near):
            costs = np.concatenate([costs, self._after_sweeps(x, limits)[1:]])
        if self._is_near_miss(costs, NEAR) and (precise := self.auxiliary(precise_workspace)):
            point = x.copy()
            more = precise.resume(point, limits)[1:]
            if len(more) and precise.problem.state.size < self.main.problem.state.size:
                more[-1] = self.main.problem.cost(point)  # it has seen only a few states
            if len(more) and more[-1] < costs[-1] and not self._is_halted:
                x[:], costs = point, np.concatenate([costs, more])
        return costs

    def _after_sweeps(self, x: Array, limits: Limits | None) -> Array:
        if other := self.auxiliary(workspace_after_sweeps):
            return other.resume(x, limits)
        descent = self.main.descent  # there is no room for another method
        handed_over, descent.tol = descent.tol, self.goal.tol
        costs = self.resume(x, limits)
        descent.tol = handed_over
        return costs

    def _is_near_miss(self, costs: Array, near: float) -> bool:
        return len(costs) > 0 and bool(self.goal.tol < costs[-1] <= near)

    def _with_less_penalty(self, start: Array) -> tuple[Array, Array] | None:
        """Minimise cost plus an ever weaker penalty, and fit again. Returns the point and costs."""
        domain, x = self.goal.target.domain, start.copy()
        penalized = self.auxiliary(penalty_workspace)
        assert domain and domain.limits and domain.weights is not None and penalized
        limits, weights = domain.limits, domain.weights
        for share in _FORCES:
            forces = share * np.max(weights * abs(x)) * weights
            penalized.resume(x, limits._replace(forces=forces))
        # What has come to zero stays there, if it can.
        low, high = np.where((weights > 0) & (x == 0), 0.0, limits[:2])
        for held in limits._replace(low=low, high=high), limits:
            costs = self._converged(x, self.resume(x, held), held)
            if len(costs) and costs[-1] <= self.goal.tol:
                more = self._use_up_tolerance(x, penalized, limits._replace(forces=forces))
                return domain.wrapped(x), np.concatenate([costs, more])
        return None

    def _use_up_tolerance(self, x: Array, penalized: Workspace, limits: Limits) -> list[float]:
        """Move `x` by the force under which the cost, which goes with its square, just fits."""
        tol, costs = self.goal.tol, []
        for _ in range(_TRIED_FORCES if tol >= _LOOSE else 0):
            point = x.copy()
            penalized.resume(point, limits)
            cost = penalized.problem.cost(point)
            if cost <= tol and limits.forces @ (abs(point) - abs(x)) < 0 and not self._is_halted:
                x[:] = point
                costs.append(cost)
            if 0.9 * tol < cost <= tol or not cost > 0:
                break
            limits = limits._replace(forces=limits.forces * min(math.sqrt(0.96 * tol / cost), 10))
        return costs
