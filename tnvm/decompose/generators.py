"""A gate with parameters as Pauli rotations by multiples of them, found from its generators.

Each parameter must generate commuting Pauli operators, or only rotate the gate's axis about Z, as
the second one of R does. The result is checked against the gate, near zero and far from it.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tnvm.bytecode.arguments import parameters_of
from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.gate import Gate, factors_of, gate_of
from tnvm.decompose.euler import PAULIS
from tnvm.expr.tensor import Symbolic
from tnvm.support.checks import Array
from tnvm.support.recent import remembered

_WIDEST, _MOST_PARAMS, _EXACT = 6, 4, 1e-12  # of a factor
_BASIS = np.array([np.eye(2), *PAULIS])


class PauliRotation(NamedTuple):
    """exp(-i x scale P / 2) for the parameter x. On no wires it is a global phase."""

    wires: Edge
    axes: str
    parameter: int
    scale: float


class ConstantGate(NamedTuple):
    wires: Edge
    gate: Gate


Template = list[PauliRotation | ConstantGate]  # in the order applied
_Evaluate = Callable[[Any], Array]


@remembered
def template_of(gate: Gate) -> Template | None:
    """For a gate on qubits, factor by factor."""
    if set(gate.radices) != {2}:
        return None
    template: Template = []
    for factor in factors_of(gate):
        wires, positions = factor.wires, parameters_of(factor.arguments)
        if not isinstance(factor.tensor, Symbolic):
            alone = factor._replace(wires=tuple(range(len(wires))))
            template.append(ConstantGate(wires, gate_of(gate.name, (2,) * len(wires), 0, (alone,))))
            continue
        if (parts := tensor_template(factor.tensor, factor.levels, len(wires))) is None:
            return None
        for part in parts:
            if isinstance(part, PauliRotation):
                part = part._replace(parameter=positions[part.parameter])
            template.append(part._replace(wires=tuple([wires[k] for k in part.wires])))
    return template


@remembered
def tensor_template(tensor: Symbolic, levels: Edge | None, width: int) -> Template | None:
    """For a matrix on some levels of `width` qubits, or on all."""
    if width > _WIDEST or tensor.num_params > _MOST_PARAMS or not _is_smooth(tensor):
        return None

    def evaluate(x: Any) -> Array:
        matrix, rows = np.eye(2**width, dtype=complex), levels or range(2**width)
        matrix[np.ix_(rows, rows)] = tensor.evaluate(x)
        return matrix

    count = tensor.num_params
    constant, generators = (
        evaluate([0.0] * count),
        [_generator(evaluate, count, k) for k in range(count)],
    )
    if np.abs(constant.conj().T @ constant - np.eye(2**width)).max() > _EXACT:
        return None
    frames = [_frame_rotations(evaluate, count, k) for k in range(count)]
    before = [r._replace(scale=-r.scale) for frame in frames for r in frame]
    after: Template = [rotation for frame in frames for rotation in frame]
    if np.abs(constant - np.eye(2**width)).max() > 0:
        after.insert(0, ConstantGate(tuple(range(width)), Gate.from_matrix(constant)))
    inner = [terms for terms, frame in zip(generators, frames, strict=True) if not frame]
    for order in itertools.permutations(inner):
        if _agrees(template := [*before, *itertools.chain(*order), *after], evaluate, count):
            return template
    return None


def _is_smooth(tensor: Symbolic) -> bool:
    """Whether it has no root, pole or corner that a check at a few points could miss."""
    constants = tensor.constant_nodes()
    kinds = {node[0] for place, node in enumerate(tensor.nodes) if place not in constants}
    return kinds <= {"param", "add", "mul", "sin", "cos", "exp"}


def _generator(evaluate: _Evaluate, count: int, parameter: int) -> list[PauliRotation]:
    """The rotations that a step from zero in one parameter puts before the gate."""
    from scipy.linalg import schur

    def moved(step: float) -> Array:
        return evaluate([0.0] * count).conj().T @ evaluate(step * np.eye(count)[parameter])

    speed = np.linalg.norm(moved(1e-7) - moved(0), 2) / 1e-7
    triangle, basis = schur(moved(step := 1 / max(speed, 1e-9)), "complex")
    return _terms(basis * np.angle(triangle.diagonal()) @ basis.conj().T / step, parameter, 1e-14)


def _frame_rotations(evaluate: _Evaluate, count: int, parameter: int) -> list[PauliRotation]:
    """Those about Z that conjugate the gate, if that is all that a parameter does."""
    x, step = 0.7 + np.arange(count), 1e-6 * np.eye(count)[parameter]
    value, change = evaluate(x), (evaluate(x + step) - evaluate(x - step)).ravel() / 2e-6j
    wires = range(len(value).bit_length() - 1)
    signs = np.array([1 - 2 * (np.arange(len(value)) >> wire & 1) for wire in wires])
    commutators = ((signs[:, :, None] - signs[:, None]) * value).reshape(len(wires), -1).T
    weights = np.linalg.lstsq(commutators, change)[0].real
    is_frame = np.abs(commutators @ weights - change).max() < 1e-7
    return _terms(np.diag(weights @ signs), parameter, 1e-8) if is_frame else []


def _terms(hermitian: Array, parameter: int, noise: float) -> list[PauliRotation]:
    """The rotations of exp(i x H), by the Pauli expansion of H."""
    width = len(hermitian).bit_length() - 1
    weights = hermitian.reshape([2] * 2 * width)
    for left in range(width, 0, -1):
        weights = np.tensordot(weights, _BASIS.conj() / 2, ([0, left], [1, 2]))
    noise *= max(np.abs(weights).max(), 1)
    return [
        PauliRotation(
            tuple([wire for wire, pauli in enumerate(paulis) if pauli]),
            "".join(["IXYZ"[pauli] for pauli in paulis if pauli]),
            parameter,
            _simple(-2 * weights[tuple(paulis)].real, 2 * noise),
        )
        for paulis in np.argwhere(np.abs(weights) > noise).tolist()
    ]


def _simple(value: float, noise: float) -> float:
    """Without its noise, if it has few digits or is such a multiple of pi."""
    candidates = [
        unit * round(float(value) / unit, digits) for digits in (3, 6) for unit in (1, math.pi)
    ]
    return next((near for near in candidates if abs(near - value) < noise), float(value))


def _agrees(template: Template, evaluate: _Evaluate, count: int) -> bool:
    for reach in (0.7, -1.9, 7.3, -31.0):
        wanted = evaluate(x := reach * np.sqrt(2 + np.arange(count)))
        made, width = np.eye(len(wanted), dtype=complex), len(wanted).bit_length() - 1
        for part in template:
            if isinstance(part, ConstantGate):
                made = part.gate.matrix() @ made
                continue
            axes = dict(zip(part.wires, part.axes, strict=True))
            factors = [_BASIS["IXYZ".index(axes.get(wire, "I"))] for wire in range(width)]
            half = x[part.parameter] * part.scale / 2
            made = (
                math.cos(half) * made
                - 1j * math.sin(half) * functools.reduce(np.kron, factors) @ made
            )
        if np.abs(made - wanted).max() > _EXACT:
            return False
    return True
