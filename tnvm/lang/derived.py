"""Cached inverses and controlled forms of gates, for `invert` and `control`."""

from collections.abc import Callable
from typing import Any

from tnvm.circuit.gates.gate import Gate
from tnvm.support.recent import remembered


def controlled(gate: Gate, radices: tuple[int, ...], levels: tuple[int, ...]) -> Gate:
    return _derived(Gate.controlled, gate, gate.name, radices, levels) if radices else gate


def dagger(gate: Gate) -> Gate:
    return _derived(Gate.dagger, gate, gate.name)


@remembered
def _derived(method: Callable[..., Gate], gate: Gate, name: str, *arguments: Any) -> Gate:
    """A cached call of a gate's method. `name` is in the key since equal gates differ in it."""
    return method(gate, *arguments)
