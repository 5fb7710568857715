"""Directives: barriers, delays, boxes and pragmas. They stand between operations, and no matrix
sees them. This module keeps them in their places when the operations change."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from tnvm.circuit.durations import Duration
from tnvm.circuit.operation import ALWAYS, Operation

VERBATIM = "verbatim"  # the label of a box that must run as written, as in qiskit-braket-provider

Kind = Literal["barrier", "delay", "box", "end", "pragma"]


class Directive(NamedTuple):
    """A mark between operations, which no gate crosses on its wires.

    Attributes:
        kind: "barrier", "delay", "pragma", "box" where a box begins, or "end" where it ends.
        position: the number of operations before it.
        label: Qiskit's label, or the text of a pragma.
        annotations: those of a box, as OpenQASM's text or Qiskit's objects.
        when: the condition of a delay, as for an operation.
    """

    kind: Kind
    position: int
    wires: tuple[int, ...]
    duration: Duration | None = None
    label: str | None = None
    annotations: tuple[Any, ...] = ()
    when: Mapping[int, int] = ALWAYS

    def at(self, position: int) -> "Directive":
        return self._replace(position=position)


Instruction = Operation | Directive


def interleaved(
    operations: Iterable[Operation], directives: Iterable[Directive]
) -> Iterator[Instruction]:
    remaining, done = iter(operations), 0
    for directive in directives:
        yield from itertools.islice(remaining, directive.position - done)
        yield directive
        done = directive.position
    yield from remaining


def separated(instructions: Iterable[Instruction]) -> tuple[list[Operation], list[Directive]]:
    """Split instructions into operations and directives: the inverse of `interleaved`."""
    operations, directives = list[Operation](), list[Directive]()
    for instruction in instructions:
        if isinstance(instruction, Directive):
            directives.append(instruction.at(len(operations)))
        else:
            operations.append(instruction)
    return operations, directives


def box_ends(directives: Sequence[Directive]) -> Iterator[tuple[int, int]]:
    """The indices of the two ends of each box, inner boxes first."""
    starts = []
    for index, directive in enumerate(directives):
        if directive.kind == "box":
            starts.append(index)
        elif directive.kind == "end":
            yield starts.pop(), index


def wires_within(
    operations: Sequence[Operation], directives: Sequence[Directive], first: int, last: int
) -> set[int]:
    """The wires used between the directives at indices `first` and `last`."""
    inside: list[Instruction] = [*directives[first + 1 : last]]
    inside += operations[directives[first].position : directives[last].position]
    return {wire for instruction in inside for wire in instruction.wires}


def with_box_wires(
    operations: Sequence[Operation], directives: Sequence[Directive]
) -> tuple[Directive, ...]:
    """The directives, with each box widened to the wires of its contents. Empty boxes go."""
    result = list(directives)
    for first, last in box_ends(directives):
        start, end = result[first], result[last]
        wires = tuple(sorted({*start.wires} | wires_within(operations, result, first, last)))
        result[first], result[last] = start._replace(wires=wires), end._replace(wires=wires)
    return tuple([directive for directive in result if directive.wires])


def without_positions(directives: Iterable[Directive], removed: Iterable[int]) -> list[Directive]:
    """The directives, renumbered for the removal of the operations at these positions."""
    gone = sorted(removed)
    return [d.at(d.position - bisect.bisect_left(gone, d.position)) for d in directives]


def mirrored(directives: Sequence[Directive], count: int) -> list[Directive]:
    """The directives of a circuit whose `count` operations are put in reverse order."""
    result = list(directives)
    for first, last in box_ends(directives):
        start, end = directives[first], directives[last]
        result[first], result[last] = end.at(start.position), start.at(end.position)
    return [directive.at(count - directive.position) for directive in reversed(result)]


def make_room(
    directives: list[Directive], span: slice, count: int, inner: Sequence[Directive]
) -> None:
    """Renumber the directives for `count` operations in place of `span`, and insert `inner`.

    They go after the directives at that position, but an insertion stays out of a box that begins
    there.
    """
    start, growth = span.start, count - (span.stop - span.start)
    cut = index = bisect.bisect_right(directives, start, key=lambda directive: directive.position)
    depth = 0
    while start == span.stop and 0 < index < len(directives):
        if directives[index := index - 1].position != start:
            break
        depth += {"box": -1, "end": 1}.get(directives[index].kind, 0)
        if depth < 0:
            cut, depth = index, 0
    directives[cut:] = [
        *(directive.at(start + directive.position) for directive in inner),
        *(directive.at(directive.position + growth) for directive in directives[cut:]),
    ]
