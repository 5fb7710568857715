"""A fast path without the parser, for known gates with numeric angles on single qubits.

This refuses nothing. Whatever is in doubt goes to the parser, which names the mistake.
"""

import math
import re
from collections.abc import Mapping

from tnvm.circuit.gates.channel import builtin_channel
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.operation import ALWAYS, Operation
from tnvm.formats.qasm.macros import Callee
from tnvm.formats.qasm.output import CircuitBuilder
from tnvm.formats.qasm.scope import QasmRegister, QasmVariable
from tnvm.formats.qasm.syntax import MAX_STATEMENT

_CALL = re.compile(r"(\w++)(?: ?\(([-+.0-9eE, ]++)\)| )([^()]++)(?<=;)")
_MEMBER = re.compile(r" ?(\w+)\[([0-9]{1,6})\] ?")

Names = Mapping[str, QasmRegister | QasmVariable]
Callees = Mapping[str, tuple[Callee, tuple[int, int]]]  # each with its signature


class _Members(dict[str, int]):
    """The wire or dit of each operand met, by its text. Outside blocks, no register changes."""

    def __init__(self, names: Names, unit: str) -> None:
        self._names, self._unit = names, unit

    def __missing__(self, operand: str) -> int:
        found = _MEMBER.fullmatch(operand)
        register = self._names.get(found[1]) if found else None
        if not (found and isinstance(register, QasmRegister) and register.unit == self._unit):
            raise KeyError(operand)
        return self.setdefault(operand, register.members[int(found[2])])


class FastPath:
    def __init__(self, names: Names, callees: Callees, output: CircuitBuilder) -> None:
        self._wires, self._dits = _Members(names, "qubit"), _Members(names, "bit")
        self._callees, self._output, self._measure = callees, output, builtin_channel("measure", 2)

    def add(self, statement: str) -> int:
        """Add a plain statement and return its number of terms, or return 0 if it is not plain."""
        if not (found := _CALL.fullmatch(statement)) or len(statement) > MAX_STATEMENT:
            return 0
        name, numbers, operands = found.groups()
        try:
            if name == "measure" and not numbers:
                qubit, bit = operands[:-1].split("->")
                measured = Operation(
                    self._measure, (self._wires[qubit],), (), ALWAYS, self._dits[bit]
                )
                self._output.operations.append(measured)
                return 1
            angles = tuple(map(float, numbers.split(","))) if numbers else ()
            wires = tuple(map(self._wires.__getitem__, operands[:-1].split(",")))
        except (ValueError, LookupError):
            return 0
        callee, counts = self._callees.get(name, (None, None))
        if len({*wires}) < len(wires) or not math.isfinite(sum(angles)):
            return 0
        if type(callee) is Gate and counts == (len(angles), len(wires)):
            self._output.operations.append(Operation(callee, wires, angles))
        elif name == "barrier" and not angles:
            self._output.mark("barrier", wires)
        else:
            return 0
        return len(wires) + len(angles)
