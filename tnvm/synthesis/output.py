"""The final circuit, with its global phase, and its error, measured on that very circuit."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from tnvm.circuit.circuit import Circuit, with_operations
from tnvm.circuit.contents import graph_of
from tnvm.circuit.operation import Operation
from tnvm.fit.freedom import Correction, Freedom
from tnvm.pipeline import compile_graph
from tnvm.support.checks import Array
from tnvm.synthesis.job import SynthesisTarget
from tnvm.vm.vm import Level

ROUNDING = 4e-16  # what the arithmetic on one gate may add to the error


class FinalCircuit(NamedTuple):
    circuit: Circuit
    error: float
    correction: Correction | None


def output_of(target: SynthesisTarget, operations: list[Operation]) -> FinalCircuit:
    circuit = with_operations(Circuit(target.radices), operations)
    value = compile_graph(graph_of(circuit), Level.FUNCTION, inputs=target.inputs).value()
    outputs, correction = target.outputs, None
    if target.freedom:
        correction = _correction(target.freedom, value, outputs)
        outputs = correction.phases[:, None] * outputs[correction.sources]
    phase = cmath.phase(np.vdot(value, outputs))
    circuit.global_phase = rounded_phase(phase, 1e-14)
    gap = value * cmath.exp(1j * circuit.global_phase) - outputs
    rounding = ROUNDING * (len(operations) + len(target.radices))
    if target.inputs is not None:
        rounding *= np.linalg.norm(target.inputs)
    return FinalCircuit(circuit, float(np.linalg.norm(gap, 2) + rounding), correction)


def _correction(freedom: Freedom, value: Array, target: Array) -> Correction:
    if freedom.is_diagonal:
        overlaps = np.sum(target.conj() * value, axis=1)
        return Correction(freedom.orders[0], np.exp(1j * np.angle(overlaps)))
    nearest = max(freedom.orders, key=lambda order: abs(np.vdot(target[order], value)))
    return Correction(nearest, np.ones(len(nearest), complex))


def rounded_phase(phase: float, rounding: float) -> float:
    """The phase in (-pi, pi], made a multiple of pi/8 if it is within `rounding` of one."""
    phase = math.remainder(phase, math.tau)
    eighths = round(phase / (np.pi / 8))
    if abs(phase - eighths * np.pi / 8) > rounding:
        return phase
    return np.pi if eighths == -8 else eighths * np.pi / 8
