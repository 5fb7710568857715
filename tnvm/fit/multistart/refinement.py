"""What follows a start's first descent, and the workspaces in which one thread does it."""

import math
from collections.abc import Callable

import numpy as np

from tnvm.fit.domain import Limits
from tnvm.fit.solvers.choice import Goal, finisher_for, slider_for, stand_in_for
from tnvm.fit.solvers.workspace import Workspace
from tnvm.support.checks import Array

NEAR = 1e-5  # the cost below which a descent that stalls goes on in double precision
_FORCES = 3e-2, 1e-2, 1e-3  # of a penalty, stage by stage, over the largest weighted parameter
_LOOSE, _TRIED_FORCES = 1e-9, 6  # a tol from which a penalty has something to gain
_FITTED = 1e-200  # times its penalty, the merit of a fit: so any is better than any miss

Role = Callable[[Goal], Workspace | None]  # None if the goal has no use for one, or no room


class TooLong(Exception):
    """A descent is due that the calling thread should not make, since it must answer Ctrl-C."""


def near_of(main: Workspace) -> float:
    """The cost below which a descent may be followed up."""
    tol: float = main.descent.tol
    return tol if tol > NEAR else NEAR


class Team:
    """The chosen solver's workspace, and others that are borrowed when a start needs them."""

    def __init__(self, goal: Goal, main: Workspace) -> None:
        self.goal, self.main, self.near = goal, main, near_of(main)
        self.most_flops = math.inf  # in one descent of a helper
        self._helpers: dict[Role, Workspace | None] = {}
        self._is_halted = False

    def followed(self, x: Array, costs: Array) -> tuple[Array, float]:
        """Take on, in place, a descent that ended at `x`. Returns all its costs, and its merit."""
        costs, domain = self._finished(x, costs), self.goal.target.domain
        cost = costs[-1] if len(costs) and costs[-1] >= 0 else math.inf
        if cost > self.goal.tol or domain is None or domain.weights is None:
            return costs, cost
        x[:] = domain.wrapped(x)
        if lighter := self._lightened(x):
            point, more = lighter
            if domain.weights @ abs(point) < domain.weights @ abs(x):
                x[:], costs = point, np.concatenate([costs, more])
        return costs, _FITTED * (domain.weights @ abs(x))

    def resume(self, x: Array, limits: Limits | None = None) -> Array:
        """A descent by the chosen solver."""
        costs, descent = self.main.resume(x, limits), self.main.descent
        if descent.gives_way and descent.steps >= descent.max_steps:
            raise TooLong
        return costs

    def helper(self, role: Role) -> Workspace | None:
        if role not in self._helpers:
            self._helpers[role] = role(self.goal)
            if self._is_halted:
                self.halt(True)
        helper = self._helpers[role]
        if helper and helper.step_flops * helper.descent.max_steps > self.most_flops:
            raise TooLong
        return helper

    def halt(self, is_halted: bool) -> None:
        self._is_halted = is_halted
        for workspace in filter(None, [self.main, *self._helpers.values()]):
            workspace.halt(is_halted)

    def release_helpers(self) -> None:
        for helper in filter(None, self._helpers.values()):
            helper.release()

    def _finished(self, x: Array, costs: Array, limits: Limits | None = None) -> Array:
        """Hand a descent that is nearly there from sweeps to L-BFGS, and on to double precision."""
        is_swept = self.goal.method == "auto" and self.main.pool.solver.name == "sweep"
        if is_swept and self._is_short(costs, self.near):
            costs = np.concatenate([costs, self._after_sweeps(x, limits)[1:]])
        if self._is_short(costs, NEAR) and (finisher := self.helper(finisher_for)):
            point = x.copy()
            more = finisher.resume(point, limits)[1:]
            if len(more) and finisher.problem.state.size < self.main.problem.state.size:
                more[-1] = self.main.problem.cost(point)  # it has seen only a few states
            if len(more) and more[-1] < costs[-1] and not self._is_halted:
                x[:], costs = point, np.concatenate([costs, more])
        return costs

    def _after_sweeps(self, x: Array, limits: Limits | None) -> Array:
        if other := self.helper(stand_in_for):
            return other.resume(x, limits)
        descent = self.main.descent  # there is no room for L-BFGS
        handed_over, descent.tol = descent.tol, self.goal.tol
        costs = self.resume(x, limits)
        descent.tol = handed_over
        return costs

    def _is_short(self, costs: Array, near: float) -> bool:
        return len(costs) > 0 and bool(self.goal.tol < costs[-1] <= near)

    def _lightened(self, start: Array) -> tuple[Array, Array] | None:
        """Slide a fit along the solutions, under an ever weaker force, and then fit it again."""
        domain, slider, x = self.goal.target.domain, self.helper(slider_for), start.copy()
        assert domain and domain.limits and domain.weights is not None and slider
        limits, weights = domain.limits, domain.weights
        for share in _FORCES:
            forces = share * np.max(weights * abs(x)) * weights
            slider.resume(x, limits._replace(forces=forces))
        # What has come to zero stays there, if it can.
        low, high = np.where((weights > 0) & (x == 0), 0.0, limits[:2])
        for held in limits._replace(low=low, high=high), limits:
            costs = self._finished(x, self.resume(x, held), held)
            if len(costs) and costs[-1] <= self.goal.tol:
                more = self._use_up_tolerance(x, slider, limits._replace(forces=forces))
                return domain.wrapped(x), np.concatenate([costs, more])
        return None

    def _use_up_tolerance(self, x: Array, slider: Workspace, limits: Limits) -> list[float]:
        """Find the force under which the cost just fits. It goes with the force's square."""
        tol, costs = self.goal.tol, []
        for _ in range(_TRIED_FORCES if tol >= _LOOSE else 0):
            point = x.copy()
            slider.resume(point, limits)
            cost = slider.problem.cost(point)
            if cost <= tol and limits.forces @ (abs(point) - abs(x)) < 0 and not self._is_halted:
                x[:] = point
                costs.append(cost)
            if 0.9 * tol < cost <= tol or not cost > 0:
                break
            limits = limits._replace(forces=limits.forces * min(math.sqrt(0.96 * tol / cost), 10))
        return costs
