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
from tnvm.lang.running import chain
from tnvm.lang.running.analysis import StaticAnalysis
from tnvm.lang.running.chain import Ends, Results
from tnvm.lang.running.checkpoints import Checkpoint, ResumableInterpreter, stops_of
from tnvm.lang.running.interpreter import Backend, Digits, Interpreter, Wire
from tnvm.lang.running.simulation import NewState, Simulation
from tnvm.sim import sampling

Split = Callable[[State, Digits, Any], Mapping[Digits, Any]]  # shares a weight among outcomes

MAX_EXACT_MEASUREMENTS = 100_000
MAX_EXACT_OUTCOMES = 1 << 20
MAX_EXACT_BRANCHES = 10_000  # from the first while loop on
_MAX_WORK, _FEW_BRANCHES = 1_000_000, 128  # instructions of those branches, unless they are few
_NUMBERS_PER_INSTRUCTION = 64  # that are copied and compared in the same time
_MAX_HELD = 1 << 22  # numbers, in the checkpoints at which shots wait for each other
_FEW_OUTCOMES = 256
_MAX_EXAMINED = 1 << 20  # amplitudes
_UNENTANGLED = 1e-12


def draw(generator: np.random.Generator, state: State, axes: Digits) -> Digits:
    """Draw one outcome. Among a few, plain Python is several times as fast as NumPy."""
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
    kept = np.flatnonzero(shares >= chain.NEGLIGIBLE)
    if len(kept) > MAX_EXACT_OUTCOMES:
        raise _too_much(f"{MAX_EXACT_OUTCOMES:,} outcomes of one measurement")
    digits = np.transpose(np.unravel_index(kept, [state.radices[axis] for axis in axes]))
    return dict(zip(map(tuple, digits.tolist()), shares[kept].tolist(), strict=True))


def distribution(
    program: ir.TracedProgram,
    arguments: list[ir.Number],
    new_state: NewState,
    shots: int | None,
    generator: np.random.Generator,
    max_repeats: int,
) -> Results:
    """The count of each result, or without `shots` its probability."""
    split: Split = functools.partial(_split_shots, generator) if shots else _split_probability
    explorer = _BranchExplorer(
        program, arguments, new_state, split, max_repeats, is_exact=not shots
    )
    if not shots:
        return chain.probabilities(lambda start: explorer.follow(start, 1.0), max_repeats)
    found, waiting = explorer.follow(None, shots)
    while waiting:
        starts, waiting = waiting, Counter()
        for start, count in starts.items():
            explorer.follow(start, count, (found, waiting))
    return found


class _BranchExplorer:
    """Follows every branch from a checkpoint to the next ones, and keeps count of the work."""

    def __init__(
        self,
        program: ir.TracedProgram,
        arguments: list[ir.Number],
        new_state: NewState,
        split: Split,
        max_repeats: int,
        is_exact: bool,
    ) -> None:
        self._slots, self._results = program.slots(arguments), program.results
        self._head, self._tail = _head_and_tail(program.body)
        self._stops = stops_of(self._head)
        self._new_state, self._split, self._max_repeats = new_state, split, max_repeats
        self._is_exact = is_exact
        self._num_measurements = self._num_in_loops = self._work = 0

    def follow(self, start: Checkpoint | None, weight: Any, ends: Ends | None = None) -> Ends:
        """Share a weight among the results and the checkpoints that come next."""
        ends = ends or (Counter(), Counter())
        branches = [_Branch(None, weight, self._split)]
        while branches:
            branch, work = branches.pop(), 0
            with contextlib.suppress(_NegligibleError):
                work = self._run(start, branch, ends)
            branches += branch.forks
            if self._is_exact:
                self._count(branch, work, is_in_loop=start is not None)
        return ends

    def _run(self, start: Checkpoint | None, branch: "_Branch", ends: Ends) -> int:
        """Add one branch to `ends`. It returns its work, in instructions or their equivalent."""
        (results, checkpoints), slots = ends, self._slots.copy()
        simulation = Simulation(self._new_state, branch.choose, branch.choose_unseen)

        def may_stop() -> bool:
            held = (len(checkpoints) + 1) * (simulation.size + len(slots))
            return self._is_exact or held <= _MAX_HELD

        runner = ResumableInterpreter(slots, simulation, self._max_repeats, self._stops, may_stop)
        stop = runner.follow(self._head, start)
        work = runner.num_steps + (simulation.size + len(slots)) // _NUMBERS_PER_INSTRUCTION
        if stop:
            repeats = 0 if self._is_exact else runner.repeats  # the chain counts its own
            checkpoint = Checkpoint(stop, slots, simulation.snapshot(), repeats)
            checkpoints[checkpoint] += branch.weight
            return work
        wires = _wires_read(self._tail, slots, simulation, self._max_repeats)
        axes, weight = simulation.axes_of(wires), branch.weight
        shares = self._split(simulation.state(), axes, weight) if axes else {(): weight}
        for digits, weight in shares.items():
            final = Backend(dict(zip(wires, digits, strict=True)))
            Interpreter(slots, final, self._max_repeats).run(self._tail)
            results[tuple([slots[slot] for slot in self._results])] += weight
        return work + len(shares) * len(self._tail)

    def _count(self, branch: "_Branch", work: int, is_in_loop: bool) -> None:
        """Forks count as they are found, so a program with too many is refused early."""
        self._num_measurements += branch.num_measurements
        if self._num_measurements > MAX_EXACT_MEASUREMENTS:
            raise _too_much(f"{MAX_EXACT_MEASUREMENTS:,} measurements before gates")
        if is_in_loop:
            self._num_in_loops += len(branch.forks) + (not branch.is_fork)
            self._work += work
        is_costly = self._work > _MAX_WORK and self._num_in_loops > _FEW_BRANCHES
        if is_costly or self._num_in_loops > MAX_EXACT_BRANCHES:
            raise _too_much(f"{MAX_EXACT_BRANCHES:,} short branches through while loops")


def _too_much(limit: str) -> ResourceError:
    return ResourceError(
        f"an exact expectation follows at most {limit}, and this program has more; "
        "pass shots= for an estimate"
    )


class _NegligibleError(Exception):
    """Every outcome from here on is too unlikely to matter."""


def _head_and_tail(body: ir.Block) -> tuple[ir.Block, ir.Block]:
    """Split a body before its longest tail that needs only measured digits, and no amplitudes."""
    for cut in range(len(body), 0, -1):
        for inner in ir.walk(body[cut - 1]):
            if isinstance(inner, ir.Apply) or (isinstance(inner, ir.Release) and inner.verify):
                return body[:cut], body[cut:]
    return (), body


def _wires_read(
    tail: ir.Block, slots: list[ir.Number], simulation: Simulation, max_repeats: int
) -> list[Wire]:
    analysis = StaticAnalysis(slots, max_repeats)
    analysis.run(tail)
    return [w for w in simulation.axes if analysis.misses_wires or w in analysis.usage.measured]


class _Branch:
    """Runs that share their first outcomes. Other outcomes are recorded in `forks`."""

    def __init__(self, history: Any, weight: Any, split: Split) -> None:
        self.weight, self.forks, self.num_measurements = weight, list[_Branch](), 0
        self._history = history  # the last outcome and the history before it, which forks share
        self._split, self.is_fork = split, history is not None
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
        self.forks += [_Branch((fork, self._history), share, self._split) for fork, share in others]
        self._history = digits, self._history
        return digits

    def choose_unseen(self, state: State, axes: Digits) -> Digits:
        """Pick an unrecorded outcome. Wires that are not entangled with the others need no fork."""
        if state.size <= _MAX_EXAMINED:
            shape = [state.radices[axis] for axis in axes]
            rows = np.moveaxis(state.read().reshape(state.radices), axes, range(len(axes)))
            rows = rows.reshape(math.prod(shape), -1)
            likeliest = np.linalg.norm(rows, axis=1).argmax()
            rest = rows[likeliest] / np.linalg.norm(rows[likeliest])
            if np.linalg.norm(rows - np.outer(rows @ rest.conj(), rest)) < _UNENTANGLED:
                return tuple(map(int, np.unravel_index(likeliest, shape)))
        return self.choose(state, axes)
