import io
import json
from pathlib import Path

import numpy as np
import pytest
from qasm_oracle import assert_equal_up_to_phase
from qiskit import qasm2
from qiskit.quantum_info import Operator

import tnvm
from bench.targets import THREE_QUBITS, haar, simulated

TOFFOLI = Path(__file__).parents[2] / "examples" / "toffoli.qasm"


def assert_is_toffoli(circuit):
    matrix = Operator(circuit).reverse_qargs().data
    assert_equal_up_to_phase(matrix, THREE_QUBITS["Toffoli"].matrix, atol=1e-8)


def loaded(text):
    return qasm2.loads(text, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS)


def test_the_circuit_goes_to_standard_output_and_the_report_beside_it(cli):
    status, out, report = cli("synthesize", TOFFOLI, "--seed", 0)
    assert_is_toffoli(found := loaded(out))
    assert (status, found.count_ops()["cx"]) == (0, 6)
    assert "two-qubit gates:  6\n" in report and "budget spent" in report


@pytest.mark.parametrize("coupling", ["line", "0-1,1-2", "2-1, 1-0"])
def test_gates_and_coupling(coupling, cli):
    options = "--gates", "rz,sx,cz", "--coupling", coupling, "--seed", 0, "-o", "out.qasm"
    status, report, _ = cli("synthesize", TOFFOLI, *options)
    assert_is_toffoli(found := loaded(text := Path("out.qasm").read_text()))
    assert (status, set(found.count_ops()), found.count_ops()["cz"]) == (0, {"rz", "sx", "cz"}, 8)
    assert "q[0],q[2]" not in text and "q[2],q[0]" not in text
    assert report.endswith("wrote:            out.qasm\n")


def test_qudits_go_to_json_with_their_phase(cli):
    np.save("target.npy", target := haar(6, 0))
    status, out, _ = cli("synthesize", "target.npy", "--radices", "2,3", "-o", "o.json", "--json")
    report, found = json.loads(out), tnvm.load("o.json")
    assert (status, report["success"], report["gates"]) == (0, True, found.count_ops())
    assert np.linalg.norm(simulated(found) - target, 2) <= report["error"] + 1e-14 <= 1e-8


def test_a_rounded_state_from_standard_input(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"0.707107,0,0,0.707107\n")))
    status, out, report = cli("synthesize", "-")
    assert (status, "proven minimal" in report) == (0, True)
    assert np.allclose(abs(Operator(loaded(out)).data[:, 0]) ** 2, [0.5, 0, 0, 0.5])


def test_a_miss_exits_with_1(cli):
    status, out, _ = cli("synthesize", TOFFOLI, "--tries", 1, "--json")
    assert (status, json.loads(out)["success"]) == (1, False)


def test_ctrl_c_writes_the_best_so_far(cli, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    synthesize = tnvm.synthesize
    monkeypatch.setattr(tnvm, "synthesize", lambda *a, **k: synthesize(*a, **k, callback=interrupt))
    status, report, _ = cli("synthesize", TOFFOLI, "-o", "out.qasm")
    assert (status, "interrupted" in report) == (130, True)
    assert_is_toffoli(loaded(Path("out.qasm").read_text()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--gates", "h,t,cx"], "continuous parameters"),
        (["--gates", "u3,cnot!"], "unknown name"),
        (["--coupling", "0-1"], "add an edge"),
        (["--coupling", "0:1"], "as in 0-1,1-2"),
        (["--radices", "2,4"], "--radices is for an array"),
        (["--timeout", "-1"], "timeout must"),
        (["-o", "nowhere/out.qasm"], "a folder that exists"),
    ],
)
def test_bad_input_exits_with_2(options, message, cli):
    status, out, notes = cli("synthesize", TOFFOLI, *options)
    assert (status, out, message in notes) == (2, "", True)
