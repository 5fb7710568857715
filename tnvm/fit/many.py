"""`instantiate_many`: independent fits, on any executor or a Dask cluster."""

import contextlib
import inspect
import itertools
import math
from collections.abc import Generator, Iterable
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np

from tnvm.circuit.circuit import Circuit, require_circuit
from tnvm.errors import InvalidTypeError, TnvmError
from tnvm.fit.instantiate import instantiate
from tnvm.fit.options import as_options
from tnvm.fit.result import Result
from tnvm.runtime.budget import as_key, check_callback
from tnvm.runtime.pool import WorkerPool, as_executor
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
    as_executor(executor)
    if not isinstance(problems, Iterable) or isinstance(problems, str | np.ndarray):
        raise InvalidTypeError(f"problems must list (circuit, target) pairs, not {show(problems)}")
    problems = list(itertools.islice(problems, _MAX_PROBLEMS + 1))
    wants_bar, key = options.pop("progress", None), as_key(options.pop("seed", None))
    as_int(len(problems), "the number of problems in one call", most=_MAX_PROBLEMS)
    seeds = np.random.default_rng(key).integers(1 << 62, size=len(problems))
    as_options(**{name: value for name, value in options.items() if name not in _CHECKED_APART})
    check_callback(options.get("callback"))
    chunks = _chunks(list(zip(problems, seeds.tolist(), strict=True)))
    results = list[Result]()
    with contextlib.closing(Progress(wants_bar, len(problems), "fit")) as bar:
        if executor is None:
            fitted = (_fit_chunk(chunk, options) for chunk in chunks)
        else:
            fitted = _fan_out(chunks, WorkerPool(1, executor), options)
        with contextlib.closing(fitted):
            for chunk_results in fitted:
                results += chunk_results
                bar.update(len(results))
    return results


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
    chunks: list[list[_Task]], pool: WorkerPool, options: dict[str, Any]
) -> Generator[list[Result], None, None]:
    """Yield the results in order. A chunk that fails is sent again, one problem at a time."""
    futures = list[Future[list[Result]]]()
    try:
        futures.extend(pool.submit(_fit_chunk, chunk, options) for chunk in chunks)
        for chunk, future in zip(chunks, futures, strict=True):
            try:
                yield future.result()
            except Exception as error:
                if len(chunk) == 1:
                    yield [_invalid(error)]
                else:
                    yield from _fan_out([[task] for task in chunk], pool, options)
    finally:
        for future in futures:
            future.cancel()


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
