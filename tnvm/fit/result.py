"""What `instantiate` returns."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.errors import InvalidValueError
from tnvm.fit.freedom import Correction
from tnvm.fit.misses import Miss
from tnvm.fit.plot import plot_history
from tnvm.runtime.status import Status
from tnvm.support.checks import Array
from tnvm.support.host import require_memory

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result:
    """The best point of a fit.

    Attributes:
        params: its parameters.
        cost: `1 - |<T, U>| / <T, T>` there.
        phase: `target ~ exp(i * phase) * correction @ circuit.unitary()`; with branches, for the
            largest; or among very many, for the one with the likeliest outcome at each channel.
        starts: the local descents that were made, restarts included.
        method: the solver that found the fit, or for a miss the main one.
        error: why the problem was refused, where `status` is INVALID.
    """

    def __init__(
        self,
        values: Array,
        cost: float,
        phase: float,
        status: Status,
        starts: int,
        iterations: int,
        method: str,
        template: Circuit | None,
        history: list[Array] | Array,
        correction: Correction | int,
        miss: Miss | None = None,
        error: Exception | None = None,
    ) -> None:
        """`history` may be a log of descents, and `correction` the side of the identity."""
        self.params, self._values = values.copy(), values  # the first is the caller's to change
        self.cost, self.phase, self.status, self.error = cost, phase, status, error
        self.starts, self.iterations, self.method = starts, iterations, method
        self._template, self._history = template, history
        self._correction, self._miss = correction, miss

    def __repr__(self) -> str:
        names = "cost", "status", "starts", "iterations", "method", "error"
        shown = [f"{name}={getattr(self, name)!r}" for name in names]
        shown += [f"explanation={self.explanation!r}"] if self._miss else []
        return f"Result({', '.join(shown)})"

    @property
    def success(self) -> bool:
        """Whether `cost <= tol`."""
        return self.status is Status.CONVERGED

    @cached_property
    def explanation(self) -> str:
        """For a miss, what is known of its cause and what may help. Otherwise it is empty."""
        if self._miss is None or self._template is None:
            return str(self.error or "")
        was_cut = self.status is not Status.OUT_OF_STARTS
        return " ".join(self._miss.sentences(self._template, self.cost, self.history, was_cut))

    @cached_property
    def history(self) -> list[Array]:
        """For each start, the cost at its first point and after each of its steps."""
        kept = self._history
        descents = kept[: self.starts] if isinstance(kept, list) else descents_in(kept)
        return [np.array(costs) for costs in descents]

    @cached_property
    def circuit(self) -> Circuit:
        """A copy of the circuit, bound at `params`."""
        if self._template is None:
            raise InvalidValueError(f"this problem was refused, so it has no circuit: {self.error}")
        return self._template.bind(self._values)

    @cached_property
    def correction(self) -> Array:
        """The matrix C in `target ~ exp(i * phase) * C @ circuit.unitary()`, as `up_to` allows."""
        stored = self._correction
        side = stored if isinstance(stored, int) else len(stored.sources)
        require_memory(16 * side * side, "the correction, as a matrix,")
        return np.eye(side, dtype=complex) if isinstance(stored, int) else stored.matrix()

    def plot(self, ax: "Axes | None" = None) -> Any:
        """Draw the convergence of each start with matplotlib (extra `plot`); returns the axes."""
        return plot_history(self.history, ax)


def descents_in(log: Array) -> Iterator[Array]:
    """The costs of each descent, in a log that has their number before them."""
    position = 0
    while position < len(log):
        end = position + 1 + int(log.item(position))
        yield log[position + 1 : end]
        position = end
