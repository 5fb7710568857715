"""Every device beside Qiskit, on the public QASM corpus, and beside Cirq, on qudits."""

import functools
import math
import os
import re
from collections import Counter
from pathlib import Path

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binomtest

import tnvm
import tnvm.qasm
from tnvm import gates

CORPUS = os.environ.get("TNVM_QASM_CORPUS")
MALFORMED = ("invalid", "vqe_uccsd")
FILES = [
    path
    for path in (sorted(Path(CORPUS).glob("*.qasm")) if CORPUS else [])
    if not any(word in path.name for word in MALFORMED)
]
SHOTS = 100_000


@functools.cache
def in_qiskit(path):
    from qiskit import qasm2

    defined = re.findall(r"^\s*gate\s+(\w+)", path.read_text(), re.MULTILINE)  # its definitions win
    library = [gate for gate in qasm2.LEGACY_CUSTOM_INSTRUCTIONS if gate.name not in defined]
    return qasm2.load(path, custom_instructions=library)


def qiskit_branches(circuit):
    """The exact probability of each value of the classical bits, by following every outcome."""
    from qiskit.quantum_info import Operator, Statevector

    branches = [(Statevector.from_int(0, 2**circuit.num_qubits), (0,) * circuit.num_clbits)]
    for instruction in circuit.data:
        operation = instruction.operation
        qubits = [circuit.find_bit(qubit).index for qubit in instruction.qubits]
        clbits = [circuit.find_bit(clbit).index for clbit in instruction.clbits]
        before, branches = branches, []
        for state, bits in before:
            if operation.name == "measure":
                for outcome in (0, 1):
                    written = (*bits[: clbits[0]], outcome, *bits[clbits[0] + 1 :])
                    projector = Operator(np.diag(np.eye(2)[outcome]))
                    branches.append((state.evolve(projector, qubits), written))
            elif operation.name == "reset":
                for kraus in ([[1, 0], [0, 0]], [[0, 1], [0, 0]]):
                    branches.append((state.evolve(Operator(kraus), qubits), bits))
            elif operation.name == "if_else":
                register, value = operation.condition
                held = sum(bits[circuit.find_bit(b).index] << k for k, b in enumerate(register))
                body = Operator(operation.blocks[0])
                branches.append((state.evolve(body, qubits) if held == value else state, bits))
            else:
                branches.append((state.evolve(operation, qubits), bits))
        branches = [(state, bits) for state, bits in branches if state.trace() > 1e-20]
    probabilities = Counter()
    for state, bits in branches:
        probabilities[bits] += state.trace()
    return probabilities


def assert_drawn_from(counts, probabilities):
    assert set(counts) <= set(probabilities)
    for bits, probability in probabilities.items():
        test = binomtest(counts[bits], counts.total(), min(probability, 1))
        assert test.pvalue > 1e-4 / len(probabilities), bits


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_the_corpus_against_qiskit(device, path):
    """A unitary file gives Qiskit's state. A dynamic one gives its branches' probabilities."""
    from qiskit.quantum_info import Statevector

    circuit, theirs = tnvm.qasm.load(path), in_qiskit(path)
    sim = tnvm.Simulator(circuit.radices, device, seed=7)
    body = theirs.remove_final_measurements(inplace=False)
    if {"measure", "reset", "if_else"}.isdisjoint(body.count_ops()):
        sim.run(circuit.without_final_measurements())
        assert_allclose(sim.state(), Statevector(body).reverse_qargs().data, atol=1e-12)
        return
    probabilities = qiskit_branches(theirs)
    counts = sim.counts(circuit, SHOTS)
    assert counts.total() == SHOTS
    assert_drawn_from(counts, probabilities)
    one_by_one = Counter()
    for _ in range(40):
        sim.reset()
        one_by_one[sim.run(circuit)] += 1
    assert_drawn_from(one_by_one, probabilities)


def random_pair(radices, rng):
    """A gate of ours with its parameters, and the same gate as Cirq defines it."""
    import cirq

    a, b = rng.uniform(-np.pi, np.pi, 2)
    if len(radices) > 1 and rng.random() < 0.5:
        ours, params, theirs = random_pair(radices[1:], rng)
        levels = rng.permutation(radices[0])[: rng.integers(1, radices[0])].tolist()
        theirs = cirq.ControlledGate(theirs, control_values=[levels], control_qid_shape=radices[:1])
        return ours.controlled(radices[:1], [levels]), params, theirs
    dense = oracle.haar(math.prod(radices), rng)
    pairs = [(tnvm.Gate.from_matrix(dense, radices), [], cirq.MatrixGate(dense, qid_shape=radices))]
    if radices == (2,):
        pairs += [(gates.RY, [a], cirq.ry(a)), (gates.RZ, [a], cirq.rz(a)), (gates.H, [], cirq.H)]
    elif radices == (2, 2):
        pairs += [(gates.FSIM, [a, b], cirq.FSimGate(a, b)), (gates.ISWAP, [], cirq.ISWAP)]
    elif len(radices) == 1:
        (d,) = radices
        pairs += [
            (gates.shift(d), [], cirq.XPowGate(dimension=d)),
            (gates.clock(d), [], cirq.ZPowGate(dimension=d)),
        ]
    return pairs[rng.integers(len(pairs))]


@pytest.mark.parametrize("seed", range(12))
def test_mixed_radices_against_cirq(device, seed):
    import cirq

    rng = np.random.default_rng(seed)
    radices = rng.choice([2, 2, 2, 3, 3, 4, 5], size=2 + seed * 3 // 4).tolist()
    qudits = cirq.LineQid.for_qid_shape(radices)
    circuit, theirs, x = tnvm.Circuit(radices), cirq.Circuit(), []
    for _ in range(40):
        wires = rng.permutation(len(radices))[: rng.choice([1, 1, 2, 2, 3])].tolist()
        gate, params, their_gate = random_pair(tuple(radices[wire] for wire in wires), rng)
        circuit.append(gate, wires)
        theirs.append(their_gate.on(*[qudits[wire] for wire in wires]))
        x += params
    start = oracle.random_state(math.prod(radices), rng)
    sim = tnvm.Simulator(radices, device)
    sim.reset(start)
    sim.run(circuit, x)
    result = cirq.Simulator(dtype=np.complex128).simulate(theirs, None, qudits, start)
    assert_allclose(sim.state(), result.final_state_vector, atol=1e-13)
