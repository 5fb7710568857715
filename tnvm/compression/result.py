"""What `compress` returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.fit.plot import as_axes
from tnvm.runtime.status import Status

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEAST = 1e-16  # an infidelity of exactly 0 has no place on a logarithmic axis


@dataclass(eq=False, repr=False)
class Compression:
    """The best circuit of a compression.

    Attributes:
        infidelity: `1 - |overlap|^2` with the source, both normalised. It includes `truncation`.
        truncation: the weight that the source lost as a matrix product.
        depth: the layers of two-wire blocks that the circuit has.
        status: CONVERGED at `max_infidelity`, or without one when the search stopped gaining;
            STALLED if it did so short of `max_infidelity`; or else TIMED_OUT or STOPPED.
        success: whether `infidelity <= max_infidelity`. Without one, it is always true.
        history: the seconds and the infidelity at each improvement.
    """

    infidelity: float
    truncation: float
    depth: int
    status: Status
    success: bool
    history: list[tuple[float, float]]
    _make: Callable[[], Circuit]  # a callback waits for the circuit only if it looks at it

    def __repr__(self) -> str:
        names = "infidelity", "truncation", "depth", "success", "status"
        return f"Compression({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    @cached_property
    def circuit(self) -> Circuit:
        """Its global phase makes the overlap with the source positive."""
        return self._make()

    def plot(self, ax: "Axes | None" = None) -> Any:
        """Draw the infidelity against time with matplotlib (extra `plot`); returns the axes."""
        ax = as_axes(ax)
        ax.set(yscale="log", xlabel="seconds", ylabel="infidelity")
        ax.grid(alpha=0.25)
        seconds, infidelities = np.transpose(self.history)
        ax.plot(seconds, np.maximum(infidelities, _LEAST), marker="o", markevery=[-1])
        ax.set_xlim(left=0)
        return ax
