"""The interpreter loop, compiled once for each precision.

An instruction is a run of words: opcode, table address, accumulate, three operand offsets, and the
number of outer loops. Its loops follow from the innermost out, each a count and three steps. Every
instruction has an innermost loop, if only of one turn. A section ends with the opcode END.
"""

from typing import Any

from numba import types

from tnvm.bytecode import ops
from tnvm.support.checks import COMPLEX64, COMPLEX128
from tnvm.vm.jit import (
    DOUBLES,
    FLOATS,
    INT,
    INTS,
    Entry,
    Pointer,
    Struct,
    StructType,
    call,
    cast,
    compiled,
    entry,
    inlined,
    shift,
)
from tnvm.vm.kernels import (
    apply,
    environment,
    fill,
    frpr,
    hadamard,
    kron,
    matmul,
    partial,
    tangent,
    trace,
    write,
)

KERNELS: dict[type[ops.Op], Any] = {
    ops.Write: write,
    ops.Fill: fill,
    ops.FRPR: frpr,
    ops.Matmul: matmul,
    ops.Kron: kron,
    ops.Hadamard: hadamard,
    ops.Trace: trace,
    ops.Apply: apply,
    ops.Environment: environment,
    ops.Partial: partial,
    ops.Tangent: tangent,
}
END = -1
WRITE, FILL, FRPR, MATMUL, KRON, HADAMARD, TRACE, APPLY, ENVIRONMENT, PARTIAL, TANGENT = map(
    ops.OPCODES.index, KERNELS
)

MACHINE = StructType(
    "Machine",
    interpreter=INT,  # the address of the loop below
    arena=INT,  # all the real parts, and then all the imaginary parts
    plane=INT,  # the distance between the two, in elements
    scratch=INT,
    x=DOUBLES,
    halted=INT,  # another thread sets this to abandon a run
)


@inlined
def run(machine: Struct, section: int) -> None:
    """Run a section from compiled code. The call is by address, so callers stay small."""
    call(machine.interpreter, machine, section)


@inlined
def planes_at(machine: Struct, offset: int, reals: Any) -> tuple[Pointer, Pointer]:
    real = shift(cast(machine.arena, reals), offset)
    return real, shift(real, machine.plane)


def _interpreter(reals: Any) -> Entry:
    is_double = reals == DOUBLES

    @entry(types.void(INT, INT), variant=str(reals))
    def interpret(machine_address: int, section: int) -> None:
        machine, code = cast(machine_address, MACHINE), cast(section, INTS)
        arena, scratch = planes_at(machine, 0, reals), cast(machine.scratch, reals)
        while code[0] != END and not machine.halted:
            opcode, table, accumulate = code[0], cast(code[1], INTS), code[2] != 0
            at_out, at_a, at_b, num_outer = code[3], code[4], code[5], code[6]
            loop, outer_turn = shift(code, 7), 0
            while True:
                out, a, b = shift(arena, at_out), shift(arena, at_a), shift(arena, at_b)
                if opcode == APPLY:
                    apply.kernel(table, (out, a, b), loop, accumulate, scratch)
                for _ in range(0 if opcode == APPLY else loop[0]):
                    if opcode == WRITE:
                        write.kernel(table, out, machine.x, scratch)
                    elif opcode == FILL:
                        fill.kernel(table, out)
                    elif opcode == FRPR:
                        frpr.kernel(table, out, a, accumulate)
                    elif opcode == MATMUL:
                        matmul.kernel(table, out, a, b, accumulate, scratch)
                    elif opcode == ENVIRONMENT:
                        environment.kernel(table, out, a, b, accumulate, scratch)
                    elif opcode == PARTIAL:
                        partial.kernel(table, out, a, b, accumulate, scratch)
                    elif opcode == KRON:
                        kron.kernel(table, out, a, b, accumulate)
                    elif opcode == HADAMARD:
                        hadamard.kernel(table, out, a, b, accumulate)
                    elif opcode == TRACE:
                        trace.kernel(table, out, a, accumulate)
                    elif is_double:
                        tangent.kernel(table, out, a, b, accumulate, scratch)
                    out, a, b = shift(out, loop[1]), shift(a, loop[2]), shift(b, loop[3])
                if num_outer == 0 or machine.halted:
                    break
                outer_turn += 1
                is_done, at_out, at_a, at_b = _position(code, outer_turn)
                if is_done:
                    break
            code = shift(loop, 4 + 4 * num_outer)

    return interpret


@compiled
def _position(code: Pointer, turn: int) -> tuple[bool, int, int, int]:
    """Whether an instruction's outer loops have ended by this turn, and where its operands are."""
    at_out, at_a, at_b = code[3], code[4], code[5]
    for depth in range(code[6]):
        loop = shift(code, 11 + 4 * depth)
        turn, index = divmod(turn, loop[0])
        at_out, at_a, at_b = (
            at_out + index * loop[1],
            at_a + index * loop[2],
            at_b + index * loop[3],
        )
    return turn > 0, at_out, at_a, at_b


REALS = {COMPLEX128: DOUBLES, COMPLEX64: FLOATS}
INTERPRETERS = {dtype: _interpreter(reals) for dtype, reals in REALS.items()}
