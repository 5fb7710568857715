"""A circuit on its density matrix: a chain on doubled wires, in which a channel is a small matrix.

Wire w has its row on 2 w and its column on 2 w + 1. Each dit that a condition will read gets a
wire after those, which holds its probabilities. Free ones, and wires that have ended, are at 0.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tnvm.circuit.evaluation.lowering import Indices, leaf_of, placed_factors
from tnvm.circuit.gates.channel import Channel, is_bounded, is_branching
from tnvm.circuit.gates.factors import EXCHANGE, trimmed
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.operation import Operation
from tnvm.compiler.graph import Chain, Factor, Graph
from tnvm.compiler.observables import constant_factor
from tnvm.errors import ResourceError
from tnvm.expr.cache import adjoint, stored
from tnvm.expr.tensor import AnyTensor, Constant, Symbolic
from tnvm.support.checks import Array
from tnvm.support.host import require_memory
from tnvm.support.recent import remembered

_ALWAYS_CHEAP = 1 << 12  # elements of a density matrix
BRANCH_COST = 4  # what an element of a branch costs, in those of a density matrix
_WHOLE = 16  # the side up to which a channel's matrix is not split into blocks
_NEGLIGIBLE = 1e-15


def density_graph(
    radices: tuple[int, ...],
    dits: tuple[int, ...],
    operations: Sequence[Operation],
    indices: Indices,
) -> Graph:
    chain = _Lowering(radices, dits, indices).chain(operations)
    return Graph(chain, (chain.dim,) * 2, len(indices))


def density_if_cheaper(
    radices: tuple[int, ...],
    dits: tuple[int, ...],
    operations: Sequence[Operation],
    indices: Indices,
) -> Graph | None:
    """The density graph, if it costs less than the branches or has free probabilities.

    Branches have no gradient where a free probability is 0.
    """
    dim = math.prod(radices)
    most = max(BRANCH_COST * count_branches(operations) * dim, _ALWAYS_CHEAP)
    size, is_preferred = (
        max(dim * dim, widest_doubled(operations)),
        has_free_probabilities(operations),
    )
    if size > most and not is_preferred:
        return None
    try:
        require_memory(16 * size, f"the density matrix of {len(radices)} wires")
        graph = density_graph(radices, dits, operations, indices)
        require_memory(48 * graph.shape[0], f"the density matrix of {len(radices)} wires")
    except ResourceError:
        if size <= most:
            raise
        return None
    return graph if graph.shape[0] <= most or is_preferred else None


def widest_doubled(operations: Iterable[Operation]) -> int:
    """The number of entries in the largest superoperator among the channels."""
    return max([math.prod(o.gate.radices) ** 4 for o in operations if is_branching(o.gate)] or [1])


def count_branches(operations: Iterable[Operation]) -> int:
    return math.prod([o.gate.num_operators for o in operations if isinstance(o.gate, Channel)])


def has_free_probabilities(operations: Iterable[Operation]) -> bool:
    return any(
        isinstance(gate, Channel) and is_bounded(gate) and not all(type(v) is float for v in params)
        for gate, _, params, *_ in operations
    )


def radices_of(graph: Graph) -> tuple[int, ...]:
    assert isinstance(graph.source, Chain)
    return graph.source.radices


def places_in(graph: Graph, wires: Sequence[int]) -> tuple[Array, Array]:
    """Entry (j, k) on these wires is at `rows[j] + columns[k]`, with the rest at 0."""
    radices, sides = radices_of(graph), [np.zeros(1, np.int64)] * 2
    for wire in wires:
        for side, axis in enumerate((2 * wire, 2 * wire + 1)):
            steps = np.arange(radices[axis]) * math.prod(radices[axis + 1 :])
            sides[side] = np.add.outer(sides[side], steps).ravel()
    return sides[0], sides[1]


class _Lowering:
    def __init__(self, radices: tuple[int, ...], dits: tuple[int, ...], indices: Indices) -> None:
        self._radices = [radix for radix in radices for _ in range(2)]
        self._dits, self._indices, self._factors = dits, indices, list[Factor]()
        self._slots, self._free = dict[int, int](), defaultdict[int, list[int]](list)

    def chain(self, operations: Sequence[Operation]) -> Chain:
        for operation, (is_read, last) in zip(operations, _uses_of_dits(operations), strict=True):
            when, dit = operation.when, operation.dit if is_read else None
            if any(value for read, value in when.items() if read not in self._slots):
                self._release(last - {dit})  # that dit is still 0, so it never acts
                continue
            record = None if dit is None else self._slot_for(dit)
            condition = {self._slots[read]: v for read, v in when.items() if read in self._slots}
            self._factors += [self._under(condition, f) for f in self._lower(operation, record)]
            self._release(last)
            if dit is not None and record is not None:
                self._slots[dit] = record
        return Chain(tuple(self._radices), tuple(self._factors), is_unitary=False)

    def _lower(self, operation: Operation, record: int | None) -> list[Factor]:
        gate, wires, params, *_ = operation
        rows, columns = ([2 * wire + side for wire in wires] for side in (0, 1))
        if isinstance(gate, Gate):
            left, right = (
                placed_factors(gate, on, params, self._indices) for on in (rows, columns)
            )
            return [*left, *[f._replace(tensor=_conjugate(f.tensor)) for f in right]]
        if not is_branching(gate):
            return []
        on = (*rows, *columns) if record is None else (record, *rows, *columns)
        outcomes = 0 if record is None else self._radices[record]
        require_memory(
            64 * math.prod([self._radices[w] for w in on]) ** 2, f"{gate.name}, doubled,"
        )
        if all(type(value) is float for value in params):
            return [f._replace(wires=on) for f in _fixed_factors(gate, params, outcomes)]
        return [
            Factor(*leaf_of(tensor, params, self._indices), on, levels)
            for tensor, _, _, levels in _symbolic_factors(gate._tensor, outcomes)
        ]

    def _slot_for(self, dit: int) -> int:
        """A new wire for a dit. It gets the old value, which a conditioned write may keep."""
        radix = self._dits[dit]
        if not self._free[radix]:
            self._free[radix].append(len(self._radices))
            self._radices.append(radix)
        slot = self._free[radix].pop()
        for value in range(1, radix) if dit in self._slots else ():
            levels = value * radix, value * radix + value
            self._factors.append(Factor(EXCHANGE, (), (self._slots[dit], slot), levels))
        return slot

    def _release(self, dits: Iterable[int]) -> None:
        for slot in [self._slots.pop(dit) for dit in sorted(dits) if dit in self._slots]:
            radix = self._radices[slot]
            self._factors.append(constant_factor(np.eye(radix, 1) * np.ones(radix), (slot,)))
            self._free[radix].append(slot)

    def _under(self, condition: Mapping[int, int], factor: Factor) -> Factor:
        if not condition:
            return factor
        span, joint = math.prod([self._radices[wire] for wire in factor.wires]), 0
        for slot, value in condition.items():
            joint = joint * self._radices[slot] + value
        levels = tuple([joint * span + level for level in factor.levels or range(span)])
        return factor._replace(wires=(*condition, *factor.wires), levels=levels)


def _uses_of_dits(operations: Sequence[Operation]) -> list[tuple[bool, set[int]]]:
    """For each operation: whether its outcome is ever read, and the dits that it reads last."""
    live, uses = set[int](), list[tuple[bool, set[int]]]()
    for *_, when, dit in reversed(operations):
        is_read, read = dit in live, set(when)
        if dit is not None and is_read:
            live.remove(dit)
            read.update([dit] if when else [])
        uses.append((is_read, read - live))
        live |= read
    return uses[::-1]


@remembered
def _conjugate(matrix: AnyTensor) -> AnyTensor:
    rows, columns = np.indices(matrix.shape)
    return adjoint(matrix).take((columns, rows))


@remembered
def _fixed_factors(channel: Channel, values: tuple[float, ...], outcomes: int) -> list[Factor]:
    operators = channel.kraus(values)
    matrix = _superoperator(outcomes, operators, operators.conj())
    matrix[np.abs(matrix) < _NEGLIGIBLE] = 0
    return _blocks(Constant(matrix))


@remembered
def _symbolic_factors(stack: Symbolic, outcomes: int) -> list[Factor]:
    def build() -> Symbolic:
        from tnvm.expr import symbolic

        return symbolic.squared(stack, functools.partial(_superoperator, outcomes), _NEGLIGIBLE)

    return _blocks(stored(f"{stack.key}, doubled, with {outcomes} outcomes", build))


def _superoperator(outcomes: int, left: Array, right: Array) -> Array:
    """The superoperator, sum(K x conj(K)). With `outcomes`, term k also sets a record wire to k."""
    count, rows, side = left.shape
    matrix = np.zeros((outcomes or 1, side, side, outcomes or 1, side, side), complex)
    if outcomes:
        matrix[:count, :rows, :rows] = np.einsum("kab,kcd->kacbd", left, right)[:, :, :, None]
    else:
        matrix[0, :rows, :rows, 0] = np.tensordot(left, right, (0, 0)).transpose(0, 2, 1, 3)
    return matrix.reshape(2 * [(outcomes or 1) * side**2])


def _blocks(matrix: Any) -> list[Factor]:
    """A matrix as factors. A large one is split into its diagonal blocks."""
    factors = [Factor(matrix, (), (), None)]
    if matrix.shape[0] > _WHOLE:
        from scipy.sparse.csgraph import connected_components

        _, labels = connected_components(matrix.support(), directed=False)
        is_alone = np.bincount(labels)[labels] == 1
        alone = np.flatnonzero(is_alone)
        sets = [np.flatnonzero(labels == label) for label in np.unique(labels[~is_alone])]
        sets += [alone[start : start + _WHOLE] for start in range(0, len(alone), _WHOLE)]
        factors = [Factor(matrix.take(np.ix_(s, s)), (), (), tuple(s.tolist())) for s in sets]
    return [block for factor in factors for block in trimmed(factor)]
