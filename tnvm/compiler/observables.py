"""An observable as the compiler takes it, and the instructions that apply one to a state."""

import functools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tnvm.bytecode.ops import Op
from tnvm.bytecode.program import Ref
from tnvm.bytecode.sites import Site
from tnvm.bytecode.sums import PauliMean, Paulis, Sparse
from tnvm.compiler.builder import Builder
from tnvm.compiler.chains import Axes, apply_op, apply_steps
from tnvm.compiler.graph import Factor
from tnvm.expr.tensor import Constant
from tnvm.support.checks import Array
from tnvm.support.host import require_memory
from tnvm.support.recent import recent

T = TypeVar("T")
Product = tuple[Factor, ...]  # constant factors, on different wires

PAULIS = {
    "I": np.eye(2),
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1]),
}
# States: one that stays in the cache; and the largest that is copied whole into a machine.
_CACHED, _LARGEST_WHOLE = 1 << 18, 1 << 24
_STRINGS_FOR_A_WIRE = 4


class String(NamedTuple):
    """A weight times X, Y or Z on each of its wires, which are in increasing order."""

    wires: tuple[int, ...]
    letters: str
    weight: float


class Matrix(NamedTuple):
    wires: tuple[int, ...]
    matrix: Constant | Sparse


Term = String | Matrix


class Hermitian:
    """A sum of terms, on wires of these radices."""

    def __init__(self, radices: tuple[int, ...], terms: Iterable[Term]) -> None:
        self.radices, self.terms, self.size = radices, tuple(terms), math.prod(radices)
        self._kept: dict[Hashable, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Hermitian, (self.radices, self.terms)

    def compiled(self, key: Hashable, make: Callable[[], T]) -> T:
        """The result of `make`, cached and shared among recent observables of the same content."""
        if key not in self._kept:
            self._kept[key] = recent.fetch((self.radices, self.terms, key), make)
        made: T = self._kept[key]
        return made

    def parts(self, is_mean: bool = False) -> tuple[list[Product], list[Op]]:
        """Products that can run on tiles of a state, and ops that need all of it."""
        strings = [term for term in self.terms if isinstance(term, String)]
        matrices = [term for term in self.terms if isinstance(term, Matrix)]
        ops: list[Op] = [
            Sparse(self._embedded(term)) for term in matrices if isinstance(term.matrix, Sparse)
        ]
        if strings and self._suits_one_op(strings):
            ops.append((PauliMean if is_mean else Paulis)(self.size, *self._masks(strings)))
            strings = []
        return products_of([*strings, *(t for t in matrices if type(t.matrix) is Constant)]), ops

    def as_sparse(self) -> Any:
        from scipy.sparse import csr_array

        (products, ops), total = self.parts(), csr_array((self.size,) * 2, dtype=complex)
        for op in ops:
            require_memory(8 * op.flops, "this observable, as a sparse matrix,")
            total += op.matrix() if isinstance(op, Paulis) else op.matrix  # type: ignore[attr-defined]
        for product in products:
            factors = (self._embedded(Matrix(f.wires, f.tensor)) for f in product)  # type: ignore[arg-type]
            total += functools.reduce(csr_array.__matmul__, factors)
        return total

    def _suits_one_op(self, strings: list[String]) -> bool:
        """On a state beyond the cache, a few local terms are quicker on tiles and threads."""
        if set(self.radices) - {2} or self.size > _LARGEST_WHOLE:
            return False
        is_long = len(strings) > _STRINGS_FOR_A_WIRE * len(self.radices)
        return self.size <= _CACHED or is_long or any(string.wires[2:] for string in strings)

    def _masks(self, strings: list[String]) -> tuple[Array, Array, Array]:
        top = self.size // 2
        flips, signs = (
            [
                sum([top >> k for k, letter in zip(wires, letters, strict=True) if letter != other])
                for wires, letters, _ in strings
            ]
            for other in "ZX"
        )
        return np.array(flips), np.array(signs), np.array([string.weight for string in strings])

    def _embedded(self, term: Matrix) -> Any:
        """A term as a sparse matrix on all the wires."""
        from scipy.sparse import csr_array

        matrix = csr_array(matrix_in(term.matrix))
        if term.wires == tuple(range(len(self.radices))):
            return matrix
        nbytes = 64 * (matrix.nnz + 1) * self.size // matrix.shape[0]
        require_memory(nbytes, "this sparse observable")
        matrix, places = matrix.tocoo(), Site(self.radices, term.wires).positions()
        entries = np.repeat(matrix.data, places.shape[1])
        indices = places[matrix.row].ravel(), places[matrix.col].ravel()
        return csr_array((entries, indices), (self.size,) * 2)


def matrix_in(held: Any) -> Any:
    """The NumPy or SciPy matrix that a `Constant` or a `Sparse` holds."""
    return held.matrix if isinstance(held, Sparse) else held.array


def products_of(terms: Sequence[Term]) -> list[Product]:
    """The terms as products of factors. Strings on up to two wires are summed into 4x4 matrices."""
    strings = [term for term in terms if isinstance(term, String)]
    hosts: dict[tuple[int, ...], tuple[int, ...]] = {
        (wire,): pair for pair, *_ in strings if len(pair) == 2 for wire in pair
    }
    local: dict[tuple[int, ...], Array] = {}
    products: list[Product] = [
        (Factor(t.matrix, (), t.wires, None),)  # type: ignore[arg-type]
        for t in terms
        if isinstance(t, Matrix)
    ]
    for string in strings:
        wires = hosts.get(string.wires, string.wires)
        first = string.weight * _matrix(string, wires[:2])
        if len(wires) <= 2:
            local[wires] = local.get(wires, 0) + first
            continue
        pairs = [wires[k : k + 2] for k in range(2, len(wires), 2)]
        rest = [constant_factor(_matrix(string, pair), pair) for pair in pairs]
        products.append((constant_factor(first, wires[:2]), *rest))
    return [(constant_factor(matrix, on),) for on, matrix in sorted(local.items())] + products


def constant_factor(matrix: Any, wires: tuple[int, ...]) -> Factor:
    return Factor(Constant(matrix), (), wires, None)


def _matrix(string: String, wires: tuple[int, ...]) -> Array:
    letters = dict(zip(string.wires, string.letters, strict=True))
    return functools.reduce(np.kron, [PAULIS[letters.get(w, "I")] for w in wires], np.eye(1))


def emit_product(
    builder: Builder,
    items: Sequence[Product | Op],
    radices: tuple[int, ...],
    operands: tuple[Ref, Ref],
    shape: tuple[int, ...],
    axes: Axes = None,
) -> None:
    """Write to the first operand the sum of the items times the second."""
    out, state = operands
    for position, item in enumerate(items):
        if isinstance(item, Op):
            builder.emit(item, out, state, accumulate=position > 0)
            continue
        (*factors, last), source = item, state
        if factors:
            copy = builder.copy(state, math.prod(shape))
            source = apply_steps(builder, factors, radices, copy, shape, axes)
        op, matrix = apply_op(last, shape, axes), builder.tensor(last.tensor)
        builder.emit(op, out, matrix, source, accumulate=position > 0)
