"""Cache blocking for states: cut a chain into stages that each touch only a few wires.

A stage runs on one tile of the state at a time. The tile's last axis is made of wires that the
stage leaves alone, so every kernel gets whole vectors, whichever wires its gate is on.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tnvm.compiler.fusion import ChainStep, FusedBlock, fuse, is_diagonal
from tnvm.compiler.graph import Chain, Factor, Graph
from tnvm.compiler.observables import Hermitian

TILE = 1 << 14  # elements: a tile of the state and one of its cotangent fit a level 2 cache
_PASSIVE = 16  # the least extent of a tile's last axis
_UNSTAGED = 64  # elements; a state this small gains nothing from whole vectors
_LOOK_AHEAD = 1024  # steps that a stage may pass over, which keeps planning linear


class Stage(NamedTuple):
    items: list[Any]  # steps, or an observable's terms
    active: tuple[int, ...]  # the wires that they touch: a tile's first axes
    passive: tuple[int, ...]  # the wires that make up its last axis
    fixed: dict[int, int]  # only tiles with these wires at these levels are visited

    def layout(self, radices: tuple[int, ...]) -> tuple[tuple[int, ...], dict[int, int]]:
        """A tile's shape, and the axis of each active wire."""
        last = math.prod(radices[wire] for wire in self.passive)
        shape = (*(radices[wire] for wire in self.active), last)
        return shape, {wire: axis for axis, wire in enumerate(self.active)}


def state_steps(graph: Graph) -> list[ChainStep]:
    """The fused plan that every device runs on a state."""
    chain = graph.body
    assert isinstance(chain, Chain)
    return fuse(chain.factors, chain.radices, chain.dim)


def stage_steps(steps: Sequence[ChainStep], radices: tuple[int, ...]) -> list[Stage]:
    stages = []
    for items, active in _gather(steps, lambda step: step.wires, is_diagonal, radices):
        fixed: dict[int, int] = {}
        if _dim(active, radices) > _capacity(radices) and not isinstance(items[0], FusedBlock):
            items[0], fixed = items[0].without_controls(radices)
        stages.append(_stage(items, active - fixed.keys(), fixed, radices))
    return stages


def stage_terms(observable: Hermitian, is_mean: bool) -> list[Stage]:
    """The stages of an observable. An op that needs the whole state has a stage with one tile."""
    (terms, ops), radices = observable.parts(is_mean), observable.radices

    def wires_of(term: tuple[Factor, ...]) -> list[int]:
        return [wire for factor in term for wire in factor.wires]

    groups = _gather(terms, wires_of, lambda _: True, radices)
    whole = [Stage([op], tuple(range(len(radices))), (), {}) for op in ops]
    return [_stage(items, active, {}, radices) for items, active in groups] + whole


def _dim(wires: Any, radices: tuple[int, ...]) -> int:
    return math.prod([radices[wire] for wire in wires])


def _capacity(radices: tuple[int, ...]) -> int:
    """The largest dimension of a stage's active wires."""
    size = math.prod(radices)
    if size <= _UNSTAGED:
        return size
    return TILE // _PASSIVE if size >= TILE else size // (_PASSIVE // 2)


def _gather(
    items: Sequence[Any],
    wires_of: Callable[[Any], Sequence[int]],
    commutes: Callable[[Any], bool],
    radices: tuple[int, ...],
) -> list[tuple[list[Any], set[int]]]:
    """Greedy groups that fit a tile. On a shared wire, only commuting items are reordered."""
    capacity, waiting, groups = _capacity(radices), deque(items), []
    while waiting:
        taken = [waiting.popleft()]
        active, blocked, passed = set(wires_of(taken[0])), set[int](), list[Any]()
        dim, touched = _dim(active, radices), set[int]()  # by what was passed over
        while (
            waiting
            and dim <= capacity
            and len(passed) < _LOOK_AHEAD
            and len(blocked) < len(radices)
        ):
            item = waiting.popleft()
            wires = wires_of(item)
            grown = dim * _dim([wire for wire in wires if wire not in active], radices)
            if grown <= capacity and (blocked if commutes(item) else touched).isdisjoint(wires):
                taken.append(item)
                active.update(wires)
                dim = grown
            else:
                passed.append(item)
                touched.update(wires)
                blocked.update(() if commutes(item) else wires)
        waiting.extendleft(reversed(passed))
        groups.append((taken, active))
    return groups


def _stage(
    items: list[Any], active: set[int], fixed: dict[int, int], radices: tuple[int, ...]
) -> Stage:
    """Fill the tile with the lowest idle wires, so that it is read in long contiguous runs."""
    passive, size = list[int](), _dim(active, radices)
    for wire in reversed(range(len(radices))):
        if wire not in active and wire not in fixed:
            if size * radices[wire] > TILE and (
                size > TILE or _dim(passive, radices) >= _PASSIVE // 2
            ):
                break
            passive.append(wire)
            size *= radices[wire]
    return Stage(items, tuple(sorted(active)), tuple(passive[::-1]), fixed)
