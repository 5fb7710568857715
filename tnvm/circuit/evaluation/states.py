"""The state and the density matrix that a circuit makes from |0...0>."""

import math
from collections.abc import Callable

import numpy as np

from tnvm.circuit.contents import (
    Contents,
    channels_in,
    derived,
    graph_of,
    indices_of,
    output_radices,
    remaining_wires,
)
from tnvm.circuit.evaluation import density, probabilities, trajectory
from tnvm.circuit.gates.channel import is_branching
from tnvm.compiler.graph import Graph
from tnvm.devices.cpu import CpuState
from tnvm.errors import InvalidValueError
from tnvm.pipeline import compile_graph
from tnvm.support.checks import COMPLEX128, Array, as_parameters, as_threads
from tnvm.support.host import require_memory
from tnvm.vm.vm import Level

_IMPOSSIBLE = 1e-26  # a probability that rounding can account for


def for_each(
    function: Callable[[Array], Array], x: Array, shape: tuple[int, ...], dtype: type = float
) -> Array:
    """Apply a function of one point to a checked `x`, or to each row of a batch."""
    if x.ndim == 1:
        return function(x)
    require_memory(
        np.dtype(dtype).itemsize * len(x) * math.prod(shape), "the results of this batch"
    )
    results: Array = np.empty((len(x), *shape), dtype)
    for place, point in enumerate(x):
        results[place] = function(point)
    return results


def points_for(circuit: Contents, x: object, batch: bool = True) -> Array:
    """A user's `x`, checked."""
    return probabilities.checked(circuit, as_parameters(x, circuit.num_params, batch=batch))


def state_of(circuit: Contents, x: object) -> Array:
    def only(weights: Array) -> int:
        if np.count_nonzero(weights > _IMPOSSIBLE) > 1:
            raise InvalidValueError(
                "state needs a unitary circuit, or one with a single possible branch; use "
                "density_matrix() or kraus(), or without_final_measurements() to drop measurements"
            )
        return int(weights.argmax())

    points = points_for(circuit, x)
    return for_each(
        lambda at: one_branch(circuit, at, only), points, (_dimension(circuit),), complex
    )


def one_branch(
    circuit: Contents, x: Array, choose: trajectory.Choose, start: Array | None = None
) -> Array:
    """The final state of the remaining wires, along the branch that `choose` picks."""
    state = CpuState(circuit.radices, COMPLEX128, as_threads(None))
    if start is not None:
        state.reset(start)
    if not channels_in(circuit):
        state.evolve(graph_of(circuit), x)
        return state.amplitudes
    trajectory.follow(state, circuit, x, choose)
    ended = set(range(len(circuit.radices))).difference(
        remaining_wires(circuit)
    )  # each at one level
    return state.amplitudes.reshape(circuit.radices).sum(tuple(ended)).ravel()


def density_of(circuit: Contents, x: object) -> Array:
    points, dim = points_for(circuit, x), _dimension(circuit)
    require_memory(24 * dim * dim, "this density matrix")
    is_pure = not any(is_branching(operation.gate) for operation in channels_in(circuit))
    graph = None if is_pure else derived(circuit, "density", lambda: _density_graph(circuit))

    def at(point: Array) -> Array:
        if graph:
            rows, columns = density.places_in(graph, remaining_wires(circuit))
            return np.asarray(evolved(graph, point)[rows[:, None] + columns])
        if is_pure:
            branches = state_of(circuit, point)[None]
        else:
            vm = compile_graph(graph_of(circuit, from_zero=True), Level.FUNCTION)
            branches = vm.value(point)[..., 0]
        return np.asarray(branches.T @ branches.conj())

    return for_each(at, points, (dim, dim), complex)


def evolved(graph: Graph, x: Array, threads: int | None = None) -> Array:
    """The flat density matrix that a density graph gives from |0...0>."""
    state = CpuState(density.radices_of(graph), COMPLEX128, as_threads(threads))
    state.evolve(graph, x)
    return state.amplitudes


def _density_graph(circuit: Contents) -> Graph | None:
    return density.density_if_cheaper(
        circuit.radices, circuit.dits, circuit[:], indices_of(circuit)
    )


def _dimension(circuit: Contents) -> int:
    return math.prod(output_radices(circuit))
