import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares, minimize

import tnvm
from tnvm import gates
from tnvm.bytecode.ops import Apply


def check_calculus(f, x, expected):
    value, gradient = f.value_and_grad(x)
    assert f.value(x) == pytest.approx(expected, abs=1e-12)
    assert value == pytest.approx(expected, abs=1e-12)
    assert_allclose(gradient, oracle.finite_differences(f.value, x), atol=1e-6)
    slopes = oracle.finite_differences(lambda y: f.value_and_grad(y)[1], x)
    assert_allclose(f.hessian(x), slopes, atol=1e-5)
    values, gradients = f.value_and_grad([x, 2 * x])
    assert_allclose(values, f.value([x, 2 * x]), atol=1e-13)
    assert_allclose(gradients[0], gradient)
    if isinstance(f, tnvm.Objective):
        assert np.sum(f.residuals(x) ** 2) == pytest.approx(expected, abs=1e-12)
        assert_allclose(f.jacobian(x), oracle.finite_differences(f.residuals, x).T, atol=1e-6)


@pytest.mark.parametrize("kind", ["unitary", "state", "map"])
@pytest.mark.parametrize("seed", range(12))
def test_objective(kind, seed):
    rng = np.random.default_rng(seed)
    circuit = oracle.random_dynamic_circuit(rng) if seed % 3 == 0 else oracle.random_circuit(rng)
    x = oracle.angles(circuit, rng)
    branches = [operator for operator, _ in oracle.branches(circuit, x)]
    dim = len(branches[0])
    inputs = {"unitary": np.eye(dim), "state": np.eye(dim, 1), "map": oracle.haar(dim, rng)[:, :2]}[
        kind
    ]
    outputs = oracle.haar(dim, rng)[:, : inputs.shape[1]]
    target = {"unitary": outputs, "state": outputs[:, 0], "map": tnvm.StateMap(inputs, outputs)}[
        kind
    ]
    overlap = np.linalg.norm([np.vdot(outputs, branch @ inputs) for branch in branches])
    check_calculus(tnvm.Objective(circuit, target), x, 1 - overlap / inputs.shape[1])


@pytest.mark.parametrize("seed", range(9))
def test_expectation_of_a_matrix(seed):
    rng = np.random.default_rng(seed)
    circuit = oracle.random_dynamic_circuit(rng) if seed % 3 == 0 else oracle.random_circuit(rng)
    x = oracle.angles(circuit, rng)
    states = [operator[:, 0] for operator, _ in oracle.branches(circuit, x)]
    matrix = oracle.haar(len(states[0]), rng)
    matrix += matrix.conj().T
    check_calculus(
        tnvm.Expectation(circuit, matrix), x, sum(np.vdot(s, matrix @ s).real for s in states)
    )


@pytest.mark.parametrize("qubits", [3, 8, 16])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.complex128, 1e-7), (np.complex64, 1e-3)])
def test_expectation_of_pauli_terms(device, qubits, dtype, tolerance, rng):
    circuit = oracle.random_circuit(rng, [2] * qubits, 50)
    terms = {"".join(rng.choice(list("IIIIXYZ"), qubits)): rng.normal() for _ in range(6)}
    terms |= {"I" * k + "Z" + "I" * (qubits - 1 - k): 0.3 for k in range(qubits)}

    def energy(x):
        state, total = oracle.applied(circuit, x, np.eye(2**qubits, 1, dtype=complex)), 0
        for string, weight in terms.items():
            moved = state
            for wire, letter in enumerate(string):
                if letter != "I":
                    moved = oracle.on_wires(
                        getattr(gates, letter).matrix(), [wire], [2] * qubits, moved
                    )
            total += weight * np.vdot(state, moved).real
        return total

    x, direction = oracle.angles(circuit, rng), rng.normal(size=circuit.num_params)
    f = tnvm.Expectation(circuit, terms, device, dtype, threads=2)
    value, gradient = f.value_and_grad(x)
    (slope,) = oracle.finite_differences(lambda t: energy(x + t * direction), np.zeros(1), 1e-6)
    assert [value, f.value(x)] == pytest.approx([energy(x)] * 2, abs=tolerance)
    assert gradient @ direction == pytest.approx(slope, abs=tolerance)


def test_expectation_on_the_wires_that_remain():
    circuit = tnvm.Circuit(2)
    circuit.append(gates.RY, 0)
    circuit.append(gates.CX, (0, 1))
    circuit.discard(0)
    check_calculus(tnvm.Expectation(circuit, {"Z": 1, "X": 5}), np.array([0.8]), np.cos(0.8))


def test_scipy_takes_the_methods_as_they_are(rng):
    circuit = oracle.line(2, 3)
    f, x0 = tnvm.Objective(circuit, oracle.haar(4, rng)), oracle.angles(circuit, rng)
    assert minimize(f.value_and_grad, x0, jac=True).fun < 1e-7
    assert minimize(f.value_and_grad, x0, jac=True, hess=f.hessian, method="trust-exact").fun < 1e-6
    assert least_squares(f.residuals, x0, f.jacobian).cost < 1e-10
    terms = {"ZZ": -1, "XI": -0.7, "IX": -0.7}
    lowest = minimize(tnvm.Expectation(circuit, terms).value_and_grad, x0, jac=True).fun
    assert lowest == pytest.approx(np.linalg.eigvalsh(oracle.pauli_matrix(terms))[0])


def test_the_cost_has_no_floor(rng):
    circuit = oracle.line(2, 1)
    x = oracle.angles(circuit, rng)
    x_near = x + 1e-10 * np.eye(len(x))[0]
    assert tnvm.Objective(circuit, circuit.unitary(x)).value(x_near) == pytest.approx(
        1e-20 / 8, rel=1e-3, abs=0
    )


def test_an_orthogonal_start_is_not_nan():
    circuit = tnvm.Circuit(1)
    circuit.append(gates.RY, 0)
    f = tnvm.Objective(circuit, [0, 1])
    assert f.value([0.0]) == pytest.approx(1)
    assert np.isfinite(
        [*f.value_and_grad([0.0])[1], *f.jacobian([0.0]).ravel(), *f.hessian([0.0])[0]]
    ).all()
    assert tnvm.instantiate(circuit, [0, 1], x0=[0.0], starts=1).success


def test_the_target_is_copied():
    target = np.eye(4, dtype=complex)
    f = tnvm.Objective(tnvm.Circuit(2), target)
    target[:] = np.nan
    assert f.value() == 0
    assert not f.residuals().any()


def test_reverse_mode_keeps_no_tape_of_the_running_tensor():
    from tnvm.compiler.fitting import gradient_program

    shallow, deep = (gradient_program(oracle.line(7, n)._graph(), None) for n in (10, 1000))
    assert [sum(size >= 4**7 for size in program.sizes) for program in (shallow, deep)] == [3, 3]
    applies = sum(type(i.op) is Apply for i in deep.sections["value"])
    assert deep.memory - shallow.memory < 256 * applies
