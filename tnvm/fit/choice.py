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
)
from tnvm.fit.targets import Target
from tnvm.support.host import require_memory

METHODS = ("auto", "lm", "lbfgs", "sweep")
_WIDEST_FRAME = 64  # the dimension up to which a whole Jacobian is cheaper than a sketch
_LM_STEP_WORTH = 12  # how many gradients a step of "lm" may cost, on a shallow circuit
_SWEPT_DIMS = range(33, 256)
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
    return "lm"
