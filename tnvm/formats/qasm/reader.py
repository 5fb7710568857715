"""From the statements of OpenQASM 2 to a circuit."""

import itertools
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from tnvm.circuit.barriers import Barrier
from tnvm.circuit.channel import builtin_channel
from tnvm.circuit.circuit import Circuit, with_operations
from tnvm.circuit.gate import Gate
from tnvm.circuit.library import library_gate
from tnvm.circuit.operation import ALWAYS, Condition, Operation
from tnvm.errors import FileError, InvalidValueError, ParseError
from tnvm.formats.qasm import angles, syntax
from tnvm.formats.qasm.macros import BUILT_IN, MAX_OPERATIONS, Call, Cost, Macro, expand, signature
from tnvm.formats.qasm.syntax import Mistake, Operand, Statement
from tnvm.support.checks import MAX_WIRES, show
from tnvm.support.paths import MAX_BYTES, as_path, read_bytes

MAX_INCLUDES = 100


def read(text: str, path: Path | None = None) -> Circuit:
    """The circuit of some text. Includes lie beside `path`, or else in the working folder."""
    reader = _Reader(is_wary=True)
    reader.read(text, path)
    if reader.only_counts():
        reader = _Reader(is_wary=False)
        reader.read(text, path)
    return reader.circuit()


def text_of(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace")  # comments may be in any encoding


class _Registers:
    """The registers of qubits, or those of bits. They are numbered in the order declared."""

    def __init__(self, keyword: str, unit: str) -> None:
        self.keyword, self.unit = keyword, unit
        self.ranges: dict[str, range] = {}
        self.size = 0

    def declare(self, name: str, size: int) -> None:
        if max(self.size + size, len(self.ranges)) > MAX_WIRES:
            raise Mistake(f"the registers hold more than the limit of {MAX_WIRES:,} {self.unit}s")
        self.ranges[str(name)] = range(self.size, self.size + size)
        self.size += size

    def select(self, operand: Operand) -> range:
        name, position = operand
        if name not in self.ranges:
            raise Mistake(
                f"{show(str(name))} is not a register of {self.unit}s; "
                f"declare it first, with {self.keyword}",
                name,
            )
        whole = self.ranges[name]
        if position is None:
            return whole
        if position >= len(whole):
            raise Mistake(
                f"index {show(position)} is out of range for {show(str(name))}, "
                f"of size {len(whole)}",
                name,
            )
        return whole[position : position + 1]


class _Reader:
    """Each kind of statement has a method, named after its rule in the grammar."""

    def __init__(self, is_wary: bool) -> None:
        self.is_wary = is_wary
        self.qubits, self.bits = _Registers("qreg", "qubit"), _Registers("creg", "bit")
        self.macros: dict[str, Macro] = {}
        self.defining: Macro | None = None
        self.conditions: dict[tuple[str, int], Condition] = {}
        self.operations: list[Operation] = []
        self.barriers: list[Barrier] = []
        self.marked: dict[
            tuple[range, ...], tuple[int, ...]
        ] = {}  # like barriers share their wires
        self.phases: list[float] = []
        self.cost = Cost()
        self.characters = self.statements = self.includes = 0
        self.open_files: list[Path | None] = []

    def read(self, text: str, path: Path | None) -> None:
        self.characters += len(text)
        if self.characters > MAX_BYTES:
            raise ParseError(f"the text is longer than the limit of {MAX_BYTES:,} characters")
        text = syntax.without_comments(text)
        self.statements += text.count(";") + text.count("}")
        if self.statements > MAX_OPERATIONS:
            raise ParseError(f"the text has more than the limit of {MAX_OPERATIONS:,} statements")
        self.open_files.append(path)
        offset = 0
        try:
            for offset, piece in syntax.split(text):  # noqa: B007 (an error reads the offset)
                kind, parts = syntax.parse(piece)
                if self.defining and kind not in ("call", "barrier", "nothing", "end"):
                    raise Mistake("a definition holds only gates and barriers; is a '}' missing?")
                getattr(self, f"_{kind}")(*parts)
            if self.defining:
                raise Mistake(f"the definition of {show(self.defining.name)} has no closing '}}'")
        except InvalidValueError as error:
            offset += error.offset if isinstance(error, Mistake) else 0
            line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
            raise ParseError(str(error), line, column) from None
        self.open_files.pop()

    def only_counts(self) -> bool:
        """A short text that expands a lot is first read without building, to meet a limit early."""
        return self.is_wary and self.cost.operations > 50_000 + 5 * self.statements

    def circuit(self) -> Circuit:
        if not self.qubits.size:
            raise ParseError(
                "no qubits are declared; a circuit needs a line like 'qreg q[2];'", 1, 1
            )
        circuit = Circuit(self.qubits.size, self.bits.size, self.bits.ranges, self.qubits.ranges)
        circuit = with_operations(circuit, self.operations, self.barriers)
        circuit.global_phase = math.remainder(math.fsum(self.phases), math.tau)
        return circuit

    # Declarations

    def _nothing(self) -> None:
        """A lone semicolon."""

    def _version(self, number: str) -> None:
        if float(number) != 2:
            raise Mistake(
                f"this is OpenQASM {number[:10]}, and tnvm reads OpenQASM 2.0; export it as that",
                number,
            )

    def _include(self, quoted: str) -> None:
        name = quoted[1:-1]
        if name == "qelib1.inc":
            return
        self.includes += 1
        if self.includes > MAX_INCLUDES:
            raise Mistake(f"more than the limit of {MAX_INCLUDES} files are included")
        parent = self.open_files[-1]
        path = (parent.parent if parent else Path()) / as_path(name)
        if not os.path.isfile(path):  # a pipe or a device could keep us waiting
            place = "beside the file that includes it" if parent else "in the working folder"
            raise Mistake(f"the included file {show(name)} is not {place}", quoted)
        if (path := path.resolve()) in self.open_files:
            raise Mistake(f"{show(name)} includes itself")
        try:
            self.read(text_of(read_bytes(path)), path)
        except (ParseError, FileError) as error:
            raise Mistake(f"in the included file {show(name)}: {error}") from None

    def _qreg(self, name: str, size: int) -> None:
        self._declare(self.qubits, name, size)

    def _creg(self, name: str, size: int) -> None:
        self._declare(self.bits, name, size)

    def _declare(self, registers: _Registers, name: str, size: int) -> None:
        if name in self.qubits.ranges or name in self.bits.ranges:
            raise Mistake(f"the register {show(str(name))} is declared twice", name)
        registers.declare(name, size)

    def _gate(self, name: str, params: Sequence[str], qubits: Sequence[str]) -> None:
        if name in self.macros or name in ("U", "CX"):
            raise Mistake(f"the gate {show(str(name))} is already defined", name)
        taken = set(syntax.CONSTANTS)
        for local in (*params, *qubits):
            if local in taken:
                raise Mistake(f"the name {show(str(local))} is already in use here", local)
            taken.add(local)
        self.cost.add_memory(len(taken))
        self.defining = Macro(str(name), _positions(params), _positions(qubits))

    def _end(self) -> None:
        if not self.defining:
            raise Mistake("this '}' closes no definition")
        self.defining.find_twin()
        self.macros[self.defining.name], self.defining = self.defining, None

    def _opaque(self, name: str, params: Sequence[str], qubits: Sequence[str]) -> None:
        self._gate(name, params, qubits)
        assert self.defining
        self.defining.is_opaque = True
        self._end()

    # Operations. A `when` of None never holds: the operation is checked, and left out.

    def _conditional(self, name: str, value: int, action: Statement) -> None:
        bits = self.bits.select(Operand(name, None))
        if action.kind == "measure" and action.parts[1] == (name, None) and len(bits) > 1:
            raise Mistake(
                f"this measurement changes {show(str(name))} while it is tested, which is "
                "ambiguous; write one statement for each bit"
            )
        self.cost.add(0, len(bits))
        if (name, value) not in self.conditions and value.bit_length() <= len(bits):
            self.cost.add_memory(len(bits))
            digits = {bit: value >> place & 1 for place, bit in enumerate(bits)}
            self.conditions[str(name), value] = Condition(digits)
        getattr(self, f"_{action.kind}")(*action.parts, when=self.conditions.get((name, value)))

    def _barrier(self, operands: Sequence[Operand]) -> None:
        if self.defining:
            positions = [_position_in(self.defining, operand) for operand in operands]
            self.cost.add_memory(1)
            marked = dict.fromkeys(positions or self.defining.qubits.values())
            self.defining.append(Call(None, tuple(marked), ()))
            return
        chosen = tuple(map(self.qubits.select, operands)) or (range(self.qubits.size),)
        if chosen not in self.marked:
            self.cost.add(0, sum(map(len, chosen)))
            self.marked[chosen] = tuple(dict.fromkeys(itertools.chain(*chosen)))
        self._mark(self.marked[chosen])

    def _mark(self, wires: tuple[int, ...]) -> None:
        if wires:
            self.barriers.append(Barrier(len(self.operations), wires))

    def _measure(
        self, qubit: Operand, bit: Operand, when: Mapping[int, int] | None = ALWAYS
    ) -> None:
        wires, dits = self.qubits.select(qubit), self.bits.select(bit)
        if len(wires) != len(dits):
            raise Mistake(f"measure needs as many bits as qubits, not {len(dits)} for {len(wires)}")
        self._add_channels("measure", wires, dits, when)

    def _reset(self, qubit: Operand, when: Mapping[int, int] | None = ALWAYS) -> None:
        wires = self.qubits.select(qubit)
        self._add_channels("reset", wires, [None] * len(wires), when)

    def _add_channels(
        self, name: str, wires: range, dits: Sequence[int | None], when: Mapping[int, int] | None
    ) -> None:
        self.cost.add(len(wires), len(wires))
        if when is not None and not self.only_counts():
            channel = builtin_channel(name, 2)
            self.operations += [
                Operation(channel, (wire,), (), when, dit)
                for wire, dit in zip(wires, dits, strict=True)
            ]

    def _call(
        self,
        name: str,
        arguments: tuple[angles.Angle, ...],
        operands: Sequence[Operand],
        when: Mapping[int, int] | None = ALWAYS,
    ) -> None:
        callee = self._callee(name, len(arguments), len(operands))
        for argument in arguments:
            for unknown in angles.names(argument):
                if not (self.defining and unknown in self.defining.params):
                    raise Mistake(f"unknown name {show(str(unknown))} in an angle", unknown)
        if self.defining:
            positions = tuple([_position_in(self.defining, operand) for operand in operands])
            self.cost.add_memory(
                1 + sum(a.size for a in arguments if isinstance(a, angles.Formula))
            )
            self.defining.append(Call(callee, _distinct(positions, name), arguments))
            return
        selections = [self.qubits.select(operand) for operand in operands]
        sizes = {len(s) for s, o in zip(selections, operands, strict=True) if o.position is None}
        if len(sizes) > 1:
            raise Mistake(f"registers of different sizes, {show(sorted(sizes))}, cannot be paired")
        count = sizes.pop() if sizes else 1
        self.cost.add_calls(callee, count, len(operands) + len(arguments))
        if self.only_counts():
            return
        values = tuple([angles.evaluate(argument, {}) for argument in arguments])
        for k in range(count):
            wires = _distinct(tuple([chosen[k % len(chosen)] for chosen in selections]), name)
            if when is None:
                continue
            if isinstance(callee, Macro):
                for gate, on, own in expand(callee, wires, values, None if when else self.phases):
                    if gate:
                        self.operations.append(Operation(gate, on, own, when))
                    else:
                        self._mark(on)
            else:
                self.operations.append(Operation(callee, wires, values, when))

    def _callee(self, name: str, num_params: int, num_qubits: int) -> Gate | Macro:
        if name not in self.macros and name not in BUILT_IN:
            hint = (
                f"did you mean {name.lower()!r}?" if name.lower() in BUILT_IN else "define it first"
            )
            raise Mistake(f"unknown gate {show(str(name))}; {hint}", name)
        callee = self.macros.get(name) or library_gate(BUILT_IN[name])
        params, qubits = signature(callee)
        if num_params != params:
            raise Mistake(f"{show(str(name))} takes {params} parameters, not {num_params}", name)
        if num_qubits != qubits:
            raise Mistake(f"{show(str(name))} acts on {qubits} qubits, not {num_qubits}", name)
        return callee


def _positions(names: Sequence[str]) -> dict[str, int]:
    return {str(name): position for position, name in enumerate(names)}


def _position_in(macro: Macro, operand: Operand) -> int:
    name = operand.register
    if name not in macro.qubits:
        raise Mistake(f"{show(str(name))} is not one of the qubits of {show(macro.name)}", name)
    if operand.position is not None:
        raise Mistake("the qubits of a definition take no index", name)
    return macro.qubits[name]


def _distinct(wires: tuple[int, ...], gate: str) -> tuple[int, ...]:
    if len(set(wires)) != len(wires):
        raise Mistake(f"{show(str(gate))} is given the same qubit twice", gate)
    return wires
