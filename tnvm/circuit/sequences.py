"""Walks along a sequence of operations."""

from collections.abc import Iterable, Sequence

from tnvm.circuit.channel import builtin_kind
from tnvm.circuit.operation import Operation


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
