"""From a circuit to OpenQASM 3, with its phase, its controls and its free parameters.

Qiskit and the specification give `U`, `u3` and `u2` different phases. So they never stand under a
control, where that would show, nor in a definition that sets a phase.
"""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.directives import VERBATIM, Directive, box_ends, wires_within
from tnvm.circuit.durations import Duration
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import global_phase_gate
from tnvm.circuit.gates.recognition import factors_as_gates, library_name
from tnvm.circuit.parameters import Expression, Parameter, Value, formula_of
from tnvm.decompose.controlled import lower, needs_numbers
from tnvm.decompose.multi_qubit import as_u3_and_cx
from tnvm.errors import InvalidValueError, OutOfReachError
from tnvm.formats.qasm.dialects import STANDARD
from tnvm.formats.qasm.formulas import FUNCTIONS
from tnvm.formats.qasm.qelib import DEFINITIONS, qelib_name
from tnvm.formats.qasm.registers import MAX_TESTED, cover, named_runs
from tnvm.formats.qasm.scope import CONSTANT_NAMES
from tnvm.formats.qasm.syntax import RESERVED, VERBATIM_PRAGMA
from tnvm.formats.qasm.writer import QasmWriter, call, local_qubits, number
from tnvm.support.checks import show

_OTHER_WORDS = """gphase phase cphase void readonly mutable sizeof popcount rotl rotr
    real imag im dt ns us µs ms""".split()
_FUNCTIONS = {name: name for name in "sin cos tan exp log".split()}
_FUNCTIONS |= {f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan")}
_NOTE = re.compile(r"(?!braket\s+(unitary|noise|verbatim))\w")  # those three are instructions
_MOST_NESTED = 16  # tests of single bits

Controls = Sequence[tuple[str, int]]  # each qubit, and the level on which it is active


class Writer3(QasmWriter):
    version, measurement, reset = 3, "{bit} = {name} {qubit};", "{name} {qubit};"
    includes: Sequence[str] = ('include "stdgates.inc";',)
    # For each gate that needs no definition here, and has another name or none in qelib1.inc:
    names: ClassVar[Mapping[str, str]] = {"u1": "p", "cu1": "cp", "u3": "U"} | {
        name: name for name in ("sx", "crx", "cry", "cu", "swap", "cswap")
    }
    lacking: Sequence[str] = ()  # of qelib1.inc

    def __init__(self, circuit: Circuit) -> None:
        words = [*RESERVED, *_OTHER_WORDS, *CONSTANT_NAMES, *FUNCTIONS]
        gates = [*STANDARD, *DEFINITIONS, *self.names.values()]
        super().__init__(circuit, [*words, *gates])
        named = {p: self.new_name(p.name) for p in circuit.parameters if p.name}
        self.name_registers(cover(named_runs(circuit.registers), len(circuit.dits)))
        width = len(str(circuit.num_params - 1))  # since Qiskit sorts them as text
        self._inputs = {
            p: named.get(p) or self.new_name(f"x_{k:0{width}}")
            for k, p in enumerate(circuit.parameters)
        }
        self._custom: dict[tuple[Gate, tuple[float, ...], bool], tuple[str, float]] = {}
        self._stretches: dict[str, str] = {}
        self._idle = iter(_idle_in_boxes(circuit))
        self._is_last_used = any(len(self.qubits) - 1 in operation.wires for operation in circuit)
        if circuit.physical:
            self.qregs, self.qubits = {}, [f"${wire}" for wire in range(len(self.qubits))]

    def text(self) -> str:
        statements, phase = self.statements(), self.circuit.global_phase
        lines = [
            "OPENQASM 3.0;",
            *self.includes,
            *self.definitions.values(),
            *(f"input float[64] {name};" for name in self._inputs.values()),
            *(f"qubit[{len(run)}] {name};" for run, name in self.qregs.items()),
            *(f"bit[{size}] {name};" for name, size in self.bit_registers()),
            *(f"stretch {name};" for name in self._stretches.values()),
            *([f"gphase({number(phase)});"] if phase else []),
            *self._width_barrier(),
            *statements,
        ]
        return "\n".join(lines) + "\n"

    def _width_barrier(self) -> list[str]:
        """A barrier on the last physical qubit, if nothing else names it: they are not declared."""
        last = len(self.qubits) - 1
        is_named = self._is_last_used or any(
            last in mark.wires for mark in self.circuit.directives if mark.kind != "pragma"
        )
        return [] if is_named or not self.circuit.physical else [f"barrier ${last};"]

    def barrier(self, wires: tuple[int, ...]) -> str:
        if not self.circuit.physical:
            return super().barrier(wires)
        is_all = self._is_last_used and wires == tuple(range(len(self.qubits)))
        # A machine may lack some of the numbers below the last.
        return call("barrier", (), [] if is_all else [self.qubits[wire] for wire in wires])

    def directive(self, directive: Directive) -> list[str]:
        kind, _, wires, duration, label, annotations, when = directive
        time = "" if duration is None else f"[{self._duration(duration)}]"
        if kind == "delay":
            delay = [call(f"delay{time}", (), [self.qubits[wire] for wire in wires])]
            return self.under(when, delay) if when else delay
        if kind == "box":
            pragmas = [f"#pragma {VERBATIM_PRAGMA}"] * (label == VERBATIM)
            return [*pragmas, *[f"@{_line(note)}" for note in annotations], f"box{time} {{"]
        if kind == "end":  # Qiskit does not read `nop`
            return [self.barrier(idle), "}"] if (idle := next(self._idle)) else ["}"]
        return [f"#pragma {_line(label)}" if kind == "pragma" else self.barrier(wires)]

    def _duration(self, duration: Duration) -> Duration:
        for name, _ in duration.stretches:
            self._stretches[name] = self._stretches.get(name) or self.new_name(name)
        stretches = [(self._stretches[name], factor) for name, factor in duration.stretches]
        return duration._replace(stretches=tuple(stretches))

    def legal(self, wish: str) -> str:
        stem = "".join(
            [c if c.isalpha() or c in "0123456789" else "_" for c in wish.removesuffix("]")[:64]]
        )
        return stem if stem and not stem[0].isdigit() else f"n{stem}"

    def under(self, when: Mapping[int, int], statements: list[str]) -> list[str]:
        """The statements under a condition. Qiskit reads tests of one bit or a whole register."""
        run = range(min(when), max(when) + 1)
        if 1 < len(when) == len(run) <= MAX_TESTED and run in self.cregs:
            tests = [f"{self.cregs[run]} == {sum([when[dit] << k for k, dit in enumerate(run)])}"]
        else:
            tests = ["!" * (1 - value) + self.bits[dit] for dit, value in when.items()]
        while len(tests) > _MOST_NESTED:
            tests = [f"({' && '.join(tests[k : k + 2])})" for k in range(0, len(tests), 2)]
        return ["".join([f"if ({test}) " for test in tests]) + f"{{ {' '.join(statements)} }}"]

    def calls(self, gate: Gate, params: Sequence[Value], qubits: list[str]) -> list[str]:
        if gate == global_phase_gate(2):
            return [call("gphase", map(self.angle, params), ())]
        if whole := self._library_call(gate, params, (), qubits):
            return [whole]
        statements = []
        for parts, base, taken in factors_as_gates(gate):
            controls = [(qubits[wire], level) for wire, level in parts.controls.items()]
            values, targets = [params[k] for k in taken], [qubits[wire] for wire in parts.targets]
            if statement := self._library_call(base, values, controls, targets):
                statements.append(statement)
            elif values and not needs_numbers(base):
                statements += self._rotations(base, values, controls, targets)
            else:
                name, phase = self._defined(base, tuple(values), bool(controls))
                statements.append(_controlled(name, (), controls, targets))
                statements += [_controlled("gphase", [number(phase)], controls, [])] * bool(phase)
        return statements

    def _library_call(
        self, gate: Gate, params: Sequence[Value], controls: Controls, targets: list[str]
    ) -> str | None:
        is_inverse = not (row := library_name(gate))
        if (row := row or library_name(gate.dagger())) is None:
            return None
        name, angles = qelib_name(row), [*map(self.angle, params)]
        if name in self.lacking or (controls and name in ("u2", "u3")):
            return None
        name, angles = {"u0": ("id", []), "cu3": ("cu", [*angles, "0"])}.get(name, (name, angles))
        if name in DEFINITIONS and name not in self.names:
            self.definitions[name] = _definition(name, self.names)
        return _controlled("inv @ " * is_inverse + self._name(name), angles, controls, targets)

    def _name(self, name: str) -> str:
        """This dialect's name for a gate of qelib1.inc."""
        return self.names.get(name, name)

    def _rotations(
        self, gate: Gate, params: Sequence[Value], controls: Controls, targets: list[str]
    ) -> Iterator[str]:
        for name, wire, angle, inner_controls, is_undone in lower(gate, params):
            active = [] if is_undone else list(controls)
            active += [(targets[k], level) for k, level in inner_controls]
            angles = [] if angle is None else [number(angle.scale)]
            if angle and angle.parameter is not None:
                value = self.angle(params[angle.parameter])
                angles = [
                    {1.0: value, -1.0: f"-({value})"}.get(angle.scale, f"{angles[0]}*({value})")
                ]
            on = [] if name == "phase" else [targets[wire]]
            yield _controlled(
                self._name(qelib_name(name.upper())) if on else "gphase", angles, active, on
            )

    def _defined(
        self, gate: Gate, params: tuple[Any, ...], is_controlled: bool
    ) -> tuple[str, float]:
        """The name of a definition, and the phase that it lacks."""
        if not all(isinstance(value, float) for value in params):
            raise OutOfReachError(
                "its own matrix can be rewritten only at fixed angles; bind them, build it from "
                "library gates"
            )
        if (key := (gate, params, is_controlled)) not in self._custom:
            (steps, phase), formals, body = (
                as_u3_and_cx(gate, params),
                local_qubits(len(gate.radices)),
                [],
            )
            for wires, angles in steps:
                rotations = [("u3" if angles else "cx", angles)]
                if angles and is_controlled:
                    rotations = [("u1", angles[2:]), ("ry", angles[:1]), ("u1", angles[1:2])]
                on = [formals[k] for k in wires]
                body += [call(self._name(name), map(number, x), on) for name, x in rotations]
            name, _ = self._custom[key] = self.new_name(gate.name), phase
            self.definitions[name] = f"gate {name} {','.join(formals)} {{ {' '.join(body)} }}"
        return self._custom[key]

    def angle(self, value: Value) -> str:
        if not isinstance(value, Expression):
            return self._inputs[value] if isinstance(value, Parameter) else number(value)
        scalar, operands = formula_of(value)
        texts, constants = list[str](), scalar.constant_nodes()
        for place, (kind, *fields) in enumerate(scalar.nodes):
            if place in constants and not constants[place].imag:
                text = _real(constants[place].real)
            elif kind == "param":
                operand = operands[fields[0]]
                text = _real(operand) if isinstance(operand, float) else self.angle(operand)
            elif kind in ("add", "mul"):
                text = ("+" if kind == "add" else "*").join([texts[k] for k in fields])
            elif kind == "pow":
                text = _power(texts[fields[0]], texts[fields[1]], constants.get(fields[1]))
            elif kind in _FUNCTIONS:
                text = f"{_FUNCTIONS[kind]}({texts[fields[0]]})"
            else:
                raise InvalidValueError(
                    f"OpenQASM 3 has no '{kind}', which the angle {value} uses; bind its "
                    "parameters, or write JSON with tnvm.save"
                )
            is_last = place == scalar.entries.item()
            texts.append(text if is_last or re.fullmatch(r"[\w.]+", text) else f"({text})")
        return texts[scalar.entries.item()]


def _idle_in_boxes(circuit: Circuit) -> Iterator[tuple[int, ...]]:
    """For each end of a box, in order: the wires of the box that its contents do not name."""
    operations, directives = circuit[:], circuit.directives
    for first, last in box_ends(directives):
        named = wires_within(operations, directives, first, last)
        yield tuple([wire for wire in directives[first].wires if wire not in named])


def _line(note: Any) -> str:
    """A pragma or an annotation, which must not reach into the next line."""
    if not isinstance(note, str):
        raise InvalidValueError(
            f"only Qiskit can write its annotation {show(note)}; use to_qiskit and qiskit.qasm3"
        )
    if not _NOTE.match(note):
        raise InvalidValueError(f"{show(note)} cannot be written as a pragma or an annotation")
    return " ".join(note.splitlines())


def _definition(name: str, names: Mapping[str, str]) -> str:
    """A gate's definition, with numbered parameters since Qiskit binds them in order of name."""
    text = DEFINITIONS[name]
    params = text.split()[1].removeprefix(name).strip("()").split(",")
    words = {param: f"p{k}" for k, param in enumerate(params)} | dict(names)
    return re.sub(r"\w+", lambda word: words.get(word[0], word[0]), text)


def _real(value: float) -> str:
    """A number that never reads as an integer, which would make a division an integer one."""
    return number(value) if value else "0.0"


def _power(base: str, exponent: str, known: complex | None) -> str:
    """A power, as a product or a quotient where possible, since Qiskit reads no `**`."""
    if known == 0.5:
        return f"sqrt({base})"
    if known not in (-3, -2, -1, 2, 3) or len(base) > 100:
        return f"{base}**{exponent}"
    times = int(known.real)
    return "*".join([base] * times) if times > 0 else "/".join(["1.0", *[base] * -times])


def _controlled(name: str, angles: Sequence[str], controls: Controls, targets: list[str]) -> str:
    runs = [
        (level, len([*run])) for level, run in itertools.groupby(level for _, level in controls)
    ]
    modifiers = [f"{'ctrl' if level else 'negctrl'}{f'({n})' * (n > 1)} @ " for level, n in runs]
    return call("".join(modifiers) + name, angles, [*[qubit for qubit, _ in controls], *targets])
