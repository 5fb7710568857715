"""From BQSKit's circuits to tnvm's."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from bqskit import ir
from bqskit.ir import gates as bq

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.gates.gate import Gate
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.interop.bqskit.conversions import convert_gate
from tnvm.interop.bqskit.gates import short_name
from tnvm.support.checks import show


def from_bqskit(source: ir.Circuit | ir.Gate, free: bool = False) -> Any:
    """Convert a BQSKit circuit, with its parameters fixed at the values that it holds.

    With `free`, they stay free, in the order of `source.params`; frozen ones are still fixed.
    A Pauli or variable-unitary gate then brings the parameters of `gates.unitary`, and a phase.
    A gate holds no values, so it gives a gate or circuit whose parameters are free.

    >>> from bqskit.ir import Circuit, gates
    >>> source = Circuit(1)
    >>> _ = source.append_gate(gates.RXGate(), 0, [0.5])
    >>> from_bqskit(source)[0].params, from_bqskit(source, free=True)[0].params
    ((0.5,), (<free>,))
    """
    if isinstance(source, ir.Gate):
        body = convert_gate(source, True).body
        return body.copy() if isinstance(body, Circuit) else body
    if not isinstance(source, ir.Circuit):
        raise InvalidTypeError(f"from_bqskit takes a BQSKit circuit or gate, not {show(source)}")
    steps = list(_unfolded(source, source.params, range(source.num_qudits)))
    registers = _registers([gate for gate, _, _ in steps])
    circuit = Circuit(source.radixes, sum(map(len, registers.values())), registers)
    for gate, wires, values in steps:
        if isinstance(gate, bq.MeasurementPlaceholder):
            # Its keys are the wires it was made on, and passes that move it leave them stale.
            is_in_place = set(gate.measurements) == set(wires)
            measured = gate.measurements if is_in_place else wires
            for wire, (register, bit) in zip(measured, gate.measurements.values(), strict=True):
                circuit.measure(wire, registers[register][bit])
        elif isinstance(gate, bq.Reset):
            circuit.reset(wires[0])
        elif free:
            circuit.append(convert_gate(gate, True).body, wires)
        else:
            _append_fixed(circuit, gate, wires, values)
    return circuit


def _unfolded(
    source: Any, params: Any, wires: Sequence[int]
) -> Iterator[tuple[Any, list[int], Any]]:
    """Each gate with its wires and values, and the contents in place of a CircuitGate."""
    start = 0
    for operation in source:
        gate, placed = operation.gate, [wires[wire] for wire in operation.location]
        values, start = params[start : start + gate.num_params], start + gate.num_params
        if type(gate) is bq.CircuitGate:
            yield from _unfolded(gate._circuit, values, placed)
        else:
            yield gate, placed, values


def _registers(gates: list[Any]) -> dict[str, range]:
    sizes: dict[str, int] = {}
    for gate in gates:
        if isinstance(gate, bq.MeasurementPlaceholder):
            written = [(name, bit + 1) for name, bit in gate.measurements.values()]
            for name, size in (*gate.classical_regs, *written):
                sizes[name] = max(size, sizes.get(name, 0))
    ends = np.cumsum(list(sizes.values()), dtype=int)
    return {name: range(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)}


def _append_fixed(circuit: Circuit, gate: Any, wires: list[int], values: Any) -> None:
    """Append a gate at fixed values. One with no closed form is appended as its matrix."""
    try:
        conversion = convert_gate(gate, True)
    except InvalidValueError:
        conversion = None
    if conversion is not None and conversion.keeps_parameters:
        circuit.append(conversion.body, wires, values)
    else:
        matrix = np.asarray(gate.get_unitary(values))
        circuit.append(Gate.from_matrix(matrix, gate.radixes, short_name(gate)), wires)
