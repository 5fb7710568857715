"""`transpile(..., optimization_method="tnvm")`, through the installed entry point, and its pass."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter, library
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Operator
from qiskit.transpiler import PassManager, Target
from test_interop_qiskit_synthesis import assert_runs_on

import tnvm
from tnvm.interop.qiskit import TnvmOptimization


def ladder(*bits):
    circuit = QuantumCircuit(4, *bits, global_phase=0.3)
    circuit.ccx(0, 1, 2)
    circuit.cx(2, 3)
    circuit.ccx(0, 1, 2)
    return circuit


def run(circuit, *target, **options):
    return PassManager(TnvmOptimization(*target, tries=1500, **options)).run(circuit)


@pytest.mark.parametrize("basis", [["u", "cx"], ["rz", "sx", "x", "cz"]])
def test_the_basis_and_the_phase_are_kept(basis):
    found = transpile(ladder(), basis_gates=basis, optimization_method="tnvm")
    assert np.allclose(Operator(found).data, Operator(ladder()).data, atol=1e-8)
    assert (set(found.count_ops()) <= set(basis), found.num_nonlocal_gates()) == (True, 7)
    assert found == transpile(ladder(), basis_gates=basis, optimization_method="tnvm")


def test_the_layout_and_a_directed_coupling_are_kept():
    edges = [[1, 0], [1, 2], [3, 2], [3, 4], [5, 4]]
    backend = GenericBackendV2(6, ["rz", "sx", "x", "ecr"], coupling_map=edges, seed=0)
    options = {"seed_transpiler": 3, "optimization_level": 1}
    plain, found = (
        transpile(ladder(), backend, optimization_method=m, **options) for m in (None, "tnvm")
    )
    assert_runs_on(backend.target, found)
    assert found.layout.final_index_layout() == plain.layout.final_index_layout()
    assert np.allclose(Operator(found).data, Operator(plain).data, atol=1e-8)
    assert found.num_nonlocal_gates() < plain.num_nonlocal_gates()


def test_what_is_not_a_bound_gate_stays_in_its_order():
    circuit, angle = QuantumCircuit(3, 1), Parameter("a")
    circuit.rz(2 * angle, 0)
    circuit.cx(0, 1)
    circuit.cx(0, 1)
    circuit.delay(100, 1)
    circuit.barrier(label="mark")
    circuit.measure(1, 0)
    with circuit.if_test((0, 1)):
        circuit.x(2)
    found = run(circuit, basis_gates=["rz", "sx", "x", "cx"])
    del circuit.data[1:3]
    assert found == circuit


def test_without_a_basis_it_keeps_the_gates_that_it_has():
    circuit = ladder()
    circuit.ccx(0, 1, 2)
    circuit.cx(0, 3, ctrl_state=0)
    found = run(circuit)
    assert np.allclose(Operator(found).data, Operator(circuit).data, atol=1e-8)
    assert found.count_ops() == {"ccx": 1, "cx": 1, "cx_o0": 1}


def test_a_discrete_basis_is_left_alone():
    circuit = transpile(ladder(), basis_gates=["h", "t", "tdg", "cx"], optimization_level=0)
    assert run(circuit, basis_gates=["h", "t", "tdg", "cx"]) == circuit


def test_an_unknown_option_is_refused():
    with pytest.raises(tnvm.TnvmError, match="unknown option 'time'"):
        TnvmOptimization(time=1)


def target_with(entangler, **bounds):
    target, angle = Target(num_qubits=2), Parameter("a")
    for gate in library.RZGate(angle), library.RXGate(angle):
        target.add_instruction(gate, {(0,): None, (1,): None})
    target.add_instruction(entangler, {(0, 1): None, (1, 0): None}, **bounds)
    return target


def test_a_gate_that_the_target_has_at_one_angle_is_translated_to_that():
    circuit = QuantumCircuit(2)
    circuit.rxx(0.3, 0, 1)
    circuit.rxx(np.pi / 2, 0, 1)
    found = run(circuit, target_with(library.RXXGate(np.pi / 2)))
    assert np.allclose(Operator(found).data, Operator(circuit).data, atol=1e-8)
    assert [step.params for step in found if step.name == "rxx"] == [[np.pi / 2]] * 2


@pytest.mark.skipif(not hasattr(Target, "has_angle_bounds"), reason="needs Qiskit 2.2")
def test_bounds_on_angles_are_kept():
    circuit = QuantumCircuit(2)
    circuit.rzz(1.2, 0, 1)
    circuit.rzz(1.2, 0, 1)
    target = target_with(library.RZZGate(Parameter("a")), angle_bounds=[(0, np.pi / 2)])
    assert run(circuit, target) == circuit


def test_a_namesake_and_an_unbound_controlled_gate_stay():
    circuit, namesake = QuantumCircuit(2), QuantumCircuit(1, name="x")
    namesake.h(0)
    circuit.append(namesake.to_gate(), [0])
    circuit.x(0)
    circuit.cp(Parameter("a"), 0, 1)
    assert run(circuit, basis_gates=["x", "rz", "sx", "cp"], coupling_map=[[0, 1]]) == circuit
    assert run(circuit) == circuit


def test_it_takes_a_backend_and_refuses_names_in_its_place():
    backend = GenericBackendV2(4, seed=0)
    assert run(transpile(ladder(), backend, optimization_level=0), backend).count_ops()["cx"] == 7
    with pytest.raises(tnvm.TnvmError, match="pass names as basis_gates="):
        TnvmOptimization(["u", "cx"])
