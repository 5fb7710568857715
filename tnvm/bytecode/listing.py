"""A program as readable text."""

from tnvm.bytecode.program import Instruction, Program
from tnvm.support.host import format_bytes


def listing(program: Program) -> str:
    lines = [
        f"; {program.num_params} parameters, {program.dtype}, {program.flops:,} flops a run, "
        f"{format_bytes(program.memory)} of memory"
    ]
    lines += [f"; data c0 to c{len(program.constants) - 1}"] * (len(program.constants) > 0)
    lines += [f"; data b{buffer}: {array.shape}" for buffer, array in program.data.items()]
    lines += [f"; {name} b{port.buffer}: {port.full_shape}" for name, port in program.ports.items()]
    for name, section in program.sections.items():
        lines.append(f"{name}:")
        lines += [f"{k:6}  {describe(instruction)}" for k, instruction in enumerate(section)]
    return "\n".join(lines)


def describe(instruction: Instruction) -> str:
    out, *inputs = (
        f"b{buffer}+{offset}" if offset else f"b{buffer}" for buffer, offset in instruction.operands
    )
    flow = f"{out} {'+=' if instruction.accumulate else '='} {', '.join(inputs)}" if inputs else out
    batches = "".join(f" batch {count} by {steps}" for count, *steps in instruction.loops)
    return f"{type(instruction.op).__name__:<12}{flow:<24} {instruction.op}{batches}"
