"""What both versions of the OpenQASM writer share: names, registers, measurements and numbers."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.contents import instructions_of
from tnvm.circuit.directives import Directive
from tnvm.circuit.gates.channel import Channel, builtin_kind
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.operation import Operation
from tnvm.circuit.parameters import Value
from tnvm.errors import InvalidValueError, OutOfReachError
from tnvm.formats.qasm.registers import cover, named_runs
from tnvm.support.checks import show

_PARTS_OF_PI = 3 << 10


class QasmWriter(ABC):
    version: int
    measurement: str  # templates, in which `name` is the channel's
    reset: str

    def __init__(self, circuit: Circuit, reserved: Iterable[str]) -> None:
        for what, radices in ("wire", circuit.radices), ("dit", circuit.dits):
            for place, radix in enumerate(radices):
                if radix != 2:
                    raise InvalidValueError(
                        f"OpenQASM holds only qubits and bits, and {what} {place} has radix "
                        f"{radix}; write JSON with tnvm.save"
                    )
        self.circuit, self.taken, self.clashes = circuit, {*reserved}, Counter[str]()
        self.definitions: dict[str, str] = {}
        self.unrecorded: str | None = None  # a bit for the measurements that have none

    @abstractmethod
    def text(self) -> str: ...

    @abstractmethod
    def calls(self, gate: Gate, params: Sequence[Value], qubits: list[str]) -> list[str]: ...

    @abstractmethod
    def under(self, when: Mapping[int, int], statements: list[str]) -> list[str]: ...

    @abstractmethod
    def directive(self, directive: Directive) -> list[str]: ...

    def barrier(self, wires: tuple[int, ...]) -> str:
        qubits = [self.qubits[wire] for wire in wires]
        return call("barrier", (), self.qregs.values() if qubits == self.qubits else qubits)

    def name_registers(self, runs_of_bits: list[range]) -> None:
        circuit = self.circuit
        named_bits, named_qubits = (  # the circuit's own names have the first choice
            {run: self.new_name(given[run]) for run in sorted(given, key=lambda run: run.start)}
            for given in map(named_runs, (circuit.registers, circuit.wire_registers))
        )
        self.cregs = self._named(runs_of_bits, named_bits, "c")
        self.qregs = self._named(cover(named_qubits, len(circuit.radices)), named_qubits, "q")
        self.bits, self.qubits = (
            [f"{name}[{k}]" for run, name in registers.items() for k in range(len(run))]
            for registers in (self.cregs, self.qregs)
        )

    def bit_registers(self) -> list[tuple[str, int]]:
        """The name and size of each bit register. Call this after writing the statements."""
        spare = [(self.unrecorded, 1)] if self.unrecorded else []
        return [*[(name, len(run)) for run, name in self.cregs.items()], *spare]

    def statements(self) -> list[str]:
        return [
            line
            for step in instructions_of(self.circuit)
            for line in (self.directive(step) if isinstance(step, Directive) else self._lines(step))
        ]

    def new_name(self, wish: str) -> str:
        """A name like `wish` that is legal and unused. Nothing else of a user's text is written."""
        name = stem = self.legal(wish.replace("†", "_dg"))
        while name in self.taken:
            self.clashes[stem] += 1
            name = f"{stem}_{self.clashes[stem]}"
        self.taken.add(name)
        return name

    @abstractmethod
    def legal(self, wish: str) -> str: ...

    def _named(self, runs: list[range], given: dict[range, str], stem: str) -> dict[range, str]:
        return {
            run: given.get(run) or self.new_name(f"{stem}{run.start}" if runs[1:] else stem)
            for run in runs
        }

    def _lines(self, operation: Operation) -> list[str]:
        gate, wires, params, when, dit = operation
        qubits = [self.qubits[wire] for wire in wires]
        if isinstance(gate, Channel):
            statements = [self._channel(gate, qubits[0], dit)]
        else:
            try:
                statements = self.calls(gate, params, qubits)
            except OutOfReachError as error:
                raise InvalidValueError(
                    f"OpenQASM {self.version} has no gate {show(gate.name)}, and {error}, or write "
                    "JSON with tnvm.save"
                ) from None
        return self.under(when, statements) if when else statements

    def _channel(self, channel: Channel, qubit: str, dit: int | None) -> str:
        kind = builtin_kind(channel)
        name = {"initialize": "reset", "discard": "measure"}.get(channel.name, channel.name)
        if kind in ("reset", "initialize") and dit is None:
            return self.reset.format(name=name, qubit=qubit)
        if kind not in ("measure", "discard"):
            raise InvalidValueError(
                f"OpenQASM cannot hold the channel {show(channel.name)}; write JSON with tnvm.save"
            )
        if dit is None:
            self.unrecorded = self.unrecorded or self.new_name("unrecorded")
        bit = f"{self.unrecorded}[0]" if dit is None else self.bits[dit]
        return self.measurement.format(name=name, qubit=qubit, bit=bit)


def call(name: str, angles: Iterable[str], qubits: Iterable[str]) -> str:
    arguments = ",".join(angles)
    return f"{name}{f'({arguments})' if arguments else ''} {','.join(qubits)}".rstrip() + ";"


def local_qubits(count: int) -> list[str]:
    """The names of the qubits of a gate definition."""
    return [*"abcde"[:count]] if count <= 5 else [f"a{k}" for k in range(count)]


def number(angle: float) -> str:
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
