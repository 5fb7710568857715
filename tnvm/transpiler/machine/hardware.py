"""`Hardware`: which gates a result may hold, where, at which angles and with what errors."""

import contextlib
import copy
import functools
import itertools
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, TypeVar

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.coupling import GRAPHS, Coupling, Edge, as_edges, is_directed
from tnvm.circuit.gates.channel import Channel
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import global_phase_gate
from tnvm.errors import (
    InvalidTypeError,
    InvalidValueError,
    OutOfRangeError,
    OutOfReachError,
    ParseError,
)
from tnvm.formats.json.decode import parse
from tnvm.formats.json.encode import as_text
from tnvm.support.checks import (
    MAX_WIRES,
    Integers,
    as_choice,
    as_float,
    as_items,
    as_radices,
    as_wires,
    show,
)
from tnvm.support.paths import FilePath, as_path, check_format, decoded, read_bytes, write_text
from tnvm.synthesis.gateset import as_gates, check_entangler
from tnvm.transpiler.machine.json_form import arguments_in, document_of

T = TypeVar("T")
Bounds = tuple[tuple[float, float], ...]  # the least and the greatest value of each parameter
Places = Iterable[Iterable[int]] | None
_GatePlaces = dict[Gate, frozenset[Edge] | None]
BROKEN = 100.0  # what stands for -ln(1 - e) at an error of 1


class Hardware:
    """A machine: its gates, the pairs of wires that they may join, and their error rates.

    Args:
        gateset: gates, or names as Qiskit spells them. A dict gives each its own places, as in
            `{"sx": None, "cx": [(0, 1)], "ecr": [(2, 1)]}`, where None is wherever it fits.
        coupling: as for `synthesize`. Directions bind only in a directed graph.
        radices: by default, wires are whatever the circuit's are.
        errors: rates from 0 to 1, as in `{("cz", (0, 1)): 3e-3, ("measure", (0,)): 1e-2}`.
        bounds: the range of each angle of a gate, as in `{"rzz": [(0, math.pi / 2)]}`.

    >>> import tnvm
    >>> hardware = tnvm.Hardware({"u3": None, "cx": [(0, 1)]}, "line", radices=3)
    >>> hardware.allows(tnvm.gates.CX, (0, 1)), hardware.allows(tnvm.gates.CX, (1, 0))
    (True, False)
    """

    def __init__(
        self,
        gateset: Iterable[Gate | str] | Mapping[Gate | str, Places],
        coupling: Coupling,
        *,
        radices: Integers | None = None,
        errors: Mapping[tuple[Gate | str, Sequence[int]], float] | None = None,
        bounds: Mapping[Gate | str, Sequence[tuple[float, float] | None]] | None = None,
    ) -> None:
        self.radices = () if radices is None else as_radices(radices)
        width = len(self.radices) or MAX_WIRES
        self.places = _as_places(gateset, width)
        is_named = isinstance(coupling, str)
        self._graph = as_choice(coupling, "coupling", list(GRAPHS)) if is_named else None
        self.edges: frozenset[Edge] | None = None  # in each direction that is allowed; None for all
        if self._graph is None or self.radices:
            self.edges = _with_gates(_as_pairs(coupling, width), self.places)
        self.errors = dict(_as_error(*item, width) for item in _items(errors, "errors"))
        for gate, _ in self.errors:
            if isinstance(gate, Gate) and gate.radices[1:] and gate not in self.places:
                raise InvalidValueError(f"errors has a rate for {gate.name}, which gateset lacks")
        self.bounds = dict(itertools.starmap(_as_bounds, _items(bounds, "bounds")))

    def __repr__(self) -> str:
        names = ", ".join(gate.name for gate in itertools.islice(self.places, 12))
        return f"<Hardware: {names} on {len(self.radices) or 'any'} wires>"

    def with_gates(self, places: _GatePlaces) -> "Hardware":
        """The same wires, edges, errors and bounds, with these gates at these places."""
        other = copy.copy(self)
        other.places = places
        vars(other).pop("_by_place", None)
        return other

    def allows(
        self, gate: Gate | Channel | str, wires: Sequence[int], params: Sequence[Any] = ()
    ) -> bool:
        """Whether a result may hold this. A free parameter is taken to keep to any bounds."""
        on, gate = tuple(wires), _named(gate)
        if self.radices and not 0 <= min(on, default=0) <= max(on, default=0) < len(self.radices):
            return False
        if not isinstance(gate, Gate):
            return True
        if gate not in self.places:
            return gate.num_params == len(gate.radices) == 1 and gate == global_phase_gate(2)
        for (low, high), value in zip(self.bounds.get(gate, ()), params, strict=False):
            if isinstance(value, int | float) and not low <= value <= high:
                return False
        places = self.places[gate]
        return self.couples(on) and (places is None or on in places)

    def save(self, path: FilePath) -> None:
        """Write it as JSON, in a form that can also be typed."""
        check_format(file := as_path(path), "JSON")
        write_text(file, as_text(document_of(self, self._graph)))

    @classmethod
    def load(cls, path: FilePath) -> "Hardware":
        document = parse(decoded(read_bytes(as_path(path))))
        try:
            return cls(**arguments_in(document))
        except (InvalidValueError, InvalidTypeError) as error:
            raise ParseError(str(error)) from None

    @contextlib.contextmanager
    def explaining_bounds(self) -> Iterator[None]:
        """A refusal for want of a gate may come of that gate's bounds."""
        try:
            yield
        except OutOfReachError as error:
            if not self.bounds:
                raise
            raise OutOfReachError(
                f"{error}. A gate with bounds serves only if it is like RZZ, and may have every "
                "angle from 0 to pi/2 or to -pi/2"
            ) from None

    def couples(self, wires: Edge) -> bool:
        """Whether a gate may be on these wires. A wide one needs each pair, in either direction."""
        if self._graph not in (None, "all") and not self.radices:  # a ring has no last wire yet
            graph = "line" if self._graph == "ring" else self._graph
            return len(wires) == 1 or wires in (_as_pairs(graph, max(wires) + 1) or ())
        if self.edges is None or len(wires) == 2:
            return self.edges is None or wires in self.edges
        return all(itertools.starmap(self.joins, itertools.combinations(wires, 2)))

    def joins(self, a: int, b: int) -> bool:
        return self.couples((a, b)) or self.couples((b, a))

    def gates_on(self, wires: Edge) -> tuple[Gate, ...]:
        radices = tuple([self.radices[wire] for wire in wires])
        gates = self._by_place.get(None, []) + self._by_place.get(wires, [])
        return tuple([g for g in gates if g.radices == radices]) if self.couples(wires) else ()

    def error_of(self, gate: Gate | Channel | str, wires: Edge) -> float:
        """-ln(1 - e). Where no rate is given, e is that of the other direction, or the mean."""
        key = gate.name if isinstance(gate, Channel) else _named(gate)
        rate = self.errors.get((key, wires), self.errors.get((key, wires[::-1])))
        rate = self._mean_errors.get(key, 0.0) if rate is None else rate
        return -math.log1p(-rate) if rate < 1 else BROKEN

    @functools.cached_property
    def _by_place(self) -> dict[Edge | None, list[Gate]]:
        gates = defaultdict[Edge | None, list[Gate]](list)
        for gate, places in self.places.items():
            for wires in (None,) if places is None else places:
                gates[wires].append(gate)
        return dict(gates)

    @functools.cached_property
    def _mean_errors(self) -> dict[Gate | str, float]:
        rates = defaultdict[Gate | str, list[float]](list)
        for (gate, _), rate in self.errors.items():
            rates[gate] += [rate] * (rate < 1)
        return {gate: statistics.fmean(known) for gate, known in rates.items() if known}


def as_hardware(given: Any) -> Hardware:
    if not isinstance(given, Hardware):
        raise InvalidTypeError(
            f"hardware must be a tnvm.Hardware, not {show(given)}; for a Qiskit backend, see "
            "tnvm.interop.qiskit.from_backend"
        )
    return given


def fitted_to(hardware: Hardware, circuit: Circuit) -> Hardware:
    """For a circuit whose wires stay where they are."""
    hardware = sized_for(hardware, circuit)
    if hardware.radices[: len(circuit.radices)] != circuit.radices:
        raise InvalidValueError(
            f"the circuit has radices {show(circuit.radices)}, and the hardware "
            f"{show(hardware.radices)}; wire k of the circuit must be wire k of the hardware"
        )
    return hardware


def sized_for(hardware: Hardware, circuit: Circuit) -> Hardware:
    """With radices, if it has none: the circuit's, and more like its last for any further wires."""
    if hardware.radices:
        return hardware
    radices, hardware = circuit.radices, hardware.with_gates(hardware.places)
    if hardware._graph:
        hardware.edges = _with_gates(_as_pairs(hardware._graph, len(radices)), hardware.places)
    width = 1 + max([wire for pair in hardware.edges or () for wire in pair], default=0)
    hardware.radices = radices + radices[-1:] * (width - len(radices))
    return hardware


def hardware_for(circuit: Circuit, gateset: Any, coupling: Any) -> Hardware:
    """From the arguments of `optimize`. What they leave open is only what the circuit has."""
    uses = Counter((o.gate, o.wires) for o in circuit if isinstance(o.gate, Gate))
    inside: set[Edge] = {p for _, on in uses if on[2:] for p in itertools.permutations(on, 2)}
    hardware = Hardware(
        () if gateset is None else gateset,
        "all" if coupling is None else coupling,
        radices=circuit.radices,
    )
    if coupling is None:
        hardware.edges = frozenset(inside | {wires for _, wires in uses if len(wires) == 2})
    if gateset is None:
        counts, places = Counter[Gate](), defaultdict[Gate, set[Edge]](inside.copy)
        for (gate, wires), count in uses.items():
            counts[gate] += count
            if len(wires) == 2 and coupling is None:
                places[gate].add(wires)
        hardware.places = {
            gate.with_label(None): frozenset(places[gate]) if gate in places else None
            for gate, _ in counts.most_common()
        }
    return hardware


def with_entangler(hardware: Hardware, entangler: Gate) -> Hardware:
    """With one gate on every edge, in the place of its own entanglers."""
    other = Hardware([entangler], "all", radices=hardware.radices)
    other.places |= {gate: on for gate, on in hardware.places.items() if len(gate.radices) == 1}
    other.edges = hardware.edges
    return other


def _named(gate: T | str) -> T | Gate | str:
    """The gate of that name, if it is a name; but a name such as "measure" stays."""
    return next(iter(as_gates([gate])), gate) if isinstance(gate, str) else gate


def _items(given: Any, name: str) -> Iterable[tuple[Any, Any]]:
    if not isinstance(given, Mapping | None):
        raise InvalidTypeError(f"{name} must be a dict, not {show(given)}; see help(tnvm.Hardware)")
    return given.items() if given else ()


def _as_places(gateset: Any, width: int) -> _GatePlaces:
    places = dict.fromkeys(as_gates([*gateset] if isinstance(gateset, Mapping) else gateset))
    for item, given in gateset.items() if isinstance(gateset, Mapping) else ():
        for gate in as_gates([item]) if given is not None else ():
            places[gate] = frozenset([_as_place(gate, wires, width) for wires in _listed(given)])
    for gate in places:
        if gate.radices[1:]:
            check_entangler(gate)
    return places


def _listed(places: Any) -> Iterable[Any]:
    return places if isinstance(places, Set) else as_items(places)


def _as_place(gate: Gate, given: Any, width: int) -> Edge:
    if len(wires := as_wires(given, width)) != len(gate.radices):
        raise InvalidValueError(
            f"{gate.name} acts on {len(gate.radices)} wires, so it cannot be on {show(given)}"
        )
    return wires


def _as_pairs(coupling: Any, width: int) -> frozenset[Edge] | None:
    if isinstance(coupling, str) and coupling == "all":
        return None
    pairs_of = itertools.combinations if is_directed(coupling) else itertools.permutations
    try:
        return frozenset(pair for edge in as_edges(coupling, width) for pair in pairs_of(edge, 2))
    except OutOfRangeError as error:
        raise OutOfRangeError(f"in the coupling, {error}") from None


def _with_gates(edges: frozenset[Edge] | None, places: _GatePlaces) -> frozenset[Edge] | None:
    """The edges on which there is some gate."""
    pairs = set[Edge]()
    for gate, given in places.items():
        if gate.radices[1:] and given is None:
            return edges
        pairs.update(pair for on in given or () for pair in itertools.combinations(on, 2))
    if not pairs:
        return edges
    return frozenset(pairs if edges is None else pairs & edges)


def _as_error(key: Any, rate: Any, width: int) -> tuple[tuple[Gate | str, Edge], float]:
    if not (isinstance(key, tuple) and len(key) == 2):
        raise InvalidTypeError(f"errors has keys such as ('cz', (0, 1)), not {show(key)}")
    if not 0 <= (rate := as_float(rate, f"the error of {show(key)}")) <= 1:
        raise InvalidValueError(f"the error of {show(key)} must be from 0 to 1, not {rate}")
    for gate in as_gates(key[:1]):
        return (gate, _as_place(gate, key[1], width)), rate
    return (key[0], as_wires(key[1], width)), rate  # such as "measure"


def _as_bounds(item: Any, given: Any) -> tuple[Gate, Bounds]:
    gates = as_gates([item])
    ranges = [None if pair is None else as_items(pair) for pair in as_items(given)]
    are_pairs = all(pair is None or len(pair) == 2 for pair in ranges)
    if [gate.num_params for gate in gates] != [len(ranges)] or not are_pairs:
        raise InvalidValueError(
            f"bounds needs a pair (low, high), or None, for each parameter of {show(item)}, "
            f"not {show(given)}"
        )
    pairs = [
        (as_float(pair[0], "a bound"), as_float(pair[1], "a bound"))
        if pair
        else (-math.inf, math.inf)
        for pair in ranges
    ]
    if any(low > high for low, high in pairs):
        raise InvalidValueError(f"the bounds of {show(item)} must have the lower one first")
    return gates[0], tuple(pairs)
