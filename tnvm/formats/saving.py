"""`save` and `load`: a circuit as a JSON file."""

from tnvm.circuit.circuit import Circuit
from tnvm.errors import InvalidTypeError, InvalidValueError, ParseError
from tnvm.formats.json.decode import check_size, decode, parse
from tnvm.formats.json.encode import as_text, encode
from tnvm.support.checks import show
from tnvm.support.paths import FilePath, as_path, check_format, decoded, read_bytes, write_text


def save(circuit: Circuit, path: FilePath) -> None:
    """Write any circuit as versioned JSON, so that `load(path) == circuit`.

    If this fails, an earlier file of that name is left as it was.
    """
    if not isinstance(circuit, Circuit):
        raise InvalidTypeError(f"save takes a Circuit and then a path, not {show(circuit)}")
    check_format(file := as_path(path), "JSON")
    write_text(file, as_json(circuit))


def as_json(circuit: Circuit) -> str:
    document = encode(circuit)
    try:
        decode(document)  # better to hear of a limit now than when the file is needed
        check_size(text := as_text(document))
    except ParseError as error:
        raise InvalidValueError(f"this circuit is beyond the limits of a file: {error}") from None
    return text


def load(path: FilePath) -> Circuit:
    """The circuit that `save` wrote. All of the file is checked, and none of it is run."""
    return decode(parse(decoded(read_bytes(as_path(path)))))
