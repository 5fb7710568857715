"""Time per solved problem, beside BQSKit and OpenQudit. Each gets up to 64 starts.

Goal: 160 times the speed of BQSKit, and no row below 40.
"""

import math
import time
from concurrent.futures.process import BrokenProcessPool

import numpy as np

import tnvm
from bench.report import DOCS
from bench.timing import baseline_process, own_process, with_geometric_mean
from bench.workloads import INSTANTIATION, Workload, cost

STARTS, TOL, SOLVED = 64, 1e-10, 1e-8
_SEEDS = 4  # for each target, since a lucky start matters as much as the speed


class Tally:
    def __init__(self) -> None:
        self.seconds, self.solved, self.tried = 0.0, 0, 0

    def __str__(self) -> str:
        return f"{self.solved}/{self.tried}"

    def add(self, seconds: float, success: bool) -> None:
        self.seconds += seconds
        self.solved += bool(success)
        self.tried += 1

    @property
    def ms(self) -> float:
        """Per solved problem; with none solved, the total is a lower bound."""
        return 1e3 * self.seconds / max(self.solved, 1)


def timed_fit(workload: Workload, target: np.ndarray, seed: int) -> tuple[float, np.ndarray]:
    circuit, start = workload.circuit(), time.perf_counter()  # a search meets each structure once
    params = tnvm.instantiate(circuit, target, starts=STARTS, tol=TOL, seed=seed).params
    return time.perf_counter() - start, params


def is_solved(workload: Workload, target: np.ndarray, params: np.ndarray) -> bool:
    return cost(target, workload.independent_unitary(params)) < SOLVED


def fit_with_tnvm(workload: Workload, targets: list, seeds) -> list[tuple[float, bool]]:
    """Each fit follows one of BQSKit's, so caches are cold. All are checked at the end."""
    fits, other = [], INSTANTIATION[0].target(np.random.default_rng(0))
    for target, seed in zip(targets, seeds, strict=True):
        timed_fit(workload, target, seed)  # loads any kernel that only a few fits need
    for target, seed in zip(targets, seeds, strict=True):
        fit_with_bqskit(INSTANTIATION[0], other)
        fits.append((target, *timed_fit(workload, target, seed)))
    return [(seconds, is_solved(workload, target, x)) for target, seconds, x in fits]


def fit_with_bqskit(workload: Workload, target: np.ndarray) -> tuple[float, bool]:
    from bqskit.qis import UnitaryMatrix

    circuit, seconds = workload.bqskit(), 0.0
    goal = UnitaryMatrix(target, circuit.radixes)
    for _ in range(STARTS):
        start = time.perf_counter()
        circuit.instantiate(goal)
        seconds += time.perf_counter() - start
        if cost(target, circuit.get_unitary().numpy) < workload.solved_for_bqskit:
            return seconds, True
    return seconds, False


def fit_with_openqudit(workload: Workload, target: np.ndarray) -> list[tuple[float, bool]]:
    """A new target, and then the same one again."""
    from openqudit.instantiation import InstantiationTarget, SequentialMultiStartInstantiater

    circuit, solver, outcomes = workload.openqudit(), SequentialMultiStartInstantiater(STARTS), []
    for _ in range(2):
        start = time.perf_counter()
        result = solver.instantiate(circuit, InstantiationTarget(target))
        seconds = time.perf_counter() - start
        unitary = np.reshape(circuit.kraus_ops(result.params), target.shape)
        outcomes.append((seconds, cost(target, unitary) < SOLVED))
    return outcomes


def beside_bqskit(workload: Workload, quick: bool, baseline) -> tuple[list, Tally, dict]:
    """The targets, how tnvm did on them, and a row of the table."""
    rng = np.random.default_rng(1)
    count = max(workload.targets // 6, 1) if quick else workload.targets
    np.random.seed(1)  # BQSKit's starts
    ours, before, bqskit = Tally(), Tally(), Tally()
    targets = [workload.target(rng) for _ in range(count)]
    for turn, batch in enumerate(np.array_split(np.arange(count), min(count, 5))):
        repeated = [targets[k] for k in batch] * (1 if quick else _SEEDS)
        arguments = workload, repeated, range(1000 * turn, 1000 * turn + len(repeated))
        fits = fit_with_tnvm(*arguments)
        earlier = baseline.submit(fit_with_tnvm, *arguments).result() if baseline else []
        for tally, outcomes in (ours, fits), (before, earlier):
            for outcome in outcomes:
                tally.add(*outcome)
        for k in batch:
            bqskit.add(*fit_with_bqskit(workload, targets[k]))
    row = {"workload": workload.name, "tnvm ms": ours.ms, "BQSKit ms": bqskit.ms}
    row |= {"x BQSKit": bqskit.ms / ours.ms} | (
        {"x baseline": before.ms / ours.ms} if baseline else {}
    )
    return targets, ours, row | {"solved: tnvm": str(ours), "BQSKit": str(bqskit)}


def race(workload: Workload, quick: bool, baseline) -> dict:
    targets, ours, row = beside_bqskit(workload, quick, baseline)
    new, again = Tally(), Tally()
    with own_process() as peer:
        try:
            for target in targets:
                first, second = peer.submit(fit_with_openqudit, workload, target).result()
                new.add(*first)
                again.add(*second)
                if new.seconds > 3:
                    break
        except BrokenProcessPool:
            print(f"OpenQudit crashed on {workload.name}, after {new.tried} targets")
    return row | {
        "OpenQudit": str(again),
        "x OpenQudit, new target": new.ms / ours.ms if new.tried else "",
        "x OpenQudit, same again": again.ms / ours.ms if new.tried else "",
    }


def run(quick: bool = False) -> list[dict]:
    with baseline_process() as baseline:
        rows = [race(workload, quick, baseline) for workload in INSTANTIATION]
    return with_geometric_mean(rows, *(column for column in rows[0] if column.startswith("x ")))


def plot(rows: list[dict]) -> None:
    from matplotlib.figure import Figure

    *rows, _ = rows  # the last is the mean
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes, names = figure.subplots(), [row["workload"] for row in rows]
    series = {
        "tnvm": [row["tnvm ms"] for row in rows],
        "OpenQudit, same target again": [
            row["tnvm ms"] * (row["x OpenQudit, same again"] or math.nan) for row in rows
        ],
        "OpenQudit, new target": [
            row["tnvm ms"] * (row["x OpenQudit, new target"] or math.nan) for row in rows
        ],
        "BQSKit": [row["BQSKit ms"] for row in rows],
    }
    for (label, times), marker in zip(series.items(), "os^D", strict=True):
        axes.plot(times, names, marker, label=label)
    axes.set(xscale="log", xlabel="milliseconds per solved problem, one thread (lower is better)")
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=4, frameon=False, fontsize=9)
    figure.savefig(DOCS / "instantiation.png", dpi=110)
