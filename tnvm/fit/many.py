"""`instantiate_many`: independent fits as one job, on threads, an executor or a Dask cluster."""

import contextlib
import inspect
import itertools
import math
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

import numpy as np

from tnvm.circuit.circuit import Circuit, require_circuit, snapshot
from tnvm.circuit.contents import graph_of
from tnvm.errors import InvalidTypeError, TnvmError
from tnvm.fit.instantiate import fit_problem, instantiate
from tnvm.fit.multistart.batch import fit_batch
from tnvm.fit.options import Options, as_options
from tnvm.fit.result import Result, refusal
from tnvm.fit.scales import has_only_angles
from tnvm.fit.solvers.choice import Goal, chosen_pool
from tnvm.fit.targets import Target
from tnvm.runtime.budget import as_key, check_callback
from tnvm.runtime.pool import WorkerPool, as_executor
from tnvm.runtime.progress import Progress
from tnvm.support.checks import Array, as_int, show

_MAX_PROBLEMS = 2_000_000
_CHUNK_WORK = 2_000_000  # in units of parameters x entries of the unitary: about 0.1 s of fitting
_CHUNKS_FOR_A_WORKER = 16  # so that they end at about the same time
_LEAST_IN_LANES, _MOST_IN_LANES = 64, 1024  # problems in a chunk; fewer leave lanes idle
_PARAMETERS = inspect.signature(instantiate).parameters
_DEFAULTS = {name: _PARAMETERS[name].default for name in list(_PARAMETERS)[2:]}

Numbered = list[tuple[int, Result]]


class _Terms(NamedTuple):
    """The options that are checked against each circuit."""

    x0: Any
    bounds: Any
    penalty: Any


def instantiate_many(
    problems: Iterable[Any], executor: Executor | None = None, **options: Any
) -> list[Result]:
    """Fit each (circuit, target) pair, and return the results in order.

    Many small unitaries for one template are fitted side by side, several times as fast as in a
    loop. A problem that is refused, or whose worker is lost for good, gets a result of status
    INVALID with the exception in `.error`, and the others go on. With a `seed`, the results are the
    same for any workers. On Ctrl-C, the `KeyboardInterrupt` carries the list as `.results`, with
    None for each problem that was not finished.

    Args:
        executor: a `concurrent.futures` executor or a Dask `Client`; None fits them here.
        options: those of `instantiate`, for each problem. `progress` counts problems, and without
            an executor `threads` share the problems.
    """
    if unknown := options.keys() - _DEFAULTS.keys():
        raise InvalidTypeError(f"unknown options {sorted(unknown)}; use {', '.join(_DEFAULTS)}")
    as_executor(executor)
    if not isinstance(problems, Iterable) or isinstance(problems, str | np.ndarray):
        raise InvalidTypeError(f"problems must list (circuit, target) pairs, not {show(problems)}")
    problems, options = list(itertools.islice(problems, _MAX_PROBLEMS + 1)), _DEFAULTS | options
    as_int(len(problems), "the number of problems in one call", most=_MAX_PROBLEMS)
    seeds = np.random.default_rng(as_key(options.pop("seed"))).integers(1 << 62, size=len(problems))
    terms, callback = _Terms(*map(options.pop, _Terms._fields)), options.pop("callback")
    check_callback(callback)
    checked = as_options(**options)._replace(callback=callback)
    results: list[Any] = [None] * len(problems)
    with contextlib.closing(Progress(checked.progress, len(problems), "fit")) as bar:
        whole = _Chunk(range(len(problems)), problems, seeds, checked, terms)
        done, fitted = 0, _fitted(whole, executor)
        try:
            for numbered in fitted:
                for number, result in numbered:
                    results[number] = result
                bar.update(done := done + len(numbered))
        except KeyboardInterrupt as interrupt:
            interrupt.results = results  # type: ignore[attr-defined]
            raise
        finally:
            fitted.close()
    return results


class _Chunk:
    """Numbered problems: the task of one worker. If `in_lanes`, they share a structure."""

    def __init__(
        self,
        numbers: Iterable[int],
        problems: list[Any],
        seeds: Array,
        options: Options,
        terms: _Terms,
        in_lanes: bool = False,
    ) -> None:
        self.numbers, self.problems, self.seeds = list(numbers), problems, seeds
        self.options, self.terms, self.in_lanes = options, terms, in_lanes
        self.is_halted, self.found = False, list[tuple[int, Result]]()

    def part(self, places: list[int], in_lanes: bool) -> "_Chunk":
        numbers, problems = [self.numbers[k] for k in places], [self.problems[k] for k in places]
        return _Chunk(numbers, problems, self.seeds[places], self.options, self.terms, in_lanes)

    def __call__(self) -> Numbered:
        for numbered in self.results():
            self.found += numbered
        return self.found

    def results(self) -> Iterator[Numbered]:
        """A few results at a time, in any order."""
        options = self.options._replace(progress=False, is_halted=lambda: self.is_halted)
        left = dict(enumerate(self.numbers))
        with contextlib.suppress(TnvmError, MemoryError):  # each is then refused in its own slot
            for found in self._in_lanes(options) if self.in_lanes else ():
                if self.is_halted:
                    return
                yield [(left.pop(place), result) for place, result in found]
        for place, number in left.items():
            if self.is_halted:
                return
            try:
                circuit, target = _as_pair(self.problems[place])
                key, own = self.seeds.item(place), options.begun_now()
                result = fit_problem(circuit, target, own, key, *self.terms)
            except (TnvmError, MemoryError) as error:
                result = refusal(error)
            yield [(number, result)]

    def _in_lanes(self, options: Options) -> Iterator[Numbered]:
        circuits, targets = zip(*self.problems, strict=True)
        goal, matrices = _goal(circuits[0], options), np.array(targets, complex, order="C")
        return fit_batch(goal, circuits, matrices, self.seeds, options)


def _fitted(whole: _Chunk, executor: Any) -> Generator[Numbered, None, None]:
    threads = whole.options.threads
    if executor is None and threads == 1:
        for chunk in _chunks(whole, 1):
            yield from chunk.results()
        return
    pool = WorkerPool(threads if executor is None else 1, executor)
    chunks = _chunks(whole, pool.width)
    for chunk in chunks if executor is None else ():  # threads that have no chunk help with starts
        chunk.options = chunk.options._replace(threads=max(threads // len(chunks), 1))
    with contextlib.closing(pool):
        yield from _fan_out(chunks, pool)


def _fan_out(chunks: list[_Chunk], pool: WorkerPool) -> Generator[Numbered, None, None]:
    """Yield each chunk's results. One that fails is sent again, a problem at a time."""
    futures = list[Future[Numbered]]()
    try:
        futures.extend(map(pool.submit, chunks))
        for chunk, future in zip(chunks, futures, strict=True):
            try:
                yield future.result()
            except Exception as error:
                if pool.has_threads:
                    raise
                if len(chunk.numbers) == 1:
                    yield [(chunk.numbers[0], refusal(error))]
                else:
                    places = range(len(chunk.numbers))
                    yield from _fan_out([chunk.part([k], chunk.in_lanes) for k in places], pool)
    except KeyboardInterrupt:
        for chunk, future in zip(chunks, futures, strict=False):
            is_done = future.done() and not future.cancelled() and not future.exception()
            yield future.result() if is_done else chunk.found.copy()
        raise
    finally:
        for chunk, future in zip(chunks, futures, strict=False):
            future.cancel()
            chunk.is_halted = True


def _chunks(whole: _Chunk, workers: int) -> list[_Chunk]:
    """The problems in chunks that are worth sending. Which run in lanes follows from them alone."""
    most = math.ceil(len(whole.problems) / (workers * _CHUNKS_FOR_A_WORKER))
    chunks, alone = [], set(range(len(whole.problems)))
    for group in _groups_for_lanes(whole):
        alone.difference_update(group)
        # As few as may be, since lanes fall idle at the end of each.
        count = workers * math.ceil(len(group) / (workers * _MOST_IN_LANES))
        size = max(math.ceil(len(group) / count), _LEAST_IN_LANES)
        chunks += [whole.part(group[k : k + size], True) for k in range(0, len(group), size)]
    runs, work = list[list[int]](), math.inf
    for place in sorted(alone):
        if work >= _CHUNK_WORK or len(runs[-1]) >= most:
            runs.append([])
            work = 0
        runs[-1].append(place)
        with contextlib.suppress(TnvmError):  # it is refused in its own slot, later
            circuit, _ = _as_pair(whole.problems[place])
            work += min(circuit.num_params * math.prod(circuit.radices) ** 2, _CHUNK_WORK)
    return chunks + [whole.part(run, False) for run in runs]


def _groups_for_lanes(whole: _Chunk) -> Iterator[list[int]]:
    """The places of the matrices for each structure that has many, and that lanes suit.

    Their circuits are replaced by copies, so that no later edit parts one from its group.
    """
    options, problems = whole.options, whole.problems
    if options.up_to != "phase" or any(term is not None for term in whole.terms):
        return
    if options.callback and options.timeout < math.inf:  # a lane's time is not its own
        return
    by_circuit, by_structure = dict[int, list[int]](), dict[Any, list[int]]()
    for place, problem in enumerate(problems):
        if type(problem) in (tuple, list) and len(problem) == 2 and type(problem[1]) is np.ndarray:
            by_circuit.setdefault(id(problem[0]), []).append(place)
    for places in by_circuit.values():
        with contextlib.suppress(TnvmError, MemoryError):  # they are refused in their own slots
            circuit = snapshot(_as_pair(problems[places[0]])[0])
            graph = graph_of(circuit)
            group = by_structure.setdefault((graph.source, graph.num_params), [])
            for place in places:
                target = problems[place][1]
                if target.shape == graph.shape and target.dtype.char in "dD":
                    problems[place] = circuit, target
                    group.append(place)
    for group in by_structure.values():
        if len(group) >= _LEAST_IN_LANES and _suits_lanes(problems[group[0]][0], options):
            yield group


def _suits_lanes(circuit: Circuit, options: Options) -> bool:
    with contextlib.suppress(TnvmError):
        if circuit.num_params and has_only_angles(graph_of(circuit)):
            target = _goal(circuit, options).target
            return chosen_pool(target, options.method, options.memory_limit).suits_lanes(target)
    return False


def _goal(circuit: Circuit, options: Options) -> Goal:
    """With a matrix of zeros for its target."""
    graph = graph_of(circuit)
    return options.goal(Target(graph, None, np.broadcast_to(0j, graph.shape)))


def _as_pair(problem: Any) -> tuple[Circuit, Any]:
    if not (isinstance(problem, tuple | list) and len(problem) == 2):
        raise InvalidTypeError(f"a problem is a (circuit, target) pair, not {show(problem)}")
    return require_circuit(problem[0], "instantiate_many"), problem[1]
