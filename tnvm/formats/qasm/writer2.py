"""From a circuit to OpenQASM 2 that a reader of the original standard can load."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.directives import Directive
from tnvm.circuit.gates.gate import Gate
from tnvm.decompose.multi_qubit import as_u3_and_cx
from tnvm.errors import InvalidValueError
from tnvm.formats.qasm.dialects import STANDARD
from tnvm.formats.qasm.qelib import DEFINITIONS, qelib_call
from tnvm.formats.qasm.registers import RegisterLayout
from tnvm.formats.qasm.writer import QasmWriter, call, local_qubits, number

_KEYWORDS = "include qreg creg gate opaque barrier measure reset if pi delay".split()
_FUNCTIONS = "sin cos tan asin acos atan exp sqrt ln".split()


class Writer2(QasmWriter):
    version, measurement, reset = 2, "measure {qubit} -> {bit};", "reset {qubit};"

    def __init__(self, circuit: Circuit) -> None:
        if circuit.num_params:
            raise InvalidValueError(
                f"OpenQASM 2 cannot hold free parameters, and this circuit has "
                f"{circuit.num_params}; fix them with bind, pass version=3, or write "
                "JSON with tnvm.save"
            )
        super().__init__(circuit, [*_KEYWORDS, *_FUNCTIONS, *STANDARD, *DEFINITIONS])
        self._layout = RegisterLayout(circuit)
        self._custom: dict[tuple[Gate, Sequence[float]], str] = {}
        self.name_registers(self._layout.registers)

    def text(self) -> str:
        statements = self.statements()
        lines = [
            "OPENQASM 2.0;",
            'include "qelib1.inc";',
            *self.definitions.values(),
            *(f"qreg {name}[{len(run)}];" for run, name in self.qregs.items()),
            *(f"creg {name}[{size}];" for name, size in self.bit_registers()),
            *statements,
        ]
        return "\n".join(lines) + "\n"

    def legal(self, wish: str) -> str:
        stem = re.sub("[^A-Za-z0-9_]+", "_", wish)[:64]
        stem = stem if stem[:1].islower() else stem.lower()
        return stem if stem[:1].islower() else f"n{stem}"

    def under(self, when: Mapping[int, int], statements: list[str]) -> list[str]:
        register = self.cregs[self._layout.register_of(min(when))]
        return [
            f"if ({register} == {value}) {statements[0]}" for value in self._layout.values(when)
        ]

    def directive(self, directive: Directive) -> list[str]:
        if directive.kind == "barrier" or not holds(directive):
            return [self.barrier(directive.wires)]
        assert directive.duration
        self.definitions["delay"] = "opaque delay(t) a;"
        time = str(directive.duration).removesuffix("dt")
        time = time if time.isdigit() else number(directive.duration.value)
        return [call("delay", [time], [self.qubits[wire]]) for wire in directive.wires]

    def calls(self, gate: Gate, params: Sequence[Any], qubits: list[str]) -> list[str]:
        if known := qelib_call(gate):
            name, angles = known.name, known.angles(*params)
            if name == "cu3":
                name, angles = "cu", (*angles, 0.0)
            if name in DEFINITIONS:
                self.definitions[name] = DEFINITIONS[name]
            return [call(name, map(number, angles), qubits)]
        if (gate, params) not in self._custom:
            formals, name = local_qubits(len(qubits)), self.new_name(gate.name)
            body = [
                call("u3" if angles else "cx", map(number, angles), [formals[k] for k in wires])
                for wires, angles in as_u3_and_cx(gate, params)[0]
            ]
            self.definitions[name] = f"gate {name} {','.join(formals)} {{ {' '.join(body)} }}"
            self._custom[gate, params] = name
        return [call(self._custom[gate, params], (), qubits)]


def holds(directive: Directive) -> bool:
    """Whether version 2 can hold a directive: a barrier, or Qiskit's opaque delay in dt."""
    is_in_dt = directive.duration is not None and directive.duration[1:] == ("dt", ())
    return directive.kind == "barrier" or (
        directive.kind == "delay" and is_in_dt and not directive.when
    )
