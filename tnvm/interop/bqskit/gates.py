"""BQSKit's plain gates, parameter for parameter, and a class for the gates that BQSKit lacks."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from bqskit.ir import Gate as BqskitGate
from bqskit.ir import gates as bq
from bqskit.qis.unitary import DifferentiableUnitary, UnitaryMatrix

from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import from_text, level_phases, library_gate, on_levels
from tnvm.pipeline import compile
from tnvm.support.checks import Array

# The rows of the gate table that BQSKit has, where it has them with the same matrix.
CLASSES: dict[str, Any] = {
    **{
        name: getattr(bq, f"{name}Gate")
        for name in "X Y Z H S T SX RX RY RZ U1 U2 U3 CX CY CZ CH CS CRX CRY CRZ CP CU ECR "
        "RXX RYY RZZ FSIM CCX RCCX RC3X".split()
    },
    "I": bq.IdentityGate,
    "SDG": bq.SdgGate,
    "TDG": bq.TdgGate,
    "R": bq.U1qGate,
    "CSX": bq.SqrtCNOTGate,
    "SWAP": bq.SwapGate,
    "ISWAP": bq.ISwapGate,
    "P": bq.U1Gate,
    "U": bq.U3Gate,
    "CU1": bq.CPGate,
}
NAMES = {kind: name for name, kind in reversed(CLASSES.items())}

_U8 = """[
    [cos(a)*cos(b)*e^(i*p), sin(a)*e^(i*r), cos(a)*sin(b)*e^(i*s)],
    [sin(b)*sin(c)*e^(~i*(s+t)) - sin(a)*cos(b)*cos(c)*e^(i*(p+q-r)), cos(a)*cos(c)*e^(i*q),
     ~cos(b)*sin(c)*e^(~i*(p+t)) - sin(a)*sin(b)*cos(c)*e^(i*(q-r+s))],
    [~sin(a)*cos(b)*sin(c)*e^(i*(p-r+t)) - sin(b)*cos(c)*e^(~i*(q+s)), cos(a)*sin(c)*e^(i*t),
     cos(b)*cos(c)*e^(~i*(p+q)) - sin(a)*sin(b)*sin(c)*e^(i*(s+t-r))]]"""
_CKM = """[[1, 0, 0], [0, cos(c), sin(c)], [0, ~sin(c), cos(c)]]
    * [[cos(a), 0, sin(a)*e^(~i*p)], [0, 1, 0], [~sin(a)*e^(i*p), 0, cos(a)]]
    * [[cos(b), sin(b), 0], [~sin(b), cos(b), 0], [0, 0, 1]]"""
_CKM_NEGATED = """[[1, 0, 0], [0, cos(c), ~sin(c)], [0, sin(c), cos(c)]]
    * [[cos(a), 0, ~sin(a)*e^(i*p)], [0, 1, 0], [sin(a)*e^(~i*p), 0, cos(a)]]
    * [[cos(b), ~sin(b), 0], [sin(b), cos(b), 0], [0, 0, 1]]"""
_ABOUT_X, _ABOUT_Y = (
    "[[cos(t), ~i*sin(t)], [~i*sin(t), cos(t)]]",
    "[[cos(t), ~sin(t)], [sin(t), cos(t)]]",
)
# exp(-i t G) for each Gell-Mann matrix G, on the levels that it moves.
_GELL_MANN = (
    (_ABOUT_X, (0, 1)),
    (_ABOUT_Y, (0, 1)),
    ("[[e^(~i*t), 0], [0, e^(i*t)]]", (0, 1)),
    (_ABOUT_X, (0, 2)),
    (_ABOUT_Y, (0, 2)),
    (_ABOUT_X, (1, 2)),
    (_ABOUT_Y, (1, 2)),
    ("[[e^(~i*t/sqrt(3)), 0, 0], [0, e^(~i*t/sqrt(3)), 0], [0, 0, e^(2*i*t/sqrt(3))]]", None),
)


def _last_phases(gate: Any) -> Gate:
    return level_phases("gate", gate.radixes, range(gate.dim - gate.num_params, gate.dim))


def _multiplexed(rotation: str, gate: Any) -> Gate:
    bit = 1 << gate.num_qudits - 1 - gate.target_qubit
    pairs = [(level, level + bit) for level in range(gate.dim) if not level & bit]
    parts = [(library_gate(rotation), k, pair) for k, pair in enumerate(pairs)]
    return on_levels("gate", gate.radixes, parts)


def _gell_mann(gate: Any) -> Gate:
    matrix, levels = _GELL_MANN[gate.index]
    return on_levels("gate", gate.radixes, [(from_text("t", matrix), 0, levels)])


def _z_strings(gate: Any) -> Gate:
    """exp(-i/2 sum_k t_k Z_k), where Z_k is Z on each qubit whose bit is set in k."""

    def parts() -> Iterator[tuple[Gate, int, tuple[int, ...]]]:
        global_phase = from_text("t", "[[e^(~i*t/2), 0], [0, e^(~i*t/2)]]")
        yield from ((global_phase, 0, (level, level + 1)) for level in range(0, gate.dim, 2))
        for string in range(1, gate.dim):
            even = (level for level in range(gate.dim) if not (level & string).bit_count() % 2)
            yield from ((library_gate("RZ"), string, (k, k ^ (string & -string))) for k in even)

    return on_levels("gate", gate.radixes, parts())


# BQSKit's other gates with parameters in closed form. Its released gates carry no expressions.
FACTORIES: dict[Any, Callable[[Any], Gate]] = {
    bq.ArbitraryCPhaseGate: _last_phases,
    bq.CCPGate: lambda _: library_gate("P").controlled([2, 2]),
    bq.CKMGate: lambda _: from_text("a, b, c, p", _CKM),
    bq.CKMdgGate: lambda _: from_text("a, b, c, p", _CKM_NEGATED),
    bq.DiagonalGate: _last_phases,
    bq.MPRYGate: functools.partial(_multiplexed, "RY"),
    bq.MPRZGate: functools.partial(_multiplexed, "RZ"),
    bq.PauliZGate: _z_strings,
    bq.PhasedXZGate: lambda _: library_gate("PHASED_XZ"),
    bq.RSU3Gate: _gell_mann,
    bq.U8Gate: lambda _: from_text("a, b, c, p, q, r, s, t", _U8),
}


def short_name(gate: Any) -> str:
    return type(gate).__name__.removesuffix("Gate") or "gate"


def constant_gate(gate: Any) -> Gate:
    """A gate with no parameters, as the table's own where that is what it is."""
    matrix = np.asarray(gate.get_unitary())
    if type(gate) in NAMES and (known := library_gate(NAMES[type(gate)])).radices == gate.radixes:
        return known
    return Gate.from_matrix(matrix, gate.radixes, short_name(gate))


class TnvmGate(BqskitGate, DifferentiableUnitary):
    """A parameterised tnvm gate, evaluated by its VM."""

    def __init__(self, gate: Gate) -> None:
        self.tnvm_gate = gate
        self._name, self._num_params = gate.name, gate.num_params
        self._radixes, self._num_qudits = gate.radices, len(gate.radices)
        self._dim = math.prod(gate.radices)

    def get_unitary(self, params: Any = ()) -> Any:
        return UnitaryMatrix(self.tnvm_gate.matrix(params), self._radixes, check_arguments=False)

    def get_grad(self, params: Any = ()) -> Array:
        return compile(self.tnvm_gate).value_and_grad(params)[1]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TnvmGate) and self.tnvm_gate == other.tnvm_gate

    def __hash__(self) -> int:
        return hash(self.tnvm_gate)
