"""The limits on what a text may expand to."""

from dataclasses import dataclass

from tnvm.errors import InvalidValueError

MAX_OPERATIONS = 2_000_000  # gates applied, at every level of the definitions
MAX_TERMS = 20_000_000  # the qubits, bits, numbers and operators in those


@dataclass(slots=True)
class Cost:
    """How much a file or a definition holds, once every definition and loop is written out."""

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

    def copy(self) -> "Cost":
        return Cost(self.operations, self.terms)

    def foresee(self, before: "Cost", times: int) -> None:
        """Refuse now if what was added since `before` cannot come so many times more."""
        more = self.operations - before.operations, self.terms - before.terms
        self.copy().add(more[0] * times, more[1] * times)
