"""The gates that a result may hold, and the places where its entanglers may go."""

import functools
import itertools
import math
import random
from collections.abc import Sequence, Set
from typing import Any, NamedTuple

from tnvm.circuit.coupling import Edge, as_edges, is_directed
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import TABLE, library_gate
from tnvm.circuit.gates.qudits import general_gate, sum_gate
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.support.checks import as_items, show
from tnvm.support.recent import remembered
from tnvm.synthesis.parametrization import TangentSpace

MAX_ENTANGLER = 64  # its dimension
_NAMES = {name: row.name for row in TABLE for name in (row.name.lower(), row.qasm) if name}
# A backend lists these beside its gates.
_NOT_GATES = {"barrier", "delay", "measure", "reset", "global_phase"} | {
    *("box", "break_loop", "continue_loop", "for_loop", "if_else", "switch_case", "while_loop")
}


class EntanglerBlock(NamedTuple):
    """An entangler on some wires. In a search, a general gate follows it on each of them."""

    gate: Gate
    wires: Edge

    @property
    def gain(self) -> int:
        """The independent parameters that it adds to a circuit; none if it does not entangle."""
        return _gain(self.gate)


class GateSet(NamedTuple):
    local: dict[int, tuple[Gate, ...]]  # for each radix
    blocks: tuple[EntanglerBlock, ...]


def as_gateset(given: Any, coupling: Any, radices: tuple[int, ...]) -> GateSet:
    edges = as_edges(coupling, len(radices))
    if not is_directed(coupling):
        edges += [edge[::-1] for edge in edges if len(edge) == 2]
    if given is None:
        pairs = sorted({tuple([radices[w] for w in edge]) for edge in edges if len(edge) == 2})
        gates = [general_gate((radix,)) for radix in set(radices)] + [*map(_sum_gate, pairs)]
    else:
        gates = as_gates(given)
    local = {r: tuple([gate for gate in gates if gate.radices == (r,)]) for r in set(radices)}
    blocks = [
        EntanglerBlock(gate, wires)
        for gate in gates
        if len(gate.radices) > 1
        for wires in _places(len(gate.radices), edges, len(radices), is_directed(coupling))
        if tuple([radices[wire] for wire in wires]) == gate.radices
    ]
    for gate in {block.gate for block in blocks}:
        check_entangler(gate)
    return GateSet(local, tuple(blocks))


def check_entangler(gate: Gate) -> Gate:
    if math.prod(gate.radices) > MAX_ENTANGLER:
        raise InvalidValueError(
            f"{gate.name} has dimension {math.prod(gate.radices)}, and the limit for an "
            f"entangler is {MAX_ENTANGLER}; fit a template with tnvm.instantiate instead"
        )
    return gate


def as_gates(given: Any) -> list[Gate]:
    """The distinct gates, from gates or names. Of those that differ only in name, the first."""
    is_unordered = isinstance(given, Set)
    items = sorted(given, key=repr) if is_unordered else as_items(given)
    named = [item for item in items if not (isinstance(item, str) and item in _NOT_GATES)]
    return list(dict.fromkeys(map(_as_gate, named)))


def _as_gate(item: Any) -> Gate:
    if isinstance(item, Gate):
        return item
    if not isinstance(item, str):
        raise InvalidTypeError(
            f"gateset lists gates, or names such as 'cx', not {show(item)}; see tnvm.gates and "
            "Gate.from_matrix"
        )
    if (name := _NAMES.get(item.strip().lower())) is None:
        raise InvalidValueError(
            f"gateset has the unknown name {show(item)}; list each gate apart, as a Gate or as "
            f"one of {', '.join(sorted(_NAMES))}"
        )
    return library_gate(name)


def _places(width: int, edges: Sequence[Edge], num_wires: int, binds: bool) -> list[Edge]:
    """The wires where a gate may go: an edge of its width, or wires all joined in pairs."""
    if width == 2:
        return list(dict.fromkeys(edge for edge in edges if len(edge) == 2))
    joined = {frozenset(edge) for edge in edges}
    return [
        wires
        for wires in itertools.permutations(range(num_wires), width)
        if (wires in edges if binds else frozenset(wires) in joined)
        or joined.issuperset(map(frozenset, itertools.combinations(wires, 2)))
    ]


@remembered
def _gain(entangler: Gate) -> int:
    local = functools.reduce(Gate.kron, [general_gate((radix,)) for radix in entangler.radices])
    rng = random.Random(0)
    before = TangentSpace.empty(math.prod(entangler.radices)).then(local, rng)
    return before.then(entangler, rng).then(local, rng).rank - before.rank


_sum_gate = remembered(sum_gate)
