"""Instantiation with other gates and couplings, beside BQSKit."""

from bench.instantiation import beside_bqskit
from bench.timing import with_geometric_mean
from bench.workloads import GATE_SETS, Workload


def race(workload: Workload, quick: bool) -> dict:
    targets, ours, bqskit = beside_bqskit(workload, quick)
    return {
        "workload": workload.name,
        "tnvm ms": ours.ms,
        "BQSKit ms": bqskit.ms,
        "x BQSKit": bqskit.ms / ours.ms,
        "solved: tnvm": f"{ours.solved}/{len(targets)}",
        "BQSKit": f"{bqskit.solved}/{len(targets)}",
    }


def run(quick: bool = False) -> list[dict]:
    return with_geometric_mean([race(workload, quick) for workload in GATE_SETS], "x BQSKit")
