"""How much a target or a gate entangles the two sides of a cut."""

import functools
import itertools
import math
import random
from collections.abc import Sequence

import numpy as np

from tnvm.circuit.gate import Gate
from tnvm.support.checks import Array
from tnvm.support.recent import remembered
from tnvm.synthesis.knobs import Span

ROUNDING = 1e-13


def schmidt_values(matrix: Array, radices: tuple[int, ...], side: Sequence[int]) -> Array:
    return np.linalg.svd(_split(matrix, radices, side, side), compute_uv=False)


def schmidt_rank(matrix: Array, radices: tuple[int, ...], side: Sequence[int], slack: float) -> int:
    """The least of any matrix within this Frobenius distance."""
    sizes = schmidt_values(matrix, radices, side)
    return int(np.count_nonzero(np.cumsum(sizes[::-1] ** 2) > slack * slack))


@remembered
def rank_of(entangler: Gate, side: tuple[int, ...]) -> int:
    """Its Schmidt rank at generic parameters."""
    generic = Span.empty(math.prod(entangler.radices)).then(entangler, random.Random(0))
    return schmidt_rank(generic.matrix, entangler.radices, side, ROUNDING)


def likely_orders(unitary: Array, radices: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Where each wire may come out. Those that leave the least entanglement come first."""
    wires = range(len(radices))
    sides = [
        s for size in wires[1 : len(wires) // 2 + 1] for s in itertools.combinations(wires, size)
    ]

    @functools.cache
    def entropy(outputs: frozenset[int], inputs: tuple[int, ...]) -> float:
        matrix = _split(unitary, radices, sorted(outputs), inputs)
        return -math.log(np.linalg.norm(matrix @ matrix.conj().T))

    def total(order: tuple[int, ...]) -> float:
        return round(sum([entropy(frozenset([order[w] for w in s]), s) for s in sides]), 9)

    return sorted(itertools.permutations(wires), key=total)


def _split(
    matrix: Array, radices: tuple[int, ...], outputs: Sequence[int], inputs: Sequence[int]
) -> Array:
    """With these indices as its rows. A state has no inputs."""
    is_state = matrix.shape[1] == 1
    tensor = matrix.reshape(radices if is_state else 2 * radices)
    axes = [*outputs, *([] if is_state else [len(radices) + wire for wire in inputs])]
    rows = math.prod([tensor.shape[axis] for axis in axes])
    return np.moveaxis(tensor, axes, range(len(axes))).reshape(rows, -1)
