"""What `instantiate` returns."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.errors import InvalidValueError
from tnvm.support.checks import Array


class Status(enum.Enum):
    """Why a fit ended."""

    CONVERGED = "converged"
    OUT_OF_STARTS = "out of starts"
    TIMED_OUT = "timed out"
    STOPPED = "stopped"
    INVALID = "invalid"  # only in a slot of instantiate_many


@dataclass(eq=False)
class Result:
    """The best point of a fit.

    Attributes:
        params: its parameters.
        cost: `1 - |<T, U>| / <T, T>` there.
        phase: `target ~ exp(i * phase) * circuit.unitary(params)`; with branches, for the largest.
        starts: the local descents that were made, restarts included.
        method: the solver that ran.
        error: why the problem was refused, where `status` is INVALID.
    """

    params: Array = field(repr=False)
    cost: float
    phase: float = field(repr=False)
    status: Status
    starts: int
    iterations: int
    method: str
    error: Exception | None = None
    _template: Circuit | None = field(default=None, repr=False)
    _history: Sequence[Array] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        self._values = self.params.copy()  # `circuit` is made later, and `params` is the caller's

    @property
    def success(self) -> bool:
        """Whether `cost <= tol`."""
        return self.status is Status.CONVERGED

    @cached_property
    def history(self) -> list[Array]:
        """For each start, the cost at its first point and after each of its steps."""
        return [np.array(costs) for costs in self._history[: self.starts]]

    @cached_property
    def circuit(self) -> Circuit:
        """A copy of the circuit, bound at `params`."""
        if self._template is None:
            raise InvalidValueError(f"this problem was refused, so it has no circuit: {self.error}")
        return self._template.bind(self._values)

    def plot(self, ax: Any = None) -> Any:
        """Draw the convergence of each start with matplotlib (extra `plot`); returns the axes."""
        from tnvm.fit.plot import plot_history

        return plot_history(self.history, ax)
