"""The starts of a compression, in the order in which they are tried."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tnvm.compression import continuation, disentangling
from tnvm.compression.ansatz import Ansatz, Fit, brickworks, staircase
from tnvm.compression.request import Request
from tnvm.compression.target import ROUGH, Route, Target
from tnvm.fit.wide.lbfgs import lbfgs, until_stalled
from tnvm.support.checks import Array

SHAKE = 1e-3  # the angles that take a start off a saddle
_PART_STEPS, _ROUGH_STEPS = 15, 150  # for each part of a circuit; for each start from tensors
_NEAR = 2e-3  # a cost for each wire, below which following the circuit has worked
_QUICK_WORK, _OPTIONAL_WORK = 500_000, 10**8  # of an overlap: to try all starts; to try one at all
_STAIRCASE_GAIN = 0.05


class Candidate(NamedTuple):
    ansatz: Ansatz
    point: Array
    cost: float = math.inf  # -ln of the fidelity to the target's matrix product
    phase: float = 0.0  # of that overlap


class Starts:
    """`first` is the brickwork to begin with, or None if only staircases are in reach.

    After each start, the search sets `reached` to where its descent ended.
    """

    reached: Candidate

    def __init__(
        self, request: Request, target: Target, first: Ansatz | None, rng: np.random.Generator
    ) -> None:
        self._request, self._target, self._first, self._rng = request, target, first, rng
        self._has_time = functools.partial(request.has_time, "finding a start")
        self.latest: Candidate | None = None  # as far as a start has been prepared

    def __iter__(self) -> Iterator[Candidate]:
        target, first, has_staircases = self._target, self._first, self._request.has_staircases
        work = first.layout.work(target.form) if first else math.inf
        if first and target.route:
            yield self._followed(first, target.route)
            if self.reached.cost <= _NEAR * len(target.radices) and work > _QUICK_WORK:
                return
        if has_staircases:
            yield from self._staircases()
        if first and not (has_staircases and work > _OPTIONAL_WORK):
            yield self._from_tensors(first)

    def _followed(self, ansatz: Ansatz, route: Route) -> Candidate:
        """Fit the target after each part of the circuit but the last, from the fit before."""
        point = ansatz.shaken(continuation.first_point(ansatz, route.placed), SHAKE, self._rng)
        for part, form in itertools.zip_longest(route.parts, self._target.earlier):
            point = ansatz.with_local_gates(point, part.local, at_end=True)
            if form and self._has_time():
                point = self._prepared(Fit(ansatz, form.coarser(ROUGH)), point, _PART_STEPS).point
        return Candidate(ansatz, point)

    def _from_tensors(self, first: Ansatz) -> Candidate:
        """The best of each brickwork, from disentangling and from a product, on a rough target."""
        target, rough, found = self._target, self._target.form.coarser(ROUGH), []
        count, local = len(target.radices), disentangling.nearest_product(rough)
        enough = max(self._request.goal or 0, count * ROUGH**2)
        others = [
            wires for wires in brickworks(count, self._request.layers) if wires != first.wires
        ]
        both = [first, *[Ansatz(target.radices, wires, target.is_operator) for wires in others]]
        for is_product, ansatz in itertools.product((False, True), both):
            if is_product:
                point = ansatz.with_local_gates(ansatz.identity(), local, at_end=False)
                point = ansatz.shaken(point, 20 * SHAKE, self._rng)
            else:
                point = disentangling.brickwork_for(rough, ansatz, self._rng, self._has_time)
            found.append(self._prepared(Fit(ansatz, rough), point, _ROUGH_STEPS))
            if found[-1].cost <= enough or not self._has_time():
                break
        return min(found, key=lambda start: start.cost)

    def _prepared(self, fit: Fit, point: Array, steps: int) -> Candidate:
        """After some steps towards a stand-in for the target."""
        for found in itertools.islice(until_stalled(lbfgs(fit, point)), steps):
            self.latest = latest = Candidate(fit.ansatz, *found)
            if not self._has_time():
                break
        return latest

    def _staircases(self) -> Iterator[Candidate]:
        """One more each time, at the front, for what the others leave of the target."""
        target, wires = self._target, staircase(len(self._target.radices))
        single, cost = Ansatz(target.radices, wires, False), math.inf
        yield Candidate(single, disentangling.staircase_for(target.form, wires))
        for count in range(2, 2 + (self._request.depth - (len(target.radices) + 1) // 2) // 2):
            last, ansatz = self.reached, Ansatz(target.radices, wires * count, False)
            is_gaining, cost = last.cost < (1 - _STAIRCASE_GAIN) * cost, last.cost
            if not is_gaining or ansatz.layout.work(target.form) > _OPTIONAL_WORK:
                return
            rest = disentangling.undone(target.form, last.ansatz.unitaries(last.point))
            idle = single.shaken(single.identity(), SHAKE, self._rng)
            fronts = disentangling.staircase_for(rest, wires), idle
            points = [np.concatenate([front, last.point]) for front in fronts]
            yield Candidate(ansatz, min(points, key=Fit(ansatz, target.form).cost))
