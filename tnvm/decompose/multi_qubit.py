"""A gate on many wires as gates on one or two, in closed form."""

import cmath
import math
from collections.abc import Iterator, Sequence

import numpy as np

from tnvm.bytecode.arguments import parameters_of
from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.factors import digits_of
from tnvm.circuit.gates.gate import Gate, factors_of
from tnvm.circuit.gates.recognition import parts_of
from tnvm.compiler.graph import Factor
from tnvm.decompose.euler import rotation, two_level_turns, unitarity_defect
from tnvm.decompose.kak import CX, Elementary, u3_and_cx
from tnvm.errors import OutOfReachError, ResourceError
from tnvm.expr.tensor import Constant
from tnvm.support.checks import Array

MAX_WIRES = 64  # since n controls take about n^3 / 3 entanglers
MAX_PIECES = 5_000_000
MAX_DENSE = 256  # the side of a matrix on qubits
MAX_LEVELS = 32  # and with qudits, which are taken two levels at a time
_FEW_QUBITS = 5  # up to here, a phase on every parity is shortest
_NEGLIGIBLE, _ROUNDING = 1e-14, 4e-15
_SMALL = 32  # the dimension up to which a gate is also tried as one matrix

Piece = tuple[Edge, Array]
Controls = dict[int, int]  # the level on which each wire is active


class Splitter:
    """For gates on wires of these radices. `error` bounds what it has neglected so far."""

    def __init__(self, radices: Sequence[int]) -> None:
        self._radices, self.error = radices, 0.0

    def pieces(self, gate: Gate, angles: Sequence[float]) -> list[Piece]:
        """In the order applied: by the gate's factors, or by its matrix if that gives fewer."""
        pieces, wires = list[Piece](), tuple(range(len(gate.radices)))
        if len(wires) <= 2:
            return [(wires, gate.matrix(angles))]
        for factor in factors_at(gate, angles):
            pieces += self._of_factor(factor)
            if len(pieces) > MAX_PIECES:
                raise ResourceError(f"{gate.name} has over the limit of {MAX_PIECES:,} parts")
        if math.prod(gate.radices) <= _SMALL and factors_of(gate)[1:]:
            whole = [*self._of_factor(Factor(Constant(gate.matrix(angles)), (), wires, None))]
            return min(pieces, whole, key=len)
        return pieces

    def _of_factor(self, factor: Factor) -> Iterator[Piece]:
        matrix, wires, levels = factor.tensor.evaluate(()), factor.wires, factor.levels
        if len(wires) ** 3 * max(len(matrix), 2) > 2 * MAX_WIRES**3:
            raise OutOfReachError(
                f"it is on {len(wires):,} wires, and the limit is {MAX_WIRES}, or fewer for a "
                "large matrix; write it as smaller gates, with spare wires"
            )
        parts = parts_of(factor, self._radices)
        on_qubits = all(self._radices[wire] == 2 for wire in wires)
        is_monomial = np.count_nonzero(matrix) == len(matrix)
        is_diagonal = is_monomial and bool(matrix.diagonal().all())
        if is_diagonal and on_qubits and 2 ** len(wires) <= len(matrix) * len(wires) ** 2:
            phases = np.zeros(2 ** len(wires))
            phases[[*(levels or range(len(matrix)))]] = np.angle(matrix.diagonal())
            yield from self._parities(wires, phases)
        elif len(parts.targets) == 1 or (
            on_qubits and not is_monomial and len(matrix) > 2 and parts.dim <= MAX_DENSE
        ):
            controls = dict(reversed(parts.controls.items()))
            yield from self._controlled(controls, parts.targets, parts.embed(matrix))
        elif len(matrix) <= (MAX_DENSE if is_monomial and on_qubits else MAX_LEVELS):
            states = [self._digits(level, wires) for level in levels or range(len(matrix))]
            yield from self._two_levels_at_a_time(matrix, states)
        else:
            raise OutOfReachError(
                f"it has a matrix of side {len(matrix):,}, and the limit is {MAX_DENSE} on qubits "
                f"and {MAX_LEVELS} otherwise; write it as smaller gates"
            )
        self.error += _ROUNDING * len(matrix) + unitarity_defect(matrix)

    def _digits(self, level: int, wires: Edge) -> Controls:
        return digits_of(level, {wire: self._radices[wire] for wire in wires})

    def _controlled(self, controls: Controls, targets: Edge, matrix: Array) -> Iterator[Piece]:
        wires = (*controls, *targets)
        if len(wires) <= 2:
            yield wires, self._behind(controls, matrix)
        elif not controls:
            yield from self._shannon(wires, matrix)
        else:
            basis, phases = self._eigen(matrix)
            yield from self._controlled({}, targets, basis.conj().T)
            yield from self._diagonal(controls, targets, phases)
            yield from self._controlled({}, targets, basis)

    def _behind(self, controls: Controls, matrix: Array) -> Array:
        for wire, level in controls.items():
            active = np.diag(np.arange(self._radices[wire]) == level)
            matrix = np.kron(active, matrix) + np.kron(
                np.diag(~active.diagonal()), np.eye(len(matrix))
            )
        return matrix

    def _eigen(self, matrix: Array) -> tuple[Array, Array]:
        from scipy.linalg import schur

        triangle, basis = schur(matrix, "complex")
        phases = np.angle(triangle.diagonal())
        self.error += float(np.linalg.norm(basis * np.exp(1j * phases) @ basis.conj().T - matrix))
        phases[0] -= math.tau * round(phases.sum() / math.tau)
        return basis, phases

    def _diagonal(self, controls: Controls, targets: Edge, phases: Array) -> Iterator[Piece]:
        wires = (*controls, *targets)
        if len(wires) <= _FEW_QUBITS and all(self._radices[wire] == 2 for wire in wires):
            whole = np.zeros([2] * len(controls) + [len(phases)])
            whole[*controls.values()] = phases
            yield from self._parities(wires, whole.ravel())
        elif len(targets) > 1:
            for level, pair in enumerate(phases.reshape(-1, 2)):
                yield from self._diagonal(
                    controls | self._digits(level, targets[:-1]), targets[-1:], pair
                )
        else:
            yield from self._commutator(controls, targets, phases)

    def _commutator(self, controls: Controls, target: Edge, phases: Array) -> Iterator[Piece]:
        """With half of the controls on A and the rest on B, A B A* B* acts only where all hold."""
        *others, (last, level) = items = list(controls.items())
        mean = self._unless_negligible(phases.mean())
        if mean:
            shared = np.where(np.arange(self._radices[last]) == level, cmath.exp(1j * mean), 1)
            yield from self._controlled(dict(others), (last,), np.diag(shared))
        if self._unless_negligible(np.ptp(phases)):
            sums, radix = np.cumsum(phases - phases.mean()), len(phases)
            a = np.diag(np.exp(1j * (sums - sums.mean())))
            b = np.roll(np.eye(radix), 1, 0) * cmath.exp(1j * math.pi * (radix - 1) / radix)
            halves = dict(items[::2]), dict(items[1::2])
            for half, matrix in zip(halves * 2, (b.conj().T, a.conj(), b, a), strict=True):
                yield from self._controlled(half, target, matrix)

    def _parities(self, wires: Edge, phases: Array) -> Iterator[Piece]:
        """A diagonal on qubits. Each collects its parities with those before, in Gray's order."""
        weights = phases.reshape([2] * len(wires))
        for axis in range(len(wires)):
            low, high = np.moveaxis(weights, axis, 0)
            weights = np.stack([low + high, low - high], axis) / 2
        by_parity = weights.T.ravel().tolist()  # bit k of an index stands for wire k
        yield wires[:1], cmath.exp(1j * by_parity[0]) * np.eye(2)
        for k, target in enumerate(wires):
            held, order = 0, [step ^ step >> 1 for step in range(1 << k)]
            turns = [
                (parity, self._unless_negligible(by_parity[parity | 1 << k])) for parity in order
            ]
            for parity, angle in [*(turn for turn in turns if turn[1]), (0, 0.0)]:
                yield from (((wires[j], target), CX) for j in range(k) if (parity ^ held) >> j & 1)
                yield (target,), rotation(2, -2 * angle)
                held = parity

    def _shannon(self, wires: Edge, matrix: Array) -> Iterator[Piece]:
        """Shende, Bullock and Markov's decomposition, by cosines and sines."""
        from scipy.linalg import cossin

        half, top_last = len(matrix) // 2, (*wires[1:], wires[0])
        after, angles, before = cossin(matrix, half, half, separate=True)
        self.error += _ROUNDING * len(matrix)
        yield from self._multiplexed(wires, *before)
        yield wires[:1], rotation(0, math.pi / 2)
        yield from self._parities(top_last, np.outer(angles, [-1, 1]).ravel())
        yield wires[:1], rotation(0, -math.pi / 2)
        yield from self._multiplexed(wires, *after)

    def _multiplexed(self, wires: Edge, first: Array, second: Array) -> Iterator[Piece]:
        """One matrix or the other, as the first wire is 0 or 1."""
        basis, phases = self._eigen(first @ second.conj().T)
        before = np.exp(0.5j * phases)[:, None] * basis.conj().T @ second
        yield from self._controlled({}, wires[1:], before)
        yield from self._parities((*wires[1:], wires[0]), np.outer(phases, [0.5, -0.5]).ravel())
        yield from self._controlled({}, wires[1:], basis)

    def _two_levels_at_a_time(self, matrix: Array, states: list[Controls]) -> Iterator[Piece]:
        for rows, turn in two_level_turns(matrix, self._unless_negligible):
            if rows[1:]:
                yield from self._on_two_states(states[rows[0]], states[rows[1]], turn)
            else:
                *controls, (wire, level) = states[rows[0]].items()
                diagonal = np.where(np.arange(self._radices[wire]) == level, turn, 1)
                yield from self._controlled(dict(controls), (wire,), np.diag(diagonal))

    def _on_two_states(self, first: Controls, second: Controls, turn: Array) -> Iterator[Piece]:
        """The second state is brought next to the first, and taken back afterwards."""
        pivot, *others = [wire for wire in first if first[wire] != second[wire]]

        def on(wire: int, block: Array) -> Array:
            matrix, levels = np.eye(self._radices[wire], dtype=complex), [first[wire], second[wire]]
            matrix[np.ix_(levels, levels)] = block
            return matrix

        moves = [
            ((pivot, w), self._behind({pivot: second[pivot]}, on(w, CX[2:, 2:]))) for w in others
        ]
        controls = {wire: level for wire, level in first.items() if wire != pivot}
        yield from [*moves, *self._controlled(controls, (pivot,), on(pivot, turn)), *moves]

    def _unless_negligible(self, value: float) -> float:
        if abs(value) > _NEGLIGIBLE:
            return value
        self.error += 2 * abs(value)
        return 0.0


def factors_at(gate: Gate, angles: Sequence[float]) -> Iterator[Factor]:
    """Each with its tensor as a constant."""
    for factor in factors_of(gate):
        values = [angles[k] for k in parameters_of(factor.arguments)]
        yield factor._replace(tensor=Constant(factor.tensor.evaluate(values)))


def as_u3_and_cx(gate: Gate, angles: Sequence[float]) -> tuple[list[Elementary], float]:
    """A gate on qubits, with the phase that these lack."""
    steps, phases = list[Elementary](), list[float]()
    known: dict[bytes, tuple[list[Elementary], float]] = {CX.tobytes(): ([((0, 1), ())], 0.0)}
    for wires, matrix in Splitter(gate.radices).pieces(gate, angles):
        if (key := np.asarray(matrix + 0j).tobytes()) not in known:
            known[key] = u3_and_cx(matrix)
        local, phase = known[key]
        steps += [(tuple([wires[k] for k in on]), x) for on, x in local if not x or any(x)]
        phases.append(phase)
    return steps, math.remainder(math.fsum(phases), math.tau)
