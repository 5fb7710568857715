"""Read and write OpenQASM 2 and 3. Wires are the qubits of the registers, in the order declared."""

from tnvm.circuit.circuit import Circuit, require_circuit
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.support.checks import as_flag, as_int, show
from tnvm.support.paths import FilePath, as_path, check_format, decoded, read_bytes, write_text

__all__ = ["dump", "dumps", "load", "loads"]


def load(path: FilePath) -> Circuit:
    """The circuit in a file. The files that it includes are looked for beside it."""
    from tnvm.formats.qasm import reader

    file = as_path(path)
    return reader.read(decoded(read_bytes(file)), file)[0]


def loads(text: str) -> Circuit:
    """The circuit in some text. The files that it includes are looked for in the working folder.

    >>> from tnvm import qasm
    >>> qasm.loads("qreg q[2]; creg c[2]; h q; measure q -> c;").count_ops()
    Counter({'H': 2, 'measure': 2})
    """
    from tnvm.formats.qasm import reader

    if not isinstance(text, str):
        raise InvalidTypeError(f"loads takes text, not {show(text)}; for a file, use qasm.load")
    return reader.read(text)[0]


def dump(circuit: Circuit, path: FilePath, version: int = 2, *, braket: bool = False) -> None:
    """Write the text of `dumps` to a file. If that fails, an earlier file is left as it was."""
    text = dumps(circuit, version, braket=braket)
    check_format(file := as_path(path), "OpenQASM")
    write_text(file, text)


def dumps(circuit: Circuit, version: int = 2, *, braket: bool = False) -> str:
    """A circuit on qubits as text. `tnvm.save` holds any circuit exactly.

    Version 2 needs fixed angles, has no global phase, and writes a barrier for a box or a delay in
    seconds. Version 3 keeps those, physical qubits, controls on any gate, and free parameters as
    its inputs. With `braket` it has the gate names of Amazon Braket, and no include.

    >>> from tnvm import Circuit, gates, qasm
    >>> circuit = Circuit(2)
    >>> circuit.append(gates.RZZ, (0, 1), [0.5])
    >>> print(qasm.dumps(circuit), end="")
    OPENQASM 2.0;
    include "qelib1.inc";
    gate rzz(theta) a,b { cx a,b; rz(theta) b; cx a,b; }
    qreg q[2];
    rzz(0.5) q[0],q[1];
    """
    from tnvm.formats.qasm.dialects import Dialect
    from tnvm.formats.qasm.writing import write

    dialect = Dialect.VERSION_2 if as_int(version, "version", 2, 3) == 2 else Dialect.VERSION_3
    if as_flag(braket, "braket"):
        if dialect is Dialect.VERSION_2:
            raise InvalidValueError("Braket reads OpenQASM 3; pass version=3")
        dialect = Dialect.BRAKET
    return write(require_circuit(circuit, "the OpenQASM writer"), dialect)
