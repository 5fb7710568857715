"""Read and write OpenQASM 2. Wires are the qubits of its registers, in the order declared."""

from tnvm.circuit.circuit import Circuit
from tnvm.errors import InvalidTypeError
from tnvm.formats.paths import FilePath, as_path
from tnvm.support.checks import show

__all__ = ["load", "loads"]


def load(path: FilePath) -> Circuit:
    """The circuit in a file. The files that it includes are looked for beside it."""
    from tnvm.formats.qasm import reader

    file = as_path(path)
    return reader.read(reader.text_of(file), file)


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
