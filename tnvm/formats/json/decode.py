"""From a document of the JSON format to a circuit. Nothing in the document is trusted."""

import json
import math
from typing import Any

from tnvm.circuit.circuit import Circuit, with_operations
from tnvm.circuit.contents import put_first
from tnvm.circuit.gates.channel import (
    Channel,
    builtin_channel,
    channel_of,
    check_stack_shape,
    kind_named,
)
from tnvm.circuit.gates.definitions import as_isometry, as_name, radices_for
from tnvm.circuit.gates.gate import Gate, gate_of
from tnvm.circuit.gates.library import ROWS, library_gate
from tnvm.circuit.parameters import Expression, Value, as_value
from tnvm.compiler.graph import Factor
from tnvm.errors import InvalidTypeError, InvalidValueError, ParseError, ResourceError
from tnvm.expr.tensor import AnyTensor, Constant, Symbolic
from tnvm.formats.json import FORMAT, VERSION
from tnvm.formats.json.directives import decode_directives
from tnvm.formats.json.fields import as_list, as_number, as_pairs, as_record, each, pick
from tnvm.formats.json.tensors import decode_tensor
from tnvm.support.checks import as_index, as_int, as_radices, as_wires, show
from tnvm.support.host import no_collection, require_memory
from tnvm.support.isometry import isometry_error

MAX_CONTAINERS = 40_000_000
_BYTES_PER_CONTAINER = 250
MAX_FORMULA_DEPTH = 100
MAX_GATE_WIRES = 512  # so that the number of a level has fewer digits than Python will read
_KEPT_AS_IS = 1e-11  # looser than a new gate's test, so that a saved matrix is never changed
_OPTIONAL = ("dits", "registers", "global_phase", "parameters", "tensors", "definitions")
_BY_VERSION = {
    1: _OPTIONAL,
    2: (*_OPTIONAL, "wire_registers", "barriers"),
    3: (*_OPTIONAL, "wire_registers", "directives", "physical", "name", "metadata"),
}


def check_size(text: str) -> int:
    if (count := text.count("[") + text.count("{")) > MAX_CONTAINERS:
        raise ParseError(f"there are more than the limit of {MAX_CONTAINERS:,} lists and objects")
    return count


@no_collection()
def parse(text: str) -> Any:
    require_memory(_BYTES_PER_CONTAINER * check_size(text), "reading this JSON")
    if "\ufffd" in text:
        raise ParseError("this is not JSON in UTF-8; save the file as UTF-8")
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        hint = "; for OpenQASM, use tnvm.qasm.load" if "qreg" in error.doc else ""
        raise ParseError(
            f"this is not JSON: {error.msg}{hint}", error.lineno, error.colno
        ) from None
    except ParseError:
        raise
    except ValueError:
        raise ParseError("an integer is longer than Python's limit on digits") from None
    except RecursionError:
        raise ParseError("the JSON nests deeper than Python's limit on recursion") from None
    except MemoryError:
        raise ResourceError("there is not enough memory to read this JSON") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ParseError(f"an object repeats a key: {show([key for key, _ in pairs])}")
    return record


@no_collection()
def decode(document: Any) -> Circuit:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ParseError(f'this is not a circuit from tnvm.save: it has no "format": "{FORMAT}"')
    try:
        if (version := as_int(document.get("version"), "version", 1)) > VERSION:
            raise InvalidValueError(
                f"the file has version {show(version)}, and this tnvm reads up to version "
                f"{VERSION}; upgrade tnvm"
            )
        return _Decoder(document, version).circuit
    except (InvalidValueError, InvalidTypeError) as error:
        raise ParseError(str(error)) from None


class _Decoder:
    def __init__(self, document: dict[str, Any], version: int) -> None:
        as_record(document, ("format", "version", "radices", "operations"), _BY_VERSION[version])
        self._optional = ("params", "when", "dit", *["label"] * (version >= 3))
        self.circuit = Circuit(
            as_list(document, "radices"),
            as_list(document, "dits"),
            document.get("registers"),
            document.get("wire_registers"),
            physical=document.get("physical", False),
            name=document.get("name"),
            metadata=document.get("metadata"),
        )
        self.circuit.global_phase = as_number(document.get("global_phase", 0), "global_phase")
        self.parameters = each(document, "parameters", _parameter)
        if len(set(self.parameters)) < len(self.parameters):
            raise InvalidValueError("parameters repeats a name")
        self.tensors = each(document, "tensors", decode_tensor)
        self.isometries: dict[AnyTensor, AnyTensor] = {}
        self.definitions = each(document, "definitions", self._definition)
        each(document, "operations", self._append)
        used = set(self.circuit.parameters)
        for position, parameter in enumerate(self.parameters):
            if parameter not in used:
                raise InvalidValueError(f"parameters[{position}]: no operation uses it")
        put_first(self.circuit, self.parameters)
        if directives := decode_directives(document, self.circuit):
            self.circuit = with_operations(self.circuit, self.circuit[:], directives)

    def _definition(self, record: Any) -> Gate | Channel:
        is_channel = isinstance(record, dict) and "kraus" in record
        as_record(
            record, ("name", "radices", *(("kraus",) if is_channel else ("num_params", "factors")))
        )
        name = as_name(record["name"], "channel" if is_channel else "gate")
        radices = as_radices(as_list(record, "radices"))
        if len(radices) > MAX_GATE_WIRES:
            raise InvalidValueError(f"it acts on more than the limit of {MAX_GATE_WIRES:,} wires")
        if is_channel:
            stack = pick(self.tensors, record["kraus"], "tensor")
            check_stack_shape(stack.shape)
            radices_for(stack.shape[2], radices)
            stack = self._isometry(stack, "the operators are not trace-preserving")
            return channel_of(name, radices, stack.num_params, stack)
        num_params = as_int(record["num_params"], "num_params", 0)
        factors = each(record, "factors", lambda factor: self._factor(factor, radices, num_params))
        return gate_of(name, radices, num_params, tuple(factors))

    def _factor(self, record: Any, radices: tuple[int, ...], num_params: int) -> Factor:
        as_record(record, ("matrix", "wires"), ("params", "levels"))
        matrix = pick(self.tensors, record["matrix"], "tensor")
        positions = as_list(record, "params", matrix.num_params)
        arguments = tuple([as_index(position, num_params, "parameter") for position in positions])
        wires = as_wires(as_list(record, "wires"), len(radices))
        as_int(len(wires), "the number of wires", 1)
        side, levels = math.prod(radices[wire] for wire in wires), None
        if "levels" in record:
            levels = tuple([as_int(level, "a level", 0) for level in as_list(record, "levels")])
            if len(set(levels)) < len(levels) or max(levels, default=0) >= side:
                raise InvalidValueError(f"levels must be distinct, and below {show(side)}")
            side = len(levels)
        if matrix.shape != (side, side):
            raise InvalidValueError(
                f"the matrix must be square, of side {show(side)}, not of shape {matrix.shape}"
            )
        return Factor(self._isometry(matrix, "the matrix is not unitary"), arguments, wires, levels)

    def _isometry(self, tensor: AnyTensor, complaint: str) -> AnyTensor:
        if tensor not in self.isometries:
            *rows, columns = tensor.shape
            if math.prod(rows) < columns:
                raise InvalidValueError(f"{complaint}: there are too few")
            is_exact = (
                isinstance(tensor, Constant)
                and isometry_error(tensor.array.reshape(-1, columns)) <= _KEPT_AS_IS
            )
            self.isometries[tensor] = tensor if is_exact else as_isometry(tensor, complaint)
        return self.isometries[tensor]

    def _append(self, record: Any) -> None:
        as_record(record, ("gate", "wires"), self._optional)
        wires = as_list(record, "wires")
        params = [self._value(value, 0) for value in as_list(record, "params")]
        gate = self._gate(record["gate"], wires)
        gate = gate.with_label(record["label"]) if "label" in record else gate
        self.circuit.append(
            gate, wires, params, when=as_pairs(record, "when"), dit=record.get("dit")
        )

    def _gate(self, reference: Any, wires: list[Any]) -> Gate | Channel:
        if not isinstance(reference, str):
            return pick(self.definitions, reference, "definition")
        if reference in ROWS:
            return library_gate(reference)
        if not kind_named(reference):
            raise InvalidValueError(f"tnvm.gates has no gate {show(reference)}")
        if len(wires) != 1:
            raise InvalidValueError(f"{reference} acts on one wire, not {len(wires)}")
        return builtin_channel(reference, pick(self.circuit.radices, wires[0], "wire"))

    def _value(self, value: Any, depth: int) -> Value:
        if not isinstance(value, dict):
            return as_number(value, "a fixed parameter")
        if "free" in value:
            return pick(self.parameters, as_record(value, ("free",))["free"], "parameter")
        if depth == MAX_FORMULA_DEPTH:
            raise InvalidValueError(f"formulas nest deeper than the limit of {depth} levels")
        scalar = pick(self.tensors, as_record(value, ("formula", "params"))["formula"], "tensor")
        if not isinstance(scalar, Symbolic) or scalar.shape:
            raise InvalidValueError("a formula must be a tensor with nodes, of shape []")
        operands = [self._value(v, depth + 1) for v in as_list(value, "params", scalar.num_params)]
        if all(isinstance(operand, float) for operand in operands):
            raise InvalidValueError("a formula needs a free parameter; write its value instead")
        return Expression(scalar, tuple(operands))


def _parameter(name: Any) -> Any:
    if name is not None and not isinstance(name, str):
        raise InvalidValueError(f"a parameter is a name or null, not {show(name)}")
    return as_value(name)
