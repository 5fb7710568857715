"""Networks whose operands are parameters, against `numpy.einsum`."""

import itertools
import pickle

import numpy as np
import opt_einsum
import oracle
import pytest
import sympy
from numpy.testing import assert_allclose

import tnvm
from tnvm import Network, Variable

EXTENTS = dict(zip("abcdi", (3, 2, 4, 5, 1), strict=True))


@pytest.mark.parametrize(
    "subscripts",
    [
        "ab->ab",
        "aa->",
        "ab,ab->",
        "ab,bc,ca->",
        "abi,bcd->adci",
        "ab,ab,b->b",
        "aab,cd->bad",
        ",c->c",
    ],
)
@pytest.mark.parametrize("dtype", [float, complex])
def test_values_and_derivatives(subscripts, dtype, rng):
    terms = subscripts.partition("-")[0].split(",")
    variables = {term: Variable([EXTENTS[k] for k in term], dtype) for term in terms}
    network = pickle.loads(pickle.dumps(Network(subscripts, *map(variables.get, terms))))

    def expected(x):
        parts = np.split(x, np.cumsum([variable.num_params for variable in variables.values()]))
        arrays = {
            t: p.view(dtype).reshape(v.shape)
            for (t, v), p in zip(variables.items(), parts, strict=False)
        }
        return np.einsum(subscripts, *map(arrays.get, terms))

    vm, x = tnvm.compile(network, tnvm.HESSIAN), rng.normal(size=network.num_params)
    value, partials = vm.value_and_grad(x)
    cotangent = rng.normal(size=value.shape) + 1j * rng.normal(size=value.shape)
    assert_allclose([vm.value(x), value], [expected(x)] * 2, atol=1e-13)
    assert_allclose(partials, oracle.finite_differences(expected, x), atol=1e-8)
    assert_allclose(
        vm.vjp(x, cotangent),
        (partials.reshape(len(x), -1) @ np.ravel(cotangent).conj()).real,
        atol=1e-13,
    )
    second = oracle.finite_differences(lambda at: vm.value_and_grad(at)[1], x)
    assert_allclose(vm.hessian(x), second, atol=1e-8)


def test_symbols_come_first_and_then_variables_as_they_are_used():
    first, second, t = Variable(2, complex), Variable((1, 2)), sympy.Symbol("t")
    network = Network("a,a,ba,a,a->", first, [t, 1], second, first, [1, 10])
    assert network.parameters == (
        "t",
        "w0[0].real",
        "w0[0].imag",
        "w0[1].real",
        "w0[1].imag",
        "w1[0, 0]",
        "w1[0, 1]",
    )
    assert tnvm.compile(network, dtype=np.complex64).value([2, 0, 1, 3, 0, 5, 7]) == -10 + 630


@pytest.mark.parametrize("constant", [2.0, 1j])
def test_real_operands_under_a_complex_cotangent(constant, rng):
    (left, right), cotangent = rng.normal(size=(2, 20, 20)), oracle.haar(20, rng)
    vm = tnvm.compile(Network("ab,bc,->ac", Variable((20, 20)), Variable((20, 20)), constant))
    x, weights = np.append(left, right), (cotangent.conj() * constant).real
    assert_allclose(vm.value(x), constant * left @ right, atol=1e-13)
    assert_allclose(
        vm.vjp(x, cotangent), np.append(weights @ right.T, left.T @ weights), atol=1e-13
    )


def test_a_lattice_gets_a_better_order_than_the_greedy_one():
    operands = []
    for side, i, j in itertools.product(range(2), range(4), range(4)):
        edges = [(side, 2 * i + a, 2 * j + b) for a, b in ((-1, 0), (0, -1), (0, 1), (1, 0))]
        inner = [str(edge) for edge in edges if 0 <= min(edge) and max(edge) <= 6]
        operands += [Variable((2, *[3] * len(inner))), [f"{i} {j}", *inner]]
    chosen, greedy = (
        tnvm.compile(Network(*operands), 0, optimize=how) for how in ("auto", "greedy")
    )
    x = np.random.default_rng(0).random(chosen.num_params)
    assert chosen.program.flops < greedy.program.flops / 3
    assert_allclose(chosen.value(x), greedy.value(x))


def test_half_a_million_parameters(rng):
    left, right = rng.normal(size=(2, 512, 512))
    x = np.append(left, right)
    vm = tnvm.compile(Network("ab,bc->ac", Variable((512, 512)), Variable((512, 512))))
    assert_allclose(vm.vjp(x, np.eye(512)), np.append(right.T, left.T), atol=1e-12)
    with pytest.raises(tnvm.ResourceError):
        vm.value_and_grad(x)
    trace = tnvm.compile(Network("ab,ba->", Variable((512, 512)), Variable((512, 512))))
    assert_allclose(trace.value_and_grad(x)[1], np.append(right.T, left.T), atol=1e-12)


def test_any_number_of_indices_and_the_interleaved_form(rng):
    matrices = [oracle.haar(2, rng) for _ in range(300)]
    terms = ",".join(opt_einsum.get_symbol(k) + opt_einsum.get_symbol(k + 1) for k in range(300))
    interleaved = [item for k, matrix in enumerate(matrices) for item in (matrix, [k, k + 1])]
    product = np.linalg.multi_dot(matrices)
    assert_allclose(
        tnvm.compile(Network(terms + "->a" + terms[-1], *matrices)).value(), product, atol=1e-12
    )
    assert_allclose(tnvm.compile(Network(*interleaved)).value(), product, atol=1e-12)
    assert_allclose(tnvm.compile(Network(*interleaved, [300, 0])).value(), product.T, atol=1e-12)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Variable((2, 0)), "at least 1"),
        (lambda: Variable(2.5), "must be an integer"),
        (lambda: Variable(2, int), "float or complex"),
        (lambda: Variable((10**9, 10**9)), "of memory"),
        (lambda: Network(np.eye(2), [0, 1], [2]), "may name only those"),
        (lambda: Network(np.eye(2), 7), "a list of indices"),
        (lambda: Network("ab->", Variable(2)), "names 2 axes"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        make()
