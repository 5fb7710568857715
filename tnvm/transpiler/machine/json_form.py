"""The JSON form of a `Hardware`: the arguments of its constructor, by their names."""

import math
from typing import Any, NamedTuple

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.recognition import library_name
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.formats.json.decode import decode
from tnvm.formats.json.encode import encode
from tnvm.support.checks import as_flag, as_int, show

FORMAT, VERSION = "tnvm-hardware", 1
_KEYS = "format version gateset coupling directed radices errors bounds definitions".split()


class _DirectedGraph(NamedTuple):
    edges: Any

    def is_directed(self) -> bool:
        return True


def document_of(hardware: Any, coupling: str | None) -> dict[str, Any]:
    """`coupling` is the name of its graph, if it has one."""
    gates = [*hardware.places, *hardware.bounds, *[key for key, _ in hardware.errors]]
    names, definitions = dict[Gate | str, str](), dict[str, Any]()
    for gate in dict.fromkeys(gates):
        if isinstance(gate, str) or library_name(gate) == gate.name:
            names[gate] = gate if isinstance(gate, str) else gate.name.lower()
            continue
        (circuit := Circuit(gate.radices)).append(gate, range(len(gate.radices)))
        names[gate] = f"{gate.name}#{len(definitions)}"
        definitions[names[gate]] = encode(circuit)
    return {
        "format": FORMAT,
        "version": VERSION,
        "radices": hardware.radices or None,
        "gateset": {
            names[g]: None if on is None else sorted(on) for g, on in hardware.places.items()
        },
        "coupling": coupling or sorted(hardware.edges),
        "directed": coupling is None,
        "bounds": {
            names[gate]: [None if math.isinf(low) else (low, high) for low, high in ranges]
            for gate, ranges in hardware.bounds.items()
        },
        "errors": [
            {"gate": names[gate], "wires": wires, "error": rate}
            for (gate, wires), rate in hardware.errors.items()
        ],
        "definitions": definitions,
    }


def arguments_in(document: Any) -> dict[str, Any]:
    """For `Hardware`, which checks their values."""
    if not isinstance(document, dict) or not {"gateset", "coupling"} <= document.keys():
        raise InvalidValueError('a machine is a JSON object with "gateset" and "coupling"')
    if unknown := [key for key in document if key not in _KEYS]:
        raise InvalidValueError(f"{show(unknown[0])} is none of the keys {', '.join(_KEYS)}")
    if document.get("format", FORMAT) != FORMAT:
        raise InvalidValueError(f'the "format" of a machine is "{FORMAT}"')
    if as_int(document.get("version", VERSION), "version", 1) > VERSION:
        raise InvalidValueError(f"this tnvm reads machines up to version {VERSION}; upgrade tnvm")
    defined = {name: _gate_in(item) for name, item in _part(document, "definitions", dict).items()}

    def gate(name: Any) -> Any:
        return defined.get(name, name) if isinstance(name, str) else name

    gateset, coupling = document["gateset"], document["coupling"]
    if isinstance(gateset, dict):
        gateset = {gate(name): places for name, places in gateset.items()}
    elif isinstance(gateset, list):
        gateset = [*map(gate, gateset)]
    if as_flag(document.get("directed", False), "directed"):
        if isinstance(coupling, str):
            raise InvalidValueError("a directed coupling must list its edges, as in [[0, 1]]")
        coupling = _DirectedGraph(coupling)
    errors = dict[Any, Any]()
    for name, wires, rate in map(_error_in, _part(document, "errors", list)):
        if errors.setdefault((gate(name), wires), rate) != rate:
            raise InvalidValueError(f"errors has two rates for {show(name)} on {show(wires)}")
    bounds = {gate(name): ranges for name, ranges in _part(document, "bounds", dict).items()}
    named = {"gateset": gateset, "coupling": coupling, "radices": document.get("radices")}
    return named | {"errors": errors, "bounds": bounds}


def _part(document: dict[str, Any], key: str, kind: Any) -> Any:
    if not isinstance(part := document.get(key) or kind(), kind):
        what = "an object" if kind is dict else "a list"
        raise InvalidTypeError(f"{key} must be {what}, not {show(part)}")
    return part


def _gate_in(document: Any) -> Any:
    if len(circuit := decode(document)) != 1:
        raise InvalidValueError("a definition must be a saved circuit with just that one gate")
    return circuit[0].gate


def _error_in(record: Any) -> tuple[str, tuple[int, ...], Any]:
    match record:
        case {"gate": str(name), "wires": list(wires), "error": rate} if len(record) == 3:
            return name, tuple([as_int(wire, "a wire", 0) for wire in wires]), rate
    raise InvalidValueError(
        f'an error is like {{"gate": "cz", "wires": [0, 1], "error": 0.003}}, not {show(record)}'
    )
