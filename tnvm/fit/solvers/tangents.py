"""The linear model of a problem whose stack holds the value's derivatives, as rows of reals.

The cost ignores each branch's part along the target, so the model must too.
"""

from tnvm.fit.problem import MAGNITUDE, port
from tnvm.vm.jit import inlined
from tnvm.vm.kernels.environment import inner_product
from tnvm.vm.pointers import Pointer, Struct, call, cast, shift
from tnvm.vm.simd import broadcast, fma, load_as, scale, store, width


@inlined
def pack_tangent(row: Pointer, problem: Struct, parameter: int, x: Pointer) -> None:
    offset = problem.tangents[parameter]
    source, weight = (problem.stack + offset, 1.0) if offset >= 0 else (problem.value, 0.0)
    if offset >= 0 and problem.flatten:
        call(problem.flatten, problem, source, x)
    _pack_across(row, problem, source, weight, x)


@inlined
def pack_residual(row: Pointer, problem: Struct, x: Pointer) -> None:
    """The right-hand side: what a step should add to the value."""
    weight = -problem.norm / cast(problem.measures, x)[MAGNITUDE]
    _pack_across(row, problem, problem.residual, weight, x)


@inlined
def _pack_across(row: Pointer, problem: Struct, offset: int, weight: float, x: Pointer) -> None:
    """For each branch, the real parts and then the rest, in the precision of `row`."""
    size, target = problem.size, port(problem, problem.target, x)
    for k in range(problem.branches):
        branch, out = port(problem, offset + k * size, x), shift(row, 2 * k * size)
        real, imag = inner_product(branch, target, size)
        planes = (out, shift(out, size))
        share = broadcast(planes, -real / problem.norm, -imag / problem.norm)
        for j in range(0, size, width(row)):
            count = size - j
            along, whole = load_as(planes, target, j, count), load_as(planes, branch, j, count)
            store(planes, j, scale(fma(share, along, whole), weight), count, False)
