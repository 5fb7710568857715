"""Between a circuit and steps, one for one. The gates here are all `Opaque` or `Pinned`."""

import cmath
import functools
import math
from collections import defaultdict
from collections.abc import Callable

from tnvm.circuit.circuit import Circuit, with_operations
from tnvm.circuit.contents import instructions_of
from tnvm.circuit.coupling import Edge
from tnvm.circuit.directives import VERBATIM, Directive, Instruction, separated
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.operation import Operation
from tnvm.decompose.euler import unitarity_defect
from tnvm.decompose.multi_qubit import factors_at
from tnvm.support.recent import remembered
from tnvm.synthesis.output import ROUNDING, FinalCircuit, rounded_phase
from tnvm.transpiler.ir.angles import Affine, Symbols
from tnvm.transpiler.ir.steps import Opaque, Pinned, Program, Step
from tnvm.transpiler.machine.hardware import Hardware


def program_of(circuit: Circuit, hardware: Hardware) -> Program:
    """Directives, channels and conditioned gates are pinned. So are the gates in a verbatim box,
    and labelled ones that the hardware allows."""
    symbols, steps = Symbols(), list[Step]()
    everything, are_verbatim = tuple(range(len(circuit.radices))), [False]
    for held in instructions_of(circuit):
        if isinstance(held, Directive):
            if held.kind == "box":
                are_verbatim.append(are_verbatim[-1] or held.label == VERBATIM)
            elif held.kind == "end":
                are_verbatim.pop()
            # A gate on another wire would join a box, if it came to stand between its ends.
            steps.append(Pinned(everything if held.kind in ("box", "end") else held.wires, held))
            continue
        gate, wires, params, when, _ = held
        is_labelled = gate.label is not None and hardware.allows(gate, wires, params)
        if not isinstance(gate, Gate) or are_verbatim[-1] or (is_labelled and not when):
            steps.append(Pinned(wires, held))
        elif when:
            steps.append(Pinned(wires, held, may_translate=True))
        else:
            steps.append(opaque_of(held, symbols))
    return Program(steps, 0.0, 0.0, symbols, {})


def opaque_of(operation: Operation, symbols: Symbols) -> Opaque:
    gate, wires, params, *_ = operation
    assert isinstance(gate, Gate)
    angles = [x if type(x) is float else symbols.angle_of(x) for x in params]
    return Opaque(wires, gate, tuple(angles))


def instruction_of(step: Step, symbols: Symbols) -> Instruction:
    if type(step) is Pinned:
        return step.instruction
    assert type(step) is Opaque
    params = [x if type(x) is float else symbols.value_of(x) for x in step.angles]
    return Operation(step.gate, step.wires, tuple(params))


def output_of(
    program: Program, source: Circuit, max_error: float, physical: Edge | None = None
) -> FinalCircuit:
    """The source with the steps of an emitted program; on a machine, given its radices."""
    instructions = [instruction_of(step, program.symbols) for step in program.steps]
    circuit = with_operations(source, *separated(instructions), physical)
    # The exponential reduces an angle exactly, however large it is.
    phase = program.phase + cmath.phase(cmath.exp(1j * circuit.global_phase))
    error = program.error + 4 * ROUNDING
    circuit.global_phase = rounded_phase(phase, min(error, max_error - error, 1e-11))
    error += abs(math.remainder(circuit.global_phase - phase, math.tau))
    return FinalCircuit(circuit, error, None)


def without_inverse_pairs(program: Program, is_native: Callable[[Gate, Edge], bool]) -> Program:
    """Without each gate on several wires that its inverse follows at once, however wide it is.

    Those that `is_native` are left for the passes.
    """
    kept, stacks = dict[int, Step](), defaultdict[int, list[int]](lambda: [-1])
    error, defect = 0.0, functools.cache(_defect)
    for position, step in enumerate(program.steps):
        if type(step) is Opaque and step.wires[1:]:
            earlier = kept.get(latest := stacks[step.wires[0]][-1])
            if (
                type(earlier) is Opaque
                and earlier[::2] == step[::2]
                and all(stacks[wire][-1] == latest for wire in step.wires)
                and _dagger(earlier.gate) == step.gate
                and Affine not in map(type, step.angles)
                and not is_native(step.gate, step.wires)
            ):
                error += defect(step.gate, step.angles)
                del kept[latest]
                for wire in step.wires:
                    stacks[wire].pop()
                continue
        kept[position] = step
        for wire in step.wires:
            stacks[wire].append(position)
    return program.rewritten([*kept.values()], [], error)


def _defect(gate: Gate, angles: tuple[float, ...]) -> float:
    """With rounded constants, a gate and its dagger do not quite cancel."""
    matrices = [factor.tensor.evaluate(()) for factor in factors_at(gate, angles)]
    return sum(map(unitarity_defect, matrices))


_dagger = remembered(Gate.dagger)
