"""Fit the angles of a template to a target."""

import argparse
import functools
import json
import textwrap
from typing import TextIO

import numpy as np

import tnvm
from tnvm.cli import files, output
from tnvm.cli.console import STREAM, Status, count_of, integers
from tnvm.errors import InvalidValueError
from tnvm.fit.solvers.choice import METHODS
from tnvm.support.checks import Array

_PASSED_ON = ("starts", "seed", "tol", "method", "threads", "timeout")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("template", help="OpenQASM, .json or -; without free parameters, all its angles are freed")
    add(
        "-t",
        "--target",
        required=True,
        help="a circuit, or a unitary or a state as .npy, .npz, .mat, .txt or .csv",
    )
    add("-o", "--output", metavar="FILE", help="write the best circuit: OpenQASM, .json or -")
    output.add_version(parser)
    add(
        "--fix",
        type=integers,
        action="extend",
        default=[],
        metavar="INDEX,...",
        help="keep these angles, counted from 0",
    )
    add(
        "--keep-measurements",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="write the template's final measurements too (default: yes)",
    )
    add("--starts", type=int, metavar="N", help="the most descents to try (default: 256)")
    add("--seed", type=int, metavar="S", help="makes the fit repeatable")
    add("--tol", type=float, metavar="COST", help="the largest cost that is a fit (default: 1e-12)")
    add("--method", choices=METHODS, help="the solver (default: auto)")
    add("--threads", type=int, metavar="N", help="descents to run at once (default: 1)")
    add("--timeout", type=float, metavar="SECONDS", help="give up after this long")
    add("--warm-start", action="store_true", help="start first from the template's own angles")
    add("--json", action="store_true", help="print the result as JSON")


def main(options: argparse.Namespace) -> Status:
    if options.template == options.target == STREAM:
        raise InvalidValueError("only one of the template and the target can be standard input")
    given, dialect = files.read_circuit(options.template)
    whole, angles = _with_free_angles(given, options)
    template = whole.without_final_measurements()
    whole = whole if options.keep_measurements else template
    if isinstance(target := files.read_target(options.target).content, tnvm.Circuit):
        target = files.without_final_measurements(target, options.target)
    sample = whole.bind(np.full(whole.num_params, 0.5)) if options.output else whole
    destination = output.Destination(options, dialect, sample, len(whole))
    settings = {name: value for name in _PASSED_ON if (value := getattr(options, name)) is not None}

    def hand_over(result: tnvm.Result, seconds: float) -> None:
        fitted = whole.bind(result.params)
        fitted.global_phase += result.phase
        written = destination.write(fitted, result.success)
        if not options.json:
            _report(result, seconds, written, destination.report)
            return
        fields = {name: getattr(result, name) for name in ("cost", "phase", "starts", "iterations")}
        head = {"success": result.success, "status": result.status.value, "seconds": seconds}
        tail = {"params": result.params.tolist(), "explanation": result.explanation}
        print(json.dumps(head | fields | tail | {"output": written}), file=destination.report)

    fit = functools.partial(tnvm.instantiate, template, target, x0=angles, **settings)
    return output.searched(fit, hand_over)


def _with_free_angles(
    circuit: tnvm.Circuit, options: argparse.Namespace
) -> tuple[tnvm.Circuit, Array | None]:
    """The template, and where its first start begins."""
    if circuit.num_params:
        if options.warm_start or options.fix:
            flag = "--fix" if options.fix else "--warm-start"
            raise InvalidValueError(f"{flag} needs angles, and this template's are already free")
        return circuit, None
    template, angles = circuit.unbind()
    for index in options.fix:
        if not 0 <= index < len(angles):
            raise InvalidValueError(
                f"--fix {index} is out of range: there are {count_of(len(angles), 'angle')}, "
                "counted from 0 once definitions and whole registers are written out"
            )
    template = template.bind({index: angles[index] for index in options.fix})
    return template, np.delete(angles, options.fix) if options.warm_start else None


def _report(result: tnvm.Result, seconds: float, written: str | None, stream: TextIO) -> None:
    line, count = functools.partial(print, file=stream), len(result.params)
    line(f"result      {'fit' if result.success else 'miss'} ({result.status.value})")
    line(f"cost        {result.cost:.3g}")
    line(f"time        {seconds:.3f} s")
    line(f"parameters  {count}{'' if count else ' (the template has no angles to fit)'}")
    line(f"starts      {result.starts} ({count_of(result.iterations, 'iteration')})")
    if result.explanation:
        line("why         " + f"\n{' ' * 12}".join(textwrap.wrap(result.explanation, 68)))
    if written:
        line(f"wrote       {written}")
