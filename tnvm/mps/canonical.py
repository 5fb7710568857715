"""A matrix product in right-canonical form, on which gates act with truncation (TEBD).

An operator counts as a state whose sites have an input index too, and has norm 1 like a state.
The update is Hastings' (arXiv:0903.3253), which never divides by a Schmidt value.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from tnvm.errors import InvalidValueError, ResourceError
from tnvm.support.checks import Array
from tnvm.support.host import require_memory

NOISE = 1e-14  # Schmidt values below this are rounding
_COARSE = 1e-7  # a cutoff whose square the eigenvalues of a Gram matrix still resolve
MAX_SIDE = 1024  # of the matrices to factorise, unless the user gives max_bond
_UNBOUNDED = 1 << 62


class Truncation(NamedTuple):
    """Schmidt values up to `cutoff` are dropped, and any past the first `max_bond`."""

    cutoff: float
    max_bond: int | None = None


class CanonicalForm:
    """`sites` are (left, output, input, right). `values` has the Schmidt values left of each."""

    def __init__(self, sites: list[Array], values: list[Array]) -> None:
        self.sites, self.values, self._is_estimate = sites, values, False
        # At each bond: the sum of -ln of the weights kept, and the sum of the roots of those.
        self.losses, self._amplitudes = np.zeros((2, len(sites)))

    @classmethod
    def start(cls, radices: Sequence[int], is_operator: bool) -> Self:
        """The identity, or the state |0...0>."""
        columns = {r: np.eye(r, r if is_operator else 1, dtype=complex) for r in set(radices)}
        sites = {r: (c / np.linalg.norm(c))[None, ..., None] for r, c in columns.items()}
        return cls([sites[radix] for radix in radices], [np.ones(1)] * len(radices))

    @classmethod
    def of(cls, tensors: Sequence[Array]) -> Self:
        """Any tensors, normalised. Each step is rescaled, so that no product overflows."""
        sites, carried = [], np.ones((1, 1))
        for wire, tensor in enumerate(tensors):
            scaled = (tensor.view(float) / (np.abs(tensor.view(float)).max() or 1)).view(complex)
            joined = np.tensordot(carried, scaled, 1)
            uncancelled = np.linalg.norm(np.tensordot(np.abs(carried), np.abs(scaled), 1))
            if (norm := np.linalg.norm(joined)) <= NOISE * uncancelled:
                raise InvalidValueError(
                    f"the product of the tensors up to wire {wire} is zero, within rounding; a "
                    "target needs a norm"
                )
            isometry, carried = np.linalg.qr(joined.reshape(-1, tensor.shape[-1]) / norm)
            sites.append(isometry.reshape(*joined.shape[:-1], -1))
        form = cls(sites, [np.ones(1)] * len(sites))
        for wire in reversed(range(1, len(sites))):
            site = sites[wire] @ carried
            left, values, right = np.linalg.svd(site.reshape(len(site), -1), full_matrices=False)
            kept = values > NOISE
            sites[wire], form.values[wire] = right[kept].reshape(-1, *site.shape[1:]), values[kept]
            carried = left[:, kept] * values[kept]
        sites[0] = sites[0] @ carried
        return form

    @property
    def radices(self) -> tuple[int, ...]:
        return tuple([site.shape[1] for site in self.sites])

    @property
    def is_operator(self) -> bool:
        return self.sites[0].shape[2] > 1

    @property
    def truncation(self) -> float:
        return -math.expm1(-self.losses.sum()) + 0.0

    @property
    def loss(self) -> float:
        """What a cost, as -ln of a fidelity, must add for the truncation."""
        return float(
            self._amplitudes @ self._amplitudes if self._is_estimate else self.losses.sum()
        )

    def as_estimate(self) -> Self:
        """Itself, as a stand-in for its circuit. The cuts at a bond may then add in amplitude."""
        self._is_estimate = True
        return self

    def coarser(self, cutoff: float) -> Self:
        """Itself without its smaller Schmidt values, and with no account of that loss."""
        kept = [max(np.count_nonzero(values > cutoff), 1) for values in self.values]
        ends = zip(self.sites, kept, [*kept[1:], 1], strict=True)
        values = [values[:count] for values, count in zip(self.values, kept, strict=True)]
        form = type(self)([site[:left, ..., :right] for site, left, right in ends], values)
        form.normalize()
        return form

    def normalize(self) -> None:
        """Truncation leaves the form canonical only up to the weight that it drops."""
        gram = np.ones((1, 1))
        for wire, site in reversed([*enumerate(self.sites)]):
            gram = (site @ gram).reshape(len(site), -1) @ site.reshape(len(site), -1).conj().T
            norm = (self.values[wire] ** 2 @ gram.diagonal()).real or 1.0
            self.sites[wire], gram = site / math.sqrt(norm), gram / norm

    def joined(self, first: int, count: int) -> Array:
        """The product of some sites, as (left, output, input, output, input..., right)."""
        product, shape = self.sites[first], self.sites[first].shape
        for site in self.sites[first + 1 : first + count]:
            shape = (*shape[:-1], *site.shape[1:])
            require_memory(96 * math.prod(shape), "this gate, applied to a matrix product,")
            product = product.reshape(-1, len(site)) @ site.reshape(len(site), -1)
        return product.reshape(shape)

    def apply(self, first: int, count: int, matrix: Array, truncation: Truncation) -> None:
        """A unitary on `count` neighbouring wires."""
        joined = self.joined(first, count)
        if joined.shape[2] == 1 or count == 1:
            moved = (matrix @ joined.reshape(len(joined), len(matrix), -1)).reshape(joined.shape)
        else:
            order = [*range(1, 2 * count, 2), *range(0, 2 * count + 1, 2), 2 * count + 1]
            front = joined.transpose(order)
            product = (matrix @ front.reshape(len(matrix), -1)).reshape(front.shape)
            moved = product.transpose([*map(order.index, range(len(order)))])
        self._split(first, moved, truncation)

    def swap(self, first: int, truncation: Truncation) -> None:
        """Exchange the places of two neighbouring sites."""
        self._split(first, self.joined(first, 2).transpose(0, 3, 4, 1, 2, 5), truncation)

    def _split(self, first: int, joined: Array, truncation: Truncation) -> None:
        for wire in reversed(range(first + 1, first + joined.ndim // 2 - 1)):
            shape, columns = joined.shape, math.prod(joined.shape[-3:])
            matrix = joined.reshape(-1, columns)
            weighted = (self.values[first][:, None] * matrix.reshape(shape[0], -1)).reshape(
                -1, columns
            )
            weights, vectors = _schmidt(weighted, truncation.cutoff)
            kept = int(np.count_nonzero(weights > truncation.cutoff**2)) or 1
            if truncation.max_bond is None and kept * shape[-2] * shape[-3] > MAX_SIDE:
                raise _too_entangled(wire, kept, shape[-2] * shape[-3], truncation.cutoff)
            kept = min(kept, truncation.max_bond or _UNBOUNDED)
            listed, vectors = weights.tolist(), vectors[:kept].copy()
            weight = sum(listed[:kept])
            self.losses[wire] += (loss := math.log1p(max(sum(listed[kept:]), 0) / weight))
            self._amplitudes[wire] += math.sqrt(loss)
            self.sites[wire] = vectors.reshape(kept, *shape[-3:])
            self.values[wire] = np.sqrt(weights[:kept] / weight)
            joined = (matrix @ (vectors.conj().T / math.sqrt(weight))).reshape(*shape[:-3], kept)
        self.sites[first] = joined

    def to_array(self) -> Array:
        """The matrix (outputs, inputs), of norm 1."""
        count = len(self.sites)
        size = math.prod([math.prod(site.shape[1:3]) for site in self.sites])
        require_memory(48 * size, "this matrix product, as one array,")
        halves = []
        for sites in self.sites[: count // 2], self.sites[count // 2 :]:
            half = np.eye(len(sites[0]) if sites else 1)[:, None, None, :]
            for site in sites:
                half = np.tensordot(half, site, 1).swapaxes(2, 3)
                half = half.reshape(len(half), half.shape[1] * half.shape[2], -1, half.shape[-1])
            halves.append(half)
        whole = np.tensordot(halves[0][0], halves[1][..., 0], 1).swapaxes(1, 2)
        return whole.reshape(math.prod(self.radices), -1)


def _schmidt(matrix: Array, cutoff: float) -> tuple[Array, Array]:
    """The squares of the singular values, largest first, and the right vectors as rows."""
    from scipy.linalg import lapack

    if cutoff >= _COARSE and 2 * len(matrix) > matrix.shape[1]:  # it takes half of the time
        weights, vectors, failed = lapack.zheevd((matrix.conj().T @ matrix).T, overwrite_a=True)
        if not failed:
            return weights[::-1], vectors.T[::-1]
    _, values, vectors, failed = lapack.zgesdd(matrix, full_matrices=False)
    if failed:  # divide and conquer does, now and then
        _, values, vectors, _ = lapack.zgesvd(matrix, full_matrices=False)
    return values**2, vectors


def _too_entangled(wire: int, bond: int, levels: int, cutoff: float) -> ResourceError:
    return ResourceError(
        f"the bond between wires {wire - 1} and {wire} grows to {bond:,} at a cutoff of "
        f"{cutoff:.1e}, and the limit is {MAX_SIDE // levels:,}; use a shorter circuit, or give "
        "from_circuit of MPS or MPO a max_bond or a larger cutoff, and check its truncation"
    )
