"""Where a command's circuit goes. That is checked before the search, and no result is lost."""

import argparse
import contextlib
import itertools
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

from tnvm import Circuit, TnvmError
from tnvm.cli.console import STREAM, Status, handling
from tnvm.errors import FileError, InvalidValueError
from tnvm.formats.qasm.dialects import Dialect
from tnvm.formats.saving import as_json
from tnvm.support.paths import as_path, check_writable, format_named, write_text

_BYTES_PER_OPERATION = 100


def add_version(parser: argparse.ArgumentParser) -> None:
    help_ = "of the OpenQASM written (default: the input's; or else 2, if that loses nothing)"
    parser.add_argument("--qasm-version", type=int, choices=(2, 3), help=help_)


class Destination:
    """It refuses at once what could not take a circuit like `sample`, of so many operations."""

    def __init__(
        self, options: argparse.Namespace, read: Dialect | None, sample: Circuit, length: int
    ) -> None:
        self._name, self._dialect = options.output, _dialect(options.qasm_version, read, sample)
        self.report: TextIO = sys.stderr if self._name == STREAM else sys.stdout
        self._is_json = False
        if self._name is None:
            return
        if self._name != STREAM:
            kind = format_named(path := as_path(self._name))
            if kind not in (None, "JSON", "OpenQASM"):
                raise InvalidValueError(
                    f"the output is a circuit, and {path.name!r} names {kind}; name a .qasm or a "
                    ".json file"
                )
            if not os.path.isdir(path.parent):
                raise FileError(f"cannot write {self._name!r}: name a file in a folder that exists")
            check_writable(path, _BYTES_PER_OPERATION * length)
            self._is_json = kind == "JSON"
        try:
            self._text(sample)
        except InvalidValueError as error:
            flag = "--qasm-version 3 or " * ("version=3" in str(error))
            hint = "" if self._is_json else f"; here, that is {flag}-o FILE.json"
            raise InvalidValueError(f"{error}{hint}") from None

    def write(self, circuit: Circuit, is_fit: bool) -> str | None:
        """The name of the file written, if any. A miss replaces no file, and goes beside it."""
        if self._name is None:
            return None
        if self._name == STREAM:
            print(self._kept(circuit, None), end="")
            return None
        path = Path(self._name)
        path = path if is_fit or not path.is_file() else _beside(path, ".miss", path.suffix)
        self._kept(circuit, path)
        return str(path)

    def _kept(self, circuit: Circuit, path: Path | None) -> str:
        """Its text, which is written to any `path`. Ctrl-C waits for that."""
        with handling([signal.SIGINT, signal.SIGTERM], signal.SIG_IGN):
            try:
                text = self._text(circuit)
                if path:
                    write_text(path, text)
            except TnvmError as error:
                raise FileError(f"{error}. {_rescued(circuit, path)}") from None
        return text

    def _text(self, circuit: Circuit) -> str:
        from tnvm.formats.qasm.writing import write

        return as_json(circuit) if self._is_json else write(circuit, self._dialect)


def searched(search: Callable[[], Any], hand_over: Callable[[Any, float], None]) -> Status:
    """Hand over a search's result, with its seconds; on Ctrl-C, the best so far."""
    began = time.perf_counter()
    try:
        result = search()
    except KeyboardInterrupt as interrupt:
        if best := getattr(interrupt, "result", None):
            hand_over(best, time.perf_counter() - began)
        raise
    hand_over(result, time.perf_counter() - began)
    return Status.SUCCESS if result.success else Status.MISS


def _dialect(version: int | None, read: Dialect | None, sample: Circuit) -> Dialect:
    from tnvm.formats.qasm.writing import oldest_for

    if version is None or (read and read.version == version):
        return read or oldest_for(sample)
    return Dialect.VERSION_2 if version == 2 else Dialect.VERSION_3


def _beside(path: Path, mark: str, suffix: str) -> Path:
    """A name that is free."""
    numbers = itertools.chain([""], map("-{}".format, itertools.count(2)))
    names = (path.with_name(f"{path.stem[:200]}{mark}{number}{suffix}") for number in numbers)
    return next(name for name in names if not os.path.lexists(name))


def _rescued(circuit: Circuit, path: Path | None) -> str:
    """Save it as JSON, which holds the most, wherever that can be done."""
    text, wish = as_json(circuit), path or Path("tnvm")
    for folder in wish.parent, Path(), Path(tempfile.gettempdir()):
        with contextlib.suppress(FileError):
            write_text(other := _beside(folder / wish.name, ".result", ".json"), text)
            return f"The result is in {str(other)!r} instead"
    print(text, end="")
    return "The result is on standard output instead"
