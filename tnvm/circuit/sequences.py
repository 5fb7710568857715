"""Walks along a sequence of operations."""

from collections.abc import Iterable, Mapping, Sequence

from tnvm.circuit.channel import Channel, builtin_kind
from tnvm.circuit.operation import Operation
from tnvm.errors import InvalidValueError


def depth_of(operations: Iterable[Operation]) -> int:
    reached: dict[int, int] = {}
    for _, wires, _, when, dit in operations:
        lines = [*wires, *(~line for line in (*when, dit) if line is not None)]
        reached.update(dict.fromkeys(lines, 1 + max(reached.get(line, 0) for line in lines)))
    return max(reached.values(), default=0)


def split_final_measurements(
    operations: Sequence[Operation], conditional: bool
) -> tuple[list[Operation], list[Operation]]:
    """The other operations, and the final measurements: with a `when`, only if `conditional`."""
    kept, final = list[Operation](), list[Operation]()
    wires, dits = set[int](), set[int | None]()
    for operation in reversed(operations):
        kind, dit = builtin_kind(operation.gate), operation.dit
        is_measurement = kind == "measure" or (kind == "discard" and dit is not None)
        is_last = operation.wires[0] not in wires and dit not in dits
        if is_measurement and is_last and (conditional or not operation.when):
            final.append(operation)
        else:
            kept.append(operation)
            wires.update(operation.wires)
            dits.update(operation.when, () if dit is None else (dit,))
    return kept[::-1], final[::-1]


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
                    f"wire {wire} is in use and cannot be initialized; reset or discard it"
                )
            if not starts and is_live is False:
                raise InvalidValueError(
                    f"wire {wire} was discarded; initialize it before {gate.name} acts on it"
                )
            live[wire] = not (isinstance(gate, Channel) and gate._ends_wires)
    return live
