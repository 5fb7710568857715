"""Cirq's forms of the gate table's gates, and a class for the gates that Cirq lacks."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import cirq
import sympy

from tnvm.circuit.gates.gate import Gate

# Other gates are not listed: the writer takes them apart.
CONSTANTS: dict[str, Any] = {
    **{
        name: getattr(cirq, name) for name in "I X Y Z H S T CX CZ SWAP ISWAP CCX CCZ CSWAP".split()
    },
    "SQRT_ISWAP": cirq.SQRT_ISWAP,
    "SDG": cirq.S**-1,
    "TDG": cirq.T**-1,
    "SX": cirq.X**0.5,
    "SXDG": cirq.X**-0.5,
}


def half_turns(angle: Any) -> Any:
    return angle / (sympy.pi if isinstance(angle, sympy.Basic) else math.pi)


def radians(exponent: Any) -> Any:
    return exponent * (sympy.pi if isinstance(exponent, sympy.Basic) else math.pi)


def _p(angle: Any) -> Any:
    return cirq.ZPowGate(exponent=half_turns(angle))


def _cp(angle: Any) -> Any:
    return cirq.CZPowGate(exponent=half_turns(angle))


def _rotation(kind: Any, angle: Any) -> Any:
    return kind(exponent=half_turns(angle), global_shift=-0.5)


def _exchange(a: Any, b: Any, theta: Any, beta: Any) -> list[Any]:
    exchange = cirq.ISwapPowGate(exponent=-half_turns(theta))(a, b)
    return [exchange] if beta == 0 else [_p(-beta)(b), exchange, _p(beta)(b)]


# From a gate's qubits and parameters to operations with exactly its matrix.
ROTATIONS: dict[str, Callable[..., list[Any]]] = {
    "RX": lambda a, t: [cirq.rx(t)(a)],
    "RY": lambda a, t: [cirq.ry(t)(a)],
    "RZ": lambda a, t: [cirq.rz(t)(a)],
    "P": lambda a, t: [_p(t)(a)],
    "U1": lambda a, t: [_p(t)(a)],
    "CP": lambda a, b, t: [_cp(t)(a, b)],
    "CU1": lambda a, b, t: [_cp(t)(a, b)],
    "RXX": lambda a, b, t: [_rotation(cirq.XXPowGate, t)(a, b)],
    "RYY": lambda a, b, t: [_rotation(cirq.YYPowGate, t)(a, b)],
    "RZZ": lambda a, b, t: [_rotation(cirq.ZZPowGate, t)(a, b)],
    "XX_PLUS_YY": _exchange,
    "FSIM": lambda a, b, t, phi: [cirq.FSimGate(t, phi)(a, b)],
    "PHASED_XZ": lambda a, x, z, axis: [
        cirq.PhasedXZGate(x_exponent=x, z_exponent=z, axis_phase_exponent=axis)(a)
    ],
}


@cirq.value_equality
class TnvmGate(cirq.Gate):
    """A tnvm gate with symbolic parameters. It has a unitary once they are resolved."""

    def __init__(self, gate: Gate, params: Sequence[Any]) -> None:
        self.gate, self.params = gate, tuple(params)

    def _value_equality_values_(self) -> Any:
        return self.gate, self.params

    def _qid_shape_(self) -> tuple[int, ...]:
        return self.gate.radices

    def _is_parameterized_(self) -> bool:
        return bool(cirq.is_parameterized(self.params))

    def _parameter_names_(self) -> Any:
        return cirq.parameter_names(self.params)

    def _resolve_parameters_(self, resolver: Any, recursive: bool) -> "TnvmGate":
        return TnvmGate(self.gate, [resolver.value_of(value, recursive) for value in self.params])

    def _has_unitary_(self) -> bool:
        return not self._is_parameterized_()

    def _unitary_(self) -> Any:
        return self.gate.matrix(self.params) if self._has_unitary_() else None

    def __pow__(self, exponent: Any) -> Any:
        return TnvmGate(self.gate.dagger(), self.params) if exponent == -1 else NotImplemented

    def _circuit_diagram_info_(self, _: Any) -> list[str]:
        return [repr(self), *(f"#{k + 1}" for k in range(1, len(self.gate.radices)))]

    def __repr__(self) -> str:
        return f"{self.gate.name}({', '.join(map(str, self.params))})"
