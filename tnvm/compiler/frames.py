"""A chain's derivatives from its prefix products, with one matrix product for each parameter.

Forward mode takes every derivative through all later gates, which is quadratic in depth. But with
V the product before a gate g, dU = U V^H (g^H dg) V, and one sweep gives every V.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tnvm.bytecode.ops import FRPR, Apply, Fill, Op, Partial, Write, intern
from tnvm.bytecode.program import Ref
from tnvm.bytecode.sites import Site
from tnvm.compiler.builder import Builder
from tnvm.compiler.chains import apply_op, step_matrix
from tnvm.compiler.forward import partials
from tnvm.compiler.fusion import Block, cost_per_element, fuse, is_constant
from tnvm.compiler.graph import Chain, Factor
from tnvm.expr.cache import JET

_ALWAYS = 16  # the dimension up to which the fewer instructions decide


class Placed(NamedTuple):
    """A step's op and matrix. If it has a `write`, the derivatives follow the matrix."""

    apply: Apply
    matrix: Ref
    write: Write | None


def frames_pay(chain: Chain) -> bool:
    """Whether a product costs less than taking a derivative through half of the fused chain."""
    return chain.dim <= _ALWAYS or 1.5 * chain.dim <= sum(
        cost_per_element(f, chain.radices) for f in chain.factors
    )


def emit_gradient(builder: Builder, chain: Chain) -> None:
    """Fill the ports "value" and "gradient"."""
    dim, size = chain.dim, chain.dim**2
    value = builder.expose("value", builder.filled(dim, dim, identity=True), (dim, dim))
    placed = emit_product(builder, chain, value)
    frames = builder.copy(value, size, builder.buffer(3 * size))  # U, V and V U^H
    builder.emit(intern(Fill, dim, dim, True), (frames[0], size))
    builder.emit(intern(FRPR, (dim, dim), (1, 0), True), (frames[0], 2 * size), value)
    used = [p for _, _, write in placed if write for p in write.parameters]
    rows = np.full(builder.num_params, -1)
    rows[used] = np.multiply(used, size)
    stack = builder.expose("gradient", builder.buffer(builder.num_params * size), (dim, dim), rows)
    emit_sweep(
        builder,
        chain,
        placed,
        stack,
        frames,
        lambda site, parameters: intern(Partial, site, parameters),
    )


def emit_product(builder: Builder, chain: Chain, running: Ref) -> list[Placed]:
    """Apply a chain to a square matrix. Only constant gates are fused."""
    shape, placed = (*chain.radices, chain.dim), []
    for step in fuse(chain.factors, chain.radices, chain.dim**2, constants_only=True):
        if isinstance(step, Block) or is_constant(step):
            matrix, write = step_matrix(builder, step, chain.radices), None
        else:
            matrix, write = write_jet(builder, step)
        apply = apply_op(step, shape)
        builder.emit(apply, running, matrix, running)
        placed.append(Placed(apply, matrix, write))
    return placed


def write_jet(builder: Builder, factor: Factor) -> tuple[Ref, Write]:
    """Write a gate's matrix, and after it the derivatives by each of its parameters."""
    write = intern(Write, factor.tensor, factor.arguments, 0)
    jet = builder.buffer((1 + len(write.parameters)) * write.sizes[0])
    if write.arguments == write.parameters:
        builder.emit(intern(Write, factor.tensor, factor.arguments, JET), jet)
    else:
        builder.emit(write, jet)
        partials(builder, write, (jet[0], write.sizes[0]))
    return jet, write


def emit_sweep(
    builder: Builder,
    chain: Chain,
    placed: Sequence[Placed],
    out: Ref,
    frames: Ref,
    op_for: Callable[[Site, tuple[int, ...]], Op | None],
) -> None:
    """Take `frames` through the steps, and before each gate add its op's result to `out`.

    `frames` is V alone, or else U, which stays as it is, and two matrices that move.
    """
    size = chain.dim**2
    is_single = builder.sizes[frames[0]] == size
    moving, loops = (frames, ()) if is_single else ((frames[0], size), ((2, size, 0, size),))
    uses = [p for _, _, write in placed if write for p in write.parameters]
    is_shared = len(set(uses)) < len(uses)
    if is_shared:
        builder.emit(intern(Fill, 1, builder.sizes[out[0]], False), out)
    needed = len(builder.code)
    for apply, matrix, write in placed:
        if write and (op := op_for(apply.site, write.parameters)):
            builder.emit(op, out, matrix, frames, accumulate=is_shared)
            needed = len(builder.code)
        builder.emit(apply, moving, matrix, moving, loops=loops)
    del builder.code[needed:]
