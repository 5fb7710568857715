"""Which wires are live, and whether an edit would use one that is not.

An operation alone decides the state that it needs its wires in, and the state that it leaves them
in. So an edit can break only what it adds and the next operation on each wire that it touches.
"""

from collections.abc import Iterable, Mapping

from tnvm.circuit.gates.channel import Channel, ends_wires, starts_wires
from tnvm.circuit.operation import Operation
from tnvm.errors import InvalidValueError

Live = dict[int, bool]  # for each wire in use, whether it is live
Operations = list[Operation]


def starts_or_ends_wires(operation: Operation) -> bool:
    gate = operation.gate
    return type(gate) is Channel and (starts_wires(gate) or ends_wires(gate))


def follow_wires(operations: Iterable[Operation], before: Mapping[int, bool]) -> Live:
    """Whether each wire that `operations` use is live after them, given the same for `before`."""
    live: Live = {}
    for operation in operations:
        if operation.when and starts_or_ends_wires(operation):
            raise InvalidValueError(
                f"{operation.gate.name} cannot take when=: all branches need the same wires"
            )
        for wire in operation.wires:
            _check(operation, wire, live.get(wire, before.get(wire)))
            live[wire] = not _ends(operation)
    return live


def after_splice(
    live: Live | None, operations: Operations, start: int, stop: int, new: Operations
) -> Live | None:
    """The live wires once `operations[start:stop] = new`; None until any wire starts or ends."""
    if live is None:
        if not any(map(starts_or_ends_wires, new)):
            return None
        return follow_wires(operations[:start] + new + operations[stop:], {})
    if start == len(operations):
        live.update(follow_wires(new, live))
    elif start < stop or not _changes_nothing(live, operations, start, start, new):
        _replace(live, operations, start, stop, new)
    return live


def after_deletion(live: Live, operations: Operations, span: slice) -> Live:
    """The live wires once `operations[span]` is deleted."""
    if gone := range(len(operations))[span]:
        start, stop = min(gone), max(gone) + 1
        kept = [operations[k] for k in range(start, stop) if k not in gone]
        if kept or not _changes_nothing(live, operations, start, stop, operations[start:stop]):
            _replace(live, operations, start, stop, kept)
    return live


def _changes_nothing(
    live: Live, operations: Operations, start: int, stop: int, block: Operations
) -> bool:
    """Whether a block, in place of `operations[start:stop]`, leaves its wires as it finds them.

    The neighbour on either side tells how it finds one, so the nearer is enough.
    """
    found: Live = {}
    for wire in {wire for operation in block for wire in operation.wires} & live.keys():
        for step in range(max(start, len(operations) - stop)):
            if step < start and wire in (earlier := operations[start - 1 - step]).wires:
                found[wire] = not _ends(earlier)
                break
            if stop + step < len(operations) and wire in (later := operations[stop + step]).wires:
                found[wire] = not _starts(later)
                break
    try:
        return follow_wires(block, found) == found
    except InvalidValueError:  # it may yet be right, if nothing came before it
        return False


def _replace(live: Live, operations: Operations, start: int, stop: int, new: Operations) -> None:
    """Follow `operations[start:stop] = new` from both neighbours, or refuse it."""
    used = {wire for o in operations[start:stop] + new for wire in o.wires} & live.keys()
    earlier = _first_on(used, operations, range(start)[::-1])
    later = _first_on(used, operations, range(stop, len(operations)))
    after = {wire: not _ends(operation) for wire, operation in earlier.items()}
    after |= follow_wires(new, after)
    for wire, operation in later.items():
        _check(operation, wire, after.get(wire))
    for wire in used - later.keys():
        del live[wire]
    live.update({wire: after[wire] for wire in after.keys() - later.keys()})


def _first_on(wires: set[int], operations: Operations, positions: range) -> dict[int, Operation]:
    """The first operation on each wire that has one, in the order in which they are met."""
    found: dict[int, Operation] = {}
    for position in positions:
        if len(found) == len(wires):
            break
        for wire in operations[position].wires:
            if wire in wires:
                found.setdefault(wire, operations[position])
    return found


def _starts(operation: Operation) -> bool:
    return isinstance(operation.gate, Channel) and starts_wires(operation.gate)


def _ends(operation: Operation) -> bool:
    return isinstance(operation.gate, Channel) and ends_wires(operation.gate)


def _check(operation: Operation, wire: int, is_live: bool | None) -> None:
    """`is_live` is None for a wire that nothing has used."""
    if is_live and _starts(operation):
        raise InvalidValueError(
            f"wire {wire} is in use and cannot be initialized; reset or discard it"
        )
    if is_live is False and not _starts(operation):
        raise InvalidValueError(
            f"wire {wire} was discarded; initialize it before {operation.gate.name} acts on it"
        )


def input_wires(operations: Iterable[Operation], count: int) -> list[int]:
    """The wires whose first operation is not an `initialize`."""
    first = dict[int, Operation]()
    for operation in operations:
        for wire in operation.wires:
            first.setdefault(wire, operation)
    return [wire for wire in range(count) if wire not in first or not _starts(first[wire])]
