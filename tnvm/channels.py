"""Noise channels. Each takes one probability, which may be fixed, or free and differentiated.

>>> import tnvm
>>> circuit = tnvm.Circuit(1)
>>> circuit.append(tnvm.channels.bit_flip, 0, [0.25])
>>> circuit.density_matrix().real.diagonal().round(9)
array([0.75, 0.25])
"""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from tnvm.circuit.gates.channel import Channel, channel_of
from tnvm.compiler.observables import PAULIS
from tnvm.errors import InvalidValueError
from tnvm.expr.tensor import ONE, ZERO, Node, Symbolic
from tnvm.support.checks import Array, as_items, as_radices
from tnvm.support.recent import remembered

__all__ = ["amplitude_damping", "bit_flip", "depolarizing", "phase_damping", "phase_flip"]

_MAX_DIMENSION = 16
_I, _X, _Y, _Z = PAULIS.values()
_ROOTS: list[Node] = [
    *(ZERO, ONE, ("i",), ("param", 0), ("ratio", 1, 2), ("ratio", -1, 1)),
    *(("mul", 5, 3), ("add", 1, 6), ("pow", 7, 4), ("pow", 3, 4)),
]
_ONE, _UNIT, _P, _HALF, _KEPT, _LOST = 1, 2, 3, 4, 8, 9  # the last two are sqrt(1 - p) and sqrt(p)


def depolarizing(radices: Sequence[int] = (2,)) -> Channel:
    """rho -> (1 - p) rho + p I / D, as in Qiskit Aer. On qubits its operators are I, X, Y and Z."""
    return _depolarizing(as_radices(as_items(radices)))


@remembered
def _depolarizing(radices: tuple[int, ...]) -> Channel:
    if (dim := math.prod(radices)) > _MAX_DIMENSION:
        raise InvalidValueError(
            f"depolarizing has a limit of {_MAX_DIMENSION} on its dimension; use fewer wires"
        )
    strings = itertools.product(*map(_error_basis, radices))
    identity, *others = (functools.reduce(np.kron, string) for string in strings)
    # The root of 1 - p, squared, keeps p from passing 1.
    n = len(_ROOTS)
    more: list[Node] = [("ratio", 1, dim**2), ("mul", n, _P), ("mul", _KEPT, _KEPT)]
    more += [("add", n + 1, n + 2), ("pow", n + 3, _HALF), ("pow", n + 1, _HALF)]
    operators = [{n + 4: identity}, *({n + 5: other} for other in others)]
    return _channel("depolarizing", operators, radices, more)


def _error_basis(radix: int) -> list[Array]:
    """The Pauli operators, or on a qudit the products of shifts and clocks."""
    if radix == 2:
        return [_I, _X, _Y, _Z]
    levels = np.arange(radix)
    clocks = [np.diag(np.exp(2j * np.pi * (k * levels % radix) / radix)) for k in levels]
    return [np.roll(clock, k, axis=0) for k in levels for clock in clocks]


def _channel(
    name: str,
    operators: list[dict[int, Array]],
    radices: tuple[int, ...] = (2,),
    more: Sequence[Node] = (),
) -> Channel:
    """Each operator is a sum of nodes times matrices, which share no entry."""
    nodes, side = [*_ROOTS, *more], math.prod(radices)

    def added(*node: object) -> int:
        nodes.append(node)
        return len(nodes) - 1

    @functools.cache
    def times(place: int, number: complex) -> int:
        imaginary = added("mul", _UNIT, added("float", number.imag))
        return added("mul", place, added("add", added("float", number.real), imaginary))

    entries = np.zeros((len(operators), side, side), int)
    for layer, operator in zip(entries, operators, strict=True):
        for place, matrix in operator.items():
            layer[matrix != 0] = [times(place, complex(number)) for number in matrix[matrix != 0]]
    return channel_of(name, radices, 1, Symbolic(nodes, entries, 1))


_DAMPED = {_ONE: np.diag([1, 0]), _KEPT: np.diag([0, 1])}
amplitude_damping = _channel("amplitude_damping", [_DAMPED, {_LOST: np.eye(2, k=1)}])
phase_damping = _channel("phase_damping", [_DAMPED, {_LOST: np.diag([0, 1])}])
bit_flip = _channel("bit_flip", [{_KEPT: _I}, {_LOST: _X}])
phase_flip = _channel("phase_flip", [{_KEPT: _I}, {_LOST: _Z}])
