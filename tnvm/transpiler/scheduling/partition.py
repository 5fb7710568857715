"""Partition a list of steps into blocks, each of which can be rewritten on its own."""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from tnvm.transpiler.ir.steps import Block, Step

_STEPS = 16  # in a block, for each entangler that it may hold


def partition(
    steps: list[Step],
    takes: Callable[[Step], bool],
    width: int,
    lengths: Iterator[int] | None = None,
    is_backwards: bool = False,
) -> list[Block | Step]:
    """Blocks, and between them the steps that no block takes, in an order in which they can run.

    Each block has at most `width` wires, and at most the next of `lengths` entanglers. The steps
    between the blocks keep their order.
    """
    if lengths is None:
        if not any(map(takes, steps)):
            return [*steps]
        wires = dict.fromkeys([wire for step in steps for wire in step.wires])
        if len(wires) <= width and all(map(takes, steps)):
            return [Block(tuple(wires), steps)]
        lengths = itertools.repeat(len(steps))
    if not is_backwards:
        return list(_parts(steps, takes, width, lengths))
    parts = reversed(list(_parts(steps[::-1], takes, width, lengths)))
    return [Block(p.wires, p.steps[::-1]) if isinstance(p, Block) else p for p in parts]


def _parts(
    steps: list[Step], takes: Callable[[Step], bool], width: int, lengths: Iterator[int]
) -> Iterator[Block | Step]:
    """A block only takes a step that is first on all its wires, so nothing can come between."""
    waiting = defaultdict[int, list[int]](lambda: [len(steps)])  # on each wire, the first last
    for position in reversed(range(len(steps))):
        for wire in steps[position].wires:
            waiting[wire].append(position)
    is_open = [*[len(step.wires) <= width and takes(step) for step in steps], False]

    def grown(seed: Step, room: int) -> Block:
        wires, taken, most = dict.fromkeys(seed.wires), list[Step](), _STEPS * room
        frontier = deque(wires)
        while frontier:
            queue = waiting[frontier.popleft()]
            while is_open[position := queue[-1]] and len(taken) < most:
                if len(on := (step := steps[position]).wires) > 1:
                    break
                taken.append(step)
                queue.pop()
            else:
                continue
            new = [wire for wire in on if wire not in wires]
            if not room or len(wires) + len(new) > width:
                continue
            wires.update(dict.fromkeys(new))
            frontier += new
            if all(waiting[wire][-1] == position for wire in on):
                taken.append(step)
                frontier += on
                room -= 1
                for wire in on:
                    waiting[wire].pop()
        return Block(tuple(wires), taken)

    for position, step in enumerate(steps):
        if step.wires and waiting[step.wires[0]][-1] != position:  # a block has taken it
            continue
        if is_open[position]:
            yield grown(step, next(lengths))
        else:
            for wire in step.wires:
                waiting[wire].pop()
            yield step
