"""Exact probabilities through while loops: checkpoints are the states of a Markov chain."""

import heapq
from collections import Counter
from collections.abc import Callable

import numpy as np

from tnvm.errors import InvalidValueError, ResourceError
from tnvm.lang.program import Number
from tnvm.lang.running.checkpoints import Checkpoint
from tnvm.lang.running.interpreter import too_many_repeats
from tnvm.support.checks import Array

Results = Counter[tuple[Number, ...]]
Ends = tuple[Results, Counter[Checkpoint]]  # the weight of each result and next checkpoint

NEGLIGIBLE = 1e-15
MAX_MEAN_REPEATS = 10**8  # rounding errors grow with the number of rounds
_LEFT_OUT = 1e-12  # the probability of all the checkpoints that are not followed
_TOLERANCE = 1e-8  # of their share in a mean


def probabilities(follow: Callable[[Checkpoint | None], Ends], max_repeats: int) -> Results:
    chain, least = _Chain(follow), NEGLIGIBLE
    while True:
        chain.grow(least)
        visits = chain.visits(max_repeats)
        if (left_out := sum(visits[k] for k in chain.open)) <= _LEFT_OUT:
            break
        chain.open, least = {k: visits[k] for k in chain.open}, least / 100
    found: Results = Counter()
    for k, results in chain.results.items():
        for result, chance in results.items():
            found[result] += visits[k] * chance
    if left_out:
        _require_light_tail(found, left_out)
    return found


def _require_light_tail(found: Results, left_out: float) -> None:
    """Raise if the runs left out, with results as large as any seen, could change the mean."""
    sizes = np.abs(np.array(list(found), float))
    means = np.array(list(found.values())) @ sizes
    if (left_out * sizes.max(axis=0) > _TOLERANCE * np.maximum(means, 1)).any():
        raise InvalidValueError(
            "a result grows so fast with the rounds of a while loop that its mean rests on the "
            "rarest runs, or is infinite; bound it with numpy.minimum, or look at sample()"
        )


class _Chain:
    """A Markov chain with numbered states, of which 0 is the beginning of the program."""

    def __init__(self, follow: Callable[[Checkpoint | None], Ends]) -> None:
        self.open = {0: 1.0}  # states not yet followed, each with a lower bound on its probability
        self.results: dict[int, Results] = {}
        self._follow = follow
        self._states: list[Checkpoint | None] = [None]
        self._numbers: dict[Checkpoint, int] = {}
        self._moves: dict[int, dict[int, float]] = {}  # without those from a state to itself

    def grow(self, least: float) -> None:
        """Follow the states that are at least so likely, the likeliest first."""
        heap = sorted((-chance, k) for k, chance in self.open.items())
        while heap and -heap[0][0] >= least:
            _, k = heapq.heappop(heap)
            if k not in self.open:
                continue
            self.results[k], checkpoints = self._follow(self._states[k])
            moves = {self._number(checkpoint): chance for checkpoint, chance in checkpoints.items()}
            self._moves[k] = {other: chance for other, chance in moves.items() if other != k}
            reach, leaving = self.open.pop(k), self._leaving(k)
            for other in [state for state in moves if state not in self._moves]:
                self.open[other] = self.open.get(other, 0) + reach * moves[other] / leaving
                heapq.heappush(heap, (-self.open[other], other))

    def visits(self, max_repeats: int) -> Array:
        """How often a run is in each state, on average."""
        size = len(self._states)
        if size == 1:
            return np.ones(1)
        from scipy.sparse import csc_array
        from scipy.sparse.linalg import splu

        entries = [(self._leaving(k) if k in self._moves else 1.0, k, k) for k in range(size)]
        entries += [(-p, to, k) for k, moves in self._moves.items() for to, p in moves.items()]
        values, rows, columns = zip(*entries, strict=True)
        try:
            visits: Array = splu(csc_array((values, (rows, columns)))).solve(np.eye(1, size)[0])
            repeats = np.abs(visits).sum() - size
        except RuntimeError:  # it is singular: some states have no way out
            repeats = np.inf
        if not repeats <= min(max_repeats, MAX_MEAN_REPEATS):
            raise too_many_repeats(max_repeats) if max_repeats < MAX_MEAN_REPEATS else _endless()
        return visits

    def _number(self, checkpoint: Checkpoint) -> int:
        number = self._numbers.setdefault(checkpoint, len(self._states))
        if number == len(self._states):
            self._states.append(checkpoint)
        return number

    def _leaving(self, k: int) -> float:
        """The probability of leaving state k, as a sum: 1 minus staying would lose a small one."""
        return sum(self.results[k].values()) + sum(self._moves[k].values())


def _endless() -> ResourceError:
    return ResourceError(
        f"while loops repeat more than {MAX_MEAN_REPEATS:,} times in an average run, which is "
        "too many for an exact expectation; check that they end, or make success likelier"
    )
