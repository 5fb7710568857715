"""Write a whole program, with what depends on the emitter: conditioned gates and a free phase."""

import contextlib
import itertools

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.directives import Directive
from tnvm.circuit.gates.library import global_phase_gate
from tnvm.circuit.operation import Operation
from tnvm.circuit.parameters import parameters_in
from tnvm.decompose.generators import PauliRotation, template_of
from tnvm.errors import OutOfReachError
from tnvm.support.checks import show
from tnvm.transpiler.cost import Cost
from tnvm.transpiler.ir.angles import Affine, Angle, in_chunks
from tnvm.transpiler.ir.clifford import ROTATION
from tnvm.transpiler.ir.conversion import instruction_of, opaque_of
from tnvm.transpiler.ir.steps import Block, Opaque, Pinned, Program, Step
from tnvm.transpiler.machine.basis import Basis
from tnvm.transpiler.passes.emit import Emitter, filled
from tnvm.transpiler.passes.translate import Translator
from tnvm.transpiler.validate.compare import validated

_SHORT = 20_000  # steps, up to which both manners of emitting are tried


def emitter_for(steps: list[Step], cost: Cost, tries_both: bool) -> Emitter:
    """The lazy one, unless the other is better or only that succeeds."""
    found = list[Emitter]()
    with contextlib.suppress(OutOfReachError):
        found.append(Emitter(cost.basis, steps, is_lazy=True))
    if tries_both or not found:
        try:
            found.append(Emitter(cost.basis, steps, is_lazy=False))
        except OutOfReachError:
            if not found:
                raise
    return min(found, key=lambda emitter: cost.score(emitter.steps)) if found[1:] else found[0]


def emitted(program: Program, source: Circuit, cost: Cost) -> Program:
    """In the hardware's gates, and with every parameter of the source."""
    steps = program.steps
    program = emitter_for(steps, cost, len(steps) <= _SHORT).program(program)
    phase = {symbol: c for symbol, c in program.free_phase.items() if abs(c) > 1e-14}
    if source.num_params:
        symbols, present = program.symbols, {s for step in program.steps for s in _symbols_in(step)}
        values = [symbols.value_of(Affine(((symbol, 1.0),))) for symbol in {*present, *phase}]
        pinned = [step.instruction for step in program.steps if type(step) is Pinned]
        values += [x for held in pinned if isinstance(held, Operation) for x in held.params]
        # One that has cancelled keeps its place in x, as a phase of zero.
        cancelled = {*source.parameters} - {*parameters_in(values)}
        phase |= dict.fromkeys(map(symbols.number_of, cancelled), 0.0)
    for angle in in_chunks(phase):
        steps = _as_gates(angle, program, cost.basis)
        (rewrite,) = validated([(Block(steps[0].wires, []), steps)], cost.basis.radices)
        phases = [rewrite.phase, float(angle)]
        program = program.rewritten(program.steps + steps, phases, rewrite.error)
    return program._replace(free_phase={})


def with_conditions_translated(program: Program, translator: Translator, cost: Cost) -> Program:
    """A conditioned gate that the hardware lacks becomes several with the same condition.

    Its phase is dropped, since no measurement can show the phase of a branch.
    """
    allows, chosen = cost.basis.hardware.allows, dict[int, Operation]()
    for position, step in enumerate(program.steps):
        if type(step) is Pinned and step.may_translate:
            operation = step.instruction
            assert isinstance(operation, Operation)
            if not allows(operation.gate, operation.wires, operation.params):
                chosen[position] = operation
    if not chosen:
        return program
    end, apart = Directive("barrier", 0, ()), list[Step]()
    for operation in chosen.values():
        apart += opaque_of(operation, program.symbols), Pinned(operation.wires, end)
    inner = translator.translate(program._replace(steps=apart, error=0.0))
    inner = emitter_for(inner.steps, cost, False).program(inner)
    written, steps = (instruction_of(step, program.symbols) for step in inner.steps), list[Step]()
    for position, step in enumerate(program.steps):
        if position not in chosen:
            steps.append(step)
            continue
        for part in itertools.takewhile(lambda instruction: instruction is not end, written):
            steps.append(Pinned(part.wires, part._replace(when=chosen[position].when), True))
    return program.rewritten(steps, [], inner.error)


def name_what_is_not_exact(program: Program, translator: Translator, cost: Cost) -> None:
    """Raise an error for the first gate of an input that the hardware cannot make on its own."""
    for step in dict.fromkeys([step for step in program.steps if type(step) is Opaque]):
        try:
            emitter_for(translator.translate(program._replace(steps=[step])).steps, cost, False)
        except OutOfReachError as error:
            angles = ", ".join([f"{x:g}" if type(x) is float else "free" for x in step.angles])
            name = step.gate.name + f"({angles})" * bool(angles)
            raise OutOfReachError(f"{show(name)} cannot be translated exactly: {error}") from None


def _symbols_in(step: Step) -> list[int]:
    angles = step.angles if type(step) is Opaque else ()
    return [symbol for angle in angles if type(angle) is Affine for symbol, _ in angle.terms]


def _as_gates(phase: Affine, program: Program, basis: Basis) -> list[Step]:
    """A global phase as P X P X, if there is a gate like P; and otherwise as GPHASE."""
    wire = next((step.wires[0] for step in program.steps if _symbols_in(step)), 0)
    on, local, gate = (wire,), basis.local(wire), global_phase_gate(basis.radices[wire])
    for other in () if gate in basis.hardware.places else local.gates:
        parts = template_of(other) or []
        rotations = [part for part in parts if isinstance(part, PauliRotation)]
        for first, second in itertools.pairwise(rotations) if rotations == parts else ():
            alike = [rotation for rotation in rotations if rotation.parameter == first.parameter]
            if first.wires or alike != [first, second]:
                continue
            if flip := local.words("")[ROTATION["Z" if second.axes == "X" else "X"][2]]:
                angles: list[Angle] = [0.0] * other.num_params
                angles[first.parameter] = phase * (-1 / first.scale)
                return 2 * [Opaque(on, other, tuple(angles)), *filled(on, flip.calls, [])]
    return [Opaque(on, gate, (phase,))]
