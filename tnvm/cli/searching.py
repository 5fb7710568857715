"""What `tnvm synthesize` and `tnvm optimize` share: their options, and their report."""

import argparse
import re
from collections.abc import Sequence
from typing import Any

import tnvm
from tnvm.circuit.circuit import with_operations
from tnvm.circuit.coupling import GRAPHS
from tnvm.cli import output
from tnvm.cli.console import STREAM
from tnvm.cli.summary import Summary
from tnvm.formats.qasm.dialects import Dialect
from tnvm.runtime.budget import OBJECTIVES

_PASSED_ON = "gateset coupling max_error objective seed tries timeout threads".split()
_EDGES = re.compile(r"[0-9]{1,6}(-[0-9]{1,6})+")


def add_arguments(
    parser: argparse.ArgumentParser, gates: str, pairs: str, objectives: Sequence[str] = OBJECTIVES
) -> None:
    """`gates` and `pairs` describe the defaults."""
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", help="OpenQASM, .json or - (default: -, unless --json)")
    output.add_version(parser)
    add("--gates", dest="gateset", type=names, metavar="NAME,...", help=f"default: {gates}")
    add("--coupling", type=coupling, metavar="all|line|0-1,1-2", help=f"default: {pairs}")
    add("--max-error", type=float, metavar="E", help="in the spectral norm (default: 1e-8)")
    add("--objective", choices=objectives, help="default: error if there are rates, or else count")
    add("--seed", type=int, metavar="S", help="makes the search repeatable, without --timeout")
    add("--tries", type=int, metavar="N", help="the most descents to try")
    add("--timeout", type=float, metavar="SECONDS", help="search for this long")
    add("--threads", type=int, metavar="N", help="descents to run at once (default: 1)")
    add("--json", action="store_true", help="print the result as JSON")


def names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def coupling(text: str) -> str | list[list[int]]:
    if text in GRAPHS:
        return text
    if not all(map(_EDGES.fullmatch, edges := names(text))):
        raise argparse.ArgumentTypeError(
            f"{text!r} is neither edges, as in 0-1,1-2, nor one of {', '.join(GRAPHS)}"
        )
    return [[int(wire) for wire in edge.split("-")] for edge in edges]


def destination_for(
    options: argparse.Namespace, read: Dialect | None, sample: tnvm.Circuit, length: int
) -> output.Destination:
    if options.output is None and not options.json:
        options.output = STREAM
    return output.Destination(options, read, sample, length)


def sample_of(circuit: tnvm.Circuit, keeps_wide_gates: bool) -> tnvm.Circuit:
    """With just those instructions of a circuit that may keep a file from holding its result."""
    sample = with_operations(circuit, [], [directive.at(0) for directive in circuit.directives])
    for operation in circuit:
        gate, wires, params, when, _ = operation
        is_kept = isinstance(gate, tnvm.Channel) or (len(wires) > 2 and keeps_wide_gates)
        if is_kept or not all(isinstance(value, float) for value in params):
            sample.append(operation)
        elif when and gate.radices[0] == 2:
            sample.append(tnvm.gates.X, wires[0], when=when)
    return sample


def settings_of(options: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, as arguments of the search."""
    return {name: value for name in _PASSED_ON if (value := vars(options).get(name)) is not None}


def report(summary: Summary, options: argparse.Namespace, destination: output.Destination) -> None:
    if options.json:
        print(summary.as_json(), file=destination.report)
        return
    print_lines(summary.as_lines(), destination)


def print_lines(lines: dict[str, str], destination: output.Destination) -> None:
    for name, text in lines.items():
        print(f"{name + ':':18}{text}", file=destination.report)
