"""`optimize` on public circuits, beside Qiskit, pytket, BQSKit and the best published counts.

Goals: in 30 s a file, at most 0.90 of the published counts as a geometric mean, and none above
1.15. In 1 s, at most 0.70 of Qiskit's, and never more than Qiskit's or pytket's.
"""

import csv
import os
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit, qasm2, transpile
from qiskit.quantum_info import random_statevector

import tnvm
from bench.report import DOCS
from bench.synthesis import by_peer
from tnvm.interop.qiskit import from_qiskit, to_qiskit

NO_FILES = """TNVM_CIRCUITS must name a folder of OpenQASM files with a counts.tsv, whose columns
include file, set (main or large) and best_published. docs/performance.md names the files."""
SECONDS = 30
OPTIONS = {"gateset": ["u3", "cx"], "coupling": "all", "seed": 0, "progress": False}


class Public(NamedTuple):
    path: Path
    published: int


def public(name: str) -> list[Public]:
    if not (table := Path(os.environ.get("TNVM_CIRCUITS", ""), "counts.tsv")).is_file():
        raise SystemExit(NO_FILES)
    rows = csv.DictReader(table.read_text().splitlines(), delimiter="\t")
    return [
        Public(table.with_name(r["file"]), int(r["best_published"]))
        for r in rows
        if r["set"] == name
    ]


def run(quick: bool = False) -> list[dict]:
    files = public("main")
    tnvm.optimize(tnvm.qasm.load(files[0].path), **OPTIONS)  # loads the kernels
    rows = [_row(file, 2 if quick else SECONDS) for file in files[: 3 if quick else None]]
    ratios = []
    for name in rows[0]["_timed"]:
        counts, seconds = zip(*(row["_timed"][name] for row in rows), strict=True)
        relative = [count / row["published"] for count, row in zip(counts, rows, strict=True)]
        ratios.append(
            {"optimiser": name, "mean ratio to the published": statistics.geometric_mean(relative)}
            | {"median": statistics.median(relative), "largest": max(relative)}
            | {"mean seconds": statistics.geometric_mean(seconds)}
        )
    return rows + ratios


def _row(file: Public, seconds: float) -> dict:
    source = qasm2.load(file.path, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS)
    timed = {"Qiskit": _timed(_qiskit, source), "pytket": _timed(_pytket, source)}
    found, spent = by_peer(sys.executable, "BQSKit", "all", file.path.resolve(), seconds)
    if found is not None:
        check(source, found, 1e-2, up_to_phase=True)
    timed["BQSKit"] = (source if found is None else found).num_nonlocal_gates(), spent
    for name, timeout in ("tnvm, 1 s", 1), ("tnvm, default", None), (f"tnvm, {SECONDS} s", seconds):
        result, spent = optimized(source, timeout=timeout)
        timed[name] = result.entanglers, spent
    counts = {name: count for name, (count, _) in timed.items()}
    counts["BQSKit"] = None if found is None else counts["BQSKit"]
    head = {
        "file": file.path.stem,
        "input": source.num_nonlocal_gates(),
        "published": file.published,
    }
    return head | counts | {"_timed": timed, "_history": result.history}


def optimized(source: QuantumCircuit, **options) -> tuple[tnvm.Synthesis, float]:
    circuit, began = from_qiskit(source), time.perf_counter()
    found = tnvm.optimize(circuit, **OPTIONS | options)
    seconds = time.perf_counter() - began
    check(source, to_qiskit(found.circuit), min(found.error + 1e-12, 1e-8))
    return found, seconds


def check(source: QuantumCircuit, found: QuantumCircuit, error: float, up_to_phase=False) -> None:
    """On a random state."""
    state = random_statevector(2**source.num_qubits, seed=0)
    ours, theirs = (state.evolve(circuit).data for circuit in (found, source))
    phase = np.exp(1j * np.angle(np.vdot(ours, theirs))) if up_to_phase else 1
    if not np.linalg.norm(phase * ours - theirs) <= error:
        raise SystemExit("an optimiser gave a wrong circuit")


def _timed(peer, source: QuantumCircuit) -> tuple[int, float]:
    peer(source)
    began = time.perf_counter()
    found = peer(source)
    seconds = time.perf_counter() - began
    check(source, found, 1e-6, up_to_phase=True)
    return found.num_nonlocal_gates(), seconds


def _qiskit(source: QuantumCircuit) -> QuantumCircuit:
    """Without `routing_method`, it would leave swaps out, as a permutation of the wires."""
    options = {"optimization_level": 3, "routing_method": "none", "seed_transpiler": 0}
    return transpile(source, basis_gates=["u3", "cx"], **options)


def _pytket(source: QuantumCircuit) -> QuantumCircuit:
    from pytket.passes import FullPeepholeOptimise
    from pytket.qasm import circuit_from_qasm_str, circuit_to_qasm_str

    circuit = circuit_from_qasm_str(qasm2.dumps(source))
    FullPeepholeOptimise(allow_swaps=False).apply(circuit)
    return qasm2.loads(
        circuit_to_qasm_str(circuit), custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS
    )


def plot(rows: list[dict]) -> None:
    from matplotlib.figure import Figure

    files, times = [row for row in rows if "file" in row], np.geomspace(0.01, SECONDS, 200)

    def ratio(row: dict, seconds: float) -> float:
        return (
            min([row["input"], *(n for at, n in row["_history"] if at <= seconds)])
            / row["published"]
        )

    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(
        times,
        [statistics.geometric_mean(ratio(row, at) for row in files) for at in times],
        label="tnvm",
    )
    for row, marker in zip(rows[len(files) :], "s^D", strict=False):
        axes.plot(
            row["mean seconds"], row["mean ratio to the published"], marker, label=row["optimiser"]
        )
    axes.plot([3600, 86400], [1, 1], "k", linewidth=4, label="best published")
    axes.set(
        xscale="log",
        xlabel="seconds a file, one thread",
        ylabel="CX over the best published, geometric mean",
    )
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=5, frameon=False, fontsize=9)
    figure.savefig(DOCS / "optimization.png", dpi=110)
