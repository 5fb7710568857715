"""A circuit as a `Network`, with some of its legs closed."""

from collections.abc import Iterable, Mapping
from typing import Any

from tnvm.circuit.contents import Contents, graph_of
from tnvm.compiler.graph import Chain
from tnvm.compiler.networks.blocks import circuit_network
from tnvm.compiler.networks.network import Network, network_of
from tnvm.errors import InvalidValueError
from tnvm.support.checks import as_index, as_int, as_items

Legs = Iterable[int | None] | Mapping[int, int | None] | str | None


def network_with(circuit: Contents, inputs: Legs, outputs: Legs) -> Network:
    closed = _as_digits(inputs, circuit, "inputs"), _as_digits(outputs, circuit, "outputs")
    chain = graph_of(circuit).body
    assert isinstance(chain, Chain)
    names = [parameter.name or f"x[{k}]" for k, parameter in enumerate(circuit.parameters)]
    return network_of(circuit_network(chain, *closed), names)


def _as_digits(given: Any, circuit: Contents, what: str) -> dict[int, int]:
    """The digit of each wire that has one."""
    count = len(circuit.radices)
    if given is None:
        return {}
    if isinstance(given, str):
        given = [int(letter) if letter.isdecimal() else letter for letter in given]
    if not isinstance(given, Mapping):
        if len(items := as_items(given)) != count:
            raise InvalidValueError(
                f"{what} needs a digit or None for each of {count} wires, and has {len(items)}"
            )
        given = dict(enumerate(items))
    digits = {as_index(wire, count, "wire"): digit for wire, digit in given.items()}
    return {
        wire: as_int(digit, f"the digit of wire {wire} in {what}", 0, circuit.radices[wire] - 1)
        for wire, digit in digits.items()
        if digit is not None
    }
