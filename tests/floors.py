"""Run each extra's tests on the oldest version that pyproject.toml admits. It needs `uv`.

Arguments choose extras, or other versions of them, as in `cirq qiskit==2.3.0`.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from processes import ROOT

TESTS = {  # pytest's arguments, in tests/
    "bqskit": "test_interop_bqskit.py test_interop_plugin.py",
    "cirq": "test_interop_cirq.py",
    "dask": "test_concurrency.py test_synthesis_budget.py -k dask",
    "jax": "test_interop_jax.py",
    "opencl": "test_opencl.py test_simulator.py -k opencl",
    "pennylane": "test_lang_devices.py -k 'lightning or pennylane or unsuitable'",
    "plot": "test_drawing.py test_synthesis_budget.py::test_the_bar_and_the_plot",
    "qir": "test_lang_qir.py test_lang_devices.py -k qir",
    "qiskit": "test_interop_qiskit.py test_interop_qiskit_optimization.py "
    "test_interop_qiskit_synthesis.py",
    "torch": "test_interop_torch.py",
}


def requirement_of(extra: str) -> Requirement:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (text,) = project["optional-dependencies"][extra]
    return Requirement(text)


def pinned(choice: str) -> str:
    """An extra's package at the version after `==`, or else at its floor."""
    extra, _, version = choice.partition("==")
    wanted = requirement_of(extra)
    (floor,) = [bound.version for bound in wanted.specifier if bound.operator == ">="]
    return f"{wanted.name}[{','.join(wanted.extras)}]=={version or floor}".replace("[]", "")


def passes(choice: str) -> bool:
    extra = choice.partition("==")[0]
    module = requirement_of(extra).name.removesuffix("-core")
    with tempfile.TemporaryDirectory() as folder:
        python = Path(folder, "bin", "python")
        install = ["uv", "pip", "install", "-q", "--python", python, "pytest", "hypothesis"]
        commands = [
            ["uv", "venv", "-q", "--python", sys.executable, folder],
            [*install, "-e", ROOT, pinned(choice)],  # Qiskit finds only plug-ins that are installed
            [python, "-c", f"import {module}"],  # some tests would skip if this failed
            [
                python,
                "-m",
                "pytest",
                "-q",
                "--tb=short",
                "--disable-warnings",
                *shlex.split(TESTS[extra]),
            ],
        ]
        return all(subprocess.call(command, cwd=ROOT / "tests") == 0 for command in commands)


def main(choices: list[str]) -> None:
    if unknown := {choice.partition("==")[0] for choice in choices} - TESTS.keys():
        sys.exit(f"there is no extra {min(unknown)}; choose from {', '.join(TESTS)}")
    os.environ["TNVM_REQUIRE_OPENCL"] = "1"
    failed = []
    for choice in choices:
        print(pinned(choice), flush=True)
        if not passes(choice):
            failed.append(pinned(choice))
    if failed:
        sys.exit(f"failed on {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:] or list(TESTS))
