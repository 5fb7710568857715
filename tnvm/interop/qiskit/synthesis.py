"""The plug-in behind `transpile(..., unitary_synthesis_method="tnvm")`."""

from typing import Any

from qiskit import circuit as qc
from qiskit.converters import circuit_to_dag
from qiskit.transpiler.passes.synthesis.plugin import UnitarySynthesisPlugin

from tnvm.errors import OutOfReachError
from tnvm.interop.qiskit.backends import offer_for, search_options, target_of
from tnvm.interop.qiskit.gates import reverse_wires
from tnvm.support.checks import Array
from tnvm.synthesis.synthesize import synthesize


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
        offer = offer_for(target, device, qubits)
        coupling = offer.coupling(qubits)
        if device is not None and not coupling.is_connected():
            # Wide unitaries come before the layout, which can place a line on any device.
            offer, coupling = offer_for(target, None, qubits), "line"
        matrix = reverse_wires(unitary, radices)
        try:
            found = synthesize(matrix, gateset=list(offer.gates), coupling=coupling, **settings)
        except OutOfReachError:
            return None
        if not found.success:
            return None
        circuit = qc.QuantumCircuit(len(radices), global_phase=found.circuit.global_phase)
        for operation in found.circuit:
            circuit.append(offer.made(operation), operation.wires)
        return circuit_to_dag(circuit)
