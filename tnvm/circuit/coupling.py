"""Coupling graphs: which wires an entangler may join."""

import itertools
from collections.abc import Callable, Iterable, Set
from typing import Any, Protocol

from tnvm.errors import InvalidValueError
from tnvm.support.checks import as_choice, as_items, as_wires, show

Edge = tuple[int, ...]


class HasEdges(Protocol):
    @property
    def edges(self) -> Iterable[Iterable[int]]: ...


Coupling = str | Iterable[Iterable[int]] | HasEdges
GRAPHS: dict[str, Callable[[int], Iterable[Edge]]] = {
    "line": lambda n: itertools.pairwise(range(n)),
    "ring": lambda n: itertools.pairwise([*range(n), 0] if n > 2 else range(n)),
    "brick": lambda n: ((k, k + 1) for first in (0, 1) for k in range(first, n - 1, 2)),
    "star": lambda n: ((0, k) for k in range(1, n)),
    "all": lambda n: itertools.combinations(range(n), 2),
}


def as_edges(coupling: Any, num_wires: int) -> list[Edge]:
    if isinstance(coupling, str):
        coupling = GRAPHS[as_choice(coupling, "coupling", list(GRAPHS))](num_wires)
    given = getattr(coupling, "edges", coupling)  # NetworkX iterates over its nodes
    items = tuple(given) if isinstance(given, Set) else as_items(given)
    edges = [as_wires(edge, num_wires) for edge in items]
    if any(len(edge) < 2 for edge in edges):
        raise InvalidValueError(
            f"coupling must list edges of two or more wires, as in [(0, 1)], not {show(coupling)}"
        )
    return sorted(edges) if isinstance(given, Set) else edges


def is_directed(coupling: Any) -> bool:
    """Whether it is a directed graph: Qiskit's `CouplingMap`, or a NetworkX `DiGraph`."""
    return hasattr(coupling, "is_symmetric") or getattr(coupling, "is_directed", bool)()
