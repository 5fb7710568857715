"""From Cirq's unitary gates to tnvm's, with their global phases."""

import functools
import math
from typing import Any

import cirq
import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.gates.gate import Gate, renamed
from tnvm.circuit.gates.library import from_text, library_gate
from tnvm.interop import building
from tnvm.interop.cirq.gates import CONSTANTS, TnvmGate, radians
from tnvm.observables.hamiltonians import evolution

# kind**t is the gate at pi t, times e^(i pi t (global_shift + offset)).
_POWERS: list[tuple[Any, str, float]] = [
    (cirq.XPowGate, "RX", 0.5),
    (cirq.YPowGate, "RY", 0.5),
    (cirq.ZPowGate, "P", 0.0),
    (cirq.CZPowGate, "CP", 0.0),
    (cirq.XXPowGate, "RXX", 0.5),
    (cirq.YYPowGate, "RYY", 0.5),
    (cirq.ZZPowGate, "RZZ", 0.5),
]


def unitary_part(gate: Any) -> Gate | Circuit | None:
    """A gate whose form is known, or that has a matrix of modest size; or else None."""
    radices = cirq.qid_shape(gate)
    if isinstance(gate, TnvmGate):
        return building.as_circuit(gate.gate, gate.params)
    if isinstance(gate, cirq.FSimGate):
        return building.as_circuit(library_gate("FSIM"), [gate.theta, gate.phi])
    if isinstance(gate, cirq.PhasedXZGate):
        exponents = [gate.x_exponent, gate.z_exponent, gate.axis_phase_exponent]
        return building.as_circuit(library_gate("PHASED_XZ"), exponents)
    if isinstance(gate, cirq.PhasedFSimGate):
        angles = [gate.theta, gate.zeta, gate.chi, gate.gamma, gate.phi]
        return building.as_circuit(_phased_fsim(), angles)
    if isinstance(gate, cirq.EigenGate) and set(radices) == {2}:
        if gate.global_shift == 0 and gate in _constant_names():
            return library_gate(_constant_names()[gate])
        if (rotation := _rotation(gate)) is not None:
            return rotation
    if cirq.is_parameterized(gate):
        is_power = isinstance(gate, cirq.EigenGate)
        has_fixed_axes = is_power and not cirq.is_parameterized(gate._with_exponent(1))
        return _exponential(gate) if has_fixed_axes else None
    is_modest = math.prod(radices) <= building.MAX_DENSE or isinstance(gate, cirq.MatrixGate)
    if not (is_modest and cirq.has_unitary(gate)):
        return None
    return Gate.from_matrix(cirq.unitary(gate), radices, _name(gate))


@functools.cache
def _constant_names() -> dict[Any, str]:
    return {gate: name for name, gate in CONSTANTS.items()}


@functools.cache
def _phased_fsim() -> Gate:
    matrix = """[[1, 0, 0, 0],
                 [0, e^(~i*(γ+ζ))*cos(θ), ~i*e^(i*(χ-γ))*sin(θ), 0],
                 [0, ~i*e^(~i*(γ+χ))*sin(θ), e^(i*(ζ-γ))*cos(θ), 0],
                 [0, 0, 0, e^(~i*(2*γ+φ))]]"""
    return renamed(from_text("θ, ζ, χ, γ, φ", matrix), "PhasedFSim")


def _name(gate: Any) -> str:
    given = getattr(gate, "_name", None) if isinstance(gate, cirq.MatrixGate) else str(gate)
    is_short = given and len(given) <= 24 and given.isprintable()
    return str(given) if is_short else type(gate).__name__


def _rotation(gate: Any) -> Circuit | None:
    angle, shift = radians(gate.exponent), gate.global_shift
    if isinstance(gate, cirq.ZPowGate) and shift == -0.5:
        return building.as_circuit(library_gate("RZ"), [angle])
    if isinstance(gate, cirq.ISwapPowGate) and shift == 0:
        return building.as_circuit(library_gate("XX_PLUS_YY"), [-angle, 0.0])
    for kind, name, offset in _POWERS:
        if isinstance(gate, kind):
            part = building.as_circuit(library_gate(name), [angle])
            building.add_phase(part, angle * (shift + offset))
            return part
    return None


def _exponential(gate: Any) -> Circuit:
    """An EigenGate as exp(i pi t G), with G built from the eigenspaces that it lists."""
    generator = np.sum(
        [(value + gate.global_shift) * np.asarray(p) for value, p in gate._eigen_components()],
        axis=0,
    )
    return building.as_circuit(
        evolution(-generator, cirq.qid_shape(gate)), [radians(gate.exponent)]
    )
