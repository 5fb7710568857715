"""What a backend offers to the plug-ins: its gates, and the pairs of qubits that they may join."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from qiskit import circuit as qc
from qiskit.transpiler import CouplingMap, Target

from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import library_gate
from tnvm.circuit.operation import Operation
from tnvm.errors import InvalidValueError
from tnvm.interop.qiskit.gates import NAMES, STANDARD, is_symbolic, reverse_wires
from tnvm.support.checks import show

_OPTIONS = "max_error objective seed tries timeout threads executor progress".split()


class Offer(NamedTuple):
    gates: dict[Gate, Any]  # each with Qiskit's own
    by_name: dict[str, Gate]
    edges: frozenset[tuple[int, ...]] | None  # directed; None for any

    def allows(self, qubits: tuple[int, ...]) -> bool:
        return len(qubits) == 1 or (
            len(qubits) > 1 and (self.edges is None or qubits in self.edges)
        )

    def coupling(self, qubits: Sequence[int]) -> Any:
        """With these qubits numbered from 0."""
        if self.edges is None:
            return "all"
        joined, numbers = CouplingMap(), dict(zip(qubits, itertools.count()))
        for wire in numbers.values():
            joined.add_physical_qubit(wire)
        for a, b in sorted(self.edges):
            joined.add_edge(numbers[a], numbers[b])
        return joined

    def made(self, operation: Operation) -> Any:
        assert isinstance(operation.gate, Gate)
        own = self.gates[operation.gate]
        return own.base_class(*operation.params) if operation.params else own


def search_options(given: Mapping[str, Any], where: str) -> dict[str, Any]:
    if unknown := [name for name in given if name not in _OPTIONS]:
        raise InvalidValueError(
            f"{where} has the unknown option {show(unknown[0])}; tnvm takes {', '.join(_OPTIONS)}"
        )
    return {"seed": 0, "progress": False, **given}


def target_of(basis: Iterable[str]) -> Any:
    target = Target()
    for name in sorted(STANDARD.keys() & basis):
        target.add_instruction(STANDARD[name])
    return target


def offer_for(target: Any, device: Any, qubits: Sequence[int]) -> Offer:
    """The commonest entangler's edges among these qubits, and the gates that all of them have."""
    is_bounded = getattr(target, "gate_has_angle_bounds", lambda _: False)  # since Qiskit 2.2
    known = {n: target.operation_from_name(n) for n in sorted(target or ()) if not is_bounded(n)}
    gates = {name: gate for name, own in known.items() if (gate := _gate_of(name, own))}
    edges, chosen = None, {*qubits}
    if device is not None:
        pairs = [(a, b) for a, b in device.get_edges() if {a, b} <= chosen]
        places = {
            name: [pair for pair in pairs if target.instruction_supported(name, pair)]
            for name, gate in gates.items()
            if len(gate.radices) == 2
        }
        most = max(places.values(), key=len, default=pairs)
        edges, alone = frozenset(most), [(qubit,) for qubit in qubits]
        gates = {
            name: gate
            for name, gate in gates.items()
            if all(
                target.instruction_supported(name, on)
                for on in (edges if name in places else alone)
            )
        }
    return Offer({gate: known[name] for name, gate in gates.items()}, gates, edges)


def _gate_of(name: str, operation: Any) -> Gate | None:
    """For a constant gate or a standard one, on one qubit or two."""
    if not isinstance(operation, qc.Gate) or operation.name != name:
        return None
    if operation.num_qubits not in (1, 2):
        return None
    is_free = all(isinstance(value, qc.Parameter) for value in operation.params)
    if is_free and operation.base_class in NAMES and name in STANDARD:
        return library_gate(NAMES[operation.base_class])
    if is_symbolic(operation) or not hasattr(operation, "__array__"):
        return None
    return Gate.from_matrix(reverse_wires(operation.to_matrix(), (2,) * operation.num_qubits))
