"""The plug-in behind `transpile(..., optimization_method="tnvm")`, and its pass."""

from collections.abc import Iterable
from typing import Any

from qiskit import circuit as qc
from qiskit.dagcircuit import DAGCircuit
from qiskit.transpiler import CouplingMap, PassManager, Target, TransformationPass
from qiskit.transpiler.preset_passmanagers.plugin import PassManagerStagePlugin

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.contents import instructions_of
from tnvm.circuit.directives import Directive
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import library_gate
from tnvm.errors import InvalidTypeError, OutOfReachError
from tnvm.interop.qiskit.backends import Offer, offer_for, search_options, target_of
from tnvm.interop.qiskit.gates import CLASSES, NAMES, is_symbolic
from tnvm.support.checks import show
from tnvm.transpiler.optimize import optimize


class TnvmOptimization(TransformationPass):
    """`tnvm.optimize` as a pass. It takes the search options of that, with `seed=0` by default.

    The result keeps to the `target`, or to `basis_gates` and `coupling_map`. Without any of them it
    keeps the circuit's own gates, and may join any qubits. Whatever is not a bound gate among those
    stays as it is, and so does the inside of control flow.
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
        if target is not None and target.operation_names:
            self._target, self._device = target, target.build_coupling_map()
        else:
            self._target = target_of(basis_gates) if basis_gates else None
            self._device = coupling_map or (None if target is None else target.build_coupling_map())

    def run(self, dag: DAGCircuit) -> Any:
        if not dag.qubits:
            return dag
        wire_of = {qubit: wire for wire, qubit in enumerate(dag.qubits)}
        nodes = [
            (node, tuple([wire_of[q] for q in node.qargs])) for node in dag.topological_op_nodes()
        ]
        used = {wire for node, wires in nodes if isinstance(node.op, qc.Gate) for wire in wires}
        offer = offer_for(self._target, self._device, sorted(used))
        circuit, kept = Circuit(len(wire_of)), list[Any]()
        for node, wires in nodes:
            if gate := _gate_for(node.op, wires, offer, self._target is None):
                circuit.append(
                    gate, wires, [float(value) for value in node.op.params[: gate.num_params]]
                )
            else:  # a barrier holds its place, and barriers keep their order
                circuit.barrier(wires or 0)
                kept.append(node)
        gateset = None if self._target is None else list(offer.gates)
        try:
            found = optimize(
                circuit,
                gateset=gateset,
                coupling=offer.coupling(range(len(wire_of))),
                **self._search,
            )
        except OutOfReachError:  # a discrete basis
            return dag
        result, waiting = dag.copy_empty_like(), iter(kept)
        result.global_phase += found.circuit.global_phase
        for step in instructions_of(found.circuit):
            if isinstance(step, Directive):
                node = next(waiting)
                result.apply_operation_back(node.op, node.qargs, node.cargs)
            else:
                own = offer.made(step) if gateset else CLASSES[step.gate.name](*step.params)
                result.apply_operation_back(own, [dag.qubits[wire] for wire in step.wires])
        return result if found.success else dag


class TnvmOptimizationPlugin(PassManagerStagePlugin):
    def pass_manager(self, pass_manager_config: Any, optimization_level: int | None = None) -> Any:
        config = pass_manager_config
        limits = {"basis_gates": config.basis_gates, "coupling_map": config.coupling_map}
        return PassManager(
            TnvmOptimization(config.target, **limits, seed=config.seed_transpiler or 0)
        )


def _gate_for(operation: Any, wires: tuple[int, ...], offer: Offer, is_any: bool) -> Gate | None:
    """A name proves nothing: the target may have the gate at one angle only, or a namesake."""
    if not isinstance(operation, qc.Gate) or is_symbolic(operation) or not offer.allows(wires):
        return None
    if operation.label is not None:  # Aer's noise may go by it
        return None
    if not is_any:
        if (offered := offer.by_name.get(operation.name)) is None:
            return None
        if offer.gates[offered] == operation:
            return offered
    name = NAMES.get(operation.base_class)
    is_open_controlled = isinstance(operation, qc.ControlledGate) and (
        operation.ctrl_state + 1 != 1 << operation.num_ctrl_qubits
    )
    return None if name is None or is_open_controlled else library_gate(name)
