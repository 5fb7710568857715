"""`optimize` at scale: long public circuits, 100,000 gates on 100 qubits, and two workers.

Goals: the published counts in five minutes; a gain on the widest within a minute, in under 1 GB;
1.7 times the tries with two workers; and 100,000 gates without a search in a few seconds.
No simulator can check 100 qubits. The peak is that of the whole process, with the input.
"""

import functools
import time

import numpy as np
from qiskit import qasm2
from scipy.stats import unitary_group

import tnvm
from bench.optimization import OPTIONS, optimized, public
from bench.timing import own_process, peak_megabytes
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
    return rows + _workers(20 * scale) + _without_search()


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
        "peak MB": peak_megabytes(),
    }


def _workers(seconds: float) -> list[dict]:
    from distributed import Client, LocalCluster

    def tries(circuit, timeout=seconds, **options):
        return tnvm.optimize(circuit, **OPTIONS, timeout=timeout, **options).tries

    rows, options = [], {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    for file in public("main")[9], *public("large")[1:3]:
        circuit = tnvm.qasm.load(file.path)
        with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
            tries(circuit, 3, executor=client)  # the workers load tnvm
            ways = {}, {"threads": 2}, {"executor": client}
            turns = [
                [*[tries(circuit, **way) for way in ways], sum(client.run(tries, circuit).values())]
                for _ in range(3)
            ]
        alone, *shared = np.mean(turns, axis=0).tolist()
        names = "x, two threads", "x, two Dask workers", "x, two separate calls"
        row = {"file": file.path.stem, f"tries in {seconds:g} s": alone}
        rows.append(row | {name: own / alone for name, own in zip(names, shared, strict=True)})
    return rows


def _without_search() -> list[dict]:
    rows, rng = [], np.random.default_rng(0)
    for file in public("main")[9], *public("large")[2:]:
        rows.append(_taken(file.path.stem, tnvm.qasm.load(file.path), OPTIONS))
    for has_any_angles, name in enumerate(["Clifford+T", "any angles"]):
        circuit = random_circuit(100_000, 2, bool(has_any_angles))
        rows.append(_taken(f"100,000 gates on 100 qubits, {name}", circuit, OPTIONS))
    options = OPTIONS | {"gateset": ["rz", "sx", "cz"]}
    for name, length, entangler, more in [
        ("CX", 40_000, gates.CX, {}),
        ("RZZ", 40_000, gates.RZZ, {}),
        ("CU3", 40_000, gates.CU3, {}),
        ("4 x 4 matrices", 20_000, 4, {}),
        ("8 x 8 matrices", 1000, 8, {}),
        ("CCP", 4000, gates.CP.controlled(), {}),
        ("conditioned RZZ", 20_000, gates.RZZ, {"when": {0: 1}}),
        ("free RZZ", 20_000, gates.RZZ, {"params": None}),
    ]:
        make = functools.partial(_all_distinct, rng, entangler, more)
        tnvm.optimize(make(100), **options, timeout=1)  # loads the kernels
        rows.append(_taken(f"{length:,} of U3 and {name}", make(length), options))
    return rows


def _all_distinct(rng, entangler: tnvm.Gate | int, more: dict, length: int) -> tnvm.Circuit:
    """A number for the entangler is the side of random matrices."""
    circuit = tnvm.Circuit(20, [2])
    for k, wire in enumerate(rng.integers(18, size=length).tolist()):
        gate, own = (gates.U3, {}) if k % 4 else (entangler, more)
        if isinstance(gate, int):
            gate = tnvm.Gate.from_matrix(unitary_group.rvs(gate, random_state=rng))
        angles = {"params": rng.uniform(-3, 3, gate.num_params)}
        circuit.append(gate, range(wire, wire + len(gate.radices)), **angles | own)
    return circuit


def _taken(name: str, circuit: tnvm.Circuit, options: dict) -> dict:
    began = time.perf_counter()
    found = tnvm.optimize(circuit, **options, timeout=0)
    return {
        "with timeout=0": name,
        "entanglers, translated": found.history[0][1],
        "after the cheap passes": found.entanglers,
        "seconds": time.perf_counter() - began,
    }
