import pickle

import numpy as np
import pytest
import sympy
from adapter_checks import (
    CUSTOM,
    check_matrix_and_gradient,
    close,
    haar,
    random_circuit,
    records,
    single,
    values_by_name,
    wide_gates,
)
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, transpile
from qiskit import quantum_info as qi
from qiskit.circuit import (
    Barrier,
    Gate,
    Instruction,
    Measure,
    Parameter,
    ParameterVector,
    Reset,
    library,
)
from qiskit.circuit.classical import expr
from qiskit.circuit.random import random_circuit as random_qiskit_circuit
from scipy.linalg import expm

import tnvm
from tnvm import gates
from tnvm.circuit.gates.library import ROWS
from tnvm.interop.qiskit import angles, from_qiskit, to_qiskit

A, B = Parameter("a"), Parameter("b")
STANDARD = {
    name: gate
    for name, gate in library.get_standard_gate_name_mapping().items()
    if isinstance(gate, Gate)
}


def matrix(qc, x=None):
    return qi.Operator(qc if x is None else qc.assign_parameters(x)).reverse_qargs().data


def check(operation):
    qc = QuantumCircuit(operation.num_qubits + 1)
    qc.append(operation, np.roll(range(qc.num_qubits), 2)[: operation.num_qubits].tolist())
    check_matrix_and_gradient(from_qiskit(qc), lambda x: matrix(qc, x))
    bound = qc.assign_parameters(np.linspace(0.3, 1, qc.num_parameters))
    close(from_qiskit(bound).unitary(), matrix(bound))


def composite():
    body = QuantumCircuit(2, global_phase=A / 2)
    body.ry(A + B, 0)
    body.cx(0, 1)
    return body.to_gate()


@pytest.mark.parametrize("name", STANDARD)
def test_standard_gates(name):
    check(STANDARD[name])


@pytest.mark.parametrize("name", ["x", "ry", "u", "cu", "crz", "swap", "global_phase"])
@pytest.mark.parametrize("annotated", [False, True])
def test_controlled_standard_gates(name, annotated):
    check(STANDARD[name].control(2, ctrl_state=1, annotated=annotated))


OTHERS = {
    "open cu": lambda: library.CUGate(A, 0.2, B, 0.4, ctrl_state=0),
    "composite": composite,
    "controlled composite": lambda: composite().control(1, ctrl_state=0, annotated=False),
    "annotated": lambda: composite().inverse(annotated=True).control(annotated=True),
    "power": lambda: composite().power(-2, annotated=True),
    "root": lambda: library.ECRGate().power(0.3, annotated=True),
    "unitary": lambda: library.UnitaryGate(haar(8)),
    "controlled unitary": lambda: library.UnitaryGate(haar(4)).control(annotated=False),
    "mcx": lambda: library.MCXGate(4, ctrl_state=6),
    "mcphase": lambda: library.MCPhaseGate(A, 3),
    "mcmt": lambda: library.MCMTGate(library.HGate(), 2, 2),
    "qft": lambda: library.QFTGate(6),
    "permutation": lambda: library.PermutationGate([2, 0, 1]),
    "diagonal": lambda: library.DiagonalGate(np.exp(1j * np.arange(4))),
    "clifford": lambda: qi.random_clifford(3, seed=1),
    "commuting": lambda: library.PauliEvolutionGate(qi.SparsePauliOp(["ZY", "II"], [1, 2]), A),
    "hamiltonian": lambda: library.HamiltonianGate(haar(4) + haar(4).conj().T, A),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_operations(name):
    check(OTHERS[name]())


def test_an_evolution_whose_terms_do_not_commute_is_exact():
    terms = qi.SparsePauliOp(["XZ", "IY"])
    generator = qi.Operator(terms).reverse_qargs().data
    circuit = from_qiskit(library.PauliEvolutionGate(terms, 2 * A))
    check_matrix_and_gradient(circuit, lambda x: expm(-2j * x[0] * generator))


@pytest.mark.parametrize("name", ROWS)
def test_library_gates_export(name):
    circuit = single(getattr(gates, name))
    qc, x = to_qiskit(circuit), np.linspace(0.4, 2, circuit.num_params)
    close(matrix(qc, x), circuit.unitary(x))
    if ROWS[name].qasm not in (None, "u0"):
        assert qc[0].operation.base_class.__module__.startswith("qiskit")
        assert from_qiskit(qc)[0].gate == circuit[0].gate


@pytest.mark.parametrize("seed", range(8))
def test_random_circuits_go_to_qiskit_and_back(seed):
    circuit = random_circuit(seed)
    x = np.random.default_rng(seed).normal(size=circuit.num_params)
    values, expected = values_by_name(circuit, x), circuit.unitary(x)
    qc = pickle.loads(pickle.dumps(to_qiskit(circuit)))
    close(matrix(qc, values), expected)
    close(matrix(to_qiskit(circuit, x)), expected)
    close(from_qiskit(qc).bind(values).unitary(), expected)


@pytest.mark.parametrize("seed", range(8))
def test_random_circuits_come_from_qiskit_and_back(seed):
    qc = random_qiskit_circuit(4, 5, seed=seed)
    qc.global_phase = 0.7
    close(from_qiskit(qc).unitary(), matrix(qc))
    close(matrix(to_qiskit(from_qiskit(qc))), matrix(qc))


def test_a_custom_gate_transpiles_once_bound():
    circuit = single(tnvm.Gate.from_qgl(CUSTOM.replace("Tilt", "r")).controlled())
    circuit.append(tnvm.Gate.from_qgl(CUSTOM.replace("Tilt", "r")), 0)
    qc = to_qiskit(circuit).inverse().assign_parameters([1, 2, 3, 4])
    close(matrix(transpile(qc, basis_gates=["u", "cx"])), circuit.inverse().unitary([1, 2, 3, 4]))


@pytest.mark.parametrize("controls", [1, 5])
def test_controlled_custom_matrices(controls):
    circuit = single(tnvm.Gate.from_matrix(haar(2)).controlled([2] * controls, [0] * controls))
    close(matrix(to_qiskit(circuit)), circuit.unitary())
    close(from_qiskit(to_qiskit(circuit)).unitary(), circuit.unitary())


def test_many_controls_need_no_matrix():
    circuit = single(gates.X.controlled([2] * 40, [0, 1] * 20))
    assert from_qiskit(to_qiskit(circuit)) == circuit


@pytest.mark.parametrize("name", wide_gates())
def test_wide_gates_go_by_their_parts(name):
    gate = wide_gates()[name]
    circuit, x = tnvm.Circuit(gate.radices), np.linspace(0.4, 2, gate.num_params)
    circuit.append(gate, np.roll(range(len(gate.radices)), 2))
    bound = to_qiskit(circuit, x)
    assert max(step.operation.num_qubits for step in bound) <= 3
    close(matrix(bound), circuit.unitary(x))
    close(matrix(to_qiskit(circuit), x), circuit.unitary(x))


def test_a_wide_dense_gate_stays_one_matrix():
    assert to_qiskit(single(tnvm.Gate.from_matrix(haar(64)))).count_ops() == {"unitary": 1}


@pytest.mark.parametrize("is_free", [False, True])
def test_a_rotation_of_thirty_qubits(is_free):
    """A quarter turn about P is a Clifford gate, which takes Q to iQP where they anticommute."""
    circuit, x = single(gates.pauli_rotation("XYZ" * 10)), [np.pi / 2]
    qc = to_qiskit(circuit).assign_parameters(x) if is_free else to_qiskit(circuit, x)
    assert max(step.operation.num_qubits for step in qc) == 2
    axis, clifford = qi.Pauli("ZYX" * 10), qi.Clifford(qc)
    for pauli in (
        qi.Pauli("I" * k + letter + "I" * (29 - k)) for k in range(30) for letter in "XZ"
    ):
        assert pauli.evolve(clifford, frame="s") == (
            pauli if pauli.commutes(axis) else 1j * pauli.dot(axis)
        )


ANGLES = {
    "s - 2t": lambda s, t: s - 2 * t,
    "s / (t + 1)": lambda s, t: s / (t + 1),
    "s ** (t + 1)": lambda s, t: s ** (t + 1),
    "2 ** s": lambda s, t: 2**s + t,
    "numbers first": lambda s, t: 1 - s.sin() + 2 / (t + 3),
    "two branches": lambda s, t: (s.exp() - t) / (t.cos() - s * t + 4),
    "inverses": lambda s, t: s.arcsin() - 2 * t.arccos() + 3 * (s * t).arctan(),
    "others": lambda s, t: (s - 2).abs() * t.log() - s.tan(),
    "t vanishes": lambda s, t: s + 0 * t,
    "s vanishes": lambda s, t: t + (s - s),
    "s cancels": lambda s, t: s + t - s,
    "both cancel": lambda s, t: (s - s) + (t - t) + 0.5,
    "substituted": lambda s, t: (A - 2 * t).subs({A: s / 3}),
    "partly bound": lambda s, t: (s - A * t).bind({A: 3}),
}


@pytest.mark.parametrize("name", ANGLES)
def test_expressions_keep_their_operands_in_order(name):
    qc, (s, t) = QuantumCircuit(1), ParameterVector("v", 2)
    qc.ry(ANGLES[name](s, t), 0)
    qc.r(s, t, 0)
    close(from_qiskit(qc).unitary([0.3, 0.8]), matrix(qc, [0.3, 0.8]))


def test_x_follows_qiskits_order_both_ways():
    vector, qc = ParameterVector("t", 12), QuantumCircuit(2, global_phase=A * B)
    for k in reversed(range(12)):
        qc.u(vector[k], 0.2, 0.3, k % 2)
    qc.rx((A.sin() + 2) ** 2 / (3 - B.cos()), 0)
    qc.ry(Parameter('__import__("os")'), 1)
    qc.rz(Parameter("-pi/2"), 0)
    circuit = from_qiskit(qc)
    assert [p.name for p in circuit.parameters] == [p.name for p in qc.parameters]
    check_matrix_and_gradient(circuit, lambda x: matrix(qc, x))
    check_matrix_and_gradient(circuit, lambda x: matrix(to_qiskit(circuit), x))


def test_expressions_export():
    a, circuit = sympy.Symbol("a"), tnvm.Circuit(1)
    hyperbolic = [sympy.tanh(a) + sympy.pi, sympy.cosh(a), sympy.sinh(2 * a), sympy.asinh(a)]
    for value in (*hyperbolic, 2**a / sympy.sqrt(a), sympy.atan(a) * abs(a - 1)):
        circuit.append(gates.R, 0, [value, 0.3])
    close(matrix(to_qiskit(circuit), [0.4]), circuit.bind([0.4]).unitary())
    circuit.append(gates.RX, 0, [sympy.atan2(a, a - 1)])
    with pytest.raises(tnvm.TnvmError, match="no atan2"):
        to_qiskit(circuit)


@pytest.mark.parametrize("text", ["exp(a) + exp(-a)", "1 / (exp(a) + exp(-a))", "a**c - b**c - 1"])
def test_an_expression_that_some_versions_spoil_is_right_or_refused(text):
    circuit = tnvm.Circuit(1)
    circuit.append(gates.RY, 0, [sympy.sympify(text)])
    x = np.linspace(0.4, 2, circuit.num_params)
    try:
        qc = to_qiskit(circuit)
    except tnvm.TnvmError as error:
        assert "wrongly simplifies" in str(error)
    else:
        close(matrix(qc, values_by_name(circuit, x)), circuit.unitary(x))


def test_an_expression_that_qiskit_spoils_is_refused(monkeypatch):
    circuit = tnvm.Circuit(1)
    circuit.append(gates.RY, 0, [sympy.sin(sympy.Symbol("a"))])
    monkeypatch.setitem(angles._METHODS, sympy.sin, "cos")
    with pytest.raises(tnvm.TnvmError, match=r"simplifies sin\(a\) to cos\(a\); pass x"):
        to_qiskit(circuit)


def test_operators_states_and_observables():
    qc = random_qiskit_circuit(3, 4, seed=5)
    circuit, observable = from_qiskit(qc), qi.SparsePauliOp(["XIZ", "IYY", "XIZ"], [1, 2, 0.5])
    close(from_qiskit(qi.Operator(qc)), circuit.unitary())
    close(from_qiskit(qi.Statevector(qc)), circuit.unitary()[:, 0])
    assert from_qiskit(observable) == {"ZIX": 1.5, "YYI": 2}
    assert from_qiskit(qi.Pauli("-XZ")) == {"ZX": -1}
    assert from_qiskit(qi.Statevector.from_int(1, (2, 3))).tolist() == [0, 0, 0, 1, 0, 0]


def measured_pair():
    """Two random bits, and a third qubit for a condition to flip."""
    pair = ClassicalRegister(2, "pair")
    qc = QuantumCircuit(QuantumRegister(3), pair, ClassicalRegister(1, "out"))
    qc.h([0, 1])
    qc.measure([0, 1], pair)
    return qc, pair


def flipped_where(qc):
    qc.measure(2, 2)
    circuit = from_qiskit(qc)
    assert dict(circuit.registers) == {"pair": (0, 1), "out": (2,)}
    assert records(from_qiskit(to_qiskit(circuit))) == pytest.approx(records(circuit))
    return {low + 2 * high for low, high, out in records(circuit) if out}


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (lambda r: (r, 2), {2}),
        (lambda r: (r[0], 0), {0, 2}),
        (lambda r: expr.lift(r[1]), {2, 3}),
        (lambda r: expr.equal(r, 1), {1}),
        (lambda r: expr.greater(r, 0), {1, 2, 3}),
        (lambda r: expr.bit_xor(r[0], r[1]), {1, 2}),
        (lambda r: expr.logic_and(r[0], expr.logic_not(expr.index(r, 1))), {1}),
        (lambda r: expr.logic_not(expr.shift_left(r, 1)), {0, 2}),
    ],
)
@pytest.mark.parametrize("in_else", [False, True])
def test_conditions(condition, expected, in_else):
    qc, pair = measured_pair()
    with qc.if_test(condition(pair)) as otherwise:
        qc.id(2) if in_else else qc.x(2)
    with otherwise:
        qc.x(2) if in_else else qc.id(2)
    assert flipped_where(qc) == ({0, 1, 2, 3} - expected if in_else else expected)


def test_switch_loop_and_nesting():
    qc, pair = measured_pair()
    with qc.switch(pair) as case:
        with case(0, 3):
            qc.id(2)
        with case(case.DEFAULT), qc.if_test((pair[1], 1)), qc.for_loop([1, 3]) as k:
            qc.rx(k * np.pi / 4, 2)
    assert flipped_where(qc) == {2}


def test_a_branch_may_end_by_overwriting_its_condition():
    qc = QuantumCircuit(1, 1)
    qc.h(0)
    qc.measure(0, 0)
    with qc.if_test((0, 1)):
        qc.h(0)
        qc.measure(0, 0)
    assert records(from_qiskit(qc)) == pytest.approx({(0,): 0.75, (1,): 0.25})
    with qc.if_test((0, 1)):
        qc.measure(0, 0)
        qc.x(0)
    with pytest.raises(tnvm.TnvmError, match="which its condition reads"):
        from_qiskit(qc)


def test_dynamic_circuits_keep_their_branches():
    circuit = tnvm.Circuit(2, 3, {"m": [2, 0]})
    circuit.append(tnvm.Gate.from_matrix(haar(4)), (1, 0))
    circuit.measure(0, 2)
    circuit.measure(1, 0)
    circuit.append(tnvm.Channel.from_matrix(haar(8)[:, :4].reshape(2, 4, 4)), (1, 0))
    circuit.append(gates.RY, 1, [0.3], when={2: 1, 0: 0})
    circuit.append(gates.H, 0, when={1: 0, 0: 1})
    circuit.reset(1, when={2: 0})
    circuit.measure(0)
    qc = to_qiskit(circuit)
    assert qc[4].operation.condition == (qc.cregs[0], 1)
    close(from_qiskit(qc).kraus(), circuit.kraus())


def test_refusals():
    looping, opaque = QuantumCircuit(1, 1), QuantumCircuit(1)
    with looping.while_loop((0, 0)):
        looping.measure(0, 0)
    opaque.append(Gate("mystery", 1, []), [0])
    for call, message in [
        (lambda: from_qiskit(looping), "while_loop"),
        (lambda: from_qiskit(opaque), "mystery"),
        (lambda: from_qiskit(np.eye(2)), "takes a QuantumCircuit"),
        (lambda: to_qiskit(opaque), "takes a tnvm.Circuit"),
        (lambda: to_qiskit(tnvm.Circuit([2, 3])), "only qubits"),
    ]:
        with pytest.raises(tnvm.TnvmError, match=message):
            call()


@pytest.mark.parametrize("seed", range(6))
def test_a_transpilers_layout(seed):
    source, line = random_qiskit_circuit(4, 6, seed=seed), [[k, k + 1] for k in range(4)]
    places = np.random.default_rng(seed).permutation(5)[:4].tolist()
    options = {"initial_layout": places, "optimization_level": 1, "seed_transpiler": seed}
    routed = transpile(source, basis_gates=["u", "cx"], coupling_map=line, **options)
    expected = np.kron(from_qiskit(qi.Operator(source)), np.eye(2))
    assert np.allclose(from_qiskit(routed, layout=True).unitary(), expected)
    with pytest.raises(tnvm.TnvmError, match=r"layout=True.*layout=False"):
        from_qiskit(routed)
    assert np.allclose(
        from_qiskit(routed, layout=False).unitary(), from_qiskit(qi.Operator(routed))
    )
    measured = source.measure_all(inplace=False)
    ours = from_qiskit(
        transpile(measured, basis_gates=["u", "cx"], coupling_map=line, **options), layout=True
    )
    assert sorted((*op.wires, op.dit) for op in ours[-4:]) == [(k, k) for k in range(4)]
    assert np.allclose(ours.without_final_measurements().unitary(), expected)


def test_a_swap_that_the_transpiler_took_out_needs_a_choice():
    source = QuantumCircuit(2)
    source.x(0)
    source.swap(0, 1)
    routed = transpile(source, optimization_level=3)
    with pytest.raises(tnvm.TnvmError, match=r"layout=True.*layout=False"):
        from_qiskit(routed)
    close(from_qiskit(routed, layout=True).state(), [0, 1, 0, 0])


def test_labels_name_and_metadata_come_back():
    qc = QuantumCircuit(3, 1, name="echo", metadata={"run": [1, {"shots": 2}]})
    for instruction in [
        library.XGate(label="noisy"),
        library.XGate(),
        library.RZZGate(A, label="pulse"),
        library.CXGate(label="open", ctrl_state=0),
        library.RYGate(0.3).control(2, label="twice", annotated=False),
        library.UnitaryGate(qi.random_unitary(2, seed=0), label="mine"),
        library.UnitaryGate(qi.random_unitary(2, seed=1)),
        Barrier(2, label="here"),
        Reset(label="fresh"),
        Measure(label="early"),
    ]:
        qc.append(instruction, range(instruction.num_qubits), range(instruction.num_clbits))
    ours = from_qiskit(qc)
    assert (ours[0].gate.label, ours[0].gate, ours[1].gate.label) == ("noisy", gates.X, None)
    for circuit in ours, pickle.loads(pickle.dumps(ours)), ours.copy().bind([0.2]):
        back = to_qiskit(circuit)
        assert [step.label for step in back.data] == [step.label for step in qc.data]
        assert (back.name, back.metadata) == (qc.name, qc.metadata)
    back.metadata["run"].clear()
    ours.copy().metadata["run"].clear()
    assert ours.metadata == qc.metadata == {"run": [1, {"shots": 2}]}


def test_ibms_measurements_and_resets_keep_their_names():
    qc = QuantumCircuit(1, 2)
    qc.x(0)
    qc.append(Instruction("measure_2", 1, 1, []), [0], [1])
    qc.append(Instruction("reset_2", 1, 0, []), [0])
    qc.measure(0, 0)
    assert records(from_qiskit(qc)) == pytest.approx({(0, 1): 1})
    assert to_qiskit(from_qiskit(qc)) == qc
