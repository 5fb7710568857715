"""The plug-in behind `transpile(..., unitary_synthesis_method="tnvm")`."""

from collections.abc import Sequence
from typing import Any

from qiskit import circuit as qc
from qiskit.converters import circuit_to_dag
from qiskit.transpiler import CouplingMap
from qiskit.transpiler.passes.synthesis.plugin import UnitarySynthesisPlugin

from tnvm.circuit.gates.gate import Gate
from tnvm.errors import OutOfReachError
from tnvm.interop.qiskit.backends import machine_of, search_options, target_of
from tnvm.interop.qiskit.gates import reverse_wires
from tnvm.support.checks import Array
from tnvm.synthesis.synthesize import synthesize
from tnvm.transpiler.machine.hardware import Hardware


class TnvmSynthesis(UnitarySynthesisPlugin):
    """Qiskit's own method gets the other sizes, and what the search cannot make."""

    min_qubits, max_qubits = 2, 5
    supports_basis_gates = supports_coupling_map = supports_target = True
    supports_natural_direction = supports_pulse_optimize = False
    supports_gate_lengths = supports_gate_errors = False
    supported_bases = None

    def run(self, unitary: Array, **options: Any) -> Any:
        settings = search_options(options.get("config") or {}, "unitary_synthesis_plugin_config")
        radices = (2,) * (len(unitary).bit_length() - 1)
        device, qubits = options.get("coupling_map") or (None, range(len(radices)))
        target = options.get("target") or target_of(options.get("basis_gates") or ("u", "cx"))
        machine = machine_of(target)
        gates, coupling = _offered(machine.hardware, device, qubits)
        if device is not None and not coupling.is_connected():
            # Wide unitaries come before the layout, which can place a line on any device.
            gates, coupling = _offered(machine.hardware, None, qubits)[0], "line"
        matrix = reverse_wires(unitary, radices)
        try:
            found = synthesize(matrix, gateset=gates, coupling=coupling, **settings)
        except OutOfReachError:
            return None
        if not found.success:
            return None
        circuit = qc.QuantumCircuit(len(radices), global_phase=found.circuit.global_phase)
        for gate, wires, params, *_ in found.circuit:
            assert isinstance(gate, Gate)
            circuit.append(machine.operation_for(gate, params), wires)
        return circuit_to_dag(circuit)


def _offered(hardware: Hardware, device: Any, qubits: Sequence[int]) -> tuple[list[Gate], Any]:
    """The commonest entangler's edges among some qubits, and the gates that all of those have."""
    gates = [
        gate for gate in hardware.places if gate not in hardware.bounds and not gate.radices[2:]
    ]
    if device is None:
        return gates, "all"
    pairs = [pair for pair in device.get_edges() if {*pair} <= {*qubits}]
    options = [[p for p in pairs if hardware.allows(gate, p)] for gate in gates if gate.radices[1:]]
    places = {1: [(qubit,) for qubit in qubits], 2: max(options, key=len, default=pairs)}
    coupling = CouplingMap()
    for wire in range(len(qubits)):
        coupling.add_physical_qubit(wire)
    for pair in sorted(places[2]):
        coupling.add_edge(*map([*qubits].index, pair))
    gates = [g for g in gates if all(hardware.allows(g, on) for on in places[len(g.radices)])]
    return gates, coupling
