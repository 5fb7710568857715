"""The step of a structure search: change the structure and descend, without leaving compiled code.

The peer is a search written for U3 and CX alone. `TNVM_SEARCH_PEER` names the folder of its
`search.py`; without it, only tnvm is timed.
"""

import itertools
import os
import statistics
import sys

import numpy as np
from scipy.stats import unitary_group

from bench.timing import in_turn
from tnvm import gates
from tnvm.fit.editing import Ansatz
from tnvm.synthesis.gateset import as_gateset
from tnvm.synthesis.job import Job, as_synthesis_target
from tnvm.synthesis.search.moves import walker_for

TRIES = 300


def ours(target: np.ndarray, pairs: list, blocks: int, costs: list):
    checked = as_synthesis_target(target, None, "phase", None)
    job = Job(checked, as_gateset(None, pairs, checked.radices), is_by_depth=False, key=0)
    start = Ansatz([0, *(1 + np.arange(blocks) % len(pairs))], [0] * job.num_params(blocks))

    def run() -> None:
        with walker_for(job) as walker:
            walker.begin(len(costs), TRIES, patience=2, least_gain=0.04)  # the peer's rule
            walker.reset(start, job.native)
            walker.restart(1)
            walker.metropolis(TRIES)
            costs.append(walker.best().cost)

    return run


def theirs(target: np.ndarray, pairs: list, blocks: int, costs: list):
    sys.path.insert(0, os.environ["TNVM_SEARCH_PEER"])
    import search

    wires, allowed, rng = len(target).bit_length() - 1, np.array(pairs), np.random.default_rng(0)
    machine, planes = search.machine(wires), np.hstack([target.real, target.imag]).ravel()
    edges = allowed[np.arange(blocks) % len(pairs)]

    def run() -> None:
        angles = rng.uniform(-np.pi, np.pi, 3 * wires + 6 * blocks)
        costs.append(search.wander(machine, edges, angles, planes, allowed, TRIES, 0.0)[2])

    return run


def race(name: str, target: np.ndarray, blocks: int, rounds: int) -> dict:
    pairs = list(itertools.combinations(range(len(target).bit_length() - 1), 2))
    engines = {ours: [], theirs: []} if "TNVM_SEARCH_PEER" in os.environ else {ours: []}
    actions = [engine(target, pairs, blocks, costs) for engine, costs in engines.items()]
    seconds, *peer = in_turn(*actions, rounds=rounds)
    return {
        "target": name,
        "CX": blocks,
        "tnvm us": 1e6 * seconds / TRIES,
        "peer us": 1e6 * peer[0] / TRIES if peer else "",
        "x peer": peer[0] / seconds if peer else "",
        "cost reached: tnvm": statistics.median(engines[ours]),
        "peer": statistics.median(engines[theirs]) if peer else "",
    }


def run(quick: bool = False) -> list[dict]:
    cases = [
        ("Toffoli", gates.CCX.matrix(), 5),
        ("random, 3 qubits", unitary_group.rvs(8, random_state=0), 6),
        ("random, 3 qubits", unitary_group.rvs(8, random_state=0), 12),
        ("C3X", gates.C3X.matrix(), 10),
    ]
    return [race(*case, 3 if quick else 15) for case in cases]
