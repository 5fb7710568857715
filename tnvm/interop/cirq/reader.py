"""From Cirq's circuits to tnvm's."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import cirq
import numpy as np
import sympy

from tnvm.circuit.circuit import Circuit, order_parameters
from tnvm.circuit.conditions import Cases, both, cases_equal, cases_where, check_length, otherwise
from tnvm.circuit.contents import channels_in
from tnvm.circuit.gates.channel import Channel
from tnvm.circuit.gates.gate import Gate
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

    Symbols become named parameters, in natural order. Each measurement key becomes a register,
    and so does each earlier record of a key that is measured again: m_0, m_1, ...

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
    reader = _CirqReader(order, operations)
    circuit = reader.read(operations)
    order_parameters(circuit, [*map(Named, _names(operations, circuit))])
    return circuit


def _names(source: Any, converted: Circuit) -> list[str]:
    """The names of all symbols. Some of Cirq's gates do not report theirs, and some cancel out."""
    names = {*cirq.parameter_names(source), *map(str, converted.parameters)}
    return sorted(sorted(names), key=natural_key)


def _unrolled(operations: Any) -> list[Any]:
    """The operations without subcircuits. Each keeps one tag, if it has one that is text."""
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
        tags = [tag for tag in _tags(operation) if isinstance(tag, str)][:1]
        inner = [step if _tags(step) else step.with_tags(*tags) for step in inner]
        flat += [step.with_classical_controls(*operation.classical_controls) for step in inner]
        check_length(len(flat))
    return flat


def _tags(operation: Any) -> tuple[Any, ...]:
    """An operation's tags, on either side of its classical controls."""
    inner = operation.untagged
    is_controlled = isinstance(inner, cirq.ClassicallyControlledOperation)
    return (*operation.tags, *(inner._sub_operation.tags if is_controlled else ()))


class _CirqReader:
    def __init__(self, qudits: Sequence[Any], operations: Sequence[Any]) -> None:
        self.wires = {qudit: wire for wire, qudit in enumerate(qudits)}
        self.dits: list[int] = []  # their radices
        # For each key, the dits of each of its records, the most significant first.
        self.records: dict[str, list[list[int]]] = {}
        for operation in operations:
            for key in sorted(cirq.measurement_key_names(operation)):
                self._declare(key, _record_shape(operation))
        self.made = Counter[str]()  # the records so far

    def _declare(self, key: str, shape: tuple[int, ...]) -> None:
        records = self.records.setdefault(key, [])
        if records and shape != tuple(self.dits[dit] for dit in records[0]):
            raise InvalidValueError(f"the key {show(key)} records qudits of different shapes")
        records.append(list(range(len(self.dits), len(self.dits) + len(shape))))
        self.dits += shape

    def _registers(self) -> dict[str, list[int]]:
        registers = {}
        for key, (*earlier, last) in self.records.items():
            for number, dits in enumerate(earlier):
                name = f"{key}_{number}"
                while name in self.records or name in registers:
                    name += "_"
                registers[name] = dits[::-1]
            registers[key] = last[::-1]
        return registers

    def _next_record(self, key: str) -> list[int]:
        self.made[key] += 1
        return self.records[key][self.made[key] - 1]

    def read(self, operations: Sequence[Any]) -> Circuit:
        circuit = Circuit([qudit.dimension for qudit in self.wires], self.dits, self._registers())
        for operation in operations:
            label = next(iter(_tags(operation)), None)
            if not operation.classical_controls:
                self._add_labelled(circuit, operation, label)
                continue
            cases: Cases = [{}]
            for condition in sorted(operation.classical_controls, key=str):
                cases = both(cases, self._cases(condition))
            body = Circuit(circuit.radices, circuit.dits)
            self._add_labelled(body, operation.without_classical_controls(), label)
            building.append_branches(circuit, [(cases, body)])
        return circuit

    def _add_labelled(self, circuit: Circuit, operation: Any, label: str | None) -> None:
        start = len(circuit)
        self._add(circuit, operation.untagged)
        for position in range(start, len(circuit)) if label else ():
            added = circuit[position]
            circuit[position] = added._replace(gate=added.gate.with_label(label))

    def _add(self, circuit: Circuit, operation: Any) -> None:
        gate, wires = operation.gate, [self.wires[qudit] for qudit in operation.qubits]
        if isinstance(gate, cirq.MeasurementGate):
            self._add_measurement(circuit, gate, wires)
        elif isinstance(gate, cirq.ResetChannel):
            circuit.reset(wires[0])
        elif isinstance(gate, cirq.IdentityGate):
            return
        elif isinstance(gate, cirq.WaitGate):
            if cirq.is_parameterized(gate):
                raise InvalidValueError(
                    f"a wait lasts {gate.duration}, and a duration cannot be a free parameter; "
                    "resolve it first"
                )
            time = gate.duration.total_nanos()
            circuit.delay(time, wires) if time else circuit.barrier(wires)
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
            circuit.append(channel, wires, dit=self._next_record(min(keys))[0] if keys else None)
        else:
            raise InvalidValueError(
                f"{show(str(operation))} does not convert: it has no matrix, Kraus operators or "
                "decomposition that keeps its phase; resolve its symbols, or replace it"
            )

    def _add_measurement(self, circuit: Circuit, gate: Any, wires: list[int]) -> None:
        if gate.confusion_map:
            raise InvalidValueError(f"the confusion_map of key {show(gate.key)} does not convert")
        for wire, dit, invert in zip(
            wires, self._next_record(gate.key), gate.full_invert_mask(), strict=True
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
        index, keys = getattr(condition, "index", -1), {}
        for key in condition.keys:
            made = self.records.get(str(key), [])[: self.made[str(key)]]
            if not -len(made) <= index < len(made):
                raise InvalidValueError(
                    f"the condition {show(str(condition))} must read a record that the circuit "
                    "measures before it"
                )
            keys[key] = made[index]
        if isinstance(condition, cirq.KeyCondition):
            return otherwise([dict.fromkeys(keys[condition.key], 0)], self.dits)
        test = getattr(condition, "expr", None)
        if isinstance(test, sympy.Eq) and test.lhs.is_Symbol and test.rhs.is_Integer:
            if isinstance(test.lhs, sympy.Symbol):  # an Indexed also says that it is a symbol
                return cases_equal(next(iter(keys.values()))[::-1], self.dits, int(test.rhs))

        def holds(values: dict[int, int]) -> bool:
            store = cirq.ClassicalDataDictionaryStore()
            for key, dits in keys.items():
                qudits = cirq.LineQid.for_qid_shape([self.dits[dit] for dit in dits])
                for _ in range(self.made[str(key)]):  # so that the condition's index finds it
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
    """An operation by its decomposition, checked because Cirq lets that drop a global phase."""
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
