"""A program as text."""

from collections.abc import Iterable, Iterator

from tnvm.lang import program as ir

_SHOWN_ENTRIES = 8


def listing(program: ir.TracedProgram) -> str:
    printer = _Printer(program)
    arguments = [f"v{slot}: {kind.__name__}" for slot, kind in enumerate(program.arguments)]
    lines = [*printer.block(program.body), f"    return {printer.values(program.results)}".rstrip()]
    return "\n".join([f"program {program.name}({_abridged(arguments)}):", *lines])


def _abridged(items: list[str]) -> str:
    if len(items) > _SHOWN_ENTRIES:
        items = [*items[: _SHOWN_ENTRIES - 1], "...", items[-1]]
    return ", ".join(items)


class _Printer:
    def __init__(self, program: ir.TracedProgram) -> None:
        self.constants = program.constants

    def value(self, slot: ir.Slot) -> str:
        return repr(self.constants[~slot]) if slot < 0 else f"v{slot}"

    def values(self, slots: Iterable[ir.Slot]) -> str:
        return ", ".join(map(self.value, slots))

    def span(self, span: ir.WireSpan) -> str:
        offset, size = self.value(span.offset), self.value(span.size)
        extent = "" if size == "1" else f":{size}" if offset == "0" else f":{offset}+{size}"
        return f"q{span.variable}[{offset}{extent}]"

    def block(self, block: ir.Block, *moves: tuple[ir.Slot, ir.Slot]) -> list[str]:
        lines = [line for instruction in block for line in self.lines(instruction)]
        return [f"    {line}" for line in (*lines, *self.moves(*moves))]

    def moves(self, *moves: tuple[ir.Slot, ir.Slot]) -> Iterator[str]:
        if moves:
            targets, sources = zip(*moves, strict=True)
            yield f"{self.values(targets)} = {self.values(sources)}"

    def lines(self, instruction: ir.Instruction) -> Iterator[str]:
        match instruction:
            case ir.Compute(result, operator, operands):
                yield f"v{result} = {operator}({self.values(operands)})"
            case ir.Lookup(result, table, index):
                entries = _abridged([self.value(slot) for slot in table])
                yield f"v{result} = [{entries}][{self.value(index)}]"
            case ir.Check(condition):
                yield f"check {self.value(condition)}"
            case ir.Allocate(ir.WireSpan(variable, _, size, radix)):
                wires = "qubits" if radix == 2 else f"qudits of radix {radix}"
                yield f"q{variable} = allocate {self.value(size)} {wires}"
            case ir.Release(span, verify):
                yield f"release q{span.variable}" + ", which must be 0" * verify
            case ir.Apply(gate, targets, params, controls):
                name = gate.name if gate.name.isprintable() else repr(gate.name)
                angles = f"({self.values(params)})" if params else ""
                tests = [f"{self.span(span)} is {self.value(state)}" for span, state in controls]
                where = f" where {' and '.join(tests)}" if tests else ""
                yield f"{name}{angles} {', '.join(map(self.span, targets))}{where}"
            case ir.Measure(result, span):
                yield f"v{result} = measure {self.span(span)}"
            case ir.Reset(span):
                yield f"reset {self.span(span)}"
            case ir.Branch(condition, then, otherwise, merges):
                yield f"if {self.value(condition)}:"
                yield from self.block(then, *[(m.result, m.then) for m in merges])
                if otherwise or merges:
                    yield "else:"
                    yield from self.block(otherwise, *[(m.result, m.otherwise) for m in merges])
            case ir.Loop() | ir.While():
                yield from self.loop(instruction)

    def loop(self, loop: ir.Loop | ir.While) -> Iterator[str]:
        yield from self.moves(*[(carry.slot, carry.initial) for carry in loop.carries])
        if isinstance(loop, ir.Loop):
            rounds = f"range({self.values((loop.start, loop.stop))})"
            yield f"for v{loop.counter} in {f'reversed({rounds})' if loop.backwards else rounds}:"
        else:
            yield "repeat:"
            yield from self.block(loop.test)
            yield f"    stop unless {self.value(loop.condition)}"
        yield from self.block(loop.body, *[(carry.slot, carry.next) for carry in loop.carries])
        yield from self.moves(*[(c.result, c.slot) for c in loop.carries if c.result != c.slot])
