"""Basis translation, before any pass has run."""

import math

import numpy as np
import oracle
import pytest
import sympy
from optimized import checked, distance, entanglers
from qiskit.transpiler import CouplingMap

import tnvm
from tnvm import Circuit, Gate, gates, optimize
from tnvm.decompose.kak import CX
from tnvm.transpiler.machine.hardware import hardware_for
from tnvm.transpiler.optimize import translate

IBM = ["rz", "sx", "cz"]
CUSTOM = Gate.from_qgl(
    "W(a,b,c) { [[cos(a)*e^(i*b), ~sin(a)*e^(~i*c)], [sin(a)*e^(i*c), cos(a)*e^(~i*b)]] }"
)
HALF_TURNS = Gate.from_qgl("Zpow(t) { [[1, 0], [0, e^(i*π*t)]] }")
GATE_SETS = [
    IBM,
    ["u3", "cx"],
    ["rx", "ry", "ecr"],
    ["r", "cz"],
    [CUSTOM, "cz"],
    [HALF_TURNS, "h", "cy"],
]
AGAINST = CouplingMap([(0, 1), (2, 1), (0, 2)])


def repeated(gate, wires, angles, width=3):
    circuit = Circuit(width)
    for x in angles:
        circuit.append(gate, wires, x)
    return circuit


def translated(circuit, gateset, coupling="all"):
    made, hardware = translate(circuit, gateset, coupling), hardware_for(circuit, gateset, coupling)
    assert all(hardware.allows(gate, wires) for gate, wires, *_ in made)
    assert made.parameters == circuit.parameters
    x = np.random.default_rng(0).uniform(-7, 7, circuit.num_params)
    assert distance(circuit, made, x) < 1e-8
    return made


@pytest.mark.parametrize("gateset", GATE_SETS)
@pytest.mark.parametrize(
    ("gate", "count"),
    [
        (gates.U3, 0),
        (gates.RY, 0),
        (gates.RZZ, 2),
        (gates.CU3, 2),
        (gates.XX_PLUS_YY, 2),
        (gates.FSIM, 3),
        (gates.CP.controlled(), 6),
    ],
)
def test_distinct_angles_get_the_fewest_entanglers(gate, count, gateset, rng):
    wires, angles = (2, 0, 1)[: len(gate.radices)], rng.uniform(-7, 7, (20, gate.num_params))
    made = translated(repeated(gate, wires, angles), gateset, AGAINST)
    assert len(entanglers(made)) == 20 * count


@pytest.mark.parametrize(("gateset", "each"), [(IBM, 1), (["u3", "iswap"], 2), (["r", "rzz"], 1)])
def test_matrices_of_every_class_get_their_count(gateset, each, rng):
    cores = {0: np.eye(4), 1: CX, 2: gates.ISWAP.matrix(), 3: gates.SWAP.matrix()}
    circuit, counts = Circuit(3), rng.integers(4, size=40).tolist()
    for count in counts:
        before, after = (np.kron(oracle.haar(2, rng), oracle.haar(2, rng)) for _ in range(2))
        circuit.append(Gate.from_matrix(after @ cores[count] @ before), rng.permutation(3)[:2])
    assert len(entanglers(translated(circuit, gateset, AGAINST))) == each * sum(counts)


def test_each_local_gate_gets_its_shortest_word_and_exact_simple_angles(rng):
    circuit = Circuit(4)
    for a, b, c in rng.uniform(0.1, 1.4, (20, 3)):
        for wire, x in enumerate([(0, a, -a), (0, a, b), (math.pi / 2, a, b), (a, b, c)]):
            circuit.append(gates.U3, wire, x)
        circuit.barrier()
    wires = [operation.wires[0] for operation in translated(circuit, IBM)]
    assert np.bincount(wires).tolist() == [0, 20, 60, 100]
    angles = [x[0] for _, _, x, *_ in translated(repeated(gates.RX, 0, [[0.3]]), IBM) if x]
    assert abs(angles[0]) == abs(angles[2]) == math.pi / 2


@pytest.mark.parametrize("tilt", [1e-15, 1e-13, 3e-12, 1e-9, 1e-7])
@pytest.mark.parametrize("gateset", [IBM, ["r", "cz"]])
def test_gates_close_to_shorter_ones(tilt, gateset, rng):
    circuit = Circuit(2)
    for centre in 0, math.pi / 2, math.pi:
        circuit.append(gates.U3, 0, [centre + tilt, *rng.normal(size=2)])
        circuit.append(gates.FSIM, (0, 1), [centre / 2 + tilt, centre - tilt])
        circuit.append(gates.CU3, (1, 0), [centre + tilt, tilt, rng.normal()])
    translated(circuit, gateset)


def test_qudits_go_by_their_general_gate_or_by_fits(rng):
    circuit = Circuit([3, 4])
    for wire in [0, 1] * 12:
        circuit.append(Gate.from_matrix(oracle.haar(3 + wire, rng), [3 + wire]), wire)
        circuit.barrier()
    givens = [gates.givens(3, 0, 1), gates.givens(3, 1, 2), gates.phase(3)]
    assert len(translated(circuit, [gates.unitary([3]), gates.unitary([4])])) == 24
    translated(circuit, [*givens, gates.unitary([4])])


def test_local_gates_with_no_closed_form_are_fitted(rng):
    assert len(translated(repeated(gates.U3, 0, rng.normal(size=(20, 3))), ["gpi2", "ms"])) <= 4


def test_conditions_and_free_parameters_are_translated(rng):
    circuit, shared = Circuit(3, [2]), tnvm.Parameter()
    circuit.append(gates.H, 0)
    circuit.measure(0, 0)
    for k in range(36):
        x = [[rng.normal()], [0.4], [shared], [sympy.Symbol("t") ** 2], None, [tnvm.Parameter()]][
            k % 6
        ]
        when = [None, {0: 0}, {0: 1}][rng.integers(3)]
        circuit.append(gates.RZZ, rng.permutation(3)[:2], x, when=when)
    assert len(entanglers(translated(circuit, IBM, AGAINST))) == 72


def test_a_conditioned_gate_leaves_the_phase_of_other_branches_alone():
    circuit = Circuit(1, [2])
    circuit.append(gates.P, 0, [1.0], when={0: 1})
    ((skipped, _),) = oracle.branches(translated(circuit, IBM), ())
    np.testing.assert_allclose(skipped, np.eye(2), rtol=0, atol=1e-14)


def test_an_entangler_against_the_coupling_is_turned_if_it_can_be(rng):
    gate, angles = gates.XX_PLUS_YY, rng.normal(size=(12, 2))
    angles[::3, 1] = 0  # then it is symmetric
    made = entanglers(translated(repeated(gate, (1, 0), angles), ["u3", gate], AGAINST))
    assert [x for _, _, x, *_ in made if list(x) in angles.tolist()] == [*map(tuple, angles[::3])]
    assert len(made) == 4 + 8 * 2 * 2


@pytest.mark.parametrize("gate", [gates.CX, gates.CY, gates.ECR])
def test_the_own_gates_serve_to_turn_a_gate_like_cx(gate):
    circuit = Circuit(3)
    for step in (gates.H, 0), (gates.S, 0), (gate, (1, 0)):
        circuit.append(*step)
    assert {*translated(circuit, None, AGAINST).count_ops()} <= {"H", "S", gate.name}


def test_many_small_turns_in_a_wide_gate_are_not_dropped(rng):
    circuit = Circuit(6)
    circuit.append(Gate.from_matrix(np.diag(np.exp(2e-9j * rng.normal(size=64)))), range(6))
    translated(circuit, IBM)


@pytest.mark.parametrize("gateset", [None, IBM, ["rx", "ry", "ecr"], ["u3", "iswap"]])
def test_a_long_circuit_of_distinct_angles_keeps_its_action(gateset, rng):
    kinds, circuit = [gates.U3, gates.RY, gates.CP, gates.RZX], Circuit(3)
    for k in range(2100):
        gate, wire = kinds[rng.integers(4)], int(rng.integers(2))
        wires = rng.permutation([wire, wire + 1])[: len(gate.radices)].tolist()
        simple, odd = rng.integers(3, size=3) * math.pi / 2, rng.normal(size=3) * 10 ** (k % 3)
        circuit.append(gate, wires, np.where(rng.random(3) < 0.2, simple, odd)[: gate.num_params])
    line = CouplingMap([(0, 1), (2, 1)]) if gateset else None
    found = checked(circuit, gateset=gateset, coupling=line, tries=None, timeout=0)
    if gateset:
        assert {name.lower() for name in found.circuit.count_ops()} == {*gateset}
        assert {operation.wires for operation in entanglers(found.circuit)} == {(0, 1), (2, 1)}


def test_a_refusal_names_the_gate_and_the_wires_of_the_circuit(rng):
    circuit = repeated(gates.RZZ, (2, 0), rng.normal(size=(20, 1)))
    with pytest.raises(ValueError, match=r"on wires \(2, 0\), which the coupling does not join"):
        optimize(circuit, gateset=IBM, coupling="line", timeout=0)
    with pytest.raises(ValueError, match=r"RZZ.* cannot be translated: .* no entangler"):
        optimize(circuit, gateset=["u3"], timeout=0)


@pytest.mark.parametrize("are_distinct", [False, True])
def test_a_translation_past_the_limit_is_refused(are_distinct, rng, monkeypatch):
    monkeypatch.setattr("tnvm.transpiler.passes.translate.MAX_STEPS", 1000)
    angles = rng.normal(size=(200, 1)) if are_distinct else np.full((200, 1), 0.3)
    assert len(translated(repeated(gates.CP.controlled(), (0, 1, 2), angles[:10]), IBM)) < 1000
    with pytest.raises(tnvm.ResourceError, match="passes the limit of 1,000 gates"):
        translated(repeated(gates.CP.controlled(), (0, 1, 2), angles), IBM)


@pytest.mark.parametrize(
    ("gate", "count"), [(gates.CCX, 6), (gates.C3X, 14), (gates.C4X, 30), (gates.CSWAP, 8)]
)
def test_library_gates_are_translated_as_is_known(gate, count):
    circuit = oracle.circuit_of(gate.radices, (gate, range(len(gate.radices))))
    assert len(entanglers(translated(circuit, ["u3", "cx"]))) == count


@pytest.mark.parametrize("names", ["u3", "rz sx x", "rz h", "rx ry", "p sx", "r", "rz gpi2"])
def test_local_gates_at_and_near_every_special_case(names, rng):
    for tilt in 0, math.pi / 2, math.pi, 1:
        for off in 0, 1e-14, 1e-11, 1e-8, 1e-5:
            x = [tilt + off, *rng.integers(4, size=2) * [math.pi / 2, 1]]
            assert len(translated(repeated(gates.U3, 0, [x], 1), names.split())) <= 5
