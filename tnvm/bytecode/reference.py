"""A slow, obvious interpreter: the definition that the VM is tested against.

Each buffer is an array of its own that starts as NaN, so neither a wrong arena layout nor a read
before a write can hide here.
"""

import itertools
import math

import numpy as np

from tnvm.bytecode.arguments import Point
from tnvm.bytecode.ops import Tangent, Visit
from tnvm.bytecode.program import Instruction, Program
from tnvm.support.checks import Array


def interpret(program: Program, x: Array, **inputs: Array) -> dict[str, Array]:
    """Run every section in order, with `inputs` in their ports. Returns what all ports hold.

    A sweep changes no parameter here. The environments of its visits are returned as "visits".
    """
    buffers = [np.full(size, np.nan, np.complex128) for size in program.sizes]
    loaded = program.data | {program.ports[name].buffer: array for name, array in inputs.items()}
    for buffer, array in loaded.items():
        buffers[buffer][:] = np.ravel(array)
    visits = []
    for section in program.sections.values():
        for instruction in section:
            _execute(instruction, buffers, Point(x, program.constants))
            if isinstance(instruction.op, Visit):
                buffer, start = instruction.operands[1]
                visits.append(buffers[buffer][start : start + instruction.op.sizes[1]].copy())
    results = {"visits": np.concatenate(visits)} if visits else {}
    for name, port in program.ports.items():
        size, held = math.prod(port.shape), buffers[port.buffer]
        rows = [held[at : at + size] if at >= 0 else np.zeros(size) for at in port.offsets]
        results[name] = np.array(rows, np.complex128).reshape(port.full_shape)
    return results


def _execute(instruction: Instruction, buffers: list[Array], point: Point) -> None:
    op, operands, loops, accumulate = instruction
    for indices in itertools.product(*(range(loop[0]) for loop in loops)):
        views = []
        for k, ((buffer, offset), size) in enumerate(zip(operands, op.sizes, strict=True)):
            start = offset + sum(
                index * loop[1 + k] for index, loop in zip(indices, loops, strict=True)
            )
            views.append(buffers[buffer][start : start + size])
        out, *sources = views
        result = np.zeros_like(out) if accumulate else out
        op.reference(point, result, *sources)
        if accumulate and isinstance(op, Tangent):
            out.real = (op.unpacked(out) + op.unpacked(result)).view(f"f{4 * op.overlay}")
        elif accumulate:
            out += result
