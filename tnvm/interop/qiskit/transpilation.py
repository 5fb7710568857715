"""`transpile`, which can stand in for Qiskit's."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from qiskit import circuit as qc
from qiskit.transpiler import Layout, PassManager, TranspileLayout, generate_preset_pass_manager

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
from tnvm.interop.qiskit.optimization import TnvmOptimization
from tnvm.interop.qiskit.reader import from_qiskit
from tnvm.interop.qiskit.writer import QiskitWriter
from tnvm.support.checks import show
from tnvm.transpiler.result import Transpilation
from tnvm.transpiler.transpile import transpile as transpile_circuit


def transpile(circuits: Any, backend: Any, *, initial_layout: Any = None, **search: Any) -> Any:
    """Compile a `QuantumCircuit`, or a list of them, for a backend or a `Target`.

    It takes the options of `tnvm.transpile`, with `seed=0` by default, and gives what
    `qiskit.transpile` would: a circuit with a `layout`, and with the input's parameters, classical
    registers, name and metadata. A circuit with a loop, a switch or classical variables keeps
    them: Qiskit routes it, and tnvm then optimises it.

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


def _transpiled(circuit: Any, target: Any, machine: Machine, layout: Any, search: Any) -> Any:
    if isinstance(layout, Layout | Mapping):
        places = Layout(layout) if isinstance(layout, Mapping) else layout
        if not all(qubit in places for qubit in circuit.qubits):
            raise InvalidValueError("initial_layout must have a place for each of the qubits")
        layout = [places[qubit] for qubit in circuit.qubits]
    if _needs_qiskit(circuit):
        seed = search["seed"] if isinstance(search["seed"], int) else None
        stages = generate_preset_pass_manager(
            3, target=target, initial_layout=layout, seed_transpiler=seed
        )
        stages.post_optimization = PassManager(TnvmOptimization(target, **search))
        return stages.run(circuit)
    source, hardware = from_qiskit(circuit, layout=False), with_free_phase(machine.hardware)
    found = transpile_circuit(source, hardware, initial_layout=layout, **search)
    return _as_qiskit(found, circuit, machine)


def _needs_qiskit(circuit: Any) -> bool:
    """Whether it has anything that tnvm would unroll or cannot hold."""
    flows = [step.operation for step in circuit.data if step.is_control_flow()]
    return (
        bool(circuit.num_vars or circuit.num_stretches or not circuit.num_qubits)
        or "store" in circuit.count_ops()
        or not all(isinstance(flow, qc.IfElseOp | qc.BoxOp) for flow in flows)
        or any(
            isinstance(getattr(flow, "condition", None), qc.classical.expr.Expr) for flow in flows
        )
        or any(_needs_qiskit(block) for flow in flows for block in flow.blocks)
    )


def _as_qiskit(found: Transpilation, source: Any, machine: Machine) -> Any:
    parameters = {Named(parameter.name): parameter for parameter in source.parameters}
    writer = QiskitWriter(found.circuit, parameters, machine)
    for _, steps in itertools.groupby(instructions_of(found.circuit), _condition_of):
        writer.add_all([*steps])
    qubits = qc.QuantumRegister(len(found.permutation), "q")
    result = qc.QuantumCircuit(qubits, source.clbits, *source.cregs, name=source.name)
    result.compose(writer.result, inplace=True, copy=False)
    result.metadata = writer.result.metadata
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
