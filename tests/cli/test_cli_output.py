"""What the commands write, and that no finished work is lost."""

import json
import os
import shutil
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import tnvm
from tnvm import gates, qasm
from tnvm.formats.qasm import cost

SEARCHES = {
    "instantiate": "instantiate u3.qasm -t h.qasm".split(),
    "synthesize": "synthesize h.qasm".split(),
    "optimize": "optimize h.qasm".split(),
}


def test_a_spin_echo_and_its_physical_qubits_survive(cli):
    body = "gphase(1.0);\nx $5;\ndelay[40us] $5;\nx $5;\ncz $5,$6;\n"
    Path("a.qasm").write_text(body)
    assert cli("optimize", "a.qasm")[1] == f'OPENQASM 3.0;\ninclude "stdgates.inc";\n{body}'
    tnvm.save(qasm.load("a.qasm"), "a.json")
    assert cli("optimize", "a.json")[1].endswith(body)
    assert "x q[5];\nbarrier q[5];\nx q[5];" in cli("optimize", "a.qasm", "--qasm-version", 2)[1]


@pytest.mark.parametrize(
    "command", ["instantiate a.qasm -t h.qasm -o -", "synthesize a.qasm", "optimize a.qasm"]
)
@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("qreg w[1]; creg m[1]; u3(1,2,3) w; measure w -> m;", ["2.0;", "measure w[0] -> m[0];"]),
        ("qubit w; bit m; U(1,2,3) w; m = measure w;", ["3.0;", "m[0] = measure w[0];"]),
        ("bit m; U(1,2,3) $0; m = measure $0;", ["3.0;", "m[0] = measure $0;"]),
    ],
)
def test_the_output_has_the_inputs_version_names_and_measurements(command, text, parts, cli):
    Path("a.qasm").write_text(text)
    out = cli(*command.split())[1]
    assert [part for part in parts if part not in out] == []


@pytest.mark.parametrize(
    "command",
    ["instantiate rz.qasm -t h.qasm --starts 2", "synthesize t.npy --timeout 0 --gates rz,cx"],
)
def test_a_miss_goes_beside_an_earlier_file(command, cli, monkeypatch):
    np.save("t.npy", gates.CZ.matrix())
    synthesize = tnvm.synthesize

    def missing(*arguments, **_):
        (result := synthesize(*arguments))._max_error = -1
        return result

    monkeypatch.setattr(tnvm, "synthesize", missing)
    Path("fit.qasm").write_text("earlier")
    for name in "fit.miss.qasm", "fit.miss-2.qasm":
        status, report, _ = cli(*command.split(), "-o", "fit.qasm")
        assert (status, report.split()[-1] == name) == (1, True)
        assert len(qasm.load(name))
    assert Path("fit.qasm").read_text() == "earlier"
    assert json.loads(cli(*command.split(), "-o", "new.qasm", "--json")[1])["output"] == "new.qasm"


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize(
    ("name", "message"),
    [
        pytest.param(
            "link.qasm",  # the file can be written, and its folder takes no draft
            "cannot write",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="needs /proc"),
        ),
        ("x" * 300 + ".qasm", "too long"),
        ("a.png", "names a picture"),
        ("full.qasm", "No space"),
    ],
    ids=["folder", "name", "format", "size"],
)
def test_an_output_that_must_fail_is_refused_first(search, name, message, cli, monkeypatch):
    Path("link.qasm").symlink_to("/proc/self/comm")
    monkeypatch.setattr(tnvm, search, lambda *_, **__: pytest.fail("the search began"))
    if name == "full.qasm":
        monkeypatch.setattr(
            shutil, "disk_usage", lambda path, real=shutil.disk_usage: real(path)._replace(free=0)
        )
    status, _, notes = cli(*SEARCHES[search], "-o", name)
    assert (status, message in notes) == (2, True)


@pytest.mark.parametrize("search", SEARCHES)
def test_a_result_that_cannot_be_written_is_saved_elsewhere(search, cli, monkeypatch):
    def removing(*arguments, real=getattr(tnvm, search), **options):  # noqa: B008
        os.rmdir("out")
        return real(*arguments, **options)

    os.mkdir("out")
    monkeypatch.setattr(tnvm, search, removing)
    status, _, notes = cli(*SEARCHES[search], "-o", "out/o.qasm")
    assert (status, "The result is in 'o.result.json'" in notes) == (2, True)
    found = tnvm.load("o.result.json").without_final_measurements()
    assert np.allclose(found.unitary(), gates.H.matrix(), atol=1e-5)


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGTERM")
@pytest.mark.parametrize(
    "command",
    [
        "instantiate rz.qasm -t h.qasm --starts 1000000000",
        "synthesize a.qasm --timeout 600",
        "optimize a.qasm --gates u3,cx --timeout 600",
    ],
)
def test_sigterm_writes_the_best_so_far(command, cli, monkeypatch):
    Path("a.qasm").write_text("qreg q[3]; ccx q[0],q[1],q[2]; h q; ccx q[0],q[1],q[2];")
    name, sent = command.split()[0], threading.Event()

    def terminate(_):
        if not sent.is_set():
            sent.set()
            os.kill(os.getpid(), signal.SIGTERM)

    real = getattr(tnvm, name)
    monkeypatch.setattr(tnvm, name, lambda *a, **k: real(*a, **k, callback=terminate))
    status, report, _ = cli(*command.split(), "-o", "o.qasm")
    assert (status, "stopped" in report, len(qasm.load("o.qasm")) > 0) == (130, True, True)
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


@pytest.mark.parametrize("version", [2, 3])
def test_what_is_written_can_be_read(version, monkeypatch, rng):
    """With a small limit in place of the real one, which takes a minute to reach."""
    for module in "cost", "writing":
        monkeypatch.setattr(f"tnvm.formats.qasm.{module}.MAX_OPERATIONS", 500)
    monkeypatch.setattr(cost, "MAX_TERMS", 5000)
    circuit, custom = (
        tnvm.Circuit(2),
        tnvm.Gate.from_matrix(np.linalg.qr(rng.normal(size=(4, 4)))[0]),
    )
    for gate in [gates.CX] * 3000 + [gates.ISWAP] * 3000:
        circuit.append(gate, (0, 1))
    assert qasm.loads(qasm.dumps(circuit, version)) == circuit
    for _ in range(100):
        circuit.append(custom, (0, 1))
    with pytest.raises(tnvm.TnvmError, match=r"could not be read again.*tnvm\.save"):
        qasm.dumps(circuit, version)
