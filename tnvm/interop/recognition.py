"""What every exporter needs to know of a circuit: which gates it has names for, and its symbols."""

import functools
import math
from typing import Any, NamedTuple

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.gate import Gate
from tnvm.circuit.library import ROWS, library_gate
from tnvm.circuit.parameters import Parameter
from tnvm.errors import InvalidTypeError
from tnvm.support.checks import show


class Control(NamedTuple):
    """A gate that is `base` wherever its first wire is on one of `levels`."""

    levels: tuple[int, ...]
    base: Gate


def require_circuit(circuit: Any, function: str) -> None:
    if not isinstance(circuit, Circuit):
        raise InvalidTypeError(f"{function} takes a tnvm.Circuit, not {show(circuit)}")


def library_name(gate: Gate) -> str | None:
    """The row of the gate table that this gate equals, whatever it is called."""
    if gate.name in ROWS and gate == library_gate(gate.name):
        return gate.name
    return _library_names().get(gate)


@functools.cache
def _library_names() -> dict[Gate, str]:
    return {library_gate(name): name for name in reversed(ROWS)}


def first_control(gate: Gate) -> Control | None:
    """Undo `Gate.controlled` for the first wire, if that is how the gate could have been made."""
    radix, *rest = gate.radices
    by_level: dict[int, list[Any]] = {}
    for factor in gate._factors:
        if factor.wires[0] != 0 or len(factor.wires) < 2 or factor.levels is None:
            return None
        span = math.prod(gate.radices[wire] for wire in factor.wires[1:])
        levels = tuple(level % span for level in factor.levels)
        inner = factor._replace(
            wires=tuple(wire - 1 for wire in factor.wires[1:]),
            levels=None if len(levels) == span and list(levels) == sorted(levels) else levels,
        )
        if len({level // span for level in factor.levels}) > 1:
            return None
        by_level.setdefault(factor.levels[0] // span, []).append(inner)
    if not by_level:
        return None
    name = gate.name.removeprefix("C") or gate.name
    base = Gate._of(name, tuple(rest), gate.num_params, tuple(by_level[min(by_level)]))
    control = Control(tuple(sorted(by_level)), base)
    return control if base.controlled([radix], [control.levels]) == gate else None


def undaggered(gate: Gate) -> Gate | None:
    """The gate that this one was made from by `dagger`."""
    return gate.dagger()._renamed(gate.name[:-1]) if gate.name[1:].endswith("†") else None


def parameter_names(circuit: Circuit) -> dict[Parameter, str]:
    """A name for each free parameter. An unnamed one is x[k], for its place k in x."""
    stem = "x"
    while any(p.name and p.name.startswith(f"{stem}[") for p in circuit.parameters):
        stem += "_"
    return {p: p.name or f"{stem}[{index}]" for index, p in enumerate(circuit.parameters)}
