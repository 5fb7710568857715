"""Starts from a circuit: take its first gates as they are, and then follow it a part at a time.

A random start has almost no overlap with a wide target. Each part changes the target only a little,
so the fit to one is a good start for the next.
"""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnvm.compression.ansatz import Ansatz, Wires, by_radices, point_of
from tnvm.mps.evolution import Unitary
from tnvm.support.checks import Array
from tnvm.support.isometry import polar_factor

_PART, _MOST_PARTS = 1.0, 24  # the angle by which a part's gates may entangle a wire


class Part(NamedTuple):
    unitaries: list[Unitary]
    local: list[Array]  # a gate on each wire; their product is near to the part


def placed(
    unitaries: Sequence[Unitary], slots: Sequence[Wires]
) -> tuple[dict[int, Array], list[Unitary]]:
    """The first gates, by the slot that each can take; and the rest."""
    free, reached = defaultdict[Wires, deque[int]](deque), defaultdict[int, float](lambda: -1)
    for number, wires in enumerate(slots):
        free[wires].append(number)
    taken, rest = {}, []
    for unitary in unitaries:
        numbers, after = free[unitary.wires], max([reached[wire] for wire in unitary.wires])
        while numbers and numbers[0] <= after:
            numbers.popleft()
        if numbers:
            taken[numbers[0]] = unitary.matrix
        else:
            rest.append(unitary)
        if unitary.wires[1:] or numbers:
            reached |= dict.fromkeys(unitary.wires, numbers[0] if numbers else math.inf)
    return taken, rest


def first_point(ansatz: Ansatz, taken: dict[int, Array]) -> Array:
    return point_of([taken.get(k, np.eye(dim)) for k, dim in enumerate(ansatz.layout.dims)])


def parts_of(unitaries: Sequence[Unitary], radices: Sequence[int]) -> list[Part]:
    """Runs of layers that entangle about equally much."""
    factors, angles = _nearest_products(unitaries, radices)
    reached, layers = [0] * len(radices), []
    for wires, _ in unitaries:
        layers.append(max([reached[wire] for wire in wires]))
        for wire in wires:
            reached[wire] = layers[-1] + 1
    largest = np.zeros(max(reached))
    np.maximum.at(largest, np.array(layers, int), angles)
    total = largest.sum()
    count = min(max(math.ceil(total / _PART), 1), _MOST_PARTS)
    numbers = (
        ((largest.cumsum() - largest / 2) * count / (total or 1)).astype(int).clip(0, count - 1)
    )
    parts = [Part([], [np.eye(radix) for radix in radices]) for _ in range(count)]
    for unitary, number, nearest in zip(unitaries, numbers[layers].tolist(), factors, strict=True):
        parts[number].unitaries.append(unitary)
        for wire, factor in zip(unitary.wires, nearest, strict=True):
            parts[number].local[wire] = factor @ parts[number].local[wire]
    return [part for part in parts if part.unitaries] or parts[:1]


def _nearest_products(
    unitaries: Sequence[Unitary], radices: Sequence[int]
) -> tuple[list[tuple[Array, ...]], Array]:
    """For each gate, one-wire gates whose product is near to it, and the angle between the two."""
    members = by_radices([wires for wires, _ in unitaries], radices)
    factors: list[tuple[Array, ...]] = [()] * len(unitaries)
    angles = np.zeros(len(unitaries))
    for kind, numbers in members.items():
        stack, stacks = np.array([unitaries[number].matrix for number in numbers]), []
        for radix in kind:  # split off one wire, by the leading term of the Schmidt decomposition
            split = stack.reshape(len(stack), radix, -1, radix, stack.shape[-1] // radix)
            rows = split.swapaxes(2, 3).reshape(len(stack), radix**2, -1)
            leading = np.linalg.eigh(rows @ rows.conj().mT)[1][..., -1]
            stacks.append(polar_factor(leading.reshape(-1, radix, radix)))
            stack = np.einsum("gab,gacbd->gcd", stacks[-1].conj(), split) / radix
        angles[numbers] = np.arccos(np.abs(stack.ravel()).clip(0, 1))
        for number, nearest in zip(numbers, zip(*stacks, strict=True), strict=True):
            factors[number] = nearest
    return factors, angles
