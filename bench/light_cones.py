"""<ZZ> on the middle edge of a 5x8 grid after QAOA layers, beside quimb, with the planning.

Goals: three layers at least 10 times as fast as in quimb, and four in under 2 GB.
"""

import time

import numpy as np

import tnvm
from bench.tensor_peers import in_environment
from bench.timing import own_process, peak_megabytes
from tnvm import gates

EDGES, MIDDLE = tnvm.templates.grid(5, 8), (19, 20)


def qaoa(layers: int) -> tnvm.Circuit:
    circuit = tnvm.Circuit(40)
    for wire in range(40):
        circuit.append(gates.H, wire)
    for layer in range(layers):
        for edge in EDGES:
            circuit.append(gates.RZZ, edge, [f"gamma{layer}"])
        for wire in range(40):
            circuit.append(gates.RX, wire, [f"beta{layer}"])
    return circuit


def run(quick: bool = False) -> list[dict]:
    rows = []
    for layers in (2, 3, 4)[: 3 - quick]:
        x = np.random.default_rng(layers).uniform(0.3, 1.2, 2 * layers)
        with own_process() as process:
            value, row = process.submit(_ours, layers, x).result()
        peer = in_environment("quimb_mean", EDGES, MIDDLE, x.tolist()) if layers < 4 else None
        if peer and abs(peer["value"] - value) > 1e-9:
            raise SystemExit("quimb gives another value")
        seconds = peer and peer["seconds"]
        rows.append(row | {"quimb, s": seconds, "x": seconds and seconds / row["first value, s"]})
    return rows


def _ours(layers: int, x: np.ndarray) -> tuple[float, dict]:
    observable = tnvm.Observable([(1.0, "ZZ", MIDDLE)])
    tnvm.Expectation(qaoa(2), observable, memory_limit=1 << 20).value_and_grad(x[:4])  # the kernels
    circuit, times = qaoa(layers), [time.perf_counter()]
    mean = tnvm.Expectation(circuit, observable, threads=1)
    for method in mean.value, mean.value, mean.value_and_grad, mean.value_and_grad:
        result = method(x)
        times.append(time.perf_counter())
    first, again, _, gradient = np.diff(times).tolist()
    row = {"layers": layers, "first value, s": first, "next value, s": again}
    return result[0], row | {"with its gradient, s": gradient, "peak MB": peak_megabytes()}
