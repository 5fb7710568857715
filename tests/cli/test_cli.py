import functools
import io
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from qasm_oracle import assert_equal_up_to_phase
from qiskit import qasm2
from qiskit.quantum_info import Operator
from scipy.io import savemat
from scipy.sparse import csc_array

import tnvm
from tnvm import Circuit, gates
from tnvm.cli.files import read_target
from tnvm.expr import disk

ROOT = Path(__file__).parents[2]
TEMPLATE, TOFFOLI = (ROOT / "examples" / name for name in ("toffoli_template.qasm", "toffoli.qasm"))


def npy_bytes(array, **options):
    np.save(file := io.BytesIO(), array, **options)
    return file.getvalue()


def test_the_demo_fits_toffoli(cli):
    status, out, _ = cli("instantiate", TEMPLATE, "--target", TOFFOLI, "-o", "o.qasm", "--seed", 0)
    assert status == 0
    report = dict(line.split(maxsplit=1) for line in out.splitlines())
    assert float(report["cost"]) <= 1e-12
    assert report["time"].endswith(" s")
    fitted = qasm2.load("o.qasm")
    assert fitted.count_ops() == {"u3": 15, "cx": 6}
    assert_equal_up_to_phase(Operator(fitted).reverse_qargs().data, gates.CCX.matrix(), atol=1e-5)


def test_a_miss_exits_with_1_and_reports_its_best(cli):
    status, out, _ = cli("instantiate", "rz.qasm", "-t", "h.qasm", "--starts", 3, "--json")
    report = json.loads(out)
    assert (status, report["success"], report["starts"]) == (1, False, 3)
    assert report["cost"] == pytest.approx(1 - 0.5**0.5)
    assert cli("instantiate", "rz.qasm", "-t", "h.qasm", "--tol", 0.3)[0] == 0


def test_final_measurements_of_a_target_are_dropped_aloud(cli):
    for command in ("instantiate", "h.qasm", "-t", "u3.qasm", "--tol", 1), ("inspect", "u3.qasm"):
        status, _, notes = cli(*command)
        assert (status, notes) == (0, "tnvm: u3.qasm: dropped 1 final measurement\n")


def test_a_warm_start_begins_at_the_files_angles(cli):
    out = cli("instantiate", "rz.qasm", "-t", "rz.qasm", "--warm-start", "--json")[1]
    assert json.loads(out)["params"] == [pytest.approx(0.5, abs=1e-12)]


@pytest.mark.parametrize(
    "target",
    [
        np.array([[0, 1], [1, 0]]),
        np.array([[0, 1j], [-1, 0]], ">c8", order="F"),
        np.array([[False, True], [True, False]]),
        np.array([0.6, 0.8j]),
    ],
)
def test_arrays_are_targets_and_json_keeps_the_phase(target, cli):
    Path("T.NPY").write_bytes(npy_bytes(target))
    assert cli("instantiate", "u3.qasm", "-t", "T.NPY", "-o", "OUT.JSON", "--seed", 1)[0] == 0
    fitted = tnvm.load("OUT.JSON").without_final_measurements()
    value = fitted.unitary() if target.ndim == 2 else fitted.state()
    np.testing.assert_allclose(value, target, atol=1e-5)


def test_a_miss_says_why(cli):
    assert "why         The circuit has too few" in cli("instantiate", "rz.qasm", "-t", "h.qasm")[1]
    report = json.loads(cli("instantiate", "rz.qasm", "-t", "h.qasm", "--json")[1])
    assert "1 of the 3 needed" in report["explanation"]


def test_fixed_angles_stay_as_they_are(cli):
    Path("a.qasm").write_text("qreg q[1]; rz(0.25) q; u3(1.5,0.5,0.75) q; rz(0.125) q;")
    command = "instantiate a.qasm -t h.qasm -o o.qasm --seed 0 --warm-start --fix 0,2".split()
    assert cli(*command)[0] == 0
    angles = [angle for step in qasm2.load("o.qasm") for angle in step.operation.params]
    assert (angles[0], angles[2]) == (0.25, 0.5)
    assert_equal_up_to_phase(Operator(qasm2.load("o.qasm")).data, gates.H.matrix(), atol=1e-5)
    assert cli(*command, "--fix", 1)[0] == 1


def test_the_output_keeps_the_templates_measurements(cli):
    status, _, notes = cli(*"instantiate u3.qasm -t h.qasm -o o.qasm".split())
    fitted = qasm2.load("o.qasm")
    assert (status, notes, fitted.count_ops()) == (0, "", {"u3": 1, "measure": 1})
    unitary = Operator(fitted.remove_final_measurements(inplace=False)).data
    assert_equal_up_to_phase(unitary, gates.H.matrix(), atol=1e-5)


def test_standard_input_and_output(cli, monkeypatch):
    def piped(data, command):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return cli(*command.split())

    status, out, notes = piped(
        Path("u3.qasm").read_bytes(), "instantiate - -t h.qasm -o - --json --no-keep-measurements"
    )
    assert status == 0 and json.loads(notes.splitlines()[-1])["success"]
    assert_equal_up_to_phase(Operator(qasm2.loads(out)).data, gates.H.matrix(), atol=1e-5)
    tnvm.save(tnvm.qasm.load("rz.qasm"), "rz.json")
    circuits = [Path(name).read_bytes() for name in ("rz.qasm", "rz.json")]
    for data in *circuits, b"1 0\n0 -1\n", npy_bytes(np.diag([1, 1j])):
        assert piped(data, "instantiate rz.qasm -t -")[0] == 0
    for data, command in itertools.product(circuits, ("run -", "inspect -")):
        assert piped(data, command)[0] == 0
    assert "standard input: line 1" in piped(b"qreg q[1]; w q;", "run -")[2]
    assert not Path("-").exists()


@pytest.mark.parametrize("target", [np.array([[0.6, 0.8j], [0.8, -0.6j]]), np.array([0.6, -0.8j])])
@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("t.txt", np.savetxt),
        ("t.CSV", functools.partial(np.savetxt, delimiter=",", header="not a qreg")),
        ("t.npz", np.savez),
        ("t.npz", lambda name, array: np.savez_compressed(name, target=array)),
        ("t.mat", lambda name, array: savemat(name, {"U": array})),
        ("t.mat", lambda name, array: savemat(name, {"U": csc_array(np.atleast_2d(array))})),
    ],
)
def test_targets_as_numpy_and_scipy_save_them(name, save, target, cli):
    save(name, target)
    assert cli("instantiate", "u3.qasm", "-t", name, "-o", "o.json")[0] == 0
    fitted = tnvm.load("o.json").without_final_measurements()
    value = fitted.unitary() if target.ndim == 2 else fitted.state()
    np.testing.assert_allclose(value, target, atol=1e-5)


@pytest.mark.parametrize(
    "data",
    [
        b"0+0i,0-1i\r\n0+1i,0+0i\r\n",
        b'\xef\xbb\xbf"0","-1j"\n,\n"1j","0"',
        "0;−1j;\n1j;0;\n".encode(),
        b"  0.0000 + 0.0000i   0.0000 - 1.0000i\n  0.0000 + 1.0000i   0.0000 + 0.0000i\n",
        b"  0\t-1j\n\n  1j\t0  # Y\n",
        b"sep=;\r\n0,0;-1,0j\r\n1,0j;0,0\r\n",
        b"qubit q; y q;",
        "qubit q; y q;".encode("utf-16"),
        b"// as text\nqreg q[1]; y q;",
    ],
)
def test_targets_as_people_type_them(data, cli):
    Path("t.txt").write_bytes(data)
    assert cli("instantiate", "u3.qasm", "-t", "t.txt", "-o", "o.json")[0] == 0
    fitted = tnvm.load("o.json").without_final_measurements()
    np.testing.assert_allclose(fitted.unitary(), gates.Y.matrix(), atol=1e-5)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,6\n0,8\n", [0.6, 0.8]),
        ("-0,6\r\n0,8i\r\n", [-0.6, 0.8j]),
        ("0,6\t0,8\n", [0.6, 0.8]),
        ("0,6\t0,8\n0,8\t-0,6\n", [[0.6, 0.8], [0.8, -0.6]]),
        ("0,6 8,0e-1\n0,8 -0,6\n", [[0.6, 0.8], [0.8, -0.6]]),
        ('"0,6","0,8"\n"0,8","-0,6"\n', [[0.6, 0.8], [0.8, -0.6]]),
        ("0,1\n1,0\n", [[0, 1], [1, 0]]),
        ("0, 1\n1,\t0\n", [[0, 1], [1, 0]]),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_decimal_commas(text, expected, encoding, tmp_path):
    (tmp_path / "t.csv").write_text(text, encoding)
    np.testing.assert_array_equal(read_target(str(tmp_path / "t.csv")).content, expected)


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("t.npz", lambda name: np.savez(name, a=[1, 0], b=[0, 1]), "just one array"),
        ("t.npz", lambda name: np.savez(name, np.array([print])), "allow_pickle"),
        ("t.npz", lambda name: Path(name).write_text("1 0"), "numpy.savez"),
        ("t.mat", lambda name: savemat(name, {"a": [1, 0], "b": [0, 1]}), "just one array"),
        ("t.mat", lambda name: savemat(name, {"a": {"b": 1}}), "must hold numbers"),
        ("t.mat", lambda name: Path(name).write_text("1 0"), "MATLAB"),
        ("t.mat", lambda name: Path(name).write_bytes(b"M" * 124 + b"\0\2IM"), "-v7"),
        ("t.txt", lambda name: savemat(name, {"a": 1}, appendmat=False), "extension"),
        ("t.csv", lambda name: Path(name).write_text("1,0\n0"), "columns changed"),
        ("t.csv", lambda name: Path(name).write_text("a,b\n1,0\n0,1"), "'a'"),
        ("t.csv", lambda name: Path(name).write_text("#REF!,1\n1,0"), "'#REF!'"),
        ("t.csv", lambda name: Path(name).write_text("1,0\n0,(1)"), "negative"),
        ("t.csv", lambda name: Path(name).write_bytes(b"1,0\n0,\x961"), "save it as UTF-8"),
        ("t.txt", lambda name: Path(name).write_text("\n"), "no numbers"),
        ("t.txt", lambda name: Path(name).write_text("1 0\n0 nan"), "NaN"),
    ],
)
def test_bad_target_files_exit_with_2(name, save, message, cli):
    save(name)
    status, _, notes = cli("instantiate", "rz.qasm", "-t", name)
    assert status == 2
    assert message in notes


def test_a_json_template_keeps_its_fixed_angles(cli):
    template, target = Circuit([3]), Circuit([3])
    template.append(gates.givens(3, 0, 2), 0, [None, 0.25])
    target.append(gates.givens(3, 0, 2), 0, [1, 0.25])
    tnvm.save(template, "a.json")
    tnvm.save(target, "b.json")
    assert cli("instantiate", "a.json", "-t", "b.json", "-o", "c.json")[0] == 0
    assert tnvm.load("c.json")[0].params[1] == 0.25
    status, out, notes = cli("instantiate", "a.json", "-t", "b.json", "-o", "c.qasm")
    assert (status, out) == (2, "")
    assert "-o FILE.json" in notes


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required"),
        ("instantiate u3.qasm", "--target"),
        ("instantiate bad.qasm -t h.qasm", "bad.qasm: line 2, column 1: unknown gate"),
        ("instantiate u3.qasm -t absent.npy", "cannot read 'absent.npy'"),
        ("instantiate u3.qasm -t .", "cannot read"),
        ("instantiate t.npy -t h.qasm", "expected a circuit"),
        ("instantiate u3.qasm -t h.qasm -o absent/o.qasm", "cannot write"),
        ("instantiate u3.qasm -t h.qasm -o .", "cannot write"),
        ("instantiate u3.qasm -t h.qasm -o o.npy", "is a circuit"),
        ("instantiate u3.qasm -t h.qasm --starts 0", "starts must"),
        ("instantiate u3.qasm -t h.qasm --tol nan", "tol must"),
        ("instantiate u3.qasm -t wide.qasm", "target"),
        ("instantiate u3.qasm -t h.qasm --fix 3", "there are 3 angles"),
        ("instantiate u3.qasm -t h.qasm --fix a", "invalid integers"),
        ("instantiate - -t -", "only one"),
        ("inspect wide.qasm", "memory"),
        ("run wide.qasm", "memory"),
        ("run h.qasm --shots -1", "shots must"),
        ("run h.qasm --seed -1", "seed must"),
        ("run h.qasm --params 1", "0 free parameters"),
        ("run h.qasm --params=1,x", "invalid numbers"),
        ("cache burn", "invalid choice"),
    ],
)
def test_bad_input_exits_with_2(command, message, cli):
    Path("wide.qasm").write_text("qreg q[60]; rx(1) q;")
    status, out, notes = cli(*command.split())
    assert (status, out) == (2, "")
    assert message in notes


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "numpy.save"),
        (b"0 1\n1 0\n", "numpy.save"),
        (npy_bytes(np.eye(2))[:-1], "numpy.save"),
        (npy_bytes(np.eye(2)).replace(b"(2, 2), }" + b" " * 12, b"(2, 2000000000000), }"), "whole"),
        (npy_bytes(np.array([print]), allow_pickle=True), "objects"),
        (npy_bytes(np.array(["0", "1"])), "must hold numbers"),
        (npy_bytes(np.ones((2, 2))), "unitary"),
        (npy_bytes(np.full((2, 2), np.nan)), "NaN"),
        (npy_bytes(np.eye(4)), "shape"),
        (npy_bytes(np.zeros(0)), "shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arrays_exit_with_2(data, message, cli):
    Path("t.npy").write_bytes(data)
    status, _, notes = cli("instantiate", "rz.qasm", "-t", "t.npy")
    assert status == 2
    assert message in notes


def test_inspect_prints_the_listing(cli):
    fixed = tnvm.qasm.load(TEMPLATE)
    free, _ = fixed.unbind()
    for options, vm in {
        "": tnvm.compile(free, tnvm.FUNCTION),
        "--level GRADIENT --dtype complex64": tnvm.compile(free, tnvm.GRADIENT, np.complex64),
        "--fixed": tnvm.compile(fixed, tnvm.FUNCTION),
    }.items():
        assert cli("inspect", TEMPLATE, *options.split()) == (0, f"{vm.program}\n", "")


def test_run_counts_by_register_with_bit_zero_on_the_right(cli):
    Path("a.qasm").write_text(
        "qreg q[2]; qreg r[1]; creg c[2]; creg d[1];"
        "x q[1]; measure q -> c; if (c == 2) h r; measure r -> d;"
    )
    status, out, _ = cli("run", "a.qasm", "--shots", 4000, "--seed", 1, "--json")
    report = json.loads(out)
    assert (status, report["shots"], report["registers"]) == (0, 4000, ["c", "d"])
    assert report["counts"] == pytest.approx({"10 0": 2000, "10 1": 2000}, abs=150)
    table = cli("run", "a.qasm", "--shots", 4000, "--seed", 1)[1]
    assert [line.split() for line in table.splitlines()] == [
        ["c[1..0]", "d[0]", "count"],
        *([*values.split(), str(count)] for values, count in report["counts"].items()),
    ]


def test_run_measures_every_wire_if_the_file_measures_none(cli):
    circuit = Circuit([2, 12, 2], 1)
    circuit.append(gates.RX, 0)
    circuit.append(gates.shift(12).dagger(), 1)
    circuit.discard(2)
    tnvm.save(circuit, "a.json")
    status, out, notes = cli("run", "a.json", "--params=-31.415926535e-1", "--shots", 5)
    assert (status, out.split()) == (0, ["wires[1..0]", "count", "11,1", "5"])
    assert "every wire" in notes


def test_run_shows_dits_outside_registers_and_keeps_names_on_one_line(cli):
    circuit = Circuit(1, 3, {"a\nb": [1]})
    circuit.append(gates.X, 0)
    circuit.measure(0, 2)
    tnvm.save(circuit, "a.json")
    assert cli("run", "a.json")[1].split() == [
        r"'a\nb'[0]",
        "dits[1..0]",
        "count",
        "0",
        "10",
        "1024",
    ]


def test_the_cache_is_shown_and_only_its_own_files_are_cleared(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TNVM_CACHE_DIR", str(tmp_path))
    disk.write("key", bytes(992))
    assert cli("cache")[1].split() == ["folder", str(tmp_path), "entries", "1", "size", "1", "KiB"]
    assert "entries  0" in cli("cache", "clear")[1]
    assert disk.read("key") is None
    assert Path("h.qasm").exists()


def test_warming_says_when_nothing_could_be_stored(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("tnvm.warmup.warm", lambda: disk.write("key", b"code"))
    monkeypatch.setenv("TNVM_CACHE_DIR", str(tmp_path / "h.qasm" / "cache"))
    assert cli("cache", "warm")[0] == 2
    monkeypatch.setenv("TNVM_CACHE_DIR", str(tmp_path / "cache"))
    assert cli("cache", "warm")[0] == 0
    assert disk.read("key") == b"code"


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [(KeyboardInterrupt, 130, "tnvm: interrupted\n"), (ZeroDivisionError, 70, "Traceback")],
)
def test_only_a_miss_exits_with_1(error, status, message, cli, monkeypatch):
    def fail(*arguments, **options):
        raise error

    monkeypatch.setattr(tnvm, "instantiate", fail)
    outcome = cli("instantiate", "rz.qasm", "-t", "h.qasm", "-o", "h.qasm")
    assert outcome[0] == status
    assert outcome[2].startswith(message)
    assert Path("h.qasm").read_text() == "qreg q[1]; h q;"


def test_version(cli):
    assert cli("--version") == (0, f"tnvm {tnvm.__version__}\n", "")


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        command = [sys.executable, "-m", "tnvm", "inspect", TEMPLATE]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, cwd=ROOT)
    assert (done.returncode, done.stderr) == (141, b"")
