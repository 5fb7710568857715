"""Tensors that are polynomials in waves, such as cos(t/2) and exp(i(a + b)): most gates are.

How fast such a tensor changes with each parameter can be read off its expressions.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnvm.expr.tensor import LEAVES, ONE, ZERO, AnyTensor, Constant, Node, Symbolic
from tnvm.support.recent import remembered

_SLOWEST, _FASTEST = 0.5, 4.0  # the frequencies of what serves as an angle
PHASE_FACTOR = Symbolic([("i",), ("param", 0), ("mul", 0, 1), ("exp", 2)], [[3]], 1)  # exp(i t)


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
    """The frequency band of each parameter, or None if the tensor is not made of waves alone."""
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
    """Whether a tensor is made of waves, with a period of about 2 pi in each parameter."""
    bands = bands_of(tensor)
    return bands is not None and all(band.is_of_an_angle for band in bands)


@remembered
def period_of(tensor: AnyTensor, parameter: int, up_to_sign: bool) -> float:
    """The period in a parameter: half or all of its slowest wave's period, or else infinity."""
    bands = bands_of(tensor)
    if bands is None or not bands[parameter].fastest:
        return math.inf
    sizes = np.array([1 / (band.fastest or 1) for band in bands])
    point = np.random.default_rng(0).uniform(1, 3, len(bands)) * sizes
    before = tensor.evaluate(point.tolist())
    for half_periods in (1, 2):
        period = half_periods * math.pi / bands[parameter].slowest
        after = tensor.evaluate((point + period * np.eye(1, len(point), parameter)[0]).tolist())
        if any(abs(after - sign * before).max() < 1e-13 for sign in (1, -1)[: 1 + up_to_sign]):
            return period
    return math.inf


def diagonal_of_waves(rates: Sequence[float]) -> Symbolic:
    """diag(exp(i rate t))."""
    nodes: list[Node] = [ZERO, ("i",), ("param", 0)]
    for rate in rates:
        nodes += [("float", rate), ("mul", 1, 2, len(nodes)), ("exp", len(nodes) + 1)]
    return Symbolic(nodes, np.diag(np.arange(5, len(nodes), 3)), 1)


@remembered
def rates_of(tensor: Symbolic) -> list[float] | None:
    """The rates of a tensor diag(exp(i rate t)), or None if it is another or all are exact."""
    if tensor.num_params != 1 or tensor.shape != tensor.shape[:1] * 2 or not tensor.shape:
        return None
    if not any(node[0] == "float" for node in tensor.nodes):
        return None
    slopes, rates = tensor.affine_nodes(), list[float]()
    for place in tensor.entries.diagonal().tolist():
        kind, *fields = node = tensor.nodes[place]
        if node != ONE and (kind != "exp" or fields[0] not in slopes or slopes[fields[0]][0].real):
            return None
        rates.append(0.0 if node == ONE else float(slopes[fields[0]][0].imag))
    is_identity = np.array_equal(tensor.evaluate([0.0]), np.eye(len(rates)))
    return rates if is_identity and tensor.support().sum() == len(rates) else None
