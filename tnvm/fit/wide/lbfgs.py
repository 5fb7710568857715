"""L-BFGS for wide fits, one step at a time. A step takes milliseconds, so Python can drive it."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from tnvm.fit.solvers.lbfgs import MEMORY
from tnvm.support.checks import Array

_SUFFICIENT, _SHORTENINGS = 1e-4, 12
_WINDOW, _LEAST_GAIN = 20, 0.01  # steps, and the share of the cost that they must remove
_PATIENCE = 30

Descent = Iterator[tuple[Array, float]]  # the start and each better point, with its cost


class Landscape(Protocol):
    """The cost -ln(fidelity) on a space of points, in which a step is a real vector."""

    def cost(self, point: Array) -> float: ...

    def gradient(self, point: Array) -> Array:
        """At the point whose cost was taken last."""

    def moved(self, point: Array, step: Array) -> tuple[Array, Array]:
        """The new point, and the step that it took: a bound may cut it short."""


def lbfgs(landscape: Landscape, point: Array) -> Descent:
    """With a backtracking line search. It ends when no step lowers the cost."""
    yield point, (cost := landscape.cost(point))
    if not math.isfinite(cost):
        return
    gradient, pairs = landscape.gradient(point), deque[tuple[Array, Array, float]](maxlen=MEMORY)
    while 0 < np.abs(gradient).max(initial=0) < math.inf:
        direction = -_times_inverse_hessian(gradient, pairs)
        length = min(1.0, 1 / np.abs(direction).max())
        for _ in range(_SHORTENINGS):
            trial, step = landscape.moved(point, length * direction)
            slope, change = step @ gradient, landscape.cost(trial) - cost
            if change < min(_SUFFICIENT * slope, 0):
                break
            # Go to the bottom of the parabola, within reason.
            length *= min(max(-slope / (2 * (change - slope)), 0.1), 0.5) if change > slope else 0.1
        else:
            if not pairs:
                return
            pairs.clear()
            continue
        yield trial, (cost := cost + change)
        point, gradient, before = trial, landscape.gradient(trial), gradient
        turn = gradient - before
        if (curvature := step @ turn) > 1e-8 * (turn @ turn):
            pairs.append((step, turn, curvature))


def _times_inverse_hessian(gradient: Array, pairs: Sequence[tuple[Array, Array, float]]) -> Array:
    """The two-loop recursion."""
    from scipy.linalg.blas import daxpy, ddot

    if not pairs:
        return gradient / 8
    direction, weights = gradient.copy(), []
    for step, turn, curvature in reversed(pairs):
        weights.append(ddot(step, direction) / curvature)
        daxpy(turn, direction, a=-weights[-1])
    direction *= pairs[-1][2] / ddot(pairs[-1][1], pairs[-1][1])
    for step, turn, curvature in pairs:
        daxpy(step, direction, a=weights.pop() - ddot(turn, direction) / curvature)
    return direction


def until_stalled(
    descent: Descent, window: int = _WINDOW, gain: float = _LEAST_GAIN, patient_below: float = 0.0
) -> Descent:
    costs = deque[float](maxlen=window)
    for point, cost in descent:
        yield point, cost
        # Far from a fit, it is the fidelity that shows progress.
        wanted = gain * min(cost, 10) / (1 if cost >= patient_below else _PATIENCE)
        if len(costs) == window and costs[0] - cost <= wanted:
            return
        costs.append(cost)
