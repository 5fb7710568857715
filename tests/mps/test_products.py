"""MPS and MPO, and fits to them, beside dense arrays and Aer's matrix product state."""

import math
import pickle

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from qiskit_aer import AerSimulator
from scipy.optimize import minimize

import tnvm
from bench.chains import trotter
from tnvm import MPO, MPS, Circuit, Objective, Status, gates
from tnvm.interop.qiskit import to_qiskit
from tnvm.mps import overlap


def dense(product):
    """By einsum, from the public tensors."""
    whole = np.ones((1, 1, 1))
    for tensor in product.tensors:
        tensor = tensor.reshape(*tensor.shape[:2], -1, tensor.shape[-1])
        whole = np.einsum("abl,lcdr->acbdr", whole, tensor)
        whole = whole.reshape(len(whole) * tensor.shape[1], -1, tensor.shape[-1])
    return whole[..., 0]


def random_tensors(radices, rng, is_operator=False, bond=3):
    bonds = [1, *rng.integers(1, bond + 1, len(radices) - 1), 1]
    shapes = [(bonds[k], *[r] * (1 + is_operator), bonds[k + 1]) for k, r in enumerate(radices)]
    return [rng.normal(size=(*shape, 2)).view(complex)[..., 0] for shape in shapes]


def with_diagonals(circuit, rng):
    for first in np.flatnonzero(np.add(circuit.radices[1:], circuit.radices[:-1]) == 4).tolist():
        gate = (gates.RZZ, gates.CX, gates.CRY)[rng.integers(3)]
        circuit.insert(
            rng.integers(len(circuit) + 1), gate, (first, first + 1)[:: rng.choice([1, -1])]
        )
    return circuit


@pytest.mark.parametrize("seed", range(12))
def test_a_circuit_becomes_its_state_and_its_unitary(seed):
    rng = np.random.default_rng(seed)
    circuit = oracle.random_circuit(rng, rng.integers(2, 4, 1 + seed % 5).tolist(), 2 * seed)
    circuit = circuit.bind(oracle.angles(circuit, rng))
    unitary = oracle.unitary(circuit, [])
    for kind, expected in (MPS, unitary[:, :1]), (MPO, unitary):
        product = kind.from_circuit(circuit)
        assert product.radices == circuit.radices and product.truncation < 1e-20
        assert_allclose(dense(product), expected, atol=1e-11)
        again = pickle.loads(pickle.dumps(kind(product.tensors)))
        assert_allclose(again.to_array().reshape(expected.shape), expected, atol=1e-11)


@pytest.mark.parametrize("options", [{"max_bond": 2}, {"max_bond": 5}, {"cutoff": 0.02}])
def test_truncation_accounts_for_what_is_lost(options):
    circuit = trotter("disordered xxz", 10, 3, steps=2, neel=True)
    product = MPS.from_circuit(circuit, **options)
    lost = 1 - abs(np.vdot(dense(product), circuit.state())) ** 2
    assert max(product.bonds) <= options.get("max_bond", 16)
    assert np.isclose(np.linalg.norm(dense(product)), 1) and 0.5 < lost / product.truncation < 3
    assert Objective(circuit, product).value() >= product.truncation / 2


@pytest.mark.parametrize("by_columns", [False, True])
@pytest.mark.parametrize("seed", range(16))
def test_values_and_gradients_are_the_dense_ones(seed, by_columns, monkeypatch):
    monkeypatch.setattr(overlap, "_COLUMN", -(10**9) if by_columns else 10**12)
    rng, is_operator = np.random.default_rng(seed), seed % 2 == 1
    count = 1 + seed // 3 if is_operator else min(1 + seed, 12)
    radices = rng.integers(2, 3 + (count < 8), count).tolist()
    circuit = with_diagonals(oracle.random_circuit(rng, radices, 5), rng)
    target = (MPO if is_operator else MPS)(random_tensors(radices, rng, is_operator, bond=6))
    wanted = dense(target) / np.linalg.norm(dense(target))

    def cost(x):
        made = oracle.applied(circuit, x, np.eye(*wanted.shape, dtype=complex))
        return 1 - abs(np.vdot(wanted, made)) / np.linalg.norm(made)

    x, step = oracle.angles(circuit, rng), 1e-5 * rng.normal(size=circuit.num_params)
    value, gradient = Objective(circuit, target).value_and_grad(x)
    assert np.isclose(value, cost(x), rtol=0, atol=1e-12)
    assert np.isclose(2 * gradient @ step, cost(x + step) - cost(x - step), rtol=1e-5, atol=1e-13)
    log = pickle.loads(pickle.dumps(Objective(circuit, target, log=True)))
    logs, slopes = log.value_and_grad([x, x])
    assert_allclose(
        [*logs, *slopes[1]], [*[-math.log1p(-value)] * 2, *gradient / (1 - value)], atol=1e-8
    )


def test_the_logarithm_of_a_dense_cost(rng):
    circuit, target = oracle.line(2, 1), oracle.haar(4, rng)
    f, x = Objective(circuit, target, log=True), oracle.angles(circuit, rng)
    assert np.isclose(f(x), -math.log(1 - oracle.cost(target, oracle.unitary(circuit, x))))
    assert_allclose(f.value_and_grad([x])[1][0], oracle.finite_differences(f, x), atol=1e-7)


def test_a_wide_overlap_is_that_of_aer(rng):
    template = tnvm.templates.layers(40, 2, "brick", entangler=gates.RXX)
    template.append(gates.RZZ, (30, 24))
    source, x = trotter("xyz", 40, 0.2, steps=2), rng.normal(0, 0.1, template.num_params)

    def by_aer(x):
        there_and_back = to_qiskit(template.bind(x) + source.inverse())
        there_and_back.save_matrix_product_state()
        aer = AerSimulator(method="matrix_product_state", max_parallel_threads=1)
        sites, values = aer.run(there_and_back).result().data()["matrix_product_state"]
        row = sites[0][0]
        for site, schmidt in zip(sites[1:], values, strict=True):
            row = row * schmidt @ site[0]
        return 1 - abs(row.item())

    value, gradient = Objective(template, MPS.from_circuit(source)).value_and_grad(x)
    step = 1e-3 * gradient / np.linalg.norm(gradient)
    assert 0.1 < value < 0.99 and np.isclose(value, by_aer(x), atol=1e-6)
    assert np.isclose(2 * gradient @ step, by_aer(x + step) - by_aer(x - step), rtol=1e-2)


def test_nothing_underflows_or_overflows():
    count, circuit = 1000, Circuit(1000)
    for wire in range(count):
        circuit.append(gates.RY, wire, ["a"])
    for scale in 1e-200, 1e200:
        zeros = MPS([scale * np.array([[[1], [0]]])] * count)
        value, (slope,) = Objective(circuit, zeros, log=True).value_and_grad([3.0])
        assert_allclose(
            [value, slope], [-count * math.log(math.cos(1.5)), count * math.tan(1.5) / 2]
        )
    assert tnvm.instantiate(circuit, zeros, x0=[3.0]).success


def test_a_condition_on_a_dit_that_stays_zero():
    circuit = Circuit(2, dits=1)
    circuit.append(gates.X, 0, when={0: 1})
    circuit.append(gates.H, 1, when={0: 0})
    assert_allclose(MPO.from_circuit(circuit).to_array(), np.kron(np.eye(2), gates.H.matrix()))


def test_any_gauge_will_do(rng):
    first, second = random_tensors([2, 2], rng, bond=1)
    gauge = np.array([1e20, 1e-20])
    first, second = np.dstack([first, first[:, ::-1]]), np.vstack([second, second[:, ::-1]])
    skewed = MPS([first * gauge, second / gauge[:, None, None]])
    assert_allclose(skewed.to_array(), MPS([first, second]).to_array())


def ising_steps(count, steps, *angles):
    circuit = Circuit(count)
    for step in range(steps):
        for wire in range(count - 1):
            circuit.append(gates.RZZ, (wire, wire + 1), [angles[0] if angles else f"zz{step}"])
        for wire in range(count):
            circuit.append(gates.RX, wire, [angles[1] if angles else "x"])
    return circuit


@pytest.mark.parametrize("form", [MPS.from_circuit, MPO.from_circuit, lambda circuit: circuit])
def test_a_wide_template_with_shared_parameters_is_fitted(form):
    template, source = ising_steps(30, 2), ising_steps(30, 2, 0.3, 0.7)
    source.global_phase = 0.4
    result = tnvm.instantiate(template, form(source), x0=[0.1, 0.5, 0.1], tol=1e-11)
    assert result.success and result.method == "lbfgs" and result.history[0][-1] == result.cost
    first = 0.1 if form == MPS.from_circuit else 0.3  # on |0...0>, the first layer is only a phase
    expected = [first, 0.7, 0.3, math.remainder(0.4 + 29 * (first - 0.3) / 2, math.tau)]
    assert_allclose([*result.params, result.phase], expected, atol=1e-3)


def test_diagonal_gates_make_a_deep_template_narrow():
    f = Objective(ising_steps(30, 12), MPS.from_circuit(ising_steps(30, 12, 0.02, 0.03)))
    assert f([0.02, 0.03, *[0.02] * 11]) < 1e-9


def test_scipy_takes_the_objective():
    f = Objective(ising_steps(20, 1), MPS.from_circuit(ising_steps(20, 1, 0.3, 0.7)), log=True)
    assert minimize(f.value_and_grad, [0.1, 0.1], jac=True).fun < 1e-9


def test_a_fit_leaves_a_start_that_has_no_slope(rng):
    target = MPS(random_tensors([2] * 4, rng, bond=2))
    template = tnvm.templates.blocks(4, 6)
    assert tnvm.instantiate(template, target, seed=0, tol=1e-10).success
    ones, circuit = MPS([[[[0], [1]]]] * 20), tnvm.templates.layers(20, 0)
    assert Objective(circuit, ones).value_and_grad(np.zeros(60))[0] == 1
    assert tnvm.instantiate(circuit, ones, x0=np.zeros(60), starts=1, seed=0).success


def test_bounds_stops_and_misses():
    template, target = ising_steps(20, 1), MPS.from_circuit(ising_steps(20, 1, 0.3, 0.7))
    bounded = tnvm.instantiate(template, target, x0=[0.1, 0.1], bounds={"x": (0, 0.5)}, seed=0)
    assert bounded.params[1] == 0.5 and "stopped gaining" in bounded.explanation
    assert tnvm.instantiate(template, target, timeout=0).status is Status.TIMED_OUT

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        tnvm.instantiate(template, target, callback=interrupt, seed=0)
    assert np.isclose(
        caught.value.result.cost, Objective(template, target)(caught.value.result.params)
    )
    cut = MPS.from_circuit(ising_steps(20, 2, 0.3, 0.7), max_bond=1)
    miss = tnvm.instantiate(tnvm.templates.layers(20, 0), cut, seed=0)
    assert not miss.success and miss.cost >= cut.truncation / 2 and "max_bond" in miss.explanation
    results = tnvm.instantiate_many([(template, target), (Circuit(3), target)], x0=None, seed=0)
    assert results[0].success and results[1].status is Status.INVALID


SITE, ZEROS = np.ones((1, 2, 1)), MPS([[[[1], [0]]]] * 40)


def measured():
    circuit = Circuit(40)
    circuit.measure(0)
    return circuit


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MPS([np.ones((1, 2, 3)), np.ones((2, 2, 1))]), "right bond of 3.*left bond of 2"),
        (lambda: MPS([np.ones((2, 2, 2))]), "two ends must be 1"),
        (lambda: MPS([SITE, np.ones((2, 1))]), r"tensor 1 has shape \(2, 1\)"),
        (lambda: MPO([np.ones((1, 2, 3, 1))]), "equal sides"),
        (lambda: MPS([SITE, SITE * np.nan]), "tensor 1 must be finite"),
        (lambda: MPS([SITE, 0 * SITE]), "up to wire 1 is zero"),
        (lambda: MPS([]), "at least 1"),
        (lambda: MPS(Circuit(2)), "from_circuit"),
        (lambda: MPS.from_circuit(ising_steps(3, 1)), "bind them"),
        (lambda: MPO.from_circuit(measured()), "without_final_measurements"),
        (lambda: ZEROS.to_array(), "of memory"),
        (lambda: Objective(Circuit(39), ZEROS), "40 wires"),
        (lambda: Objective(measured(), ZEROS), "needs a unitary circuit"),
        (lambda: Objective(tnvm.templates.layers(40, 40), ZEROS), "bond of .* fewer layers"),
        (lambda: Objective(Circuit(40), ZEROS).hessian(), "only value and value_and_grad"),
        (lambda: tnvm.instantiate(Circuit(40), ZEROS, method="lm"), "needs a dense target"),
        (lambda: tnvm.instantiate(ising_steps(40, 1), ZEROS, memory_limit=100), "memory_limit"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        call()


def test_a_bond_that_outgrows_the_limit_is_named(monkeypatch):
    monkeypatch.setattr("tnvm.mps.canonical.MAX_SIDE", 16)
    circuit = trotter("xxz", 30, 6, steps=4, neel=True)
    with pytest.raises(tnvm.ResourceError, match=r"between wires \d+ and \d+ grows to .* max_bond"):
        MPS.from_circuit(circuit)
    assert max(MPS.from_circuit(circuit, max_bond=12).bonds) == 12
