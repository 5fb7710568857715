"""`transpile(..., unitary_synthesis_method="tnvm")`, through the installed entry point."""

import numpy as np
import pytest
import qiskit
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter, library
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Operator
from qiskit.transpiler import CouplingMap, Target

import tnvm
from bench.targets import THREE_QUBITS, haar, planted

TOFFOLI = THREE_QUBITS["Toffoli"].matrix
LINE = [[0, 1], [1, 2]]


def transpiled(matrix, *backend, qubits=None, width=None, **options):
    size = len(matrix).bit_length() - 1
    circuit = QuantumCircuit(width or size)
    circuit.unitary(matrix, qubits or range(size))
    found = transpile(
        circuit, *backend, unitary_synthesis_method="tnvm", seed_transpiler=0, **options
    )
    assert np.allclose(Operator.from_circuit(found).data, Operator(circuit).data, atol=1e-7)
    return found


def assert_runs_on(target, circuit):
    for step in circuit:
        qubits = tuple(circuit.find_bit(qubit).index for qubit in step.qubits)
        assert target.instruction_supported(step.name, qubits, parameters=step.params)


@pytest.mark.parametrize("level", range(4))
@pytest.mark.parametrize("basis", [["u", "cx"], ["rz", "sx", "x", "cz"], ["rz", "sx", "ecr"]])
def test_the_basis_is_kept(basis, level):
    found = transpiled(TOFFOLI, basis_gates=basis, optimization_level=level)
    assert set(found.count_ops()) <= set(basis)
    assert found.num_nonlocal_gates() == 6


def test_a_generic_unitary_takes_fewer_than_in_qiskit():
    found = transpiled(haar(8, 0), qubits=[3, 0, 1], width=4, basis_gates=["u", "cx"])
    assert found.num_nonlocal_gates() == 14


def test_it_repeats():
    target = planted(3, 4, tnvm.gates.CX, 0)
    first, second = (transpiled(target, basis_gates=["u", "cx"]) for _ in range(2))
    assert (first, first.num_nonlocal_gates() <= 4) == (second, True)


@pytest.mark.parametrize("entangler", ["cx", "cz", "ecr"])
@pytest.mark.parametrize("level", [0, 2])
def test_a_backend_with_directed_edges(entangler, level):
    backend = GenericBackendV2(3, ["rz", "sx", "x", entangler], coupling_map=LINE, seed=0)
    found = transpiled(TOFFOLI, backend, optimization_level=level)
    assert_runs_on(backend.target, found)
    assert found.num_nonlocal_gates() == 8  # so no swap was needed


def test_qubits_that_are_apart_get_a_line():
    coupling = CouplingMap.from_line(5)
    options = {"coupling_map": coupling, "basis_gates": ["u", "cx"]}
    assert transpiled(TOFFOLI, qubits=[4, 0, 2], width=5, **options).num_nonlocal_gates() == 8


def test_a_gate_at_a_fixed_angle():
    target = Target(num_qubits=2)
    target.add_instruction(library.UGate(*map(Parameter, "abc")))
    target.add_instruction(library.RXXGate(np.pi / 4), {(0, 1): None})
    found = transpiled(np.diag([1, 1, 1, -1]), target=target, optimization_level=0)
    assert_runs_on(target, found)
    assert found.num_nonlocal_gates() == 2


def test_options_come_from_the_config():
    options = {"basis_gates": ["u", "cx"], "unitary_synthesis_plugin_config": {"tries": 1}}
    assert transpiled(haar(8, 0), **options).num_nonlocal_gates() > 14  # Qiskit's, after a miss
    options["unitary_synthesis_plugin_config"] = {"seconds": 1}
    with pytest.raises(tnvm.TnvmError, match=r"unknown option 'seconds'; tnvm takes .*timeout"):
        transpiled(TOFFOLI, **options)


@pytest.mark.skipif(qiskit.__version__.startswith("2.0."), reason="Qiskit 2.0 has no way to do it")
def test_qiskit_takes_a_discrete_basis():
    found = transpiled(np.diag([1, 1, 1, -1]), basis_gates=["h", "s", "t", "tdg", "sdg", "cx"])
    assert found.num_nonlocal_gates() == 1


def test_qiskit_takes_one_qubit():
    assert transpiled(haar(2, 0), basis_gates=["u", "cx"]).count_ops() == {"u": 1}
