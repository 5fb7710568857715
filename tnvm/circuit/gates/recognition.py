"""What a gate is, whatever it is called: a gate of the library, an inverse, or controlled."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar, cast

import numpy as np

from tnvm.bytecode.arguments import parameters_of
from tnvm.circuit.gates.gate import Gate, renamed
from tnvm.circuit.gates.library import ROWS, TABLE, library_gate
from tnvm.compiler.graph import Factor
from tnvm.support.checks import Array

T = TypeVar("T")


class Control(NamedTuple):
    """A gate that is `base` wherever its first wire is on one of `levels`."""

    levels: tuple[int, ...]
    base: Gate


class Parts(NamedTuple):
    """The controls and targets of a factor. There is at least one target."""

    controls: dict[int, int]  # the level on which each is active
    targets: tuple[int, ...]
    levels: tuple[int, ...]  # of the targets' joint index
    dim: int  # of the targets

    def embed(self, block: Array) -> Array:
        """The factor's own matrix, as one on all the levels of the targets."""
        matrix = np.eye(self.dim, dtype=complex)
        matrix[np.ix_(self.levels, self.levels)] = block
        return matrix


def library_name(gate: Gate) -> str | None:
    """The row of the gate table that this gate equals."""
    if gate.name in ROWS and gate == library_gate(gate.name):
        return gate.name
    return _library_names(gate.num_params).get(gate)


@functools.cache
def _library_names(num_params: int) -> dict[Gate, str]:
    """The library gates with this many parameters. Building all at once could load SymPy."""
    rows = [row for row in reversed(TABLE) if len(row.params.split()) == num_params]
    return {library_gate(row.name): row.name for row in rows}


def undaggered(gate: Gate) -> Gate | None:
    """The gate that this one was made from by `dagger`."""
    return renamed(gate.dagger(), gate.name[:-1]) if gate.name[1:].endswith("†") else None


def parts_of(factor: Factor, radices: Sequence[int]) -> Parts:
    rest, controls = factor.without_controls(radices)
    if not rest.wires:
        rest, controls = factor.without_controls(radices, factor.wires[:-1])
    dim = math.prod([radices[wire] for wire in rest.wires])
    return Parts(controls, rest.wires, rest.levels or tuple(range(dim)), dim)


def factors_as_gates(gate: Gate) -> Iterator[tuple[Parts, Gate, tuple[int, ...]]]:
    """For each factor: where it acts, its gate on the targets, and which parameters it takes."""
    for factor in gate._factors:
        parts, taken = parts_of(factor, gate.radices), parameters_of(factor.arguments)
        arguments = tuple([taken.index(k) for k in cast(tuple[int, ...], factor.arguments)])
        levels = (
            None
            if parts.levels == tuple(range(min(parts.dim, len(parts.levels) + 1)))
            else parts.levels
        )
        inner = Factor(factor.tensor, arguments, tuple(range(len(parts.targets))), levels)
        radices = tuple([gate.radices[wire] for wire in parts.targets])
        yield parts, Gate._of(gate.name, radices, len(taken), (inner,)), taken


def first_control(gate: Gate) -> Control | None:
    """Undo `Gate.controlled` for the first wire, if that is how the gate could have been made."""
    by_level: dict[int, list[Factor]] = {}
    for factor in gate._factors:
        rest, controls = factor.without_controls(gate.radices, [0])
        if not (controls and rest.wires):
            return None
        inner = rest._replace(wires=tuple([wire - 1 for wire in rest.wires]))
        by_level.setdefault(controls[0], []).append(inner)
    if not by_level:
        return None
    name = gate.name.removeprefix("C") or gate.name
    base = Gate._of(name, gate.radices[1:], gate.num_params, tuple(by_level[min(by_level)]))
    control = Control(tuple(sorted(by_level)), base)
    return control if base.controlled(gate.radices[:1], [control.levels]) == gate else None


def inverse_angles(
    name: str | None, angles: Sequence[T], minus: Callable[[T], T]
) -> list[T] | None:
    """The angles at which a library gate is its own inverse, if negating them is enough."""
    if name in ("U3", "U", "CU3", "CU"):
        return [minus(angles[k]) for k in (0, 2, 1, 3)[: len(angles)]]
    if name is None or not angles or name in ("U0", "U2", "PHASED_XZ", "GPI", "GPI2"):
        return None
    negated = {"FSIM": (0, 1), "MS": (2,)}.get(name, (0,))
    return [minus(angle) if k in negated else angle for k, angle in enumerate(angles)]
