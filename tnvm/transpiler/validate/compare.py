"""Compare blocks with their rewrites, which gives the global phase and the error of each.

Small blocks are multiplied out. Wide ones are compared by their Clifford tableaus and their
rotations. No pass keeps track of a phase or an error itself.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnvm.synthesis.output import ROUNDING
from tnvm.transpiler.ir.matrices import products
from tnvm.transpiler.ir.steps import Block, Step, Swap, is_pauli, swap_steps
from tnvm.transpiler.validate.rotations import compare_rotations

MAX_DENSE = 128  # the dimension of a block that can be multiplied out


class Rewrite(NamedTuple):
    """`old` is within `error` of `new` times e^(i phase), in the spectral norm."""

    old: Block
    new: list[Step]
    phase: float
    error: float


def validated(pairs: Sequence[tuple[Block, list[Step]]], radices: Sequence[int]) -> list[Rewrite]:
    """A rewrite that is wrong, or that cannot be shown right, gets a large or an infinite error."""
    found, dense = [(0.0, math.inf)] * len(pairs), defaultdict[tuple[int, ...], list[int]](list)
    for row, (old, new) in enumerate(pairs):
        if len(old.wires) > 2 and Swap in map(type, new):
            new = [part for s in new for part in (swap_steps(s.wires) if type(s) is Swap else [s])]
        if len(old.wires) > 2 and all(map(is_pauli, old.steps + new)):
            found[row] = compare_rotations(old, new)
            if found[row][1] < ROUNDING * (len(old.steps) + len(new)):
                continue
        shape = tuple([radices[wire] for wire in old.wires])
        if math.prod(shape) <= MAX_DENSE:
            dense[shape].append(row)
    for shape, rows in dense.items():
        compared = _compare_matrices([pairs[row] for row in rows], shape)
        for row, (phase, error) in zip(rows, compared, strict=True):
            if error < found[row][1]:
                found[row] = phase, error
    return [Rewrite(*pair, *result) for pair, result in zip(pairs, found, strict=True)]


def _compare_matrices(
    pairs: list[tuple[Block, list[Step]]], radices: tuple[int, ...]
) -> list[tuple[float, float]]:
    blocks = [old for old, _ in pairs] + [Block(old.wires, new) for old, new in pairs]
    wanted, made = np.split(products(blocks, radices), 2)
    phases = np.angle(np.einsum("kij,kij->k", made.conj(), wanted))
    gaps = np.exp(1j * phases)[:, None, None] * made - wanted
    errors = np.linalg.norm(gaps, axis=(1, 2))  # a bound, which will do for mere rounding
    if (is_large := (errors > 1e-13) & (errors < math.inf)).any():
        errors[is_large] = np.linalg.norm(gaps[is_large], 2, axis=(1, 2))
    errors += ROUNDING * np.sqrt([1 + len(old.steps) + len(new) for old, new in pairs])
    return list(zip(phases.tolist(), errors.tolist(), strict=True))
