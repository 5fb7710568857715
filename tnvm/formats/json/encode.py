"""From a circuit to the document of the JSON format, and its text."""

import json
from typing import Any

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.contents import indices_of
from tnvm.circuit.directives import Directive
from tnvm.circuit.gates.channel import Channel, builtin_kind, stack_of
from tnvm.circuit.gates.gate import Gate, factors_of
from tnvm.circuit.gates.recognition import library_name
from tnvm.circuit.operation import Operation
from tnvm.circuit.parameters import Expression, Parameter, Value, formula_of
from tnvm.errors import InvalidValueError
from tnvm.expr.tensor import AnyTensor, Constant
from tnvm.formats.json import FORMAT, VERSION

Record = dict[str, Any]


def encode(circuit: Circuit) -> Record:
    encoder = _Encoder(circuit)
    operations = [encoder.operation(operation) for operation in circuit]
    definitions = [encoder.definition(gate) for _, gate in encoder.definitions]
    optional = {
        "name": circuit.name,
        "metadata": _as_json(circuit.metadata, "the circuit's metadata"),
        "physical": circuit.physical,
        "wire_registers": {name: list(wires) for name, wires in circuit.wire_registers.items()},
        "directives": [_directive(directive) for directive in circuit.directives],
    }
    return {
        "format": FORMAT,
        "version": VERSION,
        "radices": list(circuit.radices),
        "dits": list(circuit.dits),
        "registers": {name: list(dits) for name, dits in circuit.registers.items()},
        "global_phase": circuit.global_phase,
        "parameters": [parameter.name for parameter in circuit.parameters],
        "tensors": [_tensor(tensor) for tensor in encoder.tensors],
        "definitions": definitions,
        "operations": operations,
        **{key: value for key, value in optional.items() if value or value == ""},
    }


def _as_json(value: Any, what: str) -> Any:
    try:
        return json.loads(json.dumps(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidValueError(
            f"JSON cannot hold {what} ({error}); use text, numbers, lists and dicts"
        ) from None


def _directive(directive: Directive) -> Record:
    kind, position, wires, duration, label, annotations, when = directive
    record: Record = {"kind": kind, "position": position, "wires": list(wires)}
    if duration is not None:
        record |= {"duration": duration.value, "unit": duration.unit}
        record |= {"stretches": dict(duration.stretches)} if duration.stretches else {}
    if label is not None:
        record["label"] = label
    if annotations:
        record["annotations"] = _as_json(annotations, "the annotations of a box")
    if when:
        record["when"] = [list(pair) for pair in when.items()]
    return record


def as_text(document: Record) -> str:
    """One line for each tensor, definition and operation, so that files compare well."""

    def lines(value: Any) -> str:
        if not (isinstance(value, list) and value and isinstance(value[0], dict)):
            return json.dumps(value)
        return "[\n    " + ",\n    ".join(map(json.dumps, value)) + "\n  ]"

    return "{\n" + ",\n".join(f'  "{k}": {lines(v)}' for k, v in document.items()) + "\n}\n"


class _Encoder:
    """Numbers the definitions and the tensors as it meets them."""

    def __init__(self, circuit: Circuit) -> None:
        self.parameters = indices_of(circuit)
        self.definitions: dict[tuple[str, Gate | Channel], int] = {}
        self.tensors: dict[AnyTensor, int] = {}

    def operation(self, operation: Operation) -> Record:
        gate, wires, params, when, dit = operation
        record: Record = {"gate": self._reference(gate), "wires": list(wires)}
        if params:
            record["params"] = [self._value(value) for value in params]
        if when:
            record["when"] = [list(pair) for pair in when.items()]
        if dit is not None:
            record["dit"] = dit
        if gate.label is not None:
            record["label"] = gate.label
        return record

    def definition(self, gate: Gate | Channel) -> Record:
        record: Record = {"name": gate.name, "radices": list(gate.radices)}
        if isinstance(gate, Channel):
            return record | {"kraus": self._number(stack_of(gate))}
        factors = [
            {"matrix": self._number(f.tensor), "params": list(f.arguments), "wires": list(f.wires)}
            | ({} if f.levels is None else {"levels": list(f.levels)})
            for f in factors_of(gate)
        ]
        return record | {"num_params": gate.num_params, "factors": factors}

    def _reference(self, gate: Gate | Channel) -> str | int:
        name = gate.name
        if builtin_kind(gate) or (isinstance(gate, Gate) and library_name(gate) == name):
            return name
        return self.definitions.setdefault((name, gate), len(self.definitions))

    def _value(self, value: Value) -> float | Record:
        if isinstance(value, Parameter):
            return {"free": self.parameters[value]}
        if isinstance(value, Expression):
            scalar, operands = formula_of(value)
            return {"formula": self._number(scalar), "params": [*map(self._value, operands)]}
        return value

    def _number(self, tensor: AnyTensor) -> int:
        return self.tensors.setdefault(tensor, len(self.tensors))


def _tensor(tensor: AnyTensor) -> Record:
    record: Record = {"shape": list(tensor.shape)}
    if isinstance(tensor, Constant):
        numbers = tensor.array.ravel()
        record["real"] = numbers.real.tolist()
        return record | ({"imag": numbers.imag.tolist()} if numbers.imag.any() else {})
    return record | {
        "num_params": tensor.num_params,
        "nodes": [list(node) for node in tensor.nodes],
        "entries": tensor.entries.ravel().tolist(),
    }
