"""The verifier. Kernels check no bounds, so every plan and fragment passes here first."""

import math

from tnvm.bytecode.opcodes import OPCODES
from tnvm.bytecode.ops import Apply, Partial, Read, Tangent, Write
from tnvm.bytecode.program import CONSTANT, Instruction, Program
from tnvm.errors import BytecodeError

_KNOWN = frozenset(OPCODES)
_MAX_ITERATIONS = 1 << 40


def verify(program: Program) -> None:
    """Raise BytecodeError unless the operands that `program` declares lie within its buffers."""
    _verify_buffers(program)
    for name, section in program.sections.items():
        num_params = 0 if name == CONSTANT else program.num_params
        for position, instruction in enumerate(section):
            try:
                fault = _first_error(instruction, program, num_params)
            except (TypeError, ValueError, LookupError, AttributeError) as error:
                fault = f"it is malformed ({error})"
            if fault:
                opcode = type(instruction[0]).__name__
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


def _first_error(instruction: Instruction, program: Program, num_params: int) -> str | None:
    op, operands, loops, accumulate = instruction
    kind, sizes = type(op), program.sizes
    if kind not in _KNOWN or not op.is_valid:
        return "its fields do not describe a valid op"
    if len(operands) != len(op.sizes):
        return f"it needs {len(op.sizes)} operands, and has {len(operands)}"
    iterations = 1
    for loop in loops:
        iterations *= loop[0]
        if len(loop) != 1 + len(operands) or min(loop) < 0 or not 0 < iterations <= _MAX_ITERATIONS:
            return "a loop needs a count above zero, and a step of zero or more for each operand"
    for position, (buffer, offset) in enumerate(operands):
        end = offset + op.sizes[position]
        for loop in loops:
            end += (loop[0] - 1) * loop[1 + position]
        if buffer < 0 or offset < 0 or end > sizes[buffer]:
            return f"it reaches outside buffer {buffer}"
        if position and buffer == operands[0][0]:
            if not (kind is Apply and position == 2 and offset == operands[0][1]):
                return "its output overlaps an input"
            for loop in loops:
                if loop[1] != loop[3]:
                    return "it runs in place, so its output must move with its input"
    if accumulate and not op.can_accumulate:
        return "it cannot accumulate"
    read = (
        op.parameters
        if isinstance(op, Write)
        else op.parameters[-1:]
        if isinstance(op, Read)
        else ()
    )
    if read and max(read) >= num_params:
        return f"it reads a parameter, beyond the {num_params} that it may"
    if isinstance(op, Write) and op.num_constants > len(program.constants):
        return f"it reads a constant, beyond the {len(program.constants)} that there are"
    if isinstance(op, Partial | Tangent) and max(op.written.values()) >= num_params:
        return f"it writes a row for a parameter, beyond the {num_params} that it may"
    if isinstance(op, Tangent) and 8 * op.overlay != program.dtype.itemsize:
        return f"its overlay does not suit {program.dtype}"
    return None
