"""The kernels on random numbers: products beside a large zgemm, the rest beside memcpy and NumPy.

A kernel's time includes its dispatch by the interpreter, and NumPy's includes its call from Python.
"""

import ctypes
import functools
import math
from collections.abc import Callable

import numba
import numpy as np
from scipy.stats import unitary_group

from bench.timing import in_turn
from tnvm import gates
from tnvm.bytecode.arguments import Point
from tnvm.bytecode.ops import (
    FRPR,
    Apply,
    Environment,
    Hadamard,
    Kron,
    Matmul,
    Op,
    Tangent,
    Trace,
    Write,
)
from tnvm.bytecode.sites import Site
from tnvm.compiler.builder import Builder
from tnvm.compiler.layout import lay_out
from tnvm.expr.cache import JET
from tnvm.support.checks import COMPLEX128, Array
from tnvm.vm.executable import Executable
from tnvm.vm.machine import Machine
from tnvm.vm.pointers import address_of, aligned_zeros

Action = Callable[[], object]

FIVE_QUBITS = (2, 2, 2, 2, 2, 32)
U3 = gates.U3._factors[0].tensor
PRODUCTS = {
    "Apply, one qubit of a 32x32 unitary": Apply(Site(FIVE_QUBITS, (2,))),
    "Apply, two qubits of a 32x32 unitary": Apply(Site(FIVE_QUBITS, (2, 3))),
    "Apply, two qubits of an 8x8 unitary": Apply(Site((2, 2, 2, 8), (1, 2))),
    "Apply, two qubits of a state's tile": Apply(Site((32, 2, 2, 128), (1, 2))),
    "Environment, two qubits of a 32x32 unitary": Environment(Site(FIVE_QUBITS, (2, 3))),
    "Tangent (float32), U3 in a 32x32 unitary": Tangent(Site(FIVE_QUBITS, (2,)), (0, 1, 2), 1040),
    "Matmul 32x32": Matmul(32, 32, 32),
    "Matmul 256x256, by BLAS": Matmul(256, 256, 256),
}
MOVES = {
    "Write, U3 and its three derivatives": Write(U3, (0, 1, 2), JET),
    "FRPR, copy of 2^14": FRPR((1 << 14,), (0,)),
    **{f"FRPR, adjoint of {n}x{n}": FRPR((n, n), (1, 0), True) for n in (2, 4, 8, 32, 256)},
    "FRPR, 14 qubits, the last moves": FRPR((2,) * 14, (*range(5), 13, *range(5, 13))),
    "FRPR, 14 qubits, runs of 64": FRPR((2,) * 14, (5, 2, 7, 0, 3, 6, 1, 4, *range(8, 14))),
    "FRPR, 3x4x5x6x7x5 shuffled": FRPR((3, 4, 5, 6, 7, 5), (3, 0, 5, 2, 1, 4)),
    "Kron, 2x2 with 2x2": Kron((2, 2), (2, 2)),
    "Kron, 64x64 with 2x2": Kron((64, 64), (2, 2)),
    "Kron, 27x27 with 3x3": Kron((27, 27), (3, 3)),
    "Kron, 4x4 with 32x32": Kron((4, 4), (32, 32)),
    "Hadamard, 16": Hadamard(16),
    "Hadamard, 2^13": Hadamard(1 << 13),
    "Trace, last of 2 qubits": Trace((2, 2, 2, 2), ((1, 3),)),
    "Trace, first of 7 qubits": Trace((2, 64, 2, 64), ((0, 2),)),
    "Trace, last of 7 qubits": Trace((64, 2, 64, 2), ((1, 3),)),
    "Trace, all of 128x128": Trace((128, 128), ((0, 1),)),
}


def operands(op: Op, x: Array, rng: np.random.Generator) -> list[Array]:
    """The output and the inputs. They stay of the order of one, however often `op` runs."""
    arrays = [rng.normal(size=2 * size).view(complex) for size in op.sizes]
    if isinstance(op, Apply):
        arrays[1] = unitary_group.rvs(op.site.dim, random_state=rng).ravel()
    if isinstance(op, Tangent):
        arrays[0][:] = 0  # the float32 rows that overlay it have gaps
        Write(U3, (0, 1, 2), JET).reference(Point(x, np.zeros(0)), arrays[1])
        arrays[2] = unitary_group.rvs(op.side, random_state=rng).ravel()
    return arrays


def in_vm(op: Op, x: Array, arrays: list[Array], repeats: int) -> Action:
    """A function that runs `op` many times, once its result has been checked."""
    builder = Builder(len(x))
    refs = [builder.port(str(k), array.shape) for k, array in enumerate(arrays)]
    if isinstance(op, Apply):
        refs[2] = refs[0]
    for section, count in ("once", 1), ("often", repeats):
        builder.begin(section)
        for _ in range(count):
            builder.emit(op, *refs)
    machine = Machine(Executable(lay_out(builder, COMPLEX128)))
    for k, array in enumerate(arrays):
        machine.write(str(k), array)
    machine.run("once", x)
    found, expected = machine.read("0"), arrays[0].copy()
    op.reference(Point(x, np.zeros(0)), expected, *[arrays[buffer] for buffer, _ in refs[1:]])
    if isinstance(op, Tangent):
        np.testing.assert_allclose(op.unpacked(found), op.unpacked(expected), atol=1e-5)
    else:
        np.testing.assert_allclose(found, expected, atol=1e-10)
    return lambda: machine.run("often", x)


def in_numpy(op: Op, out: Array, *inputs: Array) -> Action | None:
    """The one call that does the same, with its views made beforehand."""
    if isinstance(op, FRPR):
        moved = inputs[0].reshape(op.shape).transpose(op.permutation)
        if op.conjugate:
            return functools.partial(np.conjugate, moved, out.reshape(moved.shape))
        return functools.partial(np.copyto, out.reshape(moved.shape), moved)
    if isinstance(op, Kron):  # np.kron does this, but has no `out`
        (a, b), (c, d) = op.left, op.right
        left, right = inputs[0].reshape(a, 1, b, 1), inputs[1].reshape(c, 1, d)
        return functools.partial(np.multiply, left, right, out.reshape(a, c, b, d))
    if isinstance(op, Hadamard):
        return functools.partial(np.multiply, *inputs, out)
    if isinstance(op, Trace):  # einsum is quicker than np.trace
        firsts = {second: first for first, second in op.pairs}
        labels = [firsts.get(axis, axis) for axis in range(len(op.shape))]
        kept = [axis for axis in labels if labels.count(axis) == 1]
        result = out.reshape([op.shape[axis] for axis in kept])
        return functools.partial(np.einsum, inputs[0].reshape(op.shape), labels, kept, out=result)
    return None


def by_memcpy(count: int, repeats: int) -> Action:
    source, out = aligned_zeros(count, complex), aligned_zeros(count, complex)
    source[:] = 1
    return lambda: _copies(address_of(out), address_of(source), out.nbytes, repeats)


_memcpy = ctypes.CFUNCTYPE(None, *[ctypes.c_ssize_t] * 3)(("memcpy", ctypes.CDLL(None)))


@numba.njit
def _copies(out: int, source: int, size: int, repeats: int) -> None:
    for _ in range(repeats):
        _memcpy(out, source, size)


def product_rows(x: Array, rng: np.random.Generator, rounds: int) -> list[dict]:
    matrix = rng.normal(size=(768, 2 * 768)).view(complex)
    actions, flops = [lambda: matrix @ matrix], {"zgemm 768x768": 8 * 768**3}
    for name, op in PRODUCTS.items():
        repeats = max(1, 20_000_000 // op.flops)
        actions.append(in_vm(op, x, operands(op, x, rng), repeats))
        flops[name] = repeats * op.flops
    times = in_turn(*actions, rounds=rounds)
    rates = [count / time / 1e9 for count, time in zip(flops.values(), times, strict=True)]
    return [
        {"kernel": name, "GFLOP/s": rate, "% of zgemm": 100 * rate / rates[0]}
        for name, rate in zip(flops, rates, strict=True)
    ]


def move_row(name: str, op: Op, x: Array, rng: np.random.Generator, rounds: int) -> dict:
    """memcpy reads and writes as many bytes, in all, as the op does."""
    touched = op.sizes[0] * (1 + op.diagonal) if isinstance(op, Trace) else sum(op.sizes)
    arrays, repeats = operands(op, x, rng), min(2000, 4_000_000 // touched)
    actions = [in_vm(op, x, arrays, repeats), by_memcpy(math.ceil(touched / 2), repeats)]
    if peer := in_numpy(op, *arrays):
        actions.append(peer)
    own, copy, *others = in_turn(*actions, rounds=rounds)
    return {
        "kernel": name,
        "ns": 1e9 * own / repeats,
        "memcpy ns": 1e9 * copy / repeats,
        "NumPy ns": 1e9 * others[0] if others else None,
    }


def run(quick: bool = False) -> list[dict]:
    rng, rounds = np.random.default_rng(0), 5 if quick else 15
    x = rng.normal(size=3)
    moves = [move_row(name, op, x, rng, rounds) for name, op in MOVES.items()]
    return product_rows(x, rng, rounds) + moves
