"""What OpenQASM 3 adds, read and written."""

import math

import numpy as np
import pytest
import sympy
from qasm_oracle import assert_same_states, final_states, own_final_states, random_density_matrix
from qiskit import qasm3
from qiskit.quantum_info import Operator
from scipy.linalg import block_diag, fractional_matrix_power
from scipy.stats import unitary_group

from tnvm import Circuit, Gate, ParseError, Simulator, TnvmError, gates, qasm

HEAD = 'OPENQASM 3.0;\ninclude "stdgates.inc";\nqubit[4] q; bit[3] c;\n'
LIBRARY = [name for name in gates.__all__ if name.isupper()]


def read(text):
    return qasm.loads(HEAD + text)


def steps(text):
    return [(op.gate.name, *op.wires) for op in read(text)]


def qiskit_matrix(text, x=()):
    return Operator(qasm3.loads(text).assign_parameters(x)).reverse_qargs().data


def holding(gate, params=None):
    circuit = Circuit(gate.radices)
    circuit.append(gate, np.roll(range(len(gate.radices)), 1), params)
    return circuit


# Reading


def test_which_version_a_text_is():
    assert qasm.loads('include "stdgates.inc"; qubit[2] q; h q[0];').count_ops() == {"H": 1}
    for head, angle in [
        ("qreg q[1];", 8),
        ("qubit q;", 1),
        ("OPENQASM 3; qreg q[1];", 1),
        ("/* 2? */ OPENQASM 3.1; qubit q;", 1),
        ("OPENQASM 2.0; qreg q[1];", 8),
    ]:
        assert qasm.loads(f"{head} rz(2^3) q;")[0].params == (angle,)
    words = qasm.loads(
        "qreg input[1]; creg bit[1]; gate ctrl(tau) box { rz(tau) box; } ctrl(1) input;"
    )
    assert words[0].params == (1,)
    for text, message in [
        ("OPENQASM 2.0;\nqubit[2] q;", "line 2.*unexpected"),
        ("qubit q;\nh r;", "line 2.*'r' is not a register"),
        ("qreg q[1];\nrz(9^9^9^9) q;", "line 2.*limit"),
        ("qreg q[1]; creg c[1];\nwhile (c == 1) { }", "line 2.*'while'"),
    ]:
        with pytest.raises(ParseError, match=message):
            qasm.loads(text)


@pytest.mark.parametrize(
    "text",
    [
        "U(0.3, 0.4, 0.5) q[0]; u2(1, 2) q[1]; u3(1, 2, 3) q[2]; phase(1) q[3];"
        "cphase(2) q[1], q[0];",
        "h q; cu(1, 2, 3, 4) q[0], q[1]; CX q[2], q[1]; gphase(0.7); id q[0]; u1(τ / 3) q;",
        "inv @ U(0.3, 0.4, 0.5) q[1]; negctrl(2) @ ctrl @ ry(0.3) q[3], q[0], q[2], q[1];",
        "ctrl @ gphase(0.4) q[1]; ctrl @ negctrl @ gphase(1.1) q[2], q[0]; inv @ gphase(0.2);",
        "inv @ sx q[0]; pow(0.5) @ x q[1]; pow(-3) @ rx(0.4) q[2];"
        "ctrl @ pow(0.25) @ swap q[3], q[0], q[1];",
        "gate g(k) a, b { gphase(k); h a; crz(k / 2) a, b; inv @ t b; }"
        "inv @ ctrl @ g(0.3) q[2], q[0], q[1];"
        "pow(2) @ g(1.0) q[1], q[3]; pow(-0.3) @ g(0.5) q[0], q[1]; pow(0) @ g(1.0) q[1], q[2];",
        "h q[0:2]; cx q[0:1], q[2:3]; x q[{3, 0}]; t q[-1]; s q[0:2:3];"
        "let r = q[3:3] ++ q[0:0]; cy r[0], r[1];",
    ],
)
def test_gates_and_modifiers_have_qiskits_matrices_and_phases(text):
    assert np.abs(read(text).unitary() - qiskit_matrix(HEAD + text)).max() < 1e-12


def test_a_library_gate_defined_with_another_phase_keeps_it():
    text = "gate sxdg a { s a; h a; s a; } ctrl @ sxdg q[0], q[1]; inv @ sxdg q[2];"
    expected = qiskit_matrix(HEAD + text.replace("sxdg", "own"))
    assert steps(text)[-1] == ("SX", 2) and np.abs(read(text).unitary() - expected).max() < 1e-13


def test_modifiers_that_make_a_library_gate_give_it():
    text = "ctrl(2) @ x q[0], q[1], q[2]; inv @ s q[0]; pow(2) @ s q[1]; ctrl @ gphase(1) q[3];"
    assert steps(text) == [("CCX", 0, 1, 2), ("SDG", 0), ("Z", 1), ("P", 3)]


def test_powers_are_taken_in_order_on_the_principal_branch():
    text = "OPENQASM 3; qubit q; gate g(k) a { pow(k) @ z a; }"
    for statement, matrix in [
        ("inv @ pow(0.5) @ z q;", np.diag([1, -1j])),
        ("pow(0.5) @ inv @ z q;", np.diag([1, 1j])),
        ("inv @ g(0.5) q;", np.diag([1, -1j])),
        ("pow(0.5) @ gphase(3 * pi);", 1j * np.eye(2)),
        ("pow(0.5) @ pow(3) @ inv @ gphase(11 * pi);", 1j * np.eye(2)),
        ("pow(0.3) @ rx(7) q;", fractional_matrix_power(gates.RX.matrix(7), 0.3)),
    ]:
        assert np.abs(qasm.loads(text + statement).unitary() - matrix).max() < 1e-12


def test_inputs_are_free_parameters_in_the_order_declared():
    circuit = qasm.loads("""
        input float b; input angle[32] θ; input float[64] unused; qubit[2] q;
        gate g(t) a { rx(t * t - 1) a; gphase(t / 2); }
        float both = sin(θ) + b ** 2 / sqrt(θ);
        ctrl @ g(both) q[0], q[1]; gphase(-b); pow(2) @ rz(b) q[0];
    """)
    assert [p.name for p in circuit.parameters] == ["b", "θ", "unused"]
    b, theta = 0.3, 1.7
    t = math.sin(theta) + b**2 / math.sqrt(theta)
    expected = block_diag(np.eye(2), np.exp(0.5j * t) * gates.RX.matrix(t * t - 1))
    expected = np.kron(gates.RZ.matrix(2 * b), np.eye(2)) @ expected * np.exp(-1j * b)
    assert np.abs(circuit.unitary([b, theta, 5]) - expected).max() < 1e-13


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-2 ** 2 + 2 ** -1", -3.5),
        ("7 % 4 + (1 << 3) + (6 & 3 | 8) + mod(-7, 4)", 18),
        ("0x1f + 0b11 + 0o7 + 1_000", 1041),
        ("arccos(1) + log(euler) + pow(2, 3) + floor(2.5) + ceiling(0.1) + abs(-1)", 13),
        ("n / 2.0 + float(n) / 2 + int(2.9) + n[0] + (n > 2 && true)", 7),
        ("6 / 3 + half", 3),
        ("nine[-1] + ~nine + (nine << 1) + ~true + nine[0:2]", 1 + 6 + 2 + 0 + 1),
        ("quarter", 3 * math.pi / 2),
    ],
)
def test_expressions(text, value):
    declared = "const int n = 3; const uint half = n / 2; const angle[2] quarter = -1.5;"
    declared += "uint[4] nine = 9;"
    assert read(f"{declared} rz({text}) q[0];")[0].params == (value,)


def test_a_quotient_of_integers_is_one_with_a_warning():
    with pytest.warns(UserWarning, match="1/2 is 0"):
        assert read("rx(1/2) q[0];")[0].params == (0,)


@pytest.mark.filterwarnings("ignore:OpenQASM 3 divides")
def test_a_counter_does_not_change_how_other_integers_divide():
    circuit = read("for int i in [0:0] { rx(i + 1/2) q[0]; rx(1/2 + i) q[0]; rx(i/2) q[0]; }")
    assert [op.params for op in circuit] == [(0,), (0,), (0,)]
    circuit = read("for int i in [3:3] { int k = i/2; rx(k + 7/2 * i) q[i/2]; rx(i/2.0) q[0]; }")
    assert [(*op.wires, *op.params) for op in circuit] == [(1, 10), (0, 1.5)]


def test_a_loop_within_the_limit_is_not_taken_for_one_that_grows():
    assert len(read("for int i in [0:2999] for int j in [0:i % 30] x q[0];")) == 46_500


# The first is how the specification defines X, and the second how it once did, as Braket does.
@pytest.mark.parametrize(
    "definitions",
    [
        "gate x a { U(pi, 0, pi) a; gphase(-pi/2); } gate it a, b { ctrl @ x a, b; }",
        "gate x a { U(pi, 0, pi) a; } gate it a, b { ctrl @ x a, b; }",
        "gate own a { U(pi, 0, pi) a; gphase(-pi/2); } gate it a, b { ctrl @ own a, b; }",
        "gate it a, b { ctrl @ U(pi, 0, pi) a, b; p(-pi/2) a; }",
        "gate cx c, t { ctrl @ U(pi, 0, pi) c, t; } gate it a, b { cx a, b; }",  # Qiskit's export
        "gate CX c, t { ctrl @ U(pi, 0, pi) c, t; } gate it a, b { CX a, b; }",  # in stdgates.inc
        "gate own a { U(pi, 0, pi) a; gphase(-pi/2); }"
        "gate it a, b { ctrl @ pow(0.5) @ own a, b; ctrl @ sx a, b; }",
    ],
)
def test_definitions_of_cx(definitions):
    circuit = qasm.loads(f"OPENQASM 3.0; {definitions} qubit[2] q; it q[0], q[1];")
    assert np.abs(circuit.unitary() - gates.CX.matrix()).max() < 1e-13


def test_u_has_the_specifications_phase_wherever_that_shows():
    t, p, m = x = 0.3, 0.4, 0.5
    one, other = 1 + np.exp(1j * t), 1 - np.exp(1j * t)
    u = (
        np.array([[one, -1j * other], [1j * other, one]])
        / 2
        * np.exp(1j * np.array([[0, m], [p, p + m]]))
    )
    u3 = u * np.exp(-0.5j * (t + p + m))
    head = 'OPENQASM 3.0; include "stdgates.inc"; input float t; qubit[2] q;'
    for statement, expected in [
        (f"ctrl @ U{x} q[0], q[1];", block_diag(np.eye(2), u)),
        ("negctrl @ inv @ U(t, 0.4, 0.5) q[0], q[1];", block_diag(u.conj().T, np.eye(2))),
        (f"gate g a {{ U{x} a; }} ctrl @ pow(2) @ g q[0], q[1];", block_diag(np.eye(2), u @ u)),
        (f"ctrl @ u3{x} q[0], q[1];", block_diag(np.eye(2), u3)),
        (f"gate g a {{ U{x} a; gphase(1); }} g q[1];", np.kron(np.eye(2), u) * np.exp(1j)),
        (f"pow(0.5) @ U{x} q[1];", np.kron(np.eye(2), fractional_matrix_power(u, 0.5))),
    ]:
        assert np.abs(qasm.loads(head + statement).unitary([t]) - expected).max() < 1e-13


def test_ibms_measurements_and_resets():
    text = "bit[2] c; x $1; c[1] = measure_2 $1; reset_2 $1; x $1; c[0] = measure_reset $1;"
    circuit = qasm.loads(text)
    assert Simulator(2).counts(circuit, 5) == {(1, 1): 5}
    assert np.allclose(circuit.density_matrix()[0, 0], 1)
    assert "c[1] = measure_2 $1;\nreset_2 $1;" in qasm.dumps(circuit, 3)
    assert "measure q[1] -> c[1];\nreset q[1];" in qasm.dumps(circuit, 2)


def test_loops_and_variables():
    assert steps("""
        const int n = 3; int next = 0;
        for int i in [0:n] { if (i < n) cx q[i], q[i + 1]; else { z q[i]; } }
        for i in [3:-2:0] for uint j in {i, 0} { int n = j; x q[n]; }
        for int i in [1:0] { h q[99]; if (c[0]) x q; else { y q; } }
        for int i in [0:1] { next += 1 + i; s q[next]; }
        s q[next]; next = n - 3; s q[next];
    """) == [
        *[
            ("CX", 0, 1),
            ("CX", 1, 2),
            ("CX", 2, 3),
            ("Z", 3),
            ("X", 3),
            ("X", 0),
            ("X", 1),
            ("X", 0),
        ],
        *[("S", 1), ("S", 3), ("S", 3), ("S", 0)],
    ]


def test_names_inside_definitions_and_loops():
    circuit = read("""
        gate g(i) a { const float half = i / 2; rx(half) a; for int i in [1:2] rx(i) a; rx(i) a; }
        g(0.5) q[0]; uint[2] two = 2; for int i in [0:1] rx(two[i] + (i ^ 1) / 4.0) q[0];
    """)
    assert [op.params[0] for op in circuit] == [0.25, 1, 2, 0.5, 0.25, 1]


def test_wide_tests():
    cases = "".join(f"case {37 * k} {{ x q[0]; }}" for k in range(100))
    circuit = read(
        f"bit[12] d; bit[99] e; if (1 == e) h q[0]; switch (d) {{ {cases} default {{ z q[0]; }} }}"
    )
    assert len(circuit[0].when) == 99 and circuit.count_ops()["X"] == 100
    assert sum(2 ** (12 - len(op.when)) for op in circuit[1:]) == 2**12


def test_measurements_timing_and_notes():
    circuit = qasm.loads("""
        #pragma anything/*goes; {
        qubit a; qubit[2] b; output bit[2] c = "00"; stretch s; duration d = 2 * s + 10 ns;
        @note on what follows
        c = measure b; measure b[0] -> c[1]; measure a; bit e = measure a;
        box[1.5us] { delay[d] a, b; reset b[1:]; } barrier b; delay[4dt];
    """)
    assert [(*op.wires, op.dit) for op in circuit] == [
        (1, 0),
        (2, 1),
        (1, 1),
        (0, None),
        (0, 2),
        (2, None),
    ]
    assert (circuit.registers, circuit.barriers) == ({"c": (0, 1), "e": (2,)}, ((6, (1, 2)),))
    assert circuit.wire_registers == {"a": (0,), "b": (1, 2)}


@pytest.mark.parametrize(
    ("test", "values"),
    [
        ("c", range(1, 8)),
        ("c == 5", [5]),
        ('c != "110"', [0, 1, 2, 3, 4, 5, 7]),
        ("c == 9", []),
        ("!c[0] && c[2] == true", [4, 6]),
        ("c[0] || ~c[-1]", [0, 1, 2, 3, 5, 7]),
        ("c[1:2] == 1", [2, 3]),
        ("3 <= c && (c & 1) == 0", [4, 6]),
        ("c[0] ^ c[1] ^ c[2]", [1, 2, 4, 7]),
        ("~c == 1", [6]),
        ("int[3](c) < -2", [4, 5]),
        ("int[3](c) == -1 || int[3](c) == 6", [6, 7]),
        ("bool(c >> 2)", [4, 5, 6, 7]),
        ("6 == int[3](c) || int[3](c) == 1.0", [1, 6]),
        ("int[8](int[2](c)) == -1", [3, 7]),
        ("c << 1 == 2", [1, 5]),
        ("uint[1](c >> 1) == 1", [2, 3, 6, 7]),
        ("int(c & 3) > 2", [3, 7]),
    ],
)
def test_conditions(test, values):
    circuit = read(f"if ({test}) x q[0]; else {{ if (c[0]) y q[0]; else z q[0]; }}")
    for value in range(8):
        acting = [
            op.gate.name for op in circuit if all(value >> k & 1 == v for k, v in op.when.items())
        ]
        assert acting == ["X" if value in values else "ZY"[value & 1]]


def test_a_branch_keeps_its_phase():
    branches = qasm.loads("qubit q; bit c = measure q; if (c) gphase(1);").kraus()
    np.testing.assert_allclose(branches.sum(axis=0), np.diag([1, np.exp(1j)]))


@pytest.mark.parametrize(
    ("statement", "column", "message"),
    [
        ("while (c[0]) { x q; }", 1, "cannot hold a 'while' loop"),
        ("defcal x $0 { play(d0, w); }", 1, "cannot hold 'defcal'"),
        ("extern f(int) -> int;", 1, "cannot hold an 'extern'"),
        ("def f(qubit a) { h a; }", 1, "cannot hold a 'def'"),
        ("for int i in [0:1] { break; }", 22, "cannot hold 'break'"),
        ("#pragma braket noise bit_flip(0.1) q[0]", 2, "cannot hold this 'pragma'"),
        ("c[0] = c[1];", 6, "classical arithmetic at run time"),
        ("if (c + 1 == 2) x q;", 7, "classical arithmetic at run time"),
        ("rx(c) q;", 4, "classical arithmetic at run time"),
        ("int k = 0; if (c[0]) k = 1;", 24, "classical arithmetic at run time"),
        ("x q[c];", 5, "known only at run time"),
        ("int k = c; c[0] = measure q[0]; if (k == 1) x q;", 37, "bits that have changed"),
        ("if (c[0]) { c[0] = measure q[0]; x q; }", 34, "changes a bit while it is tested"),
        ("if (c[0]) c[0] = measure q[0]; else x q;", 32, "changes a bit while it is tested"),
        ("bool b = c[0]; { int b; c = measure q[0:2]; } if (b) x q;", 51, "bits that have changed"),
        ("if (c[1:0] == 0) x q;", 5, "range of bits is empty"),
        ("uint[4] a = 8; if (a[7]) x q;", 20, "out of range for 4 bits"),
        ("gphase(1) nothing;", 11, "not a register"),
        ("int k = 0; if (c[0]) k = c; x q[k];", 33, "only in a branch"),
        ("input int n;", 7, "an input of type int"),
        ("input float t; if (t > 0) x q;", 20, "only bits can be tested"),
        ("input float t; pow(0.5) @ rx(t) q[0];", 16, "fractional power"),
        ("input float t; rx(t % 2) q;", 16, "'%' of an input"),
        ('bit[2] d = "01";', 12, "start at anything but 0"),
        ("rx(pi ^ 2) q;", 7, r"write a power as \*\*"),
        ("rx(2 pi) q;", 6, r"is a '\*' missing"),
        ("const int k = 1; k = 2;", 18, "cannot change"),
        ("{ int k = 1; } x q[k];", 20, "declare it first"),
        ("ctrl @ x q[0];", 8, "acts on 2 qubits, not 1"),
        ("ctrl(0) @ x q[0];", 1, "number of controls"),
        ("x q[1:4];", 3, "index 4 is out of range"),
        ("x q[0:0:1];", 3, "step"),
        ("let r = q ++ q[0];", 5, "same qubit twice"),
        ("else x q;", 1, "follows no 'if'"),
        ("if (c[0]) { qubit r; }", 13, "inside a block"),
        ("if (c[0]) { x q;", 13, "no closing"),
        ("gate g a { x a }", 12, "lacks its ';'"),
        ("switch (c) { case 1 { } case 1 { } }", 25, "different values"),
        ("switch (c) { case 1, 1 { } }", 14, "different values"),
        ("for int i in [1:1] rx(i/2) q;", 24, "1/2 is 0, and other readers take a fraction"),
        ("pow(1/2) @ z q;", 6, "1/2 is 0, and other readers take a fraction"),
        ("delay[40] q;", 7, "with a unit"),
        ("delay[-4ns] q;", 1, "cannot be negative"),
        ("delay[4ns + 1dt] q;", 11, "dt together with seconds"),
        ("rx(4ns) q;", 5, "not a duration"),
        ("input duration d; delay[d] q;", 25, "make it a const"),
        ("input float t; delay[t * 1ns] q;", 24, "by fixed numbers"),
        ("c[0] = mesure q[0];", 8, "expected 'measure'"),
        ("#pragma braket unitary([[1, 0], [0, x]]) q[0]", 1, "needs a matrix"),
        ("#pragma braket unitary([[1, 0], [0, 1]]) q[0], q[1]", 1, "not act on 2 qubits"),
        ("x q; /* and", 6, r"no closing '\*/'"),
    ],
)
def test_mistakes_and_what_a_circuit_cannot_hold(statement, column, message):
    with pytest.raises(ParseError, match=message) as caught:
        read(statement)
    assert (caught.value.line, caught.value.column) == (4, column)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "statement",
    [
        "rz(1e999) q[0];",
        "rz(1e) q[0];",
        "rz(1,2) q[0];",
        "rz q[0];",
        "rz(1) q[9];",
        "rz(1) c[0];",
        "cx q[0],q[0];",
        "measure q[0] -> q[1];",
        "barrier(1) q[0];",
    ],
)
def test_a_gate_that_was_met_is_checked_again(statement, version):
    head = f"OPENQASM {version}.0; qreg q[2]; creg c[1]; rz(1) q[0]; cx q[0],q[1];\n"
    with pytest.raises(ParseError, match="line 2"):
        qasm.loads(head + statement)


def test_a_statement_that_comes_again_follows_its_names():
    text = "rz(tau) q[0]; x q[0]; float tau = 1; gate x a { y a; } rz(tau) q[0]; x q[0];"
    assert [(op.gate.name, *op.params) for op in read(text)] == [
        ("RZ", math.tau),
        ("X",),
        ("RZ", 1),
        ("Y",),
    ]


# Writing


@pytest.mark.parametrize("name", LIBRARY)
def test_library_gates_are_written_with_their_phases(name, rng):
    gate = getattr(gates, name)
    x = rng.uniform(-7, 7, gate.num_params)
    circuit = Circuit(len(gate.radices) + 1)
    shared = [f"t{k}" for k in range(gate.num_params)]
    circuit.append(gate, range(len(gate.radices)), shared)
    if name != "U0":
        assert [op.gate for op in qasm.loads(qasm.dumps(circuit, 3))] == [
            gates.CU if name == "CU3" else gate
        ]
    circuit.append(gate.dagger().controlled(levels=[0]), range(len(circuit.radices))[::-1], shared)
    text = qasm.dumps(circuit, 3)
    assert "ctrl @ U" not in text and "ctrl @ inv @ U" not in text
    assert np.abs(qasm.loads(text).unitary(x) - circuit.unitary(x)).max() < 1e-12


def test_controls_and_products_keep_their_free_parameters(rng):
    custom = Gate.from_matrix(unitary_group.rvs(4, 1, rng), name="my gate")
    for gate in [
        gates.U3.controlled([2, 2], [1, 0]),
        gates.CU.controlled(),
        gates.pauli_rotation("XYZ"),
        gates.H.kron(gates.RY) @ gates.FSIM,
        gates.unitary([2, 2]),
        custom.controlled(),
        Gate.from_matrix(unitary_group.rvs(8, 1, rng)),
    ]:
        circuit, x = holding(gate), rng.uniform(-3, 3, gate.num_params)
        circuit.global_phase = 0.4
        text = qasm.dumps(circuit, 3)
        assert np.abs(qasm.loads(text).unitary(x) - circuit.unitary(x)).max() < 1e-11
        assert np.abs(qiskit_matrix(text, x) - circuit.unitary(x)).max() < 1e-11
    wide = holding(gates.RY.controlled([2] * 99), [0.5])
    assert "\nctrl(99) @ ry(0.5) q[99],q[0]," in qasm.dumps(wide, 3)
    assert qasm.loads(qasm.dumps(wide, 3)) == wide


def test_formulas_are_written():
    a, b = sympy.symbols("a b")
    inner = holding(gates.RX, [a / 3 - b**2])
    for angle in a - 2 * b, -a / b, sympy.sqrt(a) ** 3, sympy.asin(a * b) - sympy.exp(-a), 2**a / 7:
        circuit = holding(gates.U3, [a, b, angle])
        circuit.append(inner, 0, [angle, -1.5])
        again = qasm.loads(qasm.dumps(circuit, 3))
        assert again.parameters == circuit.parameters
        assert np.abs(again.unitary([0.3, 0.8]) - circuit.unitary([0.3, 0.8])).max() < 1e-13


def test_any_condition_is_written(rng):
    circuit = Circuit(2, 3, {"pair": [0, 1]})
    for dit in range(3):
        circuit.append(gates.RY, dit % 2, [1 + dit])
        circuit.measure(dit % 2, dit)
    for when in {0: 1, 1: 0}, {2: 0}, {0: 0, 2: 1}:
        circuit.append(gates.H.kron(gates.RX), (1, 0), [0.3], when=when)
    circuit.measure(0, 2, when={2: 1})
    rho, text = random_density_matrix(rng, 4), qasm.dumps(circuit, 3)
    assert_same_states(own_final_states(circuit, rho), final_states(qasm3.loads(text), rho))
    assert_same_states(own_final_states(circuit, rho), own_final_states(qasm.loads(text), rho))
    wide = Circuit(1, 600)
    wide.append(gates.X, 0, when={dit: dit % 4 // 2 for dit in range(0, 600, 2)})
    assert list(qasm.loads(qasm.dumps(wide, 3))) == list(wide)


def test_users_text_stays_a_name():
    names = ["θ", "Big", "t[10]", "x", "pi", "input", "1; x q; //\n", "a b", "a_b", "q", "²"]
    circuit = Circuit(1, 1, {"if": [0]})
    for name in names:
        circuit.append(gates.RX, 0, [sympy.Symbol(name)])
    text = qasm.dumps(circuit, 3)
    again = qasm.loads(text)
    assert [p.name for p in again.parameters][:4] == ["θ", "Big", "t_10", "x_1"]
    assert again.count_ops() == {"RX": len(names)}
    assert again.num_params == qasm3.loads(text).num_parameters == len(names)


def test_what_cannot_be_written():
    custom = Gate.from_qgl("Own(a) { [[1, 0], [0, e^(i*a*a)]] }")
    for circuit, message in [
        (holding(custom), "'Own'.*only at fixed angles"),
        (holding(gates.RX, [sympy.sinh(sympy.Symbol("a"))]), "no 'sinh'"),
        (Circuit([3]), "radix 3"),
    ]:
        with pytest.raises(TnvmError, match=message):
            qasm.dumps(circuit, version=3)
    with pytest.raises(TnvmError, match="version"):
        qasm.dumps(Circuit(1), version=4)
