"""Walks along a sequence of operations."""

from collections.abc import Iterable, Sequence

from tnvm.circuit.gates.channel import builtin_kind
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.operation import Operation


def depth_of(operations: Iterable[Operation]) -> int:
    reached: dict[int, int] = {}
    for _, wires, _, when, dit in operations:
        lines = [*wires, *(~line for line in (*when, dit) if line is not None)]
        reached.update(dict.fromkeys(lines, 1 + max(reached.get(line, 0) for line in lines)))
    return max(reached.values(), default=0)


def count_and_depth(entanglers: Iterable[Sequence[int]]) -> tuple[int, int]:
    """From the wires of each."""
    reached, count = dict[int, int](), 0
    for wires in entanglers:
        reached.update(dict.fromkeys(wires, 1 + max([reached.get(wire, 0) for wire in wires])))
        count += 1
    return count, max(reached.values(), default=0)


def entangling(operations: Iterable[Operation]) -> tuple[int, int]:
    """The count and the depth of the gates on two or more wires."""
    return count_and_depth(o.wires for o in operations if o.wires[1:] and isinstance(o.gate, Gate))


def final_measurements(operations: Sequence[Operation], conditional: bool) -> dict[int, Operation]:
    """By position, in order. Those with a `when` count only if `conditional`."""
    final, wires, dits = dict[int, Operation](), set[int](), set[int | None]()
    for position in reversed(range(len(operations))):
        operation = operations[position]
        kind, dit = builtin_kind(operation.gate), operation.dit
        is_measurement = kind == "measure" or (kind == "discard" and dit is not None)
        is_last = operation.wires[0] not in wires and dit not in dits
        if is_measurement and is_last and (conditional or not operation.when):
            final[position] = operation
        else:
            wires.update(operation.wires)
            dits.update(operation.when, () if dit is None else (dit,))
    return dict(reversed(final.items()))
