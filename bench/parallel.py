"""Two threads on many starts, and how soon Ctrl-C is answered."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.stats import unitary_group

import tnvm
from bench.timing import in_turn
from bench.workloads import Workload, line


def two_threads(workload: Workload, starts: int) -> dict:
    """The target is out of reach, so every start is made."""
    circuit, target = workload.circuit(), unitary_group.rvs(2**workload.wires, random_state=0)

    def fit(threads: int) -> tnvm.Result:
        return tnvm.instantiate(circuit, target, starts, seed=0, threads=threads)

    assert np.array_equal(fit(1).params, fit(2).params)
    with ThreadPoolExecutor(2) as pool:
        one, two, both = in_turn(
            lambda: fit(1), lambda: fit(2), lambda: list(pool.map(fit, (1, 1))), rounds=5
        )
    return {
        "workload": f"{workload.name}, {starts} starts",
        "one thread ms": 1e3 * one,
        "speed-up on two": one / two,
        "ceiling: two separate fits at once": 2 * one / both,
    }


def interruption(workload: Workload) -> dict:
    circuit, target = workload.circuit(), unitary_group.rvs(2**workload.wires, random_state=0)
    tnvm.instantiate(circuit, target, timeout=0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    due = time.perf_counter() + 1.5
    threading.Timer(1.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        tnvm.instantiate(circuit, target, starts=10**9)
    except KeyboardInterrupt:
        return {"workload": workload.name, "ms to answer Ctrl-C": 1e3 * (time.perf_counter() - due)}
    raise AssertionError("the fit ended by itself")


def run(quick: bool = False) -> list[dict]:
    rows = [
        two_threads(line(3, 8), 1000),
        two_threads(line(4, 15), 300),
        two_threads(line(5, 8), 200),
    ]
    return rows + [interruption(workload) for workload in (line(3, 8), line(10, 18))]
