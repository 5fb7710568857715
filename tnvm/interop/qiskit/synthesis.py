"""The plug-in behind `transpile(..., unitary_synthesis_method="tnvm")`."""

from collections.abc import Sequence
from typing import Any

from qiskit import circuit as qc
from qiskit.converters import circuit_to_dag
from qiskit.transpiler import CouplingMap, Target
from qiskit.transpiler.passes.synthesis.plugin import UnitarySynthesisPlugin

from tnvm.circuit.gate import Gate
from tnvm.circuit.library import library_gate
from tnvm.errors import InvalidValueError
from tnvm.interop.qiskit.gates import NAMES, STANDARD, reverse_wires
from tnvm.support.checks import Array, show
from tnvm.synthesis.gateset import OutOfReachError
from tnvm.synthesis.synthesize import synthesize

_SETTINGS = (
    "max_error",
    "objective",
    "seed",
    "tries",
    "timeout",
    "threads",
    "executor",
    "progress",
)


class TnvmSynthesis(UnitarySynthesisPlugin):
    """Qiskit's own method gets the other sizes, and what the search cannot make."""

    min_qubits, max_qubits = 2, 5
    supports_basis_gates = supports_coupling_map = supports_target = True
    supports_natural_direction = supports_pulse_optimize = False
    supports_gate_lengths = supports_gate_errors = False
    supported_bases = None

    def run(self, unitary: Array, **options: Any) -> Any:
        settings: dict[str, Any] = {"seed": 0, "progress": False, **(options.get("config") or {})}
        if unknown := [name for name in settings if name not in _SETTINGS]:
            raise InvalidValueError(
                f"unitary_synthesis_plugin_config has the unknown option {show(unknown[0])}; "
                f"tnvm takes {', '.join(_SETTINGS)}"
            )
        radices = (2,) * (len(unitary).bit_length() - 1)
        device, qubits = options.get("coupling_map") or (None, range(len(radices)))
        target = options.get("target") or _target_of(options.get("basis_gates"))
        operations, coupling = _offered(target, device, qubits)
        matrix = reverse_wires(unitary, radices)
        try:
            found = synthesize(matrix, gateset=list(operations), coupling=coupling, **settings)
        except OutOfReachError:
            return None
        if not found.success:
            return None
        circuit = qc.QuantumCircuit(len(radices), global_phase=found.circuit.global_phase)
        for gate, wires, params, *_ in found.circuit:
            own = operations[gate]
            circuit.append(own.base_class(*params) if params else own, wires)
        return circuit_to_dag(circuit)


def _target_of(basis: Any) -> Any:
    target = Target()
    for name in sorted(STANDARD.keys() & (basis or ("u", "cx"))):
        target.add_instruction(STANDARD[name])
    return target


def _offered(target: Any, device: Any, qubits: Sequence[int]) -> tuple[dict[Any, Any], Any]:
    """The gates for these qubits, each with Qiskit's own, and the coupling among them.

    Wide unitaries come before the layout, so their qubits may be apart. They then get a line,
    which the layout can place on any device.
    """
    known = {name: target.operation_from_name(name) for name in sorted(target.operation_names)}
    gates = {name: gate for name, own in known.items() if (gate := _gate_of(name, own))}
    names, coupling = list(gates), "all" if device is None else "line"
    pairs = [(a, b) for a, b in (device.get_edges() if device else ()) if {a, b} <= {*qubits}]
    edges = {
        name: [pair for pair in pairs if target.instruction_supported(name, pair)]
        for name, gate in gates.items()
        if len(gate.radices) == 2
    }
    joined = CouplingMap()
    for wire in range(len(qubits)):
        joined.add_physical_qubit(wire)
    for a, b in (most := max(edges.values(), key=len, default=[])):
        joined.add_edge(qubits.index(a), qubits.index(b))
    if joined.is_connected():
        coupling, alone = joined, [(qubit,) for qubit in qubits]
        names = [
            name
            for name in gates
            if all(
                target.instruction_supported(name, on) for on in (most if name in edges else alone)
            )
        ]
    return {gates[name]: known[name] for name in names}, coupling


def _gate_of(name: str, operation: Any) -> Gate | None:
    """For a constant gate or a standard one, on one qubit or two."""
    if not isinstance(operation, qc.Gate) or operation.name != name:
        return None
    if operation.num_qubits not in (1, 2):
        return None
    is_free = all(isinstance(value, qc.Parameter) for value in operation.params)
    if is_free and operation.base_class in NAMES and name in STANDARD:
        return library_gate(NAMES[operation.base_class])
    if operation.is_parameterized() or not hasattr(operation, "__array__"):
        return None
    return Gate.from_matrix(reverse_wires(operation.to_matrix(), (2,) * operation.num_qubits))
