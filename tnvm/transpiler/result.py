"""What `transpile` returns."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tnvm.circuit.coupling import Edge
from tnvm.synthesis.result import Synthesis
from tnvm.transpiler.ir.steps import Layouts
from tnvm.transpiler.machine.hardware import BROKEN, Hardware
from tnvm.transpiler.machine.picture import plot_layout

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False, repr=False)
class Transpilation(Synthesis):
    """The best circuit for a machine. It has the fields of a `Synthesis` too.

    `circuit` is on all the wires of `hardware`. It equals the input on every state, up to the two
    layouts. The other wires may be in any state, and end unchanged, where `permutation` says.
    """

    hardware: Hardware
    _layouts: Layouts
    _width: int

    @property
    def initial_layout(self) -> Edge:
        """Wire k of the input starts on the machine's wire `initial_layout[k]`."""
        return self._layouts.initial[: self._width]

    @property
    def final_layout(self) -> Edge:
        """Wire k of the input ends on the machine's wire `final_layout[k]`."""
        return self._layouts.final[: self._width]

    @property
    def permutation(self) -> Edge:
        """What starts on the machine's wire p ends on `permutation[p]`; for spare wires too."""
        return tuple([end for _, end in sorted(zip(*self._layouts[:2], strict=True))])

    @property
    def estimated_error(self) -> float | None:
        """The sum of -ln(1 - e) over gates and measurements, or None without error rates.

        It is infinite if the circuit uses a `broken` part.
        """
        if not self.hardware.errors:
            return None
        return math.inf if self.broken else math.fsum(error for *_, error in self._errors)

    @property
    def broken(self) -> list[tuple[str, Edge]]:
        """The gates and measurements with an error rate of 1 that it could not avoid."""
        return sorted({(name, wires) for name, wires, error in self._errors if error >= BROKEN})

    def plot_layout(self, ax: "Axes | None" = None) -> Any:
        """Draw the machine's graph, with the chosen wires and edges (extra `plot`)."""
        return plot_layout(self.hardware, self.circuit, self.initial_layout, ax)

    @cached_property
    def _errors(self) -> list[tuple[str, Edge, float]]:
        error_of = self.hardware.error_of
        return [(gate.name, wires, error_of(gate, wires)) for gate, wires, *_ in self.circuit]
