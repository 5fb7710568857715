"""A circuit with free parameters gets about the count that it gets at fixed angles."""

import itertools
import os
from pathlib import Path

import numpy as np
import oracle
import pytest

import tnvm
from tnvm import Circuit, gates

OPTIONS = {"gateset": ["rz", "sx", "x", "cx"], "coupling": "all", "seed": 0}


def freed(circuit):
    """With a free parameter for each rotation that is not a Clifford gate."""
    free = Circuit(circuit.radices)
    for gate, wires, params, *_ in circuit:
        is_clifford = np.allclose(np.sin(2 * np.array(params)), 0, atol=1e-12)
        if is_clifford:
            free.append(gate, wires, params)
        else:
            free.append(gates.RZ, wires)
    return free


def assert_about_as_good(circuit, rng, tries):
    x = rng.uniform(-3, 3, circuit.num_params)
    free, fixed = (tnvm.optimize(c, **OPTIONS, tries=tries) for c in (circuit, circuit.bind(x)))
    assert free.entanglers <= 1.15 * fixed.entanglers
    state = oracle.random_state(2 ** len(circuit.radices), rng)[:, None]
    wanted, made = (oracle.applied(c, x, state) for c in (circuit, free.circuit))
    assert np.linalg.norm(wanted - made) <= 1e-9
    return free


@pytest.mark.parametrize("name", ["LiH_frz_JW_sto3g", "NH_frz_BK_sto3g"])
def test_uccsd(name, rng):
    if not (path := Path(os.environ.get("TNVM_HARDWARE", "absent"), f"{name}.qasm")).exists():
        pytest.skip("set TNVM_HARDWARE to a folder with the UCCSD files")
    circuit = freed(tnvm.qasm.load(path).without_final_measurements())
    assert circuit.num_params > 100
    assert assert_about_as_good(circuit, rng, 20_000).entanglers < circuit.count_ops()["CX"] / 3


def test_qaoa_with_shared_parameters(rng):
    circuit = Circuit(6)
    for layer in range(2):
        for pair in itertools.combinations(range(6), 2):
            circuit.append(gates.RZZ, pair, [f"gamma{layer}"])
        for wire in range(6):
            circuit.append(gates.RX, wire, [f"beta{layer}"])
    assert assert_about_as_good(circuit, rng, 10_000).entanglers < 50


def test_free_gates_are_translated_and_never_left_off_the_gate_set(rng):
    circuit = oracle.circuit_of(2, (gates.U3, 0), (gates.P, 1), (gates.CP, (0, 1)))
    found = assert_about_as_good(circuit, rng, 100)
    assert found.success and found.circuit.count_ops().keys() <= {"RZ", "SX", "X", "CX", "GPHASE"}
