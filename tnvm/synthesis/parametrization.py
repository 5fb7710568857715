"""A gate's parameters as synthesis sees them: their units, periods and tangent space."""

import math
import random
from typing import NamedTuple

import numpy as np

from tnvm.bytecode.arguments import parameters_of
from tnvm.circuit.gates.gate import Gate, factors_of, gate_of, part_in
from tnvm.compiler.graph import Factor, Graph
from tnvm.expr.tensor import Symbolic
from tnvm.fit.scales import Hint, periods_of, scales_of
from tnvm.pipeline import compile
from tnvm.support.checks import Array
from tnvm.support.recent import remembered
from tnvm.vm.vm import VM, Level

_NEW_DIRECTION = 1e-8  # what a tangent must have outside the span of those before it


class Parametrization(NamedTuple):
    """Searches use `gate`, whose parameters are like angles. The user's are `units` times them."""

    gate: Gate
    units: list[float]
    periods: list[float]  # steps that change only the global phase, or infinity
    turns: list[float]  # the simple values are simple fractions of these


@remembered
def parametrization_of(gate: Gate) -> Parametrization:
    count = gate.num_params
    graph = Graph.of_chain(gate.radices, factors_of(gate), count)
    units = [1.0] * count
    if not part_in(gate).takes_angles:
        units = scales_of(graph, [Hint()] * count).units.tolist()
    periods = (periods_of(graph) / units).tolist()
    is_in_radians = [
        unit == 1 and (period == math.inf or abs(math.remainder(period, math.pi)) < 1e-12)
        for unit, period in zip(units, periods, strict=True)
    ]
    turns = np.where(is_in_radians, math.tau, periods).tolist()
    if any(unit != 1 for unit in units):
        factors = tuple([_in_units(factor, units) for factor in factors_of(gate)])
        gate = gate_of(gate.name, gate.radices, count, factors)
    return Parametrization(gate, units, periods, turns)


def _in_units(factor: Factor, units: list[float]) -> Factor:
    if not isinstance(factor.tensor, Symbolic):
        return factor
    products = [
        Symbolic([("param", 0), ("float", units[k]), ("mul", 0, 1)], 2, 1)
        for argument in factor.arguments
        for k in parameters_of([argument])
    ]
    return factor._replace(tensor=factor.tensor.substitute(products))


class TangentSpace(NamedTuple):
    """A product of gates at random parameters, and the directions in which these move it."""

    matrix: Array
    directions: Array  # orthonormal rows; the first is the global phase

    @classmethod
    def empty(cls, dim: int) -> "TangentSpace":
        identity = np.eye(dim, dtype=complex)
        return cls(identity, (1j * identity / math.sqrt(dim)).reshape(1, -1).view(float))

    @property
    def rank(self) -> int:
        """The number of independent parameters."""
        return len(self.directions) - 1

    def then(self, gate: Gate, rng: random.Random) -> "TangentSpace":
        gate = parametrization_of(gate).gate
        if not gate.num_params:
            return self._replace(matrix=gate.matrix() @ self.matrix)
        x = [rng.uniform(0.5, 2.5) for _ in range(gate.num_params)]
        value, partials = vm_of(gate).value_and_grad(x)
        matrix, known = value @ self.matrix, self.directions
        rows = (matrix.conj().T @ partials @ self.matrix).reshape(len(x), -1).view(float)
        for _ in range(2):  # the second time takes out the rounding of the first
            rows = rows - rows @ known.T @ known
        _, sizes, new = np.linalg.svd(rows, full_matrices=False)
        return TangentSpace(matrix, np.vstack([known, new[sizes > _NEW_DIRECTION]]))


@remembered
def vm_of(gate: Gate) -> VM:
    """A gate's cached VM. `Gate.matrix` would compile it each time."""
    return compile(gate, Level.GRADIENT, threads=1)


def angles(rng: random.Random, count: int) -> list[float]:
    return [math.tau * rng.random() - math.pi for _ in range(count)]
