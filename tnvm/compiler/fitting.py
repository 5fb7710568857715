"""The programs that solvers run.

In each, section "value" fills the port "value", from the port "inputs" if the target has some. The
solver compares it with the port "target", and leaves the difference in "cotangent".
"""

import math
from collections.abc import Mapping, Sequence

from tnvm.bytecode.ops import Environment, Tangent, Write, intern
from tnvm.bytecode.program import Program, Ref
from tnvm.bytecode.sites import Site
from tnvm.compiler.builder import Builder
from tnvm.compiler.chains import apply_op, block_layout, step_matrix
from tnvm.compiler.forward import forward_mode
from tnvm.compiler.frames import emit_product, emit_sweep, write_jet
from tnvm.compiler.fusion import Block, Step, fuse, is_constant
from tnvm.compiler.graph import Chain, Factor, Graph
from tnvm.compiler.layout import lay_out
from tnvm.compiler.programs import REVERSE_PASSES, emit_reverse, emit_value, expose_gradient
from tnvm.support.checks import COMPLEX128


def gradient_program(graph: Graph, columns: int | None, sketch: int = 0) -> Program:
    """Section "reverse" gives the "gradient". With a `sketch` of that many columns, section
    "jacobian" gives the derivatives of the value on those alone."""
    builder = Builder(graph.num_params)
    value, shape = _emit_comparison(builder, graph, columns, REVERSE_PASSES)
    emit_reverse(builder, value, shape)
    if sketch:
        _emit_jacobian(builder, graph, _port(builder, "sketch", (graph.shape[-1], sketch)))
    return lay_out(builder, COMPLEX128)


def jacobian_program(graph: Graph, columns: int | None) -> Program:
    """Section "jacobian" gives the value again as "base", with its "tangents", by forward mode."""
    builder = Builder(graph.num_params)
    _, shape = _emit_comparison(builder, graph, columns, 1)
    _port(builder, "cotangent", shape)
    _emit_jacobian(builder, graph, (builder.ports["inputs"].buffer, 0) if columns else None)
    return lay_out(builder, COMPLEX128)


def frame_program(graph: Graph, moved: Sequence[int], num_rows: int, pitch: int) -> Program:
    """For a unitary target. Section "jacobian" packs the matrix "jacobian" in the moving frame,
    with a row for each of the parameters `moved`."""
    chain, builder = graph.body, Builder(graph.num_params)
    assert isinstance(chain, Chain)
    inputs, size = _port(builder, "inputs", graph.shape), chain.dim**2
    _port(builder, "target", graph.shape)
    _port(builder, "cotangent", graph.shape)
    row_of = {parameter: row for row, parameter in enumerate(moved)}

    def tangent(site: Site, parameters: tuple[int, ...]) -> Tangent | None:
        rows = tuple(map(row_of.get, parameters))
        return None if row_of.keys().isdisjoint(parameters) else intern(Tangent, site, rows, pitch)

    builder.begin("value")
    placed = emit_product(
        builder, chain, builder.expose("value", builder.copy(inputs, size), graph.shape)
    )
    builder.begin("jacobian")
    jacobian = _port(builder, "jacobian", (num_rows * pitch // 2,))
    emit_sweep(builder, chain, placed, jacobian, builder.copy(inputs, size), tangent)
    return lay_out(builder, COMPLEX128)


def sweep_program(graph: Graph, columns: int | None) -> tuple[Program, list[tuple[Write, int]]]:
    """Visit the gates from last to first, with the target in "cotangent".

    Section "to k" goes on to the k-th gate that has parameters, and gives its "environment k".
    Section "jet k" writes its matrix and derivatives to "jet k". Also returned are each such gate's
    Write, and the dimension of its wires.
    """
    chain, builder = graph.body, Builder(graph.num_params)
    assert isinstance(chain, Chain)
    value, shape = _emit_comparison(builder, graph, columns, REVERSE_PASSES)
    visited: list[tuple[Write, int]] = []

    def visit(
        steps: Sequence[Step],
        ket: Ref,
        bra: Ref,
        shape: tuple[int, ...],
        axes: Mapping[int, int] | None,
    ) -> None:
        for step in reversed(steps):
            op = apply_op(step, shape, axes)
            matrix = step_matrix(builder, step, chain.radices)
            undo = builder.adjoint(matrix, op.site.dim, op.site.dim)
            builder.emit(op.for_adjoint, ket, undo, ket)
            if not is_constant(step):
                environment = builder.compute(intern(Environment, op.site), bra, ket)
                if isinstance(step, Block):
                    visit(step.steps, matrix, environment, *block_layout(chain.radices, step.wires))
                else:
                    pause(step, environment, op.site.span)
                undo = builder.adjoint(
                    step_matrix(builder, step, chain.radices), op.site.dim, op.site.dim
                )
            builder.emit(op.for_adjoint, bra, undo, bra)

    def pause(factor: Factor, environment: Ref, span: int) -> None:
        number = len(visited)
        builder.expose(f"environment {number}", environment, factor.tensor.shape)
        builder.begin(f"jet {number}")
        jet, write = write_jet(builder, factor)
        builder.expose(f"jet {number}", jet, (builder.sizes[jet[0]],))
        visited.append((write, span))
        builder.begin(f"to {number + 1}")

    builder.begin("to 0")
    steps = fuse(chain.factors, chain.radices, REVERSE_PASSES * math.prod(shape))
    visit(steps, value, _port(builder, "cotangent", shape), (*chain.radices, shape[-1]), None)
    del builder.sections[f"to {len(visited)}"]
    return lay_out(builder, COMPLEX128), visited


def _port(builder: Builder, name: str, shape: tuple[int, ...]) -> Ref:
    return builder.expose(name, builder.buffer(math.prod(shape)), shape)


def _emit_comparison(
    builder: Builder, graph: Graph, columns: int | None, passes: int
) -> tuple[Ref, tuple[int, ...]]:
    builder.begin("value")
    inputs = _port(builder, "inputs", (graph.shape[-1], columns)) if columns else None
    shape = (*graph.shape[:-1], columns or graph.shape[-1])
    _port(builder, "target", shape[-2:])
    return builder.expose("value", emit_value(builder, graph, "auto", passes, inputs), shape), shape


def _emit_jacobian(builder: Builder, graph: Graph, inputs: Ref | None) -> None:
    code = builder.begin("jacobian")
    base = emit_value(builder, graph, "auto", 1 + graph.num_params // 2, inputs)
    shape = (builder.sizes[base[0]],)
    builder.expose("base", base, shape)
    builder.begin("jacobian")
    expose_gradient(builder, forward_mode(builder, code).get(base[0]), shape, "tangents")
