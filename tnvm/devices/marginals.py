"""Marginal probabilities and collapse on the CPU, in place and with no array the state's size.

Each row of `states` is a state vector.
"""

import math

import numpy as np

from tnvm.support.checks import Array
from tnvm.support.host import require_memory
from tnvm.support.recent import remembered
from tnvm.vm.jit import REALS, entry
from tnvm.vm.kernels.tables import WALK, axes_of, walk_table
from tnvm.vm.numbers import COMPLEX, SINGLE, Numbers, sqrt
from tnvm.vm.pointers import DOUBLES, INT, INTS, VOID, Pointer, Struct, shift


def marginals(states: Array, radices: tuple[int, ...], wires: tuple[int, ...]) -> Array:
    """The probability of each outcome, which is a joint index on `wires`."""
    count = math.prod([radices[wire] for wire in wires])
    require_memory(8 * len(states) * count, "this table of probabilities")
    table, walk = np.zeros((len(states), count)), _outcomes(radices, wires)
    _add_probabilities[Numbers(states.dtype)].call(states, len(states), walk.address, table, count)
    return table


def collapse(states: Array, radices: tuple[int, ...], wires: tuple[int, ...], kept: Array) -> None:
    """Project each state onto its outcome in `kept` and normalise it. An outcome of -1 skips it."""
    walk = _outcomes(radices, wires)
    _collapse[Numbers(states.dtype)].call(states, len(states), walk.address, kept)


@remembered
def _outcomes(radices: tuple[int, ...], wires: tuple[int, ...]) -> Struct:
    """The walk that gives each amplitude's outcome."""
    strides = dict(zip(wires, axes_of([radices[wire] for wire in wires]), strict=True))
    return walk_table([strides.get(wire, (radix, 0)) for wire, radix in enumerate(radices)])


@entry(VOID, REALS, INT, WALK, DOUBLES, INT, numbers=(COMPLEX, SINGLE), for_python=True)
def _add_probabilities(row: Pointer, states: int, walk: Struct, table: Pointer, pitch: int) -> None:
    outer, inner, count = walk.outer, walk.inner, walk.num_inner
    for state in range(states):
        for i in range(walk.num_outer):
            sums = shift(table, state * pitch + outer[i])
            for j in range(count):
                real, imag = 1.0 * row[2 * j], 1.0 * row[2 * j + 1]
                sums[inner[j]] += real * real + imag * imag
            row = shift(row, 2 * count)


@entry(VOID, REALS, INT, WALK, INTS, numbers=(COMPLEX, SINGLE), for_python=True)
def _collapse(amplitudes: Pointer, states: int, walk: Struct, kept: Pointer) -> None:
    inner, count = walk.inner, walk.num_inner
    for state in range(states):
        start, norm = shift(amplitudes, 2 * state * walk.num_outer * count), 0.0
        rows = walk.num_outer if kept[state] >= 0 else 0
        for i in range(rows):
            row, wanted = shift(start, 2 * i * count), kept[state] - walk.outer[i]
            for j in range(count):
                real, imag = 1.0 * row[2 * j], 1.0 * row[2 * j + 1]
                norm += real * real + imag * imag if inner[j] == wanted else 0.0
        for i in range(rows):
            row, wanted = shift(start, 2 * i * count), kept[state] - walk.outer[i]
            scale = 1 / sqrt(norm)
            for j in range(count):
                factor = scale if inner[j] == wanted else 0.0
                row[2 * j] *= factor
                row[2 * j + 1] *= factor
