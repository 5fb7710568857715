"""Light cones: a local term needs only the operations that can reach its wires."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tnvm.circuit.evaluation.lowering import Indices
from tnvm.circuit.gates.channel import Channel, is_branching
from tnvm.circuit.gates.gate import Gate, factors_of
from tnvm.circuit.liveness import follow_wires
from tnvm.circuit.operation import Operation
from tnvm.compiler.fusion import is_diagonal
from tnvm.compiler.networks.paths import Optimizer
from tnvm.compiler.observables import Hermitian, Term
from tnvm.support.recent import remembered

_OPERATION, _CONE = 64, 8  # what one costs by itself: in elements of a state; in operations
_GAIN = 2  # that cones must promise


class Cone(NamedTuple):
    """Part of a circuit, on wires of its own, and its share of each observable."""

    radices: tuple[int, ...]
    operations: Sequence[Operation]
    remaining: tuple[int, ...]  # the wires that it does not end, on which the observables are
    observables: dict[int, Hermitian]


class Settings(NamedTuple):
    """How the cones of one `Expectation` are evaluated."""

    dits: tuple[int, ...]
    indices: Indices
    outputs: int  # how many observables
    device: Any
    dtype: np.dtype[Any]
    threads: int
    optimize: str | Optimizer
    memory_limit: int | None
    executor: Any


class _Past(NamedTuple):
    wires: set[int]
    positions: set[int]


def light_cones(
    radices: tuple[int, ...], operations: Sequence[Operation], observables: Sequence[Sequence[Term]]
) -> list[Cone]:
    """The terms' backward light cones; or the whole circuit as one, if they would save little."""
    everything = _Past(set(range(len(radices))), set(range(len(operations))))
    supports = dict.fromkeys(term.wires for terms in observables for term in terms)
    found = _pasts(radices, operations, supports, everything)
    pasts, places = found or ([everything], dict.fromkeys(supports, 0))
    shares: list[dict[int, list[Term]]] = [defaultdict(list) for _ in pasts]
    for number, terms in enumerate(observables):
        for term in terms:
            shares[places[term.wires]][number].append(term)
    return [_cone(radices, operations, *pair) for pair in zip(pasts, shares, strict=True)]


def _pasts(
    radices: tuple[int, ...],
    operations: Sequence[Operation],
    supports: Iterable[tuple[int, ...]],
    everything: _Past,
) -> tuple[list[_Past], dict[tuple[int, ...], int]] | None:
    """The cones, and for each support the index of one that covers it; None if too costly."""
    budget = _cost(radices, operations, everything) // _GAIN
    earlier, last = _predecessors(operations)
    places: dict[tuple[int, ...], int] = {(): 0}
    pasts, hosts = list[_Past](), defaultdict[int, list[int]](list)
    ends = {wires: set[int]().union(*map(last.__getitem__, wires)) for wires in supports if wires}
    for wires in sorted(ends, key=lambda support: (-len(ends[support]), -len(support))):
        for place in hosts[wires[0]]:
            if pasts[place].wires.issuperset(wires) and pasts[place].positions >= ends[wires]:
                break
        else:
            positions = _with_predecessors(ends[wires], earlier)
            past = _Past({*wires}.union(*[operations[k].wires for k in positions]), positions)
            if (budget := budget - _cost(radices, operations, past)) < 0:
                return None
            place = len(pasts)
            pasts.append(past)
            for wire in past.wires:
                hosts[wire].append(place)
        places[wires] = place
    return pasts or [_Past({0}, set())], places


def operations_before(
    operations: Sequence[Operation], supports: Iterable[Sequence[int]]
) -> Iterator[list[Operation]]:
    """For each support, just the operations in its own light cone."""
    earlier, last = _predecessors(operations)
    for wires in supports:
        ends = set[int]().union(*map(last.__getitem__, wires))
        yield [operations[k] for k in sorted(_with_predecessors(ends, earlier))]


def _with_predecessors(ends: set[int], earlier: list[set[int]]) -> set[int]:
    positions, waiting = set(ends), list(ends)
    for position in waiting:
        waiting += (new := earlier[position] - positions)
        positions |= new
    return positions


def _predecessors(operations: Sequence[Operation]) -> tuple[list[set[int]], dict[int, list[int]]]:
    """Each operation's predecessors; and the last operations on each wire, and on each ~dit.

    Diagonal gates commute, so each follows only the latest other operation on each of its wires.
    """
    earlier, last = list[set[int]](), defaultdict[int, list[int]](list)
    others = dict[int, int]()
    for position, (gate, wires, _, when, dit) in enumerate(operations):
        if not when and _is_diagonal(gate):
            earlier.append({others[wire] for wire in wires if wire in others})
            for wire in wires:
                last[wire].append(position)
            continue
        written = wires if dit is None else (*wires, ~dit)
        read = (*written, *[~read_dit for read_dit in when]) if when else wires
        earlier.append({place for line in read for place in last[line]})
        for line in written:
            last[line], others[line] = [position], position
    return earlier, last


@remembered
def _is_diagonal(gate: Gate | Channel) -> bool:
    return isinstance(gate, Gate) and all(map(is_diagonal, factors_of(gate)))


def _cost(radices: tuple[int, ...], operations: Sequence[Operation], past: _Past) -> int:
    """An estimate of the state entries that evaluating a cone touches."""
    size = math.prod([radices[wire] for wire in past.wires])
    is_mixed = any(is_branching(operations[k].gate) for k in past.positions)
    return (len(past.positions) + _CONE) * ((size * size if is_mixed else size) + _OPERATION)


def _cone(
    radices: tuple[int, ...],
    operations: Sequence[Operation],
    past: _Past,
    shares: dict[int, list[Term]],
) -> Cone:
    wires = sorted(past.wires)
    inside = [operations[k] for k in sorted(past.positions)]
    if len(wires) < len(radices):
        numbers = {wire: number for number, wire in enumerate(wires)}
        inside = [o._replace(wires=tuple([numbers[wire] for wire in o.wires])) for o in inside]
    ended = {wire for wire, is_live in follow_wires(inside, {}).items() if not is_live}
    remaining = tuple([number for number in range(len(wires)) if number not in ended])
    places = {wires[number]: place for place, number in enumerate(remaining)}
    outputs = tuple([radices[wire] for wire in places])
    observables = {
        number: Hermitian(
            outputs, [t._replace(wires=tuple([places[w] for w in t.wires])) for t in terms]
        )
        for number, terms in shares.items()
    }
    return Cone(tuple([radices[wire] for wire in wires]), inside, remaining, observables)
