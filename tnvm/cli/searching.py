"""What `tnvm synthesize` and `tnvm optimize` share: their options, and handing over the result."""

import argparse
import functools
import json
import re
from collections.abc import Callable

import tnvm
from tnvm.circuit.coupling import GRAPHS
from tnvm.circuit.sequences import entangling
from tnvm.cli import output
from tnvm.cli.console import STREAM, Status
from tnvm.formats.qasm.dialects import Dialect
from tnvm.runtime.budget import OBJECTIVES

_PASSED_ON = "gateset coupling max_error objective seed tries timeout threads".split()
_ENDINGS = {tnvm.Status.CONVERGED: "proven minimal", tnvm.Status.OUT_OF_STARTS: "out of tries"}
_EDGES = re.compile(r"[0-9]{1,6}(-[0-9]{1,6})+")


def add_arguments(parser: argparse.ArgumentParser, gates: str, pairs: str) -> None:
    """`gates` and `pairs` describe the defaults."""
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", help="OpenQASM, .json or - (default: -, unless --json)")
    output.add_version(parser)
    add("--gates", dest="gateset", type=names, metavar="NAME,...", help=f"default: {gates}")
    add("--coupling", type=coupling, metavar="all|line|0-1,1-2", help=f"default: {pairs}")
    add("--max-error", type=float, metavar="E", help="in the spectral norm (default: 1e-8)")
    add("--objective", choices=OBJECTIVES, help="of the entanglers (default: count)")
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


def run(
    search: Callable[..., tnvm.Synthesis],
    options: argparse.Namespace,
    destination: output.Destination,
    before: tnvm.Circuit | None = None,
    finish: Callable[[tnvm.Circuit], tnvm.Circuit] = lambda circuit: circuit,
) -> Status:
    settings = {name: value for name in _PASSED_ON if (value := getattr(options, name)) is not None}

    def hand_over(result: tnvm.Synthesis, seconds: float) -> None:
        written = destination.write(finish(result.circuit), result.success)
        line = functools.partial(print, file=destination.report)
        _report(result, seconds, written, options.json, before, line)

    return output.searched(functools.partial(search, **settings), hand_over)


def _report(
    result: tnvm.Synthesis,
    seconds: float,
    written: str | None,
    as_json: bool,
    before: tnvm.Circuit | None,
    line: Callable[[str], None],
) -> None:
    status, circuits = result.status.value, [c for c in (before, result.circuit) if c is not None]
    *earlier, sizes = every = [_sizes(circuit) for circuit in circuits]
    if as_json:
        head = {"success": result.success, "status": status, "seconds": seconds, "output": written}
        tail = {"error": result.error, "tries": result.tries, "phase": result.circuit.global_phase}
        line(json.dumps({**head, **sizes, **tail, **({"before": earlier[0]} if earlier else {})}))
        return
    ending = _ENDINGS.get(result.status, status)
    line(f"result      {'fit' if result.success else 'miss'} ({ending})")
    shown = [{name: _shown(size) for name, size in own.items()} for own in every]
    if earlier and (translated := result.history[0][1]) > entangling(circuits[0])[0]:
        shown[0]["entanglers"] += f" ({translated} in the gate set)"
    for name in sizes:
        line(f"{name:12}{' -> '.join(own[name] for own in shown)}")
    line(f"error       {result.error:.3g}")
    line(f"time        {seconds:.3f} s")
    line(f"tries       {result.tries:,}")
    if written:
        line(f"wrote       {written}")


def _sizes(circuit: tnvm.Circuit) -> dict[str, int | dict[str, int]]:
    count, depth = entangling(circuit)
    return {"entanglers": count, "depth": depth, "gates": circuit.count_ops()}


def _shown(size: int | dict[str, int]) -> str:
    if isinstance(size, int):
        return str(size)
    return ", ".join(f"{count} {name}" for name, count in size.items()) or "none"
