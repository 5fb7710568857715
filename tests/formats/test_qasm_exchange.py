"""OpenQASM to and from Qiskit, Cirq, pytket and BQSKit."""

import functools
import re

import cirq
import numpy as np
import pennylane as qml
import pytest
import pytket
from bqskit import ir
from bqskit.ir import gates as bq
from bqskit.ir.lang.qasm2 import OPENQASM2Language
from cirq.contrib.qasm_import import circuit_from_qasm
from pytket.passes import AutoRebase
from pytket.qasm import circuit_from_qasm_str, circuit_to_qasm_str
from qasm_oracle import (
    assert_equal_up_to_phase,
    assert_same_states,
    final_states,
    own_final_states,
    random_density_matrix,
)
from qiskit import QuantumCircuit, qasm2, qasm3, transpile
from qiskit.circuit import Parameter, library
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Operator, random_unitary

from tnvm import Circuit, gates, qasm
from tnvm.interop.bqskit import to_bqskit
from tnvm.interop.cirq import to_cirq
from tnvm.interop.qiskit import from_qiskit

SEEDS = np.arange(200).reshape(20, 10).tolist()
VALUES = {"alpha": 0.37, "beta": -1.21}


@functools.cache
def random_case(seed):
    """Odd seeds give dynamic circuits, and every third a parametrised one."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(2, 5))
    circuit = QuantumCircuit(count, 2 * (seed % 2))
    alpha, beta = map(Parameter, VALUES)

    def add_gates(depth):
        circuit.compose(random_circuit(count, depth, seed=int(rng.integers(2**31))), inplace=True)

    add_gates(2)
    a, b, *_ = rng.permutation(count).tolist()
    if seed % 3 == 0:
        circuit.rx(alpha, a)
        kind = [library.CRYGate, library.RZZGate, library.CPhaseGate][rng.integers(3)]
        circuit.append(kind([beta, alpha - 2 * beta, alpha * beta / 3][rng.integers(3)]), [a, b])
    if seed % 5 == 0:
        circuit.unitary(random_unitary(4, seed=seed), [a, b])
        circuit.append(library.RYGate(0.4).control(ctrl_state=0), [b, a])
    if seed % 2:
        circuit.measure([a, b], [1, 0])
        tests = [(circuit.cregs[0], int(rng.integers(4))), (circuit.clbits[1], seed % 4 == 1)]
        with circuit.if_test(tests[rng.integers(2)]) as otherwise:
            add_gates(1)
        if rng.integers(2):
            with otherwise:
                circuit.reset(b)
        circuit.h(a)
        circuit.measure(a, 0)
    return circuit


def bound(circuit):
    values = {p: VALUES[p.name] for p in circuit.parameters}
    return (circuit.assign_parameters if isinstance(circuit, QuantumCircuit) else circuit.bind)(
        values
    )


def assert_same_action(ours, theirs, atol=1e-10):
    rho = random_density_matrix(np.random.default_rng(0), 2**theirs.num_qubits)
    assert_same_states(own_final_states(bound(ours), rho), final_states(bound(theirs), rho), atol)


@pytest.mark.parametrize("seeds", SEEDS, ids=lambda seeds: str(seeds[0]))
def test_version_3_goes_both_ways_with_qiskit(seeds):
    for theirs in map(random_case, seeds):
        ours = qasm.loads(qasm3.dumps(theirs))
        assert [p.name for p in ours.parameters] == [p.name for p in theirs.parameters]
        assert_same_action(ours, theirs)
        whole = from_qiskit(theirs)
        back = qasm3.loads(qasm.dumps(whole, version=3))
        assert_same_action(ours, back)
        if not theirs.num_clbits:  # with the global phase, which Qiskit's own export drops
            assert np.abs(Operator(bound(back)).data - Operator(bound(theirs)).data).max() < 1e-10


@pytest.mark.parametrize("seeds", SEEDS, ids=lambda seeds: str(seeds[0]))
def test_the_exports_of_cirq_pytket_and_bqskit(seeds):
    for theirs in map(random_case, seeds):
        ours = from_qiskit(bound(theirs))
        tket = circuit_from_qasm_str(qasm.dumps(ours))
        assert_same_action(qasm.loads(circuit_to_qasm_str(tket)), theirs)
        kinds = pytket.OpType
        pytket.passes.DecomposeBoxes().apply(tket)
        AutoRebase({kinds.PhasedX, kinds.Rz, kinds.ZZMax, kinds.ZZPhase}).apply(tket)
        assert_same_action(qasm.loads(circuit_to_qasm_str(tket, "hqslib1")), theirs)

        # These two export no test of a register, so they get what comes before the measurements.
        del ours[next((k for k, op in enumerate(ours) if op.dit is not None), len(ours)) :]
        ours = qasm.loads(qasm.dumps(ours))
        ours.global_phase = 0
        theirs = to_cirq(ours)
        for version in "2.0", "3.0":
            text = theirs.to_qasm(precision=15, version=version)
            assert_equal_up_to_phase(qasm.loads(text).unitary(), cirq.unitary(theirs), 1e-7)
        theirs = ir.Circuit(len(ours.radices))
        for op in to_bqskit(ours):
            if not isinstance(op.gate, bq.ConstantUnitaryGate | bq.ControlledGate) and hasattr(
                op.gate, "_qasm_name"
            ):
                theirs.append(op)
        assert_equal_up_to_phase(
            qasm.loads(theirs.to("qasm")).unitary(), theirs.get_unitary().numpy
        )


@pytest.mark.parametrize("version", ["2.0", "3.0"])
def test_cirqs_conditions(version):
    a, b = cirq.LineQubit.range(2)
    theirs = cirq.Circuit(
        cirq.H(a), cirq.measure(a, key="m"), cirq.X(b).with_classical_controls("m")
    )
    ours = qasm.loads(theirs.to_qasm(version=version))
    assert [(op.gate.name, op.when, op.dit) for op in ours[1:]] == [
        ("measure", {}, 0),
        ("X", {0: 1}, None),
    ]


BQSKITS = "FSIM Sycamore SqrtISwap CCP B CT IToffoli U1q PhasedXZ SqrtT XX YY ZZ CS CU ECR".split()


@pytest.mark.parametrize("name", [*BQSKITS, "cu2"])
def test_bqskits_dialect(name, rng):
    gate = bq.ControlledGate(bq.U2Gate()) if name == "cu2" else getattr(bq, f"{name}Gate")()
    theirs = ir.Circuit(gate.num_qudits)
    wires = np.roll(range(gate.num_qudits), 1).tolist()
    theirs.append_gate(gate, wires, rng.uniform(-3, 3, gate.num_params))
    ours = qasm.loads(theirs.to("qasm"))
    assert len(ours) == 1
    assert np.abs(ours.unitary() - theirs.get_unitary().numpy).max() < 1e-13


def test_pytkets_dialect():
    theirs = pytket.Circuit(2).PhasedX(0.3, 0.7, 1).Rz(0.2, 0).ZZMax(0, 1).ZZPhase(0.4, 1, 0)
    text = circuit_to_qasm_str(theirs.TK2(0.1, 0.2, 0.35, 0, 1), "hqslib1")
    assert all(word in text for word in ("hqslib1.inc", "U1q", "ZZ ", "RZZ", "Rxxyyzz"))
    text += "Rz(0.5*pi) q[1];"
    assert np.abs(qasm.loads(text).unitary() - theirs.Rz(0.5, 1).get_unitary()).max() < 1e-13


def test_qiskits_delays_in_version_2():
    theirs = QuantumCircuit(2)
    for wire, time in (0, 100), (1, 100), (0, 20):
        theirs.delay(time, wire)
    assert "opaque delay_" in qasm2.dumps(theirs)
    ours = qasm.loads(qasm2.dumps(theirs))
    assert [(*d.wires, str(d.duration)) for d in ours.directives] == [
        (0, "100dt"),
        (1, "100dt"),
        (0, "20dt"),
    ]
    legacy = qasm2.LEGACY_CUSTOM_INSTRUCTIONS
    assert qasm2.loads(qasm.dumps(ours), custom_instructions=legacy) == theirs


def test_qiskits_exports_with_its_own_definitions_of_everything():
    for theirs in map(bound, map(random_case, range(0, 30, 2))):
        assert_same_action(
            qasm.loads(qasm3.dumps(theirs, includes=(), basis_gates=["U", "id"])), theirs
        )


def test_pennylanes_global_phase():
    steps = [qml.RX(0.3, 0), qml.GlobalPhase(0.8, 1), qml.CNOT([0, 1]), qml.GlobalPhase(-0.5)]
    text = qml.to_openqasm(tape := qml.tape.QuantumScript(steps), measure_all=False)
    assert "gphase(0.8) q[1];" in text and "gphase(-0.5) ;" in text
    assert np.abs(qasm.loads(text).unitary() - qml.matrix(tape, [0, 1])).max() < 1e-13
    assert qasm.loads("qreg q[1]; gphase(0.8);").global_phase == 0.8  # this is version 3


# The paper's qelib1.inc (arXiv:1707.03429) has these gates. Its cu3 lacks a phase on the control.
ORIGINAL = "u3 u2 u1 cx id x y z h s sdg t tdg rx ry rz cz cy ch ccx crz cu1".split()


@pytest.mark.parametrize("name", [name for name in gates.__all__ if name.isupper()])
def test_every_reader_takes_version_2_the_same_way(name):
    gate = getattr(gates, name)
    for sign in 1, -1:
        circuit = Circuit(len(gate.radices))
        circuit.append(gate, range(len(gate.radices)), sign * np.linspace(7.5, 1, gate.num_params))
        for variant in circuit, circuit.inverse():
            text, qubits = qasm.dumps(variant), [f"q_{k}" for k in range(len(gate.radices))]
            called = re.findall(r"(?:^|[;{] )(\w+)", text.split("\n", 2)[2], re.MULTILINE)
            assert {*called} <= {*ORIGINAL, "gate", "qreg", *re.findall(r"gate (\w+)", text)}
            for matrix in [
                circuit_from_qasm(text).unitary([*map(cirq.NamedQubit, qubits)]),
                Operator(qasm2.loads(text, strict=True)).reverse_qargs().data,
                circuit_from_qasm_str(text).get_unitary(),
                OPENQASM2Language().decode(text).get_unitary().numpy,
            ]:
                assert_equal_up_to_phase(variant.unitary(), matrix, 1e-9)


def test_qiskits_loops_switches_and_physical_qubits():
    theirs = QuantumCircuit(2, 2)
    with theirs.for_loop(range(1, 6, 2)) as counter:
        theirs.rx(counter / 4, 0)
        theirs.cry(counter, 0, 1)
    theirs.measure([0, 1], [0, 1])
    with theirs.if_test((0, True)), theirs.switch(theirs.clbits[1]) as case, case(True):
        theirs.t(0)
    with theirs.switch(theirs.cregs[0]) as case:
        with case(0, 3):
            theirs.h(1)
        with case(case.DEFAULT), theirs.box():
            theirs.sx(0)
    rho = random_density_matrix(np.random.default_rng(0), 4)
    ours, expected = (
        own_final_states(c, rho) for c in (qasm.loads(qasm3.dumps(theirs)), from_qiskit(theirs))
    )
    assert_same_states(ours, expected)

    line = [[0, 1], [1, 2], [2, 3]]
    routed = transpile(
        random_circuit(4, 3, seed=1), basis_gates=["rz", "sx", "ecr"], coupling_map=line
    )
    assert "$3" in qasm3.dumps(routed)
    assert_same_action(qasm.loads(qasm3.dumps(routed)), routed)
