"""A machine's coupling graph, with integer weights for the compiled searches."""

import functools
import itertools
from collections import deque
from typing import Any

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.gate import Gate
from tnvm.support.checks import Array
from tnvm.transpiler.cost import Cost
from tnvm.transpiler.machine.basis import Basis
from tnvm.transpiler.machine.hardware import BROKEN, Hardware
from tnvm.vm.pointers import INT, INTS, Struct, StructType, ints

MAX_WIRES = 4096  # its tables have an entry for each pair
SWAP_COST = 3  # entanglers
UNREACHABLE = 1 << 36
_UNIT = 1000  # the weight of a typical edge

# It has one more place than the machine has wires. That one is next to all others, at no cost.
GRAPH = StructType(
    "CouplingGraph",
    size=INT,
    weights=INTS,  # of an entangler on each pair, or -1 where swaps should come first
    distances=INTS,  # what the swaps and the entangler cost, less a typical entangler
    firsts=INTS,  # where each place's `neighbours` start: those that it can swap with
    neighbours=INTS,
    swap_weights=INTS,  # of one entangler on the way to each of them
    readout=INTS,  # the weight of measuring each place
    local=INTS,  # and of a local gate there
    radices=INTS,
    typical=INT,
)


class CouplingGraph:
    """`weights` has that of an entangler on each pair of wires, or 0 where there is no edge."""

    def __init__(self, cost: Cost) -> None:
        hardware, self.radices = cost.basis.hardware, ints(cost.basis.radices)
        self.size = size = len(self.radices)
        errors, is_edge = np.zeros((size, size)), 1 - np.eye(size)
        if hardware.edges is not None or hardware.errors:
            is_edge[:] = 0
            for a, b in hardware.edges or itertools.combinations(range(size), 2):
                if (error := cost.basis.entangler_error((a, b))) is not None:
                    is_edge[a, b], is_edge[b, a], errors[a, b], errors[b, a] = 1, 1, error, error
        typical = max(float(np.median(errors[is_edge > 0])), 1e-9) if is_edge.any() else 1.0
        if cost.objective == "error" and errors.any():
            self._scale, base = _UNIT / typical, 1
        else:  # errors only break ties, unless a part is broken
            self._scale, base = 0.01 * _UNIT / max(typical, 1e-3), _UNIT
        self.weights = ints(is_edge * (base + self._scaled(errors)))
        self.readout = self._scaled([hardware.error_of("measure", (k,)) for k in range(size)])
        self.local = self._scaled([*map(cost.basis.local_error, range(size))])
        self.local += [0 if cost.basis.local(k).is_universal else 100 * _UNIT for k in range(size)]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "struct"}

    @property
    def is_complete(self) -> bool:
        return np.count_nonzero(self.weights) == self.size * (self.size - 1)

    @functools.cached_property
    def typical(self) -> int:
        return int(np.median(self.weights[self.weights > 0])) if self.weights.any() else _UNIT

    @functools.cached_property
    def swap_weights(self) -> Array:
        """Only wires of one radix can swap."""
        return np.asarray(self.weights * (self.radices[:, None] == self.radices))

    @functools.cached_property
    def distances(self) -> Array:
        """The least weight of swaps that bring two wires to an edge, and of an entangler there.

        These are shortest paths through two copies of the graph, which the entangler joins.
        """
        from scipy.sparse import block_array, csr_array
        from scipy.sparse.csgraph import dijkstra

        swaps = csr_array(SWAP_COST * self.swap_weights)
        layers = block_array([[swaps, csr_array(self.weights)], [None, swaps]], format="csr")
        found = dijkstra(layers, indices=range(self.size))[:, self.size :]
        return ints(np.minimum(found, UNREACHABLE))

    @functools.cached_property
    def struct(self) -> Struct:
        is_direct = (self.weights > 0) & (self.weights <= self.distances)
        sources, targets = np.nonzero(self.swap_weights)
        return GRAPH.new(
            size=self.size + 1,
            weights=np.pad(np.where(is_direct, self.weights, -1), (0, 1)),
            distances=np.pad(self.distances - self.typical, (0, 1)),
            firsts=np.searchsorted(sources, range(self.size + 2)),
            neighbours=targets.copy(),
            swap_weights=self.swap_weights[sources, targets],
            readout=np.append(self.readout, 0),
            local=self.local,
            radices=np.append(self.radices, 0),
            typical=self.typical,
        )

    def connected(self, wires: Edge) -> Edge:
        """These wires, and after them any others that it takes to join them."""
        reached, wanted = {wires[0]: wires[0]}, dict.fromkeys(wires)
        joined, waiting = {wires[0]}, deque([wires[0]])
        while waiting and len(joined) < len(wanted):
            for other in self.neighbours[wire := waiting.popleft()]:
                if other in reached:
                    continue
                reached[other] = wire
                waiting.appendleft(other) if other in wanted else waiting.append(other)
                while other not in joined and other in wanted:
                    joined.add(other)
                    wanted[other := reached[other]] = None
        return tuple(wanted)

    def masks(self, wires: Edge) -> list[int]:
        """For each of some wires, a bit for each of them that is its neighbour."""
        bits = {wire: 1 << k for k, wire in enumerate(wires)}
        return [sum([bits.get(other, 0) for other in self.neighbours[wire]]) for wire in wires]

    @functools.cached_property
    def neighbours(self) -> list[list[int]]:
        """Those that each wire can swap with."""
        return [np.flatnonzero(row).tolist() for row in self.swap_weights]

    def _scaled(self, errors: Any) -> Array:
        return ints(np.minimum(np.multiply(errors, self._scale), 10_000 * _UNIT))


def largest_part(hardware: Hardware) -> int:
    """The number of wires in its largest connected part."""
    return int(np.bincount(_parts(hardware)).max())


def without_broken_parts(hardware: Hardware, circuit: Circuit, fixed: Edge | None) -> Hardware:
    """Without the edges on which every gate, or a wire's local gate, has an error rate of 1.

    They stay if the circuit needs them. The searches then use them as little as they can.
    """
    if 1 not in hardware.errors.values():
        return hardware
    basis, usable = Basis(hardware), hardware.with_gates(hardware.places)
    pairs = hardware.edges or itertools.permutations(range(len(hardware.radices)), 2)
    usable.edges = frozenset([on for on in pairs if (basis.entangler_error(on) or 0) < BROKEN])
    if fixed is None:
        return usable if largest_part(usable) >= len(circuit.radices) else hardware
    parts = _parts(usable)[[*fixed]].tolist()
    gates = [operation for operation in circuit if isinstance(operation.gate, Gate)]
    return usable if all(len({parts[k] for k in gate.wires}) == 1 for gate in gates) else hardware


def _parts(hardware: Hardware) -> Array:
    """The number of each wire's connected part."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    if hardware.edges is None:
        return np.zeros(len(hardware.radices), np.int64)
    pairs = ints([*hardware.edges]).reshape(-1, 2).T
    graph = csr_array((np.ones(pairs.shape[1]), pairs), (len(hardware.radices),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1])
