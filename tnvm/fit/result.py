"""What `instantiate` returns."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.contents import output_radices
from tnvm.errors import InvalidValueError
from tnvm.fit.freedom import Correction
from tnvm.fit.plot import plot_history
from tnvm.runtime.status import Status
from tnvm.support.checks import Array
from tnvm.support.host import require_memory

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A record has these numbers, then COUNT parameters, and then it may have the log of the descents.
COST, PHASE, STARTS, ITERATIONS, COUNT, HEAD = range(6)


class Explained(Protocol):
    def sentences(
        self, circuit: Circuit, cost: float, history: Sequence[Array], was_cut: bool
    ) -> Iterable[str]:
        """What is known of why a fit missed."""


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

    status, method = Status.CONVERGED, "none"
    error: Exception | None = None
    _params: Array | None = None
    _history: list[Array] | None = None  # if the record has no log
    _correction: Correction | None = None
    _miss: Explained | None = None

    def __init__(self, record: Array, template: Circuit | None, method: str) -> None:
        """A success, as compiled code records it. Nothing is unpacked until it is asked for."""
        self._record, self._template, self.method = record, template, method

    @property
    def params(self) -> Array:
        if self._params is None:  # a copy, so that the caller's edits do not reach `circuit`
            self._params = self._record[HEAD : HEAD + int(self._record[COUNT])].copy()
        return self._params

    @params.setter
    def params(self, values: Array) -> None:
        self._params = values

    @property
    def cost(self) -> float:
        return float(self._record[COST])

    @property
    def phase(self) -> float:
        return float(self._record[PHASE])

    @property
    def starts(self) -> int:
        return int(self._record[STARTS])

    @property
    def iterations(self) -> int:
        return int(self._record[ITERATIONS])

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
        log = self._record[HEAD + int(self._record[COUNT]) :]
        descents = descents_in(log) if self._history is None else self._history[: self.starts]
        return [np.array(costs) for costs in descents]

    @cached_property
    def circuit(self) -> Circuit:
        """A copy of the circuit, bound at `params`."""
        if self._template is None:
            raise InvalidValueError(f"this problem was refused, so it has no circuit: {self.error}")
        return self._template.bind(self._record[HEAD : HEAD + self._template.num_params])

    @cached_property
    def correction(self) -> Array:
        """The matrix C in `target ~ exp(i * phase) * C @ circuit.unitary()`, as `up_to` allows."""
        side = 0 if self._template is None else math.prod(output_radices(self._template))
        require_memory(16 * side * side, "the correction, as a matrix,")
        return self._correction.matrix() if self._correction else np.eye(side, dtype=complex)

    def plot(self, ax: "Axes | None" = None) -> Any:
        """Draw the convergence of each start with matplotlib (extra `plot`); returns the axes."""
        return plot_history(self.history, ax)


def result_of(
    template: Circuit | None,
    method: str,
    status: Status,
    params: Array,
    cost: float,
    phase: float,
    history: list[Array],
    iterations: int,
    correction: Correction | None = None,
    miss: Explained | None = None,
) -> Result:
    """Any result. `history` may grow later, and the result then keeps to its present starts."""
    head = cost, phase, len(history), iterations, len(params)
    result = Result(np.concatenate([head, params]), template, method)
    result.status, result._history = status, history
    result._correction, result._miss = correction, miss
    return result


def refusal(error: Exception) -> Result:
    """The result in the slot of a problem that was refused."""
    result = result_of(None, "none", Status.INVALID, np.empty(0), math.nan, math.nan, [], 0)
    result.error = error
    return result


def require_defined(cost: float) -> None:
    """A fit's best cost is NaN only if no start had one."""
    if not cost >= 0:
        raise InvalidValueError(
            "an expression of the circuit was undefined or complex at every start; "
            "pass an x0 at which it is real"
        )


def descents_in(log: Array) -> Iterator[Array]:
    """The costs of each descent, in a log that has their number before them."""
    position = 0
    while position < len(log):
        end = position + 1 + int(log.item(position))
        yield log[position + 1 : end]
        position = end
