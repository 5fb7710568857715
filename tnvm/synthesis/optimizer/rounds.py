"""The optimisation: rounds of cutting the circuit, working on the stretches and joining them.

What a round does follows from the seed and the rounds before it, so workers change no result.
"""

import contextlib
import itertools
import math
import random
from collections.abc import Callable, Generator, Iterator

from tnvm.support import clock
from tnvm.synthesis.budget import Budget
from tnvm.synthesis.crew import Crew
from tnvm.synthesis.job import DEFAULT_ERROR
from tnvm.synthesis.optimizer.errands import Errand, Task
from tnvm.synthesis.optimizer.minimal import is_minimal
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.steps import Body, Builder, Step, count_of, placed, sizes_of
from tnvm.synthesis.optimizer.stretches import Stretch, cut
from tnvm.synthesis.optimizer.ways import QUBIT_TRY, Way, microseconds, ways_for

_SEARCHING = 0.9  # of `max_error`; the rest is for writing the result
_FIRST_TRIES, _SETTING_UP = 4, 24  # for each entangler, and for each stretch
_ERRAND = 50_000  # microseconds
_MOST_COPIES = 4

Parts = list[Stretch | Step]


def default_tries(plan: Plan, body: Body) -> int:
    """Fewer where each takes longer than on qubits."""
    count = count_of(body.steps)
    return 24 * count + round(min(1000 + 30 * count**2, 60_000) * QUBIT_TRY / microseconds(plan))


class Rounds:
    def __init__(
        self, plan: Plan, body: Body, max_error: float, budget: Budget, seconds_left: Callable[[], float]
    ) -> None:
        self._plan, self._max_error, self._budget = plan, max_error, budget
        self._seconds_left, self._overhead = seconds_left, 0.0
        self._current, self._drift, self.tries, self._streams = body, 0.0, 0, itertools.count()
        self._keep(body, sizes_of(body.steps))

    def improvements(self, crew: Crew) -> Generator[bool, None, None]:
        """After each errand, whether `best` is new."""
        for number in itertools.count():
            for way in ways_for(self._plan, number):
                if self.is_minimal or self.tries >= self._budget.tries or self._time() <= 0:
                    return
                yield from self._round(way, number, crew)
            self.tries += self.tries <= number  # even if there was nothing to try

    def _time(self) -> float:
        return self._seconds_left() - self._overhead

    def _keep(self, body: Body, sizes: tuple[int, int]) -> None:
        self.best, self._score, self.entanglers = body, self._plan.ranked(*sizes), sizes[0]
        self.is_minimal = is_minimal(self._plan, body.steps, self._max_error)

    def _round(self, way: Way, number: int, crew: Crew) -> Iterator[bool]:
        begun, parts = clock.now(), self._cut(way, number)
        tasks = list(self._tasks(way, number, parts, crew.width))
        self._overhead, found = clock.now() - begun, dict[int, Body]()
        outcomes = crew.outcomes(self._errands([task for _, task in tasks]))
        try:
            with contextlib.closing(outcomes), contextlib.suppress(TimeoutError):
                for (place, _), (body, tries) in zip(tasks, itertools.chain.from_iterable(outcomes), strict=False):
                    if body and (place not in found or self._rank(body) < self._rank(found[place])):
                        found[place] = body
                    self.tries += tries
                    yield False
        finally:  # Ctrl-C keeps them too
            is_better = bool(found) and self._join(parts, found)
        yield is_better

    def _rank(self, body: Body) -> tuple[int, int]:
        return self._plan.ranked(*sizes_of(body.steps))

    def _cut(self, way: Way, number: int) -> Parts:
        """The cuts move from round to round."""
        steps, rng = self._current.steps, random.Random(hash((self._plan.key, number)))
        first = way.length if count_of(steps) <= way.length else rng.randint(way.length // 4, way.length)
        lengths = itertools.chain([first], itertools.repeat(way.length))
        return cut(steps, way.kinds, way.width, lengths, is_backwards=number % 2 == 1)

    def _tasks(self, way: Way, number: int, parts: Parts, workers: int) -> Iterator[tuple[int, Task]]:
        """Each round has twice the tries of the last, until they go to several copies of a task."""
        counts = {k: count_of(part.steps) for k, part in enumerate(parts) if isinstance(part, Stretch)}
        counts = {place: count for place, count in counts.items() if count}
        total, left = sum(counts.values()), self._budget.tries - self.tries
        each = min(way.share * _FIRST_TRIES * 2 ** min(number, 20), max(left / max(total, 1), 1))
        exact = min(self._max_error, DEFAULT_ERROR) / 2
        spare = max(_SEARCHING * self._max_error - exact - self._current.error, 0)
        for place, count in counts.items():
            wires, steps = parts[place].wires, parts[place].steps  # type: ignore[union-attr]
            plan, share = self._plan.within(wires), count / total
            if not way.suits(plan, steps):
                continue
            tries, copies = _SETTING_UP + math.ceil(each * count), _MOST_COPIES
            if self._budget.timeout < math.inf:  # no result is fixed then
                copies = 2 * workers if workers > 1 else 1
            most = way.most(plan)
            copies = min(-(-copies // len(counts)), -(-tries // most))
            allowance = spare * min(share * 8.0 ** min(number - 2, 20), 1)  # the cheapest cuts come first
            for _ in range(copies):
                if (own := int(min(tries // copies, most, left))) > 0:
                    left -= own
                    yield place, Task(way.run, plan, steps, own, next(self._streams), allowance, exact * share / 8)

    def _errands(self, tasks: list[Task]) -> Iterator[Errand]:
        batch, effort, each = list[Task](), 0.0, microseconds(self._plan)
        for task in tasks:
            batch.append(task)
            effort += task.tries * each
            if (effort >= _ERRAND or task is tasks[-1]) and self._time() > 0:
                yield Errand(batch, self._time())
                batch, effort = [], 0.0

    def _join(self, parts: Parts, found: dict[int, Body]) -> bool:
        joined, limit = Builder(), _SEARCHING * self._max_error
        joined.charge(self._current.phase, self._current.error)
        for place, part in enumerate(parts):
            if not isinstance(part, Stretch):
                joined.steps.append(part)
            elif (body := found.get(place)) and joined.error + body.error <= limit and self._affords(body, part):
                joined.extend(body, part.wires)
            else:
                joined.steps += placed(part.steps, part.wires)
        score = self._plan.ranked(*(sizes := sizes_of(joined.steps)))
        if score[0] <= self._score[0]:
            self._current = joined.body()
        if is_better := score < self._score:
            self._keep(self._current, sizes)
        return is_better

    def _affords(self, body: Body, old: Stretch) -> bool:
        """A rewrite that gains no entangler lets the search drift, for a share of the error."""
        if count_of(body.steps) < count_of(old.steps):
            return True
        if is_cheap := self._drift + body.error < min(self._max_error, DEFAULT_ERROR) / 4:
            self._drift += body.error
        return is_cheap
