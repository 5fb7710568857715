"""The code of a sweep: visit the gates from last to first, each with its environment."""

from collections.abc import Sequence

from tnvm.bytecode.ops import Environment, Visit, intern
from tnvm.bytecode.program import Ref
from tnvm.compiler.builder import Builder
from tnvm.compiler.chains import Axes, apply_op, block_layout, step_matrix
from tnvm.compiler.fusion import ChainStep, FusedBlock, is_constant
from tnvm.expr.cache import JET


def emit_sweep(
    builder: Builder,
    steps: Sequence[ChainStep],
    radices: tuple[int, ...],
    ket: Ref,
    bra: Ref,
    shape: tuple[int, ...],
    axes: Axes = None,
) -> None:
    """Take the value, `ket`, and the target, `bra`, back through `steps`."""
    for step in reversed(steps):
        op, matrix = apply_op(step, shape, axes), step_matrix(builder, step, radices)
        undo = builder.adjoint(matrix, op.site.dim, op.site.dim)
        builder.emit(op.for_adjoint, ket, undo, ket)
        if not is_constant(step):
            environment = builder.compute(intern(Environment, op.site), bra, ket)
            if isinstance(step, FusedBlock):
                layout = block_layout(radices, step.wires)
                emit_sweep(builder, step.steps, radices, matrix, environment, *layout)
                matrix = step_matrix(builder, step, radices)
            else:
                visit = intern(
                    Visit, step.tensor, builder.mapped(step.arguments), JET, op.site.span
                )
                matrix = builder.compute(visit, environment)
            undo = builder.adjoint(matrix, op.site.dim, op.site.dim)
        builder.emit(op.for_adjoint, bra, undo, bra)
