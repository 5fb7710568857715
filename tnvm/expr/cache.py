"""The expression cache: symbolic work and compilation happen once for each distinct content."""

import functools
import json
from collections.abc import Callable

from numba import types

from tnvm.expr import disk
from tnvm.expr.codegen import write_function
from tnvm.expr.native import load_or_compile
from tnvm.expr.tensor import AnyTensor, Constant, Symbolic

JET = -1  # in place of an order: the tensor, and then its first derivatives, in one stack
_REMEMBERED = 1024


@functools.lru_cache(_REMEMBERED)
def write_address(tensor: Symbolic, order: int) -> int:
    """The address of `void write(params, real, imag)` for a tensor's derivative of this order."""
    return load_or_compile(
        disk.digest("write", tensor.key, order),
        lambda: write_function(derivative(tensor, order)),
        types.void(types.intp, types.intp, types.intp),
    ).address


@functools.lru_cache(_REMEMBERED)
def derivative(tensor: Symbolic, order: int) -> Symbolic:
    """The tensor of partial derivatives, with `order` leading axes over the parameters."""
    if order == 0:
        return tensor
    if order == JET:
        return tensor.stacked_on(derivative(tensor, 1))
    from tnvm.expr import symbolic

    return symbolic.derivative(derivative(tensor, order - 1))


def adjoint(matrix: AnyTensor) -> AnyTensor:
    if isinstance(matrix, Constant):
        return Constant(matrix.array.conj().T)
    return _symbolic_adjoint(matrix)


@functools.lru_cache(_REMEMBERED)
def _symbolic_adjoint(matrix: Symbolic) -> Symbolic:
    def build() -> Symbolic:
        from tnvm.expr import symbolic

        return symbolic.adjoint(matrix)

    return remembered(f"adjoint of {matrix.key}", build)


def remembered(recipe: str, build: Callable[[], Symbolic]) -> Symbolic:
    """The tensor that `build` makes from `recipe`. A later process needs no SymPy to get it."""
    key = disk.digest("tensor", recipe, disk.source_digest("expr"))
    if entry := disk.read(key):
        return Symbolic(*json.loads(entry))
    tensor = build()
    disk.write(key, json.dumps([tensor.nodes, tensor.entries.tolist(), tensor.num_params]).encode())
    return tensor
