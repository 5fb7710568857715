"""Tensors that are polynomials in waves, such as cos(t/2) and exp(i(a + b)): most gates are.

How fast such a tensor changes with each parameter can be read off its expressions.
"""

import math
from typing import NamedTuple

import numpy as np

from tnvm.expr.tensor import LEAVES, AnyTensor, Constant
from tnvm.support.recent import remembered

_SLOWEST, _FASTEST = 0.5, 4.0  # the frequencies of what serves as an angle


class Band(NamedTuple):
    """The frequencies of a parameter's waves. Without any, the slowest is above the fastest."""

    slowest: float = math.inf
    fastest: float = 0.0

    @property
    def is_of_an_angle(self) -> bool:
        return self.slowest >= _SLOWEST and self.fastest <= _FASTEST

    def joined(self, slowest: float, fastest: float) -> "Band":
        if not 0 < fastest < math.inf:
            return self
        return Band(min(self.slowest, slowest), max(self.fastest, fastest))


@remembered
def bands_of(tensor: AnyTensor) -> list[Band] | None:
    """That of each parameter, or None if the tensor is not made of waves alone."""
    if isinstance(tensor, Constant):
        return []
    slopes, waves, bands = tensor.affine_nodes(), set[int](), [Band()] * tensor.num_params
    for place, (kind, *fields) in enumerate(tensor.nodes):
        if kind in LEAVES or place in slopes:
            continue
        if kind in ("sin", "cos", "exp") and fields[0] in slopes:
            frequencies = slopes[fields[0]] * (1j if kind == "exp" else 1)
            if frequencies.imag.any():
                return None
            bands = list(map(Band.joined, bands, *[np.abs(frequencies).tolist()] * 2))
            waves.add(place)
        elif not slopes.keys().isdisjoint(fields):
            return None
        elif not waves.isdisjoint(fields):
            is_power = kind == "pow" and tensor.nodes[fields[1]][::2] == ("ratio", 1)
            if not (is_power or kind in ("add", "mul", "conj")):
                return None
            waves.add(place)
    return bands if slopes.keys().isdisjoint(tensor.entries.flat) else None


def takes_angles(tensor: AnyTensor) -> bool:
    """Whether it is made of waves, and each parameter goes round in about 2 pi."""
    bands = bands_of(tensor)
    return bands is not None and all(band.is_of_an_angle for band in bands)


@remembered
def period_of(tensor: AnyTensor, parameter: int, up_to_sign: bool) -> float:
    """Half a turn or a whole turn of the slowest wave, if the tensor then repeats; or infinity."""
    bands = bands_of(tensor)
    if bands is None or not bands[parameter].fastest:
        return math.inf
    sizes = np.array([1 / (band.fastest or 1) for band in bands])
    point = np.random.default_rng(0).uniform(1, 3, len(bands)) * sizes
    before = tensor.evaluate(point.tolist())
    for half_turns in (1, 2):
        period = half_turns * math.pi / bands[parameter].slowest
        after = tensor.evaluate((point + period * np.eye(1, len(point), parameter)[0]).tolist())
        if any(abs(after - sign * before).max() < 1e-13 for sign in (1, -1)[: 1 + up_to_sign]):
            return period
    return math.inf
