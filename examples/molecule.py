"""Find the ground state of a hydrogen molecule from its Pauli sum, by natural gradient descent.

The weights are those of Seeley, Richard and Love, J. Chem. Phys. 137, 224109 (2012), in hartree.

Usage: python examples/molecule.py
"""

import numpy as np

import tnvm
from tnvm import gates

REPULSION = 0.71376  # of the nuclei, 1.401 bohr apart
HAMILTONIAN = {
    "IIII": -0.81261 + REPULSION,
    **dict.fromkeys(["ZIII", "IZII"], 0.171201),
    **dict.fromkeys(["IIZI", "IIIZ"], -0.2227965),
    "ZZII": 0.16862325,
    **dict.fromkeys(["ZIZI", "IZIZ"], 0.12054625),
    **dict.fromkeys(["IZZI", "ZIIZ"], 0.165868),
    "IIZZ": 0.17434925,
    **dict.fromkeys(["YYXX", "XXYY"], -0.04532175),
    **dict.fromkeys(["XYYX", "YXXY"], 0.04532175),
}

if __name__ == "__main__":
    ansatz = tnvm.Circuit(4)
    for occupied in (0, 1):
        ansatz.append(gates.X, occupied)
    ansatz.append(gates.DOUBLE_EXCITATION, (0, 1, 2, 3))
    for occupied in (0, 1):
        ansatz.append(gates.SINGLE_EXCITATION, (occupied, occupied + 2))

    energy, x = tnvm.Expectation(ansatz, HAMILTONIAN), np.zeros(ansatz.num_params)
    print(f"Hartree-Fock energy: {energy(x):.6f}")
    for _ in range(30):
        x -= 0.3 * np.linalg.lstsq(energy.metric(x), energy.value_and_grad(x)[1])[0]
    print(f"ground energy:       {energy(x):.6f}")
