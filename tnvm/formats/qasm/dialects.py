"""The dialects of OpenQASM, and the gates that each has without a definition."""

import enum
import functools
import math
import re
from collections.abc import Callable

from tnvm.circuit.gates.gate import Gate, renamed
from tnvm.circuit.gates.library import TABLE, from_text, level_phases, library_gate


class Dialect(enum.Enum):
    VERSION_2 = enum.auto()
    VERSION_3 = enum.auto()
    BRAKET = enum.auto()  # version 3, with Amazon Braket's names for gates

    @property
    def version(self) -> int:
        return 2 if self is Dialect.VERSION_2 else 3


_ANY_VERSION = {"qelib1.inc", "hqslib1.inc", "hqslib1_dev.inc"}
LIBRARIES = {2: _ANY_VERSION, 3: _ANY_VERSION | {"stdgates.inc"}}

# The row of the gate table for each name.
STANDARD = {row.qasm: row.name for row in TABLE if row.qasm} | {
    "U": "U3",
    "CX": "CX",
    "c3sx": "C3SQRTX",
    "rcccx": "RC3X",
}
BRAKET_ROWS = {
    "i": "I",
    "si": "SDG",
    "ti": "TDG",
    "v": "SX",
    "vi": "SXDG",
    "phaseshift": "P",
    "prx": "R",
    "cnot": "CX",
    "cv": "CSX",
    "cphaseshift": "CP",
    "xx": "RXX",
    "yy": "RYY",
    "zz": "RZZ",
    "ccnot": "CCX",
    "gpi": "GPI",
    "gpi2": "GPI2",
    "ms": "MS",
}
_ROW_NAMES = STANDARD | {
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


def _exchange(kept: str, moved: str) -> Callable[[], Gate]:
    return lambda: from_text(
        "a", f"[[1,0,0,0], [0,{kept},{moved},0], [0,{moved},{kept},0], [0,0,0,1]]"
    )


_Factories = dict[str, tuple[str, Callable[[], Gate]]]
_OTHERS: _Factories = {
    "ZZ": ("ZZ", lambda: _fixed("RZZ", math.pi / 2)),
    "Rxxyyzz": ("RXXYYZZ", lambda: library_gate("RXX") @ library_gate("RYY") @ library_gate("RZZ")),
    "b": ("B", lambda: _fixed("RXX", -math.pi / 2) @ _fixed("RYY", -math.pi / 4)),
    "ccp": ("CCP", lambda: library_gate("P").controlled([2, 2])),
    "ct": ("CT", lambda: library_gate("T").controlled()),
    "cu2": ("CU2", lambda: library_gate("U2").controlled()),
    "iccx": ("ICCX", lambda: Gate.from_matrix([[0, 1j], [1j, 0]]).controlled([2, 2])),
    "st": ("SQRT_T", lambda: _fixed("P", math.pi / 8)),
}
BRAKET_OTHERS: _Factories = {
    "xy": ("XY", _exchange("cos(a/2)", "i*sin(a/2)")),
    "pswap": ("PSWAP", _exchange("0", "e^(i*a)")),
    **{
        f"cphaseshift{k:02b}": (f"P{k:02b}", functools.partial(level_phases, "P", [2, 2], [k]))
        for k in range(3)
    },
}
BUILT_IN = {2: {*_ROW_NAMES, *_OTHERS}, 3: {*_ROW_NAMES, *_OTHERS, *BRAKET_ROWS, *BRAKET_OTHERS}}

# Braket's programs have no include. Its SDK writes a pragma of its own, or else begins with bits b.
_BRAKET_PRAGMA = re.compile(r'[#@] "braket ')
_BRAKET_START = re.compile(r"\s*OPENQASM 3\.0;\s*(?:input float \w+;\s*)*bit\[[0-9]+\] b;")
_BRAKET_GATE = re.compile(r"\b(?:c?cnot|c?phaseshift|prx|gpi2?|pswap)\b")
_NOT_BRAKET = re.compile(r"\b(?:gate|cx)\b")


@functools.cache
def built_in(name: str) -> Gate:
    if row := _ROW_NAMES.get(name) or BRAKET_ROWS.get(name):
        return library_gate(row)
    gate_name, make = _OTHERS.get(name) or BRAKET_OTHERS[name]
    return renamed(make(), gate_name)


def dialect_of(text: str, version: int) -> Dialect:
    """The dialect of a text from which `syntax.without_comments` has removed the comments."""
    if version == 2:
        return Dialect.VERSION_2
    is_braket = 'include "' not in text and (
        _BRAKET_PRAGMA.search(text)
        or (
            not _NOT_BRAKET.search(text)
            and (_BRAKET_START.match(text) or _BRAKET_GATE.search(text))
        )
    )
    return Dialect.BRAKET if is_braket else Dialect.VERSION_3
