"""Reverse mode, from bytecode to bytecode.

An Apply in place is unitary, so its input is recovered by applying the adjoint instead of being
kept: the running tensor of a circuit needs no tape. A builder that is taping has kept the inputs
instead, as channels need. The pass consumes both value and cotangent.
"""

from collections.abc import Sequence

from tnvm.bytecode.ops import (
    FRPR,
    Apply,
    Environment,
    Fill,
    Hadamard,
    Kron,
    Matmul,
    Op,
    Read,
    Trace,
    Write,
    intern,
)
from tnvm.bytecode.program import Instruction, Ref
from tnvm.bytecode.sites import Site
from tnvm.compiler.builder import Builder
from tnvm.compiler.forward import PARTS, partials

REVERSE_PASSES = 4  # over the running tensor, for each step: forward, undo, environment, cotangent

# A buffer, and how far it moves in each iteration of the instruction's batch loop.
_Batched = tuple[Ref, int]


def inner_product(size: int) -> Environment:
    """The op for sum(a * conj(b))."""
    return intern(Environment, intern(Site, (size,), (), None))


def add_slopes(
    builder: Builder, gradient: Ref, parameters: Sequence[int], stack: Ref, cotangent: Ref
) -> None:
    """Add to each parameter's entry the product of its row of `stack` with the cotangent."""
    size = (builder.sizes[stack[0]] - stack[1]) // max(len(parameters), 1)
    for row, parameter in enumerate(parameters):
        out, partial = (gradient[0], gradient[1] + parameter), (stack[0], stack[1] + row * size)
        builder.emit(inner_product(size), out, partial, cotangent, accumulate=True)


def reverse_mode(
    builder: Builder,
    code: Sequence[Instruction],
    result: Ref,
    cotangent: Ref,
    gradient: Ref,
    *,
    rewind: Ref | None = None,
) -> dict[int, Ref]:
    """Emit code that adds <cotangent, d result / dx> to `gradient`, to run after `code`.

    `rewind` is a running tensor at the start of `code`. It and its cotangent are then taken all the
    way back, and not only as far as the first parameter. Returns the cotangent of each buffer.
    """
    varying = {rewind[0]} if rewind else set()
    was_varying = []  # for each instruction, whether each input depended on x when it was read
    for op, operands, _, _ in code:
        was_varying.append([buffer in varying for buffer, _ in operands[1:]])
        if builder.is_source(op) or any(was_varying[-1]):
            varying.add(operands[0][0])
    emitter = _ReverseEmitter(builder, {result[0]: cotangent}, gradient)
    for instruction, wanted in zip(reversed(code), reversed(was_varying), strict=True):
        if instruction.operands[0][0] in emitter.cotangents:
            emitter.pull_back(instruction, wanted)
    return emitter.cotangents


class _ReverseEmitter:
    def __init__(self, builder: Builder, cotangents: dict[int, Ref], gradient: Ref) -> None:
        self.builder, self.cotangents, self.gradient = builder, cotangents, gradient
        self.count = 1  # iterations of the current instruction's batch loop

    def pull_back(self, instruction: Instruction, wanted: list[bool]) -> None:
        op, operands, loops, _ = instruction
        self.count, *steps = loops[0] if loops else (1, 0, 0, 0)
        out, *inputs = zip(operands, steps, strict=False)
        cotangent = self.cotangents[out[0][0]], out[1]
        if isinstance(op, Write):
            stack = partials(self.builder, op)
            add_slopes(self.builder, self.gradient, op.parameters, stack, cotangent[0])
        elif isinstance(op, Read):
            self._read(op, cotangent[0])
        elif not any(wanted):
            return
        elif isinstance(op, Apply) and not self.builder.is_taping and out != inputs[1]:
            self._product(op, inputs[0], inputs[1], cotangent, *wanted)
        elif isinstance(op, Apply):
            # An output that is not in place hands its cotangent to the input, past any copy.
            self.cotangents[inputs[1][0][0]] = self.cotangents.pop(out[0][0])
            self._apply(op, inputs[0], inputs[1], cotangent, *wanted)
        elif isinstance(op, FRPR):
            self._add(inputs[0], op.inverse(), cotangent)
        elif isinstance(op, Trace):
            self._trace(op, inputs[0], cotangent)
        else:
            assert isinstance(op, Matmul | Kron | Hadamard)
            self._product(op, inputs[0], inputs[1], cotangent, *wanted)

    def _read(self, op: Read, cotangent: Ref) -> None:
        builder, slopes = self.builder, (self.gradient[0], self.gradient[1] + op.first)
        conjugate = intern(FRPR, (op.size,), (0,), True)
        if op.is_complex:
            operands = builder.compute(conjugate, cotangent), builder.tensor(PARTS)
            builder.emit(intern(Kron, (1, op.size), (1, 2)), slopes, *operands, accumulate=True)
        else:
            builder.emit(conjugate, slopes, cotangent, accumulate=True)

    def _apply(
        self,
        op: Apply,
        matrix: _Batched,
        tensor: _Batched,
        cotangent: _Batched,
        of_matrix: bool,
        of_tensor: bool,
    ) -> None:
        """Pull back through an Apply. A batched one scales each row of the tensor by a number."""
        builder, dim = self.builder, op.site.dim
        adjoint = builder.adjoint(matrix[0], dim, dim * self.count)
        loops = ((self.count, tensor[1], matrix[1], tensor[1]),) if self.count > 1 else ()
        if not builder.is_taping:
            builder.emit(op.for_adjoint, tensor[0], adjoint, tensor[0], loops=loops)
        if of_matrix:
            self._add(matrix, intern(Environment, op.site), cotangent, tensor)
        if of_tensor:
            builder.emit(op.for_adjoint, cotangent[0], adjoint, cotangent[0], loops=loops)

    def _trace(self, op: Trace, source: _Batched, cotangent: _Batched) -> None:
        identity = self.builder.compute(intern(Fill, op.diagonal, op.diagonal, True))
        spread = intern(Kron, (1, op.sizes[0]), (1, op.diagonal**2))
        unsort = intern(FRPR, op.shape, op.order, False).inverse()
        self._add(source, unsort, self._map(spread, cotangent, (identity, 0)))

    def _product(
        self,
        op: Apply | Matmul | Kron | Hadamard,
        left: _Batched,
        right: _Batched,
        cotangent: _Batched,
        of_left: bool,
        of_right: bool,
    ) -> None:
        if isinstance(op, Apply):
            if of_left:
                self._add(left, intern(Environment, op.site), cotangent, right)
            if of_right:
                self._add(right, op, self._adjoint(left, op.site.dim, op.site.dim), cotangent)
            return
        if isinstance(op, Hadamard):
            for wanted, operand, other in ((of_left, left, right), (of_right, right, left)):
                if wanted:
                    self._add(operand, op, cotangent, self._adjoint(other, 1, op.size))
            return
        if isinstance(op, Kron):  # with its output regrouped, it is a column times a row
            shape = (op.left[0], op.right[0], op.left[1], op.right[1])
            cotangent = self._map(intern(FRPR, shape, (0, 2, 1, 3), False), cotangent)
            m, k, n, is_real = op.sizes[1], 1, op.sizes[2], False
        else:
            m, k, n, is_real = op.rows, op.inner, op.columns, op.is_real
        if of_left:
            self._add(left, intern(Matmul, m, n, k, is_real), cotangent, self._adjoint(right, k, n))
        if of_right:
            self._add(right, intern(Matmul, k, m, n, is_real), self._adjoint(left, m, k), cotangent)

    def _adjoint(self, matrix: _Batched, rows: int, columns: int) -> _Batched:
        return self._map(intern(FRPR, (rows, columns), (1, 0), True), matrix)

    def _map(self, op: Op, *inputs: _Batched) -> _Batched:
        refs, steps = zip(*inputs, strict=True)
        if not any(steps):
            return self.builder.compute(op, *refs), 0
        return self.builder.compute(op, *refs, batch=(self.count, *steps)), op.sizes[0]

    def _add(self, primal: _Batched, op: Op, *inputs: _Batched) -> None:
        """Add the result of `op` to the cotangent of `primal`."""
        ((buffer, _), step), builder = primal, self.builder
        is_broadcast = self.count > 1 and step == 0
        accumulate = is_broadcast or buffer in self.cotangents
        if buffer not in self.cotangents:
            size = builder.sizes[buffer]
            self.cotangents[buffer] = (
                builder.filled(1, size) if accumulate else builder.buffer(size)
            )
        refs, steps = zip(*inputs, strict=True)
        loops = ((self.count, step, *steps),) if self.count > 1 else ()
        builder.emit(op, self.cotangents[buffer], *refs, loops=loops, accumulate=accumulate)
