"""Write controlled gates with the instructions that runtimes accept. Many controls use ancillas."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.recognition import library_name
from tnvm.decompose.controlled import ElementaryGate, lower
from tnvm.errors import DeviceError, OutOfReachError
from tnvm.lang.qir.builder import Operand, QirBuilder, is_known
from tnvm.lang.qir.numbers import OperatorWriter

_NATIVE = "H X Y Z S SDG T TDG RX RY RZ RZZ CX CZ".split()
# The decompositions of other gates. Each digit is one of the gate's qubits.
_DECOMPOSITIONS = {
    "cy": "sdg:1 cx:01 s:1",
    "ccx": "h:2 cx:12 tdg:2 cx:02 t:2 cx:12 tdg:2 cx:02 t:1 t:2 h:2 cx:01 t:0 tdg:1 cx:01",
}
_MAX_UNROLLED = 64  # controls of one register


class Controls(NamedTuple):
    """Neighbouring qubits, and the integer whose bits they must hold."""

    first: Operand
    size: Operand
    state: Operand


class GateWriter:
    """Writes gates. Ancillas follow the program's `width` qubits, and always return to |0>."""

    def __init__(self, builder: QirBuilder, width: int) -> None:
        self.num_qubits = self._width = self._next_ancilla = width
        self._builder, self._number = builder, OperatorWriter(builder, False)

    def apply(
        self, gate: Gate, qubits: list[Operand], values: list[Operand], controls: list[Controls]
    ) -> None:
        with contextlib.ExitStack() as undo:
            active = [qubit for group in controls for qubit in self._activate(group, undo)]
            if not active and (name := library_name(gate) or "") in _NATIVE:
                self._gate(name.lower(), *qubits, angle=values[0] if values else None)
                return
            try:
                steps = lower(gate, values)
            except OutOfReachError as error:
                raise DeviceError(f"QIR has no gate {gate.name}, and {error}") from None
            if len(steps) > 1:
                active = self._join(active, 1, undo)
            for step in steps:
                self._step(step, qubits, values, [] if step.is_undone else active)

    def _gate(self, name: str, *qubits: Operand, angle: Operand = None) -> None:
        if name not in _DECOMPOSITIONS:
            self._builder.gate("cnot" if name == "cx" else name, *qubits, angle=angle)
            return
        for part, places in (word.split(":") for word in _DECOMPOSITIONS[name].split()):
            self._gate(part, *[qubits[int(place)] for place in places])

    def _and(self, first: Operand, second: Operand, ancilla: Operand) -> None:
        """A Toffoli gate at half the cost, for an ancilla that holds 0 or the result."""
        for sign, control in ((1, second), (1, first), (-1, second)):
            self._gate("ry", ancilla, angle=sign * math.pi / 4)
            self._gate("cx", control, ancilla)
        self._gate("ry", ancilla, angle=-math.pi / 4)

    def _step(
        self,
        step: ElementaryGate,
        qubits: list[Operand],
        values: list[Operand],
        outer: list[Operand],
    ) -> None:
        angle: Operand = step.angle and step.angle.scale
        if step.angle and step.angle.parameter is not None:
            angle = self._number("mul", values[step.angle.parameter], angle)
        with contextlib.ExitStack() as undo:
            inner = [Controls(qubits[wire], 1, -level) for wire, level in step.controls]
            active = [*outer, *[qubit for c in inner for qubit in self._activate(c, undo)]]
            active = self._join(active, 2 if step.name == "x" else 1, undo)
            if angle is None:
                self._gate("c" * len(active) + step.name, *active, qubits[step.wire])
            elif active:
                self._controlled_rotation(step.name, angle, active[0], qubits[step.wire])
            elif step.name != "phase":
                self._gate("rz" if step.name == "p" else step.name, qubits[step.wire], angle=angle)

    def _controlled_rotation(
        self, name: str, angle: Operand, control: Operand, qubit: Operand
    ) -> None:
        if name == "phase":
            self._gate("rz", control, angle=angle)
            return
        half = self._number("mul", angle, 0.5)
        if name == "p":
            self._gate("rz", control, angle=half)
        for half_angle in (half, self._number("neg", half)):
            self._gate("rz" if name == "p" else name, qubit, angle=half_angle)
            self._gate("cz" if name == "rx" else "cx", control, qubit)

    def _activate(self, controls: Controls, undo: contextlib.ExitStack) -> list[Operand]:
        """Qubits that are all 1 just where the controls are in their state."""
        first, size, state = controls

        def flip_if_on_zero(k: Operand) -> None:
            if not (is_known(state) and state == -1):
                is_zero = self._number(
                    "eq", self._number("and", self._number("rshift", state, k), 1), 0
                )
                self._builder.branch(
                    is_zero, lambda: self._gate("x", self._number("add", first, k))
                )

        if is_known(size) and size <= _MAX_UNROLLED:
            for k in range(size):
                flip_if_on_zero(k)
                undo.callback(flip_if_on_zero, k)
            return [self._number("add", first, k) for k in range(size)]

        def climb(k: Operand) -> None:
            flip_if_on_zero(k)
            self._and(*[self._number("add", base, k) for base in (ladder, first, ladder + 1)])
            flip_if_on_zero(k)

        ladder = undo.enter_context(self._ancillas(self._width + 1))
        self._gate("x", ladder)
        self._builder.count(0, size, climb)
        undo.callback(self._gate, "x", ladder)
        undo.callback(self._builder.count, 0, size, climb, backwards=True)
        return [self._number("add", ladder, size)]

    def _join(
        self, qubits: Sequence[Operand], most: int, undo: contextlib.ExitStack
    ) -> list[Operand]:
        """AND these qubits into ancillas, until at most `most` remain."""
        joined = list(qubits)
        while len(joined) > most:
            toffoli = joined.pop(), joined.pop(), undo.enter_context(self._ancillas(1))
            self._and(*toffoli)
            undo.callback(self._and, *toffoli)
            joined.append(toffoli[2])
        return joined

    @contextlib.contextmanager
    def _ancillas(self, count: int) -> Iterator[int]:
        self._next_ancilla += count
        self.num_qubits = max(self.num_qubits, self._next_ancilla)
        yield self._next_ancilla - count
        self._next_ancilla -= count
