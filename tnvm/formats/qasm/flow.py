"""Conditions, and what OpenQASM 3 adds: variables, modifiers and loops, evaluated on reading."""

import itertools
from collections.abc import Sequence

from tnvm.circuit.directives import VERBATIM
from tnvm.circuit.durations import Duration, checked, stretch
from tnvm.circuit.gates.channel import kind_named
from tnvm.circuit.parameters import Named
from tnvm.formats.qasm import formulas, syntax
from tnvm.formats.qasm.cost import LoopCostForecast
from tnvm.formats.qasm.formulas import Term, reads_bits
from tnvm.formats.qasm.scope import QasmRegister, QasmVariable
from tnvm.formats.qasm.statements import Reader
from tnvm.formats.qasm.syntax import (
    IndexRange,
    Operand,
    Postfix,
    PostfixItem,
    QasmError,
    Statement,
    Unsupported,
)
from tnvm.formats.qasm.types import AT_RUN_TIME, Type, as_width, converted, typed
from tnvm.support.checks import MAX_WIRES, show

_Type = tuple[int, Postfix | None]  # as it is parsed
_TIMES = ("duration", "stretch")
_DECLARATIONS = {*"version include qreg creg qubit bit input variable constant alias gate".split()}


class FlowReader(Reader):
    # Declarations

    def _qubit(self, size: Postfix | None, name: int) -> None:
        self._declare("qubit", name, size)

    def _bit(self, size: Postfix | None, name: int, start: Postfix | Operand | None) -> None:
        if isinstance(start, Postfix) and self.scope.value(start) != 0:
            raise Unsupported("bits that start at anything but 0; measure them", start[0].at)
        self._declare("bit", name, size)
        if isinstance(start, Operand):
            self._measure(start, Operand(name))

    def _input(self, given: _Type, at: int) -> None:
        name, type_ = self.scope.source.tokens[at], self._type(given)
        if type_.name not in ("float", "angle", *_TIMES):
            raise Unsupported(
                f"an input of type {type_.name}; make it a float, or a const", given[0]
            )
        self.effects.clear()
        self.inputs += [] if type_.name in _TIMES else [Named(name)]
        self.scope.declare(at, QasmVariable(type_, None if type_.name in _TIMES else Named(name)))

    def _constant(self, given: _Type, at: int, start: Postfix) -> None:
        self.scope.declare(at, self._holding(QasmVariable(self._type(given), None), start))

    def _variable(self, given: _Type, at: int, start: Postfix | None) -> None:
        variable = QasmVariable(self._type(given), None, len(self.output.tests))
        if variable.type.name == "stretch" and start is None:
            name = self.scope.source.tokens[at]
            self.stretches[name] += 1  # each iteration of a loop declares another
            name += f"_{self.stretches[name]}" * (self.stretches[name] > 1)
            variable = variable._replace(value=stretch(name))
        self.scope.declare(at, variable if start is None else self._holding(variable, start))

    def _assign(self, target: Operand, sign: int, program: Postfix) -> None:
        tokens = self.scope.source.tokens
        variable = self.scope.names.get(name := tokens[target.name])
        if not isinstance(variable, QasmVariable):
            self.scope.select(target, "bit")
            raise Unsupported(AT_RUN_TIME, sign)
        if variable.depth is None or target.selector is not None:
            raise QasmError(
                f"{show(name)} cannot change; only a whole variable that is not const can"
            )
        if tokens[sign] != "=":
            name_item = PostfixItem("name", target.name)
            program = Postfix([name_item, *program, PostfixItem(tokens[sign][:-1], sign, 2)])
        changed, depth = self._holding(variable, program), len(self.output.tests)
        if variable.depth != depth:  # Qiskit copies bits so, for a switch inside a branch
            if isinstance(changed.value, Duration | None) or not reads_bits(changed.value):
                raise Unsupported(AT_RUN_TIME, sign)
            self.scope.names[name] = variable._replace(value=None)
            self.scope.declare(target.name, variable)
        self.scope.names[name] = changed._replace(depth=depth)

    def _holding(self, variable: QasmVariable, program: Postfix) -> QasmVariable:
        if variable.type.name in _TIMES:
            return variable._replace(value=self.scope.duration(program))
        value = self.scope.value(program, is_angle=variable.type.name in ("float", "angle"))
        self.effects.clear()
        self.has_copies |= reads_bits(value)
        return variable._replace(
            value=converted(value, variable.type), num_measured=len(self.scope.measured)
        )

    def _type(self, given: _Type) -> Type:
        at, width = given
        name = self.scope.source.tokens[at]
        return Type(name, None if width is None else as_width(self.scope.value(width)))

    def _alias(self, at: int, operands: Sequence[Operand]) -> None:
        first = self.scope.names.get(self.scope.source.tokens[operands[0].name])
        unit = first.unit if isinstance(first, QasmRegister) else "qubit"
        parts = [self._members(operand, unit) for operand in operands]
        self.cost.add_memory(sum(map(len, parts)))
        members = tuple(itertools.chain(*parts))
        if len(set(members)) < len(members):
            raise QasmError(f"this names the same {unit} twice", at)
        is_single = not operands[1:] and isinstance(self.scope.select(operands[0], unit), int)
        self.scope.declare(at, QasmRegister(unit, members, is_single))

    # Operations

    def _record(self, bit: Operand, qubit: Operand) -> None:
        self._measure(qubit, bit)

    def _record_by_name(self, bit: Operand, at: int, qubit: Operand) -> None:
        """IBM's other measurements, such as measure_2."""
        if (name := self.scope.source.tokens[at]) == "measure_reset":
            self._measure(qubit, bit)
            self._reset(qubit)
        elif kind_named(name) == "measure":
            self._measure(qubit, bit, name)
        else:
            raise QasmError(
                f"unexpected {show(name)}; expected 'measure', or an operator after it", at
            )

    def _measure(self, qubit: Operand, bit: Operand | None, name: str = "measure") -> None:
        super()._measure(qubit, bit, name)
        if bit and self.has_copies:
            self.scope.measured += self._members(bit, "bit")

    def _delay(self, duration: Postfix, operands: Sequence[Operand]) -> None:
        self._directive(self.scope.duration(duration), operands)

    def _box(
        self, length: Postfix | None, notes: Sequence[str] = (), only: Statement | None = None
    ) -> None:
        """Put a box around the block that follows, or around the one statement `only`."""
        duration = None if length is None else checked(self.scope.duration(length))
        label = VERBATIM if syntax.VERBATIM_PRAGMA in notes else None
        annotations = tuple([note for note in notes if note != syntax.VERBATIM_PRAGMA])
        self.cost.add(1, 0)
        self.open_boxes.append(len(self.output.directives))
        self.output.mark("box", (), duration, label, annotations)
        self._run(only) if only else self._block()
        self.output.mark("end", self.output.directives[self.open_boxes.pop()].wires)

    def _nop(self, operands: Sequence[Operand]) -> None:
        """Add idle qubits to the innermost open box."""
        wires = self._wires(operands)
        for index in self.open_boxes[-1:]:
            box = self.output.directives[index]
            self.cost.add(0, len(box.wires) + len(wires))
            self.output.directives[index] = box._replace(wires=(*{*box.wires, *wires},))

    def _annotated(self, at: int, statement: Statement) -> None:
        """A box keeps its annotations, and any other instruction gets a box that does."""
        tokens, places = self.scope.source.tokens, [at]
        while statement.kind == "annotated":
            at, statement = statement.parts
            places.append(at)
        notes = [syntax.unquoted(tokens[place]) for place in places]
        if statement.kind in _DECLARATIONS or self.scope.defining:
            self._run(statement, is_nested=bool(self.scope.depth))
        elif statement.kind == "box":
            self._run(Statement("box", (*statement.parts, notes)))
        else:
            self._box(None, notes, statement)

    def _modified(self, modifiers: Sequence[tuple[int, Postfix | None]], call: Statement) -> None:
        """Apply a gate with modifiers. Controls commute with powers, so they are kept apart."""
        levels, powers = list[int](), list[Term]()
        for at, argument in modifiers:
            word = self.scope.source.tokens[at]
            if word in ("ctrl", "negctrl"):
                count = 1 if argument is None else self.scope.integer(argument)
                if not 0 < count <= MAX_WIRES - len(levels):
                    raise QasmError(
                        f"{word} takes a number of controls from 1 to {MAX_WIRES:,}", at
                    )
                levels += [int(word == "ctrl")] * count
            elif (word == "pow") != (argument is not None):
                raise QasmError("pow takes an exponent in brackets, and inv takes none", at)
            else:
                powers.append(-1 if argument is None else self.scope.angle(argument, True))
        name, arguments, operands = call.parts
        self._call(name, arguments, operands, tuple(levels), tuple(powers[::-1]))

    # Control flow

    def _if_(self, program: Postfix, body: Statement) -> None:
        test, source = self.scope.value(program), self.scope.source
        with self.output.testing(test, program[0].at):
            self._branch(test, True, body)
            if self.version == 3 and source.is_at_else():
                self._branch(test, False, *source.parse_next().parts)

    def _else_(self, body: Statement) -> None:
        raise QasmError("this 'else' follows no 'if'")

    def _branch(self, test: Term, holds: bool, body: Statement) -> None:
        if not isinstance(test, float | int):
            with self.output.where(test, holds), self.scope.block():
                self._run(body)
        elif bool(test) == holds:
            with self.scope.block():
                self._run(body)
        else:
            self._skip(body)

    def _switch(self, program: Postfix) -> None:
        subject, earlier = self.scope.value(program), set[int]()
        with self.output.testing(subject, program[0].at):
            has_default = False
            while statement := self._next_in_block():
                kind, parts = statement
                labels = {*map(self.scope.integer, parts)} if kind == "case" else set()
                if kind != "case" or has_default or len(labels - earlier) < len(parts):
                    raise QasmError(
                        "a switch holds cases of different values, and then one default"
                    )
                test, has_default = _is_among(subject, sorted(labels or earlier)), not labels
                self._branch(test, not has_default, Statement("block", ()))
                earlier |= labels

    def _case(self, *labels: Postfix) -> None:
        raise QasmError("this stands in no switch")

    def _for_(
        self, given: _Type | None, at: int, over: IndexRange | list[Postfix], body: Statement
    ) -> None:
        scope, source = self.scope, self.scope.source
        type_ = Type("int") if given is None else self._type(given)
        if isinstance(over, IndexRange):
            values: Sequence[Term] = (span := scope.span(over))
            count = max(0, -((span.start - span.stop) // span.step))  # `len` may overflow
        else:
            values, count = [scope.value(program) for program in over], len(over)
        self.cost.add(count, 0)
        start, forecast = (source.done, source.tokens), LoopCostForecast(self.cost, count)
        for value in values:
            source.done, source.tokens = start
            if not isinstance(value, float | int):
                raise Unsupported("a loop over values that are known only at run time", at)
            self.cost.add(0, len(source.tokens))
            with scope.block():
                is_plain = given is None and isinstance(value, float)
                counter = value if is_plain else converted(value, type_)
                scope.declare(at, QasmVariable(type_, counter, is_counter=True))
                self._run(body)
            forecast.iteration_done()
        if not count:
            self._skip(body)

    def _skip(self, statement: Statement) -> None:
        """Pass over a statement and all that belongs to it, which need only be well formed."""
        kind, parts = statement
        if kind in ("if_", "else_", "for_", "annotated"):
            self._skip(parts[-1])
            if kind == "if_" and self.scope.source.is_at_else():
                self._skip(self.scope.source.parse_next())
        elif kind in ("block", "box", "gate", "switch", "case"):
            while inner := self._next_in_block():
                self._skip(inner)


def _is_among(subject: Term, values: Sequence[int]) -> Term:
    """The test that `subject` is one of `values`, as a balanced tree to keep it shallow."""
    if len(values) < 2:
        return typed("==", subject, values[0]) if values else False
    halves = values[: len(values) // 2], values[len(values) // 2 :]
    return formulas.combine("||", *[_is_among(subject, half) for half in halves])
