"""The planned programs that solvers run. They have the sections and ports of the linked ones.

Section "value" fills the port "value", from the port "inputs" if the target has some. The solver
compares it with the port "target", and leaves the difference in "cotangent".
"""

import math

from tnvm.bytecode.program import Program, Ref
from tnvm.compiler.builder import Builder
from tnvm.compiler.forward import forward_mode
from tnvm.compiler.fusion import fuse
from tnvm.compiler.graph import Chain, Graph
from tnvm.compiler.layout import lay_out
from tnvm.compiler.programs import emit_reverse, emit_value, expose_gradient
from tnvm.compiler.reverse import REVERSE_PASSES
from tnvm.compiler.sweeps import emit_sweep
from tnvm.support.checks import COMPLEX128


def gradient_program(graph: Graph, columns: int | None) -> Program:
    """Section "reverse" gives the "gradient"."""
    builder = Builder(graph.num_params)
    builder.is_taping = isinstance(graph.source, Chain) and not graph.source.is_unitary
    emit_reverse(builder, *_emit_comparison(builder, graph, columns, REVERSE_PASSES))
    return lay_out(builder, COMPLEX128)


def jacobian_program(graph: Graph, columns: int | None) -> Program:
    """Section "jacobian" gives the value's "tangents", by forward mode."""
    builder = Builder(graph.num_params)
    _, shape = _emit_comparison(builder, graph, columns, 1)
    builder.port("cotangent", shape)
    inputs = (builder.ports["inputs"].buffer, 0) if columns else None
    code = builder.begin("jacobian")
    base = emit_value(builder, graph, "auto", 1 + graph.num_params // 2, inputs)
    builder.begin("jacobian")
    expose_gradient(builder, forward_mode(builder, code).get(base[0]), shape, "tangents")
    return lay_out(builder, COMPLEX128)


def sweep_program(graph: Graph, columns: int | None) -> Program:
    """Section "sweep" visits each gate, with the target in "cotangent"."""
    chain, builder = graph.body, Builder(graph.num_params)
    assert isinstance(chain, Chain)
    value, shape = _emit_comparison(builder, graph, columns, REVERSE_PASSES)
    builder.begin("sweep")
    steps = fuse(chain.factors, chain.radices, REVERSE_PASSES * math.prod(shape))
    cotangent = builder.port("cotangent", shape)
    emit_sweep(builder, steps, chain.radices, value, cotangent, (*chain.radices, shape[-1]))
    return lay_out(builder, COMPLEX128)


def _emit_comparison(
    builder: Builder, graph: Graph, columns: int | None, passes: int
) -> tuple[Ref, tuple[int, ...]]:
    builder.begin("value")
    inputs = builder.port("inputs", (graph.shape[-1], columns)) if columns else None
    shape = (*graph.shape[:-1], columns or graph.shape[-1])
    builder.port("target", shape[-2:])
    value = emit_value(builder, graph, "auto", passes, inputs)
    if not builder.code:  # the value is a constant, and a sweep would undo it for good
        value = builder.copy(value, math.prod(shape))
    return builder.expose("value", value, shape), shape
