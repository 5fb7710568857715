"""Cancel two equal entanglers if all between commutes with them, as in Qiskit's
`CommutativeCancellation`. It sees through local Clifford gates."""

from collections import defaultdict
from collections.abc import Hashable

from tnvm.transpiler.ir.clifford import PRODUCT, PULLBACK, ROTATION
from tnvm.transpiler.ir.steps import Block, Clifford, ControlledPauli, Rotation, Step, is_pauli
from tnvm.transpiler.passes.base import Context, Pass, blockwise

# Steps in a row that have the same axis on one wire, and so commute there: the axis, and for each
# entangler by its other wire, its position and the sign of its axis. Rotations have no such key.
_Group = tuple[str, dict[Hashable, tuple[int, int]]]


def cancel_entanglers(block: Block, _: Context) -> list[Step] | None:
    frames = dict.fromkeys(block.wires, 0)  # the Clifford gates on each wire so far
    groups = defaultdict[int, list[_Group]](list)
    steps, has_cancelled = list[Step | None](), False
    for step in block.steps:
        if type(step) is Clifford:
            frames[step.wires[0]] = PRODUCT[step.element][frames[step.wires[0]]]
            steps.append(step)
            continue
        assert type(step) is Rotation or type(step) is ControlledPauli
        members, signs = [], []
        for wire, axis in zip(step.wires, step.axes, strict=True):
            axis, sign = PULLBACK[frames[wire]][axis]
            if not (stack := groups[wire]) or stack[-1][0] != axis:
                stack.append((axis, {}))
            members.append(stack[-1][1])
            signs.append(sign)
        keys = step.wires[::-1] if type(step) is ControlledPauli else (None, None)
        found = [group.get(key) for group, key in zip(members, keys, strict=False)]
        if keys[0] is None or not (found[0] and found[1] and found[0][0] == found[1][0]):
            for group, key, sign in zip(members, keys, signs, strict=False):
                if (
                    key is not None and key in group
                ):  # this one hides it, but it keeps the group open
                    group[None] = group[key]
                group[key] = len(steps), sign
            steps.append(step)
            continue
        steps[found[0][0]], has_cancelled = None, True
        for k, wire in enumerate(step.wires):
            if found[1 - k][1] != signs[1 - k]:  # type: ignore[index]
                pauli = ROTATION[step.axes[k]][2]  # is left where the other axis had changed sign
                frames[wire] = PRODUCT[pauli][frames[wire]]
                steps.append(Clifford((wire,), pauli))
            del members[k][keys[k]]
            if not members[k]:
                groups[wire].pop()
    return [step for step in steps if step] if has_cancelled else None


CANCEL_ENTANGLERS = Pass(blockwise(cancel_entanglers), is_pauli)
