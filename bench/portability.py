"""The core tests on other processors and at both ends of the allowed versions; and a cold start
of eight processes at once.

It needs `uv`. TNVM_NEWEST_PYTHON names the interpreter for the newest end; by default this one.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.latency import FIRST_FIT

ROOT = Path(__file__).parents[1]
CORE = [
    f"tests/test_{name}.py"
    for name in "vm bytecode programs linker circuits instantiate objectives simulator".split()
]
VERSIONS = """
import sys, numba, numpy
print(f"Python {sys.version.split()[0]}, numba {numba.__version__}, NumPy {numpy.__version__}")
"""


def output(*command: object, **environment: str) -> str:
    done = subprocess.run(
        list(map(str, command)),
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise SystemExit(done.stdout[-3000:] + done.stderr[-3000:])
    return done.stdout.strip().splitlines()[-1] if done.stdout.strip() else ""


def core_tests(what: str, python: object, **environment: str) -> dict:
    summary = output(
        python, "-m", "pytest", "-q", *CORE, "-k", "not opencl and not qiskit", **environment
    )
    return {
        "setting": what,
        "versions": output(python, "-c", VERSIONS),
        "outcome": summary.partition(",")[0],
    }


def in_new_environment(what: str, python: str, resolution: str) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        inside = Path(folder, "bin", "python")
        output("uv", "venv", "--python", python, folder)
        output(
            "uv",
            "pip",
            "install",
            "--python",
            inside,
            "--resolution",
            resolution,
            "-r",
            "pyproject.toml",
        )
        output("uv", "pip", "install", "--python", inside, "pytest", "hypothesis")
        return core_tests(what, inside)


def eight_at_once() -> dict:
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"TNVM_CACHE_DIR": folder}
        command = [sys.executable, "-c", FIRST_FIT]
        started = [
            subprocess.Popen(command, cwd=ROOT, env=environment, stderr=subprocess.DEVNULL)
            for _ in range(8)
        ]
        passed = sum(process.wait() == 0 for process in started)
        output(*command, TNVM_CACHE_DIR=folder)
    return {
        "setting": "eight processes fit at once, on an empty cache",
        "versions": output(sys.executable, "-c", VERSIONS),
        "outcome": f"{passed} passed",
    }


def run(quick: bool = False) -> list[dict]:
    avx2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
    rows = [core_tests("generic CPU", sys.executable, NUMBA_CPU_NAME="generic")]
    if not quick:
        rows.append(core_tests("AVX2", sys.executable, **avx2))
        rows.append(in_new_environment("oldest versions", "3.11", "lowest-direct"))
        rows.append(
            in_new_environment(
                "newest versions", os.environ.get("TNVM_NEWEST_PYTHON", sys.executable), "highest"
            )
        )
        rows.append(eight_at_once())
    return rows
