import itertools
import pickle

import numpy as np
import oracle
import pytest
import sympy
from numpy.testing import assert_allclose
from scipy.linalg import expm, fractional_matrix_power

import tnvm
from tnvm import Gate, gates
from tnvm.circuit.gates.library import TABLE

t, u = sympy.symbols("t u")


@pytest.fixture(params=[Gate.matrix, oracle.matrix], ids=["vm", "oracle"])
def matrix(request):
    return request.param


def gradient(gate, x):
    circuit = tnvm.Circuit(gate.radices)
    circuit.append(gate, range(len(gate.radices)))
    return tnvm.compile(circuit).value_and_grad(x)[1]


def assert_gradient(gate, *points):
    for x in points:
        point = np.full(gate.num_params, x, float)
        slopes = oracle.finite_differences(lambda y: oracle.matrix(gate, y), point)
        assert_allclose(gradient(gate, point), slopes, atol=1e-8)


@pytest.mark.parametrize("row", TABLE, ids=lambda row: row.name)
def test_the_table(row, rng):
    import cirq
    from qiskit.circuit import library
    from qiskit.quantum_info import Operator

    gate = getattr(gates, row.name)
    x = rng.uniform(-4, 4, gate.num_params)
    in_cirq = {
        "FSIM": cirq.FSimGate,
        "SQRT_ISWAP": lambda: cirq.SQRT_ISWAP,
        "SYC": lambda: cirq.FSimGate(np.pi / 2, np.pi / 6),
        "PHASED_XZ": lambda x, z, a: cirq.PhasedXZGate(
            x_exponent=x, z_exponent=z, axis_phase_exponent=a
        ),
    }
    if row.name in in_cirq:
        expected = cirq.unitary(in_cirq[row.name](*x))
    elif row.name in ("GPI", "GPI2", "MS"):  # by the generators that IonQ gives
        axes = [np.cos(a) * cirq.unitary(cirq.X) + np.sin(a) * cirq.unitary(cirq.Y) for a in x]
        generator = x[2] / 2 * np.kron(*axes[:2]) if row.name == "MS" else np.pi / 4 * axes[0]
        expected = axes[0] if row.name == "GPI" else expm(-1j * generator)
    elif row.name.endswith("EXCITATION"):
        import pennylane

        expected = getattr(pennylane, row.name.title().replace("_", "")).compute_matrix(*x)
    elif row.name == "U0":
        expected = np.eye(2)
    else:
        known = {name.lower(): getattr(library, name) for name in dir(library)}
        theirs = known[
            {"C3SQRTX": "c3sx", "P": "phase", "CP": "cphase"}.get(row.name, row.name)
            .replace("_PLUS_", "PLUS")
            .replace("_MINUS_", "MINUS")
            .lower()
            + "gate"
        ]
        expected = Operator(theirs(*x)).reverse_qargs().data
    assert gate.name == row.name
    for matrix in (Gate.matrix, oracle.matrix):
        assert_allclose(matrix(gate, x), expected, atol=1e-14)
        assert_allclose(matrix(gate.dagger(), x), expected.conj().T, atol=1e-14)
    assert gate.dagger().dagger() == gate == pickle.loads(pickle.dumps(gate))
    assert_gradient(gate, 0, np.pi, x)


@pytest.mark.parametrize("d", [2, 3, 4, 9])
def test_qudit_families(d, matrix, rng):
    w, eye = np.exp(2j * np.pi / d), np.eye(d)
    assert_allclose(matrix(gates.shift(d)) @ eye[0], eye[1])
    assert_allclose(matrix(gates.clock(d)), np.diag(w ** np.arange(d)), atol=1e-15)
    assert_allclose(matrix(gates.fourier(d)), np.fft.ifft(eye, norm="ortho"), atol=1e-15)
    for a, b in itertools.product(range(d), repeat=2):
        assert_allclose(matrix(gates.swap(d)) @ np.kron(eye[a], eye[b]), np.kron(eye[b], eye[a]))
        assert matrix(gates.csum(d))[a * d + (a + b) % d, a * d + b] == 1
    x = rng.normal(size=d - 1)
    assert_allclose(matrix(gates.phase(d), x), np.diag(np.exp(1j * np.append(0, x))))
    rotation = matrix(gates.givens(d, d - 1, 0), [0.3, 0.4])
    assert_allclose(rotation[np.ix_([d - 1, 0], [d - 1, 0])], matrix(gates.R, [0.3, 0.4]))
    assert gates.unitary([d]).num_params == d * d - 1


@pytest.mark.parametrize("d", [2, 3, 4, 9])
def test_gradients_of_qudit_families(d):
    for gate in (gates.phase(d), gates.givens(d, 0, 1), gates.unitary([d])):
        assert_gradient(gate, 0, np.pi, 0.7)


def test_a_general_gate_on_four_qubits_has_full_rank(rng):
    gate = gates.unitary([2] * 4)
    partials = gradient(gate, rng.uniform(0.3, 1.2, 255)).reshape(255, -1)
    assert np.linalg.matrix_rank(partials.view(float)) == 255


def test_equality_is_structural():
    c, s = sympy.cos(0.5 * u), sympy.sin(u / 2)
    assert Gate.from_sympy([[c, -s], [s, c]], [u], name="mine") == gates.RY
    assert Gate.from_sympy(sympy.diag(1, 1, sympy.Matrix([[c, -s], [s, c]])), [u]) == gates.CRY
    assert len({gates.X, gates.shift(2), Gate.from_matrix([[0, 1], [1, 0]])}) == 1
    assert gates.phase(3) == Gate.from_qgl("P<3>(a, b) { [[1,0,0], [0,e^(i*a),0], [0,0,e^(i*b)]] }")
    twice = gates.X.controlled([3], [[0, 2]])
    assert twice == Gate.from_matrix(twice.matrix(), [3, 2])
    assert gates.shift(2) != gates.shift(3)
    assert Gate.from_matrix(np.eye(4)) != Gate.from_matrix(np.eye(4), [4])
    assert (gates.S @ gates.S, gates.S.dagger(), gates.phase(2)) == (gates.Z, gates.SDG, gates.P)
    assert Gate.from_matrix(np.eye(6)).radices == (6,)
    with pytest.raises(AttributeError):
        gates.X.name = "other"


def test_algebra(matrix):
    ry, u3 = matrix(gates.RY, [0.1]), matrix(gates.U3, [0.2, 0.3, 0.4])
    x = (0.1, 0.2, 0.3, 0.4)
    assert_allclose(matrix(gates.RY @ gates.U3, x), ry @ u3)
    assert_allclose(matrix((gates.RY @ gates.U3).dagger(), x), (ry @ u3).conj().T)
    both = gates.RY.kron(gates.shift(3)).kron(gates.U3)
    assert_allclose(matrix(both, x), np.kron(np.kron(ry, matrix(gates.shift(3))), u3))
    controlled = both.controlled([3, 2], [[0, 2], 0])
    active = np.diag([1, 0, 0, 0, 1, 0])
    expected = np.kron(active, matrix(both, x)) + np.kron(np.eye(6) - active, np.eye(12))
    assert_allclose(matrix(controlled, x), expected)
    assert_gradient(controlled, 0.6)
    # The VM multiplies this one out as it is made.
    assert_allclose(matrix(gates.X.controlled([3], [[0, 2]])), np.eye(6)[[1, 0, 2, 3, 5, 4]])


@pytest.mark.parametrize("seed", range(12))
def test_binding_some_parameters(seed, matrix):
    rng = np.random.default_rng(seed)
    gate = [gates.FSIM, gates.CU, gates.unitary([3]).controlled([3], [[0, 2]])][seed % 3]
    x = np.where(rng.random(gate.num_params) < 0.3, 0, rng.normal(size=gate.num_params))
    is_free = rng.random(gate.num_params) < 0.5 * (seed > 2)
    bound = gate.bind(*np.where(is_free, None, x))
    assert (bound.num_params, bound.radices) == (is_free.sum(), gate.radices)
    assert_allclose(matrix(bound, x[is_free]), oracle.matrix(gate, x), atol=1e-14)
    assert_gradient(bound, 0.4)


def test_a_bound_gate_is_like_one_that_was_typed(tmp_path):
    assert gates.U3.bind(0, 0, None) == gates.P
    assert gates.U3.bind(None, 0, 0) == gates.RY
    assert gates.RZ.bind(0) == gates.I
    assert gates.RX.bind(None) is gates.RX
    circuit = oracle.circuit_of(2, (gates.FSIM.bind(None, 0.3), (0, 1)), (gates.RX.power(2), 1))
    tnvm.save(circuit, tmp_path / "c.json")
    assert tnvm.load(tmp_path / "c.json") == circuit


@pytest.mark.parametrize("k", [0, 1, -1, 2, -3, 100, 0.5, -0.25, 1.7])
def test_powers_of_constant_gates(k, matrix, rng):
    for gate in Gate.from_matrix(oracle.haar(6, rng), [2, 3]), gates.shift(3), gates.CS:
        expected = fractional_matrix_power(gate.matrix(), k)
        assert_allclose(matrix(gate.power(k)), expected, atol=1e-12)
        assert gate.power(k).radices == gate.radices


def test_powers_take_minus_one_at_plus_pi(rng):
    assert_allclose(gates.ISWAP.power(0.5).matrix(), gates.SQRT_ISWAP.matrix(), atol=1e-15)
    assert gates.X.power(2) == gates.I
    for _ in range(20):
        basis = oracle.haar(4, rng)
        gate = Gate.from_matrix(basis * [1, -1, -1, -1] @ basis.conj().T)
        assert_allclose(gate.power(0.5).matrix(), basis * [1, 1j, 1j, 1j] @ basis.conj().T)
    assert gates.Z.controlled([2] * 15).power(0.5)._factors[0].tensor.array == pytest.approx(1j)


@pytest.mark.parametrize("k", [0, 3, -2, 2.0])
def test_whole_powers_of_other_gates(k, matrix):
    x = [0.1, 0.2, 0.3]
    expected = np.linalg.matrix_power(oracle.matrix(gates.U3, x), int(k))
    assert_allclose(matrix(gates.U3.power(k), x), expected, atol=1e-15)
    assert_gradient(gates.U3.power(k), 0.6)
    wide = gates.C4X.kron(gates.T).kron(gates.SX)
    assert_allclose(
        matrix(wide.power(k)), np.linalg.matrix_power(wide.matrix(), int(k)), atol=1e-14
    )


def test_a_controlled_global_phase_is_relative():
    phase = Gate.from_sympy(sympy.exp(sympy.I * t) * sympy.eye(2), [t])
    assert_allclose(phase.controlled().matrix(0.5), np.diag(np.exp([0, 0, 0.5j, 0.5j])))


def test_any_name_will_do():
    names = ["p", "out", "lambda", "θ0", "N", "__import__", "x1", "x0"]
    symbols = [sympy.Symbol(name) for name in names]
    gate = Gate.from_sympy(sympy.diag(*(sympy.exp(sympy.I * s) for s in symbols)), symbols)
    assert_allclose(gate.matrix(*range(8)), np.diag(np.exp(1j * np.arange(8))))


def test_every_function_and_its_derivatives():
    z = t + sympy.I * u
    functions = (
        "exp log sqrt sin cos tan sec csc cot sinh cosh tanh asin acos atan asinh acosh atanh"
    )
    entries = [getattr(sympy, name)(z) for name in functions.split()]
    entries += [
        sympy.sin(sympy.cos(t)) * sympy.exp(u),
        t**u,
        z**-3,
        sympy.sqrt(u),
        2**t,
        sympy.E * t,
    ]
    entries += [
        sympy.Abs(u) ** 3,
        sympy.Abs(z),
        sympy.atan2(t, u),
        sympy.conjugate(z) * sympy.zeta(3),
    ]
    vm, x = tnvm.compile(tnvm.Network("a->a", entries)), np.array([0.4, -0.7])
    expected = [complex(entry.subs({t: x[0], u: x[1]})) for entry in entries]
    value, partials = vm.value_and_grad(x)
    assert_allclose(value, expected, atol=1e-14)
    assert_allclose(partials, oracle.finite_differences(vm.value, x), atol=1e-7)


def test_sine_and_cosine_at_every_scale(rng):
    circuit = tnvm.Circuit(1)
    circuit.append(gates.P, 0)
    scales = 10.0 ** rng.uniform(-20, 20, 5000)
    x = np.concatenate(
        [scales * rng.normal(size=5000), np.arange(-2000, 2000) * np.pi / 4, [1e300]]
    )
    assert_allclose(circuit.unitary(x[:, None])[:, 1, 1], np.exp(1j * x), rtol=0, atol=4e-16)


def test_a_rounded_matrix_becomes_exactly_unitary():
    matrix = Gate.from_matrix(gates.H.matrix().round(6)).matrix()
    assert_allclose(matrix, gates.H.matrix(), atol=1e-15)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Gate.from_matrix(np.ones((2, 2))), "not unitary"),
        (lambda: Gate.from_matrix(np.ones((2, 3))), "square"),
        (lambda: Gate.from_matrix([[1, 0], [0]]), "regular"),
        (lambda: Gate.from_matrix(np.eye(4), [2, 3]), "dimension 6"),
        (lambda: Gate.from_matrix([[np.nan, 0], [0, 1]]), "NaN"),
        (lambda: Gate.from_sympy([[t, 0], [0, 1]], [t]), "not unitary"),
        (lambda: Gate.from_sympy([[t, u], [u, t]], [t]), "not in params"),
        (lambda: Gate.from_sympy([[1, 0], [0, 1]], [t, t]), "repeats"),
        (lambda: Gate.from_sympy([["1", "0"], ["0", "1"]], []), "SymPy expressions"),
        (lambda: Gate.from_sympy([[sympy.gamma(t), 0], [0, 1]], [t]), "gamma is not supported"),
        (
            lambda: Gate.from_qgl(
                "A(t){[[sqrt(1-t^2/99),~t/sqrt(99)],[t/sqrt(99),sqrt(1-t^2/99)]]}"
            ),
            "not unitary",
        ),
        (lambda: Gate(), "from_matrix"),
        (lambda: gates.RX.matrix(), "1 free parameters"),
        (lambda: gates.RX.matrix(1j), "real"),
        (lambda: gates.X @ gates.CX, "radices"),
        (lambda: gates.FSIM.bind(1), "2 parameters"),
        (lambda: gates.RX.bind("a"), "real number"),
        (lambda: gates.RX.bind(np.nan), "finite"),
        (lambda: gates.RX.power(0.5), "integer"),
        (lambda: gates.X.power(1j), "real number"),
        (lambda: gates.X.power(10**18 + 1), "limit"),
        (lambda: gates.C4X.kron(gates.C4X).kron(gates.C4X).power(0.5), "limit"),
        (lambda: tnvm.Channel.from_matrix([np.eye(2), 0.03 * np.eye(2)]), "trace-preserving"),
        (lambda: gates.X.controlled([3], [3]), "out of range"),
        (lambda: gates.shift(1), "at least 2"),
        (lambda: gates.givens(3, 1, 1), "different"),
        (lambda: gates.unitary([2] * 20), "at most"),
        (lambda: tnvm.Channel.from_matrix([np.eye(2), np.eye(2)]), "trace-preserving"),
        (lambda: tnvm.Channel.from_matrix(np.eye(2)), "Gate"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        make()
