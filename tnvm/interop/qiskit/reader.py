"""From Qiskit's circuits, operators and states to tnvm's."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from qiskit import circuit as qc
from qiskit import quantum_info as qi
from qiskit.circuit import library
from qiskit.exceptions import QiskitError

from tnvm.circuit.circuit import Circuit, add_directive, order_parameters
from tnvm.circuit.conditions import Cases, check_length, otherwise
from tnvm.circuit.directives import Directive
from tnvm.circuit.gates.channel import Channel, builtin_channel, kind_named
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import library_gate
from tnvm.circuit.parameters import Named
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.interop import building
from tnvm.interop.qiskit.angles import angle_of
from tnvm.interop.qiskit.conditions import cases_of
from tnvm.interop.qiskit.gates import NAMES, TnvmGate, is_symbolic, reverse_wires
from tnvm.interop.qiskit.observables import as_observable, pauli_terms
from tnvm.interop.qiskit.timing import TextAnnotation, duration_of
from tnvm.observables.hamiltonians import evolution
from tnvm.support.checks import as_array, as_flag, show

_EVOLUTIONS = library.PauliEvolutionGate, library.HamiltonianGate  # Qiskit labels them itself
_MAX_MATRIX_QUBITS = 5  # a wider gate is quicker by its definition, if it has one


def from_qiskit(
    source: qc.QuantumCircuit
    | qc.Operation
    | qi.Operator
    | qi.Statevector
    | qi.SparsePauliOp
    | qi.Pauli
    | qi.SparseObservable,
    *,
    layout: bool | None = None,
) -> Any:
    """Convert a Qiskit object to tnvm's wire order, in which wire k is qubit k.

    A circuit or a gate gives a `Circuit`, whose x is in the order of `source.parameters`.
    An `Operator` or `Statevector` gives an array, and a `SparsePauliOp` or `Pauli` gives a dict of
    Pauli terms, whose first letter is wire 0. A `SparseObservable` gives an `Observable`.

    A transpiled circuit has moved its qubits. `layout=True` undoes that, so that wire k is qubit k
    of the original, before and after, and ancillas come last. `layout=False` keeps the device's
    qubits, as physical wires. Where the two differ, you must choose.

    >>> from qiskit.quantum_info import SparsePauliOp
    >>> from_qiskit(SparsePauliOp(["IZ", "XY"], [0.5, -1]))
    {'ZI': 0.5, 'YX': -1.0}
    """
    if isinstance(source, qi.SparsePauliOp | qi.Pauli):
        return pauli_terms(qi.SparsePauliOp(source))
    if isinstance(source, qi.SparseObservable):
        return as_observable(source)
    if isinstance(source, qi.Statevector):
        return reverse_wires(source.data, source.dims()[::-1])
    if isinstance(source, qi.Operator):
        return source.reverse_qargs().data.copy()
    if isinstance(source, qc.Operation):
        whole = qc.QuantumCircuit(source.num_qubits, source.num_clbits)
        whole.name = source.name
        whole.append(source, whole.qubits, whole.clbits)
        source = whole
    if not isinstance(source, qc.QuantumCircuit):
        raise InvalidTypeError(
            "from_qiskit takes a QuantumCircuit, a gate, an Operator, a Statevector or a "
            f"SparsePauliOp, not {show(source)}"
        )
    registers = [
        {register.name: [source.find_bit(bit).index for bit in register] for register in group}
        for group in (source.cregs, source.qregs)
    ]
    is_undone = layout is not None and as_flag(layout, "layout") and source.layout is not None
    starts, ends = _layouts(source, layout)
    is_relabelled = starts != sorted(starts)  # then the device's registers name other wires
    circuit = Circuit(
        source.num_qubits,
        source.num_clbits,
        *registers[: 2 - is_relabelled],
        physical=source.layout is not None and not is_undone,
        name=source.name,
        metadata=source.metadata,
    )
    # The wires return to their places before the first measurement, so that final ones stay final.
    steps, dits = list(source.data), range(source.num_clbits)
    cut = next((k for k, step in enumerate(steps) if step.clbits), len(steps))
    try:
        building.add_phase(circuit, angle_of(source.global_phase))
        _add_steps(circuit, source, steps[:cut], starts, dits)
        for pair in _swaps(starts, ends):
            circuit.append(library_gate("SWAP"), pair)
        _add_steps(circuit, source, steps[cut:], ends, dits)
    except RecursionError:
        raise InvalidValueError("the circuit's definitions nest too deeply to unroll") from None
    unrolled = _counters(source) - set(circuit.parameters)  # Qiskit 2.3 and older list them
    listed = [Named(parameter.name) for parameter in source.parameters]
    order_parameters(circuit, [parameter for parameter in listed if parameter not in unrolled])
    return circuit


def _counters(body: Any) -> set[Named]:
    """The loop parameters of all the for loops in a circuit."""
    flows = [step.operation for step in body.data if step.is_control_flow()]
    counters = [flow.params[1] for flow in flows if isinstance(flow, qc.ForLoopOp)]
    inner = [_counters(block) for flow in flows for block in flow.blocks]
    return {Named(counter.name) for counter in counters if counter is not None}.union(*inner)


def _layouts(source: Any, layout: bool | None) -> tuple[list[int], list[int]]:
    """The wire of each qubit of a circuit: at the start, and at the end."""
    plain = list(range(source.num_qubits))
    if source.layout is None or (layout is not None and not layout):
        return plain, plain
    starts = source.layout.initial_index_layout(filter_ancillas=False)
    is_routed = source.layout.final_layout is not None
    ends = np.take(source.layout.routing_permutation(), starts).tolist() if is_routed else starts
    if layout is None and not starts == ends == plain:
        raise InvalidValueError(
            "this circuit was transpiled, and its layout moves qubits; pass layout=True for the "
            "qubits of the original circuit, or layout=False for those of the device"
        )
    return np.argsort(starts).tolist(), np.argsort(ends).tolist()


def _swaps(starts: list[int], ends: list[int]) -> Iterator[tuple[int, int]]:
    """The swaps that take the state on wire `starts[k]` to `ends[k]`."""
    homes = dict(zip(starts, ends, strict=True))  # of what each wire holds
    for wire in range(len(starts)):
        while (home := homes[wire]) != wire:
            yield wire, home
            homes[wire], homes[home] = homes[home], home


def _add_body(circuit: Circuit, body: Any, wires: Sequence[int], dits: Sequence[int]) -> None:
    building.add_phase(circuit, angle_of(body.global_phase))
    _add_steps(circuit, body, body.data, wires, dits)


def _add_steps(
    circuit: Circuit, body: Any, steps: Sequence[Any], wires: Sequence[int], dits: Sequence[int]
) -> None:
    wire_of = dict(zip(body.qubits, wires, strict=True))
    dit_of = dict(zip(body.clbits, dits, strict=True))
    for step in steps:
        check_length(len(circuit))
        operation = step.operation
        operands = [wire_of[qubit] for qubit in step.qubits], [dit_of[bit] for bit in step.clbits]
        if not isinstance(operation, qc.IfElseOp | qc.SwitchCaseOp):
            _add(circuit, operation, *operands)
            continue
        branches = []
        for cases, block in _branches(operation, dit_of, circuit.dits):
            branches.append((cases, Circuit(circuit.radices, circuit.dits)))
            _add_body(branches[-1][1], block, *operands)
        building.append_branches(circuit, branches)


def _branches(
    operation: Any, dits: dict[Any, int], radices: tuple[int, ...]
) -> list[tuple[Cases, Any]]:
    if isinstance(operation, qc.IfElseOp):
        test = operation.condition
        subject, value = test if isinstance(test, tuple) else (test, True)
        labelled = zip([(value,), (qc.CASE_DEFAULT,)], operation.blocks, strict=False)
    else:
        subject, labelled = operation.target, operation.cases_specifier()
    branches: list[tuple[Cases, Any]] = []
    for values, block in labelled:
        if qc.CASE_DEFAULT in values:
            cases = otherwise([case for earlier, _ in branches for case in earlier], radices)
        else:
            cases = [case for value in values for case in cases_of(subject, value, dits, radices)]
        branches.append((cases, block))
    return branches


def _add(circuit: Circuit, operation: Any, wires: Sequence[int], dits: Sequence[int]) -> None:
    kind, label = getattr(operation, "base_class", None), getattr(operation, "label", None)

    def append(gate: Gate | Channel, params: Sequence[Any] = (), dit: int | None = None) -> None:
        labelled = gate if label is None else gate.with_label(label)
        circuit.append(labelled, wires, [angle_of(value) for value in params], dit=dit)

    if isinstance(operation, TnvmGate):
        label = None if label == operation.gate.name else label
        append(operation.gate, operation.params)
    elif kind in NAMES and all(_control_levels(operation)):
        append(library_gate(NAMES[kind]), operation.params)
    elif kind is library.GlobalPhaseGate:
        building.add_phase(circuit, angle_of(operation.params[0]))
    elif names := _builtin_names(operation):
        for name in names:
            append(builtin_channel(name, 2), dit=dits[0] if kind_named(name) == "measure" else None)
    elif isinstance(operation, qc.BoxOp):
        given = getattr(operation, "annotations", ())
        notes = tuple([note.text if isinstance(note, TextAnnotation) else note for note in given])
        add_directive(circuit, Directive("box", 0, (*wires,), duration_of(operation), label, notes))
        _add_body(circuit, operation.body, wires, dits)
        add_directive(circuit, Directive("end", 0, (*wires,)))
    elif isinstance(operation, qc.ForLoopOp):
        _add_loop(circuit, operation, wires, dits)
    elif isinstance(operation, qc.Delay):
        add_directive(circuit, Directive("delay", 0, (*wires,), duration_of(operation), label))
    elif isinstance(operation, qc.Barrier):
        if wires:
            circuit.barrier(wires, label=label)
    elif (part := _whole(operation)) is None:
        _add_body(circuit, _definition(operation), wires, dits)
    elif isinstance(part, Circuit):
        if label is not None and len(part) == 1 and not isinstance(operation, _EVOLUTIONS):
            part[0] = part[0]._replace(gate=part[0].gate.with_label(label))
        circuit.append(part, wires)
    else:
        append(part)


def _builtin_names(operation: Any) -> list[str]:
    """The built-in channels for a measurement or a reset. IBM's further ones go by their names."""
    if isinstance(operation, qc.Measure | qc.Reset):
        return ["measure" if isinstance(operation, qc.Measure) else "reset"]
    name, shape = operation.name, (operation.num_qubits, operation.num_clbits)
    names = ["measure", "reset"] if name == "measure_reset" else [name]
    if {"measure": (1, 1), "reset": (1, 0)}.get(kind_named(names[0]) or "") != shape:
        return []
    return names if operation.definition is None else []


def _add_loop(circuit: Circuit, loop: Any, wires: Sequence[int], dits: Sequence[int]) -> None:
    values, counter, body = loop.params
    if not isinstance(values, Sequence) or not isinstance(counter, qc.Parameter | None):
        raise InvalidValueError("a for_loop over run-time values does not convert; unroll it")
    check_length(len(values) * max(len(body), 1))
    for value in values:
        is_counted = counter is not None and counter in body.parameters
        iteration = body.assign_parameters({counter: value}) if is_counted else body
        _add_body(circuit, iteration, wires, dits)


def _control_levels(operation: Any) -> list[int]:
    if not isinstance(operation, qc.ControlledGate | qc.ControlModifier):
        return []
    return [operation.ctrl_state >> k & 1 for k in range(operation.num_ctrl_qubits)]


def _whole(operation: Any) -> Gate | Channel | Circuit | None:
    """An operation that is better taken as a whole than by its definition, or else None."""
    radices = (2,) * operation.num_qubits
    if isinstance(operation, qc.AnnotatedOperation):
        return _modified(operation.base_op, operation.modifiers)
    if isinstance(operation, qc.ControlledGate) and _is_only_controlled(operation):
        control = qc.ControlModifier(operation.num_ctrl_qubits, operation.ctrl_state)
        return _modified(operation.base_gate, [control])
    if isinstance(operation, _EVOLUTIONS):
        return _evolution(operation)
    if operation.name == "kraus" and operation.params:
        stack = [reverse_wires(matrix, radices) for matrix in operation.params]
        return Channel.from_matrix(stack, radices, "kraus")
    if not radices or not hasattr(operation, "__array__") or is_symbolic(operation):
        return None
    is_wide = len(radices) > _MAX_MATRIX_QUBITS and not isinstance(operation, library.UnitaryGate)
    if is_wide and (isinstance(operation, qi.Clifford) or operation.definition is not None):
        return None
    matrix = reverse_wires(as_array(operation.to_matrix(), operation.name), radices)
    return Gate.from_matrix(matrix, radices, getattr(operation, "label", None) or operation.name)


def _is_only_controlled(gate: Any) -> bool:
    """Whether a gate is its base under controls: no ancilla, phase or stale parameter binding."""
    base = gate.base_gate
    if gate.num_qubits != gate.num_ctrl_qubits + base.num_qubits:
        return False
    if base.base_class in NAMES:
        return len(gate.params) == library_gate(NAMES[base.base_class]).num_params
    return not gate.params or isinstance(
        base, library.UnitaryGate | library.GlobalPhaseGate | TnvmGate
    )


def _modified(base: Any, modifiers: Sequence[Any]) -> Circuit:
    if isinstance(base, library.GlobalPhaseGate) and modifiers and _control_levels(modifiers[0]):
        levels, modifiers = _control_levels(modifiers[0]), modifiers[1:]
        part = building.controlled_phase(angle_of(base.params[0]), [2] * len(levels), levels)
    else:
        part = Circuit(base.num_qubits)
        _add(part, base, range(base.num_qubits), ())
    for modifier in modifiers:
        if levels := _control_levels(modifier):
            part = building.controlled(part, [2] * len(levels), levels)
        elif isinstance(modifier, qc.InverseModifier):
            part = part.inverse()
        elif float(modifier.power).is_integer():
            part = building.repeated(part, int(modifier.power))
        elif part.num_params:
            raise InvalidValueError(
                f"a fractional power of '{base.name}' has free parameters; assign them first"
            )
        else:
            matrix = qi.Operator(part.unitary()).power(modifier.power).data
            part = building.as_circuit(Gate.from_matrix(matrix, part.radices, "power"))
    return part


def _evolution(gate: Any) -> Circuit:
    """The exact exponential, as in Qiskit's matrix. Its definition is only a product formula."""
    radices = (2,) * gate.num_qubits
    if isinstance(gate, library.HamiltonianGate):
        matrix, time = gate.params
    else:
        given = gate.operator if isinstance(gate.operator, list) else [gate.operator]
        terms = qi.SparsePauliOp.sum([_as_paulis(operator) for operator in given])
        if len(terms.group_commuting()) == 1:
            return from_qiskit(library.PauliEvolutionGate(terms, gate.time).definition)
        if 2**gate.num_qubits > building.MAX_DENSE:
            raise InvalidValueError(
                f"an evolution on {gate.num_qubits} qubits whose terms do not commute is too wide "
                "to take exactly; decompose() it into Qiskit's product formula first"
            )
        matrix, time = terms.to_matrix(), gate.time
    return building.as_circuit(
        evolution(reverse_wires(np.asarray(matrix), radices)), [angle_of(time)]
    )


def _as_paulis(operator: Any) -> Any:
    is_paulis = isinstance(operator, qi.SparsePauliOp)
    return operator if is_paulis else qi.SparsePauliOp.from_sparse_observable(operator)


def _definition(operation: Any) -> Any:
    try:
        is_clifford = isinstance(operation, qi.Clifford)
        definition = operation.to_circuit() if is_clifford else operation.definition
    except (QiskitError, AttributeError, TypeError) as error:
        raise InvalidValueError(f"Qiskit cannot define '{operation.name}': {error}") from error
    if definition is None:
        raise InvalidValueError(
            f"'{operation.name}' does not convert: it has neither a matrix nor a definition; "
            "bind its parameters, or replace it with gates, measurements and if_test"
        )
    return definition
