"""What `optimize` gives: fewer entanglers, the same action, and only what was asked for."""

import math

import networkx
import numpy as np
import oracle
import pytest
import sympy
from optimized import checked, clifford_t, distance, entanglers, program
from oracle import circuit_of

import tnvm
from tnvm import Circuit, Gate, Status, gates, optimize, qasm

IBM, U3_CX = ["rz", "sx", "x", "cz"], ["u3", "cx"]
LADDER = "ccx q[0],q[1],q[4]; ccx q[2],q[4],q[3]; ccx q[0],q[1],q[4];"


def names(found):
    return {name.lower() for name in found.circuit.count_ops()}


def pairs(circuit):
    return {frozenset(op.wires) for op in entanglers(circuit)}


def test_what_cancels_leaves_only_its_phase():
    found = checked(program("x q[0]; z q[0]; x q[0]; z q[0];"))
    assert (len(found.circuit), found.circuit.global_phase) == (0, math.pi)
    assert (found.status, found.tries) == (Status.CONVERGED, 0)


def test_a_toffoli_that_is_undone_needs_only_three_cx():
    found = checked(program(LADDER, 5), gateset=U3_CX, coupling="all", tries=None)
    assert (found.history[0][1], found.entanglers, names(found)) == (18, 12, {"u3", "cx"})


def test_a_barrier_stays_and_nothing_crosses_it():
    circuit = program("cx q[0],q[1]; barrier q; cx q[0],q[1];")
    found = checked(circuit, gateset=U3_CX, timeout=600, tries=None)
    assert (found.circuit, found.circuit.barriers) == (circuit, ((1, (0, 1, 2, 3)),))
    assert found.status is Status.CONVERGED
    aside = checked(program("cx q[0],q[1]; barrier q[2]; cx q[0],q[1];"))
    assert (len(aside.circuit), aside.circuit.barriers) == (0, ((0, (2,)),))


@pytest.mark.parametrize("gateset", [None, IBM])
@pytest.mark.parametrize("between", ["if (c == 1) x q[1];", "measure q[1] -> c[1];", "reset q[0];"])
def test_dynamic_operations_keep_their_meaning(between, gateset):
    text = f"h q[2]; measure q[2] -> c[0]; cx q[0],q[1]; {between} cx q[0],q[1];"
    found = checked(circuit := program(text, 3), gateset=gateset).circuit
    assert (len(entanglers(found)), found.registers) == (2, {"c": (0, 1)})
    dynamic = [[op for op in c if op.when or op.gate.name.islower()] for c in (found, circuit)]
    assert dynamic[0] == dynamic[1]


def test_conditioned_gates_are_translated_only_for_a_gate_set():
    circuit = program("h q[2]; measure q[2] -> c[0]; if (c == 1) crx(0.3) q[0],q[1];", 3)
    assert checked(circuit).circuit == circuit
    found = checked(circuit, gateset=IBM)
    assert names(found) <= {*IBM, "measure"}
    assert [dict(op.when) for op in entanglers(found.circuit)] == [{0: 1, 1: 0}] * 2


def test_no_new_pair_of_wires_unless_the_coupling_allows_it():
    circuit = program("cx q[0],q[1]; cx q[1],q[2]; cx q[0],q[1]; cx q[1],q[2];", 3)
    assert (
        pairs(checked(circuit).circuit)
        == pairs(checked(circuit, coupling="line").circuit)
        == pairs(circuit)
    )
    assert [op.wires for op in checked(circuit, coupling="all").circuit] == [(0, 2)]


def test_directions_bind_in_a_directed_graph(rng):
    circuit = clifford_t(rng, 4, 60, [(0, 1), (1, 0), (1, 2), (2, 3)])
    edges = [(1, 0), (1, 2), (3, 2)]
    for gateset in (None, ["rz", "sx", "ecr"], ["u3", "crz"]):
        found = checked(circuit, gateset=gateset, coupling=networkx.DiGraph(edges))
        assert {op.wires for op in entanglers(found.circuit)} <= set(edges)


def test_a_wide_gate_needs_its_wires_connected():
    found = checked(program("ccx q[0],q[1],q[2];", 3), gateset=U3_CX, coupling="line", tries=None)
    assert (found.entanglers, pairs(found.circuit)) == (8, {frozenset({0, 1}), frozenset({1, 2})})


def test_idle_wires_stay_and_change_nothing():
    narrow, wide = (qasm.loads(f"qreg q[{n}]; qreg spare[2]; {LADDER}") for n in (5, 50_000))
    found = [optimize(c, gateset=U3_CX, coupling="all", seed=0, tries=500) for c in (narrow, wide)]
    assert list(found[0].circuit) == list(found[1].circuit)
    assert found[1].circuit.radices == wide.radices
    assert found[1].circuit.wire_registers == wide.wire_registers
    with pytest.raises(tnvm.ResourceError):
        _ = found[1].correction


def test_a_minimal_circuit_comes_back_as_it_is():
    circuit = program("h q[0]; cx q[0],q[1]; cx q[1],q[2];")
    found = checked(circuit, timeout=600, tries=None)
    assert (found.circuit, found.error, found.status) == (circuit, 0, Status.CONVERGED)


def test_no_time_leaves_the_cheap_passes():
    found = checked(program(LADDER, 5), gateset=IBM, timeout=0, tries=None)
    assert (found.entanglers, found.tries, found.status) == (15, 0, Status.TIMED_OUT)
    assert names(found) <= set(IBM)


def test_a_larger_error_buys_fewer_gates():
    circuit = program("cx q[0],q[1]; rx(3e-6) q[0]; cx q[0],q[1];")
    assert [checked(circuit, max_error=error).entanglers for error in (None, 1e-4)] == [2, 0]
    fourier = Circuit(7)
    for a in range(7):
        fourier.append(gates.H, a)
        for b in range(a + 1, 7):
            fourier.append(gates.CP, (b, a), [math.pi / 2 ** (b - a)])
    for gateset, errors in (None, (None, 0.1, 0.5)), (["u3", "cp"], (None, 0.05, 0.3)):
        counts = [checked(fourier, gateset=gateset, max_error=e).entanglers for e in errors]
        assert counts[0] == 21 > counts[1] > counts[2]


def test_the_gates_of_the_input_serve_where_they_can(rng):
    found = checked(program(LADDER + "ccx q[0],q[1],q[4]; c4x q[0],q[1],q[2],q[3],q[4];", 5))
    assert found.circuit.count_ops() == {"CCX": 2, "C4X": 1}
    toffoli = "h q[4]; cx q[1],q[4]; tdg q[4]; cx q[0],q[4]; t q[4]; cx q[1],q[4]; tdg q[4]; "
    toffoli += "cx q[0],q[4]; t q[1]; t q[4]; h q[4]; cx q[0],q[1]; t q[0]; tdg q[1]; cx q[0],q[1];"
    found = checked(program(f"{toffoli} cx q[4],q[3]; {toffoli}", 5))
    assert found.entanglers <= 8 and names(found) == {"h", "t", "tdg", "cx"}
    found = checked(program("cx q[0],q[1]; cx q[1],q[0]; cx q[0],q[1]; cx q[1],q[0];"))
    assert found.circuit.count_ops() == {"CX": 2}
    parities = circuit_of(4, *[(gates.CX, rng.permutation(4)[:2].tolist()) for _ in range(30)])
    assert names(checked(parities)) == {"cx"}


def test_a_gate_too_wide_for_a_window_cancels_its_inverse():
    wide = gates.X.controlled([2] * 6)
    found = checked(circuit_of(7, (wide, range(7)), (wide, range(7)), (gates.CX, (0, 1))))
    assert found.circuit.count_ops() == {"CX": 1}


def test_the_output_is_clean():
    found = checked(program("ccx q[0],q[1],q[2];", 3), gateset=IBM)
    assert len(found.circuit) <= 36
    assert all(
        angle / (math.pi / 4) in range(-3, 5) and angle
        for op in found.circuit
        for angle in op.params
    )


@pytest.mark.parametrize(
    "gateset",
    [
        IBM,
        ["rz", "h", "cx"],
        ["rx", "ry", "rxx"],
        ["u3", "iswap"],
        ["p", "sx", "ecr", "cx"],
        ["r", "rzz"],
        [gates.PHASED_XZ, gates.SQRT_ISWAP],
        [gates.GPI, gates.GPI2, gates.MS.bind(0, 0, math.pi / 2)],
        ["u3", "cx", "ccx", "swap"],
    ],
    ids=str,
)
def test_the_output_holds_only_the_gates_asked_for(gateset, rng):
    circuit = clifford_t(rng, 4, 24)
    circuit.append(gates.CSWAP, (2, 0, 1))
    circuit.append(Gate.from_matrix(oracle.haar(4, rng)), (3, 1))
    found = checked(circuit, gateset=gateset, coupling="all")
    asked = {getattr(gates, g.upper()) if isinstance(g, str) else g for g in gateset}
    assert {op.gate for op in found.circuit} <= asked
    assert found.entanglers <= found.history[0][1]


def test_depth_as_the_objective():
    chain = program("".join(f"cz q[{k}],q[{k + 1}];" for k in range(5)), 6)
    found = checked(chain, objective="depth")
    assert (
        found.entanglers,
        circuit_of(6, *[(op,) for op in entanglers(found.circuit)]).depth,
    ) == (5, 2)


def test_a_long_narrow_circuit_comes_down_to_the_counting_bound(rng):
    circuit = oracle.line(3, 40)
    assert checked(circuit.bind(oracle.angles(circuit, rng))).entanglers == 14


def test_qudits():
    csum, fourier = gates.csum(3), gates.fourier(3)
    steps = [(fourier, 0), *[(csum, (0, 1))] * 4, (gates.shift(3).controlled(), (2, 1))]
    found = checked(circuit_of([3, 3, 2], *steps), tries=100)
    assert found.entanglers == 2
    gateset = [gates.unitary([3]), csum]
    swapped = checked(circuit_of([3, 3], (gates.swap(3), (0, 1))), gateset=gateset, tries=100)
    assert (swapped.entanglers, {op.gate for op in swapped.circuit}) == (3, set(gateset))


def test_wires_of_many_levels_keep_their_gates():
    steps = (
        (gates.fourier(100), 0),
        (gates.shift(100).controlled(), (1, 0)),
        (gates.X, 1),
        (gates.X, 1),
    )
    assert checked(circuit_of([100, 2], *steps)).circuit == circuit_of([100, 2], *steps[:2])


def test_free_parameters_keep_their_names_and_their_order():
    a, b = sympy.symbols("a b")
    circuit = Circuit(3)
    circuit.append(gates.RY, 2, ["late"])
    for _ in range(3):
        circuit.append(gates.CX, (0, 1))
    circuit.append(gates.CRX, (1, 2), [2 * a + b])
    circuit.insert(0, gates.RZZ, (0, 1))
    assert checked(circuit).circuit.count_ops() == {"RY": 1, "CX": 1, "CRX": 1, "RZZ": 1}
    for gateset in (IBM, U3_CX, ["p", "h", "cx"]):
        assert names(checked(circuit, gateset=gateset)) <= set(gateset)


@pytest.mark.parametrize("name", "P U3 R CP CU3 RXX RZX FSIM XX_PLUS_YY GPI2 MS".split())
def test_free_gates_are_translated_where_their_angles_pass_through(name):
    gate = getattr(gates, name)
    found = checked(circuit_of(2, (gate, range(len(gate.radices)))), gateset=U3_CX)
    assert names(found) <= set(U3_CX)


def test_a_free_gate_that_cannot_be_translated_is_refused():
    odd = Gate.from_qgl("Odd(a) { [[1, 0], [0, e^(i*a*a)]] }")
    with pytest.raises(tnvm.TnvmError, match=r"'Odd' has free parameters.*bind them"):
        tnvm.optimize(circuit_of(1, (odd, 0)), gateset=IBM)


@pytest.mark.parametrize("gate", [gates.P, gates.U3, gates.CP, gates.CU3, gates.CU])
def test_a_free_phase_becomes_a_global_one(gate):
    found = checked(circuit_of(2, (gate, range(len(gate.radices)))), gateset=IBM, tries=50)
    assert found.circuit.count_ops().keys() <= {name.upper() for name in [*IBM, "gphase"]}


@pytest.mark.parametrize("seed", range(24))
def test_the_distance_is_never_above_the_error(seed):
    rng = np.random.default_rng(seed)
    circuit = [
        oracle.random_dynamic_circuit,
        lambda rng: oracle.random_circuit(rng, [2, 3, 2], 10),
        lambda rng: oracle.random_circuit(rng, [2] * 4, 16),
        lambda rng: clifford_t(rng, 5, 70),
    ][seed % 4](rng)
    if seed % 8 in (1, 2):
        circuit = circuit.bind(
            rng.normal(size=circuit.num_params) * 10.0 ** rng.integers(-5, 1, circuit.num_params)
        )
    gateset = None if set(circuit.radices) != {2} or seed % 3 == 0 else [IBM, U3_CX][seed % 3 - 1]
    found = checked(circuit, gateset=gateset, max_error=[None, 1e-3, 0.2][seed // 8], tries=300)
    assert gateset or found.entanglers <= len(entanglers(circuit))


def test_the_check_can_fail():
    assert distance(program("z q[0];"), program("rz(pi) q[0];")) > 1


@pytest.mark.parametrize(
    ("circuit", "options", "message"),
    [
        (np.eye(2), {}, "takes a Circuit"),
        (program("cx q[0],q[2];"), {"coupling": "line"}, r"'CX' on wires \(0, 2\).*does not route"),
        (program("if (c == 1) cx q[0],q[2];"), {"coupling": "line"}, "does not route"),
        (program("ccx q[0],q[1],q[3];"), {"coupling": "line", "gateset": U3_CX}, "does not route"),
        (program("rz(0.3) q[0];"), {"gateset": ["h", "t", "cx"]}, r"RZ\(0.3\).* exactly"),
        (program("h q[0];"), {"gateset": ["rz", "cx"]}, "cannot make every unitary"),
        (program("cx q[0],q[1];"), {"gateset": ["u3"]}, "'CX' cannot be translated.*no entangler"),
        (circuit_of([3], (gates.shift(3), 0)), {"gateset": U3_CX}, "radix 3"),
        (
            circuit_of(9, (Gate.from_matrix(np.fft.fft(np.eye(512), norm="ortho")), range(9))),
            {"gateset": U3_CX},
            "limit is 256",
        ),
        (circuit_of([17], (gates.shift(17), 0)), {"gateset": U3_CX}, "over 16 levels"),
        (
            circuit_of(65, (gates.X.controlled([2] * 64), range(65))),
            {"gateset": U3_CX},
            "limit is 64",
        ),
        (program(""), {"objective": "size"}, "objective"),
        (program(""), {"max_error": -1}, "max_error"),
        (program(""), {"tries": 0}, "tries"),
    ],
)
def test_refusals(circuit, options, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        optimize(circuit, **options)


def test_a_huge_global_phase_costs_no_error():
    circuit = program("cx q[0],q[1]; cx q[0],q[1];")
    circuit.global_phase = 1e8
    assert checked(circuit).entanglers == 0


def test_a_symmetric_gate_is_turned_round_for_a_directed_edge():
    found = checked(program("swap q[1],q[0];", 2), coupling=networkx.DiGraph([(0, 1)]))
    assert [operation[:2] for operation in found.circuit] == [(gates.SWAP, (0, 1))]


def test_the_error_of_a_wide_gate_is_a_plain_number():
    found = checked(program("cswap q[0],q[1],q[2];"), gateset=["rz", "sx", "cz"], tries=1)
    assert (type(found.error), type(found.success)) == (float, bool)
