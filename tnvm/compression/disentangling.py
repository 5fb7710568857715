"""Starts from tensors: find gates that take the target to a product, and run them backwards."""

import functools
import itertools
import math
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from tnvm.compression.ansatz import Ansatz, UnitaryGroup, Wires, point_of
from tnvm.fit.wide.lbfgs import lbfgs, until_stalled
from tnvm.mps.canonical import CanonicalForm, Truncation
from tnvm.mps.evolution import Unitary
from tnvm.support.checks import Array
from tnvm.support.isometry import polar_factor

_CUTOFF = 1e-6  # a start needs no more
_STEPS, _SHAKE = 40, 0.1

# From two sites, as (left, output, output, the rest) and weighted, to the gate that is to act.
Rule = Callable[[int, Array], Array]


def undone(target: CanonicalForm, unitaries: Sequence[Unitary]) -> CanonicalForm:
    """What is left of the target after the inverse of a circuit."""
    rest, truncation = target.coarser(_CUTOFF), _truncation(target)
    for wires, matrix in reversed(unitaries):
        rest.apply(wires[0], len(wires), matrix.conj().T, truncation)
    return rest


def staircase_for(target: CanonicalForm, wires: Sequence[Wires]) -> Array:
    """From the ends inwards, each gate takes its outer wire as near to |0> as it can.

    That is exact if no bond exceeds the radix. See Ran, arXiv:1908.07958.
    """
    middle = wires[0][0]

    def rule(first: int, pair: Array) -> Array:
        _, left, right, _ = pair.shape
        rows = pair.transpose(1, 2, 0, 3).reshape(left * right, -1)
        likeliest = np.linalg.eigh(rows @ rows.conj().T)[1].conj().T[::-1]
        ranks = np.arange(left * right).reshape(right, left).T.ravel()
        return np.asarray(likeliest if first <= middle else likeliest[ranks])

    return point_of(_disentangled(target, wires, rule)[0])


def brickwork_for(
    target: CanonicalForm, ansatz: Ansatz, rng: np.random.Generator, has_time: Callable[[], bool]
) -> Array:
    """From the last layer to the first, each gate leaves the least Renyi-2 entropy at its bond.

    See Hauschild and others, arXiv:1711.01288.
    """
    group_of = functools.cache(UnitaryGroup)

    def rule(first: int, pair: Array) -> Array:
        entropy = _Entropy(pair, group := group_of(pair.shape[1:3]))
        identity = np.eye(group.dim, dtype=complex)
        if not has_time():
            return identity
        start = group.moved(identity, rng.normal(0, _SHAKE, group.size))  # off any saddle
        descent = itertools.islice(until_stalled(lbfgs(entropy, start), 3, 1e-3), _STEPS)
        return deque(descent, 1)[0][0]

    matrices, rest = _disentangled(target, ansatz.wires, rule)
    return ansatz.with_local_gates(point_of(matrices), nearest_product(rest), at_end=False)


def _disentangled(
    target: CanonicalForm, every: Sequence[Wires], rule: Rule
) -> tuple[list[Array], CanonicalForm]:
    rest, truncation, matrices = target.coarser(_CUTOFF), _truncation(target), []
    for first, *second in reversed(every):
        gate = np.eye(rest.sites[first].shape[1])
        if second:
            pair = rest.joined(first, 2) * rest.values[first].reshape(-1, 1, 1, 1, 1, 1)
            left, a, inputs, b, *_ = pair.shape
            gate = rule(first, pair.swapaxes(1, 2).reshape(left * inputs, a, b, -1))
            rest.apply(first, 2, gate, truncation)
        matrices.append(gate.conj().T)
    return matrices[::-1], rest


def _truncation(target: CanonicalForm) -> Truncation:
    return Truncation(_CUTOFF, max(2 * max(map(len, target.sites)), 16))


class _Entropy:
    """The `Landscape` of the Renyi-2 entropy between two sites, after a gate on them."""

    def __init__(self, pair: Array, group: UnitaryGroup) -> None:
        self._rows, self._group = pair.shape[0] * pair.shape[1], group
        self._pair = pair.reshape(len(pair), group.dim, -1) / np.linalg.norm(pair)

    def cost(self, gate: Array) -> float:
        self._matrix = (gate @ self._pair).reshape(self._rows, -1)
        self._density = self._matrix @ self._matrix.conj().T
        self._purity = np.vdot(self._density, self._density).real
        return max(-math.log(self._purity), 0.0)

    def gradient(self, gate: Array) -> Array:
        pulled = (self._density @ self._matrix).reshape(self._pair.shape)
        environment = np.tensordot(pulled, self._pair.conj(), ((0, 2), (0, 2)))
        return self._group.slopes(gate, -4 * environment / self._purity)

    def moved(self, gate: Array, step: Array) -> tuple[Array, Array]:
        return self._group.moved(gate, step), step


def nearest_product(target: CanonicalForm) -> list[Array]:
    """A gate for each wire, chosen greedily from the left."""
    gates, boundary = [], np.ones(1)
    for site in target.sites:
        tensor = np.tensordot(boundary, site, 1)
        radix, inputs, bond = tensor.shape
        vectors, _, rests = np.linalg.svd(tensor.reshape(-1, bond), full_matrices=False)
        gates.append(polar_factor(vectors[:, 0].reshape(radix, inputs) @ np.eye(inputs, radix)))
        boundary = rests[0]
    return gates
