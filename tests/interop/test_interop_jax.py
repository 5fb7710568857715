import jax
import jax.numpy as jnp
import numpy as np
import processes
import pytest
from adapter_checks import close, haar

import tnvm
from tnvm import gates
from tnvm.interop.jax import to_jax

X = np.random.default_rng(0).normal(size=(2, 3, 2))
WEIGHTS, TARGET = haar(4, 1), haar(4, 2)


@pytest.fixture(autouse=True)
def double_precision():
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", before)


def circuit():
    c = tnvm.Circuit(2)
    c.append(gates.RY, 0)
    c.append(gates.CX, (0, 1))
    c.append(gates.RX, 1)
    return c


def unitary_in_jax(x):
    (c, d), (s, t) = jnp.cos(x / 2), jnp.sin(x / 2)
    first = jnp.kron(jnp.array([[c, -s], [s, c]]), jnp.eye(2))
    last = jnp.kron(jnp.eye(2), jnp.array([[d, -1j * t], [-1j * t, d]]))
    return last @ np.eye(4)[[0, 1, 3, 2]] @ first


def loss_of(unitary):
    return lambda x: jnp.abs(jnp.sum(WEIGHTS * unitary(x)) + 1j) ** 2


def energy_in_jax(x):
    state = unitary_in_jax(x)[:, 0]
    return jnp.vdot(
        state,
        np.kron([[0, 1], [1, 0]], [[0, -1j], [1j, 0]]) @ state + np.array([1, -1, 1, -1]) * state,
    ).real


def pair(kind):
    if kind == "objective":
        ours = to_jax(tnvm.Objective(circuit(), TARGET))
        return ours, lambda x: 1 - jnp.abs(jnp.vdot(TARGET, unitary_in_jax(x))) / 4
    if kind == "expectation":
        return to_jax(tnvm.Expectation(circuit(), {"XY": 1, "IZ": 1})), energy_in_jax
    return loss_of(to_jax(tnvm.compile(circuit(), kind))), loss_of(unitary_in_jax)


@pytest.mark.parametrize("kind", ["objective", "expectation", tnvm.FUNCTION, tnvm.GRADIENT])
def test_jit_grad_and_vmap_match_jaxs_own(kind):
    ours, theirs = pair(kind)
    values, gradients = jax.jit(jax.vmap(jax.vmap(jax.value_and_grad(theirs))))(X)
    close(ours(X[0, 0]), values[0, 0])
    close(jax.jit(jax.vmap(jax.vmap(jax.grad(ours))))(X), gradients)
    close(jax.grad(lambda x: jax.vmap(ours)(x).sum())(X[0]), gradients[0])


@pytest.mark.parametrize("kind", ["objective", "expectation", tnvm.HESSIAN])
def test_second_derivatives(kind):
    ours, theirs = pair(kind)
    close(jax.jit(jax.hessian(ours))(X[0, 0]), jax.jit(jax.hessian(theirs))(X[0, 0]))


def test_batches_integers_and_single_precision():
    function = to_jax(tnvm.compile(circuit()))
    close(function(X)[1, 2], circuit().unitary(X[1, 2]))
    close(function([1, 2]), circuit().unitary([1, 2]))
    jax.config.update("jax_enable_x64", False)
    gradient = jax.grad(loss_of(function))(X[0, 0])
    assert gradient.dtype == np.float32
    close(gradient, jax.grad(loss_of(unitary_in_jax))(X[0, 0]), 1e-5)


def test_refusals():
    function = to_jax(tnvm.compile(circuit()))
    for call, message in [
        (lambda: to_jax(circuit()), "tnvm.compile makes a VM"),
        (lambda: jax.jit(function)(jnp.zeros(3)), "2 parameters"),
        (lambda: function([1j, 0]), "must be real"),
        (lambda: jax.hessian(loss_of(function))(X[0, 0]), "tnvm.HESSIAN"),
    ]:
        with pytest.raises(tnvm.TnvmError, match=message):
            call()


def test_several_observables_and_nan_in_one_row(rng):
    source = tnvm.Expectation(tnvm.templates.layers(2, 1), ["ZI", "XY"])
    points = rng.normal(size=(3, source.num_params))
    expected = source.value_and_grad(points)
    points[1, 0] = expected[0][1] = expected[1][1] = np.nan
    for function, wanted in zip((f := to_jax(source), jax.jacrev(f)), expected, strict=True):
        np.testing.assert_allclose(jax.jit(jax.vmap(function))(points), wanted, atol=1e-5)


def energy():
    return tnvm.Expectation(tnvm.templates.layers(2, 1, local=tnvm.gates.RY), {"ZZ": 1, "XI": 0.5})


def test_second_derivatives_through_a_loop(rng):
    source, points = energy(), rng.normal(size=(3, 4))
    f = to_jax(source)
    for total in [
        lambda x: jax.lax.map(f, x).sum(),
        lambda x: jax.lax.scan(lambda carry, row: (carry + f(row), None), 0.0, x)[0],
    ]:
        close(np.einsum("bpbq->bpq", jax.hessian(total)(points)), source.hessian(points), 1e-5)


def test_derivatives_that_a_source_lacks_name_the_remedy():
    f, several = to_jax(energy()), to_jax(tnvm.Expectation(energy()._circuit, ["ZZ", "XI"]))
    for derivative, message in [
        (jax.jacfwd(jax.hessian(f)), "no third"),
        (jax.jacfwd(several), "use jax.grad or jacrev"),
        (jax.jacrev(jax.jacrev(several)), "use jax.grad or jacrev"),
    ]:
        with pytest.raises(tnvm.TnvmError, match=message):
            derivative(np.zeros(4))


def test_double_precision_for_one_block_reaches_the_callbacks_thread():
    program = """
        import jax, numpy as np, tnvm
        from tnvm.interop.jax import to_jax
        circuit = tnvm.Circuit(1)
        circuit.append(tnvm.gates.RY, 0)
        f = to_jax(tnvm.Expectation(circuit, "Z"))
        with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True):
            large = np.full((300, 300), 1 / 300)  # so that JAX does not run it on this thread
            value = jax.jit(lambda x, m: f(x * (m @ m)[0].sum()))(np.array([0.3]), large)
            print(abs(float(value) - np.cos(0.3)))
    """
    assert float(processes.run(program)[0]) < 1e-14
