"""The decompositions that have a closed form."""

import math

import numpy as np
import oracle
import pytest
from qasm_oracle import assert_equal_up_to_phase

from tnvm import Gate, gates
from tnvm.decompose.controlled import lower, needs_numbers
from tnvm.decompose.euler import general_angles
from tnvm.decompose.kak import CX, kak, layers_between_cx
from tnvm.decompose.multi_qubit import Splitter


def product(radices, parts):
    matrix = np.eye(math.prod(radices), dtype=complex)
    for wires, part in parts:
        matrix = oracle.on_wires(part, wires, radices, matrix)
    return matrix


def wide_gates():
    rng = np.random.default_rng(0)

    def dense(*radices):
        return Gate.from_matrix(oracle.haar(math.prod(radices), rng), radices)

    return {
        "many controls": gates.X.controlled([2] * 7, [1, 0, 1, 1, 0, 1, 1]),
        "a controlled pair": dense(2, 2).controlled([2] * 4),
        "dense": dense(2, 2, 2, 2),
        "diagonal": Gate.from_matrix(np.diag(np.exp(1j * rng.normal(size=64)))),
        "permutation": Gate.from_matrix(np.eye(16)[rng.permutation(16)]),
        "one level": Gate.from_matrix(np.diag([1] * 127 + [1j])),
        "qudit controls": dense(3).controlled([4, 2, 3], [2, 0, [1, 2]]),
        "dense on qudits": dense(2, 3, 2),
        "relative phases": gates.RC3X,
    }


@pytest.mark.parametrize("name", wide_gates())
def test_wide_gates_split_exactly(name):
    gate = wide_gates()[name]
    parts = Splitter(gate.radices).pieces(gate, [])
    assert max(len(wires) for wires, _ in parts) == 2
    assert np.linalg.norm(product(gate.radices, parts) - oracle.matrix(gate), 2) < 1e-12


@pytest.mark.parametrize("radix", [3, 4, 7])
def test_the_angles_of_a_general_gate(radix, rng):
    constants = gates.shift(radix), gates.clock(radix), gates.fourier(radix)
    for wanted in (oracle.haar(radix, rng), *map(oracle.matrix, constants)):
        made = oracle.matrix(gates.unitary([radix]), general_angles(wanted))
        assert_equal_up_to_phase(made, wanted, atol=1e-14)


def test_kak_gives_the_fewest_cx(rng):
    matrices = [gate.matrix() for gate in (gates.SWAP, gates.CZ, gates.ISWAP, gates.CH)]
    matrices = np.array([*matrices, np.eye(4), *[oracle.haar(4, rng) for _ in range(30)]])
    assert kak(matrices).cx_counts.tolist() == [3, 1, 2, 1, 0] + [3] * 30
    for matrix in matrices:
        made = CX
        for layer in layers_between_cx(matrix):
            made = np.kron(*layer) @ CX @ made
        assert_equal_up_to_phase(made, matrix, atol=1e-13)


def test_a_users_rotation_is_lowered_without_its_angle():
    gate = Gate.from_qgl("G(t) { [[cos(t), ~sin(t)], [sin(t), cos(t)]] }").controlled()
    (step,) = lower(gate, [None])
    assert (step.name, step.controls, step.angles([0.25])) == ("ry", ((0, 1),), [0.5])
    assert not needs_numbers(gate)
    assert needs_numbers(Gate.from_qgl("Odd(a) { [[1, 0], [0, e^(i*a*a)]] }"))
