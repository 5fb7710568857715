"""The searches for a first program on the machine, as work for a thread or another process."""

from collections.abc import Callable
from typing import Generic, TypeVar

from tnvm.circuit.coupling import Edge
from tnvm.runtime import clock
from tnvm.transpiler.passes.base import Context
from tnvm.transpiler.routing.graph import CouplingGraph
from tnvm.transpiler.routing.router import Route, Router, RoutingProblem

T = TypeVar("T")


class MappingTask(Generic[T]):
    """It gives the result of `search(context)`, and the tries that were made."""

    is_short = False

    def __init__(self, search: Callable[[Context], T], context: Context, seconds: float) -> None:
        self._search, self._context, self._seconds = search, context, seconds

    def __call__(self) -> tuple[T, int]:
        context = self._context
        context.deadline = min(context.deadline, clock.now() + self._seconds)
        return self._search(context), context.tries

    def halt(self) -> None:
        self._context.deadline = 0.0


def find_route(
    problem: RoutingProblem, graph: CouplingGraph, hint: Edge | None, context: Context
) -> Route | None:
    seed, is_by_depth = hash((context.key, context.stream)), context.cost.objective == "depth"
    router = Router(problem, graph, is_by_depth, seed)
    route, context.tries = router.search(context.tries, context.has_time, hint), int(router.tries)
    return route
