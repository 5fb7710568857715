"""The gate library: the qubit gates of the gate table, and families for any radix."""

from tnvm.circuit.gates.gate import Gate as _Gate
from tnvm.circuit.gates.library import ROWS as _ROWS
from tnvm.circuit.gates.library import library_gate as _library_gate
from tnvm.circuit.gates.qudits import clock, csum, fourier, givens, phase, shift, swap, unitary
from tnvm.observables.hamiltonians import evolution, pauli_rotation

__all__ = ["clock", "csum", "fourier", "givens", "phase", "shift", "swap", "unitary"]
__all__ += ["evolution", "pauli_rotation"]
__all__ += _ROWS
_OTHER_NAMES = {"CNOT": "CX", "TOFFOLI": "CCX", "FREDKIN": "CSWAP", "HADAMARD": "H"}


def __getattr__(name: str) -> _Gate:
    if name not in _ROWS:
        import difflib

        wanted = _OTHER_NAMES.get(name.upper(), name.upper())
        close = difflib.get_close_matches(wanted, _ROWS, n=1)
        remedy = f"did you mean {close[0]}?" if close else "dir(tnvm.gates) lists them"
        raise AttributeError(f"tnvm.gates has no gate {name!r}; {remedy}")
    gate = globals()[name] = _library_gate(name)
    return gate


def __dir__() -> list[str]:
    return sorted(__all__)
