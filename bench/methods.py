"""Each solver on narrow, wide, shallow and deep problems: the ground for `method="auto"`."""

import time

import numpy as np

import tnvm
from bench.instantiation import Tally
from bench.workloads import INSTANTIATION, Workload, line

UNITARIES = [
    *(line(3, 4, 60), line(3, 20, 20), INSTANTIATION[8], line(4, 6, 40), line(4, 70, 2)),
    *(
        line(5, 8, 30),
        line(5, 12, 20),
        line(5, 280, 1),
        line(6, 10, 20),
        line(7, 12, 10),
        line(8, 14, 4),
    ),
]
STATES = [line(4, 8, 30), line(6, 40, 4), line(8, 14, 10), line(12, 11, 20)]
_SECONDS_EACH = 4


def compare(workload: Workload, is_state: bool, count: int) -> dict:
    rng, circuit = np.random.default_rng(3), workload.circuit()
    points = rng.uniform(-np.pi, np.pi, (count, circuit.num_params))
    targets = circuit.state(points) if is_state else circuit.unitary(points)
    row = {"workload": workload.name, "target": "state" if is_state else "unitary"}
    for method in ("lm", "lbfgs", "sweep", "auto"):
        tally = Tally()
        tnvm.instantiate(circuit, targets[0], method=method, timeout=0)
        for seed, target in enumerate(targets):
            start, left = time.perf_counter(), _SECONDS_EACH - tally.seconds
            if left > 0:
                result = tnvm.instantiate(
                    circuit, target, 64, seed, 1e-10, method=method, timeout=left
                )
                tally.add(time.perf_counter() - start, result.success)
        row[f"{method} ms"] = tally.ms if tally.solved else f"over {tally.ms:,.0f}"
    return row | {"auto picks": tnvm.instantiate(circuit, targets[0], timeout=0).method}


def run(quick: bool = False) -> list[dict]:
    cases = [(workload, False) for workload in UNITARIES] + [
        (workload, True) for workload in STATES
    ]
    return [compare(w, is_state, max(w.targets // (4 if quick else 1), 1)) for w, is_state in cases]
