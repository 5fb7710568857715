"""`Objective`: the cost of a fit, for users' own optimizers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.compiler.fitting import gradient_program
from tnvm.fit.problem import Problem
from tnvm.fit.targets import Target, as_target
from tnvm.pipeline import compile_graph
from tnvm.support.checks import Array, as_parameters
from tnvm.support.host import require_memory
from tnvm.vm.machine import Executable, Pool
from tnvm.vm.vm import VM, Level, refuse_undefined


class Objective:
    """The cost `1 - |<T, U>| / <T, T>` of a circuit against a target, as `instantiate` takes them.

    The gradient comes from reverse mode, at a few times the cost of the value. `x` has shape (P,),
    or (B, P) for a batch. The methods suit SciPy's `minimize` and `least_squares` as they are.

    >>> import tnvm
    >>> circuit = tnvm.Circuit(1)
    >>> circuit.append(tnvm.gates.RY, 0)
    >>> cost, gradient = tnvm.Objective(circuit, [1, 0]).value_and_grad([2.0])
    >>> round(cost, 4), gradient.round(4)
    (0.4597, array([0.4207]))
    """

    def __init__(self, circuit: Circuit, target: Any) -> None:
        graph, inputs, outputs = as_target(circuit, target)
        self.__setstate__(Target(graph, inputs, outputs.copy()))

    def __getstate__(self) -> Target:
        return self._target

    def __setstate__(self, target: Target) -> None:
        graph, columns = target.graph, target.columns
        executable = graph.compiled(
            ("objective", columns), lambda: Executable(gradient_program(graph, columns))
        )

        def make() -> Problem:
            problem = Problem(executable)
            problem.load(target.inputs, target.outputs)
            return problem

        self._target, self._count, self._problems = target, graph.num_params, Pool(make)
        self._vms: dict[Level, VM] = {}

    @property
    def num_params(self) -> int:
        return self._count

    def value(self, x: Any = ()) -> Any:
        """The cost."""
        x = as_parameters(x, self._count, batch=True)
        return (
            self._cost(x, None) if x.ndim == 1 else np.array([self._cost(row, None) for row in x])
        )

    __call__ = value

    def value_and_grad(self, x: Any = ()) -> tuple[Any, Array]:
        """The cost and its gradient, of shape (P,)."""
        x = as_parameters(x, self._count, batch=True)
        gradient = np.empty(x.shape)
        if x.ndim == 1:
            return self._cost(x, gradient), gradient
        return np.array(list(map(self._cost, x, gradient))), gradient

    def hessian(self, x: Any = ()) -> Array:
        """The exact second derivatives of the cost, of shape (P, P)."""
        return for_each(self._hessian, x, self._count, (self._count,) * 2)

    def residuals(self, x: Any = ()) -> Array:
        """Real numbers whose squares sum to the cost."""
        return for_each(self._residuals, x, self._count, (self._num_residuals(),))

    def jacobian(self, x: Any = ()) -> Array:
        """The derivatives of `residuals`, with a column for each parameter."""
        return for_each(self._jacobian, x, self._count, (self._num_residuals(), self._count))

    def _cost(self, x: Array, gradient: Array | None) -> float:
        problem = self._problems.take()
        cost = problem.cost(x, gradient)
        self._problems.give_back(problem)
        if not cost < math.inf:
            refuse_undefined()
        return cost

    def _residuals(self, x: Array) -> Array:
        value = self._branches(self._vm(Level.FUNCTION).value(x))
        direction, _ = self._nearest(value)
        return self._as_reals(value - np.outer(direction, self._target.outputs))

    def _jacobian(self, x: Array) -> Array:
        value, partials = map(self._branches, self._vm(Level.GRADIENT).value_and_grad(x))
        direction, magnitude = self._nearest(value)
        slopes = self._overlaps(partials)
        turns = (slopes - np.outer((slopes @ direction.conj()).real, direction)) / magnitude
        return self._as_reals(partials - turns[..., None] * self._target.outputs.ravel()).T

    def _hessian(self, x: Array) -> Array:
        vm = self._vm(Level.HESSIAN)
        value, partials = map(self._branches, vm.value_and_grad(x))
        direction, magnitude = self._nearest(value)
        slopes = self._overlaps(partials)
        radial = (slopes @ direction.conj()).real
        bending = ((slopes @ slopes.conj().T).real - np.outer(radial, radial)) / magnitude
        curving = (self._overlaps(self._branches(vm.hessian(x))) @ direction.conj()).real
        return np.asarray(-(bending + curving) / self._target.outputs.shape[1])

    def _vm(self, level: Level) -> VM:
        if level not in self._vms:
            self._vms[level] = compile_graph(self._target.graph, level, inputs=self._target.inputs)
        return self._vms[level]

    def _branches(self, values: Array) -> Array:
        """Values with two last axes: the branch, and the rest of it flat."""
        shape = self._target.graph.shape
        return values.reshape(
            *values.shape[: -len(shape)], math.prod(shape[:-2]), self._target.outputs.size
        )

    def _overlaps(self, branches: Array) -> Array:
        return np.asarray(branches @ self._target.outputs.conj().ravel())

    def _nearest(self, value: Array) -> tuple[Array, float]:
        """The weights of the target in the nearest perfect value, and the size of the overlaps."""
        overlaps = self._overlaps(value)
        magnitude = float(np.linalg.norm(overlaps))
        return (
            (overlaps / magnitude, magnitude)
            if magnitude > 1e-100
            else (np.eye(1, len(value))[0], math.inf)
        )

    def _as_reals(self, gaps: Array) -> Array:
        flat = gaps.reshape(*gaps.shape[:-2], self._num_residuals() // 2)
        return np.asarray(flat.view(float) / math.sqrt(2 * self._target.outputs.shape[1]))

    def _num_residuals(self) -> int:
        return 2 * math.prod(self._target.graph.shape[:-2]) * self._target.outputs.size


def for_each(function: Callable[[Array], Any], x: Any, count: int, shape: tuple[int, ...]) -> Any:
    """A function of one point, at `x` or at each row of a batch."""
    x = as_parameters(x, count, batch=True)
    if x.ndim == 1:
        return function(x)
    require_memory(8 * len(x) * math.prod(shape), "the results of this batch")
    return np.array([function(row) for row in x]).reshape(len(x), *shape)
