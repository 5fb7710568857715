"""From a circuit to OpenQASM that tnvm can read again."""

from tnvm.circuit.circuit import Circuit
from tnvm.errors import InvalidValueError, ParseError
from tnvm.formats.qasm import reader
from tnvm.formats.qasm.braket import BraketWriter
from tnvm.formats.qasm.cost import MAX_OPERATIONS
from tnvm.formats.qasm.dialects import Dialect
from tnvm.formats.qasm.formulas import MAX_DEPTH
from tnvm.formats.qasm.writer2 import Writer2, holds
from tnvm.formats.qasm.writer3 import Writer3

_WRITERS: dict[Dialect, type[Writer2 | Writer3]] = {
    Dialect.VERSION_2: Writer2,
    Dialect.VERSION_3: Writer3,
    Dialect.BRAKET: BraketWriter,
}
_SHORTEST_STATEMENT = len("h a; ")


def write(circuit: Circuit, dialect: Dialect) -> str:
    text = _WRITERS[dialect](circuit).text()
    # No line stands for more than the longest definition and a test of every bit.
    longest = max(map(len, lines := text.split("\n")))
    most = len(lines) * (longest // _SHORTEST_STATEMENT + len(circuit.dits) * ("if (" in text))
    if most > MAX_OPERATIONS or longest > 2 * MAX_DEPTH:
        try:
            reader.read(text)
        except ParseError as error:
            raise InvalidValueError(
                f"as OpenQASM this circuit could not be read again ({error}); write JSON with "
                "tnvm.save"
            ) from None
    return text


def oldest_for(circuit: Circuit) -> Dialect:
    """The oldest dialect that loses nothing of the circuit."""
    is_newer = circuit.num_params or circuit.physical or circuit.global_phase
    is_old = not is_newer and all(map(holds, circuit.directives))
    return Dialect.VERSION_2 if is_old else Dialect.VERSION_3
