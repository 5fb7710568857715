"""Small matrices: those of gates and of steps, and how far apart two are."""

import cmath
import math
from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np

from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.operation import Operation
from tnvm.support.checks import Array
from tnvm.support.recent import remembered
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.steps import LOCAL, Step
from tnvm.synthesis.parametrization import vm_of


def matrix_of(gate: Gate, angles: Sequence[float]) -> Array:
    return vm_of(gate).value(np.array(angles, float)) if angles else _constant(gate)


_constant = remembered(Gate.matrix)


def product_of(plan: Plan, steps: Iterable[Step]) -> Array:
    """On all the wires of the plan."""
    dim = math.prod(plan.radices)
    product = np.eye(dim, dtype=complex).reshape(*plan.radices, dim)
    for kind, wires, value in steps:
        matrix = value if kind == LOCAL else matrix_of(plan.entanglers[kind], value)
        front = np.moveaxis(product, wires, range(len(wires)))
        front = (matrix @ front.reshape(len(matrix), -1)).reshape(front.shape)
        product = np.moveaxis(front, range(len(wires)), wires)
    return product.reshape(dim, dim)


def compared(made: Array, wanted: Array) -> tuple[float, float]:
    """The phase that `made` lacks, and a bound on the error that is left with it."""
    phase = cmath.phase(np.vdot(made, wanted))
    gap = cmath.exp(1j * phase) * made - wanted
    return phase, math.sqrt(np.vdot(gap, gap).real)


def each_compared(made: Array, wanted: Array) -> tuple[Array, Array]:
    """The same for stacks."""
    phases = np.angle(np.einsum("kij,kij->k", made.conj(), wanted))
    return phases, np.linalg.norm(np.exp(1j * phases)[:, None, None] * made - wanted, axis=(1, 2))


def is_symmetric(matrices: Array, radix: int) -> Array:
    """Whether a matrix on two wires, or each of a stack, is the same either way round."""
    swap = np.arange(radix**2).reshape(radix, radix).T.ravel()
    return np.asarray((matrices == matrices[..., swap[:, None], swap]).all((-2, -1)))


def generator(gate: Gate, angles: Sequence[float], index: int) -> Array:
    """The H for which a small step t in one angle puts exp(i t H) before the gate."""
    value, partials = vm_of(gate).value_and_grad(angles)
    return np.asarray(-1j * value.conj().T @ partials[index])


def exponential(hermitian: Array, angle: float) -> Array:
    values, vectors = np.linalg.eigh(hermitian)
    return np.asarray(vectors * np.exp(1j * angle * values) @ vectors.conj().T)


def steps_of(plan: Plan, operations: Iterable[Operation]) -> list[Step]:
    """Those of local gates and the plan's entanglers, with fixed angles."""
    fixed = cast(Iterable[tuple[Gate, Edge, tuple[float, ...]]], (o[:3] for o in operations))
    return [
        Step(plan.kinds[gate], wires, x) if wires[1:] else Step(LOCAL, wires, matrix_of(gate, x))
        for gate, wires, x in fixed
    ]
