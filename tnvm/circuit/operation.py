"""`Operation`: one step of a circuit, and the checks of its classical parts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tnvm.circuit.gates.channel import Channel
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.parameters import Value
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.support.checks import as_index, as_int, as_items, show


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
    built-in channels are named "measure", "discard" (it measures too), "reset" and "initialize".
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


def as_places(given: Any, count: int, available: int) -> list[int]:
    """The host's dit for each dit of a subcircuit."""
    items = range(count) if given is None else as_items(given)
    places = [as_index(dit, available, "dit") for dit in items]
    if not len(places) == len(set(places)) == count:
        raise InvalidValueError(f"dit= must list {count} different dits for this circuit")
    return places


def nested(
    operation: Operation,
    wires: Sequence[int],
    places: Sequence[int],
    outer: Mapping[int, int],
    dits: tuple[int, ...],
) -> Operation:
    """A subcircuit's operation, on its host's wires and dits and under the host's condition."""
    gate, inner_wires, values, when, dit = operation
    record = as_record(None if dit is None else places[dit], gate, dits)
    if record in outer:
        raise InvalidValueError(f"the circuit writes dit {record}, which its when= reads")
    condition = nested_condition(when, places, outer, dits)
    return Operation(gate, tuple([wires[wire] for wire in inner_wires]), values, condition, record)


def nested_condition(
    when: Mapping[int, int], places: Sequence[int], outer: Mapping[int, int], dits: tuple[int, ...]
) -> Mapping[int, int]:
    inner = as_condition({places[key]: value for key, value in when.items()}, dits)
    if any(outer.get(key, value) != value for key, value in inner.items()):
        raise InvalidValueError(f"when={outer} contradicts the circuit's own when={inner}")
    return Condition({**inner, **outer}) if inner or outer else ALWAYS
