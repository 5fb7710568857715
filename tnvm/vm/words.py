"""Bytecode as the interpreter and the kernels read it. Each layout is written here, once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tnvm.vm.jit import PLANES, Entry, entry
from tnvm.vm.numbers import ALL_NUMBERS, Numbers
from tnvm.vm.pointers import DOUBLES, INT, INTS, VOID, Struct, StructType

# Steps and offsets count elements of the arena.
LOOP = StructType("Loop", iterations=INT, out=INT, left=INT, right=INT)
BATCH = StructType(
    "Batch",
    is_one_call=INT,  # whether the interpreter has no loop to run
    kernel_loops=INT,  # whether the kernel runs the innermost loop itself
    depth=INT,
    loops=LOOP,  # from the innermost out
)
INSTRUCTION = StructType(
    "Instruction",
    kernel=INT,  # its address. At 0 the run ends, or with a table it pauses.
    table=INT,  # what the op's `encode` worked out for that kernel
    out=INT,
    left=INT,
    right=INT,
    accumulate=INT,
    iterations=INT,  # of the innermost loop
    batch=BATCH,
    # Where the numbers in the op count from, in the code's `parameters` and `constants`.
    parameters=INT,
    constants=INT,
)
CODE = StructType(
    "Code",
    constant=INSTRUCTION,  # the section that runs once
    value=INSTRUCTION,
    derivative=INSTRUCTION,  # the section after "value", if there is one
    num_params=INT,
    parameters=INTS,  # the place in x of each parameter that an op can name
    constants=DOUBLES,
    order=INTS,  # every parameter, by its first use
    num_rows=INT,  # of a Jacobian
    rows=INTS,  # each parameter's, or -1 for one that is left alone
)
MACHINE = StructType(
    "Machine",
    interpreter=INT,
    code=CODE,
    arena=INT,  # the address of all the real parts,
    plane=INT,  # the bytes from there to the imaginary parts,
    element=INT,  # and the bytes in each
    scratch=INT,
    x=INT,
    stopped=INSTRUCTION,  # where the latest run ended or paused
    halted=INT,  # another thread sets this to abandon a run
)


class Encoding(NamedTuple):
    """An op, ready for one kind of numbers."""

    kernel: Entry | None
    table: Struct
    scratch: int = 0  # complex elements that the kernel may use for itself
    # An iteration can take less time than reading the table. So an op may have a second kernel to
    # run the innermost loop itself, and then the first need neither loop nor accumulate.
    batched: Entry | None = None


def kernel(
    table: StructType, numbers: Sequence[Numbers] = ALL_NUMBERS
) -> Callable[[Callable[..., Any]], Entry]:
    """Declare `function(table, out, left, right, instruction, machine)` as a kernel."""
    return entry(VOID, table, PLANES, PLANES, PLANES, INSTRUCTION, MACHINE, numbers=numbers)
