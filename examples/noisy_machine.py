"""Compile an adder with Qiskit and with tnvm, and run both under the noise of an IBM machine.

It needs the `ibm` extra and qiskit-aer.
"""

import qiskit
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeKolkataV2

from tnvm.interop.qiskit import transpile

BITS, A, B, SHOTS = 3, 5, 6, 1000


def addition() -> qiskit.QuantumCircuit:
    """The ripple-carry adder of Cuccaro, Draper, Kutin and Moulton. It measures A + B."""
    carry, a, b = 0, range(1, BITS + 1), range(BITS + 1, 2 * BITS + 2)
    circuit = qiskit.QuantumCircuit(2 * BITS + 2, BITS + 1)
    for k in range(BITS):
        for number, wires in (A, a), (B, b):
            if number >> k & 1:
                circuit.x(wires[k])
    triples = list(zip([carry, *a], b, a, strict=False))
    for x, y, z in triples:
        circuit.cx(z, [y, x])
        circuit.ccx(x, y, z)
    circuit.cx(a[-1], b[-1])
    for x, y, z in reversed(triples):
        circuit.ccx(x, y, z)
        circuit.cx(z, x)
        circuit.cx(x, y)
    circuit.measure(b, circuit.clbits)
    return circuit


if __name__ == "__main__":
    backend = FakeKolkataV2()
    simulator = AerSimulator.from_backend(backend, seed_simulator=0)
    compiled = {
        "Qiskit": qiskit.transpile(addition(), backend, optimization_level=3, seed_transpiler=0),
        "tnvm": transpile(addition(), backend),
    }
    for name, circuit in compiled.items():
        counts = simulator.run(circuit, shots=SHOTS).result().get_counts()
        chance = counts.get(f"{A + B:0{BITS + 1}b}", 0) / SHOTS
        print(f"{name:8}{circuit.count_ops()['cx']:3} CX gates, chance of success: {chance:.3f}")
