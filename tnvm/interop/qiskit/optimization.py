"""The plug-in behind `transpile(..., optimization_method="tnvm")`, and its pass."""

from collections.abc import Iterable
from typing import Any

from qiskit import circuit as qc
from qiskit.dagcircuit import DAGCircuit
from qiskit.passmanager import ConditionalController
from qiskit.transpiler import AnalysisPass, CouplingMap, PassManager, Target, TransformationPass
from qiskit.transpiler.preset_passmanagers.builtin_plugins import OptimizationPassManager
from qiskit.transpiler.preset_passmanagers.plugin import PassManagerStagePlugin

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.contents import instructions_of
from tnvm.circuit.directives import Directive
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import global_phase_gate, library_gate
from tnvm.circuit.parameters import Named
from tnvm.errors import InvalidTypeError, OutOfReachError
from tnvm.interop.qiskit.angles import angle_of, value_for, with_every_parameter
from tnvm.interop.qiskit.backends import (
    Machine,
    machine_of,
    search_options,
    target_of,
    with_free_phase,
)
from tnvm.interop.qiskit.gates import CLASSES, NAMES
from tnvm.support.checks import show
from tnvm.transpiler.machine.hardware import hardware_for
from tnvm.transpiler.optimize import optimize


class TnvmOptimization(TransformationPass):
    """`tnvm.optimize` as a pass. It takes the search options of that, with `seed=0` by default.

    The result keeps to the `target`, or to `basis_gates` and `coupling_map`. Without any of them it
    keeps to the circuit's own gates and pairs. Labelled gates, custom ones, control flow and all
    other instructions stay as they are.
    """

    def __init__(
        self,
        target: Target | None = None,
        *,
        basis_gates: Iterable[str] | None = None,
        coupling_map: CouplingMap | None = None,
        **search: Any,
    ) -> None:
        super().__init__()
        self._search = search_options(search, "TnvmOptimization")
        target = getattr(target, "target", target)  # of a backend
        if not isinstance(target, Target | None):
            raise InvalidTypeError(
                f"TnvmOptimization takes a Target or a backend, not {show(target)}; "
                "pass names as basis_gates="
            )
        if isinstance(coupling_map, list):
            coupling_map = CouplingMap(coupling_map)
        self._coupling = coupling_map or (None if target is None else target.build_coupling_map())
        self._machine: Machine | None = None
        if target is not None and target.operation_names:
            self._machine = machine_of(target)
        elif basis_gates:
            self._machine = machine_of(target_of(basis_gates), self._coupling)

    def run(self, dag: DAGCircuit) -> Any:
        if not dag.qubits:
            return dag
        circuit, kept, parameters = self._circuit_of(dag)
        machine = self._machine
        hardware = machine.hardware if machine else hardware_for(circuit, None, self._coupling)
        try:
            found = optimize(circuit, hardware=with_free_phase(hardware), **self._search)
        except OutOfReachError:  # as with an angle that a discrete basis cannot make
            return dag
        if not found.success:
            return dag
        result, waiting = dag.copy_empty_like(), iter(kept)
        result.global_phase += found.circuit.global_phase
        for step in instructions_of(found.circuit):
            if isinstance(step, Directive):
                node = next(waiting)
                result.apply_operation_back(node.op, node.qargs, node.cargs)
                continue
            assert isinstance(step.gate, Gate)
            params = [value_for(value, parameters) for value in step.params]
            if step.gate == global_phase_gate(2):
                result.global_phase += params[0]
                continue
            make = machine.operation_for if machine else _standard_operation
            result.apply_operation_back(
                make(step.gate, params), [dag.qubits[k] for k in step.wires]
            )
        values = [result.global_phase, *[x for node in result.gate_nodes() for x in node.params]]
        present = [parameter for x in values for parameter in getattr(x, "parameters", ())]
        result.global_phase = with_every_parameter(values[0], parameters.values(), present)
        return result

    def _circuit_of(self, dag: DAGCircuit) -> tuple[Circuit, list[Any], dict[Any, Any]]:
        """With a barrier in the place of each node that is kept, since barriers keep their order.

        It also gives those nodes, and Qiskit's parameter for each of the circuit's.
        """
        wire_of = {qubit: wire for wire, qubit in enumerate(dag.qubits)}
        circuit, kept, parameters = Circuit(len(wire_of)), list[Any](), dict[Any, Any]()
        for node in dag.topological_op_nodes():
            wires = tuple([wire_of[qubit] for qubit in node.qargs])
            if not (self._is_coupled(wires) and (gate := self._gate_for(node.op))):
                circuit.barrier(wires or 0)
                kept.append(node)
                continue
            values = node.op.params[: gate.num_params]
            circuit.append(gate, wires, [*map(angle_of, values)])
            for value in values:
                parameters |= {Named(p.name): p for p in getattr(value, "parameters", ())}
        return circuit, kept, parameters

    def _is_coupled(self, wires: tuple[int, ...]) -> bool:
        if len(wires) < 2 or self._coupling is None:
            return bool(wires)
        has_edge = self._coupling.graph.has_edge
        return len(wires) == 2 and (has_edge(*wires) or has_edge(*wires[::-1]))

    def _gate_for(self, operation: Any) -> Gate | None:
        """A name proves nothing: the target may have the gate at one angle only, or a namesake."""
        if not isinstance(operation, qc.Gate) or operation.label is not None:
            return None  # Aer's noise may go by a label
        for gate, offered in self._machine.operations.items() if self._machine else ():
            if not gate.num_params and offered.name == operation.name and offered == operation:
                return gate
        is_open_controlled = isinstance(operation, qc.ControlledGate) and (
            operation.ctrl_state + 1 != 1 << operation.num_ctrl_qubits
        )
        name = NAMES.get(operation.base_class)
        return None if name is None or is_open_controlled else library_gate(name)


class TnvmOptimizationPlugin(PassManagerStagePlugin):
    """Qiskit's own stage runs first, so the result is never worse than that stage's."""

    def pass_manager(self, pass_manager_config: Any, optimization_level: int | None = None) -> Any:
        config = pass_manager_config
        limits = {"basis_gates": config.basis_gates, "coupling_map": config.coupling_map}
        ours = TnvmOptimization(config.target, **limits, seed=config.seed_transpiler or 0)
        return after(OptimizationPassManager().pass_manager(config, optimization_level), ours)


def after(stage: PassManager | None, ours: TnvmOptimization) -> PassManager:
    """Qiskit's stage and then ours. That one would merge labelled gates away, so they skip it."""
    if not stage:
        return PassManager(ours)
    controller = stage.to_flow_controller()
    unless_labelled = ConditionalController(controller, lambda found: not found["has_labels"])
    return PassManager([_FindLabels(), unless_labelled, ours])


class _FindLabels(AnalysisPass):
    def run(self, dag: DAGCircuit) -> None:
        self.property_set["has_labels"] = any(node.label for node in dag.gate_nodes())


def _standard_operation(gate: Gate, params: Iterable[Any]) -> Any:
    return CLASSES[gate.name](*params)
