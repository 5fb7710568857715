"""Move the local Clifford gates to the end, so that steps which commute show it by their axes."""

from tnvm.transpiler.ir.clifford import PRODUCT, PULLBACK, ROTATION
from tnvm.transpiler.ir.steps import Block, Clifford, ControlledPauli, Rotation, Step, is_pauli
from tnvm.transpiler.passes.base import Context, Pass, blockwise


def push_cliffords(block: Block, _: Context) -> list[Step]:
    frames, steps = dict.fromkeys(block.wires, 0), list[Step]()
    for step in block.steps:
        wires = step.wires
        if type(step) is Clifford:
            frames[wires[0]] = PRODUCT[step.element][frames[wires[0]]]
            continue
        assert type(step) is Rotation or type(step) is ControlledPauli
        a, first = PULLBACK[frames[wires[0]]][step.axes[0]]
        b, second = PULLBACK[frames[wires[1]]][step.axes[1]] if wires[1:] else ("", 1)
        if type(step) is Rotation:
            steps.append(Rotation(wires, a + b, step.angle if first == second else -1 * step.angle))
            continue
        steps.append(ControlledPauli(wires, a + b))
        for wire, axis, other_sign in (wires[0], a, second), (wires[1], b, first):
            if other_sign < 0:  # a control on the other level leaves a Pauli gate
                frames[wire] = PRODUCT[frames[wire]][ROTATION[axis][2]]
    return steps + [Clifford((wire,), element) for wire, element in frames.items() if element]


PUSH_CLIFFORDS = Pass(blockwise(push_cliffords), is_pauli)
