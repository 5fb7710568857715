import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sympy
from scipy.stats import unitary_group

import tnvm
from tnvm import Channel, Circuit, Gate, ParseError, TnvmError, gates

VERSION_1 = Path(__file__).parents[1] / "samples" / "version1.json"
A, B = sympy.symbols("a θ0")


def sample():
    """The circuit in VERSION_1. That file never changes, so neither may this."""
    circuit = Circuit([2, 3, 2], dits=[3, 2], registers={"trit": [0], "both": [1, 0]})
    circuit.global_phase = 0.25
    circuit.initialize(2)
    circuit.append(gates.U3, 0, [0.3, None, "θ0"])
    circuit.append(Gate.from_matrix([[0, 1j], [1, 0]], name="Turn"), 2)
    circuit.append(gates.givens(3, 2, 0).controlled(levels=[0]), (2, 1), [2 * A + 1, None])
    circuit.append(gates.RZ, 0, [sympy.sin(A) * B + 0.1])
    circuit.measure(1, dit=0)
    circuit.append(gates.CX, (0, 2), when={0: 2})
    damp = Channel.from_qgl("Damp(t) { [[[1, 0], [0, cos(t)]], [[0, sin(t)], [0, 0]]] }")
    circuit.append(damp, 0, ["a"], dit=1)
    circuit.reset(1, when={1: 1, 0: 0})
    circuit.discard(2)
    circuit.insert(1, gates.RY, 2, ["last"])
    return circuit


def assert_survives(circuit, tmp_path):
    tnvm.save(circuit, tmp_path / "c.json")
    loaded = tnvm.load(tmp_path / "c.json")
    assert loaded == circuit
    assert [op.gate.name for op in loaded] == [op.gate.name for op in circuit]
    return loaded


def load_edited(tmp_path, edit):
    document = json.loads(VERSION_1.read_text())
    for path, value in edit.items():
        *parents, last = (int(key) if key.isdigit() else key for key in path.split("/"))
        place = document
        for key in parents:
            place = place[key]
        place[last] = value
    (tmp_path / "c.json").write_text(json.dumps(document))
    return tnvm.load(tmp_path / "c.json")


def test_version_1_still_opens():
    loaded, expected = tnvm.load(VERSION_1), sample()
    assert [p.name for p in loaded.parameters] == [None, "θ0", "a", None, "last"]
    assert (loaded.dits, loaded.registers) == (expected.dits, expected.registers)
    x = [0.1, 0.2, 0.3, 0.4, 0.5]
    np.testing.assert_allclose(loaded.kraus(x), expected.kraus(x), atol=1e-14)


def test_everything_survives(tmp_path):
    assert_survives(sample(), tmp_path)
    assert_survives(sample().bind({"a": 0.5}), tmp_path)
    assert_survives(Circuit(1), tmp_path)


def test_every_kind_of_gate_survives(tmp_path, rng):
    library = [getattr(gates, name) for name in gates.__all__ if name.isupper()]
    rounded = unitary_group.rvs(6, 1, rng).round(6)
    phase = sympy.exp(sympy.I * sympy.atan2(A, sympy.Abs(B) + sympy.pi) * 0.1)
    others = [
        *(family(3) for family in (gates.shift, gates.fourier, gates.csum, gates.phase)),
        gates.unitary([2, 2]),
        gates.RX.kron(gates.clock(3)) @ Gate.from_matrix(rounded, [2, 3]),
        gates.U3.controlled([3, 2], [[0, 2], 1]),
        gates.X.controlled([2] * 70),
        Gate.from_sympy([[phase, 0], [0, 1]], [B, A], name='"\n\ud800'),
        Gate.from_matrix(gates.X.matrix(), name="H"),
        Gate.from_matrix(np.eye(2), name="measure"),
    ]
    for gate in library + others:
        circuit = Circuit(gate.radices)
        for each in gate, gate.dagger():
            circuit.append(each, range(len(gate.radices)))
        assert_survives(circuit, tmp_path)


def test_nested_expressions_and_shared_unnamed_parameters_survive(tmp_path):
    inner = Circuit(1)
    inner.append(gates.RX, 0, [A * B])
    circuit = Circuit(1)
    circuit.append(inner, 0, [sympy.cos(A), None])
    circuit.append(gates.RZ, 0, [circuit.parameters[1]])
    circuit.append(Channel.from_matrix(np.eye(2)[:, None, :], name="measure"), 0)
    loaded = assert_survives(circuit, tmp_path)
    assert np.array_equal(loaded.kraus([0.3, 0.4]), circuit.kraus([0.3, 0.4]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_files_as_people_save_them(encoding, tmp_path):
    text = json.dumps(
        json.loads(VERSION_1.read_text()), indent="\t", sort_keys=True, ensure_ascii=False
    )
    (tmp_path / "C.JSON").write_text(text, encoding, newline="\r\n")
    assert tnvm.load(tmp_path / "C.JSON") == tnvm.load(VERSION_1)


def test_a_rounded_matrix_is_mended(tmp_path):
    hadamard = {"shape": [2, 2], "real": [0.70711, 0.70711, 0.70711, -0.70711]}
    loaded = load_edited(tmp_path, {"tensors/2": hadamard})
    np.testing.assert_allclose(loaded[3].gate.matrix(), gates.H.matrix(), atol=1e-15)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("format", "other", "not a circuit from tnvm.save"),
        ("version", 4, "upgrade tnvm"),
        ("version", True, "version must be an integer"),
        ("operation", [], "unknown key 'operation'"),
        ("radices", 3, "radices must be a list"),
        ("radices/0", 1, "at least 2"),
        ("global_phase", float("nan"), "finite"),
        ("registers/trit", [2], "dit 2 is out of range"),
        ("parameters/0", "a", "repeats a name"),
        ("parameters/0", 1.5, r"parameters\[0\]: a parameter is a name or null"),
        ("operations/1/params", [0.5], r"parameters\[4\]: no operation uses it"),
        ("operations/1/params", ["a"], "must be a real number"),
        ("operations/1/params", [True], "must be a number"),
        ("operations/1/params", [], "takes 1 parameters, not 0"),
        ("operations/1/params/0/free", -1, "out of range"),
        ("operations/1/gate", "os.system", r"operations\[1\]: tnvm.gates has no gate"),
        ("operations/1/gate", 9, "definition 9 is out of range"),
        ("operations/1/wires", [1], "radices"),
        ("operations/1/dit", 0, "is a gate"),
        ("operations/0/wires", [], "acts on one wire"),
        ("operations/4/params/0/formula", 2, "shape"),
        ("operations/4/params/0/params", [0.5], "needs a free parameter"),
        ("operations/7/wires", [0, 0], "repeat a wire"),
        ("operations/7/when", [[0, 3]], "at most 2"),
        ("operations/7/when", [[0, 1], [0, 2]], "each dit once"),
        ("operations/6", {"gate": "discard", "wires": [0]}, "was discarded"),
        ("tensors/2/real", [0, 0, 2, 0], "not unitary"),
        ("tensors/2/real", [0, 0, "1", 0], "list of numbers"),
        ("tensors/2/real", [0, 0, 10**400, 0], "numbers"),
        ("tensors/2/real", [0, 0, 1], "must have 4 items"),
        ("tensors/2/shape", [4], "square"),
        ("tensors/2/shape", [10**6, 10**6], "limit"),
        ("tensors/3/entries", [0, 0, 0, 0], "not unitary"),
        ("tensors/3/entries/0", -1, "out of range"),
        ("tensors/4/shape", [2, 4, 1], "stack of shape"),
        ("tensors/4/entries", [0] * 8, "not trace-preserving"),
        ("tensors/0/nodes/0", ["eval", 0], r"tensors\[0\]: nodes\[0\].*known kind"),
        ("tensors/0/nodes/0", ["sin", 0], "preceding node 0 is out of range"),
        ("tensors/0/nodes/1", ["pow", 0], "number of fields"),
        ("tensors/0/nodes/1", ["add"], "number of fields"),
        ("tensors/0/nodes/0", ["param", 1], "out of range"),
        ("tensors/0/nodes/0", ["ratio", 1, 0], "denominator"),
        ("tensors/0/nodes/0", ["ratio", 10**400, 1], "limit"),
        ("definitions/1/factors/0/levels", [0, 0], "distinct"),
        ("definitions/1/factors/0/levels", [0, 6], "below 6"),
        ("definitions/1/factors/0/levels", [0, 1, 2], "side 3"),
        ("definitions/1/factors/0/wires", [0, 2], "wire 2 is out of range"),
        ("definitions/1/factors/0/params", [0, 2], "parameter 2 is out of range"),
        ("definitions/2/radices", [3], "dimension"),
    ],
)
def test_everything_is_checked(path, value, message, tmp_path):
    with pytest.raises(ParseError, match=message):
        load_edited(tmp_path, {path: value})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{\n  "format": "tnvm-circuit",\n  "vers', "line 3, column 3"),
        (b"", "not JSON"),
        (b"OPENQASM 2.0; qreg q[1];", "tnvm.qasm.load"),
        (b'{"a": 1, "a": 2}', "repeats a key"),
        ('{"é": 1}'.encode("cp1252"), "UTF-8"),
        (b"[]", "not a circuit"),
    ],
)
def test_other_files_are_refused(data, message, tmp_path):
    (tmp_path / "c.json").write_bytes(data)
    with pytest.raises(ParseError, match=message):
        tnvm.load(tmp_path / "c.json")


def test_save_refuses_what_load_would(tmp_path):
    circuit = Circuit(600)
    circuit.append(gates.X.controlled([2] * 599), range(600))
    with pytest.raises(TnvmError, match="limit of 512 wires"):
        tnvm.save(circuit, tmp_path / "c.json")
    assert not list(tmp_path.iterdir())


def test_importing_tnvm_leaves_the_parsers_unloaded():
    script = (
        "import sys, tnvm; tnvm.qasm.load, tnvm.save; assert not {'lark', 'sympy'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
