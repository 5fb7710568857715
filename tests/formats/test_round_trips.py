"""Random circuits go through each format and adapter, and come back with all that it can say."""

import numpy as np
import pytest
from qasm_oracle import assert_same_states, own_final_states, random_density_matrix
from qiskit import qasm3

import tnvm
from tnvm import Circuit, gates, qasm
from tnvm.interop.bqskit import from_bqskit, to_bqskit
from tnvm.interop.cirq import from_cirq, to_cirq
from tnvm.interop.qiskit import from_qiskit, to_qiskit

NANOSECONDS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}
SELF_INVERSE = [gates.X, gates.H, gates.CZ, gates.CX]
BARRIER = "barrier", None, {}


def random_circuit(seed, is_dynamic):
    """Pairs of gates that would cancel, but for a directive between them."""
    rng = np.random.default_rng(seed)
    circuit = Circuit(4, 1, {"m": [0]}, physical=bool(seed % 2))
    circuit.global_phase = rng.uniform(-3, 3)
    for wire in range(4):
        circuit.append(gates.RY, wire, [rng.uniform(1, 2)])
    if is_dynamic:
        circuit.measure(0, 0)

    def add(depth):
        circuit.barrier()
        gate = SELF_INVERSE[rng.integers(4)]
        wires = rng.permutation(4)[: len(gate.radices)].tolist()
        when = {0: int(rng.integers(2))} if is_dynamic and rng.random() < 0.3 else None
        circuit.append(gate, wires, when=when)
        time, unit = 4 * int(rng.integers(1, 99)), str(rng.choice(["dt", *NANOSECONDS]))
        kind, marked = rng.integers(3 + (depth < 2)), wires[: 1 + rng.integers(2)]
        if kind == 0:
            circuit.barrier(marked)
        elif kind < 3:
            circuit.delay(time, marked, unit, when=when)
        else:
            with circuit.box(duration=[None, time][rng.integers(2)], unit=unit):
                circuit.append(gate, wires)
                add(depth + 1)
        circuit.append(gate, wires)

    for _ in range(5):
        add(0)
    return circuit


def timelines(circuit, said=lambda *directive: directive):
    """For each wire, its operations and what a format says for its directives, in order."""
    events = [(k, 1, op.wires, (op.gate.name, op.wires, op.when)) for k, op in enumerate(circuit)]
    for d in circuit.directives:
        events.append((d.position, 0, d.wires, said(d.kind, d.duration and d.duration[:2], d.when)))
    events.sort(key=lambda event: event[:2])
    return [[event[3] for event in events if wire in event[2]] for wire in range(4)]


def in_version_2(kind, time, when):
    return (kind, time, when) if kind == "delay" and time[1] == "dt" and not when else BARRIER


def in_cirq(kind, time, when):
    if kind != "delay" or time[1] == "dt":
        return BARRIER
    return kind, (time[0] * NANOSECONDS[time[1]], "ns"), when


def through_json(circuit, folder):
    tnvm.save(circuit, folder / "c.json")
    return tnvm.load(folder / "c.json")


def everything(*directive):
    return directive


# The way there and back; what it says for a directive; and what else it can say.
FORMATS = {
    "JSON": (through_json, everything, "phase physical conditions"),
    "OpenQASM 2": (lambda c, _: qasm.loads(qasm.dumps(c)), in_version_2, "conditions"),
    "OpenQASM 3": (
        lambda c, _: qasm.loads(qasm.dumps(c, 3)),
        everything,
        "phase physical conditions",
    ),
    "Braket": (
        lambda c, _: qasm.loads(qasm.dumps(c, 3, braket=True)),
        everything,
        "phase physical conditions",
    ),
    "Qiskit": (lambda c, _: from_qiskit(to_qiskit(c)), everything, "phase physical conditions"),
    "Qiskit's reader": (
        lambda c, _: from_qiskit(qasm3.loads(qasm.dumps(c, 3))),
        everything,
        "phase physical conditions",
    ),
    "Qiskit's writer": (
        lambda c, _: qasm.loads(qasm3.dumps(to_qiskit(c))),
        everything,
        "physical conditions",
    ),
    "Cirq": (lambda c, _: from_cirq(to_cirq(c)), in_cirq, "phase conditions"),
    "BQSKit": (lambda c, _: from_bqskit(to_bqskit(c)), lambda *_: BARRIER, ""),
}


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("name", FORMATS)
def test_what_a_format_can_say_is_unchanged_and_no_gate_crosses_the_rest(name, seed, tmp_path):
    there_and_back, said, kept = FORMATS[name]
    circuit = random_circuit(seed, is_dynamic := "conditions" in kept and seed % 3 > 0)
    again = there_and_back(circuit, tmp_path)
    if name == "BQSKit":  # its phase is a first gate
        assert np.allclose(again.unitary(), circuit.unitary())
        del again[next(k for k, op in enumerate(again) if op.wires == (0,))]
    assert timelines(again) == timelines(circuit, said)
    assert again.physical == (circuit.physical and "physical" in kept)
    assert "phase" not in kept or np.cos(again.global_phase - circuit.global_phase) > 1 - 1e-15
    rho = random_density_matrix(np.random.default_rng(0), 16)
    if is_dynamic:
        assert_same_states(own_final_states(again, rho), own_final_states(circuit, rho))
    found = tnvm.optimize(again, seed=0, tries=50).circuit
    assert (timelines(found), found.physical) == (timelines(again), again.physical)
