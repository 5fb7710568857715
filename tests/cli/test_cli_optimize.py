import json
import signal
import sys
from pathlib import Path

import pytest
from qasm_oracle import assert_same_channel, qiskit_circuit

import tnvm
from tnvm import gates, qasm

TEXT = """OPENQASM 2.0; include "qelib1.inc"; qreg in[2]; qreg out[2]; creg result[2];
ccx in[0],in[1],out[0]; cx out[0],out[1]; ccx in[0],in[1],out[0];
barrier out; measure out -> result;
"""


@pytest.fixture(autouse=True)
def given(cli):
    Path("in.qasm").write_text(TEXT)


def test_the_file_keeps_its_names_and_the_report_has_before_and_after(cli, rng):
    options = "--gates", "u3,cx", "--coupling", "all", "--seed", 0, "--tries", 2000
    status, report, _ = cli("optimize", "in.qasm", *options, "-o", "out.qasm")
    assert status == 0
    assert "two-qubit gates:  13 -> 7 (-46%)\n" in report and "\nT gates: " in report
    assert "2 CCX, 1 CX, 2 measure -> " in report and "stopped:          budget spent" in report
    assert_same_channel(found := qasm.load("out.qasm"), qiskit_circuit(TEXT), rng)
    assert (list(found.wire_registers), list(found.registers)) == (["in", "out"], ["result"])
    assert [wires for _, wires in found.barriers] == [(2, 3)]


def test_json_report(cli):
    Path("in.qasm").write_text("qreg q[2]; cx q[0],q[1]; h q[0]; h q[0]; cx q[0],q[1]; x q[1];")
    status, out, _ = cli("optimize", "in.qasm", "--json")
    report = json.loads(out)
    assert (status, report["status"], report["gates"], report["depth"]) == (
        0,
        "converged",
        {"X": 1},
        0,
    )
    assert report["before"] == {
        "entanglers": 2,
        "depth": 2,
        "t_gates": 0,
        "other_rotations": 0,
        "gates": {"CX": 2, "H": 2, "X": 1},
    }


def test_an_output_that_cannot_hold_the_result_is_refused_first(cli, monkeypatch):
    circuit = tnvm.Circuit(1)
    circuit.append(gates.RX, 0)
    tnvm.save(circuit, "free.json")
    assert cli("optimize", "free.json", "-o", "out.json")[0] == 0
    assert tnvm.load("out.json") == circuit
    monkeypatch.setattr(tnvm, "optimize", lambda *_, **__: pytest.fail("the search began"))
    status, _, notes = cli("optimize", "free.json", "--qasm-version", 2, "-o", "out.qasm")
    assert (status, "--qasm-version 3 or -o FILE.json" in notes) == (2, True)


def test_openqasm_3_with_inputs(cli):
    Path("in3.qasm").write_text(
        "input float a; qubit[2] q; rz(a) q[0]; cz q[0],q[1]; cz q[1],q[0];"
    )
    assert cli("optimize", "in3.qasm", "-o", "out.qasm")[0] == 0
    assert qasm.load("out.qasm").unitary([0.3]) == pytest.approx(
        qasm.load("in3.qasm").unitary([0.3])
    )
    assert cli("optimize", "in.qasm", "--qasm-version", 3)[1].startswith("OPENQASM 3.0;")


def test_a_circuit_off_the_coupling_is_refused(cli):
    status, _, notes = cli("optimize", "in.qasm", "--coupling", "0-1")
    assert (status, "does not route" in notes) == (2, True)


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_writes_the_best_so_far(cli, monkeypatch, rng):
    def interrupted(circuit, optimize=tnvm.optimize, **options):
        return optimize(circuit, callback=lambda _: signal.default_int_handler(0, None), **options)

    monkeypatch.setattr(tnvm, "optimize", interrupted)
    status, report, _ = cli(
        "optimize", "in.qasm", "--gates", "u3,cx", "--timeout", 600, "-o", "o.qasm"
    )
    assert (status, "interrupted" in report) == (130, True)
    assert_same_channel(found := qasm.load("o.qasm"), qiskit_circuit(TEXT), rng)
    assert found.count_ops()["CX"] < 13


def test_several_files_and_a_folder(cli):
    Path("folder").mkdir()
    Path("folder/pair.qasm").write_text("qreg q[2]; t q[0]; cx q[0],q[1]; cx q[0],q[1]; tdg q[0];")
    Path("folder/notes.txt").write_text("not a circuit")
    status, table, notes = cli("optimize", "h.qasm", "bad.qasm", "folder", "-o", "out")
    assert (status, "bad.qasm: line 2" in notes) == (2, True)
    assert [line.split()[0] for line in table.splitlines()] == ["file", "h.qasm", "pair.qasm"]
    assert table.count("2 -> 0 (-100%)") == 3
    assert sorted(path.name for path in Path("out").iterdir()) == ["h.qasm", "pair.qasm"]
    rows = cli("optimize", "h.qasm", "folder", "--json")[1].splitlines()
    assert [json.loads(row)["before"]["t_gates"] for row in rows] == [0, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["h.qasm", "rz.qasm"], "add -o FOLDER"),
        (["h.qasm", "rz.qasm", "-o", "both.qasm"], "add -o FOLDER"),
        (["h.qasm", "rz.qasm", "-o", "."], "would replace the inputs"),
        (["h.qasm", "empty/h.qasm", "-o", "out"], "2 of the files are named"),
        (["empty", "-o", "out"], "has no .qasm"),
        (["h.qasm", "-", "-o", "out"], "must be the only"),
        (["h.qasm", "rz.qasm", "-o", "no/such"], "cannot make the folder"),
    ],
)
def test_refusals_for_several_files(arguments, message, cli):
    Path("empty").mkdir()
    status, _, notes = cli("optimize", *arguments)
    assert (status, message in notes) == (2, True)
