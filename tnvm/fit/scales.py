"""The scale of each parameter: how far it must move to turn its gates by about a radian.

People give times in seconds and couplings in hertz. Solvers work in these units instead, so that to
them every parameter is like an angle.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tnvm.bytecode.arguments import Affine, Mapped, as_affine, parameters_of
from tnvm.compiler.graph import Chain, Factor, Graph, Leaf, Placement, Structure
from tnvm.expr.tensor import Symbolic
from tnvm.expr.waves import Band, bands_of, period_of
from tnvm.support.checks import Array
from tnvm.support.recent import Cache, remembered

_MAX_EXPONENT = 200  # of a unit, in base 2
_CLOSE = 2  # a unit whose exponent is no larger is taken as 1
_MOVED = 0.25  # the change of an entry that a unit should bring about
_PROBES = np.random.default_rng(0).uniform(0.5, 2, (3, 16))


class Scales(NamedTuple):
    units: Array  # powers of two, so that scaling by them is exact
    spans: Array  # half the period of the slowest wave, in those units


def has_only_angles(graph: Graph) -> bool:
    """Whether all the units are plainly 1."""
    source = graph.source
    return type(source) is Structure and all(map(_takes_angles.__getitem__, source.placements))


def _has_angles(key: Any) -> bool:
    part, _, arguments = Placement(*key)
    return part.takes_angles and not any(
        isinstance(argument, Mapped) and argument.parameters for argument in arguments or ()
    )


_takes_angles = Cache(_has_angles)


def scales_of(graph: Graph, guesses: Array) -> Scales:
    """`guesses` are sizes to try first, for parameters whose scale depends on one another's."""
    bands, others = [Band()] * graph.num_params, []
    for leaf in _leaves(graph):
        if (own := bands_of(leaf.tensor)) is None:
            others.append(leaf)
            continue
        for (slowest, fastest), argument in zip(own, leaf.arguments, strict=True):
            for index, slope in as_affine(argument).terms:
                bands[index] = bands[index].joined(slowest * abs(slope), fastest * abs(slope))
    units = np.array([_unit_of(band) if band.fastest else math.inf for band in bands])
    spans = np.pi / np.array([band.slowest for band in bands])
    for leaf in sorted(others, key=lambda leaf: len(parameters_of(leaf.arguments))):
        indices = list(parameters_of(leaf.arguments))
        found = _probed_units(leaf, indices, units[indices], guesses[indices])
        units[indices] = np.minimum(units[indices], found)
        spans[indices] = np.maximum(spans[indices], np.where(found < math.inf, np.pi * found, 0))
    units[units == math.inf] = 1
    return Scales(units, np.maximum(spans / units, 2 * np.pi))


def periods_of(graph: Graph) -> Array:
    """For each parameter, a step that changes only the global phase; or infinity."""
    found: list[set[float]] = [set() for _ in range(graph.num_params)]
    for leaf in _leaves(graph):
        is_whole = isinstance(leaf, Factor) and leaf.levels is None
        for position, argument in enumerate(leaf.arguments):
            for index, slope in as_affine(argument).terms:
                if slope:
                    found[index].add(period_of(leaf.tensor, position, is_whole) / abs(slope))
    return np.array([_common_period(periods) for periods in found])


def _common_period(periods: set[float]) -> float:
    longest = max(periods, default=math.inf)
    ratios = (longest / period for period in periods)
    is_common = longest < math.inf and all(abs(r - round(r)) < 1e-14 * min(r, 64) for r in ratios)
    return longest if is_common else math.inf


def _leaves(graph: Graph) -> Iterator[Leaf | Factor]:
    body = graph.body
    for operand in (body,) if isinstance(body, Chain) else body.operands:
        yield from operand.factors if isinstance(operand, Chain) else (operand,)


def _unit_of(band: Band) -> float:
    """It brings the fastest wave to between 1/2 and 1, unless that is like an angle's already."""
    if Band(band.fastest, band.fastest).is_of_an_angle:
        return 1.0
    return 2.0 ** min(max(-math.ceil(math.log2(band.fastest)), -_MAX_EXPONENT), _MAX_EXPONENT)


def _probed_units(leaf: Leaf | Factor, indices: list[int], known: Array, guesses: Array) -> Array:
    """For a tensor that is not made of waves: try how far each of its parameters must move."""
    arguments = tuple(
        Affine(constant, tuple([(indices.index(index), slope) for index, slope in terms]))
        for constant, terms in map(as_affine, leaf.arguments)
    )
    sizes = np.where(known < math.inf, known, guesses)
    # In a product such as g * t, a parameter whose unit is known leaves the choice to the others.
    order = np.argsort(known < math.inf, kind="stable")
    return np.array(_probed(leaf.tensor, arguments, tuple(sizes.tolist()), tuple(order.tolist())))


@remembered
def _probed(
    tensor: Symbolic,
    arguments: tuple[Affine, ...],
    sizes: tuple[float, ...],
    order: tuple[int, ...],
) -> list[float]:
    """Each unit in turn, with the others at their latest sizes. One with no effect has none."""
    latest, found = np.array(sizes), [math.inf] * len(sizes)

    def value(x: list[float]) -> Array:
        return tensor.evaluate([c + sum(s * x[k] for k, s in terms) for c, terms in arguments])

    def moves(index: int, exponent: int) -> bool:
        for probe in _PROBES:
            x = (np.resize(probe, len(latest)) * latest).tolist()
            x[index] = step = float(probe[-1]) * 2.0**exponent
            before, x[index] = value(x), step / 8
            if np.abs(before - value(x)).max() > _MOVED:
                return True
        return False

    for index in (*order, *order):  # one that was too weak may have hidden another's effect
        # A gate can settle down again far out, so the search goes up from below.
        coarse = range(-_MAX_EXPONENT // 2, _MAX_EXPONENT // 2, 4)
        if (top := next((k for k in coarse if moves(index, k)), None)) is not None:
            exponent = next(k for k in range(top - 3, top + 1) if moves(index, k)) + 1
            latest[index] = found[index] = 2.0**exponent if abs(exponent) > _CLOSE else 1.0
    return found
