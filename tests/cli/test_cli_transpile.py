import json
from pathlib import Path

import pytest

import tnvm

MACHINE = {
    "gateset": ["rz", "sx", "cz"],
    "coupling": [[0, 1], [1, 2], [2, 3]],
    "errors": [
        {"gate": "cz", "wires": wires, "error": error}
        for wires, error in [([0, 1], 0.5), ([1, 2], 0.01), ([2, 3], 0.01)]
    ],
}


@pytest.fixture(autouse=True)
def given(cli):
    Path("in.qasm").write_text("qreg q[3]; creg c[3]; ccx q[0],q[1],q[2]; measure q -> c;")
    Path("machine.json").write_text(json.dumps(MACHINE))


def test_the_summary_the_file_and_the_picture(cli):
    options = "--seed", 0, "--tries", 2000, "-o", "out.qasm", "--picture", "layout.png"
    status, report, _ = cli("transpile", "in.qasm", "--hardware", "machine.json", *options)
    lines = dict(map(str.strip, line.split(":", 1)) for line in report.splitlines())
    assert (status, lines["two-qubit gates"], lines["estimated error"][:6]) == (0, "7", "0.0704")
    found = tnvm.qasm.load("out.qasm")
    assert ",".join(str(o.wires[0]) for o in found if o.dit is not None) == lines["final layout"]
    assert Path("layout.png").read_bytes().startswith(b"\x89PNG")


def test_json_for_a_fake_machine_and_for_a_graph(cli):
    found = json.loads(
        cli("transpile", "in.qasm", "--hardware", "FakeManilaV2", "--json", "--tries", 500)[1]
    )
    assert 0 < found["estimated_error"] < 1 and found["broken"] == []
    options = "--coupling", "line", "--initial-layout", "2,0,1", "--json", "--tries", 500
    found = json.loads(cli("transpile", "in.qasm", *options)[1])
    assert (found["initial_layout"], found["estimated_error"]) == ([2, 0, 1], None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name the machine"),
        (["--hardware", "machine.json", "--gates", "u3,cx"], "give it or them"),
        (["--hardware", "FakeNothing"], "no machine 'FakeNothing'"),
        (["--hardware", "absent.json"], "absent.json"),
        (["--hardware", "in.qasm"], "in.qasm: line 1"),
        (["--coupling", "0-1"], "the machine only 2"),
        (["--coupling", "line", "--initial-layout", "0,0,1"], "different wires"),
        (["--coupling", "line", "--picture", "in.qasm"], "--picture must end in"),
    ],
)
def test_refusals(arguments, message, cli):
    status, _, notes = cli("transpile", "in.qasm", *arguments)
    assert (status, message in notes) == (2, True)
