"""BQSKit with the plug-in against BQSKit alone: single fits, then whole workflows."""

import contextlib
import os
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from bqskit.compiler import BasePass, Compiler
from bqskit.ir import Circuit
from bqskit.ir.gates import CNOTGate, RXGate, RZGate
from bqskit.passes import QSearchSynthesisPass, ScanningGateRemovalPass

from bench.workloads import INSTANTIATION, cost
from tnvm.interop.bqskit import Instantiater, accelerate

STARTS, SUCCESS = 64, 1e-8
_SECONDS_FOR_A_ROW = 10  # of BQSKit's, after which a slow workload gets no more targets
TOFFOLI = np.eye(8)[[0, 1, 2, 3, 4, 5, 7, 6]]
QFT = np.exp(2j * np.pi * np.outer(range(8), range(8)) / 8) / np.sqrt(8)


def run(quick: bool = False) -> list[dict]:
    return instantiation(quick) + workflows(quick)


def _row(name, runs, stock, ours, **columns):
    """The two tables share their columns; `stock` and `ours` are seconds for each result."""
    return {
        "workload": name,
        "runs": runs,
        "BQSKit ms": 1e3 * stock,
        "plug-in ms": 1e3 * ours,
        "ratio": stock / ours,
    } | {name: columns.get(key, "") for key, name in _DETAILS.items()}


_DETAILS = {
    "stock_solved": "BQSKit solved",
    "solved": "plug-in solved",
    "stock_cx": "BQSKit CX",
    "cx": "plug-in CX",
    "own_share": "BQSKit's own time %",
}


def instantiation(quick):
    """`circuit.instantiate` on a new BQSKit circuit and target each time, conversion included."""
    rows, rng = [], np.random.default_rng(0)
    for workload in INSTANTIATION[:2] if quick else INSTANTIATION:
        _fit_with_plugin(workload.bqskit(), workload.target(rng))  # loads the kernels
        results = []
        while len(results) < (3 if quick else workload.targets):
            target = workload.target(rng)
            results.append(
                [_trial(fit, workload, target) for fit in (_fit_with_stock, _fit_with_plugin)]
            )
            (stock, stock_solved), (ours, solved) = np.sum(results, 0).tolist()
            if stock > _SECONDS_FOR_A_ROW and len(results) >= 4:
                break
        times = stock / max(stock_solved, 1), ours / max(solved, 1)
        counts = {"stock_solved": int(stock_solved), "solved": int(solved)}
        rows.append(_row(workload.name, len(results), *times, **counts))
    means = [
        statistics.geometric_mean(r[k] for r in rows) / 1e3 for k in ("BQSKit ms", "plug-in ms")
    ]
    return [*rows, _row("geometric mean", "", *means)]


def _trial(fit, workload, target):
    circuit = workload.bqskit()
    return fit(circuit, target), cost(target, circuit.get_unitary().numpy) < SUCCESS


def _fit_with_stock(circuit, target):
    """Its own multistart never stops early, so it gets single starts, with the checks untimed."""
    seconds = 0.0
    for _ in range(STARTS):
        began = time.perf_counter()
        circuit.instantiate(target)
        seconds += time.perf_counter() - began
        if cost(target, circuit.get_unitary().numpy) < SUCCESS:
            break
    return seconds


def _fit_with_plugin(circuit, target):
    began = time.perf_counter()
    circuit.instantiate(target, method=Instantiater(tol=1e-10), multistarts=STARTS)
    return time.perf_counter() - began


def workflows(quick):
    """End to end on one worker, which has already loaded both engines."""
    jobs = [
        ("QSearch, Toffoli", Circuit.from_unitary(TOFFOLI), QSearchSynthesisPass(), 3),
        ("QSearch, 3-qubit QFT", Circuit.from_unitary(QFT), QSearchSynthesisPass(), 3),
    ]
    if (path := tfim_path()) is not None:
        jobs.append(
            ("gate removal, TFIM", Circuit.from_file(str(path)), ScanningGateRemovalPass(), 1)
        )
    if quick:
        jobs = [
            ("QSearch, 2-qubit QFT", Circuit.from_unitary(QFT[::2, :4] * 2**0.5), jobs[0][2], 1)
        ]
    with runtime() as compiler:
        _warm_up(compiler)
        return [_compare(compiler, *job) for job in jobs]


def tfim_path():
    """BQSKit's 4-qubit Ising circuit, from the corpus that TNVM_QASM_CORPUS names."""
    corpus = os.environ.get("TNVM_QASM_CORPUS")
    return path if corpus and (path := Path(corpus, "bqskit_tfim.qasm")).exists() else None


def _warm_up(compiler):
    circuit = Circuit(2)
    circuit.append_gate(RXGate(), 0, [0.3])
    circuit.append_gate(CNOTGate(), (0, 1))
    circuit.append_gate(RZGate(), 1, [0.4])
    passes = [ScanningGateRemovalPass(), QSearchSynthesisPass()]
    compiler.compile(circuit, [*passes, accelerate(passes)])


def _compare(compiler, name, circuit, step, runs):
    fast = [_Stopwatch(), accelerate(step), _Stopwatch()]
    results = [
        [_compile(compiler, circuit, passes) for passes in (step, fast)] for _ in range(runs)
    ]
    (stock, stock_cx, stock_solved, _), (ours, cx, solved, fitting) = np.mean(results, 0).tolist()
    return _row(
        name,
        runs,
        stock,
        ours,
        stock_solved=round(stock_solved * runs),
        solved=round(solved * runs),
        stock_cx=stock_cx,
        cx=cx,
        own_share=100 * (1 - fitting / ours),
    )


def _compile(compiler, circuit, passes):
    began = time.perf_counter()
    result, data = compiler.compile(circuit, passes, request_data=True)
    seconds = time.perf_counter() - began
    is_right = cost(circuit.get_unitary().numpy, result.get_unitary().numpy) < SUCCESS
    return seconds, result.count(CNOTGate()), is_right, data.get("fitting", 0.0)


class _Stopwatch(BasePass):
    """Runs in the worker. The first starts to total the plug-in's time; the second reports it."""

    async def run(self, circuit, data):
        fit = Instantiater.multi_start_instantiate_inplace
        if hasattr(fit, "untimed"):
            Instantiater.multi_start_instantiate_inplace, data["fitting"] = fit.untimed, fit.total
            return

        def timed(*arguments):
            began = time.perf_counter()
            fit(*arguments)
            timed.total += time.perf_counter() - began

        timed.untimed, timed.total = fit, 0.0
        Instantiater.multi_start_instantiate_inplace = timed


@contextlib.contextmanager
def runtime(workers=1):
    """A BQSKit runtime on free loopback ports, since two runs would share the default ones."""
    with socket.create_server(("localhost", 0)) as a, socket.create_server(("localhost", 0)) as b:
        port, worker_port = a.getsockname()[1], b.getsockname()[1]
    start = (
        "from bqskit.runtime.attached import start_attached_server;"
        f"start_attached_server({workers}, port={port}, worker_port={worker_port})"
    )
    with subprocess.Popen([sys.executable, "-c", start]) as server:
        try:
            with Compiler("localhost", port) as compiler:
                yield compiler
            server.wait(30)
        finally:
            server.kill()
