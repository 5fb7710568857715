"""Users' observables, as checked terms. Pauli strings and sparse matrices never become dense."""

import math
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tnvm.bytecode.sums import Sparse
from tnvm.compiler.observables import PAULIS, Matrix, String, Term, matrix_in
from tnvm.errors import InvalidTypeError, InvalidValueError, TnvmError
from tnvm.expr.tensor import Constant
from tnvm.support.checks import (
    FLOAT64,
    MAX_WIRES,
    Array,
    as_array,
    as_index,
    as_items,
    as_wires,
    refuse_qiskit,
    show,
)
from tnvm.support.host import require_memory

_LARGEST = 1e30  # so that sums stay finite in either precision
_HERMITIAN_TOLERANCE = 1e-6  # relative to the largest entry
_SMALL = 16  # the side up to which a sparse matrix is quicker as a dense one


class Observable:
    """A sum of local terms, on wires of any radices. Each is (coefficient, operator, wires).

    The coefficient is real. The operator is a Pauli string with a letter for each of its wires, or
    a Hermitian matrix on them, dense or sparse, whose most significant digit is the first wire.

    >>> Observable([(0.5, "ZZ", (0, 99)), (2.0, np.diag([1, 0, -1]), 3)])
    <Observable: 2 terms on 3 wires>
    """

    def __init__(self, terms: Iterable[tuple[float, Any, int | Sequence[int]]]) -> None:
        refuse_qiskit(terms, "the list of terms")
        if isinstance(terms, str | Mapping):
            raise InvalidTypeError(
                f"Observable takes a list of (coefficient, operator, wires), not {show(terms)}"
            )
        self._terms = list[Term]()
        for position, term in enumerate(as_items(terms)):
            try:
                self._terms.append(_as_term(term))
            except TnvmError as error:
                error.args = (f"term {position}: {error.args[0]}", *error.args[1:])
                raise

    def __repr__(self) -> str:
        wires = {wire for term in self._terms for wire in term.wires}
        return f"<Observable: {len(self._terms):,} terms on {len(wires):,} wires>"


ObservableLike = Observable | str | Mapping[str, complex] | ArrayLike  # or a sparse matrix


def is_several(given: Any) -> bool:
    """Whether it lists observables. A nested list of numbers is one matrix."""
    if isinstance(given, np.ndarray):
        return given.ndim == 3
    if not isinstance(given, list | tuple) or not given:
        return False
    first = given[0]
    if isinstance(first, list | tuple) and first:
        return isinstance(first[0], list | tuple) or getattr(first[0], "ndim", 0) > 0
    return isinstance(first, str | Mapping | Observable) or len(getattr(first, "shape", ())) == 2


def as_terms(given: Any, radices: tuple[int, ...], remaining: Sequence[int]) -> list[Term]:
    """An `Observable` names its wires. Any other kind is on all those that remain, in order."""
    if isinstance(given, str):
        given = {given: 1.0}
    if isinstance(given, Observable):
        terms = given._terms
    elif isinstance(given, Mapping) and not hasattr(given, "tocsr"):
        weights = _as_weights(list(given.values()))
        terms = [_string(*pair, remaining) for pair in zip(given, weights, strict=True)]
    else:
        terms = [Matrix(tuple(remaining), _as_matrix(given, "the observable"))]
    allowed = set(remaining)
    for term in terms:
        _check_place(term, radices, allowed)
    return terms


def as_hermitian(matrix: Any, what: str) -> Any:
    """A square array, dense or sparse, without what rounding has added to it."""
    _check_size(largest := abs(matrix / 2).max() * 2.0)
    half, mirrored = matrix / 2, matrix.conj().T / 2
    if abs(half - mirrored).max() > _HERMITIAN_TOLERANCE * largest:
        raise InvalidValueError(f"{what} is not Hermitian; it must equal its conjugate transpose")
    return half + mirrored


def _as_term(term: Any) -> Term:
    if not isinstance(term, tuple | list) or len(term) != 3:
        raise InvalidTypeError(f"it must be (coefficient, operator, wires), not {show(term)}")
    (weight,), wires = _as_weights(term[:1]), as_wires(term[2], MAX_WIRES)
    if isinstance(term[1], str):
        return _string(term[1], weight, wires)
    return Matrix(wires, _as_matrix(term[1], "its operator", weight))


def _as_weights(given: Sequence[Any]) -> list[float]:
    weights = as_array(given, "the weights of the terms", FLOAT64)
    _check_size(np.abs(weights).max(initial=0))
    if weights.ndim != 1:
        raise InvalidValueError("each term needs one real number as its weight")
    return list(weights.tolist())


def _string(letters: Any, weight: float, wires: Sequence[int]) -> String:
    if not isinstance(letters, str):
        raise InvalidTypeError(f"a Pauli term is a string such as 'ZZI', not {show(letters)}")
    if len(letters) != len(wires) or not PAULIS.keys() >= set(letters):
        raise InvalidValueError(
            f"the term {show(letters)} needs I, X, Y or Z for each of {len(wires)} wires"
        )
    acting = sorted([pair for pair in zip(wires, letters, strict=True) if pair[1] != "I"])
    return String(tuple([wire for wire, _ in acting]), "".join([p for _, p in acting]), weight)


def _as_matrix(given: Any, what: str, weight: float = 1.0) -> Constant | Sparse:
    is_sparse = hasattr(given, "tocsr") and max(given.shape) > _SMALL
    if isinstance(given, list) and any(_looks_like_a_term(item) for item in given[:1]):
        raise InvalidTypeError("a list of terms goes into tnvm.Observable(...)")
    matrix = given if is_sparse else as_array(given, what)
    if len(matrix.shape) != 2 or not 0 < matrix.shape[0] == matrix.shape[1]:
        raise InvalidValueError(
            f"{what} must be Pauli terms such as {{'ZZ': 1.0}}, or a matrix of shape (D, D), "
            f"not {matrix.shape}"
        )
    matrix = as_hermitian(_compressed(matrix, what) if is_sparse else matrix, what) * weight
    _check_size(abs(matrix).max())
    return Sparse(matrix.tocsr()) if is_sparse else Constant(matrix)


def _compressed(matrix: Any, what: str) -> Any:
    from scipy.sparse import csr_array

    require_memory(32 * matrix.shape[0] + 128 * matrix.nnz, f"checking {what}")
    rows = csr_array(matrix, copy=True)
    entries: Array = as_array(rows.data, what)
    return csr_array((entries, rows.indices, rows.indptr), rows.shape)


def _looks_like_a_term(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 3 and isinstance(item[1], Sized)


def _check_size(largest: float) -> None:
    if largest > _LARGEST:
        raise InvalidValueError(
            f"the observable has a number above the limit of {_LARGEST:g}; rescale it"
        )


def _check_place(term: Term, radices: tuple[int, ...], allowed: set[int]) -> None:
    for position, wire in enumerate(term.wires):
        if wire not in allowed:
            as_index(wire, len(radices), "wire")
            raise InvalidValueError(f"the observable is on wire {wire}, which the circuit ends")
        if isinstance(term, String) and radices[wire] != 2:
            raise InvalidValueError(
                f"the observable puts {term.letters[position]} on wire {wire}, of radix "
                f"{radices[wire]}; use a matrix"
            )
    if isinstance(term, Matrix):
        dim, shape = math.prod([radices[wire] for wire in term.wires]), matrix_in(term.matrix).shape
        if shape[0] != dim:
            raise InvalidValueError(
                f"on wires {show(term.wires)} the observable must be Pauli terms, or a matrix of "
                f"shape ({show(dim)}, {show(dim)}), not {shape}"
            )
