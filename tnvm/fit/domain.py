"""Where a fit may look, and what it prefers: units, `bounds` and `penalty`."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tnvm.bytecode.arguments import Affine, as_affine
from tnvm.circuit.circuit import Circuit, replacing
from tnvm.circuit.contents import channels_in, derived, graph_of, indices_of
from tnvm.circuit.evaluation.density import has_free_probabilities
from tnvm.circuit.evaluation.lowering import argument_of
from tnvm.circuit.gates.channel import Channel, ranges_of
from tnvm.circuit.parameters import by_index, scaled
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.fit.scales import Hint, periods_of, scales_of
from tnvm.support.checks import Array, as_float, as_items, show

_FARTHEST_WRAPPED = 1000  # further out, wrapping would cost digits


class Limits(NamedTuple):
    """The bounds and L1 penalty that a solver keeps to, with a number for each parameter."""

    low: Array
    high: Array
    forces: Array  # L1 weights, which only L-BFGS uses


Sides = tuple[float | None, float | None]  # the bounds of one parameter


class Domain(NamedTuple):
    """Solvers work on `circuit`, whose parameters are the user's over `units`, as is all below."""

    circuit: Circuit
    units: Array
    spans: Array  # how far from zero a start may lie
    limits: Limits | None = None  # without the bounds that `wrapped` can meet
    bounds: Array | None = None  # (2, P)
    periods: Array | None = None  # infinite for what is never wrapped
    weights: Array | None = None

    def wrapped(self, x: Array) -> Array:
        """The same circuit, with each parameter as near to zero as its bounds and period allow."""
        if self.bounds is None or self.periods is None:
            return x
        x, turning = x.copy(), self.periods < math.inf
        periods = self.periods[turning]
        first, last = (self.bounds[:, turning] - x[turning]) / periods
        x[turning] += periods * np.round(-x[turning] / periods).clip(np.ceil(first), np.floor(last))
        return np.asarray(x.clip(*self.bounds))


def domain_of(circuit: Circuit, bounds: Any, penalty: Any, x0: Array | None) -> Domain:
    graph, count = graph_of(circuit), circuit.num_params
    domain, was_probed = derived(circuit, "domain", lambda: _rescaled(circuit, [Hint()] * count))
    has_probabilities = has_free_probabilities(channels_in(circuit))
    if bounds is penalty is None and (x0 is None or not was_probed) and not has_probabilities:
        return domain
    sides = _as_bounds(bounds, circuit)
    if has_probabilities:
        _confine_probabilities(sides, circuit)
    weights = None if penalty is None else _as_weights(penalty, circuit)
    for k in () if x0 is None else np.flatnonzero((x0 < sides[0]) | (x0 > sides[1])):
        raise InvalidValueError(
            f"x0[{k}] is outside its bounds, {sides[:, k].tolist()}; move it in"
        )
    if was_probed:
        points = np.zeros(count) if x0 is None else x0
        domain, _ = _rescaled(circuit, [*map(_hint, *sides.tolist(), points.tolist())])
    with np.errstate(over="ignore", invalid="ignore"):
        sides, periods = sides / domain.units, periods_of(graph) / domain.units
        widths = sides[1] - sides[0]
    is_weighed = np.zeros(count, bool) if weights is None else weights > 0
    # Bounds add local minima. Those around a whole period are met by wrapping the result instead.
    is_open = (periods < math.inf) & (widths >= periods * (1 - 1e-15)) & ~is_weighed
    is_open &= np.abs(np.clip(0, *sides)) <= _FARTHEST_WRAPPED
    low, high = np.where(is_open, [[-math.inf], [math.inf]], sides)
    has_limits = weights is not None or np.isfinite([low, high]).any()
    return domain._replace(
        limits=Limits(low, high, np.zeros(count)) if has_limits else None,
        bounds=sides,
        periods=np.where(np.isfinite(sides).any(axis=0) | is_weighed, periods, math.inf),
        weights=None if weights is None else _normalized(_normalized(weights) * domain.units),
    )


def _confine_probabilities(sides: Array, circuit: Circuit) -> None:
    """Narrow `sides` to where each channel is defined, for probabilities affine in a parameter."""
    for channel, _, params, *_ in channels_in(circuit):
        assert isinstance(channel, Channel)
        for value, ends in zip(params, ranges_of(channel), strict=True):
            argument = argument_of(value, derived(circuit, "indices", lambda: indices_of(circuit)))
            constant, terms = as_affine(Affine(0.0) if argument is None else argument)
            for k, slope in terms if len(terms) == 1 and terms[0][1] else ():
                low, high = sorted([(end - constant) / slope for end in ends])
                if sides[0, k] > high or sides[1, k] < low:
                    raise InvalidValueError(
                        f"parameter {k} must lie in {[low, high]} for {channel.name}, and its "
                        f"bounds are {sides[:, k].tolist()}; move them"
                    )
                sides[:, k] = sides[:, k].clip(low, high)


def _hint(low: float, high: float, x0: float) -> Hint:
    if 0 < high - low < math.inf:
        size, middle = (high - low) / math.tau, 0.0 if low <= 0 <= high else low + (high - low) / 2
    else:
        size, middle = abs(x0) or 1.0, min(max(0.0, low), high)
    return Hint(size, (middle, x0) if x0 else (middle,))


def _rescaled(circuit: Circuit, hints: list[Hint]) -> tuple[Domain, bool]:
    units, spans, was_probed = scales_of(graph_of(circuit), hints)
    pairs = zip(circuit.parameters, units.tolist(), strict=True)
    if changes := {parameter: scaled(parameter, unit) for parameter, unit in pairs if unit != 1}:
        circuit = replacing(circuit, changes)
    return Domain(circuit, units, spans), was_probed


def _normalized(weights: Array) -> Array:
    return np.asarray(weights / (weights.max(initial=0) or 1))


def _as_bounds(bounds: Any, circuit: Circuit) -> Array:
    if not isinstance(bounds, Mapping):
        bounds = (None, None) if bounds is None else as_items(bounds)
        has_number = any(item is not None and len(as_items(item)) == 1 for item in bounds[:2])
        if has_number or [item is None for item in bounds] == [True, True]:
            bounds = [bounds] * circuit.num_params
    pairs = _for_each(bounds, circuit, "bounds", _as_pair, (-math.inf, math.inf))
    return np.array(pairs).reshape(-1, 2).T.copy()


def _as_pair(given: Any, what: str) -> tuple[float, float]:
    items = (None, None) if given is None else as_items(given)
    if len(items) != 2:
        raise InvalidTypeError(f"{what} must be a pair (low, high), not {show(given)}")
    low, high = (
        side
        if item is None or (isinstance(item, float | np.floating) and item == side)
        else as_float(item, f"each side of {what}")
        for item, side in zip(items, (-math.inf, math.inf), strict=True)
    )
    if low > high:
        raise InvalidValueError(f"{what} must be (low, high), and {low} is above {high}")
    return low, high


def _as_weights(penalty: Any, circuit: Circuit) -> Array:
    return np.array(
        _for_each(penalty, circuit, "penalty", lambda w, what: as_float(w, what, 0), 0.0)
    )


def _for_each(
    given: Any, circuit: Circuit, what: str, check: Callable[[Any, str], Any], default: Any
) -> list[Any]:
    """A value for each parameter, from a list of them all or a mapping of some."""
    parameters = circuit.parameters
    if not isinstance(given, Mapping):
        if len(items := as_items(given)) != len(parameters):
            raise InvalidValueError(
                f"{what} has {len(items)} items, and there are {len(parameters)} free parameters; "
                "give one for each, or a dict by name or index"
            )
        return [check(item, f"{what}[{index}]") for index, item in enumerate(items)]
    values = [default] * len(parameters)
    for index, (key, value) in by_index(given, parameters).items():
        values[index] = check(value, f"{what}[{show(key)}]")
    return values
