"""From tnvm's circuits to Cirq's."""

import cmath
from collections.abc import Iterable, Sequence
from typing import Any

import cirq
import sympy
from numpy.typing import ArrayLike

from tnvm.circuit.circuit import Circuit, require_circuit
from tnvm.circuit.contents import instructions_of
from tnvm.circuit.directives import Directive, Instruction
from tnvm.circuit.durations import NANOSECONDS
from tnvm.circuit.gates import recognition
from tnvm.circuit.gates.channel import Channel, builtin_kind, ends_wires
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import global_phase_gate, library_gate
from tnvm.circuit.gates.qudits import clock, shift
from tnvm.circuit.parameters import Expression, Parameter, Value, parameter_names
from tnvm.decompose.controlled import ElementaryGate, lower
from tnvm.errors import InvalidValueError
from tnvm.interop.building import MAX_DENSE
from tnvm.interop.cirq.gates import CONSTANTS, ROTATIONS, TnvmGate
from tnvm.interop.wide import steps_of_wide
from tnvm.support.checks import as_items, show


def to_cirq(
    circuit: Circuit, x: ArrayLike | None = None, qudits: Iterable[cirq.Qid] | None = None
) -> Any:
    """A Cirq circuit on line qudits, or on the `qudits` listed; bound at `x` if that is given.

    Free parameters become symbols of their names; an unnamed one is x[k], for its place k in x.
    Each dit is a measurement key: the name that its register gives it, or else c0, c1, ...

    >>> from tnvm import templates
    >>> print(to_cirq(templates.blocks(2, 1, local=[])))
    0: ───@───
          │
    1: ───X───
    """
    require_circuit(circuit, "to_cirq")
    writer = _CirqWriter(
        circuit if x is None else circuit.bind(x), _as_qudits(qudits, circuit.radices)
    )
    steps = [step for item in instructions_of(writer.source) for step in writer.steps(item)]
    if circuit.global_phase:
        steps.append(_global_phase(circuit.global_phase))
    used = {qudit for step in steps for qudit in step.qubits}
    idle = [cirq.identity_each(qudit) for qudit in writer.qudits if qudit not in used]
    return cirq.Circuit(idle, steps)


def _as_qudits(given: Any, radices: tuple[int, ...]) -> Sequence[Any]:
    if given is None:
        return [cirq.LineQubit(k) if d == 2 else cirq.LineQid(k, d) for k, d in enumerate(radices)]
    qudits = as_items(given)
    if tuple(getattr(q, "dimension", 0) for q in qudits) != radices or len(set(qudits)) < len(
        qudits
    ):
        raise InvalidValueError(
            f"qudits must list different Cirq qudits of dimensions {show(radices)}, "
            f"not {show(given)}"
        )
    return qudits


def _keys(circuit: Circuit) -> list[str]:
    """A key for each dit, and a spare one for measurements that keep no record."""
    keys = [f"c{dit}" for dit in range(len(circuit.dits) + 1)]
    named = keys.copy()
    for register, dits in circuit.registers.items():
        for place, dit in enumerate(dits):
            name = register.replace(cirq.MEASUREMENT_KEY_SEPARATOR, "_")
            named[dit] = name if len(dits) == 1 else f"{name}[{place}]"
    return named if len(set(named)) == len(named) and all(named) else keys


class _CirqWriter:
    def __init__(self, source: Circuit, qudits: Sequence[Any]) -> None:
        self.source, self.qudits, self.keys = source, qudits, _keys(source)
        names = parameter_names(source.parameters)
        self.symbols = {parameter: sympy.Symbol(name) for parameter, name in names.items()}
        self.shapes: dict[int, tuple[int, ...]] = {}  # of what each dit has recorded so far
        self.spares = 0

    def steps(self, instruction: Instruction) -> list[Any]:
        when, qudits = instruction.when, [self.qudits[wire] for wire in instruction.wires]
        if any(value and read not in self.shapes for read, value in when.items()):
            return []  # a dit holds 0 until it is written, and Cirq cannot read it until then
        tests = [self._test(read, value) for read, value in when.items() if read in self.shapes]
        if isinstance(instruction, Directive):
            return [_wait(instruction, qudits).with_classical_controls(*tests)]
        gate, _, params, _, dit = instruction
        values = [self._value(value) for value in params]
        if isinstance(gate, Gate):
            steps = _gate_steps(gate, qudits, values)
        else:
            steps = [self._channel(gate, values, dit).on(*qudits)]
        if tests and any(map(cirq.is_measurement, steps)):
            raise InvalidValueError(f"Cirq cannot put a condition on '{gate.name}'; see tnvm.save")
        tags = [] if gate.label is None else [gate.label]
        return [step.with_classical_controls(*tests).with_tags(*tags) for step in steps]

    def _test(self, dit: int, value: int) -> Any:
        if (self.shapes[dit], value) == ((2,), 1):
            return self.keys[dit]
        return sympy.Eq(sympy.Symbol(self.keys[dit]), value)

    def _channel(self, channel: Channel, values: list[Any], dit: int | None) -> Any:
        kind, radices = builtin_kind(channel), channel.radices
        if kind in ("measure", "discard"):
            return cirq.MeasurementGate(1, self._key(dit, radices), qid_shape=radices)
        if kind is not None and dit is None:
            return cirq.ResetChannel(radices[0])
        if set(radices) != {2} or ends_wires(channel) or cirq.is_parameterized(values):
            raise InvalidValueError(
                f"Cirq cannot hold the channel {channel.name} with free parameters, qudits or an "
                "ended wire; see Circuit.bind and tnvm.save"
            )
        key = None if dit is None else self._key(dit, (channel.num_operators,))
        return cirq.KrausChannel(list(channel.kraus(values)), key)

    def _key(self, dit: int | None, shape: tuple[int, ...]) -> str:
        if dit is None:
            self.spares += 1
            return f"{self.keys[-1]} unrecorded {self.spares}"
        if self.shapes.setdefault(dit, shape) != shape:
            raise InvalidValueError(
                f"dit {dit} records outcomes of different radices, which a Cirq key cannot; "
                "give each its own dit"
            )
        return self.keys[dit]

    def _value(self, value: Value) -> Any:
        if isinstance(value, Expression):
            return value.to_sympy(self.symbols)
        return self.symbols[value] if isinstance(value, Parameter) else value


def _wait(directive: Directive, qudits: Sequence[Any]) -> Any:
    """A directive as a wait. Cirq has no barrier, so all but a delay in seconds lasts no time."""
    time, nanos = directive.duration, 0.0
    if directive.kind == "delay" and time and time.unit != "dt" and not time.stretches:
        nanos = time.value * NANOSECONDS[time.unit]
    return cirq.WaitGate(cirq.Duration(nanos=nanos), qid_shape=cirq.qid_shape(qudits)).on(*qudits)


def _global_phase(angle: Any) -> Any:
    is_symbolic = isinstance(angle, sympy.Basic)
    return cirq.global_phase_operation(
        sympy.exp(sympy.I * angle) if is_symbolic else cmath.exp(1j * angle)
    )


def _gate_steps(gate: Gate, qudits: Sequence[Any], values: list[Any]) -> list[Any]:
    name, radix = recognition.library_name(gate), gate.radices[0]
    if name in CONSTANTS:
        return [CONSTANTS[name].on(*qudits)]
    if name in ROTATIONS:
        return ROTATIONS[name](*qudits, *values)
    if name == "U2":  # its own rotations need a free global phase, which Cirq's JSON cannot hold
        return _gate_steps(library_gate("U3"), qudits, [cmath.pi / 2, *values])
    if len(qudits) == 1 and radix <= MAX_DENSE:
        if gate == global_phase_gate(radix):
            return [_global_phase(values[0])]
        for family, kind in ((shift, cirq.XPowGate), (clock, cirq.ZPowGate)):
            if gate == family(radix):
                return [kind(dimension=radix).on(*qudits)]
    if name != "CU" and (control := recognition.first_control(gate)):  # its base has no name
        steps = _gate_steps(control.base, qudits[1:], values)
        return [cirq.ControlledOperation(qudits[:1], step, [control.levels]) for step in steps]
    if (inverse := recognition.undaggered(gate)) and recognition.library_name(inverse):
        if (steps := cirq.inverse(_gate_steps(inverse, qudits, values), None)) is not None:
            return list(steps)
    parts = lower(gate, values) if values and name else steps_of_wide(gate, values)
    if parts is not None:
        return [_step(step, qudits, values) for step in parts]
    if cirq.is_parameterized(values):
        return [TnvmGate(gate, values).on(*qudits)]
    return [cirq.MatrixGate(gate.matrix(values), name=gate.name, qid_shape=gate.radices)(*qudits)]


def _step(step: ElementaryGate, qubits: Sequence[Any], values: list[Any]) -> Any:
    if step.name == "phase" and step.controls and step.controls[-1][1]:
        step = ElementaryGate("p", step.controls[-1][0], step.angle, step.controls[:-1])
    name, qubit, angles = step.name.upper(), qubits[step.wire], step.angles(values)
    if name == "PHASE":
        plain = _global_phase(*angles)
    else:
        (plain,) = _gate_steps(library_gate(name), [qubit], angles)
    controls = [qubits[wire] for wire, _ in step.controls]
    return plain.controlled_by(*controls, control_values=[level for _, level in step.controls])
