"""Gates that are the exponential of a Hermitian operator."""

import numpy as np
from numpy.typing import ArrayLike

from tnvm.circuit.gates.definitions import radices_for
from tnvm.circuit.gates.factors import trimmed
from tnvm.circuit.gates.gate import Gate, check_square, gate_of, part_in
from tnvm.circuit.gates.library import from_text, library_gate
from tnvm.circuit.gates.qudits import MAX_DIMENSION
from tnvm.compiler.graph import Factor
from tnvm.compiler.observables import constant_factor
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.expr.waves import diagonal_of_waves
from tnvm.observables.observable import Observable, as_hermitian
from tnvm.support.checks import Integers, as_array, as_radices, show
from tnvm.support.recent import remembered

_LEVELS = 16  # in one diagonal factor, which is written as a whole matrix
_ROUNDING = 4e-15  # of an energy, over the largest


def pauli_rotation(paulis: str) -> Gate:
    """exp(-i theta P / 2), for a string such as "XYZ". It is never a dense matrix."""
    if not isinstance(paulis, str):
        raise InvalidTypeError(f"pauli_rotation takes a string such as 'XYZ', not {show(paulis)}")
    if not paulis or set(paulis) - set("IXYZ"):
        raise InvalidValueError(f"{show(paulis)} needs I, X, Y or Z for each wire")
    return _pauli_rotation(str(paulis))


@remembered
def _pauli_rotation(paulis: str) -> Gate:
    """Controlled Paulis carry the whole string to one wire, which turns."""
    radices = as_radices(len(paulis))
    acting = [wire for wire, letter in enumerate(paulis) if letter != "I"]
    word = "".join([paulis[wire] for wire in acting])
    if not word:
        steps = [(from_text("θ", "e^(~i*θ/2) * [[1, 0], [0, 1]]"), [0])]
    elif word in ("X", "Y", "Z", "XX", "YY", "ZZ", "ZX"):
        steps = [(library_gate(f"R{word}"), acting)]
    else:
        pivot = min(acting, key=paulis.__getitem__)
        ladder = [
            (library_gate("CX"), [wire, pivot])
            if paulis[pivot] == "Z"
            else (library_gate(f"C{paulis[wire]}"), [pivot, wire])
            for wire in acting
            if wire != pivot
        ]
        steps = [*ladder, (library_gate(f"R{paulis[pivot]}"), [pivot]), *ladder[::-1]]
    factors = tuple([factor for gate, on in steps for factor in part_in(gate).placed(on, [0])])
    return gate_of(f"R{paulis}" if len(paulis) <= 16 else "pauli_rotation", radices, 1, factors)


def evolution(hermitian: ArrayLike, radices: Integers | None = None) -> Gate:
    """exp(-i t H), exactly, with the one parameter t. It compiles nothing."""
    if isinstance(hermitian, str | dict | Observable) and not hasattr(hermitian, "tocsr"):
        raise InvalidTypeError("evolution takes a matrix; for a Pauli string, see pauli_rotation")
    if max(getattr(hermitian, "shape", None) or [0]) > MAX_DIMENSION:
        raise InvalidValueError(
            f"evolution has a limit of {MAX_DIMENSION:,} on the side of its matrix; "
            "evolve by each of its terms in turn"
        )
    matrix = as_array(hermitian, "the Hamiltonian")
    check_square(matrix.shape)
    matrix, radices = as_hermitian(matrix, "the Hamiltonian"), radices_for(len(matrix), radices)
    wires, energies, before, after = tuple(range(len(radices))), matrix.diagonal().real, [], []
    if np.count_nonzero(matrix) > np.count_nonzero(energies):
        energies, basis = np.linalg.eigh(matrix)
        energies[np.abs(energies) < _ROUNDING * np.abs(energies).max()] = 0
        before, after = ([*trimmed(constant_factor(m, wires))] for m in (basis.conj().T, basis))
    turning = np.flatnonzero(energies)
    groups = [turning[start : start + _LEVELS] for start in range(0, len(turning), _LEVELS)]
    waves = [
        Factor(
            diagonal_of_waves((-energies[levels]).tolist()),
            (0,),
            wires,
            tuple(levels.tolist()) if len(levels) < len(matrix) else None,
        )
        for levels in groups
    ]
    return gate_of("evolution", radices, 1, (*before, *waves, *after))
