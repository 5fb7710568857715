"""The validator, against dense matrices and Stim, and on planted faults."""

import math

import numpy as np
import oracle
import pytest
import stim
from optimized import clifford_t, entanglers, in_ir

from tnvm import gates, optimize
from tnvm.transpiler import pipeline
from tnvm.transpiler.ir.clifford import ROTATIONS
from tnvm.transpiler.ir.steps import Block, Clifford, ControlledPauli, Rotation, Swap, moved
from tnvm.transpiler.passes.base import Context, blockwise
from tnvm.transpiler.passes.merge_rotations import MERGE_ROTATIONS, merge_rotations
from tnvm.transpiler.validate.compare import validated
from tnvm.transpiler.validate.order import is_routing_of
from tnvm.transpiler.validate.rotations import compare_rotations


def merged(circuit):
    """A circuit as a block, and the steps that merging its rotations gives."""
    program, cost = in_ir(circuit)
    block = Block(tuple(range(len(circuit.radices))), program.steps)
    return block, merge_rotations(block, Context(cost, 0.0))


def faults(steps):
    """Copies, each with one wrong step."""
    rng = np.random.default_rng(0)
    for kind, change in [
        (Rotation, lambda step: step._replace(angle=-1 * step.angle)),
        (Clifford, lambda step: step._replace(element=step.element % 23 + 1)),
        (ControlledPauli, lambda step: step._replace(wires=step.wires[::-1])),
    ]:
        for k in rng.choice([k for k, step in enumerate(steps) if type(step) is kind], 5):
            yield [*steps[:k], change(steps[k]), *steps[k + 1 :]]


def test_a_planted_wrong_sign_on_100_wires_is_caught(rng):
    circuit = clifford_t(rng, 100, 3000)
    circuit.insert(1500, gates.RZ, 7, ["a"])
    block, steps = merged(circuit)
    right, *wrong = validated([(block, new) for new in (steps, *faults(steps))], [2] * 100)
    assert right.error < 1e-11
    assert min(rewrite.error for rewrite in wrong) > 0.1


def test_a_pass_with_a_wrong_sign_changes_no_result(rng, monkeypatch):
    def faulty(block, context):
        return next(faults(block.steps))

    circuit = clifford_t(rng, 100, 3000, [(k, k + 1) for k in range(99)])
    circuit += circuit.inverse()
    rule = MERGE_ROTATIONS._replace(rewrite=blockwise(faulty))
    monkeypatch.undo()  # so that a wrong rewrite is only dropped
    results = []
    for rules in [], [rule], [MERGE_ROTATIONS]:
        monkeypatch.setattr(
            pipeline, "PASSES", pipeline.PASSES._replace(cheap=lambda _, r=rules: r)
        )
        results.append(optimize(circuit, timeout=0).circuit)
    assert results[0] == results[1] != results[2]


@pytest.mark.parametrize("seed", range(10))
def test_the_phase_is_that_of_the_matrices(seed):
    block, steps = merged(clifford_t(np.random.default_rng(seed), 4, 150))
    # A Pauli gate's square is -1, which no tableau shows.
    steps += [Rotation((0,), "X", math.pi)] * 2 * (seed % 2)
    old, new = (matrix_of(each) for each in (block.steps, steps))
    phase, error = compare_rotations(block, steps)
    assert np.linalg.norm(np.exp(1j * phase) * new - old, 2) < 1e-13 and error < 1e-13


def matrix_of(steps):
    matrix = np.eye(16, dtype=complex)
    for step in steps:
        if type(step) is ControlledPauli:
            a, b = (np.eye(2) - oracle.pauli_matrix({axis: 1}) for axis in step.axes)
            matrix = oracle.on_wires(np.eye(4) - np.kron(a, b) / 2, step.wires, [2] * 4, matrix)
            continue
        rotations = [(step.axes, step.angle)] if type(step) is Rotation else []
        for axis, quarters in ROTATIONS[step.element] if type(step) is Clifford else ():
            rotations.append((axis, quarters * math.pi / 2))
        for axis, angle in rotations:
            part = oracle.matrix(getattr(gates, f"R{axis}"), [angle])
            matrix = oracle.on_wires(part, step.wires, [2] * 4, matrix)
    return matrix


def test_a_wide_clifford_circuit_keeps_its_tableau_in_stim(rng):
    circuit = clifford_t(rng, 70, 1500, [(k, k + 1) for k in range(69)])
    for position, operation in enumerate(circuit):
        if operation.gate in (gates.T, gates.TDG):
            circuit[position] = operation._replace(gate=gates.S)
    found = optimize(circuit, seed=0, tries=2000).circuit
    first, second = (
        stim.Circuit("\n".join(f"{o.gate.name} {' '.join(map(str, o.wires))}" for o in c))
        for c in (circuit, found)
    )
    assert first.to_tableau() == second.to_tableau()
    assert len(entanglers(found)) < len(entanglers(circuit))


def test_a_routing_may_reorder_only_what_commutes():
    first, second, turn = (
        ControlledPauli((0, 1), "ZX"),
        ControlledPauli((0, 2), "ZX"),
        Rotation((0,), "X", 1),
    )
    steps, same, swapped = [first, second, turn], (0, 1, 2), (1, 0, 2)
    assert is_routing_of([second, first, turn], steps, same, same)
    assert not is_routing_of([first, turn, second], steps, same, same)
    assert not is_routing_of([first, second], steps, same, same)
    routed = [first, Swap((0, 1)), *moved(steps[1:], swapped)]
    assert is_routing_of(routed, steps, same, swapped)
    assert not is_routing_of(routed, steps, same, same)
    assert not is_routing_of([first, Swap((0, 1)), *steps[1:]], steps, same, swapped)
