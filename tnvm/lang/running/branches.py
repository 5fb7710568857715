"""The distribution of a program's results, with each branch of its measurements simulated once.

Measurements that no gate follows need no branch of their own: they are read off the final state.
"""

import bisect
import contextlib
import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tnvm.devices.state import State
from tnvm.errors import ResourceError
from tnvm.lang import program as ir
from tnvm.lang.running.interpreter import Digits, Interpreter, Machine, Wire
from tnvm.lang.running.simulation import NewState, Simulation
from tnvm.lang.running.survey import Survey
from tnvm.sim import sampling

Split = Callable[[State, Digits, Any], Mapping[Digits, Any]]  # shares a weight among outcomes
Results = Counter[tuple[ir.Number, ...]]

MAX_EXACT_MEASUREMENTS = 100_000
MAX_EXACT_OUTCOMES = 1 << 20
_NEGLIGIBLE = 1e-15
_FEW_OUTCOMES = 256
_MAX_EXAMINED = 1 << 20  # amplitudes
_UNENTANGLED = 1e-12


def draw(generator: np.random.Generator, state: State, axes: Digits) -> Digits:
    """One outcome. Among a few, plain Python picks several times sooner than NumPy."""
    radices = [state.radices[axis] for axis in axes]
    if math.prod(radices) > _FEW_OUTCOMES:
        return next(iter(sampling.sample(state, axes, 1, generator)))
    edges = list(itertools.accumulate(state.probabilities(axes).tolist()))
    # A point in (0, total] never falls on an outcome of probability zero.
    index, digits = bisect.bisect_left(edges, (1 - generator.random()) * edges[-1]), []
    for radix in reversed(radices):
        index, digit = divmod(index, radix)
        digits.append(digit)
    return tuple(digits[::-1])


def _split_shots(generator: np.random.Generator, state: State, axes: Digits, shots: int) -> Any:
    return sampling.sample(state, axes, shots, generator)


def _split_probability(state: State, axes: Digits, weight: float) -> dict[Digits, float]:
    """The probability of each outcome that is not negligible."""
    shares = state.probabilities(axes)
    shares *= weight / shares.sum()
    kept = np.flatnonzero(shares >= _NEGLIGIBLE)
    if len(kept) > MAX_EXACT_OUTCOMES:
        raise _too_much(f"{MAX_EXACT_OUTCOMES:,} outcomes of one measurement")
    digits = np.transpose(np.unravel_index(kept, [state.radices[axis] for axis in axes]))
    return dict(zip(map(tuple, digits.tolist()), shares[kept].tolist(), strict=True))


def distribution(
    program: ir.Program,
    arguments: list[ir.Number],
    new_state: NewState,
    shots: int | None,
    generator: np.random.Generator,
    max_repeats: int,
) -> Results:
    """The count of each result, or without `shots` its probability."""
    split: Split = functools.partial(_split_shots, generator) if shots else _split_probability
    head, tail = _head_and_tail(program.body)
    found: Results = Counter()
    branches, num_measurements = [_Branch(None, shots or 1.0, split)], 0
    while branches:
        branch, slots = branches.pop(), program.slots(arguments)
        simulation = Simulation(new_state, branch.choose, branch.choose_unseen)
        with contextlib.suppress(_NegligibleError):
            Interpreter(slots, simulation, max_repeats).run(head)
            wires = _wires_read(tail, slots, simulation, max_repeats)
            axes = simulation.axes_of(wires)
            shares = split(simulation.state(), axes, branch.weight) if axes else {(): branch.weight}
            for digits, weight in shares.items():
                final = Machine(dict(zip(wires, digits, strict=True)))
                Interpreter(slots, final, max_repeats).run(tail)
                found[tuple([slots[slot] for slot in program.results])] += weight
        branches += branch.forks
        num_measurements += branch.num_measurements
        if not shots and num_measurements > MAX_EXACT_MEASUREMENTS:
            raise _too_much(f"{MAX_EXACT_MEASUREMENTS:,} measurements before gates")
    return found


def _too_much(limit: str) -> ResourceError:
    return ResourceError(
        f"an exact expectation follows at most {limit}, and this program has more; "
        "pass shots= for an estimate"
    )


class _NegligibleError(Exception):
    """Every way on from here is too unlikely to matter."""


def _head_and_tail(body: ir.Block) -> tuple[ir.Block, ir.Block]:
    """The tail is as much of the end as needs only digits, and no amplitudes."""
    for cut in range(len(body), 0, -1):
        for inner in ir.walk(body[cut - 1]):
            if isinstance(inner, ir.Apply) or (isinstance(inner, ir.Release) and inner.verify):
                return body[:cut], body[cut:]
    return (), body


def _wires_read(
    tail: ir.Block, slots: list[ir.Number], simulation: Simulation, max_repeats: int
) -> list[Wire]:
    survey = Survey(slots, max_repeats)
    survey.run(tail)
    return [w for w in simulation.axes if survey.misses_wires or w in survey.tally.measured]


class _Branch:
    """Runs that share their first outcomes. Where they part ways, it notes the forks."""

    def __init__(self, history: Any, weight: Any, split: Split) -> None:
        self.weight, self.forks, self.num_measurements = weight, list[_Branch](), 0
        self._history = history  # the last outcome and the history before it, which forks share
        self._split = split
        self._replay: list[Digits] = []

    def choose(self, state: State, axes: Digits) -> Digits:
        if not self.num_measurements:
            history = self._history
            while history:
                digits, history = history
                self._replay.append(digits)
        self.num_measurements += 1
        if self._replay:
            return self._replay.pop()
        shares = self._split(state, axes, self.weight)
        if not shares:
            raise _NegligibleError
        (digits, self.weight), *others = shares.items()
        self.forks += [_Branch((own, self._history), weight, self._split) for own, weight in others]
        self._history = digits, self._history
        return digits

    def choose_unseen(self, state: State, axes: Digits) -> Digits:
        """Wires that are not entangled with the others leave them the same whatever they show."""
        if state.size <= _MAX_EXAMINED:
            shape = [state.radices[axis] for axis in axes]
            rows = np.moveaxis(state.read().reshape(state.radices), axes, range(len(axes)))
            rows = rows.reshape(math.prod(shape), -1)
            likeliest = np.linalg.norm(rows, axis=1).argmax()
            rest = rows[likeliest] / np.linalg.norm(rows[likeliest])
            if np.linalg.norm(rows - np.outer(rows @ rest.conj(), rest)) < _UNENTANGLED:
                return tuple(map(int, np.unravel_index(likeliest, shape)))
        return self.choose(state, axes)
