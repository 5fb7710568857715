"""The files that commands read and write. An extension tells the format, or else the content."""

import argparse
import os
import re
import sys
from pathlib import Path
from typing import TextIO

from tnvm import Circuit, ParseError, qasm, save
from tnvm.cli.console import count_of, say
from tnvm.errors import FileError, InvalidValueError
from tnvm.formats.arrays import ARRAY_FILES, array_in, load_array
from tnvm.formats.json.decode import decode, parse
from tnvm.support.checks import Array
from tnvm.support.paths import as_path, read_bytes, read_stream

STREAM = "-"  # standard input, or standard output
_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
_QASM = re.compile(rb"\b(OPENQASM|qreg|qubit|include)\b")
_COMMENTS = re.compile(rb"#.*")


def read_circuit(path: str) -> Circuit:
    if _extension(path) in ARRAY_FILES:
        raise InvalidValueError(f"{path}: expected a circuit, in OpenQASM or as .json")
    return _circuit_in(_read(path), path)


def read_target(path: str) -> Circuit | Array:
    if _extension(path) in ARRAY_FILES:
        return load_array(path)
    data = _read(path)
    may_be_an_array = path == STREAM or _extension(path) in (".txt", ".csv")
    if may_be_an_array and not (_JSON.match(data) or _QASM.search(_COMMENTS.sub(b"", data))):
        return array_in(data, _name(path))
    return without_final_measurements(_circuit_in(data, path), path)


def without_final_measurements(circuit: Circuit, path: str) -> Circuit:
    body = circuit.without_final_measurements()
    if dropped := len(circuit) - len(body):
        say(f"{_name(path)}: dropped {count_of(dropped, 'final measurement')}")
    return body


def add_version(parser: argparse.ArgumentParser) -> None:
    help_ = "of the OpenQASM written (default: 2, or 3 with free parameters)"
    parser.add_argument("--qasm-version", type=int, choices=(2, 3), help=help_)


def check_output(options: argparse.Namespace, sample: Circuit) -> None:
    """Refuse now what would lose the result of a long run: a circuit like `sample`."""
    folder = Path(path := options.output).parent
    if path != STREAM and (os.path.isdir(path or ".") or not os.path.isdir(folder)):
        raise FileError(f"cannot write {path!r}: name a file in a folder that exists")
    if path != STREAM and not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise FileError(f"cannot write {path!r}: permission denied")
    if _extension(path) in ARRAY_FILES:
        raise InvalidValueError("the output is a circuit; name a .qasm or a .json file")
    if _extension(path) != ".json":
        try:
            qasm.dumps(sample, _version(sample, options))
        except InvalidValueError as error:
            flag = "--qasm-version 3 or " * ("version=3" in str(error))
            raise InvalidValueError(f"{error}; here, that is {flag}-o FILE.json") from None


def write_circuit(circuit: Circuit, options: argparse.Namespace) -> None:
    if options.output == STREAM:
        print(qasm.dumps(circuit, _version(circuit, options)), end="")
    elif _extension(options.output) == ".json":
        save(circuit, options.output)
    else:
        qasm.dump(circuit, options.output, _version(circuit, options))


def _version(circuit: Circuit, options: argparse.Namespace) -> int:
    return int(options.qasm_version or (3 if circuit.num_params else 2))


def report_stream(output: str | None) -> TextIO:
    """Standard output, unless the circuit goes there."""
    return sys.stderr if output == STREAM else sys.stdout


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


def _circuit_in(data: bytes, path: str) -> Circuit:
    try:
        if _extension(path) == ".json" or (path == STREAM and _JSON.match(data)):
            return decode(parse(data))
        from tnvm.formats.qasm import reader, syntax

        return reader.read(syntax.text_of(data), None if path == STREAM else Path(path))
    except ParseError as error:
        raise InvalidValueError(f"{_name(path)}: {error}") from None
