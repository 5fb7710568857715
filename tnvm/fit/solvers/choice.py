"""The fixed rule by which `method=` picks a solver. docs/performance.md has its measurements."""

import bisect
import contextlib
import math
from typing import NamedTuple

import numpy as np

from tnvm.compiler.graph import Graph, Structure
from tnvm.errors import InvalidValueError, ResourceError
from tnvm.fit.solvers.kinds import (
    GaussNewton,
    LimitedMemoryBFGS,
    Solver,
    Sweep,
    TangentLM,
    UnitaryLM,
    shares_within_gates,
)
from tnvm.fit.solvers.workspace import Workspace, WorkspacePool, is_tight
from tnvm.fit.targets import Target
from tnvm.linking import is_linked
from tnvm.support.host import require_memory
from tnvm.support.recent import Cache, remembered
from tnvm.vm.executable import Executable

METHODS = ("auto", "lm", "lbfgs", "sweep")
_WIDEST_FRAME = 64  # the dimension up to which a whole Jacobian pays
_LARGEST_FORWARD = 1 << 16  # entries of a Jacobian from forward mode
_LARGEST_SYSTEM = 2048  # the order of a linear system
_ROWS_FOR_A_PARAMETER = 3  # complex ones, in a Jacobian on random states
_LARGEST_PRECISE = 3e9  # the flops of one factorisation, which nothing can interrupt
_WIDE = 32  # the dimension from which sweeps win on shallow circuits
_SHALLOW, _DEEPEST_SWEPT = 16, 32  # parameters for each wire
_SPARE, _FEW = 4, 80  # from this many parameters for each entry, and in all, a state is swept
_HANDED_OVER = 1e-2  # sweeps bring a state this near in a third of the steps, and then they crawl


class Goal(NamedTuple):
    target: Target
    method: str
    tol: float
    memory_limit: int | None = None


def workspace_for(goal: Goal) -> Workspace:
    """A workspace of the chosen solver, prepared but not loaded."""
    target, method, tol, memory_limit = goal
    try:
        pool = chosen_pool(target, method, memory_limit)
        hands_over = pool.solver.name == "sweep" and method == "auto" and _sweeps_crawl(target)
        return pool.take().prepare(target, max(tol, _HANDED_OVER) if hands_over else tol)
    except ResourceError:
        if method != "auto":
            raise
    return chosen_pool(target, "lbfgs", memory_limit).take().prepare(target, tol)  # least memory


def fallback_workspace(goal: Goal) -> Workspace | None:
    """A workspace of a second method, for when the first has failed. It freezes no parameter."""
    target, _, tol, memory_limit = goal
    is_first = _solver(target, "auto") is LimitedMemoryBFGS
    if not is_first or _can_sweep(target.graph):
        with contextlib.suppress(ResourceError):
            pool = chosen_pool(target, "sweep" if is_first else "lbfgs", memory_limit)
            return pool.take().prepare(target, tol).load()
    return None


def workspace_after_sweeps(goal: Goal) -> Workspace | None:
    """A workspace that goes on where sweeps crawl: that of the method which they stand in for."""
    target, _, tol, memory_limit = goal
    method = _without_sweeps(target) if _is_unitary(target) and _sweeps_crawl(target) else "lbfgs"
    with contextlib.suppress(ResourceError):
        return chosen_pool(target, method, memory_limit).take().prepare(target, tol).load()
    return None


def precise_workspace(goal: Goal) -> Workspace | None:
    """A workspace for Gauss-Newton in double precision, if the method allows and can afford it."""
    target, method, tol, memory_limit = goal
    if method not in ("auto", "lm") or not (count := target.graph.num_params):
        return None
    # Near a solution, what a wide unitary does to a few random states tells all.
    columns = 2 + _ROWS_FOR_A_PARAMETER * count // target.shape[-2]
    if _is_unitary(target) and 2 * columns <= target.shape[-1]:
        target, tol = _on_random_states(target, columns), tol / 4
    if count <= most_precise_params(target.shape):
        with contextlib.suppress(ResourceError):
            return _pool_for(target, GaussNewton, memory_limit).take().prepare(target, tol).load()
    return None


@remembered
def most_precise_params(shape: tuple[int, ...]) -> int:
    """The most parameters for which a descent in double precision is affordable."""
    counts = range(1, 1 << 24)
    return bisect.bisect(
        counts, _LARGEST_PRECISE, key=lambda n: GaussNewton(shape, n).extra_flops(n)
    )


def _on_random_states(target: Target, count: int) -> Target:
    states = np.random.default_rng(0).normal(size=(target.shape[-1], 2 * count)).view(complex)
    states /= np.linalg.norm(states, axis=0)
    return target._replace(inputs=states, outputs=target.outputs @ states)


def penalty_workspace(goal: Goal) -> Workspace:
    """A workspace for L-BFGS, the one solver that minimises a penalty."""
    return workspace_for(goal._replace(method="lbfgs", tol=0.0)).load()


def chosen_pool(target: Target, method: str, memory_limit: int | None) -> WorkspacePool:
    graph, source, columns = target.graph, target.graph.source, target.columns
    is_narrow = graph.shape[0] < _WIDE
    if columns and (_has_spare_parameters(target) or not _has_a_small_jacobian(target)):
        is_narrow = False
    if type(source) is not Structure or not is_narrow or method == "sweep" or target.freedom:
        return _pool_for(target, _solver(target, method), memory_limit)
    # Here the choice follows from the sizes alone.
    key = source.radices, graph.num_params, columns, method, memory_limit
    return narrow_pools.fetch(key, lambda: _pool_for(target, _solver(target, method), memory_limit))


narrow_pools: Cache[WorkspacePool] = Cache()


def _is_unitary(target: Target) -> bool:
    return target.inputs is None and isinstance(target.graph.source, Structure)


def _solver(target: Target, method: str) -> type[Solver]:
    is_unitary = _is_unitary(target)
    name = method if method != "auto" else (_for_unitary if is_unitary else _for_rest)(target)
    if name == "lm":
        return UnitaryLM if is_unitary and not target.freedom else TangentLM
    if method == "sweep" and not _can_sweep(target.graph):
        raise InvalidValueError(
            "method 'sweep' needs a unitary circuit in which no two gates share a parameter; "
            "use 'auto', 'lm' or 'lbfgs'"
        )
    return Sweep if name == "sweep" else LimitedMemoryBFGS


def _for_unitary(target: Target) -> str:
    graph = target.graph
    if graph.shape[-1] >= _WIDE and _is_shallow(graph, _DEEPEST_SWEPT) and _suits_sweeps(graph):
        return "sweep"
    return _without_sweeps(target)


def _without_sweeps(target: Target) -> str:
    count, dim = target.graph.num_params, target.graph.shape[-1]
    return "lm" if dim <= _WIDEST_FRAME and min(count, dim * dim) <= _LARGEST_SYSTEM else "lbfgs"


def _for_rest(target: Target) -> str:
    is_shallow = _is_shallow(target.graph, _SHALLOW) and not _has_a_small_jacobian(target)
    is_easy = _has_spare_parameters(target) and not target.limits
    if (is_shallow or is_easy) and _suits_sweeps(target.graph):
        return "sweep"
    return "lm" if _has_a_small_jacobian(target) else "lbfgs"


def _has_a_small_jacobian(target: Target) -> bool:
    return target.graph.num_params * 2 * math.prod(target.shape) <= _LARGEST_FORWARD


def _has_spare_parameters(target: Target) -> bool:
    """Forward mode is quadratic in the depth, and with so many any method takes few steps."""
    return target.graph.num_params >= max(_SPARE * math.prod(target.shape), _FEW)


def _sweeps_crawl(target: Target) -> bool:
    if _is_unitary(target):
        return not _is_shallow(target.graph, _SHALLOW)
    return not _has_spare_parameters(target)


def _is_shallow(graph: Graph, most: int) -> bool:
    return isinstance(graph.source, Structure) and graph.num_params <= most * len(
        graph.source.radices
    )


def _can_sweep(graph: Graph) -> bool:
    if not isinstance(structure := graph.source, Structure):
        return False
    places = structure.parameters or ()
    return len(set(places)) == len(places)


def _suits_sweeps(graph: Graph) -> bool:
    structure = graph.source
    return (
        isinstance(structure, Structure)
        and _can_sweep(graph)
        and not shares_within_gates(structure)
    )


def _pool_for(target: Target, solver: type[Solver], memory_limit: int | None) -> WorkspacePool:
    graph, columns = target.graph, target.columns
    # A unitary's Jacobian needs each gate's own derivatives, so fusing gates would gain it little.
    is_by_gates = solver is GaussNewton or (solver.name == "lm" and not columns)
    if isinstance(graph.source, Structure) and (is_by_gates or is_linked(graph)):
        count = graph.num_params if is_tight(memory_limit) else _size_class(graph.num_params)
        return linking_pool(solver, graph.source.radices, columns, count, memory_limit)

    def plan() -> WorkspacePool:
        require_memory(16 * math.prod(target.shape), "this fit", memory_limit)
        executable = Executable(solver.plan(graph, columns))
        return WorkspacePool(solver(target.shape, graph.num_params), executable, memory_limit)

    return graph.compiled((solver, columns, memory_limit), plan)


@remembered
def linking_pool(
    kind: type[Solver], radices: tuple[int, ...], columns: int | None, count: int, limit: int | None
) -> WorkspacePool:
    dim = math.prod(radices)
    solver = kind((dim, columns or dim), count)
    return WorkspacePool(solver, solver.scheme(radices, columns), limit)


def _size_class(count: int) -> int:
    """A number of parameters, rounded up so that structures of about one size share workspaces."""
    step = max(1 << max(count.bit_length() - 3, 0), 16)
    return -(-max(count, 1) // step) * step
