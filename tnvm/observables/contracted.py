"""The means in a wide cone, as contractions of <0| U^H P U |0> that need no state vector."""

import math
import random

from tnvm.bytecode.sums import Sparse
from tnvm.circuit.evaluation import lowering
from tnvm.compiler.graph import Chain, Graph
from tnvm.compiler.networks.blocks import MAX_DIMENSION, mean_network
from tnvm.compiler.networks.paths import MOVE, improved, plan_path
from tnvm.compiler.networks.trees import cost_of, eliminated
from tnvm.compiler.observables import Matrix, Term, products_of
from tnvm.errors import ResourceError
from tnvm.expr.tensor import Constant
from tnvm.observables.large import PointByPoint
from tnvm.observables.light_cones import Cone, Settings, operations_before
from tnvm.pipeline import compile_network
from tnvm.support.checks import Array
from tnvm.support.host import available_memory
from tnvm.vm.vm import VM, Level

DEFAULT_MEMORY = 1 << 30
STATE_BYTES = 64  # for each amplitude, at the peak of a gradient
_WIDE = 1 << 20  # amplitudes; a smaller state is quicker than any planning
_PLANNING = 100_000  # what an operand costs to plan, in multiply-adds
_HOPE = 100  # the most that annealing is expected to gain


class Contracted(PointByPoint):
    """`terms` has the observable's number and the graph for each product of factors."""

    def __init__(self, terms: list[tuple[int, Graph]], settings: Settings) -> None:
        self._terms, self._settings = terms, settings
        for _, graph in terms:  # refuse at once what is out of reach
            self._vm(graph)

    def _add(self, x: Array, weights: Array, means: Array, gradients: Array) -> None:
        for number, graph in self._terms:
            means[number] += self._vm(graph).value(x).real
            if weights[:, number].any():
                gradients += weights[:, number, None] * self._vm(graph).vjp(x, 1)

    def _vm(self, graph: Graph) -> VM:
        """A new one, so that only one arena is held at a time. The plans stay with the graph."""
        *_, dtype, threads, optimize, limit, executor = self._settings
        return compile_network(
            graph, Level.FUNCTION, dtype, optimize, limit or DEFAULT_MEMORY, threads, executor
        )


def contracted_if_cheaper(cone: Cone, settings: Settings) -> Contracted | None:
    """For a cone without channels. None means that its state vector is the better way."""
    dim, room = math.prod(cone.radices), settings.memory_limit or math.inf
    if dim <= _WIDE and STATE_BYTES * dim <= room:
        return None
    dense = {k: [*map(_as_dense, observable.terms)] for k, observable in cone.observables.items()}
    if any(None in terms for terms in dense.values()):
        return None
    has_room = STATE_BYTES * dim <= room and settings.dtype.itemsize * dim <= available_memory()
    budget = len(cone.operations) * dim if has_room else math.inf
    products = [(k, p) for k, terms in dense.items() for p in products_of([*filter(None, terms)])]
    supports = [[wire for factor in product for wire in factor.wires] for _, product in products]
    terms: list[tuple[int, Graph]] = []
    for (number, product), operations in zip(
        products, operations_before(cone.operations, supports), strict=True
    ):
        # The other terms are taken to cost as much as this one.
        share = budget / (len(products) - len(terms)) - _PLANNING * len(operations)
        if share < 0:
            return None
        chain = lowering.unitary_graph(cone.radices, operations, settings.indices, 0.0).body
        assert isinstance(chain, Chain)
        try:
            network = mean_network(chain, product)
        except ResourceError:  # a gate is too wide to be one tensor
            if has_room:
                return None
            raise
        if settings.optimize != "auto":
            path = plan_path(network, settings.optimize)
        elif cost_of(network, path := eliminated(network, random.Random(0))) <= _HOPE * share:
            path = improved(network, path, share / MOVE)
        if (cost := cost_of(network, path)) > share:
            return None
        budget -= cost + _PLANNING * len(operations) if has_room else 0
        terms.append((number, Graph(network._replace(path=path), (), len(settings.indices))))
    return Contracted(terms, settings)


def _as_dense(term: Term) -> Term | None:
    """None if it is a sparse matrix that is too large for that."""
    if not (isinstance(term, Matrix) and isinstance(term.matrix, Sparse)):
        return term
    matrix = term.matrix.matrix
    return (
        term._replace(matrix=Constant(matrix.toarray()))
        if matrix.shape[0] <= MAX_DIMENSION
        else None
    )
