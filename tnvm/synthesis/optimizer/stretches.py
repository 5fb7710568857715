"""Cut a list of steps into stretches, each of which can be rewritten on its own."""

import collections
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from tnvm.synthesis.optimizer.steps import LOCAL, Step


class Stretch(NamedTuple):
    """Its steps number its own wires from 0."""

    wires: tuple[int, ...]
    steps: list[Step]


def cut(
    steps: list[Step],
    kinds: Collection[int],
    width: int,
    lengths: Iterator[int],
    is_backwards: bool = False,
) -> list[Stretch | Step]:
    """In an order in which they can run. Fences and other kinds come alone, and keep their order.

    Each stretch has at most `width` wires, and at most the next of `lengths` entanglers.
    """
    kinds = {LOCAL, *kinds}

    def is_open(step: Step) -> bool:
        return step.kind in kinds and len(step.wires) <= width

    if not is_backwards:
        return list(_parts(steps, is_open, width, lengths))
    parts = reversed(list(_parts(steps[::-1], is_open, width, lengths)))
    return [p._replace(steps=p.steps[::-1]) if isinstance(p, Stretch) else p for p in parts]


def _parts(
    steps: list[Step], is_open: Callable[[Step], bool], width: int, lengths: Iterator[int]
) -> Iterator[Stretch | Step]:
    """A stretch only takes a step that is first on all its wires, so nothing can come between."""
    queues = collections.defaultdict[int, collections.deque[int]](collections.deque)
    for place, step in enumerate(steps):
        for wire in step.wires:
            queues[wire].append(place)
    is_taken = [False] * len(steps)

    def take(place: int) -> None:
        is_taken[place] = True
        for wire in steps[place].wires:
            queues[wire].popleft()

    def grown(seed: Step, room: int) -> Stretch:
        numbers, own = {wire: k for k, wire in enumerate(seed.wires)}, list[Step]()
        waiting = collections.deque(numbers)
        while waiting:
            if not (queue := queues[waiting.popleft()]) or not is_open(step := steps[queue[0]]):
                continue
            new = [wire for wire in step.wires if wire not in numbers]
            if step.kind != LOCAL and (not room or len(numbers) + len(new) > width):
                continue
            numbers.update({wire: len(numbers) + k for k, wire in enumerate(new)})
            waiting += new
            if all(queues[wire][0] == queue[0] for wire in step.wires):
                take(queue[0])
                own.append(Step(step.kind, tuple([numbers[w] for w in step.wires]), step.value))
                waiting += step.wires
                room -= step.kind != LOCAL
        return Stretch(tuple(numbers), own)

    for place, step in enumerate(steps):
        if is_taken[place]:
            continue
        if is_open(step):
            yield grown(step, next(lengths))
        else:
            take(place)
            yield step
