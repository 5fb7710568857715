"""Networks of Variables, beside opt_einsum for the value and jitted JAX for the gradient.

Goals: 3x `contract_expression` up to bond 8, and never under 0.8x; and JAX's speed as a mean.
"""

import itertools

import jax
import numpy as np
import opt_einsum

import tnvm
from bench.peers import agree
from bench.timing import in_turn, with_geometric_mean

jax.config.update("jax_enable_x64", True)
BONDS = 2, 4, 8, 16, 32, 64


def run(quick: bool = False) -> list[dict]:
    cases = [(make, bond) for make in (ring, mps_overlap) for bond in BONDS[:: 1 + quick]]
    cases += [(peps_norm, bond) for bond in (2, 3, 4)]
    rows = [_row(*case, dtype) for dtype in (complex, float) for case in cases]
    return with_geometric_mean(rows, "x opt_einsum", "x JAX")


def ring() -> list[tuple]:
    """For each operand: its tensor's name, and its indices. Those named "site" have extent 2."""
    return [(k, [("bond", k), ("bond", (k + 1) % 8)]) for k in range(8)]


def mps_overlap() -> list[tuple]:
    def tensor(side, k):
        left, right = [(side, k)] * (k > 0), [(side, k + 1)] * (k < 29)
        return (side, k), [*left, ("site", k), *right]

    return [tensor(side, k) for k in range(30) for side in ("bra", "ket")]


def peps_norm() -> list[tuple]:
    def tensor(side, i, j):
        edges = [(2 * i + a, 2 * j + b) for a, b in ((-1, 0), (0, -1), (0, 1), (1, 0))]
        return (i, j), [("site", i, j), *[(side, *e) for e in edges if 0 <= min(e) and max(e) <= 6]]

    return [
        tensor(side, *at) for at in itertools.product(range(4), repeat=2) for side in ("bra", "ket")
    ]


def _row(make, bond: int, dtype: type) -> dict:
    names, indices = zip(*make(), strict=True)
    shapes = [tuple(2 if index[0] == "site" else bond for index in own) for own in indices]
    symbols = {
        k: opt_einsum.get_symbol(n) for n, k in enumerate(dict.fromkeys(itertools.chain(*indices)))
    }
    subscripts = ",".join("".join(map(symbols.get, own)) for own in indices) + "->"
    distinct, rng = dict(zip(names, shapes, strict=True)), np.random.default_rng(0)
    arrays = {
        n: rng.normal(size=(*s, 2)).view(dtype)[..., 0] / np.prod(s) ** 0.25
        for n, s in distinct.items()
    }
    variables = {name: tnvm.Variable(shape, dtype) for name, shape in distinct.items()}
    vm = tnvm.compile(tnvm.Network(subscripts, *map(variables.get, names)), threads=1)
    x, operands = (
        np.concatenate([a.ravel() for a in arrays.values()]).view(float),
        [*map(arrays.get, names)],
    )
    expression = opt_einsum.contract_expression(subscripts, *shapes)
    places = [[*arrays].index(name) for name in names]
    by_jax = jax.jit(
        jax.grad(lambda own: expression(*[own[k] for k in places], backend="jax").real)
    )
    held = [jax.numpy.asarray(array) for array in arrays.values()]

    size, slopes = abs(vm.value(x)), vm.vjp(x, 1)
    agree(vm.value(x) / size, expression(*operands) / size)
    theirs = np.concatenate([np.conj(own).ravel() for own in by_jax(held)]).view(float)
    agree(slopes / abs(slopes).max(), theirs / abs(slopes).max())
    value, peer, gradient, other = in_turn(
        lambda: vm.value(x),
        lambda: expression(*operands),
        lambda: vm.vjp(x, 1),
        lambda: jax.block_until_ready(by_jax(held)),
        rounds=7,
    )
    row = {
        "network": make.__name__.replace("_", " "),
        "entries": dtype.__name__,
        "bond": bond,
        "value, us": 1e6 * value,
    }
    return row | {
        "x opt_einsum": peer / value,
        "gradient, us": 1e6 * gradient,
        "x JAX": other / gradient,
    }
