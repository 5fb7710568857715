import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import Operator, SparsePauliOp

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(capsys, monkeypatch):
    """Runs an example as a script. Gives what it printed, and its variables."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        variables = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out, variables

    return run


def test_delete_gates(run, tmp_path):
    printed, variables = run("delete_gates.py")
    before, after = map(QuantumCircuit.from_qasm_str, (variables["SAMPLE"], printed))
    assert Operator(after).equiv(Operator(before), atol=1e-5)
    assert (before.count_ops()["cx"], after.count_ops()["cx"]) == (8, 5)
    (tmp_path / "short.qasm").write_text(printed)
    assert "// before: 5 wide gates" in run("delete_gates.py", tmp_path / "short.qasm")[0]


def test_compare_gate_sets(run):
    printed, _ = run("compare_gate_sets.py")
    counts = {name: row for name, *row in map(str.split, printed.splitlines()[1:])}
    assert counts["CX"] == ["3*", "3*", "6", "6", "3"]  # as published
    assert counts["RZZ"][2] == "5"  # Toffoli takes five two-qubit gates of any kind
    assert counts["Exchange"][0] == "1*"
    assert "-" not in printed


def test_ground_state(run):
    printed, variables = run("ground_state.py")
    variational, exact = map(float, re.findall(r"energy: +(\S+)", printed))
    terms = variables["ising_chain"](variables["SPINS"], variables["FIELD"])
    lowest = np.linalg.eigvalsh(SparsePauliOp.from_list(terms.items()).to_matrix())[0]
    assert exact == pytest.approx(lowest, abs=1e-6)
    assert exact - 1e-6 <= variational < exact + 1e-3


def test_molecule(run):
    printed, variables = run("molecule.py")
    first, found = map(float, re.findall(r"energy: +(\S+)", printed))
    matrix = SparsePauliOp.from_list(variables["HAMILTONIAN"].items()).to_matrix()
    assert found == pytest.approx(np.linalg.eigvalsh(matrix)[0], abs=1e-6)
    assert (first, found) == pytest.approx((-1.117, -1.137), abs=1e-3)  # as in the textbooks


def test_noisy_vqe(run):
    noisy, extrapolated, noiseless = map(
        float, re.findall(r"energy: +(\S+)", run("noisy_vqe.py")[0])
    )
    exact = -np.linalg.svdvals(np.eye(4) + np.eye(4, k=1)).sum()
    assert exact <= noiseless < exact + 0.05 < noisy
    assert abs(extrapolated - noiseless) < (noisy - noiseless) / 10


def test_classifier(run):
    assert float(run("classifier.py")[0].split()[-1]) > 0.9


def test_fit_mps(run):
    assert float(run("fit_mps.py")[0].split()[-1]) < 1e-6


def test_noisy_machine(run):
    qiskits, ours = map(float, re.findall(r"success: +(\S+)", run("noisy_machine.py")[0]))
    assert 0.05 < qiskits < ours < 1


def test_compress_quench(run, tmp_path):
    printed, variables = run("compress_quench.py", 5, tmp_path / "quench.png")
    ours, trotters = np.reshape([*map(float, re.findall(r"\d\.\d+e[-+]\d+", printed))], (-1, 2)).T
    exact, short = (variables["quench"](5, steps).state() for steps in (32, 3))
    assert trotters[2] == pytest.approx(1 - abs(np.vdot(exact, short)) ** 2, rel=1e-2)
    assert (ours < trotters / 2).all() and (tmp_path / "quench.png").stat().st_size
