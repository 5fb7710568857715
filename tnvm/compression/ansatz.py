"""General gates on a line, and their fit to a target by descent on the unitary group."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tnvm.compiler.networks.blocks import Block
from tnvm.mps.canonical import CanonicalForm
from tnvm.mps.evolution import Unitary
from tnvm.mps.overlap import Layout, Overlap
from tnvm.support.checks import Array

Wires = tuple[int, ...]


def brickworks(count: int, depth: int) -> Iterator[list[Wires]]:
    """The two, layer by layer. A wire that no pair covers has a gate of its own."""
    for parity in range(1 + (count > 2)):
        pairs = [(q, q + 1) for k in range(depth) for q in range((k + parity) % 2, count - 1, 2)]
        yield [*[(wire,) for wire in sorted(set(range(count)).difference(*pairs))], *pairs]


def staircase(count: int) -> list[Wires]:
    """From the middle to both ends, in (count + 1) // 2 layers. Each further one adds two."""
    middle = count // 2 - 1
    return [(q, q + 1) for q in sorted(range(count - 1), key=lambda q: abs(q - middle))]


@functools.cache
def hermitian_basis(*radices: int) -> Array:
    """Products of Pauli or Gell-Mann matrices, the identity first. Each has the identity's norm."""
    if len(radices) > 1:
        first, second = map(hermitian_basis, radices)
        return np.array([np.kron(a, b) for a in first for b in second])
    units = np.eye(radices[0])
    basis = [units] + [np.diag(units[:k].sum(0) - k * units[k]) for k in range(1, len(units))]
    for a, b in itertools.combinations(units, 2):
        basis += [np.outer(a, b) + np.outer(b, a), 1j * (np.outer(b, a) - np.outer(a, b))]
    return np.array([math.sqrt(len(units)) * m / np.linalg.norm(m) for m in basis], complex)


class UnitaryGroup:
    """Stacks of gates on wires of these radices. A step d turns G into about exp(i d.P) G."""

    def __init__(self, radices: tuple[int, ...]) -> None:
        self.dim = math.prod(radices)
        self._generators = (1j * hermitian_basis(*radices)[1:]).reshape(-1, self.dim**2).view(float)
        self.size, self._identity = len(self._generators), np.eye(self.dim)

    def slopes(self, gates: Array, environments: Array) -> Array:
        """The gradient by the steps, from that by the gates' entries."""
        products = (environments @ gates.conj().mT).reshape(-1, self.dim**2)
        return np.asarray(products.view(float) @ self._generators.T).ravel()

    def moved(self, gates: Array, step: Array) -> Array:
        """By the Cayley transform, which is unitary to rounding."""
        half = (
            (step.reshape(-1, self.size) / 2 @ self._generators).view(complex).reshape(gates.shape)
        )
        return np.asarray(2 * np.linalg.solve(self._identity - half, gates) - gates)


class Ansatz:
    """A general gate on each of these wires, in order. A point is their matrices, end to end."""

    def __init__(self, radices: tuple[int, ...], wires: Sequence[Wires], is_operator: bool) -> None:
        self.radices, self.wires, self.is_operator = radices, wires, is_operator
        self.layout = Layout(radices, [*map(Block, wires)], is_operator)
        self.groups = []  # each kind of gate, with the places of its matrices in a point
        for kind, numbers in by_radices(wires, radices).items():
            group = UnitaryGroup(kind)
            entries = np.arange(group.dim**2).reshape(group.dim, -1)
            self.groups.append((group, self.layout.starts[numbers][:, None, None] + entries))

    def identity(self) -> Array:
        return point_of([np.eye(dim) for dim in self.layout.dims])

    def matrices(self, point: Array) -> list[Array]:
        parts = zip(np.split(point, self.layout.starts[1:-1]), self.layout.dims, strict=True)
        return [entries.reshape(dim, dim) for entries, dim in parts]

    def unitaries(self, point: Array) -> list[Unitary]:
        return [*map(Unitary, self.wires, self.matrices(point))]

    def moved(self, point: Array, step: Array) -> Array:
        moved, first = np.empty_like(point), 0
        for group, places in self.groups:
            moved[places] = group.moved(point[places], step[first:][: len(places) * group.size])
            first += len(places) * group.size
        return moved

    def shaken(self, point: Array, size: float, rng: np.random.Generator) -> Array:
        count = sum([len(places) * group.size for group, places in self.groups])
        return self.moved(point, rng.normal(0, size, count))

    def with_local_gates(self, point: Array, local: Sequence[Array], at_end: bool) -> Array:
        """The circuit with a gate on each wire before it, or after it."""
        matrices, waiting = self.matrices(point), dict(enumerate(local))
        for number in range(len(matrices))[:: -1 if at_end else 1]:
            if not waiting.keys().isdisjoint(wires := self.wires[number]):
                factors = [waiting.pop(wire, np.eye(self.radices[wire])) for wire in wires]
                product = functools.reduce(np.kron, factors)
                matrices[number] = (
                    product @ matrices[number] if at_end else matrices[number] @ product
                )
        return point_of(matrices)


def by_radices(every: Iterable[Wires], radices: Sequence[int]) -> dict[tuple[int, ...], list[int]]:
    """The positions of the gates of each kind, whose matrices can be stacked."""
    members = defaultdict[tuple[int, ...], list[int]](list)
    for number, wires in enumerate(every):
        members[tuple([radices[wire] for wire in wires])].append(number)
    return members


def point_of(matrices: Iterable[Array]) -> Array:
    return np.concatenate([matrix.ravel() for matrix in matrices], dtype=complex)


class Fit:
    """The `Landscape` of an ansatz and a target."""

    def __init__(self, ansatz: Ansatz, target: CanonicalForm) -> None:
        self.ansatz, self._overlap = ansatz, Overlap(ansatz.layout, target)
        self.work, self.phase = ansatz.layout.work(target), 0.0  # of the last overlap

    def cost(self, point: Array) -> float:
        logarithm = self._overlap.logarithm(point)
        self.phase = logarithm.imag
        return max(-2 * logarithm.real, 0.0)

    def gradient(self, point: Array) -> Array:
        environments = self._overlap.gradient()
        return np.concatenate([g.slopes(point[k], environments[k]) for g, k in self.ansatz.groups])

    def moved(self, point: Array, step: Array) -> tuple[Array, Array]:
        return self.ansatz.moved(point, step), step
