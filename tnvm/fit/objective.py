"""`Objective`: the cost of a fit, for users' own optimizers."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tnvm.circuit.circuit import Circuit, require_circuit, snapshot
from tnvm.circuit.evaluation.states import for_each
from tnvm.compiler.fitting import gradient_program
from tnvm.compiler.fragments import BY_OPERATOR, REVERSE, Scheme
from tnvm.compiler.graph import Structure
from tnvm.errors import InvalidValueError
from tnvm.fit.mixed import mixed_if_cheaper
from tnvm.fit.problem import COST, MAGNITUDE, ORTHOGONAL, PROBLEM, Problem, cost_at, gradient_here
from tnvm.fit.targets import Target, TargetLike, as_target
from tnvm.fit.wide.costs import WideCosts
from tnvm.fit.wide.template import TemplateOverlap, is_wide, plan_of, wide_target
from tnvm.linking import is_linked, linked, suits_lanes
from tnvm.mps.canonical import CanonicalForm
from tnvm.pipeline import compile_graph
from tnvm.runtime.free_list import FreeList
from tnvm.support.checks import Array, as_flag, as_parameters
from tnvm.vm.executable import Executable, Loaded
from tnvm.vm.jit import REALS, entry
from tnvm.vm.numbers import COMPLEX, COMPLEX_LANES, least
from tnvm.vm.pointers import DOUBLES, INT, Pointer, Struct, aligned_zeros, cast, shift
from tnvm.vm.simd import width
from tnvm.vm.transfer import LEAST_BATCH_IN_LANES, WORK_IN_A_CALL, all_finite, to_lanes
from tnvm.vm.vm import VM, Level, refuse_undefined

_Saved = tuple[Target | tuple[Circuit, CanonicalForm], bool]


class Objective:
    """The cost `1 - |<T, U>| / <T, T>` of a circuit against a target, as `instantiate` takes them.

    The gradient comes from reverse mode, at a few times the cost of the value. `x` has shape (P,),
    or (B, P) for a batch. The methods suit SciPy's `minimize` and `least_squares` as they are.

    With `log`, the cost is `-ln(|<T, U>| / <T, T>)`. That is the same near a fit, and keeps its
    slope where the overlap of a wide circuit is tiny. It has only a value and a gradient, and so
    has the cost against an `MPS`, an `MPO` or a circuit on over 12 qubits.

    >>> import tnvm
    >>> circuit = tnvm.Circuit(1)
    >>> circuit.append(tnvm.gates.RY, 0)
    >>> cost, gradient = tnvm.Objective(circuit, [1, 0]).value_and_grad([2.0])
    >>> round(cost, 4), gradient.round(4)
    (0.4597, array([0.4207]))
    """

    def __init__(self, circuit: Circuit, target: TargetLike, *, log: bool = False) -> None:
        log = as_flag(log, "log")
        if is_wide(require_circuit(circuit, "a fit"), target):
            circuit = snapshot(circuit)
            self.__setstate__(((circuit, wide_target(circuit, target)), log))
            return
        checked = as_target(circuit, target)
        checked = mixed_if_cheaper(circuit, checked._replace(outputs=checked.outputs.copy()))
        self.__setstate__((checked, log))

    def __getstate__(self) -> _Saved:
        return self._saved

    def __setstate__(self, saved: _Saved) -> None:
        target, self._log = self._saved = saved
        self._vms: dict[Level, VM] = {}
        if isinstance(target, Target):
            self._count, self._is_wide = target.graph.num_params, False
            self._one_by_one: FreeList[Any] = _evaluators(target, has_lanes=False)
            return
        (circuit, form), log = target, self._log
        self._count, self._is_wide = circuit.num_params, True
        plan = plan_of(circuit, form.is_operator)
        self._one_by_one = FreeList(lambda: WideCosts(TemplateOverlap(plan, form), log))

    @property
    def num_params(self) -> int:
        return self._count

    def value(self, x: ArrayLike = ()) -> Any:
        """The cost."""
        return self._costs(self._points(x), None)

    __call__ = value

    def value_and_grad(self, x: ArrayLike = ()) -> tuple[Any, Array]:
        """The cost and its gradient, of shape (P,)."""
        x = self._points(x)
        gradient = np.empty(x.shape)
        return self._costs(x, gradient), gradient

    def hessian(self, x: ArrayLike = ()) -> Array:
        """The exact second derivatives of the cost, of shape (P, P)."""
        return for_each(self._hessian, self._points(x), (self._target.graph.num_params,) * 2)

    def residuals(self, x: ArrayLike = ()) -> Array:
        """Real numbers whose squares sum to the cost."""
        return for_each(self._residuals, self._points(x), (self._num_residuals(),))

    def jacobian(self, x: ArrayLike = ()) -> Array:
        """The derivatives of `residuals`, with a column for each parameter."""
        return for_each(self._jacobian, self._points(x), (self._num_residuals(), self._count))

    def _points(self, x: Any) -> Array:
        return as_parameters(x, self._count, batch=True)

    @property
    def _target(self) -> Target:
        """For the methods that hold the value's derivatives."""
        target, log = self._saved
        if log or not isinstance(target, Target):
            raise InvalidValueError(
                "with log=True or a matrix product, an Objective has only value and "
                "value_and_grad; use an optimizer such as L-BFGS, or a dense target and no log"
            )
        return target.unmixed or target

    @functools.cached_property
    def _by_branches(self) -> "FreeList[_CostEvaluator]":
        is_mixed = self._target is not self._saved[0]
        return _evaluators(self._target, has_lanes=False) if is_mixed else self._one_by_one

    @functools.cached_property
    def _for_batches(self) -> "FreeList[_CostEvaluator]":
        target = self._saved[0]
        if isinstance(target, Target) and suits_lanes((target := target.unmixed or target).graph):
            return _evaluators(target, has_lanes=True)
        return self._one_by_one

    def _costs(self, x: Array, gradients: Array | None) -> Any:
        is_batch = x.ndim == 2
        is_large = is_batch and len(x) >= LEAST_BATCH_IN_LANES
        idle = self._for_batches if is_large else self._one_by_one
        evaluator = idle.take()
        costs = evaluator.batch(x, gradients) if is_batch else evaluator.single(x, gradients)
        idle.give_back(evaluator)
        return _logarithms(costs, gradients) if self._log and not self._is_wide else costs

    def _compared(self, x: Array) -> tuple[Array, Array, float]:
        """The residual; the weights of the target in the nearest perfect value; and |overlaps|."""
        evaluator = self._by_branches.take()
        evaluator.single(x, None)
        problem, magnitude = evaluator.problem, float(evaluator.problem.measures[MAGNITUDE])
        residual, direction = problem.machine.read("cotangent"), problem.overlaps / magnitude
        self._by_branches.give_back(evaluator)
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


def _logarithms(costs: Any, gradients: Array | None) -> Any:
    """-ln(1 - cost). The gradients change in place."""
    costs = np.minimum(costs, 1)
    if gradients is not None:
        gradients /= np.where(costs < 1, 1 - costs, math.inf)[..., None]
    with np.errstate(divide="ignore"):
        return -np.log1p(-costs) if costs.ndim else float(-np.log1p(-costs))


def _evaluators(target: Target, has_lanes: bool) -> "FreeList[_CostEvaluator]":
    graph, columns = target.graph, target.columns
    if is_linked(graph):
        assert isinstance(graph.source, Structure)
        kind = BY_OPERATOR if has_lanes and not columns else REVERSE
        scheme = Scheme(kind, graph.source.radices, columns, has_lanes=has_lanes)
        code: Loaded = linked(graph, scheme)
    else:
        key = "objective", columns
        code = graph.compiled(key, lambda: Executable(gradient_program(graph, columns)))
    return FreeList(lambda: _CostEvaluator(code, target))


class _CostEvaluator:
    """One thread's problem, for points that are already checked."""

    def __init__(self, code: Loaded, target: Target) -> None:
        self.problem, numbers = Problem(code), code.numbers
        self.problem.load(target.inputs, target.outputs)
        if target.unmixed:
            self.problem.compare_density_matrices()
        self._points = aligned_zeros(code.code.num_params * numbers.lanes, float)
        self._cost, self._evaluate = np.empty(1), _evaluate[numbers].call
        self._slice = max(WORK_IN_A_CALL // code.work, 1) * numbers.lanes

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
