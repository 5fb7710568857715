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


class Output(NamedTuple):
    circuit: Circuit
    error: float
    correction: Correction | None


def output_of(aim: SynthesisTarget, operations: list[Operation]) -> Output:
    circuit = with_operations(Circuit(aim.radices), operations)
    value = compile_graph(graph_of(circuit), Level.FUNCTION, inputs=aim.inputs).value()
    target, correction = aim.outputs, None
    if aim.freedom:
        correction = _correction(aim.freedom, value, target)
        target = correction.phases[:, None] * target[correction.sources]
    phase = cmath.phase(np.vdot(value, target))
    circuit.global_phase = snapped_phase(phase, 1e-14)
    gap = value * cmath.exp(1j * circuit.global_phase) - target
    rounding = ROUNDING * (len(operations) + len(aim.radices))
    if aim.inputs is not None:
        rounding *= np.linalg.norm(aim.inputs)
    return Output(circuit, float(np.linalg.norm(gap, 2) + rounding), correction)


def _correction(freedom: Freedom, value: Array, target: Array) -> Correction:
    if freedom.is_diagonal:
        overlaps = np.sum(target.conj() * value, axis=1)
        return Correction(freedom.orders[0], np.exp(1j * np.angle(overlaps)))
    nearest = max(freedom.orders, key=lambda order: abs(np.vdot(target[order], value)))
    return Correction(nearest, np.ones(len(nearest), complex))


def snapped_phase(phase: float, rounding: float) -> float:
    """Rounding is taken off a simple phase, and -pi is pi."""
    phase = math.remainder(phase, math.tau)
    eighths = round(phase / (np.pi / 8))
    if abs(phase - eighths * np.pi / 8) > rounding:
        return phase
    return np.pi if eighths == -8 else eighths * np.pi / 8
