"""Collects the buffers and instructions of a program while the passes emit them."""

import contextlib
import math
from collections.abc import Hashable, Iterator
from typing import Any, TypeGuard

from tnvm.bytecode.arguments import Affine, Argument, Mapped
from tnvm.bytecode.ops import FRPR, Fill, Op, Read, Write, intern
from tnvm.bytecode.program import CONSTANT, Instruction, Loop, Port, Ref
from tnvm.expr.tensor import AnyTensor, Constant
from tnvm.support.checks import Array


class Builder:
    """Work that depends on no parameter goes to the constant section, and is emitted only once."""

    def __init__(self, num_params: int, num_constants: int = 0) -> None:
        self.num_params = self.num_varying = num_params  # the first so many have derivatives
        self.is_taping = False  # whether a step keeps its input, for a reverse mode with no undoing
        self.coefficients = [0.0] * num_constants
        self._mapped: dict[Affine, Mapped] = {}
        self.sizes: list[int] = []
        self.data: dict[int, Array] = {}
        self.ports: dict[str, Port] = {}
        self.sections: dict[str, list[Instruction]] = {CONSTANT: []}
        self.code = self.sections[CONSTANT]  # where `emit` appends
        self.constants: dict[Hashable, Ref] = {}  # by what they were computed from
        self._constant_refs: set[Ref] = set()

    def is_source(self, op: Op) -> TypeGuard[Write | Read]:
        """Whether an op reads parameters that have derivatives."""
        return isinstance(op, Write) or (isinstance(op, Read) and op.first < self.num_varying)

    def begin(self, section: str) -> list[Instruction]:
        """Start a section, or start it afresh."""
        self.code = self.sections[section] = []
        return self.code

    def buffer(self, size: int) -> Ref:
        self.sizes.append(size)
        return len(self.sizes) - 1, 0

    def expose(self, name: str, ref: Ref, shape: tuple[int, ...], rows: Array | None = None) -> Ref:
        self.ports[name] = Port(ref[0], shape, rows)
        return ref

    def port(self, name: str, shape: tuple[int, ...]) -> Ref:
        return self.expose(name, self.buffer(math.prod(shape)), shape)

    def emit(
        self, op: Op, *operands: Ref, loops: tuple[Loop, ...] = (), accumulate: bool = False
    ) -> None:
        self.code.append(Instruction(op, operands, loops, accumulate))

    def compute(self, op: Op, *inputs: Ref, batch: tuple[Any, ...] = ()) -> Ref:
        """A new buffer with the result of `op`. `batch` is a count, then a step for each input."""
        size, count = op.sizes[0], batch[0] if batch else 1
        loops = ((count, size, *batch[1:]),) if count > 1 else ()
        is_varying = isinstance(op, Write | Read) and op.parameters
        if is_varying or not self._constant_refs.issuperset(inputs):
            out = self.buffer(count * size)
            self.code.append(Instruction(op, (out, *inputs), loops))
            return out
        key = (op, inputs, loops)
        if key not in self.constants:
            out = self.remember(key, self.buffer(count * size))
            self.sections[CONSTANT].append(Instruction(op, (out, *inputs), loops))
        return self.constants[key]

    def remember(self, key: Hashable, ref: Ref) -> Ref:
        """Declare that nothing but the constant section writes to `ref`."""
        self.constants[key] = ref
        self._constant_refs.add(ref)
        return ref

    @contextlib.contextmanager
    def in_constant_section(self) -> Iterator[None]:
        outer, self.code = self.code, self.sections[CONSTANT]
        yield
        self.code = outer

    def mapped(self, arguments: tuple[Argument, ...]) -> tuple[int | Mapped, ...]:
        """The arguments, with their coefficients moved to the program's constants."""
        for argument in arguments:
            if isinstance(argument, Affine) and argument not in self._mapped:
                self._mapped[argument] = Mapped(len(self.coefficients), argument.parameters)
                self.coefficients += argument.coefficients
        return tuple([self._mapped[a] if isinstance(a, Affine) else a for a in arguments])

    def tensor(
        self, tensor: AnyTensor, arguments: tuple[Argument, ...] = (), order: int = 0
    ) -> Ref:
        if not isinstance(tensor, Constant):
            return self.compute(intern(Write, tensor, self.mapped(arguments), order))
        ref = self.constants.get(tensor)
        if ref is None:
            ref = self.remember(tensor, self.buffer(tensor.array.size))
            self.data[ref[0]] = tensor.array
        return ref

    def filled(self, rows: int, columns: int, identity: bool = False) -> Ref:
        """A new buffer of zeros, or an identity, that later instructions may change."""
        out = self.buffer(rows * columns)
        self.emit(intern(Fill, rows, columns, identity), out)
        return out

    def copy(self, source: Ref, size: int, out: Ref | None = None) -> Ref:
        """A copy that later instructions may change."""
        out = out or self.buffer(size)
        self.emit(intern(FRPR, (size,), (0,), False), out, source)
        return out

    def adjoint(self, matrix: Ref, rows: int, columns: int, batch: tuple[int, ...] = ()) -> Ref:
        return self.compute(intern(FRPR, (rows, columns), (1, 0), True), matrix, batch=batch)
