"""Find the controls in a gate's factor, for targets that take controlled gates and not levels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnvm.compiler.graph import Factor
from tnvm.support.checks import Array


class Parts(NamedTuple):
    """Where a factor on qubits acts. It has one target at least."""

    controls: tuple[tuple[int, int], ...]  # each wire, and the level on which it is active
    targets: tuple[int, ...]
    levels: tuple[int, ...]  # of the targets' joint index

    def embed(self, block: Array) -> Array:
        """The factor's own matrix, as one on all the levels of the targets."""
        matrix = np.eye(1 << len(self.targets), dtype=complex)
        matrix[np.ix_(self.levels, self.levels)] = block
        return matrix


def parts_of(factor: Factor) -> Parts:
    wires = factor.wires
    rows = [bits_of(level, wires) for level in factor.levels or range(1 << len(wires))]
    targets = [wire for wire in wires if len({row[wire] for row in rows}) > 1] or [wires[-1]]
    return Parts(
        tuple((wire, bit) for wire, bit in rows[0].items() if wire not in targets),
        tuple(targets),
        tuple(sum(row[wire] << k for k, wire in enumerate(targets[::-1])) for row in rows),
    )


def bits_of(level: int, wires: Sequence[int]) -> dict[int, int]:
    return {wire: level >> (len(wires) - 1 - k) & 1 for k, wire in enumerate(wires)}
