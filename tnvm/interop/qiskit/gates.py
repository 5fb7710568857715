"""Qiskit's classes for the gate table, and a class for the gates that Qiskit lacks."""

from typing import Any

import numpy as np
import qiskit
from qiskit.circuit import library

from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import TABLE
from tnvm.errors import InvalidTypeError
from tnvm.support.checks import Array

STANDARD = library.get_standard_gate_name_mapping()
CLASSES: dict[str, Any] = {
    row.name: STANDARD[row.qasm].base_class for row in TABLE if row.qasm in STANDARD
} | {
    "RC3X": library.RC3XGate,
    "C3X": library.C3XGate,
    "C3SQRTX": library.C3SXGate,
    "C4X": library.C4XGate,
}
NAMES = {kind: name for name, kind in CLASSES.items()}


def reverse_wires(array: Array, radices: tuple[int, ...]) -> Array:
    """A vector or square matrix over wires of these radices, with their significance reversed."""
    order = np.arange(len(array)).reshape(radices).T.ravel()
    return array[np.ix_(*[order] * array.ndim)]


class TnvmGate(qiskit.circuit.Gate):
    """A parameterised tnvm gate. It has a matrix and a definition once its parameters are bound."""

    def __init__(self, gate: Gate, params: list[Any]) -> None:
        # Qiskit's passes go by name, so a user's gate must not pass for a standard one.
        super().__init__(f"tnvm_{gate.name}", len(gate.radices), params, label=gate.name)
        self.gate = gate

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.is_parameterized():
            raise InvalidTypeError(f"{self.gate.name} has no matrix until its parameters are bound")
        matrix = self.gate.matrix([float(value) for value in self.params])
        return np.asarray(reverse_wires(matrix, self.gate.radices), dtype)

    def _define(self) -> None:
        if not self.is_parameterized():
            self.definition = qiskit.QuantumCircuit(self.num_qubits)
            self.definition.unitary(self.to_matrix(), self.definition.qubits)

    def inverse(self, annotated: bool = False) -> "TnvmGate":
        return TnvmGate(self.gate.dagger(), self.params)

    def __eq__(self, other: object) -> bool:
        same_gate = isinstance(other, TnvmGate) and self.gate == other.gate
        return same_gate and self.params == other.params  # type: ignore[attr-defined]


def is_symbolic(operation: Any) -> bool:
    """Whether any parameter is unbound. Qiskit's `is_parameterized` misses a controlled gate's."""
    return any(
        value.parameters
        for value in getattr(operation, "params", ())
        if isinstance(value, qiskit.circuit.ParameterExpression)
    )
