"""`instantiate_many`: independent fits, on any executor or a Dask cluster."""

import contextlib
import inspect
import itertools
import math
import queue
from collections.abc import Iterable
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np

from tnvm.circuit.circuit import Circuit, require_circuit
from tnvm.errors import InvalidTypeError, TnvmError
from tnvm.fit.instantiate import instantiate
from tnvm.fit.options import as_options
from tnvm.fit.result import Result
from tnvm.runtime.budget import as_key, check_callback
from tnvm.runtime.pool import as_executor
from tnvm.runtime.progress import Progress
from tnvm.runtime.status import Status
from tnvm.support.checks import as_int, show

_CHUNK_WORK = 2_000_000  # in units of parameters x entries of the unitary: about 0.1 s of fitting
_MAX_PROBLEMS = 2_000_000
_LEAST_CHUNKS = 32  # so that every worker has something to do
_OPTIONS = list(inspect.signature(instantiate).parameters)[2:]
_CHECKED_APART = "callback", "x0", "bounds", "penalty"  # the last three against each circuit

_Task = tuple[Any, int]  # a problem and its seed


def instantiate_many(
    problems: Iterable[Any], executor: Executor | None = None, **options: Any
) -> list[Result]:
    """Fit each (circuit, target) pair, and return the results in order.

    A problem that is refused, or whose worker is lost for good, gets a result of status INVALID
    with the exception in `.error`, and the others go on. With a `seed`, the results are the same
    on every executor.

    Args:
        executor: a `concurrent.futures` executor or a Dask `Client`; None fits them here.
        options: those of `instantiate`, for each problem. `progress` counts problems.
    """
    if unknown := options.keys() - _OPTIONS:
        raise InvalidTypeError(f"unknown options {sorted(unknown)}; use {', '.join(_OPTIONS)}")
    executor = as_executor(executor)
    if not isinstance(problems, Iterable) or isinstance(problems, str | np.ndarray):
        raise InvalidTypeError(f"problems must list (circuit, target) pairs, not {show(problems)}")
    problems, wants_bar = (
        list(itertools.islice(problems, _MAX_PROBLEMS + 1)),
        options.pop("progress", None),
    )
    as_int(len(problems), "the number of problems in one call", most=_MAX_PROBLEMS)
    seeds = np.random.default_rng(as_key(options.pop("seed", None))).integers(
        1 << 62, size=len(problems)
    )
    as_options(**{name: value for name, value in options.items() if name not in _CHECKED_APART})
    check_callback(options.get("callback"))
    chunks = _chunks(list(zip(problems, seeds.tolist(), strict=True)))
    bar = Progress(wants_bar, len(problems), "fit")
    try:
        if executor is not None:
            return _fan_out(chunks, executor, options, bar)
        results: list[Result] = []
        for chunk in chunks:
            results += _fit_chunk(chunk, options)
            bar.update(len(results))
        return results
    finally:
        bar.close()


def _chunks(tasks: list[_Task]) -> list[list[_Task]]:
    """Consecutive runs of tasks, each worth the cost of sending it."""
    chunks: list[list[_Task]] = []
    work, most = math.inf, math.ceil(len(tasks) / _LEAST_CHUNKS)
    for task in tasks:
        if work >= _CHUNK_WORK or len(chunks[-1]) >= most:
            chunks.append([])
            work = 0
        chunks[-1].append(task)
        with contextlib.suppress(TnvmError):  # it is refused in its own slot, later
            circuit, _ = _as_pair(task[0])
            work += min(circuit.num_params * math.prod(circuit.radices) ** 2, _CHUNK_WORK)
    return chunks


def _fan_out(
    chunks: list[list[_Task]], executor: Any, options: dict[str, Any], bar: Progress
) -> list[Result]:
    running: dict[Future[list[Result]], tuple[int, list[_Task]]] = {}
    finished: queue.SimpleQueue[Future[list[Result]]] = queue.SimpleQueue()
    results: dict[int, Result] = {}

    def submit(first: int, tasks: list[_Task]) -> None:
        try:
            future = executor.submit(_fit_chunk, tasks, options)
        except Exception as error:  # it is broken, or the tasks do not pickle
            future = Future()
            future.set_exception(error)
        running[future] = first, tasks
        future.add_done_callback(finished.put)

    try:
        for first, chunk in zip(
            itertools.accumulate(map(len, chunks), initial=0), chunks, strict=False
        ):
            submit(first, chunk)
        while running:
            future = finished.get()
            first, tasks = running.pop(future)
            try:
                results.update(enumerate(future.result(), first))
            except Exception as error:
                if len(tasks) == 1:
                    results[first] = _invalid(error)
                else:  # find which of them is at fault
                    for position, task in enumerate(tasks, first):
                        submit(position, [task])
            bar.update(len(results))
    finally:
        for future in running:
            future.cancel()
    return [results[position] for position in range(len(results))]


def _fit_chunk(tasks: list[_Task], options: dict[str, Any]) -> list[Result]:
    results = []
    for problem, seed in tasks:
        try:
            results.append(instantiate(*_as_pair(problem), seed=seed, progress=False, **options))
        except (TnvmError, MemoryError) as error:
            results.append(_invalid(error))
    return results


def _as_pair(problem: Any) -> tuple[Circuit, Any]:
    if not (isinstance(problem, tuple | list) and len(problem) == 2):
        raise InvalidTypeError(f"a problem is a (circuit, target) pair, not {show(problem)}")
    return require_circuit(problem[0], "instantiate_many"), problem[1]


def _invalid(error: Exception) -> Result:
    return Result(np.empty(0), math.nan, math.nan, Status.INVALID, 0, 0, "none", error)
