"""Read the statements that OpenQASM 2 and 3 have in common."""

import itertools
import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tnvm.circuit.circuit import Circuit, order_parameters, with_operations
from tnvm.circuit.gates.channel import builtin_channel, kind_named
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.operation import Operation
from tnvm.circuit.parameters import Named
from tnvm.errors import FileError, InvalidValueError, ParseError, ResourceError
from tnvm.formats.qasm import dialects, formulas, syntax
from tnvm.formats.qasm.braket import unitary_in
from tnvm.formats.qasm.cost import MAX_STATEMENTS
from tnvm.formats.qasm.dialects import Dialect
from tnvm.formats.qasm.fast_path import FastPath
from tnvm.formats.qasm.formulas import Term
from tnvm.formats.qasm.macros import (
    SPECIFIED_PHASES,
    Call,
    Callee,
    Macro,
    Marker,
    PhasedGate,
    signature,
)
from tnvm.formats.qasm.output import CircuitBuilder
from tnvm.formats.qasm.scope import PI, QasmRegister, Scope
from tnvm.formats.qasm.syntax import (
    Operand,
    Postfix,
    QasmError,
    Statement,
    StatementStream,
    Unsupported,
)
from tnvm.support.checks import MAX_WIRES, show
from tnvm.support.host import require_memory
from tnvm.support.paths import MAX_BYTES, as_path, decoded, read_bytes

MAX_INCLUDES, MAX_NESTING = 100, 100
_IN_DEFINITIONS = {*"call modified barrier nothing delay for_ if_ block constant annotated".split()}
_VERSIONS = {2: (2,), 3: (3, 3.1)}
_LANGUAGE_GATES = {2: ("U", "CX"), 3: ("U",)}  # of the language itself
_AT_THE_TOP = {"version", "include", "qreg", "qubit", "input", "gate", "opaque"}
_QISKITS_DELAY = re.compile("delay(_[0-9]+)?")  # it numbers those of other lengths
_BYTES_PER_STATEMENT = 400
_REPEATABLE, _MOST_REMEMBERED = {"call", "modified", "measure", "record", "reset"}, 50_000


def checked_length(text: str, earlier: int = 0) -> str:
    if earlier + len(text) > MAX_BYTES:
        raise ParseError(f"the text is longer than the limit of {MAX_BYTES:,} characters")
    return text


class Reader:
    """Each kind of statement has a method, named after its rule in the grammar."""

    def __init__(self, dialect: Dialect, checks_cost_first: bool) -> None:
        self.dialect, self.version = dialect, dialect.version
        self.checks_cost_first = checks_cost_first
        self.output = CircuitBuilder()
        self.scope, self.cost = Scope(dialect, self.output.cost), self.output.cost
        self.sizes = {"qubit": 0, "bit": 0}
        self.registers: dict[str, dict[str, range]] = {"qubit": {}, "bit": {}}
        self.inputs: list[Named] = []
        self.stretches, self.open_boxes = Counter[str](), list[int]()  # the last by directive
        self.has_copies = False  # whether any variable has held measured bits
        self.macros: dict[str, Macro] = {}
        # By its text, what a statement added and cost. That holds while no name changes meaning.
        self.effects: dict[str, tuple[list[Operation], int, int]] = {}
        # After a mistake that may be none in the other version: its place, and if it is good text.
        self.progress: tuple[int, bool, int] | None = None
        self._callees: dict[str, tuple[Callee, tuple[int, int]]] = {}
        self._marked: dict[tuple[Sequence[int], ...], tuple[int, ...]] = {}  # barriers share wires
        self._includes = self._nesting = 0
        self._states_version = False
        self._open_files: list[Path | None] = []

    def read(self, text: str, path: Path | None) -> None:
        """Read a text whose comments have been removed."""
        self.cost.characters += len(text)
        self.cost.statements += (count := text.count(";") + text.count("}"))
        if self.cost.statements > MAX_STATEMENTS:
            raise ParseError(f"the text has more than the limit of {MAX_STATEMENTS:,} statements")
        require_memory(_BYTES_PER_STATEMENT * count, f"reading {count:,} statements")
        outer, source = self.scope.source, StatementStream(text, self.version)
        self.scope.source = source
        self._open_files.append(path)
        try:
            self._run_all(source)
        except (InvalidValueError, ResourceError, RecursionError) as error:
            line, column = source.place_of(error)
            if type(error) in (QasmError, Unsupported):
                self.progress = line, type(error) is Unsupported, column
            message = "this nests too deeply" if isinstance(error, RecursionError) else str(error)
            raise ParseError(message, line, column) from None
        self._open_files.pop()
        self.scope.source = outer

    def _run_all(self, source: StatementStream) -> None:
        pieces, effects, cost, output = source.pieces, self.effects, self.cost, self.output
        operations, directives, phases = output.operations, output.directives, output.phases
        fast_path = FastPath(self.scope.names, self._callees, output).add
        while source.done < len(pieces):
            if effect := effects.get(piece := pieces[source.done]):
                source.done += 1
                cost.add(effect[1], effect[2])
                operations += () if self.only_counts() else effect[0]
                continue
            if not self.has_copies and (terms := fast_path(piece)):
                source.done += 1
                cost.add(1, terms)
                continue
            kind, parts = source.parse_next()
            start, count, terms = len(operations), cost.operations, cost.terms
            marks = len(directives) + len(phases)
            getattr(self, f"_{kind}")(*parts)
            is_plain = kind in _REPEATABLE and marks == len(directives) + len(phases)
            if is_plain and len(effects) < _MOST_REMEMBERED and not self.has_copies:
                effects[piece] = operations[start:], cost.operations - count, cost.terms - terms

    def only_counts(self) -> bool:
        """Whether to count cost without building, so that a huge expansion fails early."""
        return self.checks_cost_first and self.cost.operations > 50_000 + 5 * self.cost.statements

    def circuit(self) -> Circuit:
        declared, physical = self.sizes["qubit"], self.scope.num_physical
        if declared and physical:
            raise ParseError("declared qubits cannot be mixed with physical ones such as $0", 1, 1)
        if not (declared or physical):
            line = "qreg q[2];" if self.version == 2 else "qubit[2] q;"
            raise ParseError(f"no qubits are declared; a circuit needs a line like '{line}'", 1, 1)
        bits, qubits = self.registers["bit"], self.registers["qubit"]
        empty = Circuit(
            declared or physical, self.sizes["bit"], bits, qubits, physical=not declared
        )
        everything = tuple(range(declared or physical))
        directives = [
            mark if mark.wires or mark.kind in ("box", "end") else mark._replace(wires=everything)
            for mark in self.output.directives
        ]
        circuit = with_operations(empty, self.output.operations, directives)
        circuit.global_phase = math.remainder(math.fsum(self.output.phases), math.tau)
        order_parameters(circuit, self.inputs)
        return circuit

    def _run(self, statement: Statement, is_nested: bool = True) -> None:
        """Run a statement that lies inside another, or behind an annotation."""
        kind, parts = statement
        if self.scope.defining and kind not in _IN_DEFINITIONS:
            raise QasmError("a definition holds only gates and barriers; is a '}' missing?")
        if kind in _AT_THE_TOP and is_nested:
            raise QasmError("this cannot stand inside a block or a loop; is a '}' missing?")
        if self._nesting >= MAX_NESTING:
            raise QasmError(f"blocks, loops and tests nest deeper than the limit of {MAX_NESTING}")
        self._nesting += 1
        getattr(self, f"_{kind}")(*parts)
        self._nesting -= 1

    def _next_in_block(self) -> Statement | None:
        source = self.scope.source
        if source.done == len(source.pieces):
            macro = self.scope.defining
            what = f"the definition of {show(macro.name)}" if macro else "a block"
            raise QasmError(f"{what} has no closing '}}'")
        statement = source.parse_next()
        self.cost.add(0, len(source.tokens) * bool(self._nesting))  # a loop may repeat it
        return None if statement.kind == "end" else statement

    def _block(self) -> None:
        with self.scope.block():
            while statement := self._next_in_block():
                self._run(statement)

    def _end(self) -> None:
        raise QasmError("this '}' closes no definition or block")

    def _nothing(self) -> None:
        """A lone semicolon."""

    # Declarations

    def _version(self, at: int) -> None:
        number, self._states_version = self.scope.source.tokens[at], True
        if formulas.literal(number) not in _VERSIONS[self.version]:
            raise QasmError(
                f"this is OpenQASM {number[:10]}, and tnvm reads 2.0, 3.0 and 3.1, one to a file",
                at,
            )

    def _include(self, at: int) -> None:
        name = self.scope.source.tokens[at][1:-1]
        if name in dialects.LIBRARIES[self.version]:
            return
        self._includes += 1
        if self._includes > MAX_INCLUDES:
            raise QasmError(f"more than the limit of {MAX_INCLUDES} files are included")
        parent = self._open_files[-1]
        path = (parent.parent if parent else Path()) / as_path(name)
        if not os.path.isfile(path):  # a pipe or a device could keep us waiting
            place = "beside the file that includes it" if parent else "in the working folder"
            raise QasmError(f"the included file {show(name)} is not {place}", at)
        if (path := path.resolve()) in self._open_files:
            raise QasmError(f"{show(name)} includes itself")
        try:
            text = checked_length(decoded(read_bytes(path)), self.cost.characters)
            self.read(syntax.without_comments(text), path)
        except (ParseError, FileError) as error:
            raise QasmError(f"in the included file {show(name)}: {error}") from None

    def _qreg(self, name: int, size: Postfix | None) -> None:
        self._declare("qubit", name, size)

    def _creg(self, name: int, size: Postfix | None) -> None:
        self._declare("bit", name, size)

    def _declare(self, unit: str, at: int, size: Postfix | None) -> None:
        start, count = self.sizes[unit], 1 if size is None else self.scope.integer(size)
        if count < 0:
            raise QasmError(f"a register cannot have {show(count)} {unit}s", at)
        if max(start + count, len(self.registers[unit])) > MAX_WIRES:
            raise QasmError(f"the registers hold more than the limit of {MAX_WIRES:,} {unit}s")
        members = range(start, start + count)
        self.scope.declare(at, QasmRegister(unit, members, size is None))
        self.sizes[unit] += count
        if not self.scope.depth:
            self.registers[unit][self.scope.source.tokens[at]] = members

    def _gate(self, name: int, params: Sequence[int], qubits: Sequence[int]) -> None:
        self.scope.defining = macro = self._new_macro(name, params, qubits)
        self._block()
        self.scope.defining = None
        macro.match_library_gate()
        self._define(macro)

    def _opaque(self, name: int, params: Sequence[int], qubits: Sequence[int]) -> None:
        macro = self._new_macro(name, params, qubits)
        if _QISKITS_DELAY.fullmatch(macro.name) and signature(macro) == (1, 1):
            macro.append(Call(Marker.DELAY, (0,), (*macro.params,)))
        else:
            macro.is_opaque = True
        self._define(macro)

    def _new_macro(self, at: int, params: Sequence[int], qubits: Sequence[int]) -> Macro:
        tokens, taken = self.scope.source.tokens, set(PI)
        if tokens[at] in self.macros or tokens[at] in _LANGUAGE_GATES[self.version]:
            raise QasmError(f"the gate {show(tokens[at])} is already defined", at)
        for local in (*params, *qubits):
            if tokens[local] in taken:
                raise QasmError(f"the name {show(tokens[local])} is already in use here", local)
            taken.add(tokens[local])
        self.cost.add_memory(len(taken))
        positions = ({tokens[at]: k for k, at in enumerate(names)} for names in (params, qubits))
        return Macro(tokens[at], next(positions), next(positions))

    def _define(self, macro: Macro) -> None:
        self.macros[macro.name] = macro
        if self._callees.pop(macro.name, None):
            self.effects.clear()

    # Operations

    def _members(self, operand: Operand, unit: str) -> Sequence[int]:
        chosen = self.scope.select(operand, unit)
        return range(chosen, chosen + 1) if isinstance(chosen, int) else chosen

    def _check_unused(self, operands: Sequence[Operand]) -> None:
        if macro := self.scope.defining:
            self._positions(macro, operands)
        else:
            self.cost.add(0, sum([len(self._members(operand, "qubit")) for operand in operands]))

    def _barrier(self, operands: Sequence[Operand]) -> None:
        self._directive(Marker.BARRIER, operands)

    def _directive(self, callee: Callee, operands: Sequence[Operand]) -> None:
        """A barrier or a delay. Without operands it is on all qubits."""
        if macro := self.scope.defining:
            marked = dict.fromkeys(self._positions(macro, operands) or macro.qubits.values())
            self.cost.add_memory(1)
            if marked:
                macro.append(Call(callee, tuple(marked), ()))
        elif (wires := self._wires(operands)) or not operands:
            self.output.apply(Call(callee, wires, ()))

    def _wires(self, operands: Sequence[Operand]) -> tuple[int, ...]:
        chosen = tuple([self._members(operand, "qubit") for operand in operands])
        is_new = chosen not in self._marked
        self.cost.add(0, sum([len(group) for group in chosen if is_new or type(group) is tuple]))
        if is_new:
            self._marked[chosen] = tuple(dict.fromkeys(itertools.chain(*chosen)))
        return self._marked[chosen]

    def _pragma(self, at: int, operands: Sequence[Operand]) -> None:
        text = syntax.unquoted(self.scope.source.tokens[at])
        if not operands:
            self.output.mark("pragma", (), None, text)
            return
        gate = unitary_in(text[text.find("(") :])
        wires = tuple([wire for operand in operands for wire in self._members(operand, "qubit")])
        if gate.radices != (2,) * len(wires):
            raise QasmError(f"this matrix does not act on {len(wires)} qubits")
        self.cost.add(1, 4 ** len(wires))
        self.output.add(gate, _distinct(wires, gate.name, 0))

    def _measure(self, qubit: Operand, bit: Operand | None, name: str = "measure") -> None:
        wires = self._members(qubit, "qubit")
        dits = [None] * len(wires) if bit is None else self._members(bit, "bit")
        if len(wires) != len(dits):
            raise QasmError(
                f"measure needs as many bits as qubits, not {len(dits)} for {len(wires)}"
            )
        self._add_channels(name, wires, dits)

    def _reset(self, qubit: Operand, name: str = "reset") -> None:
        wires = self._members(qubit, "qubit")
        self._add_channels(name, wires, [None] * len(wires))

    def _add_channels(self, name: str, wires: Sequence[int], dits: Sequence[int | None]) -> None:
        self.cost.add(len(wires), len(wires))
        channel = builtin_channel(name, 2)
        for wire, dit in () if self.only_counts() else zip(wires, dits, strict=True):
            self.output.add(channel, (wire,), (), dit)

    def _call(
        self,
        at: int,
        arguments: Sequence[Postfix],
        operands: Sequence[Operand],
        levels: tuple[int, ...] = (),
        powers: tuple[Term, ...] = (),
    ) -> None:
        scope = self.scope
        name = scope.source.tokens[at]
        if name not in self._callees and name not in self.macros and kind_named(name) == "reset":
            if not (arguments or operands[1:] or levels or powers or scope.defining) and operands:
                return self._reset(operands[0], name)
        callee, counts = self._callees.get(name) or self._find(name, at)
        if (levels or powers or scope.defining) and self.dialect is Dialect.VERSION_3:
            if isinstance(callee, Gate) and name in SPECIFIED_PHASES:
                callee = PhasedGate(callee, SPECIFIED_PHASES[name])
        if counts != (len(arguments), len(operands) - len(levels)):
            if callee is Marker.PHASE and len(arguments) == 1 and len(operands) > len(levels):
                self._check_unused(operands[len(levels) :])  # a phase is the same on any qubits
                operands = operands[: len(levels)]
            elif counts[0] != len(arguments):
                raise QasmError(
                    f"{show(name)} takes {counts[0]} parameters, not {len(arguments)}", at
                )
            else:
                wanted = counts[1] + len(levels)
                raise QasmError(f"{show(name)} acts on {wanted} qubits, not {len(operands)}", at)
        angles = tuple([scope.angle(argument) for argument in arguments])
        if callee is Marker.PHASE and self.version == 2:  # PennyLane's GlobalPhase(a) is e^(-ia)
            angles = (formulas.combine("-", 0.0, *angles),)
        if macro := scope.defining:
            self.cost.add_memory(
                1 + sum([a.size for a in angles if isinstance(a, formulas.Formula)])
            )
            positions = _distinct(self._positions(macro, operands), name, at)
            macro.append(Call(callee, positions, angles, levels, powers))
            return
        chosen: tuple[Any, ...] = tuple([scope.select(operand, "qubit") for operand in operands])
        sizes = {len(group) for group in chosen if type(group) is not int}
        if len(sizes) > 1:
            raise QasmError(
                f"registers of different sizes, {show(sorted(sizes))}, cannot be paired"
            )
        is_plain = not (sizes or levels or powers) and {*map(type, angles)} <= {float}
        if type(callee) is Gate and is_plain:
            self.cost.add(1, len(chosen) + len(angles))
            self.output.add(callee, _distinct(chosen, name, at), angles)  # type: ignore[arg-type]
            return
        call, count = Call(callee, chosen, angles, levels, powers), sizes.pop() if sizes else 1
        call.charge(self.cost, count)
        for k in range(0 if self.only_counts() else count):
            wires = tuple([group if type(group) is int else group[k] for group in chosen])
            self.output.apply(Call(callee, _distinct(wires, name, at), angles, levels, powers))

    def _find(self, name: str, at: int) -> tuple[Callee, tuple[int, int]]:
        if name in self.macros:
            callee: Callee = self.macros[name]
        elif name in dialects.BUILT_IN[self.version]:
            callee = dialects.built_in(name)
        elif name == "gphase" and (self.version == 3 or self._states_version):
            callee = Marker.PHASE
        else:
            is_near = name.lower() in dialects.BUILT_IN[self.version]
            hint = f"did you mean {name.lower()!r}?" if is_near else "define it first"
            raise QasmError(f"unknown gate {show(name)}; {hint}", at)
        return self._callees.setdefault(name, (callee, signature(callee)))

    def _positions(self, macro: Macro, operands: Sequence[Operand]) -> tuple[int, ...]:
        tokens = self.scope.source.tokens
        for at, selector in operands:
            if tokens[at] not in macro.qubits:
                raise QasmError(
                    f"{show(tokens[at])} is not one of the qubits of {show(macro.name)}", at
                )
            if selector is not None:
                raise QasmError("the qubits of a definition take no index", at)
        return tuple([macro.qubits[tokens[at]] for at, _ in operands])


def _distinct(wires: tuple[int, ...], gate: str, at: int) -> tuple[int, ...]:
    if len(set(wires)) != len(wires):
        raise QasmError(f"{show(gate)} is given the same qubit twice", at)
    return wires
