"""A state whose gates run on a PennyLane device. It is measured and collapsed on the host."""

import copy
import threading
from typing import Any

import numpy as np

from tnvm.bytecode.arguments import parameters_of
from tnvm.circuit.gates.recognition import parts_of
from tnvm.compiler.graph import Chain, Factor, Graph
from tnvm.devices.cpu import CpuState
from tnvm.errors import DeviceError
from tnvm.support.checks import COMPLEX128, Array
from tnvm.support.extras import require
from tnvm.vm.vm import refuse_undefined

_EXECUTING = threading.Lock()  # a device has one state vector, whoever calls it


def is_pennylane_device(device: Any) -> bool:
    return any(kind.__module__.startswith("pennylane.devices.") for kind in type(device).__mro__)


class PennyLaneState(CpuState):
    """Each segment is sent as a state preparation, its gates, and a request for the state."""

    def __init__(self, device: Any, radices: tuple[int, ...]) -> None:
        if set(radices) != {2}:
            raise DeviceError(f"{device.name} has only qubits; run qudits on 'cpu' or 'opencl'")
        if not device.wires:
            device = copy.copy(device)
            device._wires = None  # to PennyLane, this means "as many as needed"
        elif len(device.wires) < len(radices):
            raise DeviceError(
                f"this run needs {len(radices)} wires, and {device.name} has {len(device.wires)}; "
                "give it more, or wires=0 for as many as needed"
            )
        super().__init__(radices, COMPLEX128, threads=1)
        self._qml, self._device = require("pennylane", "pennylane"), device
        self._labels = list(device.wires or range(len(radices)))[: len(radices)]

    def evolve(self, graph: Graph, x: Array) -> None:
        assert isinstance(graph.body, Chain)
        qml, name = self._qml, self._device.name
        with qml.QueuingManager.stop_recording():  # the caller may be inside a QNode
            gates = [self._operation(factor, x) for factor in graph.body.factors]
            start = qml.StatePrep(self.amplitudes.copy(), wires=self._labels)
            tape = qml.tape.QuantumScript([start, *gates], [qml.state()])
        try:
            with _EXECUTING:
                result = np.asarray(qml.execute([tape], self._device, diff_method=None)[0])
        except Exception as error:
            raise DeviceError(f"{name} could not run gates and return a state: {error}") from error
        if result.ndim != 1 or result.size % self.size:
            raise DeviceError(f"{name} gives no state vector; use one such as lightning.qubit")
        self.amplitudes[:] = result.reshape(self.size, -1)[:, 0]  # other wires are in |0>
        self.amplitudes /= np.linalg.norm(self.amplitudes)

    def _operation(self, factor: Factor, x: Array) -> Any:
        parts = parts_of(factor, self.radices)
        angles = [float(x[index]) for index in parameters_of(factor.arguments)]
        matrix = parts.embed(factor.tensor.evaluate(angles))
        if not np.isfinite(matrix).all():
            refuse_undefined()
        controls = [self._labels[wire] for wire in parts.controls]
        targets = [self._labels[wire] for wire in parts.targets]
        if not controls:
            return self._qml.QubitUnitary(matrix, targets)
        levels = [*parts.controls.values()]
        return self._qml.ControlledQubitUnitary(matrix, controls + targets, control_values=levels)
