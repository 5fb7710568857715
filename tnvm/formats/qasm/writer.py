"""From a circuit to OpenQASM 2 that a reader of the original standard can load."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from tnvm.circuit.barriers import Barrier, interleaved
from tnvm.circuit.channel import Channel, builtin_kind
from tnvm.circuit.circuit import Circuit, require_circuit
from tnvm.circuit.decompose import u3_and_cx
from tnvm.circuit.gate import Gate
from tnvm.circuit.operation import Operation
from tnvm.errors import InvalidValueError
from tnvm.formats.qasm.angles import FUNCTIONS
from tnvm.formats.qasm.macros import BUILT_IN
from tnvm.formats.qasm.registers import Layout, cover, named_runs
from tnvm.formats.qasm.spelling import DEFINITIONS, library_spelling
from tnvm.support.checks import Array, show

_KEYWORDS = "include qreg creg gate opaque barrier measure reset if pi delay".split()
_PARTS_OF_PI = 3 << 10


def write(circuit: Circuit) -> str:
    require_circuit(circuit, "the OpenQASM writer")
    if circuit.num_params:
        raise InvalidValueError(
            f"OpenQASM 2 cannot hold free parameters, and this circuit has {circuit.num_params}; "
            "fix them with bind, or write JSON with tnvm.save"
        )
    for what, radices in ("wire", circuit.radices), ("dit", circuit.dits):
        for place, radix in enumerate(radices):
            if radix != 2:
                raise InvalidValueError(
                    f"OpenQASM 2 holds only qubits and bits, and {what} {place} has radix {radix}; "
                    "write JSON with tnvm.save"
                )
    return _Writer(circuit).text()


class _Writer:
    def __init__(self, circuit: Circuit) -> None:
        self.circuit, self.layout = circuit, Layout(circuit)
        self.taken = {*_KEYWORDS, *FUNCTIONS, *BUILT_IN, *DEFINITIONS}
        self.clashes: Counter[str] = Counter()
        self.definitions: dict[str, str] = {}
        self.custom: dict[tuple[Gate, tuple[Any, ...]], str] = {}
        own_bits, own_qubits = (  # the circuit's own names have the first choice
            {run: self._new_name(given[run]) for run in sorted(given, key=lambda run: run.start)}
            for given in (self.layout.names, named_runs(circuit.wire_registers))
        )
        self.registers = self._named(self.layout.registers, own_bits, "c")
        self.qregs = self._named(cover(own_qubits, len(circuit.radices)), own_qubits, "q")
        self.qubits = [f"{name}[{k}]" for run, name in self.qregs.items() for k in range(len(run))]
        self.unrecorded: str | None = None  # a bit for the measurements that have none

    def text(self) -> str:
        steps = interleaved(self.circuit, self.circuit.barriers)
        statements = [line for step in steps for line in self._statements(step)]
        lines = [
            "OPENQASM 2.0;",
            'include "qelib1.inc";',
            *self.definitions.values(),
            *(f"qreg {name}[{len(run)}];" for run, name in self.qregs.items()),
            *(f"creg {name}[{len(run)}];" for run, name in self.registers.items()),
            *([f"creg {self.unrecorded}[1];"] if self.unrecorded else []),
            *statements,
        ]
        return "\n".join(lines) + "\n"

    def _named(self, runs: list[range], own: dict[range, str], stem: str) -> dict[range, str]:
        return {
            run: own.get(run) or self._new_name(f"{stem}{run.start}" if runs[1:] else stem)
            for run in runs
        }

    def _statements(self, step: Operation | Barrier) -> Iterator[str]:
        qubits = ",".join([self.qubits[wire] for wire in step.wires])
        if isinstance(step, Barrier):
            is_whole = len(step.wires) == len(self.qubits) and step.wires == tuple(
                sorted(step.wires)
            )
            yield f"barrier {','.join(self.qregs.values()) if is_whole else qubits};"
            return
        gate, _, params, when, dit = step
        if isinstance(gate, Channel):
            statement = self._channel(gate, qubits, dit)
        else:
            statement = f"{self._gate(gate, params)} {qubits};"
        if not when:
            yield statement
            return
        register = self.registers[self.layout.register_of(min(when))]
        yield from (f"if ({register} == {value}) {statement}" for value in self.layout.values(when))

    def _channel(self, channel: Channel, qubit: str, dit: int | None) -> str:
        kind = builtin_kind(channel)
        if kind in ("reset", "initialize") and dit is None:
            return f"reset {qubit};"
        if kind not in ("measure", "discard"):
            raise InvalidValueError(
                f"OpenQASM 2 cannot hold the channel {show(channel.name)}; "
                "write JSON with tnvm.save"
            )
        if dit is None:
            self.unrecorded = self.unrecorded or self._new_name("unrecorded")
            return f"measure {qubit} -> {self.unrecorded}[0];"
        register = self.layout.register_of(dit)
        return f"measure {qubit} -> {self.registers[register]}[{dit - register.start}];"

    def _gate(self, gate: Gate, params: tuple[Any, ...]) -> str:
        if spelling := library_spelling(gate):
            if spelling.name in DEFINITIONS:
                self.definitions[spelling.name] = DEFINITIONS[spelling.name]
            return _call(spelling.name, spelling.angles(*params))
        if len(gate.radices) > 2:
            raise InvalidValueError(
                f"the gate {show(gate.name)} acts on {len(gate.radices)} qubits, and only gates on "
                "one or two are decomposed for OpenQASM 2; fit a template to it, or write JSON "
                "with tnvm.save"
            )
        if (gate, params) not in self.custom:
            name = self.custom[gate, params] = self._new_name(gate.name)
            self.definitions[name] = f"gate {name} {_decomposed(gate.matrix(params))}"
        return self.custom[gate, params]

    def _new_name(self, wish: str) -> str:
        """A name like `wish` that is legal and unused. Nothing else of a user's text is written."""
        stem = re.sub("[^A-Za-z0-9_]+", "_", wish.replace("†", "_dg"))[:64]
        stem = stem if stem[:1].islower() else stem.lower()
        name = stem = stem if stem[:1].islower() else f"n{stem}"
        while name in self.taken:
            self.clashes[stem] += 1
            name = f"{stem}_{self.clashes[stem]}"
        self.taken.add(name)
        return name


def _decomposed(matrix: Array) -> str:
    """The qubits and the body of a definition."""
    steps = [
        f"{_call('u3', x)} {'ab'[on[0]]};" if x else "cx a,b;" for on, x in u3_and_cx(matrix)[0]
    ]
    return f"{'a' if len(matrix) == 2 else 'a,b'} {{ {' '.join(steps)} }}"


def _call(name: str, angles: Sequence[float]) -> str:
    return f"{name}({','.join(map(_number, angles))})" if angles else name


def _number(angle: float) -> str:
    """Text that reads back as exactly this float."""
    if angle == 0:
        return "0"
    if abs(angle) < 100:
        parts = round(angle / math.pi * _PARTS_OF_PI)
        common = math.gcd(parts, _PARTS_OF_PI)
        times, over = parts // common, _PARTS_OF_PI // common
        if times * math.pi / over == angle:
            return {1: "pi", -1: "-pi"}.get(times, f"{times}*pi") + f"/{over}" * (over > 1)
    text = repr(angle)
    return text if "." in text else text.replace("e", ".0e")  # the standard's reals have a point
