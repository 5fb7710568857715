"""`save` and `load`: a circuit as a JSON file."""

import warnings

from tnvm.circuit.circuit import Circuit
from tnvm.errors import InvalidTypeError, InvalidValueError, ParseError
from tnvm.formats.json.decode import check_size, decode, parse
from tnvm.formats.json.encode import as_text, encode
from tnvm.support.checks import show
from tnvm.support.paths import FilePath, as_path, read_bytes, write_text

_PICTURES = ".svg", ".png", ".pdf", ".jpg"


def save(circuit: Circuit, path: FilePath) -> None:
    """Write any circuit as versioned JSON, so that `load(path) == circuit`.

    If this fails, an earlier file of that name is left as it was.
    """
    if not isinstance(circuit, Circuit):
        raise InvalidTypeError(f"save takes a Circuit and then a path, not {show(circuit)}")
    file = as_path(path)
    if file.suffix.lower() == ".qasm":
        raise InvalidValueError("save writes JSON; for OpenQASM use tnvm.qasm.dump")
    if file.suffix.lower() in _PICTURES:
        warnings.warn("save writes JSON; for a picture use circuit.draw(path)", stacklevel=2)
    document = encode(circuit)
    try:
        decode(document)  # better to hear of a limit now than when the file is needed
        text = as_text(document)
        check_size(text.encode())
    except ParseError as error:
        raise InvalidValueError(f"this circuit is beyond the limits of a file: {error}") from None
    write_text(file, text)


def load(path: FilePath) -> Circuit:
    """The circuit that `save` wrote. All of the file is checked, and none of it is run."""
    return decode(parse(read_bytes(as_path(path))))
