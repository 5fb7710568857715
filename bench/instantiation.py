"""Time per solved problem, beside BQSKit and OpenQudit. Each gets up to 64 starts."""

import math
import time
from concurrent.futures.process import BrokenProcessPool

import numpy as np

import tnvm
from bench.report import DOCS
from bench.timing import own_process, with_geometric_mean
from bench.workloads import INSTANTIATION, Workload, cost
from tnvm.support.recent import recent

STARTS, SOLVED = 64, 1e-8


class Tally:
    def __init__(self) -> None:
        self.seconds, self.solved = 0.0, 0

    def add(self, seconds: float, final_cost: float) -> None:
        self.seconds += seconds
        self.solved += bool(final_cost < SOLVED)

    @property
    def ms(self) -> float:
        """Per solved problem; with none solved, the total is a lower bound."""
        return 1e3 * self.seconds / max(self.solved, 1)


def fit_with_tnvm(workload: Workload, targets: list, seeds) -> list[tuple[float, float]]:
    """The seconds and the cost of each fit. The costs are checked once all the fits are done."""
    fits = []
    for target, seed in zip(targets, seeds, strict=True):
        circuit = workload.circuit()
        recent.clear()  # a search meets each structure once, so no plan may be at hand
        start = time.perf_counter()
        params = tnvm.instantiate(circuit, target, starts=STARTS, tol=1e-10, seed=seed).params
        fits.append((time.perf_counter() - start, target, params))
    return [(seconds, cost(target, workload.independent_unitary(x))) for seconds, target, x in fits]


def fit_with_bqskit(workload: Workload, target: np.ndarray) -> tuple[float, float]:
    from bqskit.qis import UnitaryMatrix

    circuit, seconds = workload.bqskit(), 0.0
    goal = UnitaryMatrix(target, circuit.radixes)
    for _ in range(STARTS):
        start = time.perf_counter()
        circuit.instantiate(goal)
        seconds += time.perf_counter() - start
        if (final := cost(target, circuit.get_unitary().numpy)) < SOLVED:
            break
    return seconds, final


def fit_with_openqudit(workload: Workload, target: np.ndarray) -> list[tuple[float, float]]:
    """A new target, and then the same one again."""
    from openqudit.instantiation import InstantiationTarget, SequentialMultiStartInstantiater

    circuit, solver, outcomes = workload.openqudit(), SequentialMultiStartInstantiater(STARTS), []
    for _ in range(2):
        start = time.perf_counter()
        result = solver.instantiate(circuit, InstantiationTarget(target))
        seconds = time.perf_counter() - start
        unitary = np.reshape(circuit.kraus_ops(result.params), target.shape)
        outcomes.append((seconds, cost(target, unitary)))
    return outcomes


def beside_bqskit(workload: Workload, quick: bool) -> tuple[list, Tally, Tally]:
    """The targets, and how each of the two did on them."""
    rng = np.random.default_rng(1)
    count = max(workload.targets // 6, 1) if quick else workload.targets
    np.random.seed(1)  # BQSKit's starts
    ours, bqskit = Tally(), Tally()
    targets = [workload.target(rng) for _ in range(count)]
    fit_with_tnvm(workload, [workload.target(rng)], [0])
    for batch in np.array_split(np.arange(count), min(count, 5)):
        for outcome in fit_with_tnvm(workload, [targets[k] for k in batch], batch.tolist()):
            ours.add(*outcome)
        for k in batch:
            bqskit.add(*fit_with_bqskit(workload, targets[k]))
    return targets, ours, bqskit


def race(workload: Workload, quick: bool) -> dict:
    targets, ours, bqskit = beside_bqskit(workload, quick)
    new, again, count, tried = Tally(), Tally(), len(targets), 0
    with own_process() as peer:
        try:
            for target in targets:
                first, second = peer.submit(fit_with_openqudit, workload, target).result()
                new.add(*first)
                again.add(*second)
                tried += 1
                if new.seconds > 3:
                    break
        except BrokenProcessPool:
            print(f"OpenQudit crashed on {workload.name}, after {tried} targets")
    return {
        "workload": workload.name,
        "tnvm ms": ours.ms,
        "BQSKit ms": bqskit.ms,
        "x BQSKit": bqskit.ms / ours.ms,
        "x OpenQudit, new target": new.ms / ours.ms if tried else "",
        "x OpenQudit, same again": again.ms / ours.ms if tried else "",
        "solved: tnvm": f"{ours.solved}/{count}",
        "BQSKit": f"{bqskit.solved}/{count}",
        "OpenQudit": f"{again.solved}/{tried}",
    }


def run(quick: bool = False) -> list[dict]:
    rows = [race(workload, quick) for workload in INSTANTIATION]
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
