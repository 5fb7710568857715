"""The parts of `optimize`, each alone: none may change the unitary."""

import contextlib
import itertools
import math

import numpy as np
import oracle
import pytest
from optimized import checked, clifford_t
from oracle import circuit_of
from qasm_oracle import assert_equal_up_to_phase
from tnvm.synthesis.optimizer import ways
from tnvm.synthesis.optimizer.errands import Errand, Task
from tnvm.synthesis.optimizer.network import Network
from tnvm.synthesis.optimizer.plan import plan_for
from tnvm.synthesis.optimizer.speller import Speller
from tnvm.synthesis.optimizer.steps import CZ, LOCAL, Body, count_of, placed
from tnvm.synthesis.optimizer.stretches import Stretch, cut
from tnvm.synthesis.optimizer.tidy import tidied
from tnvm.synthesis.optimizer.translate import translated
from tnvm.synthesis.optimizer.windows import Windows

from tnvm import Gate, gates
from tnvm.decompose.euler import general_angles
from tnvm.decompose.multi_qubit import Splitter


def prepared(circuit, gateset=("u3", "cx"), coupling="all"):
    plan = plan_for(circuit, gateset, coupling, False, 0)
    return plan, translated(plan, circuit).steps


def product(radices, parts):
    matrix = np.eye(math.prod(radices), dtype=complex)
    for wires, part in parts:
        matrix = oracle.on_wires(part, wires, radices, matrix)
    return matrix


def assert_stands_for(plan, body, steps):
    ours, theirs = (
        product(
            plan.radices,
            [(on, x if k == LOCAL else oracle.matrix(plan.entanglers[k], x)) for k, on, x in own],
        )
        for own in (body.steps, steps)
    )
    assert np.linalg.norm(np.exp(1j * body.phase) * ours - theirs, 2) <= body.error + 3e-14 < 1e-9


@pytest.mark.parametrize("seed", range(20))
def test_annealing_keeps_the_unitary_and_the_coupling(seed):
    rng, width = np.random.default_rng(seed), 2 + seed % 5
    pairs = [(k, k + 1) for k in range(width - 1)] + [(0, width - 1)] if seed % 2 else None
    circuit = clifford_t(rng, width, 90, pairs)
    circuit.insert(seed, gates.U3, 0, rng.normal(size=3))
    plan, steps = prepared(circuit, coupling=pairs or "all")
    ((body, _),) = Errand([Task(ways.annealed, plan, steps, 1 + 5 * seed, seed, 0, 1e-10)], 600)()
    assert_stands_for(plan, body, steps)
    assert count_of(body.steps) < count_of(steps)
    used = {frozenset(step.wires) for step in body.steps if step.kind == CZ}
    assert pairs is None or used <= {*map(frozenset, pairs)}


def test_rotations_merge_across_the_circuit_unless_another_is_in_the_way():
    around = [(gates.T, 1), (gates.SWAP, (0, 1)), (gates.CX, (0, 2)), (gates.RZ, 0, [0.1])]
    blocked = [*around[:3], (gates.RX, 0, [0.2]), around[3]]
    found = [
        Network(prepared(circuit_of(3, *own))[1], 3, 1e-12).rotations for own in (around, blocked)
    ]
    assert list(map(len, found)) == [1, 3]


def test_t_gates_are_found_again_in_their_product():
    run = Gate.from_matrix(
        (gates.T @ gates.H @ gates.T @ gates.H @ gates.T @ gates.H @ gates.T).matrix()
    )
    rotations = Network(prepared(circuit_of(1, (run, 0)))[1], 1, 1e-12).rotations
    assert [abs(angle) for _, angle in rotations] == pytest.approx([math.pi / 4] * 4)


@pytest.mark.parametrize("gateset", [["u3", "cx"], ["u3", "rzz", "iswap"]])
def test_windows_and_tidying_keep_the_unitary(gateset, rng):
    plan, steps = prepared(clifford_t(rng, 4, 50), gateset)
    with contextlib.ExitStack() as loans:
        (windows := Windows(Task(None, plan, steps, 0, 0, 1e-11, 1e-11), loans)).run(1500)
        body = windows.best()
    assert count_of(body.steps) < count_of(steps)
    assert_stands_for(plan, body, steps)
    assert_stands_for(plan, tidied(plan, body.steps, 1e-10, lambda: True), body.steps)


@pytest.mark.parametrize("is_backwards", [False, True])
def test_stretches_keep_to_their_sizes_and_join_again(is_backwards, rng):
    circuit = clifford_t(rng, 7, 200)
    circuit.insert(90, gates.ISWAP, (5, 2))
    plan, steps = prepared(circuit, ["u3", "cx", "iswap"])
    joined, parts = [], list(cut(steps, [CZ], 4, itertools.repeat(3), is_backwards))
    assert [part.wires for part in parts if not isinstance(part, Stretch)] == [(5, 2)]
    for part in parts:
        if isinstance(part, Stretch):
            assert len(part.wires) <= 4 and count_of(part.steps) <= 3
        joined += placed(part.steps, part.wires) if isinstance(part, Stretch) else [part]
    assert_stands_for(plan, Body(joined), steps)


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


@pytest.mark.parametrize(
    ("gate", "count"), [(gates.CCX, 6), (gates.C3X, 14), (gates.C4X, 30), (gates.CSWAP, 8)]
)
def test_library_gates_are_translated_as_is_known(gate, count):
    circuit = circuit_of(gate.radices, (gate, range(len(gate.radices))))
    assert checked(circuit, gateset=["u3", "cx"], timeout=0).entanglers == count


@pytest.mark.parametrize("names", ["U3", "RZ SX X", "RZ H", "RX RY", "P SX", "R", "RZ GPI2"])
def test_local_gates_are_spelled_at_and_near_every_special_case(names, rng):
    speller = Speller(tuple(getattr(gates, name) for name in names.split()), 2, False, 1e-12)
    for tilt, off in itertools.product((0, math.pi / 2, math.pi, 1), (0, 1e-14, 1e-11, 1e-8, 1e-5)):
        wanted = 1j * oracle.matrix(
            gates.U3, [tilt + off, *rng.integers(4, size=2) * [math.pi / 2, 1]]
        )
        calls, _, phase, error = speller(wanted)
        made = product([2], [((0,), oracle.matrix(gate, x)) for gate, x in calls])
        assert np.linalg.norm(np.exp(1j * phase) * made - wanted, 2) <= error + 1e-15 < 2e-12
    assert speller(-np.eye(2, dtype=complex)).calls == []


@pytest.mark.parametrize("radix", [3, 4, 7])
def test_the_angles_of_a_general_gate(radix, rng):
    constants = gates.shift(radix), gates.clock(radix), gates.fourier(radix)
    for wanted in (oracle.haar(radix, rng), *map(oracle.matrix, constants)):
        made = oracle.matrix(gates.unitary([radix]), general_angles(wanted))
        assert_equal_up_to_phase(made, wanted, atol=1e-14)
