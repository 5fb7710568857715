"""Act on wires: any gate, measurement and reset."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tnvm.circuit.gates.gate import Gate
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.lang.program import Loop, Measure, Reset
from tnvm.lang.tracing.registers import Qubit, Qubits, Register, as_registers, place_gate
from tnvm.lang.tracing.trace import ProgramTrace, current_trace
from tnvm.lang.tracing.values import (
    Real,
    Traced,
    Value,
    as_number,
    check,
    compute,
    converted,
    slot_of,
)
from tnvm.support.checks import Array, show


def apply(
    gate: Gate, wires: Register | Sequence[Qubits], params: Real | Sequence[Real] | Array = ()
) -> None:
    """Apply any `tnvm.Gate`, with `params` that may be traced.

    `wires` has an entry for each of the gate's wires, most significant first, or is a register of
    that size. Entries that are registers are taken wire by wire, side by side.
    """
    current_trace("apply")
    if not isinstance(gate, Gate):
        raise InvalidTypeError(f"apply takes a Gate, not {show(gate)}; see Gate.from_matrix")
    width = len(gate.radices)
    operands: Any = wires
    if width == 1:
        operands = [wires]
    elif isinstance(wires, Register):
        check(wires.size == width, "this gate acts on {} wires, not {}", width, wires.size)
        operands = [wires._at(position) for position in range(width)]
    if not isinstance(operands, list | tuple) or len(operands) != width:
        raise InvalidValueError(f"{gate.name} needs a list of {width} wires, not {show(wires)}")
    is_several = isinstance(params, list | tuple) or (
        isinstance(params, np.ndarray) and params.ndim
    )
    angles: Any = params if is_several else [params]
    broadcast(gate, operands, angles)


def broadcast(gate: Gate, operands: Sequence[Any], params: Sequence[Any]) -> None:
    """Apply a gate to the k-th wire of each operand, for all k. A lone wire joins each time."""
    if len(params) != gate.num_params:
        raise InvalidValueError(
            f"{gate.name} takes {gate.num_params} parameters, not {len(params)}"
        )
    angles = [converted(as_number(angle, f"an angle of {gate.name}"), float) for angle in params]
    groups = [as_registers(operand, gate.name) for operand in operands]
    if len(groups) == 1 and len(groups[0]) != 1:
        for register in groups[0]:
            broadcast(gate, [register], angles)
    elif all(len(group) == 1 for group in groups):
        _broadcast_registers(gate, [group[0] for group in groups], angles)
    else:
        lists = [[r[k] for r in group for k in range(len(r))] for group in groups]
        lengths = {len(wires) for wires in lists} - {1} or {1}
        if len(lengths) > 1:
            raise InvalidValueError(f"{gate.name} needs lists of one length, not {sorted(lengths)}")
        for k in range(lengths.pop()):
            place_gate(gate, [wires[k % len(wires)] for wires in lists], angles)


def _broadcast_registers(gate: Gate, registers: list[Register], angles: list[Value]) -> None:
    sizes = [register.size for register in registers if not _is_lone(register)]
    if not sizes:
        place_gate(gate, [register._at(0) for register in registers], angles)
        return
    for size in sizes[1:]:
        check(size == sizes[0], "a gate needs registers of one size, not {} and {}", sizes[0], size)
    trace = current_trace()
    with trace.nested("a gate on whole registers") as body:
        counter = Traced(int)
        place_gate(gate, [r._at(0 if _is_lone(r) else counter) for r in registers], angles)
    trace.emit(Loop(counter.slot, slot_of(0), slot_of(sizes[0]), body.block))


def _is_lone(register: Register) -> bool:
    return isinstance(register, Qubit) or (type(register.size) is int and register.size == 1)


def measure(qubits: Qubits) -> Any:
    """Measure and collapse. A qubit or `QuantumBool` gives a bool, and a `QuantumFloat` a float.

    Anything else gives an integer, with the first wire as its least significant digit.
    """
    trace = _non_unitary("measure")
    registers = as_registers(qubits, "measure")
    outcomes = []
    for register in registers:
        most = int(63 / math.log2(register.radix))
        message = f"one measurement gives at most {most} digits, not {{}}; measure slices of this"
        check(register.size <= most, message, register.size)
        outcomes.append(Traced(int))
        trace.emit(Measure(outcomes[-1].slot, register._span()))
    if isinstance(qubits, Register):
        return qubits._decode(outcomes[0])
    total = 0
    for register, outcome in zip(registers[::-1], outcomes[::-1], strict=True):
        total = total * compute("pow", register.radix, register.size) + outcome
    return total


def reset(qubits: Qubits) -> None:
    """Measure wires, and set them to |0>."""
    trace = _non_unitary("reset")
    trace.emit(*[Reset(register._span()) for register in as_registers(qubits, "reset")])


def _non_unitary(name: str) -> ProgramTrace:
    trace = current_trace(name)
    if trace.frame.unitary_within:
        raise InvalidValueError(
            f"{name} is not unitary, so it cannot be used inside {trace.frame.unitary_within}; "
            "move it out of the block"
        )
    return trace
