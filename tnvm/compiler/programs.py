"""The programs that evaluate a graph: its value, its derivatives, and reverse mode."""

import math
from typing import Any

import numpy as np

from tnvm.bytecode.ops import FRPR, Matmul, intern
from tnvm.bytecode.program import Program, Ref
from tnvm.compiler.builder import Builder
from tnvm.compiler.chains import apply_steps, product
from tnvm.compiler.forward import Stack, forward_mode
from tnvm.compiler.fusion import fuse
from tnvm.compiler.graph import Chain, Contraction, Graph
from tnvm.compiler.layout import lay_out
from tnvm.compiler.networks.contractions import contract
from tnvm.compiler.reverse import REVERSE_PASSES, reverse_mode
from tnvm.expr.tensor import Constant
from tnvm.support.checks import Array
from tnvm.support.host import require_memory

_FEW_RESULTS = 16


def value_shape(graph: Graph, inputs: Constant | None) -> tuple[int, ...]:
    return graph.shape if inputs is None else (*graph.shape[:-1], inputs.shape[1])


def evaluation_program(
    graph: Graph, order: int, dtype: np.dtype[Any], strategy: str, inputs: Constant | None = None
) -> Program:
    """Section "value" fills the port "value", and "gradient" and "hessian" up to `order`."""
    builder = Builder(graph.num_params)
    code = builder.begin("value")
    passes = 1 + (graph.num_params // 2) ** order if order else 1
    shape, right = value_shape(graph, inputs), builder.tensor(inputs) if inputs else None
    value = emit_value(builder, graph, strategy, passes, right)
    builder.expose("value", value, shape)
    if order == 1 and _suits_reverse_mode(graph, math.prod(shape)):
        _expose_gradient_by_rows(builder, value, shape)
    elif order >= 1:
        if graph.has_entries:  # planning would take long too
            require_memory(16 * graph.num_params**2, "forward mode on these Variables, unlike vjp,")
        differentiated = builder.begin("value")
        first = expose_gradient(builder, forward_mode(builder, code).get(value[0]), shape)
    if order == 2:
        builder.begin("value")
        second = forward_mode(builder, differentiated).get(first.buffer, Stack(first.buffer, {}))
        outer = _offsets(second, builder.sizes[first.buffer], graph.num_params)[:, None]
        inner = _offsets(first, math.prod(shape), graph.num_params)
        rows = np.where((outer < 0) | (inner < 0), -1, outer + inner)
        builder.expose("hessian", (second.buffer, 0), shape, rows)
    return lay_out(builder, dtype)


def _suits_reverse_mode(graph: Graph, results: int) -> bool:
    """A pass for each result. It undoes the gates of a chain, so a network of those allows one."""
    if not isinstance(graph.body, Contraction) or not graph.num_params:
        return False
    has_chains = Chain in map(type, graph.body.operands)
    return results == 1 if has_chains else graph.has_entries and results <= _FEW_RESULTS


def reverse_program(graph: Graph, dtype: np.dtype[Any], strategy: str) -> Program:
    """Section "value" fills "value"; "reverse" then turns "cotangent" into "gradient"."""
    builder = Builder(graph.num_params)
    builder.begin("value")
    value = emit_value(builder, graph, strategy, REVERSE_PASSES)
    emit_reverse(builder, builder.expose("value", value, graph.shape), graph.shape)
    return lay_out(builder, dtype)


def emit_value(
    builder: Builder, graph: Graph, strategy: str, passes: int, inputs: Ref | None = None
) -> Ref:
    """The graph's value, times a matrix of `inputs` on its right if one is given.

    The plan depends on how many `passes` over the result each step will come to cost.
    """
    body = graph.body
    columns = builder.sizes[inputs[0]] // graph.shape[-1] if inputs else 0
    if not isinstance(body, Chain):
        value = contract(builder, body, strategy)
        if inputs is None:
            return value
        op = intern(Matmul, math.prod(graph.shape[:-1]), graph.shape[-1], columns)
        return builder.compute(op, value, inputs)
    steps = fuse(body.factors, body.radices, passes * body.dim * (columns or body.dim))
    if inputs:
        running = builder.copy(inputs, body.dim * columns)
        return apply_steps(builder, steps, body.radices, running, (*body.radices, columns))
    return product(builder, steps, body.radices, range(len(body.radices)))


def emit_reverse(builder: Builder, value: Ref, shape: tuple[int, ...]) -> None:
    """Add the section "reverse" for the section "value", with its two ports."""
    builder.begin("reverse")
    cotangent = builder.port("cotangent", shape)
    gradient = builder.filled(1, max(builder.num_params, 1))
    if builder.num_params:
        builder.expose("gradient", gradient, (builder.num_params,))
    else:
        builder.expose("gradient", gradient, (), np.arange(0))
    reverse_mode(builder, builder.sections["value"], value, cotangent, gradient)


def expose_gradient(
    builder: Builder, stack: Stack | None, shape: tuple[int, ...], name: str = "gradient"
) -> Stack:
    stack = stack or Stack(builder.buffer(0)[0], {})
    rows = _offsets(stack, math.prod(shape), builder.num_params)
    builder.expose(name, (stack.buffer, 0), shape, rows)
    return stack


def _expose_gradient_by_rows(builder: Builder, value: Ref, shape: tuple[int, ...]) -> None:
    """Expose the gradient of a network, by one reverse pass for each entry of its value."""
    code, count, size = builder.code.copy(), builder.num_params, math.prod(shape)
    rows, _ = builder.filled(size, count)
    for k, unit in enumerate(np.eye(size)):
        cotangent = builder.copy(builder.tensor(Constant(unit)), size)
        reverse_mode(builder, code, value, cotangent, (rows, k * count))
    transposed = intern(FRPR, (size, count), (1, 0), False)
    gradient = builder.compute(transposed, (rows, 0)) if size > 1 else (rows, 0)
    builder.expose("gradient", gradient, (count, *shape))


def _offsets(stack: Stack, size: int, num_params: int) -> Array:
    offsets = np.full(num_params, -1, np.int64)
    offsets[list(stack.rows)] = np.arange(len(stack.rows)) * size
    return offsets
