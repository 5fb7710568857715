"""tnvm: a tensor-network bytecode virtual machine for quantum circuits on qubits and qudits."""

from tnvm import gates, templates
from tnvm.circuit.channel import Channel
from tnvm.circuit.circuit import Circuit
from tnvm.circuit.gate import Gate
from tnvm.circuit.operation import Operation
from tnvm.circuit.parameters import Expression, Parameter
from tnvm.compiler.network import Network
from tnvm.devices.registry import Device, devices
from tnvm.errors import DeviceError, ParseError, ResourceError, TnvmError
from tnvm.pipeline import compile
from tnvm.sim.simulator import Simulator
from tnvm.vm.vm import VM, Level

__version__ = "0.1.0"

FUNCTION, GRADIENT, HESSIAN = Level

__all__ = [
    "FUNCTION",
    "GRADIENT",
    "HESSIAN",
    "VM",
    "Channel",
    "Circuit",
    "Device",
    "DeviceError",
    "Expression",
    "Gate",
    "Level",
    "Network",
    "Operation",
    "Parameter",
    "ParseError",
    "ResourceError",
    "Simulator",
    "TnvmError",
    "compile",
    "devices",
    "gates",
    "templates",
]
