"""Gates that are known by name, and what is derived from a gate under `invert` and `control`."""

import functools
from collections.abc import Callable
from typing import Any

from tnvm.circuit.gate import Gate
from tnvm.circuit.library import ROWS, from_text, library_gate
from tnvm.support.recent import remembered

GLOBAL_PHASE = "GPHASE"


@functools.cache
def named_gate(name: str) -> Gate:
    if name == GLOBAL_PHASE:
        return from_text("γ", "[[e^(i*γ), 0], [0, e^(i*γ)]]")._renamed(name)
    return library_gate(name)


def known_name(gate: Gate) -> str | None:
    """The gate's name, if it really is the gate that `named_gate` gives for it."""
    is_known = (gate.name in ROWS or gate.name == GLOBAL_PHASE) and gate == named_gate(gate.name)
    return gate.name if is_known else None


def controlled(gate: Gate, radices: tuple[int, ...], levels: tuple[int, ...]) -> Gate:
    return _derived(Gate.controlled, gate, gate.name, radices, levels) if radices else gate


def dagger(gate: Gate) -> Gate:
    return _derived(Gate.dagger, gate, gate.name)


@remembered
def _derived(method: Callable[..., Gate], gate: Gate, name: str, *arguments: Any) -> Gate:
    """The name is in the key because gates of different names can be equal."""
    return method(gate, *arguments)
