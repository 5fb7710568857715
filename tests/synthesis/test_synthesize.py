"""What `synthesize` makes. Each circuit is multiplied out again by Qiskit or Cirq."""

import functools
import itertools
import math

import networkx
import numpy as np
import oracle
import pytest
from qiskit.circuit.library import CXGate
from qiskit.synthesis import TwoQubitBasisDecomposer
from qiskit.transpiler import CouplingMap

import tnvm
from bench.targets import (
    C3X,
    CORNERS,
    ENTANGLERS,
    THREE_QUBITS,
    distance,
    haar,
    near_corners,
    planted,
    qft,
)
from tnvm import Gate, StateMap, Status, gates, synthesize
from tnvm.synthesis.job import as_synthesis_target

TOFFOLI, IBM = THREE_QUBITS["Toffoli"].matrix, ["rz", "sx", "x", "cz"]


def checked(target, *radices, seed=0, **options):
    found = synthesize(target, *radices, seed=seed, **options)
    assert found.success
    assert distance(found, target) <= found.error + 1e-14
    assert found.error <= options.get("max_error", 1e-8)
    assert found.entanglers == len(pairs(found)) == found.history[-1][1]
    return found


def until(count):
    return {"tries": 200_000, "callback": lambda found: found.entanglers <= count}


def pairs(found):
    return [operation.wires for operation in found.circuit if len(operation.wires) > 1]


def kinds(found):
    return {operation.gate for operation in found.circuit}


def depth(found):
    reached = [0] * len(found.circuit.radices)
    for a, b in pairs(found):
        reached[a] = reached[b] = max(reached[a], reached[b]) + 1
    return max(reached)


@pytest.mark.parametrize("coupling", ["all", "line"])
@pytest.mark.parametrize("name", THREE_QUBITS)
def test_the_default_call_gives_the_best_known_count(name, coupling):
    known = THREE_QUBITS[name]
    found = checked(known.matrix, coupling=coupling)
    if found.entanglers > known.best(coupling):  # a rare seed misses, and which depends on rounding
        found = checked(known.matrix, coupling=coupling, seed=1)
    assert found.entanglers == known.best(coupling)
    assert kinds(found) == {gates.U3, gates.CX}
    assert coupling == "all" or all(abs(a - b) == 1 for a, b in pairs(found))


@pytest.mark.parametrize("radices", [(2,), (2, 2), (2, 2, 2), (3, 2), (2,) * 6])
def test_the_identity_and_products_are_proven_at_once(radices, rng):
    found = checked(np.eye(math.prod(radices)), radices)
    assert (len(found.circuit), found.status) == (0, Status.CONVERGED)
    product = np.eye(1)
    for radix in radices:
        product = np.kron(product, haar(radix, rng))
    found = checked(product, radices)
    assert (len(found.circuit), found.entanglers) == (len(radices), 0)
    assert (found.status, found.tries <= 2) == (Status.CONVERGED, True)


@pytest.mark.parametrize("entangler", ["cx", "cz", "ecr"])
def test_two_qubits_are_proven_without_a_search(entangler):
    for target, count in zip([*CORNERS.values(), haar(4, 0)], (0, 1, 2, 3, 3), strict=True):
        found = checked(target, gateset=["u3", entangler])
        assert (found.entanglers, found.status) == (count, Status.CONVERGED)
        assert found.tries == 0


def test_two_qubit_counts_are_those_of_qiskit():
    decomposer = TwoQubitBasisDecomposer(CXGate())
    for count, seed in itertools.product(range(4), range(5)):
        target = planted(2, count, gates.CX, seed)
        assert checked(target).entanglers == decomposer.num_basis_gates(target)


def test_a_hair_away_from_a_corner_takes_at_most_three():
    for target in near_corners([1e-12, 3e-9, 2e-8, 1e-6, 1e-3], seed=0):
        found = checked(target)
        assert (found.entanglers <= 3, found.status) == (True, Status.CONVERGED)


def test_a_larger_error_buys_fewer_gates():
    steps = (gates.CX, (0, 1)), (gates.RX, 0, [3e-6]), (gates.CX, (0, 1))
    target = oracle.unitary(oracle.circuit_of(2, *steps), [])
    assert checked(target).entanglers == 2
    assert len(checked(target, max_error=1e-4).circuit) == 0
    counts = [checked(haar(8, 2), max_error=error).entanglers for error in (1e-8, 0.4, 1.0, 2.1)]
    assert counts == sorted(set(counts), reverse=True)
    assert counts[-1] == 0


@pytest.mark.parametrize("seed", range(5))
def test_toffoli_comes_as_people_would_write_it(seed):
    found = checked(TOFFOLI, gateset=IBM, seed=seed)
    assert (found.entanglers, len(found.circuit) <= 36) == (6, True)
    assert set(found.circuit.count_ops()) <= {"RZ", "SX", "X", "CZ"}
    allowed = {k * math.pi / 4 for k in range(-3, 5) if k}
    assert {angle for operation in found.circuit for angle in operation.params} <= allowed


def test_a_rounded_target_stands_for_its_nearest_unitary():
    found = synthesize(qft(3).round(6), seed=0)
    assert (found.success, found.entanglers) == (True, 6)
    assert distance(found, qft(3)) < 1e-5


ROUNDINGS = {
    "3 decimals": (lambda array: array.round(3), 1e-2),
    "6 decimals": (lambda array: array.round(6), 1e-5),
    "8 decimals": (lambda array: array.round(8), 1e-7),
    "complex64": (lambda array: array.astype(np.complex64), 1e-6),
    "widened again": (lambda array: array.astype(np.complex64).astype(complex), 1e-6),
    "both": (lambda array: array.round(5).astype(np.complex64), 1e-4),
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_a_rounded_product_needs_no_entangler(rounding):
    rounded, error = ROUNDINGS[rounding]
    factors = [[[np.cos(a), np.sin(a)] for a in (0.3, 0.5, 0.7, 0.9)]]
    for seed in range(8):
        unitaries = [haar(2, 10 * seed + k) for k in range(2 + seed % 3)]
        factors += [unitaries, [unitary[:, 0] for unitary in unitaries]]
        factors += [[np.diag(np.exp(1j * np.angle(unitary[0]))) for unitary in unitaries]]
    for product in (functools.reduce(np.kron, each) for each in factors):
        found = synthesize(rounded(product), seed=0)
        assert (found.entanglers, found.success, found.status) == (0, True, Status.CONVERGED)
        assert distance(found, product) < error


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_a_rounded_state_map_needs_no_entangler(rounding):
    rounded, inputs = ROUNDINGS[rounding][0], haar(4, 2)[:, :2]
    outputs = np.kron(haar(2, 0), haar(2, 1)) @ inputs
    found = synthesize(StateMap(rounded(inputs), rounded(outputs)), seed=0)
    assert (found.entanglers, found.success) == (0, True)


@pytest.mark.parametrize(
    "exact",
    [
        [0.6, 0, 0, 0.8],
        [0.352, 0, 0, 0.936],
        np.complex64([0.5, 0.5, 0.5, -0.5]),
        np.eye(4, dtype=np.complex64)[[0, 1, 3, 2]],
        np.kron([[0.6, -0.8], [0.8, 0.6]], np.eye(2))[[0, 1, 3, 2]],
    ],
)
def test_short_exact_entries_get_no_loose_tolerance(exact):
    assert as_synthesis_target(exact, None, "phase", None).max_error == 1e-8


@pytest.mark.parametrize("state", [[1, 0, 0, 1e-3], [1, 0, 0, 1e-6], [0.6, 0.8, 0, 1e-4]])
def test_a_small_amplitude_is_not_taken_for_rounding(state):
    assert synthesize(state, seed=0).entanglers == 1


def test_the_global_phase_is_exact():
    steps = [(gate, 0) for gate in (gates.X, gates.Z, gates.X, gates.Z)]
    found = synthesize(oracle.circuit_of(1, *steps))
    assert (len(found.circuit), found.circuit.global_phase) == (0, math.pi)


@pytest.mark.parametrize(
    ("basis", "target", "length"),
    [
        (["rz", "sx", "x"], gates.X.matrix(), 1),
        (["rz", "sx", "x"], gates.T.matrix(), 1),
        (["rz", "sx", "x"], gates.Y.matrix(), 2),
        (["rz", "sx", "x"], gates.H.matrix(), 3),
        (["rz", "sx", "x"], haar(2, 0), 5),
        (["rx", "ry"], haar(2, 0), 3),
        (["rz", "h"], haar(2, 0), 5),
        (["r"], haar(2, 0), 2),
        (["u1", "u2", "u3"], gates.H.matrix(), 1),
        ([gates.GPI, gates.GPI2], haar(2, 0), 3),
        ([gates.PHASED_XZ], haar(2, 0), 1),
    ],
)
def test_a_local_gate_takes_the_fewest_of_the_basis(basis, target, length):
    assert len(checked(target, gateset=basis).circuit) == length


@pytest.mark.parametrize(
    ("gateset", "count"),
    [
        (["u3", "iswap"], 3),
        ([gates.U3, gates.SQRT_ISWAP], 3),
        ([gates.U3, gates.FSIM], 2),
        (["rx", "rz", "rzz"], 3),
        (["u3", "cx", "swap", "rxx"], 3),
        ([gates.GPI, gates.GPI2, gates.MS], 3),
        ([gates.U3, gates.unitary([2, 2])], 1),
    ],
)
def test_only_the_gates_asked_for(gateset, count):
    found = checked(haar(4, 3), gateset=gateset)
    assert found.entanglers <= count
    names = {getattr(gate, "name", gate).upper() for gate in gateset}
    assert {gate.name.upper() for gate in kinds(found)} <= names


def test_weak_entanglers_and_physical_units():
    weak = gates.RZZ.bind([math.pi / 8])
    assert checked(CORNERS["CZ"], gateset=[gates.U3, weak]).entanglers == 4
    drive = Gate.from_qgl("Drive(t) { [[cos(2e7*t), ~i*sin(2e7*t)], [~i*sin(2e7*t), cos(2e7*t)]] }")
    shift = Gate.from_qgl("Shift(t) { [[1,0,0,0], [0,1,0,0], [0,0,1,0], [0,0,0,e^(i*t/900)]] }")
    found = checked(gates.CX.matrix(), gateset=[drive, gates.RZ, shift])
    assert found.entanglers == 1
    assert kinds(found) <= {drive, gates.RZ, shift}


def test_an_entangler_on_three_wires():
    found = checked(THREE_QUBITS["Fredkin"].matrix, gateset=["u3", "cx", "ccx"])
    assert found.entanglers == 3


@pytest.mark.parametrize("graph", [CouplingMap, networkx.DiGraph])
def test_directions_bind_in_a_directed_graph(graph):
    found = checked(TOFFOLI, coupling=graph([(1, 0), (1, 2)]))
    assert (found.entanglers, set(pairs(found))) == (8, {(1, 0), (1, 2)})
    assert pairs(checked(gates.CX.matrix(), coupling=graph([(1, 0)]))) == [(1, 0)]


def test_directions_are_free_in_a_list():
    assert len(checked(gates.CX.matrix(), coupling=[(1, 0)]).circuit) == 1


def test_a_coupling_in_pieces_serves_a_target_in_pieces():
    found = checked(np.kron(haar(4, 0), CORNERS["CZ"]), coupling=[(0, 1), (2, 3)], **until(4))
    assert sorted(map(sorted, pairs(found))) == [[0, 1]] * 3 + [[2, 3]]


def test_freedom_brings_a_target_within_reach(rng):
    assert len(checked(CORNERS["CZ"], coupling=[], up_to="diagonal").circuit) == 0
    assert len(checked(CORNERS["SWAP"], coupling=[], up_to="permutation").circuit) == 0
    assert checked(CORNERS["CZ"] @ np.ones(4) / 2, coupling=[], up_to="diagonal").entanglers == 0
    inputs = haar(4, rng)[:, :2]
    outputs = np.kron(haar(2, rng), haar(2, rng)) @ inputs
    assert checked(StateMap(inputs, outputs), coupling=[]).entanglers == 0


def test_states(rng):
    ghz = np.eye(16)[[0, 15]].sum(axis=0) / math.sqrt(2)
    found = checked(ghz)
    assert (found.entanglers, found.status) == (3, Status.CONVERGED)
    assert checked(oracle.random_state(4, rng)).entanglers == 1
    assert checked(oracle.random_state(8, rng)).entanglers == 3
    assert checked(oracle.random_state(32, rng), **until(14)).entanglers <= 14
    assert checked(oracle.random_state(9, rng), [3, 3]).entanglers == 1


def test_state_maps(rng):
    columns = np.eye(8)[:, ::2]
    assert checked(StateMap(columns, TOFFOLI @ columns)).entanglers <= 4
    inputs = np.array([oracle.random_state(4, rng) for _ in range(2)]).T  # not orthogonal
    assert checked(StateMap(inputs, haar(4, rng) @ inputs)).entanglers == 2


def test_gates_and_circuits_bring_their_radices():
    found = synthesize(gates.csum(3), seed=0)
    assert (found.circuit.radices, found.entanglers, found.success) == ((3, 3), 1, True)
    circuit = oracle.circuit_of([2, 3], (gates.shift(3).controlled(), (0, 1)), phase=0.3)
    found = synthesize(circuit, seed=0)
    assert found.circuit.radices == (2, 3)
    assert distance(found, oracle.unitary(circuit, [])) <= 1e-8


def test_qudits_and_mixed_registers():
    assert checked(haar(9, 0), [3, 3]).entanglers == 6
    assert checked(haar(6, 0), [2, 3]).entanglers <= 5
    basis = [gates.givens(3, 0, 1), gates.givens(3, 1, 2), gates.phase(3)]
    assert kinds(checked(haar(3, 0), gateset=basis)) == set(basis)


def test_freer_targets():
    found = checked(TOFFOLI, up_to="diagonal")
    assert found.entanglers == 3
    assert np.allclose(np.abs(found.correction), np.eye(8))
    found = checked(CORNERS["iSWAP"], up_to="permutation")
    assert found.entanglers == 1
    assert np.array_equal(found.correction, CORNERS["SWAP"])
    assert checked(qft(3), up_to="permutation").entanglers <= 6


def test_depth_or_count_comes_first():
    ghz = np.eye(64)[[0, 63]].sum(axis=0) / math.sqrt(2)
    found = checked(ghz, objective="depth", tries=2000)
    assert (found.entanglers, depth(found)) == (5, 3)
    target = planted(4, 5, gates.CX, 1)
    by_count, by_depth = (checked(target, objective=o, tries=1500) for o in ("count", "depth"))
    assert by_count.entanglers <= by_depth.entanglers
    assert depth(by_depth) <= depth(by_count)


@pytest.mark.parametrize(
    ("name", "wires", "count"),
    [
        *[(name, *size) for name in ("CX", "iSWAP", "RZZ") for size in ((3, 5), (4, 4))],
        ("CX", 5, 2),
        ("CSUM", 2, 2),
        ("CSUM", 3, 2),
    ],
)
def test_planted_circuits_come_back(name, wires, count):
    entangler = ENTANGLERS[name]
    local, radices = gates.unitary(entangler.radices[:1]), entangler.radices[:1] * wires
    for seed in range(2):
        target = planted(wires, count, entangler, seed)
        found = checked(target, radices, gateset=[local, entangler], **until(count))
        assert found.entanglers <= count
        assert kinds(found) == {local, entangler}


def test_a_generic_target_starts_at_its_counting_bound():
    assert checked(haar(16, 0), **until(61)).entanglers == 61


@pytest.mark.parametrize("seed", range(30))
def test_the_error_is_a_true_bound_for_any_job(seed):
    rng = np.random.default_rng(seed)
    radices = [(2, 2), (2, 3), (2, 2, 2), (3,), (2, 2, 2)][seed % 5]
    circuit = oracle.random_circuit(rng, radices, int(rng.integers(1, 5)))
    unitary = oracle.unitary(circuit, oracle.angles(circuit, rng))
    inputs = haar(len(unitary), rng)[:, :2]
    target = [unitary, unitary[:, 0], StateMap(inputs, unitary @ inputs)][rng.integers(3)]
    options = {
        "gateset": IBM if set(radices) == {2} and rng.random() < 0.5 else None,
        "coupling": rng.choice(["all", "line"]),
        "up_to": rng.choice(["phase", "phase", "diagonal", "permutation"]),
        "max_error": rng.choice([1e-11, 1e-8, 1e-3, 0.3]),
        "objective": rng.choice(["count", "depth"]),
    }
    found = checked(target, radices, seed=seed, **options)
    for gate, _, params, *_ in found.circuit:
        matrix = oracle.matrix(gate, params)
        assert not np.allclose(matrix, matrix[0, 0] * np.eye(len(matrix)), rtol=0, atol=1e-13)
        assert all(abs(angle) <= 2 * math.pi for angle in params)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (TOFFOLI, {"gateset": ["h", "t", "cx"]}, "only H, T .* continuous parameters; add u3"),
        (TOFFOLI, {"gateset": ["rz", "cx"]}, "RZ cannot make every unitary .* add u3"),
        (TOFFOLI, {"gateset": ["rz", "x", "cx"]}, "cannot make every unitary"),
        (TOFFOLI, {"gateset": []}, "no gates for a wire of radix 2"),
        (TOFFOLI, {"gateset": ["u3"]}, "no entangler .* such as cx"),
        (TOFFOLI, {"gateset": ["u3", "swap"]}, "no entangler"),
        (TOFFOLI, {"gateset": ["u3"], "up_to": "diagonal"}, "no entangler"),
        (TOFFOLI, {"coupling": [(0, 1)]}, r"entangles wires \[0, 1\] with \[2\].* add an edge"),
        (np.array([1, 0, 0, 1]) / 2**0.5, {"coupling": [], "up_to": "diagonal"}, "entangles"),
        (TOFFOLI, {"coupling": [(0, 1)], "up_to": "diagonal"}, "entangles wires"),
        (TOFFOLI, {"coupling": [(0, 1)], "up_to": "permutation"}, "entangles wires"),
        (StateMap(np.eye(4), CORNERS["CZ"]), {"coupling": []}, "entangles wires"),
        (TOFFOLI, {"coupling": [(0, 3)]}, "wire 3"),
        (TOFFOLI, {"gateset": ["u3", "cnot!"]}, "unknown name 'cnot!'"),
        (TOFFOLI, {"gateset": "u3,cx"}, "list each gate apart"),
        (TOFFOLI, {"gateset": [np.eye(2)]}, "Gate.from_matrix"),
        (TOFFOLI, {"objective": "speed"}, "objective"),
        (TOFFOLI, {"max_error": 0}, "max_error"),
        (TOFFOLI, {"max_error": math.nan}, "max_error"),
        (TOFFOLI, {"tries": 0}, "tries"),
        (TOFFOLI, {"threads": 0}, "threads"),
        (TOFFOLI, {"executor": 3}, "executor"),
        (TOFFOLI, {"callback": 3}, "callback"),
        (TOFFOLI, {"radices": [3, 3]}, "9"),
        (haar(9, 0), {"radices": [3, 3], "gateset": ["u3", "cx"]}, r"gates.unitary\(\[3\]\)"),
        (np.eye(128), {}, "up to 1,024 rows and 4,096 entries"),
        (np.eye(17), {}, "up to 16 levels"),
        (tnvm.Circuit(60), {}, "up to 1,024 rows"),
        (np.ones((4, 4)), {}, "unitary"),
        (np.full((4, 4), math.nan), {}, "finite"),
        (np.eye(1), {}, "shape"),
        (gates.RZZ, {}, "parameter"),
    ],
)
def test_refusals_name_their_cause(target, options, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        synthesize(target, **options)


@pytest.mark.parametrize("entangler", [gates.SYC, gates.FSIM.bind(1.3, 0.5), gates.ISWAP])
def test_the_default_call_recovers_four_gates_that_are_unlike_cx(entangler):
    targets = [planted(3, 4, entangler, seed) for seed in range(500, 505)]
    counts = [checked(target, gateset=[gates.U3, entangler]).entanglers for target in targets]
    assert sorted(counts)[-2] <= 4  # one in fifty is missed


def test_the_default_call_finds_the_structure_of_c3x_on_a_line():
    assert checked(C3X.matrix, coupling="line").entanglers <= 24
