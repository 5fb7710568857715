"""Compile a circuit for a machine: choose its qubits, route it, and optimize it."""

import argparse
import functools
import os
from pathlib import Path
from typing import Any

import tnvm
from tnvm.cli import files, output, searching
from tnvm.cli.console import Status, integers
from tnvm.cli.summary import Summary
from tnvm.errors import InvalidValueError
from tnvm.support.extras import require
from tnvm.support.paths import check_writable, file_errors
from tnvm.transpiler.cost import OBJECTIVES

_PICTURES = ".png", ".svg", ".pdf"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("circuit", help="OpenQASM, .json or -")
    add("--hardware", metavar="FILE.json|FakeTorino", help="or else give --coupling")
    add("--initial-layout", type=integers, metavar="K,...", help="where each wire must start")
    add("--picture", metavar="FILE.png", help="draw the chosen qubits on the machine's graph")
    searching.add_arguments(parser, "u3,cx", "none", OBJECTIVES)


def main(options: argparse.Namespace) -> Status:
    hardware, picture = _hardware_from(options), options.picture and _picture_at(options.picture)
    circuit, dialect = files.read_circuit(options.circuit)
    sample = searching.sample_of(circuit, keeps_wide_gates=False)
    destination = searching.destination_for(options, dialect, sample, 4 * len(circuit))

    def hand_over(result: tnvm.Transpilation, seconds: float) -> None:
        written = destination.write(result.circuit, result.success)
        searching.report(Summary(result, seconds, written, circuit), options, destination)
        if picture:
            result.plot_layout(picture.subplots())
            with file_errors("write", Path(options.picture)):
                picture.savefig(options.picture, dpi=130)

    settings = searching.settings_of(options) | {"initial_layout": options.initial_layout}
    for name in "gateset", "coupling":
        settings.pop(name, None)
    search = functools.partial(tnvm.transpile, circuit, hardware, **settings)
    return output.searched(search, hand_over)


def _hardware_from(options: argparse.Namespace) -> tnvm.Hardware:
    if (name := options.hardware) is None:
        if options.coupling is None:
            raise InvalidValueError("name the machine with --hardware, or give its --coupling")
        return tnvm.Hardware(options.gateset or ["u3", "cx"], options.coupling)
    if options.gateset or options.coupling:
        raise InvalidValueError("--hardware has its own gates and coupling; give it or them")
    if os.path.lexists(name) or not (name.startswith("Fake") and name.isidentifier()):
        try:
            return tnvm.Hardware.load(name)
        except tnvm.ParseError as error:
            raise InvalidValueError(f"{name}: {error}") from None
    from tnvm.interop.qiskit import from_backend

    backend = getattr(require("qiskit_ibm_runtime.fake_provider", "ibm"), name, None)
    if not hasattr(backend, "target"):
        raise InvalidValueError(f"qiskit-ibm-runtime has no machine {name!r}; try FakeTorino")
    assert backend is not None
    return from_backend(backend())


def _picture_at(name: str) -> Any:
    """An empty figure, if the file can be written."""
    if Path(name).suffix.lower() not in _PICTURES:
        raise InvalidValueError(f"--picture must end in one of {', '.join(_PICTURES)}")
    check_writable(Path(name), 1 << 20)
    return require("matplotlib.figure", "plot").Figure((8, 7), layout="constrained")
