"""`Expectation`: the energy of a circuit's state, for users' own optimizers."""

from typing import Any

import numpy as np

from tnvm.circuit.channel import builtin_kind
from tnvm.circuit.circuit import Circuit
from tnvm.circuit.observables import as_observable
from tnvm.compiler.graph import Graph, Observable
from tnvm.devices.cpu import CpuState
from tnvm.devices.registry import new_state
from tnvm.devices.state import State
from tnvm.errors import DeviceError
from tnvm.fit.objective import for_each
from tnvm.fit.targets import as_circuit
from tnvm.pipeline import compile_graph
from tnvm.support.checks import COMPLEX128, Array, as_precision, as_threads
from tnvm.vm.machine import Pool
from tnvm.vm.vm import VM, Level


class Expectation:
    """The mean of an observable in the state that a circuit makes from |0...0>.

    With measurements or channels it is the mean over all branches, on the wires that remain. The
    gradient comes from reverse mode. `x` has shape (P,), or (B, P) for a batch.

    Args:
        observable: a Hermitian matrix, or Pauli terms such as `{"ZZI": -1.0}`, wire 0 first.
        device, dtype, threads: as for `Simulator`. Hessians and branches are for the CPU.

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
        observable: Any,
        device: Any = "cpu",
        dtype: Any = np.complex128,
        *,
        threads: int | None = None,
    ) -> None:
        has_branches = any(
            builtin_kind(o.gate) != "initialize" for o in as_circuit(circuit)._channels()
        )
        graph = circuit._graph(from_zero=True) if has_branches else circuit._state_graph()
        checked = as_observable(observable, circuit._output_radices())
        self.__setstate__((graph, checked, device, as_precision(dtype), as_threads(threads)))

    def __getstate__(self) -> tuple[Any, ...]:
        return self._settings

    def __setstate__(self, settings: tuple[Graph, Observable, Any, np.dtype[Any], int]) -> None:
        self._graph, self._observable, device, dtype, threads = self._settings = settings
        radices = self._observable.radices
        self._states = Pool[State](lambda: new_state(device, radices, dtype, threads))
        self._has_branches = len(self._graph.shape) == 3
        self._vms: dict[Level, VM] = {}
        if self._has_branches and not isinstance(self._states.take(), CpuState):
            raise DeviceError(
                "the mean over a circuit's branches runs on the CPU; use device='cpu'"
            )

    @property
    def num_params(self) -> int:
        return self._graph.num_params

    def value(self, x: Any = ()) -> Any:
        """The expectation value."""
        return for_each(self._value, x, self.num_params, ())

    __call__ = value

    def value_and_grad(self, x: Any = ()) -> tuple[Any, Array]:
        """The expectation value and its gradient, of shape (P,)."""
        both = for_each(self._value_then_gradient, x, self.num_params, (1 + self.num_params,))
        return both[0].item() if both.ndim == 1 else both[:, 0].copy(), both[..., 1:].copy()

    def hessian(self, x: Any = ()) -> Array:
        """The exact second derivatives, of shape (P, P). It holds P^2 states at once."""
        return np.asarray(for_each(self._hessian, x, self.num_params, (self.num_params,) * 2))

    def _value(self, x: Array) -> float:
        if self._has_branches:
            branches = self._vm(Level.FUNCTION).value(x)
            return float(np.vdot(branches, self._times(branches)).real)
        state = self._prepared(x)
        energy = state.expectation(self._observable)
        self._states.give_back(state)
        return energy

    def _value_then_gradient(self, x: Array) -> Array:
        if self._has_branches:
            vm = self._vm(Level.FUNCTION)
            product = self._times(branches := vm.value(x))
            return np.append(np.vdot(branches, product).real, 2 * vm.vjp(x, product))
        state = self._prepared(x)
        both = np.append(*state.adjoint_gradient(self._graph, x, self._observable))
        self._states.give_back(state)
        return both

    def _hessian(self, x: Array) -> Array:
        vm, count = self._vm(Level.HESSIAN), self.num_params
        value, partials = vm.value_and_grad(x)
        curving = (
            vm.hessian(x).reshape(count, count, value.size) @ self._times(value).conj().ravel()
        )
        left, right = (a.reshape(count, value.size) for a in (partials, self._times(partials)))
        return np.asarray(2 * (curving + left.conj() @ right.T).real)

    def _prepared(self, x: Array) -> State:
        state = self._states.take()
        state.reset()
        state.evolve(self._graph, x)
        return state

    def _vm(self, level: Level) -> VM:
        if level not in self._vms:
            zero = None if self._has_branches else np.eye(self._graph.shape[1], 1)
            self._vms[level] = compile_graph(self._graph, level, inputs=zero)
        return self._vms[level]

    def _times(self, states: Array) -> Array:
        """The observable times each of some states, whose last two axes are (D, 1)."""
        state = CpuState(self._observable.radices, COMPLEX128, self._settings[-1])
        products = np.empty_like(states)
        for product, amplitudes in zip(
            products.reshape(-1, state.size), states.reshape(-1, state.size), strict=True
        ):
            state.reset(amplitudes)
            product[:] = state.times(self._observable)[1]
        return products
