"""Find the parameters that only repeat an earlier one, so that a solver can leave them alone.

If a gate ends with exp(a A), the next begins with exp(b A), and all that lies between commutes with
A, then the circuit depends on a + b alone. Two Z rotations around a CX's control are the usual
case. Directions that are redundant only locally stay: freezing those costs many more restarts.
"""

import functools
import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from tnvm.bytecode.arguments import parameters_of
from tnvm.compiler.graph import Chain
from tnvm.expr.tensor import AnyTensor, Constant
from tnvm.support.checks import Array

_MAX_DIM = 32  # of the gates that are examined
_TOLERANCE = 1e-7
_STEP = 1e-5


class _Gate(NamedTuple):
    """A factor, without its place in a circuit."""

    tensor: AnyTensor
    radices: tuple[int, ...]
    levels: tuple[int, ...] | None


def repeated_parameters(chain: Chain) -> set[int]:
    uses = Counter(p for factor in chain.factors for p in parameters_of(factor.arguments))
    repeated: set[int] = set()
    reaching: dict[int, set[Constant]] = {}  # the generators that have come this far on each wire
    for factor in chain.factors:
        gate = _Gate(factor.tensor, tuple([chain.radices[w] for w in factor.wires]), factor.levels)
        is_own = [
            isinstance(argument, int) and uses[argument] == 1 for argument in factor.arguments
        ]
        ends = _fixed_generators(gate) if len(factor.wires) == 1 else ()
        for argument, own, (first, _) in zip(factor.arguments, is_own, ends, strict=False):
            if own and first in reaching.get(factor.wires[0], ()):
                repeated.update(parameters_of([argument]))
        for position, wire in enumerate(factor.wires):
            passing = {g for g in reaching.get(wire, ()) if _commutes(g, gate, position)}
            reaching[wire] = passing | {
                last for own, (_, last) in zip(is_own, ends, strict=False) if own and last
            }
    return repeated


def _samples(gate: _Gate) -> Array:
    return np.random.default_rng(0).uniform(-np.pi, np.pi, (3, gate.tensor.num_params))


def _matrix(gate: _Gate, values: Array) -> Array:
    dim = math.prod(gate.radices)
    matrix = np.eye(dim, dtype=complex)
    matrix[np.ix_(gate.levels or range(dim), gate.levels or range(dim))] = gate.tensor.evaluate(
        values.tolist()
    )
    return matrix


@functools.lru_cache(1024)
def _fixed_generators(gate: _Gate) -> list[tuple[Constant | None, Constant | None]]:
    """For each parameter, g^H dg and dg g^H, where they are the same at all points."""
    if gate.radices[0] > _MAX_DIM:
        return []
    ends, points = [], _samples(gate)
    adjoints = np.array([_matrix(gate, point).conj().T for point in points])
    for step in _STEP * np.eye(gate.tensor.num_params):
        slopes = np.array([_matrix(gate, x + step) - _matrix(gate, x - step) for x in points]) / (
            2 * _STEP
        )
        ends.append((_direction(adjoints @ slopes), _direction(slopes @ adjoints)))
    return ends


def _direction(generators: Array) -> Constant | None:
    """What some equal generators have in common with their multiples and shifts, rounded."""
    generator = generators[0] - np.eye(len(generators[0])) * generators[0][0, 0]
    sizes = np.abs(generator).round(5)
    if not np.abs(generators - generators[0]).max() < _TOLERANCE or not sizes.any():
        return None
    return Constant((generator / generator.flat[sizes.argmax()]).round(7))


@functools.lru_cache(4096)
def _commutes(generator: Constant, gate: _Gate, position: int) -> bool:
    if math.prod(gate.radices) > _MAX_DIM:
        return False
    before, after = math.prod(gate.radices[:position]), math.prod(gate.radices[position + 1 :])
    wide = np.kron(np.kron(np.eye(before), generator.array), np.eye(after))
    matrices = np.array([_matrix(gate, point) for point in _samples(gate)])
    return bool(np.abs(wide @ matrices - matrices @ wide).max() < _TOLERANCE)
