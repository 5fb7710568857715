"""Which gates the writers take apart, so that a wide one never needs its matrix."""

from collections.abc import Sequence
from typing import Any

from tnvm.circuit.gates.gate import Gate, factors_of
from tnvm.circuit.gates.recognition import parts_of
from tnvm.decompose.controlled import Decomposition, lower
from tnvm.errors import OutOfReachError
from tnvm.interop.building import MAX_DENSE

MAX_PLAIN = 5  # the qubits up to which any gate may be written as one matrix


def steps_of_wide(gate: Gate, values: Sequence[Any]) -> Decomposition | None:
    """One-qubit steps with controls, or None for a gate that is better, or only, written whole."""
    if len(gate.radices) <= MAX_PLAIN or set(gate.radices) != {2}:
        return None
    # A large dense factor takes many more numbers as steps than as a matrix.
    has_dense = any(len(parts_of(factor, gate.radices).levels) > 4 for factor in factors_of(gate))
    if has_dense and 2 ** len(gate.radices) <= MAX_DENSE:
        return None
    try:
        return lower(gate, values)
    except OutOfReachError:
        return None
