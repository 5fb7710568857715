import math
import os

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm2
from qiskit.circuit import library
from qiskit.quantum_info import Operator

import tnvm
from tnvm import Circuit, ParseError, gates, qasm

HEADER = 'OPENQASM 2.0;\ninclude "qelib1.inc";\n'
PROGRAM = HEADER + (
    "// a comment; with { signs }\n"
    "gate turn(t) a, b {\n  rx(t / 2) a;\n  cx a, b;\n}\n"
    "qreg q[2];\ncreg c[2];\nturn(0.5) q[1], q[0];\nmeasure q -> c;\n"
)


def qiskit_matrix(circuit):
    return Operator(circuit).reverse_qargs().data


def steps(circuit):
    return [(op.gate.name, *op.wires) for op in circuit]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2*(1+2)", 6),
        ("-2^2", -4),
        ("2^3", 8),
        ("1e-5", 0.00001),
        ("2^3^2", 512),
        ("2^-1", 0.5),
        ("1-2-3", -4),
        ("8/4/2", 1),
        ("--1+-.5", 0.5),
        ("3*pi/4", 3 * math.pi / 4),
        ("ln(exp(2))*sqrt(4)+sin(0)+cos(0)+tan(0)", 5),
        ("asin(1)+acos(1)+atan(0)", math.pi / 2),
    ],
)
def test_angles(text, value):
    assert qasm.loads(f"qreg q[1]; rz({text}) q[0];")[0].params == (value,)
    inside = f"gate g(one) a {{ rz(one * ({text})) a; }} qreg q[1]; g(1) q;"
    assert qasm.loads(inside)[0].params == (value,)


@pytest.mark.parametrize("known", qasm2.LEGACY_CUSTOM_INSTRUCTIONS[:-1], ids=lambda k: k.name)
def test_the_extended_qelib1_has_the_matrices_of_qiskit(known):
    angles = ",".join(map(str, range(1, known.num_params + 1)))
    qubits = ",".join(f"q[{k}]" for k in np.roll(range(known.num_qubits), 1))
    text = f"{HEADER} qreg q[{known.num_qubits}]; {known.name}({angles}) {qubits};"
    theirs = qasm2.loads(text, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS)
    np.testing.assert_allclose(qasm.loads(text).unitary(), qiskit_matrix(theirs), atol=1e-14)


@pytest.mark.parametrize(
    ("gate", "name"),
    [
        (library.ECRGate(), "ECR"),
        (library.iSwapGate(), "ISWAP"),
        (library.DCXGate(), "DCX"),
        (library.RYYGate(0.3), "RYY"),
        (library.RZXGate(0.3), "RZX"),
        (library.RGate(0.3, 0.4), "R"),
        (library.XXPlusYYGate(0.3, 0.4), "XX_PLUS_YY"),
        (library.CCZGate(), "CCZ"),
        (library.CSGate(), "CS"),
        (library.RC3XGate(), "RC3X"),
    ],
)
def test_gates_that_qiskit_exports_with_a_definition_stay_whole(gate, name):
    exported = QuantumCircuit(gate.num_qubits)
    exported.append(gate, range(gate.num_qubits))
    text = qasm2.dumps(exported)
    circuit = qasm.loads(text)
    assert circuit.count_ops() == {name: 1}
    alone = "\n".join(line for line in text.splitlines() if not line.startswith("gate"))
    np.testing.assert_allclose(qasm.loads(alone).unitary(), qiskit_matrix(exported), atol=1e-14)
    # With the definition, the phase is the one that its body has under any other name.
    renamed = text.replace(f"gate {gate.name}", "gate other").replace(f"\n{gate.name}", "\nother")
    np.testing.assert_allclose(circuit.unitary(), qasm.loads(renamed).unitary(), atol=1e-14)


@pytest.mark.parametrize(
    "program",
    [
        "gate cu a,b { cx b,a; } qreg q[2]; cu q[0],q[1];",
        "gate rzz(t) a,b { rx(t) a; } qreg q[2]; rzz(1) q[0],q[1];",
        "gate rzz(t) a,b { cx a,b; u1(t) b; cx a,b; } qreg q[2]; rzz(1) q[0],q[1];",
        "gate p(t) a { u1(50 - sqrt((50 - t)^2)) a; } qreg q[1]; p(51) q;",
        "gate sx a { sdg a; h a; sdg a; } gate g a { sx a; } qreg q[2]; g q; sx q[0];",
        "gate none a { } gate g() a,b { barrier a,b; none b; CX b,a; } qreg q[2]; g() q[0],q[1];",
        "qreg a[1]; qreg b[2]; U(1,2,3) b[1]; cx b, a[0]; barrier a, b; id a[0];",
    ],
)
def test_the_files_own_definitions_win(program):
    theirs = qiskit_matrix(qasm2.loads(HEADER + program))
    np.testing.assert_allclose(qasm.loads(HEADER + program).unitary(), theirs, atol=1e-13)


def test_registers_broadcast():
    circuit = qasm.loads(
        "qreg a[2]; creg d[1]; qreg b[2]; creg c[2];"
        "h a; cx a, b; cx a[1], b; reset a; measure b -> c;"
    )
    assert steps(circuit) == [
        *[("H", 0), ("H", 1), ("CX", 0, 2), ("CX", 1, 3), ("CX", 1, 2), ("CX", 1, 3)],
        *[("reset", 0), ("reset", 1), ("measure", 2), ("measure", 3)],
    ]
    assert [op.dit for op in circuit[-2:]] == [1, 2]
    assert circuit.registers == {"d": (0,), "c": (1, 2)}


def test_id_is_the_identity():
    assert np.array_equal(qasm.loads("qreg q[1]; id q[0];").unitary(), np.eye(2))


def test_if_tests_the_whole_register_with_bit_zero_least_significant():
    circuit = qasm.loads(
        "qreg q[1]; creg other[1]; creg c[2]; gate g a { h a; z a; }"
        "if (c == 2) x q[0]; if (c == 4) y q[0]; if (c == 1) g q; if (other == 1) reset q;"
    )
    assert [(op.gate.name, op.when) for op in circuit] == [
        ("X", {1: 0, 2: 1}),
        ("H", {1: 1, 2: 0}),
        ("Z", {1: 1, 2: 0}),
        ("reset", {0: 1}),
    ]


def test_a_definition_under_if_keeps_its_phase_on_that_branch():
    program = (
        "gate {0} a {{ sdg a; h a; sdg a; }} qreg q[1]; creg c[1]; measure q -> c; if (c==1) {0} q;"
    )
    as_library, as_other = (qasm.loads(program.format(name)).kraus() for name in ("sx", "g"))
    np.testing.assert_allclose(as_library, as_other, atol=1e-14)


def test_opaque_is_an_error_only_when_applied():
    text = "opaque magic(t) a;\ngate g a { magic(1) a; }\nqreg q[1];\nx q;\n"
    assert steps(qasm.loads(text)) == [("X", 0)]
    for use in "magic(1) q;", "g q;":
        with pytest.raises(ParseError, match=r"line 5.*'magic' is opaque"):
            qasm.loads(text + use)


@pytest.mark.parametrize(
    "data",
    [
        PROGRAM.encode("utf-8-sig"),
        PROGRAM.replace("\n", "\r\n").encode(),
        PROGRAM.replace("\n", "\r").encode(),
        PROGRAM.replace(" ", "\t").encode(),
        PROGRAM.replace(" ", "\u00a0").encode(),
        PROGRAM.replace("a comment", "l'été").encode(),
        PROGRAM.replace("a comment", "l'été").encode("cp1252"),
        PROGRAM.replace("[1]", " [ // which\n 1 ]").encode(),
        PROGRAM.rstrip().encode(),
        PROGRAM.removeprefix(HEADER).encode(),
    ],
)
def test_files_as_people_save_them(data, tmp_path):
    expected = Circuit(2, 2, {"c": [0, 1]})
    expected.append(gates.RX, 1, [0.25])
    expected.append(gates.CX, (1, 0))
    expected.measure(0, 0)
    expected.measure(1, 1)
    (tmp_path / "A.QASM").write_bytes(data)
    assert qasm.load(tmp_path / "A.QASM") == expected


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("start", ["", "// first\n"])
def test_utf16_is_read(encoding, start, tmp_path):
    (tmp_path / "a.qasm").write_text(start + PROGRAM, encoding)
    assert qasm.load(tmp_path / "a.qasm") == qasm.loads(PROGRAM)


@pytest.mark.parametrize(
    ("statement", "column", "message"),
    [
        ("w q;", 1, "unknown gate 'w'"),
        ("H q;", 1, "did you mean 'h'"),
        ("h r;", 3, "'r' is not a register of qubits"),
        ("h c;", 3, "'c' is not a register of qubits"),
        ("h q[2];", 3, "index 2 is out of range"),
        ("h q[1.5];", 5, "must be an integer"),
        ("h q[;", 5, "unexpected ';'; expected a number"),
        ("h q[0]\nh q[1];", 7, "expected ';'"),
        ("h q[0]", 7, "end of file"),
        ("cx q[0];", 1, "acts on 2 qubits, not 1"),
        ("cx q[0], q[0];", 1, "same qubit twice"),
        ("cx q[0], q;", 1, "same qubit twice"),
        ("qreg r[1]; cx q, r;", 12, "different sizes"),
        ("rz q;", 1, "takes 1 parameters, not 0"),
        ("rz(theta) q;", 4, "unknown name 'theta'"),
        ("rz(1/0) q;", 5, "division by zero"),
        ("rz(sqrt(-1)) q;", 4, "not a real number"),
        ("rz((-8)^0.5) q;", 8, "not a real number"),
        ("rz(eval(1)) q;", 4, "unknown function 'eval'"),
        ("rz(2*1e999) q;", 6, "limit"),
        ("measure q -> c[0];", 1, "as many bits as qubits"),
        ("measure q[0] -> q[1];", 17, "not a register of bits"),
        ("if (d == 1) x q;", 5, "not a register of bits"),
        ("if (c == 9) w q;", 13, "unknown gate"),
        ("if (c == 1) measure q -> c;", 1, "ambiguous"),
        ("creg q[1];", 6, "declared twice"),
        ("barrier r;", 9, "not a register"),
        ("gate g a { g a; }", 12, "unknown gate 'g'"),
        ("gate g a { x q; }", 14, "not one of the qubits of 'g'"),
        ("gate g a { x a[0]; }", 14, "no index"),
        ("gate g a { rz(t) a; }", 15, "unknown name 't'"),
        ("gate g a, a { }", 11, "already in use"),
        ("gate g(pi) a { }", 8, "already in use"),
        ("gate g a { } gate g a { }", 19, "already defined"),
        ("gate g a { reset a; }", 12, "only gates"),
        ("gate g a { x a;", 12, "no closing"),
        ("gate g(t) a { rz(1/t) a; } g(0) q;", 28, "division by zero"),
        ("}", 1, "closes no definition"),
        ("OPENQASM 4.0;", 10, "reads 2.0, 3.0 and 3.1"),
        ('include "absent.inc";', 9, "'absent.inc' is not in the working folder"),
    ],
)
def test_mistakes_have_a_place_and_a_cause(statement, column, message):
    with pytest.raises(ParseError, match=message) as caught:
        qasm.loads(f"qreg q[2]; // two\r\ncreg c[2];\n{statement}")
    assert (caught.value.line, caught.value.column) == (3, column)


def test_includes_lie_beside_the_file_that_names_them(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "a;b.inc").write_text('include "base.inc"; gate two a { one a; one a; }')
    (tmp_path / "lib" / "base.inc").write_text("gate one a { s a; }")
    text = 'include "lib//a;b.inc";\nqreg q[1]; two q;'
    (tmp_path / "main.qasm").write_text(text)
    assert steps(qasm.load(tmp_path / "main.qasm")) == [("S", 0), ("S", 0)]
    monkeypatch.chdir(tmp_path)
    assert qasm.loads(text) == qasm.load("main.qasm")

    (tmp_path / "lib" / "base.inc").write_text("\n\n  oops q;")
    with pytest.raises(ParseError, match=r"^line 1.*'base.inc': line 3, column 3: unknown gate"):
        qasm.loads(text)
    (tmp_path / "lib" / "base.inc").write_text('include "../main.qasm";')
    with pytest.raises(ParseError, match="includes itself"):
        qasm.load("main.qasm")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_an_include_does_not_wait_on_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ParseError, match="included file"):
        qasm.loads(f'include "{tmp_path / "pipe"}";')


def test_includes_that_multiply_are_refused(tmp_path):
    for k in range(30):
        (tmp_path / f"{k}.inc").write_text(f'include "{k + 1}.inc";' * 2)
    (tmp_path / "30.inc").write_text("")
    with pytest.raises(ParseError, match="limit of 100 files"):
        qasm.load(tmp_path / "0.inc")


def test_definitions_nest_deeper_than_python_recurses():
    chain = "".join(f"gate g{k + 1} a {{ g{k} a; }}" for k in range(2000))
    assert steps(qasm.loads(f"gate g0 a {{ x a; }} {chain} qreg q[1]; g2000 q;")) == [("X", 0)]


def test_a_short_text_may_expand_a_lot():
    circuit = qasm.loads("qreg q[30000]; creg c[30000]; h q; x q; measure q -> c; z q[0];")
    assert circuit.count_ops() == {"H": 30000, "X": 30000, "measure": 30000, "Z": 1}


def test_wrong_arguments(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.qasm") as caught:
        qasm.load(tmp_path / "absent.qasm")
    assert isinstance(caught.value, tnvm.TnvmError)
    for call, argument, message in [
        (qasm.load, tmp_path, "cannot read"),
        (qasm.load, 0, "a path must be"),
        (qasm.load, PROGRAM, "not the name of a file"),
        (qasm.loads, tmp_path, "use qasm.load"),
        (qasm.loads, 'include "\ud800";', "cannot spell"),
        (qasm.loads, "", "no qubits"),
        (qasm.loads, '{"format": "tnvm-circuit"}', "tnvm.load"),
    ]:
        with pytest.raises(tnvm.TnvmError, match=message):
            call(argument)
