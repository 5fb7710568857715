"""The opcodes of observables: sparse matrices and sums of Pauli strings."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tnvm.bytecode.arguments import Point
from tnvm.bytecode.ops import Op
from tnvm.bytecode.sites import are_counts, dims
from tnvm.support.checks import Array


@dataclass(frozen=True, eq=False)
class Sparse(Op):
    """The product of a constant sparse matrix and a vector."""

    matrix: Any  # SciPy's, in compressed rows

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(int, self.matrix.shape))

    @cached_property
    def is_valid(self) -> bool:
        (rows, columns), matrix = self.sizes, self.matrix
        starts, indices = matrix.indptr, matrix.indices
        return bool(
            are_counts(rows, columns)
            and (matrix.format, len(starts), starts[0]) == ("csr", rows + 1, 0)
            and starts[-1] == len(indices) == len(matrix.data)
            and (np.diff(starts) >= 0).all()
            and 0 <= indices.min(initial=0) <= indices.max(initial=0) < columns
        )

    @property
    def flops(self) -> int:
        return 8 * int(self.matrix.nnz)

    @property
    def nbytes(self) -> int:
        return 24 * int(self.matrix.nnz) + 8 * self.sizes[0]

    def adjoint(self) -> "Sparse":
        return Sparse(self.matrix.conj().T.tocsr())

    def reference(self, point: Point, out: Array, *inputs: Array) -> None:
        out[:] = self.matrix @ inputs[0]

    def __str__(self) -> str:
        return f"{dims(self.sizes)} with {self.matrix.nnz:,} entries"


@dataclass(frozen=True, eq=False)
class Paulis(Op):
    """Apply a real sum of Pauli strings to a state of qubits.

    A string has an X on each bit of its `flips`, a Z on each of its `signs`, and a Y for both.
    """

    size: int
    flips: Array
    signs: Array
    weights: Array

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return self.size, self.size

    @cached_property
    def is_valid(self) -> bool:
        masks = np.stack([self.flips, self.signs])
        return bool(
            are_counts(self.size)
            and self.size.bit_count() == 1
            and masks.shape == (2, len(self.weights))
            and 0 <= masks.min(initial=0) <= masks.max(initial=0) < self.size
        )

    @property
    def flops(self) -> int:
        return 8 * self.size * len(set(self.flips.tolist()))

    def groups(self) -> Iterator[tuple[int, Array, Array]]:
        """Each pattern of flips, with its strings' signs, and their weights times their phases."""
        phases = np.array([1, -1j, -1, 1j])[np.bitwise_count(self.flips & self.signs) % 4]
        order, weights = np.argsort(self.flips, kind="stable"), self.weights * phases
        flips, starts = np.unique(self.flips[order], return_index=True)
        for flip, members in zip(flips.tolist(), np.split(order, starts[1:]), strict=False):
            yield flip, self.signs[members], weights[members]

    def matrix(self) -> Any:
        """The sum as a sparse matrix. It has an entry in each row for each pattern of flips."""
        from scipy.sparse import csr_array

        rows, groups = np.arange(self.size), list(self.groups())
        entries = np.array([diagonal(rows, *group[1:]) for group in groups], complex)
        columns = rows[:, None] ^ np.array([flip for flip, *_ in groups], int)
        starts = np.arange(self.size + 1) * len(groups)
        matrix = csr_array((entries.T.ravel(), columns.ravel(), starts), (self.size,) * 2)
        matrix.eliminate_zeros()
        return matrix

    def reference(self, point: Point, out: Array, *inputs: Array) -> None:
        out[:] = self.matrix() @ inputs[0]

    def __str__(self) -> str:
        return f"{self.size} by {len(self.weights):,} strings"


@dataclass(frozen=True, eq=False)
class PauliMean(Paulis):
    """The mean of such a sum in a state, without the product."""

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return 1, self.size

    def reference(self, point: Point, out: Array, *inputs: Array) -> None:
        out[:] = np.vdot(inputs[0], self.matrix() @ inputs[0]).real


def diagonal(rows: Array, signs: Array, weights: Array) -> Array:
    """The entries in these rows of a sum of strings of Z."""
    entries = np.zeros(rows.shape, complex)
    for sign, weight in zip(signs.tolist(), weights.tolist(), strict=True):
        entries += np.array([weight, -weight])[np.bitwise_count(rows & sign) & 1]
    return entries
