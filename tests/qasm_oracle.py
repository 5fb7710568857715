"""What an OpenQASM program does, by Qiskit's reader and density matrices in NumPy."""

import re

import numpy as np
from qiskit import qasm2
from qiskit.quantum_info import Operator


def qiskit_circuit(text):
    """Qiskit's reading, in which the file's own definitions win over its extended qelib1.inc."""
    own = set(re.findall(r"\bgate\s+(\w+)", text))
    known = [k for k in qasm2.LEGACY_CUSTOM_INSTRUCTIONS if k.name not in own]
    return qasm2.loads(text, custom_instructions=known)


def final_states(circuit, rho):
    """For each final value of a Qiskit circuit's bits, the density matrix times its probability."""
    count = circuit.num_qubits

    def sandwich(matrix, wires, state):
        full = np.eye(2**count).reshape([2] * count + [-1])
        moved = np.moveaxis(full, wires, range(len(wires)))
        product = (matrix @ moved.reshape(len(matrix), -1)).reshape(moved.shape)
        full = np.moveaxis(product, range(len(wires)), wires).reshape(2**count, -1)
        return full @ state @ full.conj().T

    def outcomes(operation, wires, dits, bits, state):
        if operation.name == "if_else":
            register, value = operation.condition
            if value == sum(bits[circuit.find_bit(b).index] << k for k, b in enumerate(register)):
                body = operation.blocks[0]
                (inner,) = body.data
                dits = [dits[body.find_bit(bit).index] for bit in inner.clbits]
                return outcomes(inner.operation, wires, dits, bits, state)
        elif operation.name in ("measure", "reset"):
            found = []
            for level, bra in enumerate(np.eye(2)):
                ket = bra if dits else [1, 0]
                written = tuple(level if k in dits else bit for k, bit in enumerate(bits))
                found.append((written, sandwich(np.outer(ket, bra), wires, state)))
            return found
        elif operation.name != "barrier":
            return [(bits, sandwich(Operator(operation).reverse_qargs().data, wires, state))]
        return [(bits, state)]

    states = {(0,) * circuit.num_clbits: rho}
    for step in circuit.data:
        wires, dits = ([circuit.find_bit(b).index for b in bs] for bs in (step.qubits, step.clbits))
        earlier, states = states, {}
        for bits, state in earlier.items():
            for written, result in outcomes(step.operation, wires, dits, bits, state):
                states[written] = states.get(written, 0) + result
    return states


def random_density_matrix(rng, dim):
    root = rng.normal(size=(dim, dim)) + 1j * rng.normal(size=(dim, dim))
    return root @ root.conj().T / np.vdot(root, root)


def assert_same_channel(circuit, theirs, rng, atol=1e-11):
    """Two different channels differ on almost every input, so a random one decides."""
    kraus = circuit.kraus()
    rho = random_density_matrix(rng, kraus.shape[-1])
    ours = (kraus @ rho @ kraus.conj().swapaxes(1, 2)).sum(axis=0)
    np.testing.assert_allclose(ours, sum(final_states(theirs, rho).values()), atol=atol)


def assert_equal_up_to_phase(ours, theirs, atol=1e-11):
    np.testing.assert_allclose(
        ours * np.exp(1j * np.angle(np.vdot(ours, theirs))), theirs, atol=atol
    )
