"""The VM against the reference interpreter, NumPy and finite differences."""

import numpy as np
import oracle
import pytest
import sympy
from numpy.testing import assert_allclose

import tnvm
from tnvm import gates
from tnvm.bytecode import ops
from tnvm.bytecode.reference import interpret


def check_derivatives(source, x, expected, rng, **options):
    vm = tnvm.compile(source, tnvm.HESSIAN, **options)
    size = max(1, np.abs(expected).max())
    value, gradient = vm.value_and_grad(x)
    assert_allclose(vm.value(x), expected, atol=1e-12 * size)
    assert_allclose(value, expected, atol=1e-12 * size)
    assert_allclose(gradient, oracle.finite_differences(vm.value, x), atol=1e-7 * size)
    hessian = vm.hessian(x)
    slopes = oracle.finite_differences(lambda y: vm.value_and_grad(y)[1], x)
    assert_allclose(hessian, slopes, atol=1e-6 * size)
    reference = interpret(vm.program, x)
    for port, result in {"value": value, "gradient": gradient, "hessian": hessian}.items():
        assert_allclose(result, reference[port], atol=1e-11 * size)
    cotangent = rng.normal(size=vm.shape) + 1j * rng.normal(size=vm.shape)
    pulled = [np.vdot(cotangent, partial).real for partial in gradient]
    assert_allclose(vm.vjp(x, cotangent), pulled, atol=1e-10 * size)
    single = tnvm.compile(source, dtype=np.complex64, **options)
    assert_allclose(single.value_and_grad(x)[1], gradient, atol=1e-4 * size)
    assert_allclose(single.vjp(x, cotangent), pulled, atol=1e-3 * size)
    return vm


@pytest.mark.parametrize("seed", range(40))
def test_random_mixed_radix_circuits(seed):
    rng = np.random.default_rng(seed)
    circuit = oracle.random_circuit(rng)
    x = oracle.angles(circuit, rng)
    check_derivatives(circuit, x, oracle.unitary(circuit, x), rng)


@pytest.mark.parametrize("seed", range(25))
def test_random_dynamic_circuits(seed):
    rng = np.random.default_rng(seed)
    circuit = oracle.random_dynamic_circuit(rng)
    x = oracle.angles(circuit, rng)
    expected = np.array([operator for operator, _ in oracle.branches(circuit, x)])
    check_derivatives(circuit, x, expected, rng, optimize=["auto", "direct", "greedy"][seed % 3])


@pytest.mark.parametrize(
    ("qubits", "blocks", "by_frames"), [(2, 12, True), (5, 8, True), (6, 2, False)]
)
def test_both_plans_for_a_gradient(qubits, blocks, by_frames, rng):
    circuit = oracle.line(qubits, blocks)
    circuit.append(gates.RZ, 0, ["a"])
    circuit.insert(0, gates.RY, 1, ["a"])
    vm, x = tnvm.compile(circuit), oracle.angles(circuit, rng)
    gradient = vm.value_and_grad(x)[1]
    assert ("Partial" in str(vm.program)) == by_frames
    assert_allclose(gradient, oracle.finite_differences(vm.value, x), atol=1e-8)
    assert_allclose(gradient, interpret(vm.program, x)["gradient"], atol=1e-13)


def random_network(rng):
    extents = dict(zip("abcde", rng.choice([1, 2, 2, 3, 5, 9], size=5), strict=True))
    terms = [
        "".join(rng.choice(list(extents), size=rng.integers(4))) for _ in range(rng.integers(1, 5))
    ]
    used = sorted(set("".join(terms)))
    output = "".join(rng.permutation(used)[: rng.integers(len(used) + 1)])
    # Each symbolic operand is an array of numbers times one of a few shared scalars.
    s, t = sympy.symbols("s t")
    scalars = [sympy.exp(sympy.I * s), s * t, sympy.cos(t)]
    shapes = [[extents[letter] for letter in term] for term in terms]
    arrays = [rng.normal(size=shape) + 1j * rng.normal(size=shape) for shape in shapes]
    if used:
        letter = str(rng.choice(used))
        terms.append(letter)
        arrays.append(np.array([scalars[k % 3] for k in range(extents[letter])]))
    terms.insert(0, "")
    arrays.insert(0, np.array(s + t))
    return f"{','.join(terms)}->{output}", arrays, (s, t)


@pytest.mark.parametrize("seed", range(80))
def test_random_networks(seed):
    rng = np.random.default_rng(seed)
    subscripts, arrays, symbols = random_network(rng)
    x = rng.normal(size=2)
    numbers = [
        np.array(sympy.lambdify(symbols, a.tolist())(*x)) if a.dtype == object else a
        for a in map(np.asarray, arrays)
    ]
    strategy = ["auto", "direct", "greedy", "optimal"][seed % 4]
    network = tnvm.Network(subscripts, *arrays)
    check_derivatives(network, x, np.einsum(subscripts, *numbers), rng, optimize=strategy)


@pytest.mark.parametrize(
    ("subscripts", "opcode", "is_batched"),
    [
        ("ab,bc->ac", ops.Matmul, False),
        ("kab,kbc->kac", ops.Matmul, True),
        ("ab,cd->acbd", ops.Kron, False),
        ("kab,kcd->kacbd", ops.Kron, True),
        ("ab,ab->ab", ops.Hadamard, False),
        ("ab,kab->kab", ops.Hadamard, True),
        ("aba,c->bc", ops.Trace, False),
        ("abab,cc->", ops.Trace, False),
        ("abc,b->cba", ops.FRPR, False),
        ("aab,ba->ab", ops.Matmul, True),
    ],
)
def test_each_opcode_is_reached(subscripts, opcode, is_batched, rng):
    t = sympy.Symbol("t")
    shapes = [(2,) * len(term) for term in subscripts.partition("->")[0].split(",")]
    weights = [np.arange(1, 2 ** len(shape) + 1).reshape(shape) for shape in shapes]
    symbolic = [np.vectorize(lambda k: t * int(k) + sympy.I, otypes=[object])(w) for w in weights]
    network = tnvm.Network(subscripts, *symbolic)
    expected = np.einsum(subscripts, *(0.3 * weight + 1j for weight in weights))
    check_derivatives(network, np.array([0.3]), expected, rng)
    code = tnvm.compile(network, tnvm.FUNCTION).program.sections["value"]
    assert any(type(i.op) is opcode and bool(i.loops) == is_batched for i in code)


@pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
def test_large_products_through_blas(dtype, rng):
    t = sympy.Symbol("t")
    a, b = (rng.normal(size=s) + 1j * rng.normal(size=s) for s in ((130, 140), (140, 150)))
    network = tnvm.Network(",ab,,bc->ac", np.array(t), a, np.array(t), b)
    value, gradient = tnvm.compile(network, dtype=dtype, optimize="direct").value_and_grad([0.5])
    assert_allclose(value, a @ b / 4, atol=1e-3 if dtype == np.complex64 else 1e-11)
    assert_allclose(gradient[0], a @ b, atol=1e-3 if dtype == np.complex64 else 1e-11)


def test_network_notation(rng):
    a, b = rng.normal(size=(4, 1, 3)), rng.normal(size=(5, 3))
    for subscripts in ("...a,...a", "abc,bc", "a b c, d c -> d a"):
        value = tnvm.compile(tnvm.Network(subscripts, a, b)).value()
        assert_allclose(value, np.einsum(subscripts, a, b))
    t2, t10 = sympy.symbols("t2 t10")
    assert tnvm.Network("a,a", [t10, 1], [t2, 1]).parameters == ("t2", "t10")
    vm = tnvm.compile(tnvm.Network("a->", [t10, 2 * t2], params=[t10, "unused", t2]))
    assert_allclose(vm.value_and_grad([1, 2, 3])[1], [1, 0, 2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("ab,bc", np.eye(2), np.eye(3)), "size 3 in operand 1"),
        (("abc", np.eye(2)), "names 3 axes"),
        (("ab->z", np.eye(2)), "subscripts"),
        (("ab->aa", np.eye(2)), "once"),
        (("a,b", [1]), "subscripts"),
        (("a", [np.nan]), "NaN"),
        (("a", []), "empty"),
        (("a", ["__import__('os')"]), "numbers"),
        ((3, 1), "text"),
    ],
)
def test_bad_networks(arguments, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        tnvm.Network(*arguments)


def test_batches_match_single_calls(rng):
    circuit = oracle.line(3, 2)
    vm = tnvm.compile(circuit, tnvm.HESSIAN, threads=2)
    batch = rng.normal(size=(600, circuit.num_params))
    values, gradients = vm.value_and_grad(batch)
    pulled = vm.vjp(batch, values[0])
    for row in (0, 299, 300, 599):
        assert np.array_equal(gradients[row], vm.value_and_grad(batch[row])[1])
        assert np.array_equal(pulled[row], vm.vjp(batch[row], values[0]))
    assert_allclose(vm.value(batch), values, atol=1e-14)
    assert np.array_equal(vm.hessian(batch[:2])[1], vm.hessian(batch[1]))
    assert vm.value(batch[:0]).shape == (0, 8, 8)


def test_results_belong_to_the_caller(rng):
    circuit = oracle.line(2, 1)
    vm, x = tnvm.compile(circuit), oracle.angles(circuit, rng)
    first = vm.value(x)
    kept, out = first.copy(), np.empty((4, 4), complex)
    assert vm.value(2 * x, out=out) is out
    circuit.append(gates.X, 0)
    assert np.array_equal(first, kept)
    assert np.array_equal(vm.value(x), kept)


def test_a_vm_serves_only_its_level_and_below():
    vm = tnvm.compile(oracle.line(2, 1), tnvm.FUNCTION)
    with pytest.raises(ValueError, match=r"level=tnvm\.GRADIENT"):
        vm.value_and_grad(np.zeros(12))


def test_in_a_plan_constants_run_once_and_equal_ones_are_shared():
    circuit = tnvm.Circuit(6)
    for _ in range(3):
        circuit.append(gates.RX, 0, [0.1])
        circuit.append(gates.H, 0)
        circuit.append(gates.RXX, (0, 1))
    sections = tnvm.compile(circuit, tnvm.FUNCTION).program.sections
    assert sum(type(i.op) is ops.Write for i in sections["constant"]) == 1
    assert all(i.op.parameters for i in sections["value"] if type(i.op) is ops.Write)
    assert not tnvm.compile(circuit.bind([1, 2, 3]), tnvm.FUNCTION).program.sections["value"]


def test_the_arena_is_reused():
    shallow, deep = (tnvm.compile(oracle.line(5, n), tnvm.FUNCTION).program for n in (10, 300))
    assert deep.memory == shallow.memory


@pytest.mark.parametrize(
    "job",
    [
        lambda: tnvm.compile(tnvm.Circuit(40)),
        lambda: tnvm.Circuit(5000).unitary(),
        lambda: tnvm.Circuit(60).state(),
        lambda: tnvm.compile(oracle.line(12, 200), tnvm.HESSIAN),
        lambda: tnvm.compile(oracle.line(6, 5), memory_limit=100_000),
        lambda: tnvm.compile(tnvm.Network("a,b,c,d->abcd", *[np.ones(10_000)] * 4)),
        lambda: tnvm.compile(oracle.line(9, 1), tnvm.FUNCTION).value(np.zeros((10**6, 33))),
    ],
)
def test_jobs_too_big_are_refused(job):
    with pytest.raises(tnvm.ResourceError, match="needs") as refusal:
        job()
    assert refusal.value.needed > refusal.value.limit
