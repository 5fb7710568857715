"""Instructions, and the program that holds them with its buffers."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tnvm.bytecode.ops import Op
from tnvm.support.checks import Array

CONSTANT = "constant"  # the section that runs once, when a machine is made

Ref = tuple[int, int]  # a buffer's number, and an offset into it
Loop = tuple[int, ...]  # a count, then how far each operand moves in each iteration


class Instruction(NamedTuple):
    """An op on `operands`: its output, then its inputs. `loops` make it a batched one."""

    op: Op
    operands: tuple[Ref, ...]
    loops: tuple[Loop, ...] = ()
    accumulate: bool = False  # add to the output instead of replacing it

    @property
    def flops(self) -> int:
        return self.op.flops * math.prod([loop[0] for loop in self.loops])


class Port(NamedTuple):
    """A buffer that the host fills or reads.

    With `rows`, the port is a stack of tensors of `shape`: `rows` has the offset of each in the
    buffer, or -1 for one that is zero.
    """

    buffer: int
    shape: tuple[int, ...]
    rows: Array | None = None

    @property
    def full_shape(self) -> tuple[int, ...]:
        return self.shape if self.rows is None else self.rows.shape + self.shape

    @property
    def offsets(self) -> Array:
        return np.zeros(1, np.int64) if self.rows is None else self.rows.ravel()


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """Bytecode. `str(program)` is its listing. Sizes and offsets count complex elements."""

    sections: dict[str, list[Instruction]]  # each may use what earlier ones left in the arena
    ports: dict[str, Port]
    data: dict[int, Array]  # the buffers that are loaded before the constant section runs
    num_params: int
    constants: Array  # fixed angles, and the coefficients of expressions
    sizes: list[int]  # of each buffer
    offsets: list[int]  # of each buffer in the arena
    arena_size: int
    dtype: np.dtype[np.complexfloating]

    @cached_property
    def flops(self) -> int:
        """Floating-point operations in one run, without those of the write functions."""
        return sum(self.flops_of(name) for name in self.sections if name != CONSTANT)

    def flops_of(self, section: str) -> int:
        return sum(instruction.flops for instruction in self.sections[section])

    @property
    def memory(self) -> int:
        """The arena's size in bytes."""
        return self.arena_size * self.dtype.itemsize

    def __str__(self) -> str:
        from tnvm.bytecode.listing import listing

        return listing(self)

    def __repr__(self) -> str:
        count = sum(map(len, self.sections.values()))
        return f"<Program: {count} instructions, {self.flops:,} flops, {self.memory:,} bytes>"
