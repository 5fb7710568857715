"""`Objective`: the cost of a fit, for users' own optimizers."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.compiler.fitting import gradient_program
from tnvm.compiler.fragments import BY_OPERATOR, REVERSE, Scheme
from tnvm.compiler.graph import Structure
from tnvm.fit.problem import COST, MAGNITUDE, ORTHOGONAL, PROBLEM, Problem, cost_at, gradient_here
from tnvm.fit.targets import Target, as_target
from tnvm.linking import is_linked, linked, suits_lanes
from tnvm.pipeline import compile_graph
from tnvm.support.checks import Array, as_parameters
from tnvm.support.host import require_memory
from tnvm.vm.executable import Executable, Loaded
from tnvm.vm.jit import REALS, entry
from tnvm.vm.machine import Pool
from tnvm.vm.numbers import COMPLEX, COMPLEX_LANES, least
from tnvm.vm.pointers import DOUBLES, INT, Pointer, Struct, aligned_zeros, cast, shift
from tnvm.vm.simd import width
from tnvm.vm.transfer import LEAST_BATCH_IN_LANES, all_finite, to_lanes
from tnvm.vm.vm import VM, Level, refuse_undefined

_WORK_IN_A_CALL = 1 << 30  # so that Ctrl-C is heard during a long batch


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
        checked = as_target(circuit, target)
        self.__setstate__(checked._replace(outputs=checked.outputs.copy()))

    def __getstate__(self) -> Target:
        return self._target

    def __setstate__(self, target: Target) -> None:
        self._target, self._count = target, target.graph.num_params
        self._one_by_one = self._pool(has_lanes=False)
        self._vms: dict[Level, VM] = {}

    @property
    def num_params(self) -> int:
        return self._count

    def value(self, x: Any = ()) -> Any:
        """The cost."""
        return self._costs(as_parameters(x, self._count, batch=True), None)

    __call__ = value

    def value_and_grad(self, x: Any = ()) -> tuple[Any, Array]:
        """The cost and its gradient, of shape (P,)."""
        x = as_parameters(x, self._count, batch=True)
        gradient = np.empty(x.shape)
        return self._costs(x, gradient), gradient

    def hessian(self, x: Any = ()) -> Array:
        """The exact second derivatives of the cost, of shape (P, P)."""
        return for_each(self._hessian, x, self._count, (self._count,) * 2)

    def residuals(self, x: Any = ()) -> Array:
        """Real numbers whose squares sum to the cost."""
        return for_each(self._residuals, x, self._count, (self._num_residuals(),))

    def jacobian(self, x: Any = ()) -> Array:
        """The derivatives of `residuals`, with a column for each parameter."""
        return for_each(self._jacobian, x, self._count, (self._num_residuals(), self._count))

    def _pool(self, has_lanes: bool) -> "Pool[_Evaluator]":
        target, graph, columns = self._target, self._target.graph, self._target.columns
        if is_linked(graph):
            assert isinstance(graph.source, Structure)
            kind = BY_OPERATOR if has_lanes and not columns else REVERSE
            scheme = Scheme(kind, graph.source.radices, columns, has_lanes=has_lanes)
            code: Loaded = linked(graph, scheme)
        else:
            key = "objective", columns
            code = graph.compiled(key, lambda: Executable(gradient_program(graph, columns)))
        return Pool(lambda: _Evaluator(code, target))

    @functools.cached_property
    def _for_batches(self) -> "Pool[_Evaluator]":
        return self._pool(has_lanes=True) if suits_lanes(self._target.graph) else self._one_by_one

    def _costs(self, x: Array, gradients: Array | None) -> Any:
        is_batch = x.ndim == 2
        pool = (
            self._for_batches if is_batch and len(x) >= LEAST_BATCH_IN_LANES else self._one_by_one
        )
        evaluator = pool.take()
        costs = evaluator.batch(x, gradients) if is_batch else evaluator.single(x, gradients)
        pool.give_back(evaluator)
        return costs

    def _compared(self, x: Array) -> tuple[Array, Array, float]:
        """The residual; the weights of the target in the nearest perfect value; and |overlaps|."""
        evaluator = self._one_by_one.take()
        evaluator.single(x, None)
        problem, magnitude = evaluator.problem, float(evaluator.problem.measures[MAGNITUDE])
        residual, direction = problem.machine.read("cotangent"), problem.overlaps / magnitude
        self._one_by_one.give_back(evaluator)
        return residual, direction, magnitude if magnitude > ORTHOGONAL else math.inf

    def _residuals(self, x: Array) -> Array:
        return self._as_reals(self._branches(self._compared(x)[0]))

    def _jacobian(self, x: Array) -> Array:
        partials = self._branches(self._vm(Level.GRADIENT).value_and_grad(x)[1])
        _, direction, magnitude = self._compared(x)
        slopes = self._overlaps(partials)
        turns = (slopes - np.outer((slopes @ direction.conj()).real, direction)) / magnitude
        return self._as_reals(partials - turns[..., None] * self._target.outputs.ravel()).T

    def _hessian(self, x: Array) -> Array:
        vm = self._vm(Level.HESSIAN)
        partials = self._branches(vm.value_and_grad(x)[1])
        _, direction, magnitude = self._compared(x)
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

    def _as_reals(self, gaps: Array) -> Array:
        flat = gaps.reshape(*gaps.shape[:-2], self._num_residuals() // 2)
        return np.asarray(flat.view(float) / math.sqrt(2 * self._target.outputs.shape[1]))

    def _num_residuals(self) -> int:
        return 2 * math.prod(self._target.graph.shape[:-2]) * self._target.outputs.size


class _Evaluator:
    """One thread's problem, for points that are already checked."""

    def __init__(self, code: Loaded, target: Target) -> None:
        self.problem, numbers = Problem(code), code.numbers
        self.problem.load(target.inputs, target.outputs)
        self._points = aligned_zeros(code.code.num_params * numbers.lanes, float)
        self._cost, self._evaluate = np.empty(1), _evaluate[numbers].call
        self._slice = max(_WORK_IN_A_CALL // code.work, 1) * numbers.lanes

    def single(self, x: Array, gradient: Array | None) -> float:
        self._run(x, self._cost, gradient, 0, 1)
        return self._cost.item()

    def batch(self, x: Array, gradients: Array | None) -> Array:
        costs = np.empty(len(x))
        for start in range(0, len(x), self._slice):
            self._run(x, costs, gradients, start, min(start + self._slice, len(x)))
        return costs

    def _run(self, x: Array, costs: Array, slopes: Array | None, start: int, stop: int) -> None:
        out, address = costs if slopes is None else slopes, self.problem.state.address
        if not self._evaluate(
            address, self._points, x, costs, out, slopes is not None, start, stop
        ):
            refuse_undefined()


@entry(
    *(INT, PROBLEM, REALS, DOUBLES, DOUBLES, DOUBLES, INT, INT, INT),
    numbers=(COMPLEX, COMPLEX_LANES),
    for_python=True,
)
def _evaluate(
    problem: Struct,
    points: Pointer,
    x: Pointer,
    costs: Pointer,
    gradients: Pointer,
    with_gradients: int,
    start: int,
    stop: int,
) -> int:
    """Returns whether all the results are finite. `points` is room for as many as run at once."""
    count, lanes = problem.machine.code.num_params, width(x) // width(points)
    share = 1 / problem.norm
    for item in range(start, stop, lanes):
        used = least(lanes, stop - item)
        to_lanes(cast(points, DOUBLES), shift(x, item * count), count, lanes, used)
        cost_at(problem, points)
        for lane in range(used):
            costs[item + lane] = cast(problem.measures, DOUBLES)[COST * lanes + lane]
        if with_gradients:
            slopes = cast(gradient_here(problem, points), DOUBLES)
            for lane in range(used):
                for k in range(count):
                    gradients[(item + lane) * count + k] = slopes[k * lanes + lane] * share
    is_finite = all_finite(shift(gradients, start * count), (stop - start) * count * with_gradients)
    return is_finite and all_finite(shift(costs, start), stop - start)


def for_each(function: Callable[[Array], Any], x: Any, count: int, shape: tuple[int, ...]) -> Any:
    """A function of one point, at `x` or at each row of a batch."""
    x = as_parameters(x, count, batch=True)
    if x.ndim == 1:
        return function(x)
    require_memory(8 * len(x) * math.prod(shape), "the results of this batch")
    return np.array([function(row) for row in x]).reshape(len(x), *shape)
