"""The interpreter: it calls each instruction's kernel by address, so it knows no opcode."""

from typing import Any

from tnvm.vm.jit import compiled, entry, inlined
from tnvm.vm.pointers import VOID, Planes, Struct, call, cast, shift
from tnvm.vm.words import INSTRUCTION, MACHINE


@entry(VOID, MACHINE, INSTRUCTION, for_python=True)
def interpret(machine: Struct, instruction: Struct) -> None:
    while instruction.kernel and not machine.halted:
        if instruction.batch.is_one_call:
            execute(machine, instruction, instruction.kernel, instruction.table, 0, 0, 0)
        else:
            _run_loops(machine, instruction)
        instruction = shift(instruction, 1)
    machine.stopped = instruction


@inlined
def execute(
    machine: Struct, instruction: Struct, kernel: int, table: int, out: int, left: int, right: int
) -> None:
    """Call a kernel on an instruction's operands, each moved on by some elements."""
    call(
        kernel,
        table,
        _addresses(machine, instruction.out + out),
        _addresses(machine, instruction.left + left),
        _addresses(machine, instruction.right + right),
        instruction,
        machine,
    )


@inlined
def _addresses(machine: Struct, offset: int) -> tuple[int, int]:
    real = machine.arena + offset * machine.element
    return real, real + machine.plane


@compiled
def _run_loops(machine: Struct, instruction: Struct) -> None:
    batch, inner, outer_iteration = instruction.batch, instruction.batch.loops, 0
    while not machine.halted:
        out = left = right = 0
        rest = outer_iteration
        for depth in range(1, batch.depth):
            loop = shift(inner, depth)
            index, rest = rest % loop.iterations, rest // loop.iterations
            out, left = out + index * loop.out, left + index * loop.left
            right += index * loop.right
        if rest:
            break
        for _ in range(1 if batch.kernel_loops else instruction.iterations):
            execute(machine, instruction, instruction.kernel, instruction.table, out, left, right)
            out, left, right = out + inner.out, left + inner.left, right + inner.right
        outer_iteration += 1


@inlined
def run(machine: Struct, section: Struct) -> None:
    """Run a section from compiled code. The call is by address, so callers stay small."""
    call(machine.interpreter, machine, section)


@inlined
def planes_at(machine: Struct, offset: int, reals: Any) -> Planes:
    """A place in the arena. `reals` is any pointer of the machine's kind."""
    real, imag = _addresses(machine, offset)
    return cast(real, reals), cast(imag, reals)
