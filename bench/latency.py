"""Building, compiling and starting up."""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import psutil

import tnvm
from bench.timing import in_turn, seconds
from bench.workloads import Workload, line

ONE_LINE_OF_NUMBA = "import numba\n@numba.njit\ndef f(x): return x + 1\nf(1)\n"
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


def distinct_workloads(blocks: int, count: int) -> list[Workload]:
    pairs = [(a, b) for a in range(3) for b in range(3) if a != b]
    numbers = np.random.default_rng(0).choice(6**blocks, count, replace=False)
    choices = np.transpose(np.unravel_index(numbers, [6] * blocks))
    return [Workload("", 3, tuple(pairs[k] for k in choice)) for choice in choices]


def new_fits() -> dict:
    rng, never, again = np.random.default_rng(0), [], []
    for seed, workload in enumerate(distinct_workloads(6, 300)):
        target = workload.independent_unitary(rng.uniform(-np.pi, np.pi, 45))
        for times in (never, again):
            fit = functools.partial(tnvm.instantiate, workload.circuit(), target, 1, seed)
            times.append(seconds(fit))
    what, reference = "one start on a new 3-qubit, 6-CX structure", "the same start again"
    return row(what, statistics.median(never), reference, statistics.median(again))


def new_angles(count: int) -> dict:
    x, times, listings, resident = np.zeros(33), [], set(), []
    for angle in np.random.default_rng(0).normal(size=count):
        circuit = line(3, 4).circuit()
        circuit.insert(5, tnvm.gates.RZZ, (0, 2), [angle])
        times.append(seconds(lambda: tnvm.compile(circuit).value_and_grad(x)))  # noqa: B023
        if len(times) % (count // 10) == 0:
            listings.add(str(tnvm.compile(circuit).program))
            resident.append(psutil.Process().memory_info().rss / 2**20)
    return {
        "circuits that differ in one fixed angle": f"{count:,}",
        "ms to compile one, and take a gradient": 1e3 * statistics.median(times),
        "distinct listings, of 10": len(listings),
        "MiB gained after the first tenth": resident[-1] - resident[0],
    }


def inserting(small: int, large: int) -> dict:
    def build(count: int) -> None:
        circuit = tnvm.Circuit(3)
        circuit.initialize(0)
        for k in range(count):
            circuit.insert(1 + k // 2, tnvm.gates.H, k % 3)

    times = [seconds(functools.partial(build, count)) for count in (large, small)]
    return row(f"insert {large:,} gates after initialize", times[0], f"{small:,} gates", times[1])


def new_structures() -> dict:
    import bqskitrs

    x, ours, theirs = np.random.default_rng(0).uniform(-np.pi, np.pi, 57), [], []
    for workload in distinct_workloads(8, 300):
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
        root = str(Path(tnvm.__file__).parents[1])
        environment = os.environ | {"TNVM_CACHE_DIR": folder, "PYTHONPATH": root}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)

        def program(name: str, text: str):
            Path(folder, name).write_text(text)
            command = [sys.executable, str(Path(folder, name))]
            return lambda: subprocess.run(command, env=environment, check=True, capture_output=True)

        ours, numba = program("fit.py", FIRST_FIT), program("line.py", ONE_LINE_OF_NUMBA)

        def after_clearing() -> None:
            for entry in Path(folder).glob("*.tnvmcache"):
                entry.unlink()
            ours()

        cold, warm, reference = in_turn(after_clearing, ours, numba, rounds=rounds)
    name = "a process that compiles one line with numba"
    return [
        row("a new process, to its first fit", warm, name, reference),
        row("the same, with empty caches", cold, name, reference),
    ]


def run(quick: bool = False) -> list[dict]:
    sizes = (1000, 10_000) if quick else (10_000, 100_000)
    rows = [new_fits(), new_structures(), appending(), inserting(*sizes), *scaling(*sizes)]
    return [*rows, *new_processes(1 if quick else 5), new_angles(sizes[0])]
