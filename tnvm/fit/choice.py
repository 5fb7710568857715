"""The fixed rule by which `method=` picks a solver. docs/performance.md has its measurements."""

from tnvm.compiler.graph import Chain, Graph
from tnvm.fit import lm
from tnvm.fit.solvers import LevenbergMarquardt, LimitedMemoryBFGS, Solver, Sweep
from tnvm.fit.targets import Target

METHODS = ("auto", "lm", "lbfgs", "sweep")
FORCE = [None]


def solver_for(target: Target, method: str, memory_limit: int | None) -> Solver:
    graph, columns = target.graph, target.columns

    def make() -> Solver:
        if method == "sweep":
            return Sweep(graph, columns, memory_limit)
        if method == "lbfgs":
            return LimitedMemoryBFGS(graph, columns, memory_limit)
        return LevenbergMarquardt(graph, columns, _model(graph, columns), memory_limit)

    return graph.compiled((method, columns, memory_limit, FORCE[0]), make)


def _model(graph: Graph, columns: int | None) -> int:
    if FORCE[0] is not None:
        return FORCE[0]
    if columns or not isinstance(graph.body, Chain):
        return lm.FORWARD
    return lm.FRAME if graph.shape[0] <= 64 else lm.SKETCH
