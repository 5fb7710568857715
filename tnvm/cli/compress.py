"""Find a shallow circuit on a line that does nearly what a deep one does."""

import argparse
import functools
import json

import tnvm
from tnvm.circuit.circuit import split_final_measurements, with_operations
from tnvm.circuit.sequences import entangling
from tnvm.cli import files, output, searching
from tnvm.cli.console import Status
from tnvm.cli.summary import change

_PASSED_ON = "state", "gateset", "max_infidelity", "seed", "timeout", "threads"
_ENDINGS = {
    tnvm.Status.STALLED: "no more gain, short of --max-infidelity",
    tnvm.Status.TIMED_OUT: "time limit reached",
    tnvm.Status.STOPPED: "interrupted",
}
_OPERATIONS = 12  # for each wire and layer, in a usual gate set


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("circuit", help="OpenQASM, .json or -")
    add("--depth", type=int, required=True, metavar="D", help="the most layers of two-wire blocks")
    add("--state", action="store_true", help="match only the state that it makes from |0...0>")
    add("-o", "--output", metavar="FILE", help="OpenQASM, .json or - (default: -, unless --json)")
    output.add_version(parser)
    add("--gates", dest="gateset", type=searching.names, metavar="NAME,...", help="default: u3,cx")
    add(
        "--max-infidelity",
        type=float,
        metavar="F",
        help="stop there (default: when it stops gaining)",
    )
    add("--seed", type=int, metavar="S", help="makes the search repeatable, without --timeout")
    add("--timeout", type=float, metavar="SECONDS", help="search for at most this long")
    add("--threads", type=int, default=1, metavar="N", help="for a unitary (default: 1)")
    add("--json", action="store_true", help="print the result as JSON")


def main(options: argparse.Namespace) -> Status:
    given, dialect = files.read_circuit(options.circuit)
    # The result takes the place of the gates, between the same registers and measurements.
    source, final = split_final_measurements(given, conditional=True)
    frame = with_operations(given, final, [])
    frame.global_phase = 0
    length = _OPERATIONS * len(frame.radices) * min(max(options.depth, 1), len(given))
    destination = searching.destination_for(options, dialect, frame, len(frame) + length)

    def hand_over(result: tnvm.Compression, seconds: float) -> None:
        (whole := frame.copy()).insert(0, result.circuit, range(len(frame.radices)))
        written = destination.write(whole, result.success)
        before, after = entangling(source), entangling(result.circuit)
        if options.json:
            fields = {
                name: getattr(result, name) for name in ("success", "infidelity", "truncation")
            }
            fields |= {"status": result.status.value, "seconds": seconds, "output": written}
            fields |= {"layers": result.depth, "entanglers": after[0], "depth": after[1]}
            fields |= {"before": {"entanglers": before[0], "depth": before[1]}}
            print(json.dumps(fields), file=destination.report)
            return
        goal = "no more gain" if options.max_infidelity is None else "reached --max-infidelity"
        lines = {
            "entangling gates": change(before[0], after[0]),
            "entangling depth": f"{change(before[1], after[1])}; layers of blocks: {result.depth}",
            "infidelity": f"{result.infidelity:.3g}, of which truncation {result.truncation:.2g}",
            "stopped": f"{_ENDINGS.get(result.status, goal)}, after {seconds:.2f} s",
        }
        searching.print_lines(lines | ({"wrote": written} if written else {}), destination)

    settings = {name: getattr(options, name) for name in _PASSED_ON}
    return output.searched(
        functools.partial(tnvm.compress, source, options.depth, **settings), hand_over
    )
