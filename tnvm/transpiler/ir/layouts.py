"""A swap at either end of a program is free: it becomes part of a layout."""

from collections.abc import Set

from tnvm.circuit.coupling import Edge
from tnvm.transpiler.ir.steps import Layouts, Program, Step, Swap, is_entangler, moved


def without_end_swaps(program: Program) -> Program:
    """Without each `Swap` that no entangler follows, or precedes if the initial layout is free."""
    assert program.layouts
    program = _without_swaps(program, _last_swaps(program.steps))
    if program.layouts and program.layouts.is_fixed:
        return program
    backwards = _reversed(program)
    return _reversed(_without_swaps(backwards, _last_swaps(backwards.steps)))


def _without_swaps(program: Program, positions: Set[int]) -> Program:
    """The steps after each of these swaps change wires instead, and so does the final layout."""
    assert program.layouts
    if not positions:
        return program
    steps, wires, start = list[Step](), [*range(len(program.layouts.final))], 0
    for position in sorted(positions):
        steps += moved(program.steps[start:position], wires)
        (a, b), start = program.steps[position].wires, position + 1
        wires[a], wires[b] = wires[b], wires[a]
    steps += moved(program.steps[start:], wires)
    final = tuple([wires[wire] for wire in program.layouts.final])
    return program._replace(steps=steps, layouts=program.layouts._replace(final=final))


def _last_swaps(steps: list[Step]) -> set[int]:
    positions, entangled = set[int](), set[int]()
    for position in reversed(range(len(steps))):
        if len((step := steps[position]).wires) == 1:
            continue
        if type(step) is Swap and entangled.isdisjoint(step.wires):
            positions.add(position)
        elif is_entangler(step):
            entangled.update(step.wires)
    return positions


def _reversed(program: Program) -> Program:
    assert program.layouts
    initial, final, is_fixed = program.layouts
    layouts = Layouts(final, initial, is_fixed)
    return program._replace(steps=program.steps[::-1], layouts=layouts)


def placed(program: Program, layout: Edge, width: int) -> Program:
    """With wire k at `layout[k]`, among so many wires."""
    wires = with_spares(layout, width)
    return relaid(program._replace(steps=moved(program.steps, wires)), wires, wires)


def relaid(program: Program, initial: Edge, final: Edge) -> Program:
    """For steps that have moved: what was on wire k is on `initial[k]`, and ends on `final[k]`."""
    assert program.layouts
    starts, ends, is_fixed = program.layouts
    spare = range(len(starts), len(initial))
    starts, ends = (
        tuple([initial[k] for k in (*starts, *spare)]),
        tuple([final[k] for k in (*ends, *spare)]),
    )
    return program._replace(layouts=Layouts(starts, ends, is_fixed))


def with_spares(layout: Edge, width: int) -> Edge:
    return (*layout, *sorted({*range(width)} - {*layout}))
