"""The gate table. Matrices are Qiskit's, with the first wire as the most significant digit."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tnvm.circuit.gates.gate import Gate, factors_of, renamed
from tnvm.compiler.graph import Factor
from tnvm.expr.cache import stored
from tnvm.expr.tensor import Symbolic
from tnvm.support.recent import remembered

GateFactory = Callable[[], Gate]


class Row(NamedTuple):
    name: str
    params: str  # their names, separated by commas
    qasm: str | None  # its name in OpenQASM 2, where Qiskit has one
    summary: str
    # A QGL matrix, an array of numbers, or a function that derives the gate from others.
    definition: str | GateFactory | Any


def _controlled(name: str, controls: int = 1) -> GateFactory:
    return lambda: library_gate(name).controlled([2] * controls)


def _dagger(name: str) -> GateFactory:
    return lambda: library_gate(name).dagger()


def _same_as(name: str) -> GateFactory:
    return lambda: library_gate(name)


def _ry_on(qubits: int, levels: tuple[int, int]) -> GateFactory:
    return lambda: on_levels("RY", (2,) * qubits, [(library_gate("RY"), 0, levels)])


def _ending_in(side: int, corner: Any) -> Any:
    """The identity, with `corner` in its last rows and columns."""
    matrix = np.eye(side, dtype=complex)
    matrix[-len(corner) :, -len(corner) :] = corner
    return matrix


def _in_the_middle(a: str, b: str, c: str, d: str, last: str = "1") -> str:
    return f"[[1,0,0,0], [0,{a},{b},0], [0,{c},{d},0], [0,0,0,{last}]]"


_R, _I, _X = math.sqrt(0.5), np.eye(2), np.array([[0, 1], [1, 0]])
_Y, _Z = np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])
_ZERO = np.zeros((2, 2))
_COS, _SIN, _N = "cos(θ/2)", "sin(θ/2)", "~i*sin(θ/2)"
_EVEN, _ODD = "e^(~i*θ/2)", "e^(i*θ/2)"
_U3 = f"[[{_COS}, ~e^(i*λ)*{_SIN}], [e^(i*φ)*{_SIN}, e^(i*(φ+λ))*{_COS}]]"

# fmt: off
TABLE = (
    Row("I", "", "id", "identity", _I),
    Row("X", "", "x", "Pauli X", _X),
    Row("Y", "", "y", "Pauli Y", _Y),
    Row("Z", "", "z", "Pauli Z", _Z),
    Row("H", "", "h", "Hadamard", _R * (_X + _Z)),
    Row("S", "", "s", "diag(1, i)", np.diag([1, 1j])),
    Row("SDG", "", "sdg", "inverse of S", _dagger("S")),
    Row("T", "", "t", "diag(1, e^(iπ/4))", np.diag([1, _R + _R * 1j])),
    Row("TDG", "", "tdg", "inverse of T", _dagger("T")),
    Row("SX", "", "sx", "square root of X", ((1 + 1j) * _I + (1 - 1j) * _X) / 2),
    Row("SXDG", "", "sxdg", "inverse of SX", _dagger("SX")),
    Row("RX", "θ", "rx", "exp(-iθX/2)", f"[[{_COS}, {_N}], [{_N}, {_COS}]]"),
    Row("RY", "θ", "ry", "exp(-iθY/2)", f"[[{_COS}, ~{_SIN}], [{_SIN}, {_COS}]]"),
    Row("RZ", "θ", "rz", "exp(-iθZ/2)", f"[[{_EVEN}, 0], [0, {_ODD}]]"),
    Row("R", "θ, φ", "r", "rotation by θ about cos(φ)X + sin(φ)Y",
        f"[[{_COS}, {_N}*e^(~i*φ)], [{_N}*e^(i*φ), {_COS}]]"),
    Row("P", "λ", "p", "diag(1, e^(iλ))", "[[1, 0], [0, e^(i*λ)]]"),
    Row("U3", "θ, φ, λ", "u3", "any one-qubit gate, up to phase", _U3),
    Row("U", "θ, φ, λ", "u", "the same as U3", _same_as("U3")),
    Row("U2", "φ, λ", "u2", "U3(π/2, φ, λ)", "[[1, ~e^(i*λ)], [e^(i*φ), e^(i*(φ+λ))]] / sqrt(2)"),
    Row("U1", "λ", "u1", "the same as P", _same_as("P")),
    Row("U0", "γ", "u0", "identity; γ is a duration", "[[1, 0], [0, 1]]"),
    Row("CX", "", "cx", "controlled X", _controlled("X")),
    Row("CY", "", "cy", "controlled Y", _controlled("Y")),
    Row("CZ", "", "cz", "controlled Z", _controlled("Z")),
    Row("CH", "", "ch", "controlled H", _controlled("H")),
    Row("CS", "", "cs", "controlled S", _controlled("S")),
    Row("CSDG", "", "csdg", "controlled SDG", _controlled("SDG")),
    Row("CSX", "", "csx", "controlled SX", _controlled("SX")),
    Row("CRX", "θ", "crx", "controlled RX", _controlled("RX")),
    Row("CRY", "θ", "cry", "controlled RY", _controlled("RY")),
    Row("CRZ", "θ", "crz", "controlled RZ", _controlled("RZ")),
    Row("CP", "λ", "cp", "controlled P", _controlled("P")),
    Row("CU1", "λ", "cu1", "the same as CP", _same_as("CP")),
    Row("CU3", "θ, φ, λ", "cu3", "controlled U3", _controlled("U3")),
    Row("CU", "θ, φ, λ, γ", "cu", "controlled e^(iγ) U3",
        lambda: from_text("θ, φ, λ, γ", f"e^(i*γ) * {_U3}").controlled()),
    Row("SWAP", "", "swap", "exchanges two qubits", np.eye(4)[[0, 2, 1, 3]]),
    Row("ISWAP", "", "iswap", "SWAP, with a phase of i on 01 and 10",
        np.diag([1, 1j, 1j, 1])[[0, 2, 1, 3]]),
    Row("DCX", "", "dcx", "CX on (0, 1), then on (1, 0)", np.eye(4)[[0, 2, 3, 1]]),
    Row("ECR", "", "ecr", "echoed cross-resonance", _R * (np.kron(_X, _I) - np.kron(_Y, _X))),
    Row("RXX", "θ", "rxx", "exp(-iθXX/2)",
        f"[[{_COS},0,0,{_N}], [0,{_COS},{_N},0], [0,{_N},{_COS},0], [{_N},0,0,{_COS}]]"),
    Row("RYY", "θ", "ryy", "exp(-iθYY/2)",
        f"[[{_COS},0,0,i*{_SIN}], [0,{_COS},{_N},0], [0,{_N},{_COS},0], [i*{_SIN},0,0,{_COS}]]"),
    Row("RZZ", "θ", "rzz", "exp(-iθZZ/2)",
        f"[[{_EVEN},0,0,0], [0,{_ODD},0,0], [0,0,{_ODD},0], [0,0,0,{_EVEN}]]"),
    Row("RZX", "θ", "rzx", "exp(-iθZX/2)",
        f"[[{_COS},{_N},0,0], [{_N},{_COS},0,0], [0,0,{_COS},i*{_SIN}], [0,0,i*{_SIN},{_COS}]]"),
    Row("XX_PLUS_YY", "θ, β", "xx_plus_yy", "rotation between 01 and 10",
        _in_the_middle(_COS, f"{_N}*e^(i*β)", f"{_N}*e^(~i*β)", _COS)),
    Row("XX_MINUS_YY", "θ, β", "xx_minus_yy", "rotation between 00 and 11",
        f"[[{_COS},0,0,{_N}*e^(~i*β)], [0,1,0,0], [0,0,1,0], [{_N}*e^(i*β),0,0,{_COS}]]"),
    Row("FSIM", "θ, φ", None, "Cirq's FSimGate",
        _in_the_middle("cos(θ)", "~i*sin(θ)", "~i*sin(θ)", "cos(θ)", last="e^(~i*φ)")),
    Row("SQRT_ISWAP", "", None, "square root of ISWAP",
        [[1, 0, 0, 0], [0, _R, _R * 1j, 0], [0, _R * 1j, _R, 0], [0, 0, 0, 1]]),
    Row("SYC", "", None, "Google's Sycamore gate, FSIM(π/2, π/6)",
        np.diag([1, -1j, -1j, (math.sqrt(3) - 1j) / 2])[[0, 2, 1, 3]]),
    Row("PHASED_XZ", "x, z, a", None, "Cirq's PhasedXZGate, Z^(z+a) X^x Z^-a; not in radians",
        "e^(i*π*x/2) * [[cos(π*x/2), ~i*e^(~i*π*a)*sin(π*x/2)],"
        " [~i*e^(i*π*(z+a))*sin(π*x/2), e^(i*π*z)*cos(π*x/2)]]"),
    Row("GPI", "φ", None, "IonQ's cos(φ)X + sin(φ)Y", "[[0, e^(~i*φ)], [e^(i*φ), 0]]"),
    Row("GPI2", "φ", None, "IonQ's R(π/2, φ)", "[[1, ~i*e^(~i*φ)], [~i*e^(i*φ), 1]] / sqrt(2)"),
    Row("MS", "φ0, φ1, θ", None, "IonQ's Mølmer-Sørensen gate, exp(-iθ GPI(φ0)⊗GPI(φ1)/2)",
        f"[[{_COS}, 0, 0, {_N}*e^(~i*(φ0+φ1))], [0, {_COS}, {_N}*e^(~i*(φ0-φ1)), 0],"
        f" [0, {_N}*e^(i*(φ0-φ1)), {_COS}, 0], [{_N}*e^(i*(φ0+φ1)), 0, 0, {_COS}]]"),
    Row("SINGLE_EXCITATION", "θ", None, "PennyLane's: RY on 01 and 10", _ry_on(2, (1, 2))),
    Row("DOUBLE_EXCITATION", "θ", None, "PennyLane's: RY on 0011 and 1100", _ry_on(4, (3, 12))),
    Row("CCX", "", "ccx", "Toffoli", _controlled("X", 2)),
    Row("CCZ", "", "ccz", "Z with two controls", _controlled("Z", 2)),
    Row("CSWAP", "", "cswap", "Fredkin", _controlled("SWAP")),
    Row("RCCX", "", "rccx", "Toffoli, up to relative phases",
        _ending_in(8, np.block([[_Z, _ZERO], [_ZERO, _Y]]))),
    Row("RC3X", "", "rc3x", "C3X, up to relative phases",
        _ending_in(16, 1j * np.block([[_Z, _ZERO], [_ZERO, _Y]]))),
    Row("C3X", "", "c3x", "X with three controls", _controlled("X", 3)),
    Row("C3SQRTX", "", "c3sqrtx", "SX with three controls", _controlled("SX", 3)),
    Row("C4X", "", "c4x", "X with four controls", _controlled("X", 4)),
)
# fmt: on
ROWS = {row.name: row for row in TABLE}


@functools.cache
def library_gate(name: str) -> Gate:
    """The gate of a row, made on first use by the constructors that users call."""
    _, params, _, _, definition = ROWS[name]
    if isinstance(definition, str):
        return renamed(from_text(params, definition), name)
    return (
        renamed(definition(), name)
        if callable(definition)
        else Gate.from_matrix(definition, name=name)
    )


def from_text(params: str, matrix: str) -> Gate:
    """`Gate.from_qgl`, with the parsed text kept on disk."""
    text = f"gate({params}) {{ {matrix} }}"

    def parse() -> Symbolic:
        from tnvm.expr import qgl

        tensor = qgl.parse(text).tensor
        assert isinstance(tensor, Symbolic)
        return tensor

    return Gate._from_tensor(stored(text, parse), None, None)


def on_levels(
    name: str, radices: Sequence[int], parts: Iterable[tuple[Gate, int, tuple[int, ...] | None]]
) -> Gate:
    """A product of small gates, each with the place of its first parameter, and its levels."""
    wires, dim, factors, count = tuple(range(len(radices))), math.prod(radices), [], 0
    for part, first, levels in parts:
        arguments = tuple(range(first, first + part.num_params))
        is_whole = levels is not None and levels == tuple(range(min(dim, len(levels) + 1)))
        factors.append(
            Factor(factors_of(part)[0].tensor, arguments, wires, None if is_whole else levels)
        )
        count = max(count, first + part.num_params)
    return Gate._of(name, tuple(radices), count, tuple(factors))


def level_phases(name: str, radices: Sequence[int], levels: Iterable[int], step: int = 1) -> Gate:
    """A phase on each of these levels. With a `step` of 0, they share one parameter."""
    parts = [(library_gate("P"), step * k, (level,)) for k, level in enumerate(levels)]
    return on_levels(name, radices, parts)


@remembered
def global_phase_gate(radix: int) -> Gate:
    """e^(i a) times the identity. It holds a phase that is symbolic or conditional."""
    return level_phases("GPHASE", [radix], range(radix), step=0)
