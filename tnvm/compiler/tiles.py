"""The programs that run on tiles of a state. Section "k" is stage k, on the port "state"."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tnvm.bytecode.ops import Write
from tnvm.bytecode.program import CONSTANT, Program, Ref
from tnvm.bytecode.sums import PauliMean
from tnvm.compiler.builder import Builder
from tnvm.compiler.diagonals import apply_stage
from tnvm.compiler.fusion import ChainStep, FusedBlock
from tnvm.compiler.graph import Factor
from tnvm.compiler.layout import lay_out
from tnvm.compiler.observables import emit_product
from tnvm.compiler.reverse import inner_product, reverse_mode
from tnvm.compiler.staging import Stage
from tnvm.expr.tensor import Symbolic

Radices = tuple[int, ...]
MAX_SAFE = 1e9


def evolution_program(
    stages: Sequence[Stage], radices: Radices, num_params: int, dtype: np.dtype[Any]
) -> Program:
    """Apply the stages. Section "check" leaves "sums" finite only if every gate is defined at x."""
    builder = Builder(num_params)
    state = _tile_port(builder, "state", stages, radices)
    builder.begin("check")
    sums = builder.expose("sums", builder.filled(1, 1), (1,))
    for factor in _factors([step for stage in stages for step in stage.items]):
        if isinstance(factor.tensor, Symbolic):
            matrix = builder.tensor(factor.tensor, factor.arguments)
            norm = inner_product(factor.tensor.entries.size)
            builder.emit(norm, sums, matrix, matrix, accumulate=True)
    for number, stage in enumerate(stages):
        builder.begin(str(number))
        apply_stage(builder, stage, radices, state)
    return lay_out(builder, dtype)


def may_be_undefined(program: Program) -> bool:
    """Whether "check" could fail even where no parameter is above `MAX_SAFE`."""
    writes = [
        i.op
        for name in (CONSTANT, "check")
        for i in program.sections[name]
        if isinstance(i.op, Write)
    ]
    is_wild = not np.abs(program.constants).max(initial=0) <= MAX_SAFE
    return is_wild or not all(
        tensor.is_trigonometric() for tensor in {write.tensor for write in writes}
    )


def adjoint_program(
    stages: Sequence[Stage], radices: Radices, num_params: int, dtype: np.dtype[Any]
) -> Program:
    """Take "state" and its cotangent "other" back through a stage; add the gradient to "sums"."""
    builder = Builder(num_params)
    state, other = (_tile_port(builder, name, stages, radices) for name in ("state", "other"))
    sums = builder.port("sums", (num_params + 1,))
    for number, stage in enumerate(stages):
        forward = builder.begin(str(number))
        apply_stage(builder, stage, radices, state)
        # The tile arrives with the stage applied, so only the matrices are made again.
        builder.begin(str(number)).extend(i for i in forward if i.operands[0] != state)
        reverse_mode(builder, forward, state, other, sums, rewind=state)
    return lay_out(builder, dtype)


def replay_program(
    stages: Sequence[Stage], radices: Radices, num_params: int, dtype: np.dtype[Any]
) -> Program:
    """Reverse mode for stages that cannot be undone: each is run again from its input, "state"."""
    builder = Builder(num_params)
    builder.is_taping = True
    state, other = (_tile_port(builder, name, stages, radices) for name in ("state", "other"))
    sums = builder.port("sums", (num_params + 1,))
    for number, stage in enumerate(stages):
        code = builder.begin(str(number))
        result = apply_stage(builder, stage, radices, state)
        forward, last = code.copy(), len(code)
        reverse_mode(builder, forward, result, other, sums, rewind=state)
        code[:last] = [i for i in forward if i.operands[0] != result]  # no one reads the result
    return lay_out(builder, dtype)


def observable_program(stages: Sequence[Stage], radices: Radices, dtype: np.dtype[Any]) -> Program:
    """Put a stage's terms times "state" in "other", and add their expectation to "sums".

    A `PauliMean` comes alone, and makes no product.
    """
    builder = Builder(0)
    state, sums = _tile_port(builder, "state", stages, radices), builder.port("sums", (1,))
    products = [stage for stage in stages if not isinstance(stage.items[0], PauliMean)]
    other = _tile_port(builder, "other", products, radices)
    for number, stage in enumerate(stages):
        builder.begin(str(number))
        shape, axes = stage.layout(radices)
        if isinstance(stage.items[0], PauliMean):
            builder.emit(stage.items[0], sums, state, accumulate=True)
        else:
            emit_product(builder, stage.items, radices, (other, state), shape, axes)
            builder.emit(inner_product(math.prod(shape)), sums, other, state, accumulate=True)
    return lay_out(builder, dtype)


def _tile_port(builder: Builder, name: str, stages: Sequence[Stage], radices: Radices) -> Ref:
    size = max((math.prod(stage.layout(radices)[0]) for stage in stages), default=1)
    return builder.port(name, (size,))


def _factors(steps: Sequence[ChainStep]) -> Iterator[Factor]:
    for step in steps:
        yield from _factors(step.steps) if isinstance(step, FusedBlock) else (step,)
