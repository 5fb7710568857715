"""Check a routed circuit against the steps that it came from, at any width and for any steps.

Once its swaps are undone, it must have the same steps on each wire, in the same order but for steps
in a row that have the same axis there. Two steps that change places then commute on every wire.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from tnvm.transpiler.ir.steps import ControlledPauli, Pinned, Rotation, Step, Swap

_Runs = dict[int, list[tuple[str, Counter[object]]]]


def is_routing_of(
    routed: Iterable[Step], steps: Iterable[Step], initial: Sequence[int], final: Sequence[int]
) -> bool:
    """Wire k of the steps starts on `initial[k]` in the routed ones, and ends on `final[k]`."""
    holders = dict(zip(initial, range(len(initial)), strict=True))
    found, wanted = _runs(routed, holders), _runs(steps, {k: k for k in range(len(initial))})
    return found == wanted and [holders[wire] for wire in final] == [*range(len(initial))]


def _runs(steps: Iterable[Step], holders: dict[int, int]) -> _Runs:
    """For each wire, and for -1, which all pinned steps are on. The swaps change `holders`."""
    runs: _Runs = defaultdict(list)
    for step in steps:
        if type(step) is Swap:
            a, b = step.wires
            holders[a], holders[b] = holders[b], holders[a]
            continue
        wires = tuple([holders[wire] for wire in step.wires])
        axes = step.axes if type(step) is Rotation or type(step) is ControlledPauli else ""
        key: object = wires, type(step), step[1:]
        if type(step) is Pinned:
            held = step.instruction
            key = wires, repr(held._replace(wires=tuple([holders[wire] for wire in held.wires])))
            wires = (*wires, -1)
        for k, wire in enumerate(wires):
            if not (axes and (on_wire := runs[wire]) and on_wire[-1][0] == axes[k]):
                runs[wire].append((axes[k : k + 1], Counter()))
            runs[wire][-1][1][key] += 1
    return runs
