"""The fixed rule by which `method=` picks a solver. docs/performance.md has its measurements."""

import math

from tnvm.compiler.graph import Chain, Graph
from tnvm.errors import ResourceError
from tnvm.fit import lm
from tnvm.fit.solvers import (
    LevenbergMarquardt,
    LimitedMemoryBFGS,
    Solver,
    Sweep,
    can_sweep,
    residual_count,
)
from tnvm.fit.targets import Target
from tnvm.support.host import require_memory

METHODS = ("auto", "lm", "lbfgs", "sweep")
_WIDEST_FRAME = 64  # the dimension up to which a whole Jacobian is cheaper than a sketch
_LARGEST_FORWARD = 1 << 16  # entries of a Jacobian from forward mode
_LARGEST_SYSTEM = 2048  # the order of a linear system
_WIDE = 32  # the dimension from which sweeps win on shallow circuits
_SHALLOW = 16  # parameters for each wire


def solver_for(target: Target, method: str, memory_limit: int | None) -> Solver:
    graph, columns = target.graph, target.columns

    def make() -> Solver:
        require_memory(
            16 * math.prod(graph.shape[:-1]) * (columns or graph.shape[-1]),
            "this fit",
            memory_limit,
        )
        name = _preferred(graph, columns) if method == "auto" else method
        try:
            if name == "lm":
                return LevenbergMarquardt(graph, columns, _model(graph, columns), memory_limit)
            if name == "sweep":
                return Sweep(graph, columns, memory_limit)
        except ResourceError:
            if method != "auto":
                raise
        return LimitedMemoryBFGS(graph, columns, memory_limit)  # which needs the least memory

    return graph.compiled((method, columns, memory_limit), make)


def _model(graph: Graph, columns: int | None) -> int:
    if columns or not isinstance(graph.body, Chain):
        return lm.FORWARD
    return lm.FRAME if graph.shape[0] <= _WIDEST_FRAME else lm.SKETCH


def _preferred(graph: Graph, columns: int | None) -> str:
    model, count, dim = _model(graph, columns), graph.num_params, graph.shape[-1]
    residuals = residual_count(graph, columns, model)
    if model == lm.FORWARD:
        return "lm" if count * residuals <= _LARGEST_FORWARD else "lbfgs"
    assert isinstance(graph.body, Chain)
    if dim >= _WIDE and count <= _SHALLOW * len(graph.body.radices) and can_sweep(graph):
        return "sweep"
    is_small = count <= 2 * dim if model == lm.SKETCH else min(count, residuals) <= _LARGEST_SYSTEM
    return "lm" if is_small else "lbfgs"
