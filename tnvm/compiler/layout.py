"""Place a program's buffers in one arena, reusing the space of those that are dead."""

from collections import defaultdict
from typing import Any

import numpy as np

from tnvm.bytecode.program import Program
from tnvm.compiler.builder import Builder

_ALIGNMENT = 16  # elements: a cache line in either precision


def lay_out(builder: Builder, dtype: np.dtype[Any]) -> Program:
    """The finished program. What one section leaves for another is never reused."""
    last_use: dict[int, int] = {}
    kept = {port.buffer for port in builder.ports.values()} | builder.data.keys()
    start = 0
    for section in builder.sections.values():
        uses = {
            buffer: position
            for position, instruction in enumerate(section, start)
            for buffer, _ in instruction.operands
        }
        kept.update([buffer for buffer in uses if buffer in last_use])
        last_use.update(uses)
        start += len(section)

    sizes = [-(-size // _ALIGNMENT) * _ALIGNMENT for size in builder.sizes]
    offsets, end = [-1] * len(sizes), 0
    for buffer in sorted(kept):
        offsets[buffer], end = end, end + sizes[buffer]
        last_use[buffer] = -1
    # Sizes recur in a program, so a free list for each size wastes little and costs nothing.
    free: dict[int, list[int]] = defaultdict(list)
    instructions = (instruction for section in builder.sections.values() for instruction in section)
    for position, instruction in enumerate(instructions):
        out = instruction.operands[0][0]
        if offsets[out] < 0:
            if holes := free[sizes[out]]:
                offsets[out] = holes.pop()
            else:
                offsets[out], end = end, end + sizes[out]
        for buffer, _ in instruction.operands:
            if last_use[buffer] == position:
                free[sizes[buffer]].append(offsets[buffer])
                last_use[buffer] = -1
    for unused in set(range(len(sizes))) - last_use.keys():
        offsets[unused] = builder.sizes[unused] = 0
    return Program(
        builder.sections,
        builder.ports,
        builder.data,
        builder.num_params,
        np.array(builder.coefficients),
        builder.sizes,
        offsets,
        end,
        dtype,
    )
