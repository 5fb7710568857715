"""A circuit as the optimiser holds it: a list of steps, with its phase and its error so far."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeGuard

from tnvm.circuit.coupling import Edge
from tnvm.circuit.directives import Instruction
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.operation import Operation
from tnvm.circuit.sequences import count_and_depth
from tnvm.synthesis.output import ROUNDING

LOCAL, FENCE, CZ = -1, -2, 0  # kinds; the last only in a plan with gates like CX


class Step(NamedTuple):
    """A local gate with its matrix, an entangler with its angles, or a fence that stays as it is.

    An entangler's `kind` is its place in the plan's list. A fence holds an operation, or
    something `Pinned`.
    """

    kind: int
    wires: Edge
    value: Any = ()


class Body(NamedTuple):
    """The steps, times e^(i phase), are within `error` of what they stand for."""

    steps: list[Step]
    phase: float = 0.0
    error: float = 0.0

    def via(self, rewritten: "Body") -> "Body":
        """With steps that stand for its own."""
        return Body(rewritten.steps, self.phase + rewritten.phase, self.error + rewritten.error)


class Pinned(NamedTuple):
    """A directive, or an operation that stays as it is. No gate crosses it on these wires."""

    instruction: Instruction
    wires: Edge


def is_plain(held: object) -> TypeGuard[Operation]:
    """Whether it is a gate with fixed angles and no condition."""
    if not isinstance(held, Operation) or not isinstance(held.gate, Gate):
        return False
    return not held.when and {float}.issuperset(map(type, held.params))


def count_of(steps: Iterable[Step]) -> int:
    return sum([step.kind >= 0 for step in steps])


class Builder:
    """A body, as it is put together."""

    def __init__(self) -> None:
        self.steps, self.phase, self.error = list[Step](), 0.0, 0.0

    def charge(self, phase: float, error: float) -> None:
        self.phase = math.remainder(self.phase + phase, math.tau)
        self.error += error + ROUNDING * (phase != 0)

    def extend(self, body: Body, wires: Sequence[int] | None = None) -> None:
        """With `wires`, the body numbers those from 0."""
        self.steps += body.steps if wires is None else placed(body.steps, wires)
        self.charge(body.phase, body.error)

    def body(self) -> Body:
        return Body(self.steps, self.phase, self.error)

    def taken(self) -> Body:
        """The body so far. It then starts afresh."""
        body = self.body()
        Builder.__init__(self)
        return body


def placed(steps: Iterable[Step], wires: Sequence[int] | Mapping[int, int]) -> list[Step]:
    return [Step(kind, tuple([wires[k] for k in own]), value) for kind, own, value in steps]


def sizes_of(steps: Iterable[Step]) -> tuple[int, int]:
    """The count and the depth of the entanglers, among them those that are fences."""

    def is_gate(held: Any) -> bool:
        return isinstance(getattr(getattr(held, "instruction", held), "gate", None), Gate)

    return count_and_depth(
        wires
        for kind, wires, value in steps
        if len(wires) > 1 and (kind != FENCE or is_gate(value))
    )
