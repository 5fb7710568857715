"""Forward mode, from bytecode to bytecode. Run on its own output, it gives second derivatives.

Every opcode with inputs is linear in each input, so its derivative is the same op, batched over
that input's tangents. A buffer has tangents only for the parameters it depends on.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tnvm.bytecode.ops import Apply, Fill, Kron, Read, Write, intern
from tnvm.bytecode.program import Instruction, Ref
from tnvm.compiler.builder import Builder
from tnvm.expr.tensor import Constant

PARTS = Constant([1, 1j])  # the derivatives of a complex entry


class Stack(NamedTuple):
    """A buffer's tangents: one row as large as that buffer for each parameter, as they appear."""

    buffer: int
    rows: dict[int, int]


def forward_mode(builder: Builder, code: Sequence[Instruction]) -> dict[int, Stack]:
    """Emit `code` with its derivatives. Returns the stack of each buffer that has one."""
    stacks: dict[int, Stack] = {}
    for instruction in code:
        op = instruction.op
        if builder.is_source(op):
            rows = dict(zip(op.parameters, itertools.count()))
            stacks[instruction.operands[0][0]] = Stack(partials(builder, op)[0], rows)
        else:
            _differentiate(builder, instruction, stacks)
        builder.code.append(instruction)  # last, since in place it overwrites an input
    return stacks


def partials(builder: Builder, op: Write | Read) -> Ref:
    """The stack of an op's derivatives by each of its `parameters`."""
    if isinstance(op, Write):
        return builder.tensor(op.tensor, op.arguments, op.order + 1)
    identity = builder.compute(intern(Fill, op.size, op.size, True))
    if not op.is_complex:
        return identity
    return builder.compute(intern(Kron, (op.size,) * 2, (2, 1)), identity, builder.tensor(PARTS))


def _runs(targets: Sequence[int], boundary: int) -> Iterator[tuple[int, int, int]]:
    """(position, first target, length) of each run of consecutive targets, cut at `boundary`."""
    start = 0
    for end in range(1, len(targets) + 1):
        if end == len(targets) or targets[end] != targets[end - 1] + 1 or targets[end] == boundary:
            yield start, targets[start], end - start
            start = end


def _differentiate(builder: Builder, instruction: Instruction, stacks: dict[int, Stack]) -> None:
    op, operands, loops, _ = instruction
    (out, out_offset), sizes = operands[0], builder.sizes
    size = sizes[out]
    for k in range(len(operands) - 1, 0, -1):
        source, source_offset = operands[k]
        if source not in stacks:
            continue
        if out not in stacks:
            stacks[out] = Stack(builder.buffer(0)[0], {})
        tangents, rows = stacks[out]
        known, refs, steps = len(rows), list(operands), [size, 0, 0][: len(operands)]
        steps[k] = sizes[source]
        if source == out:
            refs[0] = refs[k] = tangents, out_offset
            builder.code.append(Instruction(op, tuple(refs), ((known, *steps), *loops)))
            continue
        targets = [rows.setdefault(parameter, len(rows)) for parameter in stacks[source].rows]
        sizes[tangents] = len(rows) * size
        is_whole = _defines_whole_output(instruction, size)
        if len(rows) > known and not is_whole:
            builder.emit(intern(Fill, len(rows) - known, size, False), (tangents, known * size))
        are_new = len(rows) == known + len(targets)
        for position, row, count in (
            [(0, known, len(targets))] if are_new else _runs(targets, known)
        ):
            refs[0] = tangents, row * size + out_offset
            refs[k] = stacks[source].buffer, position * steps[k] + source_offset
            batched = ((count, *steps), *loops) if count > 1 else loops
            builder.code.append(Instruction(op, tuple(refs), batched, row < known or not is_whole))


def _defines_whole_output(instruction: Instruction, size: int) -> bool:
    op, _, loops, accumulate = instruction
    if accumulate or (isinstance(op, Apply) and op.site.levels is not None):
        return False
    return op.sizes[0] * (math.prod([loop[0] for loop in loops]) if loops else 1) == size
