"""Instructions for a general network: FRPR, Matmul, Kron, Hadamard and Trace along a path."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tnvm.bytecode.ops import FRPR, Fill, Hadamard, Kron, Matmul, Read, Trace, intern
from tnvm.bytecode.program import Ref
from tnvm.compiler.builder import Builder
from tnvm.compiler.chains import product
from tnvm.compiler.fusion import fuse
from tnvm.compiler.graph import Chain, Contraction, Entries, Leaf
from tnvm.compiler.paths import plan_path
from tnvm.expr.tensor import Constant
from tnvm.support.host import require_memory

_LEAST_REAL = 1 << 11  # multiply-adds; a smaller product does not repay a call to BLAS


class _Term(NamedTuple):
    ref: Ref
    labels: tuple[int, ...]


def contract(builder: Builder, network: Contraction, strategy: str) -> Ref:
    emitter = _ContractionEmitter(builder, network)
    distinct = dict.fromkeys(o for o in network.operands if isinstance(o, Entries))
    read = {entries: builder.compute(intern(Read, *entries)) for entries in distinct}
    terms = [
        emitter.simplified(_Term(_operand(builder, operand, read), labels))
        for operand, labels in zip(network.operands, network.labels, strict=True)
    ]
    path = plan_path([term.labels for term in terms], network.output, emitter.extents, strategy)
    for first, second in path:
        terms.append(emitter.pair(terms[first], terms[second]))
    return emitter.arranged(terms[-1], network.output)


def _operand(builder: Builder, operand: Leaf | Entries | Chain, read: dict[Entries, Ref]) -> Ref:
    if isinstance(operand, Entries):
        return read[operand]
    if isinstance(operand, Leaf):
        return builder.tensor(*operand)
    steps = fuse(operand.factors, operand.radices, operand.dim**2)
    return product(builder, steps, operand.radices, range(len(operand.radices)))


def _is_real(operand: Leaf | Entries | Chain) -> bool:
    if isinstance(operand, Leaf) and isinstance(operand.tensor, Constant):
        return not operand.tensor.array.imag.any()
    return isinstance(operand, Entries) and not operand.is_complex


class _ContractionEmitter:
    def __init__(self, builder: Builder, network: Contraction) -> None:
        self.builder, self.output, self.extents = builder, network.output, list(network.extents)
        # Then the value is real, and only the real part of a cotangent counts.
        self.is_real = Entries in map(type, network.operands) and all(
            map(_is_real, network.operands)
        )
        # How many terms still hold each label. The output counts as one.
        self.uses = Counter(k for labels in (*network.labels, network.output) for k in set(labels))

    def shape(self, labels: Sequence[int]) -> tuple[int, ...]:
        return tuple([self.extents[label] for label in labels])

    def size(self, labels: Sequence[int]) -> int:
        size = math.prod(self.shape(labels))
        if size >> 48:  # stop here, before planning the rest takes hours
            require_memory(16 * size, "a tensor of this network")
        return size

    def arranged(self, term: _Term, labels: Sequence[int]) -> Ref:
        if term.labels == tuple(labels):
            return term.ref
        order = tuple(map(term.labels.index, labels))
        return self.builder.compute(intern(FRPR, self.shape(term.labels), order, False), term.ref)

    def simplified(self, term: _Term) -> _Term:
        """Take a term's own traces, diagonals and sums, so that each label is shared and single."""
        counts = Counter(term.labels)
        if traced := [label for label, n in counts.items() if n == 2 and self.uses[label] == 1]:
            pairs = tuple(
                tuple(axis for axis, other in enumerate(term.labels) if other == label)
                for label in traced
            )
            ref = self.builder.compute(intern(Trace, self.shape(term.labels), pairs), term.ref)
            term = _Term(ref, tuple(label for label in term.labels if label not in traced))
        # A diagonal is a product with the identity, and a sum is a product with ones.
        labels, helpers = list(term.labels), []
        for axis, label in enumerate(term.labels):
            extent = self.extents[label]
            if label in labels[:axis]:
                labels[axis] = len(self.extents)
                self.extents.append(extent)
                self.uses[labels[axis]] += 1
                identity = self.builder.compute(intern(Fill, extent, extent, True))
                helpers.append(_Term(identity, (label, labels[axis])))
            elif counts[label] == 1 == self.uses[label]:
                helpers.append(_Term(self.builder.tensor(Constant([1] * extent)), (label,)))
        self.uses.update(label for helper in helpers for label in helper.labels)
        term = _Term(term.ref, tuple(labels))
        for helper in helpers:
            term = self.pair(helper, term)
        return term

    def pair(self, left: _Term, right: _Term) -> _Term:
        if self.size(left.labels) > self.size(right.labels):
            left, right = right, left  # kernels vectorise along the right operand
        shared = [label for label in right.labels if label in left.labels]
        self.uses.subtract(shared)
        batch = [label for label in shared if self.uses[label] > 1]
        summed = [label for label in shared if self.uses[label] == 1]
        lefts = [label for label in left.labels if label not in shared]
        rights = [label for label in right.labels if label not in shared]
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
            return _Term(ref, (*rights, *batch))
        a, b, c, d = self._kron_order(lefts, rights)
        op = intern(Kron, (self.size(a), self.size(c)), (self.size(b), self.size(d)))
        return self._batched(op, batch, left, a + c, right, b + d, a + b + c + d)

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
        left: _Term,
        left_order: list[int],
        right: _Term,
        right_order: list[int],
        result_order: list[int],
    ) -> _Term:
        inputs = self.arranged(left, batch + left_order), self.arranged(right, batch + right_order)
        ref = self.builder.compute(op, *inputs, batch=(self.size(batch), *op.sizes[1:]))
        return _Term(ref, (*batch, *result_order))
