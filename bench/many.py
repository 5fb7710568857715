"""`instantiate_many` on 1,000 targets for one template.

Goals: 450 times the speed of BQSKit, and 1.7 times that on two threads.
"""

import time

import numpy as np

import tnvm
from bench.instantiation import STARTS, TOL, Tally, fit_with_bqskit, is_solved
from bench.timing import baseline_process, own_process, with_geometric_mean
from bench.workloads import GATE_SETS, INSTANTIATION, Workload

WORKLOADS = *INSTANTIATION[:4], *GATE_SETS[::2]
_ROUNDS = 5


def seconds_for_each(workload: Workload, targets: np.ndarray, seed: int, threads: int = 1) -> float:
    """Per solved problem. NumPy checks one result in fifty."""
    circuit = workload.circuit()
    problems, start = [(circuit, target) for target in targets], time.perf_counter()
    results = tnvm.instantiate_many(problems, seed=seed, threads=threads, starts=STARTS, tol=TOL)
    seconds = time.perf_counter() - start
    for target, result in zip(targets[::50], results[::50], strict=True):
        assert not result.success or is_solved(workload, target, result.params)
    return seconds / sum(result.success for result in results)


def mean_seconds(workload: Workload, targets: np.ndarray, seed: int) -> float:
    """For long enough that two processes overlap."""
    times, end = [], time.perf_counter() + 0.3
    while time.perf_counter() < end:
        times.append(seconds_for_each(workload, targets, seed))
    return float(np.mean(times))


def race(workload: Workload, quick: bool, baseline, other) -> dict:
    rng, circuit, bqskit = np.random.default_rng(1), workload.circuit(), Tally()
    targets = circuit.unitary(
        rng.uniform(-np.pi, np.pi, (100 if quick else 1000, circuit.num_params))
    )
    np.random.seed(1)  # BQSKit's starts
    times = []
    for seed, part in enumerate(
        np.array_split(targets[: 5 if quick else workload.targets], _ROUNDS)
    ):
        times.append([seconds_for_each(workload, targets, seed, threads) for threads in (1, 2)])
        beside = other.submit(mean_seconds, workload, targets, seed)
        times[-1].append((mean_seconds(workload, targets, seed) + beside.result()) / 4)
        if baseline:
            times[-1].append(baseline.submit(seconds_for_each, workload, targets, seed).result())
        for target in part:
            bqskit.add(*fit_with_bqskit(workload, target))
    one, two, apart, *before = np.median(times, axis=0).tolist()
    row = {"workload": workload.name, "tnvm us": 1e6 * one, "x BQSKit": bqskit.ms / 1e3 / one}
    row |= {"x baseline": before[0] / one} if baseline else {}
    return row | {"x, two threads": one / two, "x, two processes": one / apart}


def run(quick: bool = False) -> list[dict]:
    with baseline_process() as baseline, own_process() as other:
        rows = [race(workload, quick, baseline, other) for workload in WORKLOADS]
    return with_geometric_mean(rows, *(column for column in rows[0] if column.startswith("x")))
