"""The inverse of a block: its classical work comes first as it was, then its gates backwards."""

from dataclasses import replace

from tnvm.circuit.gates.library import global_phase_gate, library_gate
from tnvm.circuit.gates.recognition import inverse_angles, library_name
from tnvm.errors import InvalidValueError
from tnvm.lang import program as ir
from tnvm.lang.derived import dagger
from tnvm.lang.tracing.trace import current_trace


def inverse(block: ir.Block) -> ir.Block:
    released = _released(block)
    kept = [i for i in block if isinstance(i, ir.Allocate) and i.span not in released]
    return (*_classical_part(block), *kept, *undoing(block))


def undoing(block: ir.Block) -> ir.Block:
    """The instructions that undo a block which has run, and whose values are still there."""
    current_trace().count(len(block))  # nested conjugations double at each level
    released = _released(block)
    undone: list[ir.Instruction] = []
    for instruction in reversed(block):
        match instruction:
            case ir.Apply():
                undone += _undo_gate(instruction)
            case ir.Release(span):
                undone.append(ir.Allocate(span))
            case ir.Allocate(span) if span in released:
                undone.append(ir.Release(span, verify=True))
            case ir.Branch(condition, then, otherwise) if ir.is_quantum(instruction):
                undone.append(ir.Branch(condition, inverse(then), inverse(otherwise)))
            case ir.Loop() if ir.is_quantum(instruction):
                undone.append(_undo_loop(instruction))
            case ir.While() if ir.is_quantum(instruction):
                raise InvalidValueError(
                    "a while loop that applies gates cannot be inverted; use jrange or q_fori_loop"
                )
    return tuple(undone)


def _released(block: ir.Block) -> set[ir.WireSpan]:
    return {instruction.span for instruction in block if isinstance(instruction, ir.Release)}


def _classical_part(block: ir.Block) -> ir.Block:
    """The instructions that give values to the rest of a block, without their gates."""
    kept = []
    for instruction in block:
        if not ir.is_quantum(instruction):
            kept.append(instruction)
        elif getattr(instruction, "carries", ()) or getattr(instruction, "merges", ()):
            blocks = {k: _classical_part(inner) for k, inner in ir.blocks_of(instruction).items()}
            kept.append(replace(instruction, **blocks))  # type: ignore[arg-type]
    return tuple(kept)


def _undo_loop(loop: ir.Loop) -> ir.Loop:
    if not loop.carries:
        return replace(loop, body=inverse(loop.body), backwards=not loop.backwards)
    # Carried values flow only forwards, so each round works its own out from the start.
    counter = current_trace().new_slot()
    carries = tuple(carry._replace(result=carry.slot) for carry in loop.carries)
    catch_up = ir.Loop(loop.counter, loop.start, counter, _classical_part(loop.body), carries)
    body = catch_up, ir.Compute(loop.counter, "int", (counter,)), *inverse(loop.body)
    return ir.Loop(counter, loop.start, loop.stop, body, backwards=True)


def _undo_gate(apply: ir.Apply) -> list[ir.Instruction]:
    """The inverse of a gate, as a library gate where possible, since that compiles nothing."""
    trace, gate, negations = current_trace(), dagger(apply.gate), list[ir.Compute]()

    def minus(slot: int) -> int:
        negations.append(ir.Compute(trace.new_slot(), "neg", (slot,)))
        return negations[-1].result

    name = "P" if apply.gate == global_phase_gate(2) else library_name(apply.gate)
    if params := inverse_angles(name, apply.params, minus):
        return [*negations, replace(apply, params=tuple(params))]
    name = library_name(gate) if name and gate is not apply.gate else None
    return [replace(apply, gate=library_gate(name) if name else gate)]
