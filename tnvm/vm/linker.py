"""`Linker`: room for linked code, which serves one structure after another."""

import array
import operator
import struct
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from tnvm.bytecode.program import CONSTANT, Port, Program
from tnvm.errors import BytecodeError
from tnvm.support.host import require_memory
from tnvm.vm import link
from tnvm.vm.executable import Loaded
from tnvm.vm.fragment import Fragment, aligned
from tnvm.vm.numbers import COMPLEX
from tnvm.vm.pointers import WORD, point
from tnvm.vm.unlink import linked_program
from tnvm.vm.words import CODE, INSTRUCTION

SPARE_ROWS = 16  # behind the stack: a solver's right-hand side, and what its tiles overhang
_MOST_REMEMBERED = 256
_ADDRESS = operator.attrgetter("address")


class Linker(Loaded):
    """Links structures of up to `max_params` parameters. Its other buffers grow on demand."""

    def __init__(self, head: Fragment, max_params: int, spare_rows: int = 0) -> None:
        self.head, self.numbers, traits = head, head.numbers, head.traits
        program, self._link = head.program, link.link[COMPLEX].call
        self.places = {name: program.offsets[port.buffer] for name, port in program.ports.items()}
        stack_end = program.arena_size
        if traits.stack:
            rows = max(max_params + spare_rows, 1)
            stack_end = aligned(self.places[traits.stack] + rows * head.row_size)
        order, self.rows, reads = np.empty((3, max_params), np.int64)
        self._in_order = array.array("q", range(max_params))
        self.fragments: Sequence[Fragment] = ()
        self.addresses: dict[Hashable, bytes] = {}  # see `remember`
        self._remembered: list[Fragment] = []  # which keeps those addresses valid
        self.code = CODE.new(order=order, rows=self.rows)
        self.state = link.LINKER.new(
            head=head.struct,
            num_wires=traits.num_wires,
            row_size=head.row_size,
            is_backwards=traits.is_backwards,
            is_summed=traits.is_summed,
            drops_repeats=traits.drops_repeats,
            code=self.code,
            temporaries=stack_end,
            max_gates=-1,
            max_params=max_params,
            in_order=self._in_order.buffer_info()[0],
            reads=reads,
            reaching=np.empty(traits.num_wires, np.int64),
            constant_gates=np.empty(link.SHARED_CONSTANT_GATES, np.int64),
        )
        self.arena_size, self.scratch_size = stack_end, 0

    def link(
        self,
        fragments: Sequence[Fragment],
        num_params: int,
        parameters: Sequence[int] | None = None,
        constants: Sequence[float] = (),
    ) -> bool:
        """Link the gates, in this order. Returns whether machines now need more room."""
        state, code = self.state, self.code
        self.fragments, self._addresses = fragments, array.array("q", map(_ADDRESS, fragments))
        state.fragments, state.num_gates = self._addresses.buffer_info()
        self.parameters = self._in_order if parameters is None else array.array("q", parameters)
        code.parameters, state.num_parameters = self.parameters.buffer_info()
        state.num_constants, code.num_params = len(constants), num_params
        if constants:
            point(code, constants=np.array(constants, float))
        status, sizes = self._link(state.address), (self.arena_size, self.scratch_size)
        while status == link.NO_ROOM and num_params <= state.max_params:
            self.reserve(len(fragments), state.num_words, state.arena_size, state.scratch_size)
            status = self._link(state.address)
        if status != link.LINKED:
            raise BytecodeError("a structure's fragments, parameters and constants do not agree")
        return sizes != (self.arena_size, self.scratch_size)

    def remember(self, keys: Sequence[Hashable]) -> None:
        """Keep the latest fragments, with their `addresses` in a form that `bytes.join` takes."""
        new = {k: f for k, f in zip(keys, self.fragments, strict=True) if k not in self.addresses}
        if len(self.addresses) + len(new) > _MOST_REMEMBERED:
            self.addresses, self._remembered = {}, []
        else:
            self.addresses.update({key: struct.pack("q", f.address) for key, f in new.items()})
            self._remembered += new.values()

    def reserve(self, gates: int, words: int, arena_size: int, scratch_size: int) -> None:
        """Have at least this much room. The code must be linked again before it runs."""
        state = self.state
        if gates > state.max_gates:
            point(state, max_gates=gates, uses=link.USE.empty(gates + 1))
        if words > state.max_words:
            require_memory(words * WORD * len(INSTRUCTION.fields), "the code of this circuit")
            point(state, max_words=words, words=INSTRUCTION.empty(words))
        state.max_arena = self.arena_size = max(self.arena_size, arena_size)
        state.max_scratch = self.scratch_size = max(self.scratch_size, scratch_size)

    def reserve_for(self, fragments: Sequence[Fragment], gates: int) -> None:
        """Have room for any structure of up to this many of these gates."""
        sizes = [fragment.struct for fragment in (self.head, *fragments)]
        words = self.head.length + gates * max(fragment.length for fragment in fragments)
        arena_size = self.state.temporaries + max(size.temporaries for size in sizes)
        arena_size += (1 + gates) * max(size.private for size in sizes)
        self.reserve(gates, words + link.NUM_SECTIONS, arena_size, max(s.scratch for s in sizes))

    def take_over(self) -> None:
        """Let compiled code write the gates, each with parameters of its own, and link them."""
        point(self.state, fragments=np.zeros(self.state.max_gates, np.int64))

    @property
    def nbytes(self) -> int:
        """The size in bytes of this linker and one machine."""
        return self.memory + self.state.nbytes

    @property
    def work(self) -> int:  # type: ignore[override]
        return int(self.state.work)

    @property
    def ports(self) -> Mapping[str, Port]:
        ports, stack = self.head.program.ports, self.head.traits.stack
        if stack is None:
            return ports
        buffer, (_, *row), _ = ports[stack]
        return ports | {
            stack: Port(buffer, tuple(row), np.arange(self.code.num_params) * self.head.row_size)
        }

    @property
    def program(self) -> Program:
        """The latest structure's words, read back as bytecode."""
        return linked_program(self)

    def section(self, name: str) -> int:
        code = self.code
        address: int = code.constant if name == CONSTANT else code.value
        return address if name in (CONSTANT, "value") else code.derivative
