"""The direct plan for a chain: fuse neighbouring gates where that pays, in linear time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tnvm.compiler.graph import Factor
from tnvm.expr.tensor import AnyTensor
from tnvm.support.recent import remembered

# The cost model, in multiply-adds of one element.
_PASS_COST = 1.0  # to load and store an element
_BLOCK_COST = 900.0  # to build a block's matrix on every run
_MAX_BLOCK_DIM = 64


class FusedBlock(NamedTuple):
    """Steps whose product is formed first, and then applied as one dense matrix."""

    steps: tuple["ChainStep", ...]
    wires: tuple[int, ...]
    is_constant: bool


ChainStep = Factor | FusedBlock


def fuse(factors: Sequence[Factor], radices: tuple[int, ...], elements: int) -> list[ChainStep]:
    """The steps that apply `factors` most cheaply to this many `elements` on each run."""
    steps: list[ChainStep] = list(factors)
    for nested in (False, True):
        groups = grouped(steps, nested)
        steps = []
        for wires, members in groups:
            block = len(members) > 1 and _block(members, wires, radices, elements)
            steps += (block,) if block else members
    return steps


def fuse_constants(
    factors: Sequence[Factor], radices: tuple[int, ...], elements: int
) -> list[ChainStep]:
    """`fuse` for constant factors, which may become one matrix on all the wires."""
    steps, wires = fuse(factors, radices, elements), tuple(range(len(radices)))
    block = len(steps) > 1 and _block(steps, wires, radices, elements)
    return [block] if block else steps


def is_constant(step: ChainStep) -> bool:
    if isinstance(step, FusedBlock):
        return step.is_constant
    for argument in step.arguments:
        if isinstance(argument, int) or argument.parameters:
            return False
    return True


def is_diagonal(step: ChainStep) -> bool:
    return not isinstance(step, FusedBlock) and _is_diagonal(step.tensor)


@remembered
def _is_diagonal(matrix: AnyTensor) -> bool:
    return sources_of(matrix) == tuple(range(matrix.shape[0]))


def cost_per_element(step: ChainStep, radices: tuple[int, ...]) -> float:
    span = math.prod(map(radices.__getitem__, step.wires))
    if isinstance(step, FusedBlock):
        return span + _PASS_COST
    dim = step.tensor.shape[0]
    return ((dim if sources_of(step.tensor) is None else 1) + _PASS_COST) * (dim / span)


@remembered
def sources_of(matrix: AnyTensor) -> tuple[int, ...] | None:
    """The column of each row's one entry, if `matrix` is diagonal or a permutation with phases."""
    support = matrix.support()
    if (support.sum(axis=0) == 1).all() and (support.sum(axis=1) == 1).all():
        return tuple(support.argmax(axis=1).tolist())
    return None


def grouped(
    steps: Sequence[ChainStep], nested: bool
) -> list[tuple[tuple[int, ...], list[ChainStep]]]:
    """Runs of steps on the same wires; if `nested`, with their neighbours on a subset of them."""
    groups: list[tuple[tuple[int, ...], list[ChainStep]]] = []
    last: dict[int, int] = {}  # the latest group on each wire
    for step in steps:
        wires = step.wires
        owners = {last.get(wire, -1) for wire in wires}
        if len(owners) == 1 and -1 not in owners:
            host_wires, members = groups[last[wires[0]]]
            if nested or len(host_wires) == len(wires):
                members.append(step)
                continue
        members = []
        for owner in sorted(owners - {-1}) if nested else ():
            earlier_wires, earlier = groups[owner]
            if all(wire in wires and last[wire] == owner for wire in earlier_wires):
                members += earlier
                earlier.clear()
        members.append(step)
        last.update(dict.fromkeys(wires, len(groups)))
        groups.append((wires, members))
    return groups


def _block(
    steps: list[ChainStep], wires: tuple[int, ...], radices: tuple[int, ...], elements: int
) -> FusedBlock | None:
    dim = math.prod([radices[wire] for wire in wires])
    constant = all(map(is_constant, steps))
    if dim > _MAX_BLOCK_DIM or (len(wires) == len(radices) and not constant):
        return None
    apart = sum([cost_per_element(step, radices) for step in steps])
    building = 0 if constant else _BLOCK_COST + apart * dim * dim
    if (apart - dim - _PASS_COST) * min(elements, 1 << 40) <= building:
        return None
    return FusedBlock(tuple(steps), tuple(sorted(wires)), constant)
