import pickle

import cirq
import numpy as np
import pytest
import sympy
from adapter_checks import (
    check_matrix_and_gradient,
    close,
    haar,
    random_circuit,
    records,
    single,
    values_by_name,
    wide_gates,
)

import tnvm
from tnvm import gates
from tnvm.circuit.gates.library import ROWS
from tnvm.interop.cirq import from_cirq, to_cirq

A, B = sympy.symbols("a b")
Q = cirq.LineQubit.range(3)
TRIT = cirq.LineQid(3, 3)
POWERS = "X Y Z H CX CZ XX YY ZZ Swap ISwap CCX CCZ".split()
GATES = [
    *(getattr(cirq, f"{name}PowGate")(exponent=A) for name in POWERS),
    *(getattr(cirq, f"{name}PowGate")(exponent=A - B, global_shift=0.3) for name in POWERS),
    *(getattr(cirq, f"{name}PowGate")() for name in POWERS),
    *(make(2 * A) for make in (cirq.rx, cirq.ry, cirq.rz, cirq.givens, cirq.riswap, cirq.cphase)),
    cirq.ms(A),
    cirq.CSWAP,
    cirq.FSimGate(A, B),
    cirq.PhasedFSimGate(A, B, 0.3, A, 0.5),
    cirq.PhasedXPowGate(phase_exponent=A, exponent=B, global_shift=0.2),
    cirq.PhasedXZGate(x_exponent=A, z_exponent=B, axis_phase_exponent=A / 2),
    cirq.PhasedISwapPowGate(phase_exponent=A, exponent=B),
    cirq.DiagonalGate([A, B, 0.2, 0.5]),
    cirq.TwoQubitDiagonalGate([A, B, 0.2, 0.5]),
    cirq.PauliStringPhasorGate(cirq.DensePauliString("XZY"), exponent_neg=A, exponent_pos=0.1),
    cirq.PhaseGradientGate(num_qubits=2, exponent=A),
    cirq.ParallelGate(cirq.Y**A, 2),
    cirq.QuantumFourierTransformGate(3),
    cirq.QubitPermutationGate([1, 2, 0]),
    cirq.MatrixGate(haar(6), qid_shape=(3, 2)),
    cirq.XPowGate(dimension=3, exponent=A),
    cirq.ZPowGate(dimension=4, exponent=0.3),
    cirq.ControlledGate(cirq.Y**A, control_values=[(0, 2), 0], control_qid_shape=(3, 2)),
    cirq.ControlledGate(cirq.H, control_values=cirq.SumOfProducts([[0, 1], [1, 0]])),
    cirq.ControlledGate(cirq.GlobalPhaseGate(1j**A), 2, [1, (0, 2)], (2, 3)),
]


def matrix(circuit, values=None):
    resolved = cirq.resolve_parameters(circuit, values or {})
    return resolved.unitary(qubits_that_should_be_present=circuit.all_qubits())


def check(source):
    circuit = from_cirq(source)
    names = [p.name for p in circuit.parameters]
    check_matrix_and_gradient(circuit, lambda x: matrix(source, dict(zip(names, x, strict=True))))
    values = dict.fromkeys(names, 0.37)
    close(from_cirq(cirq.resolve_parameters(source, values)).unitary(), matrix(source, values))
    close(matrix(to_cirq(circuit), values), matrix(source, values))


@pytest.mark.parametrize("gate", GATES, ids=lambda gate: type(gate).__name__)
def test_cirqs_gates(gate):
    check(cirq.Circuit(gate.on(*cirq.LineQid.for_gate(gate, start=5, step=-1))))


def test_subcircuits_tags_and_phases():
    inner = cirq.FrozenCircuit((cirq.X**A)(Q[0]), cirq.CZ(Q[0], Q[1]), cirq.T(Q[1]))
    sub = cirq.CircuitOperation(inner)
    check(
        cirq.Circuit(
            sub.with_params({A: 2 * B}).with_qubits(Q[2], Q[0]).repeat(-2).with_tags("tag"),
            sub.controlled_by(TRIT, control_values=[2]),
            cirq.global_phase_operation(1j),
            cirq.global_phase_operation(-sympy.exp(sympy.I * A * B)),
            cirq.X(Q[0]) * cirq.Y(Q[2]) * 1j,
            cirq.wait(Q[1], nanos=3),
        )
    )


def test_a_wide_gate_goes_by_its_decomposition():
    qubits = cirq.LineQubit.range(11)
    source = cirq.Circuit(cirq.H(qubits[2]), cirq.qft(*qubits))
    close(from_cirq(source).state(), source.final_state_vector(dtype=np.complex128))


@pytest.mark.parametrize("name", ROWS)
def test_library_gates_export(name):
    circuit = single(getattr(gates, name))
    x = np.linspace(0.4, 2, circuit.num_params)
    close(matrix(to_cirq(circuit), values_by_name(circuit, x)), circuit.unitary(x))
    if name != "U0":  # all of the others are made of Cirq's own gates
        assert cirq.read_json(json_text=cirq.to_json(to_cirq(circuit))) == to_cirq(circuit)


@pytest.mark.parametrize("radices", [(2, 2, 2, 2), (3, 2, 3, 2)])
@pytest.mark.parametrize("seed", range(5))
def test_random_circuits_go_to_cirq_and_back(seed, radices):
    circuit = random_circuit(seed, radices)
    x = np.random.default_rng(seed).normal(size=circuit.num_params)
    values, expected = values_by_name(circuit, x), circuit.unitary(x)
    exported = pickle.loads(pickle.dumps(to_cirq(circuit)))
    close(matrix(exported, values), expected)
    close(matrix(to_cirq(circuit, x)), expected)
    close(from_cirq(exported).bind(values).unitary(), expected)


@pytest.mark.parametrize("seed", range(5))
def test_random_circuits_come_from_cirq_and_back(seed):
    check(cirq.testing.random_circuit(4, 8, 0.8, random_state=seed))


def test_the_order_of_wires_and_parameters():
    first, second = cirq.GridQubit(0, 1), cirq.GridQubit(1, 0)
    source = cirq.Circuit(cirq.rx(sympy.Symbol("t10"))(second), cirq.ry(sympy.Symbol("t2"))(first))
    circuit = from_cirq(source)
    assert [op.wires for op in circuit] == [(1,), (0,)]
    assert [p.name for p in circuit.parameters] == ["t2", "t10"]
    assert from_cirq(source, [second, TRIT, first]).radices == (2, 3, 2)
    assert to_cirq(circuit, qudits=[first, second]) == source


def sampled(source, keys):
    result = cirq.Simulator(seed=1).run(source, repetitions=150)
    return {tuple(row) for row in np.hstack([result.records[key][:, -1] for key in keys]).tolist()}


@pytest.mark.parametrize(
    "condition",
    [
        "m",
        sympy.Eq(sympy.Symbol("m"), 4),
        sympy.Symbol("m") > 2,
        sympy.Eq(sympy.IndexedBase("m")[1], 2),
        cirq.BitMaskKeyCondition("m", target_value=2, equal_target=True, bitmask=2),
    ],
    ids=str,
)
def test_measurement_and_conditions(condition):
    source = cirq.Circuit(
        cirq.H(Q[0]),
        cirq.MatrixGate(gates.fourier(3).matrix(), qid_shape=(3,))(TRIT),
        cirq.measure(Q[0], TRIT, key="m", invert_mask=(False, True)),
        cirq.X(Q[1]).with_classical_controls(condition),
        cirq.measure(Q[1], key="out"),
    )
    circuit = from_cirq(source)
    assert dict(circuit.registers) == {"m": (1, 0), "out": (2,)}
    assert set(records(circuit)) == sampled(source, ["m", "out"])
    assert set(records(circuit)) == sampled(to_cirq(circuit), ["m[1]", "m[0]", "out"])


def test_channels_match_cirqs_density_matrix():
    source = cirq.Circuit(
        cirq.MatrixGate(haar(4))(*Q[:2]),
        cirq.amplitude_damp(0.3)(Q[0]),
        cirq.reset(Q[1]),
        cirq.CX(*Q[:2]),
        cirq.depolarize(0.2)(Q[1]),
    )
    expected = cirq.final_density_matrix(source, dtype=np.complex128)
    branches = from_cirq(source).kraus()[:, :, 0]
    close(branches.T @ branches.conj(), expected)
    simulator = cirq.DensityMatrixSimulator(dtype=np.complex128)
    close(simulator.simulate(to_cirq(from_cirq(source))).final_density_matrix, expected)


def test_dits_hold_zero_until_they_are_written():
    circuit = tnvm.Circuit(2, 2)
    circuit.append(gates.X, 0, when={1: 0})
    circuit.append(gates.X, 1, when={1: 1})
    circuit.measure(1)
    circuit.measure(0, 0)
    circuit.measure(1, 1, discard=True)
    assert sampled(to_cirq(circuit), ["c0", "c1"]) == set(records(circuit)) == {(1, 0)}


def test_refusals():
    conditional = tnvm.Circuit(1, 1)
    conditional.measure(0, 0)
    conditional.measure(0, 0, when={0: 1})
    endless = cirq.CircuitOperation(
        cirq.FrozenCircuit(cirq.X(Q[0])), repetitions=10**9, use_repetition_ids=False
    )
    for call, message in [
        (lambda: from_cirq("X"), "takes a circuit"),
        (lambda: from_cirq(cirq.X(Q[0]), [Q[1]]), "qudits must list"),
        (lambda: from_cirq(cirq.testing.SingleQubitGate()), "does not convert"),
        (lambda: from_cirq(cirq.X(Q[0]).with_classical_controls("k")), "that the circuit measures"),
        (lambda: from_cirq(endless), "limit"),
        (lambda: to_cirq(conditional), "cannot put a condition"),
        (lambda: to_cirq(conditional, qudits=[TRIT]), "dimensions"),
    ]:
        with pytest.raises(tnvm.TnvmError, match=message):
            call()


def test_googles_gates_come_back_as_themselves():
    a, b = cirq.LineQubit.range(2)
    phased = cirq.PhasedXZGate(x_exponent=0.3, z_exponent=-0.2, axis_phase_exponent=0.7)
    source = cirq.Circuit(phased(a), cirq.SQRT_ISWAP(a, b), (cirq.SQRT_ISWAP**-1)(b, a))
    check(source)
    assert to_cirq(from_cirq(source)) == source


@pytest.mark.parametrize("name", wide_gates())
def test_wide_gates_go_by_their_parts(name):
    gate = wide_gates()[name]
    circuit, x = tnvm.Circuit(gate.radices), np.linspace(0.4, 2, gate.num_params)
    circuit.append(gate, np.roll(range(len(gate.radices)), 2))
    bound = to_cirq(circuit, x)
    assert max(len(step.qubits) for step in bound.all_operations()) <= 3
    close(bound.unitary(), circuit.unitary(x))
    resolved = cirq.resolve_parameters(to_cirq(circuit), values_by_name(circuit, x))
    close(resolved.unitary(), circuit.unitary(x))


@pytest.mark.parametrize("is_free", [False, True])
def test_a_rotation_of_thirty_qubits(is_free):
    """A quarter turn about P is a Clifford gate, which takes Q to iQP where they anticommute."""
    circuit, qubits = single(gates.pauli_rotation("XYZ" * 10)), cirq.LineQubit.range(30)
    found = to_cirq(circuit, None if is_free else [np.pi / 2])
    steps = list(cirq.resolve_parameters(found, {"x[0]": np.pi / 2}).all_operations())
    assert max(len(step.qubits) for step in steps) == 2
    axis = cirq.DensePauliString("XYZ" * 10).on(*qubits)
    for pauli in (cirq.Z(qubits[0]), cirq.Y(qubits[1]), cirq.X(qubits[29])):
        assert pauli.after(steps) == (pauli if cirq.commutes(pauli, axis) else 1j * pauli * axis)


def test_a_key_that_is_measured_again_keeps_each_record():
    a, b, c = cirq.LineQubit.range(3)
    first, latest = (cirq.KeyCondition(cirq.MeasurementKey("m"), k) for k in (0, -1))
    theirs = cirq.Circuit(cirq.X(a), cirq.measure(a, key="m"), cirq.X(a), cirq.measure(a, key="m"))
    theirs.append(
        [cirq.X(b).with_classical_controls(first), cirq.X(c).with_classical_controls(latest)]
    )
    theirs.append(cirq.measure(b, c, key="m_0"))
    ours, expected = from_cirq(theirs), cirq.Simulator().run(theirs).records
    (dits,) = records(ours)
    read = {name: [dits[k] for k in members[::-1]] for name, members in ours.registers.items()}
    assert [read["m_0_"], read["m"]] == expected["m"][0].tolist() == [[1], [0]]
    assert [read["m_0"]] == expected["m_0"][0].tolist() == [[1, 0]]


def test_waits_are_delays_and_tags_are_labels():
    a = cirq.LineQubit(0)
    theirs = cirq.Circuit(
        cirq.X(a), cirq.wait(a, micros=40), cirq.X(a), cirq.X(a).with_tags("keep")
    )
    ours = tnvm.optimize(from_cirq(theirs)).circuit
    assert to_cirq(ours) == theirs
    with pytest.raises(tnvm.TnvmError, match="resolve it first"):
        from_cirq(cirq.wait(a, nanos=sympy.Symbol("t")))
