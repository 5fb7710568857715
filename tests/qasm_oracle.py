"""What an OpenQASM program does, by Qiskit's reader and density matrices in NumPy."""

import re

import numpy as np
from qiskit import qasm2
from qiskit.circuit import Clbit
from qiskit.quantum_info import Operator


def qiskit_circuit(text):
    """Qiskit's reading, in which the file's own definitions win over its extended qelib1.inc."""
    defined = set(re.findall(r"\bgate\s+(\w+)", text))
    known = [k for k in qasm2.LEGACY_CUSTOM_INSTRUCTIONS if k.name not in defined]
    return qasm2.loads(text, custom_instructions=known)


def _sandwich(matrix, wires, state):
    count = len(state).bit_length() - 1
    moved = np.moveaxis(np.eye(2**count).reshape([2] * count + [-1]), wires, range(len(wires)))
    product = (matrix @ moved.reshape(len(matrix), -1)).reshape(moved.shape)
    full = np.moveaxis(product, range(len(wires)), wires).reshape(2**count, -1)
    return full @ state @ full.conj().T


def _collapsed(wires, dits, bits, state):
    """A measurement into the one dit, or with none a reset."""
    for level, bra in enumerate(np.eye(2)):
        written = tuple(level if k in dits else bit for k, bit in enumerate(bits))
        yield written, _sandwich(np.outer(bra if dits else [1, 0], bra), wires, state)


def _summed(outcomes):
    states = {}
    for bits, state in outcomes:
        states[bits] = states.get(bits, 0) + state
    return states


def _after(body, wires, dits, states):
    wire_of, dit_of = (
        dict(zip(body.qubits, wires, strict=True)),
        dict(zip(body.clbits, dits, strict=True)),
    )

    def outcomes(operation, wires, dits, bits, state):
        if operation.name == "if_else":
            subject, value = operation.condition
            read = [subject] if isinstance(subject, Clbit) else subject
            holds = value == sum(bits[dit_of[bit]] << k for k, bit in enumerate(read))
            for block in operation.blocks[1 - holds :][:1]:
                return _after(block, wires, dits, {bits: state}).items()
        elif operation.name in ("measure", "reset"):
            return _collapsed(wires, dits, bits, state)
        elif operation.name != "barrier" and wires:
            return [(bits, _sandwich(Operator(operation).reverse_qargs().data, wires, state))]
        return [(bits, state)]

    for step in body.data:
        operands = [wire_of[qubit] for qubit in step.qubits], [dit_of[bit] for bit in step.clbits]
        states = _summed(
            o for item in states.items() for o in outcomes(step.operation, *operands, *item)
        )
    return states


def final_states(circuit, rho):
    """For each final value of a Qiskit circuit's bits, the density matrix times its probability."""
    start = {(0,) * circuit.num_clbits: rho}
    return _after(circuit, range(circuit.num_qubits), range(circuit.num_clbits), start)


def own_final_states(circuit, rho):
    """The same, for one of tnvm's."""

    def outcomes(gate, wires, params, when, dit, bits, state):
        if any(bits[read] != value for read, value in when.items()):
            return [(bits, state)]
        if gate.name in ("measure", "reset"):
            return _collapsed(wires, [dit] * (gate.name == "measure"), bits, state)
        return [(bits, _sandwich(gate.matrix(params), wires, state))]

    states = {(0,) * len(circuit.dits): rho}
    for operation in circuit:
        states = _summed(o for item in states.items() for o in outcomes(*operation, *item))
    return states


def random_density_matrix(rng, dim):
    root = rng.normal(size=(dim, dim)) + 1j * rng.normal(size=(dim, dim))
    return root @ root.conj().T / np.vdot(root, root)


def assert_same_channel(circuit, theirs, rng, atol=1e-11):
    """Two different channels differ on almost every input, so a random one decides."""
    kraus = circuit.kraus()
    rho = random_density_matrix(rng, kraus.shape[-1])
    ours = (kraus @ rho @ kraus.conj().swapaxes(1, 2)).sum(axis=0)
    expected = final_states(theirs, rho)
    np.testing.assert_allclose(ours, sum(expected.values()), atol=atol)
    if theirs.num_clbits == len(circuit.dits):
        assert_same_states(own_final_states(circuit, rho), expected, atol)


def assert_same_states(ours, theirs, atol=1e-11):
    for bits in ours.keys() | theirs.keys():
        assert np.abs(ours.get(bits, 0) - theirs.get(bits, 0)).max() < atol, bits


def assert_equal_up_to_phase(ours, theirs, atol=1e-11):
    np.testing.assert_allclose(
        ours * np.exp(1j * np.angle(np.vdot(ours, theirs))), theirs, atol=atol
    )
