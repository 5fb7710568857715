"""The verifier. Kernels check no bounds, so every program passes here before it runs."""

import math

import numpy as np

from tnvm.bytecode.ops import OPCODES, Apply, Tangent, Write
from tnvm.bytecode.program import CONSTANT, MAX_LOOPS, Instruction, Program
from tnvm.errors import BytecodeError

_KNOWN = frozenset(OPCODES)
_MAX_TURNS = 1 << 40


def verify(program: Program) -> None:
    """Raise BytecodeError unless every access of `program` stays within a buffer of its arena."""
    _verify_buffers(program)
    for name, section in program.sections.items():
        num_params = 0 if name == CONSTANT else program.num_params
        for position, instruction in enumerate(section):
            try:
                fault = _fault(instruction, program, num_params)
            except (TypeError, ValueError, LookupError, AttributeError) as error:
                fault = f"it is malformed ({error})"
            if fault:
                opcode = type(instruction.op).__name__
                raise BytecodeError(f"instruction {position} of '{name}', {opcode}: {fault}")


def _verify_buffers(program: Program) -> None:
    sizes = program.sizes
    if len(program.offsets) != len(sizes) or program.num_params < 0:
        raise BytecodeError("the program's tables of buffers and parameters do not agree")
    for buffer, (offset, size) in enumerate(zip(program.offsets, sizes, strict=True)):
        if not 0 <= offset <= offset + size <= program.arena_size:
            raise BytecodeError(f"buffer {buffer} lies outside the arena")
    for buffer, array in program.data.items():
        if not 0 <= buffer < len(sizes) or array.size != sizes[buffer]:
            raise BytecodeError(f"the data of buffer {buffer} does not fit it")
    for name, port in program.ports.items():
        last = 0 if port.rows is None else int(port.rows.max(initial=-1))
        reach = last + math.prod(port.shape) if last >= 0 else 0
        is_known = 0 <= port.buffer < len(sizes) and min(port.shape, default=1) > 0
        if not is_known or reach > sizes[port.buffer]:
            raise BytecodeError(f"port '{name}' lies outside its buffer")


def _fault(instruction: Instruction, program: Program, num_params: int) -> str | None:
    op, operands, loops, accumulate = instruction
    if type(op) not in _KNOWN or not op.is_valid:
        return "its fields do not describe a valid op"
    reaches = op.sizes
    if len(operands) != len(reaches):
        return f"it needs {len(reaches)} operands, and has {len(operands)}"
    if loops:
        if len(loops) > MAX_LOOPS or math.prod([loop[0] for loop in loops]) > _MAX_TURNS:
            return "it has too many loops"
        for count, *steps in loops:
            if count < 1 or min(steps) < 0:
                return "a loop must turn at least once, and move forwards"
            reaches = tuple([r + (count - 1) * s for r, s in zip(reaches, steps, strict=True)])
    sizes = program.sizes
    for (buffer, offset), reach in zip(operands, reaches, strict=True):
        if buffer < 0 or offset < 0 or offset + reach > sizes[buffer]:
            return f"it reaches outside buffer {buffer}"
    if accumulate and not op.can_accumulate:
        return "it cannot accumulate"
    if type(op) is Write:
        if max(op.parameters, default=-1) >= num_params:
            return f"it reads a parameter, beyond the {num_params} that it may"
    elif type(op) is Tangent and program.dtype != np.complex128:
        return "it needs complex128"
    for position in range(1, len(operands)):
        if operands[position][0] == operands[0][0] and not (
            type(op) is Apply
            and position == 2
            and operands[2] == operands[0]
            and all(loop[1] == loop[3] for loop in loops)
        ):
            return "its output overlaps an input"
    return None
