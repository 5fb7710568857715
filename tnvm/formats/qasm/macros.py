"""Gate definitions in OpenQASM. They are macros: applying one gives library gates."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.gate import Gate
from tnvm.circuit.library import TABLE, library_gate
from tnvm.errors import InvalidValueError
from tnvm.formats.qasm import angles
from tnvm.support.checks import Array, show

MAX_OPERATIONS = 2_000_000  # gates applied, at every level of the definitions
MAX_TERMS = 20_000_000  # the qubits, bits, numbers and operators in those
_MAX_COMPARED = 2000  # terms; no real definition of a library gate has more

# The row of the gate table for each name that needs no definition.
BUILT_IN = {row.qasm: row.name for row in TABLE if row.qasm} | {
    "U": "U3",
    "CX": "CX",
    "c3sx": "C3SQRTX",
    "rcccx": "RC3X",
}
_COMPARED = BUILT_IN | {row.name.lower(): row.name for row in TABLE if not row.qasm}

# Where a gate or a callee is None, it is a barrier.
Application = tuple[Gate | None, tuple[int, ...], tuple[float, ...]]


@dataclass
class Cost:
    """How much a file or a definition holds, once every definition is written out."""

    operations: int = 0
    terms: int = 0

    def add(self, operations: int, terms: int) -> None:
        self.operations += operations
        self.terms += terms
        if self.operations > MAX_OPERATIONS:
            raise InvalidValueError(
                f"this expands to more than the limit of {MAX_OPERATIONS:,} operations"
            )
        if self.terms > MAX_TERMS:
            raise InvalidValueError(
                f"this expands to more than the limit of {MAX_TERMS:,} operands and terms"
            )

    def add_memory(self, items: int) -> None:
        """Each part of a definition or a condition is kept, and weighs like an operation."""
        self.add(items, 0)

    def add_calls(self, callee: "Callee", count: int, terms: int) -> None:
        inner = callee.cost if isinstance(callee, Macro) else _FREE
        self.add(count * (1 + inner.operations), count * (terms + inner.terms))


_FREE = Cost()


class Call(NamedTuple):
    callee: "Callee"
    wires: tuple[int, ...]  # positions among the qubits of the definition
    angles: tuple[angles.Angle, ...]


@dataclass(eq=False, repr=False)
class Macro:
    name: str
    params: dict[str, int]  # the position of each
    qubits: dict[str, int]
    is_opaque: bool = False
    body: list[Call] = field(default_factory=list)
    cost: Cost = field(default_factory=Cost)
    is_affine: bool = True
    twin: Gate | None = None  # the library gate that it equals, once multiplied by e^(i * phase)
    phase: float = 0.0

    def append(self, call: Call) -> None:
        self.cost.add_calls(call.callee, 1, len(call.wires) + sum(map(angles.size, call.angles)))
        self.is_affine &= all(map(angles.is_affine, call.angles))
        if isinstance(call.callee, Macro):
            self.is_affine &= call.callee.is_affine
        self.body.append(call)

    def find_twin(self) -> None:
        """Note if this is the library gate of its name, as when an exporter defines `ecr`.

        That gate then stays whole, so that a fit does not free the angles inside it. With affine
        angles both matrices are analytic, so they are equal if they agree at generic points.
        """
        if self.name not in _COMPARED or not self.is_affine or self.cost.terms > _MAX_COMPARED:
            return
        gate = library_gate(_COMPARED[self.name])
        if signature(gate) != signature(self):
            return
        points = np.random.default_rng(0).uniform(-9, 9, (3, gate.num_params)).tolist()
        try:
            own = np.array([self._matrix(tuple(point)) for point in points])
        except InvalidValueError:  # it is only an error to apply such a gate
            return
        known = np.array([gate.matrix(point) for point in points])
        phase = cmath.phase(np.vdot(known, own))
        if np.abs(own - cmath.exp(1j * phase) * known).max() < 1e-13:
            self.twin, self.phase = gate, 0.0 if math.isclose(phase, 0, abs_tol=1e-13) else phase

    def _matrix(self, values: tuple[float, ...]) -> Array:
        circuit = Circuit(len(self.qubits))
        for gate, wires, own in expand(self, tuple(self.qubits.values()), values):
            if gate:
                circuit.append(gate, wires, own)
        return circuit.unitary()

    def calls(
        self, wires: tuple[int, ...], values: tuple[float, ...]
    ) -> Iterator[tuple["Callee", tuple[int, ...], tuple[float, ...]]]:
        if self.is_opaque:
            raise InvalidValueError(
                f"the gate {show(self.name)} is opaque, so it has no matrix; define it with 'gate'"
            )
        named = dict(zip(self.params, values, strict=True))
        for callee, positions, own in self.body:
            yield (
                callee,
                tuple([wires[position] for position in positions]),
                tuple([angles.evaluate(angle, named) for angle in own]),
            )


Callee = Gate | Macro | None


def signature(callee: Gate | Macro) -> tuple[int, int]:
    """The numbers of parameters and of qubits."""
    if isinstance(callee, Macro):
        return len(callee.params), len(callee.qubits)
    return callee.num_params, len(callee.radices)


def expand(
    macro: Macro,
    wires: tuple[int, ...],
    values: tuple[float, ...],
    phases: list[float] | None = None,
) -> Iterator[Application]:
    """The library gates that a macro stands for. Given `phases`, twins may leave theirs in it."""
    stack: list[Iterator[tuple[Callee, tuple[int, ...], tuple[float, ...]]]]
    stack = [iter([(macro, wires, values)])]
    while stack:
        for callee, wires, values in stack[-1]:
            if not isinstance(callee, Macro):
                yield callee, wires, values
            elif callee.twin and (phases is not None or not callee.phase):
                if phases is not None:
                    phases.append(callee.phase)
                yield callee.twin, wires, values
            else:
                stack.append(callee.calls(wires, values))
                break
        else:
            stack.pop()
