"""From the fitted matrices to a circuit in the user's gates."""

import cmath
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tnvm import templates
from tnvm.circuit.circuit import Circuit, with_operations
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import library_gate
from tnvm.circuit.gates.qudits import general_gate, sum_gate
from tnvm.circuit.operation import Operation
from tnvm.decompose.euler import PAULIS, u3_angles, u3_phase
from tnvm.decompose.kak import CX, layers_and_phases
from tnvm.errors import OutOfReachError
from tnvm.fit.instantiate import instantiate
from tnvm.mps.evolution import Unitary
from tnvm.support.checks import Array
from tnvm.support.host import no_collection
from tnvm.support.isometry import polar_factor
from tnvm.support.recent import remembered
from tnvm.synthesis.gateset import EntanglerBlock, as_gates
from tnvm.transpiler.optimize import translate
from tnvm.vm.blas import one_blas_thread

_YY, _ZZ = np.kron(PAULIS[1], PAULIS[1]), np.array([1, -1, -1, 1])
_NEGLIGIBLE, _STARTS = 1e-9, 6


def as_line_gates(given: Any, radices: tuple[int, ...]) -> list[Gate]:
    """Gates that can make any block on this line. By default, those of `synthesize`."""
    kinds = dict.fromkeys(itertools.pairwise(radices)) or [radices]
    if given is None:
        local = [general_gate((radix,)) for radix in dict.fromkeys(radices)]
        return local + [sum_gate(kind) for kind in kinds if kind[1:]]
    gates, rng = as_gates(given), np.random.default_rng(0)
    for kind in kinds:  # now, and not after the search
        matrix = polar_factor(rng.normal(size=(math.prod(kind), 2 * math.prod(kind))).view(complex))
        try:
            circuit_of([Unitary(tuple(range(len(kind))), matrix)], kind, 0.0, True, gates)
        except OutOfReachError as error:
            raise OutOfReachError(
                f"compress needs gates that can make any unitary on wires of radices {kind}, such "
                f"as rotations and an entangler, and these cannot: {error}"
            ) from None
    return gates


def circuit_of(
    unitaries: Sequence[Unitary],
    radices: tuple[int, ...],
    phase: float,
    is_operator: bool,
    gates: list[Gate],
) -> Circuit:
    circuit = Circuit(radices)
    circuit.global_phase = phase
    unitaries = unitaries if is_operator else [*_for_zero_inputs(unitaries)]
    if set(radices) == {2} and set(gates) == {library_gate("U3"), library_gate("CX")}:
        return _in_u3_and_cx(circuit, unitaries)
    for wires, matrix in unitaries:
        kind = tuple([radices[wire] for wire in wires])
        circuit.append(
            _fitted(matrix, kind, gates) or Gate.from_matrix(matrix, kind, "block"), wires
        )
    with one_blas_thread():
        return translate(circuit, gates, "line")


def _fitted(matrix: Array, kind: tuple[int, ...], gates: list[Gate]) -> Circuit | None:
    """A block on qudits, in a template that is long enough. A synthesis would take a second."""
    blocks = [EntanglerBlock(gate, (0, 1)) for gate in gates if gate.radices == kind and kind[1:]]
    if kind == (2, 2) or not blocks or not (block := max(blocks, key=lambda b: b.gain)).gain:
        return None
    enough = math.ceil((len(matrix) ** 2 + 1 - kind[0] ** 2 - kind[1] ** 2) / block.gain)
    for count in sorted({0, 1, 2, *range(enough, enough + 4)}):
        template = _template(kind, count, block.gate)
        starts = _STARTS if count >= enough else 2
        if (
            found := instantiate(
                template, matrix, starts, seed=0, tol=_NEGLIGIBLE**2, progress=False
            )
        ).success:
            found.circuit.global_phase = found.phase
            return found.circuit
    return None


@remembered
def _template(kind: tuple[int, ...], count: int, entangler: Gate) -> Circuit:
    return templates.blocks(kind, count, entangler=entangler)


@no_collection()
def _in_u3_and_cx(empty: Circuit, unitaries: Sequence[Unitary]) -> Circuit:
    """By KAK alone. The general translator would take as long as the whole search."""
    pairs = [matrix for wires, matrix in unitaries if wires[1:]]
    decomposed = iter(layers_and_phases(np.array(pairs), _NEGLIGIBLE) if pairs else ())
    u3, cx, waiting, phases = library_gate("U3"), library_gate("CX"), dict[int, Array](), [0.0]

    operations = list[Operation]()

    def add(wires: Sequence[int], matrices: Sequence[Array]) -> None:
        for wire, matrix in zip(wires, matrices, strict=True):
            waiting[wire] = matrix @ waiting[wire] if wire in waiting else matrix

    def write(wires: Sequence[int]) -> None:
        for wire in wires:
            angles = u3_angles(matrix := waiting.pop(wire))
            phases.append(u3_phase(matrix, angles))
            if max(map(abs, angles)) > _NEGLIGIBLE:
                operations.append(Operation(u3, (wire,), angles))

    for wires, matrix in unitaries:
        (first, *layers), phase = next(decomposed) if wires[1:] else ([[matrix]], 0.0)
        phases.append(phase)
        add(wires, first)
        for layer in layers:
            write(wires)
            operations.append(Operation(cx, wires, ()))
            add(wires, layer)
    write(sorted(waiting))
    circuit = with_operations(empty, operations)
    circuit.global_phase = math.remainder(empty.global_phase + math.fsum(phases), math.tau)
    return circuit


def _for_zero_inputs(unitaries: Sequence[Unitary]) -> Iterator[Unitary]:
    """A qubit that is still |0> saves its gate a CX, and two such qubits save it two."""
    used = set[int]()
    for wires, matrix in unitaries:
        fresh = [wire not in used for wire in wires]
        if matrix.shape == (4, 4) and wires[1:] and any(fresh):
            matrix = _preparing(matrix[:, 0]) if all(fresh) else _with_two_cx(matrix, fresh[0])
        used.update(wires)
        yield Unitary(wires, matrix)


def _preparing(state: Array) -> Array:
    """By its Schmidt decomposition."""
    left, (major, minor), right = np.linalg.svd(state.reshape(2, 2))
    entangler = CX @ np.kron([[major, -minor], [minor, major]], np.eye(2))
    return np.asarray(np.kron(left, right.T) @ (entangler if minor > _NEGLIGIBLE else np.eye(4)))


def _with_two_cx(matrix: Array, is_first_zero: bool) -> Array:
    """Times the diagonal that makes two CX enough (Shende, Markov and Bullock, quant-ph/0308033).

    That diagonal does nothing while one of the qubits is |0>.
    """
    special = matrix / cmath.exp(0.25j * cmath.phase(np.linalg.det(matrix)))
    product = _YY @ special.T @ _YY @ special
    angle = math.atan2(-product.trace().imag, (product.diagonal() @ _ZZ).real) / 2
    other = np.array([1, -1, 1, -1] if is_first_zero else [1, 1, -1, -1])
    return np.asarray(matrix * np.exp(1j * angle * (_ZZ - other)))
