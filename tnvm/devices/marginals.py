"""Marginal probabilities and collapse on the CPU, in place and with no array the state's size."""

import functools
import math
from typing import Any

import numpy as np
from numba import types

from tnvm.support.checks import Array
from tnvm.vm.interpreter import REALS
from tnvm.vm.jit import ARRAY, DOUBLES, INT, INTS, Entry, cast, entry, shift
from tnvm.vm.kernels.tables import axes_of, halves, table_of

ALL_OUTCOMES = -1


@functools.lru_cache(256)
def outcome_table(radices: tuple[int, ...], wires: tuple[int, ...]) -> Array:
    """Two tables whose sums give each amplitude's outcome: its joint index on `wires`."""
    own = dict(zip(wires, axes_of([radices[wire] for wire in wires]), strict=True))
    outer, inner = halves([own.get(wire, (radix, 0)) for wire, radix in enumerate(radices)])
    return table_of([len(outer), len(inner)], outer, inner)


def _kernel(reals: Any) -> Entry:
    @entry(types.void(ARRAY, ARRAY, ARRAY, INT), variant=str(reals))
    def marginal_or_collapse(amplitudes: Any, outcomes: Any, sums: Any, kept: int) -> None:
        """Add each outcome's probability to `sums`, or else collapse onto the outcome `kept`."""
        table, marginal = cast(outcomes, INTS), cast(sums, DOUBLES)
        num_outer, num_inner = table[0], table[1]
        inner, norm = shift(table, 2 + num_outer), 0.0
        for i in range(num_outer):
            row = shift(cast(amplitudes, reals), 2 * i * num_inner)
            for j in range(num_inner):
                outcome = table[2 + i] + inner[j]
                real, imag = np.float64(row[2 * j]), np.float64(row[2 * j + 1])
                if kept == ALL_OUTCOMES:
                    marginal[outcome] += real * real + imag * imag
                elif outcome == kept:
                    norm += real * real + imag * imag
        for i in range(0 if kept == ALL_OUTCOMES else num_outer):
            row, scale = shift(cast(amplitudes, reals), 2 * i * num_inner), 1 / math.sqrt(norm)
            for j in range(num_inner):
                factor = scale if table[2 + i] + inner[j] == kept else 0.0
                row[2 * j] *= factor
                row[2 * j + 1] *= factor

    return marginal_or_collapse


MARGINAL_KERNELS = {dtype: _kernel(reals) for dtype, reals in REALS.items()}
