"""`transpile`, which can stand in for Qiskit's."""

import contextlib
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from qiskit import circuit as qc
from qiskit.exceptions import QiskitError
from qiskit.transpiler import Layout, TranspileLayout, generate_preset_pass_manager

from tnvm.circuit.contents import instructions_of
from tnvm.circuit.directives import Directive, Instruction
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.parameters import Named
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.interop.qiskit.angles import with_every_parameter
from tnvm.interop.qiskit.backends import (
    Machine,
    as_target,
    machine_of,
    search_options,
    with_free_phase,
)
from tnvm.interop.qiskit.optimization import TnvmOptimization, after
from tnvm.interop.qiskit.reader import from_qiskit
from tnvm.interop.qiskit.writer import QiskitWriter
from tnvm.runtime.budget import as_key
from tnvm.support.checks import show
from tnvm.transpiler.result import Transpilation
from tnvm.transpiler.transpile import transpile as transpile_circuit


def transpile(circuits: Any, backend: Any, *, initial_layout: Any = None, **search: Any) -> Any:
    """Compile a `QuantumCircuit`, or a list of them, for a backend or a `Target`.

    It takes the options of `tnvm.transpile`, with `seed=0` by default, and gives what
    `qiskit.transpile` would: a circuit with a `layout`, and with the input's parameters, classical
    registers, name and metadata. A circuit with more control flow than boxes and plain `if_test`
    blocks keeps it: Qiskit routes that circuit, and tnvm then optimises it.

    >>> from qiskit import QuantumCircuit
    >>> from qiskit.providers.fake_provider import GenericBackendV2
    >>> circuit = QuantumCircuit(3)
    >>> _ = circuit.ccx(0, 1, 2)
    >>> backend = GenericBackendV2(3, coupling_map=[[0, 1], [1, 2]], seed=0)
    >>> transpile(circuit, backend).count_ops()["cx"]
    7
    """
    target, search = as_target(backend, "transpile"), search_options(search, "transpile")
    is_one = not isinstance(circuits, list | tuple)
    for circuit in (every := [circuits] if is_one else circuits):
        if not isinstance(circuit, qc.QuantumCircuit):
            raise InvalidTypeError(
                f"this transpile takes QuantumCircuits, not {show(circuit)}; see tnvm.transpile"
            )
    machine = machine_of(target)
    results = [_transpiled(circuit, target, machine, initial_layout, search) for circuit in every]
    return results[0] if is_one else results


def _transpiled(circuit: Any, target: Any, machine: Machine, given: Any, search: Any) -> Any:
    layout, source = _as_list(given, circuit), None
    if _can_be_routed(circuit, is_inner=False):
        with contextlib.suppress(InvalidValueError):  # as for one of Aer's instructions
            source = from_qiskit(circuit, layout=False)
    if source is None:
        return _routed_by_qiskit(circuit, target, layout, search)
    found = transpile_circuit(
        source, with_free_phase(machine.hardware), initial_layout=layout, **search
    )
    _check_instructions(result := _as_qiskit(found, circuit, machine), target, result.qubits)
    return result


def _as_list(layout: Any, circuit: Any) -> Any:
    if isinstance(layout, list) and any(isinstance(item, qc.Qubit) for item in layout):
        layout = {qubit: place for place, qubit in enumerate(layout) if qubit is not None}
    if not isinstance(layout, Layout | dict):
        return layout
    pairs = (layout.get_virtual_bits() if isinstance(layout, Layout) else layout).items()
    places = dict(pair if isinstance(pair[0], qc.Qubit) else pair[::-1] for pair in pairs)
    if not all(qubit in places for qubit in circuit.qubits):
        raise InvalidValueError("initial_layout must have a place for each of the circuit's Qubits")
    return [places[qubit] for qubit in circuit.qubits]


def _can_be_routed(circuit: Any, is_inner: bool) -> bool:
    """Whether tnvm would give its control flow back in the same shape."""
    if circuit.num_vars or circuit.num_stretches or "store" in circuit.count_ops():
        return False
    for flow in [step.operation for step in circuit.data if step.is_control_flow()]:
        if isinstance(flow, qc.IfElseOp):
            if is_inner or not isinstance(flow.condition, tuple):
                return False
            subject = flow.condition[0]
            if flow.blocks[1:] and isinstance(subject, qc.ClassicalRegister) and len(subject) > 1:
                return False
        elif not isinstance(flow, qc.BoxOp):
            return False
        is_branch = is_inner or isinstance(flow, qc.IfElseOp)
        if not all(_can_be_routed(block, is_branch) for block in flow.blocks):
            return False
    return bool(circuit.num_qubits)


def _routed_by_qiskit(circuit: Any, target: Any, layout: Any, search: Any) -> Any:
    """With the layout and the routing of level 3, but level 1's other stages, which are exact."""
    options = {
        "target": target,
        "initial_layout": layout,
        "seed_transpiler": as_key(search["seed"]),
    }
    try:
        stages, best = (generate_preset_pass_manager(level, **options) for level in (1, 3))
        stages.layout, stages.routing = best.layout, best.routing
        stages.optimization = after(stages.optimization, TnvmOptimization(target, **search))
        return stages.run(circuit)
    except QiskitError as error:
        raise InvalidValueError(f"Qiskit, which routes this circuit, says: {error}") from error


def _check_instructions(circuit: Any, target: Any, qubits: Sequence[Any]) -> None:
    """A `Hardware` knows only gates. `qubits` are the machine's, in order."""
    for step in circuit.data:
        if step.is_standard_gate() or isinstance(step.operation, qc.Gate | qc.Barrier):
            continue
        places = tuple(map([*qubits].index, step.qubits))
        if not target.instruction_supported(step.name, places):
            raise InvalidValueError(
                f"the circuit has {show(step.name)}, which the backend lacks on the qubits {places}"
            )
        for block in step.operation.blocks if step.is_control_flow() else ():
            _check_instructions(block, target, qubits)


def _as_qiskit(found: Transpilation, source: Any, machine: Machine) -> Any:
    qubits = qc.QuantumRegister(len(found.permutation), "q")
    result = qc.QuantumCircuit(qubits, source.clbits, *source.cregs, name=source.name)
    parameters = {Named(parameter.name): parameter for parameter in source.parameters}
    writer = QiskitWriter(found.circuit, result, parameters, machine)
    for _, steps in itertools.groupby(instructions_of(found.circuit), _condition_of):
        writer.add_all([*steps])
    result.global_phase = with_every_parameter(
        result.global_phase, source.parameters, result.parameters
    )
    result._layout = _layout_of(found, source, result.qubits)  # as Qiskit's own passes do
    return result


def _condition_of(step: Instruction) -> object:
    """Gates in a row with one condition share an `if_test`. A measurement may change it."""
    is_gate = not isinstance(step, Directive) and isinstance(step.gate, Gate)
    return step.when if is_gate else object()


def _layout_of(found: Transpilation, source: Any, qubits: Iterable[Any]) -> Any:
    spare = sorted({*range(len(found.permutation))} - {*found.initial_layout})
    name = "ancilla" + "_" * max([len(r.name) for r in source.qregs if "ancilla" in r.name] or [0])
    ancillas = qc.QuantumRegister(len(spare), name)
    virtual = [*source.qubits, *ancillas]
    initial = Layout(dict(zip(virtual, [*found.initial_layout, *spare], strict=True)))
    for register in [*source.qregs, *[ancillas] * bool(spare)]:
        initial.add_register(register)
    final = Layout(dict(zip(qubits, found.permutation, strict=True)))
    numbers = dict(zip(virtual, itertools.count()))
    return TranspileLayout(initial, numbers, final, source.num_qubits, [*qubits])
