"""The host's share of a chain, for a device that applies the steps itself.

The VM makes each step's small matrix, and takes the chain rule from their environments to x.
"""

from collections.abc import Sequence

from tnvm.bytecode.program import Program, Ref
from tnvm.compiler.builder import Builder
from tnvm.compiler.chains import step_matrix
from tnvm.compiler.fusion import ChainStep, is_constant
from tnvm.compiler.layout import lay_out
from tnvm.compiler.reverse import reverse_mode
from tnvm.support.checks import COMPLEX128

Radices = tuple[int, ...]


def matrices_program(
    steps: Sequence[ChainStep], radices: Radices, num_params: int
) -> tuple[Program, list[int]]:
    """Section "value" fills the port "matrices". Also returns where each step's matrix starts."""
    builder = Builder(num_params)
    builder.begin("value")
    port, _ = builder.buffer(1)
    starts: list[int] = []
    placed: dict[Ref, int] = {}  # equal constants are one buffer, and take one place
    end = 0
    for step in steps:
        matrix = step_matrix(builder, step, radices)
        if matrix not in placed:
            size = builder.sizes[matrix[0]]
            builder.copy(matrix, size, (port, end))
            placed[matrix], end = end, end + size
        starts.append(placed[matrix])
    _expose_grown(builder, "matrices", port, end)
    return lay_out(builder, COMPLEX128), starts


def chain_rule_program(
    steps: Sequence[ChainStep], radices: Radices, num_params: int
) -> tuple[Program, dict[int, int]]:
    """Section "reverse" turns the port "environments" into the port "gradient".

    Also returns where each environment starts, by the position of each step that depends on x.
    """
    builder = Builder(num_params)
    code = builder.begin("reverse")
    port, _ = builder.buffer(1)
    gradient = builder.expose("gradient", builder.filled(1, num_params + 1), (num_params + 1,))
    starts: dict[int, int] = {}
    end = 0
    for position, step in enumerate(steps):
        if is_constant(step):
            continue
        first = len(code)
        matrix = step_matrix(builder, step, radices)
        forward, size = code[first:], builder.sizes[matrix[0]]
        reverse_mode(builder, forward, matrix, builder.copy((port, end), size), gradient)
        starts[position], end = end, end + size
    _expose_grown(builder, "environments", port, end)
    return lay_out(builder, COMPLEX128), starts


def _expose_grown(builder: Builder, name: str, buffer: int, size: int) -> None:
    """Expose a buffer whose size was not known until its last use had been emitted."""
    builder.sizes[buffer] = max(size, 1)
    builder.expose(name, (buffer, 0), (builder.sizes[buffer],))
