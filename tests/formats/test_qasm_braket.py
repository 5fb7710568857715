"""Amazon Braket's dialect. Its SDK cannot be installed beside Dask, so the matrices are typed."""

import numpy as np
import pytest
from scipy.linalg import block_diag, expm

from tnvm import Circuit, gates, qasm

A, B = 0.3, 0.7
X, Y, Z, EYE = np.eye(2)[::-1], np.array([[0, -1j], [1j, 0]]), np.diag([1, -1]), np.eye(2)
V, TURN = np.array([[1 + 1j, 1 - 1j], [1 - 1j, 1 + 1j]]) / 2, np.exp(1j * A)
AXIS = np.cos(B) * X + np.sin(B) * Y
MATRICES = {
    "i": EYE,
    "si": np.diag([1, -1j]),
    "ti": np.diag([1, np.exp(-0.25j * np.pi)]),
    "v": V,
    "vi": V.conj().T,
    "phaseshift(0.3)": np.diag([1, TURN]),
    "prx(0.3, 0.7)": expm(-0.5j * A * AXIS),
    "gpi(0.7)": AXIS,
    "gpi2(0.7)": expm(-0.25j * np.pi * AXIS),
    "ms(0.7, 0, 0.3)": expm(-0.5j * A * np.kron(AXIS, X)),
    "cnot": block_diag(EYE, X),
    "cv": block_diag(EYE, V),
    "ccnot": block_diag(np.eye(6), X),
    "cphaseshift(0.3)": np.diag([1, 1, 1, TURN]),
    "cphaseshift00(0.3)": np.diag([TURN, 1, 1, 1]),
    "cphaseshift01(0.3)": np.diag([1, TURN, 1, 1]),
    "cphaseshift10(0.3)": np.diag([1, 1, TURN, 1]),
    "pswap(0.3)": block_diag(1, TURN * X, 1),
    "xy(0.3)": block_diag(1, expm(0.5j * A * X), 1),
    **{
        f"{name}(0.3)": expm(-0.5j * A * np.kron(p, p))
        for name, p in (("xx", X), ("yy", Y), ("zz", Z))
    },
    "ctrl @ U(pi, 0, pi)": block_diag(EYE, X),  # Braket's U is Qiskit's
    "pow(1/2) @ x": V,
    "#pragma braket unitary([[0, 1.0im], [0.6 - 0.8im, 0]])": np.array([[0, 1j], [0.6 - 0.8j, 0]]),
}


@pytest.mark.parametrize("statement", MATRICES)
def test_gates_are_read_and_written(statement):
    count = len(MATRICES[statement]).bit_length() - 1
    qubits = ", ".join(f"q[{k}]" for k in range(count)) + ";" * (statement[0] != "#")
    circuit = qasm.loads(f"OPENQASM 3.0;\nbit[1] b;\nqubit[{count}] q;\n{statement} {qubits}\n")
    text = qasm.dumps(circuit, 3, braket=True)
    for version in circuit, qasm.loads(text), qasm.loads(qasm.dumps(circuit, 3)):
        assert np.abs(version.unitary() - MATRICES[statement]).max() < 1e-13
    assert "include" not in text
    assert statement[0] == "#" or "@" in statement or f"\n{statement.replace(' ', '')} q" in text


def test_the_command_line_answers_in_the_same_dialect(cli, tmp_path):
    box = "#pragma braket verbatim\nbox {\nprx(0.5,0.25) $1;\ncz $1,$2;\ncz $1,$2;\n}\n"
    result = "#pragma braket result expectation z($1)\n"
    (tmp_path / "a.qasm").write_text(f"OPENQASM 3.0;\ncnot $1, $2;\nv $1;\nvi $1;\n{box}{result}")
    assert cli("optimize", "a.qasm")[1] == f"OPENQASM 3.0;\ncnot $1,$2;\n{box}{result}"


@pytest.mark.parametrize("name", [name for name in gates.__all__ if name.isupper()])
def test_every_library_gate_is_written(name):
    gate = getattr(gates, name)
    circuit = Circuit(len(gate.radices))
    circuit.append(gate, range(len(gate.radices)), np.linspace(-7, 1, gate.num_params))
    assert np.allclose(qasm.loads(qasm.dumps(circuit, 3, braket=True)).unitary(), circuit.unitary())
