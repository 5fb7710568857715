"""The scale of each parameter: how far it must move to turn its gates by about a radian.

People give times in seconds and couplings in hertz. Solvers work in these units instead, so that to
them every parameter is like an angle.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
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
_MOST_TURNS = 64  # of one gate in a parameter's period; more would cost digits
_MOVED = 0.25  # the change of an entry that a unit should bring about
_PROBES = np.random.default_rng(0).uniform(0.5, 2, (3, 16))
_STRIDES = [sign * k for k in range(3, 100, 3) for sign in (1, -1)]  # of an exponent, outwards


class Scales(NamedTuple):
    units: Array  # powers of two, so that scaling by them is exact
    spans: Array  # how far from zero starts may lie, in those units
    was_probed: bool  # if not, hints made no difference


class Hint(NamedTuple):
    """Where a parameter probably lies. It matters only in what is not made of waves."""

    size: float = 1.0
    centres: tuple[float, ...] = (0.0,)  # each is tried, if it has no effect around those before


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


def scales_of(graph: Graph, hints: Sequence[Hint]) -> Scales:
    bands, others = [Band()] * graph.num_params, []
    for leaf in _leaves(graph):
        if (leaf_bands := bands_of(leaf.tensor)) is None:
            others += [leaf] if parameters_of(leaf.arguments) else []
            continue
        for (slowest, fastest), argument in zip(leaf_bands, leaf.arguments, strict=True):
            for index, slope in as_affine(argument).terms:
                bands[index] = bands[index].joined(slowest * abs(slope), fastest * abs(slope))
    units = np.array([_unit_of(band) if band.fastest else math.inf for band in bands])
    spans = np.pi / np.array([band.slowest for band in bands])
    alike: dict[Any, Array] = {}
    for leaf in sorted(others, key=lambda leaf: len(parameters_of(leaf.arguments))):
        indices = list(parameters_of(leaf.arguments))
        found = _probed_units(leaf, indices, units[indices], [hints[k] for k in indices], alike)
        units[indices] = np.minimum(units[indices], found)
        spans[indices] = np.maximum(spans[indices], np.where(found < math.inf, np.pi * found, 0))
    units[units == math.inf] = 1
    return Scales(units, np.maximum(spans / units, 2 * np.pi), bool(others))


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
    is_common = all(r <= _MOST_TURNS and abs(r - round(r)) < 1e-15 * r for r in ratios)
    return longest if is_common else math.inf


def _leaves(graph: Graph) -> Iterator[Leaf | Factor]:
    body = graph.body
    for operand in (body,) if isinstance(body, Chain) else body.operands:
        assert isinstance(operand, Chain | Leaf)
        yield from operand.factors if isinstance(operand, Chain) else (operand,)


def _unit_of(band: Band) -> float:
    """The power of two that brings the highest frequency to between 1/2 and 1; 1 for an angle."""
    if Band(band.fastest, band.fastest).is_of_an_angle:
        return 1.0
    return 2.0 ** min(max(-math.ceil(math.log2(band.fastest)), -_MAX_EXPONENT), _MAX_EXPONENT)


def _probed_units(
    leaf: Leaf | Factor,
    indices: list[int],
    known: Array,
    hints: list[Hint],
    alike: dict[Any, Array],
) -> Array:
    """Try how far each parameter must move. A leaf whose numbers are of the sizes of one in
    `alike` gets its answer, since probing takes milliseconds."""
    arguments = tuple(
        Affine(constant, tuple([(indices.index(index), slope) for index, slope in terms]))
        for constant, terms in map(as_affine, leaf.arguments)
    )
    hints = [h._replace(size=u) if u < math.inf else h for h, u in zip(hints, known, strict=True)]
    # In a product such as g * t, a parameter whose unit is known leaves the choice to the others.
    order = tuple(np.argsort(known < math.inf, kind="stable").tolist())
    sizes = [(a.parameters, *[math.frexp(c)[1] for c in a.coefficients]) for a in arguments]
    if (key := (leaf.tensor, order, *hints, *sizes)) not in alike:
        alike[key] = np.array(_probed(leaf.tensor, arguments, tuple(hints), order))
    return alike[key]


@remembered
def _probed(
    tensor: Symbolic, arguments: tuple[Affine, ...], hints: tuple[Hint, ...], order: tuple[int, ...]
) -> list[float]:
    """Each unit, with the other parameters at their latest sizes; infinity for no effect."""
    sizes, centres = np.array([[hint.size, hint.centres[0]] for hint in hints]).T
    found = [math.inf] * len(hints)

    def value(x: list[float]) -> Array:
        return tensor.evaluate([c + sum(s * x[k] for k, s in terms) for c, terms in arguments])

    def moves(index: int, centre: float, exponent: int) -> bool:
        for probe in _PROBES:
            x = (centres + np.resize(probe, len(sizes)) * sizes).tolist()
            step = float(probe[-1]) * 2.0**exponent
            before, after = (
                value([*x[:index], centre + s, *x[index + 1 :]]) for s in (step, step / 8)
            )
            if np.abs(before - after).max() > _MOVED:
                return True
        return False

    for index in (*order, *order):  # one that was too weak may have hidden another's effect
        guess = min(max(math.frexp(sizes[index])[1] - 1, -_MAX_EXPONENT), _MAX_EXPONENT)
        for centre in hints[index].centres:
            if (edge := _nearest_edge(functools.partial(moves, index, centre), guess)) is not None:
                sizes[index] = found[index] = 2.0 ** (edge + 1) if abs(edge + 1) > _CLOSE else 1.0
                centres[index] = centre
                break
    return found


def _nearest_edge(moves: Callable[[int], bool], guess: int) -> int | None:
    """An exponent at which the gate moves, next to one at which it does not.

    It moves above the edge for t, below it for 1 / t, and between two edges for a resonance.
    """
    at_guess = moves(guess)
    stride = next((k for k in _STRIDES if moves(guess + k) != at_guess), None)
    if stride is None:
        return None
    sign = 1 if stride > 0 else -1
    first = next(
        k for k in range(stride - 2 * sign, stride + sign, sign) if moves(guess + k) != at_guess
    )
    return guess + first - sign * at_guess
