"""The means in one large cone: from its state, its density matrix or its branches."""

import abc
from typing import Any

import numpy as np

from tnvm.bytecode.sums import Sparse
from tnvm.circuit.evaluation.density import radices_of
from tnvm.compiler.graph import Graph
from tnvm.compiler.means import sparse_program
from tnvm.compiler.observables import Hermitian
from tnvm.devices.cpu import CpuState
from tnvm.devices.mixed import MixedState
from tnvm.devices.state import State
from tnvm.pipeline import compile_graph
from tnvm.runtime.free_list import FreeList
from tnvm.support.checks import COMPLEX128, Array
from tnvm.vm.executable import Executable
from tnvm.vm.machine import Machine
from tnvm.vm.vm import Level


class PointByPoint(abc.ABC):
    def add(self, x: Array, weights: Array, means: Array, gradients: Array) -> None:
        for arrays in zip(x, weights, means, gradients, strict=True):
            self._add(*arrays)

    @abc.abstractmethod
    def _add(self, x: Array, weights: Array, means: Array, gradients: Array) -> None: ...


class Pure(PointByPoint):
    """Evaluates a cone on a state vector, with gradients by the adjoint method."""

    def __init__(
        self, graph: Graph, observables: dict[int, Hermitian], states: FreeList[State]
    ) -> None:
        self._graph, self._observables, self._states = graph, observables, states

    def _add(self, x: Array, weights: Array, means: Array, gradients: Array) -> None:
        state, numbers = self._states.take(), list(self._observables)
        rows = np.flatnonzero(weights[:, numbers].any(axis=1)) if len(weights) else ()
        if not len(rows):
            self._prepare(state, x)
            means[numbers] += [state.expectation(term) for term in self._observables.values()]
        found = dict[int, float]()
        for row in rows:
            self._prepare(state, x)
            wanted = [k for k in numbers if weights[row, k] or not found]
            pairs = [(weights[row, k], self._observables[k]) for k in wanted]
            values, gradient = state.adjoint_gradient(self._graph, x, pairs)
            gradients[row] += gradient
            found = found or dict(zip(wanted, values, strict=True))
        means[list(found)] += list(found.values())
        self._states.give_back(state)

    def _prepare(self, state: State, x: Array) -> None:
        state.reset()
        state.evolve(self._graph, x)


class Mixed(PointByPoint):
    """Evaluates a cone on a density matrix. `observables` has a row for each, over its entries."""

    def __init__(
        self, graph: Graph, observables: Sparse, dtype: np.dtype[Any], threads: int
    ) -> None:
        radices = radices_of(graph)
        self._graph, self._read = graph, np.union1d(observables.matrix.indices, [0])
        code = Executable(sparse_program(Sparse(observables.matrix[:, self._read]), dtype))
        self._workspaces = FreeList(lambda: (MixedState(radices, dtype, threads), Machine(code)))

    def _add(self, x: Array, weights: Array, means: Array, gradients: Array) -> None:
        state, machine = workspace = self._workspaces.take()
        state.reset()
        (state.evolve_and_keep if len(weights) else state.evolve)(self._graph, x)
        machine.write("entries", state.amplitudes[self._read])
        machine.run("value")
        means += machine.planes("means")[0]
        for row, gradient in zip(weights, gradients, strict=True):
            machine.write("weights", row)
            machine.run("reverse")
            state.amplitudes.fill(0)
            state.amplitudes[self._read] = machine.read("entries")
            gradient += state.replayed(self._graph, x)
        self._workspaces.give_back(workspace)


class Branches(PointByPoint):
    """Evaluates a cone on one state vector for each Kraus branch."""

    def __init__(self, graph: Graph, observables: dict[int, Hermitian], threads: int) -> None:
        self._vm = compile_graph(graph, Level.FUNCTION)
        self._observables, self._threads = observables, threads

    def _add(self, x: Array, weights: Array, means: Array, gradients: Array) -> None:
        branches = self._vm.value(x)
        products = {
            k: times(term, self._threads, branches) for k, term in self._observables.items()
        }
        means[list(products)] += [np.vdot(branches, product).real for product in products.values()]
        for row, gradient in zip(weights, gradients, strict=True):
            cotangent = sum([row[k] * product for k, product in products.items()])
            gradient += 2 * self._vm.vjp(x, cotangent)


def times(observable: Hermitian, threads: int, states: Array) -> Array:
    """The observable times each of some states, whose last two axes are (D, 1)."""
    state, products = CpuState(observable.radices, COMPLEX128, threads), np.empty_like(states)
    for product, amplitudes in zip(
        products.reshape(-1, state.size), states.reshape(-1, state.size), strict=True
    ):
        state.reset(amplitudes)
        product[:] = state.times(observable)[1]
    return products
