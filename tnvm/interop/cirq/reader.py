"""From Cirq's circuits to tnvm's."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import cirq
import numpy as np
import sympy

from tnvm.circuit.channel import Channel
from tnvm.circuit.circuit import Circuit, order_parameters
from tnvm.circuit.conditions import Cases, both, cases_equal, cases_where, check_length, otherwise
from tnvm.circuit.contents import channels_in
from tnvm.circuit.gate import Gate
from tnvm.circuit.parameters import Named
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.expr.symbolic import natural_key
from tnvm.interop import building
from tnvm.interop.cirq.unitaries import unitary_part
from tnvm.support.checks import as_items, show

_MAX_CHECKED = 1 << 22  # the dimension up to which a decomposition's phase can be checked


def from_cirq(
    source: cirq.AbstractCircuit | cirq.Operation | cirq.Gate,
    qudits: Iterable[cirq.Qid] | None = None,
) -> Circuit:
    """Convert a Cirq circuit, operation or gate. Wires are the qudits, sorted or as listed.

    Symbols become named parameters, in natural order. Each measurement key becomes a register.

    >>> import cirq
    >>> from_cirq(cirq.Circuit(cirq.CX(*cirq.LineQubit.range(2))))[0].gate.name
    'CX'
    """
    if isinstance(source, cirq.Gate):
        source = source.on(*cirq.LineQid.for_gate(source))
    if isinstance(source, cirq.Operation | cirq.Moment):
        source = cirq.Circuit(source)
    if not isinstance(source, cirq.AbstractCircuit):
        raise InvalidTypeError(f"from_cirq takes a circuit, operation or gate, not {show(source)}")
    order = sorted(source.all_qubits()) if qudits is None else as_items(qudits)
    if not all(isinstance(qudit, cirq.Qid) for qudit in order) or not (
        len(set(order)) == len(order) and source.all_qubits() <= set(order)
    ):
        raise InvalidValueError(f"qudits must list each of the circuit's once, not {show(qudits)}")
    operations = _unrolled(source.all_operations())
    reader = _Reader(order, operations)
    circuit = reader.read(operations)
    order_parameters(circuit, [*map(Named, _names(operations, circuit))])
    return circuit


def _names(source: Any, converted: Circuit) -> list[str]:
    """Some of Cirq's gates do not report their symbols, and some symbols cancel out."""
    names = {*cirq.parameter_names(source), *map(str, converted.parameters)}
    return sorted(sorted(names), key=natural_key)


def _unrolled(operations: Any) -> list[Any]:
    """The operations without tags or subcircuits."""
    flat: list[Any] = []
    for operation in operations:
        plain = operation.without_classical_controls().untagged
        if isinstance(plain, cirq.CircuitOperation):
            if plain.repeat_until or cirq.is_parameterized(plain.repetitions):
                raise InvalidValueError("a subcircuit must repeat a fixed number of times")
            check_length(abs(plain.repetitions) * max(len(plain.circuit), 1))
            inner = _unrolled(plain.mapped_circuit().all_operations())
        else:
            inner = [plain]
        flat += [step.with_classical_controls(*operation.classical_controls) for step in inner]
        check_length(len(flat))
    return flat


class _Reader:
    def __init__(self, qudits: Sequence[Any], operations: Sequence[Any]) -> None:
        self.wires = {qudit: wire for wire, qudit in enumerate(qudits)}
        self.dits: list[int] = []  # their radices
        self.keys: dict[str, list[int]] = {}  # the dits of each key, most significant first
        for operation in operations:
            for key in sorted(cirq.measurement_key_names(operation)):
                self._declare(key, _record_shape(operation))

    def _declare(self, key: str, shape: tuple[int, ...]) -> None:
        if key not in self.keys:
            self.keys[key] = list(range(len(self.dits), len(self.dits) + len(shape)))
            self.dits += shape
        if shape != tuple(self.dits[dit] for dit in self.keys[key]):
            raise InvalidValueError(f"the key {show(key)} records qudits of different shapes")

    def read(self, operations: Sequence[Any]) -> Circuit:
        registers = {key: dits[::-1] for key, dits in self.keys.items()}
        circuit = Circuit([qudit.dimension for qudit in self.wires], self.dits, registers)
        for operation in operations:
            if not operation.classical_controls:
                self._add(circuit, operation)
                continue
            cases: Cases = [{}]
            for condition in sorted(operation.classical_controls, key=str):
                cases = both(cases, self._cases(condition))
            body = Circuit(circuit.radices, circuit.dits)
            self._add(body, operation.without_classical_controls())
            building.append_branches(circuit, [(cases, body)])
        return circuit

    def _add(self, circuit: Circuit, operation: Any) -> None:
        gate, wires = operation.gate, [self.wires[qudit] for qudit in operation.qubits]
        if isinstance(gate, cirq.MeasurementGate):
            self._add_measurement(circuit, gate, wires)
        elif isinstance(gate, cirq.ResetChannel):
            circuit.reset(wires[0])
        elif isinstance(gate, cirq.IdentityGate | cirq.WaitGate):
            return
        elif not wires:
            building.add_phase(circuit, _phase_angle(operation))
        elif (part := _part(operation)) is not None:
            circuit.append(part, wires)
        elif isinstance(gate, cirq.PauliMeasurementGate):
            for step in cirq.decompose_once(operation):
                self._add(circuit, step)
        elif cirq.has_kraus(operation) and not cirq.is_parameterized(operation):
            radices, keys = cirq.qid_shape(operation), cirq.measurement_key_names(operation)
            channel = Channel.from_matrix(cirq.kraus(operation), radices, type(gate).__name__)
            circuit.append(channel, wires, dit=self.keys[min(keys)][0] if keys else None)
        else:
            raise InvalidValueError(
                f"{show(str(operation))} does not convert: it has no matrix, Kraus operators or "
                "decomposition that keeps its phase; resolve its symbols, or replace it"
            )

    def _add_measurement(self, circuit: Circuit, gate: Any, wires: list[int]) -> None:
        if gate.confusion_map:
            raise InvalidValueError(f"the confusion_map of key {show(gate.key)} does not convert")
        for wire, dit, invert in zip(
            wires, self.keys[gate.key], gate.full_invert_mask(), strict=True
        ):
            radix = circuit.radices[wire]
            flips = [
                Gate.from_matrix(np.eye(radix)[[1, 0, *range(2, radix)]], [radix], "X")
            ] * invert
            for flip in flips:
                circuit.append(flip, wire)
            circuit.measure(wire, dit)
            for flip in flips:
                circuit.append(flip, wire)

    def _cases(self, condition: Any) -> Cases:
        keys = {key: self.keys.get(str(key), []) for key in condition.keys}
        if not all(keys.values()) or getattr(condition, "index", -1) != -1:
            raise InvalidValueError(
                f"the condition {show(str(condition))} must read the latest record of a key that "
                "the circuit measures"
            )
        if isinstance(condition, cirq.KeyCondition):
            return otherwise([dict.fromkeys(keys[condition.key], 0)], self.dits)
        test = getattr(condition, "expr", None)
        if isinstance(test, sympy.Eq) and test.lhs.is_Symbol and test.rhs.is_Integer:
            if isinstance(test.lhs, sympy.Symbol):  # an Indexed also says that it is a symbol
                return cases_equal(self.keys[test.lhs.name][::-1], self.dits, int(test.rhs))

        def holds(values: dict[int, int]) -> bool:
            store = cirq.ClassicalDataDictionaryStore()
            for key, dits in keys.items():
                qudits = cirq.LineQid.for_qid_shape([self.dits[dit] for dit in dits])
                store.record_measurement(key, [values[dit] for dit in dits], qudits)
            return bool(condition.resolve(store))

        return cases_where(holds, {d: self.dits[d] for ds in keys.values() for d in ds})


def _record_shape(operation: Any) -> tuple[int, ...]:
    if isinstance(operation.gate, cirq.MeasurementGate):
        return tuple(cirq.qid_shape(operation))
    is_pauli = isinstance(operation.gate, cirq.PauliMeasurementGate)
    return (2 if is_pauli else max(2, len(cirq.kraus(operation, ()))),)


def _phase_angle(operation: Any) -> Any:
    """The angle of an operation on no qudits."""
    coefficient = operation.gate.coefficient if cirq.is_parameterized(operation) else None
    if coefficient is None:
        return float(np.angle(cirq.unitary(operation).item()))
    # The logarithm of each factor, so that e^(i a) gives a itself, with no branch cut.
    powers = [factor.as_base_exp() for factor in sympy.Mul.make_args(coefficient)]
    return sympy.expand_mul(sum(-sympy.I * power * sympy.log(base) for base, power in powers))


def _part(operation: Any) -> Gate | Circuit | None:
    """A unitary operation on wires 0, 1, ... for its qudits; None for any other."""
    gate = operation.gate
    if cirq.is_measurement(operation):
        return None
    if isinstance(gate, cirq.ControlledGate):
        split = gate.num_controls()
        base = gate.sub_gate.on(*operation.qubits[split:])
        return _controlled(base, operation.qubits[:split], gate.control_values)
    if isinstance(operation, cirq.ControlledOperation):
        return _controlled(operation.sub_operation, operation.controls, operation.control_values)
    part = None if gate is None else unitary_part(gate)
    return _decomposed(operation) if part is None else part


def _controlled(base: Any, controls: Sequence[Any], values: Any) -> Circuit | None:
    radices = [qudit.dimension for qudit in controls]
    if not (cirq.is_parameterized(base) or cirq.has_unitary(base)):
        return None
    whole = Circuit([*radices, *cirq.qid_shape(base)])
    # A product of sums gives one term, with several levels for a control; a sum gives one each.
    for levels in [tuple(values)] if isinstance(values, cirq.ProductOfSums) else values:
        if base.qubits:
            part = building.controlled(from_cirq(base, base.qubits), radices, levels)
        else:
            part = building.controlled_phase(_phase_angle(base), radices, levels)
        whole.append(part, range(len(whole.radices)))
    return whole


def _decomposed(operation: Any) -> Circuit | None:
    """Cirq lets a decomposition drop a global phase, so it is tried against the operation."""
    steps = cirq.decompose_once(operation, None)
    if steps is None or not {q for step in steps for q in step.qubits} <= set(operation.qubits):
        return None
    part = from_cirq(cirq.Circuit(steps), operation.qubits)
    if channels_in(part) or math.prod(part.radices) > _MAX_CHECKED:
        return None
    values = {name: 0.3 + 0.1 * k for k, name in enumerate(_names(operation, part))}
    expected = cirq.Circuit(cirq.resolve_parameters(operation, values)).final_state_vector(
        qubit_order=operation.qubits, dtype=np.complex128
    )
    overlap = np.vdot(part.state([values[str(p)] for p in part.parameters]), expected)
    if not values:
        part.global_phase += float(np.angle(overlap))
    return part if abs((overlap if values else abs(overlap)) - 1) < 1e-9 else None
