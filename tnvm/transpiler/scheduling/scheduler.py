"""The scheduler runs passes: it partitions the circuit, shares out the budget, and keeps the best.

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
from tnvm.support.host import no_collection
from tnvm.synthesis.job import DEFAULT_ERROR
from tnvm.transpiler.cost import Cost
from tnvm.transpiler.ir.layouts import without_end_swaps
from tnvm.transpiler.ir.steps import Block, Program, Step, count_entanglers, is_entangler
from tnvm.transpiler.passes.base import Context, Pass, Passes, SearchPass
from tnvm.transpiler.scheduling.accept import accepted_rewrites, is_writable
from tnvm.transpiler.scheduling.minimal import is_minimal
from tnvm.transpiler.scheduling.partition import partition
from tnvm.transpiler.scheduling.tasks import Task, TaskBatch, balance
from tnvm.transpiler.validate.compare import Rewrite

_SEARCHING = 0.9  # of `max_error`; the rest is for emitting the result
# In microseconds: the effort on each entangler in the first round, and in a long circuit at most;
_FIRST_EFFORT, _MOST_EFFORT = 160, 2500
# what each block takes to set up; the shortest batch for a worker; and the longest task.
_SETTING_UP, _SHORTEST_BATCH, _LONGEST_TASK = 960, 50_000, 400_000
_MOST_COPIES, _MOST_SCALE = 4, 6
_CHEAP_SHARE = 0.8  # of the error that is left, for a cheap pass
_STALLED = 0.98  # of the count

Parts = list[Block | Step]


class Scheduler:
    """`best` is the first program that was as good as any. The search goes on from the latest."""

    def __init__(
        self, program: Program, passes: Passes, cost: Cost, max_error: float, key: int
    ) -> None:
        self._passes, self.cost, self.max_error, self.key = passes, cost, max_error, key
        self._negligible = min(max_error, DEFAULT_ERROR) / 2  # the error for what gains nothing,
        self._drift = 0.0  # and how much of that is spent
        self._current = self.best = program
        self.wires = {wire for step in program.steps for wire in step.wires}
        self.score, self.tries, self._streams = cost.score(program.steps), 0, itertools.count()
        self.rounds, self._has_stalled = 0, False
        self._seconds_left: Callable[[], float] = lambda: math.inf
        self._partitioning, self._is_minimal = 0.0, dict[int, bool]()

    def like(
        self, program: Program, cost: Cost | None = None, max_error: float | None = None
    ) -> "Scheduler":
        """One with the same passes, for another program."""
        return Scheduler(
            program, self._passes, cost or self.cost, max_error or self.max_error, self.key
        )

    @property
    def is_minimal(self) -> bool:
        if (count := self.score.entanglers) not in self._is_minimal:
            self._is_minimal[count] = is_minimal(self.best.steps, self.cost, self.max_error)
        return self._is_minimal[count]

    @property
    def is_out_of_time(self) -> bool:
        return self._time() <= 0

    @no_collection()
    def run_cheap_passes(self) -> None:
        for rule in self._passes.cheap(self.cost.basis):
            self.apply(rule)

    def apply(self, rule: Pass, deadline: float = math.inf) -> None:
        """One pass over the whole of the best program, on this thread."""
        self._current, parts = self.best, partition(self.best.steps, rule.takes, rule.width)
        blocks = {place: part for place, part in enumerate(parts) if isinstance(part, Block)}
        negligible = self._negligible / (8 * len(blocks) + 1)
        context = Context(
            self.cost, negligible, self._spare() * _CHEAP_SHARE, self.key, deadline=deadline
        )
        rewrites = accepted_rewrites(rule.rewrite, [*blocks.values()], context) if blocks else []
        if found := {k: [rewrite] for k, rewrite in zip(blocks, rewrites, strict=True) if rewrite}:
            self.offer(self._joined(parts, found), wins_ties=True)

    def search(
        self,
        budget: Budget,
        seconds_left: Callable[[], float],
        pool: WorkerPool,
        rounds: int | None = None,
    ) -> Generator[bool, None, None]:
        """Run more rounds of the search passes. After each batch, yield whether `best` is new."""
        self._budget, self._seconds_left = budget, seconds_left
        for number in itertools.islice(itertools.count(self.rounds), rounds):
            count, tries, self.rounds = self.score.entanglers, self.tries, number + 1
            for search_pass in self._passes.search(self.cost.basis, number, self._has_stalled):
                if self.is_minimal or self.tries + 1 > budget.tries or self.is_out_of_time:
                    return
                if len(self.wires) <= search_pass.max_wires:
                    yield from self._round(search_pass, number, pool)
            if self.tries == tries:  # nothing can be tried
                return
            self._has_stalled = self.score.entanglers >= _STALLED * count

    def offer(self, program: Program, wins_ties: bool = False) -> bool:
        """Go on from it, unless it is worse by the objective. Returns whether it is the best."""
        score = self.cost.score(program.steps)
        is_affordable = program.error <= max(_SEARCHING * self.max_error, self._current.error)
        if score.objective > self.score.objective or not is_affordable:
            return False
        if not is_writable(program.steps, self.best.steps, self.wires, self.cost):
            return False
        self._current = program
        if program.layouts:
            self.wires = {wire for step in program.steps for wire in step.wires}
        if is_best := score < self.score or (wins_ties and score[:4] == self.score[:4]):
            self.best, self.score = program, score
        return is_best

    def _spare(self) -> float:
        """The error that is left for approximations."""
        return max(_SEARCHING * self.max_error - self._negligible - self._current.error, 0)

    def _time(self) -> float:
        return self._seconds_left() - self._partitioning

    def _round(self, search: SearchPass, number: int, pool: WorkerPool) -> Iterator[bool]:
        begun, parts = clock.now(), self._partition(search, number)
        blocks = {
            k: p for k, p in enumerate(parts) if isinstance(p, Block) and count_entanglers(p.steps)
        }
        tasks = list(self._tasks(search, number, blocks, pool.width))
        self._free_the_ends(tasks, parts)
        # A batch is told its time as it is sent, so against the clock none waits for a worker.
        is_timed = pool.width > 1 and self._budget.timeout < math.inf
        if is_timed and search.can_pace and self._budget.tries == math.inf:
            tasks = balance(tasks, pool.width, search.microseconds)
        self._partitioning, found = clock.now() - begun, dict[int, list[Rewrite]]()
        batches = pool.outcomes(self._batches(search, tasks), 1 - is_timed)
        try:
            with contextlib.closing(batches), contextlib.suppress(TimeoutError):
                outcomes = itertools.chain.from_iterable(batches)
                for (rewrite, tries), task in zip(outcomes, tasks, strict=False):
                    if rewrite:
                        found.setdefault(task.place, []).append(rewrite)
                    self.tries += tries
                    yield False
        finally:  # Ctrl-C keeps them too
            is_better = bool(found) and self.offer(self._joined(parts, found))
        yield is_better

    def _partition(self, search: SearchPass, number: int) -> Parts:
        """The first block has a random length, so the cuts move from round to round."""
        (_, takes, width), first = search.rule, search.length
        if len(self.wires) > width or self.score.entanglers > first:
            most = first if len(self.wires) <= width else min(first, 3 * width)
            first = random.Random(hash((self.key, number))).randint(1, most)
        lengths = itertools.chain([first], itertools.repeat(search.length))
        return partition(self._current.steps, takes, width, lengths, is_backwards=number % 2 == 1)

    def _tasks(
        self, search: SearchPass, number: int, blocks: dict[int, Block], workers: int
    ) -> Iterator[Task]:
        """Each round has twice the tries of the last, until they go to several copies of a task."""
        total, left = self.score.entanglers, self._budget.tries - self.tries
        slots, scale = self._shares(len(blocks), workers)
        rate = scale * search.share / search.microseconds
        effort = min(
            _FIRST_EFFORT * 2 ** min(number, 20) * total,
            max(_MOST_EFFORT * total, max(_MOST_COPIES, workers * (scale > 1)) * _LONGEST_TASK),
        )
        whole, most = min(rate * effort, left), math.ceil(rate * _LONGEST_TASK)
        spare = self._spare()
        for k, (place, block) in enumerate(blocks.items()):
            if not search.suits(block):
                continue
            share = count_entanglers(block.steps) / total
            tries = math.ceil(_SETTING_UP / search.microseconds) + math.ceil(share * whole)
            copies = len(range(k, slots, len(blocks)))
            copies = copies if scale > 1 else min(copies, math.ceil(tries / most))
            allowance = spare * min(share * 8.0 ** min(number - 2, 20), 1)  # the cheapest first
            for _ in range(copies):
                if given := int(min(math.ceil(tries / copies), most, left)):
                    left, errors = left - given, (self._negligible * share / 8, allowance)
                    context = Context(self.cost, *errors, self.key, next(self._streams), given)
                    yield Task(place, block, context)

    def _free_the_ends(self, tasks: list[Task], parts: Parts) -> None:
        """Tell each task on which wires its block has the first entanglers, and the last."""
        layouts = self._current.layouts
        if layouts is None or not self.cost.basis.can_write_anything(self.wires):
            return
        firsts, lasts = dict[int, int](), dict[int, int]()
        for place, part in enumerate(parts):
            for step in filter(is_entangler, part.steps if isinstance(part, Block) else [part]):
                for wire in step.wires:
                    firsts.setdefault(wire, place)
                    lasts[wire] = place
        for place, block, context in tasks:
            context.free_ends = frozenset([w for w in block.wires if lasts.get(w, 0) <= place])
            if not layouts.is_fixed:
                starts = [wire for wire in block.wires if firsts.get(wire, place) >= place]
                context.free_starts = frozenset(starts)

    def _shares(self, blocks: int, workers: int) -> tuple[int, float]:
        """The most tasks in a round, and how many times as long as usual each is."""
        if self._budget.timeout == math.inf:  # then the workers must not matter
            return max(blocks, _MOST_COPIES), 1
        # Workers wait while the circuit is joined and partitioned, so they get longer tasks.
        longer = min(max(self._time() * 1e6 / (4 * _LONGEST_TASK), 1), _MOST_SCALE)
        return workers * math.ceil(blocks / workers), longer if workers > 1 else 1

    def _batches(self, search: SearchPass, tasks: list[Task]) -> Iterator[TaskBatch]:
        batch, effort = list[Task](), 0.0
        for task in tasks:
            batch.append(task)
            effort += task.context.tries * search.microseconds
            if (effort >= _SHORTEST_BATCH or task is tasks[-1]) and self._time() > 0:
                yield TaskBatch(search.rule.rewrite, batch, self._time())
                batch, effort = [], 0.0

    def _joined(self, parts: Parts, found: dict[int, list[Rewrite]]) -> Program:
        """With the best rewrite of each block, as far as `max_error` goes."""
        steps, phases, error = list[Step](), list[float](), 0.0
        for place, part in enumerate(parts):
            if not isinstance(part, Block):
                steps.append(part)
                continue
            rewrites = found.get(place, [])
            if rewrites[1:]:
                rewrites.sort(key=lambda rewrite: self.cost.score(rewrite.new))
            if rewrites and self._affords(rewrites[0], self._current.error + error):
                steps += rewrites[0].new
                phases.append(rewrites[0].phase)
                error += rewrites[0].error
            else:
                steps += part.steps
        program = self._current.rewritten(steps, phases, error)
        return without_end_swaps(program) if program.layouts else program

    def _affords(self, rewrite: Rewrite, spent: float) -> bool:
        """A rewrite that gains no entangler lets the search drift, for a share of the error."""
        has_gained = count_entanglers(rewrite.new) < count_entanglers(rewrite.old.steps)
        drift = self._drift + (0.0 if has_gained else rewrite.error)
        if spent + rewrite.error > _SEARCHING * self.max_error or drift > self._negligible / 2:
            return False
        self._drift = drift
        return True
