"""Simple angles: fix one at a simple fraction of a turn, and fit the others again."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from tnvm.circuit.gates.gate import Gate
from tnvm.fit.domain import Limits
from tnvm.synthesis.job import DEFAULT_ERROR
from tnvm.synthesis.parametrization import angles, parametrization_of
from tnvm.synthesis.simplify.refitter import Refitter, Slot, with_angles

_FINEST = 192  # parts of a turn: thirds, and what halving gives
_NEAR = 1e-3  # where a fit is degenerate, an angle is off by about the root of its error
_ROUNDING, _PERTURBATION = 1e-13, 3e-3
_WORSE = 4  # times the cost, for a target that is only approximated


def round_angles(refitter: Refitter, slots: list[Slot], places: Collection[int]) -> list[Slot]:
    """The slots, with simple angles at these places wherever the target allows."""
    slots = refitter.fit(slots) or slots
    is_wanted = [place in places for place, slot in enumerate(slots) for _ in slot.x]
    rounder = _AngleRounder(refitter, slots, [k for k, wanted in enumerate(is_wanted) if wanted])
    rounder.fix_near_multiples(8)
    for parts in (4, 8):
        for k in rounder.free.copy():
            if k not in rounder.free or k in rounder.rigid:
                continue
            if rounder.move(k, parts):
                rounder.fix_near_multiples(8)
            else:
                rounder.find_rigid()
    rounder.fix_near_multiples(_FINEST)
    return with_angles(slots, rounder.x)


def parameters_from(x: Iterator[float], gate: Gate) -> tuple[float, ...]:
    """The gate's parameters, in the user's units, from the next of the search's angles."""
    _, units, periods, turns = parametrization_of(gate)
    rows = zip(units, periods, turns, x, strict=False)
    return tuple([wrapped(angle, period, turn) * unit for unit, period, turn, angle in rows])


def wrapped(angle: float, period: float, turn: float) -> float:
    """The angle within half a period of zero. A simple angle stays exactly so, and -pi is pi."""
    angle = math.remainder(angle, period)
    if turn < math.inf and abs(math.remainder(angle, turn / _FINEST)) < _ROUNDING:
        parts = round(angle / turn * _FINEST)
        common = math.gcd(parts, _FINEST)
        angle = turn * (parts // common) / (_FINEST // common)
    return -angle if angle == -period / 2 else angle + 0.0


class _AngleRounder:
    def __init__(self, refitter: Refitter, slots: list[Slot], free: list[int]) -> None:
        self._refitter, self._pieces, self.free = refitter, refitter.pieces(slots), free
        self._max_cost = max(_WORSE * refitter.cost, DEFAULT_ERROR**2 / 2)
        self.x = [angle for slot in slots for angle in slot.x]
        self._turns = [turn for k in self._pieces for turn in refitter.parametrizations[k].turns]
        self._low, self._high = np.full((2, len(self.x)), [[-math.inf], [math.inf]])
        self.rigid, self._stuck = set[int](), set[tuple[int, int]]()
        refitter.editor.limit(Limits(self._low, self._high, np.zeros(len(self.x))))

    def move(self, k: int, parts: int) -> bool:
        """Try to fix angle k at a multiple of a turn over `parts`, or at a coarser one."""
        value, coarser = self._nearest(k, parts), self._nearest(k, 1 if parts == 4 else 4)
        if parts == 4 and self._fix({k: coarser}):
            return True
        return value != coarser and self._fix({k: value})

    def fix_near_multiples(self, parts: int) -> None:
        """Fix the angles near such multiples: all at once, or if that fails one at a time."""
        near = {k: self._nearest(k, parts) for k in self.free if (k, parts) not in self._stuck}
        near = {k: value for k, value in near.items() if abs(value - self.x[k]) < _NEAR}
        if near and not self._fix(near):
            for k in sorted(near, key=lambda k: abs(near[k] - self.x[k])):
                if len(near) == 1 or not self._fix({k: near[k]}):
                    self._stuck.add((k, parts))

    def find_rigid(self) -> None:
        """Mark the angles that return to their values after a perturbation: they cannot move."""
        is_loose, rng = self._low < self._high, self._refitter.rng
        perturbed = np.array(self.x) + is_loose * _PERTURBATION * np.array(angles(rng, len(self.x)))
        if x := self._fit(perturbed.tolist()):
            self.rigid.update(k for k in self.free if abs(x[k] - self.x[k]) < _PERTURBATION**3)

    def _nearest(self, k: int, parts: int) -> float:
        return self.x[k] - math.remainder(self.x[k], self._turns[k] / parts)

    def _fix(self, values: dict[int, float]) -> bool:
        x = self.x.copy()
        for k, value in values.items():
            x[k] = self._low[k] = self._high[k] = value
        has_moved = max([abs(x[k] - self.x[k]) for k in values]) > _ROUNDING
        if has_moved and not (x := self._fit(x)):
            self._low[[*values]], self._high[[*values]] = -math.inf, math.inf
            return False
        self.x, self.free = x, [k for k in self.free if k not in values]
        return True

    def _fit(self, x: list[float]) -> list[float]:
        """The angles after a descent from `x`; empty if there is no fit or no time."""
        found = self._refitter.editor.fit(self._pieces, x) if self._refitter.has_time() else None
        return found.x if found and found.is_fit and found.cost <= self._max_cost else []
