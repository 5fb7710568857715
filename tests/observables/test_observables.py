"""Observables of every kind, several at once, light cones and the metric."""

import functools
import pickle

import numpy as np
import oracle
import pennylane as qml
import pytest
from numpy.testing import assert_allclose
from qiskit.quantum_info import SparseObservable, SparsePauliOp, Statevector
from scipy import sparse

import tnvm
from tnvm import Circuit, Expectation, Observable, gates
from tnvm.interop.qiskit import from_qiskit, to_qiskit


def state_of(circuit, x):
    return oracle.applied(circuit, x, np.eye(int(np.prod(circuit.radices)), 1, dtype=complex))


def mean(terms, circuit, x):
    state, total = state_of(circuit, x), 0
    for weight, operator, wires in terms:
        product = state
        if isinstance(operator, str):
            for letter, wire in zip(operator, wires, strict=True):
                pauli = oracle.pauli_matrix({letter: 1})
                product = oracle.on_wires(pauli, [wire], circuit.radices, product)
        else:
            product = oracle.on_wires(operator, wires, circuit.radices, state)
        total += weight * np.vdot(state, product).real
    return total


def random_terms(radices, rng, count=6):
    qubits = [wire for wire, radix in enumerate(radices) if radix == 2]
    for _ in range(count):
        wires = rng.permutation(len(radices))[: rng.integers(1, 4)].tolist()
        matrix = oracle.hermitian(int(np.prod([radices[wire] for wire in wires])), rng)
        yield rng.normal(), sparse.coo_array(matrix) if rng.random() < 0.5 else matrix, wires
        wires = rng.permutation(qubits)[: rng.integers(len(qubits) + 1)].astype(int).tolist()
        yield rng.normal(), "".join(rng.choice([*"IXYZ"], len(wires))), wires


def brick(width, layers):
    circuit = Circuit(width)
    for layer in range(layers):
        for wire in range(layer % 2, width - 1, 2):
            circuit.append(gates.RY, wire)
            circuit.append(gates.RX, wire + 1)
            circuit.append(gates.CX, (wire, wire + 1))
    return circuit


def along(function, x, rng):
    """A random direction, and the slope along it."""
    direction = rng.normal(size=len(x))
    return direction, (function(x + 1e-6 * direction) - function(x - 1e-6 * direction)) / 2e-6


@pytest.mark.parametrize(
    "radices", [(2,), (2, 2), (3, 2, 4), (2,) * 7, (2, 5, 3, 2, 4, 3, 2), (2,) * 15], ids=str
)
def test_several_observables_on_any_radices(radices, device, rng):
    circuit = oracle.random_circuit(rng, radices, 5 * len(radices))
    terms, x = [[*random_terms(radices, rng, 2)] for _ in range(3)], oracle.angles(circuit, rng)
    f = pickle.loads(pickle.dumps(Expectation(circuit, [*map(Observable, terms)], device)))

    def expected(at):
        return np.array([mean(term, circuit, at) for term in terms])

    (values, jacobian), (direction, slopes) = f.value_and_grad(x), along(expected, x, rng)
    assert_allclose([f.value(x), values], [expected(x)] * 2, atol=1e-11)
    assert_allclose(jacobian @ direction, slopes, atol=1e-6)
    for weights in rng.normal(size=3), np.array([0, 2.0, 0]), np.zeros(3):
        assert_allclose(f.vjp(x, weights), weights @ jacobian, atol=1e-11)


@pytest.mark.parametrize("count", [0, 1, 3, 37])
@pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
def test_a_batch_is_its_points(count, dtype, rng):
    circuit = tnvm.templates.layers(4, 2)
    f = Expectation(circuit, ["ZIII", {"XYZI": 0.5, "IIII": 2}], dtype=dtype, threads=2)
    points, weights = rng.normal(size=(count, f.num_params)), rng.normal(size=(count, 2))
    values, jacobians = f.value_and_grad(points)
    assert (values.shape, jacobians.shape) == ((count, 2), (count, 2, f.num_params))
    close = functools.partial(assert_allclose, rtol=0, atol=100 * np.finfo(dtype).eps)
    close(f.value(points), values)
    close(f.vjp(points, weights), np.einsum("bm,bmp->bp", weights, jacobians))
    close(f.vjp(points, [1, 1]), jacobians.sum(axis=1))
    for x, value, jacobian in zip(points, values, jacobians, strict=True):
        close(np.append(*f.value_and_grad(x)), np.append(value, jacobian))


@pytest.mark.parametrize("width", [3, 9, 14])
def test_a_long_pauli_sum_against_qiskit(width, rng):
    """Many of its strings flip the same bits, as a molecule's do."""
    flips = rng.integers(2, size=(12, width)) * (rng.random((12, width)) < 0.5)
    rows = 2 * flips[rng.integers(12, size=300)] + (rng.random((300, width)) < 0.3)
    operator = SparsePauliOp(
        ["".join(np.array([*"IZXY"])[row]) for row in rows], rng.normal(size=300)
    )
    circuit = tnvm.templates.layers(width, 2)
    f, x = Expectation(circuit, from_qiskit(operator)), oracle.angles(circuit, rng)

    def expected(at):
        return Statevector(to_qiskit(circuit, at)).expectation_value(operator).real

    (value, gradient), (direction, slope) = f.value_and_grad(x), along(expected, x, rng)
    assert_allclose([f.value(x), value], expected(x), atol=1e-11)
    assert gradient @ direction == pytest.approx(slope, abs=1e-6)


def test_a_sparse_observable_on_16_qubits_stays_sparse(rng):
    half = sparse.random_array((1 << 16,) * 2, density=1e-5, random_state=rng, dtype=complex)
    matrix, circuit = half + half.conj().T, tnvm.templates.layers(16, 1)
    state = circuit.state(x := oracle.angles(circuit, rng))
    expected = np.vdot(state, matrix @ state).real
    assert Expectation(circuit, matrix).value_and_grad(x)[0] == pytest.approx(expected, abs=1e-13)
    (simulator := tnvm.Simulator(16)).reset(state)
    assert simulator.expectation(matrix) == pytest.approx(expected, abs=1e-13)


def test_qiskits_sparse_observable(rng):
    terms = [
        ("XZ", (0, 5), 0.5),
        ("+1r", (4, 1, 2), 2),
        ("l-0YZ", (0, 1, 2, 3, 5), -1),
        ("", (), 3),
    ]
    source, circuit = SparseObservable.from_sparse_list(terms, 6), tnvm.templates.layers(6, 2)
    state = Statevector(to_qiskit(circuit, x := oracle.angles(circuit, rng)))
    expected = state.expectation_value(SparsePauliOp.from_sparse_observable(source)).real
    assert Expectation(circuit, from_qiskit(source))(x) == pytest.approx(expected, abs=1e-12)


def test_a_nested_list_of_numbers_is_one_matrix():
    circuit, z = Circuit(1), [[1, 0], [0, -1]]
    assert Expectation(circuit, z).value() == 1.0
    for one in sparse.dok_array(np.array(z)), [(1, 0), (0, -1)]:
        assert Expectation(circuit, one).value() == 1.0
    for several in [z], np.array([z]), [np.array(z)], [sparse.csr_array(z)], ("Z",):
        assert Expectation(circuit, several).value().tolist() == [1.0]


def test_light_cones_agree_with_the_whole_state(device, rng):
    terms = [(rng.normal(), p, (k, k + 1)) for k in range(13) for p in ("ZZ", "XY")] + [(2, "", ())]
    circuit = brick(14, 2)
    f, x = Expectation(circuit, Observable(terms), device), oracle.angles(circuit, rng)
    assert max(len(cone.radices) for cone in f._cones) == 6
    (value, gradient) = f.value_and_grad(x)
    direction, slope = along(lambda at: mean(terms, circuit, at), x, rng)
    assert (value, gradient @ direction) == pytest.approx(
        (mean(terms, circuit, x), slope), abs=1e-7
    )
    direction, slopes = along(lambda at: f.value_and_grad(at)[1], x, rng)
    assert_allclose(f.hessian(x) @ direction, slopes, atol=1e-7)


def test_two_of_100_qubits(rng):
    """The ends of the chain are beyond each other's reach, so a short chain has the same means."""
    long, short = brick(100, 2), brick(8, 2)
    tiled = [
        np.tile(layer, (count, 1))
        for layer, count in zip(rng.normal(size=(2, 1, 2)), (50, 49), strict=True)
    ]
    x, few = np.concatenate(tiled).ravel(), np.concatenate([tiled[0][:4], tiled[1][:3]]).ravel()
    value, gradient = Expectation(long, Observable([(1, "ZZ", (0, 99))])).value_and_grad(x)
    expected = oracle.finite_differences(lambda at: mean([(1, "ZZ", (0, 7))], short, at), few)
    assert value == pytest.approx(mean([(1, "ZZ", (0, 7))], short, few))
    assert_allclose(gradient[abs(gradient) > 1e-8], expected[abs(expected) > 1e-8], atol=1e-8)


def test_diagonal_gates_do_not_widen_each_others_cones():
    """QAOA on a ring, whose mean on an edge is known in closed form."""
    circuit, edges = (
        tnvm.templates.layers(80, 0, local=gates.H),
        [(k, (k + 1) % 80) for k in range(80)],
    )
    for edge in edges:
        circuit.append(gates.RZZ, edge, ["gamma"])
    for wire in range(80):
        circuit.append(gates.RX, wire, ["beta"])
    f = Expectation(circuit, Observable([(1, "ZZ", edge) for edge in edges]))
    assert f([0.3, 0.5]) == pytest.approx(40 * np.sin(0.6) * np.sin(1.0))


@pytest.mark.parametrize("seed", range(20))
def test_the_cones_of_random_shallow_circuits(seed):
    rng, circuit = np.random.default_rng(seed), Circuit(12)
    for _ in range(30):
        gate = rng.choice([gates.U3, gates.U3, gates.RZ, gates.CP, gates.RZZ, gates.CX])
        circuit.append(gate, ((rng.integers(12) + np.arange(2)) % 12)[: len(gate.radices)])
    terms, x = [*random_terms(circuit.radices, rng, 2)][::2], oracle.angles(circuit, rng)
    f = Expectation(circuit, Observable(terms))
    assert max(len(cone.radices) for cone in f._cones) < 12
    assert f(x) == pytest.approx(mean(terms, circuit, x))


def test_a_cone_follows_conditions_and_noise():
    circuit = Circuit(60, dits=1)
    circuit.append(gates.RY, 0)
    circuit.measure(0, 0, discard=True)
    circuit.append(gates.X, 59, when={0: 1})
    circuit.append(tnvm.channels.bit_flip, 59, [0.1])
    value, gradient = Expectation(circuit, Observable([(1, "Z", 59)])).value_and_grad([0.7])
    assert (value, *gradient) == pytest.approx((0.8 * np.cos(0.7), -0.8 * np.sin(0.7)))


def test_the_metric_against_pennylane(rng):
    circuit = brick(4, 3)
    x = oracle.angles(circuit, rng)

    @qml.qnode(qml.device("default.qubit", wires=5))
    def peer(angles):
        rest = iter(angles)
        for gate, wires, *_ in circuit:
            qml.CNOT(wires) if wires[1:] else getattr(qml, gate.name)(next(rest), wires)
        return qml.expval(qml.Z(0))

    expected = qml.adjoint_metric_tensor(peer)(qml.numpy.array(x))
    assert_allclose(Expectation(circuit, "ZIII").metric([x, x]), [expected] * 2, atol=1e-12)


ENDED = Circuit([2, 3, 2])
ENDED.discard(2)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"ZZ": 1.0}, r"a list of \(coefficient, operator, wires\)"),
        ([(1, "Z")], r"term 0: it must be \(coefficient"),
        ([(1, "Z", 0), (1j, "Z", 0)], "term 1: .* must be real"),
        ([(np.nan, "Z", 0)], "must be finite"),
        ([(1e31, "Z", 0)], "above the limit"),
        ([(1, "ZZ", 0)], "for each of 1 wires"),
        ([(1, "ZZ", (0, 0))], "repeat a wire"),
        ([(1, [[0, 1], [0, 0]], 0)], "not Hermitian"),
        ([(1, sparse.eye_array(32, k=1), range(5))], "not Hermitian"),
        ([(1, sparse.eye_array(32) * np.inf, range(5))], "must be finite"),
        ([(1, "Z", 1)], "of radix 3; use a matrix"),
        ([(1, np.eye(2), 1)], r"shape \(3, 3\), not \(2, 2\)"),
        ([(1, "Z", 2)], "which the circuit ends"),
        ([(1, "Z", 3)], "out of range"),
    ],
)
def test_bad_terms(terms, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        Expectation(ENDED, Observable(terms))


def test_other_refusals():
    with pytest.raises(tnvm.TnvmError, match=r"goes into tnvm\.Observable"):
        Expectation(ENDED, [(1, "Z", 0)])
    with pytest.raises(tnvm.TnvmError, match="that of a pure state"):
        Expectation(ENDED, "ZI").metric()
    with pytest.raises(tnvm.TnvmError, match=r"the value's shape \(2,\)"):
        Expectation(ENDED, ["ZI", "XI"]).vjp([], [1.0])
    local = Observable([(1, "Z", 30)])
    with pytest.raises(tnvm.ResourceError, match="Slices of"):
        Expectation(brick(60, 60), local)
    with pytest.raises(tnvm.ResourceError):
        Expectation(brick(60, 1), local).metric(np.zeros(60))
