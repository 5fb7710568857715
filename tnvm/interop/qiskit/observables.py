"""From Qiskit's observables to tnvm's."""

import functools
import math
from typing import Any

import numpy as np
from scipy import sparse

from tnvm.compiler.observables import PAULIS
from tnvm.errors import InvalidValueError
from tnvm.observables.observable import Observable
from tnvm.support.host import require_memory

_PROJECTORS = "+-rl01"  # onto the two eigenvectors of X, of Y and of Z


def pauli_terms(operator: Any) -> dict[str, float | complex]:
    if operator.parameters:
        raise InvalidValueError("the SparsePauliOp has free parameters; assign them first")
    terms: dict[str, complex] = {}
    for label, weight in operator.to_list():
        terms[label[::-1]] = terms.get(label[::-1], 0) + complex(weight)
    return {label: weight if weight.imag else weight.real for label, weight in terms.items()}


def as_observable(source: Any) -> Observable:
    """Convert a `SparseObservable`. A term with projectors becomes a sparse matrix on its wires."""
    terms = source.simplify(0).to_sparse_list()
    return Observable([(weight, _operator(letters), wires) for letters, wires, weight in terms])


def _operator(letters: str) -> Any:
    if PAULIS.keys() >= set(letters):
        return letters
    factors = [sparse.csr_array(_matrix(letter)) for letter in letters]
    entries = max(math.prod([factor.nnz for factor in factors]), 2 ** len(letters))
    require_memory(64 * entries, f"a term with projectors on {len(letters)} qubits")
    return functools.reduce(functools.partial(sparse.kron, format="csr"), factors)


def _matrix(letter: str) -> Any:
    if letter in PAULIS:
        return PAULIS[letter]
    axis, is_negative = divmod(_PROJECTORS.index(letter), 2)
    return (np.eye(2) + (-1) ** is_negative * PAULIS["XYZ"[axis]]) / 2
