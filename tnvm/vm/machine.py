"""A verified program loaded for the interpreter, and the machines that run it."""

import array
import functools
import math
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tnvm.bytecode.ops import OPCODES, Op
from tnvm.bytecode.program import CONSTANT, Program
from tnvm.bytecode.verify import verify
from tnvm.support.checks import Array
from tnvm.support.host import require_memory
from tnvm.vm.interpreter import END, INTERPRETERS, KERNELS, MACHINE
from tnvm.vm.jit import address_of, aligned_zeros

T = TypeVar("T")
_PAGE = 4096
_ONE_TURN = (0, 1, 0, 0, 0)  # no outer loops, and an innermost one that stands still
_BYTES_PER_INSTRUCTION = 600  # as Python objects and as words
_SMALL_OP = 1 << 16  # elements; the tables of larger ops are not worth keeping


class Executable:
    """A program as the words that the interpreter reads. It is immutable, so threads share it."""

    def __init__(self, program: Program, memory_limit: int | None = None) -> None:
        require_memory(program.memory, "this program", memory_limit)
        verify(program)
        self.program = program
        encoded: dict[Op, _Encoded] = {}
        words: list[int] = []
        starts, offsets = {}, program.offsets
        for name, section in program.sections.items():
            starts[name] = len(words)
            for op, operands, loops, accumulate in section:
                code = encoded.get(op)
                if code is None:
                    encode = _encode_small if max(op.sizes) <= _SMALL_OP else _encode
                    code = encoded[op] = encode(op, program.dtype)
                words += code.opcode, code.address, accumulate
                for buffer, offset in operands:
                    words.append(offsets[buffer] + offset)
                words += code.unused
                words += (len(loops) - 1,) if loops else _ONE_TURN
                for loop in loops[::-1]:
                    words += loop + code.unused
            words.append(END)
        self._tables, self._code = encoded, array.array("q", words)
        self.sections = {name: self._code.buffer_info()[0] + 8 * at for name, at in starts.items()}
        self.scratch_size = max([code.scratch for code in encoded.values()], default=0)

    @property
    def footprint(self) -> int:
        """Roughly the bytes held by this and one machine."""
        count = sum(map(len, self.program.sections.values()))
        return self.program.memory + _BYTES_PER_INSTRUCTION * count

    def offset_of(self, port: str) -> int:
        return self.program.offsets[self.program.ports[port].buffer]


class _Encoded(NamedTuple):
    opcode: int
    address: int  # of `table`
    table: Array
    scratch: int
    unused: tuple[int, ...]  # a zero for each of the three operands that the op lacks


def _encode(op: Op, dtype: np.dtype[Any]) -> _Encoded:
    table, scratch = KERNELS[type(op)].encode(op, dtype)
    unused = (0,) * (3 - len(op.sizes))
    return _Encoded(OPCODES.index(type(op)), address_of(table), table, scratch, unused)


_encode_small = functools.lru_cache(8192)(_encode)


class Machine:
    """The memory in which one thread runs an executable, with its constants in place."""

    def __init__(self, executable: Executable) -> None:
        program = executable.program
        require_memory(program.memory, "this program")
        real = np.dtype(np.float64 if program.dtype == np.complex128 else np.float32)
        # An element's two parts, half a page apart, never compete for a place in the cache.
        page = _PAGE // real.itemsize
        plane = program.arena_size + (page // 2 + 16 - program.arena_size) % page
        self.executable = executable
        self.arena = aligned_zeros(2 * plane, real).reshape(2, plane)
        self._interpret, interpreter = INTERPRETERS[program.dtype].native
        self.state = MACHINE.new(
            interpreter=interpreter,
            arena=self.arena,
            plane=plane,
            scratch=aligned_zeros(2 * executable.scratch_size, real),
        )
        for buffer, values in program.data.items():
            self._put(program.offsets[buffer], values)
        self.run(CONSTANT)

    def run(self, section: str, x: Array | None = None) -> None:
        """`x` must already be checked: contiguous float64, one value for each parameter."""
        if x is not None:
            self.state.x = address_of(x)
        self._interpret(self.state.address, self.executable.sections[section])

    def planes(self, port: str) -> Array:
        """A view of a port's real and imaginary parts, of shape (2, size)."""
        start = self.executable.offset_of(port)
        return self.arena[:, start : start + math.prod(self.executable.program.ports[port].shape)]

    def write(self, port: str, values: Array) -> None:
        self._put(self.executable.offset_of(port), values)

    def read(self, port: str) -> Array:
        real, imag = self.planes(port)
        return np.asarray(real + 1j * imag).reshape(self.executable.program.ports[port].shape)

    def _put(self, start: int, values: Array) -> None:
        flat = values.ravel()
        self.arena[0, start : start + flat.size] = flat.real
        self.arena[1, start : start + flat.size] = flat.imag


class Pool(Generic[T]):
    """Lends each caller its own workspace. No lock is held, so threads and forks never wait."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make, self._idle = make, [make()]
        self.give_back = self._idle.append

    def take(self) -> T:
        try:
            return self._idle.pop()
        except IndexError:
            return self._make()
