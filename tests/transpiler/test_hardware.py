"""A result keeps to its hardware, and is never worse than its input by the cost."""

import itertools
import json
import math
import pickle
from pathlib import Path

import numpy as np
import oracle
import pytest
from optimized import checked, entanglers, program
from oracle import circuit_of

import tnvm
from tnvm import Circuit, Hardware, gates, optimize
from tnvm.transpiler.cost import Cost, count_rotations
from tnvm.transpiler.ir.conversion import program_of
from tnvm.transpiler.machine.basis import Basis
from tnvm.transpiler.machine.hardware import fitted_to

CLIFFORD_T = ["h", "s", "sdg", "t", "tdg", "x", "cx"]
LOCAL_SETS = [["u3"], ["rz", "sx", "x"], ["rx", "ry"], ["r"], ["rz", "h"], CLIFFORD_T[:-1]]
ENTANGLERS = ["cx", "cz", "ecr", "rzz", "iswap", "cp"]
TOF_3 = "ccx q[0],q[1],q[4]; ccx q[2],q[4],q[3]; ccx q[0],q[1],q[4];"


def random_hardware(rng, width):
    pairs = [*itertools.permutations(range(width), 2)]
    gateset = dict.fromkeys(LOCAL_SETS[rng.integers(len(LOCAL_SETS))])
    for name in rng.choice(ENTANGLERS, rng.integers(1, 3), replace=False).tolist():
        gateset[name] = [pairs[k] for k in rng.permutation(len(pairs))[:width]]
    wires = [(wire,) for wire in range(width)]
    errors = {
        (name, on): 10 ** rng.uniform(-3, -1) * (1 if places else 0.05 * (name != "rz"))
        for name, places in gateset.items()
        for on in places or wires
    }
    bounds = {"rzz": [(0, math.pi / 2)]} if "rzz" in gateset and rng.random() < 0.5 else None
    errors = errors if rng.random() < 0.5 else None
    return Hardware(gateset, "all", radices=width, errors=errors, bounds=bounds)


def random_circuit_on(hardware, rng, length):
    circuit, offered = Circuit(hardware.radices), [*hardware.places.items()]
    for k in rng.integers(len(offered), size=length):
        gate, places = offered[k]
        wires = rng.choice(sorted(places) if places else [*zip(range(len(hardware.radices)))])
        x = rng.choice([math.pi / 4, math.pi / 2, rng.uniform(0, 1.5)], gate.num_params)
        circuit.append(gate, wires.tolist(), None if rng.random() < 0.05 else x)
    return circuit


@pytest.mark.parametrize("seed", range(48))
def test_no_result_is_worse_than_its_input_or_off_its_hardware(seed):
    rng = np.random.default_rng(seed)
    hardware = random_hardware(rng, 3 + seed % 2)
    circuit = random_circuit_on(hardware, rng, 10 + seed)
    objective = "error" if hardware.errors else ["count", "depth"][seed % 3 == 0]
    found = checked(circuit, hardware=hardware, objective=objective, tries=200).circuit
    assert all(hardware.allows(*operation[:3]) for operation in found)
    cost = Cost(Basis(fitted_to(hardware, circuit)), objective)
    before, after = (cost.score(program_of(c, hardware).steps) for c in (circuit, found))
    assert after <= before
    if hardware.errors:
        errors = [
            sum(-math.log1p(-hardware.errors.get(o[:2], 0)) for o in c) for c in (circuit, found)
        ]
        assert errors[1] <= errors[0] + 1e-7


def test_the_error_objective_avoids_a_bad_edge():
    errors = {("cx", (0, 1)): 1e-3, ("cx", (1, 2)): 1e-3, ("cx", (0, 2)): 0.2}
    hardware = Hardware(["u3", "cx"], "all", errors=errors)
    circuit = program("cx q[0],q[1]; cx q[1],q[2]; cx q[0],q[1]; cx q[1],q[2];", 3)
    assert checked(circuit, hardware=hardware, objective="count").entanglers == 1
    assert {0, 2} not in [{*o.wires} for o in checked(circuit, hardware=hardware).circuit]


def test_by_default_only_the_inputs_gates_pairs_and_directions(rng):
    hardware = Hardware({"rz": None, "sx": None, "x": None, "ecr": [(1, 0), (1, 2), (3, 2)]}, "all")
    circuit = random_circuit_on(fitted_to(hardware, Circuit(4)), rng, 120)
    found = checked(circuit).circuit
    assert all(hardware.allows(*operation[:3]) for operation in found)
    assert len(entanglers(found)) < len(entanglers(circuit))


def test_small_pulses_stay_small():
    circuit = circuit_of(2, *[(g, (0, 1), [0.1]) for g in (gates.RXX, gates.RYY, gates.RZZ)])
    found = checked(circuit, gateset=["rz", "rx", "ry", "rzz"]).circuit
    assert [abs(operation.params[0]) for operation in entanglers(found)] == pytest.approx([0.1] * 3)


@pytest.mark.parametrize("gateset", [None, CLIFFORD_T])
def test_t_gates_never_grow(gateset):
    circuit = program("t q[0]; h q[1]; cx q[0],q[1]; h q[1]; cx q[0],q[1];", 2)
    found = checked(circuit, gateset=gateset)
    assert count_rotations(found.circuit) == (1, 0)
    assert gateset is None or found.entanglers == 1


def test_clifford_and_t_serve_where_the_input_is_exact_in_them():
    found = checked(program(TOF_3, 5), gateset=CLIFFORD_T, coupling="all")
    assert {name.lower() for name in found.circuit.count_ops()} <= {*CLIFFORD_T}
    assert found.entanglers < 18 and count_rotations(found.circuit) == (15, 0)
    with pytest.raises(tnvm.TnvmError, match=r"'CP\(0.3\)' cannot be translated exactly"):
        optimize(program("t q[0]; cp(0.3) q[0],q[1];"), gateset=CLIFFORD_T)


@pytest.mark.parametrize("seed", range(8))
def test_exact_angles_stay_exact(seed):
    options = {"gateset": ["rz", "h", "cx"], "coupling": "all", "seed": seed, "tries": 4000}
    found = checked(program(TOF_3, 5), **options).circuit
    assert all(x / (math.pi / 4) in range(-4, 5) for operation in found for x in operation.params)


def test_no_local_gates_are_added_for_nothing():
    text = "h q[0]; cx q[0],q[1]; cx q[1],q[2]; cx q[2],q[3]; cx q[0],q[1]; cx q[0],q[1];"
    assert len(checked(program(text), gateset=["u3", "cx"]).circuit) == 4


def test_a_qft_that_saves_nothing_is_no_worse():
    circuit = Circuit(4)
    for a in range(4):
        circuit.append(gates.H, a)
        for b in range(a + 1, 4):
            circuit.append(gates.CP, (b, a), [math.pi / 2 ** (b - a)])
    found = checked(circuit).circuit
    assert found.count_ops() == circuit.count_ops() and found.depth <= circuit.depth


@pytest.mark.parametrize("width", [64, 300])
def test_a_fan_out_cancels_itself_at_any_width(width):
    circuit = circuit_of(width, *[(gates.CX, (0, k)) for k in range(1, width)] * 2)
    assert len(optimize(circuit, timeout=0).circuit) == 0


def test_ten_thousand_layers_on_two_qubits_need_no_search(rng):
    circuit = oracle.line(2, 10_000)
    found = optimize(circuit := circuit.bind(oracle.angles(circuit, rng)), timeout=10)
    assert (found.entanglers, found.tries, found.status) == (3, 0, tnvm.Status.CONVERGED)
    assert np.linalg.norm(found.circuit.unitary() - circuit.unitary(), 2) < 1e-9


def test_it_survives_pickling():
    hardware = Hardware({"u3": None, "cx": [(0, 1)]}, "line", errors={("measure", (0,)): 0.1})
    assert vars(pickle.loads(pickle.dumps(hardware))) == vars(hardware)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"errors": {("cx", (0, 1)): 1.5}}, "from 0 to 1"),
        ({"errors": {("cx", (0, 1)): math.nan}}, "error of"),
        ({"errors": {("cx", (0,)): 0.1}}, "acts on 2 wires"),
        ({"errors": {"cx": 0.1}}, "keys such as"),
        ({"errors": [0.1]}, "must be a dict"),
        ({"bounds": {"rzz": [(1, 0)]}}, "lower one first"),
        ({"bounds": {"u3": [(0, 1)]}}, "for each parameter"),
        ({"radices": 2, "errors": {("cx", (0, 2)): 0.1}}, "wire"),
    ],
)
def test_bad_hardware_is_refused(options, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        Hardware(["u3", "cx"], "line", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hardware": "line"}, "must be a tnvm.Hardware"),
        ({"hardware": Hardware(["u3"], "all"), "gateset": ["u3"]}, "give it or them"),
        ({"hardware": Hardware(["u3"], "all", radices=2)}, "wire k of the circuit"),
        ({"objective": "error"}, "needs hardware"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        optimize(Circuit(3), **options)


def test_a_free_angle_never_enters_a_gate_with_bounds():
    hardware = Hardware(["rz", "sx", "cz", "rzz"], "all", bounds={"rzz": [(0, math.pi / 2)]})
    for steps in [(gates.RXX, (0, 1))], [(gates.CZ, (0, 1)), (gates.RX, 1), (gates.CZ, (0, 1))]:
        assert "RZZ" not in checked(circuit_of(2, *steps), hardware=hardware).circuit.count_ops()


@pytest.mark.parametrize(("rate", "expected"), [(1e-2, ["CZ", "CZ"]), (1.5e-3, ["RZZ"])])
@pytest.mark.parametrize(
    "text", ["cz q[0],q[1]; rx(0.3) q[1]; cz q[0],q[1];", "rzz(0.3) q[0],q[1];"]
)
@pytest.mark.parametrize("repeats", [1, 3])
def test_rzz_is_weighed_by_its_own_rate(rate, expected, text, repeats):
    errors = {("cz", (0, 1)): 1e-3, ("rzz", (0, 1)): rate}
    hardware = Hardware(["u3", "cz", "rzz"], "all", errors=errors)
    found = checked(program(text * repeats, 2), hardware=hardware).circuit
    assert [operation.gate.name for operation in entanglers(found)] == expected


def test_a_minimal_count_does_not_end_the_search_for_less_error():
    errors = {("cx", (0, 2)): 1, ("cx", (0, 1)): 1e-3, ("cx", (1, 2)): 1e-3}
    hardware = Hardware(["u3", "cx"], "all", errors=errors)
    found = checked(program("cx q[0],q[2]; cx q[1],q[2];", 3), hardware=hardware)
    assert {0, 2} not in [{*operation.wires} for operation in found.circuit]


def test_a_refusal_that_bounds_may_cause_says_so():
    hardware = Hardware(["u3", "rzz"], "all", bounds={"rzz": [(0, math.pi / 4)]})
    with pytest.raises(tnvm.TnvmError, match="A gate with bounds serves only if"):
        optimize(program("cx q[0],q[1];"), hardware=hardware)


def test_what_it_allows():
    line, sized = Hardware(["u3", "cx"], "line"), Hardware(["u3", "cx"], "ring", radices=3)
    assert [line.allows("cx", wires) for wires in ((0, 1), (8, 7), (0, 2))] == [True, True, False]
    assert sized.allows(gates.CX, (0, 2)) and sized.allows("measure", (2,))
    assert not sized.allows(gates.U3, (9,)) and not sized.allows("cz", (0, 1))
    with pytest.raises(tnvm.TnvmError, match="unknown name"):
        line.allows("nonsense", (0,))


def test_a_cz_takes_two_local_gates_in_cx():
    assert len(checked(program("cz q[0],q[1];"), gateset=["u3", "cx"]).circuit) == 3


def everything():
    custom = tnvm.Gate.from_qgl("Mine(a) { [[1, 0], [0, e^(i*a)]] }")
    gateset = {"u": None, custom: [(0,)], "rzz": [(1, 0)], gates.csum(3): [(2, 3)]}
    errors = {("rzz", (1, 0)): 0.25, ("measure", (1,)): 1, (custom, (0,)): 0}
    bounds = {"rzz": [(0, 1.75)], "u": [None, (-4, 4), None]}
    return Hardware(gateset, "line", radices=[2, 2, 3, 3], errors=errors, bounds=bounds)


def facts_of(hardware):
    return hardware.radices, hardware.places, hardware.edges, hardware.errors, hardware.bounds


@pytest.mark.parametrize("seed", range(6))
def test_its_json_form_keeps_everything(seed, tmp_path):
    made = [everything(), Hardware(["u3", "cx"], [(0, 1), (4, 1)]), Hardware(["h"], "ring")]
    hardware = made[seed] if seed < 3 else random_hardware(np.random.default_rng(seed), 4)
    hardware.save(tmp_path / "machine.json")
    assert facts_of(Hardware.load(tmp_path / "machine.json")) == facts_of(hardware)


def test_the_first_version_of_its_json_form_opens():
    sample = Path(__file__).parents[1] / "samples" / "hardware1.json"
    assert facts_of(Hardware.load(sample)) == facts_of(everything())


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"edges": []}, "'edges' is none of the keys"),
        ({"format": "other"}, "tnvm-hardware"),
        ({"directed": True}, "must list its edges"),
        ({"coupling": [[0, 10**9]]}, "out of range"),
        ({"errors": [{"gate": "cz", "wires": [0, 1], "error": 0}]}, "which gateset lacks"),
        ({"version": 2}, "upgrade tnvm"),
        ({"errors": {"cx": 0.1}}, "errors must be a list"),
        ({"errors": [["cx", [0, 1], 0.1]]}, "an error is like"),
        ({"errors": [{"gate": "cx", "wires": [0, 1], "error": 2}]}, "from 0 to 1"),
        ({"errors": [{"gate": "cx", "wires": [0, 1], "error": e} for e in (0, 1)]}, "two rates"),
        ({"gateset": {"cx": [[0, -1]]}}, "wire"),
        ({"gateset": ["cnot"]}, "unknown name"),
        ({"definitions": {"a": {}}}, "not a circuit"),
    ],
)
def test_a_bad_file_is_refused(more, message, tmp_path):
    (path := tmp_path / "m.json").write_text(json.dumps({"gateset": [], "coupling": "line"} | more))
    with pytest.raises(tnvm.ParseError, match=message):
        Hardware.load(path)
