"""Fit the angles of a template to a target."""

import argparse
import functools
import json
import textwrap
import time
from typing import TextIO

import numpy as np

import tnvm
from tnvm.cli import files
from tnvm.cli.console import Status, count_of, integers
from tnvm.errors import InvalidValueError
from tnvm.fit.choice import METHODS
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
    files.add_version(parser)
    add(
        "--fix",
        type=integers,
        action="extend",
        default=[],
        metavar="INDEX,...",
        help="keep these angles, counted from 0",
    )
    add("--keep-measurements", action="store_true", help="write the final measurements too")
    add("--starts", type=int, metavar="N", help="the most descents to try (default: 256)")
    add("--seed", type=int, metavar="S", help="makes the fit repeatable")
    add("--tol", type=float, metavar="COST", help="the largest cost that is a fit (default: 1e-12)")
    add("--method", choices=METHODS, help="the solver (default: auto)")
    add("--threads", type=int, metavar="N", help="descents to run at once (default: 1)")
    add("--timeout", type=float, metavar="SECONDS", help="give up after this long")
    add("--warm-start", action="store_true", help="start first from the template's own angles")
    add("--json", action="store_true", help="print the result as JSON")


def main(options: argparse.Namespace) -> Status:
    if options.template == options.target == files.STREAM:
        raise InvalidValueError("only one of the template and the target can be standard input")
    whole, angles = _with_free_angles(files.read_circuit(options.template), options)
    if options.keep_measurements:
        template = whole.without_final_measurements()
    else:
        whole = template = files.without_final_measurements(whole, options.template)
    target = files.read_target(options.target)
    if options.output is not None:
        files.check_output(options, whole.bind(np.full(whole.num_params, 0.5)))
    settings = {name: value for name in _PASSED_ON if (value := getattr(options, name)) is not None}

    began = time.perf_counter()
    result = tnvm.instantiate(template, target, x0=angles, **settings)
    seconds = time.perf_counter() - began

    if options.output is not None:
        fitted = whole.bind(result.params)
        fitted.global_phase += result.phase
        files.write_circuit(fitted, options)
    stream = files.report_stream(options.output)
    if options.json:
        fields = {name: getattr(result, name) for name in ("cost", "phase", "starts", "iterations")}
        head = {"success": result.success, "status": result.status.value, "seconds": seconds}
        tail = {"params": result.params.tolist(), "explanation": result.explanation}
        print(json.dumps(head | fields | tail), file=stream)
    else:
        _report(result, seconds, options.output, stream)
    return Status.SUCCESS if result.success else Status.MISS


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


def _report(result: tnvm.Result, seconds: float, output: str | None, stream: TextIO) -> None:
    line, count = functools.partial(print, file=stream), len(result.params)
    line(f"result      {'fit' if result.success else 'miss'} ({result.status.value})")
    line(f"cost        {result.cost:.3g}")
    line(f"time        {seconds:.3f} s")
    line(f"parameters  {count}{'' if count else ' (the template has no angles to fit)'}")
    line(f"starts      {result.starts} ({count_of(result.iterations, 'iteration')})")
    if result.explanation:
        line("why         " + f"\n{' ' * 12}".join(textwrap.wrap(result.explanation, 68)))
    if output not in (None, files.STREAM):
        line(f"wrote       {output}")
