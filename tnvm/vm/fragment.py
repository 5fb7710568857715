"""A fragment's program as relocatable words, in the linker's layout."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tnvm.bytecode.ops import Partial, Tangent, Write
from tnvm.bytecode.program import CONSTANT, Instruction, Program
from tnvm.vm import link
from tnvm.vm.executable import OPERANDS, Words, encode
from tnvm.vm.numbers import Numbers
from tnvm.vm.pointers import address_of, ints
from tnvm.vm.words import INSTRUCTION

_ALIGNMENT = 16  # elements
_BYTES_PER_INSTRUCTION = 1500


class Traits(NamedTuple):
    """What the linker must know of a scheme, beyond its head's code."""

    num_wires: int
    stack: str | None
    is_backwards: bool
    is_summed: bool
    drops_repeats: bool


class Fragment:
    """A gate's verified code, or with no `head` a scheme's. Immutable, so threads share it."""

    def __init__(
        self,
        program: Program,
        numbers: Numbers,
        traits: Traits,
        head: "Fragment | None" = None,
        gauge_steps: Iterable[Mapping[str, int]] = (),
    ) -> None:
        self.program, self.numbers, self.traits, self.head = program, numbers, traits, head
        self._stack = program.ports[traits.stack] if traits.stack else None
        self.row_size = math.prod(self._stack.shape[1:]) if self._stack else 0
        self.regions = _regions(program)
        self._spans = {r: _span(program, self.regions, r) for r in (link.TEMPORARIES, link.PRIVATE)}
        encoded = encode(program, numbers)
        self._held: list[Any] = [encoded.tables]
        sections = [self._section(name, words) for name, words in encoded.sections.items()]
        steps = link.GAUGE_STEP.array(gauge_steps)
        self.struct = link.FRAGMENT.new(
            scheme=head.address if head else 0,
            num_params=program.num_params if head else 0,
            uses=ints(_uses(program)),
            num_constants=len(program.constants),
            temporaries=len(self._spans[link.TEMPORARIES]),
            private=len(self._spans[link.PRIVATE]),
            scratch=encoded.scratch,
            work=encoded.work,
            sections=link.SECTION.array([*sections, {}]),
            num_gauge_steps=len(steps),
            gauge_steps=steps,
        )
        self.address: int = self.struct.address
        self.length = sum(section["length"] for section in sections)
        self.nbytes = _BYTES_PER_INSTRUCTION * (4 + self.length)

    def _section(self, name: str, code: list[Words]) -> dict[str, int]:
        """A section's record, with each offset counted from the start of its region."""
        loads = [{"out": link.PRIVATE}] * len(self.program.data) if name == CONSTANT else []
        relocations = [*loads, *map(self._relocation, self.program.sections[name])]
        for words, relocation in zip(code, relocations, strict=True):
            for field in OPERANDS:
                if (region := relocation.get(field)) in self._spans:
                    words[field] -= self._spans[region].start
        arrays = {
            "words": INSTRUCTION.array(code),
            "relocations": link.RELOCATION.array(relocations),
        }
        self._held.append(arrays)
        return {"length": len(code)} | {field: address_of(array) for field, array in arrays.items()}

    def _relocation(self, instruction: Instruction) -> dict[str, int]:
        op, operands, loops, _ = instruction
        relocation = {f: self.regions[ref[0]] for f, ref in zip(OPERANDS, operands, strict=False)}
        if not self._stack or operands[0][0] != self._stack.buffer:
            return relocation
        if isinstance(op, Partial | Tangent):  # their kernels look up the rows
            return relocation | {"may_accumulate": True}
        if loops:
            return relocation | {"loops_over_rows": True}
        return relocation | {"out": link.ROW, "parameter": operands[0][1] // self.row_size}


def _regions(program: Program) -> dict[int, int]:
    """Where each buffer goes. One that outlives a section is private to its gate."""
    sections = Counter(
        buffer
        for code in program.sections.values()
        for buffer in {buffer for instruction in code for buffer, _ in instruction.operands}
    )
    regions = {b: link.PRIVATE if count > 1 else link.TEMPORARIES for b, count in sections.items()}
    regions.update(dict.fromkeys(program.data, link.PRIVATE))
    return regions | {port.buffer: link.ARENA for port in program.ports.values()}


def _span(program: Program, regions: Mapping[int, int], region: int) -> range:
    buffers = [buffer for buffer in regions if regions[buffer] == region]
    start = min([program.offsets[buffer] for buffer in buffers], default=0)
    end = max([program.offsets[buffer] + program.sizes[buffer] for buffer in buffers], default=0)
    return range(start, aligned(end))


def _uses(program: Program) -> list[int]:
    writes = [i.op for i in program.sections["value"] if isinstance(i.op, Write)]
    counts = Counter(parameter for write in writes for parameter in write.parameters)
    return [counts[parameter] for parameter in range(program.num_params)]


def aligned(offset: int) -> int:
    return -(-offset // _ALIGNMENT) * _ALIGNMENT
