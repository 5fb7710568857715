"""What `make wheel` runs: the main functions and the Qiskit plug-ins, from an installed wheel."""

import sys
from importlib import resources
from pathlib import Path

import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.quantum_info import Operator, random_unitary

import tnvm
from tnvm import gates
from tnvm.interop.qiskit import to_qiskit

QASM = """OPENQASM 2.0; include "qelib1.inc"; qreg q[4];
ccx q[0],q[1],q[2]; cx q[2],q[3]; ccx q[0],q[1],q[2];"""


def check_equal(circuit, expected):
    """Up to a phase, by Qiskit's matrices."""
    own = to_qiskit(circuit) if isinstance(circuit, tnvm.Circuit) else circuit
    assert Operator(own).equiv(Operator(expected), atol=1e-5)


def check_files():
    assert Path(tnvm.__file__).is_relative_to(sys.prefix), f"{tnvm.__file__} is not the wheel's"
    source = Path(__file__).parents[1] / "tnvm"
    wanted = [path.relative_to(source) for path in source.rglob("[!.]*.*") if path.suffix != ".pyc"]
    missing = [path for path in wanted if not resources.files(tnvm).joinpath(path).is_file()]
    assert wanted and not missing, f"the wheel lacks {missing}"


def check_functions():
    target = random_unitary(4, seed=0)
    matrix = target.reverse_qargs().data
    check_equal(tnvm.instantiate(tnvm.templates.blocks(2, 3), matrix, seed=0).circuit, target)

    found = tnvm.synthesize(matrix, gateset=[gates.U3, gates.CX], seed=0)
    check_equal(found.circuit, target)
    assert found.entanglers == 3

    circuit, expected = tnvm.qasm.loads(QASM), QuantumCircuit.from_qasm_str(QASM)
    assert np.allclose(circuit.unitary(), Operator(expected).reverse_qargs().data)
    shorter = tnvm.optimize(circuit, gateset=["u3", "cx"], seed=0)
    check_equal(shorter.circuit, expected)
    assert shorter.entanglers <= 7


def check_plugin(source, **choice):
    """It must beat Qiskit's own method, which would otherwise stand in unnoticed."""
    options = {"basis_gates": ["u", "cx"], "seed_transpiler": 0}
    ours, theirs = transpile(source, **options, **choice), transpile(source, **options)
    check_equal(ours, source)
    assert ours.count_ops()["cx"] < theirs.count_ops()["cx"]


def main():
    check_files()
    check_functions()
    dense = QuantumCircuit(3)
    dense.unitary(random_unitary(8, seed=0), range(3))
    check_plugin(dense, unitary_synthesis_method="tnvm")
    check_plugin(QuantumCircuit.from_qasm_str(QASM), optimization_method="tnvm")
    print(f"the wheel of tnvm {tnvm.__version__} works")


if __name__ == "__main__":
    main()
