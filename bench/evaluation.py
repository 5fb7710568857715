"""The unitary and its gradient, beside BQSKit's Rust core and a jitted JAX version."""

import numpy as np

import tnvm
from bench.timing import in_turn, with_geometric_mean
from bench.workloads import EVALUATION, Workload


def jax_functions(workload: Workload):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    dim = 2**workload.wires
    cx = np.eye(4)[[0, 1, 3, 2]]

    def unitary(x):
        theta, phi, lam = x.reshape(-1, 3).T
        cos, sin, left, right = (
            jnp.cos(theta / 2),
            jnp.sin(theta / 2),
            jnp.exp(1j * phi),
            jnp.exp(1j * lam),
        )
        locals_ = iter(
            jnp.stack([cos, -right * sin, left * sin, left * right * cos], 1).reshape(-1, 2, 2)
        )
        value = jnp.eye(dim, dtype=complex)
        for wires in workload.layout():
            gate = next(locals_) if len(wires) == 1 else cx
            value = (gate @ value.reshape(2 ** wires[0], len(gate), -1)).reshape(dim, dim)
        return value

    return jax.jit(unitary), jax.jit(lambda x: (unitary(x), jax.jacfwd(unitary)(x)))


def race(workload: Workload, rounds: int, with_jax: bool) -> dict:
    import bqskitrs

    circuit, theirs = workload.circuit(), workload.bqskit()
    vm, rust = tnvm.compile(circuit), bqskitrs.Circuit(theirs)
    x = np.random.default_rng(1).uniform(-np.pi, np.pi, circuit.num_params)
    order = workload.bqskit_order()
    listed = x[order].tolist()  # the form that it takes most quickly
    value, gradient = vm.value_and_grad(x)
    for ours, peer in zip((value, gradient[order]), rust.get_unitary_and_grad(listed), strict=True):
        np.testing.assert_allclose(ours, peer, atol=1e-12)
    actions = [
        lambda: vm.value(x),
        lambda: rust.get_unitary(listed),
        lambda: vm.value_and_grad(x),
        lambda: rust.get_unitary_and_grad(listed),
    ]
    if with_jax:
        jitted, jitted_gradient = jax_functions(workload)
        np.testing.assert_allclose(gradient, np.moveaxis(jitted_gradient(x)[1], 2, 0), atol=1e-12)
        actions += [
            lambda: jitted(x).block_until_ready(),
            lambda: jitted_gradient(x)[1].block_until_ready(),
        ]
    ours, rust_time, ours_gradient, rust_gradient, *jax_times = in_turn(*actions, rounds=rounds)
    return {
        "workload": workload.name,
        "unitary us": 1e6 * ours,
        "x bqskitrs": rust_time / ours,
        "x JAX": jax_times[0] / ours if with_jax else "",
        "with gradient us": 1e6 * ours_gradient,
        "gradient x bqskitrs": rust_gradient / ours_gradient,
        "gradient x JAX": jax_times[1] / ours_gradient if with_jax else "",
        "gradient GFLOP/s": vm.program.flops / ours_gradient / 1e9,
    }


def run(quick: bool = False) -> list[dict]:
    rows = [race(workload, 7 if quick else 25, with_jax=not quick) for workload in EVALUATION]
    return with_geometric_mean(rows, *(column for column in rows[0] if "x " in column))
