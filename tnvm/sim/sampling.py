"""Draw outcomes from a state. One of probability zero is never drawn, whatever the rounding."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tnvm.devices.state import State
from tnvm.support.checks import Array

_CHUNK = 1 << 16  # the most probabilities that are on the host at once


def split_shots(weights: Array, shots: int, generator: np.random.Generator) -> tuple[Array, Array]:
    """The outcomes that some shots land on, and how many land on each."""
    possible = np.flatnonzero(weights > 0)
    if shots >= len(possible):
        counts = generator.multinomial(shots, weights[possible] / weights[possible].sum())
        return possible[counts > 0], counts[counts > 0]
    edges = weights[possible].cumsum()
    picks = edges[:-1].searchsorted(generator.random(shots) * edges[-1], side="right")
    return (
        (possible[picks], np.ones(1, int))
        if shots == 1
        else np.unique(possible[picks], return_counts=True)
    )


def split_rows(
    weights: Array, shots: Array, generator: np.random.Generator
) -> tuple[Array, Array, Array]:
    """`split_shots` for each row of weights and its shots: rows, outcomes and counts, in order."""
    weights, rows = weights / weights.sum(axis=1, keepdims=True), np.arange(len(weights))
    if shots.sum() < weights.size:
        edges, drawn = np.append(0, weights.cumsum()), rows.repeat(shots)
        low, high = edges[drawn * weights.shape[1]], edges[(drawn + 1) * weights.shape[1]]
        points = np.minimum(generator.uniform(low, high), np.nextafter(high, 0))
        places, counts = np.unique(edges.searchsorted(points, "right") - 1, return_counts=True)
        return *np.divmod(places, weights.shape[1]), counts
    table = generator.multinomial(shots, weights)
    strays = table[:, -1] * (weights[:, -1] == 0)  # the last outcome takes what rounding leaves
    table[:, -1] -= strays
    table[rows, weights.argmax(axis=1)] += strays
    return *table.nonzero(), table[table > 0]  # type: ignore[return-value]


def sample(
    state: State, wires: tuple[int, ...], shots: int, generator: np.random.Generator
) -> Counter[tuple[int, ...]]:
    radices = state.radices
    measured = [radices[wire] for wire in wires]
    if math.prod(measured) <= _CHUNK:
        outcomes, counts = split_shots(state.probabilities(wires), shots, generator)
        keys = digits_of(outcomes, measured, range(len(measured)))
        return Counter(dict(zip(keys, counts.tolist(), strict=True)))
    # Share the shots among chunks of the state first, and then within each chunk.
    leading, chunk = 0, state.size
    while chunk > _CHUNK:
        leading, chunk = leading + 1, chunk // radices[leading]
    found: Counter[tuple[int, ...]] = Counter()
    chunks, shares = split_shots(state.probabilities(tuple(range(leading))), shots, generator)
    for start, share in zip((chunks * chunk).tolist(), shares.tolist(), strict=True):
        outcomes, counts = split_shots(state.weights(start, start + chunk), share, generator)
        for digits, count in zip(
            digits_of(start + outcomes, radices, wires), counts.tolist(), strict=True
        ):
            found[digits] += count
    return found


def digits_of(indices: Array, radices: Sequence[int], axes: Sequence[int]) -> list[tuple[int, ...]]:
    """The digits on `axes` of each flat index."""
    if not axes:
        return [()] * len(indices)
    digits = np.unravel_index(indices, radices)
    return list(zip(*(digits[axis].tolist() for axis in axes), strict=True))
