"""What `Objective` evaluates for a matrix product."""

import math

import numpy as np

from tnvm.fit.wide.template import TemplateOverlap
from tnvm.support.checks import Array
from tnvm.vm.vm import refuse_undefined


class WideCosts:
    """One thread's 1 - |overlap|, or with `log` its -ln |overlap|, for points that are checked."""

    def __init__(self, overlap: TemplateOverlap, log: bool) -> None:
        self._overlap, self._log = overlap, log

    def single(self, x: Array, gradient: Array | None) -> float:
        half = self._overlap.cost(x) / 2
        if gradient is not None:
            share = 0.5 if self._log else math.exp(-half) / 2
            gradient[:] = self._overlap.gradient(x) * share if half < math.inf else 0
        if math.isnan(half) or (gradient is not None and not np.isfinite(gradient).all()):
            refuse_undefined()
        return half if self._log else -math.expm1(-half)

    def batch(self, x: Array, gradients: Array | None) -> Array:
        rows = [None] * len(x) if gradients is None else gradients
        return np.array([*map(self.single, x, rows)])
