"""`Operation`: one step of a circuit, and the rules that a sequence of them must keep."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tnvm.circuit.channel import Channel
from tnvm.circuit.gate import Gate
from tnvm.circuit.parameters import Value
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.support.checks import as_index, as_int, show


class Condition(Mapping[int, int]):
    """An immutable mapping from dits to the values that they must hold."""

    __slots__ = ("_values",)

    def __init__(self, values: Mapping[int, int]) -> None:
        self._values = dict(sorted(values.items()))

    def __getitem__(self, dit: int) -> int:
        return self._values[dit]

    def __iter__(self) -> Iterator[int]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return hash(tuple(self._values.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Condition, (self._values,)

    def __repr__(self) -> str:
        return repr(self._values)


ALWAYS = Condition({})


class Operation(NamedTuple):
    """A gate or channel on some wires.

    Each of `params` is a float, a `Parameter` or an `Expression`. It acts only where the dits hold
    the values in `when`. A channel's `dit`, if it has one, records which operator acted. The
    built-in channels are named "measure", "discard" (which also measures), "reset" and "initialize".
    """

    gate: Gate | Channel
    wires: tuple[int, ...]
    params: tuple[Value, ...] = ()
    when: Mapping[int, int] = ALWAYS
    dit: int | None = None


def as_condition(when: Any, dits: tuple[int, ...]) -> Mapping[int, int]:
    if when is None:
        return ALWAYS
    if not isinstance(when, Mapping):
        raise InvalidTypeError(f"when must map dits to values, as in {{0: 1}}, not {show(when)}")
    values = {}
    for key, value in when.items():
        dit = as_index(key, len(dits), "dit")
        values[dit] = as_int(value, f"the value of dit {dit} in when", 0, dits[dit] - 1)
    return Condition(values)


def as_record(dit: Any, gate: Gate | Channel, dits: tuple[int, ...]) -> int | None:
    """The dit that records a channel's outcome."""
    if dit is None:
        return None
    if not isinstance(gate, Channel):
        raise InvalidValueError(
            f"dit= records a channel's outcome, and {gate.name} is a gate; see when="
        )
    dit = as_index(dit, len(dits), "dit")
    if dits[dit] < gate.num_operators:
        raise InvalidValueError(
            f"dit {dit} has radix {dits[dit]}, too small for the {gate.num_operators} outcomes of "
            f"{gate.name}; give the circuit a larger one"
        )
    return int(dit)


def starts_or_ends_wires(operation: Operation) -> bool:
    gate = operation.gate
    return isinstance(gate, Channel) and (gate._starts_wires or gate._ends_wires)


def follow_wires(operations: Iterable[Operation], before: Mapping[int, bool]) -> dict[int, bool]:
    """Whether each wire that `operations` use is live after them, given the same for `before`."""
    live: dict[int, bool] = {}
    for operation in operations:
        gate = operation.gate
        starts = isinstance(gate, Channel) and gate._starts_wires
        if operation.when and starts_or_ends_wires(operation):
            raise InvalidValueError(
                f"{gate.name} cannot take when=: all branches need the same wires"
            )
        for wire in operation.wires:
            is_live = live.get(wire, before.get(wire))
            if starts and is_live:
                raise InvalidValueError(
                    f"wire {wire} is in use, so it cannot be initialized; use reset, or discard it first"
                )
            if not starts and is_live is False:
                raise InvalidValueError(
                    f"wire {wire} was discarded, so {gate.name} cannot act on it; initialize it again"
                )
            live[wire] = not (isinstance(gate, Channel) and gate._ends_wires)
    return live
