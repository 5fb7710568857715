import itertools
import math
import os
import re
import stat

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qasm_oracle import assert_equal_up_to_phase, assert_same_channel, final_states
from qiskit import qasm2
from qiskit.quantum_info import Operator
from scipy.linalg import expm
from scipy.stats import unitary_group

import tnvm
from tnvm import Channel, Circuit, Gate, TnvmError, gates, qasm

LIBRARY = [name for name in gates.__all__ if name.isupper()]


def holding(gate, params=()):
    circuit = Circuit(gate.radices)
    circuit.append(gate, np.roll(range(len(gate.radices)), 1), params)
    return circuit


def assert_qiskit_agrees(circuit):
    text = qasm.dumps(circuit)
    for theirs in (
        qasm2.loads(text, strict=True),
        qasm2.loads(text, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS),
    ):
        assert_equal_up_to_phase(circuit.unitary(), Operator(theirs).reverse_qargs().data)
    return text


@pytest.mark.parametrize("name", LIBRARY)
def test_library_gates_and_their_inverses(name, rng):
    gate = getattr(gates, name)
    circuit = holding(gate, rng.uniform(-7, 7, gate.num_params))
    again = qasm.loads(assert_qiskit_agrees(circuit))
    assert list(again) == list(circuit) or name in ("U0", "CU3")
    inverse = qasm.loads(assert_qiskit_agrees(circuit.inverse()))
    assert_equal_up_to_phase(inverse.unitary(), circuit.unitary().conj().T)


def test_a_gate_that_equals_a_library_gate_is_written_as_that():
    toffoli = Gate.from_matrix(np.eye(8)[[0, 1, 2, 3, 4, 5, 7, 6]], name="H")
    assert qasm.dumps(holding(toffoli)).endswith("\nccx q[2],q[0],q[1];\n")
    assert qasm.dumps(holding(gates.RZ.dagger(), [0.5])).endswith("\nrz(-0.5) q[0];\n")


def test_each_definition_appears_once():
    nested = (gates.RYY @ gates.H.kron(gates.RX)) @ gates.T.controlled()
    circuit = Circuit(3)
    for wires in (0, 1), (2, 1):
        circuit.append(gates.RYY, wires, [0.1 + wires[0]])
        circuit.append(nested, wires, [0.3, 0.4])
        circuit.append(nested, wires, [0.5, 0.4])
    defined = re.findall(r"^gate (\w+)", assert_qiskit_agrees(circuit), re.MULTILINE)
    assert len(defined) == len(set(defined)) == 3


@pytest.mark.parametrize("dim", [2, 4])
def test_custom_gates_are_decomposed(dim, rng):
    permutations = [np.eye(dim)[list(order)] for order in itertools.permutations(range(dim))]
    phases = [p * 1j ** rng.integers(4, size=dim) for p in permutations]
    for matrix in (*unitary_group.rvs(dim, 20, rng), *permutations, *phases):
        assert_qiskit_agrees(holding(Gate.from_matrix(matrix)))


def test_wide_gates_are_decomposed(rng):
    dense = Gate.from_matrix(unitary_group.rvs(8, 1, rng))
    for gate, angles in [
        (gates.RY.controlled([2, 2, 2]), [0.3]),
        (gates.X.controlled([2] * 6, [0, 1, 1, 0, 1, 1]), []),
        (gates.pauli_rotation("XYZZY"), [0.7]),
        (dense, []),
        (dense.controlled(), []),
    ]:
        assert_qiskit_agrees(holding(gate, angles))


@pytest.mark.parametrize("noise", [0, 1e-14, 1e-11, 1e-8, 1e-5])
@pytest.mark.parametrize(
    ("eighths", "cx"),
    [
        ((0, 0, 0), 0),
        ((4, 0, -4), 0),
        ((2, 0, 0), 1),
        ((0, -2, 4), 1),
        ((0.7, 0, 0), 2),
        ((2, 2, 0), 2),
        ((0, 1, 0.3), 2),
        ((1, 1, 1), 3),
        ((2, 2, 2), 3),
    ],
)
def test_special_two_qubit_gates_take_the_fewest_cx(eighths, cx, noise, rng):
    pairs = [np.kron(g.matrix(), g.matrix()) for g in (gates.X, gates.Y, gates.Z)]
    weights = np.array(eighths) * math.pi / 8 + noise * rng.normal(size=3)
    before, after = (np.kron(*unitary_group.rvs(2, 2, rng)) for _ in range(2))
    matrix = after @ expm(1j * np.tensordot(weights, pairs, 1)) @ before
    text = assert_qiskit_agrees(holding(Gate.from_matrix(matrix)))
    assert text.count("cx a,b") == (cx if noise < 1e-13 else 3)


@given(
    st.floats(allow_nan=False, allow_infinity=False)
    | st.builds(lambda k, d: k * math.pi / d, st.integers(-99, 99), st.integers(1, 64))
)
def test_angles_read_back_exactly(angle):
    text = qasm.dumps(holding(gates.RZ, [angle]))
    assert qasm.loads(text)[0].params == (angle,)
    assert qasm2.loads(text, strict=True).data[0].params == [angle]


@pytest.mark.parametrize(
    "name", ["x", "q", "gate", "sin", "U", "1st", "θ", "a b;\nx q[0]; //", "delay", "_", "\ud800"]
)
def test_names_stay_names(name, rng):
    circuit = Circuit(1, 2, {name: [0], name + "?": [1]})
    for matrix in unitary_group.rvs(2, 2, rng):
        circuit.append(Gate.from_matrix(matrix, name=name), 0)
    text = assert_qiskit_agrees(circuit)
    assert text.isascii()
    assert len(qasm.loads(text)) == 2


@pytest.mark.parametrize("seed", range(25))
def test_random_dynamic_circuits_keep_their_channel(seed):
    rng = np.random.default_rng(seed)
    registers = [{}, {"a": [0, 1], "b": [2]}, {"a": [2, 0], "b": [0, 1]}][seed % 3]
    circuit = Circuit(2, 3, registers)
    for _ in range(9):
        when = {int(dit): int(rng.integers(2)) for dit in rng.choice(3, rng.integers(3))}
        wire, kind = int(rng.integers(2)), rng.integers(5)
        if kind < 2:
            circuit.measure(wire, [0, 1, 2, None][rng.integers(4)], when=when)
        elif kind == 2:
            circuit.reset(wire, when=when)
        else:
            circuit.append(Gate.from_matrix(unitary_group.rvs(4, 1, rng)), (0, 1), when=when)
    assert_same_channel(circuit, qasm2.loads(qasm.dumps(circuit), strict=True), rng)


def test_registers_and_conditions_survive():
    text = "qreg q[1]; creg z0[2]; creg q1[1]; measure q[0] -> z0[1]; if (z0 == 2) reset q;"
    assert qasm.loads(qasm.dumps(qasm.loads(text))) == qasm.loads(text)


def test_a_wide_register_is_split_to_test_one_bit():
    circuit = Circuit(1, 20, {"wide": range(20)})
    circuit.append(gates.X, 0, when={7: 1})
    assert list(qasm.loads(qasm.dumps(circuit))) == list(circuit)
    circuit.append(gates.X, 0, when={0: 1, 19: 1})
    with pytest.raises(TnvmError, match="only whole registers"):
        qasm.dumps(circuit)


def test_ancillas_become_resets_and_measurements():
    circuit = Circuit(1, 1)
    circuit.initialize(0)
    circuit.append(gates.X, 0)
    circuit.measure(0, 0, discard=True)
    states = final_states(qasm2.loads(qasm.dumps(circuit)), np.eye(2) / 2)
    assert np.trace(states[1,]) == pytest.approx(1)


def test_refusals_name_the_remedy(rng):
    wide = Gate.from_matrix(unitary_group.rvs(512, 1, rng), name="Wide")
    noise = Channel.from_matrix([0.6 * np.eye(2), 0.8 * np.eye(2)], name="Noise")
    for circuit, message in [
        (holding(gates.RX, None), r"bind.*tnvm\.save"),
        (Circuit([2, 3]), r"wire 1 has radix 3.*tnvm\.save"),
        (Circuit(1, [3]), "dit 0 has radix 3"),
        (holding(wide), "'Wide'.*the limit is 256"),
        (holding(noise), "channel 'Noise'"),
        ("a.qasm", "takes a tnvm.Circuit"),
    ]:
        with pytest.raises(TnvmError, match=message):
            qasm.dumps(circuit)


@pytest.mark.parametrize(("write", "read"), [(qasm.dump, qasm.load), (tnvm.save, tnvm.load)])
def test_a_failed_write_leaves_the_earlier_file(write, read, tmp_path, monkeypatch):
    path = tmp_path / "circuit"
    write(holding(gates.X), path)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(TnvmError, match="No space left"):
        write(holding(gates.H), path)
    with pytest.raises(TnvmError, match="Circuit"):
        write(None, path)
    with pytest.raises(FileNotFoundError, match="cannot write"):
        write(holding(gates.H), tmp_path / "absent" / "circuit")
    assert read(path) == holding(gates.X)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        qasm.dump(holding(gates.X), pipe)
        assert reader.read() == qasm.dumps(holding(gates.X))
    assert stat.S_ISFIFO(pipe.stat().st_mode)
