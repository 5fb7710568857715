"""Circuits to fit or optimize: entanglers over a coupling graph, between local gates."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.coupling import Coupling, Edge, as_edges
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.qudits import general_gate, sum_gate
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.support.checks import MAX_WIRES, Integers, as_int, as_items, show

__all__ = ["blocks", "grid", "layers"]

_MAX_PLACES = 1_000_000

_Parts = Gate | Circuit | Iterable[Gate | Circuit]


def blocks(
    radices: Integers,
    count: int,
    coupling: Coupling = "line",
    *,
    entangler: _Parts | None = None,
    local: _Parts | None = None,
) -> Circuit:
    """A template for synthesis: a local gate on each wire, then `count` blocks.

    A block is the entangler on the next edge, round and round, then a local gate on its wires.

    Args:
        radices: a number of qubits, or the number of levels of each wire.
        coupling: "line", "ring", "brick" (the line's even edges, then its odd ones), "star", "all",
            a list of edges, or a graph from NetworkX, Qiskit or BQSKit.
        entangler: a gate or circuit, or a list of them; an edge gets, in order, those that fit its
            radices. The default is |a, b> -> |a, a + b>, which is CX on qubits.
        local: the same for single wires. The default is a general gate, which is U3 on a qubit.

    >>> from tnvm import templates
    >>> templates.blocks(3, 4).count_ops()
    Counter({'U3': 11, 'CX': 4})
    """
    template = _Template(radices, count, coupling, entangler, local)
    template.check_size(1 + max(map(len, template.edges), default=0))
    template.add_locals(template.wires)
    for edge in itertools.islice(itertools.cycle(template.edges), template.count):
        template.add_entangler(edge)
        template.add_locals(edge)
    return template.circuit


def layers(
    radices: Integers,
    count: int,
    coupling: Coupling = "line",
    *,
    entangler: _Parts | None = None,
    local: _Parts | None = None,
) -> Circuit:
    """A variational ansatz: a local gate on each wire, then `count` layers.

    A layer is the entangler on every edge, then a local gate on every wire. A pair that is listed
    in both directions gets it once, in the first. The arguments are those of `blocks`.

    >>> from tnvm import gates, templates
    >>> templates.layers(4, 2, "ring", entangler=gates.CZ, local=[gates.RY, gates.RZ]).num_params
    24
    """
    template = _Template(radices, count, coupling, entangler, local)
    template.check_size(len(template.edges) + len(template.wires))
    edges, listed = [], set()
    for edge in template.edges:
        if edge[::-1] not in listed:
            edges.append(edge)
            listed.add(edge)
    template.add_locals(template.wires)
    for _ in range(template.count):
        for edge in edges:
            template.add_entangler(edge)
        template.add_locals(template.wires)
    return template.circuit


def grid(rows: int, columns: int) -> list[tuple[int, int]]:
    """The edges of a rectangular lattice whose wires are numbered row by row.

    >>> grid(2, 2)
    [(0, 1), (2, 3), (0, 2), (1, 3)]
    """
    rows, columns = as_int(rows, "rows", 1), as_int(columns, "columns", 1)
    size = as_int(rows * columns, "the number of wires", most=MAX_WIRES)
    across = [(k, k + 1) for k in range(size) if (k + 1) % columns]
    return across + [(k, k + columns) for k in range(size - columns)]


class _Template:
    def __init__(self, radices: Any, count: Any, coupling: Any, entangler: Any, local: Any) -> None:
        self.circuit = Circuit(radices)
        self.wires = range(len(self.circuit.radices))
        self.count = as_int(count, "count", 0)
        self.edges = as_edges(coupling, len(self.wires))
        if self.count and not self.edges:
            raise InvalidValueError("the coupling graph has no edges, so count must be 0")
        self._entanglers = _chooser(entangler, "entangler", sum_gate)
        self._locals = _chooser(local, "local", general_gate)

    def check_size(self, places_per_count: int) -> None:
        if self.count * places_per_count > _MAX_PLACES:
            raise InvalidValueError(
                f"count={show(self.count)} gives more than the limit of {_MAX_PLACES:,} gates"
            )

    def add_entangler(self, edge: Edge) -> None:
        for part in self._entanglers(tuple(self.circuit.radices[wire] for wire in edge)):
            self.circuit.append(part, edge)

    def add_locals(self, wires: Iterable[int]) -> None:
        for wire in wires:
            for part in self._locals((self.circuit.radices[wire],)):
                self.circuit.append(part, wire)


def _chooser(
    given: Any, what: str, default: Callable[[tuple[int, ...]], Gate]
) -> Callable[[tuple[int, ...]], Sequence[Gate | Circuit]]:
    """A function from radices to the parts that go on wires of those radices."""
    parts = () if given is None else (given,) if isinstance(given, Circuit) else as_items(given)
    if not all(isinstance(part, Gate | Circuit) for part in parts):
        raise InvalidTypeError(
            f"{what} must be a Gate, a Circuit or a list of them, not {show(given)}"
        )
    chosen: dict[tuple[int, ...], list[Gate | Circuit]] = {}

    def choose(radices: tuple[int, ...]) -> Sequence[Gate | Circuit]:
        if radices not in chosen:
            fitting = [part for part in parts if part.radices == radices]
            if parts and not fitting:
                raise InvalidValueError(
                    f"{what} has nothing for wires of radices {radices}, only for "
                    f"{show([part.radices for part in parts])}; list a gate for each kind"
                )
            chosen[radices] = [default(radices)] if given is None else fitting
        return chosen[radices]

    return choose
