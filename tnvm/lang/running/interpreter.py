"""Follow a program's classical control flow, and hand its quantum instructions to a backend."""

from collections.abc import Callable, Sequence
from typing import Any, get_args

from tnvm.circuit.gates.gate import Gate
from tnvm.errors import InvalidValueError, ResourceError
from tnvm.lang import program as ir
from tnvm.lang.arithmetic import evaluate
from tnvm.support.checks import MAX_WIRES

MAX_ROUNDS = 100_000_000  # of all the counted loops of a run
Wire = tuple[int, int]  # its radix, and its number among the wires of that radix
Digits = tuple[int, ...]
NOT_ZERO = (
    "a variable that must be back in |0> is not; undo its gates before it is deleted, "
    "or before the block that made it ends"
)


class Backend:
    """The target of quantum instructions. This base class holds digits, and ignores gates."""

    def __init__(self, digits: dict[Wire, int] | None = None) -> None:
        self.digits = digits or {}

    def allocate(self, wires: list[Wire]) -> None:
        pass

    def apply(self, gate: Gate, wires: list[Wire], angles: list[float], levels: Digits) -> None:
        """Apply a gate. The first wires are controls, one for each of `levels`."""

    def measure(self, wires: list[Wire]) -> Digits:
        return tuple([self.digits.get(wire, 0) for wire in wires])

    def reset(self, wires: list[Wire]) -> None:
        for wire in wires:
            self.digits.pop(wire, None)

    def release(self, wires: list[Wire], verify: bool) -> None:
        self.reset(wires)


def too_many_repeats(limit: int) -> ResourceError:
    return ResourceError(
        f"while loops repeat more than {limit:,} times in one run; if they do end, "
        "raise the limit with @qjit(max_repeats=...)"
    )


def too_many_rounds() -> ResourceError:
    return ResourceError(
        f"the loops of this run have more than the limit of {MAX_ROUNDS:,} rounds; "
        "check their bounds"
    )


class Interpreter:
    def __init__(self, slots: list[Any], backend: Backend, max_repeats: int) -> None:
        self.slots, self.backend, self.max_repeats = slots, backend, max_repeats
        self.rounds = self.repeats = 0

    def run(self, block: ir.Block) -> None:
        for instruction in block:
            self.execute(instruction)

    def execute(self, instruction: ir.Instruction) -> None:
        _STEPS[type(instruction)](self, instruction)

    def read(self, slots: Sequence[ir.Slot]) -> list[Any]:
        values = self.slots
        return [values[slot] for slot in slots]

    def wires(self, span: ir.WireSpan) -> list[Wire]:
        first = self.slots[span.variable] + self.slots[span.offset]
        return [(span.radix, number) for number in range(first, first + self.slots[span.size])]

    def outcome(self, wires: list[Wire]) -> Any:
        """Measure, and return the integer that the digits encode."""
        return number_of(self.backend.measure(wires), wires)

    def start_round(self, loop: ir.While) -> None:
        self.run(loop.test)

    def goes_on(self, loop: ir.While) -> bool:
        return bool(self.slots[loop.condition])

    def _compute(self, compute: ir.Compute) -> None:
        slots, operands = self.slots, compute.operands
        first = slots[operands[0]]
        values = (first,) if len(operands) == 1 else (first, slots[operands[1]])
        slots[compute.result] = evaluate(compute.operator, values)

    def _lookup(self, lookup: ir.Lookup) -> None:
        self.slots[lookup.result] = self.slots[lookup.table[self.slots[lookup.index]]]

    def _check(self, check: ir.Check) -> None:
        if not self.slots[check.condition]:
            raise check.error(check.message.format(*self.read(check.shown)))

    def _allocate(self, allocate: ir.Allocate) -> None:
        span, after = allocate.span, allocate.after
        first = self.slots[after.variable] + self.slots[after.size] if after else 0
        if first + self.slots[span.size] > MAX_WIRES:
            raise InvalidValueError(f"the variables have more than {MAX_WIRES:,} wires in all")
        self.slots[span.variable] = first
        self.backend.allocate(self.wires(span))

    def _release(self, release: ir.Release) -> None:
        self.backend.release(self.wires(release.span), release.verify)

    def _apply(self, apply: ir.Apply) -> None:
        slots, wires, levels = self.slots, [], []
        for span, state in apply.controls:
            rest = slots[state]
            for wire in self.wires(span):
                rest, level = divmod(rest, span.radix)
                wires.append(wire)
                levels.append(level)
        for variable, offset, _, radix in apply.targets:
            wires.append((radix, slots[variable] + slots[offset]))
        self.backend.apply(apply.gate, wires, self.read(apply.params), tuple(levels))

    def _measure(self, measure: ir.Measure) -> None:
        self.slots[measure.result] = self.outcome(self.wires(measure.span))

    def _reset(self, reset: ir.Reset) -> None:
        self.backend.reset(self.wires(reset.span))

    def _branch(self, branch: ir.Branch) -> None:
        is_taken = self.slots[branch.condition]
        self.run(branch.then if is_taken else branch.otherwise)
        for result, then, otherwise in branch.merges:
            self.slots[result] = self.slots[then if is_taken else otherwise]

    def _loop(self, loop: ir.Loop) -> None:
        start, stop = self.slots[loop.start], self.slots[loop.stop]
        self.rounds += max(stop - start, 0)
        if self.rounds > MAX_ROUNDS:
            raise too_many_rounds()
        self._carry(loop, "initial", "slot")
        for counter in range(start, stop)[:: -1 if loop.backwards else 1]:
            self.slots[loop.counter] = counter
            self.run(loop.body)
            self._carry(loop, "next", "slot")
        self._carry(loop, "slot", "result")

    def _while(self, loop: ir.While) -> None:
        self._carry(loop, "initial", "slot")
        self.start_round(loop)
        while self.goes_on(loop):
            self.repeats += 1
            if self.repeats > self.max_repeats:
                raise too_many_repeats(self.max_repeats)
            self.run(loop.body)
            self._carry(loop, "next", "slot")
            self.start_round(loop)
        self._carry(loop, "slot", "result")

    def _carry(self, loop: ir.Loop | ir.While, source: str, target: str) -> None:
        if loop.carries:
            values = self.read([getattr(carry, source) for carry in loop.carries])
            for carry, value in zip(loop.carries, values, strict=True):
                self.slots[getattr(carry, target)] = value


_STEPS: dict[type, Callable[[Interpreter, Any], None]] = {
    kind: getattr(Interpreter, f"_{kind.__name__.lower()}") for kind in get_args(ir.Instruction)
}


def number_of(digits: Digits, wires: list[Wire]) -> int:
    number = 0
    for digit, (radix, _) in zip(digits[::-1], wires, strict=True):
        number = number * radix + digit
    return number
