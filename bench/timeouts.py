"""How late a fit returns, on wide and deep circuits that are new to it, and with tol=0."""

import time

import numpy as np
from scipy.stats import unitary_group

import tnvm
from bench.workloads import WIDE, Workload, line
from tnvm.support.recent import recent

DEEP = line(3, 5000), line(4, 2000), line(5, 1000), line(6, 300), line(6, 400), line(8, 400)
STATES = line(12, 400), line(20, 19)
TIMEOUTS = 0.3, 1.0, 2.0


def lateness(workload: Workload, is_state: bool, method: str) -> dict:
    rng, dim = np.random.default_rng(0), 2**workload.wires
    target = rng.normal(size=dim) if is_state else unitary_group.rvs(dim, random_state=rng)
    target = target / np.linalg.norm(target) if is_state else target
    options = {"starts": 10**9, "tol": 0, "method": method, "seed": 0}
    tnvm.instantiate(workload.circuit(), target, timeout=1, **options)  # for the machine code
    row = {"workload": workload.name, "target": "state" if is_state else "unitary"}
    row["method"] = method
    for timeout in TIMEOUTS:
        circuit = workload.circuit()
        recent.clear()
        start = time.perf_counter()
        tnvm.instantiate(circuit, target, timeout=timeout, **options)
        row[f"ms past {timeout} s"] = round(1e3 * (time.perf_counter() - start - timeout))
    return row


def run(quick: bool = False) -> list[dict]:
    cases = [(workload, False, "auto") for workload in (*WIDE, *DEEP)]
    cases += [(workload, True, "auto") for workload in STATES]
    cases += [(line(6, 400), False, "lm"), (line(8, 14), False, "lm"), (WIDE[2], False, "lbfgs")]
    return [lateness(*case) for case in cases[:: 4 if quick else 1]]
