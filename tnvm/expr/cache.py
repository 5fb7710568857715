"""The expression cache: symbolic work and compilation happen once for each distinct content."""

import json
from collections.abc import Callable

from numba import types

from tnvm.expr import disk
from tnvm.expr.codegen import Packing, write_function
from tnvm.expr.native import load_or_compile
from tnvm.expr.tensor import AnyTensor, Constant, Symbolic
from tnvm.support.recent import remembered

JET = -1  # in place of an order: the tensor, and then its first derivatives, in one stack
_SYMBOLIC = "expr/arithmetic", "expr/cache", "expr/qgl", "expr/symbolic", "expr/tensor"
_GENERATORS = "expr/codegen", "expr/sincos"


@remembered
def write_address(tensor: Symbolic, order: int, packing: Packing | None) -> int:
    """The address of `void write(params, real, imag)` for a tensor's derivative of this order.

    It works on doubles, or with a `packing` on vectors that hold a point in each lane.
    """
    sources = disk.source_digest(*_SYMBOLIC, *_GENERATORS)
    return load_or_compile(
        disk.digest("write", tensor.key, order, packing, sources),
        lambda: write_function(derivative(tensor, order), packing),
        types.void(types.intp, types.intp, types.intp),
    ).address


@remembered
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


@remembered
def _symbolic_adjoint(matrix: Symbolic) -> Symbolic:
    def build() -> Symbolic:
        from tnvm.expr import symbolic

        return symbolic.adjoint(matrix)

    return stored(f"adjoint of {matrix.key}", build)


def stored(description: str, build: Callable[[], Symbolic]) -> Symbolic:
    """The tensor that `build` makes, cached by `description`. A later process needs no SymPy."""
    key = disk.digest("tensor", description, disk.source_digest(*_SYMBOLIC))
    if entry := disk.read(key):
        return Symbolic(*json.loads(entry))
    tensor = build()
    disk.write(key, json.dumps([tensor.nodes, tensor.entries.tolist(), tensor.num_params]).encode())
    return tensor
