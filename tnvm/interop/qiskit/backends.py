"""A Qiskit backend or `Target` as a `Hardware`."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from qiskit import circuit as qc
from qiskit.transpiler import Target

from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import global_phase_gate, library_gate
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.interop.qiskit.gates import NAMES, STANDARD, is_symbolic, reverse_wires
from tnvm.support.checks import show
from tnvm.transpiler.machine.hardware import Hardware

_OPTIONS = "max_error objective seed tries timeout threads executor progress".split()


class Machine(NamedTuple):
    """A `Hardware`, with Qiskit's operation for each of its gates."""

    hardware: Hardware
    operations: dict[Gate, Any]

    def operation_for(self, gate: Gate, params: Iterable[Any]) -> Any:
        operation = self.operations[gate]
        return operation.base_class(*params) if gate.num_params else operation


def from_backend(backend: Any) -> Hardware:
    """The gates of a backend or a `Target`, with their places, bounds and error rates.

    It takes the standard gates, and any constant ones on one qubit or two.

    >>> from qiskit.providers.fake_provider import GenericBackendV2
    >>> from_backend(GenericBackendV2(5, ["rz", "sx", "cz"]))
    <Hardware: CZ, RZ, SX on 5 wires>
    """
    return machine_of(as_target(backend, "from_backend")).hardware


def as_target(backend: Any, where: str) -> Any:
    if not isinstance(target := getattr(backend, "target", backend), Target):
        raise InvalidTypeError(f"{where} takes a Target or a backend, not {show(backend)}")
    return target


def machine_of(target: Any, coupling: Any = None) -> Machine:
    """A `coupling` limits the gates that the target has everywhere."""
    operations, places, bounds = dict[Gate, Any](), dict[Gate | str, Any](), dict[Gate | str, Any]()
    errors = _errors(target, "measure", "measure")
    for name in sorted(target.operation_names):
        gate = _gate_of(name, operation := target.operation_from_name(name))
        if gate is None or gate in operations:
            continue
        operations[gate], places[gate] = (
            operation,
            None if None in target[name] else [*target[name]],
        )
        errors |= _errors(target, name, gate)
        if getattr(target, "gate_has_angle_bounds", lambda _: False)(name):  # since Qiskit 2.2
            # No public method gives them.
            bounds[gate] = target.__getstate__()["base"]["gate_map"][name]["angle_bounds"]
    # A simulator has all its gates everywhere, and is then as wide as the circuit.
    size = any(places.values()) and target.num_qubits if coupling is None else coupling.size()
    if size and "measure" in target and None not in target["measure"]:
        errors |= {("measure", (k,)): 1.0 for k in range(size) if (k,) not in target["measure"]}
    hardware = Hardware(
        places,
        "all" if coupling is None else coupling,
        radices=size or None,
        errors=errors if any(errors.values()) else None,
        bounds=bounds,
    )
    return Machine(hardware, operations)


def with_free_phase(hardware: Hardware) -> Hardware:
    """A Qiskit circuit's global phase may depend on its parameters, so that needs no gates."""
    return hardware.with_gates({**hardware.places, global_phase_gate(2): None})


def search_options(given: Mapping[str, Any], where: str) -> dict[str, Any]:
    if unknown := [name for name in given if name not in _OPTIONS]:
        raise InvalidValueError(
            f"{where} has the unknown option {show(unknown[0])}; tnvm takes {', '.join(_OPTIONS)}"
        )
    return {"seed": 0, "progress": False, **given}


def target_of(basis: Iterable[str]) -> Any:
    if isinstance(basis, str):
        raise InvalidTypeError(f"basis_gates must be a list of names, as in [{basis!r}]")
    target = Target()
    for name in sorted(STANDARD.keys() & basis):
        target.add_instruction(STANDARD[name])
    return target


def _errors(target: Any, name: str, key: Gate | str) -> dict[Any, float]:
    given = target[name] if name in target else {}
    return {(key, on): p.error for on, p in given.items() if on and p and p.error is not None}


def _gate_of(name: str, operation: Any) -> Gate | None:
    """For a standard gate, or a constant one on one qubit or two."""
    if not isinstance(operation, qc.Gate) or operation.name != name:
        return None
    is_free = all(isinstance(value, qc.Parameter) for value in operation.params)
    if is_free and operation.base_class in NAMES and name in STANDARD:
        return library_gate(NAMES[operation.base_class])
    if operation.num_qubits not in (1, 2) or is_symbolic(operation):
        return None
    if not hasattr(operation, "__array__"):
        return None
    matrix = reverse_wires(operation.to_matrix(), (2,) * operation.num_qubits)
    return Gate.from_matrix(matrix, name=name)
