"""Search for the shortest circuit that makes a unitary or a state."""

import argparse
import functools
import json
import re
import time

import tnvm
from tnvm.circuit.coupling import GRAPHS
from tnvm.cli import files
from tnvm.cli.console import Status, integers
from tnvm.synthesis.job import radices_of
from tnvm.synthesis.synthesize import OBJECTIVES

_PASSED_ON = (
    "gateset",
    "coupling",
    "max_error",
    "objective",
    "seed",
    "tries",
    "timeout",
    "threads",
)
_ENDINGS = {tnvm.Status.CONVERGED: "proven minimal", tnvm.Status.OUT_OF_STARTS: "out of tries"}
_EDGES = re.compile(r"[0-9]{1,6}(-[0-9]{1,6})+")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", help="a circuit, or a unitary or a state as .npy, .npz, .mat, .txt or .csv; or -")
    add("-o", "--output", metavar="FILE", help="OpenQASM 2, .json or - (default: -, unless --json)")
    add("--gates", dest="gateset", type=names, metavar="NAME,...", help="default: u3,cx")
    add("--coupling", type=coupling, metavar="line|0-1,1-2", help="default: all")
    add("--radices", type=integers, metavar="R,...", help="the levels of each wire of an array")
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


def main(options: argparse.Namespace) -> Status:
    if options.output is None and not options.json:
        options.output = files.STREAM
    target = files.read_target(options.target)
    if options.output is not None:
        files.check_output(options.output, tnvm.Circuit(radices_of(target, options.radices)))
    settings = {name: value for name in _PASSED_ON if (value := getattr(options, name)) is not None}

    began = time.perf_counter()
    try:
        result = tnvm.synthesize(target, options.radices, **settings)
    except KeyboardInterrupt as interrupt:
        if best := getattr(interrupt, "result", None):
            _hand_over(best, time.perf_counter() - began, options)
        raise
    _hand_over(result, time.perf_counter() - began, options)
    return Status.SUCCESS if result.success else Status.MISS


def _hand_over(result: tnvm.Synthesis, seconds: float, options: argparse.Namespace) -> None:
    if options.output is not None:
        files.write_circuit(result.circuit, options.output)
    line = functools.partial(print, file=files.report_stream(options.output))
    status, counts = result.status.value, result.circuit.count_ops()
    if options.json:
        head = {"success": result.success, "status": status, "seconds": seconds}
        fields = {name: getattr(result, name) for name in ("entanglers", "error", "tries")}
        line(json.dumps(head | fields | {"gates": counts, "phase": result.circuit.global_phase}))
        return
    ending = _ENDINGS.get(result.status, status)
    line(f"result      {'fit' if result.success else 'miss'} ({ending})")
    line(f"entanglers  {result.entanglers}")
    line(f"gates       {', '.join(f'{n} {name}' for name, n in counts.items()) or 'none'}")
    line(f"error       {result.error:.3g}")
    line(f"time        {seconds:.3f} s")
    line(f"tries       {result.tries:,}")
    if options.output not in (None, files.STREAM):
        line(f"wrote       {options.output}")
