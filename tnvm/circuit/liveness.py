"""Which wires are live, and whether an edit would use one that is not.

An operation alone decides the state in which it leaves its wires. So an edit can break only what
it adds and the next operation on each wire that it touches, and nothing else is looked at.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tnvm.circuit.channel import Channel
from tnvm.circuit.operation import Operation
from tnvm.errors import InvalidValueError

_SPACING = 1 << 256  # between labels, where there is room


def starts_or_ends_wires(operation: Operation) -> bool:
    gate = operation.gate
    return isinstance(gate, Channel) and (gate._starts_wires or gate._ends_wires)


def follow_wires(operations: Iterable[Operation], before: Mapping[int, bool]) -> dict[int, bool]:
    """Whether each wire that `operations` use is live after them, given the same for `before`."""
    live: dict[int, bool] = {}
    for operation in operations:
        if operation.when and starts_or_ends_wires(operation):
            raise InvalidValueError(
                f"{operation.gate.name} cannot take when=: all branches need the same wires"
            )
        for wire in operation.wires:
            _check(operation, wire, live.get(wire, before.get(wire)))
            live[wire] = not _ends(operation)
    return live


def after_insertion(
    live: dict[int, bool] | None, operations: list[Operation], position: int, new: list[Operation]
) -> dict[int, bool] | None:
    """The live wires once `new` is inserted. They are None until any wire starts or ends."""
    if live is None:
        if not any(map(starts_or_ends_wires, new)):
            return None
        return _LiveWires(follow_wires(operations[:position] + new + operations[position:], {}))
    if not isinstance(live, _LiveWires):  # it is pickled as a plain dict
        live = _LiveWires(live)
    if position == len(operations) and not live.labels:
        live.update(follow_wires(new, live))
        return live
    live.index(operations)
    if not (len(new) == 1 and live.slip_in(position, new[0])):
        live.replace(position, position, new)
    return live


def after_deletion(
    live: dict[int, bool], operations: list[Operation], span: slice
) -> dict[int, bool]:
    """The live wires once `operations[span]` is deleted."""
    if not isinstance(live, _LiveWires):
        live = _LiveWires(live)
    live.index(operations)
    gone = range(len(operations))[span]
    if gone and not (len(gone) == 1 and live.slip_out(gone[0])):
        start, stop = min(gone), max(gone) + 1
        live.replace(start, stop, [operations[k] for k in range(start, stop) if k not in gone])
    return live


def _starts(operation: Operation) -> bool:
    return isinstance(operation.gate, Channel) and operation.gate._starts_wires


def _ends(operation: Operation) -> bool:
    return isinstance(operation.gate, Channel) and operation.gate._ends_wires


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


class _LiveWires(dict[int, bool]):
    """For each wire that a circuit uses, whether it is live at the end.

    The first edit that is not an append makes an index of the operations on each wire, which
    copies and pickles leave out. Every edit moves positions, so the index holds labels instead:
    integers that increase along the circuit, with wide gaps for later ones.
    """

    def __init__(self, live: Mapping[int, bool]) -> None:
        super().__init__(live)
        self.labels: list[int] = []  # by position
        self.on_wire: defaultdict[int, list[int]] = defaultdict(list)
        self.at: dict[int, Operation] = {}  # by label

    def copy(self) -> "_LiveWires":
        return _LiveWires(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def index(self, operations: Sequence[Operation]) -> None:
        if not self.labels:
            self._label(0, 0, operations)

    def replace(self, start: int, stop: int, new: Sequence[Operation]) -> None:
        """Follow `operations[start:stop] = new`, or refuse it and stay as before."""
        at, live, following = self.at, {}, {}
        old = [at[label] for label in self.labels[start:stop]]
        wires = {wire for operation in (*old, *new) for wire in operation.wires}
        for wire in wires:
            own = self.on_wire[wire]
            if earlier := self._count(own, start):
                live[wire] = not _ends(at[own[earlier - 1]])
            if (later := self._count(own, stop)) < len(own):
                following[wire] = own[later]
        live.update(follow_wires(new, live))
        for label in sorted(set(following.values())):  # the earliest mistake is the one named
            for wire in at[label].wires:
                if following.get(wire) == label:
                    _check(at[label], wire, live.get(wire))
        self._label(start, stop, new)
        for wire in wires - following.keys():
            if wire in live:
                self[wire] = live[wire]
            else:
                del self[wire]

    # The usual edits take these shorter ways. Each says whether it could.

    def slip_in(self, position: int, operation: Operation) -> bool:
        labels, at = self.labels, self.at
        if position == len(labels) or starts_or_ends_wires(operation):
            return False
        high = labels[position]
        label = (labels[position - 1] + high + 1) // 2 if position else high - _SPACING
        if label == high:
            return False
        places = []
        for wire in operation.wires:
            own = self.on_wire[wire]
            k = bisect_left(own, label)
            if not own or (k and _ends(at[own[k - 1]])) or (k < len(own) and _starts(at[own[k]])):
                return False
            places.append((own, k))
        for own, k in places:
            own[k:k] = [label]
        labels[position:position] = [label]  # a memmove, which list.insert is not
        at[label] = operation
        return True

    def slip_out(self, position: int) -> bool:
        label = self.labels[position]
        operation = self.at[label]
        if starts_or_ends_wires(operation):
            return False
        for wire in operation.wires:
            own = self.on_wire[wire]
            del own[bisect_left(own, label)]
            if not own:
                del self[wire]
        del self.labels[position], self.at[label]
        return True

    def _count(self, own: list[int], position: int) -> int:
        """How many of a wire's labels come before a position."""
        return bisect_left(own, self.labels[position]) if position < len(self.labels) else len(own)

    def _label(self, start: int, stop: int, new: Sequence[Operation]) -> None:
        first, last, fresh = self._make_room(start, stop, len(new))
        stretch = [self.at.pop(label) for label in self.labels[first:last]]
        replaced = slice(start - first, stop - first)
        changed: dict[int, list[int]] = {w: [] for old in stretch[replaced] for w in old.wires}
        stretch[replaced] = new
        for label, operation in zip(fresh, stretch, strict=True):
            self.at[label] = operation
            for wire in operation.wires:
                changed.setdefault(wire, []).append(label)
        for wire, labels in changed.items():
            own = self.on_wire[wire]
            own[self._count(own, first) : self._count(own, last)] = labels
        self.labels[first:last] = fresh

    def _make_room(self, start: int, stop: int, count: int) -> tuple[int, int, range]:
        """A stretch around `start:stop`, and its labels once that holds `count` operations.

        The stretch grows until its labels fit, and a longer one must be left with wider gaps. So
        an edit changes O(log N) labels on average, wherever the edits fall.
        """
        labels, first, last, least = self.labels, start, stop, 1
        while first > 0 and last < len(labels):
            size, low = (start - first) + count + (last - stop), labels[first - 1]
            if (step := (labels[last] - low) // (size + 1)) >= least:
                return first, last, range(low + step, low + step * (size + 1), step)
            first, last = max(first - size, 0), min(last + size, len(labels))
            least = size**8 << 64
        width = _SPACING * ((start - first) + count + (last - stop))  # the ends have endless room
        if last < len(labels):
            return first, last, range(labels[last] - width, labels[last], _SPACING)
        low = labels[first - 1] + _SPACING if first else 0
        return first, last, range(low, low + width, _SPACING)
