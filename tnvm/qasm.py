"""Read and write OpenQASM 2 and 3. Wires are the qubits of the registers, in the order declared."""

from tnvm.circuit.circuit import Circuit, require_circuit
from tnvm.errors import InvalidTypeError
from tnvm.support.checks import as_int, show
from tnvm.support.paths import FilePath, as_path, read_bytes, write_text

__all__ = ["dump", "dumps", "load", "loads"]


def load(path: FilePath) -> Circuit:
    """The circuit in a file. The files that it includes are looked for beside it."""
    from tnvm.formats.qasm import reader, syntax

    file = as_path(path)
    return reader.read(syntax.text_of(read_bytes(file)), file)


def loads(text: str) -> Circuit:
    """The circuit in some text. The files that it includes are looked for in the working folder.

    >>> from tnvm import qasm
    >>> qasm.loads("qreg q[2]; creg c[2]; h q; measure q -> c;").count_ops()
    Counter({'H': 2, 'measure': 2})
    """
    from tnvm.formats.qasm import reader

    if not isinstance(text, str):
        raise InvalidTypeError(f"loads takes text, not {show(text)}; for a file, use qasm.load")
    return reader.read(text)


def dump(circuit: Circuit, path: FilePath, version: int = 2) -> None:
    """Write the text of `dumps` to a file. If that fails, an earlier file is left as it was."""
    text = dumps(circuit, version=version)
    write_text(as_path(path), text)


def dumps(circuit: Circuit, version: int = 2) -> str:
    """A circuit on qubits as text. `tnvm.save` holds any circuit exactly.

    Version 2 needs fixed angles, and loses the global phase. Version 3 keeps that, controls on any
    gate, and free parameters as its inputs.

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
    from tnvm.formats.qasm.writer2 import Writer2
    from tnvm.formats.qasm.writer3 import Writer3

    writer = Writer2 if as_int(version, "version", 2, 3) == 2 else Writer3
    return writer(require_circuit(circuit, "the OpenQASM writer")).text()
