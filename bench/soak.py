"""Many fits of changing structures and targets: memory must level off."""

import numpy as np
import psutil

import tnvm
from tnvm import gates


def run(quick: bool = False) -> list[dict]:
    rng, total, rows, solved = np.random.default_rng(0), 10_000 if quick else 100_000, [], 0
    for number in range(1, total + 1):
        circuit = tnvm.Circuit(3)
        for _ in range(2):
            pair = tuple(rng.permutation(3)[:2].tolist())
            circuit.append(gates.RZZ, pair, [rng.normal()])  # so that no circuit comes twice
            circuit.append(gates.U3, pair[0])
        target = circuit.unitary(rng.normal(size=6))
        solved += tnvm.instantiate(circuit, target, starts=8, seed=number).success
        if number % (total // 5) == 0:
            resident = psutil.Process().memory_info().rss / 2**20
            rows.append({"fits": f"{number:,}", "solved": f"{solved:,}", "resident MiB": resident})
    return rows
