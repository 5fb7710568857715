"""Traced programs beside Qrisp with Catalyst, which pins SymPy and JAX and so lives apart.

Each engine runs in new processes, in turn, with its disk caches warm. `draw` is the first thing
that a process calls, so its first call also pays for whatever the engine loads on first use.

Goals, for `draw`: a repeated call 100x faster, and a first call 5x.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

WORKER = Path(__file__).with_name("qjit_worker.py")
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
NO_PEER = """TNVM_QRISP_PYTHON is not set, so only tnvm is timed. To compare with Qrisp:
    python -m venv qrisp-env
    qrisp-env/bin/pip install "qrisp[catalyst]==0.9.10"
    export TNVM_QRISP_PYTHON="$PWD/qrisp-env/bin/python"
"""


def run(quick: bool = False) -> list[dict]:
    """Each figure is the median over the processes. The quick run leaves Qrisp out."""
    engines = {"tnvm.lang": sys.executable}
    if not os.environ.get("TNVM_QRISP_PYTHON"):
        print(NO_PEER, file=sys.stderr)
    elif not quick:
        engines["qrisp"] = os.path.abspath(os.environ["TNVM_QRISP_PYTHON"])
    rounds, span = (1, 0.01) if quick else (3, 0.5)
    figures = {engine: [] for engine in engines}
    for _ in range(1 + rounds):  # the first round only warms the caches
        for engine, python in engines.items():
            figures[engine].append(in_new_process(python, engine, span))
    rows = []
    for key in figures["tnvm.lang"][0]:
        own, *peer = (statistics.median(f[key] for f in found[1:]) for found in figures.values())
        row = {"program": key[0], "call": key[1], "tnvm ms": own * 1e3}
        rows.append(row | ({"Qrisp ms": peer[0] * 1e3, "ratio": peer[0] / own} if peer else {}))
    return rows


def in_new_process(python, engine, span):
    """Seconds, by program and kind of call."""
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": str(WORKER.parent.parent)}
    with tempfile.TemporaryDirectory() as folder:  # Catalyst writes files where it runs
        command = [python, "-P", WORKER, engine, str(span)]
        output = subprocess.check_output(command, env=environment, cwd=folder, text=True)
    report = json.loads(output.splitlines()[-1])
    figures = {
        (program, call): seconds
        for program, own in report["programs"].items()
        for call, seconds in own.items()
    }
    return {
        ("draw(4)", "import and first"): report["import"] + figures["draw(4)", "first"]
    } | figures
