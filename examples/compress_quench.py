"""Compress a quench of an XXZ chain, and plot infidelity against depth beside Trotter's.

Usage: python examples/compress_quench.py [QUBITS [PICTURE]]
"""

import sys

from matplotlib.figure import Figure

import tnvm
from tnvm import gates

TIME, DEPTHS = 3.0, (3, 5, 7, 9)


def quench(qubits, steps):
    """The Neel state, and then second-order Trotter steps, in 2 * steps + 1 layers."""
    circuit = tnvm.Circuit(qubits)
    for wire in range(1, qubits, 2):
        circuit.append(gates.X, wire)
    for layer in range(2 * steps + 1):
        angle = TIME / steps / (2 if 0 < layer < 2 * steps else 4)
        for wire in range(layer % 2, qubits - 1, 2):
            for gate, weight in (gates.RXX, 1), (gates.RYY, 1), (gates.RZZ, 0.5):
                circuit.append(gate, (wire, wire + 1), [weight * angle])
    return circuit


if __name__ == "__main__":
    qubits = int(sys.argv[1]) if sys.argv[1:] else 50
    target = tnvm.MPS.from_circuit(quench(qubits, 32), cutoff=1e-5)
    ours, trotters = [], []
    for depth in DEPTHS:
        ours.append(tnvm.compress(target, depth, seed=0).infidelity)
        overlap = 1 - tnvm.Objective(quench(qubits, depth // 2), target).value()
        trotters.append(1 - overlap**2)
        print(f"depth {depth}: compress {ours[-1]:.2e}, Trotter {trotters[-1]:.2e}")

    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.semilogy(DEPTHS, trotters, "s--", color="0.4", label="second-order Trotter")
    axes.semilogy(DEPTHS, ours, "o-", label="tnvm.compress")
    axes.set(xlabel="layers of two-qubit blocks", ylabel="infidelity", xticks=DEPTHS)
    axes.set_title(f"XXZ quench, {qubits} qubits, t = {TIME:g}")
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    figure.savefig(sys.argv[2] if sys.argv[2:] else "compression.png", dpi=110)
