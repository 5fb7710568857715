"""`optimize` at scale: long public circuits, 100,000 gates on 100 qubits, and two workers.

Goals: the published counts in five minutes; a gain on the widest within a minute, in under 1 GB;
1.7 times the tries with two workers; and `timeout` kept to within 10% and 0.3 s.
No simulator can check 100 qubits. The peak is that of the whole process, with the input.
"""

import functools
import re
import time
from pathlib import Path

import numpy as np
from qiskit import qasm2

import tnvm
from bench.optimization import OPTIONS, optimized, public
from bench.timing import own_process
from tnvm import gates


def run(quick: bool = False) -> list[dict]:
    scale = 0.05 if quick else 1
    rows = [_long(file, 300 * scale) for file in public("large")[: 2 if quick else None]]
    for reach, has_any_angles in (2, False), (99, False), (2, True):
        with own_process() as process:
            rows.append(
                process.submit(
                    _wide, round(1e5 * scale), reach, has_any_angles, 50 * scale
                ).result()
            )
    return rows + _workers(20 * scale) + _timeouts()


def _long(file, seconds: float) -> dict:
    source = qasm2.load(file.path, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS)
    found, _ = optimized(source, timeout=seconds)
    return {
        "file": file.path.stem,
        "input": source.num_nonlocal_gates(),
        "published": file.published,
        "seconds to reach that": next(
            (at for at, count in found.history if count <= file.published), None
        ),
        f"tnvm, {seconds:g} s": found.entanglers,
        "error": found.error,
    }


def random_circuit(length: int, reach: int, has_any_angles: bool) -> tnvm.Circuit:
    """On 100 qubits. Two gates in five are CX, between wires that are at most `reach` apart."""
    rng, circuit = np.random.default_rng(0), tnvm.Circuit(100)
    for wire, step, luck in zip(
        *rng.integers([0, 1], [100, reach + 1], (length, 2)).T.tolist(),
        rng.random(length),
        strict=True,
    ):
        if luck < 0.4:
            circuit.append(gates.CX, (wire, (wire + step) % 100)[:: 1 if luck < 0.2 else -1])
        elif luck < 0.6:
            circuit.append(gates.H, wire)
        else:
            circuit.append(
                gates.RZ, wire, [rng.normal() if has_any_angles else rng.integers(1, 8) * np.pi / 4]
            )
    return circuit


def _wide(length: int, reach: int, has_any_angles: bool, seconds: float) -> dict:
    tnvm.optimize(random_circuit(300, reach, has_any_angles), **OPTIONS, tries=3000)
    circuit, began = random_circuit(length, reach, has_any_angles), time.perf_counter()
    found = tnvm.optimize(circuit, **OPTIONS, timeout=seconds)
    return {
        f"{length:,} gates on 100 qubits": f"CX up to {reach} apart",
        "angles": "any" if has_any_angles else "Clifford+T",
        "input": circuit.count_ops()["CX"],
        f"tnvm, {seconds:g} s": found.entanglers,
        "seconds taken": time.perf_counter() - began,
        "error": found.error,
        "peak MB": _peak_megabytes(),
    }


def _peak_megabytes() -> float:
    """`getrusage` would count the parent's too."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def _workers(seconds: float) -> list[dict]:
    from distributed import Client, LocalCluster

    def tries(circuit, timeout=seconds, **options):
        return tnvm.optimize(circuit, **OPTIONS, timeout=timeout, **options).tries

    rows, options = [], {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    for file in public("main")[9], public("large")[2]:
        circuit = tnvm.qasm.load(file.path)
        with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
            tries(circuit, 3, executor=client)  # the workers load tnvm
            ways = {}, {"threads": 2}, {"executor": client}
            turns = [[tries(circuit, **way) for way in ways] for _ in range(3)]
        alone, threads, dask = np.mean(turns, axis=0).tolist()
        row = {"file": file.path.stem, f"tries in {seconds:g} s": alone}
        rows.append(row | {"x, two threads": threads / alone, "x, two Dask workers": dask / alone})
    return rows


def _timeouts() -> list[dict]:
    rows, rng = [], np.random.default_rng(0)
    for file in public("main")[9], *public("large")[2:]:
        rows.append(_taken(file.path.stem, functools.partial(tnvm.qasm.load, file.path), OPTIONS))
    options = OPTIONS | {"gateset": ["rz", "sx", "cz"]}
    for entangler in gates.CX, gates.RZZ, gates.CU3:
        make = functools.partial(_with_distinct_angles, entangler, rng)
        tnvm.optimize(make(2100), **options, timeout=1)  # loads the kernels
        rows.append(_taken(f"U3 and {entangler.name}", make, options))
    return rows


def _with_distinct_angles(entangler: tnvm.Gate, rng, length: int = 40_000) -> tnvm.Circuit:
    circuit = tnvm.Circuit(20)
    for k, wire in enumerate(rng.integers(19, size=length).tolist()):
        gate, wires = (gates.U3, wire) if k % 4 else (entangler, (wire, wire + 1))
        circuit.append(gate, wires, rng.uniform(-3, 3, gate.num_params))
    return circuit


def _taken(name: str, make, options: dict) -> dict:
    """Each call gets a new circuit, since translations of earlier angles are remembered."""
    row = {"seconds taken": name}
    for timeout in (0, 1, 3, 10):
        circuit, began = make(), time.perf_counter()
        tnvm.optimize(circuit, **options, timeout=timeout)
        row[f"timeout {timeout}"] = time.perf_counter() - began
    return row
