"""From a circuit or a network to a VM."""

import functools
import math
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from tnvm.compiler.fragments import PARTIALS, REVERSE, VALUE, Kind, Scheme
from tnvm.compiler.graph import Contraction, Graph, Structure
from tnvm.compiler.networks.network import Network
from tnvm.compiler.networks.paths import Optimize, Optimizer, as_optimize, plan_path
from tnvm.compiler.programs import evaluation_program, reverse_program, value_shape
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.expr.tensor import Constant
from tnvm.linking import is_linked, linked, repeats_its_gates, suits_lanes
from tnvm.runtime.pool import as_executor
from tnvm.slices import NetworkVM
from tnvm.support.checks import (
    COMPLEX128,
    Array,
    as_int,
    as_memory_limit,
    as_precision,
    as_threads,
    show,
)
from tnvm.support.host import require_memory
from tnvm.vm.executable import Executable, Loaded
from tnvm.vm.vm import VM, Level

_ALWAYS_PARTIALS = 16  # the dimension up to which the fewer instructions decide
_DIM_FOR_A_GATE = 1.7
_FUSED = 32  # the dimension from which a plan's fused gates repay it within a thousand values


class Compilable(Protocol):
    """Anything that is a tensor network: a `Circuit` or a `Network`."""

    def _graph(self) -> Graph: ...


def compile(
    source: Compilable,
    level: Level = Level.GRADIENT,
    dtype: DTypeLike = np.complex128,
    *,
    optimize: Optimize = "auto",
    memory_limit: int | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
) -> VM:
    """Compile a circuit or a network to bytecode. Later edits to `source` do not reach the VM.

    Args:
        level: FUNCTION, GRADIENT or HESSIAN. A VM serves its own level and those below.
        dtype: complex128 or complex64.
        optimize: how the operands of a network or a dynamic circuit are ordered: "direct" (or
            False) takes them as they come, "greedy" and "optimal" search with opt_einsum, and
            "auto" (or True) keeps the cheapest of direct and some searches. It may also be a path
            in opt_einsum's form, or one of its path optimisers, such as cotengra's.
        memory_limit: in bytes. A contraction that needs more, or more than is free, is sliced.
            Any other such job is refused.
        threads: the most that a large batch, or the slices, may use; None is every core.
        executor: a `concurrent.futures` executor or a Dask `Client`, to share the slices.

    >>> import tnvm
    >>> circuit = tnvm.Circuit(1)
    >>> circuit.append(tnvm.gates.RY, 0)
    >>> value, gradient = tnvm.compile(circuit).value_and_grad([0.0])
    >>> gradient.real + 0
    array([[[ 0. , -0.5],
            [ 0.5,  0. ]]])
    """
    if isinstance(source, type) or not hasattr(source, "_graph"):
        raise InvalidTypeError(
            f"compile takes a tnvm.Circuit or a tnvm.Network, not {show(source)}"
        )
    level = Level(as_int(level, "level (FUNCTION, GRADIENT or HESSIAN)", 0, 2))
    as_executor(executor)
    graph, strategy = source._graph(), as_optimize(optimize)
    dtype, limits = as_precision(dtype), (as_memory_limit(memory_limit), as_threads(threads))
    if isinstance(graph.source, Contraction):
        is_lazy = isinstance(source, Network)
        return compile_network(graph, level, dtype, strategy, *limits, executor, is_lazy)
    if not isinstance(strategy, str):
        raise InvalidValueError(
            "a path is for a network, and a unitary circuit is applied gate by gate; compile its "
            "network() instead"
        )
    return compile_graph(graph, level, dtype, strategy, *limits)


def compile_network(
    graph: Graph,
    level: Level,
    dtype: np.dtype[Any],
    strategy: str | Optimizer,
    memory_limit: int | None,
    threads: int,
    executor: Any,
    is_lazy: bool = True,
) -> VM:
    """`compile` for a contraction, after its checks. Its path is chosen once, for all methods."""
    network = graph.source
    assert isinstance(network, Contraction)
    require_memory(math.prod(graph.shape) * dtype.itemsize, "the result", memory_limit)
    if network.path is None:
        find = functools.partial(plan_path, network, strategy)
        path = graph.compiled(strategy, find) if isinstance(strategy, str) else find()
        planned = Graph(network._replace(path=path), graph.shape, graph.num_params)
        graph = graph.kept(path, lambda: planned)
    load, may_reorder = _NetworkLoader(dtype), strategy == "auto"
    return NetworkVM(load, graph, may_reorder, level, memory_limit, threads, is_lazy, executor)


@dataclass(frozen=True)
class _NetworkLoader:
    """Equal ones share the slicings that a graph keeps."""

    dtype: np.dtype[Any]

    def __call__(
        self, graph: Graph, limit: int | None, order: int | None, in_lanes: bool
    ) -> Loaded | None:
        return _executable(graph, None, self.dtype, "auto", limit, order, in_lanes)


def compile_graph(
    graph: Graph,
    level: Level,
    dtype: np.dtype[Any] = COMPLEX128,
    strategy: str = "auto",
    memory_limit: int | None = None,
    threads: int = 1,
    inputs: Array | None = None,
) -> VM:
    """`compile`, after its checks. With `inputs`, the value is the graph's times that matrix."""
    right = None if inputs is None else Constant(inputs)
    load = functools.partial(_executable, graph, right, dtype, strategy, memory_limit)
    return VM(load, level, memory_limit, threads, is_lazy=graph.has_entries)


def _executable(
    graph: Graph,
    inputs: Constant | None,
    dtype: np.dtype[Any],
    strategy: str,
    memory_limit: int | None,
    order: int | None,
    in_lanes: bool,
) -> Loaded | None:
    """The code for derivatives up to `order`; None is reverse mode. Not all code has lanes.

    Pickles of a VM name this function.
    """
    results = math.prod(value_shape(graph, inputs)) * max(graph.num_params, 1) ** (order or 0)
    require_memory(results * dtype.itemsize, "the result", memory_limit)
    if in_lanes and not (inputs is None and suits_lanes(graph)):
        return None
    if (
        inputs is None
        and isinstance(graph.source, Structure)
        and (kind := _kind(graph, order, strategy))
    ):
        return linked(graph, Scheme(kind, graph.source.radices, None, dtype, in_lanes))

    def plan() -> Executable:
        if order is None:
            return Executable(reverse_program(graph, dtype, strategy), memory_limit)
        return Executable(evaluation_program(graph, order, dtype, strategy, inputs), memory_limit)

    return graph.compiled((inputs, dtype, strategy, order), plan)


def _kind(graph: Graph, order: int | None, strategy: str) -> Kind | None:
    """The kind of linked program that serves a structure, or None where a plan is quicker."""
    assert isinstance(graph.source, Structure)
    if order == 1:
        dim, gates = graph.shape[0], len(graph.source.placements)
        # A derivative is one product, or else a pass through half of the fused gates.
        return PARTIALS if dim <= max(_ALWAYS_PARTIALS, _DIM_FOR_A_GATE * gates) else None
    if order == 0 and graph.shape[0] >= _FUSED and strategy != "direct":
        return None
    is_quicker = is_linked(graph) and repeats_its_gates(graph.source)
    return {0: VALUE, None: REVERSE}.get(order) if is_quicker else None
