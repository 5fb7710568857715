"""Shorten an OpenQASM 2 circuit: delete a gate, refit the angles that remain, and keep what fits.

Usage: python examples/delete_gates.py [circuit.qasm] > shorter.qasm
"""

import sys

import tnvm
from tnvm import gates, qasm

# A Trotter step of a Heisenberg pair (XX, YY, then ZZ), and a ZZ coupling to a third spin.
SAMPLE = """
OPENQASM 2.0;
include "qelib1.inc";
qreg q[3];
h q[0]; h q[1]; cx q[0], q[1]; rz(0.4) q[1]; cx q[0], q[1]; h q[0]; h q[1];
rx(pi/2) q[0]; rx(pi/2) q[1]; cx q[0], q[1]; rz(0.7) q[1]; cx q[0], q[1];
rx(-pi/2) q[0]; rx(-pi/2) q[1];
cx q[0], q[1]; rz(0.9) q[1]; cx q[0], q[1];
cx q[1], q[2]; rz(0.3) q[2]; cx q[1], q[2];
"""


def with_general_gates(circuit):
    """The same unitary with a U3 after every wider gate, which gives a refit room to move."""
    result = tnvm.Circuit(circuit.radices)
    u3 = tnvm.templates.blocks(1, 0)
    for gate, wires, params, *_ in circuit:
        if len(wires) == 1:
            result.append(tnvm.instantiate(u3, gate.matrix(params), seed=0).circuit, wires)
        else:
            result.append(gate, wires, params)
            for wire in wires:
                result.append(gates.U3, wire, [0, 0, 0])
    return result


def delete_gates(circuit):
    """A circuit with the same unitary up to phase. Wide gates cost the most, so they go first."""
    target, best = circuit.unitary(), with_general_gates(circuit)
    for is_wide in (True, False):
        for position in reversed(range(len(best))):
            if (len(best[position].wires) > 1) == is_wide:
                trial = best.copy()
                del trial[position]
                template, angles = trial.unbind()
                result = tnvm.instantiate(template, target, x0=angles, starts=8, seed=0)
                best = result.circuit if result.success else best
    return min(circuit, best, key=size)


def size(circuit):
    return sum(len(op.wires) > 1 for op in circuit), len(circuit)


if __name__ == "__main__":
    loaded = qasm.load(sys.argv[1]) if len(sys.argv) > 1 else qasm.loads(SAMPLE)
    original = loaded.without_final_measurements()
    shorter = delete_gates(original)
    print(qasm.dumps(shorter), end="")
    for name, circuit in (("before", original), ("after", shorter)):
        print("// {}: {} wide gates, {} in all".format(name, *size(circuit)))
