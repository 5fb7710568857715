"""Gauss-Newton for a brickwork and a unitary target, with the exact metric of the circuit.

The metric is tr(A B) for the generators of two gates, moved to the same time. Only the gates in
both light cones take part: a rectangle in light-cone coordinates, as in Claeys and Lamacraft,
arXiv:2003.01133. So the matrix is banded, and its entries are small networks of Pauli transfer
matrices, one for each shape of rectangle.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tnvm.compiler.graph import Contraction, Entries, Graph
from tnvm.compression.ansatz import Ansatz, Fit, hermitian_basis
from tnvm.fit.wide.lbfgs import Descent
from tnvm.pipeline import compile_graph
from tnvm.support.checks import Array
from tnvm.support.host import available_memory
from tnvm.support.recent import remembered
from tnvm.vm.vm import VM, Level

_DAMPING, _LEAST_DAMPING = 0.02, 1e-13  # the first is times the root of the cost for a wire
_MOST_OVERLAPS = 2000  # the work that a step may take
_REJECTIONS = 5

Index = tuple[int | slice, ...]


class _Rectangle(NamedTuple):
    """Pairs of gates, the second `rights` steps up to the right and `lefts` up to the left."""

    vm: VM
    parts: list[tuple[Index, Array]]  # of each operand: what it takes of a matrix, and whose
    first: Array  # the two gates of each pair
    second: Array
    generators: Index  # of the first that can reach the second


def suits(fit: Fit, depth: int) -> bool:
    """Whether the metric is known here, and is neither too large nor too slow."""
    ansatz = fit.ansatz
    if not ansatz.is_operator or len(ansatz.groups) > 1 or depth < 2 or len(ansatz.radices) < 3:
        return False
    size, count, levels = ansatz.groups[0][0].size, len(ansatz.wires), ansatz.radices[0] ** 2
    band = size * min(count, depth * depth // 2 + 1)
    work = size * count * band**2 // 16 + count * depth**2 * levels ** (depth // 2 + 4) // 16
    is_uniform = len(set(ansatz.radices)) == 1
    return (
        is_uniform
        and work <= _MOST_OVERLAPS * fit.work
        and 64 * size * count * band < available_memory()
    )


class Metric:
    """For a brickwork on wires of one radix."""

    def __init__(self, ansatz: Ansatz, depth: int, threads: int) -> None:
        (group, _), radix = ansatz.groups[0], ansatz.radices[0]
        self._basis, self._size, self._levels = hermitian_basis(radix, radix), group.size, radix**2
        wires, count = np.array([first for first, _ in ansatz.wires]), len(ansatz.wires)
        layers = np.cumsum([0, *np.diff(wires) % 2])
        # Past the ends of the chain stands one more gate, the identity.
        grid = np.full((3 * depth, len(ansatz.radices) + 2 * depth), count)
        grid[layers, wires + depth] = np.arange(count)
        self.ranks = np.lexsort((layers, wires)).argsort()  # the order that makes it banded
        self._rectangles = []
        for rights, lefts in itertools.product(range(depth), repeat=2):
            seconds = grid[layers + rights + lefts, wires + depth + rights - lefts]
            if rights + lefts and len(firsts := np.flatnonzero(seconds < count)):
                graph, operands = _network(self._levels, rights, lefts)
                parts = [
                    (index, grid[layers[firsts] + u + v, wires[firsts] + depth + u - v])
                    for u, v, index in operands
                ]
                reach = slice(None) if lefts else slice(1), slice(None) if rights else slice(1)
                vm = compile_graph(graph, Level.FUNCTION, strategy="greedy", threads=threads)
                self._rectangles.append(_Rectangle(vm, parts, firsts, seconds[firsts], reach))
        apart = [np.abs(self.ranks[r.first] - self.ranks[r.second]).max() for r in self._rectangles]
        self._blocks = 1 + max(apart, default=0)

    def band(self, point: Array) -> Array:
        """The lower band in LAPACK's form, transposed: row j has the entries (j + k, j)."""
        size, ranks, count = self._size, self.ranks, len(self.ranks)
        band = np.zeros((count * size, self._blocks * size))
        band[:, 0], (row, entry) = 1, band.strides
        # The block that is `gap` gates below the diagonal, as [gate, gap - 1, column, row].
        strides = size * row, size * entry, row - entry, entry
        below = as_strided(band[:, size:], (count, self._blocks - 1, size, size), strides)
        for first, second, blocks in self._products(point):
            is_below, gaps = ranks[second] > ranks[first], np.abs(ranks[second] - ranks[first])
            below[ranks[first[is_below]], gaps[is_below] - 1] = blocks[is_below].mT
            below[ranks[second[~is_below]], gaps[~is_below] - 1] = blocks[~is_below]
        return band

    def _products(self, point: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Pairs of gates, with a matrix for each: the second's generators by the first's."""
        levels, basis = self._levels, self._basis.reshape(len(self._basis), -1)
        gates = np.append(point, np.eye(levels)).reshape(-1, levels, levels)
        doubled = (gates[:, :, None, :, None] * gates.conj()[:, None, :, None, :]).reshape(
            -1, *basis.shape
        )
        transfers = ((basis.conj() @ doubled @ basis.T).real / levels).reshape(-1, *[levels] * 4)
        for vm, parts, first, second, generators in self._rectangles:
            operands = [
                transfers[:, *index][gates].reshape(len(first), -1) for index, gates in parts
            ]
            blocks = np.zeros((len(first), levels**2, levels, levels))
            reached = blocks[..., *generators]
            reached[...] = vm.value(np.hstack(operands)).real.reshape(reached.shape)
            yield first, second, blocks.reshape(len(first), levels**2, -1)[:, 1:, 1:]


@remembered
def _network(levels: int, rights: int, lefts: int) -> tuple[Graph, list[tuple[int, int, Index]]]:
    """A rectangle without its first gate, and each operand's place in it and part of its matrix.

    A leg that leaves the rectangle carries the identity, which is the first of the basis.
    """
    numbers, operands, labels, entries, count = dict[object, int](), [], [], [], 0
    for u, v in itertools.product(range(rights + 1), range(lefts + 1)):
        is_last = (u, v) == (rights, lefts)
        legs = [  # the two outputs and the two inputs, each named by where it leads
            ("left", u, v + 1) if v < lefts or is_last else None,
            ("right", u + 1, v) if u < rights or is_last else None,
            ("right", u, v) if u else None,
            ("left", u, v) if v else None,
        ]
        if u or v:
            operands.append((u, v, tuple([slice(None) if leg else 0 for leg in legs])))
            labels.append(tuple([numbers.setdefault(leg, len(numbers)) for leg in legs if leg]))
            entries.append(Entries(count, levels ** len(labels[-1]), False))
            count += entries[-1].size
    ends = [("left", rights, lefts + 1), ("right", rights + 1, lefts)]
    ends += [("left", 0, 1)] * (lefts > 0) + [("right", 1, 0)] * (rights > 0)
    output = tuple([numbers[leg] for leg in ends])
    body = Contraction(tuple(entries), tuple(labels), output, (levels,) * len(numbers))
    return Graph(body, (levels,) * len(output), count), operands


def gauss_newton(fit: Fit, metric: Metric, point: Array) -> Descent:
    """The damping follows the root of the cost (Fan and Yuan, Computing 74, 2005)."""
    from scipy.linalg import lapack

    yield point, (cost := fit.cost(point))
    order, factor = metric.ranks.argsort(), _DAMPING
    while 0 < cost < math.inf:
        gradient, band = (
            fit.gradient(point).reshape(len(order), -1)[order].ravel(),
            metric.band(point),
        )
        for _ in range(_REJECTIONS):
            damped = band.copy()
            damping = max(factor * math.sqrt(cost / len(fit.ansatz.radices)), _LEAST_DAMPING)
            damped[:, 0] += damping
            _, step, failed = lapack.dpbsv(damped.T, -gradient / 2, lower=True, overwrite_ab=True)
            trial = fit.ansatz.moved(point, step.reshape(len(order), -1)[metric.ranks].ravel())
            if not failed and (gain := cost - fit.cost(trial)) > 0:
                break
            factor *= 8
        else:
            return
        agreement = gain / (damping * step @ step - gradient @ step / 2)
        factor *= max(1 / 3, 1 - (2 * agreement - 1) ** 3)
        yield (point := trial), (cost := cost - gain)
