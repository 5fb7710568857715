"""Group wires and dits into the registers of OpenQASM, whose `if` tests one whole register."""

import bisect
import itertools
from collections.abc import Iterable, Mapping

from tnvm.circuit.circuit import Circuit
from tnvm.errors import InvalidValueError
from tnvm.support.checks import show

# A condition on part of a register is written once for each value of the other bits.
MAX_UNTESTED = 8
MAX_TESTED = 10_000  # bits, so that a reader's integers hold the value


class RegisterLayout:
    """Registers that are runs of dits, so that every dit keeps its number."""

    def __init__(self, circuit: Circuit) -> None:
        conditions = {operation.when for operation in circuit if operation.when}
        tested = [range(min(when), max(when) + 1) for when in conditions]
        named = named_runs(circuit.registers)
        for runs in ([*tested, *named], tested):  # the second splits named registers
            self.registers = cover(runs, len(circuit.dits))
            unwritable = [when for when in conditions if not self._can_test(when)]
            if not unwritable:
                return
        raise InvalidValueError(
            f"OpenQASM 2 tests only whole registers, and when={show(dict(unwritable[0]))} would "
            f"need one above the limit of {MAX_TESTED:,} bits, or of {MAX_UNTESTED} that it does "
            "not test; number the dits that are tested together consecutively, pass version=3, "
            "or use tnvm.save"
        )

    def register_of(self, dit: int) -> range:
        return self.registers[bisect.bisect_right(self.registers, dit, key=lambda r: r.start) - 1]

    def values(self, when: Mapping[int, int]) -> list[int]:
        """The values of its register on which a condition holds."""
        register = self.register_of(min(when))
        choices = [(when[dit],) if dit in when else (0, 1) for dit in reversed(register)]
        return [int("".join(map(str, bits)), 2) for bits in itertools.product(*choices)]

    def _can_test(self, when: Mapping[int, int]) -> bool:
        size = len(self.register_of(min(when)))
        return size <= MAX_TESTED and size - len(when) <= MAX_UNTESTED


def named_runs(registers: Mapping[str, tuple[int, ...]]) -> dict[range, str]:
    """The registers whose members are consecutive and increasing."""
    names: dict[range, str] = {}
    for name, members in registers.items():
        if members and members == tuple(run := range(members[0], members[0] + len(members))):
            names.setdefault(run, name)
    return names


def cover(runs: Iterable[range], size: int) -> list[range]:
    """Split range(size) at the ends of the runs, but inside none of them."""
    cuts, reached = {0, size}, 0
    for run in sorted(runs, key=lambda run: run.start):
        if run.start >= reached:
            cuts |= {reached, run.start}
        reached = max(reached, run.stop)
    return [range(*ends) for ends in itertools.pairwise(sorted(cuts | {reached}))]
