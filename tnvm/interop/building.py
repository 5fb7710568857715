"""What every importer needs to build a circuit: phases, controls, powers and branches."""

from collections.abc import Callable, Sequence
from typing import Any

from tnvm.circuit.circuit import Circuit, add_directive, order_parameters, require_unitary
from tnvm.circuit.conditions import Cases, both, check_length
from tnvm.circuit.contents import instructions_of, put_first
from tnvm.circuit.directives import Directive
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import global_phase_gate, level_phases
from tnvm.circuit.operation import Condition
from tnvm.circuit.parameters import as_value
from tnvm.errors import InvalidValueError
from tnvm.support.checks import as_items

MAX_DENSE = 1024  # the dimension up to which a foreign gate may be taken as one matrix


def as_circuit(part: Gate | Circuit, params: Any = None) -> Circuit:
    circuit = Circuit(part.radices)
    circuit.append(part, range(len(part.radices)), params)
    return circuit


def add_phase(circuit: Circuit, angle: Any) -> None:
    value = as_value(angle)
    if isinstance(value, float):
        circuit.global_phase += value
    else:
        circuit.append(global_phase_gate(circuit.radices[0]), 0, [value])


def rebuilt(
    circuit: Circuit,
    radices: Sequence[int],
    change: Callable[[Gate, tuple[int, ...]], tuple[Gate, Sequence[int]]],
) -> Circuit:
    """A unitary circuit with each gate and its wires changed, the global phase's gate included.

    Any new wires come first.
    """
    require_unitary(circuit, "a control")
    result = Circuit(radices)
    if circuit.global_phase:
        result.append(*change(global_phase_gate(circuit.radices[0]), (0,)), [circuit.global_phase])
    added = len(radices) - len(circuit.radices)
    for step in instructions_of(circuit):
        if isinstance(step, Directive):
            add_directive(result, step._replace(wires=tuple([added + k for k in step.wires])))
        else:
            assert isinstance(step.gate, Gate)
            result.append(*change(step.gate, step.wires), step.params)
    put_first(result, circuit.parameters)
    return result


def controlled(circuit: Circuit, radices: Sequence[int], levels: Sequence[Any]) -> Circuit:
    """A circuit behind new control wires, which come first."""
    count = len(radices)

    def control(gate: Gate, wires: tuple[int, ...]) -> tuple[Gate, list[int]]:
        return gate.controlled(radices, levels), [*range(count), *(count + k for k in wires)]

    return rebuilt(circuit, (*radices, *circuit.radices), control)


def controlled_phase(angle: Any, radices: Sequence[int], levels: Sequence[Any]) -> Circuit:
    """A phase on the states where each wire is on its level, or on one of its levels."""
    *controls, radix = radices
    gate = level_phases("phase", [radix], dict.fromkeys(as_items(levels[-1])), step=0)
    return as_circuit(gate.controlled(controls, levels[:-1]) if controls else gate, [angle])


def repeated(circuit: Circuit, times: int) -> Circuit:
    """An integer power of a circuit, with the same parameters."""
    check_length(abs(times) * max(len(circuit) + len(circuit.directives), 1))
    step, result = circuit.inverse() if times < 0 else circuit, Circuit(circuit.radices)
    for _ in range(abs(times)):
        result.append(step, range(len(step.radices)), step.parameters)
    order_parameters(result, circuit.parameters)
    return result


def append_branches(circuit: Circuit, branches: Sequence[tuple[Cases, Circuit]]) -> None:
    """Append bodies on the same wires and dits as `circuit`, each where its cases hold."""
    read = {dit for cases, _ in branches for case in cases for dit in case}
    overwritten = None
    for cases, body in branches:
        check_length(len(circuit) + len(cases) * len(body))
        for case in cases if body.global_phase else ():
            phase = global_phase_gate(circuit.radices[0])
            circuit.append(phase, 0, [body.global_phase], when=case)
    for cases, body in branches:
        for step in instructions_of(body):
            if isinstance(step, Directive) and step.kind != "delay":
                add_directive(circuit, step)
                continue
            for when in both(cases, [dict(step.when)]):
                if overwritten is not None:
                    raise InvalidValueError(
                        f"a branch measures into dit {overwritten}, which its condition reads, "
                        "and more follows; measure into another dit"
                    )
                if isinstance(step, Directive):
                    add_directive(circuit, step._replace(when=Condition(when)))
                else:
                    circuit.append(step._replace(when=when))
                    overwritten = step.dit if step.dit in read else None
