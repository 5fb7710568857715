"""Search for a circuit that does the same with fewer two-qubit gates."""

import argparse
import functools
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import tnvm
from tnvm.circuit.sequences import entangling
from tnvm.cli import files, output, searching
from tnvm.cli.console import STREAM, Status, say
from tnvm.cli.summary import HEADING, Summary
from tnvm.errors import FileError, InvalidValueError
from tnvm.synthesis.gateset import as_gates
from tnvm.transpiler.optimize import translate

_EXTENSIONS = ".qasm", ".qasm2", ".qasm3", ".json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    help_ = "OpenQASM, .json or -; for several files or a folder, -o names a folder"
    parser.add_argument("circuits", nargs="+", metavar="CIRCUIT", help=help_)
    searching.add_arguments(parser, "the circuit's own", "the pairs that it already joins")


def main(options: argparse.Namespace) -> Status:
    as_gates(options.gateset or ())  # a wrong name is an error once, and before any file
    if options.circuits[1:] or any(map(os.path.isdir, [options.circuits[0], options.output or ""])):
        return _optimize_several(_files_in(options.circuits), options)
    return _optimize(options.circuits[0], options, None)


def _optimize(
    path: str, options: argparse.Namespace, report: Callable[[Summary], None] | None
) -> Status:
    circuit, dialect = files.read_circuit(path)
    sample = searching.sample_of(circuit, keeps_wide_gates=options.gateset is None)
    destination = searching.destination_for(options, dialect, sample, len(circuit))

    def hand_over(result: tnvm.Synthesis, seconds: float) -> None:
        written, baseline = destination.write(result.circuit, result.success), circuit
        if result.history[0][1] > entangling(circuit)[0] and not options.json:
            baseline = translate(circuit, options.gateset, options.coupling)
        summary = Summary(result, seconds, written, circuit, baseline)
        report(summary) if report else searching.report(summary, options, destination)

    search = functools.partial(tnvm.optimize, circuit, **searching.settings_of(options))
    return output.searched(search, hand_over)


def _optimize_several(paths: list[Path], options: argparse.Namespace) -> Status:
    """A bad file does not stop the others."""
    folder, worst = _folder_for(paths, options), Status.SUCCESS
    if not options.json:
        print(HEADING)
    for path in paths:
        options.output = folder and str(folder / path.name)
        try:
            status = _optimize(str(path), options, functools.partial(_row, path, options.json))
        except tnvm.TnvmError as error:
            say(f"error: {path}: {str(error).removeprefix(f'{path}: ')}")
            status = Status.BAD_INPUT
        worst = max(worst, status)
    return worst


def _row(path: Path, as_json: bool, summary: Summary) -> None:
    print(summary.as_json(input=str(path)) if as_json else summary.as_row(path.name), flush=True)


def _files_in(names: list[str]) -> list[Path]:
    paths = list[Path]()
    for name in names:
        if name == STREAM:
            raise InvalidValueError("standard input must be the only circuit")
        if not (path := Path(name)).is_dir():
            paths.append(path)
            continue
        inside = [p for p in path.glob("[!.]*") if p.suffix.lower() in _EXTENSIONS and p.is_file()]
        if not inside:
            raise InvalidValueError(f"the folder {name!r} has no .qasm or .json file")
        paths += sorted(inside)
    return [*dict.fromkeys(paths)]


def _folder_for(paths: list[Path], options: argparse.Namespace) -> Path | None:
    if options.output is None and options.json:
        return None
    if options.output in (None, STREAM) or Path(options.output).suffix.lower() in _EXTENSIONS:
        raise InvalidValueError("several circuits need a folder for their results; add -o FOLDER")
    folder = Path(options.output)
    name, count = Counter(path.name.lower() for path in paths).most_common(1)[0]
    if count > 1:
        raise InvalidValueError(f"{count} of the files are named {name!r}; optimize them apart")
    if any((folder / path.name).resolve() == path.resolve() for path in paths):
        raise InvalidValueError("the results would replace the inputs; name another folder for -o")
    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise FileError(f"cannot make the folder {options.output!r}: {error.strerror}") from None
    return folder
