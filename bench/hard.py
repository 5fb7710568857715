"""Templates on which plain multistart mostly fails: the share solved in two seconds each."""

import statistics
import time

import numpy as np

import tnvm
from bench.workloads import HARD, Workload, cost


def share_solved(workload: Workload, count: int) -> dict:
    rng, circuit, times, solved = np.random.default_rng(2), workload.circuit(), [], 0
    tnvm.instantiate(circuit, workload.target(rng), starts=1)
    for seed in range(count):
        target, start = workload.target(rng), time.perf_counter()
        result = tnvm.instantiate(circuit, target, starts=10**9, tol=1e-10, timeout=2, seed=seed)
        times.append(time.perf_counter() - start)
        solved += bool(cost(target, workload.independent_unitary(result.params)) < 1e-8)
    return {
        "workload": workload.name,
        "solved in 2 s": f"{solved}/{count}",
        "%": 100 * solved / count,
        "median ms": 1e3 * statistics.median(times),
    }


def run(quick: bool = False) -> list[dict]:
    return [share_solved(workload, 10 if quick else 50) for workload in HARD]
