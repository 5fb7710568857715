"""Marginal probabilities and collapse on the CPU, in place and with no array the state's size."""

from tnvm.support.recent import remembered
from tnvm.vm.jit import REALS, entry
from tnvm.vm.kernels.tables import WALK, axes_of, walk_table
from tnvm.vm.numbers import COMPLEX, SINGLE, number, sqrt
from tnvm.vm.pointers import DOUBLES, INT, VOID, Pointer, Struct, shift

ALL_OUTCOMES = -1


@remembered
def outcome_table(radices: tuple[int, ...], wires: tuple[int, ...]) -> Struct:
    """The walk that gives each amplitude's outcome: its joint index on `wires`."""
    own = dict(zip(wires, axes_of([radices[wire] for wire in wires]), strict=True))
    return walk_table([own.get(wire, (radix, 0)) for wire, radix in enumerate(radices)])


@entry(VOID, REALS, WALK, DOUBLES, INT, numbers=(COMPLEX, SINGLE), for_python=True)
def marginal_or_collapse(amplitudes: Pointer, walk: Struct, marginal: Pointer, kept: int) -> None:
    """Add each outcome's probability to `marginal`, or else collapse onto the outcome `kept`."""
    outer, inner, count, norm = walk.outer, walk.inner, walk.num_inner, 0.0
    for i in range(walk.num_outer):
        row = shift(amplitudes, 2 * i * count)
        for j in range(count):
            outcome = outer[i] + inner[j]
            real, imag = number(marginal, row[2 * j]), number(marginal, row[2 * j + 1])
            if kept == ALL_OUTCOMES:
                marginal[outcome] += real * real + imag * imag
            elif outcome == kept:
                norm += real * real + imag * imag
    for i in range(0 if kept == ALL_OUTCOMES else walk.num_outer):
        row, scale = shift(amplitudes, 2 * i * count), 1 / sqrt(norm)
        for j in range(count):
            factor = scale if outer[i] + inner[j] == kept else 0.0
            row[2 * j] *= factor
            row[2 * j + 1] *= factor
