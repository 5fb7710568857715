"""Print the bytecode of a circuit."""

import argparse

import tnvm
from tnvm.cli.console import Status
from tnvm.cli.files import read_circuit, without_final_measurements


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, levels = parser.add_argument, [level.name.lower() for level in tnvm.Level]
    add("file", help="OpenQASM, .json or -; without free parameters, all its angles are freed")
    add("--level", type=str.lower, choices=levels, default=levels[0], help="default: %(default)s")
    add(
        "--dtype",
        choices=("complex128", "complex64"),
        default="complex128",
        help="default: %(default)s",
    )
    add("--fixed", action="store_true", help="keep the angles fixed")


def main(options: argparse.Namespace) -> Status:
    circuit = without_final_measurements(read_circuit(options.file).content, options.file)
    if not (circuit.num_params or options.fixed):
        circuit, _ = circuit.unbind()
    print(tnvm.compile(circuit, tnvm.Level[options.level.upper()], options.dtype).program)
    return Status.SUCCESS
