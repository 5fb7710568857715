"""Pauli rotations, exact evolution, and runs of diagonal gates."""

import itertools

import numpy as np
import oracle
import pytest
import sympy
from numpy.testing import assert_allclose
from scipy.linalg import expm

import tnvm
from tnvm import Circuit, gates
from tnvm.expr import cache


@pytest.mark.parametrize("word", ["I", "II", "Y", "ZIZ", "XZ", "ZZZ", "YZ", "XYZ", "ZIYY", "IZXIY"])
def test_a_pauli_rotation(word):
    expected = expm(-0.35j * oracle.pauli_matrix({word: 1}))
    assert_allclose(gates.pauli_rotation(word).matrix(0.7), expected, atol=1e-14)


def test_a_pauli_rotation_on_18_wires_is_not_dense():
    state = oracle.circuit_of(18, (gates.pauli_rotation("XY" * 9), range(18))).state([0.8])
    assert_allclose(state[[0, -1]], [np.cos(0.4), np.sin(0.4)])  # -i times i^9


@pytest.mark.parametrize("radices", [(2,), (3,), (2, 3), (2,) * 5], ids=str)
@pytest.mark.parametrize("is_diagonal", [False, True])
def test_evolution_is_exact_and_compiles_nothing(radices, is_diagonal, rng, monkeypatch, tmp_path):
    dim = int(np.prod(radices))
    matrix = (
        np.diag(rng.normal(size=dim) * (np.arange(dim) > 0))
        if is_diagonal
        else oracle.hermitian(dim, rng)
    )
    tnvm.compile(gates.evolution(np.diag([0.3, 0.7]))).value_and_grad([0.1])  # the one function
    monkeypatch.setattr(cache, "write_function", None)
    gate, expected = gates.evolution(matrix, radices), expm(-0.9j * matrix)
    circuit = oracle.circuit_of(radices, (gate, range(len(radices)), [3 * sympy.Symbol("t")]))
    vm = tnvm.compile(circuit, tnvm.HESSIAN)
    found = *vm.value_and_grad([0.3]), vm.hessian([0.3])
    for order, derivative in enumerate(found):
        slope = np.linalg.matrix_power(-3j * matrix, order)
        assert_allclose(derivative.reshape(dim, dim), slope @ expected, atol=1e-13 * 100**order)
    assert_allclose(gate.dagger().matrix(0.9), expected.conj().T, atol=1e-13)
    tnvm.save(circuit, tmp_path / "c.json")
    assert tnvm.load(tmp_path / "c.json") == circuit


def test_an_evolution_is_fitted_on_its_own_scale_and_in_a_batch(rng):
    matrix = oracle.hermitian(4, rng) * 1e9
    circuit = oracle.circuit_of(2, (gates.evolution(matrix), (0, 1)))
    assert tnvm.instantiate(circuit, expm(-3e-10j * matrix), seed=0).success
    times = rng.normal(size=(40, 1)) / 1e9
    assert_allclose(
        tnvm.compile(circuit).value(times), expm(-1j * times[..., None] * matrix), atol=1e-13
    )


@pytest.mark.parametrize("radices", [(2,) * 11, (2,) * 16, (3, 2, 2, 4, 2, 2, 3, 2)], ids=str)
def test_runs_of_diagonal_gates(radices, rng):
    circuit, qubits = Circuit(radices), [wire for wire, radix in enumerate(radices) if radix == 2]
    for layer in range(2):
        for wire, radix in enumerate(radices):
            circuit.append(gates.unitary([radix]), wire)
        for pair in itertools.combinations(qubits, 2):
            gate = rng.choice([gates.RZZ, gates.CP, gates.CRZ, gates.RXX], p=[0.4, 0.3, 0.27, 0.03])
            circuit.append(gate, pair, [rng.choice([None, f"g{layer}", 0.3])])
    x, direction = (oracle.angles(circuit, rng) for _ in range(2))
    observable = "".join("X" if radix == 2 else "I" for radix in radices)
    f, zero = tnvm.Expectation(circuit, observable), np.eye(int(np.prod(radices)), 1, dtype=complex)
    assert_allclose(circuit.state(x), oracle.applied(circuit, x, zero).ravel(), atol=1e-13)
    slope = (f(x + 1e-6 * direction) - f(x - 1e-6 * direction)) / 2e-6
    assert f.value_and_grad(x)[1] @ direction == pytest.approx(slope, abs=1e-7)


@pytest.mark.parametrize(
    ("make", "argument", "message"),
    [
        (gates.pauli_rotation, "", "needs I, X, Y or Z"),
        (gates.pauli_rotation, "xy", "needs I, X, Y or Z"),
        (gates.pauli_rotation, 3, "takes a string"),
        (gates.evolution, [[0, 1], [0, 0]], "not Hermitian"),
        (gates.evolution, {"ZZ": 1}, "see pauli_rotation"),
        (gates.evolution, [1, 2], "square matrix"),
        (gates.evolution, np.broadcast_to(0, (1 << 20,) * 2), "limit of 1,024"),
    ],
)
def test_refusals(make, argument, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        make(argument)
