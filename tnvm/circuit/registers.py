"""Names for groups of wires, or of dits."""

from collections.abc import Mapping
from typing import Any

from tnvm.errors import InvalidTypeError
from tnvm.support.checks import as_index, as_items, as_wires, show

Registers = dict[str, tuple[int, ...]]


def as_registers(given: Any, num_dits: int) -> Registers:
    return {
        name: tuple(as_index(dit, num_dits, "dit") for dit in as_items(dits))
        for name, dits in _as_named(given, "registers", "dits").items()
    }


def as_wire_registers(given: Any, num_wires: int) -> Registers:
    """The checked registers. A lone `q` over all wires is the default, and counts as none."""
    named = _as_named(given, "wire_registers", "wires")
    registers = {name: as_wires(wires, num_wires) for name, wires in named.items()}
    return {} if registers == {"q": tuple(range(num_wires))} else registers


def _as_named(given: Any, argument: str, members: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InvalidTypeError(
            f"{argument} must map names to lists of {members}, not {show(given)}"
        )
    return given
