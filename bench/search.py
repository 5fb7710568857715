"""The step of a structure search: change the structure and descend, without leaving compiled code.

The peer is a search written for U3 and CX alone. `TNVM_SEARCH_PEER` names the folder of its
`search.py`; without it, only tnvm is timed.
"""

import itertools
import math
import os
import statistics
import sys

import numpy as np
from scipy.stats import unitary_group

from bench.timing import in_turn
from bench.workloads import Workload
from tnvm import gates
from tnvm.fit.choice import Goal, workspace_for
from tnvm.fit.descent import copy
from tnvm.fit.editing import EDITOR, first_parameter, insert, new_editor, refit, remove
from tnvm.fit.targets import as_target
from tnvm.vm.jit import compiled, entry
from tnvm.vm.numbers import COMPLEX, least
from tnvm.vm.pointers import DOUBLE, DOUBLES, INT, INTS, shift

TRIES = 300
_DRAWS = 32  # random numbers for each try


@compiled
def _add_block(editor, wires, block, pairs, pair):
    """The library has a U3 for each wire, and then a CX for each pair."""
    for k, choice in enumerate((wires + pair, pairs[2 * pair], pairs[2 * pair + 1])):
        insert(editor, wires + 3 * block + k, choice)


@compiled
def _redraw(editor, wires, first, last, draws):
    """New angles for the blocks from `first` to `last`. Block -1 is the opening layer."""
    start = first_parameter(editor, wires + 3 * first) if first >= 0 else 0
    stop = first_parameter(editor, least(wires + 3 * last + 3, editor.linker.num_gates))
    for k in range(start, stop):
        editor.x[k] = math.pi * (2 * draws[k - start] - 1)


@entry(DOUBLE, EDITOR, INT, INT, INTS, INT, DOUBLES, INTS, DOUBLES, for_python=True)
def wander(editor, wires, blocks, pairs, num_pairs, draws, kept_gates, kept_x):
    """Move one block at a time, and keep the move unless it costs much more."""
    linker, code, cost = editor.linker, editor.linker.code, math.inf
    linker.num_gates = code.num_params = 0
    for wire in range(wires):
        insert(editor, wire, wire)
    for block in range(blocks):
        _add_block(editor, wires, block, pairs, block % num_pairs)
    for k in range(code.num_params):
        editor.x[k] = math.pi * (2 * draws[k] - 1)
    for _ in range(TRIES):
        draws, new = shift(draws, _DRAWS), refit(editor)
        if new < cost * 1.1 ** -math.log(draws[0]):
            cost = new
            copy(kept_x, editor.x, code.num_params)
            for k in range(linker.num_gates):
                kept_gates[k] = linker.fragments[k]
        copy(editor.x, kept_x, code.num_params)
        for k in range(linker.num_gates):
            linker.fragments[k] = kept_gates[k]
        old, block = int(draws[1] * blocks), int(draws[2] * blocks)
        for _gate in range(3):
            remove(editor, wires + 3 * old)
        _redraw(editor, wires, old - 1, old - 1, shift(draws, 4))
        _add_block(editor, wires, block, pairs, int(draws[3] * num_pairs))
        _redraw(editor, wires, block - 1, block, shift(draws, 13))
    return cost


def ours(target: np.ndarray, pairs: list, blocks: int, costs: list):
    wires, rng = len(target).bit_length() - 1, np.random.default_rng(0)
    circuit = Workload("", wires, tuple(pairs[:1] * blocks)).circuit()
    goal = as_target(circuit, target)
    workspace = workspace_for(Goal(goal, "lm", 0.0))
    workspace.descent.patience = 2  # the peer's rule
    library = [(gates.U3._part, (w,)) for w in range(wires)] + [(gates.CX._part, p) for p in pairs]
    editor = new_editor(workspace, goal, library, len(circuit))
    kept = np.empty(len(circuit), np.int64), np.empty(circuit.num_params)

    def run() -> None:
        draws = rng.random(_DRAWS * (TRIES + 4))
        layout = wires, blocks, np.array(pairs), len(pairs)
        costs.append(wander[COMPLEX].call(editor.address, *layout, draws, *kept))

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
    own, *peer = in_turn(*actions, rounds=rounds)
    return {
        "target": name,
        "CX": blocks,
        "tnvm us": 1e6 * own / TRIES,
        "peer us": 1e6 * peer[0] / TRIES if peer else "",
        "x peer": peer[0] / own if peer else "",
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
