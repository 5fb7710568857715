"""`TracedProgram`: nested instructions over numbered slots of classical values."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tnvm.circuit.gates.gate import Gate
from tnvm.errors import TnvmError

Number = bool | int | float
Kind = type[bool] | type[int] | type[float]
Slot = int  # arguments come first; constant k is in slot ~k


class WireSpan(NamedTuple):
    """Neighbouring wires of one variable. Wires of each radix are numbered apart."""

    variable: Slot  # holds the number of the variable's first wire
    offset: Slot
    size: Slot
    radix: int


class QuantumControl(NamedTuple):
    span: WireSpan
    state: Slot  # its digits are the active levels, the first wire's least significant


class Carry(NamedTuple):
    """A value that passes from each round of a loop to the next, and then out."""

    slot: Slot
    initial: Slot
    next: Slot
    result: Slot


class Merge(NamedTuple):
    """A value that comes from whichever side of a branch was taken."""

    result: Slot
    then: Slot
    otherwise: Slot


@dataclass(frozen=True, slots=True)
class Compute:
    result: Slot
    operator: str  # a key of `arithmetic.OPERATORS`
    operands: tuple[Slot, ...]  # one or two


@dataclass(frozen=True, slots=True)
class Lookup:
    result: Slot
    table: tuple[Slot, ...]
    index: Slot  # already checked


@dataclass(frozen=True, slots=True)
class Check:
    """Unless `condition` holds, stop with `message`, which has a {} for each of `shown`."""

    condition: Slot
    error: type[TnvmError]
    message: str
    shown: tuple[Slot, ...]


@dataclass(frozen=True, slots=True)
class Allocate:
    """Start a variable in |0>, on the wires that follow those of `after`."""

    span: WireSpan
    after: WireSpan | None = None


@dataclass(frozen=True, slots=True)
class Release:
    """End a variable. If `verify`, it must be in |0>; if not, it is reset."""

    span: WireSpan
    verify: bool


@dataclass(frozen=True, slots=True)
class Apply:
    gate: Gate
    targets: tuple[WireSpan, ...]  # of one wire each
    params: tuple[Slot, ...]
    controls: tuple[QuantumControl, ...]


@dataclass(frozen=True, slots=True)
class Measure:
    result: Slot  # an integer, the first wire's digit least significant
    span: WireSpan


@dataclass(frozen=True, slots=True)
class Reset:
    span: WireSpan


@dataclass(frozen=True, slots=True)
class Loop:
    """Run `body` with `counter` at each value in `range(start, stop)`."""

    counter: Slot
    start: Slot
    stop: Slot
    body: "Block"
    carries: tuple[Carry, ...] = ()
    backwards: bool = False


@dataclass(frozen=True, slots=True)
class While:
    """Run `test`, then `body` if `condition` holds, and so on. What `test` makes outlives it."""

    test: "Block"
    condition: Slot
    body: "Block"
    carries: tuple[Carry, ...] = ()


@dataclass(frozen=True, slots=True)
class Branch:
    condition: Slot
    then: "Block"
    otherwise: "Block" = ()
    merges: tuple[Merge, ...] = ()


Classical = Compute | Lookup | Check
Quantum = Allocate | Release | Apply | Measure | Reset
Instruction = Classical | Quantum | Loop | While | Branch
Block = tuple[Instruction, ...]


@dataclass(frozen=True, eq=False)
class TracedProgram:
    name: str
    arguments: tuple[Kind, ...]
    constants: tuple[Number, ...]
    num_slots: int  # without the constants
    body: Block
    results: tuple[Slot, ...]

    def slots(self, arguments: list[Number]) -> list[Number]:
        """The value of every slot as a run starts."""
        return [*arguments, *[0] * (self.num_slots - len(arguments)), *self.constants[::-1]]


def blocks_of(instruction: Instruction) -> dict[str, Block]:
    """The blocks that an instruction holds, by the names of their fields."""
    match instruction:
        case Loop():
            return {"body": instruction.body}
        case While():
            return {"test": instruction.test, "body": instruction.body}
        case Branch():
            return {"then": instruction.then, "otherwise": instruction.otherwise}
    return {}


def walk(*instructions: Instruction) -> Iterator[Instruction]:
    """The instructions, and all that are nested in them."""
    pending = list(reversed(instructions))
    while pending:
        instruction = pending.pop()
        yield instruction
        for block in reversed(blocks_of(instruction).values()):
            pending += reversed(block)


def is_quantum(instruction: Instruction) -> bool:
    """Whether an instruction acts on wires, or holds one that does."""
    return isinstance(instruction, Quantum) or any(
        any(map(is_quantum, block)) for block in blocks_of(instruction).values()
    )


def inputs_of(instruction: Instruction) -> tuple[Slot, ...]:
    """The slots that decide what an instruction does, without those that it only passes on."""
    match instruction:
        case Compute():
            return instruction.operands
        case Lookup():
            return (instruction.index,)
        case Check():
            return (instruction.condition, *instruction.shown)
        case Allocate(span, after):
            return (span.size, after.variable, after.size) if after else (span.size,)
        case Apply(_, targets, params, controls):
            spans = [*targets, *[control.span for control in controls]]
            places = [slot for span in spans for slot in span[:3]]
            return (*places, *params, *[control.state for control in controls])
        case Loop():
            return instruction.start, instruction.stop
        case Branch():
            return (instruction.condition,)
        case While():
            return ()  # its condition is made inside it
    return instruction.span[:3]


def outputs_of(instruction: Instruction) -> list[Slot]:
    match instruction:
        case Compute() | Lookup() | Measure():
            return [instruction.result]
        case Allocate():
            return [instruction.span.variable]
        case Loop() | While():
            return [carry.result for carry in instruction.carries]
        case Branch():
            return [merge.result for merge in instruction.merges]
    return []
