"""A circuit as the router sees it: nodes on two wires, and which of them commute.

A node is a run of steps on one pair of wires. On each wire, neighbouring nodes that have the same
axis there form a group, within which any order is right. So a QAOA layer has no order at all.
"""

from collections import defaultdict
from typing import NamedTuple

from tnvm.circuit.coupling import Edge
from tnvm.transpiler.ir.steps import ControlledPauli, Pinned, Rotation, Step, is_entangler

LARGEST_GROUP = 62  # nodes, so that one word says which have run


class Node(NamedTuple):
    """Pinned steps keep their order through nodes whose second wire is the `classical` one."""

    wires: Edge
    steps: list[Step]


class Group(NamedTuple):
    """`local` are the steps on its wire alone that come before all its nodes."""

    local: list[Step]
    nodes: list[int]


class Interactions(NamedTuple):
    nodes: list[Node]
    groups: list[list[Group]]  # for each wire, and then for the classical one
    tail: list[Step]  # what no entangler follows, such as final measurements

    @property
    def classical(self) -> int:
        return len(self.groups) - 1


def interactions_of(steps: list[Step], width: int) -> Interactions:
    body, tail = split_tail(steps)
    nodes, before = _nodes_of(body, width)
    groups, axes = [list[Group]() for _ in range(width + 1)], [""] * (width + 1)
    waiting = [list[Step]() for _ in groups]  # local steps that commute with the latest group
    for number, node in enumerate(nodes):
        for wire, local in zip(node.wires, before[number], strict=True):
            axis = _axis_of(node.steps, wire)
            commutes = axis and axis == axes[wire] and (not local or axis == _axis_of(local, wire))
            waiting[wire] += local
            if not commutes or len(groups[wire][-1].nodes) == LARGEST_GROUP:
                groups[wire].append(Group(waiting[wire], []))
                axes[wire], waiting[wire] = axis, []
            groups[wire][-1].nodes.append(number)
    return Interactions(nodes, groups, [step for local in waiting for step in local] + tail)


def split_tail(steps: list[Step]) -> tuple[list[Step], list[Step]]:
    """The steps that an entangler depends on or is, and the others."""
    body, tail, needed, keeps_order = list[Step](), list[Step](), set[int](), False
    for step in reversed(steps):
        is_pinned = type(step) is Pinned
        if not needed.isdisjoint(step.wires) or is_entangler(step) or (is_pinned and keeps_order):
            body.append(step)
            needed.update(step.wires)
            keeps_order |= is_pinned
        else:
            tail.append(step)
    return body[::-1], tail[::-1]


def _nodes_of(steps: list[Step], classical: int) -> tuple[list[Node], list[list[list[Step]]]]:
    """With, for each node and each of its wires, the local steps since the node before."""
    nodes, before = list[Node](), list[list[list[Step]]]()
    local, latest = defaultdict[int, list[Step]](list), dict[int, int]()

    def add(wires: Edge, held: list[Step]) -> None:
        latest.update(dict.fromkeys(wires, len(nodes)))
        nodes.append(Node(wires, held))
        before.append([local.pop(wire, []) for wire in wires])

    for step in steps:
        if type(step) is Pinned:
            # Its wires wait for their turn, and the next pinned step waits for them.
            for wire in step.wires:
                add((wire, classical), [])
            first = step.wires[0] if step.wires else 0
            add(step.wires if is_entangler(step) else (first, classical), [step])
            for wire in step.wires:
                add((wire, classical), [])
        elif len(step.wires) == 1:
            local[step.wires[0]].append(step)
        elif (number := latest.get(step.wires[0], -1)) == latest.get(step.wires[1], -2):
            nodes[number].steps.extend(
                [*local.pop(step.wires[0], []), *local.pop(step.wires[1], [])]
            )
            nodes[number].steps.append(step)
        else:
            add(step.wires, [step])
    return nodes, before


def _axis_of(steps: list[Step], wire: int) -> str:
    """The axis that all the steps on a wire have there, or ""."""
    axes = {
        step.axes[step.wires.index(wire)] if isinstance(step, Rotation | ControlledPauli) else ""
        for step in steps
        if wire in step.wires
    }
    return axes.pop() if len(axes) == 1 else ""
