"""The optimisation: rounds of cutting the circuit, working on the stretches and joining them.

What a round does follows from the seed and the rounds before it, so workers change no result.
"""

import contextlib
import itertools
import math
import random
from collections.abc import Callable, Generator, Iterator

from tnvm.runtime import clock
from tnvm.runtime.budget import Budget
from tnvm.runtime.pool import WorkerPool
from tnvm.synthesis.job import DEFAULT_ERROR
from tnvm.synthesis.optimizer.cancel import cancelled
from tnvm.synthesis.optimizer.errands import Errand, Task, levelled
from tnvm.synthesis.optimizer.minimal import is_minimal
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.steps import Body, Builder, Step, count_of, sizes_of
from tnvm.synthesis.optimizer.stretches import Stretch, cut
from tnvm.synthesis.optimizer.translate import from_cz
from tnvm.synthesis.optimizer.ways import QUBIT_TRY, Way, microseconds, ways_for

_SEARCHING = 0.9  # of `max_error`; the rest is for writing the result
# Microseconds: for each entangler at first; for each stretch; at least for an errand; for a task.
_FIRST_EFFORT, _SETTING_UP, _ERRAND, _LONGEST_TASK = 160, 960, 50_000, 400_000
_MOST_COPIES, _MOST_SCALE = 4, 6
_STALLED = 0.98  # of the count


def default_tries(plan: Plan, body: Body) -> int:
    """Fewer where each takes longer than on qubits."""
    count = count_of(body.steps)
    return math.ceil(
        (24 * count + min(1000 + 30 * count**2, 60_000)) * QUBIT_TRY / microseconds(plan)
    )


class Rounds:
    """`best` is the first body that was as good as any. The search goes on from the latest."""

    def __init__(
        self,
        plan: Plan,
        body: Body,
        max_error: float,
        budget: Budget,
        seconds_left: Callable[[], float],
    ) -> None:
        self._plan, self._max_error, self._budget = plan, max_error, budget
        self._exact = min(max_error, DEFAULT_ERROR) / 2  # kept back from approximations
        self._seconds_left, self._cutting = seconds_left, 0.0
        self._current, self._drift, self.tries, self._streams = body, 0.0, 0, itertools.count()
        self._keep(body, sizes_of(body.steps))

    def improvements(self, pool: WorkerPool) -> Generator[bool, None, None]:
        """After each errand, whether `best` is new."""
        widest_refit = 0
        for number in itertools.count():
            count, tries = self.entanglers, self.tries
            for way in ways_for(self._plan, widest_refit):
                if self.is_minimal or self.tries + 1 > self._budget.tries or not self.has_time():
                    return
                yield from self._round(way, number, pool)
            if self.tries == tries:  # nothing can be tried
                return
            # A refit gives up all structure, so it waits until the other ways have stalled.
            widest_refit = 0 if self.entanglers < _STALLED * count else 4 + (number > 2)

    def by_way_of_cz(self, body: Body, pool: WorkerPool) -> Generator[bool, None, None]:
        """The annealer needs CZ. Half of the budget goes to the same circuit in that gate."""
        kept = self._time() / 2 if self._budget.timeout < math.inf else 0
        budget = self._budget._replace(tries=self._budget.tries / 2)
        other = Rounds(
            self._plan.with_cz(), body, self._max_error / 2, budget, lambda: self._time() - kept
        )
        try:
            with contextlib.closing(other.improvements(pool)) as improvements:
                for _ in improvements:
                    self.tries = other.tries
                    yield False
        finally:  # Ctrl-C keeps it too
            body = cancelled(self._plan, from_cz(self._plan, other.best))
            is_better = body.error <= _SEARCHING * self._max_error and self._offer(body)
        yield is_better

    def has_time(self) -> bool:
        return self._time() > 0

    def _time(self) -> float:
        return self._seconds_left() - self._cutting

    def _keep(self, body: Body, sizes: tuple[int, int]) -> None:
        self.best, self._score, self.entanglers = body, self._plan.ranked(*sizes), sizes[0]
        self.is_minimal = is_minimal(self._plan, body.steps, self._max_error)

    def _round(self, way: Way, number: int, pool: WorkerPool) -> Iterator[bool]:
        begun, parts = clock.now(), self._cut(way, number)
        stretches = {
            k: p for k, p in enumerate(parts) if isinstance(p, Stretch) and count_of(p.steps)
        }
        tasks = list(self._tasks(way, number, stretches, pool.width))
        # An errand is told its time as it is sent, so against the clock none waits for a worker.
        is_timed = pool.width > 1 and self._budget.timeout < math.inf
        if is_timed and way.can_pace and self._budget.tries == math.inf:
            tasks = levelled(tasks, pool.width, way.microseconds)
        self._cutting, found = clock.now() - begun, dict[int, list[Body]]()
        batches = pool.outcomes(self._errands(way, [task for _, task in tasks]), 1 - is_timed)
        try:
            with contextlib.closing(batches), contextlib.suppress(TimeoutError):
                outcomes = itertools.chain.from_iterable(batches)
                for (body, tries), (place, _) in zip(outcomes, tasks, strict=False):
                    found.setdefault(place, []).extend([body] if body else [])
                    self.tries += tries
                    yield False
        finally:  # Ctrl-C keeps them too
            is_better = any(found.values()) and self._join(parts, found)
        yield is_better

    def _cut(self, way: Way, number: int) -> list[Stretch | Step]:
        """The cuts move from round to round."""
        steps, lengths = self._current.steps, [way.length]
        if count_of(steps) > way.length:
            lengths = [random.Random(hash((self._plan.key, number))).randint(1, way.length)]
        endless = itertools.chain(lengths, itertools.repeat(way.length))
        return cut(steps, way.kinds, way.width, endless, is_backwards=number % 2 == 1)

    def _tasks(
        self, way: Way, number: int, stretches: dict[int, Stretch], workers: int
    ) -> Iterator[tuple[int, Task]]:
        """Each round has twice the tries of the last, until they go to several copies of a task."""
        total, left = count_of(self._current.steps), self._budget.tries - self.tries
        slots, scale = self._shares(len(stretches), workers)
        rate = scale * way.share / way.microseconds
        whole = min(rate * _FIRST_EFFORT * 2 ** min(number, 20) * total, left)
        most, setting_up = (
            math.ceil(own) for own in (rate * _LONGEST_TASK, _SETTING_UP / way.microseconds)
        )
        spare = max(_SEARCHING * self._max_error - self._exact - self._current.error, 0)
        for k, (place, (wires, steps)) in enumerate(stretches.items()):
            if not way.suits(plan := self._plan.within(wires), steps):
                continue
            share = count_of(steps) / total
            tries, copies = (
                setting_up + math.ceil(share * whole),
                len(range(k, slots, len(stretches))),
            )
            copies = copies if scale > 1 else min(copies, math.ceil(tries / most))
            allowance = spare * min(share * 8.0 ** min(number - 2, 20), 1)  # the cheapest first
            for _ in range(copies):
                if own := int(min(math.ceil(tries / copies), most, left)):
                    left, errors = left - own, (allowance, self._exact * share / 8)
                    yield place, Task(way.run, plan, steps, own, next(self._streams), *errors)

    def _shares(self, stretches: int, workers: int) -> tuple[int, float]:
        """The most tasks in a round, and how many times as long as usual each is."""
        if self._budget.timeout == math.inf:  # then the workers must not matter
            return max(stretches, _MOST_COPIES), 1
        # Workers wait while the circuit is joined and cut, so they get longer tasks.
        longer = min(max(self._time() * 1e6 / (4 * _LONGEST_TASK), 1), _MOST_SCALE)
        return workers * math.ceil(stretches / workers), longer if workers > 1 else 1

    def _errands(self, way: Way, tasks: list[Task]) -> Iterator[Errand]:
        batch, effort = list[Task](), 0.0
        for task in tasks:
            batch.append(task)
            effort += task.tries * way.microseconds
            if (effort >= _ERRAND or task is tasks[-1]) and self.has_time():
                yield Errand(batch, self._time())
                batch, effort = [], 0.0

    def _join(self, parts: list[Stretch | Step], found: dict[int, list[Body]]) -> bool:
        joined, ranked = Builder(), self._plan.ranked
        joined.charge(self._current.phase, self._current.error)
        for place, part in enumerate(parts):
            if not isinstance(part, Stretch):
                joined.steps.append(part)
                continue
            bodies = found.get(place, [])
            if bodies[1:]:
                bodies.sort(key=lambda body: ranked(*sizes_of(body.steps)))
            is_taken = bodies and self._affords(bodies[0], part, joined.error)
            joined.extend(bodies[0] if is_taken else Body(part.steps), part.wires)
        return self._offer(joined.body())

    def _offer(self, body: Body) -> bool:
        """Whether it is the best so far."""
        score = self._plan.ranked(*(sizes := sizes_of(body.steps)))
        if score[0] <= self._score[0]:
            self._current = body
        if is_better := score < self._score:
            self._keep(self._current, sizes)
        return is_better

    def _affords(self, body: Body, old: Stretch, spent: float) -> bool:
        """A rewrite that gains no entangler lets the search drift, for a share of the error."""
        drift = self._drift + body.error * (count_of(body.steps) >= count_of(old.steps))
        if spent + body.error > _SEARCHING * self._max_error or drift > self._exact / 2:
            return False
        self._drift = drift
        return True
