"""The limits on what a text may expand to."""

import math
from dataclasses import dataclass, replace

from tnvm.errors import InvalidValueError

MAX_STATEMENTS = 20_000_000
# These are on top of one for each statement, and one for each character, so length is no fault.
MAX_OPERATIONS = 2_000_000  # gates applied, at every level of the definitions
MAX_TERMS = 20_000_000  # the qubits, bits, numbers and operators in those
_LEAST_EXTRAPOLATED = 50_000  # operations of a loop; fewer take less than a second


@dataclass(slots=True)
class Cost:
    """How much a file or a definition holds, once every definition and loop is written out."""

    operations: int = 0
    terms: int = 0
    statements: int = 0
    characters: int = 0

    def add(self, operations: int, terms: int) -> None:
        self.operations += operations
        self.terms += terms
        if self.operations > MAX_OPERATIONS + self.statements:
            raise InvalidValueError(
                f"this expands to more than the limit of {MAX_OPERATIONS:,} operations"
            )
        if self.terms > MAX_TERMS + self.characters:
            raise InvalidValueError(
                f"this expands to more than the limit of {MAX_TERMS:,} operands and terms"
            )

    def add_memory(self, items: int) -> None:
        """Charge for stored parts of definitions and conditions, each like an operation."""
        self.add(items, 0)


class LoopCostForecast:
    """Refuses a loop as soon as its iterations so far show that all of them would pass a limit."""

    def __init__(self, cost: Cost, iterations: int) -> None:
        self._cost, self._iterations, self._start = cost, iterations, (cost.operations, cost.terms)
        self._totals = [0]  # the operations of the first k iterations

    def iteration_done(self) -> None:
        cost, totals = self._cost, self._totals
        totals.append(operations := cost.operations - self._start[0])
        done = len(totals) - 1
        if done == 1:
            more = self._iterations - 1
            replace(cost).add(operations * more, (cost.terms - self._start[1]) * more)
        elif operations > _LEAST_EXTRAPOLATED and done % 4 == 0 and totals[done // 4]:
            # Where iterations grow, as in a triangular loop, the total is a power of their number.
            half, quarter = totals[done // 2], totals[done // 4]
            power = math.log2(min(operations / half, half / quarter))
            replace(cost).add(int(operations * ((self._iterations / done) ** power - 1)), 0)
