"""Circuits as networks, paths, and contractions in slices, beside dense arrays and Stim."""

import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import cotengra
import numpy as np
import opt_einsum
import oracle
import pytest
import stim
from numpy.testing import assert_allclose

import tnvm
from tnvm import Circuit, Expectation, Network, Observable, Variable, gates
from tnvm.observables import contracted


def qaoa(rows, columns, layers):
    circuit = Circuit(rows * columns)
    for wire in range(rows * columns):
        circuit.append(gates.H, wire)
    for layer in range(layers):
        for edge in tnvm.templates.grid(rows, columns):
            circuit.append(gates.RZZ, edge, [f"gamma{layer}"])
        for wire in range(rows * columns):
            circuit.append(gates.RX, wire, [f"beta{layer}"])
    return circuit


@pytest.mark.parametrize("seed", range(16))
def test_a_network_is_its_circuit_with_some_legs_closed(seed):
    rng = np.random.default_rng(seed)
    circuit = oracle.random_circuit(rng, rng.integers(2, 4, 1 + seed % 4).tolist(), seed)
    share = (0.5, 0)[seed % 3 == 0]
    ins, outs = (
        [None if rng.random() < share else int(rng.integers(r)) for r in circuit.radices]
        for _ in "io"
    )
    index = tuple(slice(None) if digit is None else digit for digit in outs + ins)

    def expected(x):
        return oracle.unitary(circuit, x).reshape(2 * circuit.radices)[index]

    vm, x = tnvm.compile(circuit.network(ins, outs)), oracle.angles(circuit, rng)
    value, gradient = vm.value_and_grad(x)
    assert_allclose(value, expected(x), atol=1e-12)
    slopes = np.reshape(oracle.finite_differences(expected, x), gradient.shape)
    assert_allclose(gradient, slopes, atol=1e-7)
    assert_allclose(
        vm.vjp(x, value), (slopes * value.conj()).real.sum(tuple(range(1, slopes.ndim))), atol=1e-7
    )


def test_a_wide_amplitude_is_that_of_stim(rng):
    circuit, simulator = Circuit(100), stim.TableauSimulator()
    for layer in range(8):
        for wire in range(100):
            name = "HS"[rng.integers(2)] if layer else "H"
            circuit.append(getattr(gates, name), wire)
            getattr(simulator, name.lower())(wire)
        for wire in range(layer % 2, 99, 2):
            circuit.append(gates.CX, (wire, wire + 1))
            simulator.cx(wire, wire + 1)
    bits, halvings = [], 0
    for wire in range(100):
        halvings += simulator.peek_z(wire) == 0
        bits.append(int(simulator.peek_z(wire) < 0))
        simulator.postselect_z(wire, desired_value=bits[-1])
    value = tnvm.compile(circuit.network("0" * 100, bits)).value()
    assert np.isclose(abs(value) ** 2 * 2.0**halvings, 1)


def clique(rng, is_open=False):
    """Nine tensors, of which every two share an index. The first may have an open one too."""
    edges, operands = [*itertools.combinations(range(9), 2)], []
    for site in range(9):
        legs = [k for k, edge in enumerate(edges) if site in edge] + [99] * (is_open and site == 0)
        operands += [rng.normal(size=(2,) * len(legs)) / 2, legs]
    return [*operands, [99] * is_open]


@pytest.mark.parametrize("is_open", [False, True])
def test_slices_give_the_value_and_its_derivatives(is_open, rng):
    operands = clique(rng, is_open)
    arrays, operands[2] = operands.copy(), Variable(operands[2].shape)
    network, x, limit = Network(*operands), arrays[2].ravel(), 2_000_000
    whole, sliced = tnvm.compile(network), tnvm.compile(network, memory_limit=limit)
    assert sliced.program.memory <= limit < whole.program.memory and sliced.num_params == len(x)
    value = opt_einsum.contract(*arrays)
    assert_allclose(pickle.loads(pickle.dumps(sliced)).value([x, 2 * x]), [value, 2 * value])
    assert_allclose(sliced.value_and_grad(x)[1], whole.value_and_grad(x)[1])
    assert_allclose(sliced.vjp(x, value), whole.vjp(x, value))


def test_slices_of_a_circuit_with_any_workers(rng):
    from distributed import Client

    circuit, x = qaoa(4, 4, 3), rng.uniform(0, 1, 6)
    network, limit = circuit.network([0] * 16, [1] * 16), 600_000
    whole, alone = (tnvm.compile(network, memory_limit=n, threads=1) for n in (None, limit))
    value, gradient = alone.value(x), alone.vjp(x, 1)
    assert np.isclose(value, circuit.state(x)[-1], atol=1e-14)
    assert alone.program.memory < whole.program.memory
    assert_allclose(gradient, whole.value_and_grad(x)[1].real, atol=1e-14)
    options = {
        "n_workers": 2,
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with ThreadPoolExecutor(2) as threads, Client(**options) as client:
        for executor in threads, client:
            shared = tnvm.compile(network, memory_limit=limit, executor=executor)
            assert shared.value(x) == value and (shared.vjp(x, 1) == gradient).all()


def test_slices_give_a_hessian(rng):
    network, x = qaoa(3, 3, 3).network([0] * 9, {4: 1}), rng.uniform(0, 1, 6)
    whole = tnvm.compile(network, tnvm.HESSIAN)
    sliced = tnvm.compile(network, tnvm.HESSIAN, memory_limit=whole.program.memory)
    assert_allclose(sliced.hessian(x), whole.hessian(x), atol=1e-12)


def test_paths_and_optimisers(rng):
    operands = clique(rng)
    network, value = Network(*operands), opt_einsum.contract(*operands)
    path = np.einsum_path(
        *[[k % 50 for k in o] if type(o) is list else o for o in operands], optimize=("greedy", 1e9)
    )[0]
    hyper = cotengra.HyperOptimizer(["greedy"], max_repeats=2, parallel=False, optlib="random")
    for optimize in (
        path,
        path[1:],
        [range(9)],
        opt_einsum.RandomGreedy(max_repeats=2),
        hyper,
        cotengra.GreedyOptimizer(),
    ):
        assert np.isclose(tnvm.compile(network, optimize=optimize).value(), value)
    for path, message in ([(0, 1)], "leaves 8"), ([(0, 9)], "at most 8"), ([(1, 1)], "distinct"):
        with pytest.raises(tnvm.TnvmError, match=message):
            tnvm.compile(network, optimize=path)
    a, b = Variable((2, 30)), Variable((30, 2))
    chain = Network("ab,bc,cd->ad", a, b, a)
    cheap, dear = (tnvm.compile(chain, 0, optimize=[pair, (0, 1)]) for pair in ((0, 1), (1, 2)))
    assert 10 * cheap.program.flops < dear.program.flops


@pytest.mark.parametrize("seed", range(8))
def test_a_contracted_mean_is_the_state_vectors(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    circuit = qaoa(2, 3, 2) if seed < 2 else oracle.random_circuit(rng, [2, 2, 2, 3, 2, 2], 10)
    observables = [
        Observable([(0.5, "XYZ", (0, 2, 5)), (2, "Z", 1), (-1, "I", 0)]),
        Observable([(1, oracle.hermitian(2 * circuit.radices[3], rng), (4, 3))]),
    ]
    x, expected = oracle.angles(circuit, rng), Expectation(circuit, observables)
    monkeypatch.setattr(contracted, "_WIDE", 0)
    monkeypatch.setattr(contracted, "available_memory", lambda: 0)
    mean = Expectation(circuit, observables, optimize="greedy" if seed % 2 else "auto")
    assert {type(evaluator) for evaluator in mean._evaluators} == {contracted.Contracted}
    for ours, theirs in zip(mean.value_and_grad(x), expected.value_and_grad(x), strict=True):
        assert_allclose(ours, theirs, atol=1e-12)


def test_a_cone_too_wide_for_a_state(rng):
    """The first layer is Clifford, and so are the others: Stim has the mean."""
    circuit, x = qaoa(5, 8, 3), np.array([1, 1, 1, 0, 1, 1]) * np.pi / 2
    simulator = stim.TableauSimulator()
    for gate, wires, params, *_ in circuit.bind(x):
        if not params or params[0]:
            simulator.do(
                stim.CircuitInstruction(
                    {"H": "H", "RZZ": "SQRT_ZZ", "RX": "SQRT_X"}[gate.name], wires
                )
            )
    evolved = simulator.current_inverse_tableau().inverse().z_output(19)
    wires = evolved.pauli_indices()
    letters = "".join("IXYZ"[evolved[wire]] for wire in wires)
    mean = Expectation(circuit, Observable([(1, letters, wires)]))
    assert len(wires) > 1 and np.isclose(mean(x), evolved.sign)
    edge, x = Observable([(1, "ZZ", (19, 20))]), rng.uniform(0, 1, 6)
    value, gradient = Expectation(circuit, edge, memory_limit=1 << 23).value_and_grad(x)
    whole, step = Expectation(circuit, edge), 1e-5 * gradient
    assert np.isclose(value, whole(x), atol=1e-13)
    assert np.isclose(whole(x + step) - whole(x - step), 2 * gradient @ step)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Circuit(3).network("00"), "each of 3 wires"),
        (lambda: Circuit(2).network(outputs=[0, 2]), "wire 1 in outputs must be at most 1"),
        (lambda: tnvm.compile(Circuit(100).network()), "the result needs"),
        (lambda: tnvm.compile(Circuit(2), optimize=[(0, 1)]), r"network\(\)"),
        (lambda: tnvm.compile(qaoa(2, 2, 1).network("0000", "0000"), memory_limit=500), "memory"),
        (
            lambda: Expectation(qaoa(3, 4, 1), "Z" * 12, memory_limit=300_000).hessian([0, 0]),
            "limit",
        ),
        (
            lambda: Expectation(
                qaoa(5, 5, 1),
                ["Z" * 25, "X" + "I" * 9 + "X" * 15],
                optimize=opt_einsum.RandomGreedy(max_repeats=1),
                memory_limit=10**8,
            ),
            "Reusable",
        ),
        (lambda: Expectation(qaoa(9, 9, 9), Observable([(1, "Z", 40)])), "multiplications"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        call()
