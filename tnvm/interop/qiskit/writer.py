"""From tnvm's circuits to Qiskit's."""

import contextlib
import copy
import itertools
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike
from qiskit import circuit as qc
from qiskit.circuit import library
from qiskit.quantum_info import Kraus
from qiskit.transpiler import Layout, TranspileLayout

from tnvm.circuit.circuit import Circuit, require_circuit
from tnvm.circuit.contents import instructions_of
from tnvm.circuit.directives import Directive, Instruction
from tnvm.circuit.gates import recognition
from tnvm.circuit.gates.channel import Channel, builtin_kind, ends_wires
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import global_phase_gate
from tnvm.circuit.operation import Operation
from tnvm.circuit.parameters import Parameter, parameter_names
from tnvm.decompose.controlled import ElementaryGate
from tnvm.errors import InvalidValueError
from tnvm.interop.qiskit.angles import value_for
from tnvm.interop.qiskit.backends import Machine
from tnvm.interop.qiskit.gates import CLASSES, TnvmGate, reverse_wires
from tnvm.interop.qiskit.timing import TextAnnotation, qiskit_duration
from tnvm.interop.wide import MAX_PLAIN, steps_of_wide
from tnvm.support.checks import show


def to_qiskit(circuit: Circuit, x: ArrayLike | None = None) -> Any:
    """A `QuantumCircuit` in which qubit k is wire k, bound at `x` if that is given.

    Free parameters keep their names. An unnamed one becomes x[k], for its place k in x.

    >>> from tnvm import templates
    >>> dict(to_qiskit(templates.blocks(2, 1)).count_ops())
    {'u3': 4, 'cx': 1}
    """
    require_circuit(circuit, "to_qiskit")
    if set(circuit.radices + circuit.dits) != {2}:
        raise InvalidValueError(
            f"Qiskit has only qubits and bits, not radices {show(circuit.radices)} "
            f"and dits {show(circuit.dits)}; to_cirq and to_bqskit take qudits"
        )
    source = circuit if x is None else circuit.bind(x)
    parameters = _qiskit_parameters(parameter_names(source.parameters))
    writer = QiskitWriter(source, _empty_circuit(source), parameters)
    for step in instructions_of(source):
        writer.add_all([step])
    return writer.result


def _empty_circuit(source: Circuit) -> Any:
    # Measurements that keep no record still need a bit to write: a spare one, after the dits.
    needs_spare = any(
        builtin_kind(op.gate) in ("measure", "discard") and op.dit is None for op in source
    )
    bits = [qc.Clbit() for _ in range(len(source.dits) + needs_spare)]
    groups = dict(source.registers) or (
        {_unused("c", source.wire_registers): tuple(range(len(bits)))} if bits else {}
    )
    result = qc.QuantumCircuit(*_qubits(source, groups), bits, name=source.name)
    for name, dits in groups.items():
        result.add_register(qc.ClassicalRegister(name=name, bits=[bits[k] for k in dits]))
    if source.physical:  # to Qiskit, that is a circuit with a layout
        numbers = dict(zip(result.qubits, itertools.count()))
        result._layout = TranspileLayout(
            Layout(numbers),
            numbers,
            _input_qubit_count=len(numbers),
            _output_qubit_list=list(numbers),
        )
    return result


class QiskitWriter:
    """It fills an empty circuit. With a `machine`, it writes that machine's own operations."""

    def __init__(
        self,
        source: Circuit,
        result: Any,
        parameters: Mapping[Any, Any],
        machine: Machine | None = None,
    ) -> None:
        self.source, self.result, self.parameters, self._machine = (
            source,
            result,
            parameters,
            machine,
        )
        result.global_phase, result.metadata = source.global_phase, copy.deepcopy(source.metadata)
        self._boxes: list[contextlib.ExitStack] = []
        self.registers = {
            tuple([result.find_bit(bit).index for bit in register]): register
            for register in result.cregs
        }
        taken = {item.name for item in (*result.qregs, *result.cregs, *parameters.values())}
        times = [directive.duration for directive in source.directives if directive.duration]
        self._stretches = {}
        for name in dict.fromkeys(name for time in times for name, _ in time.stretches):
            taken.add(free := _unused(name, taken))
            self._stretches[name] = result.add_stretch(free)

    def add_all(self, steps: Sequence[Instruction]) -> None:
        """Steps that have one condition, in one block."""
        with contextlib.ExitStack() as scopes:
            for test in self._tests(steps[0].when):
                scopes.enter_context(self.result.if_test(test))
            for step in steps:
                self._mark(step) if isinstance(step, Directive) else self._add(step)

    def _add(self, operation: Operation) -> None:
        gate, wires, params, when, dit = operation
        values = [value_for(value, self.parameters) for value in params]
        if isinstance(gate, Channel):
            self._add_channel(gate, wires, values, dit)
        elif gate != global_phase_gate(2):
            self._add_gate(gate, wires, values)
        elif when:
            self.result.append(library.GlobalPhaseGate(*values))
        else:
            self.result.global_phase += values[0]

    def _mark(self, directive: Directive) -> None:
        kind, _, wires, duration, label, annotations, _ = directive
        time, unit = qiskit_duration(duration, self._stretches.get) if duration else (None, None)
        if kind == "delay":
            for wire in wires:
                self.result.append(_labelled(qc.Delay(time, unit), label), [wire])
        elif kind == "box":
            notes = [
                TextAnnotation(note) if isinstance(note, str) else note for note in annotations
            ]
            box = self.result.box(*[notes] * bool(notes), label=label, duration=time, unit=unit)
            self._boxes.append(scope := contextlib.ExitStack())
            scope.enter_context(box)
            self.result.noop(*wires)
        elif kind == "end":
            self._boxes.pop().close()
        else:
            self.result.barrier(wires, label=label)

    def _tests(self, when: Mapping[int, int]) -> list[tuple[Any, int]]:
        """One test of a whole register where that serves, and else one of each bit."""
        for dits, register in self.registers.items() if len(when) > 1 else ():
            if set(dits) == set(when):
                return [(register, sum(when[dit] << place for place, dit in enumerate(dits)))]
        return [(self.result.clbits[dit], value) for dit, value in when.items()]

    def _add_gate(self, gate: Gate, wires: tuple[int, ...], values: list[Any]) -> None:
        if self._machine:
            made = self._machine.operation_for(gate, values)
            self.result.append(_labelled(made, gate.label), wires, copy=False)
        elif (standard := _standard(gate, values)) is not None:
            self.result.append(_labelled(standard, gate.label), wires, copy=False)
        elif (steps := steps_of_wide(gate, values)) is None:
            self.result.append(_labelled(_custom(gate, values), gate.label), wires, copy=False)
        else:
            for step in steps:
                self._add_step(step, wires, values)

    def _add_step(self, step: ElementaryGate, wires: tuple[int, ...], values: list[Any]) -> None:
        kind = library.GlobalPhaseGate if step.name == "phase" else CLASSES[step.name.upper()]
        base, controls = kind(*step.angles(values)), dict(step.controls)
        qubits = [wires[wire] for wire in [*controls, *[step.wire] * base.num_qubits]]
        self.result.append(_controlled(base, [*controls.values()]), qubits, copy=False)

    def _add_channel(
        self, channel: Channel, wires: tuple[int, ...], values: list[Any], dit: int | None
    ) -> None:
        kind = builtin_kind(channel)
        bits, label = [], channel.label
        if kind in ("measure", "discard"):
            made, bits = qc.Measure(), [len(self.source.dits) if dit is None else dit]
        elif dit is not None or ends_wires(channel) or not _are_numbers(values):
            raise InvalidValueError(
                f"Qiskit cannot hold the channel {channel.name} with free parameters, a recorded "
                "outcome or an ended wire; see Circuit.bind and tnvm.save"
            )
        elif kind is not None:
            made = qc.Reset()
        else:
            stack = [reverse_wires(matrix, channel.radices) for matrix in channel.kraus(values)]
            made = Kraus(stack).to_instruction()
        if kind not in (None, channel.name):  # one of IBM's, such as measure_2
            made = qc.Instruction(channel.name, 1, len(bits), [])
        self.result.append(_labelled(made, label), wires, bits)


def _labelled(instruction: Any, label: str | None) -> Any:
    if label is None or isinstance(instruction, qc.AnnotatedOperation):
        return instruction
    instruction = instruction.to_mutable()
    instruction.label = label
    return instruction


def _unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _qubits(source: Circuit, taken: Iterable[str]) -> list[Any]:
    """Registers that own the qubits in order, if they can; else loose qubits, and then aliases."""
    wires, names, groups = tuple(range(len(source.radices))), {*taken}, {}
    for name, members in (source.wire_registers or {"q": wires}).items():
        names.add(name := _unused(name, names))
        groups[name] = members
    if tuple(itertools.chain(*groups.values())) == wires:
        return [qc.QuantumRegister(len(members), name) for name, members in groups.items()]
    loose = [qc.Qubit() for _ in wires]
    aliases = [
        qc.QuantumRegister(name=n, bits=[loose[k] for k in members])
        for n, members in groups.items()
    ]
    return [loose, *aliases]


def _qiskit_parameters(names: Mapping[Parameter, str]) -> dict[Parameter, Any]:
    """Qiskit's parameters. Names such as t[10] become vector elements, which sort by index."""
    elements, sizes = {}, dict[str, int]()
    for name in names.values():
        if match := re.fullmatch(r"(.+)\[(0|[1-9][0-9]{0,5})\]", name):
            stem, index = elements[name] = match[1], int(match[2])
            sizes[stem] = max(sizes.get(stem, 0), index + 1)
    vectors = {stem: qc.ParameterVector(stem, size) for stem, size in sizes.items()}
    known = {name: vectors[stem][index] for name, (stem, index) in elements.items()}
    return {p: known[name] if name in known else qc.Parameter(name) for p, name in names.items()}


def _are_numbers(values: list[Any]) -> bool:
    return all(isinstance(value, float) for value in values)


def _custom(gate: Gate, values: list[Any]) -> Any:
    if not _are_numbers(values):
        return TnvmGate(gate, values)
    label = None if gate.name == "unitary" else gate.name  # that is Qiskit's name for any matrix
    return library.UnitaryGate(reverse_wires(gate.matrix(values), gate.radices), label=label)


def _standard(gate: Gate, values: list[Any]) -> Any:
    """The gate as one of Qiskit's own, perhaps inverted or controlled; or else None."""
    levels: list[int] = []
    while (name := recognition.library_name(gate)) not in CLASSES or (levels and name[0] == "C"):
        if (control := recognition.first_control(gate)) is None or len(control.levels) > 1:
            break
        levels, gate = [*levels, *control.levels], control.base
    if name in CLASSES:
        base = CLASSES[name](*values)
    elif (inverse := recognition.undaggered(gate)) and (found := _standard(inverse, values)):
        base = found.inverse()
    elif levels and (len(levels) + len(gate.radices) > MAX_PLAIN or not _are_numbers(values)):
        if steps_of_wide(gate, values) is not None:
            return None
        base = _custom(gate, values)
    else:
        return None
    return _controlled(base, levels)


def _controlled(base: Any, levels: Sequence[int]) -> Any:
    if not levels:
        return base
    state = sum(level << place for place, level in enumerate(levels))
    # An annotation leaves the synthesis of a controlled custom gate until it is needed.
    is_custom = isinstance(base, TnvmGate | library.UnitaryGate)
    return base.control(len(levels), ctrl_state=state, annotated=is_custom)
