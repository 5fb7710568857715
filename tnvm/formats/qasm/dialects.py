"""The gates that need no definition: those of the standard libraries, pytket and BQSKit."""

import functools
import math
from collections.abc import Callable

from tnvm.circuit.gate import Gate, renamed
from tnvm.circuit.library import TABLE, library_gate

_ANY_VERSION = {"qelib1.inc", "hqslib1.inc", "hqslib1_dev.inc"}
LIBRARIES = {2: _ANY_VERSION, 3: _ANY_VERSION | {"stdgates.inc"}}

# The row of the gate table for each name.
STANDARD = {row.qasm: row.name for row in TABLE if row.qasm} | {
    "U": "U3",
    "CX": "CX",
    "c3sx": "C3SQRTX",
    "rcccx": "RC3X",
}
ROW_NAMES = STANDARD | {
    "phase": "P",
    "cphase": "CP",  # stdgates.inc
    "Rz": "RZ",
    "RZZ": "RZZ",
    "U1q": "R",  # hqslib1.inc
    "fsim": "FSIM",
    "syc": "SYC",
    "sqisw": "SQRT_ISWAP",
    "pxz": "PHASED_XZ",  # BQSKit
}


def _fixed(name: str, angle: float) -> Gate:
    return library_gate(name).bind(angle)


_OTHERS: dict[str, tuple[str, Callable[[], Gate]]] = {
    "ZZ": ("ZZ", lambda: _fixed("RZZ", math.pi / 2)),
    "Rxxyyzz": ("RXXYYZZ", lambda: library_gate("RXX") @ library_gate("RYY") @ library_gate("RZZ")),
    "b": ("B", lambda: _fixed("RXX", -math.pi / 2) @ _fixed("RYY", -math.pi / 4)),
    "ccp": ("CCP", lambda: library_gate("P").controlled([2, 2])),
    "ct": ("CT", lambda: library_gate("T").controlled()),
    "cu2": ("CU2", lambda: library_gate("U2").controlled()),
    "iccx": ("ICCX", lambda: Gate.from_matrix([[0, 1j], [1j, 0]]).controlled([2, 2])),
    "st": ("SQRT_T", lambda: _fixed("P", math.pi / 8)),
}
BUILT_IN = {*ROW_NAMES, *_OTHERS}


@functools.cache
def built_in(name: str) -> Gate:
    if name in ROW_NAMES:
        return library_gate(ROW_NAMES[name])
    own, make = _OTHERS[name]
    return renamed(make(), own)
