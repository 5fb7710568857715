"""tnvm: a tensor-network bytecode virtual machine for quantum circuits on qubits and qudits."""

from tnvm import channels, gates, qasm, templates
from tnvm.circuit.circuit import Circuit
from tnvm.circuit.directives import Directive
from tnvm.circuit.durations import Duration
from tnvm.circuit.gates.channel import Channel
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.operation import Operation
from tnvm.circuit.parameters import Expression, Parameter
from tnvm.compiler.networks.network import Network, Variable
from tnvm.compression.compress import compress
from tnvm.compression.result import Compression
from tnvm.devices.registry import Device, devices
from tnvm.errors import DeviceError, ParseError, ResourceError, TnvmError, WorkerError
from tnvm.fit.instantiate import instantiate
from tnvm.fit.many import instantiate_many
from tnvm.fit.objective import Objective
from tnvm.fit.result import Result
from tnvm.fit.targets import StateMap
from tnvm.formats.saving import load, save
from tnvm.mps.products import MPO, MPS
from tnvm.observables.expectation import Expectation
from tnvm.observables.observable import Observable
from tnvm.pipeline import compile
from tnvm.runtime.status import Status
from tnvm.sim.simulator import Simulator
from tnvm.synthesis.result import Synthesis
from tnvm.synthesis.synthesize import synthesize
from tnvm.transpiler.machine.hardware import Hardware
from tnvm.transpiler.optimize import optimize
from tnvm.transpiler.result import Transpilation
from tnvm.transpiler.transpile import transpile
from tnvm.vm.vm import VM, Level

__version__ = "0.2.0"

FUNCTION, GRADIENT, HESSIAN = Level

__all__ = [
    "FUNCTION",
    "GRADIENT",
    "HESSIAN",
    "MPO",
    "MPS",
    "VM",
    "Channel",
    "Circuit",
    "Compression",
    "Device",
    "DeviceError",
    "Directive",
    "Duration",
    "Expectation",
    "Expression",
    "Gate",
    "Hardware",
    "Level",
    "Network",
    "Objective",
    "Observable",
    "Operation",
    "Parameter",
    "ParseError",
    "ResourceError",
    "Result",
    "Simulator",
    "StateMap",
    "Status",
    "Synthesis",
    "TnvmError",
    "Transpilation",
    "Variable",
    "WorkerError",
    "channels",
    "compile",
    "compress",
    "devices",
    "gates",
    "instantiate",
    "instantiate_many",
    "load",
    "optimize",
    "qasm",
    "save",
    "synthesize",
    "templates",
    "transpile",
]
