"""Fit the angles of a template to a target."""

import argparse
import json
import os
import time
from pathlib import Path

import numpy as np

import tnvm
from tnvm.cli.console import Status, count_of, extension, read_without_final_measurements
from tnvm.errors import FileError, InvalidValueError
from tnvm.fit.choice import METHODS
from tnvm.formats.npy import load_array

_PASSED_ON = ("starts", "seed", "tol", "method", "threads", "timeout")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("template", help="OpenQASM 2 or .json; without free parameters, all its angles are freed")
    add("-t", "--target", required=True, help="a circuit, or a unitary or a state as .npy")
    add("-o", "--output", metavar="FILE", help="write the best circuit, as OpenQASM 2 or .json")
    add("--starts", type=int, metavar="N", help="the most descents to try (default: 256)")
    add("--seed", type=int, metavar="S", help="makes the fit repeatable")
    add("--tol", type=float, metavar="COST", help="the largest cost that is a fit (default: 1e-12)")
    add("--method", choices=METHODS, help="the solver (default: auto)")
    add("--threads", type=int, metavar="N", help="descents to run at once (default: 1)")
    add("--timeout", type=float, metavar="SECONDS", help="give up after this long")
    add("--warm-start", action="store_true", help="start first from the template's own angles")
    add("--json", action="store_true", help="print the result as JSON")


def main(options: argparse.Namespace) -> Status:
    template = read_without_final_measurements(options.template)
    settings = {name: value for name in _PASSED_ON if (value := getattr(options, name)) is not None}
    if not template.num_params:
        template, angles = template.unbind()
        settings |= {"x0": angles} if options.warm_start else {}
    elif options.warm_start:
        raise InvalidValueError("--warm-start needs angles, and this template's are already free")
    is_array = extension(options.target) in (".npy", ".npz")
    target = (load_array if is_array else read_without_final_measurements)(options.target)
    if options.output is not None:
        _check_output(options.output, template)

    began = time.perf_counter()
    result = tnvm.instantiate(template, target, **settings)
    seconds = time.perf_counter() - began

    if options.output is not None:
        fitted = result.circuit.copy()
        fitted.global_phase += result.phase
        (tnvm.save if extension(options.output) == ".json" else tnvm.qasm.dump)(
            fitted, options.output
        )
    status = result.status.value
    if options.json:
        fields = {name: getattr(result, name) for name in ("cost", "phase", "starts", "iterations")}
        head = {"success": result.success, "status": status, "seconds": seconds}
        print(json.dumps(head | fields | {"params": result.params.tolist()}))
    else:
        print(f"result      {'fit' if result.success else 'miss'} ({status})")
        print(f"cost        {result.cost:.3g}")
        print(f"time        {seconds:.3f} s")
        hint = "" if template.num_params else " (the template has no angles to fit)"
        print(f"parameters  {template.num_params}{hint}")
        print(f"starts      {result.starts} ({count_of(result.iterations, 'iteration')})")
        if options.output is not None:
            print(f"wrote       {options.output}")
    return Status.SUCCESS if result.success else Status.MISS


def _check_output(path: str, template: tnvm.Circuit) -> None:
    """Refuse now what would lose the result of a long fit."""
    folder = Path(path).parent
    if os.path.isdir(path or ".") or not os.path.isdir(folder):
        raise FileError(f"cannot write {path!r}: name a file in a folder that exists")
    if not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise FileError(f"cannot write {path!r}: permission denied")
    if extension(path) in (".npy", ".npz"):
        raise InvalidValueError("the output is a circuit; name a .qasm or a .json file")
    if extension(path) != ".json":
        try:
            tnvm.qasm.dumps(template.bind(np.full(template.num_params, 0.5)))
        except InvalidValueError as error:
            raise InvalidValueError(f"{error}; here, that is -o FILE.json") from None
