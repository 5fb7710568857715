"""What a pass is: a function from blocks to other steps that do the same, up to phase."""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tnvm.runtime import clock
from tnvm.support.checks import Array
from tnvm.transpiler.cost import Cost
from tnvm.transpiler.ir.steps import Block, Step
from tnvm.transpiler.machine.basis import Basis

WHOLE_CIRCUIT = 4096  # wires. The validator's tableau grows as the square of this
QUBIT_TRY = 40  # microseconds for a descent on qubits
_GLANCE = 0.02  # seconds between looks at the clock, at least
_LEEWAY = 3  # the factor by which the clock may change the tries


@dataclass
class Context:
    """What a pass may ask and spend. All but the first two matter only to a search."""

    cost: Cost
    negligible: float  # the error that it may spend for no gain,
    allowance: float = 0.0  # and on fewer entanglers
    key: int = 0  # its random numbers follow from these two
    stream: int = 0
    tries: int = 0
    free_starts: frozenset[int] = frozenset()  # wires that it may swap for free before a block,
    free_ends: frozenset[int] = frozenset()  # and after it
    seconds: float | None = None  # if given, it makes more tries or fewer, to take so long
    deadline: float = math.inf
    on_halt: Callable[[], None] | None = None  # for work that does not look at the clock

    def has_time(self) -> bool:
        return clock.now() < self.deadline

    def affords(self, distances: Array) -> Array:
        """Which approximations, of these errors, fit in the allowance if the cheapest go first."""
        order, is_affordable = np.argsort(distances), np.empty(len(distances), bool)
        is_affordable[order] = np.cumsum(distances[order]) <= self.allowance
        return is_affordable

    def spend(self, advance: Callable[[int, int], None], begun: float) -> None:
        """Call `advance(done, all)` until the tries are made, and leave their number in `tries`.

        Without `seconds` the clock only groups the tries, which changes no result.
        """
        done, step, tries, ready = 0, 1, self.tries, clock.now()
        while done < tries and self.has_time():
            earlier, done = clock.now(), min(done + step, tries)
            advance(done, tries)
            step *= 2 if (now := clock.now()) - earlier < _GLANCE else 1
            if self.seconds and now > ready:
                in_time = done * (begun + self.seconds - ready) / (now - ready)
                tries = math.ceil(min(max(in_time, self.tries / _LEEWAY), self.tries * _LEEWAY))
        self.tries = done


BlockRewriter = Callable[[Block, Context], list[Step] | None]
Rewriter = Callable[[list[Block], Context], Iterable[list[Step] | None]]


class Pass(NamedTuple):
    """The scheduler partitions the circuit for it, and validates and scores what it returns."""

    rewrite: Rewriter  # for each block, other steps or None
    takes: Callable[[Step], bool]  # the steps that a block may hold,
    width: int = WHOLE_CIRCUIT  # on at most so many wires


class SearchPass(NamedTuple):
    """A pass that gains more with more tries."""

    rule: Pass
    length: int  # the most entanglers in a block
    share: float  # of the time
    microseconds: float = QUBIT_TRY  # for a try
    suits: Callable[[Block], bool] = lambda _: True
    max_wires: float = math.inf  # that the whole circuit may use
    can_pace: bool = True  # whether it heeds `Context.seconds`


class Passes(NamedTuple):
    """All that a scheduler runs."""

    cheap: Callable[[Basis], Iterable[Pass]]
    # For a round, by its number and by whether the round before it stalled.
    search: Callable[[Basis, int, bool], Iterable[SearchPass]]


def blockwise(rewrite: BlockRewriter) -> Rewriter:
    """For a pass that looks at one block at a time."""
    return functools.partial(_each, rewrite)


def _each(rewrite: BlockRewriter, blocks: list[Block], context: Context) -> list[list[Step] | None]:
    return [rewrite(block, context) for block in blocks]
