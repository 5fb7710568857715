"""What steps mean: their matrices, and the products of many small blocks at once."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.gate import Gate
from tnvm.decompose.euler import PAULIS, rotation
from tnvm.support.checks import Array
from tnvm.support.recent import remembered
from tnvm.synthesis.parametrization import vm_of
from tnvm.transpiler.ir import clifford
from tnvm.transpiler.ir.angles import QUARTER
from tnvm.transpiler.ir.steps import Block, Clifford, ControlledPauli, Rotation, Step, Swap, Unitary

_ENTRIES = 1 << 19  # of the matrices that are held at once
_PAULI = dict(zip(clifford.AXES, PAULIS, strict=True))


def products(blocks: Sequence[Block], radices: tuple[int, ...]) -> Array:
    """The unitary of each block. All are on wires of these radices.

    Free parameters are taken at one generic point.
    """
    dim, places = math.prod(radices), list[Edge]()
    for wires, steps in blocks:
        known = {on: tuple(map(wires.index, on)) for on in {step.wires for step in steps}}
        places += [known[step.wires] for step in steps]
    steps = [step for block in blocks for step in block.steps]
    owners = np.repeat(np.arange(len(blocks)), [len(block.steps) for block in blocks])
    result = np.tile(np.eye(dim, dtype=complex), (len(blocks), 1, 1))
    for first in range(0, len(steps), size := max(_ENTRIES // dim**2, 1)):
        part = slice(first, first + size)
        rows, factors = _multiplied(owners[part], _embedded(steps[part], places[part], radices))
        result[rows] = factors @ result[rows]
    return result


def product(block: Block, radices: Sequence[int]) -> Array:
    """For one block of a circuit with these radices."""
    return np.asarray(products([block], tuple([radices[wire] for wire in block.wires]))[0])


def unitary_step(wires: Edge, matrix: Array) -> Unitary:
    return Unitary(wires, np.asarray(matrix, complex).tobytes())


@remembered
def constant_matrix(gate: Gate) -> Array:
    return gate.matrix()


@functools.cache
def clifford_matrices() -> Array:
    matrices = np.tile(np.eye(2, dtype=complex), (len(clifford.ELEMENTS), 1, 1))
    for matrix, rotations in zip(matrices, clifford.ROTATIONS, strict=True):
        for axis, quarters in rotations:
            matrix[:] = rotation(clifford.AXES.index(axis), quarters * QUARTER) @ matrix
    return matrices


def matrices_of(steps: Sequence[Any]) -> Array:
    """For steps of one type, with the same axes or the same gate."""
    first = steps[0]
    if isinstance(first, Clifford):
        return clifford_matrices()[[step.element for step in steps]]
    if isinstance(first, Unitary):
        entries = np.frombuffer(b"".join([step.data for step in steps]), complex)
        return entries.reshape(len(steps), -1, math.isqrt(len(entries) // len(steps)))
    if isinstance(first, Rotation):
        pauli = functools.reduce(np.kron, [_PAULI[axis] for axis in first.axes])
        halves = np.array([float(step.angle) for step in steps])[:, None, None] / 2
        return np.asarray(np.cos(halves) * np.eye(len(pauli)) - 1j * np.sin(halves) * pauli)
    if isinstance(first, Swap):
        matrix = np.eye(4)[[0, 2, 1, 3]]
    elif isinstance(first, ControlledPauli):
        matrix = np.eye(4) - np.kron(*[np.eye(2) - _PAULI[axis] for axis in first.axes]) / 2
    elif first.angles:
        return vm_of(first.gate).value(np.array([[*map(float, step.angles)] for step in steps]))
    else:
        matrix = constant_matrix(first.gate)
    return np.broadcast_to(matrix, (len(steps), *matrix.shape))


def _embedded(steps: Sequence[Step], places: Sequence[Edge], radices: tuple[int, ...]) -> Array:
    """Each step as a matrix on all the wires of its block."""
    groups = defaultdict[object, list[int]](list)
    for row, step, place in zip(itertools.count(), steps, places):
        kind = type(step)
        groups[kind, place, kind is Clifford or kind is Unitary or step[1:2]].append(row)
    matrices = np.empty((len(steps), math.prod(radices), math.prod(radices)), complex)
    for rows in groups.values():
        levels, is_linked = _embedding(radices, places[rows[0]])
        small = matrices_of([steps[row] for row in rows])
        matrices[rows] = small[:, levels[:, None], levels] * is_linked
    return matrices


@remembered
def _embedding(radices: tuple[int, ...], place: Edge) -> tuple[Array, Array]:
    """For each basis state its level on some wires, and which states agree on the others."""
    digits = np.indices(radices).reshape(len(radices), -1)
    levels = np.ravel_multi_index(digits[[*place]], [radices[k] for k in place])
    others = np.delete(digits, place, 0)
    return np.asarray(levels), (others[:, :, None] == others[:, None]).all(0)


def _multiplied(owners: Array, matrices: Array) -> tuple[Array, Array]:
    """Each owner once, with the product of its matrices. Neighbours are multiplied in pairs."""
    while (is_followed := np.append(owners[1:] == owners[:-1], False)).any():
        is_even = (np.arange(len(owners)) - np.searchsorted(owners, owners)) % 2 == 0
        (firsts,) = np.nonzero(is_even & is_followed)
        matrices[firsts] = matrices[firsts + 1] @ matrices[firsts]
        owners, matrices = owners[is_even], matrices[is_even]
    return owners, matrices
