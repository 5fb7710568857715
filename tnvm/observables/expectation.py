"""`Expectation`: the energy of a circuit's state, for users' own optimizers."""

import functools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tnvm.circuit.circuit import Circuit, require_circuit
from tnvm.circuit.contents import channels_in, indices_of, remaining_wires
from tnvm.circuit.evaluation import lowering
from tnvm.circuit.evaluation.states import for_each, points_for
from tnvm.circuit.gates.channel import is_branching
from tnvm.compiler.networks.paths import Optimize, as_optimize
from tnvm.compiler.observables import Term
from tnvm.devices.registry import Device
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.observables.evaluators import evaluators_for, from_zero, hessian_of
from tnvm.observables.light_cones import Settings, light_cones
from tnvm.observables.observable import ObservableLike, as_terms, is_several
from tnvm.runtime.pool import as_executor
from tnvm.support.checks import (
    FLOAT64,
    Array,
    as_array,
    as_items,
    as_memory_limit,
    as_precision,
    as_threads,
)
from tnvm.support.host import require_memory
from tnvm.vm.vm import VM, Level, refuse_undefined

_Saved = tuple[Circuit, list[list[Term]], tuple[int, ...], tuple[Any, ...]]


class Expectation:
    """The mean of an observable in the state that a circuit makes from |0...0>.

    With measurements or channels it is the mean over all branches, on the wires that remain. The
    gradient comes from reverse mode. `x` has shape (P,), or (B, P) for a batch.

    Args:
        observable: an `Observable`, Pauli terms such as `{"ZZI": -1.0}` with wire 0 first, or a
            Hermitian matrix, dense or sparse. A list of M of them gives each result an axis M.
        device, dtype, threads: as for `Simulator`. Hessians and channels are for the CPU.
        optimize, memory_limit, executor: as for `compile`, but for a path. A light cone that is
            too wide for a state vector is contracted instead, by default in slices of 1 GiB.

    >>> import tnvm
    >>> circuit = tnvm.Circuit(1)
    >>> circuit.append(tnvm.gates.RY, 0)
    >>> energy, gradient = tnvm.Expectation(circuit, {"X": 1.0}).value_and_grad([0.0])
    >>> energy, gradient
    (0.0, array([1.]))
    """

    def __init__(
        self,
        circuit: Circuit,
        observable: ObservableLike | Sequence[ObservableLike],
        device: str | Device = "cpu",
        dtype: DTypeLike = np.complex128,
        *,
        threads: int | None = None,
        optimize: Optimize = "auto",
        memory_limit: int | None = None,
        executor: Executor | None = None,
    ) -> None:
        circuit = require_circuit(circuit, "Expectation").copy()
        each = as_items(observable) if is_several(observable) else [observable]
        shape, remaining = (len(each),) * is_several(observable), remaining_wires(circuit)
        terms = [as_terms(item, circuit.radices, remaining) for item in each]
        if isinstance(optimize, list | tuple):
            raise InvalidTypeError("each term has its own network, so optimize needs an optimiser")
        options = as_precision(dtype), as_threads(threads), as_optimize(optimize)
        saved = circuit, terms, shape, (device, *options, as_memory_limit(memory_limit))
        as_executor(executor)
        self.__setstate__(saved, executor)

    def __getstate__(self) -> _Saved:
        return self._saved

    def __setstate__(self, saved: _Saved, executor: Any = None) -> None:
        self._circuit, terms, self._shape, options = self._saved = saved
        circuit, self._count, self._num_params = self._circuit, len(terms), self._circuit.num_params
        self._settings = Settings._make(
            [circuit.dits, indices_of(circuit), self._count, *options, executor]
        )
        self._cones = light_cones(circuit.radices, circuit[:], terms)
        self._evaluators = evaluators_for(self._cones, self._settings)

    @property
    def num_params(self) -> int:
        return self._num_params

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape S of the value: () for one observable, and (M,) for a list."""
        return self._shape

    def value(self, x: ArrayLike = ()) -> Any:
        """The expectation value."""
        return self._evaluate(self._points(x), np.empty((0, self._count)), (0,))[0]

    __call__ = value

    def value_and_grad(self, x: ArrayLike = ()) -> tuple[Any, Array]:
        """The expectation value, and its gradient of shape (*S, P): a reverse pass for each row."""
        require_memory(8 * self._count**2, "the gradients of these observables, unlike vjp,")
        return self._evaluate(self._points(x), np.eye(self._count), self._shape)

    def vjp(self, x: ArrayLike, weights: ArrayLike) -> Array:
        """The gradient of `weights @ value`, of shape (P,), in one reverse pass.

        With a batch, `weights` has shape S or (B, *S).
        """
        x, weights = self._points(x), as_array(weights, "weights", FLOAT64)
        if weights.shape not in (self._shape, x.shape[:-1] + self._shape):
            raise InvalidValueError(
                f"weights must have the value's shape {x.shape[:-1] + self._shape}, "
                f"not {weights.shape}"
            )
        batch = weights.shape[: weights.ndim - len(self._shape)]
        return self._evaluate(x, weights.reshape(*batch, 1, self._count), ())[1]

    def hessian(self, x: ArrayLike = ()) -> Array:
        """The exact second derivatives, of shape (*S, P, P). It holds P^2 states at once."""
        return for_each(self._hessian, self._points(x), (*self._shape, *[self._num_params] * 2))

    def metric(self, x: ArrayLike = ()) -> Array:
        """The Fubini-Study metric of the state, (P, P): Re(<di|dj> - <di|psi><psi|dj>).

        It is a quarter of the quantum Fisher information, and holds P states at once.
        """
        return for_each(self._metric, self._points(x), (self._num_params,) * 2)

    def _points(self, x: Any) -> Array:
        return points_for(self._circuit, x)

    def _evaluate(self, x: Array, weights: Array, rows: tuple[int, ...]) -> tuple[Any, Array]:
        """The values, and a gradient for each row of `weights`, with those rows in this shape."""
        batch, count, (rounds, outputs) = x.shape[:-1], self._num_params, weights.shape[-2:]
        points = math.prod(batch)
        require_memory(8 * points * (1 + rounds) * (count + outputs), "the results of this batch")
        if batch and weights.ndim == 2:
            weights = np.tile(weights, (points, 1, 1))
        both = np.zeros(points * (outputs + rounds * count))
        means, gradients = both[: points * outputs], both[points * outputs :]
        arrays = (
            x.reshape(points, count),
            weights.reshape(points, rounds, outputs),
            means.reshape(points, outputs),
            gradients.reshape(points, rounds, count),
        )
        with np.errstate(over="ignore", invalid="ignore"):
            for evaluator in self._evaluators:
                evaluator.add(*arrays)
        if not np.isfinite(both).all():
            refuse_undefined()
        shape = batch + self._shape
        gradients = gradients.reshape(*batch, *rows, count)
        return means.reshape(shape) if shape else means.item(), gradients

    def _hessian(self, x: Array) -> Array:
        require_memory(8 * self._count * len(x) ** 2, "this Hessian")
        hessians = np.zeros((self._count, len(x), len(x)))
        for add in self._hessians:
            add(x, hessians)
        return hessians.reshape(*self._shape, len(x), len(x))

    @functools.cached_property
    def _hessians(self) -> list[Callable[[Array, Array], None]]:
        return [hessian_of(cone, self._settings) for cone in self._cones if cone.observables]

    def _metric(self, x: Array) -> Array:
        state, partials = self._tangents.value_and_grad(x)
        rows = partials.reshape(len(x), state.size)
        overlaps = (rows @ state.conj()).reshape(-1, 1).view(float)
        return np.asarray(rows.view(float) @ rows.view(float).T - overlaps @ overlaps.T)

    @functools.cached_property
    def _tangents(self) -> VM:
        circuit = self._circuit
        if any(is_branching(operation.gate) for operation in channels_in(circuit)):
            raise InvalidValueError(
                "metric is that of a pure state, and this circuit has measurements or channels; "
                "take it from the circuit without them"
            )
        graph = lowering.unitary_graph(circuit.radices, circuit[:], self._settings.indices, 0.0)
        return from_zero(graph, Level.GRADIENT, self._settings.memory_limit)
