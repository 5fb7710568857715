"""Amazon Braket's OpenQASM 3: it has no include, and other names for many gates."""

import ast
from collections.abc import Sequence

from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.parameters import Value
from tnvm.errors import InvalidValueError
from tnvm.formats.qasm.dialects import BRAKET_OTHERS, BRAKET_ROWS, built_in
from tnvm.formats.qasm.qelib import qelib_name
from tnvm.formats.qasm.writer import call
from tnvm.formats.qasm.writer3 import Writer3

_BRAKET_NAMES = {name: braket_name for braket_name, (name, _) in BRAKET_OTHERS.items()}


class BraketWriter(Writer3):
    includes = ()
    names = (
        {name: name for name in ("swap", "cswap", "iswap", "ecr")}
        | {qelib_name(row): name for name, row in BRAKET_ROWS.items()}
        | {f"c{name}": f"ctrl @ {name}" for name in ("h", "rx", "ry", "rz")}
        | {"u3": "U"}
    )
    lacking = ("u2",)

    def calls(self, gate: Gate, params: Sequence[Value], qubits: list[str]) -> list[str]:
        if gate.name in _BRAKET_NAMES and gate == built_in(_BRAKET_NAMES[gate.name]):
            return [call(_BRAKET_NAMES[gate.name], map(self.angle, params), qubits)]
        return super().calls(gate, params, qubits)


def unitary_in(text: str) -> Gate:
    """The gate of `#pragma braket unitary`, from the text in its brackets."""
    try:
        rows = ast.literal_eval(text.replace("im", "j").strip())
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        raise InvalidValueError("this pragma needs a matrix, as in [[0, 1im], [1im, 0]]") from None
    return Gate.from_matrix(rows, name="unitary")
