"""Building, compiling and starting up."""

import os
import statistics
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np

import tnvm
from bench.timing import in_turn, seconds
from bench.workloads import Workload, line

ONE_LINE_OF_NUMBA = "import numba\n@numba.njit(cache=True)\ndef f(x): return x + 1\nf(1)\n"
FIRST_FIT = """
import numpy, tnvm
circuit = tnvm.templates.blocks(2, 3)
assert tnvm.instantiate(circuit, numpy.eye(4)[[0, 2, 1, 3]], seed=0).success
"""


def row(what: str, ours: float, reference: str, theirs: float) -> dict:
    return {
        "what": what,
        "tnvm ms": 1e3 * ours,
        "reference": reference,
        "its ms": 1e3 * theirs,
        "tnvm / reference": ours / theirs,
    }


def new_structures() -> dict:
    import bqskitrs

    rng, seen = np.random.default_rng(0), set()
    pairs = [(a, b) for a in range(3) for b in range(3) if a != b]
    x, ours, theirs = rng.uniform(-np.pi, np.pi, 57), [], []
    while len(ours) < 300:
        workload = Workload("", 3, tuple(pairs[k] for k in rng.integers(6, size=8)))
        if workload.pairs in seen:
            continue
        seen.add(workload.pairs)
        rust, listed = bqskitrs.Circuit(workload.bqskit()), x.tolist()
        rust.get_unitary_and_grad(listed)
        theirs.append(seconds(lambda: rust.get_unitary_and_grad(listed)))  # noqa: B023
        ours.append(seconds(lambda: tnvm.compile(workload.circuit()).value_and_grad(x)))  # noqa: B023
    what = "build and compile a new 27-gate structure, and take a gradient"
    return row(what, statistics.median(ours), "one bqskitrs gradient", statistics.median(theirs))


def appending() -> dict:
    workload = line(3, 100)
    times = [
        time / len(workload.layout()) for time in in_turn(workload.circuit, workload.openqudit)
    ]
    return row("append a gate", times[0], "OpenQudit", times[1])


def scaling(small: int, large: int) -> list[dict]:
    def build(gates: int) -> None:
        circuit = line(3, gates // 3).circuit()
        vm, x = tnvm.compile(circuit, tnvm.FUNCTION), np.zeros(circuit.num_params)
        vm.vjp(x, vm.value(x))

    def peak(gates: int) -> int:
        tracemalloc.start()
        build(gates + 3)  # not the structure that was just timed and cached
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    times = [seconds(lambda n=n: build(n)) for n in (large, small)]
    memory = [peak(n) / 2**20 for n in (large, small)]
    what = f"build and compile {large:,} gates, with reverse mode ({memory[0]:.0f} MiB)"
    return [row(what, times[0], f"{small:,} gates ({memory[1]:.0f} MiB)", times[1])]


def new_processes(rounds: int) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        places = {"TNVM_CACHE_DIR": folder, "NUMBA_CACHE_DIR": folder}
        environment = os.environ | places | {"PYTHONPATH": str(Path(tnvm.__file__).parents[1])}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)

        def program(name: str, text: str):
            Path(folder, name).write_text(text)
            command = [sys.executable, str(Path(folder, name))]
            return lambda: subprocess.run(command, env=environment, check=True, capture_output=True)

        ours, numba = program("fit.py", FIRST_FIT), program("line.py", ONE_LINE_OF_NUMBA)
        cold = seconds(ours)
        warm, reference = in_turn(ours, numba, rounds=rounds)
    name = "one cached line of numba"
    return [
        row("a new process, to its first fit", warm, name, reference),
        row("the same, with empty caches", cold, name, reference),
    ]


def run(quick: bool = False) -> list[dict]:
    sizes = (1000, 10_000) if quick else (10_000, 100_000)
    return [new_structures(), appending(), *scaling(*sizes), *new_processes(1 if quick else 5)]
