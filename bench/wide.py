"""Wide unitaries, beside BQSKit's default method and its QFactor. A peer's time is capped."""

import multiprocessing
import resource
import time

import numpy as np

from bench.instantiation import SOLVED, STARTS, Tally, fit_with_tnvm, is_solved, timed_fit
from bench.timing import own_process
from bench.workloads import WIDE, Workload, cost

CAP = 40  # times what tnvm took for all the targets


def fit_with_bqskit(workload: Workload, targets: list, method: str | None, pipe) -> None:
    from bqskit import Circuit
    from bqskit.ir.gates import CNOTGate, VariableUnitaryGate
    from bqskit.qis import UnitaryMatrix

    circuit, goals = workload.bqskit(), [UnitaryMatrix(target) for target in targets]
    if method == "qfactor":
        circuit = Circuit(workload.wires)
        for wires in workload.layout():
            circuit.append_gate(VariableUnitaryGate(1) if len(wires) == 1 else CNOTGate(), wires)
    np.random.seed(1)
    pipe.send(None)
    for target, goal in zip(targets, goals, strict=True):
        seconds = 0.0
        for _ in range(STARTS):
            start = time.perf_counter()
            circuit.instantiate(goal, method=method)
            seconds += time.perf_counter() - start
            if (final := cost(target, circuit.get_unitary().numpy)) < SOLVED:
                break
        pipe.send((seconds, final < SOLVED))


def capped(workload: Workload, targets: list, method: str | None, cap: float) -> tuple[float, bool]:
    """Milliseconds per solved problem, and whether that is only a lower bound."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=fit_with_bqskit, args=(workload, targets, method, theirs))
    process.start()
    theirs.close()
    ours.recv()
    tally, finished = Tally(), 0
    while finished < len(targets) and ours.poll(max(cap - tally.seconds, 0)):
        tally.add(*ours.recv())
        finished += 1
    process.kill()
    process.join()
    if finished == len(targets):
        return tally.ms, False
    return 1e3 * cap / (tally.solved + len(targets) - finished), True  # as if the rest took no time


def race(workload: Workload, count: int) -> dict:
    rng, ours = np.random.default_rng(1), Tally()
    targets = [workload.target(rng) for _ in range(count)]
    for outcome in fit_with_tnvm(workload, targets, range(count)):
        ours.add(*outcome)
    row = {"workload": workload.name, "tnvm ms": ours.ms, "solved": f"{ours.solved}/{count}"}
    for name, method in (("default", None), ("QFactor", "qfactor")):
        ms, is_bound = capped(workload, targets, method, max(CAP * ours.seconds, 30))
        row[f"x BQSKit {name}"] = f"{'over ' * is_bound}{ms / ours.ms:.0f}"
    return row


def widest(workload: Workload) -> dict:
    target = workload.target(np.random.default_rng(1))
    seconds, params = timed_fit(workload, target, 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {
        "workload": workload.name,
        "seconds": seconds,
        "solved": is_solved(workload, target, params),
        "peak MiB of the process": peak,
    }


def run(quick: bool = False) -> list[dict]:
    rows = [race(WIDE[0], 2 if quick else 8), race(WIDE[1], 1 if quick else 3)]
    with own_process() as process:
        return [*rows, process.submit(widest, WIDE[2]).result()]
