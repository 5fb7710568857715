"""`compress` on spin chains, beside a plain NumPy and SciPy fit and qiskit-addon-aqc-tensor.

Goals: 3 times the plain fit's speed to its infidelity, and at best 10; 50 times the add-on's; and
time and memory linear in the width. `TNVM_WIDE_PROBE` names the plain fit's file.
"""

import contextlib
import io
import os
import runpy
import statistics
import time

import tnvm
from bench.chains import trotter
from bench.tensor_peers import in_environment
from bench.timing import own_process, peak_megabytes, with_geometric_mean
from tnvm.support.recent import Cache

DEPTH = 7
# The model, what is fitted, the wires, the time, the plain fit's iterations, and the infidelity.
ROWS = [
    ("xxz", "state", 50, 3, 100, 6.0e-3),
    ("xxz", "state", 100, 3, 100, 1.34e-2),
    ("ising", "unitary", 50, 0.5, 300, 1.0e-7),
    ("ising", "unitary", 50, 0.5, 3000, 3.6e-9),
]
OTHERS = [
    ("disordered xxz", "state", 50, 2, 1.5e-3),
    ("disordered ising", "unitary", 50, 0.5, 1e-8),
    ("xyz", "state", 50, 1.5, 6e-4),
    ("xyz", "unitary", 50, 0.5, 1e-5),
    ("spin 1", "state", 30, 1, 1e-4),
    ("spin 1", "unitary", 20, 0.3, 2e-7),
]


def run(quick: bool = False) -> list[dict]:
    for is_state in True, False:  # loads the kernels
        tnvm.compress(trotter("xyz", 20, 0.3, 4), 3, state=is_state, max_infidelity=1e-4)
    rows = with_geometric_mean([_beside_the_probe(*row) for row in ROWS[:: 1 + quick]], "x")
    if peer := None if quick else in_environment("aqc_state", 50, 3, DEPTH, ROWS[0][-1]):
        name, seconds = "qiskit-addon-aqc-tensor", peer["seconds"]
        rows.append({"the first row in": name, **peer, "x": seconds / rows[0]["tnvm, s"]})
    rows += [_other(*row) for row in OTHERS[: 2 if quick else None]]
    for model, kind, _, duration, _, goal in ROWS[0], ROWS[2]:
        for wires in (100, 300, 1000)[: 1 if quick else None]:
            with own_process() as process:
                row = process.submit(_scaled, model, kind, wires, duration, goal * wires / 40)
                rows.append(row.result())
    return rows


def _compressed(source: tnvm.Circuit, kind: str, depth: int, goal: float) -> tuple:
    """With the target and the output, and with no plan left from an earlier call."""
    for cache in Cache.every:
        cache.clear()
    source, began = source.copy(), time.perf_counter()
    found = tnvm.compress(source, depth, state=kind == "state", max_infidelity=goal, seed=0)
    return time.perf_counter() - began, found


def _infidelities(source: tnvm.Circuit, kind: str, *circuits: tnvm.Circuit) -> list[float]:
    """To a much finer target than the search used."""
    target = (tnvm.MPS if kind == "state" else tnvm.MPO).from_circuit(source, cutoff=1e-7)
    return [1 - (1 - tnvm.Objective(circuit, target)()) ** 2 for circuit in circuits]


def _beside_the_probe(model, kind, wires, duration, iterations, goal) -> dict:
    source, ours, theirs = trotter(model, wires, duration, neel=kind == "state"), [], []
    for _ in range(3):
        ours.append(_compressed(source, kind, DEPTH, goal))
        if path := os.environ.get("TNVM_WIDE_PROBE"):
            with contextlib.redirect_stdout(io.StringIO()):
                main = runpy.run_path(path)["main"]
                theirs.append(main(model, kind, wires, duration, DEPTH, iterations))
    seconds, found = statistics.median(pair[0] for pair in ours), ours[0][1]
    (checked,) = _infidelities(source, kind, found.circuit)
    if not found.success or checked > goal:
        raise SystemExit(f"{model} did not reach {goal}")
    peer, reached = map(statistics.median, zip(*theirs, strict=True)) if theirs else (None, None)
    row = {"source": f"{model} {kind}, {wires} wires, t = {duration}", "goal": goal}
    row |= {"checked": checked, "tnvm, s": seconds, "plain fit": reached, "plain fit, s": peer}
    return row | {"x": peer and peer / seconds}


def _other(model, kind, wires, duration, goal) -> dict:
    depth, neel = 5 if model == "spin 1" else DEPTH, kind == "state"
    source, plain = (trotter(model, wires, duration, steps, neel) for steps in (32, depth // 2))
    seconds, found = _compressed(source, kind, depth, goal)
    checked, theirs = _infidelities(source, kind, found.circuit, plain)
    row = {"other source": f"{model} {kind}, {wires} wires, t = {duration}", "depth": depth}
    row |= {"goal": goal, "reported": found.infidelity, "checked": checked}
    return row | {"Trotter": theirs, "seconds": seconds}


def _scaled(model, kind, wires, duration, goal) -> dict:
    tnvm.compress(trotter(model, 20, 0.3, 4), 3, state=kind == "state", max_infidelity=1e-4)
    before = peak_megabytes()
    seconds, found = _compressed(
        trotter(model, wires, duration, neel=kind == "state"), kind, DEPTH, goal
    )
    row = {"wide source": f"{model} {kind}", "wires": wires, "infidelity": found.infidelity}
    return row | {
        "seconds": seconds,
        "ms a wire": 1e3 * seconds / wires,
        "MB more": peak_megabytes() - before,
    }
