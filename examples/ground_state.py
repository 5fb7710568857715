"""Find the ground state of a transverse-field Ising chain with a variational circuit.

Usage: python examples/ground_state.py
"""

import numpy as np
import scipy.optimize

import tnvm
from tnvm import gates

SPINS, FIELD, LAYERS = 8, 0.7, 4


def ising_chain(spins, field):
    """The Pauli terms of -sum Z_k Z_k+1 - field * sum X_k."""
    couplings = {("I" * k + "ZZ").ljust(spins, "I"): -1.0 for k in range(spins - 1)}
    return couplings | {("I" * k + "X").ljust(spins, "I"): -field for k in range(spins)}


def exact_energy(spins, field):
    """The chain is a system of free fermions, whose energies are these singular values."""
    return -np.linalg.svdvals(field * np.eye(spins) + np.eye(spins, k=1)).sum()


if __name__ == "__main__":
    # From |+...+>, the Hamiltonian's own terms keep the symmetry that the ground state has.
    ansatz = tnvm.templates.layers(SPINS, 0, local=gates.H)
    turns = tnvm.templates.layers(SPINS, LAYERS, entangler=gates.RZZ, local=gates.RX)
    ansatz.append(turns, range(SPINS))
    energy = tnvm.Expectation(ansatz, ising_chain(SPINS, FIELD))
    starts = np.random.default_rng(0).normal(0, 0.3, (3, ansatz.num_params))
    runs = [
        scipy.optimize.minimize(energy.value_and_grad, x0, jac=True, method="L-BFGS-B")
        for x0 in starts
    ]
    best = min(runs, key=lambda run: run.fun)
    print(f"variational energy: {best.fun:.6f}")
    print(f"exact energy:       {exact_energy(SPINS, FIELD):.6f}")
    print(f"{ansatz.num_params} parameters, {sum(run.nfev for run in runs)} gradients")
