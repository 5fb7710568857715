"""Instantiation with other gates and couplings, beside BQSKit. Goal: 130 times its speed."""

from bench.instantiation import beside_bqskit
from bench.timing import baseline_process, with_geometric_mean
from bench.workloads import GATE_SETS


def run(quick: bool = False) -> list[dict]:
    with baseline_process() as baseline:
        rows = [beside_bqskit(workload, quick, baseline)[2] for workload in GATE_SETS]
    return with_geometric_mean(rows, *(column for column in rows[0] if column.startswith("x ")))
