"""The files that commands read. An extension tells the format, or else the content."""

import re
import sys
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from tnvm import Circuit, ParseError
from tnvm.cli.console import STREAM, count_of, say
from tnvm.errors import FileError, InvalidValueError
from tnvm.formats.arrays import ARRAY_FILES, array_in, load_array
from tnvm.formats.json.decode import decode, parse
from tnvm.formats.qasm.dialects import Dialect
from tnvm.support.checks import Array
from tnvm.support.paths import as_path, decoded, read_bytes, read_stream

T_co = TypeVar("T_co", covariant=True)
_JSON = re.compile(r"\s*\{")
_QASM = re.compile(r"\b(OPENQASM|qreg|qubit|include)\b")
_COMMENTS = re.compile("#.*")


class Input(NamedTuple, Generic[T_co]):
    content: T_co
    dialect: Dialect | None = None  # if it was OpenQASM


def read_circuit(path: str) -> Input[Circuit]:
    if _extension(path) in ARRAY_FILES:
        raise InvalidValueError(f"{path}: expected a circuit, in OpenQASM or as .json")
    return _circuit_in(decoded(_read(path)), path)


def read_target(path: str) -> Input[Circuit | Array]:
    if _extension(path) in ARRAY_FILES:
        return Input(load_array(path))
    text = decoded(data := _read(path))
    may_be_an_array = path == STREAM or _extension(path) in (".txt", ".csv", ".tsv")
    if may_be_an_array and not (_JSON.match(text) or _QASM.search(_COMMENTS.sub("", text))):
        return Input(array_in(data, _name(path)))
    return _circuit_in(text, path)


def without_final_measurements(circuit: Circuit, path: str) -> Circuit:
    body = circuit.without_final_measurements()
    if dropped := len(circuit) - len(body):
        say(f"{_name(path)}: dropped {count_of(dropped, 'final measurement')}")
    return body


def _extension(path: str) -> str:
    return Path(path).suffix.lower()


def _name(path: str) -> str:
    return "standard input" if path == STREAM else path


def _read(path: str) -> bytes:
    if path == STREAM and sys.stdin is None:
        raise FileError("cannot read standard input: it is closed")
    try:
        return read_stream(sys.stdin.buffer) if path == STREAM else read_bytes(as_path(path))
    except ParseError as error:
        raise InvalidValueError(f"{_name(path)}: {error}") from None


def _circuit_in(text: str, path: str) -> Input[Circuit]:
    try:
        if _extension(path) == ".json" or (path == STREAM and _JSON.match(text)):
            return Input(decode(parse(text)))
        from tnvm.formats.qasm import reader

        return Input(*reader.read(text, None if path == STREAM else Path(path)))
    except ParseError as error:
        raise InvalidValueError(f"{_name(path)}: {error}") from None
