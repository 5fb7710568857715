"""The search of `transpile`: candidates from routing and from rebuilding, by successive halving.

What a candidate is worth shows only once the passes have worked on it. So each gets a round of
them, the better half goes on to a longer round, and the last one gets the rest of the budget.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple, TypeVar

from tnvm.circuit.coupling import Edge
from tnvm.runtime import clock
from tnvm.runtime.budget import Budget
from tnvm.runtime.pool import WorkerPool
from tnvm.runtime.progress import Progress
from tnvm.runtime.status import Status
from tnvm.support.host import no_collection
from tnvm.synthesis.anytime import Anytime, Callback
from tnvm.transpiler.ir.steps import Program
from tnvm.transpiler.passes.base import QUBIT_TRY, Context
from tnvm.transpiler.result import Transpilation
from tnvm.transpiler.routing.logical import routables
from tnvm.transpiler.routing.mapper import Mapper
from tnvm.transpiler.routing.networks import find_network
from tnvm.transpiler.routing.tasks import MappingTask, find_route
from tnvm.transpiler.scheduling.scheduler import Scheduler
from tnvm.transpiler.search import GRACE, default_tries

T = TypeVar("T")
Search = Generator[None, None, T]  # it yields wherever it can be stopped
_MOST_CANDIDATES, _MOST_DEFAULT_TRIES = 12, 200_000
# Shares of the budget: for the first routes; for the first network; for their first round; and for
# more of whichever then leads. The rest goes to the passes.
_ROUTING, _REBUILDING, _FIRST_ROUND, _LEADER = 0.12, 0.15, 0.1, 0.35
_MOST_PLANNED = 15_000_000  # tries, or ten minutes; beyond that, the passes get them all
_HOPEFUL = 1.5  # the most that a candidate may cost, over the leader
_ROUND = 6  # the tries for each entangler in a first round, with the time to set it up


class _Candidate(NamedTuple):
    scheduler: Scheduler
    layout: Edge  # that it was made from
    is_rebuilt: bool


class Race(Anytime[Transpilation]):
    """It has a first candidate once it is made. `finish` makes the result for a program."""

    @no_collection()
    def __init__(
        self,
        logical: Scheduler,
        mapper: Mapper,
        finish: Callable[..., Transpilation],
        budget: Budget,
        begun: float,
    ) -> None:
        super().__init__(budget, logical.max_error, begun)
        self._logical, self._mapper, self._finish = logical, mapper, finish
        self._streams, self._tries, self._candidates = itertools.count(), 0, list[_Candidate]()
        self._routables = [*routables(logical, mapper.cost.basis, mapper.fixed)]
        for layout, program in filter(None, map(mapper.embedded, self._routables)):
            self._enter(program, layout)
        self._needs_routes = not (self._candidates and self._leader().is_minimal)
        if not self._candidates:
            routable = self._routables[-1]
            route = find_route(routable.problem, mapper.graph, None, self._context(0))
            if route is None:
                raise mapper.refusal()
            self._enter(mapper.routed(routable, route), route.initial)
        self._reported = self._leader().score
        self._note(count := self._reported.entanglers)
        tries = min(default_tries(count, mapper.cost.basis), _MOST_DEFAULT_TRIES)
        self._budget = budget.with_default(tries)
        self._deadline = clock.now() + budget.timeout  # it bounds the search alone

    def _improve(self, pool: WorkerPool, bar: Progress, callback: Callback) -> Status:
        search = self._search(pool)
        with contextlib.closing(search), contextlib.suppress(TimeoutError):
            for _ in search:
                counts = self._history[0][1], self._leader().score.entanglers
                bar.update(self._tries, "{:,} -> {:,} entanglers", *counts)
                if self._has_improved() and callback and callback(self._result(Status.STOPPED)):
                    return Status.STOPPED
        if not self._leader().score.entanglers:
            return Status.CONVERGED
        is_late = self._seconds_left() <= 0 or self._leader().is_out_of_time
        return Status.TIMED_OUT if is_late else Status.OUT_OF_STARTS

    def _search(self, pool: WorkerPool) -> Search[None]:
        # With a timeout, it plans for the tries that fit in it.
        in_time = self._budget.timeout * 1e6 / QUBIT_TRY * pool.width
        planned = min(self._budget.tries, in_time, _MOST_PLANNED * pool.width)
        count = self._leader().score.entanglers
        size = min(int(_FIRST_ROUND * planned / (_ROUND * count + 100)), _MOST_CANDIDATES)
        workers = pool.width if self._budget.timeout < math.inf else 1  # or they must not matter
        if self._needs_routes and planned > count:
            yield from self._add_routes(pool, max(size, workers), _ROUTING * planned)
            yield from self._add_networks(pool, workers, _REBUILDING * planned)
            yield from self._halve(pool, size + 1)
            if self._ranked()[0].is_rebuilt:
                yield from self._add_networks(pool, max(workers, 2), _LEADER * planned)
            else:
                yield from self._add_routes(pool, max(size // 2, workers), _LEADER * planned)
        while self._candidates[1:]:
            yield from self._halve(pool, size + 1)
        while (yield from self._round(self._leader(), pool)):
            pass

    def _add_routes(self, pool: WorkerPool, count: int, tries: float) -> Search[None]:
        """Some start from the best layout so far, and from a line."""
        mapper = self._mapper
        if mapper.graph.is_complete and not mapper.cost.basis.hardware.errors:
            return
        chosen = [*itertools.islice(itertools.cycle(self._routables[::-1]), count)]
        hints = itertools.chain(self._layouts()[:2], itertools.repeat(None))
        searches = [
            functools.partial(find_route, routable.problem, mapper.graph, hint)
            for routable, hint in zip(chosen, hints, strict=False)
        ]
        for route, routable in zip(self._run(searches, tries, pool), chosen, strict=False):
            if route:
                self._enter(mapper.routed(routable, route), route.initial)
            yield

    def _add_networks(self, pool: WorkerPool, count: int, tries: float) -> Search[None]:
        mapper, limit = self._mapper, int(_HOPEFUL * self._leader().score.entanglers)
        if self._seconds_left() <= 0 or not (network := self._routables[-1].network):
            return
        block, tail = network
        layouts, is_fixed = self._layouts()[:6], bool(mapper.fixed)
        search = functools.partial(find_network, block, mapper.graph, layouts, is_fixed, limit)
        for found in self._run([search] * count, tries, pool):
            if found and tail.error + found[1].error <= self._max_error:
                self._enter(mapper.rebuilt(tail, *found), found[0], is_rebuilt=True)
            yield

    def _layouts(self) -> list[Edge]:
        """Those of the candidates, the best first, and second one along a line."""
        best, *others = [candidate.layout for candidate in self._ranked()]
        return [*dict.fromkeys([best, self._line or best, *others])]

    @functools.cached_property
    def _line(self) -> Edge | None:
        return self._mapper.fixed or self._mapper.line(self._routables[-1])

    def _run(
        self, searches: Sequence[Callable[[Context], T]], tries: float, pool: WorkerPool
    ) -> Iterator[T]:
        """Share some tries among searches, and yield their results while there is time."""
        each = int(min(tries, self._budget.tries - self._tries) / len(searches))
        most = 2 * each * QUBIT_TRY / 1e6 if self._budget.timeout < math.inf else math.inf
        tasks = (
            MappingTask(search, self._context(each), min(most, self._seconds_left()))
            for search in itertools.takewhile(lambda _: self._seconds_left() > 0, searches)
        )
        with contextlib.closing(pool.outcomes(tasks, 0)) as outcomes:
            for result, made in outcomes:
                self._tries += min(made, each)
                yield result

    def _halve(self, pool: WorkerPool, most: int) -> Search[None]:
        """The best few get a round each, and then the better half stays."""
        self._candidates = self._ranked()[:most]
        worst = _HOPEFUL * self._leader().score.objective
        self._candidates = [c for c in self._candidates if c.scheduler.score.objective <= worst]
        least = min(candidate.scheduler.rounds for candidate in self._candidates)
        for scheduler, *_ in self._candidates:
            if scheduler.rounds == least:
                yield from self._round(scheduler, pool)
        self._candidates = self._ranked()[: (len(self._candidates) + 1) // 2]

    def _round(self, scheduler: Scheduler, pool: WorkerPool) -> Search[bool]:
        """Returns whether it made any tries."""
        earlier, count = scheduler.tries, scheduler.score.entanglers
        others = self._tries - earlier
        budget = self._budget._replace(tries=self._budget.tries - others)
        with contextlib.closing(scheduler.search(budget, self._seconds_left, pool, 1)) as search:
            for _ in search:
                self._tries = others + scheduler.tries
                yield
        if scheduler.score.entanglers < 0.98 * count and self._seconds_left() > 0:
            self._move_to_best_copy(scheduler)
        yield
        return scheduler.tries > earlier

    def _enter(self, program: Program, layout: Edge, is_rebuilt: bool = False) -> None:
        scheduler = self._logical.like(program, self._mapper.cost)
        self._candidates.append(_Candidate(scheduler, layout, is_rebuilt))
        self._move_to_best_copy(scheduler)

    def _move_to_best_copy(self, scheduler: Scheduler) -> None:
        if program := self._mapper.on_best_copy(scheduler.best):
            scheduler.offer(program)

    def _context(self, tries: int) -> Context:
        return Context(self._mapper.cost, 0.0, 0.0, self._logical.key, ~next(self._streams), tries)

    def _ranked(self) -> list[_Candidate]:
        return sorted(self._candidates, key=lambda candidate: candidate.scheduler.score)

    def _leader(self) -> Scheduler:
        return self._ranked()[0].scheduler

    def _has_improved(self) -> bool:
        score, earlier = self._leader().score, self._reported
        self._reported = score
        if score.entanglers != earlier.entanglers:
            self._note(score.entanglers)
        return score < earlier

    def _seconds_left(self) -> float:
        return self._deadline - clock.now()

    def _seconds_for_workers(self) -> float:
        return self._seconds_left() + GRACE

    def _result(self, status: Status) -> Transpilation:
        return self._finish(
            self._leader().best,
            entanglers=self._leader().score.entanglers,
            status=status,
            tries=self._tries,
            history=self._history.copy(),
            _max_error=self._max_error,
            _seconds=clock.now() - self._begun,
        )

    def _final(self, status: Status) -> Transpilation:
        self._has_improved()
        return self._result(status)._finished()
