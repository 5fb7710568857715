"""What each light cone is evaluated as, by its size; and the second derivatives of its means."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from tnvm.bytecode.sums import Sparse
from tnvm.circuit.evaluation import lowering
from tnvm.circuit.evaluation.density import density_if_cheaper, places_in
from tnvm.circuit.gates.channel import is_branching
from tnvm.circuit.parameters import Value, parameters_in
from tnvm.compiler.graph import Chain, Graph
from tnvm.compiler.means import Reading
from tnvm.devices.registry import find_device, new_state
from tnvm.devices.state import State
from tnvm.errors import DeviceError
from tnvm.observables.contracted import STATE_BYTES, contracted_if_cheaper
from tnvm.observables.joint import Joint
from tnvm.observables.large import Branches, Mixed, Pure, times
from tnvm.observables.light_cones import Cone, Settings
from tnvm.pipeline import compile_graph
from tnvm.runtime.free_list import FreeList
from tnvm.support.checks import Array
from tnvm.support.host import require_memory
from tnvm.vm.vm import VM, Level

_SMALL = 1 << 10  # elements; a larger state repays being cut into stages


class ConeEvaluator(Protocol):
    def add(self, x: Array, weights: Array, means: Array, gradients: Array) -> None:
        """Add its share of the means (B, M), and of the gradients (B, R, P) of R weighted sums.

        `x` is (B, P), and `weights` (B, R, M).
        """


def evaluators_for(cones: Sequence[Cone], settings: Settings) -> list[ConeEvaluator]:
    dits, indices, count, device, dtype, threads, *_ = settings
    is_cpu = find_device(device, dtype).name == "cpu"
    evaluators, readings = list[ConeEvaluator](), list[Reading]()

    @functools.cache
    def states(radices: tuple[int, ...]) -> FreeList[State]:
        return FreeList(lambda: new_state(device, radices, dtype, threads))

    for cone in cones:
        if not is_cpu and not is_pure(cone):
            raise DeviceError(
                "the mean over a circuit's branches runs on the CPU; use device='cpu'"
            )
        if not cone.observables:
            continue
        if is_cpu and is_pure(cone) and (contracted := contracted_if_cheaper(cone, settings)):
            evaluators.append(contracted)
            continue
        graph = _graph(cone, dits, indices)
        if settings.memory_limit is not None:
            size = graph.body.dim if isinstance(graph.body, Chain) else math.prod(graph.shape)
            require_memory(STATE_BYTES * size, "the state of a light cone", settings.memory_limit)
        if not isinstance(chain := graph.body, Chain):
            evaluators.append(Branches(graph, cone.observables, threads))
            continue
        rows = None if chain.is_unitary else _rows(cone, graph, count)
        if is_cpu and chain.dim <= _SMALL:
            readings.append(Reading(chain, rows or cone.observables))
        elif rows:
            evaluators.append(Mixed(graph, rows, dtype, threads))
        else:
            evaluators.append(Pure(graph, cone.observables, states(cone.radices)))
    return evaluators + ([Joint(readings, count, len(indices), dtype, threads)] if readings else [])


def is_pure(cone: Cone) -> bool:
    return not any(is_branching(operation.gate) for operation in cone.operations)


def hessian_of(cone: Cone, settings: Settings) -> Callable[[Array, Array], None]:
    """A function that adds the cone's Hessians at x to an array (M, P, P), by forward mode."""
    used = (value for operation in cone.operations for value in parameters_in(operation.params))
    indices: dict[Value, int] = {parameter: k for k, parameter in enumerate(dict.fromkeys(used))}
    places = [settings.indices[value] for value in indices]
    graph = _graph(cone, settings.dits, indices)
    vm, count = from_zero(graph, Level.HESSIAN, settings.memory_limit), len(places)
    is_mixed = isinstance(graph.body, Chain) and not graph.body.is_unitary
    rows = _rows(cone, graph, settings.outputs) if is_mixed else None

    def add(x: Array, hessians: Array) -> None:
        second = vm.hessian(x[places]).reshape(count**2, math.prod(vm.shape))
        block = np.ix_(places, places)
        if rows:
            means = (rows.matrix @ second.T).real
            hessians[:, block[0], block[1]] += means.reshape(len(hessians), count, count)
            return
        value, partials = vm.value_and_grad(x[places])
        for k, observable in cone.observables.items():
            moved, turned = (times(observable, settings.threads, a) for a in (value, partials))
            left, right = (a.reshape(count, value.size) for a in (partials, turned))
            curving = (second @ moved.conj().ravel()).reshape(count, count)
            hessians[k][block] += 2 * (curving + left.conj() @ right.T).real

    return add


def from_zero(graph: Graph, level: Level, memory_limit: int | None) -> VM:
    """A VM whose value is the graph applied to |0...0>."""
    states = max(graph.num_params, 1) ** level
    require_memory(16 * states * math.prod(graph.shape[:-1]), "the derivatives of this state")
    zero = np.eye(graph.shape[1], 1) if isinstance(graph.body, Chain) else None
    return compile_graph(graph, level, memory_limit=memory_limit, inputs=zero)


def _graph(cone: Cone, dits: tuple[int, ...], indices: lowering.Indices) -> Graph:
    radices, operations, *_ = cone
    if is_pure(cone):
        return lowering.unitary_graph(radices, operations, indices, 0.0)
    mixed = density_if_cheaper(radices, dits, operations, indices)
    return mixed or lowering.branching_graph(radices, operations, indices, 0.0, from_zero=True)


def _rows(cone: Cone, graph: Graph, count: int) -> Sparse:
    """Row k, times the flat density matrix, is its trace with observable k."""
    from scipy.sparse import csr_array

    rows, columns = places_in(graph, cone.remaining)
    matrices = {k: observable.as_sparse().tocoo() for k, observable in cone.observables.items()}
    numbers = np.repeat(list(matrices), [matrix.nnz for matrix in matrices.values()])
    places = np.concatenate([rows[coo.col] + columns[coo.row] for coo in matrices.values()])
    entries = np.concatenate([matrix.data for matrix in matrices.values()])
    return Sparse(csr_array((entries, (numbers, places)), (count, graph.shape[0])))
