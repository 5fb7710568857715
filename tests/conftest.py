import os
from pathlib import Path

# Tests run side by side, and small products gain nothing from threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest
from drivers import require_opencl
from hypothesis import HealthCheck, settings

from tnvm.cli import main
from tnvm.transpiler.scheduling.accept import is_right

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(2024)


@pytest.fixture(params=["cpu", "opencl"])
def device(request):
    if request.param == "opencl":
        require_opencl()
    return request.param


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that has a few files: gives its status, output and notes."""
    monkeypatch.chdir(tmp_path)
    Path("u3.qasm").write_text("qreg q[1]; creg c[1]; u3(0,0,0) q; measure q -> c;")
    Path("rz.qasm").write_text("qreg q[1]; rz(0.5) q;")
    Path("h.qasm").write_text("qreg q[1]; h q;")
    Path("bad.qasm").write_text("qreg q[1];\nw q;")

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture(autouse=True)
def no_wrong_rewrite(monkeypatch):
    """A rewrite that the validator faults is dropped. In a test, that is a failure."""

    def strict(rewrite, context):
        assert is_right(rewrite, context), f"a pass changed the unitary by {rewrite.error}"
        return True

    monkeypatch.setattr("tnvm.transpiler.scheduling.accept.is_right", strict)
