"""Search for the shortest circuit that makes a unitary or a state."""

import argparse
import functools

import tnvm
from tnvm.circuit.circuit import split_final_measurements, with_operations
from tnvm.cli import files, output, searching
from tnvm.cli.console import Status, integers
from tnvm.cli.summary import Summary
from tnvm.errors import InvalidValueError
from tnvm.synthesis.job import radices_of

_LENGTH = 1000  # operations, as in a result on five qubits


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", help="a circuit, or a unitary or a state as .npy, .npz, .mat, .txt or .csv; or -")
    add("--radices", type=integers, metavar="R,...", help="the levels of each wire of an array")
    searching.add_arguments(parser, "u3,cx", "all")


def main(options: argparse.Namespace) -> Status:
    target, dialect = files.read_target(options.target)
    if isinstance(target, tnvm.Circuit):
        # The result takes the place of the gates, between the same registers and measurements.
        target, final = split_final_measurements(given := target, conditional=True)
        frame = with_operations(given, final, [])
        frame.global_phase = 0
        if options.radices not in (None, [*target.radices]):
            raise InvalidValueError("--radices is for an array; a circuit has radices of its own")
    else:
        frame = tnvm.Circuit(radices_of(target, options.radices))

    destination = searching.destination_for(options, dialect, frame, len(frame) + _LENGTH)

    def hand_over(result: tnvm.Synthesis, seconds: float) -> None:
        (whole := frame.copy()).insert(0, result.circuit, range(len(frame.radices)))
        written = destination.write(whole, result.success)
        searching.report(Summary(result, seconds, written), options, destination)

    settings = searching.settings_of(options)
    search = functools.partial(tnvm.synthesize, target, options.radices, **settings)
    return output.searched(search, hand_over)
