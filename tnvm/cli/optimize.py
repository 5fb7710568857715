"""Search for a circuit that does the same with fewer entanglers."""

import argparse
import functools

import tnvm
from tnvm.circuit.circuit import with_operations
from tnvm.cli import files, searching
from tnvm.cli.console import Status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("circuit", help="OpenQASM, .json or -")
    searching.add_arguments(parser, "the circuit's own", "the pairs that it already joins")


def main(options: argparse.Namespace) -> Status:
    circuit, dialect = files.read_circuit(options.circuit)
    sample = with_operations(circuit, [], [directive.at(0) for directive in circuit.directives])
    for operation in circuit:  # those that may keep a file from holding the result
        gate, wires, params, when, _ = operation
        is_kept = isinstance(gate, tnvm.Channel) or (len(wires) > 2 and options.gateset is None)
        if is_kept or not all(isinstance(value, float) for value in params):
            sample.append(operation)
        elif when and gate.radices[0] == 2:
            sample.append(tnvm.gates.X, wires[0], when=when)
    destination = searching.destination_for(options, dialect, sample, len(circuit))
    return searching.run(functools.partial(tnvm.optimize, circuit), options, destination, circuit)
