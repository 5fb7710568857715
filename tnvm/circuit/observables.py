"""Users' observables, as sums of small factors. Pauli terms never become a dense matrix."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tnvm.compiler.graph import Factor, Observable
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.expr.tensor import Constant
from tnvm.support.checks import FLOAT64, Array, as_array, show
from tnvm.support.recent import remembered

_PAULIS = {
    "I": np.eye(2),
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1]),
}
_LARGEST = 1e30  # so that sums stay finite in either precision
_HERMITIAN_TOLERANCE = 1e-6  # relative to the largest entry


def as_observable(given: Any, radices: tuple[int, ...]) -> Observable:
    """A Hermitian matrix, one Pauli string, or a mapping from Pauli strings to real weights."""
    if isinstance(given, str):
        given = {given: 1.0}
    if isinstance(given, Mapping):
        for string in given:
            _check_string(string, radices)
        weights = as_array(list(given.values()), "the weights of the Pauli terms", FLOAT64)
        _check_size(weights)
        if weights.ndim != 1:
            raise InvalidValueError("each Pauli string needs one real number as its weight")
        return Observable(radices, _terms(tuple(zip(given, weights.tolist(), strict=True))))
    matrix, dim = as_array(given, "the observable"), math.prod(radices)
    if matrix.shape != (dim, dim):
        raise InvalidValueError(
            f"the observable must be Pauli terms such as {{'ZZ': 1.0}}, or a matrix of shape "
            f"({show(dim)}, {show(dim)}), not {matrix.shape}"
        )
    _check_size(matrix)
    if np.abs(matrix / 2 - matrix.conj().T / 2).max() > _HERMITIAN_TOLERANCE * np.abs(matrix).max():
        raise InvalidValueError(
            "the observable is not Hermitian; it must equal its conjugate transpose"
        )
    hermitian = matrix / 2 + matrix.conj().T / 2
    return Observable(radices, ((constant_factor(hermitian, tuple(range(len(radices)))),),))


def constant_factor(matrix: Any, wires: tuple[int, ...]) -> Factor:
    return Factor(Constant(matrix), (), wires, None)


def _check_size(numbers: Array) -> None:
    if np.abs(numbers / 2).max(initial=0) > _LARGEST / 2:
        raise InvalidValueError(
            f"the observable has a number above the limit of {_LARGEST:g}; rescale it"
        )


def _check_string(string: Any, radices: tuple[int, ...]) -> None:
    if not isinstance(string, str):
        raise InvalidTypeError(f"a Pauli term is a string such as 'ZZI', not {show(string)}")
    if len(string) != len(radices) or not _PAULIS.keys() >= set(string):
        raise InvalidValueError(
            f"the term {show(string)} needs I, X, Y or Z for each of {len(radices)} wires"
        )
    for wire, (letter, radix) in enumerate(zip(string, radices, strict=True)):
        if letter != "I" and radix != 2:
            raise InvalidValueError(
                f"{show(string)} puts {letter} on wire {wire}, of radix {radix}; use a matrix"
            )


@remembered
def _terms(weighted: tuple[tuple[str, float], ...]) -> tuple[tuple[Factor, ...], ...]:
    """Terms on one or two wires are summed into 4x4 matrices. Wider ones stay products."""
    supports = [tuple(k for k, letter in enumerate(s) if letter != "I") for s, _ in weighted]
    hosts: dict[tuple[int, ...], tuple[int, ...]] = {
        (wire,): pair for pair in supports if len(pair) == 2 for wire in pair
    }
    local: dict[tuple[int, ...], Array] = {}
    products: list[tuple[Factor, ...]] = []
    for (string, weight), support in zip(weighted, supports, strict=True):
        wires = hosts.get(support, support)
        first = weight * _matrix(string, wires[:2])
        if len(wires) <= 2:
            local[wires] = local.get(wires, 0) + first
            continue
        pairs = [wires[k : k + 2] for k in range(2, len(wires), 2)]
        rest = [constant_factor(_matrix(string, pair), pair) for pair in pairs]
        products.append((constant_factor(first, wires[:2]), *rest))
    sums = [(constant_factor(matrix, wires),) for wires, matrix in sorted(local.items())]
    return *sums, *products


def _matrix(string: str, wires: tuple[int, ...]) -> Array:
    return functools.reduce(np.kron, [_PAULIS[string[wire]] for wire in wires], np.eye(1))
