"""Instructions for a planned chain: each step is applied, in place, to one running tensor."""

import math
from collections.abc import Mapping, Sequence

from tnvm.bytecode.ops import Apply, intern
from tnvm.bytecode.program import Ref
from tnvm.bytecode.sites import Site
from tnvm.compiler.builder import Builder
from tnvm.compiler.fusion import ChainStep, FusedBlock, is_constant, sources_of

Axes = Mapping[int, int] | None  # the axis of each wire; None where they are the same


def apply_op(step: ChainStep, shape: tuple[int, ...], axes: Axes = None) -> Apply:
    """The op that applies a step's matrix to a tensor of `shape`."""
    on = step.wires if axes is None else tuple([axes[wire] for wire in step.wires])
    if isinstance(step, FusedBlock):
        return intern(Apply, intern(Site, shape, on, None), None)
    return intern(Apply, intern(Site, shape, on, step.levels), sources_of(step.tensor))


def step_matrix(builder: Builder, step: ChainStep, radices: tuple[int, ...]) -> Ref:
    if not isinstance(step, FusedBlock):
        return builder.tensor(step.tensor, step.arguments)
    return product(builder, step.steps, radices, step.wires)


def apply_steps(
    builder: Builder,
    steps: Sequence[ChainStep],
    radices: tuple[int, ...],
    tensor: Ref,
    shape: tuple[int, ...],
    axes: Axes = None,
) -> Ref:
    """Emit the steps and return the result's buffer: `tensor` itself, unless the builder tapes."""
    for step in steps:
        op, matrix, out = apply_op(step, shape, axes), step_matrix(builder, step, radices), tensor
        if builder.is_taping and not is_constant(step):
            size = op.site.size
            out = builder.copy(tensor, size) if op.site.levels else builder.buffer(size)
        builder.emit(op, out, matrix, tensor)
        tensor = out
    return tensor


def block_layout(radices: tuple[int, ...], wires: Sequence[int]) -> tuple[tuple[int, ...], Axes]:
    """The shape of a matrix on `wires`, with its row index split by wire, and each wire's axis."""
    extents = tuple([radices[wire] for wire in wires])
    return (*extents, math.prod(extents)), {wire: axis for axis, wire in enumerate(wires)}


def product(
    builder: Builder, steps: Sequence[ChainStep], radices: tuple[int, ...], wires: Sequence[int]
) -> Ref:
    """The matrix of `steps` on `wires`. Equal constant products share one buffer."""
    shape, axes = block_layout(radices, wires)

    def multiply() -> Ref:
        identity = builder.filled(shape[-1], shape[-1], identity=True)
        return apply_steps(builder, steps, radices, identity, shape, axes)

    if not all(map(is_constant, steps)):
        return multiply()
    matrices = [step_matrix(builder, step, radices) for step in steps]
    key = (shape, *matrices, *[apply_op(step, shape, axes) for step in steps])
    if key not in builder.constants:
        with builder.in_constant_section():
            builder.remember(key, multiply())
    return builder.constants[key]
