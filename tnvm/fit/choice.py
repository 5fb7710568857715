"""The fixed rule by which `method=` picks a solver. docs/performance.md has its measurements."""

import math
from typing import Any

from tnvm.bytecode.arguments import parameters_of
from tnvm.compiler.graph import Graph, Placement, Structure
from tnvm.errors import InvalidValueError, ResourceError
from tnvm.fit.solvers import ByForwardMode, InTheFrame, LimitedMemoryBFGS, Solver, Sweep
from tnvm.fit.targets import Target
from tnvm.fit.workspace import Workspace, Workspaces, is_tight
from tnvm.linking import is_linked
from tnvm.support.host import require_memory
from tnvm.support.recent import Cache, remembered
from tnvm.vm.executable import Executable

METHODS = ("auto", "lm", "lbfgs", "sweep")
_WIDEST_FRAME = 64  # the dimension up to which a whole Jacobian pays
_LARGEST_FORWARD = 1 << 16  # entries of a Jacobian from forward mode
_LARGEST_SYSTEM = 2048  # the order of a linear system
_WIDE = 32  # the dimension from which sweeps win on shallow circuits
_SHALLOW = 16  # parameters for each wire


def workspace_for(target: Target, method: str, tol: float, memory_limit: int | None) -> Workspace:
    """One of the chosen solver's, ready to descend towards `target`."""
    try:
        return _chosen(target, method, memory_limit).take(target, tol)
    except ResourceError:
        if method != "auto":
            raise
    return _chosen(target, "lbfgs", memory_limit).take(target, tol)  # it needs the least memory


def _chosen(target: Target, method: str, memory_limit: int | None) -> Workspaces:
    graph = target.graph
    if graph.shape[0] >= _WIDE or method == "sweep" or type(graph.source) is not Structure:
        return _workspaces(target, method, memory_limit)
    # Here the choice follows from the sizes alone.
    key = graph.source.radices, graph.num_params, target.columns, method, memory_limit
    return _narrow.get(key) or _narrow.fetch(key, lambda: _workspaces(target, method, memory_limit))


_narrow: Cache[Workspaces] = Cache()


def _solver(target: Target, method: str) -> type[Solver]:
    graph = target.graph
    is_unitary = target.inputs is None and isinstance(graph.source, Structure)
    name = method if method != "auto" else _for_unitary(graph) if is_unitary else _for_rest(target)
    if name == "lm":
        return InTheFrame if is_unitary else ByForwardMode
    if method == "sweep" and not _can_sweep(graph):
        raise InvalidValueError(
            "method 'sweep' needs a unitary circuit in which no two gates share a parameter; "
            "use 'auto', 'lm' or 'lbfgs'"
        )
    return Sweep if name == "sweep" else LimitedMemoryBFGS


def _for_unitary(graph: Graph) -> str:
    assert isinstance(graph.source, Structure)
    count, dim = graph.num_params, graph.shape[-1]
    if dim >= _WIDE and count <= _SHALLOW * len(graph.source.radices) and _can_sweep(graph):
        return "sweep"
    return "lm" if dim <= _WIDEST_FRAME and min(count, dim * dim) <= _LARGEST_SYSTEM else "lbfgs"


def _for_rest(target: Target) -> str:
    entries = target.graph.num_params * 2 * math.prod(target.shape)
    return "lm" if entries <= _LARGEST_FORWARD else "lbfgs"


def _can_sweep(graph: Graph) -> bool:
    if not isinstance(structure := graph.source, Structure):
        return False
    places = structure.parameters or ()
    return len(set(places)) == len(places) and all(
        map(_is_unshared.__getitem__, structure.placements)
    )


def _reads_each_once(placement: Any) -> bool:
    read = [p for factor in Placement(*placement).factors for p in parameters_of(factor.arguments)]
    return len(set(read)) == len(read)


_is_unshared = Cache(_reads_each_once)


def _workspaces(target: Target, method: str, memory_limit: int | None) -> Workspaces:
    graph, columns, solver = target.graph, target.columns, _solver(target, method)
    # The frame needs each gate's own derivatives, so fusing gates would gain it little.
    if is_linked(graph) or solver is InTheFrame:
        assert isinstance(graph.source, Structure)
        count = graph.num_params if is_tight(memory_limit) else _size_class(graph.num_params)
        return _linking(solver, graph.source.radices, columns, count, memory_limit)

    def plan() -> Workspaces:
        require_memory(16 * math.prod(target.shape), "this fit", memory_limit)
        executable = Executable(solver.plan(graph, columns))
        return Workspaces(solver(target.shape, graph.num_params), executable, memory_limit)

    return graph.compiled((solver, columns, memory_limit), plan)


@remembered
def _linking(
    kind: type[Solver], radices: tuple[int, ...], columns: int | None, count: int, limit: int | None
) -> Workspaces:
    dim = math.prod(radices)
    solver = kind((dim, columns or dim), count)
    return Workspaces(solver, solver.scheme(radices, columns), limit)


def _size_class(count: int) -> int:
    """A number of parameters, rounded up so that structures of about one size share workspaces."""
    step = max(1 << max(count.bit_length() - 3, 0), 16)
    return -(-max(count, 1) // step) * step
