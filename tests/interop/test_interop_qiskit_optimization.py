"""`transpile(..., optimization_method="tnvm")`, through the installed entry point, and its pass."""

from itertools import permutations

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import BoxOp, Parameter, ParameterVector, library
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Operator
from qiskit.transpiler import PassManager, Target
from qiskit_ibm_runtime import fake_provider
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


def test_a_discrete_basis_serves_or_else_the_circuit_is_left_alone():
    basis = ["h", "s", "t", "tdg", "cx"]
    found = run(
        circuit := transpile(ladder(), basis_gates=basis, optimization_level=0), basis_gates=basis
    )
    assert np.allclose(Operator(found).data, Operator(circuit).data, atol=1e-8)
    assert set(found.count_ops()) <= {*basis} and found.count_ops()["cx"] < 13
    circuit.rz(0.3, 0)
    assert run(circuit, basis_gates=basis) == circuit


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
    found = run(circuit, target)
    assert np.allclose(Operator(found).data, Operator(circuit).data, atol=1e-8)
    assert [step.params for step in found if step.name == "rzz"] == [[pytest.approx(np.pi - 2.4)]]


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
    plain = transpile(ladder(), backend, optimization_level=0, seed_transpiler=0)
    assert run(plain, backend, objective="count").count_ops()["cx"] == 7
    with pytest.raises(tnvm.TnvmError, match="pass names as basis_gates="):
        TnvmOptimization(["u", "cx"])


def estimated_error(circuit, target):
    total = 0.0
    for step in circuit:
        qubits = tuple(circuit.find_bit(qubit).index for qubit in step.qubits)
        if step.name == "box":
            total += 1e-3 * len(step.operation.body)
        elif step.name != "barrier":
            total -= np.log1p(-min(target[step.name][qubits].error or 0, 0.5))
    return total


def w_state():
    circuit = QuantumCircuit(5)
    circuit.x(0)
    for k in range(4):
        circuit.cry(2 * np.arccos(1 / np.sqrt(5 - k)), k, k + 1)
        circuit.cx(k + 1, k)
    return circuit


def boxed():
    circuit = QuantumCircuit(2)
    with circuit.box():
        for gate in circuit.h, circuit.t, circuit.h, circuit.s, circuit.h:
            gate(0)
        circuit.cx(0, 1)
    return circuit


@pytest.mark.parametrize(
    ("name", "make"),
    [("FakeCairoV2", ladder), ("FakeSherbrooke", ladder), ("FakeTorino", w_state), (None, boxed)],
)
@pytest.mark.parametrize("level", [1, 3])
def test_it_is_never_worse_than_qiskits_stage(name, make, level):
    target = getattr(fake_provider, name)().target if name else GenericBackendV2(3, seed=0).target
    if not name:
        target.add_instruction(BoxOp, name="box")
    options = {"target": target, "seed_transpiler": 0, "optimization_level": level}
    plain, found = (transpile(make(), optimization_method=m, **options) for m in (None, "tnvm"))
    assert_runs_on(target, found)
    assert estimated_error(found, target) <= estimated_error(plain, target) + 1e-7


@pytest.mark.skipif(not hasattr(Target, "has_angle_bounds"), reason="needs Qiskit 2.2")
def test_bounded_pulses_cancel():
    circuit = QuantumCircuit(2)
    circuit.rzz(0.3, 0, 1)
    circuit.rzz(-0.3, 0, 1)
    target = target_with(library.RZZGate(Parameter("a")), angle_bounds=[(0, np.pi / 2)])
    assert len(run(circuit, target)) == 0


def test_without_a_target_it_joins_no_new_pair():
    circuit = QuantumCircuit(3)
    for pair in [(0, 1), (1, 2)] * 2:
        circuit.cx(*pair)
    assert run(circuit) == circuit


def test_each_gate_stays_where_the_target_has_it():
    a, target = Parameter("a"), Target(num_qubits=4)
    target.add_instruction(library.UGate(a, Parameter("b"), Parameter("c")), {(0,): None})
    for gate in library.RZGate(a), library.SXGate():
        target.add_instruction(gate, {(k,): None for k in range(4)})
    target.add_instruction(library.CXGate(), {(k, k + 1): None for k in range(3)})
    target.add_instruction(library.RZZGate(a), dict.fromkeys(permutations(range(4), 2)))
    found = run(circuit := transpile(ladder(), basis_gates=["rz", "sx", "cx"]), target)
    assert_runs_on(target, found)
    assert np.allclose(Operator(found).data, Operator(circuit).data, atol=1e-8)


def test_a_labelled_gate_stays():
    circuit = QuantumCircuit(1)
    circuit.sx(0)
    circuit.append(library.XGate(label="noisy"), [0])
    circuit.sx(0)
    options = {"basis_gates": ["rz", "sx", "x", "cx"], "optimization_level": 1}
    found = transpile(circuit, optimization_method="tnvm", **options)
    assert [step.label for step in found] == [None, "noisy", None]


def test_parameters_stay_the_same_objects_and_their_gates_are_optimized(rng):
    circuit, (a, b) = QuantumCircuit(3), ParameterVector("t", 2)
    for angle in a, 2 * b + a.sin():
        circuit.cx(0, 1)
        circuit.cx(1, 2)
        circuit.p(angle, 2)
        circuit.cx(1, 2)
        circuit.cx(0, 1)
    found, x = run(circuit, basis_gates=["rz", "sx", "cx"]), rng.normal(size=2)
    assert (list(found.parameters), found.count_ops()) == ([a, b], {"cx": 4, "rz": 1})
    assert np.allclose(*(Operator(c.assign_parameters(x)).data for c in (found, circuit)))


def test_a_wide_gate_of_the_basis_stays():
    found = transpile(ladder(), basis_gates=["u", "cx", "ccx"], optimization_method="tnvm")
    assert found.num_nonlocal_gates() <= 3


def test_a_parameter_whose_gates_cancel_stays():
    circuit, a = QuantumCircuit(2), Parameter("a")
    circuit.rz(a, 0)
    circuit.cx(0, 1)
    circuit.rz(-a, 0)
    found = run(circuit, basis_gates=["rz", "sx", "cx"])
    assert (list(found.parameters), found.count_ops()) == ([a], {"cx": 1})
    assert Operator(found.assign_parameters([1])) == Operator(circuit.assign_parameters([1]))
