"""The search of `transpile`: many layouts and routes, which race by successive halving.

What a route is worth shows only once the passes have worked on it. So each candidate gets a round
of them, the better half goes on to a longer round, and the last one gets the rest of the budget.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TypeVar

from tnvm.runtime import clock
from tnvm.runtime.budget import Budget
from tnvm.runtime.pool import WorkerPool
from tnvm.runtime.progress import Progress
from tnvm.runtime.status import Status
from tnvm.synthesis.anytime import Anytime, Callback
from tnvm.transpiler.basis import Basis
from tnvm.transpiler.cost import Cost
from tnvm.transpiler.hardware import Hardware
from tnvm.transpiler.ir.steps import Program
from tnvm.transpiler.optimization import GRACE, default_tries
from tnvm.transpiler.passes.base import QUBIT_TRY, Context
from tnvm.transpiler.passes.translate import Translator
from tnvm.transpiler.result import Transpilation
from tnvm.transpiler.routing.logical import routables
from tnvm.transpiler.routing.mapper import Mapper
from tnvm.transpiler.routing.networks import find_network
from tnvm.transpiler.routing.routable import Routable
from tnvm.transpiler.routing.router import Route
from tnvm.transpiler.routing.tasks import MappingTask, find_route
from tnvm.transpiler.scheduler import Scheduler

T = TypeVar("T")
Search = Generator[None, None, T]  # it yields whenever it can be stopped
import os
P = lambda name, default: float(os.environ.get(name, default))
DEBUG = os.environ.get("DEBUG")
_MOST_CANDIDATES, _MOST_DEFAULT_TRIES = 24, 300_000
_ROUND = 10  # the tries for each entangler in a first round, with the time to set it up


class Race(Anytime[Transpilation]):
    """`finish` makes the result for a program of the machine."""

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
        self._streams, self._tries = itertools.count(), 0
        self._candidates, self._routes = list[Scheduler](), list[tuple[Routable, Route]]()
        self._routables = [*routables(logical, mapper.cost.basis)]
        for program in filter(None, map(mapper.embedded, self._routables)):
            self._enter(program, "embedded")
        self._is_embedded = bool(self._candidates)
        if not self._is_embedded:
            self._enter_first_route()
        self._best = self._leader()
        self._reported, count = self._best.score, self._best.score.entanglers
        self._note(count)
        tries = min(2 * default_tries(count, mapper.cost.basis), _MOST_DEFAULT_TRIES)
        self._budget = budget.with_default(tries)
        self._deadline = clock.now() + budget.timeout  # it bounds the search alone

    def _enter_first_route(self) -> None:
        routable, mapper = self._routables[-1], self._mapper
        problem = routable.problem(mapper.fixed)
        if (route := find_route(problem, mapper.graph, None, self._context(0))) is None:
            raise mapper.refusal()
        self._routes.append((routable, route))
        self._enter(mapper.routed(routable, route), "first")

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
        is_late = self._tries < self._budget.tries and self._leader().is_out_of_time
        return Status.TIMED_OUT if is_late or self._seconds_left() <= 0 else Status.OUT_OF_STARTS

    def _search(self, pool: WorkerPool) -> Search[None]:
        # With a timeout, it plans for the tries that fit in it.
        planned = min(self._budget.tries, self._budget.timeout * 1e6 / QUBIT_TRY * pool.width)
        count = self._leader().score.entanglers
        affordable = P("RACE", 0.3) * planned / (_ROUND * count + 100)
        size = max(k for k in range(1, _MOST_CANDIDATES + 1) if k * math.log2(k) <= affordable)
        if affordable >= 0.5 and count and not self._mapper.graph.is_complete:
            if P("OWN", 0):
                yield from self._add_routable(pool, P("OWN", 0) * planned, False)
            if P("ANY", 0):
                yield from self._add_routable(pool, P("ANY", 0) * planned, True)
            yield from self._add_routes(pool, size, P("ROUTE", 0.15) * planned)
            yield from self._add_networks(pool, P("NET", 0.3) * planned)
        self._candidates.sort(key=lambda candidate: candidate.score)
        del self._candidates[size + 2 :]
        while self._candidates[1:]:
            for candidate in self._candidates:
                yield from self._round(candidate, pool)
            self._candidates.sort(key=lambda candidate: candidate.score)
            if DEBUG: print(f"{clock.now()-self._begun:.2f}", self._tries, [(c.name, c.score.entanglers, round(c.score.objective/1e9,2)) for c in self._candidates])
            del self._candidates[(len(self._candidates) + 1) // 2 :]
        while (yield from self._round(self._candidates[0], pool)):
            if DEBUG: print(f"{clock.now()-self._begun:.2f}", self._tries, [(c.name, c.score.entanglers, round(c.score.objective/1e9,2)) for c in self._candidates])

    def _add_routable(self, pool: WorkerPool, tries: float, on_any_pair: bool) -> Search[None]:
        routable, logical = self._routables[0 if 0 else -1 if len(self._routables) < 2 or not hasattr(self, "_n") else self._n], self._logical
        self._n = self._routables.index(routable)
        gates = [g for g in logical.cost.basis.hardware.places if g.name != "RZZ"]
        cost = Cost(Basis(Hardware(gates, "all" if on_any_pair else [*routable.pairs], radices=routable.radices)), "count")
        scheduler = logical.like(Translator(cost.basis).translate(routable.program), cost)
        before = scheduler.score.entanglers
        for _ in scheduler.search(self._budget._replace(tries=tries, timeout=math.inf), self._seconds_left, pool):
            yield
        self._tries += scheduler.tries
        if DEBUG: print(f"{clock.now()-self._begun:.2f} logical", before, scheduler.score.entanglers)
        if scheduler.score.entanglers < 0.97 * before:
            (back := logical.like(scheduler.best)).run_cheap_passes()
            self._routables.append([*routables(back, self._mapper.cost.basis)][-1])

    def _add_routes(self, pool: WorkerPool, count: int, tries: float) -> Search[None]:
        graph, fixed = self._mapper.graph, self._mapper.fixed
        problems = [(routable, routable.problem(fixed)) for routable in self._routables[::-1]]
        chosen = [*itertools.islice(itertools.cycle(problems), count)]
        hints = [self._mapper.line(chosen[0][0])] + [None] * count
        searches = [functools.partial(find_route, problem, graph, hint) for (_, problem), hint in zip(chosen, hints)]
        for route, (routable, _) in zip(self._run(searches, tries, pool), chosen, strict=False):
            if route:
                self._routes.append((routable, route))
                self._enter(self._mapper.routed(routable, route), f"r{self._routables.index(routable)}")
            yield
        if DEBUG: print(f"{clock.now()-self._begun:.2f}", self._tries, [(c.name, c.score.entanglers, round(c.score.objective/1e9,2)) for c in self._candidates])

    def _add_networks(self, pool: WorkerPool, tries: float) -> Search[None]:
        mapper, limit = self._mapper, int(P("LIMIT", 1.3) * self._leader().score.entanglers)
        routes = sorted(self._routes, key=lambda pair: pair[1].score)
        routable = self._routables[int(P("WHICH", 0)) - 1]
        if not (network := routable.as_network()):
            return
        layouts = [route.initial for _, route in routes[:6]]
        if not mapper.fixed:
            layouts[1:1] = filter(None, [mapper.line(routable)])
        search = functools.partial(find_network, network[0], mapper.graph, layouts, limit)
        count = len(self._candidates)
        for found in self._run([search] * int(P("NETS", 2)), tries, pool):
            if found and network[1].error + found[1].error <= self._max_error:
                self._enter(mapper.rebuilt(network[1], *found), "net")
            yield
        if DEBUG: print(f"{clock.now()-self._begun:.2f}", self._tries, [(c.name, c.score.entanglers, round(c.score.objective/1e9,2)) for c in self._candidates[count:]])

    def _run(
        self, searches: list[Callable[[Context], T]], tries: float, pool: WorkerPool
    ) -> Iterator[T]:
        """Share some tries among searches, and yield their results while there is time."""
        each = min(tries, self._budget.tries - self._tries) / max(len(searches), 1)
        most = 2 * each * QUBIT_TRY / 1e6 if self._budget.timeout < math.inf else math.inf
        tasks = (
            MappingTask(search, self._context(int(each)), min(most, self._seconds_left()))
            for search in itertools.takewhile(lambda _: self._seconds_left() > 0, searches)
        )
        with contextlib.closing(pool.outcomes(tasks, 0)) as outcomes:
            for result, made in outcomes:
                self._tries += min(made, int(each))
                yield result

    def _round(self, candidate: Scheduler, pool: WorkerPool) -> Search[bool]:
        """Returns whether it made any tries."""
        others, earlier, count = self._tries - candidate.tries, candidate.tries, candidate.score.entanglers
        budget = self._budget._replace(tries=self._budget.tries - others)
        with contextlib.closing(candidate.search(budget, self._seconds_left, pool, 1)) as search:
            for _ in search:
                self._tries = others + candidate.tries
                yield
        if candidate.score.entanglers < count and self._seconds_left() > 0:
            self._move_to_best_copy(candidate)
        yield
        return candidate.tries > earlier

    def _enter(self, program: Program, name) -> None:
        self._candidates.append(candidate := self._logical.like(program, self._mapper.cost))
        candidate.name = name
        if name != "first":
            self._move_to_best_copy(candidate)

    def _move_to_best_copy(self, candidate: Scheduler) -> None:
        if program := self._mapper.on_best_copy(candidate.best):
            candidate.offer(program)

    def _context(self, tries: int) -> Context:
        return Context(self._mapper.cost, 0.0, 0.0, self._logical.key, ~next(self._streams), tries)

    def _leader(self) -> Scheduler:
        return min(self._candidates, key=lambda candidate: candidate.score)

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
        leader, seconds = self._leader(), clock.now() - self._begun
        count, history = leader.score.entanglers, self._history.copy()
        return self._finish(leader.best, count, status, self._tries, history, self._max_error, seconds)

    def _final(self, status: Status) -> Transpilation:
        self._has_improved()
        return self._result(status)._finished()
