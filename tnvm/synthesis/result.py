"""What `synthesize` and `optimize` return."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.sequences import entangling
from tnvm.fit.plot import as_axes
from tnvm.runtime.status import Status
from tnvm.support.checks import Array
from tnvm.support.host import require_memory
from tnvm.synthesis.output import FinalCircuit

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False, repr=False)
class Synthesis:
    """The best circuit of a search.

    Attributes:
        entanglers: its number of gates on two or more wires.
        status: CONVERGED where the count is proven minimal, which for `optimize` holds between its
            barriers and measurements; or else why the search ended.
        tries: the descents that the search made.
        history: the seconds and the entanglers at each improvement.
    """

    entanglers: int
    status: Status
    tries: int
    history: list[tuple[float, int]]
    _max_error: float
    _seconds: float
    # A callback waits for the circuit to be written only if it looks at it.
    _made: FinalCircuit | Callable[[], FinalCircuit]

    def __repr__(self) -> str:
        names = "entanglers", "error", "success", "status", "tries"
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"{type(self).__name__}({fields})"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_made": self._output}

    def _finished(self) -> Self:
        """Itself, with its circuit made. Simplifying it may have taken out an entangler."""
        self._made = self._output
        self.entanglers = entangling(self.circuit)[0]
        if self.history and self.entanglers > self.history[-1][1]:  # rounding spent `max_error`
            self.history = [(self.history[0][0], self.entanglers)]
            self.status = Status.OUT_OF_STARTS if self.status is Status.CONVERGED else self.status
        if self.history and self.entanglers < self.history[-1][1]:
            self.history.append((self._seconds, self.entanglers))
        return self

    @property
    def _output(self) -> FinalCircuit:
        return self._made() if callable(self._made) else self._made

    @property
    def circuit(self) -> Circuit:
        """Its global phase is set: the target is `correction @ circuit.unitary()`."""
        return self._output.circuit

    @property
    def error(self) -> float:
        """An upper bound on the spectral norm of the difference; for a state, on its length."""
        return float(self._output.error)

    @property
    def success(self) -> bool:
        """Whether `error <= max_error`."""
        return self.error <= self._max_error

    @cached_property
    def correction(self) -> Array:
        """The diagonal or the permutation that `up_to` allowed, or else the identity."""
        correction, dim = self._output.correction, math.prod(self.circuit.radices)
        require_memory(16 * dim * dim, "the correction")
        return correction.matrix() if correction else np.eye(dim, dtype=complex)

    def plot(self, ax: "Axes | None" = None) -> Any:
        """Draw the count against time with matplotlib (extra `plot`); returns the axes."""
        ax = as_axes(ax)
        ax.set(xscale="log", xlabel="seconds", ylabel="entanglers")
        ax.yaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        ax.grid(alpha=0.25)
        if self.history:
            seconds, counts = zip(*self.history, (self._seconds, self.history[-1][1]), strict=True)
            ax.step(seconds, counts, where="post", marker="o", markevery=slice(-1))
            first, last = np.log10([max(seconds[0], 1e-6), seconds[-1]])
            ax.set_xlim(10 ** np.floor(first - 0.05), 10 ** np.ceil(last + 0.05))
            ax.tick_params("x", which="minor", labelbottom=False)  # they would overlap
        else:
            ax.set_title("no circuit was found")
        return ax
