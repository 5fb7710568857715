"""Gauge analysis: what the linker needs in order to find redundant parameters.

If a gate ends with exp(a A), the next begins with exp(b A), and all that lies between commutes with
A, then the circuit depends on a + b alone. Two Z rotations around a CX's control are the usual
case, and iSWAP takes them to its other wire. Directions that are redundant only locally stay:
freezing those costs many more restarts.

Only a wire's standard directions are followed, so a set of them is a word of bits, and a gate needs
to know nothing of its neighbours.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tnvm.compiler.graph import Factor
from tnvm.expr.tensor import AnyTensor
from tnvm.expr.waves import takes_angles
from tnvm.support.checks import Array
from tnvm.support.recent import remembered

ALL = -1
_MAX_DIM = 32  # of the gates that are examined
_MAX_DIRECTIONS = 63
_TOLERANCE = 1e-13
_STEP, _TERMS = 1 / 64, 16  # of the series for a logarithm
_SLOWEST = 0.2  # a parameter far weaker than an angle would stand in badly for one


class GaugeStep(NamedTuple):
    """One update of the set of generator directions that have commuted this far along a wire."""

    wire: int
    parameter: int = -1
    meets: int = 0  # the parameter is redundant if this direction is in the set
    keeps: int = ALL  # the directions that stay in the set
    leaves: int = 0  # the direction that the parameter adds to the set
    other: int = 0  # a wire,
    exchanges: int = 0  # and the directions that pass from each of the two to the other


class _Gate(NamedTuple):
    """A factor, without its place in a circuit."""

    tensor: AnyTensor
    radices: tuple[int, ...]
    levels: tuple[int, ...] | None


def gauge_steps(factors: Sequence[Factor], radices: tuple[int, ...]) -> Iterator[GaugeStep]:
    for tensor, arguments, wires, levels in factors:
        gate = _Gate(tensor, tuple([radices[wire] for wire in wires]), levels)
        read = [p for a in arguments for p in ((a,) if isinstance(a, int) else a.parameters)]
        ends = [
            (argument, *directions)
            for argument, directions in zip(arguments, _fixed_directions(gate), strict=False)
            if isinstance(argument, int) and read.count(argument) == 1
        ]
        yield from (GaugeStep(wires[0], p, meets=first) for p, first, _ in ends if first)
        is_pair = len(wires) == 2 and gate.radices[0] == gate.radices[1]
        if crossing := _passing(gate, 0, 1) & _passing(gate, 1, 0) if is_pair else 0:
            yield GaugeStep(wires[0], other=wires[1], exchanges=crossing)
        for k, wire in enumerate(wires):
            yield GaugeStep(wire, keeps=_passing(gate, k, k) | crossing)
        yield from (GaugeStep(wires[0], p, leaves=last) for p, _, last in ends if last)


@remembered
def _directions(radix: int) -> Array:
    """A phase on each level, and X, Y and Z on each pair of levels, all without trace."""
    unit = np.eye(radix)
    phases = (np.diag(unit[k]) for k in range(radix if radix > 2 else 0))
    paulis = (
        unit[:, pair] @ pauli @ unit[pair, :]
        for pair in itertools.combinations(range(radix), 2)
        for pauli in np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]) / 2
    )
    return _traceless(
        np.array([*itertools.islice(itertools.chain(phases, paulis), _MAX_DIRECTIONS)])
    )


def _traceless(matrices: Array) -> Array:
    means = matrices.trace(axis1=1, axis2=2) / matrices.shape[1]
    return np.asarray(matrices - means[:, None, None] * np.eye(matrices.shape[1]))


def _matrices(gate: _Gate, offset: Array | float = 0.0) -> Array:
    """The gate on all of its levels, at a few fixed points."""
    points = np.random.default_rng(0).uniform(-np.pi, np.pi, (3, gate.tensor.num_params)) + offset
    dim = math.prod(gate.radices)
    matrices, active = np.array([np.eye(dim, dtype=complex)] * 3), gate.levels or range(dim)
    for matrix, point in zip(matrices, points, strict=True):
        matrix[np.ix_(active, active)] = gate.tensor.evaluate(point.tolist())
    return matrices


@remembered
def _fixed_directions(gate: _Gate) -> list[tuple[int, int]]:
    """For each argument of a gate on one wire, the bits of g^H dg and of dg g^H."""
    if len(gate.radices) != 1 or not _is_examined(gate):
        return []
    ends, adjoints = [], _matrices(gate).conj().mT
    for step in _STEP * np.eye(gate.tensor.num_params):
        moved = _matrices(gate, step)
        ends.append(
            (_bit_of(_generators(adjoints @ moved)), _bit_of(_generators(moved @ adjoints)))
        )
    return ends


def _is_examined(gate: _Gate) -> bool:
    """Whether the gate is small and periodic enough for a few sample points to be conclusive."""
    return math.prod(gate.radices) <= _MAX_DIM and takes_angles(gate.tensor)


def _generators(unitaries: Array) -> Array:
    """The A for which each matrix is exp(i _STEP A). Finite differences would be off by 1e-10."""
    gaps = np.eye(unitaries.shape[1]) - unitaries
    logarithms = -sum(np.linalg.matrix_power(gaps, k) / k for k in range(1, _TERMS))
    return np.asarray(logarithms / (1j * _STEP))


def _bit_of(generators: Array) -> int:
    """The bit of the standard direction that is the generator at every point, or else 0."""
    generators = _traceless(generators)
    for bit, direction in enumerate(_directions(generators.shape[1])):
        rate = np.vdot(direction, generators[0]).real / np.vdot(direction, direction).real
        if abs(rate) > _SLOWEST and abs(generators - rate * direction).max() < _TOLERANCE:
            return 1 << bit
    return 0


@remembered
def _passing(gate: _Gate, entry: int, exit: int) -> int:
    """The bits of the directions that go into a gate on one of its wires, and out on another."""
    if not _is_examined(gate):
        return 0
    (before, after), matrices = (_on_wire(gate, k) for k in (entry, exit)), _matrices(gate)[:, None]
    gaps = np.abs(after @ matrices - matrices @ before).max(axis=(0, 2, 3))
    return sum(1 << bit for bit, gap in enumerate(gaps) if gap < _TOLERANCE)


def _on_wire(gate: _Gate, position: int) -> Array:
    before, after = math.prod(gate.radices[:position]), math.prod(gate.radices[position + 1 :])
    return np.kron(np.kron(np.eye(before), _directions(gate.radices[position])), np.eye(after))
