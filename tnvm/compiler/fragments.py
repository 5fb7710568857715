"""Fragments: the code of one gate at one place, from which the linker makes whole programs.

A scheme is a kind of program on a register. Its head has the code that opens each section. Every
fragment is a small program that shares the head's ports, and numbers its parameters from 0.

The last port may be a stack, with a row for each parameter. A loop over it is written with one
iteration: in the head it clears every row, and in a gate it runs over the rows in use so far.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tnvm.bytecode.arguments import parameters_of
from tnvm.bytecode.ops import (
    FRPR,
    Apply,
    Environment,
    Fill,
    Matmul,
    Partial,
    Tangent,
    Trace,
    intern,
)
from tnvm.bytecode.program import Program, Ref
from tnvm.bytecode.sites import Site
from tnvm.compiler.builder import Builder
from tnvm.compiler.chains import apply_op, apply_steps, step_matrix
from tnvm.compiler.fusion import ChainStep, FusedBlock, fuse, fuse_constants, is_constant
from tnvm.compiler.graph import Factor, Placement
from tnvm.compiler.layout import lay_out
from tnvm.compiler.reverse import REVERSE_PASSES, add_slopes, reverse_mode
from tnvm.compiler.sweeps import emit_sweep
from tnvm.expr.cache import JET
from tnvm.support.checks import COMPLEX128

LINE = 16  # floats in a cache line
_Jet = tuple[Apply, Ref, tuple[int, ...]]  # a step's op, matrix and parameters


class Kind(NamedTuple):
    """A kind of linked program. After "value" it may have one more section, for derivatives."""

    section: str | None
    ports: tuple[str, ...]  # besides "value", "inputs" and the stack
    stack: str | None
    emit_gate: Callable[["_FragmentEmitter", Sequence[Factor]], None]
    emit_head: Callable[["_FragmentEmitter"], None] | None = None
    is_backwards: bool = False  # that section meets the gates from last to first
    is_summed: bool = False  # rows are added to, even where each is written just once
    drops_repeats: bool = False  # a parameter that only repeats another gets no row


class Scheme(NamedTuple):
    kind: Kind
    radices: tuple[int, ...]
    columns: int | None = None  # of the port "inputs"; without them the value is the unitary
    dtype: np.dtype[Any] = COMPLEX128
    has_lanes: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        dim = math.prod(self.radices)
        return dim, self.columns or dim

    @property
    def overlay(self) -> int:
        """The float32 numbers in one real part."""
        return self.dtype.itemsize // 8

    @property
    def row_shape(self) -> tuple[int, ...]:
        if self.kind is FRAME:
            return (padded(math.prod(self.shape), self.has_lanes) // self.overlay,)
        return () if self.kind.section == "reverse" else self.shape

    def memory(self, rows: int) -> int:
        """The approximate size of its ports in bytes, with a stack of this many rows."""
        stack = rows * math.prod(self.row_shape) if self.kind.stack else 0
        return self.dtype.itemsize * ((2 + len(self.kind.ports)) * math.prod(self.shape) + stack)


def padded(count: int, has_lanes: bool = False) -> int:
    """A row of floats as an odd number of cache lines, so that rows do not share a cache set."""
    line = 1 if has_lanes else LINE
    return (-(-count // line) | 1) * line


def head_program(scheme: Scheme) -> Program:
    emitter = _FragmentEmitter(scheme, 1, 0)
    builder, kind, ports = emitter.builder, scheme.kind, emitter.ports
    builder.begin("value")
    emitter.start(ports["value"])
    if kind.section:
        builder.begin(kind.section)
    if kind.stack:
        clear = intern(Fill, 1, emitter.row, False)
        builder.emit(clear, ports[kind.stack], loops=((1, emitter.row),))
    if kind.emit_head:
        kind.emit_head(emitter)
    return lay_out(builder, scheme.dtype)


def fragment_program(scheme: Scheme, placement: Placement) -> Program:
    emitter = _FragmentEmitter(scheme, placement.num_params, placement.num_constants)
    emitter.builder.begin("value")
    scheme.kind.emit_gate(emitter, placement.factors)
    return lay_out(emitter.builder, scheme.dtype)


class _FragmentEmitter:
    def __init__(self, scheme: Scheme, num_params: int, num_constants: int) -> None:
        self.scheme, self.builder = scheme, Builder(num_params, num_constants)
        self.size, self.row = math.prod(scheme.shape), math.prod(scheme.row_shape)
        self.shape = (*scheme.radices, scheme.shape[1])
        names = ["value", *["inputs"] * bool(scheme.columns), *scheme.kind.ports]
        shapes = {name: (3,) * (name == "frames") + scheme.shape for name in names}
        if scheme.kind.stack:
            shapes[scheme.kind.stack] = (max(num_params, 1), *scheme.row_shape)
        self.ports = {name: self.builder.port(name, shape) for name, shape in shapes.items()}

    def start(self, out: Ref) -> None:
        """Write the operand of the first gate to `out`: the inputs, or the identity."""
        if self.scheme.columns:
            self.builder.copy(self.ports["inputs"], self.size, out)
        else:
            self.builder.emit(intern(Fill, *self.scheme.shape, True), out)

    def apply(self, factors: Sequence[Factor], passes: int = 1) -> list[ChainStep]:
        """Apply the gate to the value, and return the steps that do."""
        radices, plan = self.scheme.radices, fuse if self.builder.num_params else fuse_constants
        steps = plan(factors, radices, passes * self.size)
        apply_steps(self.builder, steps, radices, self.ports["value"], self.shape)
        return steps

    def jets(self, factors: Sequence[Factor]) -> Iterator[_Jet]:
        """Write each step's matrix as it is needed, as a jet if it has parameters."""
        builder, radices = self.builder, self.scheme.radices
        for step in factors if builder.num_params else fuse_constants(factors, radices, self.size):
            if isinstance(step, FusedBlock) or is_constant(step):
                matrix, parameters = step_matrix(builder, step, radices), tuple[int, ...]()
            else:
                matrix = builder.tensor(step.tensor, step.arguments, JET)
                parameters = parameters_of(step.arguments)
            yield apply_op(step, self.shape), matrix, parameters

    def apply_jets(self, factors: Sequence[Factor]) -> list[_Jet]:
        """Apply the gate's `jets` to the value, begin the derivative section, and return them."""
        value, applied = self.ports["value"], []
        for op, matrix, parameters in self.jets(factors):
            self.builder.emit(op, value, matrix, value)
            applied.append((op, matrix, parameters))
        self.builder.begin(str(self.scheme.kind.section))
        return applied


def _value_gate(emitter: _FragmentEmitter, factors: Sequence[Factor]) -> None:
    emitter.apply(factors)


def _reverse_gate(emitter: _FragmentEmitter, factors: Sequence[Factor]) -> None:
    builder, ports = emitter.builder, emitter.ports
    emitter.apply(factors, REVERSE_PASSES)
    forward = builder.code
    builder.begin("reverse")
    operands = ports["value"], ports["cotangent"], ports["gradient"]
    reverse_mode(builder, forward, *operands, rewind=operands[0])


# A gate's environment is a partial trace of W = cotangent value^H. Taking W back through the gate,
# on both sides, spares the environment's own product. On the right side there are no runs to fill a
# vector, so this is for lanes.


def _operator_head(emitter: _FragmentEmitter) -> None:
    builder, ports, (dim, _) = emitter.builder, emitter.ports, emitter.scheme.shape
    adjoint = builder.adjoint(ports["value"], dim, dim)
    builder.emit(intern(Matmul, dim, dim, dim), ports["moving"], ports["cotangent"], adjoint)


def _operator_gate(emitter: _FragmentEmitter, factors: Sequence[Factor]) -> None:
    builder, moving, radices = emitter.builder, emitter.ports["moving"], emitter.scheme.radices
    count = len(radices)
    for op, jet, parameters in reversed(emitter.apply_jets(factors)):
        site, dim, undo = op.site, op.site.dim, op.for_adjoint
        right = intern(Site, radices * 2, tuple([count + axis for axis in site.axes]), site.levels)
        transposed = builder.compute(intern(FRPR, (dim, dim), (1, 0), False), jet)
        builder.emit(intern(Apply, right, undo.sources), moving, transposed, moving)
        if parameters:
            pairs = tuple([(k, count + k) for k in range(count) if k not in site.axes])
            environment = builder.compute(intern(Trace, radices * 2, pairs), moving)
            if len(site.axes) != 1 or site.levels:  # pick out the gate's own rows and columns
                kept = sorted(site.axes)
                shape = (*[radices[axis] for axis in kept], site.span)
                local = intern(Site, shape, tuple(map(kept.index, site.axes)), site.levels)
                identity = builder.compute(intern(Fill, site.span, site.span, True))
                environment = builder.compute(intern(Environment, local), environment, identity)
            partials = jet[0], dim * dim
            add_slopes(builder, emitter.ports["gradient"], parameters, partials, environment)
        builder.emit(undo, moving, builder.adjoint(jet, dim, dim), moving)


def _sweep_gate(emitter: _FragmentEmitter, factors: Sequence[Factor]) -> None:
    steps, ports = emitter.apply(factors, REVERSE_PASSES), emitter.ports
    emitter.builder.begin("sweep")
    operands = ports["value"], ports["cotangent"], emitter.shape
    emit_sweep(emitter.builder, steps, emitter.scheme.radices, *operands)


# Forward mode takes every derivative through all later gates, which is quadratic in depth. But with
# V the product before a gate g, dU = U V^H (g^H dg) V, and one pass gives every V.


def _partials_head(emitter: _FragmentEmitter) -> None:
    """The frames are U, which stays as it is, and V and V U^H, which move."""
    (frames, _), value, size = emitter.ports["frames"], emitter.ports["value"], emitter.size
    emitter.builder.copy(value, size, (frames, 0))
    emitter.start((frames, size))
    adjoint = intern(FRPR, emitter.scheme.shape, (1, 0), True)
    emitter.builder.emit(adjoint, (frames, 2 * size), value)


def _partials_gate(emitter: _FragmentEmitter, factors: Sequence[Factor]) -> None:
    frames, size, emit = emitter.ports["frames"], emitter.size, emitter.builder.emit
    moving = frames[0], size
    for op, matrix, parameters in emitter.apply_jets(factors):
        if parameters:
            emit(intern(Partial, op.site, parameters), emitter.ports["gradient"], matrix, frames)
        emit(op, moving, matrix, moving, loops=((2, size, 0, size),))


def _frame_head(emitter: _FragmentEmitter) -> None:
    """The inputs are the adjoint of the real target, so the value should come to the identity."""
    emitter.start(emitter.ports["value"])
    with emitter.builder.in_constant_section():
        emitter.builder.emit(intern(Fill, *emitter.scheme.shape, True), emitter.ports["target"])


def _frame_gate(emitter: _FragmentEmitter, factors: Sequence[Factor]) -> None:
    """The section "jacobian" stands alone, and gives the value too, so one pass serves a step."""
    value, overlay, emit = emitter.ports["value"], emitter.scheme.overlay, emitter.builder.emit
    if emitter.scheme.has_lanes:
        emitter.apply(factors)
        emitter.builder.begin("jacobian")
    else:  # "value" seldom runs, and jets spare the first fit a write function for each gate
        emitter.apply_jets(factors)
    for op, matrix, parameters in emitter.jets(factors):
        if parameters:
            tangent = intern(Tangent, op.site, parameters, emitter.row * overlay, overlay)
            emit(tangent, emitter.ports["jacobian"], matrix, value)
        emit(op, value, matrix, value)


def _forward_head(emitter: _FragmentEmitter) -> None:
    emitter.start(emitter.ports["moving"])


def _forward_gate(emitter: _FragmentEmitter, factors: Sequence[Factor]) -> None:
    moving, stack, row = emitter.ports["moving"], emitter.ports["tangents"], emitter.row
    emit = emitter.builder.emit
    for op, matrix, parameters in emitter.apply_jets(factors):
        emit(op, stack, matrix, stack, loops=((1, row, 0, row),))
        for layer, parameter in enumerate(parameters, 1):
            partial = matrix[0], layer * op.site.dim**2
            emit(op, (stack[0], parameter * row), partial, moving, accumulate=True)
        emit(op, moving, matrix, moving)


_FIT = "target", "cotangent"  # a solver compares the value with one, and puts the gap in the other
VALUE = Kind(None, (), None, _value_gate)
PARTIALS = Kind("gradient", ("frames",), "gradient", _partials_gate, _partials_head)
FIT_PARTIALS = PARTIALS._replace(ports=(*_FIT, "frames"))
REVERSE = Kind("reverse", _FIT, "gradient", _reverse_gate, is_backwards=True, is_summed=True)
BY_OPERATOR = REVERSE._replace(
    ports=(*_FIT, "moving"), emit_gate=_operator_gate, emit_head=_operator_head
)
SWEEP = Kind("sweep", _FIT, None, _sweep_gate, is_backwards=True)
FRAME = Kind("jacobian", _FIT, "jacobian", _frame_gate, _frame_head, drops_repeats=True)
FORWARD = Kind("jacobian", (*_FIT, "moving"), "tangents", _forward_gate, _forward_head)._replace(
    is_summed=True, drops_repeats=True
)
