"""One program for the means of observables in several small states or density matrices.

Section "value" fills the port "means". Section "reverse" then turns "weights", one for each mean,
into the "gradient" of the weighted sum.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tnvm.bytecode.ops import Hadamard, Matmul, intern
from tnvm.bytecode.program import Program, Ref
from tnvm.bytecode.sums import Sparse
from tnvm.compiler.builder import Builder
from tnvm.compiler.chains import apply_steps
from tnvm.compiler.fusion import fuse
from tnvm.compiler.graph import Chain
from tnvm.compiler.layout import lay_out
from tnvm.compiler.observables import Hermitian, emit_product
from tnvm.compiler.reverse import REVERSE_PASSES, inner_product, reverse_mode
from tnvm.expr.tensor import Constant


class Reading(NamedTuple):
    """A chain from |0...0>, and the means that it adds to.

    For a state, each observable is given by its number. For a density matrix, all are one matrix
    with a row for each number.
    """

    chain: Chain
    observables: dict[int, Hermitian] | Sparse


def means_program(
    readings: Sequence[Reading],
    count: int,
    num_params: int,
    dtype: np.dtype[Any],
    has_reverse: bool,
) -> Program:
    builder = Builder(num_params)
    value = builder.begin("value")
    means, weights = (
        builder.expose("means", builder.filled(1, count), (count,)),
        builder.port("weights", (count,)),
    )
    reverse = builder.begin("reverse")
    gradient = builder.expose("gradient", builder.filled(1, num_params + 1), (num_params + 1,))
    doubled = builder.compute(
        intern(Hadamard, count), weights, builder.tensor(Constant([2] * count))
    )
    for chain, observables in readings:
        builder.code, builder.is_taping = value, has_reverse and not chain.is_unitary
        start, size = len(value), chain.dim
        steps = fuse(chain.factors, chain.radices, REVERSE_PASSES**has_reverse * size)
        zero = builder.filled(size, 1, identity=True)
        result = apply_steps(builder, steps, chain.radices, zero, chain.radices)
        forward = value[start:]
        if isinstance(observables, Sparse):
            builder.emit(observables, means, result, accumulate=True)
        else:
            products = {k: _product(builder, term, result) for k, term in observables.items()}
            for k, product in products.items():
                builder.emit(inner_product(size), (means[0], k), product, result, accumulate=True)
        if not has_reverse:
            continue
        builder.code, cotangent = reverse, builder.buffer(size)
        if isinstance(observables, Sparse):
            builder.emit(observables.adjoint(), cotangent, weights)
        else:
            for place, (k, product) in enumerate(products.items()):
                scaling = intern(Matmul, 1, 1, size)
                builder.emit(scaling, cotangent, (doubled[0], k), product, accumulate=place > 0)
        reverse_mode(builder, forward, result, cotangent, gradient)
    return lay_out(builder, dtype)


def _product(builder: Builder, observable: Hermitian, state: Ref) -> Ref:
    (products, ops), out = observable.parts(), builder.buffer(observable.size)
    emit_product(builder, [*products, *ops], observable.radices, (out, state), observable.radices)
    return out


def sparse_program(op: Sparse, dtype: np.dtype[Any]) -> Program:
    """Section "value" takes the port "entries" to "means", and "reverse" takes "weights" back."""
    builder, (count, size) = Builder(0), op.sizes
    entries, means = builder.port("entries", (size,)), builder.port("means", (count,))
    builder.begin("value")
    builder.emit(op, means, entries)
    builder.begin("reverse")
    builder.emit(op.adjoint(), entries, builder.port("weights", (count,)))
    return lay_out(builder, dtype)
