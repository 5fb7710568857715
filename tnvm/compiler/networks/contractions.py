"""Instructions for a general network: FRPR, Matmul, Apply, Kron, Hadamard and Trace."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tnvm.bytecode.ops import FRPR, Apply, Fill, Hadamard, Kron, Matmul, Read, Trace, intern
from tnvm.bytecode.program import Ref
from tnvm.bytecode.sites import Site
from tnvm.compiler.builder import Builder
from tnvm.compiler.chains import product
from tnvm.compiler.fusion import fuse
from tnvm.compiler.graph import Conjugate, Contraction, Entries, Leaf, Operand
from tnvm.compiler.networks.paths import plan_path
from tnvm.expr.tensor import Constant
from tnvm.support.host import require_memory

_LEAST_REAL = 1 << 11  # multiply-adds; a smaller product does not repay a call to BLAS
_LARGEST_APPLIED, _VECTOR = 16, 4  # the side of a matrix; entries


class Term(NamedTuple):
    ref: Ref
    labels: tuple[int, ...]


def contract(builder: Builder, network: Contraction, strategy: str) -> Ref:
    builder.num_varying = builder.num_params - network.num_selectors
    # Then the value is real, and only the real part of a cotangent counts.
    is_real = Entries in map(type, network.operands) and all(map(_is_real, network.operands))
    contractor = Contractor(builder, network.labels, network.output, network.extents, is_real)

    @functools.cache
    def tensor(operand: Operand) -> Ref:
        if isinstance(operand, Entries):
            return builder.compute(intern(Read, *operand))
        if isinstance(operand, Leaf):
            return builder.tensor(*operand)
        if isinstance(operand, Conjugate):
            conjugate = intern(FRPR, (operand.chain.dim**2,), (0,), True)
            return builder.compute(conjugate, tensor(operand.chain))
        steps = fuse(operand.factors, operand.radices, operand.dim**2)
        return product(builder, steps, operand.radices, range(len(operand.radices)))

    count, products = len(network.operands), list[Term]()

    def term(number: int) -> Term:
        """An operand is made only when it is needed, so that few are live at once."""
        if number >= count:
            return products[number - count]
        return contractor.simplified(Term(tensor(network.operands[number]), network.labels[number]))

    for first, second in plan_path(network, strategy):
        products.append(contractor.pair(term(first), term(second)))
    return contractor.arranged(term(2 * count - 2), network.output)


def _is_real(operand: Operand) -> bool:
    if isinstance(operand, Leaf) and isinstance(operand.tensor, Constant):
        return not operand.tensor.array.imag.any()
    return isinstance(operand, Entries) and not operand.is_complex


class Contractor:
    """Emits the products of terms with these `labels`, in any order."""

    def __init__(
        self,
        builder: Builder,
        labels: Sequence[Sequence[int]],
        output: Sequence[int],
        extents: Sequence[int],
        is_real: bool = False,
    ) -> None:
        self.builder, self.output, self.extents = builder, output, list(extents)
        self.is_real = is_real
        # How many terms still hold each label. The output counts as one.
        self.uses = Counter(k for term in (*labels, output) for k in set(term))

    def shape(self, labels: Sequence[int]) -> tuple[int, ...]:
        return tuple([self.extents[label] for label in labels])

    def size(self, labels: Sequence[int]) -> int:
        size = math.prod(self.shape(labels))
        if size >> 48:  # stop here, before planning the rest takes hours
            require_memory(16 * size, "a tensor of this network")
        return size

    def arranged(self, term: Term, labels: Sequence[int]) -> Ref:
        if term.labels == tuple(labels):
            return term.ref
        order = tuple(map(term.labels.index, labels))
        return self.builder.compute(intern(FRPR, self.shape(term.labels), order, False), term.ref)

    def simplified(self, term: Term) -> Term:
        """Take a term's own traces, diagonals and sums, so that each label is shared and single."""
        counts = Counter(term.labels)
        if traced := [label for label, n in counts.items() if n == 2 and self.uses[label] == 1]:
            pairs = tuple(
                tuple(axis for axis, other in enumerate(term.labels) if other == label)
                for label in traced
            )
            ref = self.builder.compute(intern(Trace, self.shape(term.labels), pairs), term.ref)
            term = Term(ref, tuple(label for label in term.labels if label not in traced))
        # A diagonal is a product with the identity, and a sum is a product with ones.
        labels, helpers = list(term.labels), []
        for axis, label in enumerate(term.labels):
            extent = self.extents[label]
            if label in labels[:axis]:
                labels[axis] = len(self.extents)
                self.extents.append(extent)
                self.uses[labels[axis]] += 1
                identity = self.builder.compute(intern(Fill, extent, extent, True))
                helpers.append(Term(identity, (label, labels[axis])))
            elif counts[label] == 1 == self.uses[label]:
                helpers.append(Term(self.builder.tensor(Constant([1] * extent)), (label,)))
        self.uses.update(label for helper in helpers for label in helper.labels)
        term = Term(term.ref, tuple(labels))
        for helper in helpers:
            term = self.pair(helper, term)
        return term

    def pair(self, left: Term, right: Term) -> Term:
        if self.size(left.labels) > self.size(right.labels):
            left, right = right, left  # kernels vectorise along the right operand
        shared = [label for label in right.labels if label in left.labels]
        self.uses.subtract(shared)
        batch = [label for label in shared if self.uses[label] > 1]
        summed = [label for label in shared if self.uses[label] == 1]
        lefts = [label for label in left.labels if label not in shared]
        rights = [label for label in right.labels if label not in shared]
        if summed and right.labels != (*batch, *summed, *rights):  # try not to permute it
            if not batch and self._can_apply(lefts, summed, right):
                return self._applied(left, lefts, summed, right)
            if right.labels == (*batch, *rights, *summed) and self.size(lefts) >= _VECTOR:
                left, lefts, right, rights = right, rights, left, lefts
        if summed:
            sides = self.size(lefts), self.size(summed), self.size(rights)
            is_large = math.prod(sides) >= _LEAST_REAL and not max(sides) >> 31
            op = intern(Matmul, *sides, self.is_real and is_large)
            return self._batched(
                op, batch, left, lefts + summed, right, summed + rights, lefts + rights
            )
        if not lefts and self.size(batch) >= self.size(rights):
            op = intern(Hadamard, self.size(batch))
            inputs = self.arranged(left, batch), self.arranged(right, rights + batch)
            ref = self.builder.compute(op, *inputs, batch=(self.size(rights), 0, op.size))
            return Term(ref, (*rights, *batch))
        a, b, c, d = self._kron_order(lefts, rights)
        op = intern(Kron, (self.size(a), self.size(c)), (self.size(b), self.size(d)))
        return self._batched(op, batch, left, a + c, right, b + d, a + b + c + d)

    def _can_apply(self, lefts: list[int], summed: list[int], tensor: Term) -> bool:
        is_square = self.shape(lefts) == self.shape(summed) and not self.is_real
        run = tensor.labels[tensor.labels.index(summed[-1]) + 1 :]
        return is_square and self.size(summed) <= _LARGEST_APPLIED and self.size(run) >= _VECTOR

    def _applied(self, matrix: Term, lefts: list[int], summed: list[int], tensor: Term) -> Term:
        """A small square matrix on some axes of a tensor, which keep their places."""
        axes, renamed = (
            tuple(map(tensor.labels.index, summed)),
            dict(zip(summed, lefts, strict=True)),
        )
        op = intern(Apply, intern(Site, self.shape(tensor.labels), axes, None), None)
        ref = self.builder.compute(op, self.arranged(matrix, lefts + summed), tensor.ref)
        return Term(ref, tuple([renamed.get(label, label) for label in tensor.labels]))

    def _kron_order(self, lefts: list[int], rights: list[int]) -> list[list[int]]:
        """Left rows, right rows, left columns, right columns: the output's order, if it fits."""
        wanted = [label for label in self.output if label in lefts or label in rights]
        runs = [list(run) for _, run in itertools.groupby(wanted, lefts.__contains__)]
        if wanted and wanted[0] in rights:
            runs.insert(0, [])
        if len(wanted) == len(lefts + rights) and len(runs) in (3, 4):
            return [*runs, []][:4]
        return [[], [], lefts, rights]

    def _batched(
        self,
        op: Matmul | Kron,
        batch: list[int],
        left: Term,
        left_order: list[int],
        right: Term,
        right_order: list[int],
        result_order: list[int],
    ) -> Term:
        inputs = self.arranged(left, batch + left_order), self.arranged(right, batch + right_order)
        ref = self.builder.compute(op, *inputs, batch=(self.size(batch), *op.sizes[1:]))
        return Term(ref, (*batch, *result_order))
