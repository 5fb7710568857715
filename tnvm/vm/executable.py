"""A verified program as the words that the interpreter reads."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tnvm.bytecode.ops import Op, Write
from tnvm.bytecode.program import CONSTANT, Loop, Port, Program
from tnvm.bytecode.sums import Paulis, Sparse
from tnvm.bytecode.verify import verify
from tnvm.support.host import require_memory
from tnvm.support.recent import remembered
from tnvm.vm.kernels import ENCODERS
from tnvm.vm.kernels.fill import encode_data
from tnvm.vm.numbers import Numbers
from tnvm.vm.pointers import Struct, address_of, ints
from tnvm.vm.words import BATCH, CODE, INSTRUCTION, LOOP, Encoding

_FLOPS_PER_INSTRUCTION = 1000  # what starting one is worth
_BYTES_PER_INSTRUCTION = 700  # as Python objects and as words
OPERANDS = "out", "left", "right"

Words = dict[str, int]  # an INSTRUCTION's fields


class Loaded(ABC):
    """Code that a machine can run, whether it was planned or linked."""

    numbers: Numbers
    code: Struct
    arena_size: int  # in elements
    scratch_size: int
    work: int  # the flops of one run, with a charge for each instruction
    places: Mapping[str, int]  # of each port in the arena

    @property
    @abstractmethod
    def program(self) -> Program: ...

    @property
    @abstractmethod
    def ports(self) -> Mapping[str, Port]: ...

    @abstractmethod
    def section(self, name: str) -> int:
        """The address of its first instruction."""

    @property
    def memory(self) -> int:
        """The bytes of one machine's arena."""
        return self.arena_size * self.numbers.dtype.itemsize * self.numbers.lanes


class Executable(Loaded):
    """A planned program. It is immutable, so threads share it."""

    def __init__(
        self, program: Program, memory_limit: int | None = None, has_lanes: bool = False
    ) -> None:
        self.numbers, self.arena_size = Numbers(program.dtype, has_lanes), program.arena_size
        require_memory(self.memory, "this program", memory_limit)
        self._program, self._encoded = program, encode(program, self.numbers)
        self._words = {
            name: INSTRUCTION.array([*words, {}]) for name, words in self._encoded.sections.items()
        }
        self._encoded.sections.clear()
        self.scratch_size, self.work = self._encoded.scratch, self._encoded.work
        self.places = {name: program.offsets[port.buffer] for name, port in program.ports.items()}
        _, value, derivative, *_ = *self._words.values(), *[INSTRUCTION.array([{}])] * 2
        writes = (i.op for code in program.sections.values() for i in code)
        used = [p for op in writes if isinstance(op, Write) for p in op.parameters]
        every = np.arange(program.num_params)
        order = [*dict.fromkeys(used), *np.delete(every, used).tolist()] if used else every
        self.code = CODE.new(
            constant=self._words[CONSTANT],
            value=value,
            derivative=derivative,
            num_params=program.num_params,
            parameters=every,
            constants=program.constants,
            order=ints(order),
            num_rows=program.num_params,
            rows=every,
        )

    @property
    def program(self) -> Program:
        return self._program

    @property
    def ports(self) -> Mapping[str, Port]:
        return self._program.ports

    def section(self, name: str) -> int:
        return address_of(self._words[name])

    @property
    def nbytes(self) -> int:
        """The approximate size in bytes of this code and one machine."""
        words = _BYTES_PER_INSTRUCTION * sum(map(len, self._words.values()))
        return self.memory + words + self._encoded.data + 16 * self.code.num_params


class Encoded(NamedTuple):
    sections: dict[str, list[Words]]  # the constant one begins by loading each buffer of data
    tables: list[Any]  # which the words point to
    scratch: int
    work: int
    data: int  # the bytes in the tables of observables


def encode(program: Program, numbers: Numbers) -> Encoded:
    verify(program)
    known: dict[Any, Words] = {}
    tables: list[Any] = []
    scratches, held = [0], list[int]()

    def words_of(
        encoding: Encoding, loops: tuple[Loop, ...] = (), accumulate: bool = False
    ) -> Words:
        kernel_loops = bool(encoding.batched and (loops or accumulate))
        kernel = encoding.batched if kernel_loops else encoding.kernel
        batch = _batch_table(loops, kernel_loops)
        tables.extend((encoding.table, batch))
        scratches.append(encoding.scratch)
        return {
            "kernel": kernel[numbers].address if kernel else 0,
            "table": encoding.table.address,
            "accumulate": accumulate,
            "iterations": loops[-1][0] if loops else 1,
            "batch": batch.address,
        }

    sections: dict[str, list[Words]] = {name: [] for name in program.sections}
    for buffer, array in program.data.items():
        sections[CONSTANT].append(words_of(encode_data(array)) | {"out": program.offsets[buffer]})
    for name, section in program.sections.items():
        for op, operands, loops, accumulate in section:
            if (key := (op, loops, accumulate)) not in known:
                known[key] = words_of(encoding := _encode_op(op, numbers), loops, accumulate)
                held += [encoding.table.nbytes] if isinstance(op, Paulis | Sparse) else []
            words = known[key].copy()
            for field, (buffer, offset) in zip(OPERANDS, operands, strict=False):
                words[field] = program.offsets[buffer] + offset
            sections[name].append(words)
    count = sum(len(words) for name, words in sections.items() if name != CONSTANT)
    data = sum(held)
    return Encoded(
        sections, tables, max(scratches), program.flops + _FLOPS_PER_INSTRUCTION * count, data
    )


@remembered
def _encode_op(op: Op, numbers: Numbers) -> Encoding:
    return ENCODERS[type(op)](op, numbers)


@remembered
def _batch_table(loops: Sequence[Loop], kernel_loops: bool) -> Struct:
    records = [dict(zip(LOOP.fields, loop, strict=False)) for loop in reversed(loops)]
    return BATCH.new(
        is_one_call=len(loops) <= kernel_loops,
        kernel_loops=kernel_loops,
        depth=len(loops),
        loops=LOOP.array(records or [{}]),
    )
