"""Translate a gate with free parameters, where each only turns commuting Pauli operators."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import global_phase_gate, library_gate
from tnvm.circuit.operation import Operation
from tnvm.circuit.parameters import Value, scaled
from tnvm.decompose.controlled import lower, needs_numbers
from tnvm.decompose.euler import PAULIS
from tnvm.decompose.multi_qubit import Piece
from tnvm.errors import UndefinedError
from tnvm.support.checks import Array
from tnvm.support.recent import remembered
from tnvm.synthesis.optimizer.matrices import exponential, generator, matrix_of
from tnvm.synthesis.optimizer.plan import Plan

_WIDEST, _MOST_FREE, _EXACT = 4, 4, 1e-12
_PAULIS = [np.eye(2), *PAULIS]

Term = tuple[tuple[int, ...], float]  # a Pauli operator for each wire, by number, and their weight
_Turn = tuple[int | None, Array]


class Turner(NamedTuple):
    """With t for one angle and 0 for the rest, a gate is exp(i t (drift + speed Z)) in a basis."""

    gate: Gate
    place: int
    drift: float
    speed: float
    basis: Array

    def turn(self, wire: int, value: Value, weight: float) -> list[Piece | Operation]:
        """Exactly exp(i value weight (drift / speed + Z))."""
        zeros, factor = [0.0] * self.gate.num_params, _simple(weight / self.speed)
        params: list[Value] = [*zeros]
        params[self.place] = value if factor == 1 else scaled(value, factor)
        undo = (matrix_of(self.gate, zeros) @ self.basis).conj().T
        return [
            ((wire,), self.basis),
            Operation(self.gate, (wire,), tuple(params)),
            ((wire,), undo),
        ]


def as_rotations(plan: Plan, operation: Operation) -> list[Piece | Operation] | None:
    """Constant gates, and local ones of the plan that take the parameters; or None."""
    gate, wires, params, *_ = operation
    assert isinstance(gate, Gate)
    fixed = tuple([value if isinstance(value, float) else None for value in params])
    turners = [turner for own in plan.local if own.radices == (2,) for turner in turners_of(own)]
    if not turners or set(gate.radices) != {2} or len(wires) > _WIDEST:
        return None
    generators = None
    with contextlib.suppress(UndefinedError):  # a product of turns is defined everywhere
        generators = _generators(gate, fixed)
    if generators is None:
        return None
    parts = list[Piece | Operation]()
    for index, terms in generators:
        if index is None:
            parts.append(Operation(gate, wires, tuple([value or 0.0 for value in fixed])))
            continue
        for paulis, weight in terms:
            parts += _turned(turners, wires, paulis, params[index], weight)
    return parts


def controlled_rotations(operation: Operation) -> list[Piece | Operation] | None:
    """For a gate of several angles that is made of library gates, such as CU3; or None."""
    gate, wires, params, *_ = operation
    assert isinstance(gate, Gate)
    if gate.num_params < 2 or set(gate.radices) != {2} or needs_numbers(gate):
        return None
    parts = list[Piece | Operation]()
    for name, wire, angle, controls, _ in lower(gate, params):
        base = global_phase_gate(2) if name == "phase" else library_gate(name.upper())
        if controls:
            base = base.controlled([2] * len(controls), [level for _, level in controls])
        values: list[Value] = [] if angle is None else [angle.scale]
        if angle and angle.parameter is not None:
            value = params[angle.parameter]
            values = [value * angle.scale if type(value) is float else scaled(value, angle.scale)]
        on = tuple([wires[k] for k in (*dict(controls), wire)])
        parts.append(Operation(base, on, tuple(values)))
    return parts


def _turned(
    turners: list[Turner], wires: Edge, paulis: tuple[int, ...], value: Value, weight: float
) -> list[Piece | Operation]:
    """exp(i value weight P). Two opposite halves cancel a drift, or else leave only that."""
    acting = [(wire, pauli) for wire, pauli in zip(wires, paulis, strict=True) if pauli]
    wire = acting[-1][0] if acting else wires[0]
    flip = (wire,), _PAULIS[1]
    if not acting:
        turner = max(turners, key=lambda own: abs(own.drift))
        if not turner.drift:
            return [Operation(global_phase_gate(2), (wire,), (scaled(value, _simple(weight)),))]
        return 2 * [*turner.turn(wire, value, weight * turner.speed / turner.drift / 2), flip]
    if (turner := min(turners, key=lambda own: abs(own.drift))).drift:
        halves = (turner.turn(wire, value, sign * weight / 2) for sign in (1, -1))
        middle = [part for half in halves for part in (*half, flip)]
    else:
        middle = turner.turn(wire, value, weight)
    ladder: list[Piece] = [((own,), _basis(_PAULIS[pauli])[1].conj().T) for own, pauli in acting]
    ladder += [((own, wire), library_gate("CX").matrix()) for own, _ in acting[:-1]]
    return [*ladder, *middle, *[(on, matrix.conj().T) for on, matrix in reversed(ladder)]]


@remembered
def _generators(
    gate: Gate, fixed: tuple[float | None, ...]
) -> list[tuple[int | None, list[Term]]] | None:
    """In the order applied, an angle and what it turns. None is the gate with those angles at 0."""
    free, base = [k for k, v in enumerate(fixed) if v is None], [v or 0.0 for v in fixed]
    if len(free) > _MOST_FREE:
        return None
    axes = [(k, own) for k in free if (own := _axis(gate, base, free, k)) is not None]
    inner: list[_Turn] = [(k, generator(gate, base, k)) for k in free if k not in dict(axes)]
    for order in itertools.permutations(inner):
        turns = [*[(k, -own) for k, own in axes], *order, (None, 0 * matrix_of(gate, base)), *axes]
        terms = [(k, list(_terms(hermitian))) for k, hermitian in turns]
        if all(_commute(own) and (own or k is None) for k, own in terms) and _is_product(
            gate, base, turns
        ):
            return terms
    return None


def _axis(gate: Gate, base: list[float], free: list[int], index: int) -> Array | None:
    """The diagonal K, if the angle only turns the gate's axis: exp(i t K) gate exp(-i t K)."""
    x = [0.7 + k if k in free else angle for k, angle in enumerate(base)]
    value, wires = matrix_of(gate, x), range(len(gate.radices))
    signs = np.array([1 - 2 * (np.arange(len(value)) >> wire & 1) for wire in wires])
    brackets = ((signs[:, :, None] - signs[:, None, :]) * value).reshape(len(wires), -1).T
    change = (value @ generator(gate, x, index)).ravel()
    weights = np.linalg.lstsq(brackets, change)[0].real.round(13)
    return (
        np.diag(weights @ signs + 0j)
        if np.abs(brackets @ weights - change).max() < _EXACT
        else None
    )


def _commute(terms: list[Term]) -> bool:
    pairs = itertools.combinations([paulis for paulis, _ in terms], 2)
    return not any(
        sum([0 != a != b != 0 for a, b in zip(*pair, strict=True)]) % 2 for pair in pairs
    )


def _is_product(gate: Gate, base: list[float], turns: list[_Turn]) -> bool:
    for reach in (0.7, -1.9, 7.3, -31.0):
        x, made = base.copy(), np.eye(2 ** len(gate.radices))
        for k, hermitian in turns:
            if k is not None:
                x[k] = reach * math.sqrt(2 + k)
            made = (matrix_of(gate, base) if k is None else exponential(hermitian, x[k])) @ made
        if np.abs(made - matrix_of(gate, x)).max() > _EXACT:
            return False
    return True


def _terms(hermitian: Array) -> Iterator[Term]:
    for paulis in itertools.product(range(4), repeat=len(hermitian).bit_length() - 1):
        product = functools.reduce(np.kron, [_PAULIS[pauli] for pauli in paulis])
        if abs(weight := np.vdot(product, hermitian).real / len(hermitian)) > 1e-15:
            yield paulis, float(weight)


@remembered
def turners_of(gate: Gate) -> list[Turner]:
    zeros, found = [0.0] * gate.num_params, list[Turner]()
    for index in range(gate.num_params):
        with contextlib.suppress(UndefinedError):  # a turn is defined everywhere
            (high, low), basis = _basis(hermitian := generator(gate, zeros, index))
            drift, speed = _simple((high + low) / 2), (high - low) / 2
            turns: list[_Turn] = [(index, hermitian), (None, hermitian)]
            if high - low > _EXACT and _is_product(gate, zeros, turns):
                found.append(Turner(gate, index, drift, speed, basis))
    return found


def _simple(value: float) -> float:
    """Without rounding, if it has few digits."""
    return round(value, 6) if abs(round(value, 6) - value) < 1e-14 else value


def _basis(hermitian: Array) -> tuple[list[float], Array]:
    """Its eigenvalues and eigenvectors, the largest first."""
    values, vectors = np.linalg.eigh(hermitian)
    return values[::-1].tolist(), vectors[:, ::-1]
