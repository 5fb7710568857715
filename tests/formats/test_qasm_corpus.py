"""Public OpenQASM files, from the folder that TNVM_QASM_CORPUS names."""

import os
from pathlib import Path

import numpy as np
import pytest
from qasm_oracle import assert_equal_up_to_phase, assert_same_channel, qiskit_circuit
from qiskit import qasm2
from qiskit.quantum_info import Operator, random_statevector

import tnvm
from tnvm import Circuit, gates, qasm
from tnvm.interop.qiskit import from_qiskit, to_qiskit

FOLDER = os.environ.get("TNVM_QASM_CORPUS")
FILES = sorted(Path(FOLDER).glob("*.qasm")) if FOLDER else []
INVALID = [path for path in FILES if "invalid" in path.name or "vqe_uccsd" in path.name]
VALID = [path for path in FILES if path not in INVALID]

pytestmark = pytest.mark.skipif(not FILES, reason="TNVM_QASM_CORPUS names no folder of QASM files")


def for_each(paths):
    return pytest.mark.parametrize("path", paths, ids=[path.stem for path in paths])


def is_unitary(circuit):
    return all(isinstance(operation.gate, tnvm.Gate) for operation in circuit)


@for_each(VALID)
def test_files_mean_what_they_do_to_qiskit(path, rng):
    circuit, theirs = qasm.load(path), qiskit_circuit(path.read_text())
    body, width = circuit.without_final_measurements(), len(circuit.radices)
    assert (width, len(circuit.dits)) == (theirs.num_qubits, theirs.num_clbits)
    assert circuit.count_ops()["measure"] >= theirs.count_ops().get("measure", 0)
    if not is_unitary(body):
        if width <= 5:
            assert_same_channel(circuit, theirs, rng)
        else:
            assert list(circuit) == list(from_qiskit(theirs))
        return
    theirs.data = [step for step in theirs.data if step.name != "measure"]
    if width <= 8:
        expected = Operator(theirs).reverse_qargs().data
        np.testing.assert_allclose(body.unitary(), expected, atol=1e-9, rtol=0)
    else:  # Qiskit is slow to build these matrices, and a random state tells matrices apart
        state = random_statevector(2**width, seed=0)
        before, after = (s.reverse_qargs().data for s in (state, state.evolve(theirs)))
        simulator = tnvm.Simulator(width)
        simulator.reset(before)
        simulator.run(body)
        np.testing.assert_allclose(simulator.state(), after, atol=1e-12, rtol=0)


@for_each(VALID)
def test_round_trips(path, tmp_path):
    circuit = qasm.load(path)
    tnvm.save(circuit, tmp_path / "c.json")
    assert tnvm.load(tmp_path / "c.json") == circuit

    qasm.dump(circuit, tmp_path / "c.qasm")
    again = qasm.load(tmp_path / "c.qasm")
    again.global_phase = circuit.global_phase
    assert again == circuit
    assert (again.barriers, again.wire_registers) == (circuit.barriers, circuit.wire_registers)
    steps = qasm2.load(tmp_path / "c.qasm", strict=True).data
    assert len(steps) == len(circuit) + len(circuit.barriers)


@for_each(INVALID)
def test_invalid_files_are_refused_with_a_line(path):
    with pytest.raises(tnvm.ParseError) as caught:
        qasm.load(path)
    with pytest.raises(qasm2.QASM2ParseError, match=f":{caught.value.line},"):
        qiskit_circuit(path.read_text())


@pytest.mark.parametrize("name", ["fredkin_n3", "wstate_n3_transpiled", "qft_n4"])
def test_a_template_of_a_files_two_qubit_gates_fits_it(name):
    circuit = qasm.load(Path(FOLDER) / f"qasmbench_{name}.qasm").without_final_measurements()
    template = Circuit(circuit.radices)
    for wire in range(len(circuit.radices)):
        template.append(gates.U3, wire)
    for gate, wires, params, *_ in circuit:
        if len(wires) == 2:
            template.append(gate, wires, params)
            for wire in wires:
                template.append(gates.U3, wire)
    result = tnvm.instantiate(template, circuit.unitary(), seed=0)
    assert result.success
    assert_equal_up_to_phase(result.circuit.unitary(), circuit.unitary(), atol=1e-5)


@for_each(VALID)
def test_files_are_optimized(path):
    circuit = qasm.load(path)
    found = tnvm.optimize(circuit, gateset=["rz", "sx", "x", "cz"], seed=0, tries=400)
    assert found.success and found.entanglers <= found.history[0][1]
    assert set(found.circuit.count_ops()) <= {"RZ", "SX", "X", "CZ", "measure", "reset"}
    assert len(found.circuit.barriers) == len(circuit.barriers)
    ours, theirs = found.circuit.without_final_measurements(), qiskit_circuit(path.read_text())
    if not is_unitary(ours) or any(operation.when for operation in ours):
        if len(circuit.radices) <= 5:
            assert_same_channel(found.circuit, theirs, np.random.default_rng(0), atol=1e-8)
    elif len(circuit.radices) <= 12:
        theirs.data = [step for step in theirs.data if step.name != "measure"]
        state = random_statevector(2 ** len(circuit.radices), seed=0)
        gap = state.evolve(theirs).data - state.evolve(to_qiskit(ours)).data
        assert np.linalg.norm(gap) <= found.error + 1e-13
