"""How much a target or a gate entangles the two sides of a cut."""

import functools
import itertools
import math
import random
from collections.abc import Sequence

import numpy as np

from tnvm.circuit.gates.gate import Gate
from tnvm.support.checks import Array
from tnvm.support.recent import remembered
from tnvm.synthesis.parametrization import TangentSpace

ROUNDING = 1e-13
_SCATTER = 2.5  # of the purities of random targets, times the root of their size


def schmidt_values(matrix: Array, radices: tuple[int, ...], side: Sequence[int]) -> Array:
    return np.linalg.svd(_split(matrix, radices, side, side), compute_uv=False)


def schmidt_rank(matrix: Array, radices: tuple[int, ...], side: Sequence[int], slack: float) -> int:
    """The least (operator) Schmidt rank of any matrix within the Frobenius distance `slack`."""
    sizes = schmidt_values(matrix, radices, side)
    return int(np.count_nonzero(np.cumsum(sizes[::-1] ** 2) > slack * slack))


@remembered
def rank_of(entangler: Gate, side: tuple[int, ...]) -> int:
    """A gate's operator Schmidt rank, at generic parameters."""
    generic = TangentSpace.empty(math.prod(entangler.radices)).then(entangler, random.Random(0))
    return schmidt_rank(generic.matrix, entangler.radices, side, ROUNDING)


def looks_random(matrix: Array, radices: tuple[int, ...]) -> bool:
    """Whether it entangles each cut about as much as a random unitary or state does."""
    for side in _sides(len(radices)):
        split = _split(matrix, radices, side, side)
        typical = sum(split.shape) / split.size - (matrix.shape[1] > 1) / split.size
        if abs(math.log(_purity(split) / typical)) > _SCATTER / math.sqrt(split.size):
            return False
    return True


def likely_orders(unitary: Array, radices: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The permutations of the output wires, those that leave the least Renyi entropy first."""
    sides = _sides(len(radices))

    @functools.cache
    def entropy(outputs: frozenset[int], inputs: tuple[int, ...]) -> float:
        return -math.log(_purity(_split(unitary, radices, sorted(outputs), inputs)))

    def total(order: tuple[int, ...]) -> float:
        return round(sum([entropy(frozenset([order[w] for w in s]), s) for s in sides]), 9)

    return sorted(itertools.permutations(range(len(radices))), key=total)


def _sides(num_wires: int) -> list[tuple[int, ...]]:
    """The wires on the smaller side of each cut."""
    sizes = range(1, num_wires // 2 + 1)
    return [side for size in sizes for side in itertools.combinations(range(num_wires), size)]


def _purity(split: Array) -> float:
    gram = split @ split.conj().T
    return float((np.linalg.norm(gram) / np.trace(gram).real) ** 2)


def _split(
    matrix: Array, radices: tuple[int, ...], outputs: Sequence[int], inputs: Sequence[int]
) -> Array:
    """The matrix reshaped to have these output and input wires as rows. A state has no inputs."""
    is_state = matrix.shape[1] == 1
    tensor = matrix.reshape(radices if is_state else 2 * radices)
    axes = [*outputs, *([] if is_state else [len(radices) + wire for wire in inputs])]
    rows = math.prod([tensor.shape[axis] for axis in axes])
    return np.moveaxis(tensor, axes, range(len(axes))).reshape(rows, -1)
