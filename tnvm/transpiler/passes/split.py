"""Split each gate on three or more wires that the hardware lacks into steps on one or two."""

import itertools
from collections import deque
from collections.abc import Iterator

import numpy as np

from tnvm.circuit.coupling import Edge
from tnvm.decompose.generators import ConstantGate, Template
from tnvm.decompose.multi_qubit import Splitter
from tnvm.errors import InvalidValueError, OutOfReachError
from tnvm.support.checks import show
from tnvm.synthesis.output import ROUNDING
from tnvm.transpiler.ir.angles import Angle
from tnvm.transpiler.ir.matrices import unitary_step
from tnvm.transpiler.ir.steps import ControlledPauli, Opaque, Rotation, Step, moved
from tnvm.transpiler.machine.hardware import Hardware


def split_by_matrix(step: Opaque) -> tuple[list[Step], float]:
    """On the wires 0, 1, ..., with the error. The angles must be numbers."""
    splitter = Splitter(step.gate.radices)
    pieces = splitter.pieces(step.gate, [*map(float, step.angles)])
    steps: list[Step] = [*itertools.starmap(unitary_step, pieces)]
    return steps, splitter.error + ROUNDING * len(steps)


def split_by_template(step: Opaque, template: Template) -> Iterator[Step]:
    """Rotations on one wire or two, and constant gates, without the global phase."""
    for part in template:
        wires = tuple([step.wires[k] for k in part.wires])
        if isinstance(part, ConstantGate):
            yield Opaque(wires, part.gate)
        elif wires:
            yield from ladder(wires, part.axes, part.scale * step.angles[part.parameter], 2)


def ladder(wires: Edge, axes: str, angle: Angle, width: int) -> list[Step]:
    """A rotation as one on its last `width` wires, between gates that collect the parity."""
    gates: list[Step] = [
        ControlledPauli(wires[k : k + 2], axes[k] + "XZ"[axes[k + 1] == "X"])
        for k in range(len(wires) - width)
    ]
    return [*gates, Rotation(wires[-width:], axes[-width:], angle), *gates[::-1]]


def on_joined_wires(part: Step, among: Edge, hardware: Hardware) -> list[Step]:
    """Two wires that are not joined meet by swaps among the gate's own, which are undone."""
    if len(part.wires) != 2 or hardware.joins(*part.wires):
        return [part]
    *path, last = _path(part.wires[0], part.wires[1], among, hardware)
    swaps = [swap_step(pair, hardware) for pair in itertools.pairwise(path)]
    return [*swaps, *moved([part], {path[0]: path[-1], last: last}), *swaps[::-1]]


def check_joined(step: Opaque, hardware: Hardware) -> None:
    for wire in step.wires[1:]:
        if not _path(step.wires[0], wire, step.wires, hardware):
            raise InvalidValueError(
                f"the circuit has {show(step.gate.name)} on wires {show(step.wires)}, which the "
                "coupling does not join; optimize does not route, so route it first, or widen the "
                "coupling"
            )


def _path(start: int, end: int, among: Edge, hardware: Hardware) -> list[int]:
    """A shortest one, or none."""
    paths, waiting = {start: [start]}, deque([start])
    while waiting and not hardware.joins(waiting[0], end):
        wire = waiting.popleft()
        waiting += (new := [w for w in among if w not in paths and hardware.joins(wire, w)])
        paths |= {other: [*paths[wire], other] for other in new}
    return [*paths[waiting[0]], end] if waiting else []


def swap_step(pair: Edge, hardware: Hardware) -> Step:
    first, second = (hardware.radices[wire] for wire in pair)
    if first != second:
        raise OutOfReachError("its wires differ in radix, and the coupling does not join them all")
    return unitary_step(pair, np.eye(first**2)[np.arange(first**2).reshape(first, -1).T.ravel()])
