"""Each pass alone: it must keep the unitary, and gain what it is for."""

import itertools

import numpy as np
import oracle
import pytest
from optimized import clifford_t, entanglers, program, run_pass
from oracle import circuit_of

from tnvm import gates
from tnvm.transpiler.ir.steps import Block, ControlledPauli, Pinned, count_entanglers
from tnvm.transpiler.passes.anneal import ANNEAL
from tnvm.transpiler.passes.cancel import CANCEL_ENTANGLERS
from tnvm.transpiler.passes.consolidate import (
    COLLECT_ROTATIONS,
    CONSOLIDATE_ONE_QUBIT,
    CONSOLIDATE_TWO_QUBITS,
)
from tnvm.transpiler.passes.merge_rotations import MERGE_ROTATIONS
from tnvm.transpiler.passes.push_cliffords import PUSH_CLIFFORDS
from tnvm.transpiler.passes.rebuild import REBUILD
from tnvm.transpiler.passes.resynthesize import fit_windows, fitting_rule
from tnvm.transpiler.scheduling.partition import partition


def test_rotations_merge_across_the_circuit_unless_another_is_in_the_way():
    text = "t q[1]; swap q[0],q[1]; cx q[0],q[2]; {} rz(0.1) q[0];"
    found = [run_pass(MERGE_ROTATIONS, program(text.format(x), 3)) for x in ("", "rx(0.2) q[0];")]
    assert [score.non_clifford for _, score in found] == [1, 3]


def test_free_rotations_merge_and_cancel():
    steps = [(gates.RZ, 0, ["a"]), (gates.CX, (0, 1)), (gates.RZ, 0, ["b"]), (gates.X, 0)]
    circuit, score = run_pass(MERGE_ROTATIONS, circuit_of(2, *steps, (gates.RZ, 0, ["a"])))
    assert (score.non_clifford, circuit.num_params) == (1, 2)


@pytest.mark.parametrize(
    ("between", "left"),
    [("t q[0]; x q[1];", 0), ("x q[0];", 0), ("cx q[0],q[2];", 1), ("t q[1];", 2)],
)
def test_entanglers_cancel_through_what_commutes(between, left):
    circuit = program(f"cx q[0],q[1]; {between} cx q[0],q[1];", 3)
    assert run_pass(CANCEL_ENTANGLERS, circuit)[1].entanglers == left


def test_a_run_on_one_qubit_becomes_three_rotations(rng):
    steps = [([gates.RX, gates.RY][k % 2], 0, [rng.normal()]) for k in range(9)]
    assert run_pass(CONSOLIDATE_ONE_QUBIT, circuit_of(1, *steps))[1].non_clifford == 3


def test_a_run_on_two_qubits_becomes_three_entanglers(rng):
    circuit = oracle.line(2, 9)
    assert run_pass(CONSOLIDATE_TWO_QUBITS, circuit.bind(oracle.angles(circuit, rng)))[1][1] == 3


def test_a_rotation_between_two_cx_becomes_one_gate():
    circuit = circuit_of(2, (gates.CX, (0, 1)), (gates.RZ, 1, ["a"]), (gates.CX, (0, 1)))
    found, _ = run_pass(COLLECT_ROTATIONS, circuit, ["u3", "rzz"])
    assert [operation.gate for operation in entanglers(found)] == [gates.RZZ]


@pytest.mark.parametrize("seed", range(20))
def test_annealing_keeps_the_unitary_and_the_coupling(seed):
    rng, width = np.random.default_rng(seed), 2 + seed % 5
    pairs = [(k, k + 1) for k in range(width - 1)] + [(0, width - 1)] if seed % 2 else None
    circuit = clifford_t(rng, width, 90, pairs)
    circuit.insert(seed, gates.U3, 0, None if seed % 3 else rng.normal(size=3))
    found, score = run_pass(ANNEAL.rule, circuit, coupling=pairs or "all", tries=1 + 5 * seed)
    assert score.entanglers < len(entanglers(circuit))
    used = {frozenset(operation.wires) for operation in entanglers(found)}
    assert pairs is None or used <= {*map(frozenset, pairs)}


@pytest.mark.parametrize("gateset", [["u3", "cx"], ["u3", "rzz", "iswap"]])
def test_windows_keep_the_unitary(gateset, rng):
    circuit = clifford_t(rng, 4, 50)
    _, score = run_pass(
        lambda basis: fitting_rule(basis, fit_windows), circuit, gateset, tries=1500
    )
    assert score.entanglers < len(entanglers(circuit))


@pytest.mark.parametrize("is_backwards", [False, True])
def test_blocks_keep_to_their_sizes_and_each_wire_to_its_order(is_backwards, rng):
    steps = [ControlledPauli(tuple(rng.permutation(7)[:2].tolist()), str(k)) for k in range(200)]
    steps[90] = pinned = Pinned((5, 2), None)
    parts = partition(steps, lambda step: step != pinned, 4, itertools.repeat(3), is_backwards)
    blocks = [part for part in parts if isinstance(part, Block)]
    assert len(blocks) == len(parts) - 1
    assert all(len(wires) <= 4 and count_entanglers(inside) <= 3 for wires, inside in blocks)
    joined = [s for part in parts for s in (part.steps if isinstance(part, Block) else [part])]
    for wire in range(7):
        assert [s for s in joined if wire in s.wires] == [s for s in steps if wire in s.wires]


@pytest.mark.parametrize("seed", range(12))
def test_rebuilding_keeps_the_unitary_and_the_coupling(seed):
    rng, width = np.random.default_rng(seed), 3 + seed % 4
    pairs = [(k, int(rng.integers(k))) for k in range(1, width)] + [(0, width - 1)] * (seed % 2)
    circuit = clifford_t(rng, width, 200, pairs)
    for position, operation in enumerate(circuit):  # few rotations, so that there is much to gain
        if operation.gate in (gates.T, gates.TDG) and position % 8:
            circuit[position] = operation._replace(gate=gates.S)
    circuit.insert(seed, gates.RX, 0)
    found, score = run_pass(REBUILD.rule, circuit, coupling=pairs, tries=200)
    assert score.entanglers < len(entanglers(circuit))
    assert {frozenset(o.wires) for o in entanglers(found)} <= {*map(frozenset, pairs)}


def test_local_cliffords_move_to_the_end(rng):
    found, _ = run_pass(PUSH_CLIFFORDS, circuit := clifford_t(rng, 4, 80))
    assert len(entanglers(found)) == len(entanglers(circuit))
