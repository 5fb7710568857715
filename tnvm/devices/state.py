"""The interface that every device implements."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from tnvm.compiler.graph import Graph
from tnvm.compiler.observables import Hermitian
from tnvm.support.checks import Array


class State(ABC):
    """A state vector on a device. It starts as |0...0>. Callers check every argument first."""

    def __init__(self, radices: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.radices, self.dtype, self.size = radices, dtype, math.prod(radices)

    @abstractmethod
    def reset(self, amplitudes: Array | None = None) -> None:
        """Become |0...0>, or a copy of a flat array."""

    @abstractmethod
    def read(self) -> Array:
        """A copy of the amplitudes."""

    @abstractmethod
    def evolve(self, graph: Graph, x: Array) -> None:
        """Apply a chain, by the plan `state_steps`. If a gate is undefined at x, change nothing."""

    @abstractmethod
    def probabilities(self, wires: tuple[int, ...]) -> Array:
        """The flat float64 marginal of `wires`, the first of them most significant."""

    @abstractmethod
    def weights(self, start: int, stop: int) -> Array:
        """The float64 squared magnitudes of a range of amplitudes."""

    @abstractmethod
    def collapse(self, wires: tuple[int, ...], digits: tuple[int, ...]) -> None:
        """Keep the part in which `wires` hold `digits`, which is not zero, and normalise it."""

    @abstractmethod
    def expectation(self, observable: Hermitian) -> float:
        """<state| observable |state>."""

    @abstractmethod
    def adjoint_gradient(
        self, graph: Graph, x: Array, weighted: Sequence[tuple[float, Hermitian]]
    ) -> tuple[list[float], Array]:
        """Just after `evolve(graph, x)` from |0...0>: the expectations, and the gradient of their
        weighted sum. It uses up the state."""
