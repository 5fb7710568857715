"""`tnvm.interop.qiskit.transpile`, in the place of Qiskit's."""

import contextlib

import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, qasm3
from qiskit.circuit import Measure, Parameter, library
from qiskit.circuit.classical import expr
from qiskit.circuit.random import random_circuit
from qiskit.primitives import BackendEstimatorV2, BackendSamplerV2, StatevectorEstimator
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Operator, SparsePauliOp
from qiskit.transpiler import Layout, Target
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import fake_provider
from test_interop_qiskit_optimization import estimated_error, ladder, target_with
from test_interop_qiskit_synthesis import assert_runs_on

import tnvm
from tnvm.interop.qiskit import from_backend, from_qiskit, transpile

EDGES = [[1, 0], [1, 2], [3, 2], [3, 4], [5, 4]]


def backend_with(entangler="ecr", **options):
    basis = ["rz", "sx", "x", entangler]
    return GenericBackendV2(6, basis, coupling_map=EDGES, seed=0, noise_info=True, **options)


def assert_same(found, circuit):
    wide = QuantumCircuit(found.num_qubits).compose(circuit, range(circuit.num_qubits))
    assert np.allclose(Operator.from_circuit(found).data, Operator(wide).data, atol=1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_the_layout_gives_back_the_operator(seed):
    backend = backend_with(["ecr", "cx", "cz"][seed % 3])
    circuit = random_circuit(4 + seed % 3, 5, max_operands=3, seed=seed)
    assert_runs_on(backend.target, found := transpile(circuit, backend, tries=1000))
    assert_same(found, circuit)


@pytest.mark.parametrize("name", ["FakeTorino", "FakeSherbrooke", "FakeCairoV2"])
def test_fake_machines(name):
    backend, circuit = getattr(fake_provider, name)(), ladder(4)
    circuit.measure(range(4), range(4))
    assert_runs_on(backend.target, found := transpile(circuit, backend, tries=3000))
    result = tnvm.transpile(from_qiskit(circuit), from_backend(backend), seed=0, tries=3000)
    assert result.estimated_error == pytest.approx(estimated_error(found, backend.target))


def test_the_estimator_takes_its_layout_and_parameters(rng):
    circuit, backend = library.efficient_su2(4, entanglement="full", reps=2), backend_with()
    found, x = transpile(circuit, backend, tries=2000), rng.normal(size=circuit.num_parameters)
    assert list(found.parameters) == list(circuit.parameters)
    observable = SparsePauliOp(["ZIXY", "IZZI", "XIII"], [1, 2, 3])
    pubs = [(circuit, observable, x), (found, observable.apply_layout(found.layout), x)]
    wanted, exact = (result.data.evs for result in StatevectorEstimator().run(pubs).result())
    estimator = BackendEstimatorV2(backend=backend, options={"seed_simulator": 0})
    assert exact == pytest.approx(wanted)
    assert estimator.run(pubs[1:]).result()[0].data.evs == pytest.approx(wanted, abs=0.5)


def teleportation():
    first, second, out = (ClassicalRegister(k, n) for k, n in ((1, "a"), (1, "b"), (2, "out")))
    circuit = QuantumCircuit(QuantumRegister(4, "mine"), first, second, out, name="teleport")
    circuit.metadata = {"by": "me"}
    circuit.append(library.XGate(label="input"), [0])
    circuit.h(3)
    circuit.cx(3, 1)
    circuit.cx(0, 3)
    circuit.h(0)
    circuit.measure([0, 3], [first[0], second[0]])
    with circuit.if_test((second, 1)) as otherwise:
        circuit.x(1)
        circuit.cx(1, 2)
    with otherwise:
        circuit.cx(1, 2)
    circuit.measure([1, 2], out)
    return circuit


def test_the_sampler_runs_a_dynamic_circuit_with_its_registers():
    backend, circuit = backend_with(control_flow=True), teleportation()
    found = transpile(circuit, backend, tries=500)
    assert (found.name, found.metadata, found.cregs) == ("teleport", {"by": "me"}, circuit.cregs)
    assert found.count_ops()["if_else"] == 2 and "input" in [step.label for step in found]
    sampler = BackendSamplerV2(backend=AerSimulator(), options={"seed_simulator": 0})
    assert sampler.run([found], shots=50).result()[0].data.out.get_counts() == {"11": 50}


def test_a_loop_stays_a_loop():
    circuit = QuantumCircuit(3, 1)
    circuit.x(0)
    circuit.measure(0, 0)
    with circuit.while_loop((0, 1)):
        circuit.cx(0, 2)
        circuit.x(0)
        circuit.measure(0, 0)
    circuit.measure(2, 0)
    found = transpile(circuit, backend_with(control_flow=True), tries=100)
    assert "while_loop" in found.count_ops() and found.layout is not None
    assert AerSimulator().run(found, shots=20).result().get_counts() == {"1": 20}


def test_a_list_and_layouts_in_each_form():
    backend, circuit, places = backend_with(), ladder(), [5, 0, 2, 3]
    mapping = dict(zip(circuit.qubits, places, strict=True))
    for layout in (
        places,
        mapping,
        Layout(mapping),
        [*map(Layout(mapping).get_physical_bits().get, range(6))],
    ):
        (found,) = transpile([circuit], backend, initial_layout=layout, tries=200)
        assert found.layout.initial_index_layout(filter_ancillas=True) == places
        assert_same(found, circuit)


def test_a_gate_at_one_angle_and_a_parameter_that_cancels():
    circuit, a = QuantumCircuit(2), Parameter("a")
    circuit.p(a, 0)
    circuit.cz(0, 1)
    circuit.p(-a, 0)
    found = transpile(circuit, target_with(library.RXXGate(np.pi / 2)))
    assert [step.params for step in found if step.name == "rxx"] == [[np.pi / 2]]
    assert_same(found.assign_parameters([0.3]), circuit.assign_parameters([0.3]))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((tnvm.Circuit(1), backend_with()), {}, "takes QuantumCircuits"),
        ((ladder(), "torino"), {}, "takes a Target or a backend"),
        ((QuantumCircuit(7), backend_with()), {}, "the machine has only 6"),
        ((ladder(), backend_with()), {"optimization_level": 3}, "unknown option"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        transpile(*arguments, **options)


def counts_of(circuit):
    return AerSimulator().run(circuit, shots=20).result().get_counts()


@pytest.mark.parametrize("places", [[0, 1], [1, 0]])
def test_a_labelled_gate_keeps_its_condition_in_either_direction(places):
    circuit = QuantumCircuit(2, 1)
    circuit.x(0)
    with circuit.if_test((0, 1)):
        circuit.append(library.CXGate(label="mine"), [0, 1])
    circuit.measure(1, 0)
    found = transpile(circuit, backend_with("cx", control_flow=True), initial_layout=places)
    assert counts_of(found) == {"0": 20}


@pytest.mark.parametrize("kind", ["nested", "boxed", "else", "expression", "reset"])
def test_other_control_flow(kind):
    circuit, backend = QuantumCircuit(3, 3), backend_with(control_flow=True)
    circuit.append(library.XGate(label="mine"), [0])
    circuit.cx(0, 1)
    circuit.cp(1e-4, 0, 2)  # Qiskit's level 3 would drop it
    circuit.measure([0, 1], [0, 1])
    tests = {"else": (circuit.cregs[0], 5), "expression": expr.logic_not(circuit.clbits[2])}
    with circuit.box() if kind == "boxed" else circuit.if_test(tests.get(kind, (0, 1))) as other:
        if kind == "reset":
            circuit.measure(2, 0)
        with circuit.if_test((1, 1)) if kind in ("nested", "boxed") else contextlib.nullcontext():
            circuit.x(2)
    with other if kind == "else" else contextlib.nullcontext():
        circuit.x(2) if kind == "else" else None
    circuit.measure(2, 2)
    found = transpile(circuit, backend, tries=100)
    assert found.count_ops()["ecr"] >= 3 and "mine" in [step.label for step in found]
    assert qasm3.dumps(found)
    assert kind == "boxed" or counts_of(found) == counts_of(circuit)  # Aer has no boxes


def test_an_instruction_that_the_backend_lacks_is_refused():
    with pytest.raises(tnvm.TnvmError, match="'if_else', which the backend lacks"):
        transpile(teleportation(), backend_with(), tries=1)
    circuit = QuantumCircuit(2)
    with circuit.for_loop(range(2)):
        circuit.x(0)
    with pytest.raises(tnvm.TnvmError, match="Qiskit, which routes this circuit"):
        transpile(circuit, backend_with())


def test_qubits_without_gates_or_a_measurement_are_avoided():
    target, circuit = Target(num_qubits=4), QuantumCircuit(1, 1)
    for gate in library.RZGate(Parameter("a")), library.SXGate():
        target.add_instruction(gate, {(1,): None, (2,): None})
    target.add_instruction(library.CZGate(), {(k, k + 1): None for k in range(3)})
    target.add_instruction(Measure(), {(0,): None, (2,): None})
    circuit.h(0)
    circuit.measure(0, 0)
    assert transpile(circuit, target).layout.final_index_layout() == [2]


def test_a_simulator_is_as_wide_as_the_circuit():
    circuit, a = ladder(), Parameter("a")
    circuit.rx(0 * a, 0)
    found = transpile(circuit, AerSimulator(), tries=300)
    assert found.num_qubits == 4
    assert_same(found.assign_parameters([1]), circuit.assign_parameters([1]))
