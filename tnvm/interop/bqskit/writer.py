"""From tnvm's circuits to BQSKit's."""

import cmath
import inspect
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from bqskit import ir
from bqskit.ir import gates as bq
from numpy.typing import ArrayLike

from tnvm.circuit.circuit import Circuit, require_circuit
from tnvm.circuit.contents import instructions_of
from tnvm.circuit.directives import Directive
from tnvm.circuit.gates import recognition
from tnvm.circuit.gates.channel import Channel, builtin_kind
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.operation import Operation
from tnvm.circuit.parameters import Parameter
from tnvm.errors import InvalidValueError, ResourceError
from tnvm.interop.bqskit.conversions import convert_gate
from tnvm.interop.bqskit.gates import CLASSES, FACTORIES, TnvmGate
from tnvm.interop.building import MAX_DENSE
from tnvm.support.checks import show
from tnvm.support.recent import remembered

_QUDIT_FAMILIES = {
    "shift": bq.ShiftGate,
    "clock": bq.ClockGate,
    "fourier": bq.HGate,
    "swap": bq.SwapGate,
    "csum": bq.CSUMGate,
}


def to_bqskit(circuit: Circuit, x: ArrayLike | None = None) -> Any:
    """A BQSKit circuit that holds the values `x`, or zeros.

    If `circuit` has free parameters, its fixed angles are frozen, so a fit leaves them alone.
    BQSKit orders parameters by cycle, not as appended. It cannot tie them together, so shared ones
    and expressions need `x`, and each use becomes a parameter of its own.

    >>> from tnvm import templates
    >>> to_bqskit(templates.blocks(2, 1)).num_params
    12
    """
    require_circuit(circuit, "to_bqskit")
    if x is None:
        _require_untied(circuit)
    bound = circuit.bind(np.zeros(circuit.num_params) if x is None else x)
    if bound.num_params:
        raise InvalidValueError("to_bqskit needs a value in x for every free parameter")
    result = ir.Circuit(len(circuit.radices), circuit.radices)
    if circuit.global_phase:  # BQSKit has no other place for one
        phase = cmath.exp(1j * circuit.global_phase) * np.eye(circuit.radices[0])
        result.append_gate(bq.ConstantUnitaryGate(phase, circuit.radices[:1]), 0)
    for operation, fixed_step in zip(*map(instructions_of, (circuit, bound)), strict=True):
        if isinstance(operation, Directive) or isinstance(fixed_step, Directive):
            radices = [circuit.radices[wire] for wire in operation.wires]
            result.append_gate(bq.BarrierPlaceholder(len(radices), radices), operation.wires)
            continue
        gate, wires, values, when, _ = fixed_step
        if when:
            raise InvalidValueError(f"BQSKit has no conditions, and {gate.name} has when={when}")
        if isinstance(gate, Channel):
            result.append_gate(_placeholder(circuit, operation), wires)
            continue
        if (dim := math.prod(gate.radices)) > MAX_DENSE:
            raise ResourceError(
                f"BQSKit keeps a full matrix for each gate, and {gate.name} has dimension "
                f"{show(dim)}, over the limit of {MAX_DENSE:,}; build it from narrower gates"
            )
        fixed = {k: v for k, v in enumerate(operation.params) if isinstance(v, float)}
        converted = _builtin(gate)
        if converted is None and len(fixed) == len(values):
            result.append_gate(bq.ConstantUnitaryGate(gate.matrix(values), gate.radices), wires)
        elif fixed and circuit.num_params:
            frozen = bq.FrozenParameterGate(converted or TnvmGate(gate), fixed)
            result.append_gate(frozen, wires, [v for k, v in enumerate(values) if k not in fixed])
        else:
            result.append_gate(converted or TnvmGate(gate), wires, values)
    return result


def _require_untied(circuit: Circuit) -> None:
    uses = [value for op in circuit for value in op.params if not isinstance(value, float)]
    if len(uses) != circuit.num_params or not all(isinstance(use, Parameter) for use in uses):
        raise InvalidValueError(
            "BQSKit cannot hold a shared parameter or an expression; pass x to export their values"
        )


def _placeholder(circuit: Circuit, operation: Operation) -> Any:
    channel, (wire, *_), dit = operation.gate, operation.wires, operation.dit
    kind = builtin_kind(channel)
    if kind in ("reset", "initialize") and dit is None:
        return bq.Reset(channel.radices[0])
    if kind not in ("measure", "discard") or channel.radices != (2,) or dit is None:
        raise InvalidValueError(
            f"BQSKit holds only resets, and measurements of a qubit into a dit, not this "
            f"'{channel.name}' on wire {wire}; see without_final_measurements"
        )
    registers = dict(circuit.registers)
    if len({k for dits in registers.values() for k in dits}) < len(circuit.dits):
        registers = {"c": tuple(range(len(circuit.dits)))}
    place = next((name, dits.index(dit)) for name, dits in registers.items() if dit in dits)
    sizes = [(name, len(dits)) for name, dits in registers.items()]
    return bq.MeasurementPlaceholder(sizes, {wire: place})


def _builtin(gate: Gate) -> Any:
    """The gate as one of BQSKit's own, perhaps inverted or controlled; or else None."""
    return _named_builtin(gate, gate.name)


@remembered
def _named_builtin(gate: Gate, name: str) -> Any:
    if (row := recognition.library_name(gate)) in CLASSES:
        return CLASSES[row]()
    for candidate in _candidates_by_name(gate, name):
        if (candidate.radixes, candidate.num_params) == (gate.radices, gate.num_params):
            if _is_same(convert_gate(candidate, True).body, gate):
                return candidate
    if control := recognition.first_control(gate):
        if (base := _builtin(control.base)) is not None:
            levels = [list(control.levels)]
            if isinstance(base, bq.ControlledGate):
                base, levels = base.gate, levels + base.control_levels
            return bq.ControlledGate(base, len(levels), gate.radices[: len(levels)], levels)
    if (inverse := recognition.undaggered(gate)) and (base := _builtin(inverse)) is not None:
        return bq.DaggerGate(base)
    return None


def _is_same(first: Any, second: Gate) -> bool:
    if second.num_params:
        return bool(first == second)
    return bool(np.abs(first.matrix() - second.matrix()).max() < 1e-13)


def _candidates_by_name(gate: Gate, name: str) -> Iterator[Any]:
    """BQSKit's gates that a gate of this name may have come from."""
    kind = _QUDIT_FAMILIES.get(name.partition("(")[0]) or getattr(bq, f"{name}Gate", None)
    if not (inspect.isclass(kind) and (kind in FACTORIES or issubclass(kind, bq.ConstantGate))):
        return
    count, signature = len(gate.radices), inspect.signature(kind.__init__).parameters
    choices: dict[tuple[str, ...], list[tuple[Any, ...]]] = {
        ("args", "kwargs"): [()],
        ("radix",): [gate.radices[:1]],
        ("radixes",): [(gate.radices,)],
        ("num_qudits",): [(count,)],
        ("num_qudits", "radixes"): [(count, gate.radices)],
        ("num_qudits", "target_qubit"): [(count, wire) for wire in range(count)],
        ("index",): [(index,) for index in range(8)],
    }
    if kind is not bq.ConstantGate:
        yield from (kind(*arguments) for arguments in choices.get(tuple(signature)[1:], ()))
