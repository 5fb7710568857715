"""Read linked words back as a program, for the listing, the verifier and the reference interpreter.

The ops come from the fragments. Every offset, count and number comes from the words.
"""

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tnvm.bytecode.ops import Op, Partial, Tangent, Write
from tnvm.bytecode.program import CONSTANT, Instruction, Program, Ref
from tnvm.support.checks import Array
from tnvm.vm import link
from tnvm.vm.executable import OPERANDS
from tnvm.vm.fragment import Fragment

if TYPE_CHECKING:
    from tnvm.vm.linker import Linker


def linked_program(linker: "Linker") -> Program:
    reader, head = _WordReader(linker), linker.head
    uses = linker.state.held["uses"]
    gates = [*enumerate(linker.fragments, 1)]
    sections: dict[str, list[Instruction]] = {}
    for number, name in enumerate(head.program.sections):
        is_backwards = number == link.DERIVATIVE and head.traits.is_backwards
        sections[name] = [
            instruction
            for k, fragment in [(0, head), *(gates[::-1] if is_backwards else gates)]
            if name != CONSTANT or not uses[k]["is_repeat"]
            for instruction in reader.section(name, fragment, k)
        ]
        next(reader.words)  # the end of the section
    constants = linker.code.held.get("constants", np.empty(0))[: linker.state.num_constants]
    return Program(
        sections,
        dict(linker.ports),
        reader.data,
        linker.code.num_params,
        constants,
        reader.sizes,
        reader.offsets,
        linker.state.arena_size,
        linker.numbers.dtype,
    )


class _WordReader:
    def __init__(self, linker: "Linker") -> None:
        self.linker, words = linker, linker.state.held["words"]
        self.words = (dict(zip(words.dtype.names, row, strict=True)) for row in words.tolist())
        head, count = linker.head.program, len(linker.head.program.ports)  # its first buffers
        self.sizes, self.offsets = head.sizes[:count], head.offsets[:count]
        if linker.head.traits.stack:
            self.sizes[-1] = linker.state.temporaries - self.offsets[-1]
        self.data: dict[int, Array] = {}
        self._buffers: dict[Any, int] = {}

    def section(self, name: str, fragment: Fragment, use: int) -> Iterator[Instruction]:
        program = fragment.program
        for buffer, array in program.data.items() if name == CONSTANT else ():
            self.data[self._ref(fragment, use, (buffer, 0), next(self.words)["out"])[0]] = array
        for op, operands, loops, _ in program.sections.get(name, ()):
            words = next(self.words)
            places = zip(operands, map(words.get, OPERANDS), strict=False)
            refs = tuple([self._ref(fragment, use, ref, at) for ref, at in places])
            loops = (*loops[:-1], (words["iterations"], *loops[-1][1:])) if loops else ()
            renumbered = self._renumbered(op, words["parameters"], words["constants"])
            if renumbered and words["iterations"]:
                yield Instruction(renumbered, refs, loops, bool(words["accumulate"]))

    def _ref(self, fragment: Fragment, use: int, ref: Ref, at: Any) -> Ref:
        (buffer, offset), region = ref, fragment.regions[ref[0]]
        if region == link.ARENA:
            return buffer, at - self.offsets[buffer]
        key = at - offset if region == link.PRIVATE else (use, buffer)
        if key not in self._buffers:
            self._buffers[key] = len(self.sizes)
            self.sizes.append(fragment.program.sizes[buffer])
            self.offsets.append(at - offset)
        return self._buffers[key], offset

    def _renumbered(self, op: Op, first: int, constant: int) -> Op | None:
        """The op with the numbers of the whole program, or None if it has nothing to write."""
        if isinstance(op, Write):
            places = self.linker.parameters[first : first + max(op.parameters, default=-1) + 1]
            arguments = [
                places[a] if isinstance(a, int) else a.renumbered(places, constant)
                for a in op.arguments
            ]
            return dataclasses.replace(op, arguments=tuple(arguments))
        if isinstance(op, Partial | Tangent):
            found = [
                int(self.linker.rows[self.linker.parameters[first + k]])
                for k in op.written.values()
            ]
            rows = tuple([row if row >= 0 else None for row in found])
            return dataclasses.replace(op, rows=rows) if max(found) >= 0 else None
        return op
